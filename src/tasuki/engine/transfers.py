"""A model's transfers and final answers, and the handoff itself."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.callbacks import off_loop, required_arguments
from tasuki.engine.arguments import arguments_of, missing_tool, offered_names
from tasuki.engine.budget import check_arrival
from tasuki.engine.effects import Effect, is_admitted, is_decided, perform
from tasuki.engine.fold_control import HOPS
from tasuki.engine.frame import Call
from tasuki.engine.kit import FINAL_ANSWER, Offer
from tasuki.engine.line import Line
from tasuki.engine.live_context import LiveContext
from tasuki.engine.offers import output_shape
from tasuki.engine.planning import NO_INPUT, plan
from tasuki.engine.results import Moved, finish
from tasuki.engine.values import typed_payload
from tasuki.errors import ResumeError
from tasuki.handoff import Handoff
from tasuki.shapes import Json, Mismatch, to_json

_NO_PROGRESS = (
    "Not transferred: you already made this transfer, and the conversation came back with nothing done. "
    "Answer the user yourself now."
)


async def settle_control(line: Line, call: Call, batch: list[Call], offers: dict[str, Offer]) -> None:
    """Settle a transfer or a final answer, now that the reply's ordinary calls have their results."""
    if call.asked and await is_decided(line, call):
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
        except Mismatch as error:
            finish(line, call, f"Not accepted: bad arguments. {error}. Mend them and call again.", "invalid")


async def take_move(line: Line, move: ev.Move) -> None:
    """Carry out the move that a reply's calls, or a node, settled on."""
    if move.to in ("", ev.END):
        line.record(ev.Answered(move.input, move.by, silent=not move.has_input, end=move.to == ev.END))
    else:
        await hand_off(line, move)


async def hand_off(line: Line, move: ev.Move, source: str = "") -> None:
    """Move control along an edge that `source` declared."""
    frame = line.frame
    check_arrival(line, move.to, is_hop=move.trigger in HOPS)
    if (move.needs_approval or move.needs_hook) and not await _passes_gate(line, move, source or frame.agent):
        return
    note = move.note
    if dropped := [name for name in frame.not_taken if name not in ("", ev.END, move.to)]:
        note = (
            f"{note} {frame.agent} also asked for {', '.join(dropped)}; that transfer was not taken.".strip()
        )
    exits = line.exits(frame.agent) if move.trigger in HOPS else None
    owes = tuple(name for name in exits.fixed if name != line.kit.agent.tool_node) if exits else ()
    fields = (move.edge, move.input, move.has_input, move.by, move.task, note, move.context, move.shown)
    line.record(ev.HandedOff(move.to, move.trigger, *fields, owes))


def _winning_move(batch: list[Call]) -> ev.Move | None:
    return next((c.move for c in batch if c.move and c.result and c.result.outcome == "ok"), None)


def _give_answer(line: Line, call: Call) -> None:
    shape = output_shape(line, line.kit)
    if shape is None:
        return finish(line, call, missing_tool(line, call), "invalid")
    if unused := [name for name in line.kit.agent.must_call if name not in _used(line)]:
        return finish(line, call, f"Not accepted: call {', '.join(unused)} before you answer.", "invalid")
    output = to_json(shape.load(shape.unwrap(arguments_of(call))))
    return finish(line, call, "Accepted.", move=ev.Move(input=output, has_input=True))


def _used(line: Line) -> set[str]:
    done = (call.name for call in line.frame.batch or () if call.result and call.result.outcome == "ok")
    return line.frame.used.union(done)


async def _transfer(line: Line, call: Call, batch: list[Call], edge: Handoff) -> None:
    frame, shape = line.frame, edge.input_shape
    did_work = len(batch) > 1 and any(
        not c.control and c.result and c.result.outcome != "invalid" for c in batch
    )
    if (frame.agent, edge.name) in frame.taken and not did_work:
        return finish(line, call, _NO_PROGRESS, "refused")
    arguments = arguments_of(call) if shape else {}
    payload = shape.load(shape.unwrap(arguments)) if shape else None
    move = await plan(
        line, edge, "router" if frame.routed else "model", to_json(payload) if shape else NO_INPUT
    )
    done = f"Transferred to {edge.target}."
    if move.needs_approval or move.needs_hook:
        check_arrival(line, edge.target, is_hop=True)  # before anyone approves, or any hook runs, in vain
        move = replace(move, needs_approval=False, needs_hook=False)
    if edge.on_handoff:
        await perform(line, call, Effect(arguments, _hook(edge, payload, Moved(done, move)), edge.approval))
    elif not (edge.approval or line.guardrails) or await is_admitted(
        line, call, Effect(arguments, None, edge.approval)
    ):
        finish(line, call, done, move=move)
    return None


async def _passes_gate(line: Line, move: ev.Move, source: str) -> bool:
    """The approval and the hook of an edge that no model's call stands for."""
    call = line.frame.call(f"{line.frame.step_id}.handoff", move.edge)
    if call.result is None and not await is_decided(line, call):
        edge = line.roster.recorded_edge(source, move.edge)
        if edge is None and move.needs_hook:
            raise ResumeError(
                f"This thread is about to take {move.edge!r}, but {source!r} declares no such edge, so its "
                "on_handoff cannot run. List that Handoff on the agent, or send the thread a new message."
            )
        await _perform_gate(line, call, move, edge)
    assert call.result is not None
    if call.result.outcome in ("ok", "unknown"):
        return True
    if move.trigger == "code":
        line.record(
            ev.Repaired(
                "handoff_rejected",
                f"The handoff to {move.to} did not happen. Go on yourself.",
                call.result.content,
            )
        )
    else:
        line.record(ev.Answered(silent=True, end=True))
    return False


async def _perform_gate(line: Line, call: Call, move: ev.Move, edge: Handoff | None) -> None:
    payload: Json = move.input
    arguments = payload if isinstance(payload, dict) else {"input": payload} if move.has_input else {}
    effect = Effect(arguments, None, edge.approval if edge else True, is_step=True)
    if edge and edge.on_handoff:
        typed = typed_payload(line, edge, move)
        effect.run = _hook(edge, typed, "Done.")
        await perform(line, call, effect)
    elif await is_admitted(line, call, effect):
        finish(line, call, "Approved.")


def _hook(edge: Handoff, payload: Any, result: Any) -> Any:
    async def run(ctx: LiveContext) -> Any:
        hook: Any = edge.on_handoff
        await off_loop(hook, *(ctx, payload)[: 1 if required_arguments(hook) == 1 else 2])
        return result

    return run
