"""The Python threads that use a store's file, so that no event loop waits for a lock or a disk."""

from __future__ import annotations

import atexit
import os
import sqlite3
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import groupby
from queue import SimpleQueue
from typing import Any, Literal, NamedTuple, TypeVar

from tasuki.stores.futures import new_future, resolve_all
from tasuki.stores.sqlite import failures, files

T = TypeVar("T")

LOCK_TIMEOUT = 30.0
_COMMITS_PER_CHECKPOINT = 32

Commit = Literal["own", "plain", "durable"]
"""How a job's writes are committed: by the job itself, or by its worker, without or with a sync."""


class Job(NamedTuple):
    """A function to call with the connection, or `None` to close it."""

    work: Any
    future: Future[Any]
    commit: Commit
    submitted: float


class Worker(ABC):
    """Runs jobs in order on one connection. Its thread lasts while the connection is open."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.reset()
        with _registry:
            _workers.add(self)

    def reset(self) -> None:
        """Set the state of a new worker, or of one that a forked child has inherited."""
        self.connection: sqlite3.Connection | None = None
        self.in_use = threading.RLock()
        self._identity: tuple[int, int] | None = None
        self._jobs: SimpleQueue[Job] = SimpleQueue()
        self._mutex = threading.RLock()
        self._running = False

    @abstractmethod
    def connect(self) -> sqlite3.Connection | None: ...

    def disconnect(self) -> None:
        with self.in_use:
            if self.connection is not None:
                self.connection.close()
                self.connection = None

    def submit(self, work: Callable[[sqlite3.Connection], T] | None, commit: Commit = "own") -> Future[T]:
        """Queue `work`. It runs even if its caller is cancelled."""
        future = new_future()
        with self._mutex:
            if not self._running:
                if work is None:
                    future.set_result(None)
                    return future
                threading.Thread(target=self._serve, name="tasuki-store", daemon=True).start()
                self._running = True
            self._jobs.put(Job(work=work, future=future, commit=commit, submitted=time.monotonic()))
        return future

    def close(self) -> Future[None]:
        """Close the connection after the jobs already queued. A later job opens it again."""
        return self.submit(None)

    def run_jobs(self, jobs: list[Job]) -> None:
        for job in jobs:
            try:
                job.future.set_result(self.run_job(job))
            except Exception as error:
                job.future.set_exception(error)

    def run_job(self, job: Job) -> Any:
        return self.retry_while_locked(job.work, job.submitted)

    def retry_while_locked(self, work: Callable[[sqlite3.Connection], T], submitted: float) -> T | None:
        """Call `work`, waiting for other processes' locks. Return `None` if there is no store yet."""
        while True:
            try:
                with self.in_use:
                    connection = self._current_connection()
                    return None if connection is None else work(connection)
            except (OSError, sqlite3.Error) as error:
                is_locked = failures.code_of(error) == sqlite3.SQLITE_BUSY
                if not is_locked or time.monotonic() - submitted > LOCK_TIMEOUT:
                    raise failures.explain(self.path, error) from error
            time.sleep(0.001)

    def _serve(self) -> None:
        while True:
            self._serve_batch()
            with self._mutex:
                if self.connection is None and self._jobs.empty():
                    self._running = False
                    return

    def _serve_batch(self) -> None:
        batch = [self._jobs.get()]
        batch.extend(self._jobs.get() for _ in range(self._jobs.qsize()))
        for is_closing, jobs in groupby(batch, lambda job: job.work is None):
            if is_closing:
                self.disconnect()
                for job in jobs:
                    job.future.set_result(None)
            else:
                self.run_jobs(list(jobs))

    def _current_connection(self) -> sqlite3.Connection | None:
        # Writes to a file that was deleted or replaced would succeed, and be lost.
        if self.connection is None or self._identify() != self._identity:
            self.disconnect()
            self.connection = self.connect()
            self._identity = self._identify()
        return self.connection

    def _identify(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self.path)
        except OSError:
            return None
        return found.st_dev, found.st_ino


class Reader(Worker):
    """Gives `None` for every job while there is no store."""

    def connect(self) -> sqlite3.Connection | None:
        return files.open_to_read(self.path)


class Writer(Worker):
    """Commits all the waiting jobs at once, so that many runs share one sync."""

    def connect(self) -> sqlite3.Connection:
        self._commits = 0
        self._is_syncing: bool | None = None
        return files.open_to_write(self.path)

    def run_job(self, job: Job) -> Any:
        return super().run_job(job) if job.commit == "own" else self._commit([job])[0]

    def run_jobs(self, jobs: list[Job]) -> None:
        if len(jobs) > 1 and all(job.commit != "own" for job in jobs):
            # If they fail together, each is tried alone, so only the one at fault fails.
            with suppress(Exception):
                resolve_all([job.future for job in jobs], self._commit(jobs))
                return
        super().run_jobs(jobs)

    def _commit(self, jobs: list[Job]) -> list[Any]:
        def transaction(connection: sqlite3.Connection) -> list[Any]:
            self._prepare(connection, durable=any(job.commit == "durable" for job in jobs))
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                return [job.work(connection) for job in jobs]

        return self.retry_while_locked(transaction, jobs[0].submitted) or []

    def _prepare(self, connection: sqlite3.Connection, *, durable: bool) -> None:
        if durable != self._is_syncing:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._is_syncing = durable
        self._commits += 1
        # A checkpoint syncs, and so does the write after it. Both belong with a write that syncs anyway.
        if durable and self._commits >= _COMMITS_PER_CHECKPOINT:
            self._commits = 0
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()
_registry = threading.RLock()
_paused: list[Worker] = []


def _pause_all() -> None:
    """Close every connection. SQLite's record of its locks is wrong in a child that inherits one."""
    _registry.acquire()
    for worker in list(_workers):
        worker.in_use.acquire()
        _paused.append(worker)
        worker.disconnect()


def _resume_in_parent() -> None:
    while _paused:
        _paused.pop().in_use.release()
    _registry.release()


def _resume_in_child() -> None:
    while _paused:
        _paused.pop().reset()
    _registry.release()


@atexit.register
def _close_all() -> None:
    """Fold each write-ahead log into its file, so that the file alone is the whole store."""
    _pause_all()
    _resume_in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_all, after_in_parent=_resume_in_parent, after_in_child=_resume_in_child)
