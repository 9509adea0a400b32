"""A graph node that runs a function."""

from __future__ import annotations

from functools import partial
from typing import Any

from tasuki import events as ev
from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki.commands import Command
from tasuki.engine.budget import check_step
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.effects import perform
from tasuki.engine.steps.permission import Effect, apply_decision
from tasuki.errors import OutputError
from tasuki.nodes import FunctionNode


async def run_function(cursor: FrameCursor, node: FunctionNode) -> None:
    """First bring the node's call to its result. Once its writes are merged, take that as its answer."""
    if node.function is None:
        cursor.record(ev.Answered(silent=True))
        return
    call = cursor.frame.call(cursor.frame.step.id, node.name)
    if call.result is not None:
        cursor.record(_answer(call))
    elif not await apply_decision(cursor, call):
        if not call.attempts:
            check_step(cursor)
        effect = Effect(
            arguments={"input": cursor.frame.input.data} if node.approval else {},
            run=partial(_invoke, cursor, node),
            function=node.function,
            approval=node.approval,
            deadline=node.deadline,
            idempotent=node.idempotent,
            is_step=True,
        )
        await perform(cursor, call, effect)


def _answer(call: Call) -> ev.Answered:
    if not call.succeeded:  # a person refused it, so what would follow from it must not run
        return ev.Answered(silent=True, end=True)
    if call.result and call.result.unsent:
        raise OutputError(
            f"The node {call.name!r} gave a value that cannot be passed on. {call.result.content}"
        )
    output = call.value()
    ends = call.move is not None and call.move.to == ev.END
    return ev.Answered(output=output, silent=output is None, end=ends, then=None if ends else call.move)


async def _invoke(cursor: FrameCursor, node: FunctionNode, ctx: LiveContext) -> Any:
    assert node.function is not None
    value = await run_in_thread_if_sync(node.function, ctx)
    if type(value) is cursor.options.state_type.kind:
        ctx.state = value
    return Command(update=value) if node.writes_dicts and isinstance(value, dict) else value
