"""Which process holds which thread of a SQLite file.

Each thread is one byte, far past the end of a single side file, and its holder locks that byte. The system
frees it the moment the process dies, and one descriptor serves any number of threads. Lock libraries lock
whole files, which would take a file and a descriptor for each.

The file's content is a list of requests to stop, each the key of a thread. A holder heeds those that were
added after it took the thread.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tasuki.errors import StoreError
from tasuki.stores.sqlite.files import PRIVATE, explain
from tasuki.stores.thread_locks import ThreadLocks, Ticket

_WATCH_EVERY = 0.05
_FLAGS = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, offset: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, offset)


def _offset(key: bytes) -> int:
    return 1 << 61 | int.from_bytes(key[:8]) >> 3


def _try_lock(descriptor: int, key: bytes) -> bool:
    try:
        _set_lock(descriptor, _offset(key), True)
    except (BlockingIOError, PermissionError):
        return False
    return True


class LockFile:
    """A process must have only one for a file, because POSIX locks belong to the whole process."""

    def __init__(self, database: str) -> None:
        self._database, self._path = database, f"{database}-lock"
        self.start_afresh()

    def start_afresh(self) -> None:
        """Hold nothing, which is also the state of a forked child."""
        self.gate = ThreadLocks()
        self._mutex = threading.RLock()
        self._descriptor: int | None = None
        self._holders: dict[bytes, tuple[Ticket, int]] = {}
        self._watching = False

    def take(self, key: bytes, ticket: Ticket) -> bool:
        """Lock the thread, unless another process has. This never waits."""
        with self._opened() as descriptor:
            heard = os.fstat(descriptor).st_size
            if not _try_lock(descriptor, key):
                return False
            self._holders[key] = ticket, heard
            if not self._watching:
                threading.Thread(target=self._watch, name="tasuki-store", daemon=True).start()
                self._watching = True
            return True

    def free(self, key: bytes) -> None:
        if key in self._holders:
            with suppress(StoreError), self._opened() as descriptor:
                del self._holders[key]
                _set_lock(descriptor, _offset(key), False)

    def ask(self, key: bytes) -> bool:
        """Ask the thread's holder to stop. False if it has none."""
        if not os.path.exists(self._path):
            return False
        with self._opened() as descriptor:
            if key not in self._holders and _try_lock(descriptor, key):
                _set_lock(descriptor, _offset(key), False)
                return False
            os.write(descriptor, key)
            return True

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """The file, which stays open only while a thread is held."""
        with self._mutex:
            try:
                if self._descriptor is None:
                    self._descriptor = os.open(self._path, _FLAGS, PRIVATE)
                yield self._descriptor
            except OSError as error:
                raise explain(self._database, error) from error
            finally:
                if not self._holders and self._descriptor is not None:
                    descriptor, self._descriptor = self._descriptor, None
                    os.close(descriptor)

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_EVERY)
            with self._mutex:
                if not self._holders:
                    self._watching = False
                    return
                with suppress(StoreError), self._opened() as descriptor:
                    self._pass_on_requests(descriptor)

    def _pass_on_requests(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        for key, (ticket, heard) in self._holders.copy().items():
            if heard < size and ticket.holding:
                os.lseek(descriptor, heard, os.SEEK_SET)
                if key in os.read(descriptor, size - heard):
                    ticket.interrupt()
                self._holders[key] = ticket, size
