"""Base classes for a store, or a claim, that adds behaviour to another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tasuki.events import StoredEvent
from tasuki.stores.base import Claim, LogEntry, OnBusy, Store, ThreadInfo


class ClaimWrapper(Claim):
    """Forwards every call to `claim`."""

    def __init__(self, claim: Claim) -> None:
        self.info = claim.info
        self._claim = claim

    @property
    def is_signalled(self) -> bool:
        return self._claim.is_signalled

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        await self._claim.append(events, info, durable=durable)

    async def delete(self) -> None:
        await self._claim.delete()

    async def release(self) -> None:
        await self._claim.release()


class StoreWrapper(Store):
    """Forwards every call to `store`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        return await self._store.claim(thread, on_busy, on_interrupt)

    async def interrupt(self, thread: str) -> bool:
        return await self._store.interrupt(thread)

    async def signal(self, thread: str) -> None:
        await self._store.signal(thread)

    async def read(self, thread: str, after: int = 0) -> list[StoredEvent]:
        return await self._store.read(thread, after)

    async def read_range(self, thread: str, after: int, through: int) -> list[StoredEvent]:
        return await self._store.read_range(thread, after, through)

    async def info(self, thread: str) -> ThreadInfo | None:
        return await self._store.info(thread)

    async def threads(self, **filters: Any) -> list[ThreadInfo]:
        return await self._store.threads(**filters)

    async def due(self, now: float) -> list[ThreadInfo]:
        return await self._store.due(now)

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        return await self._store.append_log(name, entries)

    async def read_log(self, name: str, after: int = 0, limit: int | None = None) -> list[LogEntry]:
        return await self._store.read_log(name, after, limit)

    async def trim_log(self, name: str, through: int) -> None:
        await self._store.trim_log(name, through)

    async def aclose(self) -> None:
        await self._store.aclose()
