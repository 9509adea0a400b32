"""A graph node that runs a function."""

from __future__ import annotations

from typing import Any

from tasuki import events as ev
from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki.commands import Command
from tasuki.engine.budget import check_step
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.effects import Effect, is_decided, perform
from tasuki.engine.steps.tools import recorded_value
from tasuki.nodes import FunctionNode


async def run_function(line: FrameCursor, node: FunctionNode) -> None:
    """First bring the node's call to its result. Once its writes are merged, take that as its answer."""
    if node.function is None:
        return line.record(ev.Answered(silent=True))
    call = line.frame.call(line.frame.step_id, node.name)
    if call.result is None:
        if not is_decided(line, call):
            if not call.attempts:
                check_step(line)
            arguments = {"input": line.frame.input} if node.approval else {}
            await perform(
                line,
                call,
                Effect(
                    arguments,
                    lambda ctx: _invoke(line, node, ctx),
                    node.approval,
                    node.idempotent,
                    is_step=True,
                ),
            )
        return None
    if call.result.outcome != "ok":  # a person refused it, so what would follow from it must not run
        return line.record(ev.Answered(silent=True, end=True))
    output, move = recorded_value(call.result), call.move
    ends = move is not None and move.to == ev.END
    return line.record(ev.Answered(output, silent=output is None, end=ends, then=None if ends else move))


async def _invoke(line: FrameCursor, node: FunctionNode, ctx: LiveContext) -> Any:
    assert node.function is not None
    value = await run_in_thread_if_sync(node.function, ctx)
    if type(value) is line.state_type.kind:
        ctx.state = value
    return Command(update=value) if node.writes_dicts and isinstance(value, dict) else value
