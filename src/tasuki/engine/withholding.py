"""Events as listeners hear them while an output guardrail has yet to pass the text."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.completion import FINAL_ANSWER


def without_text(event: ev.StoredEvent) -> ev.StoredEvent:
    """A copy without anything that is, or may become, the run's answer. The journal keeps the original."""
    match event:
        case ev.ModelReplied(message=message):
            calls = [replace(c, arguments="{}") if c.name == FINAL_ANSWER else c for c in message.tool_calls]
            return replace(event, message=message.replace(content="", tool_calls=tuple(calls), native=None))
        case ev.Answered():
            return replace(event, output=None, silent=True, then=None)
        case ev.HandedOff():
            return replace(event, input=None, task="", shown=())
        case ev.ToolFinished():
            return replace(event, content="", is_json=False, move=None)
        case ev.ToolReviewed():
            return replace(event, content=None, move=None)
        case ev.FannedOut() | ev.FrameClosed():
            return _without_inputs(event)
        case ev.Trimmed() | ev.FrameOpened():
            return replace(event, shown=())
    return event


def _without_inputs(event: ev.FannedOut | ev.FrameClosed) -> ev.StoredEvent:
    names = ("next",) if isinstance(event, ev.FrameClosed) else ("branches", "waiting")
    return replace(
        event, **{name: tuple(replace(t, input=None) for t in getattr(event, name)) for name in names}
    )
