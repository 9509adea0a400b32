"""Checks on where control, and what it has seen, can go."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from tasuki._utils.graphs import cycles, reachable
from tasuki.agent import Agent
from tasuki.checks.findings import EdgeRef, Finding
from tasuki.checks.goto_analysis import ANYONE, targets_of
from tasuki.engine.compile.edges import Edge
from tasuki.events import END
from tasuki.handoff import Handoff
from tasuki.nodes import Human
from tasuki.team import Team


class Flow:
    """A team's edges, by where they start and end."""

    def __init__(self, team: Team[Any, Any, Any]) -> None:
        self.team, self.members = team, team.members
        self.leaving: dict[str, list[Edge]] = defaultdict(list)
        self.arriving: dict[str, list[Edge]] = defaultdict(list)
        for edge in team.edges:
            self.leaving[edge.source].append(edge)
            self.arriving[edge.target or ANYONE].append(edge)

    def reach(self, starts: Iterable[str], *, avoiding: str | None = None) -> set[str]:
        """The members that edges lead to from `starts`, those included."""
        return reachable(
            starts, lambda name: (e.target for e in self.leaving[name] if e.target and e.target != avoiding)
        )

    def reach_by_any_means(self, starts: Iterable[str]) -> set[str]:
        """As `reach`, but also by the targets that users' code names. These may be END or ANYONE."""
        read: dict[int, Any] = {}  # many agents share one tool, whose targets need be reached only once
        return reachable(starts, lambda name: self._targets(name, read))

    def _targets(self, name: str, read: dict[int, Any]) -> Iterator[str]:
        member, edges = self.members.get(name), self.leaving[name]
        yield from (edge.target or ANYONE for edge in edges)
        if tool_node := getattr(member, "tool_node", None):
            yield tool_node
        hooks = [getattr(member, role, None) for role in ("function", "after_tool")]
        hooks += [edge.declared.on_handoff for edge in edges if isinstance(edge.declared, Handoff)]
        for function in filter(None, (*self.team.tools_of(name), *hooks)):
            if id(function) not in read:
                read[id(function)] = function
                yield from targets_of(function)


def unreachable(flow: Flow) -> Iterator[Finding]:
    reached = flow.reach_by_any_means([flow.team.entry])
    for name, member in flow.members.items():
        # A program may give a thread to a person at any time, with `team.transfer`.
        if name not in reached and ANYONE not in reached and not isinstance(member, Human):
            message = f"Nothing leads from the entry to {name!r}. Add an edge to it, or remove it."
            yield Finding("warning", "unreachable", message, name)


def forced_loops(flow: Flow) -> Iterator[Finding]:
    """Warn of a loop of `then` edges that nothing ends. A handoff out of it only delays the next edge."""
    forced = {edge.source: edge for edge in flow.team.edges if edge.kind == "forced"}
    for loop in cycles({source: edge.target or END for source, edge in forced.items()}):
        reached = flow.reach_by_any_means(loop)
        has_hook = any(getattr(flow.members.get(name), "after_tool", None) for name in reached)
        if not (reached & {END, ANYONE} or has_hook):
            message = (
                f"The forced edges {' -> '.join([*loop, loop[0]])} form a loop that only a limit will stop. "
                "Remove one, make one a handoff, or give an agent a tool that returns Command(goto=END)."
            )
            yield Finding("warning", "forced-loop", message, loop[-1], EdgeRef.of(forced[loop[-1]]))


def undone_contexts(flow: Flow) -> Iterator[Finding]:
    for name, member in flow.members.items():
        restricted = next(
            (e for e in flow.arriving[name] if e.kind != "tool" and not _is_full(flow, e)), None
        )
        if restricted and isinstance(member, Agent) and (leak := _leak(flow, name)):
            edge, how = leak
            message = (
                f"The edge from {restricted.source!r} to {name!r} restricts what {name!r} sees, but {how}. "
                f"Give the edge from {edge.source!r} to {edge.target!r} a context too."
            )
            yield Finding("warning", "context-undone", message, name, EdgeRef.of(edge))


def _leak(flow: Flow, name: str) -> tuple[Edge, str] | None:
    """A full edge by which `name` may learn what was hidden. Once restricted, its own view stays so."""
    full = [edge for edge in flow.arriving[name] if _is_full(flow, edge)]
    if not full:
        return None
    before = set() if name == flow.team.entry else flow.reach([flow.team.entry], avoiding=name)
    if direct := next((edge for edge in full if edge.source in before), None):
        return direct, f"the edge from {direct.source!r} shows it everything"
    reporters = {edge.source for edge in full if edge.kind != "tool"}
    upstream = reachable(
        reporters, lambda later: (e.source for e in flow.arriving[later] if e.source != name)
    )
    after = flow.reach([name])
    for source in (name, *(other for other in flow.members if other in after)):
        for edge in flow.leaving[source]:
            # A delegate sees no more than its caller does, but any other agent has a view of its own.
            is_agent = isinstance(flow.members.get(edge.target or ""), Agent)
            if edge.target in upstream and is_agent and edge.kind != "tool" and _is_full(flow, edge):
                return edge, f"{edge.target!r} sees everything and then reports back to it"
    return None


def _is_full(flow: Flow, edge: Edge) -> bool:
    """A conditional edge has no options of its own, and takes those of a declared edge beside it."""
    declared = edge.declared or flow.team.compiled.declared_edge(edge.source, edge.target or "")
    return declared is None or declared.context == "full"
