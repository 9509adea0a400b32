"""The one loop. Every run, resume, delegation and branch is this, on some frame.

The loop keeps nothing between steps. It looks at the frame, does the one thing that is due, and records
events, which change the frame. So a journal that stops anywhere goes on from exactly there.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable

from tasuki import events as ev
from tasuki.agent import Agent
from tasuki.engine.compile.team import TeamNode
from tasuki.engine.cursor import FrameCursor, Held
from tasuki.engine.steps.closing import drop_debts, merge_writes
from tasuki.engine.steps.edges import fixed_targets, targets_of
from tasuki.engine.steps.functions import run_function
from tasuki.engine.steps.graph import advance, run_branches
from tasuki.engine.steps.guardrails import check_input
from tasuki.engine.steps.handoffs import take_move
from tasuki.engine.steps.model import judge, think
from tasuki.engine.steps.output import checked_output
from tasuki.engine.steps.subagents import run_team
from tasuki.engine.steps.tool_nodes import move_after_tools
from tasuki.engine.steps.tools import settle
from tasuki.nodes import FunctionNode

_STEPS_BETWEEN_YIELDS = 64
_FRAMES_TO_A_STACK = 16


async def drive(line: FrameCursor) -> None:
    """Step a frame until it ends. A pause, a limit or a failure leaves by an exception."""
    frame, steps = line.frame, 0
    while not frame.closed:
        if frame.unchecked is not None:
            await check_input(line)
        elif frame.batch:
            await settle(line)
        elif frame.writes:
            merge_writes(line)
        elif frame.move:
            await take_move(line, frame.move)
        elif frame.fan:
            await run_branches(line)
        elif frame.next is not None:
            await (advance(line, frame.next) if frame.next else _end(line))
        elif frame.answer:
            await _leave(line, frame.answer)
        else:
            await _act(line)
        steps += 1
        if not steps % _STEPS_BETWEEN_YIELDS:
            await asyncio.sleep(0)  # steps that never wait must not starve other runs, or a cancel


def drive_child(line: FrameCursor) -> Awaitable[None]:
    """A task starts a new stack, so only `Limits` bound how deep frames go."""
    return drive(line) if line.frame.depth % _FRAMES_TO_A_STACK else asyncio.create_task(drive(line))


async def _act(line: FrameCursor) -> None:
    """Have the frame's current node do its work."""
    frame = line.frame
    if frame.agent == line.thread.holder:
        raise Held(frame.agent)
    node = line.node
    if isinstance(node, Agent):
        if frame.reply is not None:
            judge(line, line.kit, frame.reply.content)
        elif node.tool_node and frame.calls and (move := await move_after_tools(line, node.tool_node)):
            await take_move(line, move)
        else:
            await think(line, line.kit)
    elif isinstance(node, FunctionNode):
        await run_function(line, node)
    elif isinstance(node, TeamNode):
        await run_team(line, node)
    else:
        raise Held(node.name)


async def _leave(line: FrameCursor, answer: ev.Answered) -> None:
    """After an answer: follow the node's edges, else pay the newest debt, else end the frame."""
    frame, targets = line.frame, []
    if not answer.end and line.exits(frame.agent):
        targets = await targets_of(line, frame.agent)
    elif not answer.end and frame.debts:
        targets = fixed_targets(line, *frame.debts[-1])
    await (advance(line, targets) if targets else _end(line))


async def _end(line: FrameCursor) -> None:
    frame = line.frame
    drop_debts(line)
    output = await checked_output(line) if line.is_team else None
    line.record(ev.FrameClosed() if frame.parent else ev.RunEnded("done", output))
