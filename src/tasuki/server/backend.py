"""The parts of a server that all its requests share."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import HTTPConnection

from tasuki.server.quota import Quota, RunRate
from tasuki.server.turns import Turns
from tasuki.team import Team

log = logging.getLogger("tasuki")

_LAST_EVENTS_SECONDS = 2.0


@dataclass(kw_only=True)
class Backend:
    team: Team[Any, Any, Any]
    turns: Turns
    readers: Quota
    drain_seconds: float
    chat_hold: int
    run_rate: RunRate = field(default_factory=RunRate)
    _tasks: set[asyncio.Task[None]] = field(default_factory=set)

    @property
    def grace_seconds(self) -> float:
        """How long streams outlive the signal to stop: a drain, and time to say how their runs ended."""
        return self.drain_seconds + _LAST_EVENTS_SECONDS

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run work that must outlive its request."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    async def drain(self) -> None:
        """Take no more turns, and let those in flight finish."""
        self.turns.draining = True
        await self.turns.drain(self.drain_seconds)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and task.exception():
            log.error("The server's background work failed", exc_info=task.exception())


def backend_of(request: HTTPConnection) -> Backend:
    backend: Backend = request.app.state.backend
    return backend
