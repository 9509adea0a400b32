"""Running a coroutine from code that is not async, whatever event loop the caller has or lacks."""

from __future__ import annotations

import asyncio
import atexit
import concurrent.futures
import inspect
import logging
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from tasuki._utils import frameworks

T = TypeVar("T")

log = logging.getLogger("tasuki")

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
                self.thread = _LoopThread(target=_serve, args=(self.loop,), name="tasuki", daemon=True)
                self.thread.start()
            return self.loop

    def stop(self) -> None:
        if self.loop and self.thread:
            self.loop.call_soon_threadsafe(self.loop.stop)
            self.thread.join(_SECONDS_TO_WIND_DOWN)


class _LoopThread(threading.Thread):
    """The thread of a `BackgroundLoop`."""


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


class Caller:
    """A thread that waits in `block_on`. Meanwhile it runs the functions that need its thread-local state."""

    def __init__(self) -> None:
        self.thread = threading.current_thread()
        self.has_loop = asyncio._get_running_loop() is not None
        self.in_transaction = frameworks.uses_django() and frameworks.in_transaction()
        self.has_listener = False
        self._inbox: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, job: Callable[[], Any]) -> bool:
        """Queue `job`. Return False if the thread no longer waits, as for work that outlives the call."""
        with self._lock:
            if not self._closed:
                self._inbox.put(job)
            return not self._closed

    def serve(self) -> None:
        """Run the jobs in order, until `close`."""
        while (job := self._inbox.get()) is not None:
            job()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._inbox.put(None)


current_caller: ContextVar[Caller | None] = ContextVar("tasuki_caller", default=None)


def is_blocking(task: asyncio.Task[Any]) -> bool:
    """Return True if some thread stands still until `task` ends."""
    return task.get_name() == _TASK_NAME


def is_background_loop() -> bool:
    """Return True on the thread of a loop that serves blocking calls."""
    return isinstance(threading.current_thread(), _LoopThread)


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on the background loop, and return its result."""
    if not is_background_loop():
        return _wait_for(coroutine, _background.start())
    spare = BackgroundLoop()  # an async tool made a blocking call, which holds up its own loop
    try:
        return _wait_for(coroutine, spare.start())
    finally:
        spare.stop()


def _wait_for(coroutine: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    caller = Caller()
    tasks: list[asyncio.Task[T]] = []

    def start() -> None:
        current_caller.set(caller)
        tasks.append(loop.create_task(coroutine, name=_TASK_NAME))
        tasks[0].add_done_callback(lambda _: caller.close())

    async def cancel() -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    try:
        loop.call_soon_threadsafe(start)
        caller.serve()
    except BaseException:  # Ctrl-C, Celery's time limit or Streamlit's rerun: nobody waits for the run now
        caller.close()
        # Let the run record that it was cancelled.
        concurrent.futures.wait([asyncio.run_coroutine_threadsafe(cancel(), loop)], _SECONDS_TO_WIND_DOWN)
        raise
    return tasks[0].result()


def on_calling_thread(listener: Callable[[T], Any]) -> Callable[[T], Any]:
    """Under `block_on`, wrap a sync listener so that it runs on the thread that waits.

    That is where a page, a window or a task's status can be updated. The run does not wait for the listener,
    but `block_on` returns only when it has had every event.
    """
    caller = current_caller.get()
    task = asyncio.current_task()
    if caller is None or task is None or not is_blocking(task) or inspect.iscoroutinefunction(listener):
        return listener
    loop = task.get_loop()
    caller.has_listener = True

    def deliver(event: T) -> None:
        try:
            outcome = listener(event)
            if outcome is not None and inspect.isawaitable(outcome):
                asyncio.run_coroutine_threadsafe(_awaited(outcome), loop).result()
        except Exception:
            log.exception("An on_event callback raised")

    def submit(event: T) -> None:
        caller.submit(partial(deliver, event))

    return submit


async def _awaited(awaitable: Awaitable[Any]) -> None:
    await awaitable
