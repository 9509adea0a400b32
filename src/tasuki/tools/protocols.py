"""Reading the values of data, database and image libraries, by the methods that they share.

No library is imported. Each reader unwraps one level, and returns `NotImplemented` for a value that is not
its kind. They are tried in order, because a value often has several of these methods.
"""

from __future__ import annotations

import dataclasses
import datetime
import inspect
import io
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence, Set
from typing import Any, NamedTuple

_EXPORTERS = (
    *("to_dicts", "to_pylist", "as_py", "to_list", "tolist"),  # Polars, Arrow, pandas, NumPy, PyTorch
    *("_asdict", "asDict", "to_dict", "as_dict"),  # named tuples, rows, and many API clients
)
_LOADERS = ("collect", "compute", "toarray", "all")  # lazy frames, sparse arrays, queries and managers
_LARGEST_FILE = 32_000_001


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
    for reader in _READERS:
        data = reader(value)
        if data is not NotImplemented:
            return data
    if inspect.iscoroutine(value):
        value.close()
        raise UnsendableError("it holds a coroutine that the tool did not await.")
    raise UnsendableError(
        f"it holds a {type(value).__name__}, which has no form as data. "
        "The tool must return text, or values such as dicts and lists."
    )


def _has(value: Any, *names: str) -> bool:
    """Look on the class, because some objects make up any attribute that they are asked for."""
    return all(hasattr(value.__class__, name) for name in names)


def _scalar(value: Any) -> Any:
    if _has(value, "casefold", "splitlines"):  # any kind of string, such as Django's lazy translations
        return str.__str__(str(value))
    if isinstance(value, datetime.date) and value != value:  # pandas' NaT
        return None
    if isinstance(value, numbers.Integral) and not _has(value, "dtype"):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return NotImplemented


def _image(value: Any) -> Any:
    if _has(value, "savefig"):
        file = io.BytesIO()
        value.savefig(file, format="png")
        return file.getvalue()
    for method in ("_repr_png_", "_repr_jpeg_"):
        data = getattr(value, method)() if _has(value, method) else None
        if isinstance(data, tuple):  # with its metadata
            data = data[0]
        if isinstance(data, bytes):
            return data
    return NotImplemented


def _record(value: Any) -> Any:
    """Read an instance of a dataclass, of attrs or msgspec, or a row of Django's or SQLAlchemy's ORM."""
    kind = value.__class__
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    elif hasattr(kind, "__struct_fields__"):
        names = list(kind.__struct_fields__)
    elif hasattr(getattr(kind, "_meta", None), "concrete_fields"):
        return _columns(value, [field.attname for field in kind._meta.concrete_fields])
    elif hasattr(kind, "__mapper__"):
        return _columns(value, [column.key for column in kind.__mapper__.column_attrs])
    else:
        return NotImplemented
    return Fields((name, getattr(value, name)) for name in names)


def _columns(row: Any, names: list[str]) -> Fields:
    """Read an ORM's row. Returning a user must not send their password's hash to a provider."""
    return Fields((name, "***" if "password" in name.lower() else getattr(row, name)) for name in names)


def _pandas(value: Any) -> Any:
    if not _has(value, "iloc", "notna", "reset_index") or _has(value, "compute"):
        return NotImplemented
    is_numbered = value.index.names == [None] and list(value.index) == list(range(len(value)))
    if not _has(value, "itertuples"):
        return Items(value) if is_numbered else Fields(value.items())
    table = value if is_numbered else value.reset_index(allow_duplicates=True)
    return _table(list(table.columns), table.itertuples(index=False, name=None))


def _table(columns: list[Any], rows: Iterable[Iterable[Any]]) -> Items:
    return Items(Fields(zip(columns, row, strict=True)) for row in rows)


def _numpy(value: Any) -> Any:
    """Read the arrays for which `tolist` loses something: the fields' names, or the unit of a time."""
    dtype = value.dtype if _has(value, "dtype", "astype") else None
    if names := getattr(dtype, "names", None):
        return Items(value) if value.ndim else Fields(zip(names, value.tolist(), strict=True))
    if getattr(dtype, "kind", None) in ("M", "m") and _has(value, "tobytes"):
        return value.astype(str).tolist()
    return NotImplemented


