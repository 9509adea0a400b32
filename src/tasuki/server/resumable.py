"""One stream of text and events, the same whether it is heard live, read from the journal, or both.

Deltas are not stored, so a reader's place is the last stored event and how much of the next reply they have.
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

_PLACE = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9})\.([0-9a-f]{1,8}))?")


class TextEnded(ev.BaseEvent, frozen=True, tag="text_ended"):
    """The text since the last of these is whole; or, if `discarded`, it is void and may be written again."""

    type: ClassVar[Literal["text_ended"]] = "text_ended"
    discarded: bool = False


StreamEvent = ev.LiveEvent | TextEnded


class ResumableStream:
    """Gives a reader the text that they lack, once. After each event that it tells, `place` is its id.

    A run's answer is always its last text. Drafts pass through as they come, and are never replayed.
    """

    def __init__(self, place: str = "0") -> None:
        if not (match := _PLACE.fullmatch(place)):
            raise HTTPError(
                422, "invalid_request", "Last-Event-ID must be the id of an event of this thread."
            )
        self.seq = int(match[1])
        self._length = int(match[2] or 0)  # of the unfinished text that the reader has
        self._checksum = int(match[3] or "0", 16)  # of that text, or else of the last whole one
        self._is_rejoining = self._checksum != 0  # so the first delta may repeat what the reader has
        self._has_remarks = False  # the reader has had text of this reply that a hosted call ended

    @property
    def place(self) -> str:
        return f"{self.seq}.{self._length}.{self._checksum:x}" if self._checksum else str(self.seq)

    def tell(self, batch: Sequence[ev.LiveEvent]) -> Iterator[StreamEvent]:
        for event in batch:
            if isinstance(event, ev.TextDelta):
                yield from self._delta(event)
            elif isinstance(event, ev.ReasoningDelta | ev.Commentary | ev.HostedCallFinished):
                yield from self._step(event)
            elif not 0 < event.seq <= self.seq:
                yield from self._text_before(event)
                self.seq = event.seq or self.seq
                self._is_rejoining = False
                self._has_remarks = False
                if _outdates_text(event):
                    self._checksum = 0
                yield event

    def break_off(self, agent: str) -> Iterator[StreamEvent]:
        """The run has stopped without a word, so any unfinished text will be written again."""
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

    def _step(
        self, event: ev.ReasoningDelta | ev.Commentary | ev.HostedCallFinished
    ) -> Iterator[StreamEvent]:
        """Pass on a step within a reply. A hosted call makes a whole remark of the text before it."""
        if isinstance(event, ev.HostedCallFinished) and not event.draft and self._length:
            self._has_remarks = True
            yield self._end_text(event, discarded=False)
        yield event

    def _text_before(self, event: ev.LiveEvent) -> Iterator[StreamEvent]:
        """Finish, or take back, the text that this event closes."""
        text = ""
        match event:
            case ev.ModelReplied() if self._has_remarks and event.message.tool_calls:
                if self._length:  # its content joins the remarks, which the reader has had one by one
                    yield self._end_text(event, discarded=False)
            case ev.ModelReplied(message=Message(content=said)) | ev.ModelSpent(text=said):
                is_missed = not event.draft and self._checksum != _checksum(said)
                text = said if self._length or is_missed else ""
            case ev.RunEnded(status="done", output=output) if output is not None and self._lacks(output):
                text = to_text(output)
        if text:
            yield from self._catch_up(text, event)
        if self._length:
            yield self._end_text(event, discarded=not text)

    def _catch_up(self, text: str, source: ev.BaseEvent) -> Iterator[StreamEvent]:
        """Bring the reader up to `text`, a reply from its start."""
        if self._length and _checksum(text[: self._length]) != self._checksum:
            yield self._end_text(source, discarded=True)
        self._is_rejoining = False
        if rest := text[self._length :]:
            self._length = len(text)
            self._checksum = _checksum(text)
            yield ev.TextDelta(
                rest, outlook=getattr(source, "outlook", "typed"), agent=source.agent, frame=source.frame
            )

    def _end_text(self, source: ev.BaseEvent, *, discarded: bool) -> TextEnded:
        self._length = 0
        self._is_rejoining = False
        self._checksum = 0 if discarded else self._checksum
        return TextEnded(discarded, agent=source.agent, frame=source.frame)

    def _lacks(self, output: Any) -> bool:
        """A typed answer is not spelled as the model wrote it, so any text that was just said counts."""
        has_it = self._checksum == _checksum(output) if isinstance(output, str) else self._checksum != 0
        return self._length > 0 or not has_it


def _outdates_text(event: ev.LiveEvent) -> bool:
    """Return True if what was said before this event cannot be the answer, even if the answer is the same."""
    if isinstance(event, ev.ModelReplied):
        return bool(event.message.tool_calls)
    return isinstance(event, ev.RunStarted | ev.RunResumed | ev.RunEnded | ev.Repaired)


def _checksum(text: str, start: int = 0) -> int:
    return zlib.crc32(text.encode(errors="replace"), start)
