"""What the engine knows about a message beyond the arguments of `BaseRouter.choose`.

It travels in a context variable, so a `Router` also learns when a user's router subclasses or wraps it.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property

from msgspec import Struct

from tasuki.routing.base import BaseRouter, Choice, Route
from tasuki.stores import Store


class RoutedAgents(Struct, frozen=True, eq=False, dict=True):
    """The agents of one team that share a router, with the routes of each.

    `name` stays the same when the team changes, and names its log in a store. `version` changes with
    anything that may change the models' choices.
    """

    name: str
    version: str
    routes: Mapping[str, tuple[Route, ...]]

    @cached_property
    def key(self) -> tuple[str, tuple[tuple[str, tuple[Route, ...]], ...]]:
        """Equal for teams that one classifier can serve."""
        return self.name, tuple(self.routes.items())

    @cached_property
    def labels(self) -> dict[str, dict[str, Route]]:
        """Each agent's routes by label: the target, or the edge's name if several edges lead there."""
        return {agent: _by_label(routes) for agent, routes in self.routes.items()}


def _by_label(routes: Sequence[Route]) -> dict[str, Route]:
    targets = [route.target for route in routes]
    return {route.target if targets.count(route.target) == 1 else route.name: route for route in routes}


class Turn(Struct, eq=False, kw_only=True):
    """One user's message at one agent, as that agent may see it.

    Attributes:
        hidden: The edges that the model is not offered.
        barred: The edges that it is offered, but that a router may not take.
        thread: `None` for a run that is not stored.
        listeners: Added by a router that wants to learn. Each is called with the name of the edge that the
            model took, or with `None` if it kept the message.
    """

    router: BaseRouter
    agents: RoutedAgents
    agent: str
    message: str
    earlier: Sequence[str] = ()
    hidden: frozenset[str] = frozenset()
    barred: frozenset[str] = frozenset()
    store: Store | None = None
    thread: str | None = None
    listeners: list[Callable[[str | None], Awaitable[None]]] = []

    async def ask(self) -> Choice | None:
        """Return the router's choice."""
        token = current_turn.set(self)
        try:
            return await self.router.choose(self.agents.routes[self.agent], self.message, self.earlier)
        finally:
            current_turn.reset(token)

    async def model_chose(self, edge: str | None) -> None:
        for listener in self.listeners:
            await listener(edge)


current_turn: ContextVar[Turn | None] = ContextVar("tasuki_turn", default=None)
