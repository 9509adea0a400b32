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


def edges_of(roster: CompiledTeam) -> Iterator[Edge]:
    for name in roster.nodes:
        for offer in roster.kits[name].offers.values() if name in roster.kits else ():
            if isinstance(offer, Handoff | AgentTool):
                yield Edge(
                    name,
                    offer.target,
                    "handoff" if isinstance(offer, Handoff) else "tool",
                    offer.label,
                    offer,
                )
        if exits := roster.exits.get(name):
            for edge in exits.edges:
                yield Edge(name, edge.target, "forced" if name in roster.forced else "edge", edge.label, edge)
            for switch in exits.switches:
                for key, target in switch.mapping.items() if switch.mapping else [(None, None)]:
                    yield Edge(name, target, "conditional", "" if key == target else str(key))
