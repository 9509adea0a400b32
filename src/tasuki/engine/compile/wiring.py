"""A graph's edges, and where its branches meet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from msgspec import Struct

from tasuki.context import Context
from tasuki.events import END
from tasuki.handoff import Handoff
from tasuki.nodes import Node


class Switch(Struct, frozen=True):
    """A conditional edge. Without a `mapping`, the router returns nodes' names."""

    router: Callable[[Context], Any]
    mapping: Mapping[Hashable, str] | None = None


class Exits(Struct):
    """The edges that leave one node."""

    edges: list[Handoff] = []
    switches: list[Switch] = []

    @property
    def targets(self) -> list[str]:
        """Every node that it is known to lead to, `END` included."""
        mapped = (name for switch in self.switches for name in (switch.mapping or {}).values())
        return list(dict.fromkeys([*(edge.target for edge in self.edges), *mapped]))

    @property
    def is_open_ended(self) -> bool:
        """Whether a router without a mapping may lead to any node."""
        return any(switch.mapping is None for switch in self.switches)

    @property
    def fixed(self) -> tuple[str, ...]:
        """The nodes that always run next."""
        return tuple(edge.target for edge in self.edges if edge.target != END)


class Wiring(Struct, dict=True):
    """Each node's exits. `aliases` gives the node's name for an agent that was added under another."""

    exits: dict[str, Exits] = {}
    aliases: dict[Node, str] = {}
    entry: str = ""

    @cached_property
    def _successors(self) -> dict[str, list[str]]:
        return {source: exits.targets for source, exits in self.exits.items()}

    @cached_property
    def _arrivals(self) -> Counter[str]:
        return Counter([self.entry, *(name for names in self._successors.values() for name in names)])

    def is_meeting_point(self, node: str) -> bool:
        """Return True if another branch might come here too, or that cannot be told."""
        return self._arrivals[node] != 1

    def forward_targets(self, node: str) -> list[str]:
        """Return the nodes that `node` leads to directly, but for those that close a loop."""
        return self._forward.get(node, [])

    def downstream(self, nodes: Iterable[str]) -> set[str]:
        """Return the nodes that any of `nodes` leads to without going round a loop."""
        found: set[str] = set()
        frontier = list(nodes)
        while frontier:
            fresh = [name for name in self._forward.get(frontier.pop(), ()) if name not in found]
            found.update(fresh)
            frontier += fresh
        return found

    @cached_property
    def _forward(self) -> dict[str, list[str]]:
        """The edges less those that close a loop, by a depth-first walk that a long chain cannot overflow."""
        forward: dict[str, list[str]] = {}
        for root in (self.entry, *self.exits):
            trail: dict[str, Iterator[str]] = {} if root in forward else {root: self._enter(root, forward)}
            while trail:
                node = next(reversed(trail))
                following = next(trail[node], None)
                if following is None:
                    trail.popitem()
                elif following not in trail:
                    forward[node].append(following)
                    if following not in forward:
                        trail[following] = self._enter(following, forward)
        return forward

    def _enter(self, node: str, forward: dict[str, list[str]]) -> Iterator[str]:
        forward[node] = []
        return iter(self._successors.get(node, ()))
