"""What A2A and MCP share: how a team introduces itself to another agent, and reads what that agent sends."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import msgspec

from tasuki._utils.schema import TypeSchema
from tasuki.events import START
from tasuki.inputs import is_message_dict
from tasuki.server.schemas import Reply
from tasuki.team import Team


def public_name(team: Team[Any, Any, Any]) -> str:
    return "team" if team.entry == START else team.entry


def public_description(team: Team[Any, Any, Any]) -> str:
    """Return the entry's description. Its `summary` would fall back on its private instructions."""
    return team.members[team.entry].description or "A team of agents."


def input_type(team: Team[Any, Any, Any]) -> TypeSchema | None:
    return team.members[team.entry].input_schema


def is_typed_input(team: Team[Any, Any, Any], value: object) -> bool:
    """Return True if the entry takes this value as it is. A run would let one with a role pose as anyone."""
    return input_type(team) is not None and isinstance(value, dict) and not is_message_dict(value)


def reply_in(text: str, schema: dict[str, Any] | None) -> Reply:
    """Return a question's answer from text, which is read as JSON unless the question takes text."""
    if schema and schema.get("type") != "string":
        with suppress(ValueError, RecursionError):
            return Reply(decision="answer", value=msgspec.json.decode(text))
    return Reply(decision="answer", value=text)
