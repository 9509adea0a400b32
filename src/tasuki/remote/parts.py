"""Messages as A2A's parts, and back."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from a2a import types as a2a
from google.protobuf.json_format import MessageToDict, ParseDict

from tasuki._utils.schema import to_text
from tasuki.events import Decided, PendingKind, RemoteAsk
from tasuki.messages import Attachment
from tasuki.page_tools import PAGE_RESULT
from tasuki.remote import adk

MOST_ASKS = 100


class Outgoing(msgspec.Struct, frozen=True, kw_only=True):
    """A message to send. With a `task`, it answers what that task waits for.

    One that `stands_alone` starts a new task if that one is over.
    """

    id: str
    text: str = ""
    decisions: list[tuple[RemoteAsk, Decided]] = []
    files: tuple[Attachment, ...] = ()
    context: str = ""
    task: str = ""
    stands_alone: bool = False
    offers_hand_back: bool = False
    depth: int = 0


class _Pending(msgspec.Struct):
    """One of the calls that a Tasuki team waits on."""

    id: str
    kind: PendingKind
    tool: str
    arguments: dict[str, Any] | None = None
    question: str = ""
    answer_schema: dict[str, Any] | None = None


def to_message(outgoing: Outgoing, *, is_tasuki: bool) -> a2a.Message:
    message = a2a.Message(
        message_id=outgoing.id, role=a2a.Role.ROLE_USER, context_id=outgoing.context, task_id=outgoing.task
    )
    if outgoing.decisions:
        message.parts.extend(_decision_parts(outgoing.decisions))
    elif outgoing.text or not outgoing.files:
        message.parts.add(text=outgoing.text)
    for file in outgoing.files:
        content: dict[str, Any] = {"url": file.url} if file.url else {"raw": file.data}
        message.parts.add(filename=file.name, media_type=file.media_type, **content)
    if is_tasuki:
        message.metadata.update(
            {"tasuki": {"offerHandBack": outgoing.offers_hand_back, "depth": outgoing.depth}}
        )
    return message


def plain(value: Any) -> Any:
    """Return a protobuf value as JSON. Protobuf has only floats, so whole numbers are made `int` again."""
    return _with_ints(MessageToDict(value))


def is_content(part: a2a.Part) -> bool:
    return not adk.is_aside(part)


def text_of(parts: Iterable[a2a.Part]) -> str:
    """Join text parts as they are, since they may be a stream's pieces."""
    return "".join(part.text for part in parts if is_content(part))


def data_of(parts: Iterable[a2a.Part]) -> list[Any]:
    return [plain(part.data) for part in parts if part.HasField("data")]


def asks_of(status: a2a.TaskStatus) -> tuple[RemoteAsk, ...]:
    """Return what a task waits for: its pending calls if it lists them, or else one question."""
    parts = status.message.parts
    arguments = next((item for item in data_of(parts) if isinstance(item, dict)), {})
    with suppress(msgspec.ValidationError):
        calls = [adk.ask_of(plain(part.data)) for part in parts if adk.is_call(part)]
        calls += map(_as_ask, msgspec.convert(arguments.get("pending", []), list[_Pending]))
        if calls:
            return tuple({call.id: call for call in calls[:MOST_ASKS]}.values())
    is_sign_in = status.state == a2a.TaskState.TASK_STATE_AUTH_REQUIRED
    fallback = "The agent needs you to sign in." if is_sign_in else "The agent needs more input."
    question = text_of(parts) or (to_text(arguments) if arguments else fallback)
    key = status.message.message_id or status.timestamp.ToJsonString()
    return (RemoteAsk(id=key, arguments=arguments, question=question),)


def _decision_parts(decisions: list[tuple[RemoteAsk, Decided]]) -> list[a2a.Part]:
    first, answer = decisions[0]
    if first.form == "adk":
        return [_data_part(adk.response_to(*each), metadata=adk.RESPONSE_MARKS) for each in decisions]
    if first.form == "tasuki":
        return [_data_part({"decisions": {ask.id: _as_choice(decided) for ask, decided in decisions}})]
    return [
        _data_part(answer.value) if isinstance(answer.value, dict) else a2a.Part(text=to_text(answer.value))
    ]


def _data_part(data: dict[str, Any], **fields: Any) -> a2a.Part:
    part = a2a.Part(**fields)
    ParseDict(data, part.data)
    return part


def _as_choice(decided: Decided) -> dict[str, Any]:
    field = {"answer": "value", "reject": "reason"}.get(decided.decision)
    return {"decision": decided.decision} | ({field: decided.value} if field else {})


def _as_ask(call: _Pending) -> RemoteAsk:
    return RemoteAsk(
        id=call.id,
        kind=call.kind,
        tool=call.tool or "a tool",
        arguments=call.arguments or {},
        question=call.question,
        schema=None if call.answer_schema == PAGE_RESULT else call.answer_schema,  # our page is not theirs
        form="tasuki",
    )


def _with_ints(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_ints(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_ints(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
