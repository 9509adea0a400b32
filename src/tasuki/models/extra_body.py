"""Lay a user's `extra_body` over a request, without removing what the team needs."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tasuki.errors import TeamError

_EXTENDED_LISTS = ("tools", "include")
_CONVERSATION = ("messages", "input", "contents")
_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")
_OUTPUT_FORMATS = (
    "response_format",
    "text.format",
    "output_config.format",
    "generationConfig.responseJsonSchema",
    "generationConfig.responseSchema",
    "generationConfig.responseMimeType",
)


def check_extra_body(model: str, extra: Mapping[str, Any]) -> None:
    """Refuse a field that would take an agent's conversation, instructions or tools away."""
    for name, value in extra.items():
        if name in _CONVERSATION:
            problem = "would replace the conversation. Pass messages to the run instead"
        elif name in _INSTRUCTIONS:
            problem = "would replace every agent's instructions. Put the text in Agent(instructions=...)"
        elif name == "tools" and not isinstance(value, list | tuple):
            problem = "would remove every agent's tools and handoffs. Give a list of tools to add to them"
        elif name in ("tool_choice", "toolConfig", "tool_config") and re.search(r"(?i)'none'", repr(value)):
            problem = "would stop every agent from calling its tools and handoffs. Leave it out"
        else:
            continue
        raise TeamError(f"Model {model!r}: extra_body[{name!r}] {problem}.")


def replaces_output_format(extra: Mapping[str, Any]) -> bool:
    """Return True if `extra` sets or removes the field that holds an output schema."""
    for path in _OUTPUT_FORMATS:
        parent, _, child = path.partition(".")
        if parent in extra and (not child or not isinstance(extra[parent], dict) or child in extra[parent]):
            return True
    return False


def merged(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Merge objects field by field. `None` removes a field, and an object of another `type` replaces it."""
    result = dict(base)
    for name, value in extra.items():
        current = base.get(name)
        if value is None:
            result.pop(name, None)
        elif name in _EXTENDED_LISTS and isinstance(value, list | tuple) and current:
            result[name] = [*current, *(item for item in value if item not in current)]
        elif isinstance(value, dict) and isinstance(current, dict) and _same_type(current, value):
            result[name] = merged(current, value)
        else:
            result[name] = value
    return result


def _same_type(current: Mapping[str, Any], value: Mapping[str, Any]) -> bool:
    return "type" not in current or value.get("type", current["type"]) == current["type"]
