"""A branch or a delegate starts from its opener's conversation, and gives back its turns and restrictions."""

import re

import pytest
from helpers import seen

from tasuki import END, START, Agent, Graph, Handoff, Message, Send, Team, Window, redact
from tasuki.testing import ScriptedModel, call, transfer

CARD = "4111"


def look_up() -> str:
    return "Found."


def fan_out(*branches, last, others=()):
    """Return a graph that runs the branches at once, and then `last`."""
    graph = Graph()
    for member in (*branches, last, *others):
        graph.add_node(member)
    for branch in branches:
        graph.add_edge(START, branch.name)
    return graph.add_edge([branch.name for branch in branches], last.name)


def two_ways_to_vendor(left, right):
    """Return a team whose two branches each reach `vendor` by an edge of their own, and then ask it again."""
    branches = [
        Agent(name, handoffs=[Handoff("vendor", context=context, note=False)])
        for name, context in (("left", left), ("right", right))
    ]
    script = {name: [transfer("vendor")] for name in ("left", "right", "last")}
    model = ScriptedModel(script | {"vendor": ["Noted."]}, repeat=True)
    graph = fan_out(*branches, last=Agent("last", handoffs=["vendor"]), others=[Agent("vendor")])
    return graph.compile(model=model), model


async def test_an_agent_that_two_branches_restricted_sees_only_what_both_allowed():
    team, model = two_ways_to_vendor(redact(CARD), redact("PIN"))
    await team.run([Message("user", text) for text in (f"Card {CARD}.", "My PIN.", "Hello.")], thread="t")
    assert [m.content for m in model.shown("vendor").messages if m.content[0] in "CMH"] == ["Hello."]
    await team.transfer("t", "vendor", context="full")
    await team.run(f"Again {CARD} and PIN.", thread="t")
    assert "Again *** and ***." in seen(model, "vendor")


async def test_a_restriction_from_before_the_branches_does_not_narrow_one_made_in_a_branch():
    graph = Graph().add_node(Agent("vendor")).add_node(Agent("last", handoffs=["vendor"]))
    graph.add_node(Agent("left", handoffs=[Handoff("vendor", context=redact("PIN"))])).add_node(
        Agent("right")
    )
    graph.add_node(Agent("first", handoffs=[Handoff("vendor", context=redact(CARD))])).set_entry_point(
        "first"
    )
    graph.add_edge("first", "left").add_edge("first", "right").add_edge(["left", "right"], "last")
    script = {name: [transfer("vendor")] for name in ("first", "left", "last")}
    model = ScriptedModel(script | {"vendor": ["Noted."], "right": ["Fine."]}, repeat=True)
    await graph.compile(model=model).run(f"Use {CARD} and PIN.")
    assert "Use *** and ***." in seen(model, "vendor")


@pytest.mark.parametrize("context", ["none", redact(CARD), lambda messages: messages[-9:]])
@pytest.mark.parametrize("order", [("open", "closed"), ("closed", "open")])
async def test_a_restricted_branch_has_each_of_its_turns_once_after_the_join(context, order):
    graph = Graph().add_node(Agent("open")).add_node(Agent("closed")).add_node(Agent("first"))
    for name in order:
        graph.add_edge("first", Handoff(name, context=context if name == "closed" else "full"))
    graph.add_node(Agent("last", handoffs=["closed"])).add_edge(list(order), "last").set_entry_point("first")
    script = {"first": ["Go."], "open": ["Open."], "closed": ["Closed.", "Done."]}
    model = ScriptedModel(script | {"last": [["Last.", transfer("closed")], "End."]})
    await graph.compile(model=model).run("Hello.")
    after = ["Open."] if order[0] == "closed" or context != "none" else []
    assert re.findall(r"Open\.|Closed\.|Last\.", seen(model, "closed")) == ["Closed.", *after, "Last."]


