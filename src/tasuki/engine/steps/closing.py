"""Winding up work that will not go on, so that every call still gets its one result."""

from __future__ import annotations

from collections.abc import Iterable

from tasuki import events as ev
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.apply_control import HOPS
from tasuki.engine.journal.frame import Call, Frame
from tasuki.engine.state import merge
from tasuki.errors import StateError


def wind_up(line: FrameCursor, why: str) -> None:
    """Close every open call and child of a frame, and keep the writes of those that finished."""
    frame = line.frame
    _close(line, frame.children.values(), why)
    for call in list(frame.calls.values()):
        if call.reviewing:
            line.record(ev.ToolReviewed(call.id, call.name))
        elif call.result is None:
            line.record(_interrupted(frame, call, why))
    if frame.move and frame.move.trigger in HOPS and frame.move.to not in ("", ev.END):
        # Its call's result already says that control moved.
        line.record(ev.Repaired("handoff_rejected", f"The handoff to {frame.move.to} did not happen."))
    if frame.fan:
        line.record(ev.Joined())
    if frame.writes:
        merge_writes(line, strict=False)


def close_frame(line: FrameCursor, error: str) -> None:
    wind_up(line, error)
    drop_debts(line)
    line.record(ev.FrameClosed(error))


def close_children(line: FrameCursor, call_id: str) -> None:
    """A call that has ended leaves nothing open beneath it, even after a timeout."""
    frame, why = line.frame, "the call that started it has ended"
    if frame.delegates:
        _close(line, frame.delegates.get(call_id, ()), why)
    if len(frame.calls) > len(frame.batch or ()):
        stem = f"{call_id}_"
        for nested in [c for c in frame.calls.values() if c.result is None and c.id.startswith(stem)]:
            _close(line, (frame.delegates or {}).get(nested.id, ()), why)
            line.record(_interrupted(frame, nested, why))


def drop_debts(line: FrameCursor) -> None:
    if debts := line.frame.debts:
        line.record(ev.DebtsDropped(tuple(target for debt in reversed(debts) for target in debt.targets)))


def merge_writes(line: FrameCursor, *, strict: bool = True) -> None:
    """Take up a step's writes. A clash stops the run; the next message keeps the first writer's value."""
    changes, refused = merge(line.frame.scope, line.frame.writes, line.state_types)
    if refused and strict:
        raise StateError(refused[0])
    line.record(ev.StateChanged(tuple(changes), " ".join(refused)))


def _close(line: FrameCursor, children: Iterable[Frame], why: str) -> None:
    """Close the innermost first, without recursion, so that any depth can be wound up."""
    stack, outermost_first = list(children), []
    while stack:
        if not (frame := stack.pop()).closed:
            outermost_first.append(frame)
            stack += frame.children.values()
    for frame in reversed(outermost_first):
        close_frame(line.child(frame), why)


def _interrupted(frame: Frame, call: Call, why: str) -> ev.ToolFinished:
    delegate = frame.children.get(call.id)
    if call.asked and call.asked.kind == "question":
        return ev.ToolFinished(
            call.id, call.name, f"Its question was not answered, because {why}.", "not_run"
        )
    if call.attempts and not (
        call.in_batch or call.in_flight or (call.asked and call.asked.kind == "unknown")
    ):
        return ev.ToolFinished(call.id, call.name, f"It stopped, and did not go on because {why}.", "error")
    if delegate.started_tools if delegate else call.attempts:
        return ev.ToolFinished(call.id, call.name, "This call was interrupted, and may have run.", "unknown")
    return ev.ToolFinished(call.id, call.name, f"Not run, because {why}.", "not_run")
