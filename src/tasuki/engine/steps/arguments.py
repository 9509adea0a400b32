"""Reading a model's call, and telling the model what was wrong with it."""

from __future__ import annotations

from typing import Any

from tasuki._utils.names import TRANSFER_PREFIX, tool_name
from tasuki._utils.schema import read_arguments
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.errors import ResumeError
from tasuki.handoff import Handoff


def arguments_of(call: Call) -> dict[str, Any]:
    """Return a person's edit if there is one, else what the model wrote. Raises `SchemaValidationError`."""
    if call.edit:
        return dict(call.edit.value)
    return read_arguments(call.arguments)


def offered_names(cursor: FrameCursor) -> list[str]:
    """Return the names of the tools that the agent had when it made its last reply."""
    digest = cursor.frame.prompts.get(cursor.frame.agent)
    return [spec.name for spec in cursor.thread.prompts[digest].tools] if digest else []


def missing_tool(cursor: FrameCursor, call: Call) -> str:
    """Return the answer to a call of a tool that the agent does not have. Raises if the code has lost it."""
    agent = cursor.frame.agent
    names = offered_names(cursor)
    if call.name in names and not cursor.agent.toolsets:
        raise ResumeError(
            f"This thread has an open call to {call.name!r}, which {agent!r} no longer has. "
            "Restore it, reject the call, or send the thread a new message."
        )
    valid = prompts.YOUR_TOOLS.format(tools=", ".join(names)) if names else prompts.NO_TOOLS
    if call.name == tool_name(agent, TRANSFER_PREFIX):
        return prompts.ALREADY_YOU.format(agent=agent, valid=valid)
    return prompts.NO_SUCH_TOOL.format(
        tool=call.name[:80], hint=_owner_hint(cursor, call.name, names), valid=valid
    )


def _owner_hint(cursor: FrameCursor, tool: str, offered: list[str]) -> str:
    for owner, compiled in cursor.team.agents.items():
        if owner != cursor.frame.agent and not isinstance(compiled.tools.get(tool), Handoff | None):
            edge = cursor.agent.edge_to(owner)
            if edge and edge.name in offered:
                return prompts.REACH_WITH.format(owner=owner, transfer=edge.name)
            return prompts.OWNED_BY.format(owner=owner)
    return ""
