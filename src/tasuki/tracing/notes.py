"""Sentences about the events that are neither speech nor calls, in the user's words."""

from __future__ import annotations

from typing import Any, NamedTuple

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.tracing.formatting import counted, duration

FAILURES = ("error", "failed", "crashed", "invalid", "blocked", "unknown", "stopped", "unsent")
"""The statuses that are shown as failures."""

_STATUSES = {
    "ok": "",
    "open": "running",
    "approve": "approved",
    "edit": "approved with edits",
    "reject": "rejected",
    "answer": "answered",
    "dropped": "closed undecided",
    "unknown": "may have run",
    "stopped": "stopped, may have run",
    "unsent": "ran, but its result was not sent",
    "compaction": "summary",
    "guardrail": "for a guardrail",
}
_REPAIRS = {
    "empty": "its reply was empty",
    "output": "its answer did not fit its type",
    "must_route": "it must hand off, and answered instead",
    "must_call": "it must call a tool first",
    "announced": "it announced a transfer that it did not make",
}
_DELIVERIES = {
    "accepted": "The service of {agent} has the message (task: {task}).",
    "refused": "The service of {agent} did not take the message.",
    "lost": "The service of {agent} cannot say whether it got the message.",
}
_TRIMS = {"window": "to fit its window", "overflow": "because its model's context was full"}


class Note(NamedTuple):
    """`title` names the kind of note in a word or two. If `is_loss`, something did not happen as asked."""

    title: str
    text: str
    is_loss: bool = False


def status_text(status: str) -> str:
    """Return a span's status or a call's outcome in words. Success needs none."""
    return _STATUSES.get(status, status.replace("_", " "))


def note_of(event: ev.BaseEvent) -> Note | None:
    return _context_note(event) or _control_note(event) or _user_note(event)


def transfer_note(event: ev.HandedOff) -> Note:
    if event.expired:
        return Note("deadline", f"The person's time ran out, so the thread went back to {event.to}.")
    return Note("transfer", f"A person gave the thread to {event.to}.")


def job_note(event: ev.BaseEvent) -> Note | None:
    """Say how a background job stands. Its own calls and replies are only in the trace."""
    match event:
        case ev.JobEvent(event=ev.Asked() as asked):
            return Note("job", f"Job {event.job} ({asked.tool}) waits for a person.")
        case ev.JobEvent(event=ev.Decided(expired=True) as decided):
            outcome = status_text(decided.decision)
            return Note("deadline", f"The deadline of job {event.job} passed, so its call was {outcome}.")
        case ev.JobCancelled():
            return Note("job", f"Job {event.job} was cancelled.")
        case ev.JobFinished(outcome="ok"):
            return lost_write_note(event) or Note("job", f"Job {event.job} ({event.tool}) has finished.")
        case ev.JobFinished():
            text = f"Job {event.job} ({event.tool}) has ended: {status_text(event.outcome)}."
            return Note("job", text, is_loss=event.outcome in FAILURES)
    return None


def lost_write_note(event: ev.StateChanged | ev.JobFinished) -> Note | None:
    if not event.refused:
        return None
    return Note("state", f"A write to the state was not saved. {event.refused}", is_loss=True)


def _user_note(event: ev.BaseEvent) -> Note | None:
    match event:
        case ev.FileSent():
            return Note("file", f"{event.agent} sent the user {event.name} ({event.size:,} bytes).")
        case ev.RemoteDelivery() if event.status in _DELIVERIES:
            text = _DELIVERIES[event.status].format(agent=event.agent, task=event.task or "none")
            return Note("remote", text, is_loss=event.status != "accepted")
        case ev.Steered():
            return Note("steered", f"A message joined the run: {event.messages[-1].content}")
        case ev.JobDelivered(quiet=False):
            return Note("job", f"{event.agent} is given the outcome of job {event.job}.")
        case ev.Forked():
            point = f"event {event.at}" if event.at else "its start"
            return Note("fork", f"The conversation went back to {point}.")
    return None


def _context_note(event: ev.BaseEvent) -> Note | None:
    agent = event.agent
    match event:
        case ev.Filtered(view=ev.ViewChange(mode="narrow")):
            return Note("filter", f"The context filter of {agent} hid some messages that it had seen.")
        case ev.Filtered():
            return Note("filter", f"The context filter of {agent} was applied to the new messages.")
        case ev.Trimmed():
            return Note("context", _trim_text(event), is_loss=event.reason == "refused")
        case ev.Repaired(slip="handoff_rejected"):
            return Note("handoff", f"The handoff by {agent} did not take place.", is_loss=True)
        case ev.Repaired() if event.slip in _REPAIRS:
            return Note("repair", f"{agent} is asked again, because {_REPAIRS[event.slip]}.")
    return None


def _control_note(event: ev.BaseEvent) -> Note | None:
    match event:
        case ev.Checked() if event.guardrail:
            subject = "a person's decision" if event.decision else f"the {event.stage}"
            return Note("guardrail", f"{event.guardrail} blocked {subject}: {event.reason}", is_loss=True)
        case ev.Reviewed() if event.rewritten:
            stage = {"tool": "call"}.get(event.stage, event.stage.replace("_", " "))
            return Note("guardrail", f"{', '.join(event.rewritten)} rewrote the {stage}.")
        case ev.StateChanged():
            return lost_write_note(event)
        case ev.FrameAbandoned():
            owner = "The last run's unfinished work" if event.frame == 0 else f"The work of {event.agent}"
            return Note("closed", f"{owner} was closed: {event.reason.rstrip('.')}.", is_loss=True)
        case ev.DebtsDropped():
            return Note("skipped", f"These forced steps will not run: {', '.join(event.targets)}.")
    return None


def _trim_text(event: ev.Trimmed) -> str:
    agent = event.agent
    messages = counted(event.left_out, "earlier message")
    if event.reason == "undone":
        return f"Leaving messages out did not help, so {agent} has them back."
    if event.reason == "refused":
        return f"The provider refused the request, so {agent} tries without the content of {messages}."
    if not event.left_out:
        return f"Long messages were cut short for {agent}, {_TRIMS[event.reason]}."
    action = "sees a summary in place of" if event.summarised else "no longer sees"
    return f"{agent} {action} {messages}, {_TRIMS[event.reason]}."


def retry_text(agent: str, model: str, delay: float, reason: str) -> str:
    if reason == "middleware":
        return f"Middleware replaced the reply of {agent}."
    wait = f" in {duration(delay)}" if delay else ""
    return f"{agent} starts its reply again{wait}, on {model}: {reason}"


def failure_text(event: ev.ModelSpent) -> str:
    """Say why a model call failed, as far as the journal knows."""
    return ": ".join(filter(None, [event.error, event.detail]))


def progress_text(data: Any) -> str:
    """Return emitted data on a line. Progress in MCP's form reads as "Indexing (2/3)"."""
    is_progress = isinstance(data, dict) and data.keys() <= {"progress", "total", "message"}
    if not is_progress or not isinstance(data.get("progress"), int | float):
        return to_text(data)
    numbers = [number for number in (data["progress"], data.get("total")) if isinstance(number, int | float)]
    share = "/".join(f"{number:.12g}" for number in numbers)
    return f"{to_text(data['message'])} ({share})" if data.get("message") else share
