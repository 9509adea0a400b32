"""langgraph-swarm over langchain.agents.create_agent, as its README has it.

It checkpoints each step, which is its default.
"""

from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, convert_to_messages
from langchain_openai import ChatOpenAI
from langgraph_swarm import create_handoff_tool, create_swarm

from .. import script

history = convert_to_messages


def build(model: Any, checkpointer: Any = None) -> script.Run:
    transfers = [create_handoff_tool(agent_name=name) for name in ("billing", "support")]
    agents: list[Any] = [
        create_agent(model, transfers, system_prompt=script.TRIAGE, name="triage"),
        create_agent(model, [script.lookup_invoice], system_prompt=script.BILLING, name="billing"),
        create_agent(model, [], system_prompt=script.SUPPORT, name="support"),
    ]
    app = create_swarm(agents, default_active_agent="triage").compile(checkpointer=checkpointer)
    options: dict[str, Any] = {"config": {"configurable": {"thread_id": "thread"}}} if checkpointer else {}

    async def run(history: list[Any]) -> str:
        state = {"messages": [*history, HumanMessage(script.QUESTION)], "active_agent": "triage"}
        return (await app.ainvoke(state, **options))["messages"][-1].content

    return run


def http_model(url: str) -> ChatOpenAI:
    return ChatOpenAI(
        model=script.MODEL,
        base_url=url,
        api_key=script.KEY,
        max_retries=0,
        use_responses_api=False,
        http_async_client=script.transport(),
    )


async def handoff(url: str) -> script.Run:
    return build(http_model(url))


async def durable(url: str, path: str) -> script.Run:
    import aiosqlite
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    return build(http_model(url), AsyncSqliteSaver(await aiosqlite.connect(path)))


async def scripted() -> script.Run:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self) -> str:
            return "scripted"

        def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
            return self

        def _generate(self, messages: Any, *args: Any, **kwargs: Any) -> ChatResult:
            if messages[0].content == script.TRIAGE:
                message = AIMessage("", tool_calls=[{"id": "c1", "name": "transfer_to_billing", "args": {}}])
            elif script.INVOICE_MARK in messages[-1].content:
                message = AIMessage(script.ANSWER)
            else:
                message = AIMessage(
                    "", tool_calls=[{"id": "c2", "name": "lookup_invoice", "args": {"invoice_id": "A1"}}]
                )
            return ChatResult(generations=[ChatGeneration(message=message)])

        async def _agenerate(self, messages: Any, *args: Any, **kwargs: Any) -> ChatResult:
            return self._generate(messages)

    return build(Scripted())


async def streamer(url: str) -> script.Stream:
    agent = create_agent(http_model(url), [], system_prompt=script.WRITER)

    async def stream() -> int:
        return len(
            [
                1
                async for chunk, _ in agent.astream(
                    {"messages": [HumanMessage("Go.")]}, stream_mode="messages"
                )
                if chunk.content
            ]
        )

    return stream
