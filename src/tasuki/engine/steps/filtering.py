"""Finding a member's context filters in the team's code, and applying them. `history/` has the rules."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.engine import prompts
from tasuki.engine.adhoc_handoffs import filter_name, is_unique_name
from tasuki.engine.compile.team import CompiledTeam, TeamNode
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.history import (
    ActiveFilter,
    Restriction,
    filter_new_messages,
    filter_text,
    handed_message,
    restrict,
)
from tasuki.engine.steps.values import current_input
from tasuki.engine.value import with_text
from tasuki.errors import ResumeError
from tasuki.filters import Filter
from tasuki.handoff import Handoff
from tasuki.messages import Message


async def apply_standing_filters(cursor: FrameCursor) -> None:
    """Pass what is new to the member in control through its filters, and record what they keep."""
    history = cursor.frame.history
    member = cursor.frame.member
    refs = history.filters(member)
    if not refs:
        return
    value = current_input(cursor)
    has_new_input = history.has_unfiltered_input(member, value)
    if has_new_input or history.has_unfiltered_messages(member):
        filters = find_filters(cursor, refs)
        view = await filter_new_messages(history, member, filters, value.data if has_new_input else None)
        cursor.record(ev.Filtered(view=view, input_seq=value.seq))


async def filtered_answer(cursor: FrameCursor, answer: Any, author: str | None = None) -> Any:
    """Return what a person or a delegate gives the member in control, after that member's filters."""
    member = cursor.frame.member
    return await filtered_for(cursor, member, cursor.frame.history.filters(member), answer, author)


async def filtered_for(
    cursor: FrameCursor,
    member: ev.Member,
    refs: Sequence[ev.FilterRef],
    answer: Any,
    author: str | None = None,
) -> Any:
    if not refs or answer is None or answer == "":
        return answer
    message = Message("user", to_text(answer), author if author != member[-1] else None)
    text = await filter_text(cursor.frame.history, member, find_filters(cursor, refs), message)
    return prompts.WITHHELD if text is None else with_text(answer, text)


async def restrict_target(
    cursor: FrameCursor, move: ev.Move, *, skip_missing: bool = False
) -> tuple[ev.ViewChange, ...]:
    """Return what a move's target may see. With `skip_missing`, a filter that is gone stops applying."""
    target = (*cursor.frame.team, move.to)
    is_handed = move.has_input and not move.task
    restriction = Restriction(
        context="none" if move.alone else move.context,
        filter=filter_of(cursor, move) if move.context == "filter" else None,
        has_payload=bool(move.task),
        handed=handed_message(move.input, _author_of(move), target) if is_handed else None,
        input=move.input if is_handed else None,
    )
    find = partial(find_filters, cursor, skip_missing=skip_missing)
    return await restrict(cursor.frame.history, target, restriction, find)


def find_filters(
    cursor: FrameCursor, refs: Sequence[ev.FilterRef], *, skip_missing: bool = False
) -> list[ActiveFilter]:
    """Return the filters with their functions.

    One that is gone stops the run: nothing may pass unfiltered.
    """
    found = []
    for ref in refs:
        function = next(_candidates(cursor, ref), None)
        if function is not None:
            found.append(ActiveFilter(ref=ref, function=function))
        elif not skip_missing:
            raise ResumeError(
                f"In this thread, {ref.target[-1]!r} may see only what passes the context filter of the edge "
                f"from {ref.source!r}, and the team does not have that filter. Declare that Handoff, or "
                f"give the thread another context: team.transfer(thread, {ref.target[-1]!r}, context=...)."
            )
    return found


def filter_of(cursor: FrameCursor, move: ev.Move) -> ActiveFilter:
    """Return the filter on a move's edge."""
    target = (*cursor.frame.team, move.to)
    ref = ev.FilterRef(target=target, source=move.source, edge=move.edge, name=move.filter, adhoc=move.adhoc)
    return find_filters(cursor, [ref])[0]


def _author_of(move: ev.Move) -> str | None:
    """Return who wrote a handed input. A sent item has no author, and a join's list has its last source."""
    if move.by == "":
        return None
    return move.by if isinstance(move.by, str) else move.source


def _candidates(cursor: FrameCursor, ref: ev.FilterRef) -> Iterator[Filter]:
    """Yield the functions that `ref` may stand for, the surest first."""
    if ref.adhoc and (function := cursor.run.setup.adhoc_handoffs.filter(ref.adhoc, ref.name)):
        yield function
    for team in _teams_at(cursor, ref.target[:-1]):
        edge = team.edge_named(ref.source, ref.edge)
        if edge and callable(edge.context) and (not ref.adhoc or ref.name in ("", filter_name(edge.context))):
            yield edge.context
        edges = [other for _, other in team.edges_to(ref.target[-1]) if callable(other.context)]
        if not ref.source:  # journal format 1 does not always name it
            yield from _only_filter([other for other in edges if other.name == ref.edge])
        elif is_unique_name(ref.name):  # the edge may have been renamed, or be declared from another agent
            yield from _only_filter([other for other in edges if filter_name(other.context) == ref.name])


def _only_filter(edges: list[Handoff]) -> Iterator[Filter]:
    """Yield the filter of these edges, if they all have the same one."""
    if edges and callable(edges[0].context) and all(edge.context == edges[0].context for edge in edges):
        yield edges[0].context


def _teams_at(cursor: FrameCursor, path: ev.Member) -> Iterator[CompiledTeam]:
    """Yield the teams that run at `path`. `ctx.run` can bring one of its own beside the declared one."""
    starts = [(outer.frame.team, outer.team) for outer in cursor.outward()]
    for start, outer_team in (*starts, ((), cursor.run.setup.team)):  # a job has no frames around it
        depth = len(start)
        team: CompiledTeam | None = outer_team if path[:depth] == start else None
        for name in path[depth:]:
            node = team.nodes.get(name) if team else None
            team = node.team if isinstance(node, TeamNode) else None
        if team:
            yield team
