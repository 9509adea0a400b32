"""Microsoft Agent Framework: HandoffBuilder. A workflow holds its conversation, so each run builds one."""

from typing import Any

from agent_framework import Agent, Message, tool
from agent_framework.openai import OpenAIChatCompletionClient
from agent_framework.orchestrations import HandoffBuilder

from .. import script


def history(messages: list[dict[str, Any]]) -> list[Message]:
    return [Message(m["role"], [m["content"]]) for m in messages]


def http_model(url: str) -> OpenAIChatCompletionClient:
    return OpenAIChatCompletionClient(model=script.MODEL, async_client=script.openai_client(url))


async def handoff(url: str) -> script.Run:
    client = http_model(url)

    def agent(name: str, prompt: str, **options: Any) -> Agent:
        return Agent(
            client,
            prompt,
            name=name,
            description=name,
            require_per_service_call_history_persistence=True,
            **options,
        )

    triage, support = agent("triage", script.TRIAGE), agent("support", script.SUPPORT)
    billing = agent("billing", script.BILLING, tools=[tool(script.lookup_invoice)])

    async def run(history: list[Any]) -> str:
        builder = HandoffBuilder(participants=[triage, billing, support]).with_start_agent(triage)
        workflow = builder.add_handoff(triage, [billing, support]).build()
        return (await workflow.run([*history, Message("user", [script.QUESTION])])).get_outputs()[-1].text

    return run


async def streamer(url: str) -> script.Stream:
    agent = Agent(http_model(url), script.WRITER)

    async def stream() -> int:
        return len([1 async for update in agent.run("Go.", stream=True) if update.text])

    return stream
