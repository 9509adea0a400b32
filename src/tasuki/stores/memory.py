"""Threads that last as long as the process."""

from __future__ import annotations

import copy
import heapq
import itertools
import math
import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

from tasuki.events import Status, StoredEvent
from tasuki.stores.base import Claim, LogEntry, OnBusy, ThreadInfo, lost_claim
from tasuki.stores.listing import Filters, terms_of
from tasuki.stores.liveness import CrashAwareStore
from tasuki.stores.thread_locks import ThreadLocks, Ticket

_ID = attrgetter("id")


class MemoryStore(CrashAwareStore):
    """Keeps the events themselves, so nothing is encoded."""

    def __init__(self) -> None:
        self._locks = ThreadLocks()
        self._mutex = threading.RLock()
        self._events: dict[str, list[StoredEvent]] = {}
        self._index = _Index()
        self._logs: dict[str, list[LogEntry]] = {}
        self._logs_by_thread: dict[str, set[str]] = {}
        self._log_ids = itertools.count(1)

    def __repr__(self) -> str:
        return "MemoryStore()"

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        ticket = await self._locks.enter(thread, on_busy, on_interrupt)
        ticket.hold()
        return _MemoryClaim(self, ticket)

    async def interrupt(self, thread: str) -> bool:
        return self._locks.interrupt(thread)

    async def signal(self, thread: str) -> None:
        self._locks.signal(thread)

    async def read(self, thread: str, after: int = 0) -> list[StoredEvent]:
        return self._events.get(thread, [])[max(after, 0) :]

    async def read_range(self, thread: str, after: int, through: int) -> list[StoredEvent]:
        return self._events.get(thread, [])[max(after, 0) : max(through, 0)]

    async def aclose(self) -> None:
        """Do nothing: there is nothing to close, and the threads stay."""

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        stored = []
        with self._mutex:
            for entry in entries:
                if entry.thread is not None:
                    if entry.thread not in self._events:
                        continue
                    self._logs_by_thread.setdefault(entry.thread, set()).add(name)
                stored.append(LogEntry(data=entry.data, thread=entry.thread, id=next(self._log_ids)))
            if stored:
                self._logs.setdefault(name, []).extend(stored)
        return stored

    async def read_log(self, name: str, after: int = 0, limit: int | None = None) -> list[LogEntry]:
        with self._mutex:
            log = self._logs.get(name, [])
            start = bisect_right(log, after, key=_ID)
            return log[start:] if limit is None else log[start : start + limit]

    async def trim_log(self, name: str, through: int) -> None:
        with self._mutex:
            log = self._logs.get(name, [])
            self._replace_log(name, log[bisect_right(log, through, key=_ID) :])

    async def _stored_info(self, thread: str) -> ThreadInfo | None:
        return self._index.infos.get(thread)

    async def _stored_threads(self, filters: Filters) -> list[ThreadInfo]:
        with self._mutex:
            return list(itertools.islice(self._index.find(filters), filters.limit))

    async def _stored_due(self, now: float) -> list[ThreadInfo]:
        with self._mutex:
            return [self._index.infos[thread] for thread, wake in self._index.wakes.items() if wake <= now]

    async def _unheld(self, threads: Sequence[str]) -> list[str]:
        return [thread for thread in threads if not self._locks.is_held(thread)]

    def _append(self, thread: str, events: Sequence[StoredEvent], info: ThreadInfo) -> None:
        with self._mutex:
            self._events.setdefault(thread, []).extend(events)
            self._index.put(thread, info)

    def _erase(self, thread: str) -> None:
        with self._mutex:
            self._index.remove(thread)
            self._events.pop(thread, None)
            for name in self._logs_by_thread.pop(thread, ()):
                kept = [entry for entry in self._logs.get(name, []) if entry.thread != thread]
                self._replace_log(name, kept)

    def _replace_log(self, name: str, entries: list[LogEntry]) -> None:
        self._logs[name] = entries
        if not entries:
            del self._logs[name]


class _Index:
    """Each thread's info, and for each term and status a list of threads in order of update."""

    def __init__(self) -> None:
        self.infos: dict[str, ThreadInfo] = {}
        self.wakes: dict[str, float] = {}
        self._terms: dict[str, tuple[dict[str, Any], list[int]]] = {}
        self._rows: dict[tuple[int, Status], list[tuple[float, str]]] = {}

    def put(self, thread: str, info: ThreadInfo) -> None:
        self._remove_rows(thread)
        if thread not in self._terms or self._terms[thread][0] != info.metadata:
            self._terms[thread] = (copy.deepcopy(info.metadata), terms_of(info.metadata))
        for term in self._terms[thread][1]:
            insort(self._rows.setdefault((term, info.status), []), (info.updated, thread))
        self.infos[thread] = info
        if (wake := info.wake) is not None:
            self.wakes[thread] = wake

    def remove(self, thread: str) -> None:
        self._remove_rows(thread)
        self.infos.pop(thread, None)
        self._terms.pop(thread, None)

    def find(self, filters: Filters) -> Iterator[ThreadInfo]:
        """Yield the matching threads, last updated first."""
        by_term = [
            [self._rows.get((term, status), []) for status in filters.statuses] for term in filters.terms
        ]
        rarest = min(by_term, key=lambda lists: sum(map(len, lists)))
        before = math.inf if filters.before is None else filters.before
        newest_first = [
            map(rows.__getitem__, reversed(range(bisect_left(rows, (before,))))) for rows in rarest
        ]
        for _, thread in heapq.merge(*newest_first, reverse=True):
            if self.infos[thread].has(filters.metadata):
                yield self.infos[thread]

    def _remove_rows(self, thread: str) -> None:
        info = self.infos.get(thread)
        if info is None:
            return
        self.wakes.pop(thread, None)
        for term in self._terms[thread][1]:
            rows = self._rows[term, info.status]
            del rows[bisect_left(rows, (info.updated, thread))]
            if not rows:
                del self._rows[term, info.status]


class _MemoryClaim(Claim):
    def __init__(self, store: MemoryStore, ticket: Ticket) -> None:
        self._store = store
        self._ticket = ticket
        self.info = store._index.infos.get(ticket.thread)

    @property
    def is_signalled(self) -> bool:
        return self._ticket.is_signalled

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        self._store._append(self._held_thread(), events, info)

    async def delete(self) -> None:
        self._store._erase(self._held_thread())

    async def release(self) -> None:
        self._ticket.leave()

    def _held_thread(self) -> str:
        if not self._ticket.holding:
            raise lost_claim(self._ticket.thread)
        return self._ticket.thread
