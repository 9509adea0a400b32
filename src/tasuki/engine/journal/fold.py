"""Applying an event to a thread.

A live run and a replayed one both come through here, so they cannot differ.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tasuki import events as ev
from tasuki.engine.journal import (
    apply_calls,
    apply_control,
    apply_frames,
    apply_jobs,
    apply_models,
    apply_remote,
    apply_runs,
)
from tasuki.engine.journal.frame import Frame
from tasuki.engine.journal.thread import Thread


def _job_event(thread: Thread, root: Frame, event: ev.JobEvent) -> None:
    own = thread.jobs[event.job].thread
    assert event.event.seq == len(own.events) + 1, "its job's events are out of order"
    apply(own, event.event)


_HANDLERS: dict[type, Callable[[Thread, Frame, Any], None]] = {
    ev.RunStarted: apply_runs.run_started,
    ev.RunResumed: apply_runs.run_resumed,
    ev.RunEnded: apply_runs.run_ended,
    ev.Steered: apply_runs.steered,
    ev.Checked: apply_runs.checked,
    ev.Reviewed: apply_models.reviewed,
    ev.Posted: apply_runs.posted,
    ev.Forked: apply_runs.forked,
    ev.StateChanged: apply_runs.state_changed,
    ev.Briefed: apply_models.briefed,
    ev.Filtered: apply_models.filtered,
    ev.Trimmed: apply_models.trimmed,
    ev.ModelReplied: apply_models.model_replied,
    ev.Routed: apply_models.replied,
    ev.ModelSpent: apply_models.model_spent,
    ev.Repaired: apply_models.repaired,
    ev.ToolStarted: apply_calls.tool_started,
    ev.ToolSuspended: apply_calls.tool_suspended,
    ev.FileSent: apply_calls.file_sent,
    ev.Asked: apply_calls.asked,
    ev.Decided: apply_calls.decided,
    ev.ToolFinished: apply_calls.tool_finished,
    ev.ToolReviewed: apply_calls.tool_reviewed,
    ev.HandedOff: apply_control.handed_off,
    ev.Answered: apply_control.answered,
    ev.DebtsDropped: apply_control.debts_dropped,
    ev.FrameOpened: apply_frames.frame_opened,
    ev.FrameAbandoned: apply_frames.frame_abandoned,
    ev.FrameClosed: apply_frames.frame_closed,
    ev.FannedOut: apply_frames.fanned_out,
    ev.Joined: apply_frames.joined,
    ev.RemoteDelivery: apply_remote.remote_delivery,
    ev.RemoteReplied: apply_remote.remote_replied,
    ev.JobStarted: apply_jobs.job_started,
    ev.JobEvent: _job_event,
    ev.JobCancelled: apply_jobs.job_cancelled,
    ev.JobFinished: apply_jobs.job_finished,
    ev.JobDelivered: apply_jobs.job_delivered,
}


def apply(thread: Thread, event: ev.StoredEvent) -> None:
    thread.events.append(event)
    frame = thread.frames[event.parent if type(event) is ev.FrameOpened else event.frame]
    _HANDLERS[type(event)](thread, frame, event)
