"""Rules that several APIs have: on tool names, and on schemas."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tasuki.testing.signatures import Json

Problems = Iterator[str]

OPENAI_NAME = r"[A-Za-z0-9_-]{1,64}"
_REFUSED_EFFORTS = {
    r"o\d": ("none", "minimal", "xhigh", "max"),
    r"gpt-5(-|$)": ("none", "xhigh", "max"),
    r"gpt-5\.[1-5]": ("max",),
    r"gpt-(5\.6|6)": ("minimal",),
    r"gpt-6(\S*-astra|\.\d-sol)": ("none",),
}


def is_openai(host: str) -> bool:
    return host == "api.openai.com" or host.endswith(".openai.azure.com")


def reasons(model: str) -> bool:
    """Return True if it is one of OpenAI's reasoning models."""
    return bool(re.match(r"o\d|gpt-[5-9]", model)) and "-chat" not in model


def openai_reasoning(body: Json, effort: str | None) -> Problems:
    model = body["model"]
    if effort and re.match(r"gpt-[34]", model):
        yield f"{model} does not reason, so it takes no effort."
    for pattern, refused in _REFUSED_EFFORTS.items():
        if re.match(pattern, model) and effort in refused:
            yield f"{model} does not take the effort {effort}."
    is_idle = effort == "none" or (effort is None and re.match(r"gpt-5\.[1-4]", model))
    if reasons(model) and not is_idle and body.keys() & {"temperature", "top_p"}:
        yield f"{model} takes no sampling settings while it reasons."
    if len(body.get("prompt_cache_key") or "") > 64:
        yield "prompt_cache_key may have at most 64 characters."


def misnamed(what: str, name: str, pattern: str) -> Problems:
    if not re.fullmatch(pattern, name):
        yield f"The {what} {name!r} does not match {pattern}."


def tool_names(names: list[str], pattern: str) -> Problems:
    for name in names:
        yield from misnamed("tool name", name, pattern)
        if names.count(name) > 1:
            yield f"Two tools are named {name!r}."


def subschemas(schema: Any) -> Iterator[Json]:
    if not isinstance(schema, dict):
        return
    yield schema
    for key in ("properties", "$defs", "definitions"):
        for child in (schema.get(key) or {}).values():
            yield from subschemas(child)
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        for child in schema.get(key) or []:
            yield from subschemas(child)
    yield from subschemas(schema.get("items"))


def is_recursive(schema: Json) -> bool:
    targets = {"#": {key: value for key, value in schema.items() if key != "$defs"}}
    targets |= {f"#/$defs/{name}": target for name, target in schema.get("$defs", {}).items()}
    refers = {ref: {node.get("$ref") for node in subschemas(target)} for ref, target in targets.items()}
    while leaves := [ref for ref, others in refers.items() if not others & refers.keys()]:
        for ref in leaves:
            del refers[ref]
    return bool(refers)


def openai_schemas(holders: list[Json]) -> Problems:
    """`holders` are functions and output formats."""
    for holder in holders:
        if holder.get("strict"):
            for problem in _openai_strict(holder.get("parameters") or holder["schema"]):
                yield f"The strict schema of {holder.get('name')!r} {problem}."


def _openai_strict(schema: Json) -> Problems:
    if schema.get("type") != "object" or "anyOf" in schema:
        yield "must have a plain object at its root"
    for node in subschemas(schema):
        if node.get("type") == "object":
            if node.get("additionalProperties") is not False:
                yield "must set additionalProperties to false on every object"
            if optional := set(node.get("properties") or {}) - set(node.get("required") or []):
                yield f"must list {sorted(optional)} as required"
        if banned := node.keys() & {"oneOf", "allOf", "not", "if", "propertyNames"}:
            yield f"may not use {sorted(banned)}"
        if "$ref" in node and node.keys() - {"$ref", "$defs"}:
            yield "may have no keyword beside a $ref"
