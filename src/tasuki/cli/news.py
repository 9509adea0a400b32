"""What happens on a thread beside this command's own runs: jobs, follow-up answers and people's posts."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from tasuki import Result, Threads
from tasuki import events as ev

_POLL_SECONDS = 0.2


class News:
    """Reads it from the store, because another process may be the one that does the work.

    A stored run may hold text that its guardrails have yet to pass, so only its ending is news.
    """

    def __init__(self, threads: Threads, thread: str, after: int) -> None:
        self.shown: set[int] = set()  # the events that need no showing
        self._threads = threads
        self._thread = thread
        self._after = after

    async def show(self, show_event: Callable[[ev.StoredEvent], None]) -> None:
        events = await self._threads.store.read(self._thread, self._after)
        self._after += len(events)
        for event in events:
            if event.seq not in self.shown and _is_news(event):
                self.shown.add(event.seq)
                show_event(event)

    async def show_until_idle(self, show_event: Callable[[ev.StoredEvent], None]) -> Result[Any, Any]:
        """Show it as it comes, and return the last result once no job is at work."""
        waiting = asyncio.create_task(self._threads.wait(self._thread))
        try:
            while True:
                is_last = waiting.done()
                await self.show(show_event)
                if is_last:
                    return waiting.result()
                await asyncio.wait([waiting], timeout=_POLL_SECONDS)
        finally:
            waiting.cancel()


def _is_news(event: ev.StoredEvent) -> bool:
    match event:
        case ev.JobEvent():
            return isinstance(event.event, ev.Asked | ev.Decided)
        case ev.HandedOff():
            return event.trigger == "person"
    return isinstance(event, ev.JobFinished | ev.JobCancelled | ev.RunEnded | ev.Posted)
