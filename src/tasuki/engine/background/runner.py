"""One background job, driven by the same loop as any run."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.approvals import Decision
from tasuki.engine import prompts
from tasuki.engine.background.journal import JobJournal
from tasuki.engine.compile.team import TeamNode
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Held, Paused
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.journals import job_claim
from tasuki.engine.journal.patches import diff
from tasuki.engine.journal.thread import Job, new_id
from tasuki.engine.journal.writer import Journal
from tasuki.engine.runner import Runner
from tasuki.engine.setup import Setup
from tasuki.engine.steps.approvals import NewDecision
from tasuki.engine.steps.closing import abandon
from tasuki.engine.steps.guardrails import check_decision
from tasuki.engine.steps.remote_services import cancel_remote_tasks
from tasuki.engine.steps.state import merged_from_job
from tasuki.errors import LimitExceeded, ResumeError, RunCancelled, StoreError, UsageError

log = logging.getLogger("tasuki")

_SECONDS_TO_SAVE = 2.0


class JobRunner(Runner):
    """Takes a job up from where its thread has it. Nothing is stored until `take_over`."""

    journal: JobJournal

    def __init__(self, setup: Setup, parent: Journal, job: Job, deps: Any) -> None:
        super().__init__(setup, JobJournal(setup.journals, parent, job), deps)
        self.job = job
        self._decisions: list[NewDecision] = []
        self._stop_reason = ""
        self._enter_teams()

    async def accept(self, decisions: Mapping[str, Decision]) -> bool:
        """Check decisions on the job's calls, and those of its deadlines. Return True if any is new."""
        new = await self.validate(decisions)
        self._decisions = [NewDecision(cursor, await check_decision(cursor, event)) for cursor, event in new]
        return bool(new)

    async def take_over(self, parent: Journal) -> None:
        """Record, with the decisions, that this process runs the job from now on."""
        run = new_id()
        name = job_claim(str(parent.id), f"{self.job.id}.{run}")
        self.journal.claim = await self.setup.journals.store.claim(name, "queue", self.journal.interrupt)
        try:
            started = self.thread.run.started
            self._add_observers(
                [*([started] if started else []), *self.thread.events[self.job.started.seq - 1 :]]
            )
            self.cursor.record(ev.RunResumed(run=run, unattended=True, format=ev.JOURNAL_FORMAT))
            self._catch_up_state(parent)
            for cursor, event in self._decisions:
                cursor.sinks = self.cursor.sinks
                cursor.record(event)
            self.journal.must_sync = bool(self._decisions)
            parent.team = self.setup.team.entry
            await self.journal.save_to(parent)
        except BaseException:
            await self.journal.claim.release()
            raise

    async def work(self) -> None:
        """Run the job until it finishes or pauses. If it fails, that is its outcome."""
        try:
            await self._drive_or_give_up()
        except Paused:
            self.cursor.record(ev.RunEnded(status="paused"))
            await self.journal.sync()
            return
        except asyncio.CancelledError:
            await self._leave_unfinished()
            raise
        self.cursor.record(ev.RunEnded(status="failed" if self._stop_reason else "done"))
        await self.journal.save(self._finish)

    async def close_cancelled(self, parent: Journal) -> None:
        """Give each open call of a cancelled job its result, and finish the job."""
        await cancel_remote_tasks(self.cursor)
        if self.job.finished:  # another cancel closed it meanwhile
            return
        self._give_up(self.job.cancelled)
        self.cursor.record(ev.RunEnded(status="cancelled"))
        self.journal.must_sync = True
        await self.journal.save_to(parent, self._finish)

    async def close(self) -> None:
        if self.journal.claim:
            await self.journal.claim.release()
        if self.cursor.run.callbacks.last:
            await self.cursor.run.callbacks.last

    @property
    def _call(self) -> Call:
        """The job's call in this process's copy of its thread, which is ahead of `job.call`."""
        return self.thread.root.step.calls[self.job.started.call_id]

    def _catch_up_state(self, parent: Journal) -> None:
        """Let a call that has waited for its approval start from the state as it is now."""
        call = self._call
        old = self.thread.root.scope.state
        changes = (
            tuple(diff(old, old, parent.thread.root.scope.state)) if call.asked and not call.attempts else ()
        )
        if changes:
            self.cursor.record(ev.StateChanged(changes=changes))

    def _enter_teams(self) -> None:
        """Give the cursor the options of the nested teams that the job's agent is in."""
        options = self.cursor.options
        for name in self.thread.root.team:
            node = options.team.nodes.get(name)
            if not isinstance(node, TeamNode):
                if self.job.cancelled:
                    break
                raise ResumeError(
                    f"The background job {self.job.id} is in the team {name!r}, which is gone. "
                    f"Restore it, or cancel the job: team.threads.cancel(thread, job={self.job.id})."
                )
            options = options.within(node.team)
        options = replace(options, is_team=False, follows_graph=False, is_draft=True)
        self.cursor = FrameCursor(self.cursor.run, self.thread.root, options)
        self.journal.holds_text = options.holds_text
        with suppress(UsageError):  # `validate` reports it, and a job must be possible to cancel
            self._choose_state_type()

    async def _drive_or_give_up(self) -> None:
        if self.keeps_crashing():
            self._give_up(prompts.KEPT_CRASHING)
            return
        try:
            await self._drive(())
        except Held:
            self._give_up(prompts.NEEDED_PERSON)
        except (StoreError, RunCancelled):
            raise
        except Exception as error:
            log.error("The background job %r failed", self.job.started.tool, exc_info=error)
            self._give_up(_reason_of(error))

    def _give_up(self, reason: str) -> None:
        if not self.thread.root.is_closed:
            self._stop_reason = reason
            abandon(self.cursor, reason)

    async def _leave_unfinished(self) -> None:
        log.warning(
            "The background job %r of thread %r was stopped before it finished. Resume the thread to go on.",
            self.job.started.tool,
            self.journal.id,
        )
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_SAVE):
                await self.journal.save()

    def _finish(self, parent: Journal) -> None:
        result = self._call.result
        assert result is not None
        merged = merged_from_job(self.cursor, parent.thread.root.scope)
        remarks = [merged.note]
        if self._stop_reason and result.outcome != "not_run":  # that result gives the reason itself
            remarks.insert(0, prompts.JOB_STOPPED.format(reason=self._stop_reason))
        event = ev.JobFinished(
            job=self.job.id,
            tool=result.tool,
            outcome=result.outcome,
            changes=merged.changes,
            refused=merged.refused,
            remark=" ".join(filter(None, remarks)),
            agent=self.job.started.agent,
        )
        parent.record(event, holds_text=self.journal.holds_text)


def _reason_of(error: Exception) -> str:
    if isinstance(error, LimitExceeded):
        return prompts.REACHED_LIMIT.format(limit=error.limit.replace("_", " "))
    return prompts.FAILED_WITH.format(kind=type(error).__name__)  # its message may hold secrets
