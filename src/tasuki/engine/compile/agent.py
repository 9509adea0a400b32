"""What one agent has to work with in its team, prepared once for all runs."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec

from tasuki._utils.callbacks import with_context
from tasuki._utils.schema import TypeSchema, well_formed
from tasuki.agent import Agent
from tasuki.completion import FINAL_ANSWER, AgentPrompt, ToolSpec
from tasuki.delegation import AgentTool
from tasuki.errors import TeamError
from tasuki.handoff import Handoff
from tasuki.routing import BaseRouter, Route, Router
from tasuki.tools import Tool, Toolset

_MOST_BRIEFS = 32

Offer = Tool | AgentTool | Handoff


class CompiledAgent:
    """An agent's tools and edges by name, in declared order.

    `edges` holds every handoff that it declares. `offers` leaves out those that a forced edge covers.
    """

    def __init__(self, agent: Agent, items: Sequence[Offer | Toolset], forced: Sequence[str]) -> None:
        self.agent = agent
        self.toolsets = [item for item in items if isinstance(item, Toolset)]
        self.edges = [item for item in items if isinstance(item, Handoff)]
        covered = {agent.name, *forced}
        self.transfers = [edge for edge in self.edges if edge.target not in covered]
        self.conditional = [edge for edge in self.transfers if edge.when]
        self.offers: dict[str, Offer] = {}
        for item in items:
            if not isinstance(item, Toolset) and not (isinstance(item, Handoff) and item.target in covered):
                self._offer(self.offers, item, repr(item))
        self.after_tool = with_context(agent.after_tool) if agent.after_tool else None
        self.router: BaseRouter | None = Router() if agent.router is True else agent.router or None
        routed = self.transfers if self.router else ()
        self.routes = tuple(Route(e.name, e.target, e.description, e.examples) for e in routed)
        self._briefs: dict[Any, tuple[AgentPrompt, str]] = {}

    async def with_toolsets(self) -> dict[str, Offer]:
        """`offers`, and what its toolsets have now."""
        offers = dict(self.offers)
        sources: dict[str, str] = {}
        for toolset in self.toolsets:
            for tool in await toolset.tools():
                self._offer(offers, tool, repr(toolset.name), sources.get(tool.name))
                sources[tool.name] = repr(toolset.name)
        return offers

    def brief(
        self, instructions: str, offers: dict[str, Offer], output: TypeSchema | None
    ) -> tuple[AgentPrompt, str]:
        """The brief and its digest. The same object comes back each time, so models encode it once."""
        key = (instructions, output, offers is self.offers or tuple(offers.values()))
        if (known := self._briefs.get(key)) is None:
            if len(self._briefs) >= _MOST_BRIEFS:  # instructions that differ in each run must not pile up
                self._briefs.clear()
            brief = _brief(well_formed(instructions), offers, output)
            digest = hashlib.blake2b(msgspec.json.encode(brief), digest_size=8).hexdigest()
            known = self._briefs[key] = brief, digest
        return known

    def edge_to(self, target: str) -> Handoff | None:
        return next((edge for edge in self.edges if edge.target == target), None)

    def _offer(self, offers: dict[str, Offer], item: Offer, source: str, rival: str | None = None) -> None:
        name = item.name
        if name == FINAL_ANSWER:
            raise TeamError(f"Agent {self.agent.name!r}: the tool name {name!r} is reserved. Choose another.")
        if name in offers:
            raise TeamError(
                f"Agent {self.agent.name!r} has two tools named {name!r}, from {rival or repr(offers[name])} "
                f"and from {source}. Drop one, or give it another name (on an MCP server, a prefix)."
            )
        offers[name] = item


def _brief(instructions: str, offers: dict[str, Offer], output: TypeSchema | None) -> AgentPrompt:
    specs = tuple(item.tool if isinstance(item, Handoff) else item.spec for item in offers.values())
    if output is None:
        return AgentPrompt(instructions, specs)
    if not specs:
        return AgentPrompt(instructions, output=output.object_schema)
    # Beside tools, a response format tempts a model to guess an answer rather than call one.
    answer = ToolSpec(
        FINAL_ANSWER, "Give your final answer, once any other work is done.", output.object_schema
    )
    return AgentPrompt(instructions, (*specs, answer))
