"""A join is entered by one edge, which must ask for all that the other edges into it do."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any

from tasuki._utils.graphs import reachable
from tasuki.engine.compile.team import CompiledTeam
from tasuki.errors import TeamError
from tasuki.events import END
from tasuki.handoff import Handoff


def strictest_source(team: CompiledTeam, sources: Iterable[str], node: str) -> str:
    """Return the source whose edge to `node` covers those of the others, or raise `TeamError`."""
    demands = {source: _demands(team.declared_edge(source, node)) for source in sources}
    strictest = max(demands, key=lambda source: len(demands[source]))
    for source, demanded in demands.items():
        if any(demands[strictest].get(option) != value for option, value in demanded.items()):
            raise TeamError(
                f"The edges from {strictest!r} and {source!r} join at {node!r}, but differ in their context, "
                f"approval or on_handoff. Give them one Handoff: add_edge([...], Handoff({node!r}, ...))."
            )
    return strictest


def check_joins(team: CompiledTeam) -> None:
    """Refuse edges that disagree, if the graph's own fan-outs lead along them at once."""
    for node, sources in _sources_by_target(team).items():
        demanding = [source for source in sources if _demands(team.declared_edge(source, node))]
        if len(demanding) < 2 or _agree(team, demanding, node):
            continue
        for together in _parallel_sources(team, sources, node):
            strictest_source(team, together, node)


def _sources_by_target(team: CompiledTeam) -> dict[str, list[str]]:
    sources: dict[str, list[str]] = {}
    for source in team.wiring.exits:
        for target in team.wiring.forward_targets(source):
            if target != END:
                sources.setdefault(target, []).append(source)
    return sources


def _agree(team: CompiledTeam, sources: list[str], node: str) -> bool:
    first, *others = (_demands(team.declared_edge(source, node)) for source in sources)
    return all(demands == first for demands in others)


def _parallel_sources(team: CompiledTeam, sources: list[str], node: str) -> Iterator[list[str]]:
    """Yield sets of `sources` that can reach `node` in one fan-out.

    Those that only fixed edges lead to are sure to. A router may add any two others, one from each branch.
    """
    for start in team.wiring.exits:
        branches = _branches(team, start)
        reach = [
            {start} if first == [node] else {*first, *team.wiring.downstream(first)} for first in branches
        ]
        if len(reach) < 2:
            continue
        sure = [source for source in sources if source in _surely_reached(team, start)]
        if len(sure) > 1:
            yield sure
        for left, right in combinations(reach, 2):
            for one in left.intersection(sources):
                yield from ([*sure, one, other] for other in right.intersection(sources))


def _branches(team: CompiledTeam, node: str) -> list[list[str]]:
    """Return, for each edge that leaves `node`, the nodes that it may lead to."""
    exits = team.wiring.exits[node]
    mapped = [list((switch.mapping or {}).values()) for switch in exits.switches]
    return [[name] for name in exits.fixed] + mapped


def _surely_reached(team: CompiledTeam, start: str) -> set[str]:
    exits = team.wiring.exits
    return reachable([start], lambda node: exits[node].fixed if node in exits else ())


def _demands(edge: Handoff | None) -> dict[str, Any]:
    options = {name: getattr(edge, name, None) for name in ("context", "approval", "on_handoff")}
    if options["context"] == "none":  # it hides all that a summary does, and more
        options |= {"context": "summary", "task_alone": True}
    return {name: value for name, value in options.items() if value and value != "full"}
