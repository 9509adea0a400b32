"""What a remote agent is sent: the part of its view that it has yet to be told, as one message."""

from __future__ import annotations

from collections.abc import Sequence

from tasuki.engine.history.authors import is_note, is_written_by, readable_by, text_alone
from tasuki.engine.history.history import History, RemoteContext
from tasuki.engine.history.render import render_messages
from tasuki.events import Member
from tasuki.messages import Message
from tasuki.quoting import quote


def mark_told(history: History, member: Member, context: RemoteContext) -> None:
    """Note that the member has been sent all that it may see so far."""
    visibility = history.visibility(member)
    told = visibility.count(history.transcript.messages)
    history.remotes[member] = context._replace(since=visibility.since, told=told)


def untold(history: History, member: Member, context: RemoteContext | None) -> list[Message]:
    """Return the messages that the member may see, and that its `context` lacks."""
    visibility = history.visibility(member)
    told = context.told if context and context.since == visibility.since else 0
    messages = readable_by(visibility.messages(history.transcript.messages, told), member)
    if context is None:
        return messages
    # A summary or a filter starts its view again, but it still has all that came before its last reply.
    own = [index for index, message in enumerate(messages) if is_written_by(message, member)]
    return messages[own[-1] + 1 :] if own else messages


def as_one_message(messages: Sequence[Message], member: Member, *, with_tool_calls: bool) -> Message:
    """Return the task as it is, with everything else quoted. Instructions are always left out."""
    kept = [message for message in messages if message.role != "system" or is_note(message)]
    if not with_tool_calls:
        kept = [text_alone(message) for message in kept if message.role != "tool"]
    kept = [message for message in kept if message.content or message.tool_calls or message.files]
    task = _task_among(kept)
    parts: list[Message] = []
    for index, message in enumerate(kept):
        parts += [message] if index == task or is_note(message) else _quoted(message, member)
    text = "\n\n".join(part.content for part in parts if part.content)
    return Message("user", text, attachments=tuple(file for part in parts for file in part.files))


def _task_among(messages: Sequence[Message]) -> int | None:
    """Return the index of the user's last message, or of a payload that stands alone."""
    said = [index for index, message in enumerate(messages) if not is_note(message)]
    requests = [index for index in said if messages[index].role == "user"]
    if len(said) > 1:
        requests = [index for index in requests if messages[index].agent is None]
    return requests[-1] if requests else None


def _quoted(message: Message, member: Member) -> list[Message]:
    if message.agent is None or is_written_by(message, member):
        return [
            message.replace(content=quote(message.content, message.agent or message.role, "earlier message"))
        ]
    return render_messages([message], member)
