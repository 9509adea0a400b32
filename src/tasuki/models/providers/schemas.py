"""JSON Schemas, rewritten to what each provider accepts. The engine still validates against the original."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tasuki.completion import AgentPrompt
from tasuki.models.providers.wire import Json, dumps

_MAPS = ("properties", "$defs", "definitions")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SINGLES = ("items", "additionalItems", "additionalProperties")
_COMBINATORS = ("anyOf", "oneOf", "allOf")
_SHAPE = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "const"}
_CORE = _SHAPE | {"$ref", "$defs", "definitions", "title", "description"}
_NOISE = {"$schema", "$id", "$comment", "discriminator"}
_BOUNDS = {"minimum", "maximum", "minItems", "maxItems"}
_MARKED = "x-required"
_UNCLOSABLE = {"allOf", "prefixItems", "patternProperties", "if", "dependentSchemas"}


class _Inexpressible(Exception):
    """The provider's subset would forbid values that the schema is there to allow."""


def object_root(schema: Json) -> Json:
    """Return the schema with a plain object at its root, which every API demands of a tool."""
    schema = _modernised(schema)
    root = {key: value for key, value in _dereferenced(schema, schema).items() if key not in _NOISE}
    refused: Json = {key: root.pop(key) for key in ("not", "enum") if key in root}
    root = _described(root, refused)
    properties = dict(root.get("properties", {}))
    required = list(root.get("required", []))
    for key in _COMBINATORS:
        if key not in root:
            continue
        branches = [_dereferenced(branch, schema) for branch in root.pop(key) if isinstance(branch, dict)]
        for branch in branches:
            for name, field in branch.get("properties", {}).items():
                known = properties.get(name, field)
                properties[name] = field if known == field else {"anyOf": [known, field]}
            required += branch.get("required", []) if key == "allOf" else []
        if key != "allOf":
            root = _described(root, {key: [{"required": branch.get("required", [])} for branch in branches]})
    root |= {"type": "object", "properties": properties}
    return root | {"required": list(dict.fromkeys(required))} if required else root


def with_items(schema: Json) -> Json:
    """Return the schema with `items` on every array, which OpenAI demands even outside strict mode."""

    def rewrite(node: Json) -> Json:
        return {**node, "items": node.get("items", {})} if "array" in node.get("type", ()) else node

    return dict(_rewritten(schema, rewrite))


def openai_strict(schema: Json, *, fill_optional: bool) -> Json | None:
    """Return the schema for strict mode, or None. `fill_optional` makes optional fields required."""

    def rewrite(node: Json) -> Json:
        node = _closed(node, _CORE | _BOUNDS)
        if "properties" in node:
            if not fill_optional and node["properties"].keys() - node.get("required", ()):
                raise _Inexpressible
            node["required"] = list(node["properties"])
        return node

    schema = _modernised(schema)
    nodes = list(_nodes(schema))
    too_big = (
        len(nodes) > 1000 or sum(len(node.get("enum", ())) for node in nodes) > 250 or _depth(schema) > 9
    )
    return None if too_big else _strict(schema, rewrite)


def anthropic_strict(schemas: Sequence[Json]) -> list[Json | None]:
    """Return each of one request's schemas in Anthropic's strict subset, or None if it cannot be.

    The API caps the strict schemas of a request, and their optional fields and unions taken together.
    """
    results: list[Json | None] = []
    room = {"schemas": 20, "optional": 24, "unions": 16}
    for schema in schemas:
        strict = _strict(schema, lambda node: _closed(node, _CORE))
        nodes = list(_nodes(strict or {}))
        needs = {
            "schemas": 1,
            "optional": sum(
                len(node.get("properties", {}).keys() - node.get("required", ())) for node in nodes
            ),
            "unions": sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes),
        }
        if strict is None or _recursive(strict) or any(needs[key] > room[key] for key in room):
            results.append(None)
        else:
            room = {key: room[key] - needs[key] for key in room}
            results.append(strict)
    return results


def gemini_subset(schema: Json) -> Json:
    """Return the schema in the keywords that Gemini honours."""

    def rewrite(node: Json) -> Json:
        if "const" in node:
            node["enum"] = [node.pop("const")]
        return _only(node, _CORE | _BOUNDS | {"prefixItems", "format", "allOf"})

    return dict(_rewritten(object_root(schema), rewrite))


def gemini_output(schema: Json) -> Json | None:
    """Return the schema for Gemini's output, or `None`: it unrolls a cycle only through optional fields."""
    subset = gemini_subset(schema)
    return None if _recursive(subset, required_only=True) else subset


def instructions_with_schema(prompt: AgentPrompt) -> str:
    """Return the instructions for a model that is not shown the output schema in any other way."""
    if prompt.output is None:
        return prompt.instructions
    request = "Reply with one JSON object and nothing else. It must match this JSON Schema:"
    return f"{prompt.instructions}\n\n{request}\n{dumps(prompt.output).decode()}".lstrip()


