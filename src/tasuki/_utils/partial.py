"""Typed values from JSON that is still being written."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import is_typeddict

from tasuki._utils.hints import alias_of, field_hints, unaliased
from tasuki._utils.schema import Json, SchemaValidationError, TypeSchema, schema_of

NOTHING: Any = object()
"""Stands for a value of which no valid part has arrived."""

_NUMBER = "0123456789.+-"
_GROWTH = 1.02


class PartialReader:
    """Reads one answer as its text arrives."""

    def __init__(self, schema: TypeSchema) -> None:
        self._schema = schema
        self._parts: list[str] = []
        self._length = 0
        self._next_length = 0.0
        self._last: Json = NOTHING

    def feed(self, delta: str) -> tuple[Any, Json] | None:
        """Take more text. If that adds to the answer, return the answer so far, typed and as plain JSON."""
        self._parts.append(delta)
        self._length += len(delta)
        # Each reading starts from the top. Spacing them out keeps the total work linear in the length.
        if self._length < self._next_length:
            return None
        self._next_length = self._length * _GROWTH
        return self.read("".join(self._parts))

    def read(self, text: str) -> tuple[Any, Json] | None:
        """Like `feed`, for all of the text so far."""
        value, plain = _validate(self._schema, self._schema.unwrap(_parse(text)))
        if value is NOTHING or plain == self._last or plain in ({}, [], ""):
            return None
        self._last = plain
        return value, plain


def _parse(text: str) -> Json:
    from pydantic_core import from_json

    starts = [index for index in map(text.find, "{[") if index >= 0]
    if not starts:
        return NOTHING
    # A number at the very end may yet gain digits: 12 must not be shown for 1200.
    text = text[min(starts) :].rstrip("` \n").rstrip(_NUMBER)
    try:
        return from_json(text, allow_partial="trailing-strings")
    except ValueError:
        return NOTHING


def _validate(schema: TypeSchema, data: Json) -> tuple[Any, Json]:
    if data is NOTHING or data == {}:
        return NOTHING, NOTHING
    if isinstance(schema.kind, Mapping):
        kept = data if schema.fits_so_far(data) else NOTHING
        return kept, kept
    return _part(schema.kind, data)


def _part(hint: Any, data: Json) -> tuple[Any, Json]:
    """Return the valid part of `data`, as a value of type `hint` and as plain JSON."""
    hint = unaliased(hint)
    if get_origin(hint) in (Required, NotRequired):
        return _part(get_args(hint)[0], data)
    schema = schema_of(hint or type(None))
    assert schema is not None
    try:
        return schema.load(data), data
    except SchemaValidationError:
        return _incomplete(hint, data)


def _incomplete(hint: Any, data: Json) -> tuple[Any, Json]:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is Annotated:  # a constraint such as min_length applies to the finished value
        return _part(arguments[0], data) if isinstance(data, list | dict) else (NOTHING, NOTHING)
    if origin in (Union, UnionType):
        return _best([_incomplete(unaliased(option), data) for option in arguments])
    if isinstance(data, list) and origin in (list, Sequence) and arguments:
        parts = [part for item in data if (part := _part(arguments[0], item))[0] is not NOTHING]
        return [value for value, _ in parts], [plain for _, plain in parts]
    if isinstance(data, dict) and origin in (dict, Mapping) and arguments:
        return _fields({key: (key, arguments[1]) for key in data}, data)
    if isinstance(data, dict) and isinstance(hint, type) and field_hints(hint):
        values, plain = _fields(_keys_of(hint), data)
        return (_construct(hint, values), plain) if values else (NOTHING, NOTHING)
    return NOTHING, NOTHING


def _best(parts: list[tuple[Any, Json]]) -> tuple[Any, Json]:
    """Return the member of a union that explains the most fields, once only one does."""
    valid = [part for part in parts if part[0] is not NOTHING]
    most = max((len(plain) for _, plain in valid), default=0)
    best = [part for part in valid if len(part[1]) == most]
    return best[0] if len(best) == 1 else (NOTHING, NOTHING)


def _fields(keys: Mapping[str, tuple[str, Any]], data: dict[str, Json]) -> tuple[dict[str, Any], Json]:
    values = {}
    plain = {}
    for key, given in data.items():
        if key in keys:
            name, hint = keys[key]
            value, part = _part(hint, given)
            if value is not NOTHING:
                values[name] = value
                plain[key] = part
    return values, plain


@lru_cache(maxsize=256)
def _keys_of(kind: type) -> dict[str, tuple[str, Any]]:
    """Map each key in a class's JSON to its field's name and type."""
    model_fields = getattr(kind, "model_fields", {})
    return {
        alias_of(model_fields.get(name)) or name: (name, hint) for name, hint in field_hints(kind).items()
    }


def _construct(kind: Any, values: dict[str, Any]) -> Any:
    """Build an instance without its own validators. A required field that has not arrived is None."""
    if is_typeddict(kind):
        return values
    if hasattr(kind, "model_construct"):
        missing = {name: None for name, field in kind.model_fields.items() if field.is_required()}
        return kind.model_construct(set(values), **(missing | values))
    instance = object.__new__(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(instance, field.name, values.get(field.name, _default(field)))
    return instance


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return None if field.default is dataclasses.MISSING else field.default
