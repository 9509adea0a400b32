"""Tasuki.

- default: at its defaults.
- router: with a team router that trusts ten model-written examples for each specialist. Only the bank, the
  clinic and the hotel have examples. These conversations are too few for a router to earn trust by itself.
"""

import json
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.live.contenders import KEY, MODEL, Send
from benchmarks.live.spec import TeamSpec
from tasuki import Agent, Model, Router, Team
from tasuki.routing import Example

EXAMPLES = Path(__file__).parent.parent / "router_examples.json"


@cache
def router_for(specialists: frozenset[str]) -> Router:
    """Return the one router that serves all of a team's conversations."""
    teams = json.loads(EXAMPLES.read_text("utf-8")).values()
    by_agent = next((team for team in teams if team.keys() == specialists), {})
    examples = [Example(text, agent) for agent, texts in by_agent.items() for text in texts]
    return Router(examples=examples, trust_examples=bool(examples))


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
    router = setup == "router" and router_for(frozenset(agent.name for agent in spec.agents[1:]))
    team = build(spec, model=Model(f"llamacpp:{MODEL}", base_url=url, api_key=KEY), router=router)

    async def send(message: str) -> str:
        return (await team.run(message, thread="conversation")).output

    return send
