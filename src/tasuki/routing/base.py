"""The interface between the engine and a router."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from msgspec import Struct


class Route(Struct, frozen=True, cache_hash=True):
    """One of an agent's handoffs, as a router learns it. `name` is the edge's tool name."""

    name: str
    target: str
    description: str
    examples: tuple[str, ...] = ()


class Choice(Struct, frozen=True):
    """A router's decision. `confidence` is the share of decisions this sure that it expects to be right."""

    route: Route
    confidence: float


class BaseRouter(ABC):
    """Picks a handoff without a model call. One object may serve many agents and event loops."""

    @abstractmethod
    async def choose(self, routes: tuple[Route, ...], message: str, earlier: Sequence[str]) -> Choice | None:
        """Return the route for `message`, or `None` to leave the choice to the agent's model.

        `routes` holds all of the agent's handoffs, open or not: the engine defers if the chosen one is
        hidden or needs a payload. `earlier` is the last few texts of the conversation before `message`,
        oldest first, as the agent may see them. It is empty if this message opens the conversation.
        """
