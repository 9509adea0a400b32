"""A server's schemas as valid JSON Schema. Many are generated from OpenAPI 3.0, whose dialect differs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from tasuki._utils.schema import Schema, add_description

_SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_SUBSCHEMAS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_TYPES = {name: name for name in ("string", "integer", "number", "boolean", "object", "array", "null")} | {
    "file": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
}
_ANNOTATIONS = ("title", "description", "default", "examples")
_COMPONENTS = "#/components/schemas/"


def standard_schema(root: Schema) -> Schema:
    """Rewrite a tool's input schema in place, and return it. Standard JSON Schema is left as it is."""
    if re.search(r"draft-0[34]", str(root.get("$schema"))):
        del root["$schema"]
    _move_components(root)
    root.pop("nullable", None)
    for node in list(_nodes(root)):
        _drop_empty_keywords(node)
        _fix_type(node)
        _fix_bounds(node)
        _fix_required(node)
        _fix_patterns(node)
        _fix_reference(node, root)
        _fix_openapi_keywords(node)
        if "$schema" not in root:
            _fix_tuple(node)
        _fix_nullable(node)
    if "object" in root.get("type", "object"):
        root["type"] = "object"
    return root


def _nodes(node: Any) -> Iterator[Schema]:
    """Yield a schema and each one inside it, parents first. Defaults and examples are data, not schemas."""
    if isinstance(node, list):
        for item in node:
            yield from _nodes(item)
    elif isinstance(node, dict):
        yield node
        for keyword in _SCHEMA_MAPS:
            if isinstance(node.get(keyword), dict):
                yield from _nodes(list(node[keyword].values()))
        for keyword in _SUBSCHEMAS:
            yield from _nodes(node.get(keyword))


def _move_components(root: Schema) -> None:
    components = root.get("components")
    if isinstance(components, dict) and isinstance(components.get("schemas"), dict):
        root["$defs"] = root.pop("components")["schemas"] | (root.get("$defs") or {})


def _drop_empty_keywords(node: Schema) -> None:
    """Go writes an empty list as null, and PHP writes an empty object as a list."""
    for keyword, value in list(node.items()):
        if value is None and keyword not in ("default", "const"):
            del node[keyword]
        elif value == [] and keyword in _SCHEMA_MAPS:
            node[keyword] = {}


def _fix_type(node: Schema) -> None:
    if "type" not in node:
        return
    written = node["type"]
    names = written if isinstance(written, list) else [written]
    known = [_TYPES.get(str(name).lower()) for name in names]
    if None in known or not known:
        del node["type"]
    else:
        node["type"] = list(dict.fromkeys(known)) if isinstance(written, list) else known[0]


def _fix_bounds(node: Schema) -> None:
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool):
            is_exclusive = node.pop(flag)
            if is_exclusive and bound in node:
                node[flag] = node.pop(bound)


def _fix_required(node: Schema) -> None:
    """Take up `required: true` from each property. One that is `readOnly` is required only in responses."""
    if not isinstance(node.get("required"), list):
        node.pop("required", None)
    properties = node.get("properties")
    if not isinstance(properties, dict):
        return
    fields = {name: field for name, field in properties.items() if isinstance(field, dict)}
    marked = [name for name, field in fields.items() if field.get("required") is True]
    names = dict.fromkeys([*node.get("required", ()), *marked])
    if names:
        node["required"] = [name for name in names if not fields.get(name, {}).get("readOnly")]


def _fix_patterns(node: Schema) -> None:
    """A JavaScript pattern that Python cannot read is told to the model, and left to the server."""
    if "pattern" in node and not _compiles(node["pattern"]):
        add_description(node, [f"It must match /{node.pop('pattern')}/."])
    if not all(map(_compiles, node.get("patternProperties", ()))):
        patterns = " or ".join(f"/{pattern}/" for pattern in node.pop("patternProperties"))
        add_description(node, [f"It takes keys that match {patterns}."])
        node.pop("additionalProperties", None)


def _compiles(pattern: Any) -> bool:
    try:
        re.compile(pattern)
    except (re.error, TypeError):
        return False
    return True


def _fix_reference(node: Schema, root: Schema) -> None:
    """A reference to something that the schema does not hold is never fetched, so it accepts any value."""
    reference = node.get("$ref")
    if not isinstance(reference, str):
        return
    node["$ref"] = reference.replace(_COMPONENTS, "#/$defs/")
    if not _leads_somewhere(node["$ref"], root):
        del node["$ref"]
        add_description(node, [f"A value of the type {reference.rpartition('/')[2]}."])


def _leads_somewhere(reference: str, root: Schema) -> bool:
    if not reference.startswith("#"):
        return any(node.get("$id") == reference.partition("#")[0] for node in _nodes(root))
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        try:
            target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, TypeError, ValueError):
            return False
    return True


def _fix_openapi_keywords(node: Schema) -> None:
    if "example" in node:
        node.setdefault("examples", [node.pop("example")])
    if isinstance(node.get("examples"), dict):
        named = node["examples"].values()
        node["examples"] = [each.get("value", each) if isinstance(each, dict) else each for each in named]
    if "discriminator" in node and "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")  # the branches may overlap, and only the server tells them apart


def _fix_tuple(node: Schema) -> None:
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")


def _fix_nullable(node: Schema) -> None:
    flags = [node.pop(keyword, False) for keyword in ("nullable", "x-nullable")]
    if True not in flags:
        return
    if node.keys() & {"$ref", "allOf", "anyOf", "oneOf", "const"}:
        rules = {keyword: node.pop(keyword) for keyword in list(node) if keyword not in _ANNOTATIONS}
        node["anyOf"] = [rules, {"type": "null"}]
        return
    if "type" in node:
        names = node["type"] if isinstance(node["type"], list) else [node["type"]]
        node["type"] = list(dict.fromkeys([*names, "null"]))
    if isinstance(node.get("enum"), list) and None not in node["enum"]:
        node["enum"].append(None)
