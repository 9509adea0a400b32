"""Limits on what may be under way at once, in all and for each owner."""

from __future__ import annotations

from collections import Counter

from tasuki.server.errors import HTTPError


class Quota:
    """`code` and `what` are for its refusals, such as "too_many_runs" and "runs in flight"."""

    def __init__(self, code: str, what: str, most: int, most_per_owner: int) -> None:
        self._code, self._what, self._most, self._most_per_owner = code, what, most, most_per_owner
        self._total = 0
        self._by_owner: Counter[str | None] = Counter()

    def take(self, owner: str | None) -> None:
        if self._total >= self._most:
            raise HTTPError(429, self._code, f"The server has {self._most} {self._what}, its limit.")
        if owner and self._by_owner[owner] >= (most := self._most_per_owner):
            raise HTTPError(429, self._code, f"You have {most} {self._what}, the limit for one owner.")
        self._total += 1
        self._by_owner[owner] += 1

    def give_back(self, owner: str | None) -> None:
        self._total -= 1
        self._by_owner[owner] -= 1
        if not self._by_owner[owner]:
            del self._by_owner[owner]
