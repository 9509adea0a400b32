"""Tells a run that is going from one whose process died. Both are stored as "running"."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from tasuki.events import Status
from tasuki.stores.base import Store, ThreadInfo
from tasuki.stores.listing import Filters


class CrashAwareStore(Store):
    """Reports a running thread that nobody holds as "crashed"."""

    @abstractmethod
    async def _stored_info(self, thread: str) -> ThreadInfo | None: ...

    @abstractmethod
    async def _stored_threads(self, filters: Filters) -> list[ThreadInfo]: ...

    @abstractmethod
    async def _stored_due(self, now: float) -> list[ThreadInfo]: ...

    @abstractmethod
    async def _unheld(self, threads: Sequence[str]) -> list[str]:
        """Return the threads that no live process holds. Looking must not get in the way of a claim."""

    async def info(self, thread: str) -> ThreadInfo | None:
        info = await self._stored_info(thread)
        if info is None or info.status != "running":
            return info
        return next(iter(await self._mark_crashed([info])), None)

    async def threads(
        self,
        *,
        status: Status | None = None,
        metadata: Mapping[str, Any] | None = None,
        before: float | None = None,
        limit: int | None = None,
    ) -> list[ThreadInfo]:
        stored_status = "running" if status == "crashed" else status
        filters = Filters(status=stored_status, metadata=metadata, before=before, limit=limit)
        while True:
            stored = await self._stored_threads(filters)
            marked = await self._mark_crashed(stored)
            found = [info for info in marked if status in (None, info.status) and info.has(metadata)]
            if not limit or not filters.limit or len(found) >= limit or len(stored) < filters.limit:
                return found[:limit]
            filters = replace(filters, limit=filters.limit * 8)

    async def due(self, now: float) -> list[ThreadInfo]:
        return await self._mark_crashed(await self._stored_due(now))

    async def _mark_crashed(self, infos: list[ThreadInfo]) -> list[ThreadInfo]:
        running = [info.id for info in infos if info.status == "running"]
        if not running:
            return infos
        unheld = await self._unheld(running)
        # A run may have ended between the two looks, so these threads are read again.
        latest = dict(zip(unheld, await asyncio.gather(*map(self._stored_info, unheld)), strict=True))
        marked = []
        for info in infos:
            if info.id not in latest:
                marked.append(info)
            elif latest[info.id] == info:
                marked.append(replace(info, status="crashed"))
            elif changed := latest[info.id]:
                marked.append(changed)
        return marked
