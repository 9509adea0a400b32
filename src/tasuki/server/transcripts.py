"""Matching the conversation that a chat client sends to its thread.

A client never says "regenerate" or "edit" in a way that all protocols share. It sends the conversation as it
now wants it. So each run notes, in its request id, the client's message that started it. If the thread has
runs after the last one that the client still has, the new message forks from there.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, takewhile
from typing import Any, NamedTuple

from tasuki import events as ev
from tasuki.errors import UsageError
from tasuki.inputs import as_messages
from tasuki.messages import Message
from tasuki.server.page import is_page_text
from tasuki.server.paging import events_backward
from tasuki.server.service import digest, new_id
from tasuki.server.turns import turn_id
from tasuki.stores import Store, ThreadInfo

_ANSWER_PREFIX = "tasuki_"
_TAG_PREFIX = "chat"

Arrival = ev.RunStarted | ev.Steered


class ChatMessage(NamedTuple):
    """A message from a client. `content` is text or OpenAI-style parts. Not every protocol has an `id`."""

    role: str
    content: Any
    id: str = ""

    def as_input(self) -> dict[str, Any]:
        return {"role": self.role, "content": self.content}


class Tag(NamedTuple):
    """The request id of a chat client's run: digests of its message's identity and text, and of the rest."""

    message: str
    content: str
    context: str
    attempt: str

    def __str__(self) -> str:
        return ":".join([_TAG_PREFIX, *self])

    @classmethod
    def of(cls, event: ev.StoredEvent) -> Tag | None:
        if not isinstance(event, Arrival):
            return None
        prefix, *parts = (event.request_id or "").split(":")
        return cls(*parts) if prefix == _TAG_PREFIX and len(parts) == len(cls._fields) else None


class Placement(NamedTuple):
    """The messages that a thread lacks, and the event that they follow if that is not its last.

    `replaces` is the run of the last of them, if it has been sent before.
    """

    messages: list[ChatMessage]
    fork_at: int | None = None
    replaces: Arrival | None = None


def answer_id(run_id: str) -> str:
    """Return a new id for an assistant's message, from which its run can be told when it is sent back."""
    return f"{_ANSWER_PREFIX}{run_id}_{new_id()[:8]}"


