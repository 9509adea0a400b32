"""Reading JSON as models write it. A repair is made only where the meaning is clear.

Text that was cut off is never completed, and text that holds two different values is refused.
"""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

import msgspec

Json = Any
Schema = dict[str, Any]

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_TRAILING_COMMA = re.compile(rf"({_STRING})|,\s*+(?=[}}\]])", re.DOTALL)
_BRACKET = re.compile(rf"{_STRING}|[{{}}\[\]]", re.DOTALL)
# In prose, a bracket within a line is more often a citation or a link than a list.
_VALUE_START = re.compile(r"\{|^[ \t]*\[", re.MULTILINE)
_FENCED = re.compile(r"```(?:[\w+-]*[ \t]*\r?\n|json\b)?(.*?)```", re.DOTALL)
_REASONING = re.compile(r"\s*<(think|thinking)>.*?</\1>", re.DOTALL)
_LONGEST_LITERAL = 100_000
_NULL_WORDS = ("", "null", "none")
_ENVELOPES = ("arguments", "args", "parameters", "params", "properties", "input", "kwargs")
_MAX_DEPTH = 32
_TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


def decode(text: str) -> Json:
    """Decode JSON, also with trailing commas or raw line breaks, or as a Python literal.

    Raises:
        ValueError: It is none of these. The message is the strict parser's.
    """
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        failure = ValueError(str(error))
    for parse in (_loose_json, _python_literal):
        try:
            return msgspec.json.decode(json.dumps(parse(text.strip()), allow_nan=False))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise failure


def _loose_json(text: str) -> Json:
    return json.loads(_TRAILING_COMMA.sub(r"\1", text), strict=False)


def _python_literal(text: str) -> Json:
    if len(text) > _LONGEST_LITERAL or not text.startswith(("{", "[")):
        raise ValueError
    with warnings.catch_warnings(action="ignore"):  # of escapes that Python does not know
        return ast.literal_eval(text)


def find_json(text: str) -> Json:
    """Return the one JSON value in `text`, which may have prose, reasoning or a code fence around it.

    Raises:
        ValueError: It holds no value, or several that differ.
    """
    try:
        return decode(text)
    except ValueError as error:
        failure = error
    if reasoning := _REASONING.match(text):
        text = text[reasoning.end() :]
    for candidates in ([text], _FENCED.findall(text), _bracketed(text)):
        values = list(_decodable(candidates))
        if any(value != values[0] for value in values):
            raise ValueError("there are several JSON values")
        if values:
            return values[0]
    raise failure


def _decodable(texts: Iterator[str] | list[str]) -> Iterator[Json]:
    for text in texts:
        try:
            yield decode(text)
        except ValueError:
            continue


def _bracketed(text: str) -> Iterator[str]:
    """Yield each outermost span in brackets. One that never closes was cut off, which is an error."""
    position = 0
    while start := _VALUE_START.search(text, position):
        depth = 0
        for token in _BRACKET.finditer(text, start.start()):
            depth += (token[0] in "{[") - (token[0] in "}]")
            if depth == 0:
                position = token.end()
                break
        else:
            raise ValueError("the JSON is incomplete")
        yield text[start.start() : position]


def coerce(data: Json, schema: Schema) -> Json:
    """Return `data` with the common mistakes of form put right. The caller validates the result."""
    return _Coercer(schema).coerce(data, schema, 0)


def is_list(schema: Schema) -> bool:
    """Return True if a schema allows an array, and no text."""
    options = _Coercer(schema).options(schema)
    return bool(_fitting([], options)) and not _fitting("", options)


