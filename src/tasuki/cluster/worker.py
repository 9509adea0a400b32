"""A process that runs turns and background work, and takes over those of workers that are gone."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from tasuki.cluster.heartbeat import Heartbeat
from tasuki.cluster.inbox import Assignment, Inbox, QueuedTurn, Standing, decode_queued
from tasuki.cluster.leases import LeasedStore, Reassigned, TurnLease, current_lease
from tasuki.cluster.notifications import DeltaPublisher, Publisher, ended
from tasuki.cluster.poolers import require_sessions
from tasuki.cluster.queue import Queue
from tasuki.errors import RunCancelled, StoreError, TasukiError, TeamError, ThreadNotFound, UsageError
from tasuki.server import DepsFactory, HTTPError, Webhook, run_turn
from tasuki.server.errors import as_http_error, cancelled
from tasuki.server.turns import must_keep, watch_team
from tasuki.team import Team

log = logging.getLogger("tasuki")

T = TypeVar("T")

MOST_ATTEMPTS = 10
"""How many workers may die under one turn, and how often a store that is up may fail it."""

DISCARD_SECONDS = 60.0
"""How long a server has to read a thread that is not to be kept."""

SWEEP_SECONDS = 10.0
_WATCH_SECONDS = 0.25
_GRACE_SECONDS = 2.0  # After the database comes back, for the other workers to reach it too.
_GIVEN_UP = (500, "run_failed", "The run was cut short too often. The workers' logs say why.")


class Worker:
    """Runs the turns that any server's `Cluster` accepts for this database, and their background work.

    Args:
        deps: From a thread's owner and metadata to a run's deps.
        concurrency: The most turns that it runs at once.
        drain_seconds: How long its work gets to finish when it stops. Other workers go on with the rest.
        webhook: Where to send the notices of its runs and jobs.
    """

    def __init__(
        self,
        team: Team[Any, Any, Any],
        *,
        deps: DepsFactory | None = None,
        concurrency: int = 200,
        drain_seconds: float = 25.0,
        webhook: Webhook | None = None,
    ) -> None:
        if team.deps_type is not None and deps is None:
            raise TeamError(
                "This team's tools need deps. Give the worker a function from a thread's owner and metadata "
                "to them: Worker(team, deps=make_deps), or tasuki worker --deps module:make_deps."
            )
        if concurrency < 1:
            raise UsageError("A worker's concurrency must be at least 1.")
        self._inbox = Inbox(team.threads.store)
        self._publisher = Publisher(self._inbox)
        team = webhook.attach(team) if webhook else team
        self._team = team.override(store=LeasedStore(team.threads.store, self._inbox, self._publisher))
        self._webhook = webhook
        self._deps = deps
        self._concurrency = concurrency
        self._drain_seconds = drain_seconds

    async def run(self, stop: asyncio.Event, on_ready: Callable[[], object] = lambda: None) -> None:
        """Work until `stop` is set, and then drain. It raises `StoreError` only if it cannot begin."""
        await require_sessions(self._inbox.pool)
        await self._inbox.set_up()
        heartbeat = Heartbeat(self._inbox.pool)
        try:
            await asyncio.to_thread(heartbeat.start)
            await self._serve(heartbeat, stop, on_ready)
        finally:
            await asyncio.to_thread(heartbeat.stop)

    async def _serve(self, heartbeat: Heartbeat, stop: asyncio.Event, on_ready: Callable[[], object]) -> None:
        queue = Queue(self._inbox, heartbeat.id, self._concurrency, self._work)
        upkeep = [
            asyncio.create_task(_every(_WATCH_SECONDS, partial(self._requeue, heartbeat))),
            asyncio.create_task(_every(SWEEP_SECONDS, self._sweep)),
            asyncio.create_task(watch_team(self._team, self._deps)),
        ]
        if self._webhook:
            upkeep.append(asyncio.create_task(self._webhook.deliver()))
        try:
            on_ready()
            await stop.wait()
        finally:
            for task in upkeep:
                task.cancel()
            await asyncio.gather(self._drain(queue), asyncio.wait(upkeep))

    async def _drain(self, queue: Queue) -> None:
        background = self._team.threads.journals.tasks
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._drain_seconds):
                    await queue.finish()
                    await background.wait()
        finally:
            await queue.aclose()
            await background.aclose(grace=0)
            await self._publisher.flush()

    async def _work(self, lease: TurnLease, assignment: Assignment) -> None:
        """Return once the turn has ended, or is no longer this worker's."""
        try:
            queued = decode_queued(assignment.content)
        except msgspec.DecodeError as error:
            log.error("A turn that this version cannot read was dropped: %s", error)
            await self._inbox.end(lease.turn_id)
            return
        lease.thread = queued.turn.thread
        lease.task = asyncio.current_task()
        lease.is_stoppable = queued.turn.stoppable
        current_lease.set(lease)
        standing: Standing | None = assignment.standing
        failures = 0
        while standing:
            try:
                await self._attempt(lease, assignment, queued, standing, failures)
                return
            except Reassigned:
                pass
            except StoreError as error:
                log.warning("The run on thread %r will be tried again: %s", lease.thread, error)
                failures += 1
                await asyncio.sleep(0.2 * failures)
            standing = await _until_reachable(partial(self._inbox.standing, lease.turn_id, lease.worker))

    async def _attempt(
        self, lease: TurnLease, assignment: Assignment, queued: QueuedTurn, standing: Standing, failures: int
    ) -> None:
        is_wanted = False
        refusal: HTTPError | None
        if standing.is_cancelled:
            refusal = cancelled()
        elif assignment.attempts > MOST_ATTEMPTS or failures >= MOST_ATTEMPTS:
            log.error(
                "The run on thread %r was cut short %d times, and is left.", lease.thread, MOST_ATTEMPTS
            )
            refusal = HTTPError(*_GIVEN_UP)
        else:
            is_wanted, refusal = await self._run(queued, steers=assignment.steers)
        discard = not (queued.turn.keep or is_wanted)
        if await _until_reachable(
            partial(self._inbox.end, lease.turn_id, worker=lease.worker, discard=discard)
        ):
            self._publisher.send(ended(lease.thread, lease.turn_id, refusal))

    async def _run(self, queued: QueuedTurn, *, steers: bool) -> tuple[bool, HTTPError | None]:
        """Return whether the run must be kept, and why there was none. If this raises, it is tried again."""
        if queued.trace and "opentelemetry.trace" in sys.modules:
            from tasuki.tracing.otel import continue_trace

            continue_trace(queued.trace)
        # Even a thread that is not to be kept is stored for now, so that its run can be read and taken over.
        # If it was to be rejected, or to interrupt a run, its server has seen to that.
        turn = msgspec.structs.replace(queued.turn, keep=True, on_busy="steer" if steers else "queue")
        deltas = DeltaPublisher(self._publisher, turn.thread, with_custom=bool(self._team.expose.emitted))
        try:
            result = await run_turn(self._team, turn, self._deps, deltas.on_event)
        except Exception as error:
            if isinstance(error, StoreError | Reassigned) and not isinstance(error, ThreadNotFound):
                raise
            partial_result = getattr(error, "result", None)
            if partial_result is None or partial_result.status == "paused":
                return False, as_http_error(error)
            if not isinstance(error, RunCancelled):
                has_cause = error.__cause__ or not isinstance(error, TasukiError)
                log.error("The run on thread %r failed: %s", turn.thread, error, exc_info=bool(has_cause))
            return must_keep(partial_result.events), None
        return not queued.turn.keep and must_keep(result.events), None

    async def _requeue(self, heartbeat: Heartbeat) -> None:
        if heartbeat.age >= _GRACE_SECONDS and (count := await self._inbox.requeue()):
            log.warning("Taking over %d turn(s) from workers that are gone.", count)

    async def _sweep(self) -> None:
        for turn_id, turn in (await self._inbox.discarded(DISCARD_SECONDS)).items():
            with suppress(ThreadNotFound):
                await self._team.threads.delete(turn.thread)
            await self._inbox.end(turn_id)


async def _until_reachable(query: Callable[[], Awaitable[T]]) -> T:
    """Repeat `query` until the database answers, for however long."""
    while True:
        with suppress(StoreError):
            return await query()
        await asyncio.sleep(_WATCH_SECONDS)


async def _every(seconds: float, upkeep: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await upkeep()
        except Exception as error:  # The database may be away, and the next round must still come.
            log.warning("A worker's upkeep failed, and will be tried again: %s", error)
