"""Users' types as JSON Schema, and their values as plain JSON."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from tasuki._utils import lenient
from tasuki._utils.hints import alias_of, annotation_texts, field_hints
from tasuki._utils.hints import portable as portable
from tasuki._utils.startup import gc_paused
from tasuki.errors import TasukiError, TeamError

Json = Any
Schema = dict[str, Any]

_WRAPPER = "value"
_PLAIN = (str, int, bool, type(None))
_decode_object = msgspec.json.Decoder(dict[str, Json]).decode


class SchemaValidationError(TasukiError, ValueError):
    """A value does not fit its type. The message names the fields, and leaves their values out."""


class TypeSchema:
    """A type that pydantic understands, or a JSON Schema."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self._is_json_schema = isinstance(kind, Mapping)

    def __str__(self) -> str:
        if self._is_json_schema:
            return str(self.kind.get("title", "a JSON Schema"))
        return self.kind.__name__ if isinstance(self.kind, type) else str(self.kind)

    def __reduce__(self) -> tuple[Any, ...]:
        return TypeSchema, (self.kind,)  # validators cannot be pickled, and are built again on use

    @cached_property
    def _adapter(self) -> Any:
        with gc_paused():
            from pydantic import TypeAdapter

            return TypeAdapter(portable(self.kind))  # the first one imports much more of pydantic

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        dialect = validators.validator_for(self.kind, default=Draft202012Validator)
        dialect.check_schema(self.kind)
        return dialect(self.kind, registry=Registry())  # an empty registry never fetches a remote $ref

    @cached_property
    def schema(self) -> Schema:
        if self._is_json_schema:
            return dict(self._validator.schema)
        schema: Schema = self._adapter.json_schema(schema_generator=_schema_generator())
        if "$ref" in schema:  # a recursive model; providers want the object itself at the root
            schema = {**schema["$defs"][schema["$ref"].rpartition("/")[2]], "$defs": schema["$defs"]}
        add_description(schema, annotation_texts(self.kind))
        return schema

    @cached_property
    def wrapped(self) -> bool:
        """True if it must travel inside an object, as a tool's arguments and a model's output do."""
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
        """Return the typed value of plain JSON, or raise `SchemaValidationError`."""
        if self._is_json_schema:
            if problems := self._problems(data):
                raise _validation_error(problems)
            return copy.deepcopy(data)
        try:
            return self._adapter.validate_json(msgspec.json.encode(data))
        except ValueError as error:
            raise describe(error) from None
        except RecursionError:
            raise SchemaValidationError("value: it is nested too deeply") from None
        except (TypeError, AttributeError, LookupError, ArithmeticError) as error:  # in a user's validator
            raise SchemaValidationError(f"value: checking it raised {type(error).__name__}") from error

    def _problems(self, data: Json) -> list[tuple[Iterable[Any], str]]:
        from referencing.exceptions import Unresolvable

        try:
            return [(error.absolute_path, error.message[:200]) for error in self._validator.iter_errors(data)]
        except Unresolvable as error:
            return [((), f"it cannot be checked, because the schema's $ref {error.ref!r} leads nowhere")]

    def fits_so_far(self, data: Json) -> bool:
        """Return True if a value fails a JSON Schema only for what it lacks, which may yet arrive."""
        from referencing.exceptions import Unresolvable

        try:
            return all(_is_lack(error) for error in self._validator.iter_errors(data))
        except Unresolvable:
            return False

    def load_leniently(self, data: Json) -> tuple[Any, Json]:
        """`load`, for JSON that a model wrote. Return the value, and the JSON with any repairs."""
        try:
            return self.load(data), data
        except SchemaValidationError:
            repaired = lenient.coerce(data, self.schema)
        return self.load(repaired), repaired

    def checked(self, data: Json) -> Json:
        """Validate a model's JSON. Return it with defaults filled in, if that loads as the same value."""
        value, data = self.load_leniently(data)
        with suppress(ValueError):
            plain = to_json(value)
            if self.load(plain) == value:
                return plain
        return data

    def read(self, text: str) -> Json:
        """Return the validated JSON of an answer that a model wrote as text."""
        try:
            data = lenient.find_json(text)
        except ValueError:
            data = text.strip()  # a bare word can be a valid choice of an enum
            if lenient.is_list(self.schema):  # but a sentence is not a list of one
                return self.load(data)
        return self.from_arguments(data)

    def from_arguments(self, arguments: Json) -> Json:
        """Return the validated JSON of a value that a model gave as `object_schema` asks."""
        return self.checked(self.unwrap(arguments))

    def wrap(self, value: Json) -> Json:
        """Return a value as an object that follows `object_schema`."""
        return {_WRAPPER: value} if self.wrapped else value

    def unwrap(self, arguments: Json) -> Json:
        """Return the value inside an object that follows `object_schema`."""
        if self.wrapped and isinstance(arguments, dict) and _WRAPPER in arguments:
            return arguments[_WRAPPER]
        return arguments


