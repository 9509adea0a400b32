"""Forking a thread in place, so that its next message follows an earlier event."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.replay import replay
from tasuki.engine.steps.closing import abandon
from tasuki.engine.steps.remote_services import cancel_remote_tasks
from tasuki.errors import UsageError


async def fork_in_place(cursor: FrameCursor, at: int) -> None:
    """Close the thread's open work, and take its root cursor back to just after event `at`."""
    thread = cursor.thread
    length = len(thread.events)
    if type(at) is not int or not 0 <= at <= length:
        raise UsageError(f"The thread has {length} events, so fork_at must be from 0 to that, not {at!r}.")
    if at == length:
        return
    if thread.holder:
        raise UsageError(
            f"{thread.holder} has this thread, so it cannot fork. Transfer it to an agent first."
        )
    kept = {event.seq for event in ev.lineage(thread.events[:at])[0]} if thread.jobs else set()
    for job in thread.open_jobs():
        if job.is_open and job.started.seq not in kept:
            cursor.record(ev.JobCancelled(job=job.id, reason=prompts.WENT_BACK, agent=job.started.agent))
            await cursor.jobs.close_cancelled(cursor.run.journal, job, cursor.run.deps)
    if not thread.root.is_closed:
        await cancel_remote_tasks(cursor)
        abandon(cursor, prompts.WENT_BACK)
    cursor.record(ev.Forked(at=at))
    vars(thread).update(vars(replay(thread.events)))  # in place, since the journal and the runner hold it
    cursor.frame = thread.root
