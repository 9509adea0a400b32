"""Running turns in the server's own process."""

from __future__ import annotations

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from tasuki import events as ev
from tasuki.errors import RunCancelled, TasukiError, TeamError, ThreadBusy
from tasuki.result import Event, RunResult
from tasuki.server.refusals import Refusal, refusal_for
from tasuki.server.turns import DepsFactory, Feed, Turn, Turns, last_stretch, run_turn
from tasuki.team import Team

log = logging.getLogger("tasuki")

MAX_RUNS = 2000
MAX_RUNS_PER_OWNER = 50


class _Live:
    """A turn's events so far. The run only appends, and each reader keeps its own place, so none waits."""

    def __init__(self) -> None:
        self.events: list[ev.LiveEvent] = []
        self.ending: ev.RunEnded | None = None
        self.refusal: Refusal | None = None
        self.is_over = False
        self.changed = asyncio.Event()
        self.task: asyncio.Task[None]

    def hear(self, event: Event) -> None:
        if type(event) is ev.RunEnded:
            self.ending = event  # told last, so that whoever hears it finds the thread saved and free
        elif not isinstance(event, RunResult):
            self.events.append(event)
            self.changed.set()

    async def read(self, place: int = 0) -> Feed:
        while place < len(self.events) or not self.is_over:
            if batch := self.events[place:]:
                place += len(batch)
                yield batch
            else:
                self.changed.clear()
                await self.changed.wait()
        if self.refusal:
            raise self.refusal


class LocalTurns(Turns):
    """Each turn is a task. Turns that wait for a busy thread count as in flight too."""

    def __init__(
        self,
        team: Team[Any, Any, Any],
        deps: DepsFactory | None = None,
        max_runs: int = MAX_RUNS,
        max_runs_per_owner: int = MAX_RUNS_PER_OWNER,
    ) -> None:
        super().__init__(team)
        if team.deps_type is not None and deps is None:
            raise TeamError(
                "This team's tools need deps. Give the server a function from a thread's owner and metadata "
                "to them: create_app(team, deps=make_deps), or tasuki serve --deps module:make_deps."
            )
        self._deps, self._max_runs, self._max_runs_per_owner = deps, max_runs, max_runs_per_owner
        self._by_thread: dict[str, list[_Live]] = {}
        self._by_owner: Counter[str | None] = Counter()
        self._in_flight = 0

    async def submit(self, turn: Turn) -> Feed:
        if self._in_flight >= self._max_runs:
            raise Refusal(429, "too_many_runs", f"The server has {self._max_runs} runs in flight, its limit.")
        if turn.owner and self._by_owner[turn.owner] >= (most := self._max_runs_per_owner):
            raise Refusal(429, "too_many_runs", f"You have {most} runs in flight, the limit for one owner.")
        live = _Live()
        self._by_thread.setdefault(turn.thread, []).append(live)
        self._by_owner[turn.owner] += 1
        self._in_flight += 1
        live.task = asyncio.create_task(self._run(turn, live))
        live.task.add_done_callback(lambda _: self._finish(turn, live))
        return live.read()

    async def follow(self, thread: str, after: int, wait: bool = False) -> Feed:
        live = next((live for live in self._by_thread.get(thread, ()) if live.events), None)
        if live is None or live.events[0].seq > after + 1:
            feed = super().follow(thread, after, wait)
        else:
            feed = live.read(len(live.events))
            if missed := _missed(live.events, after):
                yield missed
        async with aclosing(feed):
            async for batch in feed:
                yield batch

    async def is_busy(self, thread: str) -> bool:
        if thread in self._by_thread:
            return True
        if not await super().is_busy(thread):
            return False
        try:  # it runs in another process, unless that has died
            async with self.team.threads.hold(thread, "reject", load=False):
                return False
        except ThreadBusy:
            return True

    async def drain(self, seconds: float) -> None:
        """Runs that outlast `seconds` are cancelled, and can be resumed."""
        await super().drain(seconds)
        if tasks := [live.task for turns in self._by_thread.values() for live in turns]:
            _, late = await asyncio.wait(tasks, timeout=seconds)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _run(self, turn: Turn, live: _Live) -> None:
        try:
            result = await run_turn(self.team, turn, self._deps, live.hear)
        except Exception as error:
            if not (live.ending and live.ending.status in ("failed", "cancelled")):
                live.ending, live.refusal = None, refusal_for(error)
            elif not isinstance(error, RunCancelled):
                has_cause = error.__cause__ or not isinstance(error, TasukiError)
                log.error("The run on thread %r failed: %s", turn.thread, error, exc_info=bool(has_cause))
        else:
            if not live.events:
                live.events += last_stretch(result.events)

    def _finish(self, turn: Turn, live: _Live) -> None:
        if live.ending:
            live.events.append(live.ending)
        elif live.task.cancelled():
            live.refusal = stopping()
        live.is_over = True
        live.changed.set()
        self._in_flight -= 1
        self._by_owner[turn.owner] -= 1
        if not self._by_owner[turn.owner]:
            del self._by_owner[turn.owner]
        self._by_thread[turn.thread].remove(live)
        if not self._by_thread[turn.thread]:
            del self._by_thread[turn.thread]


def stopping() -> Refusal:
    return Refusal(503, "stopping", "The server is stopping. Send the request again.")


def _missed(events: Sequence[ev.LiveEvent], after: int) -> list[ev.LiveEvent]:
    """What came after the stored event `after`, with each reply's text as one delta from its start."""
    missed: list[ev.LiveEvent] = []
    deltas: list[ev.TextDelta] = []
    for event in events:
        if isinstance(event, ev.TextDelta):
            deltas += () if event.draft else (event,)
            continue
        if event.seq > after:
            missed += [*_joined(deltas), event]
        deltas.clear()
    return missed + _joined(deltas)


def _joined(deltas: list[ev.TextDelta]) -> list[ev.LiveEvent]:
    text = "".join(delta.text for delta in deltas)
    return [ev.TextDelta(text, agent=first.agent, frame=first.frame) for first in deltas[:1]]
