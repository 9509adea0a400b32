"""The one loop. Every run, resume, delegation and branch is this, on some frame.

The loop keeps nothing between steps. It takes the step that the frame has due. That step records events,
which change what is due. So a journal that stops anywhere goes on from exactly there.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from tasuki.engine.cursor import Driver, FrameCursor
from tasuki.engine.journal import due
from tasuki.engine.members import act
from tasuki.engine.steps.closing import finish_abandoning
from tasuki.engine.steps.graph import advance, follow_edges, run_branches
from tasuki.engine.steps.handoffs import take_move
from tasuki.engine.steps.input import check_input
from tasuki.engine.steps.replies import validate_reply
from tasuki.engine.steps.state import merge_writes
from tasuki.engine.steps.subagents import run_from_code
from tasuki.engine.steps.tools import call_from_code, run_job_call, run_tool_calls

_STEPS: dict[type, Callable[[FrameCursor, Any], Awaitable[None]]] = {
    due.CheckInput: check_input,
    due.Act: act,
    due.ValidateReply: validate_reply,
    due.RunCalls: run_tool_calls,
    due.RunJob: run_job_call,
    due.TakeMove: take_move,
    due.FollowEdges: follow_edges,
    due.Advance: advance,
    due.RunBranches: run_branches,
}

_STEPS_BETWEEN_YIELDS = 64
_FRAMES_TO_A_STACK = 16


async def drive(cursor: FrameCursor) -> None:
    """Step a frame until it ends. A pause, a limit or a failure leaves by an exception."""
    frame = cursor.frame
    steps = 0
    while frame.due is not due.DONE:
        if frame.abandoned:
            finish_abandoning(cursor)
        elif frame.writes and not isinstance(frame.due, due.RunCalls):
            merge_writes(cursor)
        else:
            await _STEPS[type(frame.due)](cursor, frame.due)
        steps += 1
        if not steps % _STEPS_BETWEEN_YIELDS:
            await asyncio.sleep(0)  # steps that never wait must not starve other runs, or a cancel


def _drive_child(cursor: FrameCursor) -> Awaitable[None]:
    """Drive a child frame. A task starts a new stack, so only `Limits` bound how deep frames go."""
    if cursor.frame.depth % _FRAMES_TO_A_STACK:
        return drive(cursor)
    return asyncio.create_task(drive(cursor))


DRIVER = Driver(drive=_drive_child, run_agent=run_from_code, call_tool=call_from_code)
