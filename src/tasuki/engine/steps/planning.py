"""An edge as a `Move`, which the journal can hold until it is carried out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import Json, to_json, to_text
from tasuki.agent import Agent
from tasuki.commands import Command
from tasuki.engine.cursor import FrameCursor
from tasuki.errors import OutputError
from tasuki.handoff import Handoff

NO_INPUT: Any = object()


def plan(
    source: str,
    edge: Handoff,
    trigger: ev.Trigger,
    given: Json = NO_INPUT,
    by: ev.Makers = "",
    stray: str = "",
) -> ev.Move:
    """`given` is the input: a payload, or the output of the nodes `by`, already in the transcript."""
    has_input = given is not NO_INPUT
    is_told = isinstance(edge.to, Agent) and (source != ev.START or edge.note is not True)
    note = edge.note_from(_giver(source, by), forced=trigger in ("forced", "graph")) if is_told else None
    return ev.Move(
        to=edge.target,
        trigger=trigger,
        source=source,
        edge=edge.name,
        stray=stray,
        input=given if has_input else None,
        has_input=has_input,
        by=by,
        task=to_text(given) if has_input and by == "" else "",
        note=note or "",
        context="filter" if callable(edge.context) else edge.context,
        needs_approval=bool(edge.approval),
        needs_hook=edge.on_handoff is not None,
    )


def _giver(source: str, by: ev.Makers) -> str:
    """Whose work is handed over: at a join, every branch's. A node that only routes has none."""
    if isinstance(by, str):
        return by or source
    names = [*dict.fromkeys(filter(None, by))] or [source]
    return names[0] if len(names) == 1 else f"Each of {', '.join(names)}"


def plan_command(line: FrameCursor, command: Command, trigger: ev.Trigger, call_id: str) -> ev.Move:
    goto, agent, has_result = command.goto, line.frame.agent, command.result is not None
    assert goto is not None
    if goto == ev.END:
        return ev.Move(
            ev.END, trigger, input=_plain(command.result, agent, line.run.plain), has_input=has_result
        )
    edge, stray = line.roster.chosen_edge(agent, goto), ""
    if isinstance(goto, Handoff):
        stray, line.frame.strays = call_id, {**line.frame.strays, call_id: edge}
    if has_result and (trigger == "graph" or edge.input_schema):
        by = agent if trigger == "graph" else ""
        return plan(agent, edge, trigger, _plain(command.result, agent), by, stray)
    return plan(agent, edge, trigger, stray=stray)


def edge_of(line: FrameCursor, move: ev.Move) -> Handoff | None:
    """The edge behind a move. One that a `Command` made up is lost in a restart, unless declared too."""
    return line.frame.strays.get(move.stray) or line.roster.edge_named(move.source, move.edge)


def _plain(result: Any, agent: str, convert: Callable[[Any], Json] = to_json) -> Json:
    try:
        return convert(result)
    except ValueError as error:
        raise OutputError(f"A Command from {agent!r} has a result that does not fit JSON: {error}") from None
