"""A run as a stream of events."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any

from tasuki.engine.cursor import Sink
from tasuki.result import Event, Result, RunResult


async def events_of(
    start: Callable[[Sink], Coroutine[Any, Any, Result[Any, Any]]],
) -> AsyncGenerator[Event, None]:
    """The run has a task of its own, so a slow reader holds up nothing. Closing the stream cancels it."""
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
