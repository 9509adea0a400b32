"""Reading a client's message: as a run's input, or as decisions on what a task waits for."""

from __future__ import annotations

import base64
from contextlib import suppress
from typing import Any

import msgspec
from a2a import types as a2a
from a2a.utils.errors import ContentTypeNotSupportedError
from pydantic import ValidationError

from tasuki._utils.schema import to_text
from tasuki.errors import UsageError
from tasuki.remote.parts import plain
from tasuki.remote_agent import CALLER_DEPTH, MAY_HAND_BACK
from tasuki.server.a2a.card import INPUT_MODES
from tasuki.server.peers import is_typed_input, reply_in
from tasuki.server.schemas import Approval, Choice, PendingCall, Rejection, Reply, Resume
from tasuki.team import Team

_VERDICTS: dict[str, Choice] = {
    "approve": Approval(decision="approve", arguments=None),
    "reject": Rejection(decision="reject"),
}
_DECISIONS = 'Decisions look like {"decisions": {"ID": {"decision": "approve"}}}.'


class _CallerMarks(msgspec.Struct, rename="camel"):
    offer_hand_back: bool = False
    depth: int = 0


def run_input(team: Team[Any, Any, Any], message: a2a.Message) -> Any:
    """Return the message as a run takes it. It is always the user's, whatever its data looks like."""
    data = _data_in(message)
    if len(message.parts) == 1 and data and is_typed_input(team, data[0]):
        return data[0]
    return [{"role": "user", "content": [_content(part) for part in message.parts]}]


def stated_decisions(message: a2a.Message) -> dict[str, Choice]:
    """Return the decisions of a data part, which are written as for REST."""
    for data in _data_in(message):
        if isinstance(data, dict) and data.keys() == {"decisions"}:
            with suppress(ValidationError):
                if decisions := Resume(decisions=data["decisions"]).decisions:
                    return decisions
            raise UsageError(_DECISIONS)
    return {}


def implied_decisions(message: a2a.Message, pending: list[PendingCall]) -> dict[str, Choice]:
    """Return what a client that knows only A2A means: an answer to a lone question, or a lone verdict."""
    if len(pending) != 1:
        return {}
    (call,) = pending
    data = _data_in(message)
    if call.kind == "question" and data and len(message.parts) == 1:
        return {call.id: Reply(decision="answer", value=data[0])}
    if not all(part.HasField("text") for part in message.parts):
        return {}
    text = "\n".join(part.text for part in message.parts)
    if call.kind == "question":
        return {call.id: reply_in(text, call.answer_schema)}
    verdict = _VERDICTS.get(text.strip().removesuffix(".").lower())
    return {call.id: verdict} if verdict else {}


def caller_metadata(message: a2a.Message) -> dict[str, Any]:
    """Return what a `RemoteAgent` says of itself, as metadata for the thread."""
    try:
        marks = msgspec.convert(plain(message.metadata).get("tasuki", {}), _CallerMarks)
    except ValueError:
        raise UsageError('metadata.tasuki looks like {"offerHandBack": true, "depth": 1}.') from None
    metadata = {MAY_HAND_BACK: marks.offer_hand_back, CALLER_DEPTH: marks.depth}
    return {key: value for key, value in metadata.items() if value}


def check_media_types(message: a2a.Message) -> None:
    for part in message.parts:
        is_file = part.HasField("raw") or part.HasField("url")
        if (is_file or part.media_type) and _media_type(part) not in INPUT_MODES:
            raise ContentTypeNotSupportedError(f"A part's mediaType must be one of {', '.join(INPUT_MODES)}.")


def _media_type(part: a2a.Part) -> str:
    return part.media_type.partition(";")[0].strip().lower()


def _content(part: a2a.Part) -> dict[str, Any]:
    match part.WhichOneof("content"):
        case "text":
            return {"text": part.text}
        case "data":
            return {"text": to_text(_data_of(part))}
        case "raw":
            encoded = base64.b64encode(part.raw).decode()
            return {"file_data": f"data:{_media_type(part)};base64,{encoded}", "filename": part.filename}
        case "url" if _media_type(part).startswith("image/"):
            return {"image_url": part.url}
        case "url":
            raise ContentTypeNotSupportedError(
                "Only an image may be given by its URL. Send the file's bytes."
            )
    raise UsageError("Each part needs one of text, data, raw and url.")


def _data_in(message: a2a.Message) -> list[Any]:
    return [_data_of(part) for part in message.parts if part.HasField("data")]


def _data_of(part: a2a.Part) -> Any:
    try:
        return plain(part.data)
    except ValueError:
        raise UsageError("A data part must be JSON, which has no NaN or Infinity.") from None
