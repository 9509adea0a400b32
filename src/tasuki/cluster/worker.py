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

from tasuki.cluster.inbox import Assignment, Inbox, Job
from tasuki.cluster.leases import JobLease, Reassigned, ShiftStore, current_lease
from tasuki.cluster.notifications import Publisher, Speaker, ended
from tasuki.cluster.queue import Queue
from tasuki.cluster.sessions import Heartbeat
from tasuki.errors import RunCancelled, StoreError, TasukiError, TeamError, ThreadNotFound, UsageError
from tasuki.server import DepsFactory, HTTPError, run_turn
from tasuki.server.errors import refusal_for
from tasuki.team import Team

log = logging.getLogger("tasuki")

T = TypeVar("T")

MOST_ATTEMPTS = 10
"""How many workers may die under one turn, and how often a store that is up may fail it."""

DISCARD_SECONDS = 60.0
"""How long a server has to read a thread that is not to be kept."""

SWEEP_SECONDS = 10.0
_WATCH_SECONDS = 0.25
_GRACE_SECONDS = 2.0  # after the database comes back, for the other workers to reach it too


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
        self._threads, self._inbox = team.threads, Inbox(team.threads.store)
        self._publisher = Publisher(self._inbox)
        self._team = team.override(store=ShiftStore(team.threads.store, self._inbox, self._publisher))
        self._deps, self._concurrency, self._drain_seconds = deps, concurrency, drain_seconds
        self._shifts: dict[asyncio.Task[None], JobLease] = {}

    async def run(self, stop: asyncio.Event, on_ready: Callable[[], object] = lambda: None) -> None:
        """Work until `stop` is set, and then drain. It raises `StoreError` only if it cannot begin."""
        name = await self._inbox.queue_name()
        presence = Heartbeat(self._inbox.server)
        try:
            await asyncio.to_thread(presence.wait)
            start = partial(self._start, asyncio.get_running_loop(), presence.id)
            queue = await asyncio.to_thread(
                Queue, self._inbox.server, name, presence.id, self._concurrency, start
            )
            chores = [
                asyncio.create_task(_every(_WATCH_SECONDS, partial(self._take_over, queue, presence))),
                asyncio.create_task(_every(SWEEP_SECONDS, partial(self._sweep, queue))),
            ]
            try:
                await self._inbox.set_up()  # last, because servers take the inbox as leave to use the queue
                on_ready()
                await stop.wait()
            finally:
                for chore in chores:
                    chore.cancel()
                await asyncio.to_thread(queue.close, self._drain_seconds)
                await self._abandon()
        finally:
            await asyncio.to_thread(presence.close)
            await self._inbox.aclose()

    def _start(self, loop: asyncio.AbstractEventLoop, worker: int, job_id: str) -> Future[None]:
        # An empty context keeps DBOS from taking the users' code for part of its workflow.
        work = self._work(JobLease(job_id, worker))
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, loop)

    async def _work(self, shift: JobLease) -> None:
        """DBOS starts the thread's next job when this returns, so this one must be over or another's."""
        task = asyncio.current_task()
        assert task is not None
        self._shifts[task] = shift
        task.add_done_callback(self._shifts.pop)
        current_lease.set(shift)
        failures = 0
        while assignment := await _patiently(partial(self._inbox.assignment, shift.job, shift.worker)):
            try:
                await self._attempt(shift, assignment, failures)
                break
            except Reassigned:
                continue
            except StoreError as error:
                log.warning("The run on thread %r will be tried again: %s", assignment.job.turn.thread, error)
                failures += 1
                await asyncio.sleep(0.2 * failures)

    async def _attempt(self, shift: JobLease, assignment: Assignment, failures: int) -> None:
        turn, status, refusal = assignment.job.turn, "", None
        if assignment.withdrawn:
            refusal = HTTPError(409, "cancelled", "The run was cancelled.")
        elif assignment.attempt > MOST_ATTEMPTS or failures >= MOST_ATTEMPTS:
            log.error("The run on thread %r was cut short %d times, and is left.", turn.thread, MOST_ATTEMPTS)
            refusal = HTTPError(
                500, "run_failed", "The run was cut short too often. The workers' logs say why."
            )
        else:
            status, refusal = await self._run(assignment.job)
        discard = not turn.keep and status not in ("paused", "held")
        await _patiently(partial(self._inbox.end, shift.job, discard=discard))
        self._publisher.send(ended(turn.thread, shift.job, refusal))

    async def _run(self, job: Job) -> tuple[str, HTTPError | None]:
        """The run's status, or why there was no run. What it raises calls for another look at the job."""
        if job.trace and "opentelemetry.trace" in sys.modules:
            from tasuki.tracing.otel import continue_trace

            continue_trace(job.trace)
        # Even a thread that is not to be kept is stored for now, so that its run can be read and taken over.
        turn = msgspec.structs.replace(job.turn, keep=True)
        try:
            result = await run_turn(self._team, turn, self._deps, Speaker(self._publisher, turn.thread).hear)
        except Exception as error:
            if isinstance(error, StoreError | Reassigned) and not isinstance(error, ThreadNotFound):
                raise
            if getattr(error, "result", None) is None:
                return "", refusal_for(error)
            if not isinstance(error, RunCancelled):
                has_cause = error.__cause__ or not isinstance(error, TasukiError)
                log.error("The run on thread %r failed: %s", turn.thread, error, exc_info=bool(has_cause))
            return "failed", None
        return result.status, None

    async def _abandon(self) -> None:
        for task, shift in self._shifts.items():
            shift.abandoned = True
            task.cancel()
        await asyncio.gather(*self._shifts, return_exceptions=True)
        await self._publisher.flush()

    async def _take_over(self, queue: Queue, presence: Heartbeat) -> None:
        if presence.age > _GRACE_SECONDS and (lost := await self._inbox.lost_workers()):
            log.warning("Taking over the runs of %d lost worker(s).", len(lost))
            await asyncio.to_thread(queue.take_over, lost)

    async def _sweep(self, queue: Queue) -> None:
        for job_id, job in (await self._inbox.discarded(DISCARD_SECONDS)).items():
            with suppress(ThreadNotFound):
                await self._threads.delete(job.turn.thread)
            await self._inbox.end(job_id)
        await asyncio.to_thread(queue.sweep)


async def _patiently(query: Callable[[], Awaitable[T]]) -> T:
    """Wait out a database that is away, for however long."""
    while True:
        with suppress(StoreError):
            return await query()
        await asyncio.sleep(_WATCH_SECONDS)


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await chore()
        except Exception as error:  # the database may be away, and the next round must still come
            log.warning("A worker's upkeep failed, and will be tried again: %s", error)
