"""Users' types as JSON Schema, and their values as plain JSON."""

from __future__ import annotations

import copy
import json
import typing
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any, NotRequired, get_type_hints

import msgspec
from typing_extensions import TypedDict, is_typeddict

from tasuki.errors import TasukiError, TeamError

Json = Any
Schema = dict[str, Any]

_WRAPPER = "value"
_PLAIN = (str, int, bool, type(None))


class SchemaValidationError(TasukiError, ValueError):
    """A value does not fit a shape. The message names the fields, and leaves their values out."""


class TypeSchema:
    """A type that pydantic understands, or a JSON Schema."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind

    def __str__(self) -> str:
        if isinstance(self.kind, Mapping):
            return str(self.kind.get("title", "a JSON Schema"))
        return self.kind.__name__ if isinstance(self.kind, type) else str(self.kind)

    @cached_property
    def _adapter(self) -> Any:
        from pydantic import TypeAdapter

        return TypeAdapter(portable(self.kind))

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        dialect = validators.validator_for(self.kind, default=Draft202012Validator)
        dialect.check_schema(self.kind)
        return dialect(self.kind, registry=Registry())  # an empty registry never fetches a remote $ref

    @cached_property
    def schema(self) -> Schema:
        if isinstance(self.kind, Mapping):
            return dict(self._validator.schema)
        schema: Schema = self._adapter.json_schema(schema_generator=_untitled_fields())
        if "$ref" in schema:  # a recursive model; providers want the object itself at the root
            schema = {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}
        return schema

    @cached_property
    def wrapped(self) -> bool:
        """Whether it must travel inside an object, as a tool's arguments and a model's output do."""
        return self.schema.get("type") != "object"

    @cached_property
    def object_schema(self) -> Schema:
        if not self.wrapped:
            return self.schema
        inner = dict(self.schema)
        definitions: Schema = {key: inner.pop(key) for key in ("$defs", "definitions") if key in inner}
        return {"type": "object", "properties": {_WRAPPER: inner}, "required": [_WRAPPER], **definitions}

    def check(self, owner: str) -> None:
        """Build the schema now, so that a type that cannot work fails when the team is built."""
        try:
            _ = self.object_schema
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise TeamError(
                f"{owner} cannot be described to a model: {cause} "
                "Use types that pydantic can write as JSON, or a valid JSON Schema."
            ) from error

    def load(self, data: Json) -> Any:
        """The typed value of plain JSON, or `SchemaValidationError`."""
        if isinstance(self.kind, Mapping):
            if problems := self._problems(data):
                raise _mismatch(problems)
            return copy.deepcopy(data)
        try:
            return self._adapter.validate_json(msgspec.json.encode(data))
        except ValueError as error:
            raise describe(error) from None
        except (TypeError, AttributeError, LookupError, ArithmeticError) as error:  # in a user's validator
            raise SchemaValidationError(f"value: checking it raised {type(error).__name__}") from error

    def _problems(self, data: Json) -> list[tuple[Iterable[Any], str]]:
        from referencing.exceptions import Unresolvable

        try:
            return [(error.absolute_path, error.message[:200]) for error in self._validator.iter_errors(data)]
        except Unresolvable as error:
            return [((), f"it cannot be checked, because the schema's $ref {error.ref!r} leads nowhere")]

    def checked(self, data: Json) -> Json:
        """`data` with its defaults and coercions, or as it came if those would not load as the same value."""
        value = self.load(data)
        with suppress(ValueError):
            if self.load(plain := to_json(value)) == value:
                return plain
        return data

    def unwrap(self, arguments: Json) -> Json:
        """The value inside an object that follows `object_schema`."""
        if self.wrapped and isinstance(arguments, dict) and _WRAPPER in arguments:
            return arguments[_WRAPPER]
        return arguments


def portable(kind: Any, *, all_optional: bool = False) -> Any:
    """The type, with a TypedDict rebuilt as the only kind that pydantic takes on Python 3.11."""
    if not (is_typeddict(kind) and (all_optional or typing.is_typeddict(kind))):
        return kind
    fields = {
        name: NotRequired[hint] if all_optional or name in kind.__optional_keys__ else hint
        for name, hint in get_type_hints(kind, include_extras=True).items()
    }
    return TypedDict(kind.__name__, fields)  # type: ignore[operator]


def describe(error: ValueError) -> SchemaValidationError:
    """A validation error by its fields, without the values, which may be private."""
    listed = getattr(error, "errors", None)
    return _mismatch([(e["loc"], e["msg"]) for e in listed()] if listed else [((), str(error))])


def _mismatch(problems: list[tuple[Iterable[Any], str]]) -> SchemaValidationError:
    lines = [f"{'.'.join(map(str, path)) or 'value'}: {problem}" for path, problem in problems[:10]]
    return SchemaValidationError("; ".join(lines))


@lru_cache(maxsize=1)
def _untitled_fields() -> type[Any]:
    from pydantic.json_schema import GenerateJsonSchema

    class UntitledFields(GenerateJsonSchema):
        def field_title_should_be_set(self, schema: Any) -> bool:
            return False  # a title only repeats the field's name, at a cost in tokens

    return UntitledFields


_shared_shape = lru_cache(maxsize=1024)(TypeSchema)


def schema_of(kind: Any) -> TypeSchema | None:
    """The shape of a declared type, built once however many agents declare it."""
    if kind is None:
        return None
    try:
        return _shared_shape(kind)
    except TypeError:  # a schema, or a type with unhashable metadata
        return TypeSchema(kind)


def to_json(value: Any, *, by_alias: bool = True) -> Json:
    """Plain JSON for any value that pydantic can write, or `ValueError`."""
    if type(value) in _PLAIN:
        return well_formed(value) if type(value) is str else value
    from pydantic_core import to_jsonable_python

    plain = to_jsonable_python(value, by_alias=by_alias, round_trip=True, bytes_mode="base64")
    # A trip through text makes it what a store would give back: no NaN, and nothing that cannot be encoded.
    try:
        return msgspec.json.decode(msgspec.json.encode(plain))
    except UnicodeEncodeError:
        return json.loads(well_formed(json.dumps(plain, ensure_ascii=False)))


def to_text(data: Json) -> str:
    """Plain JSON as a model reads it: text as it is, and anything else encoded."""
    return data if isinstance(data, str) else msgspec.json.encode(data).decode()


def well_formed(text: str) -> str:
    """Text without lone surrogates, which file names and terminals produce and JSON cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
