"""Moving control along an edge, once its approval is given and its hook has run."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Any

from tasuki import events as ev
from tasuki._utils.callbacks import required_arguments, run_in_thread_if_sync
from tasuki.engine import prompts
from tasuki.engine.budget import check_arrival
from tasuki.engine.compile.wiring import Exits
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.due import TakeMove
from tasuki.engine.steps.available_tools import edge_out_of_team
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.effects import perform
from tasuki.engine.steps.filtering import restrict_target
from tasuki.engine.steps.permission import Effect, apply_decision, may_run
from tasuki.engine.steps.planning import edge_of
from tasuki.engine.steps.restarts import is_marked_idempotent
from tasuki.engine.steps.results import finish
from tasuki.engine.steps.values import typed_payload
from tasuki.errors import ResumeError
from tasuki.handoff import Handoff


async def take_move(cursor: FrameCursor, due: TakeMove) -> None:
    """Carry out the move that a reply's calls, or a node, asked for."""
    move = due.move
    edge_out = edge_out_of_team(cursor) if cursor.outer else None
    if edge_out and edge_out.target == move.to:
        cursor.record(ev.FrameClosed())  # the move passes to the outer frame
    elif move.to not in ("", ev.END):
        await hand_off(cursor, move)
    elif move.has_input:
        cursor.record(ev.Answered(output=move.input, by=move.by, end=move.to == ev.END))
    else:  # with no result, the output is what the agent said beside its calls, else the one before
        reply = cursor.frame.step.reply
        text = reply.message.content if reply else ""
        is_silent = not text and cursor.frame.output.by != ""
        cursor.record(ev.Answered(output=text, spoken=True, silent=is_silent, end=True))


async def hand_off(cursor: FrameCursor, move: ev.Move) -> None:
    """Record a handoff, with what its target may see."""
    is_hop = move.trigger in ev.HOP_TRIGGERS
    check_arrival(cursor, move.to, is_hop=is_hop)
    if (move.needs_approval or move.needs_hook) and not await _approve_handoff(cursor, move):
        return
    is_restricted = move.context != "full" or move.alone
    exits = cursor.exits(cursor.frame.agent)
    event = ev.HandedOff(
        to=move.to,
        trigger=move.trigger,
        edge=move.edge,
        input=move.input,
        has_input=move.has_input,
        by=move.by,
        task=move.task,
        note=_with_other_transfers(cursor, move) if cursor.frame.visit.not_taken else move.note,
        context="none" if move.alone else move.context,
        owes=_skipped_targets(cursor, exits) if exits and is_hop else (),
        views=await restrict_target(cursor, move) if is_restricted else (),
    )
    cursor.record(event)


def hook_effect(edge: Handoff, arguments: dict[str, Any], payload: Any, result: Any) -> Effect:
    """Return an edge's approval and `on_handoff` hook as an effect."""
    hook: Any = edge.on_handoff

    def run(ctx: LiveContext) -> Awaitable[Any]:
        given = (ctx,) if required_arguments(hook) == 1 else (ctx, payload)
        return run_in_thread_if_sync(hook, *given)

    return Effect(
        arguments=arguments,
        run=run if hook else None,
        function=hook,
        approval=edge.approval,
        deadline=edge.deadline,
        idempotent=is_marked_idempotent(hook),
        result=result,
    )


def check_hook_exists(cursor: FrameCursor, move: ev.Move) -> None:
    edge = edge_of(cursor, move)
    if move.needs_hook and edge is None:
        raise ResumeError(
            f"This thread is about to take {move.edge!r}, but {move.source!r} declares no such edge, so its "
            "on_handoff cannot run. List that Handoff on the agent, or send the thread a new message."
        )


def _with_other_transfers(cursor: FrameCursor, move: ev.Move) -> str:
    """Return the edge's note, telling also of the transfers that lost to this one."""
    others = [name for name in cursor.frame.visit.not_taken if name not in ("", ev.END, move.to)]
    if not others:
        return move.note
    also = prompts.OTHER_TRANSFERS.format(source=cursor.frame.agent, targets=", ".join(others))
    return f"{move.note} {also}".strip()


def _skipped_targets(cursor: FrameCursor, exits: Exits) -> tuple[str, ...]:
    """Return the forced targets that an agent passes over by handing off, and that must still run."""
    tool_node = getattr(cursor.node, "tool_node", None)
    return tuple(name for name in exits.fixed if name != tool_node)


async def _approve_handoff(cursor: FrameCursor, move: ev.Move) -> bool:
    """Get the approval and run the hook of an edge that no model's call stands for. False if that fails."""
    call = cursor.frame.call(cursor.frame.step.handoff_call_id, move.edge)
    if call.result is None and not await apply_decision(cursor, call):
        await _perform_handoff_call(cursor, call, move)
    if call.succeeded:
        return True
    if move.trigger == "code":
        note = prompts.HANDOFF_REJECTED.format(target=move.to)
        cursor.record(ev.Repaired(slip="handoff_rejected", note=note, detail=call.value()))
    else:
        cursor.record(ev.Answered(silent=True, end=True))
    return False


async def _perform_handoff_call(cursor: FrameCursor, call: Call, move: ev.Move) -> None:
    check_hook_exists(cursor, move)
    edge = edge_of(cursor, move) or Handoff(move.to, approval=True)
    arguments: dict[str, Any] = {}
    if move.has_input:
        arguments = move.input if isinstance(move.input, dict) else {"input": move.input}
    effect = hook_effect(edge, arguments, typed_payload(cursor, edge, move), "Done.")
    effect.is_step = True
    if effect.run:
        await perform(cursor, call, effect)
    elif await may_run(cursor, call, effect):
        finish(cursor, call, "Approved.")
