"""Storing a job's events inside its thread's journal."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from itertools import count
from typing import cast

from tasuki import events as ev
from tasuki.engine.journal.apply_jobs import fork_of
from tasuki.engine.journal.journals import Journals
from tasuki.engine.journal.replay import extend
from tasuki.engine.journal.thread import Job
from tasuki.engine.journal.writer import Journal
from tasuki.errors import StoreError

_RETRY_DELAYS = (0.05, 0.25, 1.0, 4.0)


class JobLost(StoreError):
    """The job was cancelled or taken over, or its thread was deleted."""


class JobJournal(Journal):
    """A job runs on a thread of its own, and holds the real one only for as long as each save takes.

    Its `claim` is on a name of its own. That tells other processes that it is alive, and lets them stop it.

    Attributes:
        under_way: Set once it has begun slow work, or has ended.
        holds_text: An output guardrail covers the job's events.
    """

    def __init__(self, journals: Journals, parent: Journal, job: Job) -> None:
        super().__init__(fork_of(job))
        self.thread.run.spending = job.thread.run.spending.copy()
        extend(self.thread, job.thread.events[job.started.seq :])
        self.thread.run.spending = job.thread.run.spending.copy()  # those events are counted in it already
        self.id = parent.id
        self.saved = len(self.thread.events)
        self.under_way = asyncio.Event()
        self.holds_text = False
        self._journals = journals
        self._was_cancelled = bool(job.cancelled)

    def begin_work(self) -> None:
        self.under_way.set()

    async def save(self, finish: Callable[[Journal], None] | None = None) -> None:
        """Write what is new. `finish` records more in the thread, in the same write."""
        if self.claim is None:
            return
        async with self.lock:
            if self.failure:
                raise self.failure
            if finish or not self.is_saved:
                await self._write_patiently(finish)

    async def save_to(self, parent: Journal, finish: Callable[[Journal], None] | None = None) -> None:
        """Write the events that the thread lacks, and learn what the rest of its run has spent."""
        job = self._job_in(parent)
        for event in cast(list[ev.RunEvent], self.thread.events[len(job.thread.events) :]):
            parent.record(ev.JobEvent(job=job.id, event=event, agent=event.agent), holds_text=self.holds_text)
        self.thread.run.spending = job.thread.run.spending.copy()
        length = len(self.thread.events)
        if finish:
            finish(parent)
        parent.must_sync |= self.must_sync
        # The journal may be a run's, whose next write must follow this one.
        await asyncio.shield(parent.save())
        self.saved = length
        self.must_sync &= not self.is_saved

    async def _write_patiently(self, finish: Callable[[Journal], None] | None) -> None:
        """Try again after a failure, since a finished tool's result may be at stake."""
        for attempt in count():
            try:
                await self._write(finish)
                return
            except StoreError as error:
                is_awaited = not self.under_way.is_set()  # by a run that holds the thread
                if is_awaited or isinstance(error, JobLost) or attempt == len(_RETRY_DELAYS):
                    self.failure = error
                    raise
            await asyncio.sleep(_RETRY_DELAYS[attempt])

    async def _write(self, finish: Callable[[Journal], None] | None) -> None:
        async with self._journals.join(str(self.id)) as parent:
            await self.save_to(parent, finish)

    def _job_in(self, parent: Journal) -> Job:
        """Return the job as the thread has it, if nobody else has written to it."""
        job = parent.thread.jobs.get(self.thread.job)
        if job and not job.finished and bool(job.cancelled) == self._was_cancelled:
            last = job.thread.events[-1]
            if last.seq <= len(self.thread.events) and self.thread.events[last.seq - 1].time == last.time:
                return job
        self._interrupted |= job is None or bool(job.cancelled)  # as opposed to taken over
        raise JobLost(f"The background job {self.thread.job} of thread {self.id!r} is no longer this run's.")
