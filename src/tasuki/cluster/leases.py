"""A worker's hold on one job, which the store checks when the job's thread is claimed and written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from tasuki.cluster.inbox import Inbox
from tasuki.cluster.notifications import Publisher, Saved, address
from tasuki.errors import RunCancelled
from tasuki.events import StoredEvent, ToolStarted
from tasuki.stores import Claim, OnBusy, Store, ThreadInfo
from tasuki.stores.base import lost_claim
from tasuki.stores.wrapper import StoreWrapper


class Reassigned(RunCancelled):
    """The job has ended, or has passed to another worker."""


@dataclass
class JobLease:
    """Once it is `abandoned` its run writes nothing more, so the next worker finds it as after a crash."""

    job: str
    worker: int
    abandoned: bool = False
    is_stoppable: bool = False


current_lease: ContextVar[JobLease] = ContextVar("current_lease")


class LeasedStore(StoreWrapper):
    """A store whose claims belong to the current job.

    A job is checked again once its thread is claimed. So a cancel, a deletion or a takeover comes either
    before, and the job does not start, or after, and finds a run that it can stop.
    """

    def __init__(self, store: Store, inbox: Inbox, publisher: Publisher) -> None:
        super().__init__(store)
        self._inbox = inbox
        self._publisher = publisher

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        lease = current_lease.get()
        claim = await super().claim(thread, "queue", on_interrupt)  # The server has applied `on_busy`.
        try:
            assignment = await self._inbox.assign(lease.job, lease.worker)
            if assignment is None or assignment.cancelled or assignment.worker != lease.worker:
                raise Reassigned
        except BaseException:
            await claim.release()
            raise
        return _LeasedClaim(claim, lease, self._inbox, self._publisher, on_interrupt)


class _LeasedClaim(Claim):
    def __init__(
        self,
        claim: Claim,
        lease: JobLease,
        inbox: Inbox,
        publisher: Publisher,
        on_interrupt: Callable[[], None],
    ) -> None:
        self.info = claim.info
        self._claim = claim
        self._lease = lease
        self._inbox = inbox
        self._on_interrupt = on_interrupt
        self._publisher = publisher

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        if self._lease.abandoned:
            raise lost_claim(info.id)
        await self._claim.append(events, info, durable=durable)
        if info.status == "running":  # The last write is announced with the job's end.
            self._publisher.send(Saved(thread=address(info.id), length=info.length))
        if self._lease.is_stoppable and any(type(event) is ToolStarted for event in events):
            await self._stop_if_cancelled()

    async def _stop_if_cancelled(self) -> None:
        """Look before each effect, because an interrupt reaches this process only with its next heartbeat."""
        assignment = await self._inbox.assign(self._lease.job, self._lease.worker)
        if assignment is None or assignment.cancelled:
            self._on_interrupt()
            raise RunCancelled("The run was stopped, because its client left.")

    async def delete(self) -> None:
        await self._claim.delete()

    async def release(self) -> None:
        await self._claim.release()
