"""What the start, the end and the guardrails of a run do to its thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tasuki import events as ev
from tasuki.engine.journal.frame import Frame
from tasuki.engine.journal.patches import patched
from tasuki.messages import Message

if TYPE_CHECKING:
    from tasuki.engine.journal.thread import Thread

_STOPPED = "The turn above was stopped before it finished. Do not take it up again unless asked to."
_WITHHELD = "The answer above failed a check and was withheld. The user has not seen it."


def run_started(thread: Thread, root: Frame, event: ev.RunStarted) -> None:
    if thread.status == "cancelled":
        root.talk.add(Message("system", _STOPPED))
    thread.status, thread.run, thread.started, thread.ended = "running", event.run, event, None
    thread.hops = thread.steps = thread.tokens = 0
    thread.worked, thread.since, thread.limits = 0.0, event.time, event.limits
    thread.first_message, thread.assigned = len(root.talk.transcript), ""
    if event.metadata:
        thread.metadata = thread.metadata | event.metadata
    if event.request_id is not None:
        thread.requests[event.request_id] = event.seq
    if event.state_type:
        thread.state_type = event.state_type
    if event.changes:
        root.scope.state = patched(root.scope.state, event.changes)

    root.closed = root.forced = root.handed_back = False
    root.output, root.output_by, root.arrival = None, "", None
    root.path, root.visits = [], {}
    root.taken.clear()
    root.begin_step(event.run, event.seq)
    root.arrive(event.agent)
    root.talk.greeted.add(event.agent)
    root.unchecked = event.messages if event.guarded else None
    said = next((m.content for m in reversed(event.messages) if m.role == "user"), "")
    root.input, root.input_by = said if event.input is None else event.input, ""
    thread.title = thread.title or said[:80]
    if not event.guarded:
        root.talk.hear(event.messages)


def run_resumed(thread: Thread, root: Frame, event: ev.RunResumed) -> None:
    if thread.status == "running":  # it crashed, some time after its last event
        last = next(e for e in reversed(thread.events) if e is not event and type(e) is not ev.Posted)
        thread.worked += last.time - thread.since
    elif thread.status == "failed":  # someone chose to try again, so the model gets its chances again
        for frame in thread.frames.values():
            frame.slips = 0
    thread.status, thread.run, thread.since = "running", event.run, event.time
    thread.ended, thread.assigned = None, ""
    thread.limits = {**(thread.limits or {}), **(event.limits or {})}


def run_ended(thread: Thread, root: Frame, event: ev.RunEnded) -> None:
    if thread.status == "running":
        thread.worked += event.time - thread.since
    thread.status, thread.ended = event.status, event
    root.closed = event.status == "done" and not thread.assigned
    if event.status == "held":
        thread.holder = event.agent


def checked(thread: Thread, frame: Frame, event: ev.Checked) -> None:
    frame.verdict = event
    if event.stage == "output" and event.guardrail:
        frame.talk.add(Message("system", _WITHHELD))
    elif event.stage == "input" and not event.guardrail:
        if frame.unchecked:
            frame.talk.hear(frame.unchecked)
        frame.unchecked = None


def posted(thread: Thread, root: Frame, event: ev.Posted) -> None:
    # The suffix keeps a person's words from ever passing as the turns of an agent with the same name.
    root.talk.add(Message("assistant", event.text, f"{event.agent} (a person)"))


def state_changed(thread: Thread, frame: Frame, event: ev.StateChanged) -> None:
    scope = frame.scope
    scope.state = patched(scope.state, event.changes)
    for write in frame.writes:
        scope.writers.update((change.path[0], write.writer) for change in write.changes)
        if call := frame.calls.get(write.call_id):
            call.left = (event.seq, scope.state)
    if scope.log is not None:
        scope.log += frame.writes
    frame.writes = []


HANDLERS: dict[type, Callable[[Thread, Frame, Any], None]] = {
    ev.RunStarted: run_started,
    ev.RunResumed: run_resumed,
    ev.RunEnded: run_ended,
    ev.Checked: checked,
    ev.Posted: posted,
    ev.StateChanged: state_changed,
}
