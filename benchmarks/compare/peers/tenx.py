"""10xGraph: a StateGraph with handoff tools. With no checkpointer it installs an in-memory one.

Not the prebuilt SwarmAgent: in 0.10.3 its router reads call["name"], Chat Completions calls carry
call["function"]["name"], and so the run ends after triage with an empty answer. Nor through a ToolNode:
ainvoke drops the Command that it returns for a handoff. So a hand-written conditional edge does the routing.
"""

import itertools
from typing import Any

from tenxgraph.core.graph import Agent, StateGraph, ToolNode
from tenxgraph.core.state import Message
from tenxgraph.prebuilt.tools import create_handoff_tool
from tenxgraph.utils import END

from .. import script

threads = itertools.count()


def history(messages: list[dict[str, Any]]) -> list[Message]:
    return [Message.text_message(m["content"], m["role"]) for m in messages]


def agent(prompt: str, url: str, **options: Any) -> Agent:
    system = [{"role": "system", "content": prompt}]
    return Agent(
        script.MODEL,
        provider="openai",
        base_url=url,
        system_prompt=system,
        reasoning_config=None,
        retry_config=False,
        **options,
    )


def build(url: str, checkpointer: Any = None) -> script.Run:
    def route(state: Any) -> str:
        calls = state.context[-1].tools_calls
        return calls[0]["function"]["name"].removeprefix("transfer_to_") if calls else END

    graph: Any = StateGraph()
    transfers, tools = (
        ToolNode([create_handoff_tool(name) for name in ("billing", "support")]),
        ToolNode([script.lookup_invoice]),
    )
    graph.add_node("triage", agent(script.TRIAGE, url, tool_node=transfers))
    graph.add_conditional_edges("triage", route, {"billing": "billing", "support": "support", END: END})
    graph.add_node("billing", agent(script.BILLING, url, tool_node=tools))
    graph.add_conditional_edges("billing", route, {"lookup_invoice": "tools", END: END})
    graph.add_node("tools", tools)
    graph.add_edge("tools", "billing")
    graph.add_node("support", agent(script.SUPPORT, url))
    graph.add_edge("support", END)
    graph.set_entry_point("triage")
    app = graph.compile(checkpointer=checkpointer)

    async def run(history: list[Any]) -> str:
        config = {"thread_id": "thread" if checkpointer else f"t{next(threads)}"}
        state = await app.ainvoke({"messages": [*history, Message.text_message(script.QUESTION)]}, config)
        return state["messages"][-1].text()

    return run


async def handoff(url: str) -> script.Run:
    return build(url)


async def durable(url: str, path: str) -> script.Run:
    from tenxgraph.storage.checkpointer import SqliteCheckpointer

    checkpointer: Any = SqliteCheckpointer(path)
    await checkpointer.asetup()
    return build(url, checkpointer)


async def streamer(url: str) -> script.Stream:
    graph: Any = StateGraph()
    graph.add_node("WRITER", agent(script.WRITER, url))
    graph.add_edge("WRITER", END)
    graph.set_entry_point("WRITER")
    app = graph.compile()

    async def stream() -> int:
        chunks = app.astream({"messages": [Message.text_message("Go.")]}, {"thread_id": f"t{next(threads)}"})
        return len(
            [1 async for chunk in chunks if chunk.message and chunk.message.delta and chunk.message.text()]
        )

    return stream
