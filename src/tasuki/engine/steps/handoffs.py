"""Moving control along an edge, once its approval is given and its hook has run."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from tasuki import events as ev
from tasuki._utils.callbacks import required_arguments, run_in_thread_if_sync
from tasuki.engine.budget import check_arrival
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.history.sharing import shown_after
from tasuki.engine.journal.apply_control import HOPS
from tasuki.engine.journal.frame import Call
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.effects import Effect, is_admitted, is_decided, perform
from tasuki.engine.steps.offers import way_out
from tasuki.engine.steps.planning import edge_of
from tasuki.engine.steps.results import finish
from tasuki.engine.steps.values import typed_payload
from tasuki.errors import ResumeError
from tasuki.handoff import ContextRule, Handoff


async def take_move(line: FrameCursor, move: ev.Move) -> None:
    """Carry out the move that a reply's calls, or a node, settled on."""
    frame = line.frame
    if line.outer and (edge := way_out(line)) and edge.target == move.to:
        line.record(ev.FrameClosed())  # the move passes to the outer frame
    elif move.to not in ("", ev.END):
        await hand_off(line, move)
    elif move.has_input:
        line.record(ev.Answered(move.input, move.by, end=move.to == ev.END))
    else:  # with no result, the output is what the agent said beside its calls, else the one before
        text = next((m.content for m in reversed(frame.talk.transcript) if m.tool_calls), "")
        line.record(ev.Answered(text, spoken=True, silent=not text and frame.output_by != "", end=True))


async def hand_off(line: FrameCursor, move: ev.Move) -> None:
    frame = line.frame
    check_arrival(line, move.to, is_hop=move.trigger in HOPS)
    if (move.needs_approval or move.needs_hook) and not await _passes_gate(line, move):
        return
    note, shown = move.note, await _shown(line, move) if move.context != "full" else ()
    if dropped := [name for name in frame.not_taken if name not in ("", ev.END, move.to)]:
        note = (
            f"{note} {frame.agent} also asked for {', '.join(dropped)}; that transfer was not taken.".strip()
        )
    exits = line.exits(frame.agent) if move.trigger in HOPS else None
    owes = tuple(name for name in exits.fixed if name != line.kit.agent.tool_node) if exits else ()
    fields = (move.edge, move.input, move.has_input, move.by, move.task, note, move.context, shown)
    line.record(ev.HandedOff(move.to, move.trigger, *fields, owes))


async def _shown(line: FrameCursor, move: ev.Move) -> ev.Selection:
    rule: ContextRule = "summary" if move.context == "summary" else "none"
    edge = edge_of(line, move) if move.context == "filter" else None
    # If the filter is gone, the target gets the task alone: never more than was meant.
    rule = edge.context if edge and callable(edge.context) else rule
    shown = await shown_after(line.frame.talk, move, rule)
    if rule == "none" and move.has_input:  # it is new, so each of N branches need not search the transcript
        return tuple(shown)
    return line.frame.talk.select(move.to, shown, line.thread.shown.get((line.frame.agent, move.edge), ()))


def hook_of(edge: Handoff, payload: Any) -> Callable[[LiveContext], Awaitable[Any]] | None:
    hook: Any = edge.on_handoff
    if hook is None:
        return None
    return lambda ctx: (
        run_in_thread_if_sync(hook, ctx)
        if required_arguments(hook) == 1
        else run_in_thread_if_sync(hook, ctx, payload)
    )


async def _passes_gate(line: FrameCursor, move: ev.Move) -> bool:
    """The approval and the hook of an edge that no model's call stands for."""
    call = line.frame.call(line.frame.gate_id, move.edge)
    if call.result is None and not is_decided(line, call):
        await _perform_gate(line, call, move)
    assert call.result is not None
    if call.result.outcome == "ok":
        return True
    if move.trigger == "code":
        note = f"The handoff to {move.to} did not happen. Go on yourself."
        line.record(ev.Repaired("handoff_rejected", note, call.result.content))
    else:
        line.record(ev.Answered(silent=True, end=True))
    return False


async def _perform_gate(line: FrameCursor, call: Call, move: ev.Move) -> None:
    edge = edge_of(line, move)
    if edge is None and move.needs_hook:
        raise ResumeError(
            f"This thread is about to take {move.edge!r}, but {move.source!r} declares no such edge, so its "
            "on_handoff cannot run. List that Handoff on the agent, or send the thread a new message."
        )
    arguments = (
        move.input if isinstance(move.input, dict) else {"input": move.input} if move.has_input else {}
    )
    hook = edge and hook_of(edge, typed_payload(line, edge, move))
    effect = Effect(arguments, hook or None, edge.approval if edge else True, is_step=True, result="Done.")
    if hook:
        await perform(line, call, effect)
    elif await is_admitted(line, call, effect):
        finish(line, call, "Approved.")
