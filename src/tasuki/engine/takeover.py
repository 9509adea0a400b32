"""A person moves a thread: to a `Human`, or back to an agent."""

from __future__ import annotations

import os

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.closing import abandon
from tasuki.engine.steps.filtering import find_filters, restrict_target
from tasuki.engine.steps.planning import plan
from tasuki.engine.steps.remote_services import cancel_remote_tasks
from tasuki.errors import UsageError, nearest
from tasuki.filters import ContextRule
from tasuki.handoff import Handoff
from tasuki.nodes import Human, Node

_A_PERSON = "A person"


class Takeover:
    """A transfer that has been checked against the team, and can be carried out on any of its threads."""

    def __init__(
        self, team: CompiledTeam, to: Node | Handoff | str, context: ContextRule | None, via: str | None
    ) -> None:
        self._is_explicit = context is not None or isinstance(to, Handoff)
        self._declared: tuple[str, Handoff] | None = None
        if via is not None and self._is_explicit:
            raise UsageError("A transfer takes via= or a context of its own, not both.")
        if isinstance(to, Human) and to.name not in team.nodes:
            self.edge = Handoff(to)
            return
        node = team.member(to, "The transfer")
        if not self._is_explicit and not isinstance(node, Human):
            self._declared = _edge_to_follow(team, node.name, via)
            context = self._declared[1].context if self._declared else None
        self.edge = team.edge(to if isinstance(to, Handoff) else Handoff(node), "The transfer")
        self.edge.context = context or self.edge.context

    async def carry_out(self, cursor: FrameCursor, note: str, *, expired: bool = False) -> None:
        """Close the thread's open work, and record the handoff."""
        move = self._plan(cursor)
        target = (move.to,)
        filters = cursor.frame.history.filters(target)
        has_lost_filter = len(find_filters(cursor, filters, skip_missing=True)) < len(filters)
        if not self._is_explicit:
            find_filters(cursor, filters)
        await cancel_remote_tasks(cursor)
        abandon(cursor, "a person took over the thread")
        views: tuple[ev.ViewChange, ...] = ()
        if move.context != "full" or has_lost_filter:
            views = await restrict_target(cursor, move, skip_missing=self._is_explicit)
        cursor.record(
            ev.HandedOff(
                to=move.to,
                trigger="person",
                note=move.note,
                remark=note,
                context=move.context,
                views=views,
                expired=expired,
            )
        )
        cursor.record(self._ending())

    def _ending(self) -> ev.RunEnded:
        person = self.edge.to
        if not isinstance(person, Human):
            return ev.RunEnded(status="done")
        return ev.RunEnded(status="held", expiry=person.deadline.expiry() if person.deadline else None)

    def _plan(self, cursor: FrameCursor) -> ev.Move:
        move = plan(cursor.thread.holder or _A_PERSON, self.edge, "person")
        if self._declared:
            source, edge = self._declared
            move = replace(move, source=source, edge=edge.name)
        elif callable(self.edge.context):
            move = replace(move, adhoc=os.urandom(8).hex())
            cursor.run.setup.adhoc_handoffs.add(move.adhoc, self.edge)
        kept = cursor.frame.payload_of(move.to)
        if kept:  # the payload is still its task
            move = replace(move, input=kept.data, has_input=True, by=kept.by or "".join(kept.author[-1:]))
        return move


def _edge_to_follow(team: CompiledTeam, target: str, via: str | None) -> tuple[str, Handoff] | None:
    """Return the declared edge whose context a hand-back by name keeps, with its source."""
    edges = team.edges_to(target)
    sources = list(dict.fromkeys(source for source, _ in edges))
    if via is not None:
        edges = [(source, edge) for source, edge in edges if source == via]
        if not edges:
            raise UsageError(f"There is no edge from {via!r} to {target!r}. {nearest(via, sources)}")
    if any(edge.context != edges[0][1].context for _, edge in edges):
        listed = ", ".join(f"{_describe(edge.context)} from {source!r}" for source, edge in edges)
        raise UsageError(
            f"The edges to {target!r} differ in what they let it see: {listed}. Name the one to follow, as "
            f"in via={edges[0][0]!r}, or give a context: 'full', 'summary' or 'none'."
        )
    return edges[0] if edges else None


def _describe(context: ContextRule) -> str:
    return "a filter" if callable(context) else repr(context)
