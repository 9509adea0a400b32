"""Limits on how much may be under way at once, and on how often a caller may start a run."""

from __future__ import annotations

import math
from collections import Counter, OrderedDict, deque
from time import monotonic

from tasuki.server.errors import HTTPError

_MINUTE = 60.0


class Quota:
    """Counts things in all and for each owner.

    `code` and `noun` are for its errors, such as "too_many_runs" and "runs in flight".
    """

    def __init__(self, code: str, noun: str, limit: int, limit_per_owner: int) -> None:
        self._code = code
        self._noun = noun
        self._limit = limit
        self._limit_per_owner = limit_per_owner
        self._total = 0
        self._by_owner: Counter[str | None] = Counter()

    def acquire(self, owner: str | None, own_limit: int | None = None) -> None:
        """Count one more, or raise. `own_limit` replaces the limit for each owner."""
        if self._total >= self._limit:
            raise HTTPError(429, self._code, f"The server has {self._limit} {self._noun}, its limit.")
        limit = self._limit_per_owner if own_limit is None else own_limit
        if owner and self._by_owner[owner] >= limit:
            raise HTTPError(429, self._code, f"You have {limit} {self._noun}, the limit for one owner.")
        self._total += 1
        self._by_owner[owner] += 1

    def release(self, owner: str | None) -> None:
        self._total -= 1
        self._by_owner[owner] -= 1
        if not self._by_owner[owner]:
            del self._by_owner[owner]


class RunRate:
    """Counts each caller's runs in the last minute. Their limit can differ from one request to the next."""

    def __init__(self) -> None:
        self._starts: OrderedDict[str | None, deque[float]] = OrderedDict()  # the longest idle is first

    def acquire(self, caller: str | None, per_minute: int) -> None:
        """Count one more, or raise with the time to wait."""
        now = monotonic()
        self._forget_idle(now - _MINUTE)
        starts = self._starts.get(caller, deque())
        while starts and starts[0] <= now - _MINUTE:
            starts.popleft()
        if len(starts) >= per_minute:
            seconds = math.ceil(starts[-per_minute] + _MINUTE - now if per_minute else _MINUTE)
            message = f"You may start {per_minute} runs a minute. Try again in {seconds} seconds."
            error = HTTPError(429, "too_many_requests", message)
            error.headers["Retry-After"] = str(seconds)
            raise error
        starts.append(now)
        self._starts[caller] = starts
        self._starts.move_to_end(caller)

    def _forget_idle(self, cutoff: float) -> None:
        while self._starts and next(iter(self._starts.values()))[-1] <= cutoff:
            self._starts.popitem(last=False)
