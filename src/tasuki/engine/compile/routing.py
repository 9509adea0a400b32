"""Which router serves each agent, and which agents learn together."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from tasuki.agent import ModelChoice
from tasuki.engine.compile.team import CompiledTeam, TeamNode
from tasuki.events import Member
from tasuki.handoff import Handoff
from tasuki.routing import BaseRouter, Route
from tasuki.routing.turn import RoutedAgents


class Routing(NamedTuple):
    """A router, with the agents of one team that it serves."""

    router: BaseRouter
    agents: RoutedAgents


class Surroundings(NamedTuple):
    """What a team's routing depends on besides the team.

    Attributes:
        path: The nested teams that it runs in.
        router: Its own router or, failing that, the nearest outer team's.
        model: The name of the model for its agents that have none.
        forced_model: The name of the model that replaces every agent's own.
    """

    path: Member
    router: BaseRouter | None
    model: str
    forced_model: str


_known: WeakKeyDictionary[CompiledTeam, dict[object, dict[str, Routing]]] = WeakKeyDictionary()


def routing_by_agent(team: CompiledTeam, around: Surroundings) -> dict[str, Routing]:
    """Return the routing of each agent that has a router. It is worked out once."""
    known = _known.setdefault(team, {})
    key = around._replace(router=None), id(around.router)  # a user's router need not be hashable
    if key not in known:
        known[key] = {agent: routing for routing in _group(team, around) for agent in routing.agents.routes}
    return known[key]


def all_routing(team: CompiledTeam, around: Surroundings) -> Iterator[Routing]:
    """Yield each router of `team` and of the teams within it, with its agents."""
    around = around._replace(
        router=team.settings.router or around.router, model=model_name(team.settings.model) or around.model
    )
    yield from _group(team, around)
    for name, node in team.nodes.items():
        if isinstance(node, TeamNode):
            yield from all_routing(node.team, around._replace(path=(*around.path, name)))


def model_name(model: ModelChoice | None) -> str:
    """Return a model's name, or nothing for a function that picks one."""
    return model if isinstance(model, str) else str(getattr(model, "name", ""))


def _group(team: CompiledTeam, around: Surroundings) -> Iterator[Routing]:
    groups: dict[int, tuple[BaseRouter, dict[str, tuple[Route, ...]]]] = {}
    for name, compiled in team.agents.items():
        router = compiled.router or around.router
        edges = compiled.transfers or _edges_to_entry(team, name)
        if router and edges:
            _, routes = groups.setdefault(id(router), (router, {}))
            routes[name] = tuple(map(_route, edges))
    for router, routes in groups.values():
        name = "/".join((*around.path, next(iter(routes))))
        yield Routing(router, RoutedAgents(name=name, version=_version(team, routes, around), routes=routes))


def _edges_to_entry(team: CompiledTeam, name: str) -> list[Handoff]:
    """Return the edge that a specialist with no handoffs gets once a message comes straight to it."""
    is_stranded = not team.agents[name].edges and name not in team.exits and name != team.entry
    return [team.edge(team.entry, name)] if is_stranded and team.settings.sticky else []


def _route(edge: Handoff) -> Route:
    return Route(name=edge.name, target=edge.target, description=edge.description, examples=edge.examples)


def _version(team: CompiledTeam, routes: dict[str, tuple[Route, ...]], around: Surroundings) -> str:
    """Return a digest of what the agents' models choose by: their edges, instructions and models."""
    described = []
    for name, own in routes.items():
        agent = team.agents[name].agent
        instructions = agent.instructions if isinstance(agent.instructions, str) else ""
        model = around.forced_model or model_name(agent.model) or around.model
        described.append((name, instructions, model, [(route.name, route.description) for route in own]))
    return hashlib.blake2b(ascii(described).encode(), digest_size=8).hexdigest()
