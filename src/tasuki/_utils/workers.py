"""Threads for users' sync functions.

A `ThreadPoolExecutor` will not do. Once hung calls fill it, every other call queues behind them, and the
interpreter joins its threads before it exits. Here a call always starts at once, on a daemon thread.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

_IDLE_SECONDS = 60
_EXIT_GRACE_SECONDS = 2

Work = Callable[[], Callable[[], None]]
"""A job. It returns the function that reports its outcome, and neither may raise."""


class WorkerPool:
    """Runs each job on an idle thread, or else on a new one."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._drained = threading.Condition(self._lock)
        self._idle: list[SimpleQueue[Work]] = []
        self._busy = 0

    def submit(self, work: Work) -> None:
        """Start `work`, or raise `RuntimeError` if the system has no thread left."""
        with self._lock:
            inbox = self._idle.pop() if self._idle else None
            self._busy += 1
        if inbox is None:
            inbox = self._start_thread()
        inbox.put(work)

    def drain(self) -> None:
        """Give running jobs a moment to finish, because the interpreter's exit cuts them off."""
        with self._lock:
            self._drained.wait_for(lambda: not self._busy, _EXIT_GRACE_SECONDS)

    def _start_thread(self) -> SimpleQueue[Work]:
        inbox: SimpleQueue[Work] = SimpleQueue()
        try:
            threading.Thread(target=self._serve, args=(inbox,), name="tasuki-tool", daemon=True).start()
        except RuntimeError:
            with self._lock:
                self._busy -= 1
            raise
        return inbox

    def _serve(self, inbox: SimpleQueue[Work]) -> None:
        while True:
            try:
                self._run(inbox.get(timeout=_IDLE_SECONDS), inbox)
            except Empty:
                with self._lock:
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return

    def _run(self, work: Work, inbox: SimpleQueue[Work]) -> None:
        report = work()
        # Idle before the report, so that the job which follows it finds this thread.
        with self._lock:
            self._idle.append(inbox)
            self._busy -= 1
            if not self._busy:
                self._drained.notify_all()
        report()


pool = WorkerPool()
atexit.register(pool.drain)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.__init__)  # type: ignore[misc]
