"""Reading annotations, and making them fit for pydantic."""

from __future__ import annotations

import dataclasses
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Generic, Literal, NotRequired, Required, get_args, get_origin

from typing_extensions import Doc, TypedDict, get_type_hints, is_typeddict

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # The default format evaluates annotations, and fails on a name that only a type checker imports.
    signature_of: Callable[..., inspect.Signature] = partial(
        inspect.signature, annotation_format=Format.FORWARDREF
    )
else:
    signature_of: Callable[..., inspect.Signature] = inspect.signature


def unaliased(hint: Any) -> Any:
    """Return the value of a `type X = ...` alias, and any other annotation as it is."""
    while type(hint).__name__ == "TypeAliasType":
        hint = hint.__value__
    return hint


def field_hints(kind: Any) -> dict[str, Any]:
    """Return the annotations of a model's, dataclass's or TypedDict's fields. Other types have none."""
    if isinstance(kind, type) and hasattr(kind, "model_fields"):
        return {name: field.rebuild_annotation() for name, field in kind.model_fields.items()}
    if is_typeddict(kind) or dataclasses.is_dataclass(kind):
        with suppress(NameError):  # pydantic has further namespaces to try, and reports what it cannot find
            return get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    return {}


def is_field(value: Any) -> bool:
    """Return True for pydantic's `Field(...)`, without importing it."""
    return type(value).__name__ == "FieldInfo"


def alias_of(*metadata: Any) -> str | None:
    """Return the name that a `Field(alias=...)` among these gives in a schema."""
    aliases = (item.validation_alias for item in metadata if is_field(item))
    return next((alias for alias in aliases if isinstance(alias, str)), None)


def annotation_texts(hint: Any) -> Iterator[str]:
    """Yield the text in an annotation, such as `Annotated[str, "A city"]`, at any depth of generics."""
    if get_origin(hint) is Annotated:
        for item in hint.__metadata__:
            if isinstance(item, Doc):
                yield inspect.cleandoc(item.documentation)
            elif isinstance(item, str):
                yield inspect.cleandoc(item)
        yield from annotation_texts(hint.__origin__)
    elif get_origin(hint) is not Literal:
        for argument in get_args(hint):
            yield from annotation_texts(argument)


def portable(kind: Any, *, all_optional: bool = False) -> Any:
    """Return `kind` in a form that pydantic takes. `all_optional` lets a TypedDict lack any field."""
    if sys.version_info < (3, 12):
        _adapt_typed_dicts(kind, set())
    if all_optional and is_typeddict(kind):
        return _rebuilt(kind, optional=field_hints(kind).keys())
    return kind


def _adapt_typed_dicts(hint: Any, seen: set[type]) -> None:
    """Before Python 3.12 pydantic refuses `typing.TypedDict`, unless the class supplies its own schema.

    A hook on the class works wherever it is nested, also in a dataclass, which could not be rebuilt.
    """
    hint = unaliased(hint)
    for argument in get_args(hint):
        _adapt_typed_dicts(argument, seen)
    kind = get_origin(hint) or hint
    if not isinstance(kind, type) or kind in seen or hasattr(kind, "__get_pydantic_core_schema__"):
        return
    seen.add(kind)
    for field in field_hints(kind).values():
        _adapt_typed_dicts(field, seen)
    if typing.is_typeddict(kind):
        twin = _rebuilt(kind, optional=kind.__optional_keys__)  # type: ignore[attr-defined]
        kind.__get_pydantic_core_schema__ = staticmethod(partial(_schema_of_twin, twin))  # type: ignore[attr-defined]


def _schema_of_twin(twin: Any, source: Any, handler: Any) -> Any:
    arguments = get_args(source)
    return handler.generate_schema(twin[arguments] if arguments else twin)


def _rebuilt(kind: Any, *, optional: typing.Collection[str]) -> Any:
    """Copy a TypedDict as one of `typing_extensions`, in which the fields `optional` may be absent."""
    fields = field_hints(kind) or dict(kind.__annotations__)
    for name in optional:
        hint = fields[name]
        fields[name] = NotRequired[get_args(hint)[0] if get_origin(hint) is Required else hint]
    parameters = getattr(kind, "__parameters__", ())
    namespace = {"__annotations__": fields, "__doc__": kind.__doc__, "__module__": kind.__module__}
    if hasattr(kind, "__pydantic_config__"):
        namespace["__pydantic_config__"] = kind.__pydantic_config__
    bases = (TypedDict, Generic[parameters]) if parameters else (TypedDict,)  # type: ignore[index]
    return types.new_class(kind.__name__, bases, exec_body=lambda body: body.update(namespace))
