"""LangGraph, with LangChain's `create_agent` and a checkpointer.

- default: langgraph-swarm's handoff tools. A chain is a graph over one list of messages.
- recommended: handoff tools that pass on only the transfer and its result, as LangChain's page on handoffs
  advises. A chain passes outputs on.
"""

from itertools import pairwise
from typing import Any

from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from langgraph_swarm import create_handoff_tool, create_swarm
from langgraph_swarm.handoff import METADATA_KEY_HANDOFF_DESTINATION

from benchmarks.live.contenders import KEY, MODEL, Send, chain_in_code
from benchmarks.live.spec import AgentSpec, TeamSpec


def start(spec: TeamSpec, url: str, setup: str) -> Send:
    model = ChatOpenAI(model=MODEL, base_url=url, api_key=KEY, use_responses_api=False)
    handoff_tool = _whole_history_handoff if setup == "default" else _pair_only_handoff

    def build(agent: AgentSpec, *delegates: Any, **options: Any) -> Any:
        tools = [*agent.tools, *map(handoff_tool, spec.handoffs(agent)), *delegates]
        return create_agent(model, tools, system_prompt=agent.instructions, name=agent.name, **options)

    if spec.shape == "lead":
        delegates = [_delegate(agent, build(agent)) for agent in spec.agents[1:]]
        return _conversation(build(spec.entry, *delegates, checkpointer=InMemorySaver()))
    if spec.shape != "chain":
        graph = create_swarm([build(agent) for agent in spec.agents], default_active_agent=spec.entry.name)
        return _conversation(graph.compile(checkpointer=InMemorySaver()))
    if setup != "default":
        return chain_in_code([_conversation(build(a, checkpointer=InMemorySaver())) for a in spec.agents])
    graph = StateGraph(MessagesState)
    for agent in spec.agents:
        graph.add_node(agent.name, build(agent))
    for source, target in pairwise([START, *(agent.name for agent in spec.agents)]):
        graph.add_edge(source, target)
    return _conversation(graph.compile(checkpointer=InMemorySaver()))


def _conversation(app: Any) -> Send:
    async def send(message: str) -> str:
        config = {"configurable": {"thread_id": "conversation"}}
        state = await app.ainvoke({"messages": [HumanMessage(message)]}, config)
        return str(state["messages"][-1].content)

    return send


def _whole_history_handoff(target: AgentSpec) -> Any:
    return create_handoff_tool(agent_name=target.name, description=target.description)


def _pair_only_handoff(target: AgentSpec) -> Any:
    @tool(f"transfer_to_{target.name}", description=target.description)
    def transfer(runtime: ToolRuntime) -> Command:
        call = next(m for m in reversed(runtime.state["messages"]) if isinstance(m, AIMessage))
        result = ToolMessage(f"Transferred to {target.name}", tool_call_id=runtime.tool_call_id)
        update = {"active_agent": target.name, "messages": [call, result]}
        return Command(goto=target.name, update=update, graph=Command.PARENT)

    transfer.metadata = {METADATA_KEY_HANDOFF_DESTINATION: target.name}
    return transfer


def _delegate(declared: AgentSpec, agent: Any) -> Any:
    @tool(declared.name, description=declared.description)
    async def delegate(request: str) -> str:
        state = await agent.ainvoke({"messages": [HumanMessage(request)]})
        return str(state["messages"][-1].content)

    return delegate