async def test_a_filter_whose_agent_works_in_a_later_branch_is_given_each_message_once():
    given = []

    def note(messages):
        given[:] = [message.content for message in messages]
        return messages

    graph = Graph().add_node(Agent("left", handoffs=[Handoff("vendor", context="none")]))
    graph.add_node(Agent("vendor", handoffs=["helper"])).add_node(Agent("right", tools=[look_up]))
    graph.add_node(Agent("helper", handoffs=[Handoff("vendor", context=note)]))
    graph.add_node(Agent("last", handoffs=["vendor"])).add_edge(["right", "left"], "last")
    graph.add_edge(START, "right").add_edge(START, "left")
    script = {
        "right": [call("look_up"), "Right."],
        "left": [transfer("vendor")],
        "last": [["Last.", transfer("vendor")]],
    }
    script |= {"vendor": [["One.", transfer("helper")], "Two.", "Three."], "helper": [transfer("vendor")]}
    await graph.compile(model=ScriptedModel(script)).run("Hello.")
    assert given == ["Hello.", "One.", "Two.", "Last."]


async def test_a_sent_item_restricts_its_agent_for_that_item_alone():
    graph = Graph().add_node(Agent("worker")).add_node(Agent("last")).add_edge("worker", "last")
    graph.add_conditional_edges(START, lambda ctx: [Send("worker", "item")], ["worker"])
    model = ScriptedModel(["Done."], repeat=True)
    team = graph.compile(model=model)
    await team.run(f"Card {CARD}.", thread="t")
    await team.transfer("t", "worker", context="full")
    await team.run("And now?", thread="t")
    assert CARD not in seen(model, "worker", 0)
    assert CARD in seen(model, "worker", 1)


async def test_what_an_edge_hid_in_the_branch_of_a_sent_item_stays_hidden():
    graph = Graph().add_node(Agent("worker", handoffs=[Handoff("vendor", context="none")]))
    graph.add_node(Agent("vendor")).add_node(Agent("last", handoffs=["vendor"]))
    graph.add_conditional_edges(START, lambda ctx: [Send("worker", "item")], ["worker"])
    script = {"worker": [transfer("vendor")], "vendor": ["Noted.", "Done."], "last": [transfer("vendor")]}
    model = ScriptedModel(script)
    await (
        graph.add_edge("worker", "last")
        .compile(model=model)
        .run([Message("user", f"Card {CARD}."), Message("user", "Go.")])
    )
    assert CARD not in seen(model, "vendor")


async def test_a_branch_gets_the_users_current_message_over_an_edge_that_hides_the_rest():
    left = Agent("left", handoffs=[Handoff("vendor", context="none", note=False)])
    script = {"left": [transfer("vendor")], "right": ["Fine."], "vendor": ["Noted."], "last": ["Done."]}
    model = ScriptedModel(script, repeat=True)
    team = fan_out(left, Agent("right"), last=Agent("last"), others=[Agent("vendor")]).compile(model=model)
    for text in ("One.", "Two."):
        await team.run(text, thread="t")
        assert seen(model, "vendor") == text


async def test_a_branch_keeps_a_summary_that_was_paid_for_before_it():
    writer = Agent(
        "writer", window=Window(messages=8, compact=True, summary_model=ScriptedModel(["The gist."]))
    )
    graph = Graph().add_node(writer).add_node(Agent("left", handoffs=["writer"])).add_node(Agent("right"))
    rounds = iter([["left", "right"], END])
    graph.set_entry_point("writer").add_conditional_edges(
        "writer", lambda ctx: next(rounds), ["left", "right", END]
    )
    model = ScriptedModel({"writer": ["One.", "Two."], "left": [transfer("writer")], "right": ["Fine."]})
    await graph.compile(model=model).run([Message("user", f"Turn {number}.") for number in range(20)])
    assert "The gist." in seen(model, "writer")


async def test_a_cut_in_a_branch_costs_its_agent_nothing_that_the_other_branches_said():
    short = Agent("short", tools=[look_up], window=Window(messages=20))
    script = {
        "open": ["Open."],
        "short": [*[call("look_up")] * 3, "Short.", "Done."],
        "last": [transfer("short"), "End."],
    }
    model = ScriptedModel(script)
    graph = fan_out(Agent("open"), short, last=Agent("last", handoffs=["short"]))
    await graph.compile(model=model).run([Message("user", f"Turn {number}.") for number in range(21)])
    assert re.findall(r"Open\.|Short\.", seen(model, "short"))[:2] == ["Open.", "Short."]


