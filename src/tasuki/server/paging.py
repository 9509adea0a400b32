"""Reads only the part of a journal that a request needs, so that its cost does not grow with the thread."""

from __future__ import annotations

from collections.abc import AsyncIterator

from tasuki import events as ev
from tasuki.stores import Store

PAGE = 500
"""The most events that a stream reads at once. It ends with its run, however many come later."""

_FIRST_WINDOW = 16


async def whole_runs(store: Store, thread: str, through: int, window: int) -> list[ev.StoredEvent]:
    """Return the events up to `through`, from the start of a run that is about `window` events back."""
    events: list[ev.StoredEvent] = []
    while through > 0:
        after = max(through - window, 0)
        earlier = await store.read_range(thread, after, through)
        if not earlier:  # The thread was deleted meanwhile.
            return []
        events = earlier + events
        start = next((n for n, event in enumerate(earlier) if type(event) is ev.RunStarted), None)
        if start is not None and after > 0:
            return events[start:]
        through = after
        window *= 4
    return events


async def run_through(store: Store, thread: str, through: int) -> list[ev.StoredEvent]:
    """Return the events of the run that holds event `through`, up to that event."""
    events = await whole_runs(store, thread, through, _FIRST_WINDOW)
    start = max((n for n, event in enumerate(events) if type(event) is ev.RunStarted), default=0)
    return events[start:]


async def events_backward(store: Store, thread: str, through: int) -> AsyncIterator[ev.StoredEvent]:
    """Yield the events up to `through`, newest first, reading more only as they are wanted."""
    window = _FIRST_WINDOW
    while through > 0:
        after = max(through - window, 0)
        for event in reversed(await store.read_range(thread, after, through)):
            yield event
        through = after
        window = min(window * 4, PAGE)
