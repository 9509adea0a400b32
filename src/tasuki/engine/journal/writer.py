"""Writing one thread's events to its store."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, Token
from time import time
from typing import Any

from msgspec.structs import force_setattr

from tasuki import events as ev
from tasuki._utils.blocking import is_blocking
from tasuki.engine.journal.fold import apply
from tasuki.engine.journal.thread import Thread
from tasuki.engine.journal.waiting import active_jobs, all_pending, next_deadline
from tasuki.errors import RunCancelled, StoreError
from tasuki.stores import Claim, ThreadInfo

_Effect = tuple["Journal", asyncio.Task[Any] | None]
_running_effect: ContextVar[_Effect | None] = ContextVar("tasuki_running_effect", default=None)


class Journal:
    """A thread that one task has the right to write.

    Events are applied to `thread` at once, and saved at each point where losing them would matter.

    Attributes:
        claim: The right to write, or None if the thread is not stored.
        keep_as: The id that it gets if it has none and must be stored.
        saved: How many events have been given to the store.
        team: The entry of the team that runs the thread.
        must_sync: The next save must survive a power cut.
        on_saved: Called with the number of events that the store has, after each save.
        on_event: Called with each event given to `record`, and whether its text is to be held back.
        is_shared: A background job has written through it.
        expects_mail: Messages may have been sent to the run before it got its claim.
        failure: The failed write after which nothing more is written.
    """

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self.id: str | None = None
        self.claim: Claim | None = None
        self.keep_as: str | None = None
        self.task: asyncio.Task[Any] | None = None
        self.saved = 0
        self.team = ""
        self.must_sync = False
        self.on_saved: Callable[[int], None] | None = None
        self.on_event: Callable[[ev.StoredEvent, bool], None] | None = None
        self.is_shared = False
        self.expects_mail = False
        self.opened_at = time()
        self._interrupted = False
        self._on_interrupt: Callable[[], None] | None = None
        self.failure: StoreError | None = None
        self._lock: asyncio.Lock | None = None

    @property
    def is_saved(self) -> bool:
        return self.failure is None and self.saved == len(self.thread.events)

    @property
    def is_interrupted(self) -> bool:
        return self._interrupted

    @property
    def is_signalled(self) -> bool:
        """Whether someone has sent a message into the run."""
        # A claim of a user's own store need not have the attribute.
        return self.expects_mail or (self.claim is not None and getattr(self.claim, "is_signalled", False))

    @property
    def lock(self) -> asyncio.Lock:
        self._lock = self._lock or asyncio.Lock()
        return self._lock

    def record(self, event: ev.StoredEvent, *, holds_text: bool = False) -> None:
        """Add an event that comes from outside the run, as a job's does. Steps use their cursor."""
        force_setattr(event, "seq", len(self.thread.events) + 1)
        force_setattr(event, "time", time())
        apply(self.thread, event)
        if self.on_event:
            self.on_event(event, holds_text)

    def begin_work(self) -> None:
        """Called just before a tool or a model is. Whoever starts a job waits for that."""

    async def save(self) -> None:
        """Write what is new. Parallel calls share one write; after a failure, nothing more is written."""
        if self.claim is None:
            return
        async with self.lock:
            if self.failure:
                raise self.failure
            if self.saved < len(self.thread.events):
                await self._append(self.claim)

    async def sync(self) -> None:
        """Write what is new, so that it survives a power cut."""
        self.must_sync = True
        await self.save()

    async def _append(self, claim: Claim) -> None:
        events = self.thread.events[self.saved :]
        durable = self.must_sync
        self.must_sync = False
        self.saved += len(events)
        try:
            await claim.append(events, self._info(), durable=durable)
        except StoreError as error:
            self.failure = error
            raise
        if self.on_saved:
            self.on_saved(self.saved)

    def enter_effect(self) -> Token[_Effect | None] | None:
        """Mark the task as running a tool, so that claiming the same thread raises instead of deadlocking."""
        return _running_effect.set((self, asyncio.current_task())) if self.claim else None

    @staticmethod
    def leave_effect(token: Token[_Effect | None] | None) -> None:
        if token:
            with suppress(ValueError):  # an abandoned run is collected in some other context
                _running_effect.reset(token)

    def waits_for(self, task: asyncio.Task[Any] | None) -> bool:
        """Return True if this run waits for `task`.

        One that a tool merely started may queue like any other.
        """
        journal, tool = _running_effect.get() or (None, None)
        if journal is not self or task is None or tool is None:
            return task is self.task
        return task is tool or task.get_loop() is not tool.get_loop() or is_blocking(task)

    def interrupt(self) -> None:
        self._interrupted = True
        if self._on_interrupt:
            self._on_interrupt()

    def check_interrupt(self) -> None:
        """Raise if the run was interrupted. That also cancels its task, but a tool may have swallowed it."""
        if self._interrupted:
            raise RunCancelled(f"The run on thread {self.id!r} was cancelled, or interrupted by a message.")

    def when_interrupted(self, callback: Callable[[], None] | None) -> None:
        """Set the callback for an interrupt, which may have come while the thread was being read."""
        self._on_interrupt = callback
        if self._interrupted:
            self.interrupt()

    def _info(self) -> ThreadInfo:
        thread = self.thread
        pending = len(all_pending(thread)) if thread.jobs or thread.status != "running" else 0
        return ThreadInfo(
            id=str(self.id),
            status=_listed_status(thread),
            agent=thread.holder or thread.root.agent,
            title=thread.title,
            metadata=thread.metadata,
            length=len(thread.events),
            created=thread.events[0].time,
            updated=thread.events[-1].time,
            team=self.team,
            pending=pending,
            deadline=next_deadline(thread),
            jobs=tuple(job.name for job in active_jobs(thread)) if thread.jobs else (),
            is_unattended=thread.run.is_unattended and thread.status == "running",
        )


def _listed_status(thread: Thread) -> ev.Status:
    """Keep a thread in the inbox of whoever it waits for, however its last run ended."""
    if thread.status == "running":
        return "running"
    if thread.holder:
        return "held"
    return "paused" if any(job.thread.pending() for job in thread.open_jobs()) else thread.status
