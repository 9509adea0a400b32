"""The calls by which a model moves control: transfers and final answers."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError
from tasuki.completion import FINAL_ANSWER
from tasuki.engine.budget import check_arrival
from tasuki.engine.compile.agent import Offer
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.frame import Call
from tasuki.engine.steps.arguments import arguments_of, missing_tool, offered_names
from tasuki.engine.steps.effects import Effect, is_admitted, is_decided, perform
from tasuki.engine.steps.handoffs import hook_of
from tasuki.engine.steps.offers import output_schema
from tasuki.engine.steps.planning import NO_INPUT, plan
from tasuki.engine.steps.results import Moved, finish
from tasuki.handoff import Handoff

_NO_PROGRESS = (
    "Not transferred: you already made this transfer, and the conversation came back with nothing done. "
    "Answer the user yourself now."
)


async def settle_control(line: FrameCursor, call: Call, batch: list[Call], offers: dict[str, Offer]) -> None:
    """Settle a transfer or a final answer, now that the reply's ordinary calls have their results."""
    if call.asked and not call.is_vouched_for and is_decided(line, call):
        return
    edge = offers.get(call.name)
    is_routed = line.frame.routed
    if call.name != FINAL_ANSWER and not (
        isinstance(edge, Handoff) and (is_routed or call.name in offered_names(line))
    ):
        finish(line, call, missing_tool(line, call), "invalid")
    elif winner := _winning_move(batch):
        went = (
            f"the conversation went to {winner.to}"
            if winner.to not in ("", ev.END)
            else "your turn has ended"
        )
        dropped = ev.Move(edge.target, "model") if isinstance(edge, Handoff) else None
        finish(line, call, f"Not taken: {went} instead.", "not_run", dropped)
    else:
        try:
            if isinstance(edge, Handoff):
                await _transfer(line, call, batch, edge)
            else:
                _give_answer(line, call)
        except SchemaValidationError as error:
            finish(line, call, f"Not accepted: bad arguments. {error}. Mend them and call again.", "invalid")


def _winning_move(batch: list[Call]) -> ev.Move | None:
    return next((c.move for c in batch if c.move and c.result and c.result.outcome == "ok"), None)


def _give_answer(line: FrameCursor, call: Call) -> None:
    shape = output_schema(line, line.kit)
    if shape is None:
        return finish(line, call, missing_tool(line, call), "invalid")
    if unused := [name for name in line.kit.agent.must_call if name not in _used(line)]:
        return finish(line, call, f"Not accepted: call {', '.join(unused)} before you answer.", "invalid")
    output = shape.checked(shape.unwrap(arguments_of(call)))
    return finish(line, call, "Accepted.", move=ev.Move(input=output, has_input=True))


def _used(line: FrameCursor) -> set[str]:
    done = (call.name for call in line.frame.batch or () if call.result and call.result.outcome == "ok")
    return line.frame.used.union(done)


async def _transfer(line: FrameCursor, call: Call, batch: list[Call], edge: Handoff) -> None:
    frame, shape = line.frame, edge.input_schema
    if (frame.agent, edge.name) in frame.taken and not _did_work(batch):
        return finish(line, call, _NO_PROGRESS, "refused")
    plain = shape.checked(shape.unwrap(arguments_of(call))) if shape else NO_INPUT
    move = plan(frame.agent, edge, "router" if frame.routed else "model", plain)
    done = f"Transferred to {edge.target}."
    if move.needs_approval or move.needs_hook or line.guardrails:
        check_arrival(line, edge.target, is_hop=True)  # before anyone approves, or a hook runs, in vain
        move = replace(move, needs_approval=False, needs_hook=False)
        arguments = {} if shape is None else {"value": plain} if shape.wrapped else plain
        payload = shape.load(plain) if shape else None
        effect = Effect(arguments, hook_of(edge, payload), edge.approval, result=Moved(done, move))
        if effect.run and not call.is_vouched_for:
            await perform(line, call, effect)
            return None
        if not await is_admitted(line, call, effect):
            return None
    return finish(line, call, done, move=move)


def _did_work(batch: list[Call]) -> bool:
    return any(not call.control and call.result and call.result.outcome != "invalid" for call in batch)
