"""What a thread waits for: people, deadlines and background work."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine.journal.due import CheckInput
from tasuki.engine.journal.thread import Job, Thread


def all_pending(thread: Thread) -> list[tuple[ev.Asked, int]]:
    """Return each call that waits for a person, with the number of its job, or 0."""
    pending = [] if thread.status == "done" else [(asked, 0) for asked in thread.pending()]
    for job in thread.jobs.values():
        if job.is_open:
            pending += [(asked, job.id) for asked in job.thread.pending()]
    return pending


def overdue(thread: Thread, now: float) -> list[ev.Asked]:
    """Return the run's pending calls whose deadlines have passed."""
    return [asked for asked in thread.pending() if asked.deadline is not None and asked.deadline <= now]


def next_deadline(thread: Thread, after: float = 0.0) -> float | None:
    """Return the earliest deadline of a hold, a paused run or a paused job that comes `after` that time."""
    if not (thread.jobs or thread.hold or thread.status == "paused"):
        return None
    paused = [run for run in (thread, *(job.thread for job in thread.open_jobs())) if run.status == "paused"]
    times = [asked.deadline for run in paused for asked in run.pending()]
    if thread.hold:
        times.append(thread.hold.deadline)
    return min((time for time in times if time is not None and time > after), default=None)


def job_to_announce(thread: Thread) -> Job | None:
    """Return a job whose outcome calls for a follow-up run, unless one would displace unfinished work."""
    root = thread.root
    has_unread_message = isinstance(root.due, CheckInput) and root.step.verdict is None
    if thread.holder or thread.status in ("running", "paused") or root.has_open_work or has_unread_message:
        return None
    return next((job for job in thread.jobs.values() if job.finished and not job.is_announced), None)


def active_jobs(thread: Thread) -> list[Job]:
    """Return the jobs that some process should be running, or following up."""
    running = [job for job in thread.jobs.values() if job.is_running]
    finished = job_to_announce(thread)
    return [*running, finished] if finished else running
