"""The router in a team, on the real embedding model."""

import pickle
import sqlite3
import sys
from contextlib import closing

import pytest
from pydantic import BaseModel

from tasuki import (
    Agent,
    Approve,
    Graph,
    Guardrail,
    GuardrailTripped,
    Handoff,
    Reject,
    Router,
    Team,
    TeamError,
    redact,
)
from tasuki.checks import check
from tasuki.routing import BaseRouter, Choice, Example, examples_from_threads
from tasuki.testing import ScriptedModel, call, transfer

pytestmark = pytest.mark.usefixtures("router_runs")
REFUND = "I'd like a refund for my last payment"
CRASH = "The app keeps crashing on startup"
DESKS = ("billing", "tech", "shipping")


class Invoice(BaseModel):
    number: str


@pytest.fixture
def triage(helpdesk):
    def triage(router=None, examples=True, tools=(), **billing):
        edges = [
            Handoff(
                Agent(name, description=helpdesk["agents"][name]["description"], handoffs=["triage"]),
                examples=helpdesk["agents"][name]["examples"] if examples else (),
                **(billing if name == "billing" else {}),
            )
            for name in DESKS
        ]
        return Agent(
            "triage",
            handoffs=edges,
            tools=tools,
            router=Router(trust_examples=True) if router is None else router,
        )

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
        assert triggers(await team.run("The second one", thread="t")) == ["model"]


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
    await run("b", REFUND, "Refunded.", router=None)
    await run("c", "Handed back", transfer("tech"), transfer("triage"), transfer("billing"), "Done.")
    await run("d", "Needed a tool", call("look_up"), transfer("billing"), "Done.")
    await run("e", "Answered by triage", "Hello.")
    assert await examples_from_threads(tmp_path / "t.db") == [Example(CRASH, "tech", model_labelled=True)]


async def test_a_damaged_thread_is_passed_over(triage, tmp_path, caplog):
    model = ScriptedModel([transfer("billing"), "Done.", transfer("tech"), "Done."])
    async with Team(triage(router=False), model=model, store=tmp_path / "t.db") as team:
        await team.run(REFUND, thread="damaged")
        await team.run(CRASH, thread="sound")
    with closing(sqlite3.connect(tmp_path / "t.db")) as database, database:
        database.execute("UPDATE chunks SET events = x'7b7b' WHERE thread = (SELECT min(id) FROM threads)")
    assert await examples_from_threads(tmp_path / "t.db") == [Example(CRASH, "tech", model_labelled=True)]
    assert "passes over the thread 'damaged'" in caplog.text


async def test_refresh_takes_examples_from_another_teams_threads(triage, helpdesk, tmp_path):
    router = Router(threads=tmp_path / "t.db", trust_examples=True)
    desks = {text: name for name in DESKS for text in helpdesk["agents"][name]["examples"]}
    script = {name: ["Done."] for name in DESKS}
    script["triage"] = [lambda request: transfer(desks.get(request.messages[-1].content, "billing"))]
    model = ScriptedModel(script, repeat=True)
    async with Team(triage(router, examples=False), model=model, store=tmp_path / "t.db") as team:
        assert triggers(await team.run(REFUND)) == ["model"]
        other = Team(triage(False), model=model, store=team.threads.store)
        for number, text in enumerate(desks):
            await other.run(text, thread=str(number))
        router.refresh()
        assert triggers(await team.run(REFUND)) == ["router"]


class ByKeyword(BaseRouter):
    """A user's own router, which takes the edge that a message names and keeps what it was asked."""

    def __init__(self):
        self.asked = []

    async def choose(self, routes, message, earlier):
        self.asked.append(([route.target for route in routes], message, list(earlier)))
        named = [route for route in routes if route.target in message]
        return Choice(named[0], 1.0) if named else None


async def test_a_teams_router_moves_a_user_who_changes_the_subject():
    router = ByKeyword()
    billing = Agent("billing", handoffs=["tech"])
    tech = Agent("tech", handoffs=["billing"])
    with ScriptedModel({"billing": ["Which invoice?", "Paid."], "tech": ["Fixed."]}) as model:
        team = Team(Agent("triage", handoffs=[billing, tech]), model=model, router=router)
        paths = [(await team.run(text, thread="t")).path for text in ("billing please", "A1", "now tech")]
    assert paths == [["triage", "billing"], ["billing"], ["billing", "tech"]]
    assert router.asked[:2] == [
        (["billing", "tech"], "billing please", []),
        (["tech"], "A1", ["billing please", "Which invoice?"]),
    ]
    assert len(router.asked) == 3


