"""One stream of text and events, the same whether it is received live, read from the journal, or both.

Deltas are not stored, so a client's position is the last stored event and how much of the next reply it has.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.messages import Message
from tasuki.server.errors import HTTPError

_EVENT_ID = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9})\.([0-9a-f]{1,8}))?")


class TextEnded(ev.BaseEvent, frozen=True, tag="text_ended"):
    """The text since the last of these is whole. If `discarded`, it is void and may be written again."""

    type: ClassVar[Literal["text_ended"]] = "text_ended"
    discarded: bool = False


StreamEvent = ev.LiveEvent | TextEnded


class ResumableStream:
    """Gives a client the text that it lacks, once. After each event that it yields, `event_id` is its id.

    A run's answer is always its last text. Drafts pass through as they come, and are never replayed.
    """

    def __init__(self, event_id: str = "0") -> None:
        match = _EVENT_ID.fullmatch(event_id)
        if not match:
            raise HTTPError(
                422, "invalid_request", "Last-Event-ID must be the id of an event of this thread."
            )
        self.seq = int(match[1])
        self._length = int(match[2] or 0)  # of the unfinished text that the client has
        self._checksum = int(match[3] or "0", 16)  # of that text, or else of the last whole one
        self._is_rejoining = self._checksum != 0  # so the first delta may repeat what the client has
        self._has_remarks = False  # the client has text of this reply that a hosted call ended

    @property
    def event_id(self) -> str:
        return f"{self.seq}.{self._length}.{self._checksum:x}" if self._checksum else str(self.seq)

    def deliver(self, batch: Sequence[ev.LiveEvent]) -> Iterator[StreamEvent]:
        """Yield the events that the client lacks, with the text that each one finishes or takes back."""
        for event in batch:
            if isinstance(event, ev.TextDelta):
                yield from self._delta(event)
            elif event.seq > self.seq and isinstance(event, ev.FROM_JOBS):  # a reply goes on after it
                self.seq = event.seq
                yield event
            elif event.seq > self.seq or type(event) is ev.ModelRetried:
                yield from self._boundary(event)
            elif not event.seq:
                yield from self._within_reply(event)

    def break_off(self, agent: str) -> Iterator[StreamEvent]:
        """Take back any unfinished text, because the run was cut short and will write it again."""
        if self._length:
            yield self._end_text(ev.BaseEvent(agent=agent), discarded=True)

    def _delta(self, delta: ev.TextDelta) -> Iterator[StreamEvent]:
        if delta.draft:
            yield delta
        elif self._is_rejoining and not self._length and self._checksum == _checksum(delta.text):
            self._is_rejoining = False
        elif self._is_rejoining:
            yield from self._catch_up(delta.text, delta)
        else:
            self._checksum = _checksum(delta.text, self._checksum if self._length else 0)
            self._length += len(delta.text)
            yield delta

    def _within_reply(self, event: ev.LiveEvent) -> Iterator[StreamEvent]:
        """Pass on an event that the text goes on after. Text before a hosted call is a whole remark."""
        if isinstance(event, ev.HostedCallFinished) and not event.draft and self._length:
            self._has_remarks = True
            yield self._end_text(event, discarded=False)
        yield event

    def _boundary(self, event: ev.LiveEvent) -> Iterator[StreamEvent]:
        """Pass on an event that ends the text before it."""
        yield from self._close_text(event)
        self.seq = event.seq or self.seq
        self._is_rejoining = False
        self._has_remarks = False
        if _outdates_text(event):
            self._checksum = 0
        yield event

    def _close_text(self, event: ev.LiveEvent) -> Iterator[StreamEvent]:
        """Finish, or take back, the text before this event."""
        text = ""
        match event:
            case ev.ModelReplied() if self._has_remarks and event.message.tool_calls:
                if self._length:  # its content joins the remarks, which the client has had one by one
                    yield self._end_text(event, discarded=False)
            case (
                ev.ModelReplied(message=Message(content=content))
                | ev.RemoteReplied(message=Message(content=content))
                | ev.ModelSpent(text=content)
            ):
                is_missed = not event.draft and self._checksum != _checksum(content)
                text = content if self._length or is_missed else ""
            case ev.RunEnded(status="done", output=output) if output is not None and self._lacks(output):
                text = to_text(output)
        if text:
            yield from self._catch_up(text, event)
        if self._length:
            yield self._end_text(event, discarded=not text)

    def _catch_up(self, text: str, source: ev.BaseEvent) -> Iterator[StreamEvent]:
        """Bring the client up to `text`, a reply from its start."""
        if self._length and _checksum(text[: self._length]) != self._checksum:
            yield self._end_text(source, discarded=True)
        self._is_rejoining = False
        rest = text[self._length :]
        if rest:
            self._length = len(text)
            self._checksum = _checksum(text)
            outlook: Any = getattr(source, "outlook", "typed")
            yield ev.TextDelta(text=rest, outlook=outlook, agent=source.agent, frame=source.frame)

    def _end_text(self, source: ev.BaseEvent, *, discarded: bool) -> TextEnded:
        self._length = 0
        self._is_rejoining = False
        if discarded:
            self._checksum = 0
        return TextEnded(discarded=discarded, agent=source.agent, frame=source.frame)

    def _lacks(self, output: Any) -> bool:
        """Return True if the client has yet to get the run's answer."""
        if self._length:
            return True
        if isinstance(output, str):
            return self._checksum != _checksum(output)
        return self._checksum == 0  # a typed answer is not spelled as the model wrote it, so any text counts


def _outdates_text(event: ev.LiveEvent) -> bool:
    """Return True if the text before this event cannot be the answer, even if the answer is the same."""
    if isinstance(event, ev.ModelReplied):
        return bool(event.message.tool_calls)
    if isinstance(event, ev.RemoteReplied):
        return event.state != "done"
    return isinstance(event, ev.RunStarted | ev.RunResumed | ev.RunEnded | ev.Repaired | ev.Steered)


def _checksum(text: str, start: int = 0) -> int:
    return zlib.crc32(text.encode(errors="replace"), start)
