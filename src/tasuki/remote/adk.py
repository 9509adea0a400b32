"""How Google's ADK marks its parts. Its agents wait for the results of function calls, and not for text."""

from __future__ import annotations

from typing import Any

import msgspec
from a2a import types as a2a

from tasuki.events import Decided, RemoteAsk

RESPONSE_MARKS = {"adk_type": "function_response"}

_CONFIRMATION = "adk_request_confirmation"


class _FunctionCall(msgspec.Struct):
    name: str
    id: str = ""
    args: dict[str, Any] = {}


def is_aside(part: a2a.Part) -> bool:
    """Return True for reasoning, a tool call or its result."""
    marks = part.metadata.fields
    return "adk_type" in marks or ("adk_thought" in marks and marks["adk_thought"].bool_value)


def streams_answer(update: a2a.TaskStatusUpdateEvent) -> bool:
    """Return True if the update's message may be the answer, which ADK then repeats as an artifact."""
    return any(key.startswith("adk_") for key in update.metadata.fields)


def is_call(part: a2a.Part) -> bool:
    marks = part.metadata.fields
    return "adk_type" in marks and marks["adk_type"].string_value == "function_call"


def ask_of(data: Any) -> RemoteAsk:
    """Return a tool's confirmation as an approval, and any other call as a question."""
    call = msgspec.convert(data, _FunctionCall)
    if call.name != _CONFIRMATION:
        question = f"What is the result of {call.name}?"
        return RemoteAsk(id=call.id, tool=call.name, arguments=call.args, question=question, form="adk")
    original = msgspec.convert(call.args.get("originalFunctionCall"), _FunctionCall)
    return RemoteAsk(id=call.id, kind="approval", tool=original.name, arguments=original.args, form="adk")


def response_to(ask: RemoteAsk, decided: Decided) -> dict[str, Any]:
    if ask.kind == "approval":
        return {"id": ask.id, "name": _CONFIRMATION, "response": {"confirmed": decided.decision == "approve"}}
    response = decided.value if isinstance(decided.value, dict) else {"result": decided.value}
    if decided.decision == "reject":
        response = {"error": f"A person declined. {decided.value}".strip()}
    return {"id": ask.id, "name": ask.tool, "response": response}
