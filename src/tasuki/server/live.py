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


class LiveTurn:
    """The run only appends, and each reader keeps its own position, so none waits for another."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.events: list[ev.LiveEvent] = []
        self.ending: ev.RunEnded | None = None
        self.task: asyncio.Task[HTTPError | None]
        self.is_stopped = False
        self._error: HTTPError | None = None
        self._is_over = False
        self._changed = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._next_write = 0.0

    def on_event(self, event: Event) -> None:
        if isinstance(event, ev.FROM_JOBS) and (self.ending or not self.events):
            return  # it is outside the turn's run, and a follower reads it from the store
        if type(event) is ev.RunEnded:
            self.ending = event  # delivered last, so that whoever gets it finds the thread free
        elif not isinstance(event, RunResult):
            self.events.append(event)
            self._wake_readers(at_once=event.seq > 0)
        if self.is_stopped and type(event) is ev.ToolStarted:
            raise asyncio.CancelledError  # a tool has swallowed the first one

    def close(self, error: HTTPError | None) -> None:
        """End every feed: with `error`, or else with the run's ending."""
        if self.ending and not error:
            self.events.append(self.ending)
        self._error = error
        self._is_over = True
        self._changed.set()

    async def read(self, position: int = 0) -> Feed:
        while position < len(self.events) or not self._is_over:
            batch = self.events[position:]
            if batch:
                position += len(batch)
                yield batch
            else:
                self._changed.clear()
                await self._changed.wait()
        if self._error:
            raise self._error

    def since(self, after: int) -> list[ev.LiveEvent]:
        """Return the stored events after `after`, with each reply's text as one delta from its start."""
        missed: list[ev.LiveEvent] = []
        deltas: list[ev.TextDelta] = []
        for event in self.events:
            if isinstance(event, ev.TextDelta):
                if not event.draft:
                    deltas.append(event)
            elif isinstance(event, ev.FROM_JOBS):  # the reply goes on after it
                if event.seq > after:
                    missed.append(event)
            elif event.seq or type(event) in (ev.ModelRetried, ev.HostedCallFinished):
                if event.seq > after:
                    missed += [*_joined(deltas), event]
                deltas.clear()
        return missed + _joined(deltas)

    def _wake_readers(self, *, at_once: bool) -> None:
        """Wake them now or soon. A write is most of a delta's cost, so those of a fast model share one."""
        if at_once:
            self._changed.set()
        elif self._timer is None:
            delay = self._next_write - monotonic()
            if delay > 0:
                self._timer = asyncio.get_running_loop().call_later(delay, self._write_text)
            else:
                self._write_text()

    def _write_text(self) -> None:
        self._timer = None
        self._next_write = monotonic() + _GATHER_SECONDS
        self._changed.set()


def _joined(deltas: list[ev.TextDelta]) -> list[ev.LiveEvent]:
    if not deltas:
        return []
    return [replace(deltas[0], text="".join(delta.text for delta in deltas))]
