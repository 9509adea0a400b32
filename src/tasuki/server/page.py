"""What a chat page adds to a run beside its messages: tools, context and state."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import msgspec

from tasuki._utils.names import LEGAL_NAME, TRANSFER_PREFIX
from tasuki._utils.schema import to_json, well_formed
from tasuki.completion import FINAL_ANSWER, ToolSpec
from tasuki.errors import UsageError
from tasuki.messages import Message
from tasuki.page_tools import PageTools
from tasuki.quoting import quote
from tasuki.team import Team

PAGE = "the page"
"""The author of a page's context and of its tools' results, as agents are told."""

MAX_PAGE_TOOLS = 128
MAX_PAGE_TOOL_BYTES = 256_000

_NO_PARAMETERS = {"type": "object", "properties": {}}
_PAGE_QUOTATION = quote("", PAGE, "").partition("kind=")[0]


def page_text(text: str, kind: str) -> dict[str, Any]:
    """Return a message that quotes the page. It is the user's, so guardrails and filters apply to it."""
    return {"role": "user", "content": quote(text, PAGE, kind)}


def is_page_text(message: Message) -> bool:
    return message.role == "user" and message.content.startswith(_PAGE_QUOTATION)


def accepted_tools(
    team: Team[Any, Any, Any], offered: Iterable[tuple[str, str, Any]]
) -> tuple[ToolSpec, ...]:
    """Return the tools that some agent takes, of those offered as (name, description, parameters)."""
    offered = list(offered)
    if not offered:
        return ()
    toolsets = [toolset for toolset in team.toolsets if isinstance(toolset, PageTools)]
    accepted = [tool for tool in offered if any(toolset.accepts(tool[0]) for toolset in toolsets)]
    if len(accepted) > MAX_PAGE_TOOLS:
        raise UsageError(f"A page may offer at most {MAX_PAGE_TOOLS} tools.")
    taken = {FINAL_ANSWER, *_own_names(team)}
    specs = []
    for name, description, parameters in accepted:
        if not LEGAL_NAME.fullmatch(name):
            raise UsageError("A page tool's name has up to 64 letters, digits, '_' and '-', from a letter.")
        if name in taken or name.startswith(TRANSFER_PREFIX):
            raise UsageError(f"The page's tool {name!r} has a name that is taken. Give it another.")
        taken.add(name)
        specs.append(ToolSpec(name, well_formed(description), _checked_schema(name, parameters)))
    if len(msgspec.json.encode(specs)) > MAX_PAGE_TOOL_BYTES:
        raise UsageError(f"A page's tools may have at most {MAX_PAGE_TOOL_BYTES:,} bytes of JSON in all.")
    return tuple(specs)


def _own_names(team: Team[Any, Any, Any]) -> list[str]:
    tools = [tool.name for member in team.members for tool in team.tools_of(member)]
    return tools + [edge.declared.name for edge in team.edges if edge.declared]


def _checked_schema(name: str, parameters: Any) -> dict[str, Any]:
    try:
        schema = to_json(parameters or {})
    except ValueError:
        schema = None
    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise UsageError(f"The parameters of the page's tool {name!r} must be the JSON Schema of an object.")
    return _NO_PARAMETERS | schema