def _is_lack(error: Any) -> bool:
    if error.context:  # no member of a union fits
        branches = {each.relative_schema_path[0] for each in error.context}
        wrong = {each.relative_schema_path[0] for each in error.context if not _is_lack(each)}
        return branches != wrong
    return error.validator in ("required", "minItems", "minLength", "minProperties")


def read_arguments(text: str) -> dict[str, Json]:
    """Decode the arguments of a model's call, or raise `SchemaValidationError`."""
    try:
        return _decode_object(text)
    except (ValueError, RecursionError):
        return _find_arguments(text)


def _find_arguments(text: str) -> dict[str, Json]:
    try:
        data = lenient.find_json(text) if text.strip() else None
        if isinstance(data, str):  # some hosts encode them twice
            data = lenient.decode(data or "{}")
    except ValueError as error:
        raise SchemaValidationError(f"they must be one JSON object ({error})") from None
    if data is None or data == []:
        return {}
    if not isinstance(data, dict):
        raise SchemaValidationError("they must be one JSON object, with a field for each argument")
    return data


def add_description(schema: Schema, texts: Iterable[str]) -> None:
    """Append to a schema's description each text that it does not have yet."""
    for text in texts:
        described = schema.get("description", "")
        if text not in described:
            schema["description"] = f"{described}\n{text}".lstrip()


def describe(error: ValueError) -> SchemaValidationError:
    """Restate a validation error by its fields, without the values, which may be private."""
    if not hasattr(error, "errors"):
        return _validation_error([((), str(error))])
    return _validation_error([(problem["loc"], problem["msg"]) for problem in error.errors()])


def _validation_error(problems: list[tuple[Iterable[Any], str]]) -> SchemaValidationError:
    lines = [f"{'.'.join(map(str, path)) or 'value'}: {problem}" for path, problem in problems[:10]]
    return SchemaValidationError("; ".join(lines))


@lru_cache(maxsize=1)
def _schema_generator() -> type[Any]:
    from pydantic.json_schema import GenerateJsonSchema

    class SchemaForModels(GenerateJsonSchema):
        """Leaves out fields' titles, which only cost tokens, and keeps the text in their annotations."""

        def field_title_should_be_set(self, schema: Any) -> bool:
            return False

        def model_schema(self, schema: Any) -> Schema:
            return _with_annotation_texts(super().model_schema(schema), schema["cls"])

        def dataclass_schema(self, schema: Any) -> Schema:
            return _with_annotation_texts(super().dataclass_schema(schema), schema["cls"])

        def typed_dict_schema(self, schema: Any) -> Schema:
            return _with_annotation_texts(super().typed_dict_schema(schema), schema.get("cls"))

    return SchemaForModels


def _with_annotation_texts(schema: Schema, kind: Any) -> Schema:
    properties = schema.get("properties", {})
    model_fields = getattr(kind, "model_fields", {})
    for name, hint in field_hints(kind).items():
        key = alias_of(model_fields.get(name), *getattr(hint, "__metadata__", ())) or name
        if key in properties:
            add_description(properties[key], annotation_texts(hint))
    return schema


_shared_schema = lru_cache(maxsize=1024)(TypeSchema)


def schema_of(kind: Any) -> TypeSchema | None:
    """Return the `TypeSchema` of a declared type, built once however many agents declare it."""
    if kind is None:
        return None
    try:
        return _shared_schema(kind)
    except TypeError:  # a schema, or a type with unhashable metadata
        return TypeSchema(kind)


def to_json(value: Any, *, by_alias: bool = True) -> Json:
    """Return plain JSON for any value that pydantic can write, or raise `ValueError`."""
    if type(value) in _PLAIN:
        return well_formed(value) if type(value) is str else value
    if type(value) is dict and _is_flat(value):  # as most calls' arguments are
        return dict(value)
    from pydantic_core import to_jsonable_python

    plain = to_jsonable_python(value, by_alias=by_alias, round_trip=True, bytes_mode="base64")
    # A trip through text makes it what a store would give back: no NaN, and nothing that cannot be encoded.
    try:
        return msgspec.json.decode(msgspec.json.encode(plain))
    except UnicodeEncodeError:
        return json.loads(well_formed(json.dumps(plain, ensure_ascii=False)))


def _is_flat(fields: dict[Any, Any]) -> bool:
    for name, value in fields.items():
        is_plain = value.isascii() if type(value) is str else type(value) in _PLAIN
        if not (is_plain and type(name) is str and name.isascii()):
            return False
    return True


def to_text(data: Json) -> str:
    """Return plain JSON as a model reads it: text as it is, and anything else encoded."""
    return data if isinstance(data, str) else msgspec.json.encode(data).decode()


def well_formed(text: str) -> str:
    """Replace lone surrogates, which file names and terminals produce and JSON cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()
