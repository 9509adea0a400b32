"""A process that runs turns, and takes over those of workers that are gone."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import sys
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from tasuki.cluster.heartbeat import Heartbeat
from tasuki.cluster.inbox import Assignment, Inbox, Job
from tasuki.cluster.leases import JobLease, LeasedStore, Reassigned, current_lease
from tasuki.cluster.notifications import DeltaPublisher, Publisher, ended
from tasuki.cluster.poolers import require_sessions
from tasuki.cluster.queue import Queue
from tasuki.cluster.takeover import Takeover
from tasuki.errors import RunCancelled, StoreError, TasukiError, TeamError, ThreadNotFound, UsageError
from tasuki.server import DepsFactory, HTTPError, run_turn
from tasuki.server.errors import as_http_error
from tasuki.server.turns import must_keep
from tasuki.team import Team

log = logging.getLogger("tasuki")

T = TypeVar("T")

MOST_ATTEMPTS = 10
"""How many workers may die under one turn, and how often a store that is up may fail it."""

DISCARD_SECONDS = 60.0
"""How long a server has to read a thread that is not to be kept."""

SWEEP_SECONDS = 10.0
_WATCH_SECONDS = 0.25


class Worker:
    """Runs the turns that any server's `Cluster` accepts for this database. A process can run one at a time.

    Args:
        deps: From a thread's owner and metadata to a run's deps.
        concurrency: The most turns that a worker runs at once. The last worker to start sets it for all.
        drain_seconds: How long turns get to finish when it stops. Other workers go on with the rest.
    """

    def __init__(
        self,
        team: Team[Any, Any, Any],
        *,
        deps: DepsFactory | None = None,
        concurrency: int = 200,
        drain_seconds: float = 25.0,
    ) -> None:
        if team.deps_type is not None and deps is None:
            raise TeamError(
                "This team's tools need deps. Give the worker a function from a thread's owner and metadata "
                "to them: Worker(team, deps=make_deps), or tasuki worker --deps module:make_deps."
            )
        if concurrency < 1:
            raise UsageError("A worker's concurrency must be at least 1.")
        self._threads = team.threads
        self._inbox = Inbox(team.threads.store)
        self._publisher = Publisher(self._inbox)
        self._team = team.override(store=LeasedStore(team.threads.store, self._inbox, self._publisher))
        self._deps = deps
        self._concurrency = concurrency
        self._drain_seconds = drain_seconds
        self._leases: dict[asyncio.Task[None], JobLease] = {}

    async def run(self, stop: asyncio.Event, on_ready: Callable[[], object] = lambda: None) -> None:
        """Work until `stop` is set, and then drain. It raises `StoreError` only if it cannot begin."""
        await require_sessions(self._inbox.pool)
        heartbeat = Heartbeat(self._inbox.pool)
        queue = Queue(self._inbox.server, await self._inbox.queue_name(), heartbeat.id)
        upkeep: list[asyncio.Task[None]] = []
        try:
            await asyncio.to_thread(heartbeat.start)
            start = partial(self._start, asyncio.get_running_loop(), heartbeat.id)
            await asyncio.to_thread(queue.open, self._concurrency, start)
            await self._inbox.set_up()  # Last, because servers use the queue as soon as the inbox exists.
            takeover = Takeover(self._inbox, queue, heartbeat)
            upkeep.append(asyncio.create_task(_every(_WATCH_SECONDS, takeover.check)))
            upkeep.append(asyncio.create_task(_every(SWEEP_SECONDS, partial(self._sweep, queue))))
            on_ready()
            await stop.wait()
        finally:
            for task in upkeep:
                task.cancel()
            await asyncio.to_thread(queue.close, self._drain_seconds)
            await self._abandon()
            await asyncio.to_thread(heartbeat.stop)

    def _start(self, loop: asyncio.AbstractEventLoop, worker: int, job_id: str) -> Future[None]:
        # An empty context keeps DBOS from taking the users' code for part of its workflow.
        work = self._work(JobLease(job=job_id, worker=worker))
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, loop)

    async def _work(self, lease: JobLease) -> None:
        """Return only once the job has ended, because DBOS then starts the thread's next job."""
        task = asyncio.current_task()
        assert task is not None
        self._leases[task] = lease
        task.add_done_callback(self._leases.pop)
        self._inbox.pool.runs_in_flight = len(self._leases)
        current_lease.set(lease)
        failures = 0
        while assignment := await _until_reachable(partial(self._inbox.assign, lease.job, lease.worker)):
            if assignment.worker != lease.worker:  # One of the two was taken for dead, and has woken.
                await asyncio.sleep(_WATCH_SECONDS)
                continue
            try:
                await self._attempt(lease, assignment, failures)
                return
            except Reassigned:
                continue
            except StoreError as error:
                log.warning("The run on thread %r will be tried again: %s", assignment.job.turn.thread, error)
                failures += 1
                await asyncio.sleep(0.2 * failures)

    async def _attempt(self, lease: JobLease, assignment: Assignment, failures: int) -> None:
        turn = assignment.job.turn
        lease.is_stoppable = turn.stoppable
        is_wanted = False
        refusal: HTTPError | None
        if assignment.cancelled:
            refusal = HTTPError(409, "cancelled", "The run was cancelled.")
        elif assignment.attempts > MOST_ATTEMPTS or failures >= MOST_ATTEMPTS:
            log.error("The run on thread %r was cut short %d times, and is left.", turn.thread, MOST_ATTEMPTS)
            refusal = HTTPError(
                500, "run_failed", "The run was cut short too often. The workers' logs say why."
            )
        else:
            is_wanted, refusal = await self._run(assignment.job)
        discard = not (turn.keep or is_wanted)
        await _until_reachable(partial(self._inbox.end, lease.job, discard=discard))
        self._publisher.send(ended(turn.thread, lease.job, refusal))

    async def _run(self, job: Job) -> tuple[bool, HTTPError | None]:
        """Return whether the run must be kept, and why there was none. If this raises, it is tried again."""
        if job.trace and "opentelemetry.trace" in sys.modules:
            from tasuki.tracing.otel import continue_trace

            continue_trace(job.trace)
        # Even a thread that is not to be kept is stored for now, so that its run can be read and taken over.
        turn = msgspec.structs.replace(job.turn, keep=True)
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
            return False, None
        return not job.turn.keep and must_keep(result.events), None

    async def _abandon(self) -> None:
        for task, lease in self._leases.items():
            lease.abandoned = True
            task.cancel()
        await asyncio.gather(*self._leases, return_exceptions=True)
        await self._publisher.flush()

    async def _sweep(self, queue: Queue) -> None:
        for job_id, job in (await self._inbox.discarded(DISCARD_SECONDS)).items():
            with suppress(ThreadNotFound):
                await self._threads.delete(job.turn.thread)
            await self._inbox.end(job_id)
        await asyncio.to_thread(queue.sweep)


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
