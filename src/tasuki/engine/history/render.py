"""One agent's messages: its own turns as they are, and everyone else's as quoted context."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from tasuki.engine.history.authors import is_hidden_from
from tasuki.events import Member
from tasuki.messages import Message
from tasuki.quoting import full_text, list_sources, quote, quote_hosted_call


class View(Struct, kw_only=True):
    """The messages that an agent is sent. It only ever grows, so that each step pays for what is new.

    Attributes:
        since: The event that last started it again.
        rendered: How many of the messages that the agent may see have been rendered into it.
        prefix: See `Request`, as for `memo`.
    """

    messages: list[Message]
    since: int
    rendered: int
    prefix: str = ""
    memo: dict[Any, Any] = {}
    _tokens: int = 0
    _counted: int = 0
    _standing_note: str = ""  # the last handoff's note, if no other agent has spoken since

    def extend(self, messages: Iterable[Message], reader: Member) -> None:
        """Render more messages. A note that would only repeat the last one is left out."""
        for message in messages:
            if message.agent is None:
                self.messages.append(message)
                continue
            seen = _as_seen_by(message, reader)
            if seen is None:
                continue
            if seen.role == "user":
                self._standing_note = ""
            elif seen.role == "system" and seen.control:
                if seen.content == self._standing_note and self.messages[-1].role == "user":
                    continue
                self._standing_note = seen.content
            self.messages.append(seen)

    def tokens(self) -> int:
        self._tokens += sum(map(estimate_tokens, self.messages[self._counted :]))
        self._counted = len(self.messages)
        return self._tokens


def estimate_tokens(message: Message) -> int:
    """Return an estimate that errs high: providers' tokenizers differ, and most are not public."""
    size = len(full_text(message).encode())
    if message.hosted_calls and message.native:  # it may hold whole pages that the provider encrypted
        size = max(size, len(message.native.data))
    for call in message.tool_calls:
        size += len(call.name) + len(call.arguments)
    tokens = 4 + size // 3
    for attachment in message.files:  # an image is scaled down, but a document is read whole
        tokens += (
            1500 if attachment.media_type.startswith("image/") else max(1500, len(attachment.data) // 50)
        )
    return tokens


def render_messages(messages: Iterable[Message], reader: Member) -> list[Message]:
    """Return the messages as `reader` is sent them."""
    view = View(messages=[], since=0, rendered=0)
    view.extend(messages, reader)
    return view.messages


def render_digest(messages: Sequence[Message]) -> Message:
    """Return the messages that a `"summary"` edge kept, as one quotation."""
    lines = []
    for message in messages:
        author = message.agent or message.role
        lines += [quote(message.content, author, "earlier message"), *_quoted_sources(message, author)]
    attachments = tuple(attachment for message in messages for attachment in message.attachments)
    return Message("user", "\n".join(["The conversation so far, in brief:", *lines]), attachments=attachments)


def _as_seen_by(message: Message, reader: Member) -> Message | None:
    """Return a message that has an author or an addressee as `reader` sees it, or None if it does not."""
    is_own = message.agent == reader[-1] and message.team == reader[:-1]
    if message.role == "system":
        return _as_note(message) if is_own else None
    if message.job:
        author = reader[-1] if is_own else _author(message, reader)
        return None if is_hidden_from(message, reader) else _as_outcome(message, author)
    if is_own and message.role != "user":
        return message
    if message.control:
        return None
    if not is_own:
        return _as_quotation(message, _author(message, reader))
    if message.name == message.agent:
        return _as_quotation(message, message.name)
    return None  # it wrote this payload, and has it in its own call


def _as_note(note: Message) -> Message:
    if note.error:
        return Message("user", quote(note.content, "the program", "detail"))
    return note.replace(name="") if note.name else note


def _as_outcome(message: Message, author: str) -> Message:
    """Quote a job's call or its result, even to its own agent, whose call has had a result already."""
    job = f"background job {message.job}"
    parts = [quote(call.arguments, author, f"{job}, call to {call.name}") for call in message.tool_calls]
    if not parts:
        kind = "error from" if message.error else "result of"
        parts = [quote(message.content, author, f"{job}, {kind} {message.name or 'a tool'}")]
    return Message("user", "\n".join(parts), attachments=message.files)


def _author(message: Message, reader: Member) -> str:
    """Return the author's name, with its team's if the reader has the same name."""
    name = message.agent or ""
    if name != reader[-1]:
        return name
    return f"{name} of {'/'.join(message.team) or 'the outer team'}"


def _as_quotation(message: Message, author: str) -> Message | None:
    if message.role == "user":
        parts = [quote(message.content, author, "task" if message.name else "summary")]
    elif message.role == "tool":
        kind = "error from" if message.error else "result of"
        parts = [quote(message.content, author, f"{kind} {message.name or 'a tool'}")]
    else:
        parts = _quoted_reply(message, author)
    return Message("user", "\n".join(parts), attachments=message.files) if parts else None


def _quoted_reply(message: Message, author: str) -> list[str]:
    parts = [quote(message.content, author, "reply")] if message.content.strip() else []
    if message.has_extras:
        remarks = [quote(message.commentary, author, "remark")] if message.commentary else []
        results = [quote_hosted_call(call, author) for call in message.hosted_calls]
        parts = [*remarks, *results, *parts, *_quoted_sources(message, author)]
    for call in message.tool_calls:
        if not call.control:
            parts.append(quote(call.arguments, author, f"call to {call.name}"))
    return parts


def _quoted_sources(message: Message, author: str) -> list[str]:
    return [quote(list_sources(message.citations), author, "citations")] if message.citations else []
