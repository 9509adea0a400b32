"""The one way out for events: to a stream, an `on_event` callback, an observer or a result."""

from __future__ import annotations

import asyncio
import inspect
import logging
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from msgspec import Struct

from tasuki import events as ev
from tasuki.engine.journal.frame import Frame
from tasuki.engine.journal.writer import Journal
from tasuki.engine.redaction import without_text
from tasuki.events.copying import detached
from tasuki.result import Event, Result, RunResult

log = logging.getLogger("tasuki")

E = TypeVar("E", bound=ev.BaseEvent)

Sink = Callable[[Any], None]
"""Takes each event at once. It never blocks and never raises."""


def outgoing(event: E, frame: Frame, *, holds_text: bool) -> E:
    """Return the event as listeners get it. They share nothing mutable with the journal."""
    if not event.seq:
        return event
    return detached(without_text(event, frame) if holds_text else event)


class CallbackQueue(Struct):
    """Calls users' listeners so that none can slow or break a run.

    Async ones queue up behind it, in order.
    """

    last: asyncio.Future[None] | None = None

    def sink(self, callback: Callable[[Any], Any]) -> Sink:
        def call(event: Any) -> None:
            try:
                outcome = callback(event)
            except Exception:
                log.exception("An on_event callback raised")
                return
            if outcome is not None and inspect.isawaitable(outcome):
                self.last = asyncio.ensure_future(_await_after(self.last, outcome))

        return call


async def _await_after(earlier: asyncio.Future[None] | None, outcome: Awaitable[Any]) -> None:
    if earlier:
        await earlier
    try:
        await outcome
    except Exception:
        log.exception("An on_event callback raised")


class SavedOnly:
    """A sink that passes on each stored event only once the store has it.

    A client that heard an event which a crash then undid would see that step twice.
    """

    def __init__(self, journal: Journal, sinks: list[Sink]) -> None:
        self._sinks = sinks
        self._saved = journal.saved
        self._waiting: list[ev.BaseEvent] = []
        journal.on_saved = self._release

    def __call__(self, event: ev.BaseEvent) -> None:
        if self._must_wait(event):
            self._waiting.append(event)
            return
        for sink in self._sinks:
            sink(event)

    def _must_wait(self, event: ev.BaseEvent) -> bool:
        if event.seq:
            return event.seq > self._saved
        # Text keeps its place in its own frame, and need not wait for the frames that run beside it.
        return bool(self._waiting) and any(held.frame == event.frame for held in self._waiting)

    def _release(self, saved: int) -> None:
        waiting = self._waiting
        self._waiting = []
        self._saved = saved
        for event in waiting:
            self(event)


async def events_of(
    start: Callable[[Sink], Coroutine[Any, Any, Result[Any, Any]]],
) -> AsyncGenerator[Event, None]:
    """Yield a run's events.

    It has a task of its own, so a slow reader holds up nothing; closing cancels it.
    """
    events: deque[Event] = deque()
    arrived = asyncio.Event()

    def sink(event: Event) -> None:
        if not events:
            arrived.set()
        events.append(event)

    task = asyncio.create_task(start(sink))
    task.add_done_callback(lambda _: arrived.set())
    try:
        while events or not task.done():
            if not events:
                arrived.clear()
                await arrived.wait()
            while events:
                event = events.popleft()
                if type(event) is RunResult:
                    await task  # a reader who stops here finds the thread already free
                yield event
        task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
