"""A worker's hold on one job, which the store checks at the moments that matter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from tasuki.cluster.inbox import Inbox
from tasuki.cluster.notifications import Publisher, Saved, address
from tasuki.errors import RunCancelled
from tasuki.events import StoredEvent
from tasuki.stores import Claim, LogEntry, OnBusy, Store, ThreadInfo
from tasuki.stores.base import lost_claim


class Reassigned(RunCancelled):
    """The job has ended, or has passed to another worker."""


@dataclass
class JobLease:
    """Once it is `abandoned` its run writes nothing more, so the next worker finds it as after a crash."""

    job: str
    worker: int
    abandoned: bool = False


current_lease: ContextVar[JobLease] = ContextVar("current_shift")


class ShiftStore(Store):
    """A store whose claims are for the current shift.

    A job is checked again once its thread is claimed. So a cancel, a deletion or a takeover comes either
    before, and the job does not start, or after, and finds a run that it can stop.
    """

    def __init__(self, store: Store, inbox: Inbox, publisher: Publisher) -> None:
        self._store, self._inbox, self._publisher = store, inbox, publisher

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        shift = current_lease.get()
        claim = await self._store.claim(thread, "queue", on_interrupt)  # the server has applied `on_busy`
        try:
            assignment = await self._inbox.assignment(shift.job, shift.worker)
            if assignment is None or assignment.withdrawn:
                raise Reassigned
        except BaseException:
            await claim.release()
            raise
        return _ShiftClaim(claim, shift, self._publisher)

    async def interrupt(self, thread: str) -> bool:
        return await self._store.interrupt(thread)

    async def read(self, thread: str, after: int = 0) -> list[StoredEvent]:
        return await self._store.read(thread, after)

    async def info(self, thread: str) -> ThreadInfo | None:
        return await self._store.info(thread)

    async def threads(self, **filters: Any) -> list[ThreadInfo]:
        return await self._store.threads(**filters)

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        return await self._store.append_log(name, entries)

    async def read_log(self, name: str, after: int = 0, limit: int | None = None) -> list[LogEntry]:
        return await self._store.read_log(name, after, limit)

    async def trim_log(self, name: str, through: int) -> None:
        await self._store.trim_log(name, through)

    async def aclose(self) -> None:
        await self._store.aclose()


class _ShiftClaim(Claim):
    def __init__(self, claim: Claim, shift: JobLease, publisher: Publisher) -> None:
        self.info, self._claim, self._shift, self._publisher = claim.info, claim, shift, publisher

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        if self._shift.abandoned:
            raise lost_claim(info.id)
        await self._claim.append(events, info, durable=durable)
        if info.status == "running":  # of its end, the job's own note tells
            self._publisher.send(Saved(address(info.id), info.length))

    async def delete(self) -> None:
        await self._claim.delete()

    async def release(self) -> None:
        await self._claim.release()
