"""A worker's hold on one turn, which the store checks when the turn's thread is claimed and written."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from tasuki.cluster.inbox import Inbox, Standing
from tasuki.cluster.notifications import Publisher, Saved, address
from tasuki.errors import RunCancelled
from tasuki.events import StoredEvent, ToolStarted
from tasuki.stores import Claim, OnBusy, Store, ThreadInfo
from tasuki.stores.base import lost_claim
from tasuki.stores.thread_locks import busy
from tasuki.stores.wrapper import ClaimWrapper, StoreWrapper

_POLL_SECONDS = 0.05


class Reassigned(RunCancelled):
    """The turn has been cancelled, has ended, or has passed to another worker."""


@dataclass
class TurnLease:
    """The right to run one turn.

    Attributes:
        is_first: No earlier turn of its thread is left. Until then it can only offer its message to the run.
        is_offered: It has done so.
        task: The task that runs the turn. Background work inherits the lease's variable, but not the lease.
        abandoned: Its run writes nothing more, so the next worker finds it as after a crash.
    """

    turn_id: str
    worker: int
    is_first: bool
    thread: str = ""
    task: asyncio.Task[object] | None = None
    is_offered: bool = False
    is_stoppable: bool = False
    abandoned: bool = False


current_lease: ContextVar[TurnLease | None] = ContextVar("current_lease", default=None)


class LeasedStore(StoreWrapper):
    """A worker's store. It tells servers of each write, and ties a turn's claim on its thread to its lease.

    A turn is checked again once its thread is claimed. So a cancel, a deletion or a takeover comes either
    before, and the turn does not start, or after, and finds a run that it can stop.
    """

    def __init__(self, store: Store, inbox: Inbox, publisher: Publisher) -> None:
        super().__init__(store)
        self._inbox = inbox
        self._publisher = publisher

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        lease = current_lease.get()
        if lease is None or lease.thread != thread or lease.task is not asyncio.current_task():
            return _AnnouncedClaim(await super().claim(thread, on_busy, on_interrupt), self._publisher)
        if not lease.is_first and on_busy == "reject":
            raise busy(thread)
        while not lease.is_first:
            await asyncio.sleep(_POLL_SECONDS)
            lease.is_first = (await self._check(lease)).is_first
        claim = await super().claim(thread, on_busy, on_interrupt)
        try:
            await self._check(lease)
        except BaseException:
            await claim.release()
            raise
        return _LeasedClaim(claim, lease, self._inbox, self._publisher, on_interrupt)

    async def signal(self, thread: str) -> None:
        await super().signal(thread)
        lease = current_lease.get()
        if lease and lease.thread == thread and not lease.is_offered:  # A signal follows its message.
            await self._inbox.mark_offered(lease.turn_id)
            lease.is_offered = True

    async def _check(self, lease: TurnLease) -> Standing:
        standing = await self._inbox.standing(lease.turn_id, lease.worker)
        if standing is None or standing.is_cancelled:
            raise Reassigned
        return standing


class _AnnouncedClaim(ClaimWrapper):
    """The claim of work that is no turn: a background job's write, a follow-up run or a deadline."""

    def __init__(self, claim: Claim, publisher: Publisher) -> None:
        super().__init__(claim)
        self._publisher = publisher

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        await super().append(events, info, durable=durable)
        self._publisher.send(Saved(thread=address(info.id), length=info.length))


class _LeasedClaim(ClaimWrapper):
    def __init__(
        self,
        claim: Claim,
        lease: TurnLease,
        inbox: Inbox,
        publisher: Publisher,
        on_interrupt: Callable[[], None],
    ) -> None:
        super().__init__(claim)
        self._lease = lease
        self._inbox = inbox
        self._on_interrupt = on_interrupt
        self._publisher = publisher

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        if self._lease.abandoned:
            raise lost_claim(info.id)
        await super().append(events, info, durable=durable)
        if info.status == "running":  # The last write is announced with the turn's end.
            self._publisher.send(Saved(thread=address(info.id), length=info.length))
        if self._lease.is_stoppable and any(type(event) is ToolStarted for event in events):
            await self._stop_if_cancelled()

    async def _stop_if_cancelled(self) -> None:
        """Look before each effect, because an interrupt reaches this process only with its next heartbeat."""
        standing = await self._inbox.standing(self._lease.turn_id, self._lease.worker)
        if standing is None or standing.is_cancelled:
            self._on_interrupt()
            raise RunCancelled("The run was stopped, because its client left.")
