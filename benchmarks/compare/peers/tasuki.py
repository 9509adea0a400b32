"""Tasuki at its defaults. A variant names another API than Chat Completions."""

from typing import Any

from tasuki import Agent, Model, Team

from .. import script

MODELS = {
    "": f"openai-chat:{script.MODEL}",
    "responses": f"openai:{script.MODEL}",
    "messages": "anthropic:claude-sonnet-5-5",
    "gemini": "google:gemini-3.8-flash",
}


def http_model(url: str) -> Model:
    return Model(MODELS[script.VARIANT], base_url=url, api_key=script.KEY)


def build(model: Any, store: str | None = None) -> script.Run:
    billing = Agent("billing", script.BILLING, description="Billing.", tools=[script.lookup_invoice])
    support = Agent("support", script.SUPPORT, description="Technical questions.")
    triage = Agent("triage", script.TRIAGE, handoffs=[billing, support])
    team = Team(triage, model=model, store=store, sticky=False)  # so every turn makes three model calls

    async def run(history: list[Any]) -> str:
        prompt = [*history, {"role": "user", "content": script.QUESTION}] if history else script.QUESTION
        return (await team.run(prompt, thread="thread" if store else None)).output

    return run


async def handoff(url: str) -> script.Run:
    return build(http_model(url))


async def durable(url: str, path: str) -> script.Run:
    return build(http_model(url), path)


async def scripted() -> script.Run:
    from tasuki.testing import ScriptedModel, call, transfer

    steps = [transfer("billing"), call("lookup_invoice", invoice_id="A1"), script.ANSWER]
    return build(ScriptedModel(steps, repeat=True, record=False))


async def streamer(url: str) -> script.Stream:
    team = Team(Agent("writer", script.WRITER), model=http_model(url))

    async def stream() -> int:
        return len([1 async for event in team.stream("Go.") if event.type == "text_delta"])

    return stream
