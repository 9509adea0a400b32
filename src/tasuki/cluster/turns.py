"""A server's side of the cluster: it accepts turns, and follows their runs."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any

from tasuki.cluster.feed import TurnFeed
from tasuki.cluster.inbox import Inbox, QueuedTurn
from tasuki.cluster.notifications import Ended, Publisher, ended
from tasuki.cluster.poolers import require_sessions
from tasuki.cluster.reading import POLL_SECONDS, Subscription, Subscriptions
from tasuki.errors import ThreadBusy
from tasuki.server import Feed, Turn, Turns
from tasuki.server.errors import cancelled
from tasuki.server.local import MAX_RUNS, MAX_RUNS_PER_OWNER
from tasuki.stores.database import key_of
from tasuki.team import Team

_STOPPING = (503, "stopping", "The server is stopping, but the run goes on. Follow the thread's events.")


class Cluster(Turns):
    """Hands turns to workers: `create_app(team, turns=Cluster(team))`. The team's store must be PostgreSQL.

    Args:
        max_runs: The most turns that may wait or run, across all servers; more gives 429.
        max_runs_per_owner: The same, for one owner.
    """

    def __init__(
        self,
        team: Team[Any, Any, Any],
        *,
        max_runs: int = MAX_RUNS,
        max_runs_per_owner: int = MAX_RUNS_PER_OWNER,
    ) -> None:
        super().__init__(team)
        self._inbox = Inbox(team.threads.store)
        self._publisher = Publisher(self._inbox)
        team.threads.journals.tasks.keeps_timers = False  # Workers keep the deadlines, and have the keys.
        self._max_runs = max_runs
        self._max_runs_per_owner = max_runs_per_owner
        self._subscriptions: Subscriptions | None = None
        self._first_use = asyncio.Lock()

    async def submit(self, turn: Turn) -> Feed:
        await self._apply_on_busy(turn)
        subscription = Subscription(self.team.threads.store, turn.thread, turn_id=os.urandom(12).hex())
        unsubscribe = await self._subscribe(subscription)
        subscription.after = await self._inbox.accept(
            subscription.turn_id,
            QueuedTurn(turn=turn, trace=_current_trace()),
            steers=(turn.on_busy or self.team.on_busy) == "steer" and turn.input is not None,
            most=self._max_runs,
            most_owned=self._max_runs_per_owner if turn.max_runs is None else turn.max_runs,
        )
        subscription.is_accepted = True
        return self._feed(turn, subscription, unsubscribe)

    async def follow(self, thread: str, after: int, wait: bool = False) -> Feed:
        subscription = Subscription(self.team.threads.store, thread)
        subscription.after = after
        was_notified = False
        unsubscribe = await self._subscribe(subscription)
        try:
            while True:
                may_end = not was_notified and (self.draining or not wait)
                is_last = may_end and not await self.is_busy(thread)
                async for events in subscription.new_events(poll=not was_notified):
                    yield events
                if is_last:
                    return
                was_notified = await subscription.wait(POLL_SECONDS)
        finally:
            unsubscribe()

    async def is_busy(self, thread: str) -> bool:
        return bool(await self._inbox.requests(thread)) or await self._is_running(thread)

    async def cancel(self, thread: str) -> bool:
        """Stop the thread's jobs and its run, or else drop the turn that would run next."""
        oldest = await self._inbox.cancel_oldest(thread)
        stopped = await super().cancel(thread)
        if oldest:  # It may have no worker to end it.
            await self._drop(*oldest)
        return stopped or oldest is not None

    async def stop(self, turn: Turn) -> None:
        for turn_id, may_be_running in await self._inbox.cancel_request(turn):
            info = await self.team.threads.store.info(turn.thread)
            waits_for_follow_up = info is not None and info.is_unattended and not turn.unattended
            if may_be_running and not waits_for_follow_up:
                await self._interrupt(turn.thread)
            await self._drop(turn_id, turn)

    async def drain(self, seconds: float) -> None:
        """Runs go on at their workers. Only the clients that still wait after `seconds` are let go."""
        await super().drain(seconds)
        subscriptions = self._subscriptions
        if subscriptions is None:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while subscriptions.waiting():  # noqa: ASYNC110 - one also leaves by being collected
                    await asyncio.sleep(0.05)
        for subscription in subscriptions.waiting():
            subscription.notify(
                Ended(thread=subscription.address, turn_id=subscription.turn_id, refusal=_STOPPING)
            )
        self._subscriptions = None
        await self._publisher.flush()
        await subscriptions.aclose()

    async def _apply_on_busy(self, turn: Turn) -> None:
        """Reject or interrupt here, since the queue would make the turn wait."""
        on_busy = turn.on_busy or self.team.on_busy
        if on_busy not in ("reject", "interrupt") or turn.if_crashed:
            return
        requests = await self._inbox.requests(turn.thread)
        if key_of(turn.request_id) in requests or not (requests or await self._is_running(turn.thread)):
            return
        if on_busy == "reject":
            raise ThreadBusy(f"The thread {turn.thread!r} is running.")
        oldest = await self._inbox.cancel_oldest(turn.thread)
        await self._interrupt(turn.thread)
        if oldest:
            await self._drop(*oldest)

    async def _is_running(self, thread: str) -> bool:
        """Return True during any run. One that follows up a job or a deadline has no turn in the inbox."""
        info = await self.team.threads.store.info(thread)
        return info is not None and info.status == "running"

    async def _interrupt(self, thread: str) -> None:
        """Stop the thread's run, but not its background jobs, and wait until it has stopped."""
        threads = self.team.threads
        if await threads.store.interrupt(thread):
            await threads.journals.wait_until_free(thread)

    async def _drop(self, turn_id: str, turn: Turn) -> None:
        await self._inbox.end(turn_id, discard=not turn.keep)
        self._publisher.send(ended(turn.thread, turn_id, cancelled()))

    async def _subscribe(self, subscription: Subscription) -> Callable[[], None]:
        async with self._first_use:
            if self._subscriptions is None:
                await require_sessions(self._inbox.pool)
                self._subscriptions = Subscriptions(self._inbox)
            subscriptions = self._subscriptions
        await asyncio.shield(subscriptions.ready)
        return subscriptions.add(subscription)

    async def _feed(self, turn: Turn, subscription: Subscription, unsubscribe: Callable[[], None]) -> Feed:
        try:
            async with aclosing(TurnFeed(self.team.threads, turn, subscription).read()) as batches:
                async for batch in batches:
                    yield batch
        finally:
            unsubscribe()


def _current_trace() -> str:
    if "opentelemetry.trace" not in sys.modules:
        return ""
    from tasuki.tracing.otel import current_trace

    return current_trace()
