"""A call whose server asks for input. Each question pauses the run, and its answer continues the call.

All that the call needs to go on is in its checkpoint, which the journal stores with the question.
"""

from __future__ import annotations

import asyncio
import copy
from collections.abc import Awaitable, Callable
from typing import Any

import mcp_types as types
import msgspec
from msgspec import Struct

from tasuki.approvals import Answer, Approve, Decision, Resumed
from tasuki.commands import Suspend
from tasuki.errors import OutcomeUnknown, ToolError
from tasuki.mcp.errors import CallForgotten, MCPUnavailable
from tasuki.mcp.held_calls import Outcome
from tasuki.mcp.schemas import standard_schema

Json = dict[str, Any]
Send = Callable[[dict[str, types.ElicitResult], str | None], Awaitable[Outcome]]

_MAX_ROUNDS = 100
_START_AGAIN = (
    "The MCP server {server!r} no longer holds this call, so it can go on only by starting again, with the "
    "answers given so far. Anything that it did before it asked would be repeated. Start it again?"
)


class Checkpoint(Struct, omit_defaults=True):
    """Where a call stands.

    Attributes:
        state: The server's own state, to send back as it is.
        questions: What the server asked in its last round, by its keys.
        responses: The answers to those so far.
        answered: Each question and its answer since the call started.
        reusable: Those from before it started again. A person is not asked the same thing twice.
    """

    state: str | None = None
    questions: dict[str, Json] = {}
    responses: dict[str, Json] = {}
    answered: list[tuple[Json, Json]] = []
    reusable: list[tuple[Json, Json]] = []

    def next_key(self) -> str | None:
        """Return the key of the first question that needs a person."""
        for key, question in self.questions.items():
            if key in self.responses:
                continue
            earlier = next((pair for pair in self.reusable if pair[0] == question), None)
            if earlier is None:
                return key
            self.reusable.remove(earlier)
            self.respond(key, earlier[1])
        return None

    def respond(self, key: str, response: Json) -> None:
        self.responses[key] = response
        self.answered.append((self.questions[key], response))


async def run_call(
    send: Send, resumed: Resumed | None, *, server: str, idempotent: bool
) -> types.CallToolResult | Suspend:
    """Take a call to its result, or to the next thing that a person must decide."""
    if resumed is None:
        return await _run_rounds(send, Checkpoint(), server)
    checkpoint = msgspec.convert(resumed.checkpoint, Checkpoint)
    if isinstance(resumed.decision, Approve):
        return await _run_rounds(send, checkpoint, server)
    key = checkpoint.next_key()
    assert key is not None
    checkpoint.respond(key, _response(checkpoint.questions[key], resumed.decision))
    try:
        return await _run_rounds(send, checkpoint, server)
    except CallForgotten:
        was_declined = checkpoint.answered[-1][1]["action"] != "accept"
    if was_declined:
        raise OutcomeUnknown(f"The MCP server {server!r} asked a question part-way, which a person declined.")
    fresh = Checkpoint(reusable=[*checkpoint.answered, *checkpoint.reusable])
    if idempotent:
        return await _run_rounds(send, fresh, server)
    return Suspend(_START_AGAIN.format(server=server), checkpoint=msgspec.to_builtins(fresh), is_restart=True)


async def _run_rounds(send: Send, checkpoint: Checkpoint, server: str) -> types.CallToolResult | Suspend:
    for number in range(_MAX_ROUNDS):
        key = checkpoint.next_key()
        if key is not None:
            return _pause(checkpoint.questions[key], checkpoint)
        responses = {key: types.ElicitResult(**each) for key, each in checkpoint.responses.items()}
        try:
            outcome = await send(responses, checkpoint.state)
        except MCPUnavailable:
            if checkpoint.state is None and not checkpoint.questions:
                raise
            raise OutcomeUnknown(f"The MCP server {server!r} became unavailable part-way.") from None
        except CallForgotten:
            if number == 0:  # its state has waited for a person, and may have expired
                raise
            raise OutcomeUnknown(f"The MCP server {server!r} refused to go on part-way.") from None
        if isinstance(outcome, types.CallToolResult):
            return outcome
        checkpoint.state = outcome.request_state
        checkpoint.questions = _questions(outcome, server)
        checkpoint.responses = {}
        if not checkpoint.questions:  # it is still at work
            await asyncio.sleep(min(0.05 * 2**number, 1))
    raise OutcomeUnknown(f"The MCP server {server!r} gave no result in {_MAX_ROUNDS} rounds.")


def _questions(result: types.InputRequiredResult, server: str) -> dict[str, Json]:
    questions = {}
    for key, request in (result.input_requests or {}).items():
        if not isinstance(request, types.ElicitRequest):
            raise ToolError(f"The MCP server {server!r} needs {request.method}, which is not supported.")
        fields = {"message", "requested_schema", "url"}
        questions[key] = request.params.model_dump(mode="json", include=fields)
    return questions


def _pause(question: Json, checkpoint: Checkpoint) -> Suspend:
    stored = msgspec.to_builtins(checkpoint)
    if "url" in question:
        text = f"{question['message']}\nOpen {question['url']} and answer yes when you have finished there."
        return Suspend(text, bool, checkpoint=stored)
    if not _fields(question):
        return Suspend(question["message"], bool, checkpoint=stored)
    form = standard_schema(copy.deepcopy(question["requested_schema"]))
    # Only these fields can be sent, and each that is left out takes its default.
    required = [name for name in form.get("required", ()) if name not in _defaults(question)]
    form |= {"required": required, "additionalProperties": False}
    return Suspend(question["message"], form, checkpoint=stored)


def _response(question: Json, decision: Decision) -> Json:
    if not isinstance(decision, Answer) or decision.value is False:
        return {"action": "decline"}
    if "url" in question:
        return {"action": "accept"}
    content = _defaults(question) | decision.value if _fields(question) else {}
    return {"action": "accept", "content": content}


def _fields(question: Json) -> Json:
    return question["requested_schema"].get("properties") or {}


def _defaults(question: Json) -> Json:
    return {name: field["default"] for name, field in _fields(question).items() if "default" in field}
