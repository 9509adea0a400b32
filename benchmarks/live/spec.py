"""A team in no framework's terms. Peers import this in their own environments, so it needs no package."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

Function = Callable[..., str]


@dataclass(frozen=True)
class AgentSpec:
    name: str
    description: str
    instructions: str
    reads: Sequence[Function] = ()
    effects: Sequence[Function] = ()  # tools that change something

    @property
    def tools(self) -> list[Function]:
        return [*self.reads, *self.effects]


@dataclass(frozen=True)
class TeamSpec:
    """The first agent is the entry. The shape says how the agents are wired.

    - swarm: each can hand off to every other.
    - hub: the entry hands off to the others, and they hand back to it.
    - chain: each runs after the one before, on every message.
    - lead: the entry calls the others as tools.
    """

    shape: Literal["swarm", "hub", "chain", "lead"]
    agents: Sequence[AgentSpec]

    @property
    def entry(self) -> AgentSpec:
        return self.agents[0]

    @property
    def effects(self) -> list[str]:
        return [function.__name__ for agent in self.agents for function in agent.effects]

    def handoffs(self, agent: AgentSpec) -> list[AgentSpec]:
        """Return the agents that `agent`'s model may hand off to."""
        if self.shape in ("chain", "lead"):
            return []
        if self.shape == "hub" and agent is not self.entry:
            return [self.entry]
        return [other for other in self.agents if other is not agent]


def load_spec(name: str) -> TeamSpec:
    spec: TeamSpec = importlib.import_module(f"benchmarks.live.teams.{name}").TEAM
    return spec
