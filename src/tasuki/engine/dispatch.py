"""The ways onto a thread: a message, a resume, and a wake-up. Each takes the thread, runs it and frees it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Mapping
from time import time
from typing import Any, Literal

from tasuki._utils.schema import well_formed
from tasuki.approvals import Decision
from tasuki.engine.background.holds import end_hold, user_awaits_answer
from tasuki.engine.background.jobs import JobBusy, Jobs
from tasuki.engine.background.notices import notice_kind, notify
from tasuki.engine.forking import fork_in_place
from tasuki.engine.journal.thread import Thread, new_id
from tasuki.engine.journal.waiting import job_to_announce, next_deadline, overdue
from tasuki.engine.journal.writer import Journal
from tasuki.engine.runner import Runner, typed_result
from tasuki.engine.setup import Setup
from tasuki.engine.steering import steer
from tasuki.engine.stream import Sink
from tasuki.errors import RunCancelled, StoreError, TasukiError, ThreadBusy, ThreadNotFound, UsageError
from tasuki.inputs import read_input
from tasuki.result import Result
from tasuki.stores import OnBusy

log = logging.getLogger("tasuki")

Options = Mapping[str, Any]
WhenBusy = Literal[OnBusy, "steer"]

_SECONDS_FOR_A_JOBS_WRITE = 1.0


class Dispatcher:
    """Runs a team on the threads of its store."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.jobs = Jobs(setup, self.wake)

    async def run(
        self, given: Any, deps: Any, on_busy: WhenBusy, options: Options, sink: Sink | None
    ) -> Result[Any, Any]:
        thread_id = options.get("thread")
        request_id = options.get("request_id")
        if request_id is not None:
            request_id = well_formed(str(request_id))
            if on_busy != "queue" and await self._is_resent(thread_id, request_id):
                on_busy = "queue"  # a message must not reject or interrupt itself
        fork_at = options.get("fork_at")
        if on_busy == "interrupt" or fork_at is not None:
            read_input(given, 0)  # before a run is stopped in vain
        # A run's state is set as it starts, so a message that brings its own waits its turn.
        if on_busy == "steer" and thread_id is not None and not _sets_up_run(options):
            request_id = new_id() if request_id is None else request_id
            journal = await steer(self.setup, thread_id, given, deps, options, request_id)
        else:
            journal = await self._open(thread_id, on_busy)
        # With a stand-in, as in a replay, the thread's old jobs and deadlines stay as they are.
        is_live = self.setup.stand_in is None
        if thread_id is not None and is_live and _has_missed_deadline(journal.thread):
            journal = await self._after_deadline(journal, deps)
        journal.keep_as = options.get("keep_as")
        runner = Runner(self.setup, journal, deps, self.jobs)
        try:
            if runner.thread.jobs and is_live:
                await self.jobs.revive(journal, deps)
            runner.listen(sink, options.get("on_event"), saved_only=options.get("saved_only", False))
            if request_id is not None and request_id in runner.thread.requests:
                return await self._repeat(runner, request_id, on_busy, options)
            if fork_at is not None:
                await fork_in_place(runner.cursor, fork_at)
            await runner.start(given, options, request_id)
            return await runner.run_to_end()
        finally:
            await self._close(runner)

    async def resume(
        self,
        thread_id: str,
        decisions: Mapping[str, Decision],
        deps: Any,
        on_busy: WhenBusy,
        options: Options,
        sink: Sink | None,
    ) -> Result[Any, Any]:
        if not isinstance(decisions, Mapping):
            raise UsageError("decisions maps ids to decisions, as in {result.pending[0].id: Approve()}.")
        while True:
            journal = await self._open(thread_id, on_busy)
            if _has_missed_deadline(journal.thread):
                journal = await self._after_deadline(journal, deps)
            runner = Runner(self.setup, journal, deps, self.jobs)
            try:
                if not runner.thread.events:
                    raise ThreadNotFound(thread_id)
                runner.listen(sink, options.get("on_event"), saved_only=options.get("saved_only", False))
                return await self._resume(runner, decisions, options)
            except JobBusy as busy:
                (name,) = busy.args
            finally:
                await self._close(runner)
            await self.setup.journals.wait_until_free(name)

    async def recover(self, thread_id: str, deps: Any, options: Options) -> Result[Any, Any] | None:
        runner = Runner(self.setup, await self.setup.journals.open(thread_id), deps, self.jobs)
        runner.has_lost_caller = True
        try:
            if runner.thread.status != "running":
                return None
            runner.listen(None, options.get("on_event"), saved_only=options.get("saved_only", False))
            return await self._resume(runner, {}, options)
        finally:
            await self._close(runner)

    async def wake(self, thread_id: str, deps: Any) -> None:
        """Do what the thread is due: apply its deadlines, take up its jobs, and report their outcomes."""
        runner = Runner(self.setup, await self.setup.journals.open(thread_id), deps, self.jobs)
        self.setup.journals.tasks.attach(runner.journal)
        try:
            await self._wake(runner)
        except RunCancelled:
            pass
        finally:
            await self._close(runner)

    def _open(self, thread_id: str | None, on_busy: WhenBusy) -> Awaitable[Journal]:
        if on_busy == "reject" and thread_id is not None:
            return self._open_unless_busy(thread_id)
        return self.setup.journals.open(thread_id, "queue" if on_busy == "steer" else on_busy)

    async def _open_unless_busy(self, thread_id: str) -> Journal:
        journals = self.setup.journals
        give_up_at = time() + _SECONDS_FOR_A_JOBS_WRITE
        while True:
            try:
                return await journals.open(thread_id, "reject")
            except ThreadBusy:
                # A job holds its thread for a moment at each write, which is no reason to reject.
                info = await journals.store.info(thread_id)
                may_be_job = info and (info.jobs or info.pending) and info.status != "running"
                if not may_be_job or time() > give_up_at:
                    raise
            await asyncio.sleep(0.005)

    async def _repeat(
        self, runner: Runner, request_id: str, on_busy: WhenBusy, options: Options
    ) -> Result[Any, Any]:
        if on_busy == "steer" and runner.thread.status == "cancelled" and runner.is_latest(request_id):
            error = RunCancelled(
                f"The run that this message joined, on thread {runner.journal.id!r}, was cancelled."
            )
            error.result = runner.result()
            raise error
        return await runner.repeat(request_id, options.get("limits"))

    async def _resume(
        self, runner: Runner, decisions: Mapping[str, Decision], options: Options
    ) -> Result[Any, Any]:
        thread = runner.thread
        deps = runner.cursor.run.deps
        await self.jobs.close_all_cancelled(runner.journal, deps)
        in_jobs = {key for job in thread.jobs.values() if not job.finished for key in job.thread.asked}
        own = {key: decision for key, decision in decisions.items() if key not in in_jobs}
        # A decision on a job is no reason to try a failed run again.
        goes_on = bool(own) or not decisions or thread.status == "running"
        new = await runner.validate(own) if goes_on else []
        for job in await self.jobs.accept(runner.journal, decisions, deps):
            await self.jobs.launch(runner.journal, job)
        await self.jobs.revive(runner.journal, deps)
        if not goes_on:
            return runner.report()
        request_id = options.get("request_id")
        return await runner.resume(
            new,
            options.get("limits"),
            unattended=options.get("unattended", False),
            request_id=None if request_id is None else well_formed(str(request_id)),
        )

    async def _wake(self, runner: Runner) -> None:
        thread = runner.thread
        await self.jobs.revive(runner.journal, runner.cursor.run.deps)
        has_crashed = thread.status == "running" and thread.run.is_unattended
        goes_on = has_crashed or (thread.status == "paused" and bool(overdue(thread, time())))
        if thread.hold and thread.hold.deadline <= time():
            goes_on = user_awaits_answer(thread)
            await end_hold(runner.cursor, thread.hold.expiry)
        if has_crashed and runner.keeps_crashing():
            await runner.give_up()
        elif goes_on:
            await runner.resume(await runner.validate({}), None, unattended=True)
        elif job := job_to_announce(thread):
            runner.start_follow_up(job)
            await runner.run_to_end()

    async def _after_deadline(self, journal: Journal, deps: Any) -> Journal:
        """Do first what would have been done, had any process been watching the thread."""
        thread_id = str(journal.id)
        await self.setup.journals.close(journal)
        try:
            await self.wake(thread_id, deps)
        except StoreError:
            raise
        except TasukiError as error:
            log.error("Thread %r failed to go on after its deadline: %s", thread_id, error)
        return await self.setup.journals.open(thread_id)

    async def _close(self, runner: Runner) -> None:
        """Leave the thread looked after, free it, and then send its notice."""
        journal = runner.journal
        if journal.id is None or self.setup.stand_in:
            await runner.close()
            return
        kind = notice_kind(runner) if self.setup.notify else None
        result = typed_result(self.setup, runner.thread, journal.id) if kind else None
        try:
            if runner.thread.jobs and journal.is_saved and not runner.was_stopped:
                await self.jobs.schedule(journal, runner.cursor.run.deps)
            # A deadline that had passed when it opened has been tried, and must not be tried in a loop.
            self.jobs.set_timer(journal.id, runner.thread, runner.cursor.run.deps, after=journal.opened_at)
        finally:
            await runner.close()
        if kind and result:
            await notify(self.setup, kind, result)

    async def _is_resent(self, thread_id: str | None, request_id: str) -> bool:
        if thread_id is None:
            return False
        try:
            async with self.setup.journals.read(thread_id) as stored:
                return request_id in stored.requests
        except ThreadNotFound:
            return False


def _sets_up_run(options: Options) -> bool:
    return any(options.get(name) is not None for name in ("state", "fork_at"))


def _has_missed_deadline(thread: Thread) -> bool:
    deadline = next_deadline(thread)
    return deadline is not None and deadline <= time()
