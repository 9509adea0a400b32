"""Events as listeners hear them while an output guardrail has yet to pass the text."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.completion import FINAL_ANSWER
from tasuki.engine.journal.frame import Frame

# Fields that hold text, or that code may have copied it into, each with what listeners get instead.
_BLANKS: dict[type, dict[str, Any]] = {
    ev.Answered: {"output": None, "silent": True, "then": None},
    ev.Asked: {"changes": ()},
    ev.Briefed: {"brief": None},
    ev.Decided: {"value": None, "changes": (), "move": None},
    ev.FrameOpened: {"input": None, "shown": (), "messages": ()},
    ev.HandedOff: {"input": None, "task": "", "shown": ()},
    ev.Repaired: {"detail": ""},
    ev.StateChanged: {"changes": ()},
    ev.ToolFinished: {"content": "", "is_json": False, "attachments": (), "changes": (), "move": None},
    ev.ToolReviewed: {"content": None, "changes": (), "move": None},
    ev.Trimmed: {"shown": ()},
}


def without_text(event: ev.StoredEvent, frame: Frame) -> ev.StoredEvent:
    """A copy without anything that is, or may become, the run's answer. The journal keeps the original."""
    match event:
        case ev.ModelReplied(message=message):
            calls = [replace(c, arguments="{}") if c.name == FINAL_ANSWER else c for c in message.tool_calls]
            return replace(event, message=message.replace(content="", tool_calls=tuple(calls), native=None))
        case ev.ToolStarted() if not frame.calls[event.call_id].in_batch:
            return replace(event, arguments={})
        case ev.FannedOut() | ev.FrameClosed():
            return _without_inputs(event)
    blanks = _BLANKS.get(type(event))
    return replace(event, **blanks) if blanks else event


def _without_inputs(event: ev.FannedOut | ev.FrameClosed) -> ev.StoredEvent:
    names = ("next",) if isinstance(event, ev.FrameClosed) else ("branches", "waiting")
    return replace(
        event, **{name: tuple(replace(t, input=None) for t in getattr(event, name)) for name in names}
    )
