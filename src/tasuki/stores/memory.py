"""Threads that last as long as the process."""

from __future__ import annotations

import itertools
import threading
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from tasuki.events import Status, StoredEvent
from tasuki.stores.base import Claim, LogEntry, OnBusy, Store, ThreadInfo, lost_claim
from tasuki.stores.thread_locks import ThreadLocks, Ticket

_ID = attrgetter("id")


class MemoryStore(Store):
    """Keeps the events themselves, so nothing is encoded."""

    def __init__(self) -> None:
        self._gate = ThreadLocks()
        self._events: dict[str, list[StoredEvent]] = {}
        self._infos: dict[str, ThreadInfo] = {}
        self._logs: dict[str, list[LogEntry]] = {}
        self._logs_naming: dict[str, set[str]] = {}
        self._log_ids = itertools.count(1)
        self._mutex = threading.RLock()

    def __repr__(self) -> str:
        return "MemoryStore()"

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        ticket = await self._gate.enter(thread, on_busy, on_interrupt)
        ticket.hold()
        return _MemoryClaim(self, ticket)

    async def interrupt(self, thread: str) -> bool:
        return self._gate.interrupt(thread)

    async def read(self, thread: str, after: int = 0) -> list[StoredEvent]:
        return self._events.get(thread, [])[max(after, 0) :]

    async def info(self, thread: str) -> ThreadInfo | None:
        return self._infos.get(thread)

    async def threads(
        self,
        *,
        status: Status | None = None,
        metadata: Mapping[str, Any] | None = None,
        before: float | None = None,
        limit: int | None = None,
    ) -> list[ThreadInfo]:
        found = [
            info
            for info in self._infos.copy().values()
            if status in (None, info.status) and (before is None or info.updated < before)
            if info.has(metadata)
        ]
        return sorted(found, key=lambda info: info.updated, reverse=True)[:limit]

    async def aclose(self) -> None:
        """There is nothing to let go of, and the threads stay."""

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        stored = []
        with self._mutex:
            for entry in entries:
                if entry.thread is not None:
                    if entry.thread not in self._infos:
                        continue
                    self._logs_naming.setdefault(entry.thread, set()).add(name)
                stored.append(LogEntry(data=entry.data, thread=entry.thread, id=next(self._log_ids)))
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

    def _replace_log(self, name: str, entries: list[LogEntry]) -> None:
        self._logs[name] = entries
        if not entries:
            del self._logs[name]

    def _erase(self, thread: str) -> None:
        with self._mutex:
            self._infos.pop(thread, None)
            self._events.pop(thread, None)
            for name in self._logs_naming.pop(thread, ()):
                self._replace_log(
                    name, [entry for entry in self._logs.get(name, []) if entry.thread != thread]
                )


class _MemoryClaim(Claim):
    def __init__(self, store: MemoryStore, ticket: Ticket) -> None:
        self._store, self._ticket = store, ticket
        self.info = store._infos.get(ticket.thread)

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        thread = self._held()
        self._store._events.setdefault(thread, []).extend(events)
        self._store._infos[thread] = info

    async def delete(self) -> None:
        self._store._erase(self._held())

    async def release(self) -> None:
        self._ticket.leave()

    def _held(self) -> str:
        if not self._ticket.holding:
            raise lost_claim(self._ticket.thread)
        return self._ticket.thread
