"""When a call may be sent: the back-off that calls share, and the caps that a user sets.

A model serves many threads and event loops, so asyncio's primitives and limiters built on them do not fit.
"""

from __future__ import annotations

import asyncio
import copy
import os
import random
import threading
from collections import OrderedDict, deque
from collections.abc import Hashable
from time import monotonic
from weakref import WeakValueDictionary

from msgspec import Struct

from tasuki.models.http.errors import Failure
from tasuki.models.http.retries import backoff_delay

_MINUTE = 60.0
_POLL = 1.0  # a call that waits looks this often for a reason to stop waiting
_SHORTEST_SLEEP = 0.002


class Semaphore:
    """A first-in, first-out semaphore for tasks on any event loop."""

    def __init__(self, permits: int) -> None:
        self._permits = permits
        self._waiters: OrderedDict[asyncio.Future[None], None] = OrderedDict()
        self._lock = threading.Lock()

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    async def __aenter__(self) -> None:
        with self._lock:
            if self._permits:
                self._permits -= 1
                return
            waiter = asyncio.get_running_loop().create_future()
            self._waiters[waiter] = None
        try:
            await waiter
        except asyncio.CancelledError:
            with self._lock:
                had_permit = waiter not in self._waiters
                self._waiters.pop(waiter, None)
            if had_permit:
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        with self._lock:
            while self._waiters:
                waiter, _ = self._waiters.popitem(last=False)
                try:
                    waiter.get_loop().call_soon_threadsafe(_wake, waiter)
                except RuntimeError:  # its loop is closed
                    continue
                return
            self._permits += 1


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class Backoff:
    """The pause after a rate limit, shared by all calls to one model with one key.

    A refusal starts a round: every call waits, and then they leave in order, spread out with jitter. Each
    further round halves their pace, and the pace recovers while nothing is refused.

    Only rounds in which the provider served nobody count against a call's retries. So a crowd of any size
    gets through a rate limit, and all of it fails promptly if the provider is closed.
    """

    def __init__(self) -> None:
        self.round = 0
        self._last_refusal = Failure("")
        self._fruitless_rounds = 0
        self._served = False  # whether a call has succeeded in this round
        self._in_flight: dict[int, int] = {0: 0}  # by the round in which each was sent
        self._pause = 0.0
        self._resume_at = 0.0
        self._next_at = 0.0
        self._interval = 0.0  # between two calls, when the pause ends
        self._queued = 0
        self._queue = Semaphore(1)
        self._lock = threading.Lock()

    @property
    def active(self) -> bool:
        """Whether a new call has to wait for its turn."""
        return self._queued > 0 or self._resume_at > monotonic()

    def exhausted(self, first_round: int, retries: int) -> bool:
        """Return True if a call that began in `first_round` should give up."""
        return min(self._fruitless_rounds, self.round - first_round) > retries

    async def wait(self, first_round: int, retries: int) -> None:
        """Wait for this call's turn, or raise the provider's last refusal if it serves nobody."""
        with self._lock:
            self._queued += 1
        try:
            async with self._queue:
                while not self.exhausted(first_round, retries):
                    delay = self._take_turn()
                    if not delay:
                        return
                    await asyncio.sleep(min(delay, _POLL))
                refusal = self._last_refusal
                raise Failure(str(refusal), refusal.kind, status=refusal.status)
        finally:
            with self._lock:
                self._queued -= 1
                if not self._queued:
                    self._interval = 0.0

    def start(self) -> int:
        """Count a request as sent, and return the round to pass to `finish`."""
        with self._lock:
            self._in_flight[self.round] += 1
            return self.round

    def finish(self, sent_in: int, *, served: bool) -> None:
        """Count a request as ended, however it did."""
        with self._lock:
            self._in_flight[sent_in] -= 1
            if not self._in_flight[sent_in] and sent_in != self.round:
                del self._in_flight[sent_in]
            if served:
                self._served = True
                self._fruitless_rounds = 0

    def refuse(self, sent_in: int, failure: Failure) -> float:
        """Record a rate limit, and return the seconds until calls are sent again."""
        with self._lock:
            self._last_refusal = copy.copy(failure)  # without the traceback, which holds the request
            if sent_in == self.round:  # requests that were already on their way tell nothing new
                self._begin_round(failure)
            elif failure.wait is not None:
                self._resume_at = max(self._resume_at, monotonic() + failure.wait)
            return self._pause if failure.wait is None else failure.wait

    def _begin_round(self, failure: Failure) -> None:
        # A request that has outlasted a pause was accepted, and its reply is only slow.
        accepted = any(count and sent_in < self.round for sent_in, count in self._in_flight.items())
        if not (self._served or accepted):
            self._fruitless_rounds += 1
        self._interval = 2 * self._current_interval()
        self._in_flight = {sent_in: count for sent_in, count in self._in_flight.items() if count}
        self._served = False
        self.round += 1
        self._in_flight[self.round] = 0
        self._pause = failure.wait if failure.wait is not None else backoff_delay(self._fruitless_rounds + 1)
        # The jitter keeps other processes from coming back at the same moment.
        self._resume_at = monotonic() + self._pause + min(self._pause, 5) * random.uniform(0, 0.1)

    def _take_turn(self) -> float:
        """Return the seconds that the first in line must still wait. At zero, it has taken its turn."""
        with self._lock:
            now = monotonic()
            due = max(self._resume_at, self._next_at)
            if now < self._resume_at or due - now > _SHORTEST_SLEEP:
                return due - now
            if not self._interval:
                self._interval = self._pause / self._queued
            self._next_at = max(due, now) + self._current_interval() * random.uniform(0.5, 1.5)
            return 0.0

    def _current_interval(self) -> float:
        """Return the gap between two calls. It halves for every three pauses' time without a refusal."""
        if not self._pause:
            return 0.0
        calm = max(0.0, monotonic() - self._resume_at)
        return float(min(self._interval, self._pause / 2, 1.0) * 0.5 ** (calm / (3 * self._pause)))


