"""pydantic-ai: hand-off by output function, passing the history on. It ships no SQLite store."""

from typing import Any

from pydantic_ai import Agent, RunContext, ToolOutput
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from .. import script


def history(messages: list[dict[str, Any]]) -> list[Any]:
    return [
        ModelRequest([UserPromptPart(m["content"])])
        if m["role"] == "user"
        else ModelResponse([TextPart(m["content"])])
        for m in messages
    ]


def build(model: Any) -> script.Run:
    def transfer(name: str, target: Agent) -> ToolOutput[str]:
        async def hand_off(ctx: RunContext[Any]) -> str:
            return (await target.run(message_history=ctx.messages[:-1])).output

        return ToolOutput(hand_off, name=f"transfer_to_{name}", description=f"Hand off to {name}.")

    billing = Agent(model, name="billing", instructions=script.BILLING, tools=[script.lookup_invoice])
    support = Agent(model, name="support", instructions=script.SUPPORT)
    triage = Agent(
        model,
        name="triage",
        instructions=script.TRIAGE,
        output_type=[transfer("billing", billing), transfer("support", support)],
    )

    async def run(history: list[Any]) -> str:
        return (await triage.run(script.QUESTION, message_history=history)).output

    return run


def http_model(url: str) -> OpenAIChatModel:
    return OpenAIChatModel(script.MODEL, provider=OpenAIProvider(openai_client=script.openai_client(url)))


async def handoff(url: str) -> script.Run:
    return build(http_model(url))


async def scripted() -> script.Run:
    from pydantic_ai.models.function import AgentInfo, FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def reply(messages: list[Any], info: AgentInfo) -> ModelResponse:
        part: Any
        if info.output_tools:
            part = ToolCallPart("transfer_to_billing", "{}", "c1")
        elif script.INVOICE_MARK in messages[-1].parts[-1].content:
            part = TextPart(script.ANSWER)
        else:
            part = ToolCallPart("lookup_invoice", '{"invoice_id":"A1"}', "c2")
        return ModelResponse([part], usage=RequestUsage(input_tokens=50, output_tokens=10))

    return build(FunctionModel(reply))


async def streamer(url: str) -> script.Stream:
    agent = Agent(http_model(url), name="writer", instructions=script.WRITER)

    async def stream() -> int:
        async with agent.run_stream("Go.") as result:
            return len([1 async for text in result.stream_text(delta=True, debounce_by=None) if text])

    return stream
