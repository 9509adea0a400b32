"""The folded threads that a process keeps in memory."""

from __future__ import annotations

import threading

from tasuki.engine.journal.thread import Thread
from tasuki.stores.encoding import to_json

MOST_THREADS = 256
MOST_BYTES = 128_000_000
"""The bound on all cached threads but the largest, which may be of any size, so its turns stay cheap."""

# Measured with tracemalloc: text is held in an event and in a request, and each event is several objects.
_BYTES_PER_JSON_BYTE = 2
_BYTES_PER_EVENT = 300


class ThreadCache:
    """Evicts the thread that was used longest ago."""

    def __init__(self) -> None:
        self._threads: dict[str, Thread] = {}
        self._bytes = 0
        self._lock = threading.RLock()

    def peek(self, thread_id: str) -> Thread | None:
        return self._threads.get(thread_id)

    def pop(self, thread_id: str) -> Thread | None:
        with self._lock:
            thread = self._threads.pop(thread_id, None)
            if thread is not None:
                self._bytes -= thread.size
            return thread

    def put(self, thread_id: str, thread: Thread) -> None:
        _measure(thread)
        with self._lock:
            self.pop(thread_id)
            self._threads[thread_id] = thread
            self._bytes += thread.size
            while self._is_over_bounds():
                self.pop(next(iter(self._threads)))

    def _is_over_bounds(self) -> bool:
        if len(self._threads) > MOST_THREADS:
            return True
        if self._bytes <= MOST_BYTES:
            return False
        return self._bytes - max(thread.size for thread in self._threads.values()) > MOST_BYTES


def _measure(thread: Thread) -> None:
    """Add the thread's new events to the estimate of its size."""
    if events := thread.events[thread.measured :]:
        thread.size += len(to_json(events)) * _BYTES_PER_JSON_BYTE + len(events) * _BYTES_PER_EVENT
    thread.measured = len(thread.events)
