"""The three tools that a client is offered, and their arguments."""

from __future__ import annotations

from typing import Annotated, Any

import mcp_types as types
from pydantic import Field

from tasuki.server.peers import input_type, public_description, public_name
from tasuki.server.schemas import THREAD_ID, Body, Choice, Name, Outcome
from tasuki.team import Team

_Thread = Annotated[str, Field(pattern=THREAD_ID, description="The thread that an earlier result named.")]
_OUTCOME = Outcome.model_json_schema(mode="serialization")


class Ask(Body):
    """Send a message, and get the answer. To go on with a conversation, give its thread."""

    message: str | dict[str, Any]
    thread: _Thread | None = None
    request_id: Name | None = Field(None, description="Makes sending the same message again harmless.")


class Decide(Body):
    """Approve, reject or answer what a thread waits for, and go on. Approve only what the user has."""

    thread: _Thread
    decisions: dict[Name, Choice] = Field(description="By the id of each pending call.")


class Check(Body):
    """Get a thread's latest result, waiting for any run that is under way."""

    thread: _Thread


ARGUMENTS: dict[str, type[Ask | Decide | Check]] = {"ask": Ask, "decide": Decide, "check": Check}


def list_tools(team: Team[Any, Any, Any]) -> list[types.Tool]:
    ask, decide, check = (_tool(name, arguments) for name, arguments in ARGUMENTS.items())
    ask.title = f"Ask {public_name(team)}"
    ask.description = f"{public_description(team)}\n\n{ask.description}"
    _describe_message(ask.input_schema, team)
    return [ask, decide, check]


def _tool(name: str, arguments: type[Body]) -> types.Tool:
    schema = arguments.model_json_schema()
    return types.Tool(
        name=name, description=schema.pop("description"), input_schema=schema, output_schema=_OUTCOME
    )


def _describe_message(schema: dict[str, Any], team: Team[Any, Any, Any]) -> None:
    typed = input_type(team)
    message = dict(typed.schema) if typed and not typed.wrapped else {"type": "string"}
    schema.update({key: message.pop(key) for key in ("$defs", "definitions") if key in message})
    schema["properties"]["message"] = message
