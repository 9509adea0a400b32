"""Looking after the threads that other processes, or this one before a restart, have left waiting."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import time

from tasuki.engine.journal.journals import Journals, job_claim
from tasuki.errors import StoreError
from tasuki.stores import ThreadInfo

log = logging.getLogger("tasuki")

_SECONDS_BETWEEN_POLLS = 1.0
_SECONDS_BETWEEN_CHECKS = 5.0  # of a thread whose work was alive, or that has just been woken
_SECONDS_AFTER_FAILURE = 60.0
_MOST_AT_ONCE = 100


class Watcher:
    """Polls the store's index for the threads of the team whose entry is `team`, and calls `wake` on them."""

    def __init__(self, journals: Journals, team: str, wake: Callable[[ThreadInfo], Awaitable[None]]) -> None:
        self._journals = journals
        self._team = team
        self._wake = wake
        self._slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._waking: set[str] = set()
        # When to check each thread again, unless its deadline is no longer the one that had passed.
        self._checked: dict[str, tuple[float, float | None]] = {}

    async def run(self) -> None:
        while True:
            try:
                await self._poll()
            except StoreError as error:
                log.warning("The store could not be checked for deadlines: %s", error)
            await asyncio.sleep(_SECONDS_BETWEEN_POLLS)

    async def _poll(self) -> None:
        due = [info for info in await self._journals.store.due(time()) if info.team == self._team]
        self._checked = {info.id: self._checked[info.id] for info in due if info.id in self._checked}
        for info in due:
            if info.id not in self._waking and self._is_time_to_check(info):
                await self._slots.acquire()
                self._waking.add(info.id)
                self._journals.tasks.spawn(self._check(info))

    def _is_time_to_check(self, info: ThreadInfo) -> bool:
        again, passed = self._checked.get(info.id, (0.0, None))
        return time() >= again or _passed_deadline(info) != passed

    async def _check(self, info: ThreadInfo) -> None:
        pause = _SECONDS_AFTER_FAILURE
        passed = _passed_deadline(info)
        try:
            if passed is not None or await self._has_dead_work(info):
                await self._wake(info)
            pause = _SECONDS_BETWEEN_CHECKS
        except StoreError:  # the fault is not the thread's, and may be over soon
            pause = _SECONDS_BETWEEN_CHECKS
            raise
        finally:
            self._checked[info.id] = (time() + pause, passed)
            self._waking.discard(info.id)
            self._slots.release()

    async def _has_dead_work(self, info: ThreadInfo) -> bool:
        if info.is_unattended and info.status == "crashed":
            return True
        for job in info.jobs:
            if not await self._journals.is_held(job_claim(info.id, job)):
                return True
        return False


def _passed_deadline(info: ThreadInfo) -> float | None:
    return info.deadline if info.deadline is not None and info.deadline <= time() else None