async def test_a_delegate_remembers_what_it_was_asked_in_a_branch():
    left = Agent("left", tools=[Agent("clerk").as_tool(remember=True)])
    script = {"left": [call("clerk", task="Look."), "Left."], "clerk": ["Found."], "right": ["Fine."]}
    model = ScriptedModel(script | {"last": ["Done."]}, repeat=True)
    team = fan_out(left, Agent("right"), last=Agent("last")).compile(model=model)
    for text in ("One.", "Two."):
        await team.run(text, thread="t")
    assert [message.content for message in model.shown("clerk").messages] == ["Look.", "Found.", "Look."]


async def test_the_branches_of_a_delegate_see_what_its_caller_shared():
    desk = fan_out(Agent("left"), Agent("right"), last=Agent("last")).compile()
    model = ScriptedModel([call("desk", task="Look."), "Fine.", "Fine.", "Fine.", "Done."])
    await Team(Agent("lead", tools=[desk.as_tool("desk", context="full")]), model=model).run("Order A-1.")
    assert "Order A-1." in seen(model, "left")


@pytest.mark.parametrize("in_branch", [False, True])
async def test_a_delegates_own_delegate_remembers_each_chain_of_callers_apart(in_branch):
    middle = Agent("middle", tools=[Agent("clerk").as_tool(remember=True)])
    desk = fan_out(middle, Agent("right"), last=Agent("last")).compile() if in_branch else middle
    deputy = Agent("deputy", tools=[desk.as_tool("desk")])
    script = {
        "lead": [call("sales", task="Ask."), call("legal", task="Ask."), call("sales", task="Ask."), "Done."],
        "deputy": [call("desk", task="Ask."), "Asked."],
        "middle": [step for task in ("One.", "Two.", "Three.") for step in (call("clerk", task=task), "ok")],
    }
    model = ScriptedModel(script | {name: ["Fine."] for name in ("clerk", "right", "last")}, repeat=True)
    await Team(Agent("lead", tools=[deputy.as_tool("sales"), deputy.as_tool("legal")]), model=model).run(
        "Go."
    )
    assert [message.content for message in model.shown("clerk").messages] == ["One.", "Fine.", "Three."]


async def test_a_delegate_with_a_summary_gets_one_quotation_and_then_the_users_message():
    model = ScriptedModel(["Hi.", call("clerk", task="Look."), "Found.", "Done."])
    team = Team(Agent("lead", tools=[Agent("clerk").as_tool(context="summary")]), model=model)
    for text in ("Hello.", "Where is A-1?"):
        await team.run(text, thread="t")
    digest, request, task, _ = model.shown("clerk").messages
    assert digest.content.startswith("The conversation so far")
    assert ("Hello." in digest.content, "Hi." in digest.content, "A-1" in digest.content) == (
        True,
        True,
        False,
    )
    assert (request.content, "Look." in task.content) == ("Where is A-1?", True)


async def test_an_agents_filter_also_covers_the_task_that_it_is_given_as_a_delegate():
    vendor = Agent("vendor", handoffs=["lead"])
    lead = Agent("lead", tools=[vendor.as_tool("ask")], handoffs=[Handoff(vendor, context=redact(CARD))])
    model = ScriptedModel(
        [transfer("vendor"), transfer("lead"), call("ask", task=f"Use {CARD}."), "Yes.", "ok"]
    )
    await Team(lead, model=model).run("Go.")
    assert seen(model, "vendor") == "Use ***."


async def test_a_delegate_that_remembers_forgets_when_an_edge_restricts_it_anew():
    vendor = Agent("vendor", handoffs=["lead"])
    lead = Agent(
        "lead", tools=[vendor.as_tool("ask", remember=True)], handoffs=[Handoff(vendor, context="none")]
    )
    detour = [transfer("vendor"), ["Back.", transfer("lead")]]
    script = [
        *detour,
        call("ask", task=f"Use {CARD}."),
        "Yes.",
        *detour,
        call("ask", task="Well?"),
        "No.",
        "ok",
    ]
    model = ScriptedModel(script)
    await Team(lead, model=model).run("Go.")
    assert seen(model, "vendor") == "Well?"


