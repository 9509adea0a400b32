"""Timing out a call whose reply has stopped advancing.

`asyncio.timeout` sets and cancels a timer for each call, which is a thirtieth of the call's CPU. Here the
calls on an event loop share one.
"""

from __future__ import annotations

import asyncio
from contextvars import Context
from typing import Self
from weakref import WeakValueDictionary

_SHORTEST_WAIT = 0.01  # so that calls which expire close together are found in one pass


class IdleTimeout:
    """Raises `TimeoutError` from its block, once `seconds` pass with no `restart`."""

    def __init__(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task(loop)
        assert task is not None
        self.due = loop.time() + seconds
        self._loop = loop
        self._seconds = seconds
        self._task = task
        self._earlier_cancels = task.cancelling()
        self._has_expired = False
        self._timer = _timers.get((id(loop), seconds)) or _SharedTimer(loop, seconds)

    def __enter__(self) -> Self:
        self._timer.timeouts.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._timer.timeouts.discard(self)
        if not self._has_expired:
            return
        # As in `asyncio.timeout`, a cancel that also came from elsewhere stays a cancel.
        if self._task.uncancel() <= self._earlier_cancels and kind is asyncio.CancelledError:
            raise TimeoutError

    def restart(self) -> None:
        self.due = self._loop.time() + self._seconds

    def expire(self) -> None:
        self._has_expired = True
        self._task.cancel()


class _SharedTimer:
    """Serves timeouts of one length, so a new one is never due before the timer is."""

    def __init__(self, loop: asyncio.AbstractEventLoop, seconds: float) -> None:
        self.timeouts: set[IdleTimeout] = set()
        self._loop = loop
        self._seconds = seconds
        self._check_at(loop.time() + seconds)
        _timers[id(loop), seconds] = self

    def _check_at(self, when: float) -> None:
        # It outlives the call that set it, and must not keep that call's context alive.
        self._loop.call_at(when, self._check, context=Context())

    def _check(self) -> None:
        now = self._loop.time()
        for timeout in [timeout for timeout in self.timeouts if timeout.due <= now]:
            self.timeouts.remove(timeout)
            timeout.expire()
        if self.timeouts:
            earliest = min(timeout.due for timeout in self.timeouts)
            self._check_at(max(earliest, now + _SHORTEST_WAIT))
        else:
            del _timers[id(self._loop), self._seconds]


# By loop and length. Only its loop keeps a timer alive, so a loop that is closed or dropped leaves nothing.
_timers: WeakValueDictionary[tuple[int, float], _SharedTimer] = WeakValueDictionary()