class _Coercer:
    """Walks a value beside its JSON Schema."""

    def __init__(self, root: Schema) -> None:
        self._root = root

    def coerce(self, value: Json, schema: Any, depth: int) -> Json:
        options = self.options(schema)
        if depth > _MAX_DEPTH or not options:
            return value
        if not _fitting(value, options):
            value = _converted(value, options)
        fitting = _fitting(value, options)
        if isinstance(value, str):
            return _enum_member(value, fitting)
        if isinstance(value, dict) and len(fitting) > 1:
            fitting = [option for option in fitting if _is_tagged(value, option)]
        if len(fitting) != 1:
            return value
        if isinstance(value, dict):
            return self._object(value, fitting[0], depth + 1)
        if isinstance(value, list):
            return self._array(value, fitting[0], depth + 1)
        return value

    def _array(self, items: list[Json], schema: Schema, depth: int) -> list[Json]:
        leading = schema.get("prefixItems", ())
        return [
            self.coerce(item, leading[index] if index < len(leading) else schema.get("items"), depth)
            for index, item in enumerate(items)
        ]

    def _object(self, given: dict[str, Json], schema: Schema, depth: int) -> dict[str, Json]:
        properties = schema.get("properties", {})
        given = self._regrouped(given, schema)
        by_spelling = _unique_spellings([name for name in properties if name not in given])
        coerced = {}
        for key, value in given.items():
            name = key if key in properties else by_spelling.pop(_spelling(key), key)
            field = properties.get(name, schema.get("additionalProperties"))
            is_optional = name in properties and name not in schema.get("required", ())
            if is_optional and _is_blank(value) and not _fitting(value, self.options(field)):
                continue  # "not given", so the default applies
            if key or value or field is not False:  # {"": ""} is how some models call with no arguments
                coerced[name] = self.coerce(value, field, depth)
        return coerced

    def _regrouped(self, given: dict[str, Json], schema: Schema) -> dict[str, Json]:
        """Take fields out of a needless envelope, or put them into the only parameter, which is an object."""
        properties = schema.get("properties", {})
        if not given or not properties or not given.keys().isdisjoint(properties):
            return given
        key, value = next(iter(given.items()))
        if len(given) == 1 and key in (*_ENVELOPES, schema.get("title")):
            inner = _converted(value, [{"type": "object"}])
            if isinstance(inner, dict):
                return inner
        if len(properties) == 1:
            [(name, field)] = properties.items()
            if any(given.keys() <= option.get("properties", {}).keys() for option in self.options(field)):
                return {name: given}
        return given

    def options(self, schema: Any, depth: int = 0) -> list[Schema]:
        """List the alternatives of a schema, with references followed and unions flattened."""
        if not isinstance(schema, dict) or depth > _MAX_DEPTH:
            return [{}]
        if isinstance(reference := schema.get("$ref"), str):
            target: Any = self._root
            for step in reference.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            return self.options(target, depth + 1)
        branches = schema.get("anyOf") or schema.get("oneOf")
        if branches and "type" not in schema:
            return [option for branch in branches for option in self.options(branch, depth + 1)]
        return [schema]


def _fitting(value: Json, options: list[Schema]) -> list[Schema]:
    """Keep the alternatives that allow a value of this JSON type."""
    kind = _TYPE_NAMES.get(type(value), "")
    return [o for o in options if _allows(o, kind) or (kind == "integer" and _allows(o, "number"))]


def _allows(schema: Schema, kind: str) -> bool:
    allowed = schema.get("type", kind)
    return kind == allowed or (isinstance(allowed, list) and kind in allowed)


def _converted(value: Json, options: list[Schema]) -> Json:
    """Convert a value whose JSON type no alternative allows, if there is one way to read it."""
    if isinstance(value, str):
        if _is_blank(value):
            return None if _fitting(None, options) else value
        for decoded in _decodable([value]):
            if _fitting(decoded, options):
                return decoded
    if type(value) is int and _fitting("", options):
        return str(value)
    if _fitting([], options) and _is_one_item(value):
        return [value]
    return value


def _is_one_item(value: Json) -> bool:
    """Text with a separator or a bracket may be a list that was written wrongly."""
    if isinstance(value, str):
        return not re.search(r"[,;|\n\[\]]", value)
    return value is not None


def _is_blank(value: Json) -> bool:
    return value is None or (isinstance(value, str) and value.strip().casefold() in _NULL_WORDS)


def _enum_member(text: str, options: list[Schema]) -> str:
    """Return the one choice that `text` spells in another case, or `text` itself."""
    choices = [c for option in options for c in option.get("enum", [option.get("const")])]
    if text in choices or None in choices:
        return text
    spellings = _unique_spellings([choice for choice in choices if isinstance(choice, str)])
    return spellings.get(_spelling(text.strip().strip("*`'\"").removesuffix(".")), text)


def _is_tagged(value: dict[str, Json], schema: Schema) -> bool:
    """Return True if an object has the required fields and the constant tags of this member of a union."""
    fields = schema.get("properties", {})
    tags = {name: f["const"] for name, f in fields.items() if isinstance(f, dict) and "const" in f}
    has_tags = all(value.get(name, tag) == tag for name, tag in tags.items())
    return has_tags and value.keys() >= set(schema.get("required", ()))


def _unique_spellings(names: list[str]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(_spelling(name), []).append(name)
    return {spelling: group[0] for spelling, group in groups.items() if len(group) == 1}


def _spelling(name: str) -> str:
    """Drop case and the separators between letters, so that `orderId` matches `order_id`."""
    return re.sub(r"(?<=[^\W\d_])[ _-](?=[^\W\d_])", "", name.strip().casefold())
