"""Opening the threads of one store, and keeping the recent ones in memory."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tasuki.engine.journal.cache import ThreadCache
from tasuki.engine.journal.replay import extend, has_fork, replay
from tasuki.engine.journal.thread import Thread
from tasuki.engine.journal.writer import Journal
from tasuki.errors import ThreadBusy, ThreadNotFound, UsageError
from tasuki.events import StoredEvent
from tasuki.stores import Claim, OnBusy, Store, ThreadInfo

LONGEST_THREAD_ID = 512


class Journals:
    """Opens journals in one store. A thread that was used lately is not read or folded again."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._cache = ThreadCache()
        self._open: dict[str, Journal] = {}

    async def open(self, thread_id: str | None, on_busy: OnBusy = "queue", *, load: bool = True) -> Journal:
        """Claim a thread. With no id, the journal is never stored; without `load`, it starts empty."""
        journal = Journal(Thread())
        if thread_id is None:
            return journal
        claim = await self.claim(journal, thread_id, on_busy)
        try:
            if load and claim.info:
                journal.thread = await self._take(claim.info, await self._events_not_cached(claim.info))
        except BaseException:
            del self._open[thread_id]
            await claim.release()
            raise
        journal.saved = len(journal.thread.events)
        return journal

    async def claim(self, journal: Journal, thread_id: str, on_busy: OnBusy) -> Claim:
        """Give a journal the right to write that thread."""
        if not isinstance(thread_id, str) or not 0 < len(thread_id) <= LONGEST_THREAD_ID:
            raise UsageError(
                f"A thread's id must be text of 1 to {LONGEST_THREAD_ID} characters, such as result.thread."
            )
        journal.task = asyncio.current_task()
        holder = self._open.get(thread_id)
        if holder and holder.waits_for(journal.task):
            raise ThreadBusy(f"A run cannot wait for its own thread {thread_id!r}. In a tool, use ctx.run.")
        journal.claim = await self.store.claim(thread_id, on_busy, journal.interrupt)
        journal.id = thread_id
        self._open[thread_id] = journal
        return journal.claim

    async def close(self, journal: Journal) -> None:
        if journal.claim is None or journal.id is None:
            return
        self._open.pop(journal.id, None)
        if journal.is_saved and journal.saved:
            self._cache.put(journal.id, journal.thread)
        await journal.claim.release()

    async def delete(self, journal: Journal) -> None:
        """Erase a claimed thread, from memory too."""
        assert journal.claim is not None
        await journal.claim.delete()
        self._cache.pop(str(journal.id))

    @asynccontextmanager
    async def read(self, thread_id: str) -> AsyncIterator[Thread]:
        """Lend a thread without claiming it. Do not await while you have it: a run may be writing to it."""
        thread = self._open_here(thread_id) or await self._load(thread_id)
        try:
            yield thread
        finally:
            if thread.events and thread is not self._open_here(thread_id):
                self._cache.put(thread_id, thread)

    def _open_here(self, thread_id: str) -> Thread | None:
        """Return the thread if a task on this event loop has it open."""
        journal = self._open.get(thread_id)
        if journal is None or journal.task is None or not journal.saved:
            return None
        return journal.thread if journal.task.get_loop() is asyncio.get_running_loop() else None

    async def _load(self, thread_id: str, retries: int = 2) -> Thread:
        """Return the thread as the store has it, or as a run that began meanwhile has it."""
        info = await self.store.info(thread_id)
        if info is None:
            raise ThreadNotFound(thread_id)
        new = await self._events_not_cached(info)
        if running := self._open_here(thread_id):
            return running
        cached = self._cache.peek(thread_id)
        if retries and cached and len(cached.events) > info.length:  # a turn has ended meanwhile
            return await self._load(thread_id, retries - 1)
        return await self._take(info, new)

    async def _events_not_cached(self, info: ThreadInfo) -> list[StoredEvent]:
        cached = self._cache.peek(info.id)
        if cached is None or len(cached.events) >= info.length:
            return []
        return await self.store.read_range(info.id, len(cached.events), info.length)

    async def _take(self, info: ThreadInfo, new: list[StoredEvent]) -> Thread:
        """Return the thread, brought up to date. It leaves the cache, so that it has one user at a time."""
        cached = self._cache.pop(info.id)
        # Another process may have deleted the thread and begun a new one under its id.
        if cached and cached.events[0].time == info.created:
            new = [event for event in new if event.seq > len(cached.events)]
            follows = not new or new[0].seq == len(cached.events) + 1
            if follows and not (new and cached.format == 1) and not has_fork(new):
                extend(cached, new)
            if len(cached.events) == info.length and cached.events[-1].time == info.updated:
                return cached
        return replay(await self.store.read(info.id))
