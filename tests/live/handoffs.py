"""Handoffs on real providers. `make test-live` runs this file, which costs a few cents a provider.

It takes a model of each provider whose key is set, or the names in TASUKI_LIVE_MODELS, parted by commas.
The assertions leave the wording to the model: a failure is a refused request, or a lost fact.
"""

import os
from itertools import product

import pytest
from pydantic import BaseModel

from tasuki import Agent, Approve, Model, Team, TeamError, WebSearch, tool
from tasuki.models.hosts import HOSTS

CODE = "ZX-4417"
REQUEST = "Where is my order A17?"


class Status(BaseModel):
    tracking_code: str


def live_models():
    named = [name.strip() for name in os.environ.get("TASUKI_LIVE_MODELS", "").split(",") if name.strip()]
    keyed = [
        host for host in HOSTS.values() if host.suggested and any(map(os.environ.get, host.key_variables))
    ]
    return named or [f"{host.name}:{host.suggested}" for host in keyed]


def pytest_generate_tests(metafunc):
    names = live_models()
    if not names:
        pytest.fail(
            "Set a provider's key, such as OPENAI_API_KEY, or name models in TASUKI_LIVE_MODELS.",
            pytrace=False,
        )
    if "second" in metafunc.fixturenames:
        pairs = list(product(names, repeat=2))
        models = [(Model(first), Model(second)) for first, second in pairs]
        metafunc.parametrize(("first", "second"), models, ids=[" to ".join(pair) for pair in pairs])
    else:
        metafunc.parametrize("model", [Model(name) for name in names], ids=names)


def find_order(order_id: str) -> str:
    """Look up an order's tracking code."""
    return f"The tracking code is {CODE}."


def orders(model, **options):
    options = {"tools": [find_order], "must_call": ["find_order"]} | options
    instructions = "Look up the order, and tell the customer its tracking code."
    return Agent("orders", instructions, description="Orders.", model=model, **options)


def triage(model, target):
    return Agent("triage", "Pass the customer on.", model=model, handoffs=[target], must_route=True)


async def test_a_handoff_and_a_tool_whole_and_then_streamed(first, second):
    events = []
    async with Team(triage(first, orders(second)), sticky=False) as team:
        whole = await team.run(REQUEST, thread="t")
        # Now each model is also sent its own earlier call, with its reasoning, and the other's turns.
        streamed = await team.run("Please check order A17 again.", thread="t", on_event=events.append)
    assert whole.path == streamed.path == ["triage", "orders"]
    assert CODE in whole.output
    assert "".join(event.text for event in events if event.type == "text_delta").endswith(streamed.output)
    assert streamed.usage.input_tokens > whole.usage.input_tokens > 0


async def test_a_typed_answer_beside_tools(model):
    async with Team(orders(model, output=Status)) as team:
        assert CODE in (await team.run(REQUEST)).output.tracking_code


async def test_an_approval_across_a_restart(model, tmp_path):
    def make_team():
        return Team(orders(model, tools=[tool(approval=True)(find_order)]), store=tmp_path / "threads.db")

    async with make_team() as team:
        paused = await team.run(REQUEST, thread="t")
    async with make_team() as team:
        result = await team.resume("t", {pending.id: Approve() for pending in paused.pending})
    assert paused.status == "paused"
    assert CODE in result.output


async def test_a_web_search_reaches_the_next_agent(first, second):
    writer = Agent("writer", "Repeat the finding in one sentence.", model=second)
    try:
        team = Team(
            Agent("researcher", "Search the web, once.", model=first, tools=[WebSearch()], then=writer)
        )
    except TeamError as error:
        pytest.skip(str(error))
    async with team:
        result = await team.run("What is the newest release of Python?")
    assert result.usage.web_searches
    assert any(call.name == "web_search" for message in result.messages for call in message.hosted_calls)
    assert result.agent == "writer"
