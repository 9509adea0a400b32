"""Events as listeners get them while an output guardrail has yet to pass the text."""

from __future__ import annotations

from functools import cache
from typing import Any, TypeVar, get_origin

import msgspec
from msgspec.structs import replace

from tasuki import events as ev
from tasuki.completion import FINAL_ANSWER
from tasuki.engine.journal.frame import Frame
from tasuki.messages import Message

E = TypeVar("E", bound=ev.BaseEvent)

# Fields are listed to be shown, so that a new event or field is withheld until someone has thought about it.
_ALWAYS_SHOWN = ("agent", "frame", "seq", "time")
_SHOWN: dict[type, str] = {
    ev.RunStarted: (
        "run messages input metadata limits request_id guarded trace state_type closed job unattended format"
    ),
    ev.RunResumed: "run limits unattended format request_id",
    ev.Steered: "messages request_id metadata",
    ev.RunEnded: "status output error running message expiry",  # it has an output only once that has passed
    ev.Checked: "stage guardrail reason decision message",
    ev.Reviewed: "stage rewritten",
    ev.Posted: "text",
    ev.Forked: "at",
    ev.FileSent: "call_id name media_type size",
    ev.Briefed: "digest",
    ev.Trimmed: "reason left_out summarised",
    ev.ModelReplied: "model usage seconds require_tool draft response",
    ev.ModelSpent: "reason model usage seconds error draft response",
    ev.Routed: "message to confidence",
    ev.Repaired: "slip note",
    ev.ToolStarted: "call_id tool delegation",
    ev.ToolSuspended: "call_id tool",
    ev.ToolFinished: "call_id tool outcome left_out review unsent reused",
    ev.ToolReviewed: "call_id tool",
    ev.Asked: "id kind call_id tool arguments question schema repeat expiry",
    ev.Decided: "id call_id decision by expired",
    ev.StateChanged: "refused note call_id",
    ev.HandedOff: "to trigger edge has_input by note context owes expired",
    ev.Answered: "by spoken end",
    ev.DebtsDropped: "targets",
    ev.FrameOpened: "kind key parent path call_id memory guarded",
    ev.FrameAbandoned: "reason",
    ev.FrameClosed: "error",
    ev.RemoteDelivery: "call_id status message_id context task thread",
    ev.RemoteReplied: "call_id state can_hand_back draft",
    ev.JobStarted: "job call_id tool arguments",
    ev.JobEvent: "job",
    ev.JobCancelled: "job reason",
    ev.JobFinished: "job tool outcome refused",
    ev.JobDelivered: "job note quiet",
}


def without_text(event: E, frame: Frame | None) -> E:
    """Return a copy without anything that is, or may become, the run's answer."""
    kind = type(event)
    shown = {name: getattr(event, name) for name in (*_ALWAYS_SHOWN, *_SHOWN.get(kind, "").split())}
    return kind(**(_blanks(kind) | shown | _partly_shown(event, frame)))


def _partly_shown(event: ev.BaseEvent, frame: Frame | None) -> dict[str, Any]:
    match event:
        case ev.ModelReplied(message=message):
            calls = [replace(c, arguments="{}") if c.name == FINAL_ANSWER else c for c in message.tool_calls]
            return {"message": Message("assistant", agent=message.agent, tool_calls=tuple(calls))}
        case ev.ToolStarted() if frame and frame.step.calls[event.call_id].from_model:
            return {"arguments": event.arguments, "requested": event.requested}
        case ev.RemoteReplied():
            return {"message": Message("assistant", agent=event.agent)}
        case ev.JobEvent():
            return {"event": without_text(event.event, None)}
        case ev.Answered():
            return {"silent": True}
        case ev.Filtered():
            return {"view": ev.ViewChange(member=event.view.member, mode=event.view.mode)}
        case ev.FannedOut():
            return {"branches": _without_inputs(event.branches), "waiting": _without_inputs(event.waiting)}
        case ev.FrameClosed():
            return {"next": _without_inputs(event.next)}
    return {}


def _without_inputs(targets: tuple[ev.Target, ...]) -> tuple[ev.Target, ...]:
    return tuple(ev.Target(node=target.node, source=target.source, sent=target.sent) for target in targets)


@cache
def _blanks(kind: type[ev.BaseEvent]) -> dict[str, Any]:
    """Return an empty value for each field that has no default."""
    empty: dict[Any, Any] = {str: "", int: 0, float: 0.0, dict: {}, list: [], tuple: ()}
    required = [field for field in msgspec.structs.fields(kind) if field.required]
    return {field.name: empty.get(get_origin(field.type) or field.type) for field in required}
