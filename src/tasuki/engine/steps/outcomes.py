"""Bringing the outcomes of background jobs into the conversation, before an agent's model is called."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.apply_jobs import new_filters, result_of_job
from tasuki.engine.journal.thread import Job
from tasuki.engine.steps.filtering import filtered_for

_ENDINGS = {"ok": "has finished", "rejected": "was refused", "unknown": "was cut short, and may have run"}


async def deliver_outcomes(cursor: FrameCursor) -> None:
    if not cursor.is_conversation:
        return
    for job in list(cursor.thread.jobs.values()):
        if job.cancelled and not job.finished:
            await cursor.jobs.close_cancelled(cursor.run.journal, job, cursor.run.deps)
        # A model first answers the news that a job has started, so a quick job makes no other conversation.
        if job.finished and job.asking.id not in cursor.frame.step.calls:
            content = await _refiltered(cursor, job)
            cursor.record(ev.JobDelivered(job=job.id, note=_note(cursor, job), content=content))


def _note(cursor: FrameCursor, job: Job) -> str:
    assert job.finished is not None
    if job.cancelled:
        return ""
    member = cursor.frame.member
    is_hidden = member != job.member and cursor.frame.history.is_cut_since(member, job.since)
    note = prompts.JOB_ENDED_UNSEEN if is_hidden else prompts.JOB_ENDED
    return note.format(job=job.id, tool=job.started.tool, ending=_ENDINGS.get(job.finished.outcome, "failed"))


async def _refiltered(cursor: FrameCursor, job: Job) -> str | None:
    """Pass the result through the filters that the job's agent has come under since, as its call has."""
    new = new_filters(cursor.frame, job)
    return str(await filtered_for(cursor, job.member, new, result_of_job(job).content)) if new else None
