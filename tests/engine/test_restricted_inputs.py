"""A task, a payload or an output that an edge has hidden does not come back as a member's input."""

import contextlib

import pytest
from helpers import seen
from pydantic import BaseModel

from tasuki import (
    END,
    START,
    Agent,
    Graph,
    Guardrail,
    GuardrailTripped,
    Handoff,
    Message,
    Send,
    Team,
    redact,
)
from tasuki.testing import ScriptedModel, call, transfer

CARD = "4111"


class Ticket(BaseModel):
    topic: str


def reader(name, inputs, **options):
    """An agent that adds each `ctx.input` to `inputs`."""

    def instructions(ctx):
        inputs.append(ctx.input)
        return "Help."

    return Agent(name, instructions, **options)


def with_desk(desk, model, *, sticky=True, **edge):
    """A team whose triage hands off to `desk`, a nested team."""
    graph = Graph().add_node(Agent("triage", handoffs=[Handoff("desk", **edge)])).add_node("desk", desk)
    return graph.add_edge(START, "triage").compile(model=model, sticky=sticky)


def ticket_desk(inputs, **options):
    return Team(Agent("front", handoffs=[Handoff(reader("specialist", inputs), input=Ticket)]), **options)


def discreet_desk():
    return Team(Agent("front", handoffs=[Handoff(Agent("specialist"), context="none")]))


def without_cards(messages):
    return [message for message in messages if CARD not in message.content]


@pytest.mark.parametrize(("context", "expected"), [("none", "Second."), ("full", Ticket(topic=CARD))])
async def test_an_edge_that_restricts_a_team_hides_the_payloads_within_it(context, expected):
    inputs = []
    to_desk = transfer("desk")
    model = ScriptedModel([to_desk, transfer("specialist", topic=CARD), "One.", to_desk, "Two."])
    team = with_desk(ticket_desk(inputs), model, sticky=False, context=context)
    await team.run("First.", thread="t")
    await team.run("Second.", thread="t")

    assert inputs == [Ticket(topic=CARD), expected]


async def test_a_payload_outlasts_any_number_of_hand_backs():
    inputs = []
    triage = Agent("triage", handoffs=[Handoff(reader("billing", inputs), input=Ticket, context="none")])
    team = Team(triage, model=ScriptedModel([transfer("billing", topic="fees"), "One.", "Two."]))
    await team.run("First.", thread="t")
    await team.transfer("t", "billing")
    await team.transfer("t", "billing")
    await team.run("Second.", thread="t")

    assert inputs == [Ticket(topic="fees")] * 2


async def test_a_payload_outlasts_a_message_that_its_team_blocked():
    inputs = []
    inner = ticket_desk(inputs, guardrails=[Guardrail(lambda text: CARD not in text, on="input")])
    team = with_desk(
        inner, ScriptedModel([transfer("desk"), transfer("specialist", topic="fees"), "One.", "Two."])
    )
    await team.run("First.", thread="t")
    with contextlib.suppress(GuardrailTripped):
        await team.run(f"Card {CARD}.", thread="t")
    await team.run("Third.", thread="t")

    assert inputs == [Ticket(topic="fees")] * 2


async def test_a_teams_kept_payload_stays_hidden_from_its_restricted_entry():
    inputs = []
    clerk = Agent("clerk", handoffs=[Handoff("front", context="none", input=Ticket)])
    inner = Team(reader("front", inputs, handoffs=[clerk]))
    script = [
        transfer("desk", topic=CARD),
        transfer("clerk"),
        transfer("front", topic="fees"),
        "One.",
        "Two.",
    ]
    team = with_desk(inner, ScriptedModel(script), input=Ticket)
    await team.run("First.", thread="t")
    await team.run("Second.", thread="t")

    assert inputs[1:] == [Ticket(topic="fees"), "Second."]


async def test_an_output_that_is_passed_on_to_another_member_stays_hidden():
    inputs = []
    graph = Graph().add_node("card", lambda ctx: CARD).add_node("idle", lambda ctx: None)
    graph.add_node(Agent("intake", handoffs=[Handoff("checker", context="none")]))
    graph.add_node(reader("checker", inputs, handoffs=["idle"]))
    graph.add_node(Agent("editor", handoffs=["checker"]))
    graph.add_edge(START, "card").add_edge("card", "intake").add_edge("idle", "editor")
    model = ScriptedModel([transfer("checker"), transfer("idle"), transfer("checker"), "Done."])
    await graph.compile(model=model).run("Go.")

    assert inputs == ["Go.", "Go."]


