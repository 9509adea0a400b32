"""A running turn's events, kept for any number of readers."""

from __future__ import annotations

import asyncio
from time import monotonic

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.result import Event, RunResult
from tasuki.server.errors import HTTPError
from tasuki.server.turns import Feed, Turn

_GATHER_SECONDS = 0.025


class Live:
    """The run only appends, and each reader keeps its own place, so none waits for another."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.events: list[ev.LiveEvent] = []
        self.ending: ev.RunEnded | None = None
        self.task: asyncio.Task[HTTPError | None]
        self._refusal: HTTPError | None = None
        self._is_over = False
        self._changed = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._next_write = 0.0

    def hear(self, event: Event) -> None:
        if type(event) is ev.RunEnded:
            self.ending = event  # told last, so that whoever hears it finds the thread free
        elif not isinstance(event, RunResult):
            self.events.append(event)
            self._wake_readers(at_once=event.seq > 0)

    def close(self, refusal: HTTPError | None) -> None:
        """End every feed: with `refusal`, or else with the run's ending."""
        if self.ending and not refusal:
            self.events.append(self.ending)
        self._refusal = refusal
        self._is_over = True
        self._changed.set()

    async def read(self, place: int = 0) -> Feed:
        while place < len(self.events) or not self._is_over:
            if batch := self.events[place:]:
                place += len(batch)
                yield batch
            else:
                self._changed.clear()
                await self._changed.wait()
        if self._refusal:
            raise self._refusal

    def since(self, after: int) -> list[ev.LiveEvent]:
        """What came after the stored event `after`, with each reply's text as one delta from its start."""
        missed: list[ev.LiveEvent] = []
        deltas: list[ev.TextDelta] = []
        for event in self.events:
            if isinstance(event, ev.TextDelta):
                deltas += () if event.draft else (event,)
                continue
            if isinstance(event, ev.ReasoningDelta | ev.Commentary):  # the text goes on after these
                continue
            if event.seq > after:
                missed += [*_joined(deltas), event]
            deltas.clear()
        return missed + _joined(deltas)

    def _wake_readers(self, *, at_once: bool) -> None:
        """A write costs more than all else that is done with a delta, so those of a fast model share one."""
        if at_once:
            self._changed.set()
        elif self._timer is None:
            if (early := self._next_write - monotonic()) > 0:
                self._timer = asyncio.get_running_loop().call_later(early, self._write_text)
            else:
                self._write_text()

    def _write_text(self) -> None:
        self._timer = None
        self._next_write = monotonic() + _GATHER_SECONDS
        self._changed.set()


def _joined(deltas: list[ev.TextDelta]) -> list[ev.LiveEvent]:
    text = "".join(delta.text for delta in deltas)
    return [replace(first, text=text) for first in deltas[:1]]
