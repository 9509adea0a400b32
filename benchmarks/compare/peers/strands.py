"""strands-agents: a Swarm, whose agents hold their own messages, so each run builds its own.

Triage is called again after its handoff, so a run makes four model calls. A swarm passes the target only the
task, so w3 gives the history to both agents. It ships no SQLite session.
"""

from typing import Any

from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.multiagent import Swarm

from .. import script


def history(messages: list[dict[str, Any]]) -> list[Any]:
    return [{"role": message["role"], "content": [{"text": message["content"]}]} for message in messages]


def agent(name: str, prompt: str, model: OpenAIModel, **options: Any) -> Agent:
    return Agent(name=name, system_prompt=prompt, model=model, callback_handler=None, **options)


def http_model(url: str) -> OpenAIModel:
    return OpenAIModel(client=script.openai_client(url), model_id=script.MODEL)


async def handoff(url: str) -> script.Run:
    model = http_model(url)
    lookup = tool(script.lookup_invoice)

    async def run(history: list[Any]) -> str:
        triage = agent("triage", script.TRIAGE, model, messages=list(history))
        billing = agent("billing", script.BILLING, model, messages=list(history), tools=[lookup])
        swarm = Swarm([triage, billing, agent("support", script.SUPPORT, model)])
        result = await swarm.invoke_async(script.QUESTION)
        return str(result.results["billing"].result).strip()

    return run


async def streamer(url: str) -> script.Stream:
    model = http_model(url)

    async def stream() -> int:
        events = agent("writer", script.WRITER, model).stream_async("Go.")
        return len([1 async for event in events if event.get("data")])

    return stream
