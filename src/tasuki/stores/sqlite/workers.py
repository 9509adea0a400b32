"""The two threads that use a store's file: one reads, and one writes. So a read never waits for a write."""

from __future__ import annotations

import atexit
import os
import sqlite3
import threading
import time
import weakref
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from tasuki.stores.sqlite import files
from tasuki.stores.worker import Job, Worker

T = TypeVar("T")

LOCK_TIMEOUT = 30.0
_COMMITS_PER_CHECKPOINT = 32


class _FileWorker(Worker[sqlite3.Connection]):
    def __init__(self, path: str) -> None:
        super().__init__()
        self.path = path
        self._identity: tuple[int, int] | None = None
        with _registry:
            _open.add(self)

    def start_afresh(self) -> None:
        super().start_afresh()
        self.in_use = threading.RLock()

    @abstractmethod
    def connect(self) -> sqlite3.Connection | None: ...

    def disconnect(self) -> None:
        with self.in_use:
            if self.connection is not None:
                self.connection.close()
                self.connection = None

    def perform(self, job: Job) -> Any:
        return self.patiently(job.work, job.since)

    def patiently(self, work: Callable[[sqlite3.Connection], T], since: float) -> T | None:
        """Do `work`, waiting for other processes' locks. `None` if there is no store to do it on."""
        while True:
            try:
                with self.in_use:
                    connection = self._current()
                    return None if connection is None else work(connection)
            except (OSError, sqlite3.Error) as error:
                if files.code_of(error) != sqlite3.SQLITE_BUSY or time.monotonic() - since > LOCK_TIMEOUT:
                    raise files.explain(self.path, error) from error
            time.sleep(0.001)

    def _current(self) -> sqlite3.Connection | None:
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


class Reader(_FileWorker):
    """Gives `None` for every job while there is no store."""

    def connect(self) -> sqlite3.Connection | None:
        return files.open_to_read(self.path)


class Writer(_FileWorker):
    """Commits all the jobs that are waiting at once, so that many runs share one sync."""

    def connect(self) -> sqlite3.Connection:
        self._commits = 0
        self._syncing: bool | None = None
        return files.open_to_write(self.path)

    def perform(self, job: Job) -> Any:
        return super().perform(job) if job.commit == "own" else self._commit([job])[0]

    def perform_all(self, jobs: list[Job]) -> None:
        if len(jobs) > 1 and all(job.commit != "own" for job in jobs):
            # If they fail together, each is tried alone, so only the one at fault fails.
            with suppress(Exception):
                for job, result in zip(jobs, self._commit(jobs), strict=True):
                    job.future.set_result(result)
                return
        super().perform_all(jobs)

    def _commit(self, jobs: list[Job]) -> list[Any]:
        def transaction(connection: sqlite3.Connection) -> list[Any]:
            self._prepare(connection, durable=any(job.commit == "durable" for job in jobs))
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                return [job.work(connection) for job in jobs]

        return self.patiently(transaction, jobs[0].since) or []

    def _prepare(self, connection: sqlite3.Connection, *, durable: bool) -> None:
        if durable != self._syncing:
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._syncing = durable
        self._commits += 1
        # A checkpoint syncs, and so does the write after it. Both belong with a write that syncs anyway.
        if durable and self._commits >= _COMMITS_PER_CHECKPOINT:
            self._commits = 0
            with suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")


_open: weakref.WeakSet[_FileWorker] = weakref.WeakSet()
_registry = threading.RLock()
_paused: list[_FileWorker] = []


def _pause_all() -> None:
    """Close every connection. SQLite's record of its locks is wrong in a child that inherits one."""
    _registry.acquire()
    for worker in list(_open):
        worker.in_use.acquire()
        _paused.append(worker)
        worker.disconnect()


def _go_on_in_parent() -> None:
    while _paused:
        _paused.pop().in_use.release()
    _registry.release()


def _go_on_in_child() -> None:
    _paused.clear()
    _registry.release()


@atexit.register
def _close_all() -> None:
    """Fold each log into its file, so that the file alone is the whole store."""
    _pause_all()
    _go_on_in_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_all, after_in_parent=_go_on_in_parent, after_in_child=_go_on_in_child)
