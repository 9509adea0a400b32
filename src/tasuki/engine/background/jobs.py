"""Starting background jobs as tasks, and taking up those that no process is running."""

from __future__ import annotations

import logging
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from time import time
from typing import Any

from tasuki.approvals import Decision
from tasuki.engine.background.journal import JobLost
from tasuki.engine.background.notices import notify
from tasuki.engine.background.runner import JobRunner
from tasuki.engine.journal.journals import job_claim
from tasuki.engine.journal.thread import Job, Thread
from tasuki.engine.journal.waiting import job_to_announce, next_deadline, overdue
from tasuki.engine.journal.writer import Journal
from tasuki.engine.runner import typed_result
from tasuki.engine.setup import Setup
from tasuki.errors import ResumeError, RunCancelled, StoreError, ThreadNotFound, UsageError
from tasuki.stores import Claim

log = logging.getLogger("tasuki")

_SECONDS_AFTER_FAILED_WRITE = 10.0


class JobBusy(Exception):
    """A decision must wait until the job with that claim pauses."""


class Jobs:
    """The caller of each method that takes a `journal` holds that thread.

    Args:
        wake: Does whatever a thread is due, given its id and the deps.
    """

    def __init__(self, setup: Setup, wake: Callable[[str, Any], Coroutine[Any, Any, None]]) -> None:
        self._setup = setup
        self._journals = setup.journals
        self._wake = wake

    async def start(self, journal: Journal, job: Job, deps: Any) -> None:
        """Start a new job, and wait until it is under way, or waits for a person."""
        await self._journals.ensure_stored(journal)
        await self.launch(journal, JobRunner(self._setup, journal, job, deps))

    async def close_cancelled(self, journal: Journal, job: Job, deps: Any) -> None:
        await JobRunner(self._setup, journal, job, deps).close_cancelled(journal)
        await self._journals.store.interrupt(job_claim(str(journal.id), job.name))

    async def close_all_cancelled(self, journal: Journal, deps: Any) -> None:
        for job in list(journal.thread.jobs.values()):
            if job.cancelled and not job.finished:
                await self.close_cancelled(journal, job, deps)

    async def accept(self, journal: Journal, decisions: Mapping[str, Decision], deps: Any) -> list[JobRunner]:
        """Check the decisions that are for jobs, and return the jobs to launch. Nothing is recorded."""
        runners = []
        for job in list(journal.thread.jobs.values()):
            own = {key: decision for key, decision in decisions.items() if key in job.thread.asked}
            if own and not job.finished:
                runner = JobRunner(self._setup, journal, job, deps)
                if await runner.accept(own):
                    await self._check_idle(journal, job)
                    runners.append(runner)
        return runners

    async def launch(self, journal: Journal, runner: JobRunner) -> None:
        await runner.take_over(journal)
        task = self._journals.tasks.spawn(self._work(runner), runner.journal)
        task.add_done_callback(partial(self._after_task, runner))
        await runner.journal.under_way.wait()

    async def revive(self, journal: Journal, deps: Any) -> None:
        """Close the jobs that were cancelled, and go on with those whose process died or deadline passed."""
        await self.close_all_cancelled(journal, deps)
        for job in journal.thread.open_jobs():
            if await self._needs_process(journal, job):
                await self._relaunch(journal, job, deps)

    async def schedule(self, journal: Journal, deps: Any) -> None:
        """Arrange for a follow-up run that no job's task will start, once the thread is free."""
        job = job_to_announce(journal.thread)
        claim = await self._journals.claim_if_free(job_claim(str(journal.id), job.name)) if job else None
        if claim:
            self._journals.tasks.spawn(self._follow_up(claim, str(journal.id), deps))

    def set_timer(self, thread_id: str, thread: Thread, deps: Any, after: float = 0.0) -> None:
        deadline = next_deadline(thread, after)
        if deadline is None:
            self._journals.tasks.clear_timer(thread_id)
        else:
            self._journals.tasks.set_timer(thread_id, deadline, partial(self._wake, thread_id, deps))

    async def _check_idle(self, journal: Journal, job: Job) -> None:
        name = job_claim(str(journal.id), job.name)
        if job.is_running and await self._journals.is_held(name):
            raise JobBusy(name)

    async def _needs_process(self, journal: Journal, job: Job) -> bool:
        if job.is_paused:
            return bool(overdue(job.thread, time()))
        if not job.is_running or await self._journals.is_held(job_claim(str(journal.id), job.name)):
            return False
        return job.is_running  # it may have ended meanwhile, on this event loop

    async def _relaunch(self, journal: Journal, job: Job, deps: Any) -> None:
        try:
            runner = JobRunner(self._setup, journal, job, deps)
            await runner.accept({})
        except (ResumeError, UsageError) as error:  # the conversation need not stop for it
            log.error("The background job %d of thread %r cannot go on: %s", job.id, journal.id, error)
            return
        await self.launch(journal, runner)

    async def _work(self, runner: JobRunner) -> None:
        """Keep the job's claim to the end of its follow-up, so that `threads.wait` finds no gap."""
        thread_id = str(runner.journal.id)
        deps = runner.cursor.run.deps
        try:
            await runner.work()
            runner.journal.under_way.set()
            if runner.thread.status == "paused":
                await self._report_pause(thread_id, deps)
            else:
                await self._wake(thread_id, deps)
                await self._tell_holder(thread_id)
        except (JobLost, RunCancelled, ThreadNotFound):
            pass
        except StoreError:
            retry = partial(self._wake, thread_id, deps)
            self._journals.tasks.set_timer(thread_id, time() + _SECONDS_AFTER_FAILED_WRITE, retry)
            raise
        finally:
            runner.journal.under_way.set()
            await runner.close()

    def _after_task(self, runner: JobRunner, _: object) -> None:
        """Free a job whose task was cancelled before its first step."""
        if not runner.journal.under_way.is_set():
            runner.journal.under_way.set()
            self._journals.tasks.spawn(runner.close())

    async def _report_pause(self, thread_id: str, deps: Any) -> None:
        async with self._journals.read(thread_id) as thread:
            self.set_timer(thread_id, thread, deps)
            result = typed_result(self._setup, thread, thread_id)
        await notify(self._setup, "paused", result)

    async def _tell_holder(self, thread_id: str) -> None:
        if self._setup.notify is None:
            return
        async with self._journals.read(thread_id) as thread:
            is_news = thread.holder and any(job.finished for job in thread.jobs.values())
            result = typed_result(self._setup, thread, thread_id) if is_news else None
        if result:
            await notify(self._setup, "held", result)

    async def _follow_up(self, claim: Claim, thread_id: str, deps: Any) -> None:
        try:
            await self._wake(thread_id, deps)
        finally:
            await claim.release()
