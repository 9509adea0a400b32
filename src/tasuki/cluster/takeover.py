"""Finds workers that died, froze or lost the database, and queues their jobs again."""

from __future__ import annotations

import asyncio
import logging
import time

from tasuki.cluster.heartbeat import Heartbeat
from tasuki.cluster.inbox import Inbox
from tasuki.cluster.queue import Queue

log = logging.getLogger("tasuki")

_GRACE_SECONDS = 2.0  # After the database comes back, for the other workers to reach it too.
_FULL_CHECK_SECONDS = 10.0


class Takeover:
    """Listing DBOS's running workflows is slow, so that is done when a lease has ended, and now and then."""

    def __init__(self, inbox: Inbox, queue: Queue, heartbeat: Heartbeat) -> None:
        self._inbox = inbox
        self._queue = queue
        self._heartbeat = heartbeat
        self._alive: set[int] = set()
        self._next_full_check = 0.0

    async def check(self) -> None:
        if self._heartbeat.age < _GRACE_SECONDS:
            self._next_full_check = 0.0
            return
        alive = await self._inbox.live_leases()
        if self._alive - alive or time.monotonic() >= self._next_full_check:
            # After a takeover the next round looks again, in case a job was missed.
            pause = 0 if await self._take_over_lost_workers() else _FULL_CHECK_SECONDS
            self._next_full_check = time.monotonic() + pause
        self._alive = alive

    async def _take_over_lost_workers(self) -> bool:
        busy = await asyncio.to_thread(self._queue.busy_workers)
        lost = busy - await self._inbox.live_leases()
        if lost:
            log.warning("Taking over the runs of %d lost worker(s).", len(lost))
            await asyncio.to_thread(self._queue.take_over, lost)
        return bool(lost)
