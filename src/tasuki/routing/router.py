"""The router that users declare."""

from __future__ import annotations

from collections.abc import Sequence

from tasuki.routing.base import BaseRouter, Choice, Route


class Router(BaseRouter):
    """Leaves every choice to the agent's model until it has learnt the routes."""

    def __init__(self, model: str = "Xenova/all-MiniLM-L6-v2", *, precision: float = 0.98) -> None:
        self.model, self.precision = model, precision

    async def choose(self, routes: tuple[Route, ...], message: str, earlier: Sequence[str]) -> Choice | None:
        return None
