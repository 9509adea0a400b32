"""The tasks and timers that outlive a run, and how they end when their team closes."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import logging
import time
from collections.abc import Callable, Coroutine
from typing import Any

from tasuki._utils.blocking import block_on, current_caller, is_background_loop
from tasuki.engine.journal.writer import Journal

log = logging.getLogger("tasuki")

GRACE = 5.0
"""The seconds that a tool which is running gets to finish, when its team closes or its script ends."""

_POLL = 0.01

Work = Callable[[], Coroutine[Any, Any, None]]


class BackgroundTasks:
    """Tasks may be on any event loop. A thread that only waits has a timer at most.

    Attributes:
        keeps_timers: If false, deadlines are left to other processes that watch the store.
    """

    def __init__(self) -> None:
        self.keeps_timers = True
        self._tasks: dict[asyncio.Task[Any], Journal | None] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._no_variables = contextvars.Context()

    def spawn(self, work: Coroutine[Any, Any, None], journal: Journal | None = None) -> asyncio.Task[None]:
        """Start a task with the caller's context variables. `journal` is the one that it runs."""
        context = contextvars.copy_context()
        context.run(current_caller.set, None)  # a thread that waits for the run does not wait for this
        task = asyncio.create_task(work, context=context)
        self._tasks[task] = journal
        task.add_done_callback(self._forget)
        if is_background_loop():
            _to_close_at_exit.add(self)
        return task

    def attach(self, journal: Journal) -> None:
        """Note the journal that the current task runs now, if it is one of these."""
        task = asyncio.current_task()
        if task is not None and task in self._tasks:
            self._tasks[task] = journal

    def set_timer(self, thread_id: str, when: float, work: Work) -> None:
        """Start `work` at that time, in place of the thread's last timer."""
        self.clear_timer(thread_id)
        if not self.keeps_timers:
            return
        self._timers[thread_id] = asyncio.get_running_loop().call_later(
            when - time.time(), self._fire, thread_id, work, context=self._no_variables.copy()
        )

    def clear_timer(self, thread_id: str) -> None:
        if timer := self._timers.pop(thread_id, None):
            timer.cancel()

    async def wait(self) -> None:
        """Return once none is left."""
        while self._live_tasks():  # noqa: ASYNC110 - they may be on other event loops
            await asyncio.sleep(_POLL)

    async def aclose(self, grace: float | None = None) -> None:
        """Stop them all. Their threads stay as a crash would leave them, ready to go on."""
        grace = GRACE if grace is None else grace
        started = time.monotonic()
        cancelled = set()
        while (tasks := self._live_tasks()) and (waited := time.monotonic() - started) < grace + GRACE:
            for task, journal in tasks:
                if task not in cancelled and (waited > grace or not _is_in_tool(journal)):
                    cancelled.add(task)
                    task.get_loop().call_soon_threadsafe(task.cancel)
            await asyncio.sleep(_POLL)
        for thread_id in list(self._timers):
            self.clear_timer(thread_id)

    def _live_tasks(self) -> list[tuple[asyncio.Task[Any], Journal | None]]:
        current = asyncio.current_task()
        tasks = self._tasks.copy().items()
        return [
            (task, journal) for task, journal in tasks if task is not current and task.get_loop().is_running()
        ]

    def _fire(self, thread_id: str, work: Work) -> None:
        self._timers.pop(thread_id, None)
        self.spawn(work())

    def _forget(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if not self._tasks:
            _to_close_at_exit.discard(self)
        if not task.cancelled() and (error := task.exception()):
            log.error("Background work failed", exc_info=error)


def _is_in_tool(journal: Journal | None) -> bool:
    """Return True while a function is running. It may be on another Python thread, hence the copies."""
    frames = list(journal.thread.frames.values()) if journal else []
    calls = [call for frame in frames for call in list(frame.step.calls.values())]
    return any(call.in_flight and call.started and not call.started.delegation for call in calls)


_to_close_at_exit: set[BackgroundTasks] = set()


@atexit.register
def _close_at_exit() -> None:
    for tasks in list(_to_close_at_exit):
        block_on(tasks.aclose())
