"""One agent's tools, handoffs and prompt in its team, prepared once for all runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tasuki._utils.callbacks import with_context
from tasuki._utils.schema import TypeSchema, well_formed
from tasuki.agent import Agent
from tasuki.completion import FINAL_ANSWER, AgentPrompt, ToolSpec
from tasuki.delegation import AgentTool
from tasuki.engine import prompts
from tasuki.engine.compile.builtin_tools import JOB_TOOLS
from tasuki.errors import TeamError
from tasuki.events import Move, Trigger
from tasuki.handoff import Handoff
from tasuki.hosted import HostedTool, ProviderTool
from tasuki.middleware import stack_of
from tasuki.routing import BaseRouter, as_router
from tasuki.tools import Tool, Toolset

_MOST_PROMPTS = 32

AgentCallable = Tool | AgentTool | Handoff
"""Anything that an agent's model can call."""


class CompiledAgent:
    """An agent's tools and edges, in declared order.

    Attributes:
        edges: Every handoff that it declares.
        transfers: Those that its model may choose: not to itself, nor to a target that a forced edge covers.
        tools: Its tools, delegates and `transfers`, by name.
        hosted: The tools that its model's provider runs.
        is_conditional: Some tool has a `when`, or may have one.
        moves: Its transfers that have no payload, each planned when it was first made.
    """

    def __init__(
        self, agent: Agent, items: Sequence[AgentCallable | Toolset | HostedTool], forced: Sequence[str]
    ) -> None:
        covered = {agent.name, *forced}
        self.agent = agent
        self.edges = [item for item in items if isinstance(item, Handoff)]
        self.transfers = [edge for edge in self.edges if edge.target not in covered]
        others = [item for item in items if not isinstance(item, Handoff)]
        self.toolsets = [item for item in others if isinstance(item, Toolset)]
        self.hosted = tuple(item for item in others if isinstance(item, HostedTool))
        self.tools: dict[str, AgentCallable] = {}
        for item in items:
            if isinstance(item, AgentCallable) and not (isinstance(item, Handoff) and item.target in covered):
                self._add(self.tools, item)
        self._add_job_tools(self.tools)
        self._hosted_names = [tool.name for tool in self.hosted if not isinstance(tool, ProviderTool)]
        self._check_hosted_names(self.tools)
        self.is_conditional = bool(self.toolsets) or any(item.when for item in self.tools.values())
        self.middleware = stack_of(agent.middleware, f"Agent {agent.name!r}")
        self.after_tool = with_context(agent.after_tool) if agent.after_tool else None
        self.router: BaseRouter | None = as_router(agent.router, f"Agent {agent.name!r}")
        self.moves: dict[tuple[Handoff, Trigger], Move] = {}
        self._prompts: dict[Any, tuple[AgentPrompt, str]] = {}

    def with_toolsets(self, listed: Sequence[Sequence[Tool]]) -> dict[str, AgentCallable]:
        """Return `tools`, and those that each of its toolsets has listed."""
        tools = dict(self.tools)
        sources: dict[str, str] = {}
        for toolset, its_tools in zip(self.toolsets, listed, strict=True):
            for tool in its_tools:
                self._add(tools, tool, repr(toolset.name), sources.get(tool.name))
                sources[tool.name] = repr(toolset.name)
        self._add_job_tools(tools)
        self._check_hosted_names(tools)
        return tools

    def prompt(
        self, instructions: str, tools: dict[str, AgentCallable], output: TypeSchema | None
    ) -> tuple[AgentPrompt, str]:
        """Return the prompt and its digest.

        The same object comes back each time, so models encode it once.
        """
        key = (instructions, output, tools is self.tools or tuple(tools.values()))
        known = self._prompts.get(key)
        if known is None:
            if len(self._prompts) >= _MOST_PROMPTS:  # instructions that differ in each run must not pile up
                self._prompts.clear()
            prompt = replace(_prompt(well_formed(instructions), tools, output), hosted=self.hosted)
            digest = prompt.digest()
            known = self._prompts[key] = (prompt, digest)
        return known

    def forget_prompts(self) -> None:
        """Drop what was built from its targets' descriptions, since one of those has changed."""
        for item in self.tools.values():
            if not isinstance(item, Tool):
                vars(item).pop("tool" if isinstance(item, Handoff) else "spec", None)
        self._prompts.clear()

    def edge_to(self, target: str) -> Handoff | None:
        return next((edge for edge in self.edges if edge.target == target), None)

    def _add_job_tools(self, tools: dict[str, AgentCallable]) -> None:
        """They are offered from the start, so that the first job does not change a cached prompt."""
        if any(item.background for item in tools.values() if not isinstance(item, Handoff)):
            for tool in JOB_TOOLS:
                if tools.get(tool.name) is not tool:
                    self._add(tools, tool, "its background tools")

    def _check_hosted_names(self, tools: dict[str, AgentCallable]) -> None:
        for name in self._hosted_names:
            if name in tools or self._hosted_names.count(name) > 1:
                raise TeamError(
                    f"Agent {self.agent.name!r} has two tools named {name!r}, and one is hosted. "
                    "Drop one, or give your own another name."
                )

    def _add(
        self, tools: dict[str, AgentCallable], item: AgentCallable, source: str = "", rival: str | None = None
    ) -> None:
        name = item.name
        if name == FINAL_ANSWER:
            raise TeamError(f"Agent {self.agent.name!r}: the tool name {name!r} is reserved. Choose another.")
        if name in tools:
            raise TeamError(
                f"Agent {self.agent.name!r} has two tools named {name!r}, from {rival or repr(tools[name])} "
                f"and from {source or repr(item)}. Drop one, or give it another name (on an MCP server, a "
                "prefix)."
            )
        tools[name] = item


def _prompt(instructions: str, tools: dict[str, AgentCallable], output: TypeSchema | None) -> AgentPrompt:
    added = dict.fromkeys(item.instructions for item in tools.values() if isinstance(item, Tool))
    instructions = "\n\n".join(filter(None, [instructions, *map(well_formed, added)]))
    specs = tuple(item.tool if isinstance(item, Handoff) else item.spec for item in tools.values())
    if output is None:
        return AgentPrompt(instructions=instructions, tools=specs)
    if not specs:
        return AgentPrompt(instructions=instructions, output=output.object_schema)
    # Beside tools, a response format tempts a model to guess an answer rather than call one.
    answer = ToolSpec(
        name=FINAL_ANSWER, description=prompts.FINAL_ANSWER_TOOL, parameters=output.object_schema
    )
    return AgentPrompt(instructions=instructions, tools=(*specs, answer))
