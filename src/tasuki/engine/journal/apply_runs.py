"""What the start, the end and the guardrails of a run do to its thread.

Text that the fold adds to a history is part of the stored format: it rebuilds past requests.
"""

from __future__ import annotations

from typing import Any

from tasuki import events as ev
from tasuki.engine.journal.call import Snapshot
from tasuki.engine.journal.due import ACT, DONE, CheckInput
from tasuki.engine.journal.frame import Frame, Route, Write
from tasuki.engine.journal.patches import patched
from tasuki.engine.journal.thread import Hold, RunState, Thread
from tasuki.engine.value import NO_VALUE, Value
from tasuki.messages import Message

PERSON_SUFFIX = " (a person)"
"""Keeps a person's words from passing as the turns of an agent with the same name."""

_STOPPED = "The turn above was stopped before it finished. Do not take it up again unless asked to."
_WITHHELD = "The answer above failed a check and was withheld. The user has not seen it."


def run_started(thread: Thread, root: Frame, event: ev.RunStarted) -> None:
    if thread.status == "cancelled":
        root.history.add(Message("system", _STOPPED))
    thread.status = "running"
    thread.format = event.format
    thread.assigned = ""
    thread.run = RunState(
        id=event.run,
        started=event,
        resumed_at=event.seq,
        first_message=len(root.history),
        follows_fork=thread.forked_at > (thread.run.started.seq if thread.run.started else 0),
        limits=event.limits,
        is_unattended=event.unattended,
        since=event.time,
    )
    note_request(thread, event, event)
    if event.state_type:
        thread.state_type = event.state_type
    if event.changes:
        root.scope.state = patched(root.scope.state, event.changes)
    if event.job:
        _follow_up(thread, event)
    _start_root(thread, root, event)


def note_request(thread: Thread, event: ev.RunStarted | ev.Steered, run: ev.RunStarted | None) -> None:
    """Keep the parts of a request that belong to the thread as a whole, and so outlast a fork."""
    if event.metadata:
        thread.metadata = thread.metadata | event.metadata
    if run and event.request_id is not None:
        thread.requests[event.request_id] = run.seq


def forked(thread: Thread, root: Frame, event: ev.Forked) -> None:
    """Only `replay` can go back, by passing over the events that this one leaves behind."""
    thread.forked_at = event.seq
    if not event.at:
        root.due = DONE


def _follow_up(thread: Thread, event: ev.RunStarted) -> None:
    """A follow-up counts toward the limits of the message that started its job."""
    thread.run.spending = thread.jobs[event.job].thread.run.spending
    for job in thread.jobs.values():
        job.is_announced |= job.finished is not None


def _request_of(event: ev.RunStarted | ev.Steered, data: Any) -> Value:
    return Value(data=data, seq=event.seq, is_request=True)


def _last_text(event: ev.RunStarted | ev.Steered) -> str:
    for message in reversed(event.messages):
        if message.role == "user":
            return message.content
    return ""


def _start_root(thread: Thread, root: Frame, event: ev.RunStarted) -> None:
    text = _last_text(event)
    thread.title = thread.title or text[:80]
    root.input = (
        thread.request if event.job else _request_of(event, text if event.input is None else event.input)
    )
    root.output = NO_VALUE
    root.abandoned = ""
    root.route = Route()
    # Outcomes that came before the message join the conversation before it.
    has_outcomes = thread.jobs and any(job.finished for job in thread.jobs.values())
    must_wait = event.guarded or (event.messages and has_outcomes)
    root.begin_step(event.run, event.seq, CheckInput(event.messages) if must_wait else ACT)
    root.arrive(event.agent)
    root.sticky.entry_agents.add(event.agent)
    if not must_wait:
        thread.request = root.input
        root.history.add_input(event.messages)


def run_resumed(thread: Thread, root: Frame, event: ev.RunResumed) -> None:
    run = thread.run
    if thread.status == "running":  # it crashed, some time after its last event
        last = next(earlier for earlier in thread.own_events_backwards() if earlier is not event)
        run.worked = run.seconds_at(last.time)
    elif thread.status == "failed":  # someone chose to try again, so the model gets its chances again
        for frame in thread.frames.values():
            frame.visit.invalid_replies = 0
    thread.status = "running"
    thread.format = event.format
    thread.assigned = ""
    run.id = event.run
    run.resumed_at = event.seq
    run.since = event.time
    run.ended = None
    run.is_unattended = event.unattended
    run.limits = {**(run.limits or {}), **(event.limits or {})}


def steered(thread: Thread, frame: Frame, event: ev.Steered) -> None:
    note_request(thread, event, thread.run.started)
    if frame.input.is_request and isinstance(frame.input.data, str):
        frame.input = thread.request = _request_of(event, _last_text(event))
    frame.history.add_input(event.messages)
    frame.route.idle_edges.clear()


def run_ended(thread: Thread, root: Frame, event: ev.RunEnded) -> None:
    if thread.status == "running":
        thread.run.worked = thread.run.seconds_at(event.time)
    thread.status = event.status
    thread.run.ended = event
    if event.status == "done" and not thread.assigned:
        root.due = DONE
    elif event.status == "held":
        if event.expiry and not thread.holder:
            thread.hold = Hold(event.expiry, since=event.time)
        thread.holder = event.agent
    elif event.status == "failed":
        thread.run.failed_at = event.seq


def checked(thread: Thread, frame: Frame, event: ev.Checked) -> None:
    if event.decision:
        return
    frame.step.verdict = event
    if event.stage == "output":
        if event.guardrail:
            frame.history.add(Message("system", _WITHHELD))
        return
    if frame.child:
        frame.history.hide_blocked(event.views, event.seq)
        frame.history.mark_checked(frame.team)
    if not event.guardrail:
        assert isinstance(frame.due, CheckInput)
        if frame.due.messages:
            thread.request = frame.input
            frame.history.add_input(frame.due.messages)
        frame.due = ACT


def posted(thread: Thread, root: Frame, event: ev.Posted) -> None:
    root.history.add(Message("assistant", event.text, event.agent + PERSON_SUFFIX))
    if thread.hold:
        thread.hold = Hold(thread.hold.expiry, since=event.time)


def state_changed(thread: Thread, frame: Frame, event: ev.StateChanged) -> None:
    scope = frame.scope
    scope.state = patched(scope.state, event.changes)
    if event.call_id:
        call = frame.step.calls[event.call_id]
        writes = [Write(call.name, call.changes)]
        call.changes = ()
    else:
        writes = frame.writes
        frame.writes = []
    for write in writes:
        scope.writers.update((change.path[0], write.writer) for change in write.changes)
        if write.call:
            write.call.state_after = Snapshot(event.seq, scope.state)
    if scope.log is not None:
        scope.log += writes
    if event.note:
        frame.history.add(Message("system", event.note, frame.agent, team=frame.team))
