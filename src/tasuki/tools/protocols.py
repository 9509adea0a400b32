"""Reading the values of data, database and image libraries, by the methods that they share.

No library is imported. Each reader says which classes it is for, and unwraps one level of a value, or returns
`NotImplemented`. They are tried in the order of this file, because a class often suits several.
"""

from __future__ import annotations

import dataclasses
import datetime
import io
import numbers
import os
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, MappingView, Sequence, Set
from functools import lru_cache
from types import ModuleType
from typing import Any, NamedTuple

_EXPORTERS = (
    *("to_dicts", "to_pylist", "as_py", "to_list", "tolist"),  # Polars, Arrow, pandas, NumPy, PyTorch
    *("_asdict", "asDict", "to_dict", "as_dict"),  # rows, and many API clients
)
# Of lazy frames, sparse arrays, an ORM's managers, and a plot's axes.
_LOADERS = ("collect", "compute", "toarray", "all", "get_figure")
_LARGEST_FILE = 32_000_000

Reader = Callable[[Any], Any]
Test = Callable[[Any], bool]

_readers: list[tuple[Test, Reader]] = []


class UnsendableError(Exception):
    """A result cannot be sent. The message is for the model, and holds none of the value."""


class Fields(NamedTuple):
    """An object as its names and values. Unlike a dict, it may repeat a name."""

    pairs: Iterable[tuple[Any, Any]]


class Items(NamedTuple):
    """An array whose items are read one at a time, since there may be no end to them."""

    items: Iterable[Any]


def as_data(value: Any) -> Any:
    """Unwrap one level of `value`: to `Fields`, `Items` or a simpler value."""
    for reader in _readers_of(value.__class__):  # a lazy proxy gives the class of its target
        data = reader(value)
        if data is not NotImplemented:
            return data
    raise UnsendableError(f"it holds a value of type {type(value).__name__}, which has no form as data.")


@lru_cache(maxsize=512)
def _readers_of(kind: type) -> tuple[Reader, ...]:
    return tuple(reader for suits, reader in _readers if suits(kind))


def _reads(suits: Test) -> Callable[[Reader], Reader]:
    def register(reader: Reader) -> Reader:
        _readers.append((suits, reader))
        return reader

    return register


def _has(kind: type, *names: str) -> bool:
    """Look on the class, because some objects make up any attribute that they are asked for."""
    return all(hasattr(kind, name) for name in names)


def _having(*names: str) -> Test:
    return lambda kind: _has(kind, *names)


def _having_one_of(names: Iterable[str]) -> Test:
    return lambda kind: any(hasattr(kind, name) for name in names)


def _call_first(value: Any, methods: Iterable[str]) -> Any:
    return next(getattr(value, name) for name in methods if hasattr(value.__class__, name))()


@_reads(_having("casefold", "splitlines"))
def _string(value: Any) -> Any:
    """Read any kind of string, such as Django's lazy translations."""
    return str.__str__(str(value))


@_reads(lambda kind: issubclass(kind, datetime.date) and kind.__module__ != "datetime")
def _missing_date(value: Any) -> Any:
    """Read pandas' `NaT`, which is unequal to itself."""
    return None if value != value else NotImplemented


@_reads(lambda kind: issubclass(kind, int))
def _integer(value: Any) -> Any:
    return int(value)


@_reads(lambda kind: issubclass(kind, numbers.Real) and not issubclass(kind, numbers.Rational))
def _real(value: Any) -> Any:
    return float(value) if isinstance(value, float) else float(str(value))  # float32's 0.1 stays 0.1


@_reads(lambda kind: issubclass(kind, os.PathLike))
def _path(value: Any) -> Any:
    return os.fspath(value)


@_reads(_having("savefig"))
def _figure(value: Any) -> Any:
    file = io.BytesIO()
    value.savefig(file, format="png")
    return file.getvalue()


@_reads(_having_one_of(("_repr_png_", "_repr_jpeg_")))
def _image(value: Any) -> Any:
    """Read an image as Jupyter does."""
    for method in ("_repr_png_", "_repr_jpeg_"):
        data = getattr(value, method)() if hasattr(value, method) else None
        if isinstance(data, tuple):  # with its metadata
            data = data[0]
        if isinstance(data, bytes):
            return data
    return NotImplemented


@_reads(_having("__mapper__"))
def _sqlalchemy_row(value: Any) -> Any:
    return _columns(value, [column.key for column in value.__mapper__.column_attrs])


@_reads(lambda kind: hasattr(getattr(kind, "_meta", None), "concrete_fields"))
def _django_row(value: Any) -> Any:
    return _columns(value, [field.attname for field in value._meta.concrete_fields])


def _columns(row: Any, names: list[str]) -> Fields:
    """Read an ORM's row. Returning a user must not send their password's hash to a provider."""
    return Fields((name, "***" if "password" in name.lower() else getattr(row, name)) for name in names)


@_reads(dataclasses.is_dataclass)
def _dataclass(value: Any) -> Any:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@_reads(_having("__attrs_attrs__"))
def _attrs(value: Any) -> Any:
    return {field.name: getattr(value, field.name) for field in value.__attrs_attrs__}


@_reads(_having("__struct_fields__"))
def _struct(value: Any) -> Any:
    return {name: getattr(value, name) for name in value.__struct_fields__}


