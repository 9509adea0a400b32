"""agno: a Team in route mode (the member's answer is returned directly), telemetry off.

A Team flattens a message list given as input into one string, so w3 uses additional_input on both agents.
"""

import itertools
from typing import Any

from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.team import Team
from agno.team.mode import TeamMode

from .. import script


def history(messages: list[dict[str, Any]]) -> list[Message]:
    return [Message(**message) for message in messages]


def build(model: Any, db: Any = None) -> script.Run:
    memory: dict[str, Any] = {"add_history_to_context": True, "num_history_runs": 10_000} if db else {}
    members: list[Any] = [
        Agent(
            id="billing",
            name="billing",
            instructions=script.BILLING,
            model=model,
            tools=[script.lookup_invoice],
            telemetry=False,
            **memory,
        ),
        Agent(id="support", name="support", instructions=script.SUPPORT, model=model, telemetry=False),
    ]
    team = Team(
        name="triage",
        instructions=script.TRIAGE,
        model=model,
        members=members,
        mode=TeamMode.route,
        telemetry=False,
        db=db,
        cache_session=bool(db),
        **memory,
    )
    sessions = itertools.count()

    async def run(history: list[Any]) -> str:
        team.additional_input = members[0].additional_input = history or None
        return (await team.arun(script.QUESTION, session_id="thread" if db else f"s{next(sessions)}")).content

    return run


def http_model(url: str) -> OpenAIChat:
    return OpenAIChat(
        id=script.MODEL, base_url=url, api_key=script.KEY, async_client=script.openai_client(url)
    )


async def handoff(url: str) -> script.Run:
    return build(http_model(url))


async def durable(url: str, path: str) -> script.Run:
    from agno.db.sqlite import SqliteDb

    return build(http_model(url), SqliteDb(db_file=path))


async def scripted() -> script.Run:
    from agno.models.base import Model
    from agno.models.response import ModelResponse

    def call(name: str, arguments: str) -> ModelResponse:
        return ModelResponse(
            role="assistant",
            tool_calls=[{"id": name, "type": "function", "function": {"name": name, "arguments": arguments}}],
        )

    class Scripted(Model):
        async def ainvoke(self, messages: list[Message], **kwargs: Any) -> ModelResponse:
            if script.TRIAGE in messages[0].content:
                return call("delegate_task_to_member", '{"member_id":"billing","task":"Is invoice A1 paid?"}')
            if script.INVOICE_MARK in messages[-1].content:
                return ModelResponse(role="assistant", content=script.ANSWER)
            return call("lookup_invoice", '{"invoice_id":"A1"}')

        def invoke(self, *args: Any, **kwargs: Any) -> Any:
            raise NotImplementedError

        invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = invoke

    return build(Scripted(id="scripted"))


async def streamer(url: str) -> script.Stream:
    agent = Agent(instructions=script.WRITER, model=http_model(url), telemetry=False)

    async def stream() -> int:
        return len(
            [
                1
                async for event in agent.arun("Go.", stream=True)
                if event.event == "RunContent" and event.content
            ]
        )

    return stream
