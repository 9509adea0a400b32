"""Running a coroutine from code that is not async, whatever event loop the caller has or lacks."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS_TO_WIND_DOWN = 5
_TASK_NAME = "tasuki-blocking-call"


class BackgroundLoop:
    """An event loop in a thread of its own. All blocking calls share one, and so its connections."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.loop: asyncio.AbstractEventLoop | None = None
        self.thread: threading.Thread | None = None

    def start(self) -> asyncio.AbstractEventLoop:
        with self.lock:
            if self.loop is None:
                self.loop = asyncio.new_event_loop()
                self.thread = threading.Thread(
                    target=self._serve, args=(self.loop,), name="tasuki", daemon=True
                )
                self.thread.start()
            return self.loop

    def stop(self) -> None:
        if self.loop and self.thread:
            self.loop.call_soon_threadsafe(self.loop.stop)
            self.thread.join(_SECONDS_TO_WIND_DOWN)

    @staticmethod
    def _serve(loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop):  # on exit it closes what is open, as asyncio.run does
            asyncio.set_event_loop(loop)
            while True:
                with suppress(KeyboardInterrupt, SystemExit):  # its task gives it to the caller
                    return loop.run_forever()


_background = BackgroundLoop()
atexit.register(_background.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.__init__)  # type: ignore[misc]


def is_blocking(task: asyncio.Task[Any]) -> bool:
    """Whether some thread stands still until `task` ends."""
    return task.get_name() == _TASK_NAME


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    if threading.current_thread() is _background.thread:  # an async tool made a blocking call
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()
    ended = threading.Event()

    async def watched() -> T:
        if task := asyncio.current_task():
            task.set_name(_TASK_NAME)
        try:
            return await coroutine
        finally:
            ended.set()

    future: Future[T] = asyncio.run_coroutine_threadsafe(watched(), _background.start())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        ended.wait(_SECONDS_TO_WIND_DOWN)  # let the run record that it was cancelled
        raise