def _cursor(value: Any) -> Any:
    if not _has(value, "fetchone") or not hasattr(value, "description"):
        return NotImplemented
    if value.description is None:
        return {"rowcount": value.rowcount}
    columns = [column[0] for column in value.description]
    rows = iter(value.fetchone, None)
    return Items(Fields(zip(columns, row, strict=True)) if type(row) is tuple else row for row in rows)


def _row(value: Any) -> Any:
    """Read a sequence that names its items: a named tuple, or a database driver's row."""
    if not isinstance(value, Sequence):
        return NotImplemented
    if _has(value, "_fields"):
        return Fields(zip(value._fields, value, strict=True))  # type: ignore[attr-defined]
    if _has(value, "keys"):
        return Fields(zip(value.keys(), value, strict=True))  # type: ignore[attr-defined]
    return NotImplemented


def _mapping(value: Any) -> Any:
    return Fields(value.items()) if isinstance(value, Mapping) else NotImplemented


def _exported(value: Any) -> Any:
    method = next((name for name in _EXPORTERS if _has(value, name)), None)
    return getattr(value, method)() if method else NotImplemented


def _file(value: Any) -> Any:
    if not _has(value, "read", "close"):
        return NotImplemented
    data = value.getvalue() if _has(value, "getvalue") else value.read(_LARGEST_FILE)
    if len(data) >= _LARGEST_FILE:
        raise UnsendableError(f"it holds a file of over {_LARGEST_FILE // 10**6} MB.")
    return data


def _collection(value: Any) -> Any:
    is_collection = isinstance(value, Sequence | Set | Iterator | MappingView)
    return Items(value) if is_collection else NotImplemented


def _lazy(value: Any) -> Any:
    method = next((name for name in _LOADERS if _has(value, name)), None)
    if method is None:
        return NotImplemented
    if method == "all" and isinstance(value, Iterable):
        return Items(value)
    return getattr(value, method)()


def _standard(value: Any) -> Any:
    """Write dates, decimals, UUIDs, URLs, secrets and the like as pydantic does."""
    from pydantic_core import PydanticSerializationError, to_jsonable_python

    if _has(value, "get_secret_value"):
        return str(value)
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        return NotImplemented


def _missing(value: Any) -> Any:
    """Read pandas' `NA`, which answers any comparison with itself."""
    return None if (value != value) is value else NotImplemented


def _attributes(value: Any) -> Any:
    """Read a plain object. One with private attributes keeps data that its public ones would leave out."""
    attributes = getattr(value, "__dict__", None)
    if not attributes or callable(value) or inspect.ismodule(value) or isinstance(value, Iterable):
        return NotImplemented
    if isinstance(value, BaseException) or any(name.startswith("_") for name in attributes):
        return NotImplemented
    return attributes


def _text(value: Any) -> Any:
    """Use the text that a class defines for itself, unless it is a repr or has been abbreviated."""
    if value.__class__.__str__ is object.__str__ or _has(value, "shape"):
        return NotImplemented
    text = str(value)
    is_abbreviated = isinstance(value, Iterable) and ("..." in text or "…" in text)
    return NotImplemented if is_abbreviated or " at 0x" in text else text


def _iterable(value: Any) -> Any:
    if _has(value, "keys", "items", "__len__") and len(value) and len(value) == len(list(value.keys())):
        return Fields((key, value[key]) for key in value.keys())  # noqa: SIM118 (it may iterate its values)
    if isinstance(value, Iterable) and not _has(value, "keys"):
        return Items(value)
    return NotImplemented


_READERS: tuple[Callable[[Any], Any], ...] = (
    _scalar,
    _image,
    _record,
    _pandas,
    _numpy,
    _cursor,
    _row,
    _mapping,
    _exported,
    _file,
    _collection,
    _lazy,
    _standard,
    _missing,
    _attributes,
    _text,
    _iterable,
)
