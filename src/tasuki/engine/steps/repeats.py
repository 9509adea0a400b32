"""Keeping a fork from repeating the effects of the runs that it left behind.

If the same message is being answered again, the same call gets its recorded result, and any other call to
that tool needs approval. After any other message, only the same call does.
"""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call, fingerprint
from tasuki.engine.journal.left_behind import EarlierCall
from tasuki.engine.journal.thread import Thread

REPEAT_QUESTION = "{name} was already called for an earlier version of this conversation. Call it again?"


def reuse_result(cursor: FrameCursor, call: Call, arguments: dict[str, Any]) -> bool:
    """Give the call the result that it had when this message was answered before. Return False if none."""
    thread = cursor.thread
    wanted = fingerprint(call.name, arguments)
    view = _view_of(thread.events, thread.run.started, cursor.frame.id, cursor.frame.agent)
    earlier_calls = sorted(thread.left_behind.by_tool[call.name], key=lambda earlier: -earlier.run.seq)
    for earlier in earlier_calls:
        if earlier.is_settled or earlier.fingerprint != wanted or not _is_answered_again(thread, earlier):
            continue
        started = earlier.started
        earlier_view = _view_of(thread.events[: started.seq], earlier.run, started.frame, started.agent)
        if _is_whole(earlier) and earlier_view == view:
            _record_again(cursor, call, earlier)
            return True
    return False


def repeated_calls(
    thread: Thread, call: Call, arguments: dict[str, Any], *, is_step: bool
) -> list[EarlierCall]:
    """Return the calls that were left behind, and whose effect this one might repeat."""
    if is_step and not thread.run.follows_fork:
        return []  # a node runs in every turn, and has no arguments to differ by
    wanted = fingerprint(call.name, arguments)
    repeated = []
    for earlier in thread.left_behind.by_tool[call.name]:
        is_same = is_step or (earlier.fingerprint == wanted and not earlier.is_settled)
        if earlier.outcome in ("ok", "unknown") and (is_same or _is_answered_again(thread, earlier)):
            repeated.append(earlier)
    return repeated


def _record_again(cursor: FrameCursor, call: Call, earlier: EarlierCall) -> None:
    for event in earlier.events:
        copy = replace(event, call_id=call.id, frame=0)
        if type(copy) is ev.ToolFinished:
            copy = replace(copy, reused=earlier.started.seq, changes=earlier.changes + copy.changes)
        cursor.record(copy)


def _is_answered_again(thread: Thread, earlier: EarlierCall) -> bool:
    started = thread.run.started
    assert started is not None
    return thread.run.follows_fork and started.messages[-1:] == earlier.run.messages[-1:]


def _is_whole(earlier: EarlierCall) -> bool:
    """Return True if it succeeded, any hook has seen it, and its record holds all that it asked for."""
    result = earlier.result
    if result is None or result.outcome != "ok":
        return False
    if result.review and type(earlier.events[-1]) is not ev.ToolReviewed:
        return False
    moves = [getattr(event, "move", None) for event in earlier.events]
    return not any(move.adhoc for move in moves if move)


def _view_of(
    events: list[ev.StoredEvent], run: ev.RunStarted | None, frame: int, agent: str
) -> list[tuple[str, ...]]:
    """Return a key for what an agent can see, as a tool's result may hold any of that.

    It is the agent's name, the frames around it, and the edges of its run that have hidden something.
    """
    key: list[tuple[str, ...]] = [(agent,)]
    while frame:
        opened = events[frame - 1]
        assert type(opened) is ev.FrameOpened
        started = (e for e in reversed(events[:frame]) if type(e) is ev.ToolStarted)
        delegation = (
            next((e.tool for e in started if e.call_id == opened.call_id), "") if opened.call_id else ""
        )
        key.append((opened.kind, opened.agent, delegation, *opened.path))
        frame = opened.parent
    for event in events[run.seq if run else 0 :]:
        if type(event) is ev.HandedOff and event.context != "full":
            key.append((event.agent, event.to, event.edge))
    return key
