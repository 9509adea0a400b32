"""What users pass as a conversation, turned into `Message`s."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tasuki._utils.schema import Json, to_json, to_text, well_formed
from tasuki.errors import UsageError
from tasuki.messages import Attachment, Message, Role, ToolCall

_ROLES: dict[Any, Role] = {
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "system": "system",
    "developer": "system",
}
_SPEAKERS = {"user", "assistant"}
_EMPTY = "The input is empty. Send text, a typed value or messages; to go on, call resume."
_NO_RESULT = "No result of this call is shown. It may or may not have run."


def read_input(
    value: Any, position: int, plain: Callable[[Any], Json] = to_json
) -> tuple[list[Message], Json]:
    """A run's input as messages, and as plain JSON if it is a typed value rather than talk.

    `position` is where the messages will stand in their thread, which keeps their calls' ids apart.
    """
    if isinstance(value, str):
        if not value.strip():
            raise UsageError(_EMPTY)
        return [Message("user", well_formed(value))], None
    if isinstance(value, Mapping) and value.keys() == {"messages"} and isinstance(value["messages"], list):
        raise UsageError("Pass the list of messages itself, not a dict that holds it.")
    if isinstance(value, Message | Attachment) or is_message_dict(value):
        value = [value]
    if isinstance(value, list | tuple) and (not value or _is_message(value[0])):
        messages, typed = _import(value, position), None
    elif isinstance(value, list | tuple) and any(isinstance(part, Attachment) for part in value):
        messages, typed = [Message("user", *_read_parts(value))], None
    else:
        typed = _typed(value, plain)
        messages = [Message("user", to_text(typed))]
    if not any(m.attachments or m.content.strip() for m in reversed(messages)):
        raise UsageError(_EMPTY)
    return messages, typed


def as_messages(items: Sequence[Any]) -> list[Message]:
    """Messages from `Message`s and OpenAI-style dicts."""
    return [
        Message(role, text)  # most of a long history, so it is kept short
        if type(item) is dict
        and len(item) == 2
        and type(text := item.get("content")) is str
        and text.isascii()
        and (role := item.get("role")) in _SPEAKERS
        else _read_message(item)
        for item in items
    ]


def paired(messages: Sequence[Message], owners: tuple[str | None, ...]) -> list[Message]:
    """Give each call by `owners` one result, right after it. A result with no call becomes plain context."""
    results: dict[str, list[Message]] = {}
    for message in reversed(messages):
        if message.role == "tool" and message.agent in owners:
            results.setdefault(message.call_id, []).append(message)
    repaired: list[Message] = []
    seen: set[str] = set()
    for message in messages:
        if message.agent not in owners:
            repaired.append(message)
        elif message.role == "tool":
            if (waiting := results[message.call_id]) and waiting[-1] is message:
                repaired.append(waiting.pop().replace(agent="an earlier step"))
        elif seen.isdisjoint(call.id for call in message.tool_calls):
            seen.update(call.id for call in message.tool_calls)
            repaired += [message, *(_result_of(call, message, results) for call in message.tool_calls)]
    return repaired


def _result_of(call: ToolCall, caller: Message, results: dict[str, list[Message]]) -> Message:
    if waiting := results.get(call.id):
        return waiting.pop().replace(name=call.name, team=caller.team)
    return Message(
        "tool",
        _NO_RESULT,
        caller.agent,
        call_id=call.id,
        name=call.name,
        control=call.control,
        team=caller.team,
    )


def _import(items: Sequence[Any], position: int) -> list[Message]:
    messages = as_messages(items)
    for message in messages:
        if message.tool_calls or message.native or message.role == "tool":
            return paired(_with_fresh_ids(messages, position), (None, *{m.agent for m in messages}))
    return messages


def _with_fresh_ids(messages: list[Message], position: int) -> list[Message]:
    """Ids from outside may repeat or be empty, and reasoning is bound to the conversation that it left."""
    open_ids: dict[str, list[str]] = {}
    renamed = []
    for place, message in enumerate(messages, position):
        calls = []
        for index, call in enumerate(message.tool_calls):
            fresh = f"call_{zlib.crc32(call.id.encode()):08x}_{place}_{index}"
            if not any(call.id == other.id for other in message.tool_calls[:index]):
                open_ids[call.id] = []
            open_ids[call.id].append(fresh)
            calls.append(
                ToolCall(fresh, call.name, call.arguments, call.provider_id or call.id, call.control)
            )
        answers = open_ids.get(message.call_id) if message.role == "tool" else None
        call_id = answers.pop(0) if answers else ""
        renamed.append(message.replace(tool_calls=tuple(calls), call_id=call_id, native=None))
    return renamed


def is_message_dict(value: Any) -> bool:
    return isinstance(value, Mapping) and "role" in value and ("content" in value or "tool_calls" in value)


def _is_message(value: Any) -> bool:
    return isinstance(value, Message) or is_message_dict(value)


def _typed(value: Any, plain: Callable[[Any], Json]) -> Json:
    try:
        if value is not None:
            return plain(value)
    except ValueError:
        pass
    raise UsageError(
        f"A run's input must be text, messages or a value that fits JSON, not {type(value).__name__}."
    )


def _read_message(item: Any) -> Message:
    if isinstance(item, Message) and item.role in _ROLES.values() and isinstance(item.content, str):
        if item.content.isascii() and type(item.attachments) is tuple and type(item.tool_calls) is tuple:
            return item
        parts = {"attachments": tuple(item.attachments), "tool_calls": tuple(item.tool_calls)}
        return item.replace(content=well_formed(item.content), **parts)
    try:
        text, _, _, attachments = _read_parts(item.get("content") or "")
        calls = tuple(_read_call(call) for call in item.get("tool_calls") or ())
        return Message(_ROLES[item["role"]], text, None, calls, attachments, item.get("tool_call_id") or "")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"A message cannot be read ({type(error).__name__}: {error}). Give a Message, or a dict like "
            "{'role': 'user', 'content': 'Hello'} whose role is user, assistant, tool or system."
        ) from None


def _read_call(call: Mapping[str, Any]) -> ToolCall:
    function = call["function"]
    arguments = to_text(function.get("arguments") or "{}")
    return ToolCall(str(call.get("id") or ""), well_formed(function["name"]), well_formed(arguments))


def _read_parts(content: Any) -> tuple[str, None, tuple[()], tuple[Attachment, ...]]:
    """The fields of a `Message` from `content` to `attachments`."""
    parts = [_read_part(part) for part in ([content] if isinstance(content, str | Mapping) else content)]
    text = "\n".join(part for part in parts if isinstance(part, str))
    return well_formed(text), None, (), tuple(part for part in parts if isinstance(part, Attachment))


def _read_part(part: Any) -> str | Attachment:
    match part:
        case str() | Attachment():
            return part
        case {"text": str(text)} | {"refusal": str(text)}:
            return text
        case {"image_url": {"url": str(url)} | str(url)}:
            return _from_data_url(url) if url.startswith("data:") else _image_at(url)
        case {"input_audio": {"data": str(data), "format": str(subtype)}}:
            return _from_data_url(f"data:audio/{subtype};base64,{data}")
        case {"file": {"file_data": str(url), **rest}} | {"file_data": str(url), **rest}:
            return _from_data_url(url, str(rest.get("filename", "")))
    kind = part.get("type") if isinstance(part, Mapping) else type(part).__name__
    raise UsageError(
        f"A message has a part of type {kind!r}. "
        "Parts can be text, image_url, input_audio or file (with file_data)."
    )


def _from_data_url(url: str, name: str = "") -> Attachment:
    head, _, data = url.partition(";base64,")
    return Attachment(head.removeprefix("data:"), base64.b64decode(data, validate=True), name=name)


def _image_at(url: str) -> Attachment:
    try:
        named = Attachment.from_url(url)
    except UsageError:
        named = None
    if named and named.media_type.startswith(("image/", "application/pdf")):
        return named
    return Attachment("image/jpeg", url=url)  # the part says so, and the provider will learn which kind
