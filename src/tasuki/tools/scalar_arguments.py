"""Arguments that are all text, numbers or flags, as most tools' are.

Loading pydantic is a quarter of a short program's start. These need it only to convert or refuse a value.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NotRequired, get_args, get_origin

from tasuki._utils.schema import Json, Schema, TypeSchema, well_formed

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def schema_of_arguments(kind: Any) -> TypeSchema:
    """Return the schema of the TypedDict that stands for a function's arguments."""
    types = {name: _without_not_required(hint) for name, hint in kind.__annotations__.items()}
    is_closed = kind.__pydantic_config__.get("extra") == "forbid"
    if is_closed and all(type(hint) is type and hint in _JSON_TYPES for hint in types.values()):
        return _ScalarArguments(kind, types)
    return TypeSchema(kind)


class _ScalarArguments(TypeSchema):
    def __init__(self, kind: Any, types: dict[str, type]) -> None:
        super().__init__(kind)
        self._types = types

    @cached_property
    def schema(self) -> Schema:
        properties = {name: {"type": _JSON_TYPES[hint]} for name, hint in self._types.items()}
        schema: Schema = {"additionalProperties": False, "properties": properties}
        if required := [name for name in self._types if name in self.kind.__required_keys__]:
            schema["required"] = required
        return schema | {"type": "object"}

    def load(self, data: Json) -> Any:
        if type(data) is dict and data.keys() >= self.kind.__required_keys__:
            loaded = {name: data[name] for name, hint in self._types.items() if _is_a(hint, data.get(name))}
            if len(loaded) == len(data):
                return loaded
        return super().load(data)


def _is_a(hint: type, value: Any) -> bool:
    """Return True if the value has exactly that type, and JSON can hold it."""
    if type(value) is not hint:
        return False
    if isinstance(value, str):
        return well_formed(value) == value
    return not isinstance(value, float) or math.isfinite(value)


def _without_not_required(hint: Any) -> Any:
    return get_args(hint)[0] if get_origin(hint) is NotRequired else hint
