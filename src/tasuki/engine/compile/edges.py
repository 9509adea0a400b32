"""A team's edges, for whoever draws or checks it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from tasuki.delegation import AgentTool
from tasuki.engine.compile.team import CompiledTeam
from tasuki.handoff import Handoff


@dataclass(frozen=True, slots=True)
class Edge:
    """One way for control to move. `declared` holds its options, with its target resolved.

    `kind` is `"handoff"` (the model chooses), `"forced"` (`then`), `"tool"` (an agent as a tool), `"edge"`
    (a graph's fixed edge) or `"conditional"`. A conditional edge with no mapping has no known `target`.
    """

    source: str
    target: str | None
    kind: Literal["handoff", "forced", "tool", "edge", "conditional"]
    label: str = ""
    declared: Handoff | AgentTool | None = None


def edges_of(team: CompiledTeam) -> Iterator[Edge]:
    for name in team.nodes:
        yield from _chosen_edges(team, name)
        yield from _fixed_edges(team, name)


def _chosen_edges(team: CompiledTeam, source: str) -> Iterator[Edge]:
    compiled = team.agents.get(source)
    for item in compiled.tools.values() if compiled else ():
        if isinstance(item, Handoff):
            yield Edge(source=source, target=item.target, kind="handoff", label=item.label, declared=item)
        elif isinstance(item, AgentTool):
            yield Edge(source=source, target=item.target, kind="tool", label=item.label, declared=item)


def _fixed_edges(team: CompiledTeam, source: str) -> Iterator[Edge]:
    exits = team.exits.get(source)
    if exits is None:
        return
    kind: Literal["forced", "edge"] = "forced" if source in team.forced else "edge"
    for edge in exits.edges:
        yield Edge(source=source, target=edge.target, kind=kind, label=edge.label, declared=edge)
    for switch in exits.switches:
        for key, target in switch.mapping.items() if switch.mapping else [(None, None)]:
            label = "" if key == target else str(key)
            yield Edge(source=source, target=target, kind="conditional", label=label)
