"""openai-agents: native handoffs, tracing off, SQLiteSession."""

from typing import Any

from agents import (
    Agent,
    Model,
    ModelResponse,
    OpenAIChatCompletionsModel,
    Runner,
    SQLiteSession,
    Usage,
    function_tool,
    set_tracing_disabled,
)

from .. import script

set_tracing_disabled(True)


def build(model: Model, session: Any = None) -> script.Run:
    billing = Agent(
        name="billing", instructions=script.BILLING, model=model, tools=[function_tool(script.lookup_invoice)]
    )
    support = Agent(name="support", instructions=script.SUPPORT, model=model)
    triage = Agent(name="triage", instructions=script.TRIAGE, model=model, handoffs=[billing, support])

    async def run(history: list[Any]) -> str:
        prompt: Any = [*history, {"role": "user", "content": script.QUESTION}] if history else script.QUESTION
        return (await Runner.run(triage, prompt, session=session)).final_output

    return run


def http_model(url: str) -> Model:
    return OpenAIChatCompletionsModel(script.MODEL, script.openai_client(url))


async def handoff(url: str) -> script.Run:
    return build(http_model(url))


async def durable(url: str, path: str) -> script.Run:
    return build(http_model(url), SQLiteSession("thread", path))


async def scripted() -> script.Run:
    from openai.types.responses import ResponseFunctionToolCall as Call
    from openai.types.responses import ResponseOutputMessage, ResponseOutputText

    class Scripted(Model):
        async def get_response(
            self, system_instructions: Any, input: Any, *args: Any, **kwargs: Any
        ) -> ModelResponse:
            item: Any
            if system_instructions == script.TRIAGE:
                item = Call(type="function_call", call_id="c1", name="transfer_to_billing", arguments="{}")
            elif script.INVOICE_MARK in input[-1].get("output", ""):
                text = ResponseOutputText(type="output_text", text=script.ANSWER, annotations=[])
                item = ResponseOutputMessage(
                    id="m", type="message", role="assistant", status="completed", content=[text]
                )
            else:
                item = Call(
                    type="function_call", call_id="c2", name="lookup_invoice", arguments='{"invoice_id":"A1"}'
                )
            return ModelResponse(output=[item], usage=Usage(), response_id=None)

        def stream_response(self, *args: Any, **kwargs: Any) -> Any:
            raise NotImplementedError

    return build(Scripted())


async def streamer(url: str) -> script.Stream:
    agent = Agent(name="writer", instructions=script.WRITER, model=http_model(url))

    async def stream() -> int:
        count = 0
        async for event in Runner.run_streamed(agent, "Go.").stream_events():
            if (
                event.type == "raw_response_event"
                and event.data.type == "response.output_text.delta"
                and event.data.delta
            ):
                count += 1
        return count

    return stream
