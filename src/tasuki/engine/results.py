"""Reading a thread's latest run as a `Result`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from tasuki import events as ev
from tasuki.engine.journal.thread import Job, Thread
from tasuki.engine.journal.waiting import all_pending
from tasuki.events.copying import detached
from tasuki.messages import Message
from tasuki.result import BackgroundJob, Result, RunRecord


class LoadOutput(Protocol):
    """Gives an output its type, which may be that of the node that made it."""

    def __call__(self, output: Any, by: ev.Producers) -> Any: ...


def result_of(
    thread: Thread,
    thread_id: str | None,
    load_output: LoadOutput | None = None,
    load_state: Callable[[Any], Any] = detached,
) -> Result[Any, Any]:
    """Return where the latest run stands.

    Without the `load` functions, its output and state are plain JSON.
    """
    root = thread.root
    run = thread.run
    record = RunRecord(
        status=thread.status,
        agent=thread.holder or root.agent,
        path=[name for name in root.route.path if name != ev.START],
        thread=thread_id,
        events=thread.run_events(),
        messages=root.history.everything(run.first_message),
        pending=all_pending(thread),
        jobs=[_summary(job) for job in thread.open_jobs()] if thread.jobs else [],
        from_jobs=run.from_jobs.copy(),
        closed=_closed(thread, run.started.closed) if run.started and run.started.closed else [],
        output=run.ended.output if run.ended else None,
        state=root.scope.state,
    )
    load = partial(load_output, by=root.output.by) if load_output else detached
    return Result(record, load, load_state)


def conversation(thread: Thread) -> list[Message]:
    """Return every message of a thread, without the notes that agents were given."""
    history = thread.root.history
    return [m for m in history.everything() + history.held_back() if m.role != "system" or m.agent is None]


def _summary(job: Job) -> BackgroundJob:
    return BackgroundJob(
        id=job.id,
        status="paused" if job.is_paused else "running",
        agent=job.started.agent,
        tool=job.started.tool,
        arguments=job.started.arguments,
    )


def _closed(thread: Thread, pending_ids: tuple[str, ...]) -> list[ev.Asked]:
    calls = [thread.asked[pending_id] for pending_id in pending_ids]
    return [call.asked for call in calls if call.asked]
