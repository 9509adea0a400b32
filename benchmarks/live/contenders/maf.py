"""Microsoft Agent Framework.

- default: `HandoffBuilder`, and `SequentialBuilder` for a chain.
- recommended: each message starts at the first agent, the documented way to have it look at every message
  again. A chain passes outputs on.
"""

from agent_framework import Agent, Workflow, tool
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import HandoffAgentUserRequest, HandoffBuilder, SequentialBuilder
from openai import AsyncOpenAI

from benchmarks.live.contenders import KEY, MODEL, Send, chain_in_code
from benchmarks.live.spec import AgentSpec, TeamSpec


def start(spec: TeamSpec, url: str, setup: str) -> Send:
    client = OpenAIChatCompletionClient(model=MODEL, async_client=AsyncOpenAI(base_url=url, api_key=KEY))

    def build(agent: AgentSpec, *delegates: object) -> Agent:
        return Agent(
            client,
            agent.instructions,
            name=agent.name,
            description=agent.description,
            tools=[*map(tool, agent.tools), *delegates],
            require_per_service_call_history_persistence=spec.shape in ("swarm", "hub"),
        )

    if spec.shape == "lead":
        return _session(build(spec.entry, *(build(agent).as_tool() for agent in spec.agents[1:])))
    agents = {agent.name: build(agent) for agent in spec.agents}
    if spec.shape == "chain" and setup == "default":
        return _sequence(SequentialBuilder(participants=list(agents.values())).build())
    if spec.shape == "chain":
        return chain_in_code([_session(agent) for agent in agents.values()])
    builder = HandoffBuilder(participants=list(agents.values())).with_start_agent(agents[spec.entry.name])
    for agent in spec.agents:
        builder.add_handoff(agents[agent.name], [agents[target.name] for target in spec.handoffs(agent)])
    return _handoffs(builder.enable_return_to_previous(setup == "default").build())


def _session(agent: Agent) -> Send:
    session = agent.create_session()

    async def send(message: str) -> str:
        return str((await agent.run(message, session=session)).text)

    return send


def _sequence(workflow: Workflow) -> Send:
    async def send(message: str) -> str:
        return str((await workflow.run(message)).get_outputs()[-1].text)

    return send


def _handoffs(workflow: Workflow) -> Send:
    """The workflow pauses after each answer, and the next message is the response to that request."""
    waiting: list[str] = []

    async def send(message: str) -> str:
        if waiting:
            result = await workflow.run(
                responses={waiting.pop(): HandoffAgentUserRequest.create_response(message)}
            )
        else:
            result = await workflow.run(message)
        waiting[:] = [event.request_id for event in result.get_request_info_events()]
        return str(result.get_outputs()[-1].text)

    return send
