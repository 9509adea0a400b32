"""The router in a team, on the real embedding model."""

import sqlite3
from contextlib import closing

import pytest
from pydantic import BaseModel

from tasuki import Agent, Approve, Guardrail, GuardrailTripped, Handoff, Reject, Router, Team
from tasuki.routing import Example, examples_from_threads
from tasuki.testing import ScriptedModel, call, transfer

pytestmark = pytest.mark.usefixtures("router_runs")
REFUND = "I'd like a refund for my last payment"
CRASH = "The app keeps crashing on startup"
DESKS = ("billing", "tech", "shipping")


class Invoice(BaseModel):
    number: str


@pytest.fixture
def triage(helpdesk):
    def triage(router=True, examples=True, tools=(), **billing):
        edges = [
            Handoff(
                Agent(name, description=helpdesk["agents"][name]["description"], handoffs=["triage"]),
                examples=helpdesk["agents"][name]["examples"] if examples else (),
                **(billing if name == "billing" else {}),
            )
            for name in DESKS
        ]
        return Agent("triage", handoffs=edges, tools=tools, router=router)

    return triage


def triggers(result):
    return [event.trigger for event in result.events if event.type == "handoff"]


async def test_a_clear_message_skips_the_model_call(triage):
    with ScriptedModel({"billing": ["Refunded."]}) as model:
        result = await Team(triage(), model=model).run(REFUND)
    [routed] = [event for event in result.events if event.type == "routed"]
    assert (result.output, result.agent, triggers(result)) == ("Refunded.", "billing", ["router"])
    assert routed.to == "billing"
    assert 0.98 <= routed.confidence <= 1


async def test_the_model_takes_a_strange_message_and_the_follow_up(triage):
    script = {"triage": ["Which order?", transfer("shipping")], "shipping": ["On its way."]}
    with ScriptedModel(script) as model:
        team = Team(triage(), model=model)
        await team.run("Hello, I have a question", thread="t")
        assert triggers(await team.run("Can I get a refund for that?", thread="t")) == ["model"]


async def test_a_hidden_edge_is_not_taken(triage):
    with ScriptedModel({"triage": ["Please sign in first."]}) as model:
        result = await Team(triage(when=lambda ctx: False), model=model).run(REFUND)
    assert triggers(result) == []


async def test_the_model_writes_a_payload(triage):
    with ScriptedModel({"triage": [transfer("billing", number="7")], "billing": ["Refunded."]}) as model:
        result = await Team(triage(input=Invoice), model=model).run(REFUND)
    assert triggers(result) == ["model"]


@pytest.mark.parametrize(("decision", "agent"), [(Approve(), "billing"), (Reject("No."), "triage")])
async def test_a_routed_handoff_waits_for_approval(triage, decision, agent):
    with ScriptedModel({agent: ["Done."]}) as model:
        team = Team(triage(approval=True), model=model)
        [pending] = (await team.run(REFUND, thread="t")).pending
        assert model.requests == []
        assert (await team.resume("t", {pending.id: decision})).agent == agent


async def test_an_input_guardrail_comes_first(triage):
    handed = []
    team = Team(
        triage(on_handoff=lambda ctx, payload: handed.append(payload)),
        model=ScriptedModel([]),
        guardrails=[Guardrail(lambda text: "refund" not in text, on="input")],
    )
    with pytest.raises(GuardrailTripped):
        await team.run(REFUND)
    assert handed == []


async def test_a_hand_back_goes_to_the_model(triage):
    with ScriptedModel({"billing": [transfer("triage")], "triage": ["Tell me more."]}) as model:
        result = await Team(triage(), model=model).run(REFUND)
    assert triggers(result) == ["router", "model"]


async def test_only_a_models_direct_and_lasting_decisions_are_examples(triage, tmp_path):
    def look_up() -> str:
        """Find the customer."""
        return "Found."

    async def run(thread, message, *steps, router=False):
        agent = triage(router, tools=[look_up])
        with ScriptedModel(steps) as model:
            async with Team(agent, model=model, store=tmp_path / "t.db", sticky=False) as team:
                await team.run(message, thread=thread)

    await run("a", CRASH, transfer("tech"), "Fixed.")
    await run("a", "And the other one?", transfer("tech"), "Fixed.")
    await run("a", "My parcel has not come", transfer("shipping"), "Sent.")
    await run("b", REFUND, "Refunded.", router=True)
    await run("c", "Handed back", transfer("tech"), transfer("triage"), transfer("billing"), "Done.")
    await run("d", "Needed a tool", call("look_up"), transfer("billing"), "Done.")
    await run("e", "Answered by triage", "Hello.")
    assert await examples_from_threads(tmp_path / "t.db") == [
        Example(CRASH, "tech", model_labelled=True),
        Example("My parcel has not come", "shipping", model_labelled=True),
    ]


async def test_a_damaged_thread_is_passed_over(triage, tmp_path, caplog):
    model = ScriptedModel([transfer("billing"), "Done.", transfer("tech"), "Done."])
    async with Team(triage(router=False), model=model, store=tmp_path / "t.db") as team:
        await team.run(REFUND, thread="damaged")
        await team.run(CRASH, thread="sound")
    with closing(sqlite3.connect(tmp_path / "t.db")) as database, database:
        database.execute("UPDATE blocks SET events = x'7b7b' WHERE thread = (SELECT min(id) FROM threads)")
    assert await examples_from_threads(tmp_path / "t.db") == [Example(CRASH, "tech", model_labelled=True)]
    assert "does not learn from the thread 'damaged'" in caplog.text


async def test_a_team_gets_cheaper_as_it_runs(triage, helpdesk, tmp_path):
    router = Router(threads=tmp_path / "t.db")
    desks = {text: name for name in DESKS for text in helpdesk["agents"][name]["examples"]}
    script = {name: ["Done."] for name in DESKS}
    script["triage"] = [lambda request: transfer(desks.get(request.messages[-1].content, "billing"))]
    model = ScriptedModel(script, repeat=True)
    async with Team(triage(router, examples=False), model=model, store=tmp_path / "t.db") as team:
        assert triggers(await team.run(REFUND)) == ["model"]
        for number, text in enumerate(desks):
            await team.run(text, thread=str(number))
        router.refresh()
        assert triggers(await team.run(REFUND)) == ["router"]
