"""Schemas as a team file writes them: JSON Schema, or the short form `{intent: string, tags: [string]}`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, Field, WithJsonSchema
from typing_extensions import TypedDict

from tasuki._utils.schema import Schema, TypeSchema
from tasuki.errors import nearest
from tasuki.teamfile.problems import Fault, Place
from tasuki.teamfile.reading import MAX_DEPTH, as_json, is_nothing

MAX_FIELDS = 2000

_JSON_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
_ALIASES = {"str": "string", "text": "string", "int": "integer", "float": "number", "bool": "boolean"}
_TYPES: dict[str, Schema] = {
    **{name: {"type": name} for name in _JSON_TYPES},
    **{alias: {"type": name} for alias, name in _ALIASES.items()},
    "any": {},
}
_TEXTS = (
    "title",
    "description",
    "pattern",
    "format",
    "required",
    "type",
    "$ref",
    "$schema",
    "$id",
    "$comment",
)
_VALUES = ("enum", "const", "default", "examples")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_SCHEMAS = (
    *("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
    *("contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties", "additionalItems"),
)
_KEYWORDS = (
    *(*_TEXTS, *_VALUES, *_NAMED_SCHEMAS, *_SCHEMAS),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"),
    *("dependentRequired", "deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType"),
    *("$anchor", "discriminator"),
)


def is_import_path(name: str) -> bool:
    return (":" in name or "." in name) and "|" not in name


def is_json_schema(written: Mapping[str, Any]) -> bool:
    """Tell a JSON Schema from a short form, which may have a field that is called `type` or `title`."""
    kind = written.get("type")
    if kind in ("object", "array") or "$ref" in written or "$schema" in written:
        return True
    if any(isinstance(written.get(key), list) for key in ("enum", "anyOf", "oneOf", "allOf")):
        return True
    if isinstance(written.get("properties"), dict) and written.keys() <= {"properties", "required", "title"}:
        return True
    others = [value for key, value in written.items() if key != "type"]
    kinds = kind if isinstance(kind, list) and len(kind) > 1 else [kind]
    return (
        all(name in _JSON_TYPES for name in kinds)
        and written.keys() <= set(_KEYWORDS)
        and not any(isinstance(value, str) and value in _TYPES for value in others)
    )


def typed(written: Any, *place: str | int) -> Any:
    """Either form as plain JSON, with each scalar given the type that its keyword calls for."""
    if isinstance(written, list):
        return [typed(item, *place, index) for index, item in enumerate(written)]
    if not isinstance(written, dict):
        return str(written)
    if is_json_schema(written):
        return _typed_schema(written, place)
    return {str(name): typed(item, *place, name) for name, item in written.items()}


def _typed_schema(schema: Any, place: Place) -> Any:
    if isinstance(schema, list):
        return [_typed_schema(item, (*place, index)) for index, item in enumerate(schema)]
    if not isinstance(schema, dict):
        return as_json(schema)
    return {str(key): _typed_keyword(schema, key, (*place, key)) for key in schema}


def _typed_keyword(schema: dict[str, Any], key: str, place: Place) -> Any:
    value, kind = schema[key], schema.get("type")
    if key not in _KEYWORDS and not key.startswith("x-"):
        raise Fault(f"JSON Schema has no keyword {key!r}. {nearest(key, _KEYWORDS)}", *place)
    if key in _NAMED_SCHEMAS and isinstance(value, dict):
        return {str(name): _typed_schema(item, (*place, name)) for name, item in value.items()}
    if key in _SCHEMAS:
        return _typed_schema(value, place)
    if key in _VALUES and kind in ("string", ["string", "null"], ["null", "string"]):
        return _texts(value, nullable=kind != "string")
    return _texts(value) if key in _TEXTS else as_json(value)


def _texts(value: Any, *, nullable: bool = False) -> Any:
    if isinstance(value, list):
        return [_texts(item, nullable=nullable) for item in value]
    if isinstance(value, dict) or (nullable and is_nothing(value)):
        return as_json(value)
    return str(value)


class Expansion:
    """Writes one schema out as JSON Schema. `named` holds the file's `schemas`."""

    def __init__(self, named: Mapping[str, Any]) -> None:
        self._named = named
        self._fields = 0

    def of(self, written: Any, place: Place, depth: int = 0) -> Schema:
        self._fields += 1
        if depth > MAX_DEPTH:
            raise Fault(
                f"This schema holds itself, or is over {MAX_DEPTH} deep. Use JSON Schema's $ref.", *place
            )
        if self._fields > MAX_FIELDS:
            raise Fault(f"This schema has over {MAX_FIELDS:,} fields. Use fewer.", *place)
        if isinstance(written, str):
            return self._by_name(written, place, depth)
        if isinstance(written, list):
            if len(written) != 1:
                raise Fault("Write a list as [string], and a choice as 'gold | silver'.", *place)
            return {"type": "array", "items": self.of(written[0], (*place, 0), depth + 1)}
        if is_json_schema(written):
            return {"type": "object", **written} if "properties" in written else dict(written)
        fields = {
            key.removesuffix("?"): self.of(item, (*place, key), depth + 1) for key, item in written.items()
        }
        required = [key for key in written if not key.endswith("?")]
        return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}

    def _by_name(self, name: str, place: Place, depth: int) -> Schema:
        if name in self._named:
            return {"title": name, **self.of(self._named[name], ("schemas", name), depth + 1)}
        if name.lower() in _TYPES:
            return dict(_TYPES[name.lower()])
        choices = [choice.strip() for choice in name.split("|")]
        if len(choices) == 1 or not all(choices):
            hint = nearest(name, [*_JSON_TYPES, "any", *self._named])
            raise Fault(f"There is no type or schema named {name!r}. {hint}{_other_way(name)}", *place)
        if all(choice in _TYPES or choice in self._named for choice in choices):
            return {"anyOf": [self.of(choice, place, depth + 1) for choice in choices]}
        return {"type": "string", "enum": choices}


def _other_way(name: str) -> str:
    """How to write what an unknown type's name seems to mean."""
    if "?" in name or name.startswith("Optional["):
        return " Mark an optional field on its name, as in 'note?: string'."
    if "[" in name or name.lower() == "list":
        return " Write a list as [string]."
    return f" For a Python class, write 'module:{name}'." if name[:1].isupper() else ""


def state_type(schema: Schema, reducers: Mapping[str, Callable[[Any, Any], Any]]) -> type:
    """A TypedDict that holds each field to its schema. One with no default is absent until written."""
    fields = schema.get("properties")
    if not isinstance(fields, dict):
        raise Fault("The state must list its fields, as in {count: integer, notes: [string]}.", "state")
    TypeSchema(schema).check("The state")
    for name in reducers.keys() - fields.keys():
        raise Fault(f"The state has no field {name!r}. {nearest(name, fields)}", "reducers", name)
    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    hints: dict[str, Any] = {}
    for name, given in fields.items():
        field = given if isinstance(given, dict) else {"allOf": [given]}
        notes = [AfterValidator(TypeSchema(field | definitions).load), WithJsonSchema(field)]
        notes += [Field(default=field["default"])] if "default" in field else []
        notes += [reducers[name]] if name in reducers else []
        hints[name] = NotRequired[Annotated[Any, *notes]]
    return TypedDict(schema.get("title", "State"), hints)  # type: ignore[operator,no-any-return]
