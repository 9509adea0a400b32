"""Finding the part of a file that an error or an edge of its team comes from."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tasuki.teamfile.document import MEMBER_SECTIONS, Document
from tasuki.teamfile.problems import Place

_KINDS = {"handoffs": "handoff", "delegates": "tool", "then": "forced"}
_RING = re.compile(r"The forced edges (.+?) -> (.+?) (?:->|form)")
# What a refusal says, and the agent's keys that it may be about.
_SUBJECTS = {
    "must_route=": ("must_route",),
    "router=": ("router",),
    "must call": ("must_call",),
    "tool_node": ("tool_node",),
    "The input of": ("input",),
    "The output of": ("output",),
    "tools named": ("tools", "delegates", "handoffs"),
    "then=": ("then",),
}


def place_of_refusal(document: Document, message: str) -> Place:
    """The place that one of `Team`'s errors is about, from the members that it names."""
    if ring := _RING.match(message):
        return place_of_edge(document, ring[1], ring[2], "forced")
    named = sorted((at, name) for name in document.members if (at := message.find(repr(name))) >= 0)
    if not named:
        return next(((key,) for key in ("output", "state", "store") if key in message), ())
    source, target = named[0][1], named[min(1, len(named) - 1)][1]
    if "forced" in message or "as a tool" in message:
        return place_of_edge(document, source, target, "forced" if "forced" in message else "tool")
    agent = document.spec.agents.get(source)
    keys = [key for sign, keys in _SUBJECTS.items() if sign in message for key in keys]
    return (*document.members[source], *[key for key in keys if agent and key in agent.model_fields_set][:1])


def place_of_edge(document: Document, source: str, target: str, kind: str) -> Place:
    """Where an edge is written. `kind` is as on `Team.edges`."""
    return next(_places(document, source, target, kind), document.members.get(source, ()))


def _places(document: Document, source: str, target: str, kind: str) -> Iterator[Place]:
    agent = document.spec.agents.get(source)
    remote = document.spec.remote_agents.get(source)
    if remote and remote.then:
        yield ("remote_agents", source, "then")
    elif agent and kind in ("handoff", "tool"):
        key = "handoffs" if kind == "handoff" else "delegates"
        yield from (
            ("agents", source, key, n) for n, edge in enumerate(getattr(agent, key)) if edge.to == target
        )
    elif agent and agent.then:
        yield ("agents", source, "then")
    for index, edge in enumerate(document.spec.edges):
        targets = edge.to.values() if isinstance(edge.to, dict) else edge.to or [target]
        if source in edge.source and target in targets:
            yield ("edges", index)


def subjects_at(document: Document | None, place: Place) -> tuple[str | None, tuple[str, str, str] | None]:
    """The member that `place` lies in, and the source, target and kind of the edge, where there are such."""
    if len(place) < 2 or place[0] not in MEMBER_SECTIONS:
        return None, None
    name, key = str(place[1]), str(place[2]) if place[2:] else ""
    agent = document.spec.agents.get(name) if document else None
    edge = getattr(agent, key, None) if key in _KINDS else None
    if isinstance(edge, list):
        edge = edge[int(place[3])] if place[3:] else None
    return name, (name, str(edge.to), _KINDS[key]) if edge else None
