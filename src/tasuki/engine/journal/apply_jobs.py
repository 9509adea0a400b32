"""What background jobs do to their thread.

A job is a fork of the thread that runs one call. Its events are stored inside the thread's own journal.
"""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine.history import keep_job_memory, open_job, outcome_messages
from tasuki.engine.journal.apply_calls import tell_callers
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.due import RunJob
from tasuki.engine.journal.frame import Frame, Scope, new_frame
from tasuki.engine.journal.patches import patched
from tasuki.engine.journal.thread import Job, RunState, Thread
from tasuki.messages import Message

_FOR_RESULTS = (ev.ModelReplied, ev.ModelSpent, ev.FileSent)


def job_started(thread: Thread, frame: Frame, event: ev.JobStarted) -> None:
    call = frame.step.calls[event.call_id]
    call.job = event.job
    call.attempts = 1
    call.started = ev.ToolStarted(call_id=call.id, tool=call.name, arguments=event.arguments)
    tell_callers(frame, call)
    thread.last_job = event.job
    thread.run.spending.jobs += 1
    origin = _fork(thread, frame, event)
    thread.jobs[event.job] = Job(
        started=event,
        owner=owner_of(frame),
        asking=call,
        since=_left_conversation_at(frame),
        origin=origin,
        thread=_fork(origin, origin.root, event),
        memory=frame.history.memory_of(frame.member, event.tool),
    )


def fork_of(job: Job) -> Thread:
    """Return a new copy of the job's thread as it was when the job started."""
    return _fork(job.origin, job.origin.root, job.started)


def _fork(source: Thread, frame: Frame, event: ev.JobStarted) -> Thread:
    """Return a thread whose root stands where `frame` does, with only the job's call left to run."""
    thread = Thread()
    thread.job = event.job
    thread.events = source.events.copy()
    thread.status = "paused"  # until a process takes it up
    thread.format = source.format
    thread.state_type = source.state_type
    thread.prompts = source.prompts.copy()
    thread.unknown_outcomes = source.unknown_outcomes.copy()
    thread.left_behind = source.left_behind
    thread.run = RunState(
        follows_fork=source.run.follows_fork,
        started=source.run.started,
        limits=source.run.limits,
        spending=source.run.spending,
        worked=source.run.seconds_at(event.time) if source.status == "running" else source.run.worked,
    )
    thread.root = thread.frames[0] = _root(frame, event)
    return thread


def _root(frame: Frame, event: ev.JobStarted) -> Frame:
    history = open_job(frame.history, frame.member, event)
    root = new_frame(0, "", history, Scope(frame.scope.state, log=[]))
    root.team = frame.team
    root.input = frame.input
    root.output = frame.output
    root.prompts = frame.prompts.copy()
    root.sticky.payloads = frame.sticky.payloads.copy()
    root.arrive(frame.agent)
    call = Call(event.call_id, event.tool, frame.step.calls[event.call_id].arguments, from_model=True)
    root.begin_step(frame.step.run, frame.step.seq, RunJob([call], unfinished=1))
    root.step.calls[call.id] = call
    return root


def owner_of(frame: Frame) -> ev.Member:
    """Return the member of the conversation that the frame works for."""
    while delegation := frame.delegation:
        frame = delegation.parent
    return frame.member


def _left_conversation_at(frame: Frame) -> int:
    """Return the reply's event or, in a branch or a delegate, the event that began the outermost of those."""
    seq = frame.step.seq
    while frame.child:
        if frame.kind != "team":
            seq = frame.child.parent.step.seq
        frame = frame.child.parent
    return seq


def job_cancelled(thread: Thread, frame: Frame, event: ev.JobCancelled) -> None:
    job = thread.jobs[event.job]
    job.is_announced = True
    if not job.finished:
        job.cancelled = event.reason


def job_finished(thread: Thread, root: Frame, event: ev.JobFinished) -> None:
    job = thread.jobs[event.job]
    job.finished = event
    root.scope.state = patched(root.scope.state, event.changes)
    root.scope.writers.update((change.path[0], event.tool) for change in event.changes)
    thread.asked |= job.thread.asked
    thread.decisions |= job.thread.decisions
    thread.unknown_outcomes -= job.origin.unknown_outcomes - job.thread.unknown_outcomes
    thread.unknown_outcomes |= job.thread.unknown_outcomes - job.origin.unknown_outcomes
    keep_job_memory(job.memory, job.origin.root.history, job.thread.root.history, job.member, event.tool)


def job_delivered(thread: Thread, frame: Frame, event: ev.JobDelivered) -> None:
    job = thread.jobs.pop(event.job)
    own_events = job.thread.events[job.started.seq :]
    thread.run.from_jobs += [each for each in own_events if isinstance(each, _FOR_RESULTS)]
    if event.quiet:
        return
    frame.visit.is_reporting |= bool(thread.run.started and thread.run.started.job)
    result = result_of_job(job)
    if event.content is not None:
        result = result.replace(content=event.content)
    hidden_from = frame.history.cut_since(job.since)
    if new_filters(frame, job):  # they have been through the call once, and would now take it for a new turn
        hidden_from += (job.member,)
    call, result = outcome_messages(result, job.call.arguments, event.job, hidden_from)
    frame.history.add(call)
    frame.history.add_results([result])
    if event.note:
        frame.history.add(Message("system", event.note, frame.agent, team=frame.team))
    frame.route.idle_edges.clear()


def new_filters(frame: Frame, job: Job) -> list[ev.FilterRef]:
    """Return the filters that the job's agent has come under since it started the job."""
    applied = job.origin.root.history.filters(job.member)
    return [ref for ref in frame.history.filters(job.member) if ref not in applied]


def result_of_job(job: Job) -> Message:
    """Return a finished job's result, as its agent would have been shown it."""
    assert job.finished is not None
    result = job.thread.root.history.last_result()
    if job.finished.remark:
        return result.replace(content=f"[{job.finished.remark}]\n{result.content}")
    return result
