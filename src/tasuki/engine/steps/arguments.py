"""Reading a model's call, and telling the model what was wrong with it."""

from __future__ import annotations

from typing import Any

import msgspec

from tasuki._utils.names import TRANSFER_PREFIX, tool_name
from tasuki._utils.schema import SchemaValidationError
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.frame import Call
from tasuki.errors import ResumeError
from tasuki.handoff import Handoff

_decode_object = msgspec.json.Decoder(dict[str, Any] | None).decode


def arguments_of(call: Call) -> dict[str, Any]:
    """A person's edit if there is one, else what the model wrote. Raises `SchemaValidationError`."""
    if call.edit:
        return dict(call.edit.value)
    try:
        return (_decode_object(call.arguments) if call.arguments.strip() else None) or {}
    except (msgspec.DecodeError, RecursionError) as error:
        raise SchemaValidationError(f"they must be one JSON object ({error})") from None


def offered_names(line: FrameCursor) -> list[str]:
    """The tools that the agent had when it made its last reply."""
    digest = line.frame.digests.get(line.frame.agent)
    return [spec.name for spec in line.thread.briefs[digest].tools] if digest else []


def missing_tool(line: FrameCursor, call: Call) -> str:
    """The answer to a call of a tool that the agent was not offered."""
    agent, names = line.frame.agent, offered_names(line)
    if call.name in names and not line.kit.toolsets:
        raise ResumeError(
            f"This thread has an open call to {call.name!r}, which {agent!r} no longer has. "
            "Restore it, reject the call, or send the thread a new message."
        )
    valid = f"Your tools are: {', '.join(names)}." if names else "You have no tools; answer in text."
    if call.name == tool_name(agent, TRANSFER_PREFIX):
        return f"You already are {agent}, so deal with the request yourself. {valid}"
    return f"You have no tool named {call.name[:80]!r}. {_owner_hint(line, call.name, names)}{valid}"


def _owner_hint(line: FrameCursor, tool: str, names: list[str]) -> str:
    others = (kit for name, kit in line.roster.kits.items() if name != line.frame.agent)
    owner = next((k.agent.name for k in others if not isinstance(k.offers.get(tool), Handoff | None)), None)
    if owner is None:
        return ""
    edge = line.kit.edge_to(owner)
    return f"It belongs to {owner}" + (
        f"; reach it with {edge.name}. " if edge and edge.name in names else ". "
    )
