"""Which process holds which thread of a SQLite file.

Each thread is one byte, far past the end of a single side file, and its holder locks that byte. The system
frees it the moment the process dies, and one descriptor serves any number of threads. Lock libraries lock
whole files, which would take a file and a descriptor for each.

The file's content is a list of requests to stop, each the key of a thread, and of signals, each such a key
backwards. A holder obeys those that were added after it took the thread.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal

from tasuki.errors import StoreError
from tasuki.stores.futures import after_fork
from tasuki.stores.sqlite.failures import explain
from tasuki.stores.thread_locks import ThreadLocks, Ticket

PRIVATE = 0o600

_WATCH_EVERY = 0.05
_MOST_ATTEMPTS = 1000
_FLAGS = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)

_Mode = Literal["exclusive", "shared", "free"]

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, mode: _Mode) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK if mode == "free" else msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    _COMMANDS = {
        "exclusive": fcntl.LOCK_EX | fcntl.LOCK_NB,
        "shared": fcntl.LOCK_SH | fcntl.LOCK_NB,
        "free": fcntl.LOCK_UN,
    }

    def _set_lock(descriptor: int, offset: int, mode: _Mode) -> None:
        fcntl.lockf(descriptor, _COMMANDS[mode], 1, offset)


def _try_lock(descriptor: int, key: bytes, mode: _Mode) -> bool:
    offset = 1 << 61 | int.from_bytes(key[:8]) >> 3
    try:
        _set_lock(descriptor, offset, mode)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _is_held_elsewhere(descriptor: int, key: bytes) -> bool:
    """Test with a shared lock, so that two processes which only look do not take each other for holders."""
    if not _try_lock(descriptor, key, "shared"):
        return True
    _try_lock(descriptor, key, "free")
    return False


def _acquire(descriptor: int, key: bytes) -> bool:
    """Take the lock, unless another process holds the thread. One that only looks is gone in a moment."""
    for _ in range(_MOST_ATTEMPTS):
        if _try_lock(descriptor, key, "exclusive"):
            return True
        if _is_held_elsewhere(descriptor, key):
            return False
        time.sleep(0)
    return False


class LockFile:
    """A process must have only one for a file, because POSIX locks belong to the whole process."""

    def __init__(self, database: str) -> None:
        self._database = database
        self._path = f"{database}-lock"
        self.reset()

    def reset(self) -> None:
        """Hold nothing, which is also the state of a forked child."""
        self.in_process = ThreadLocks()
        self._mutex = threading.RLock()
        self._descriptor: int | None = None
        # For each held key: its ticket, and how much of the file has been searched for requests to stop.
        self._holders: dict[bytes, tuple[Ticket, int]] = {}
        self._watching = False

    def take(self, key: bytes, ticket: Ticket) -> bool:
        """Lock the thread. Return False at once if another process holds it."""
        with self._opened() as descriptor:
            searched = os.fstat(descriptor).st_size
            if not _acquire(descriptor, key):
                return False
            self._holders[key] = (ticket, searched)
            if not self._watching:
                threading.Thread(target=self._watch, name="tasuki-store", daemon=True).start()
                self._watching = True
            return True

    def free(self, key: bytes) -> None:
        if key in self._holders:
            with suppress(StoreError), self._opened() as descriptor:
                del self._holders[key]
                _try_lock(descriptor, key, "free")

    def held(self, keys: Sequence[bytes]) -> set[bytes]:
        """Return the keys that this process or another holds."""
        if not keys or not os.path.exists(self._path):
            return set()
        with self._opened() as descriptor:
            return {key for key in keys if key in self._holders or _is_held_elsewhere(descriptor, key)}

    def interrupt(self, key: bytes) -> bool:
        """Ask the thread's holder to stop. Return False if it has none."""
        return self._tell_holder(key, key)

    def signal(self, key: bytes) -> None:
        self._tell_holder(key, key[::-1])

    def _tell_holder(self, key: bytes, request: bytes) -> bool:
        if not self.held([key]):
            return False
        with self._opened() as descriptor:
            os.write(descriptor, request)
        return True

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """Open the file, and keep it open afterwards only if a thread is held."""
        with self._mutex:
            try:
                if self._descriptor is None:
                    self._descriptor = os.open(self._path, _FLAGS, PRIVATE)
                yield self._descriptor
            except OSError as error:
                raise explain(self._database, error) from error
            finally:
                if not self._holders and self._descriptor is not None:
                    descriptor = self._descriptor
                    self._descriptor = None
                    os.close(descriptor)

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_EVERY)
            with self._mutex:
                if not self._holders:
                    self._watching = False
                    return
                with suppress(StoreError), self._opened() as descriptor:
                    self._deliver_requests(descriptor)

    def _deliver_requests(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        for key, (ticket, searched) in self._holders.copy().items():
            if searched < size and ticket.holding:
                os.lseek(descriptor, searched, os.SEEK_SET)
                requests = os.read(descriptor, size - searched)
                ticket.is_signalled |= key[::-1] in requests
                if key in requests:
                    ticket.interrupt()
                self._holders[key] = (ticket, size)


_lock_files: weakref.WeakValueDictionary[str, LockFile] = weakref.WeakValueDictionary()
_registry = threading.Lock()


def lock_file_for(database: str) -> LockFile:
    """Return this process's one `LockFile` for the database at this real path."""
    with _registry:
        return _lock_files.setdefault(os.path.normcase(database), LockFile(database))


def _reset_in_child() -> None:
    global _registry
    _registry = threading.Lock()
    for lock_file in _lock_files.values():
        lock_file.reset()


after_fork(_reset_in_child)
