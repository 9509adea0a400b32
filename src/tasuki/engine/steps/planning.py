"""Turning an edge into a `Move`, which the journal can hold until it is carried out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import Json, to_json, to_text
from tasuki.agent import Agent
from tasuki.commands import Command
from tasuki.engine.adhoc_handoffs import filter_name, sharing_of
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.cursor import FrameCursor
from tasuki.errors import OutputError
from tasuki.handoff import Handoff
from tasuki.remote_agent import RemoteAgent

NO_INPUT: Any = object()


def plan(
    source: str,
    edge: Handoff,
    trigger: ev.Trigger,
    given: Json = NO_INPUT,
    *,
    by: ev.Producers = "",
    adhoc: str = "",
) -> ev.Move:
    """Return the move along `edge`.

    `given` is a payload, or the output of `by`, which is on record already.
    """
    has_input = given is not NO_INPUT
    return ev.Move(
        to=edge.target,
        trigger=trigger,
        source=source,
        edge=edge.name,
        adhoc=adhoc,
        input=given if has_input else None,
        has_input=has_input,
        by=by,
        task=to_text(given) if has_input and by == "" else "",
        note=_note(source, edge, trigger, by),
        context=sharing_of(edge.context),
        needs_approval=bool(edge.approval),
        needs_hook=edge.on_handoff is not None,
        filter=filter_name(edge.context),
    )


def plan_transfer(compiled: CompiledAgent, edge: Handoff, trigger: ev.Trigger, payload: Json) -> ev.Move:
    """Return the move for an agent's transfer. With no payload, it is the same each time."""
    if payload is not NO_INPUT:
        return plan(compiled.agent.name, edge, trigger, payload)
    move = compiled.moves.get((edge, trigger))
    if move is None:
        move = compiled.moves[edge, trigger] = plan(compiled.agent.name, edge, trigger)
    return move


def plan_command(cursor: FrameCursor, command: Command, trigger: ev.Trigger, call_id: str) -> ev.Move:
    """Return the move that a `Command` asks for."""
    assert command.goto is not None
    agent = cursor.frame.agent
    has_result = command.result is not None
    if command.goto == ev.END:
        output = _as_json(cursor.run.to_json, command.result, agent)
        return ev.Move(to=ev.END, trigger=trigger, input=output, has_input=has_result)
    edge = cursor.team.chosen_edge(agent, command.goto)
    adhoc = call_id if isinstance(command.goto, Handoff) else ""
    if adhoc:
        cursor.run.setup.adhoc_handoffs.add(adhoc, edge)
    if has_result and (trigger == "graph" or edge.input_schema):
        given = _as_json(to_json, command.result, agent)
        return plan(agent, edge, trigger, given, by=agent if trigger == "graph" else "", adhoc=adhoc)
    return plan(agent, edge, trigger, adhoc=adhoc)


def edge_of(cursor: FrameCursor, move: ev.Move) -> Handoff | None:
    """Return the edge behind a move.

    One that a `Command` made up is lost in a restart, unless declared too.
    """
    adhoc = cursor.run.setup.adhoc_handoffs.edge(move.adhoc)
    return adhoc or cursor.team.edge_named(move.source, move.edge)


def _note(source: str, edge: Handoff, trigger: ev.Trigger, by: ev.Producers) -> str:
    if isinstance(edge.to, RemoteAgent):  # the default note is for a model that sees our conversation
        return edge.note if isinstance(edge.note, str) else ""
    if not isinstance(edge.to, Agent) or (source == ev.START and edge.note is True):
        return ""
    return edge.note_from(_giver(source, by), forced=trigger in ("forced", "graph")) or ""


def _giver(source: str, by: ev.Producers) -> str:
    """Return whose work is handed over: at a join, every branch's. A node that only routes has none."""
    if isinstance(by, str):
        return by or source
    names = list(dict.fromkeys(filter(None, by))) or [source]
    return names[0] if len(names) == 1 else f"each of {', '.join(names)}"


def _as_json(convert: Callable[[Any], Json], result: Any, agent: str) -> Json:
    try:
        return convert(result)
    except ValueError as error:
        raise OutputError(f"A Command from {agent!r} has a result that does not fit JSON: {error}") from None
