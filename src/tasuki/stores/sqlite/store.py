"""The SQLite store."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import time
import weakref
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from functools import cached_property, partial

from tasuki.errors import StoreError
from tasuki.stores.base import LogEntry, ThreadInfo
from tasuki.stores.database import Append, DatabaseClaim, DatabaseStore, key_of
from tasuki.stores.futures import wait_for
from tasuki.stores.listing import Filters
from tasuki.stores.sqlite import journals, log
from tasuki.stores.sqlite.locks import lock_file_for
from tasuki.stores.sqlite.workers import LOCK_TIMEOUT, Commit, Reader, Writer
from tasuki.stores.thread_locks import ThreadLocks, Ticket


class _File:
    """The locks and connections that all the stores on one path share within a process.

    Turns use `reader` and `writer`. Listings and logs are read by `scanner`, so that they hold up no turn.
    """

    def __init__(self, path: str) -> None:
        self.locks = lock_file_for(path)
        self.scanner = Reader(path)
        self.reader = Reader(path)
        self.writer = Writer(path)
        self.workers = (self.scanner, self.reader, self.writer)
        for worker in self.workers:
            weakref.finalize(self, worker.close).atexit = False

    async def info(self, key: bytes) -> ThreadInfo | None:
        return await wait_for(self.reader.submit(partial(journals.info, key=key)))


_files: weakref.WeakValueDictionary[str, _File] = weakref.WeakValueDictionary()


class SQLiteStore(DatabaseStore):
    """Threads in the SQLite file at `path`, which is created when it is first written."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))

    def __repr__(self) -> str:
        return f"SQLiteStore({self.path!r})"

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        work = partial(log.append, name=key_of(name), entries=list(entries))
        return await wait_for(self._file.writer.submit(work, "plain"))

    async def read_log(self, name: str, after: int = 0, limit: int | None = None) -> list[LogEntry]:
        work = partial(log.read, name=key_of(name), after=after, limit=limit)
        return await wait_for(self._file.scanner.submit(work)) or []

    async def trim_log(self, name: str, through: int) -> None:
        work = partial(log.trim, name=key_of(name), through=through)
        await wait_for(self._file.writer.submit(work, "plain"))

    async def aclose(self) -> None:
        # One after the other: only a connection that finds itself the last removes the write-ahead log.
        for worker in self._file.workers:
            await wait_for(worker.close())

    @cached_property
    def _file(self) -> _File:
        path = os.path.realpath(self.path)
        return _files.setdefault(os.path.normcase(path), _File(path))

    @property
    def _locks(self) -> ThreadLocks:
        return self._file.locks.in_process

    def _new_claim(self, ticket: Ticket) -> DatabaseClaim:
        return _SQLiteClaim(self._file, ticket)

    async def _interrupt_elsewhere(self, key: bytes) -> bool:
        return self._file.locks.interrupt(key)

    async def _signal_elsewhere(self, key: bytes) -> None:
        self._file.locks.signal(key)

    async def _unheld(self, threads: Sequence[str]) -> list[str]:
        keys = [key_of(thread) for thread in threads]
        held = self._file.locks.held(keys)
        return [thread for thread, key in zip(threads, keys, strict=True) if key not in held]

    async def _stored_info(self, thread: str) -> ThreadInfo | None:
        return await self._file.info(key_of(thread))

    async def _stored_threads(self, filters: Filters) -> list[ThreadInfo]:
        return await wait_for(self._file.scanner.submit(partial(journals.threads, filters=filters))) or []

    async def _stored_due(self, now: float) -> list[ThreadInfo]:
        return await wait_for(self._file.scanner.submit(partial(journals.due, now=now))) or []

    async def _read_lines(self, key: bytes, after: int, through: int) -> tuple[int, bytes]:
        work = partial(journals.read_lines, key=key, after=after, through=through)
        return await wait_for(self._file.reader.submit(work)) or (0, b"")

    async def _read_attachments(self, key: bytes, digests: Collection[bytes]) -> dict[bytes, bytes]:
        work = partial(journals.read_attachments, key=key, digests=digests)
        return await wait_for(self._file.reader.submit(work)) or {}


class _SQLiteClaim(DatabaseClaim):
    def __init__(self, file: _File, ticket: Ticket) -> None:
        super().__init__(ticket)
        self._file = file

    async def take(self) -> bool:
        file = self._file
        if file.writer.connection is None:
            # No lock file appears until the file is known to be a store.
            await wait_for(file.writer.submit(lambda _: None))
        if not file.locks.take(self.key, self.ticket):
            return False
        self.info = await file.info(self.key)
        return True

    def write(self, row: Append, durable: bool) -> Future[bool]:
        commit: Commit = "durable" if durable else "plain"
        return self._file.writer.submit(partial(journals.append, row=row), commit)

    def erase(self) -> Future[bool]:
        def erase(connection: sqlite3.Connection) -> bool:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                journals.delete(connection, self.key)
            # Now, in case the caller is cancelled before `delete` makes sure of it.
            _empty_wal(connection)
            return True

        return self._file.writer.submit(erase)

    async def delete(self) -> None:
        await super().delete()
        deadline = time.monotonic() + LOCK_TIMEOUT
        # Waiting here, and not in the writer, lets other runs write meanwhile.
        while not await wait_for(self._file.writer.submit(_empty_wal)):
            if time.monotonic() > deadline:
                raise StoreError(
                    "The thread is deleted, but another program's open transaction keeps its text in "
                    f"{self._file.writer.path}-wal. That is erased when the last program closes the store."
                )
            await asyncio.sleep(0.2)

    def free(self, then: Callable[[], None]) -> None:
        self._file.locks.free(self.key)
        then()


def _empty_wal(connection: sqlite3.Connection) -> bool:
    """Drop the old pages that the write-ahead log still holds. Return False while a reader needs them."""
    return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
