"""A worker's side of the inbox: taking turns while it has room, and passing them on when it stops."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from tasuki.cluster.inbox import TO_WORKERS, Assignment, Inbox
from tasuki.cluster.leases import TurnLease
from tasuki.cluster.listener import Listener
from tasuki.errors import StoreError

log = logging.getLogger("tasuki")

_POLL_SECONDS = 0.25  # A notification can be lost, and a turn that a server ends sends none.
_GATHER_SECONDS = 0.01
_MOST_AT_ONCE = 32  # So that a burst is shared among the workers.

Work = Callable[[TurnLease, Assignment], Coroutine[Any, Any, None]]


class Queue:
    """Runs `work` as a task for each turn that it takes. It belongs to one event loop."""

    def __init__(self, inbox: Inbox, worker: int, concurrency: int, work: Work) -> None:
        self._inbox = inbox
        self._worker = worker
        self._concurrency = concurrency
        self._work = work
        self._leases: dict[asyncio.Task[None], TurnLease] = {}
        self._may_have_work = asyncio.Event()
        self._is_open = True
        self._loop = asyncio.get_running_loop()
        self._listener = Listener(inbox.server, TO_WORKERS, self._on_notification)
        self._taking = asyncio.create_task(self._keep_taking())

    async def finish(self) -> None:
        """Take no more turns, and wait for those under way."""
        self._is_open = False
        self._may_have_work.set()
        await asyncio.wait([self._taking])
        if self._leases:
            await asyncio.wait(self._leases)

    async def aclose(self) -> None:
        """Leave the turns under way as a crash would, for other workers to go on with."""
        self._taking.cancel()
        for task, lease in self._leases.items():
            lease.abandoned = True
            task.cancel()
        await asyncio.gather(self._taking, *self._leases, return_exceptions=True)
        await asyncio.to_thread(self._listener.close)

    async def _keep_taking(self) -> None:
        while self._is_open:
            self._may_have_work.clear()
            with suppress(StoreError):  # The listener and the upkeep report a database that is away.
                await self._take()
            await asyncio.sleep(_GATHER_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._may_have_work.wait()

    async def _take(self) -> None:
        # A steering message that waits takes no place, or those could keep out the very turns they wait for.
        busy = sum(lease.is_first for lease in self._leases.values())
        most = min(self._concurrency - busy, _MOST_AT_ONCE)
        if most <= 0:
            return
        running = [lease.turn_id for lease in self._leases.values()]
        assignments = await self._inbox.dequeue(self._worker, most, running)
        for assignment in assignments:
            self._start(assignment)
        if len(assignments) == most:
            self._may_have_work.set()

    def _start(self, assignment: Assignment) -> None:
        lease = TurnLease(assignment.id, self._worker, is_first=assignment.standing.is_first)
        task = asyncio.create_task(self._work(lease, assignment))
        task.add_done_callback(self._forget)
        self._leases[task] = lease
        self._inbox.pool.runs_in_flight = len(self._leases)

    def _forget(self, task: asyncio.Task[None]) -> None:
        del self._leases[task]
        self._inbox.pool.runs_in_flight = len(self._leases)
        self._may_have_work.set()  # Its thread may have another turn.
        if not task.cancelled() and task.exception():
            log.error("A turn failed in its worker, and will be tried again", exc_info=task.exception())

    def _on_notification(self, _: str) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._may_have_work.set)
