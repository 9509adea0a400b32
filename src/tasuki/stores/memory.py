"""Threads that last as long as the process."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tasuki.events import Status, StoredEvent
from tasuki.stores.base import Claim, OnBusy, Store, ThreadInfo, lost_claim
from tasuki.stores.thread_locks import ThreadLocks, Ticket


class MemoryStore(Store):
    """Keeps the events themselves, so nothing is encoded."""

    def __init__(self) -> None:
        self._gate = ThreadLocks()
        self._events: dict[str, list[StoredEvent]] = {}
        self._infos: dict[str, ThreadInfo] = {}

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


class _MemoryClaim(Claim):
    def __init__(self, store: MemoryStore, ticket: Ticket) -> None:
        self._store, self._ticket = store, ticket
        self.info = store._infos.get(ticket.thread)

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        thread = self._held()
        self._store._events.setdefault(thread, []).extend(events)
        self._store._infos[thread] = info

    async def delete(self) -> None:
        thread = self._held()
        self._store._infos.pop(thread, None)
        self._store._events.pop(thread, None)

    async def release(self) -> None:
        self._ticket.leave()

    def _held(self) -> str:
        if not self._ticket.holding:
            raise lost_claim(self._ticket.thread)
        return self._ticket.thread
