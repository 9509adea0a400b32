"""What conversations and the inbox need of a team, whether the studio has it open or a server runs it."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import Generic, Protocol, TypeVar

from tasuki import Threads
from tasuki.events import END, START, Status
from tasuki.server import Feed, Turns
from tasuki.server.errors import stopping
from tasuki.stores import ThreadInfo
from tasuki.studio.drawing import picture_of_team
from tasuki.studio.picture import Picture

T = TypeVar("T")

_JOB_START_SECONDS = 2.0


class Desk(Protocol):
    @property
    def picture(self) -> Picture: ...

    def turns(self) -> Turns: ...

    def threads(self) -> Threads: ...

    async def is_busy(self, thread: str) -> bool: ...

    def live_feed(self, thread: str) -> Feed | None: ...


class ServedDesk:
    """A server's team. Its turns run as any others do, with the server's deps, quotas and workers."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns

    @cached_property
    def picture(self) -> Picture:
        return picture_of_team(self._turns.team)

    def turns(self) -> Turns:
        if self._turns.draining:
            raise stopping()
        return self._turns

    def threads(self) -> Threads:
        return self._turns.team.threads

    async def is_busy(self, thread: str) -> bool:
        return await self._turns.is_busy(thread)

    def live_feed(self, thread: str) -> Feed | None:
        return self._turns.live_feed(thread)


def members_of(picture: Picture) -> list[str]:
    return [box.name for box in picture.boxes.values() if box.kind not in ("trigger", "end")]


async def standing(threads: Threads, info: ThreadInfo) -> Status:
    """Return a thread's status, in which its jobs count: its last run can be done while they are not."""
    if info.status != "done":
        return info.status
    if info.pending:
        return "paused"
    if await has_cut_off_jobs(threads, info):
        return "crashed"
    return "running" if info.jobs else "done"


async def has_cut_off_jobs(threads: Threads, info: ThreadInfo) -> bool:
    """Looking takes a free job's claim for a moment, so one that may be about to start is left alone."""
    if not info.jobs or time.time() < info.updated + _JOB_START_SECONDS:
        return False
    return not await threads.journals.runs_a_job(info.id, info.jobs)


def other_team(info: ThreadInfo, members: list[str]) -> str:
    """Return a member of the team that last ran the thread, if `members` lacks it. A store has no more."""
    names = [info.team] if info.status == "held" else [info.team, info.agent]  # anyone can be given a thread
    return next((name for name in names if name not in ("", START, END, *members)), "")


class ThreadCache(Generic[T]):
    """Keeps what was worked out from each thread's events, until that thread changes or is not asked for."""

    def __init__(self, work_out: Callable[[Threads, ThreadInfo], Awaitable[T]]) -> None:
        self._work_out = work_out
        self._known: dict[tuple[str, int, float], T] = {}

    async def of(self, threads: Threads, infos: Iterable[ThreadInfo]) -> list[T]:
        found = {}
        for info in infos:
            key = (info.id, info.length, info.updated)
            found[key] = self._known[key] if key in self._known else await self._work_out(threads, info)
        self._known = found
        return [*found.values()]
