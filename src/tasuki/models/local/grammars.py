"""LLGuidance grammars that hold a reply to a JSON Schema.

The grammars that llama.cpp makes for itself allow free whitespace, and any text before a required tool
call. A small model can go on with either until it runs out of tokens.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from tasuki.completion import ToolSpec

# `lenient` skips the keywords that LLGuidance lacks.
JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
# LLGuidance has no lookarounds or backreferences, and a grammar that it cannot compile is silently ignored.
UNSUPPORTED_PATTERN = re.compile(r"\(\?<?[=!]|\\[1-9bB]")
SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
NAMED_SUBSCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


def json_value(schema: dict[str, Any]) -> str:
    """Return a grammar for JSON that fits `schema`."""
    return _grammar([_json_rule(schema)])


def tool_call(tools: Sequence[ToolSpec]) -> str:
    """Return a grammar for one call to any of `tools`, as `{"name": ..., "arguments": ...}`."""
    choices = []
    for tool in tools:
        opening = json.dumps(f'{{"name": "{tool.name}", "arguments": ')
        choices.append(f'{opening} {_json_rule(tool.parameters)} "}}"')
    return _grammar(choices)


def _grammar(choices: Sequence[str]) -> str:
    return f"%llguidance {{}}\nstart: {' | '.join(choices)}"


def _json_rule(schema: dict[str, Any]) -> str:
    return f"%json {json.dumps(_adapt(schema) | {'x-guidance': JSON_STYLE})}"


def _adapt(schema: Any) -> Any:
    """Rewrite a schema, at every depth, so that LLGuidance compiles it and allows no extra keys."""
    if isinstance(schema, list):
        return [_adapt(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    adapted = dict(schema)
    for key in schema.keys() & SUBSCHEMAS:
        adapted[key] = _adapt(schema[key])
    for key in schema.keys() & NAMED_SUBSCHEMAS:
        adapted[key] = {name: _adapt(part) for name, part in schema[key].items()}
    if "properties" in schema:
        adapted.setdefault("additionalProperties", False)
    if UNSUPPORTED_PATTERN.search(schema.get("pattern", "")):
        del adapted["pattern"]  # the engine still checks it
    return adapted