@pytest.mark.parametrize("is_delegate", [False, True])
async def test_a_restricted_agents_delegate_forgets_its_earlier_calls(is_delegate):
    billing = Agent("billing", tools=[Agent("clerk").as_tool(remember=True)], handoffs=["lead"])
    lead = Agent("lead", handoffs=[billing, Handoff(billing, name="blind", context="none")])
    script = [
        transfer("billing"),
        call("clerk", task=f"Use {CARD}."),
        "Yes.",
        transfer("lead"),
        call("blind"),
    ]
    steps = [*script, call("clerk", task="Well?"), "No.", "ok"]
    model = ScriptedModel([call("lead", task="Go."), *steps, "ok"] if is_delegate else steps)
    await Team(Agent("boss", tools=[lead.as_tool()]) if is_delegate else lead, model=model).run("Go.")
    assert seen(model, "clerk") == "Well?"


async def test_a_filtered_agent_that_worked_in_two_branches_has_both_in_order_after_the_join():
    def shout(messages):
        return [message.replace(content=message.content.upper()) for message in messages]

    graph = (
        Graph()
        .add_node(Agent("vendor"))
        .add_node(Agent("first", handoffs=[Handoff("vendor", context=shout)]))
    )
    script = {"first": [transfer("vendor")], "vendor": [f"Reply {number}." for number in range(4)]}
    for name in ("left", "right", "last"):
        graph.add_node(Agent(name, handoffs=["vendor"]))
        script[name] = [[f"From {name}.", transfer("vendor")]]
    graph.add_edge("first", "left").add_edge("first", "right").add_edge(["left", "right"], "last")
    model = ScriptedModel(script)
    await graph.set_entry_point("first").compile(model=model).run("Go.")
    said = re.findall(r"Reply \d|FROM \w+", seen(model, "vendor"))
    assert said == ["Reply 0", "FROM LEFT", "Reply 1", "FROM RIGHT", "Reply 2", "FROM LAST"]


async def test_a_filtered_agent_sees_nothing_of_a_neighbouring_branch_before_the_join():
    graph = Graph().add_node(Agent("vendor"))
    graph.add_node(Agent("first", handoffs=[Handoff("vendor", context=redact(CARD))]))
    script = {"first": [transfer("vendor")], "vendor": ["Noted."]}
    for name in ("left", "right"):
        graph.add_node(Agent(name, handoffs=["vendor"])).add_edge("first", name)
        script[name] = [[f"From {name}.", transfer("vendor")]]
    model = ScriptedModel(script, repeat=True)
    await graph.set_entry_point("first").compile(model=model).run("Go.")
    said = [re.findall(r"From \w+", seen(model, "vendor", index)) for index in (1, 2)]
    assert sorted(said) == [["From left"], ["From right"]]


async def test_a_filtered_agent_has_each_message_once_after_a_join_within_a_join():
    left = Agent("left", handoffs=[Handoff("vendor", context=redact(CARD))])
    inner = fan_out(Agent("right"), left, last=Agent("last"), others=[Agent("vendor")])
    graph = Graph().add_node(Agent("outer", tools=[look_up])).add_node("inner", inner.compile())
    graph.add_edge(START, "outer").add_edge(START, "inner")
    script = {name: [f"From {name}."] * 2 for name in ("right", "last", "vendor")}
    script["outer"] = [["From outer.", call("look_up")], "Found.", "Found."]
    script["left"] = [["From left.", transfer("vendor")], transfer("vendor")]
    model = ScriptedModel(script)
    team = graph.compile(model=model)
    for text in ("One.", "Two."):
        await team.run(text, thread="t")
    said = re.findall(r"^From (\w+)", seen(model, "vendor"), re.MULTILINE)
    assert sorted(said) == ["last", "left", "outer", "right", "vendor"]