class Transcript:
    """The user's and the assistant's messages. Instructions, calls and results are not a client's to give.

    Args:
        is_whole: Even a lone message is the whole conversation, rather than only its newest.
        is_resent: The client says that its last message is one that it has sent before.
    """

    def __init__(
        self, messages: list[ChatMessage], *, is_whole: bool = False, is_resent: bool = False
    ) -> None:
        self.messages = [m for m in messages if m.role == "assistant" or (m.role == "user" and m.content)]
        while self.messages and not self.messages[-1].content:
            self.messages.pop()
        if not self.messages or self.messages[-1].role != "user":
            raise UsageError("The messages must end with one from the user that is not empty.")
        self.is_whole = is_whole
        self.is_resent = is_resent
        self._users = [index for index, message in enumerate(self.messages) if message.role == "user"]

    def tag(self, context: str, attempt: str) -> Tag:
        return Tag(
            message=next(reversed(self._recent_keys)),
            content=digest(self.messages[-1].content),
            context=digest(context) if context else "",
            attempt=digest(attempt),
        )

    def with_content(self) -> list[ChatMessage]:
        return [message for message in self.messages if message.content]

    async def place(self, store: Store, info: ThreadInfo) -> Placement:
        """Return where the client's newest messages belong in its thread."""
        if len(self.messages) == 1 and not (self.is_whole or self.is_resent):
            return Placement(self.messages)
        match = await self._find(store, info)
        if match.index == len(self.messages) - 1 and match.run:
            placement = self._in_place_of(match.run)
        elif match.run:
            placement = Placement(self._unanswered(match.index), match.next_turn)
        elif len(self.messages) == 1 and self.is_whole and match.next_turn is not None:
            placement = Placement(self.messages, match.next_turn)
        else:
            placement = self._place_by_text(match.latest)
        if placement.fork_at is not None and (info.status == "held" or match.person_seq > placement.fork_at):
            # A client cannot undo a person's part in the conversation.
            return placement._replace(messages=placement.messages[-1:], fork_at=None)
        return placement

    async def was_sent(self, store: Store, info: ThreadInfo) -> bool:
        """Return True if the last message has started a run, with the text that it has now."""
        replaced = (await self.place(store, info)).replaces
        if replaced is None:
            return False
        tag = Tag.of(replaced)
        return tag is None or tag.content == digest(self.messages[-1].content)

    def _keys(self, indexes: Sequence[int]) -> dict[str, int]:
        """Map these messages' identities to their indexes. An identity is an id, or all the text so far."""
        keys = {}
        text = hashlib.sha256()
        hashed = 0
        for index in indexes:
            message_id = self.messages[index].id
            if message_id:
                keys[digest(message_id)] = index
                continue
            text.update(b"".join([ascii(m.content).encode() for m in self.messages[hashed : index + 1]]))
            hashed = index + 1
            keys[digest(text.digest())] = index
        return keys

    @cached_property
    def _recent_keys(self) -> dict[str, int]:
        return self._keys(self._users[-2:])

    @cached_property
    def _all_keys(self) -> dict[str, int]:
        return self._keys(self._users)

    def _index_of(self, key: str) -> int:
        """Return the index of the user's message with this identity, or -1. It is nearly always recent."""
        return self._recent_keys[key] if key in self._recent_keys else self._all_keys.get(key, -1)

    async def _find(self, store: Store, info: ThreadInfo) -> _Match:
        """Read back to the run of the client's latest message that the thread has."""
        near_the_end = self._users[-2:][0]
        match = _Match()
        next_turn = None
        async for event in events_backward(store, info.id, info.length):
            tag = Tag.of(event)
            if isinstance(event, Arrival):
                match.latest = match.latest or (event if event.messages else None)
                index = self._index_of(tag.message) if tag else -1
                if index > match.index and self._has_answer_of(index, event):
                    match.index = index
                    match.run = event
                    match.next_turn = next_turn
                if match.index >= near_the_end:
                    break
            if tag or type(event) is ev.Forked:
                next_turn = event.seq - 1
            elif _is_by_person(event):
                match.person_seq = match.person_seq or event.seq
        if match.run is None:
            match.next_turn = next_turn
        return match

    def _has_answer_of(self, index: int, run: Arrival) -> bool:
        """Return False if the client has kept the answer of another run of that message."""
        following = takewhile(lambda message: message.role != "user", islice(self.messages, index + 1, None))
        ours = [message.id for message in following if message.id.startswith(_ANSWER_PREFIX)]
        return not ours or any(turn_id(run) in message_id for message_id in ours)

    def _in_place_of(self, run: Arrival) -> Placement:
        """Send the last message again, with those that came with it."""
        count = sum(not is_page_text(message) for message in run.messages) or 1
        return Placement(self.with_content()[-count:], run.seq - 1, run)

    def _unanswered(self, after: int) -> list[ChatMessage]:
        """Return the user's messages at the end, from beyond index `after`."""
        later = reversed(self.messages[after + 1 :])
        return list(takewhile(lambda message: message.role == "user", later))[::-1]

    def _place_by_text(self, latest: Arrival | None) -> Placement:
        """Compare with the latest run's message, in a thread that knows none of the client's ids."""
        unanswered = self._unanswered(-1)
        if latest is None:
            return Placement(unanswered)
        stored = latest.messages[-1]
        before_last = [self.messages[index] for index in self._users[-2:-1]]
        is_again = self.is_resent or (before_last and not _is_same(before_last[0], stored))
        if is_again and _is_same(self.messages[-1], stored):
            return self._in_place_of(latest)
        # A run that paused or failed left no answer between its message and the next.
        known = [index for index, message in enumerate(unanswered[:-1]) if _is_same(message, stored)]
        return Placement(unanswered[known[-1] + 1 :] if known else unanswered)


@dataclass
class _Match:
    """The result of a search back through a thread.

    Attributes:
        index: The position of the client's latest message that started a run.
        run: That run.
        next_turn: The event before the next chat turn or fork, if there is one after that run.
        latest: The latest run that had a message.
        person_seq: The last event at which a person took part, if one was met.
    """

    index: int = -1
    run: Arrival | None = None
    next_turn: int | None = None
    latest: Arrival | None = None
    person_seq: int = 0


def _is_by_person(event: ev.StoredEvent) -> bool:
    match event:
        case ev.Posted() | ev.HandedOff(trigger="person") | ev.RunEnded(status="held"):
            return True
    return False


def _is_same(given: ChatMessage, stored: Message) -> bool:
    return as_messages([given.as_input()]) == [stored]
