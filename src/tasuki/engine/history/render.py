"""One agent's messages: its own turns as they are, and everyone else's as quoted context."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from tasuki.messages import NOTE_TAG, Message

_OUR_TAGS = re.compile(rf"<(?=[\s/]*(?:quoted|{NOTE_TAG}))", re.IGNORECASE)


class View:
    """A rendered view, which only ever grows, so that each step pays for what is new."""

    __slots__ = ("_counted", "_tokens", "memo", "messages", "prefix", "upto")

    def __init__(self, messages: list[Message], upto: int) -> None:
        self.messages, self.upto = messages, upto
        self.prefix = ""
        self.memo: dict[Any, Any] = {}
        self._tokens = self._counted = 0

    def tokens(self) -> int:
        self._tokens += sum(map(estimate_tokens, self.messages[self._counted :]))
        self._counted = len(self.messages)
        return self._tokens


def estimate_tokens(message: Message) -> int:
    """An estimate that errs high: providers' tokenizers differ, and most are not public."""
    size = len(message.content.encode()) + sum(len(c.name) + len(c.arguments) for c in message.tool_calls)
    return 4 + size // 3 + 1500 * len(message.attachments)


def render(messages: Iterable[Message], agent: str) -> list[Message]:
    return [seen for m in messages if (seen := m if m.agent is None else as_seen_by(m, agent)) is not None]


def as_seen_by(message: Message, agent: str) -> Message | None:
    """What `agent` is shown of a message that has an author or an addressee."""
    role, author = message.role, message.agent or ""
    if role == "system":
        if author != agent:
            return None
        return Message("user", quote(message.content, "the program", "detail")) if message.error else message
    if role == "user":
        if author == agent != message.name:  # it wrote this payload, and has it in its own call
            return None
        return _as_context(quote(message.content, author, "task" if message.name else "summary"), message)
    if author == agent:
        return message
    if role == "tool":
        kind = f"{'error from' if message.error else 'result of'} {message.name or 'a tool'}"
        return None if message.control else _as_context(quote(message.content, author, kind), message)
    if not message.tool_calls and message.content.strip():
        return _as_context(quote(message.content, author, "reply"), message)
    parts = [quote(message.content, author, "reply")] if message.content.strip() else []
    parts += [quote(c.arguments, author, f"call to {c.name}") for c in message.tool_calls if not c.control]
    return _as_context("\n".join(parts), message) if parts else None


def quote(text: str, author: str, kind: str) -> str:
    """Attribute `text`, which can then neither close its quotation nor open a note."""
    if "<" in text:
        text = _OUR_TAGS.sub("&lt;", text)
    return f"{_opening_tag(author, kind)}\n{text}\n</quoted>"


@lru_cache(maxsize=4096)
def _opening_tag(author: str, kind: str) -> str:
    return f'<quoted from="{html.escape(author)}" kind="{html.escape(kind)}">'


def _as_context(text: str, original: Message) -> Message:
    return Message("user", text, attachments=original.attachments)
