"""The calls by which a model moves control: transfers and final answers."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import Json, SchemaValidationError
from tasuki.completion import FINAL_ANSWER
from tasuki.engine import prompts
from tasuki.engine.budget import check_arrival
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.arguments import arguments_of, missing_tool, offered_names
from tasuki.engine.steps.available_tools import ToolsByName, output_schema
from tasuki.engine.steps.effects import perform
from tasuki.engine.steps.handoffs import hook_effect
from tasuki.engine.steps.permission import apply_decision, may_run
from tasuki.engine.steps.planning import NO_INPUT, plan_transfer
from tasuki.engine.steps.replies import unused_tools
from tasuki.engine.steps.results import Moved, finish
from tasuki.handoff import Handoff


async def run_control_call(cursor: FrameCursor, call: Call, calls: list[Call], tools: ToolsByName) -> None:
    """Give a transfer or a final answer its result, now that the reply's ordinary calls have theirs."""
    if call.asked and not call.was_resolved_by_human and await apply_decision(cursor, call):
        return
    edge = _edge_called(cursor, call, tools)
    if edge is None and call.name != FINAL_ANSWER:
        finish(cursor, call, missing_tool(cursor, call), "invalid")
        return
    winner = _winning_move(calls)
    if winner:
        dropped = ev.Move(to=edge.target, trigger="model") if edge else None
        finish(cursor, call, _not_taken(winner), "not_run", dropped)
        return
    try:
        if edge:
            await _transfer(cursor, call, calls, edge)
        else:
            _give_answer(cursor, call, calls)
    except SchemaValidationError as error:
        finish(cursor, call, prompts.BAD_PAYLOAD.format(error=error), "invalid")


def _edge_called(cursor: FrameCursor, call: Call, tools: ToolsByName) -> Handoff | None:
    """Return the handoff that the call names, unless it was hidden from the model."""
    edge = tools.get(call.name)
    if isinstance(edge, Handoff) and (call.name in offered_names(cursor) or _is_routed(cursor)):
        return edge
    return None


def _is_routed(cursor: FrameCursor) -> bool:
    return type(cursor.frame.step.reply) is ev.Routed


def _winning_move(calls: list[Call]) -> ev.Move | None:
    for call in calls:
        if call.move and call.succeeded:
            return call.move
    return None


def _not_taken(winner: ev.Move) -> str:
    if winner.to in ("", ev.END):
        return prompts.TURN_ENDED
    return prompts.WENT_ELSEWHERE.format(target=winner.to)


def _give_answer(cursor: FrameCursor, call: Call, calls: list[Call]) -> None:
    schema = output_schema(cursor, cursor.agent)
    just_used = {other.name for other in calls if other.succeeded}
    unused = [name for name in unused_tools(cursor, cursor.agent.agent) if name not in just_used]
    if schema is None:
        finish(cursor, call, missing_tool(cursor, call), "invalid")
    elif unused:
        finish(cursor, call, prompts.CALL_FIRST.format(tools=", ".join(unused)), "invalid")
    else:
        output = schema.from_arguments(arguments_of(call))
        finish(cursor, call, prompts.ACCEPTED, move=ev.Move(input=output, has_input=True))


async def _transfer(cursor: FrameCursor, call: Call, calls: list[Call], edge: Handoff) -> None:
    frame = cursor.frame
    if (frame.agent, edge.name) in frame.route.idle_edges and not _did_work(calls):
        finish(cursor, call, prompts.NO_PROGRESS, "refused")
        return
    schema = edge.input_schema
    payload = schema.from_arguments(arguments_of(call)) if schema else NO_INPUT
    move = plan_transfer(cursor.agent, edge, "router" if _is_routed(cursor) else "model", payload)
    done = prompts.TRANSFERRED.format(target=edge.target)
    if move.needs_approval or move.needs_hook or cursor.options.guardrails:
        move = replace(move, needs_approval=False, needs_hook=False)
        await _transfer_if_permitted(cursor, call, edge, payload, Moved(result=done, move=move))
    else:
        finish(cursor, call, done, move=move)


async def _transfer_if_permitted(
    cursor: FrameCursor, call: Call, edge: Handoff, payload: Json, done: Moved
) -> None:
    """Pass the guardrails, the approval and the hook, all as the model's own call."""
    check_arrival(cursor, edge.target, is_hop=True)  # before anyone approves, or a hook runs, in vain
    schema = edge.input_schema
    arguments = schema.wrap(payload) if schema else {}
    effect = hook_effect(edge, arguments, schema.load(payload) if schema else None, done)
    if effect.run and not call.was_resolved_by_human:
        await perform(cursor, call, effect)
    elif await may_run(cursor, call, effect):
        finish(cursor, call, done.result, move=done.move)


def _did_work(calls: list[Call]) -> bool:
    return any(not call.control and call.result and call.result.outcome != "invalid" for call in calls)