async def test_a_specialist_with_no_handoffs_is_left_through_the_entry():
    script = {"billing": ["Paid.", transfer("triage")], "tech": ["Fixed."], "triage": ["Tell me more."]}
    with ScriptedModel(script) as model:
        triage = Agent("triage", handoffs=[Agent("billing"), Agent("tech")])
        team = Team(triage, model=model, router=ByKeyword())
        await team.run("billing", thread="t")
        result = await team.run("triage, then tech", thread="t")
        assert (result.path, triggers(result)) == (["billing", "triage", "tech"], ["router", "router"])
        model_calls = len(model.requests)
        await team.transfer("t", "billing")
        # Billing has just passed this on, so only a model may send it back there.
        assert (await team.run("billing again", thread="t")).path == ["billing", "triage"]
    assert model_calls == 2


async def test_an_agents_own_router_comes_before_the_teams_which_reaches_nested_teams():
    own = ByKeyword()
    shared = ByKeyword()
    inner = Team(Agent("desk", handoffs=[Agent("billing")]))
    graph = Graph().add_node("support", inner).set_entry_point("support")
    assert (
        await graph.compile(model=ScriptedModel(["Paid."]), router=shared).run("billing")
    ).output == "Paid."
    triage = Agent("triage", handoffs=[Agent("tech")], router=own)
    await Team(triage, model=ScriptedModel(["Fixed."]), router=shared).run("tech")
    assert ([asked[1] for asked in shared.asked], [asked[1] for asked in own.asked]) == (
        ["billing"],
        ["tech"],
    )


async def test_a_teams_router_is_not_asked_about_a_delegates_task():
    router = ByKeyword()
    helper = Agent("helper", handoffs=[Agent("billing")])
    with ScriptedModel([call("helper", task="billing"), "Did it.", "Done."]) as model:
        await Team(Agent("lead", tools=[helper.as_tool()]), model=model, router=router).run("Go")
    assert [message for _, message, _ in router.asked if message != "Go"] == []


@pytest.mark.parametrize("context", [redact(r"\d{4}"), "none"])
async def test_a_router_reads_only_what_its_agent_may_see(context):
    router = ByKeyword()
    billing = Agent("billing", handoffs=["triage"])
    script = {"triage": ["Noted 4242."], "billing": ["Which invoice?", "Paid."]}
    with ScriptedModel(script) as model:
        team = Team(Agent("triage", handoffs=[Handoff(billing, context=context)]), model=model, router=router)
        for text in "My card is 4242", "billing", "Again" if context == "none" else "Again, 4242":
            await team.run(text, thread="t")
    assert "Again" in router.asked[-1][1]
    assert "4242" not in str(router.asked[-1])


@pytest.mark.parametrize("router", ["yes", Router, 0.98])
def test_something_else_than_a_router_is_refused(router):
    with pytest.raises(TeamError, match=r"such as Router\(\)"):
        Team(Agent("triage", handoffs=[Agent("tech")]), router=router)


async def test_a_team_with_a_router_that_has_run_can_be_pickled(triage):
    team = Team(triage(False), router=Router(trust_examples=True))
    model = ScriptedModel(["Refunded."], repeat=True)
    await team.override(model=model).run(REFUND)
    copy = pickle.loads(pickle.dumps(team))
    assert triggers(await copy.override(model=model).run(REFUND)) == ["router"]


def test_check_finds_misnamed_examples_an_idle_router_and_a_missing_extra(triage, monkeypatch):
    router = Router(examples=[Example(REFUND, "biling"), Example(CRASH, "Tech"), Example("Hello", "none")])
    [misnamed] = check(Team(triage(False), router=router))
    assert (misnamed.code, "Did you mean 'billing'?" in misnamed.message) == ("router-examples", True)
    assert [finding.code for finding in check(Team(Agent("alone"), router=True))] == ["idle-router"]
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert [finding.code for finding in check(Team(Agent("alone", tool_search=True)))] == ["missing-extra"]