async def test_a_teams_earlier_payload_does_not_stand_in_for_a_message_that_was_dropped():
    model = ScriptedModel([transfer("desk", topic="fees"), "One.", transfer("specialist"), "Two."])
    team = with_desk(discreet_desk(), model, input=Ticket, context=without_cards)
    await team.run("First.", thread="t")
    await team.run(f"Card {CARD}.", thread="t")

    assert "fees" not in seen(model, "specialist")


@pytest.mark.parametrize(("topic", "is_shown"), [("loans", True), (f"loans {CARD}", False)])
async def test_a_teams_latest_payload_is_the_task_within_it_if_it_passed_the_filter(topic, is_shown):
    script = [
        transfer("desk", topic="fees"),
        "One.",
        transfer("desk", topic=topic),
        transfer("specialist"),
        "Two.",
    ]
    model = ScriptedModel(script)
    team = with_desk(discreet_desk(), model, sticky=False, input=Ticket, context=without_cards)
    await team.run("First.", thread="t")
    await team.run(f"Card {CARD}.", thread="t")

    assert "fees" not in seen(model, "specialist")
    assert ("loans" in seen(model, "specialist")) == is_shown


async def test_a_task_from_within_a_team_is_hidden_by_the_next_edge_to_that_team():
    inner = Graph().add_node(Agent("writer", handoffs=["editor"])).add_node(Agent("editor"))
    inner.add_node(Agent("front", handoffs=["writer", "editor"])).add_edge(START, "front")
    inner.add_edge("writer", Handoff("editor", context="none", name="send"))
    graph = Graph().add_node(Agent("lead", handoffs=[Handoff("desk", context="none")]))
    graph.add_node("desk", inner.compile()).add_edge(START, "lead").add_edge("desk", "lead")
    first = [transfer("desk"), transfer("writer"), "The draft.", "Edited."]
    model = ScriptedModel([*first, transfer("desk"), transfer("editor"), "Again.", "Done."])
    await graph.compile(model=model).run("Go.")

    assert "The draft." in seen(model, "editor", 0)
    assert "The draft." not in seen(model, "editor", 1)


async def test_an_item_that_the_filters_drop_is_not_replaced_by_another_message():
    def anew(messages):
        return [Message("user", message.content) for message in without_cards(messages)]

    graph = Graph().add_node(Agent("lead", handoffs=[Handoff("worker", context=anew)]))
    graph.add_node(Agent("worker", handoffs=["planner"])).add_node(Agent("planner"))
    graph.add_edge(START, "lead").add_conditional_edges(
        "planner", lambda ctx: Send("worker", CARD), ["worker"]
    )
    model = ScriptedModel([transfer("worker"), transfer("planner"), "The plan.", "Done."])
    await graph.compile(model=model).run("Go.")

    assert "The plan." not in seen(model, "worker")
    assert CARD not in seen(model, "worker")


async def test_a_filter_stands_if_its_edge_is_taken_again_after_a_send():
    hidden = Handoff("worker", context=redact(CARD))
    graph = Graph().add_node(Agent("lead", handoffs=[hidden])).add_node(Agent("worker", handoffs=["lead"]))
    graph.add_edge(START, "lead").add_conditional_edges(
        "lead", lambda ctx: [Send("worker", "item")], ["worker"]
    )
    model = ScriptedModel(["The plan.", transfer("lead"), transfer("worker"), "One.", "Two."])
    team = graph.compile(model=model)
    await team.run("Go.", thread="t")
    await team.transfer("t", "worker", context="full")
    await team.run(f"Card {CARD}.", thread="t")

    assert "Card ***." in seen(model, "worker")


async def test_a_filtered_branch_reads_its_neighbours_on_the_next_message():
    graph = Graph().add_node(Agent("left")).add_node(Agent("right"))
    graph.add_edge(START, "left").add_edge(START, Handoff("right", context=redact(CARD)))
    model = ScriptedModel([lambda request: f"{request.agent} {len(request.messages)} {CARD}"], repeat=True)
    team = graph.compile(model=model)
    for text in ("One.", "Two.", "Three."):
        await team.run(text, thread="t")

    assert seen(model, "right").count("\nleft ") == 2


@pytest.mark.parametrize(("rewrite", "trips"), [(str.upper, False), (str, True)])
async def test_a_blocked_message_is_hidden_though_a_filter_makes_every_message_anew(rewrite, trips):
    def anew(messages):
        return [Message("user", rewrite(message.content)) for message in messages if message.content]

    def look_up() -> str:
        return "Found."

    front = Agent("front", tools=[look_up], handoffs=[Handoff(Agent("specialist"), context="summary")])
    inner = Team(front, guardrails=[Guardrail(lambda text: CARD not in text, on="input")])
    first = [transfer("desk"), call("look_up"), transfer("specialist"), "One."]
    model = ScriptedModel([*first, ["Over to you.", transfer("desk")], "Two."])
    team = with_desk(inner, model, sticky=False, context=anew)
    await team.run("First.", thread="t")
    with pytest.raises(GuardrailTripped) if trips else contextlib.nullcontext():
        await team.run(f"Card {CARD}.", thread="t")

    assert CARD not in seen(model, "specialist")