def _modernised(schema: Json) -> Json:
    """Return the schema in draft 2020-12, the only one that providers read. Many MCP servers write others."""
    return dict(_rewritten(_rewritten(schema, _lift_required), _modern))


def _lift_required(node: Json) -> Json:
    """In draft 3, a field says `required: true` of itself."""
    fields = node.get("properties", {})
    marked = [name for name, field in fields.items() if isinstance(field, dict) and field.pop(_MARKED, False)]
    required = node.pop("required", None)
    if required is True:
        node[_MARKED] = True
    if isinstance(required, list) or marked:
        node["required"] = list(dict.fromkeys([*(required if isinstance(required, list) else ()), *marked]))
    return node


def _modern(node: Json) -> Json:
    node.pop(_MARKED, None)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node.pop("additionalItems")
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
    return node


def _strict(schema: Json, rewrite: Callable[[Json], Json]) -> Json | None:
    if _dereferenced(schema, schema).keys() & _COMBINATORS:
        return None
    try:
        return dict(_rewritten(object_root(schema), rewrite))
    except _Inexpressible:
        return None


def _closed(node: Json, keywords: set[str]) -> Json:
    """Return a node for constrained decoding, where every value needs a type and every object its fields."""
    kinds = node.get("type", ())
    if node.keys() & _UNCLOSABLE or not node.keys() & {"type", "anyOf", "oneOf", "$ref"}:
        raise _Inexpressible
    if "array" in kinds and not isinstance(node.get("items"), dict):
        raise _Inexpressible
    if "object" in kinds:
        if node.get("additionalProperties", not node.get("properties")) is not False:
            raise _Inexpressible
        node = {"properties": {}, **node, "additionalProperties": False}
        if set(node.get("required", ())) - node["properties"].keys():
            raise _Inexpressible
    if not all(isinstance(child, dict) for child in node.get("properties", {}).values()):
        raise _Inexpressible
    if "$ref" in node and not node["$ref"].startswith(("#/$defs/", "#/definitions/")):
        raise _Inexpressible
    return _only(node, keywords)


def _only(node: Json, keywords: set[str]) -> Json:
    """Keep only these keywords. The others move to the description, for the model to read."""
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    dropped = {key: value for key, value in node.items() if key not in keywords and key not in _NOISE}
    node = _described({key: value for key, value in node.items() if key in keywords}, dropped)
    if "$ref" in node and len(node) > 1:  # a reference may have no siblings
        node["anyOf"] = [{"$ref": node.pop("$ref")}]
    return node


def _described(node: Json, facts: Json) -> Json:
    if not facts:
        return node
    return {**node, "description": f"{node.get('description', '')} {dumps(facts).decode()}".lstrip()}


def _rewritten(node: Any, rewrite: Callable[[Json], Json]) -> Any:
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _MAPS:  # some servers write null or [] for an empty one
            copy[key] = {name: _rewritten(child, rewrite) for name, child in (value or {}).items()}
        elif key in _LISTS or (key == "items" and isinstance(value, list)):
            copy[key] = [_rewritten(child, rewrite) for child in value or ()]
        elif key in _SINGLES:
            copy[key] = _rewritten(value, rewrite)
    return rewrite(copy)


def _children(node: Json) -> list[Json]:
    children = [child for key in _MAPS for child in node.get(key, {}).values()]
    children += [child for key in _LISTS for child in node.get(key, ())]
    children += [node.get(key) for key in _SINGLES]
    return [child for child in children if isinstance(child, dict)]


def _nodes(node: Json) -> Iterator[Json]:
    yield node
    for child in _children(node):
        yield from _nodes(child)


def _depth(node: Json) -> int:
    return 1 + max(map(_depth, _children(node)), default=0)


def _target(reference: str, root: Json) -> Json:
    node: Any = root
    for step in reference.split("/")[1:]:
        node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else {}


def _dereferenced(node: Json, root: Json) -> Json:
    if "$ref" not in node:
        return node
    return {key: value for key, value in (_target(node["$ref"], root) | node).items() if key != "$ref"}


def _recursive(root: Json, *, required_only: bool = False) -> bool:
    from graphlib import CycleError, TopologicalSorter

    def references(node: Json) -> Iterator[str]:
        fields = node.get("properties", {})
        if required_only:
            fields = {name: field for name, field in fields.items() if name in node.get("required", ())}
        if "$ref" in node:
            yield node["$ref"]
        for child in _children({**node, "properties": fields, "$defs": {}, "definitions": {}}):
            yield from references(child)

    targets = {node["$ref"] for node in _nodes(root) if "$ref" in node}
    try:
        TopologicalSorter({target: set(references(_target(target, root))) for target in targets}).prepare()
    except CycleError:
        return True
    return False