@_reads(lambda kind: _has(kind, "iloc", "reset_index") and not _has(kind, "compute"))
def _pandas(value: Any) -> Any:
    """Read a frame as rows, and a series as a list or an object. An index that says something is kept."""
    is_numbered = value.index.names == [None] and list(value.index) == list(range(len(value)))
    if value.ndim == 1:
        return Items(value) if is_numbered else Fields(value.items())
    table = value if is_numbered else value.reset_index(allow_duplicates=True)
    columns = list(table.columns)
    return Items(Fields(zip(columns, row, strict=True)) for row in table.itertuples(index=False, name=None))


@_reads(_having("dtype", "astype", "tobytes"))
def _numpy(value: Any) -> Any:
    """Read the arrays for which `tolist` loses something: the fields' names, or the unit of a time."""
    if names := value.dtype.names:
        return Items(value) if value.ndim else Fields((name, value[name]) for name in names)
    return value.astype(str).tolist() if value.dtype.kind in "Mm" else NotImplemented


@_reads(_having("fetchone"))
def _cursor(value: Any) -> Any:
    if not hasattr(value, "description"):
        return NotImplemented
    if value.description is None:
        return {"rowcount": value.rowcount}
    columns = [column[0] for column in value.description]
    rows = iter(value.fetchone, None)
    return Items(Fields(zip(columns, row, strict=True)) if type(row) is tuple else row for row in rows)


@_reads(lambda kind: issubclass(kind, Sequence) and _having_one_of(("_fields", "keys"))(kind))
def _row(value: Any) -> Any:
    """Read a sequence that names its items: a named tuple, or a database driver's row."""
    names = value._fields if hasattr(value, "_fields") else value.keys()
    return Fields(zip(names, value, strict=True))


@_reads(lambda kind: issubclass(kind, Mapping))
def _mapping(value: Any) -> Any:
    return Fields(value.items())


@_reads(_having_one_of(_EXPORTERS))
def _exported(value: Any) -> Any:
    return _call_first(value, _EXPORTERS)


@_reads(_having("raise_for_status", "content", "text"))
def _http_response(value: Any) -> Any:
    return (
        {"status": value.status_code, "body": value.content}
        if hasattr(value, "status_code")
        else NotImplemented
    )


@_reads(_having("read", "close"))
def _file(value: Any) -> Any:
    data = value.getvalue() if hasattr(value, "getvalue") else value.read(_LARGEST_FILE + 1)
    if hasattr(data, "__len__") and len(data) > _LARGEST_FILE:
        raise UnsendableError(f"it holds a file of over {_LARGEST_FILE // 10**6} MB.")
    return data


@_reads(lambda kind: issubclass(kind, Coroutine))
def _coroutine(value: Any) -> Any:
    value.close()
    raise UnsendableError("it holds a coroutine that the tool did not await.")


def _is_query(kind: type) -> bool:
    runs = _has(kind, "all") or _has(kind, "execute")
    return runs and issubclass(kind, Iterable) and not _has(kind, "shape")


@_reads(lambda kind: issubclass(kind, Sequence | Set | Iterator | MappingView) or _is_query(kind))
def _collection(value: Any) -> Any:
    """Read a collection, or run an ORM's query."""
    return Items(value)


@_reads(_having_one_of(_LOADERS))
def _lazy(value: Any) -> Any:
    return _call_first(value, _LOADERS)


@_reads(_having("get_secret_value"))
def _secret(value: Any) -> Any:
    return str(value)


@_reads(lambda kind: True)
def _standard(value: Any) -> Any:
    """Write dates, decimals, UUIDs, URLs and the like as pydantic does."""
    import pydantic_core

    try:
        return pydantic_core.to_jsonable_python(value)
    except pydantic_core.PydanticSerializationError:
        return NotImplemented


@_reads(lambda kind: kind.__ne__ is not object.__ne__)
def _missing(value: Any) -> Any:
    """Read pandas' `NA`, which answers any comparison with itself."""
    return None if (value != value) is value else NotImplemented


@_reads(lambda kind: not issubclass(kind, Iterable | Callable | ModuleType | BaseException))
def _plain_object(value: Any) -> Any:
    """Read its attributes. If some are private, the public ones would not be the whole of it."""
    attributes = getattr(value, "__dict__", None)
    if not attributes or any(name.startswith("_") for name in attributes):
        return NotImplemented
    return attributes


@_reads(lambda kind: kind.__str__ is not object.__str__ and not hasattr(kind, "save"))
def _text(value: Any) -> Any:
    """Use the text that a class defines for itself, unless it is a repr, an excerpt or a row's label."""
    text = str(value)
    is_repr = " at 0x" in text or text.lstrip("<").startswith(f"{type(value).__name__}(")
    is_excerpt = isinstance(value, Iterable) and ("..." in text or "…" in text)
    return NotImplemented if is_repr or is_excerpt else text


@_reads(_having("keys", "items", "__len__"))
def _record(value: Any) -> Any:
    """Read a mapping that is not registered as one. An XML element's keys are only part of it."""
    keys = list(value.keys())
    return Fields((key, value[key]) for key in keys) if keys and len(keys) == len(value) else NotImplemented


@_reads(
    lambda kind: issubclass(kind, Iterable) and not hasattr(kind, "keys") and kind.__str__ is object.__str__
)
def _iterable(value: Any) -> Any:
    return Items(value)
