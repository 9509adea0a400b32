"""The interface of a store. Each one passes the same conformance tests."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from tasuki.errors import StoreError
from tasuki.events import Status, StoredEvent

OnBusy = Literal["queue", "reject", "interrupt"]

SILENCE = 2.0
"""The seconds without a write after which background work is checked for signs of life."""


class ThreadInfo(Struct, frozen=True):
    """A summary of a thread, as listings show it.

    `length` counts its events, and `created` and `updated` are the times of the first and the last.
    `title` is the start of its first message. A thread that was left "running" by a process that died is
    reported as "crashed". `team` is the entry of the team that ran it last, and is empty in a fork or an
    import. A process resumes, unasked, only its own team's threads.

    `pending` counts the calls that wait for a person, and `deadline` is the time of the next one that they or
    a hold have. `jobs` names the background work that some process should be doing, and `is_unattended`
    says that a run is under way that no caller waits for.
    """

    id: str
    status: Status
    agent: str
    title: str
    metadata: dict[str, Any]
    length: int
    created: float
    updated: float
    team: str = ""
    pending: int = 0
    deadline: float | None = None
    jobs: tuple[str, ...] = ()
    is_unattended: bool = False

    @property
    def wake(self) -> float | None:
        """When a process should look at the thread: at its deadline, or if its work has fallen silent."""
        if not self.team:
            return None
        if not (self.jobs or self.is_unattended):
            return self.deadline
        return min(self.updated + SILENCE, math.inf if self.deadline is None else self.deadline)

    def has(self, metadata: Mapping[str, Any] | None) -> bool:
        """Return True if each key of `metadata` is equal in this thread's."""
        return not metadata or metadata.items() <= self.metadata.items()


class LogEntry(Struct, frozen=True):
    """An entry of a store's shared log. One that names a `thread` is erased with that thread.

    The store assigns `id` when the entry is appended.
    """

    data: bytes
    thread: str | None = None
    id: int = 0


class Claim(ABC):
    """The sole right to write one thread, across tasks, threads and processes."""

    info: ThreadInfo | None
    """The thread as it was when the claim was granted, or `None` if it has no events."""

    @property
    def is_signalled(self) -> bool:
        """Whether `Store.signal` has been called for the thread since the claim was granted."""
        return False

    @abstractmethod
    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        """Add `events` and set `info`, all or nothing, or raise `StoreError`. Calls never overlap.

        A write always survives the death of the process. A `durable` one, and all before it, also survive
        a power cut. A claim that has been lost can no longer append. Cancelling the call does not undo it.
        """

    @abstractmethod
    async def delete(self) -> None:
        """Erase the thread for good."""

    @abstractmethod
    async def release(self) -> None:
        """Give up the claim, after any write under way. It never raises, and completes even if cancelled."""


class Store(ABC):
    """Where journals live. One object serves any number of event loops and threads at once."""

    @abstractmethod
    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        """Become the thread's one writer. A dead holder never blocks this.

        If the thread is held, "queue" waits (in order of arrival, within a process), "reject" raises
        `ThreadBusy`, and "interrupt" asks the holder to stop and then waits. When someone so asks this
        holder, `on_interrupt` is called on the event loop that made the claim.
        """

    @abstractmethod
    async def interrupt(self, thread: str) -> bool:
        """Ask the thread's holder, in whatever process, to stop. Return False if nobody holds it."""

    async def signal(self, thread: str) -> None:  # noqa: B027 - optional for subclasses
        """Set `is_signalled` on the thread's claim, in whatever process. Without this, steering queues."""

    @abstractmethod
    async def read(self, thread: str, after: int = 0) -> list[StoredEvent]:
        """Return the events whose `seq` is above `after`. It needs no claim. An unknown thread has none."""

    async def read_range(self, thread: str, after: int, through: int) -> list[StoredEvent]:
        """Return the events whose `seq` is above `after` and at most `through`.

        Override this to read a page of a long thread without reading to its end.
        """
        return (await self.read(thread, after))[: max(through - max(after, 0), 0)]

    @abstractmethod
    async def info(self, thread: str) -> ThreadInfo | None:
        """Return the thread's summary, or `None` if there is no such thread."""

    @abstractmethod
    async def threads(
        self,
        *,
        status: Status | None = None,
        metadata: Mapping[str, Any] | None = None,
        before: float | None = None,
        limit: int | None = None,
    ) -> list[ThreadInfo]:
        """Return the threads that have `status` and `metadata`, and were updated `before`, newest first."""

    async def due(self, now: float) -> list[ThreadInfo]:
        """Return the threads whose `wake` has come. It is called every second, so index it if you can."""
        return [info for info in await self.threads() if info.wake is not None and info.wake <= now]

    @abstractmethod
    async def aclose(self) -> None:
        """Close connections and files. The store opens them again if it is used afterwards."""

    async def append_log(self, name: str, entries: Sequence[LogEntry]) -> list[LogEntry]:
        """Add entries to the log `name`, all or nothing, and return the stored ones with their ids.

        An entry that names a thread which does not exist is dropped, so a late write cannot bring back
        text from a deleted thread. A store that does not override the log methods drops every entry.
        """
        return []

    async def read_log(self, name: str, after: int = 0, limit: int | None = None) -> list[LogEntry]:
        """Return the entries whose id is above `after`, oldest first.

        Entries become visible in the order of their ids, so reading on from the last id misses none.
        Ids have gaps, and are never reused.
        """
        return []

    async def trim_log(self, name: str, through: int) -> None:  # noqa: B027 - optional for subclasses
        """Erase the entries of the log `name` whose id is at most `through`."""


def lost_claim(thread: str) -> StoreError:
    return StoreError(
        f"This run no longer holds the thread {thread!r}, so it cannot write. Resume the thread to go on."
    )
