"""Grammars that hold a reply to a shape and a length.

llama.cpp has two grammar engines. JSON goes to LLGuidance, which reads JSON Schema. Text goes to GBNF,
because LLGuidance allows only one of a model's end tokens, and a model that wants another cannot stop.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

# A small model can repeat itself without end, so past this many characters it must finish its sentence.
TEXT_LENGTH = 600
SENTENCE_LENGTH = 200
LIST_LENGTH = 16
LARGEST = 10**15

PROSE = rf"root ::= [^ \t\r\n<] .{{0,{TEXT_LENGTH}}} ([^.!?。\n]{{0,{SENTENCE_LENGTH}}} [.!?。\n])?"
"""Any text that ends in good time. It cannot open with a tag, as an echo of a quoted turn would."""

# Free whitespace is one more way to go on for ever. `lenient` skips the keywords that LLGuidance lacks.
JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
# LLGuidance has no lookarounds or backreferences, and a grammar that it cannot compile is silently ignored.
FANCY_PATTERN = re.compile(r"\(\?<?[=!]|\\[1-9bB]")
NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
NAMED = ("properties", "patternProperties", "$defs", "definitions")


def one_of(texts: Iterable[str], *, or_prose: bool) -> str:
    """One of `texts`, or else the first two characters of a sentence."""
    choices = [json.dumps(text) for text in texts] + ["[A-Z] [a-z ']"] * or_prose
    return f"root ::= {' | '.join(choices)}"


def json_of(schema: dict[str, Any], *, bounded: bool) -> str:
    """JSON that fits `schema`. `bounded` limits each length that the schema leaves open."""
    return (
        f"%llguidance {{}}\nstart: %json {json.dumps(_adapted(schema, bounded) | {'x-guidance': JSON_STYLE})}"
    )


def _adapted(schema: Any, bounded: bool) -> Any:
    if isinstance(schema, list):
        return [_adapted(item, bounded) for item in schema]
    if not isinstance(schema, dict):
        return schema
    adapted = (_bounds(schema) if bounded else {}) | schema
    adapted |= {key: _adapted(schema[key], bounded) for key in NESTED if key in schema}
    for key in schema.keys() & NAMED:
        adapted[key] = {name: _adapted(part, bounded) for name, part in schema[key].items()}
    if "properties" in schema:
        adapted.setdefault("additionalProperties", False)
    if FANCY_PATTERN.search(schema.get("pattern", "")):
        del adapted["pattern"]  # the engine still checks it
    return adapted


def _bounds(schema: dict[str, Any]) -> dict[str, Any]:
    """A keyword has no effect on values of another type, so these need not ask for the type."""
    if schema.keys() & {"enum", "const", "$ref", "anyOf", "oneOf", "allOf", "properties"}:
        return {}
    return {
        "maxLength": schema.get("minLength", 0) + TEXT_LENGTH,
        "maxItems": schema.get("minItems", 0) + LIST_LENGTH,
        "maxProperties": schema.get("minProperties", 0) + LIST_LENGTH,
        "minimum": -LARGEST,
        "maximum": LARGEST,
    }
