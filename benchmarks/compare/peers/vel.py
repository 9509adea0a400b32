"""vel-ai: 0.6.0 has no working handoff, so this is an agent as a tool, with a stop after the tool.

The sub-agent gets only the delegated message, so in w3 history is sent once. It ships no SQLite session.
"""

from typing import Any

from vel import Agent, ToolSpec

from .. import script


def agent(name: str, prompt: str, url: str, **options: Any) -> Agent:
    model = {"provider": "openai", "model": script.MODEL, "api_key": script.KEY, "base_url": url}
    return Agent(id=name, model=model, system_prompt=prompt, **options)


def build(url: str, provider: Any = None) -> script.Run:
    billing = agent("billing", script.BILLING, url, tools=[ToolSpec.from_function(script.lookup_invoice)])
    support = agent("support", script.SUPPORT, url)
    tools = [billing.as_tool("transfer_to_billing"), support.as_tool("transfer_to_support")]
    triage = agent("triage", script.TRIAGE, url, tools=tools, policies={"stop_on_first_tool": True})
    if provider:
        triage._custom_provider = billing._custom_provider = provider

    async def run(history: list[Any]) -> str:
        prompt = (
            {"messages": [*history, {"role": "user", "content": script.QUESTION}]}
            if history
            else {"message": script.QUESTION}
        )
        return (await triage.run(prompt))["response"]

    return run


async def handoff(url: str) -> script.Run:
    return build(url)


async def scripted() -> script.Run:
    class Scripted:
        name = "scripted"

        async def generate(
            self, messages: list[Any], model: str, tools: dict[str, Any], **kwargs: Any
        ) -> dict[str, Any]:
            if "lookup_invoice" not in tools:
                return {"tool": "transfer_to_billing", "args": {"message": script.QUESTION}}
            if script.INVOICE_MARK in str(messages[-1]["content"]):
                return {"done": True, "answer": script.ANSWER}
            return {"tool": "lookup_invoice", "args": {"invoice_id": "A1"}}

    return build("http://127.0.0.1/unused", Scripted())


async def streamer(url: str) -> script.Stream:
    writer = agent("writer", script.WRITER, url)

    async def stream() -> int:
        return len(
            [
                1
                async for event in writer.run_stream({"message": "Go."})
                if event["type"] == "text-delta" and event["delta"]
            ]
        )

    return stream
