"""google-adk: sub-agents with its own transfer tool, on its OpenAI model, with no LiteLLM between.

It takes earlier messages only as a session's events, so in w3 each run appends them to a new session.
"""

from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.events import Event
from google.adk.integrations.openai import OpenAILlm
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai.types import Content, Part

from .. import script

APP = {"app_name": "bench", "user_id": "user"}


def content(role: str, text: str) -> Content:
    return Content(role=role, parts=[Part(text=text)])


def history(messages: list[dict[str, Any]]) -> list[Event]:
    return [
        Event(author="user", content=content("user", message["content"]))
        if message["role"] == "user"
        else Event(author="triage", content=content("model", message["content"]))
        for message in messages
    ]


def http_model(url: str) -> OpenAILlm:
    return OpenAILlm(model=script.MODEL, client=script.openai_client(url))


def runner_for(url: str, sessions: Any) -> Runner:
    # An agent that may not transfer back leaves the next turn to triage.
    leaf = {"model": http_model(url), "disallow_transfer_to_parent": True, "disallow_transfer_to_peers": True}
    billing = LlmAgent(name="billing", instruction=script.BILLING, tools=[script.lookup_invoice], **leaf)
    support = LlmAgent(name="support", instruction=script.SUPPORT, **leaf)
    triage = LlmAgent(
        name="triage", instruction=script.TRIAGE, model=leaf["model"], sub_agents=[billing, support]
    )
    return Runner(app_name="bench", agent=triage, session_service=sessions)


async def ask(runner: Runner, session: str) -> str:
    question = content("user", script.QUESTION)
    events = [e async for e in runner.run_async(user_id="user", session_id=session, new_message=question)]
    return events[-1].content.parts[0].text


async def handoff(url: str) -> script.Run:
    sessions = InMemorySessionService()
    runner = runner_for(url, sessions)

    async def run(history: list[Any]) -> str:
        session = await sessions.create_session(**APP)
        for event in history:
            await sessions.append_event(session, event)
        answer = await ask(runner, session.id)
        sessions.sessions["bench"]["user"].pop(session.id)  # `delete_session` would copy it first
        return answer

    return run


async def durable(url: str, path: str) -> script.Run:
    from google.adk.sessions.sqlite_session_service import SqliteSessionService

    runner = runner_for(url, SqliteSessionService(path))
    session = await runner.session_service.create_session(**APP)
    return lambda _: ask(runner, session.id)


async def streamer(url: str) -> script.Stream:
    writer = LlmAgent(name="writer", instruction=script.WRITER, model=http_model(url))
    runner = Runner(app_name="bench", agent=writer, session_service=InMemorySessionService())
    config = RunConfig(streaming_mode=StreamingMode.SSE)

    async def stream() -> int:
        session = await runner.session_service.create_session(**APP)
        events = runner.run_async(
            user_id="user", session_id=session.id, new_message=content("user", "Go."), run_config=config
        )
        return len([1 async for event in events if event.partial and event.content.parts[0].text])

    return stream
