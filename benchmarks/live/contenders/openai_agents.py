"""The OpenAI Agents SDK. Each message goes to the last agent, with `to_input_list()`.

- default: plain handoffs. A chain passes the whole input list on.
- recommended: with `RECOMMENDED_PROMPT_PREFIX`. A chain passes outputs on, as in its deterministic example.
- filtered: with the `remove_all_tools` input filter, and that same chain.
"""

from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, handoff, set_tracing_disabled
from agents.extensions.handoff_filters import remove_all_tools
from agents.extensions.handoff_prompt import prompt_with_handoff_instructions
from openai import AsyncOpenAI

from benchmarks.live.contenders import KEY, MODEL, Send, chain_in_code
from benchmarks.live.spec import TeamSpec

set_tracing_disabled(True)


def start(spec: TeamSpec, url: str, setup: str) -> Send:
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key=KEY))
    agents = {
        agent.name: Agent(
            name=agent.name,
            instructions=agent.instructions,
            handoff_description=agent.description,
            tools=[function_tool(function) for function in agent.tools],
            model=model,
        )
        for agent in spec.agents
    }
    input_filter = remove_all_tools if setup == "filtered" else None
    for declared in spec.agents:
        agent = agents[declared.name]
        targets = [agents[target.name] for target in spec.handoffs(declared)]
        agent.handoffs = [handoff(target, input_filter=input_filter) for target in targets]
        if setup == "recommended" and targets:
            agent.instructions = prompt_with_handoff_instructions(declared.instructions)
    entry, *others = agents.values()
    if spec.shape == "lead":
        entry.tools = [agent.as_tool(agent.name, agent.handoff_description) for agent in others]
    if spec.shape != "chain":
        return _conversation([entry])
    if setup == "default":
        return _conversation([entry, *others])
    return chain_in_code([_conversation([agent]) for agent in agents.values()])


def _conversation(steps: list[Agent]) -> Send:
    """Run each step on one growing input list. A step that hands off is replaced by its last agent."""
    items: list[Any] = []

    async def send(message: str) -> str:
        items.append({"role": "user", "content": message})
        for index, agent in enumerate(steps):
            result = await Runner.run(agent, list(items))
            items[:] = result.to_input_list()
            steps[index] = result.last_agent
        return str(result.final_output)

    return send