_backoffs: WeakValueDictionary[Hashable, Backoff] = WeakValueDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_backoffs.clear)


def shared_backoff(key: Hashable) -> Backoff:
    """Return the back-off of all `Model` objects that the provider counts together."""
    return _backoffs.setdefault(key, Backoff())


class Reservation(Struct):
    """A request's share of a minute's tokens."""

    time: float
    tokens: int


class RateCap:
    """Holds calls back to a number of requests and of tokens a minute.

    Requests are evenly spaced, since providers enforce a minute's limit over shorter spans.
    """

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: int | None) -> None:
        self._interval = _MINUTE / requests_per_minute if requests_per_minute else 0.0
        self._token_limit = tokens_per_minute
        self._next_at = 0.0
        self._window: deque[Reservation] = deque()
        self._tokens = 0  # the sum of the window
        self._queue = Semaphore(1)
        self._lock = threading.Lock()

    async def reserve(self, tokens: int) -> Reservation:
        """Wait until a request of about `tokens` fits. One above the whole cap waits for an empty minute."""
        async with self._queue:
            delay = self._delay(tokens)
            while delay > 0:
                await asyncio.sleep(min(delay, _POLL))
                delay = self._delay(tokens)
            reservation = Reservation(monotonic(), tokens)
            self._next_at = reservation.time + self._interval
            with self._lock:
                self._window.append(reservation)
                self._tokens += tokens
            return reservation

    def correct(self, reservation: Reservation, tokens: int) -> None:
        """Replace a request's estimate with the tokens that the provider counted."""
        with self._lock:
            if self._window and reservation.time >= self._window[0].time:
                self._tokens += tokens - reservation.tokens
                reservation.tokens = tokens

    def _delay(self, tokens: int) -> float:
        now = monotonic()
        with self._lock:
            while self._window and self._window[0].time <= now - _MINUTE:
                self._tokens -= self._window.popleft().tokens
            if self._token_limit and self._tokens and self._tokens + tokens > self._token_limit:
                return self._window[0].time + _MINUTE - now
        return self._next_at - now
