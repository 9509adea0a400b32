"""A remote agent's turn. It is one effect, which stops each time that the agent waits for a person."""

from __future__ import annotations

from functools import partial
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError
from tasuki.engine import prompts
from tasuki.engine.budget import check_remote_depth, check_step
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.effects import perform
from tasuki.engine.steps.permission import Effect, apply_decision
from tasuki.engine.steps.remote_messages import first_message
from tasuki.engine.steps.results import Moved
from tasuki.errors import OutputError, ToolError
from tasuki.remote_agent import RemoteAgent


async def run_remote_agent(cursor: FrameCursor, agent: RemoteAgent) -> None:
    call = cursor.frame.call(cursor.frame.step.id, agent.name)
    if call.result is not None:
        cursor.record(_answer(cursor, agent, call))
    elif not await apply_decision(cursor, call):
        if not call.attempts:
            check_step(cursor)
            check_remote_depth(cursor)
        effect = Effect(
            arguments=call.started.arguments if call.started else _arguments(cursor, agent),
            run=partial(_take_turn, cursor, agent, call),
            idempotent=call.attempts > 0,  # the turn knows what it has sent, and asks about that instead
            is_step=True,
        )
        await perform(cursor, call, effect)


def _arguments(cursor: FrameCursor, agent: RemoteAgent) -> dict[str, Any]:
    message = first_message(cursor, agent)
    files = [file.name or file.media_type for file in message.files]
    return {"message": message.content} | ({"files": files} if files else {})


async def _take_turn(cursor: FrameCursor, agent: RemoteAgent, call: Call, ctx: LiveContext) -> Moved:
    from tasuki.engine.steps.remote_turn import Turn  # which loads the SDK

    return await ctx.open_children().watch(Turn(cursor, agent, call).take())


def _answer(cursor: FrameCursor, agent: RemoteAgent, call: Call) -> ev.Answered:
    turn = cursor.frame.visit.remote
    reply = turn.reply if turn and turn.reply and not turn.reply.asks else None
    if not call.succeeded or (reply and reply.state == "declined" and not call.move):
        if cursor.frame.delegation:
            raise ToolError(prompts.REMOTE_DECLINED.format(agent=agent.name))
        return ev.Answered(silent=True, end=True)  # what would follow from it must not run
    output = call.value()
    if call.move:
        return ev.Answered(output=output, spoken=reply is not None, silent=not output, then=call.move)
    schema = agent.output_schema
    try:
        if schema:
            output = schema.read(output) if isinstance(output, str) else schema.checked(output)
    except SchemaValidationError as error:
        raise OutputError(
            f"{agent!r} must answer with {schema}, and its answer does not fit: {error}"
        ) from None
    return ev.Answered(output=output, spoken=reply is not None)
