"""Opening the threads of one store, and keeping the recent ones in memory."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from tasuki.engine.journal.cache import ThreadCache
from tasuki.engine.journal.replay import extend, has_fork, replay
from tasuki.engine.journal.tasks import BackgroundTasks
from tasuki.engine.journal.thread import Thread, new_id
from tasuki.engine.journal.writer import Journal
from tasuki.errors import StoreError, ThreadBusy, ThreadNotFound, UsageError
from tasuki.events import StoredEvent
from tasuki.stores import Claim, OnBusy, Store, ThreadInfo

LONGEST_THREAD_ID = 512

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05


def job_claim(thread_id: str, job: str) -> str:
    """Return the name that is claimed, like a thread's, by the process that runs a job. It has no events."""
    return f"{thread_id}/job/{job}"


class Journals:
    """Opens journals in one store. A thread that was used lately is not read or folded again."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.tasks = BackgroundTasks()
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
        journal.team = journal.team or (journal.claim.info.team if journal.claim.info else "")
        self._open[thread_id] = journal
        return journal.claim

    async def ensure_stored(self, journal: Journal) -> None:
        """Give a run that has no thread one, now that it must be found again."""
        async with journal.lock:
            if journal.id is not None:
                return
            if journal.keep_as and await self.store.info(journal.keep_as):
                journal.keep_as = None  # a run must never be written over another thread
            await self.claim(journal, journal.keep_as or new_id(), "queue")

    async def close(self, journal: Journal) -> None:
        if journal.claim is None or journal.id is None:
            return
        self._open.pop(journal.id, None)
        journal.on_event = None
        try:
            if journal.is_shared:
                with suppress(StoreError):  # the job that wrote through it is told
                    await journal.save()
            if journal.is_saved and journal.saved:
                self._cache.put(journal.id, journal.thread)
        finally:
            await journal.claim.release()

    @asynccontextmanager
    async def join(self, thread_id: str) -> AsyncIterator[Journal]:
        """Lend a journal for one write: that of a run on this event loop, if there is one, or else a new one.

        Record without awaiting, and then save.
        """
        pause = _FIRST_PAUSE
        while (journal := self._open_here(thread_id)) is None:
            try:
                journal = await self.open(thread_id, "reject")  # a queue could put it behind such a run
            except ThreadBusy:
                await asyncio.sleep(pause)
                pause = min(pause * 2, _LONGEST_PAUSE)
                continue
            try:
                yield journal
            finally:
                await self.close(journal)
            return
        journal.is_shared = True
        yield journal

    async def claim_if_free(self, name: str) -> Claim | None:
        with suppress(ThreadBusy):
            return await self.store.claim(name, "reject", _ignore)
        return None

    async def is_held(self, name: str) -> bool:
        claim = await self.claim_if_free(name)
        if claim:
            await claim.release()
        return claim is None

    async def runs_a_job(self, thread_id: str, names: Iterable[str]) -> bool:
        """Return True if some process is at work on one of the thread's jobs."""
        return any([await self.is_held(job_claim(thread_id, name)) for name in names])

    async def wait_until_free(self, name: str, on_busy: OnBusy = "queue") -> None:
        claim = await self.store.claim(name, on_busy, _ignore)
        await claim.release()

    async def delete(self, journal: Journal) -> None:
        """Erase a claimed thread, from memory too."""
        assert journal.claim is not None
        await journal.claim.delete()
        self._cache.pop(str(journal.id))
        self.tasks.clear_timer(str(journal.id))

    @asynccontextmanager
    async def read(self, thread_id: str) -> AsyncIterator[Thread]:
        """Lend a thread without claiming it. Do not await while you have it: a run may be writing to it."""
        thread = self._thread_here(thread_id) or await self._load(thread_id)
        try:
            yield thread
        finally:
            if thread.events and thread is not self._thread_here(thread_id):
                self._cache.put(thread_id, thread)

    def is_open_here(self, thread_id: str) -> bool:
        return self._open_here(thread_id) is not None

    def _thread_here(self, thread_id: str) -> Thread | None:
        journal = self._open_here(thread_id)
        return journal.thread if journal else None

    def _open_here(self, thread_id: str) -> Journal | None:
        """Return the thread's journal if a task on this event loop has it open."""
        journal = self._open.get(thread_id)
        if journal is None or journal.task is None or not journal.saved:
            return None
        return journal if journal.task.get_loop() is asyncio.get_running_loop() else None

    async def _load(self, thread_id: str, retries: int = 2) -> Thread:
        """Return the thread as the store has it, or as a run that began meanwhile has it."""
        info = await self.store.info(thread_id)
        if info is None:
            raise ThreadNotFound(thread_id)
        new = await self._events_not_cached(info)
        if running := self._thread_here(thread_id):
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


def _ignore() -> None:
    """Nothing is done under a claim that is only a probe, so there is nothing to interrupt."""
