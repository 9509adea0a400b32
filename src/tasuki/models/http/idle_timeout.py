"""Timing out calls that have heard nothing for too long.

aiohttp's read timeout sets a timer for every chunk, and does not cover a send that is stuck. Even one timer
for each call is a sixteenth of that call's CPU, so here all the calls of a pool share one.
"""

from __future__ import annotations

import asyncio
from contextvars import Context
from math import inf
from time import monotonic
from typing import Self

_GRACE = 0.02  # it also lets calls that expire together be found in one pass


class Silence:
    """Raises `TimeoutError` in its task unless it hears something every `seconds`."""

    __slots__ = ("_cancels", "_expired", "_seconds", "_task", "_watch", "deadline")

    def __init__(self, watch: Watch, seconds: float) -> None:
        task = asyncio.current_task(watch.loop)
        assert task is not None
        self._watch, self._seconds, self._task = watch, seconds, task
        self._cancels, self._expired = task.cancelling(), False
        self.deadline = monotonic() + seconds

    def __enter__(self) -> Self:
        self._watch.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._watch.calls.discard(self)
        # As in `asyncio.timeout`, a cancel that also came from elsewhere stays a cancel.
        if self._expired and self._task.uncancel() <= self._cancels and kind is asyncio.CancelledError:
            raise TimeoutError

    def heard(self) -> None:
        self.deadline = monotonic() + self._seconds

    def expire(self) -> None:
        self._expired = True
        self._task.cancel()


class Watch:
    """One timer, set for the earliest deadline among the calls in flight."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.calls: set[Silence] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._due = inf

    def add(self, call: Silence) -> None:
        self.calls.add(call)
        if call.deadline < self._due:
            self._wake_at(call.deadline)

    def clear(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._due = None, inf

    def _wake_at(self, due: float) -> None:
        self.clear()
        pause = due - monotonic()
        # It outlives the call that set it, and must not keep that call's context alive.
        self._timer, self._due = self.loop.call_later(pause, self._check, context=Context()), due

    def _check(self) -> None:
        """Give a verdict only after a pause: if the loop was blocked, what came meanwhile is still unread."""
        self._timer = self.loop.call_later(_GRACE, self._expire, monotonic())

    def _expire(self, checked: float) -> None:
        self.clear()
        for call in [call for call in self.calls if call.deadline <= checked]:
            self.calls.remove(call)
            call.expire()
        if self.calls:
            self._wake_at(min(call.deadline for call in self.calls))
