"""Checking that the team's code can still finish a thread's work, before any of that work runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tasuki import events as ev
from tasuki.completion import FINAL_ANSWER
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.due import Advance, FollowEdges, RunBranches, RunCalls, TakeMove
from tasuki.engine.journal.frame import Frame
from tasuki.engine.steps.approvals import NewDecision
from tasuki.engine.steps.arguments import missing_tool
from tasuki.engine.steps.available_tools import all_tools
from tasuki.engine.steps.filtering import filter_of, find_filters
from tasuki.engine.steps.frames import cursor_of, is_run_by_code
from tasuki.engine.steps.graph import check_target_exists
from tasuki.engine.steps.handoffs import check_hook_exists
from tasuki.errors import ResumeError, StateError


def check_state_fits(root: FrameCursor) -> None:
    """Raise `ResumeError` if the stored state no longer fits the type that some open frame gives it."""
    checked = set()
    for frame in root.thread.frames.values():
        state_type = cursor_of(root, frame).options.state_type
        key = (state_type.kind, id(frame.scope.state))
        if state_type.kind and key not in checked:
            checked.add(key)
            try:
                state_type.load(frame.scope.state)
            except StateError as error:
                raise ResumeError(f"This thread cannot go on, and nothing has run. {error}") from None


async def check_resumable(root: FrameCursor, decisions: Sequence[NewDecision]) -> None:
    """Raise `ResumeError` if some open frame needs a member, a tool, an edge or a filter that is gone."""
    decided = {decision.event.call_id: decision.event for decision in decisions}
    for frame in list(root.thread.frames.values()):
        if frame.abandoned or is_run_by_code(frame) or frame.agent == root.thread.holder:
            continue
        cursor = cursor_of(root, frame)
        for name in _later_members(frame):
            check_target_exists(cursor, name)
        if isinstance(frame.due, RunCalls):
            await _check_calls(cursor, [call for call in frame.due.calls if _will_run(call, decided)])
        elif isinstance(frame.due, TakeMove):
            _check_move(cursor, frame.due.move, decided)
        elif not isinstance(frame.due, Advance | RunBranches | FollowEdges):
            _ = cursor.node
        if not isinstance(frame.due, Advance | RunBranches | FollowEdges | TakeMove):
            find_filters(cursor, frame.history.filters(frame.member))


def _later_members(frame: Frame) -> Iterator[str]:
    """Yield the members that the frame is bound to go on to."""
    for edge in frame.pending_edges:
        yield from edge.targets
    if isinstance(frame.due, Advance):
        yield from (target.node for target in frame.due.targets)
    elif isinstance(frame.due, RunBranches):
        yield from (target.node for target in frame.due.fan.waiting)


def _will_run(call: Call, decided: dict[str, ev.Decided]) -> bool:
    decision = decided.get(call.id, call.decision)
    is_allowed = call.asked is None or (decision is not None and decision.decision == "approve")
    return call.result is None and is_allowed


async def _check_calls(cursor: FrameCursor, calls: list[Call]) -> None:
    tools = await all_tools(cursor, cursor.agent) if calls else {}
    for call in calls:
        if call.name not in tools and call.name != FINAL_ANSWER:
            missing_tool(cursor, call)  # which raises if the model was offered it


def _check_move(cursor: FrameCursor, move: ev.Move, decided: dict[str, ev.Decided]) -> None:
    call = cursor.frame.step.calls.get(cursor.frame.step.handoff_call_id)
    if call and not (call.succeeded or _will_run(call, decided)):
        return
    if not (call and call.succeeded):
        check_hook_exists(cursor, move)
    if move.context == "filter":
        filter_of(cursor, move)
