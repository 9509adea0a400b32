"""Tasuki, at its defaults."""

from itertools import pairwise
from typing import Any

from benchmarks.live.contenders import KEY, MODEL, Send
from benchmarks.live.spec import TeamSpec
from tasuki import Agent, Model, Team

TEAM_OPTIONS: dict[str, dict[str, Any]] = {"default": {}}
"""What each set-up passes to `Team`."""


def build(spec: TeamSpec, **options: Any) -> Team:
    agents = [
        Agent(
            agent.name,
            agent.instructions,
            description=agent.description,
            tools=agent.tools,
            handoffs=[target.name for target in spec.handoffs(agent)],
        )
        for agent in spec.agents
    ]
    if spec.shape == "lead":
        return Team(agents[0].replace(tools=[agent.as_tool() for agent in agents[1:]]), **options)
    if spec.shape == "chain":
        agents[:-1] = [agent.replace(then=following.name) for agent, following in pairwise(agents)]
    return Team(*agents, **options)


def start(spec: TeamSpec, url: str, setup: str) -> Send:
    team = build(spec, model=Model(f"llamacpp:{MODEL}", base_url=url, api_key=KEY), **TEAM_OPTIONS[setup])

    async def send(message: str) -> str:
        return (await team.run(message, thread="conversation")).output

    return send
