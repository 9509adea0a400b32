"""The SQLite store."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any, TypeVar

from tasuki.errors import StoreError
from tasuki.events import Status, StoredEvent
from tasuki.stores.base import LogEntry, ThreadInfo
from tasuki.stores.database import Append, DatabaseClaim, DatabaseStore, key_of
from tasuki.stores.sqlite import rows
from tasuki.stores.sqlite.locks import LockFile
from tasuki.stores.sqlite.workers import LOCK_TIMEOUT, Reader, Writer
from tasuki.stores.thread_locks import ThreadLocks, Ticket
from tasuki.stores.worker import Commit, after_fork

T = TypeVar("T")


class _File:
    """What all the stores on one path share within a process."""

    def __init__(self, path: str) -> None:
        self.locks, self.reader, self.writer = LockFile(path), Reader(path), Writer(path)
        self.reader.close_with(self)
        self.writer.close_with(self)

    async def query(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        return await asyncio.wrap_future(self.reader.submit(work))

    async def info(self, key: bytes) -> ThreadInfo | None:
        return await self.query(lambda connection: rows.info(connection, key))


_files: weakref.WeakValueDictionary[str, _File] = weakref.WeakValueDictionary()
_files_mutex = threading.Lock()


def _hold_nothing() -> None:
    global _files_mutex
    _files_mutex = threading.Lock()
    for file in _files.values():
        file.locks.start_afresh()


after_fork(_hold_nothing)


class SQLiteStore(DatabaseStore):
    """Threads in the SQLite file at `path`, which is created when a thread is first claimed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))

    def __repr__(self) -> str:
        return f"SQLiteStore({self.path!r})"

    async def read(self, thread: str, after: int = 0) -> list[StoredEvent]:
        return await self._file.query(lambda connection: rows.read(connection, key_of(thread), after)) or []

    async def info(self, thread: str) -> ThreadInfo | None:
        return await self._file.info(key_of(thread))

    async def threads(
        self,
        *,
        status: Status | None = None,
        metadata: Mapping[str, Any] | None = None,
        before: float | None = None,
        limit: int | None = None,
    ) -> list[ThreadInfo]:
        found = self._file.query(lambda connection: rows.threads(connection, status, metadata, before, limit))
        return await found or []

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        work = partial(rows.append_log, name=key_of(name), entries=list(entries))
        return await asyncio.wrap_future(self._file.writer.submit(work, "plain"))

    async def read_log(self, name: str, after: int = 0, limit: int | None = None) -> list[LogEntry]:
        return (
            await self._file.query(partial(rows.read_log, name=key_of(name), after=after, limit=limit)) or []
        )

    async def trim_log(self, name: str, through: int) -> None:
        work = partial(rows.trim_log, name=key_of(name), through=through)
        await asyncio.wrap_future(self._file.writer.submit(work, "plain"))

    async def aclose(self) -> None:
        # One after the other: only a connection that finds itself the last removes the log.
        await asyncio.wrap_future(self._file.reader.close())
        await asyncio.wrap_future(self._file.writer.close())

    @cached_property
    def _file(self) -> _File:
        path = os.path.realpath(self.path)
        with _files_mutex:
            file = _files[os.path.normcase(path)] = _files.get(os.path.normcase(path)) or _File(path)
        return file

    @property
    def _gate(self) -> ThreadLocks:
        return self._file.locks.gate

    def _new_claim(self, ticket: Ticket) -> DatabaseClaim:
        return _SQLiteClaim(self._file, ticket)

    async def _ask(self, key: bytes) -> bool:
        return self._file.locks.ask(key)


class _SQLiteClaim(DatabaseClaim):
    def __init__(self, file: _File, ticket: Ticket) -> None:
        super().__init__(ticket)
        self._file = file

    async def take(self) -> bool:
        file = self._file
        if file.writer.connection is None:
            # No lock file appears until the file is known to be a store.
            await asyncio.wrap_future(file.writer.submit(lambda _: None))
        if not file.locks.take(self.key, self.ticket):
            return False
        self.info = await file.info(self.key)
        return True

    def write(self, row: Append, durable: bool) -> Future[bool]:
        commit: Commit = "durable" if durable else "plain"
        return self._file.writer.submit(lambda connection: rows.append(connection, row), commit)

    def erase(self) -> Future[bool]:
        def erase(connection: sqlite3.Connection) -> bool:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                rows.delete(connection, self.key)
            # Now, in case the caller is cancelled before `delete` makes sure of it.
            _empty_log(connection)
            return True

        return self._file.writer.submit(erase)

    async def delete(self) -> None:
        await super().delete()
        deadline = time.monotonic() + LOCK_TIMEOUT
        # Waiting here, and not in the writer, lets other runs write meanwhile.
        while not await asyncio.wrap_future(self._file.writer.submit(_empty_log)):
            if time.monotonic() > deadline:
                raise StoreError(
                    "The thread is deleted, but another program's open transaction keeps its text in "
                    f"{self._file.writer.path}-wal. That is erased when the last program closes the store."
                )
            await asyncio.sleep(0.2)

    def let_go(self, then: Callable[[], None]) -> None:
        self._file.locks.free(self.key)
        then()


def _empty_log(connection: sqlite3.Connection) -> bool:
    """Drop the old pages that the log still holds. False while a reader needs them."""
    return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