async def test_a_teams_task_is_its_own_payload_and_not_a_later_one_between_its_members():
    vendor = Handoff(Agent("vendor"), context="none", note=False)
    specialist = Handoff(Agent("specialist", handoffs=[vendor]), input=Ticket)
    script = [transfer("desk", topic="refund"), transfer("specialist", topic=CARD), transfer("vendor"), "ok"]
    model = ScriptedModel(script)
    await with_desk(Team(Agent("front", handoffs=[specialist])), model, context="none", input=Ticket).run(
        "Hi."
    )

    assert "refund" in seen(model, "vendor")
    assert CARD not in seen(model, "vendor")


async def test_a_remembering_delegate_that_hands_back_to_its_filtered_caller_gives_it_the_current_task():
    clerk = Agent("clerk", handoffs=[Handoff("lead", context="none", note=False)])
    lead = Agent("lead", tools=[clerk.as_tool(remember=True, context="full")])
    rounds = [[call("clerk", task=task), transfer("lead"), "Found."] for task in ("First.", "Second.")]
    model = ScriptedModel([transfer("lead"), *rounds[0], *rounds[1], "Done."])
    await Team(Agent("desk", handoffs=[Handoff(lead, context=redact(CARD))]), clerk, model=model).run("Go.")

    assert seen(model, "lead", -2).count("Second.") == 1
    assert "First." not in seen(model, "lead", -2)


async def test_a_filter_from_one_branch_reaches_a_delegate_that_another_branch_had_called():
    vendor = Agent("vendor")
    ask = vendor.as_tool(remember=True)
    graph = Graph().add_node(Agent("first", handoffs=[Handoff("vendor", context=redact("PIN"))]))
    graph.add_node(Agent("left", handoffs=[Handoff("vendor", context=redact(CARD))]))
    graph.add_node(vendor).add_node(Agent("right", tools=[ask])).add_node(Agent("last", handoffs=["right"]))
    graph.add_edge(START, "first").add_edge("first", "left").add_edge("first", "right")
    rounds = iter([["last"], []])
    graph.add_edge("left", "join").add_edge("right", "join").add_node("join", lambda ctx: "Joined.")
    graph.add_conditional_edges("join", lambda ctx: next(rounds), ["last", END])
    script = {"first": [transfer("vendor")], "left": [transfer("vendor")], "vendor": ["Noted."] * 4}
    script["right"] = [
        call("vendor", task="Hello."),
        "Asked.",
        call("vendor", task=f"Card {CARD}."),
        "Asked.",
    ]
    model = ScriptedModel(script | {"last": [transfer("right")]})
    await graph.compile(model=model).run("Go.")

    assert "Card ***." in seen(model, "vendor")


async def test_a_nested_teams_guardrail_checks_a_message_that_only_a_members_summary_keeps():
    def users_only(messages):
        return [message for message in messages if message.role == "user"]

    front = Agent("front", handoffs=[Handoff(Agent("vendor"), context=users_only)])
    desk = Team(front, guardrails=[Guardrail(lambda text: CARD not in text, on="input")], sticky=False)
    visit = [transfer("desk"), transfer("vendor"), "Done."]
    model = ScriptedModel([*visit, *["Noted."] * 4, *visit])
    team = with_desk(desk, model, sticky=False, context="summary")
    for text in ("Hello.", f"Card {CARD}.", "One.", "Two.", "Three.", "Go."):
        await team.run(text, thread="t")

    assert CARD not in seen(model, "vendor")
    assert "Go." in seen(model, "vendor")


async def test_a_restricted_agents_helper_forgets_what_it_was_asked_while_that_agent_was_a_delegate():
    vendor = Agent("vendor", tools=[Agent("clerk").as_tool(remember=True)], handoffs=["desk"])
    desk = Agent("desk", tools=[vendor.as_tool()], handoffs=[Handoff(vendor, context="none")])
    asks = [
        [call("vendor", task="Ask."), call("clerk", task=task), "Noted.", "Asked."]
        for task in (CARD, "Well?")
    ]
    model = ScriptedModel([*asks[0], transfer("vendor"), transfer("desk"), *asks[1], "Done."])
    await Team(desk, model=model).run("Go.")

    assert seen(model, "clerk") == "Well?"
