"""A thread that this task holds the right to write, and the threads that a process keeps in memory."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, Token
from typing import Any

from tasuki._utils.blocking import is_blocking
from tasuki.engine.journal.thread import Thread
from tasuki.errors import RunCancelled, StoreError, ThreadBusy, UsageError
from tasuki.stores import Claim, OnBusy, Store, ThreadInfo

MOST_CACHED_THREADS = 256
LONGEST_THREAD_ID = 512

OnSaved = Callable[[str, int], None]
"""Told a thread's id, and how many of its events the store now has. Listeners hear them before that."""

_Work = tuple["Journal", asyncio.Task[Any] | None]
_work: ContextVar[_Work | None] = ContextVar("tasuki_work", default=None)


class Journal:
    """Events are applied at once, and written at each point where losing them would matter."""

    def __init__(self, thread_id: str | None, on_saved: OnSaved | None) -> None:
        self.id, self._on_saved = thread_id, on_saved
        self.thread: Thread
        self.claim: Claim | None = None
        self.saved = 0
        self.must_sync = False
        self._interrupted = False
        self._on_interrupt: Callable[[], None] | None = None
        self._failure: StoreError | None = None
        self._lock: asyncio.Lock | None = None

    @property
    def is_saved(self) -> bool:
        return self._failure is None and self.saved == len(self.thread.events)

    async def save(self) -> None:
        """Write what is new. Parallel calls share one write; after a failure, nothing more is written."""
        if self.claim is None:
            return
        self._lock = self._lock or asyncio.Lock()
        async with self._lock:
            if self._failure:
                raise self._failure
            if events := self.thread.events[self.saved :]:
                durable, self.must_sync = self.must_sync, False
                self.saved += len(events)
                try:
                    await self.claim.append(events, self._info(), durable=durable)
                except StoreError as error:
                    self._failure = error
                    raise
                if self._on_saved:
                    self._on_saved(str(self.id), self.saved)

    def mark_task(self) -> Token[_Work | None] | None:
        """Note that this task runs an effect that the thread waits for, so that it never waits in turn."""
        return _work.set((self, asyncio.current_task())) if self.claim else None

    @staticmethod
    def unmark_task(mark: Token[_Work | None] | None) -> None:
        if mark:
            with suppress(ValueError):  # an abandoned run is collected in some other context
                _work.reset(mark)

    async def delete(self) -> None:
        if self.claim:
            await self.claim.delete()

    def interrupt(self) -> None:
        self._interrupted = True
        if self._on_interrupt:
            self._on_interrupt()

    def check_interrupt(self) -> None:
        """An interrupt also cancels the run's task, but a tool may have swallowed that."""
        if self._interrupted:
            raise RunCancelled(f"The run on thread {self.id!r} was cancelled, or interrupted by a message.")

    def when_interrupted(self, callback: Callable[[], None] | None) -> None:
        """Set who hears of an interrupt, which may have come while the thread was being read."""
        self._on_interrupt = callback
        if self._interrupted:
            self.interrupt()

    def _info(self) -> ThreadInfo:
        thread, events = self.thread, self.thread.events
        agent = thread.holder or thread.root.agent
        # A message that a guardrail blocks must not take a thread out of its holder's inbox.
        status = "held" if thread.holder and thread.ended else thread.status
        return ThreadInfo(
            str(self.id),
            status,
            agent,
            thread.title,
            thread.metadata,
            len(events),
            events[0].time,
            events[-1].time,
        )


class Journals:
    """Opens journals in one store. A thread that was used lately is not read or folded again."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.on_saved: OnSaved | None = None
        self._cache: dict[str, Thread] = {}
        self._cache_lock = threading.Lock()
        self._holders: dict[str, _Work] = {}

    async def open(self, thread_id: str | None, on_busy: OnBusy = "queue", *, load: bool = True) -> Journal:
        """Claim a thread. With no id, the journal is never stored; without `load`, it starts empty."""
        journal = Journal(thread_id, self.on_saved)
        if thread_id is None:
            journal.thread = Thread()
            return journal
        claim = await self.claim(journal, thread_id, on_busy)
        try:
            journal.thread = await self._load(thread_id, claim.info if load else None)
        except BaseException:
            del self._holders[thread_id]
            await claim.release()
            raise
        journal.saved = len(journal.thread.events)
        return journal

    async def claim(self, journal: Journal, thread_id: str, on_busy: OnBusy) -> Claim:
        if not isinstance(thread_id, str) or not 0 < len(thread_id) <= LONGEST_THREAD_ID:
            raise UsageError(
                f"A thread's id must be text of 1 to {LONGEST_THREAD_ID} characters, such as result.thread."
            )
        task = asyncio.current_task()
        if (holder := self._holders.get(thread_id)) and _is_waited_for(task, holder):
            raise ThreadBusy(f"A run cannot wait for its own thread {thread_id!r}. In a tool, use ctx.run.")
        journal.id, journal.claim = thread_id, await self.store.claim(thread_id, on_busy, journal.interrupt)
        self._holders[thread_id] = journal, task
        return journal.claim

    async def close(self, journal: Journal) -> None:
        if journal.claim is None or journal.id is None:
            return
        self._holders.pop(journal.id, None)
        if journal.is_saved and journal.saved:
            with self._cache_lock:
                self._cache[journal.id] = journal.thread
                if len(self._cache) > MOST_CACHED_THREADS:
                    del self._cache[next(iter(self._cache))]
        await journal.claim.release()

    async def _load(self, thread_id: str, info: ThreadInfo | None) -> Thread:
        with self._cache_lock:
            cached = self._cache.pop(thread_id, None)
        if info is None:
            return Thread()
        # Another process may have deleted the thread and begun a new one under its id.
        if cached and cached.events[0].time == info.created and len(cached.events) <= info.length:
            if len(cached.events) < info.length:
                cached.extend(await self.store.read(thread_id, len(cached.events)))
            if cached.events[-1].time == info.updated:
                return cached
        return Thread(await self.store.read(thread_id))


def _is_waited_for(task: asyncio.Task[Any] | None, holder: _Work) -> bool:
    """Whether a thread's holder waits for `task`. One that a tool merely started may queue like any other."""
    journal, tool = _work.get() or (None, None)
    if journal is not holder[0] or task is None or tool is None:
        return task is holder[1]
    return task is tool or task.get_loop() is not tool.get_loop() or is_blocking(task)
