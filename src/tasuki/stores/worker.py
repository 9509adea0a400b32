"""A thread that owns one database connection, so that no event loop waits for a lock, a disk or a socket."""

from __future__ import annotations

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import groupby
from queue import Empty, SimpleQueue
from typing import Any, Generic, Literal, NamedTuple, TypeVar

C = TypeVar("C")
T = TypeVar("T")

Commit = Literal["own", "plain", "durable"]
"""How a job's writes are committed: by the job itself, or by its worker, with or without a sync."""


class Job(NamedTuple):
    """Work to do on the connection, or `None` to close it."""

    work: Any
    future: Future[Any]
    commit: Commit
    since: float


class Worker(ABC, Generic[C]):
    """Runs jobs in order. Its thread starts with the first, and lasts while the connection is open."""

    tick: float | None = None
    """The longest time between two calls of `on_tick`."""

    def __init__(self) -> None:
        self.start_afresh()
        _workers.add(self)

    def start_afresh(self) -> None:
        """Set the state of a new worker, or of one that a forked child has inherited."""
        self.connection: C | None = None
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._mutex = threading.RLock()
        self._running = False

    def submit(self, work: Callable[[C], T] | None, commit: Commit = "own") -> Future[T]:
        """Queue `work`. It runs even if whoever waits for it is cancelled."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        with self._mutex:
            if not self._running:
                if work is None:
                    future.set_result(None)  # type: ignore[arg-type]
                    return future
                threading.Thread(target=self._serve, name="tasuki-store", daemon=True).start()
                self._running = True
            self._jobs.put(Job(work, future, commit, time.monotonic()))
        return future

    def close(self) -> Future[None]:
        """Close the connection after the jobs already queued. A later job opens it again."""
        return self.submit(None)

    def close_with(self, owner: object) -> None:
        """Close when `owner` is collected, so that a store never closed leaks nothing."""
        weakref.finalize(owner, self.close).atexit = False

    @abstractmethod
    def perform(self, job: Job) -> Any:
        """Do one job, connecting first if need be."""

    @abstractmethod
    def disconnect(self) -> None: ...

    def perform_all(self, jobs: list[Job]) -> None:
        for job in jobs:
            try:
                job.future.set_result(self.perform(job))
            except Exception as error:
                job.future.set_exception(error)

    def on_tick(self) -> None:
        """Called after each batch of jobs, and when none came for `tick` seconds."""

    def _serve(self) -> None:
        while True:
            self._serve_batch()
            self.on_tick()
            with self._mutex:
                if self.connection is None and self._jobs.empty():
                    self._running = False
                    return

    def _serve_batch(self) -> None:
        batch = []
        with suppress(Empty):
            batch.append(self._jobs.get(timeout=self.tick))
        batch.extend(self._jobs.get() for _ in range(self._jobs.qsize()))
        for closing, jobs in groupby(batch, lambda job: job.work is None):
            if closing:
                self.disconnect()
                for job in jobs:
                    job.future.set_result(None)
            else:
                self.perform_all(list(jobs))


_workers: weakref.WeakSet[Worker[Any]] = weakref.WeakSet()


def after_fork(callback: Callable[[], object]) -> None:
    """Call this in every forked child, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)


def _restart_workers() -> None:
    for worker in _workers:
        worker.start_afresh()


after_fork(_restart_workers)
