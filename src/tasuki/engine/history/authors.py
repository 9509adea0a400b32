"""Telling whose a message is, and whether it has content or only moves control."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tasuki.events import Member
from tasuki.messages import Message
from tasuki.quoting import full_text


def is_within(member: Member, group: Member) -> bool:
    """Return True if `member` is `group`, or is inside the nested team `group`."""
    return member[: len(group)] == group


def is_written_by(message: Message, group: Member) -> bool:
    """Return True for a turn of that member, or of any member of that nested team."""
    if message.agent is None or message.role == "system":
        return False
    return is_within((*message.team, message.agent), group)


def is_note(message: Message) -> bool:
    """Return True for a system message that is addressed to one agent."""
    return message.role == "system" and message.agent is not None


def is_addressed_to(note: Message, group: Member) -> bool:
    return is_within((*note.team, note.agent or ""), group)


def is_payload_for(message: Message, team: Member) -> bool:
    """Return True for a payload that was handed to that nested team, or to one around it."""
    return message.role == "user" and bool(message.agent) and is_within(team, (*message.team, message.name))


def is_hidden_from(message: Message, reader: Member) -> bool:
    """Return True for a job's call or result that the reader may not see. Its own agent gets the result."""
    is_listed = any(is_within(reader, group) for group in message.hidden_from)
    return is_listed and not (message.role == "tool" and is_written_by(message, reader))


def readable_by(messages: Iterable[Message], reader: Member) -> list[Message]:
    """Return the messages without the notes to other agents, and the outcomes that are hidden from it."""
    return [
        message
        for message in messages
        if (message.role != "system" or message.agent is None or (*message.team, message.agent) == reader)
        and not (message.hidden_from and is_hidden_from(message, reader))
    ]


def content_of(message: Message) -> Message | None:
    """Return the message without transfers, or None if it has no other content.

    The program's notes have none. A note that carries a person's words has a `name`, and counts as content.
    """
    if message.control or (is_note(message) and not message.name):
        return None
    if any(call.control for call in message.tool_calls):
        calls = tuple(call for call in message.tool_calls if not call.control)
        message = message.replace(tool_calls=calls, native=None)
    if message.content or message.tool_calls or message.attachments or message.role == "tool":
        return message
    return message if message.hosted_calls else None


def content_for(message: Message, reader: Member) -> Message | None:
    """Return `content_of` the message, unless it is not for the reader."""
    if is_note(message) and not is_addressed_to(message, reader):
        return None
    if message.hidden_from and is_hidden_from(message, reader):
        return None
    return content_of(message)


def filter_inputs(messages: Iterable[Message], reader: Member, target: Member) -> list[Message]:
    """Return `reader`'s messages as the filter on an edge to `target` is given them.

    Transfers and notes are left out, so that "the last five messages" means what a user would expect.
    """
    contents = (content_for(message, reader) for message in messages)
    return [as_filter_input(content, target) for content in contents if content is not None]


def as_filter_input(message: Message, target: Member) -> Message:
    """Move all of a message's text into `content`, which is all that most filters read.

    The turns of the filter's own target stay whole.
    """
    if not message.has_extras or is_written_by(message, target):
        return message
    return message.replace(
        content=full_text(message),
        attachments=message.files,
        hosted_calls=(),
        citations=(),
        commentary="",
        native=None,
    )


def text_alone(message: Message) -> Message:
    if message.tool_calls or message.hosted_calls or message.commentary:
        return message.replace(tool_calls=(), hosted_calls=(), commentary="", native=None)
    return message


def without_reasoning(messages: Iterable[Message]) -> list[Message]:
    """Drop providers' own parts. Reasoning can quote anything that its author saw, and no filter reads it."""
    return [message.replace(native=None) if message.native else message for message in messages]


def number_of(message: Message | None, messages: Sequence[Message]) -> int:
    """Return the last place of `message` in `messages`, from 1, or 0 if it is not there."""
    if message is None:
        return 0
    return next((n for n in range(len(messages), 0, -1) if messages[n - 1] == message), 0)


def last_request(messages: Sequence[Message]) -> Message | None:
    """Return the last message in the user's role."""
    return next((message for message in reversed(messages) if message.role == "user"), None)
