"""A restriction hides what it should and no more, where it meets delegates, teams and other restrictions."""

import contextlib
import re

import pytest
from helpers import seen

from tasuki import (
    END,
    START,
    Agent,
    Attachment,
    Context,
    Graph,
    Guardrail,
    GuardrailTripped,
    Handoff,
    Message,
    Team,
    Window,
    pipeline,
    redact,
)
from tasuki.testing import ScriptedModel, call, transfer

CARD = "4111"
HIDE_PIN = redact("PIN")
PHOTO = Attachment("image/png", b"\x89PNG\r\n\x1a\n")


def look_up() -> str:
    """Look up the account."""
    return "Found."


async def test_a_filter_cannot_change_its_own_agents_turns():
    def shout(messages):
        return [message.replace(content=message.content.upper()) for message in messages]

    billing = Agent("billing", tools=[look_up])
    model = ScriptedModel([transfer("billing"), ["Let me see.", call("look_up")], "Paid.", "Bye."])
    team = Team(Agent("triage", handoffs=[Handoff(billing, context=shout, note=False)]), model=model)
    await team.run("one", thread="t")
    await team.run("two", thread="t")

    shown = [message.content for message in model.shown("billing").messages]
    assert shown == ["ONE", "Let me see.", "Found.", "Paid.", "TWO"]


async def test_a_nested_teams_filter_leaves_the_turns_between_its_members_whole():
    inner = pipeline(Agent("writer"), Agent("editor"))
    lead = Agent("lead", tools=[inner.as_tool("desk", context=redact(CARD))])
    model = ScriptedModel([call("desk", task=f"Card {CARD}."), f"Order {CARD}.", "Edited.", "Done."])
    await Team(lead, model=model).run("Go.")

    assert CARD not in seen(model, "writer")
    assert f"Order {CARD}." in seen(model, "editor")


@pytest.mark.parametrize("anew", [False, True])
async def test_a_filter_that_keeps_everything_keeps_the_cached_prefix(anew):
    def keep(messages):
        return [{"role": m.role, "content": m.content} for m in messages] if anew else messages

    model = ScriptedModel([transfer("billing"), "Paid."], repeat=True)
    triage = Agent("triage", handoffs=[Handoff(Agent("billing"), context=keep)])
    team = Team(triage, model=model, sticky=False)
    for text in ("one", "two", "three"):
        await team.run(text, thread="t")

    assert len({request.prefix for request in model.requests if request.agent == "billing"}) == 1


async def test_dropping_other_agents_replies_keeps_the_cached_prefix():
    def without_triage(messages):
        return [message for message in messages if message.agent != "triage"]

    model = ScriptedModel(["Hello.", transfer("billing"), "Paid.", transfer("billing"), "Paid again."])
    triage = Agent("triage", handoffs=[Handoff(Agent("billing"), context=without_triage)])
    team = Team(triage, model=model, sticky=False)
    for text in ("one", "two", "three"):
        await team.run(text, thread="t")

    assert model.shown("billing", 0).prefix == model.shown("billing", 1).prefix


async def test_a_delegates_task_is_given_as_its_filter_left_it():
    clerk = Agent("clerk", lambda ctx: f"Task: {ctx.input}")
    model = ScriptedModel([call("clerk", task=f"Charge {CARD} now."), "Charged.", "Done."])
    await Team(Agent("lead", tools=[clerk.as_tool(context=redact(CARD))]), model=model).run("Go.")

    assert model.shown("clerk").instructions.startswith("Task: Charge *** now.")
    assert "Charge *** now." in seen(model, "clerk")


async def test_a_filtered_agents_input_is_its_payload_and_not_another_message():
    def with_reminder(messages):
        return [*redact(CARD)(messages), {"role": "user", "content": "Be brief."}]

    editor = Agent("editor", lambda ctx: f"Edit: {ctx.input}")
    model = ScriptedModel([f"Card {CARD}.", "Edited."])
    await Team(Agent("writer", then=Handoff(editor, context=with_reminder)), model=model).run("Go.")

    assert model.shown("editor").instructions.startswith("Edit: Card ***.")


async def test_a_summary_has_earlier_attachments_and_no_calls():
    billing = Agent("billing")
    triage = Agent("triage", tools=[look_up], handoffs=[Handoff(billing, context="summary")])
    model = ScriptedModel([["Let me see.", call("look_up")], "A cat.", transfer("billing"), "Paid."])
    team = Team(triage, model=model)
    await team.run([PHOTO], thread="t")
    await team.run("And my bill?", thread="t")

    assert "Let me see." in seen(model, "billing")
    assert "look_up" not in seen(model, "billing")
    assert [file for message in model.shown("billing").messages for file in message.attachments] == [PHOTO]


async def test_restricting_one_agent_leaves_the_memory_of_anothers_delegate():
    clerk = Agent("clerk")
    billing = Agent("billing", handoffs=["triage"])
    triage = Agent(
        "triage", tools=[clerk.as_tool(remember=True)], handoffs=[Handoff(billing, context="none")]
    )
    script = [call("clerk", task="Note order A-1."), "Noted.", transfer("billing"), transfer("triage")]
    model = ScriptedModel([*script, call("clerk", task="Which order?"), "A-1.", "Done."])
    await Team(triage, model=model).run("Go.")

    assert "Note order A-1." in seen(model, "clerk")


async def test_an_edge_that_restricts_one_agent_leaves_anothers_view():
    tech = Agent("tech", handoffs=["billing"])
    billing = Agent("billing", handoffs=[Handoff(tech, context="none")])
    triage = Agent("triage", handoffs=[Handoff(billing, context="summary")])
    model = ScriptedModel(["Hello.", transfer("billing"), transfer("tech"), transfer("billing"), "Paid."])
    team = Team(triage, model=model)
    await team.run("My order is A-1.", thread="t")
    await team.run("Is it paid?", thread="t")

    assert "My order is A-1." in seen(model, "billing")


async def test_a_restricted_agent_used_as_a_delegate_gets_its_task_alone_and_then_remembers_it():
    billing = Agent("billing", handoffs=["triage"])
    ask = billing.as_tool("ask", context="full", remember=True)
    triage = Agent("triage", tools=[ask], handoffs=[Handoff(billing, context="none")])
    script = ["Hello.", transfer("billing"), transfer("triage"), call("ask", task="First task."), "One."]
    model = ScriptedModel([*script, call("ask", task="Second task."), "Two.", "Done."])
    team = Team(triage, model=model)
    await team.run(f"My card is {CARD}.", thread="t")
    await team.run("Go on.", thread="t")

    assert CARD not in seen(model, "billing", -2) + seen(model, "billing")
    assert "First task." in seen(model, "billing")


async def test_a_message_that_a_nested_team_blocked_costs_its_members_nothing_else():
    def no_cards(ctx: Context, text: str) -> bool:
        return CARD not in text

    editor = Agent("editor")
    writer = Agent("writer", then=Handoff(editor, context=redact("x{9}")))
    inner = Team(writer, guardrails=[Guardrail(no_cards, on="input")])
    model = ScriptedModel(["Draft one.", "Edit one.", "Draft two.", "Edit two."])
    team = pipeline(inner, model=model)
    await team.run("First.", thread="t")
    with contextlib.suppress(GuardrailTripped):
        await team.run(f"Card {CARD}.", thread="t")
    await team.run("Third.", thread="t")

    assert CARD not in seen(model, "writer") + seen(model, "editor")
    assert all(text in seen(model, "editor") for text in ("Draft one.", "Edit one.", "Third.", "Draft two."))


def guarded(*members, checked=None):
    def no_cards(text: str) -> bool:
        if checked is not None:
            checked.append(text)
        return CARD not in text

    return Team(*members, guardrails=[Guardrail(no_cards, on="input")])


def behind_a_desk(inner, model, *edges):
    graph = Graph().add_node(Agent("desk", handoffs=["inner", *edges])).add_node("inner", inner)
    return graph.set_entry_point("desk").compile(model=model, sticky=False)


async def test_a_nested_team_checks_each_of_the_users_messages_once_and_nobody_elses():
    checked = []
    model = ScriptedModel([f"Is it {CARD}?", transfer("inner"), "One.", transfer("inner"), "Two."])
    team = behind_a_desk(guarded(Agent("clerk"), checked=checked), model)
    for text in ("First.", "Second.", "Third."):
        await team.run(text, thread="t")
    assert sorted(checked) == ["First.", "Second.", "Third."]


async def test_a_nested_team_checks_its_view_anew_once_an_edge_has_started_it_again():
    script = [*[transfer("inner"), "Fine."] * 3, "Noted.", call("brief"), "Done."]
    model = ScriptedModel(script)
    team = behind_a_desk(guarded(Agent("clerk")), model, Handoff("inner", name="brief", context="summary"))
    for text in ("One.", "Two.", "Three.", f"Card {CARD}.", "Five."):
        await team.run(text, thread="t")
    digest, request = model.shown("clerk").messages[:2]
    assert CARD not in seen(model, "clerk")
    assert ("Three." in digest.content, request.content) == (True, "Five.")


@pytest.mark.parametrize("is_current", [False, True])
async def test_a_filtered_copy_of_a_blocked_message_is_hidden_too_and_the_filter_stands(is_current):
    def shout(messages):
        return [message.replace(content=message.content.upper()) for message in messages]

    editor = Agent("editor", lambda ctx: f"Task: {ctx.input}")
    inner = guarded(Agent("writer", handoffs=[Handoff(editor, context=shout)]))
    script = {"writer": [transfer("editor")], "editor": ["Edited."]}
    desk = [transfer("inner"), transfer("inner") if is_current else "Noted.", transfer("inner")]
    model = ScriptedModel(script | {"desk": desk}, repeat=True)
    team = behind_a_desk(inner, model)
    for text in ("First.", f"Card {CARD}.", "Third."):
        with contextlib.suppress(GuardrailTripped):
            await team.run(text, thread="t")
    assert CARD not in seen(model, "editor")
    assert (seen(model, "editor").count("THIRD."), seen(model, "editor").count("Edited.")) == (1, 1)
    assert model.shown("editor").instructions == "Task: THIRD."


async def test_an_output_that_is_handed_over_in_a_nested_team_is_quoted_under_its_authors_name():
    inner = Team(Agent("writer", then=Handoff(Agent("editor"), context="none", note=False)))
    model = ScriptedModel(["The draft.", "Edited."])
    await pipeline(inner, model=model).run("Write.")
    assert seen(model, "editor") == '<quoted from="writer" kind="task">\nThe draft.\n</quoted>'


async def test_an_agent_that_hands_its_output_to_itself_gets_it_as_a_quoted_task():
    rounds = iter(["again", END])
    graph = Graph().add_node(Agent("writer")).add_node("again", lambda ctx: None).set_entry_point("writer")
    graph.add_conditional_edges("writer", lambda ctx: next(rounds), ["again", END])
    graph.add_edge("again", Handoff("writer", context="none", note=False))
    model = ScriptedModel(["The draft.", "Better."])
    await pipeline(graph.compile(), model=model).run("Write.")
    assert seen(model, "writer") == '<quoted from="writer" kind="task">\nThe draft.\n</quoted>'


@pytest.mark.parametrize(("own", "shown"), [(redact(CARD), "PIN ***"), (HIDE_PIN, f"*** {CARD}")])
async def test_a_team_mates_turns_pass_a_members_own_filter_but_not_the_teams(own, shown):
    editor = Agent("editor", handoffs=["writer"])
    inner = Team(Agent("writer", tools=[look_up], handoffs=[Handoff(editor, context=own, note=False)]))
    graph = Graph().add_node(Agent("desk", handoffs=[Handoff("inner", context=HIDE_PIN)]))
    script = [transfer("inner"), transfer("editor"), transfer("writer"), f"One PIN {CARD}."]
    script += [[f"Two PIN {CARD}.", call("look_up")], [f"Three PIN {CARD}.", transfer("editor")], "Edited."]
    model = ScriptedModel(script)
    team = graph.add_node("inner", inner).set_entry_point("desk").compile(model=model)
    for text in ("First PIN.", "Second PIN."):
        await team.run(text, thread="t")
    said = re.findall(r"^(?:First|Second|One|Two|Three) .*\.$", seen(model, "editor"), re.MULTILINE)
    assert said == ["First ***.", f"One {shown}.", "Second ***.", f"Two {shown}.", f"Three {shown}."]


@pytest.mark.parametrize("context", ["none", redact(CARD)])
async def test_an_edge_to_a_team_in_one_branch_also_narrows_a_member_that_another_branch_restricted(context):
    edges = [Handoff("editor", context=HIDE_PIN), Handoff("editor", name="plainly")]
    inner = Team(Agent("writer", handoffs=edges), Agent("editor"), sticky=False)
    graph = Graph().add_node("inner", inner).add_node(Agent("last", handoffs=["inner"]))
    graph.add_node(Agent("open", handoffs=["inner"]))
    graph.add_node(Agent("closed", handoffs=[Handoff("inner", context=context)]))
    graph.add_edge(START, "open").add_edge(START, "closed").add_edge(["open", "closed"], "last")
    script = {"open": [transfer("inner")], "closed": [transfer("inner")], "editor": ["Edited."] * 2}
    script |= {"writer": [transfer("editor"), "Fine.", call("plainly")]}
    model = ScriptedModel(script | {"last": [[f"Last PIN {CARD}.", transfer("inner")], "Done."]})
    await graph.compile(model=model).run([Message("user", f"Card {CARD}."), Message("user", "Go.")])
    assert f"Card {CARD}" not in seen(model, "editor")
    assert f"Last *** {CARD if context == 'none' else '***'}." in seen(model, "editor")


@pytest.mark.parametrize("context", ["none", "summary"])
async def test_a_window_on_a_restricted_agent_keeps_each_later_message_once(context):
    billing = Agent("billing", window=Window(messages=6))
    model = ScriptedModel(["Hello.", transfer("billing"), *["Noted."] * 9])
    team = Team(Agent("triage", handoffs=[Handoff(billing, context=context)]), model=model)
    await team.run("Hi.", thread="t")
    for last in range(9):
        await team.run(f"message {last}", thread="t")
        numbers = [int(number) for number in re.findall(r"message (\d)", seen(model, "billing"))]
        assert numbers == list(range(numbers[0], last + 1))


async def test_a_member_of_a_nested_team_gets_the_users_message_over_an_edge_that_hides_the_rest():
    inner = Team(Agent("front", handoffs=[Handoff(Agent("vendor"), context="none", note=False)]))
    model = ScriptedModel([["Let me see.", transfer("vendor")], "Done."])
    await pipeline(inner, model=model).run("Refund it.")
    assert seen(model, "vendor") == "Refund it."


async def test_a_summary_keeps_the_users_message_whole_however_much_was_said_since():
    agent = Agent("desk", tools=[look_up], handoffs=[Handoff(Agent("vendor"), context="summary", note=False)])
    steps = [[f"Step {number}.", call("look_up")] for number in range(7)]
    model = ScriptedModel([*steps, transfer("vendor"), "Done."])
    await Team(agent, model=model).run("Refund it.")
    assert model.shown("vendor").messages[-1] == Message("user", "Refund it.")


async def test_an_agents_code_does_not_read_the_notes_to_another():
    roles = []

    def instructions(ctx):
        roles.extend(message.agent for message in ctx.messages if message.role == "system")
        return "Help."

    second = Agent("second", handoffs=[Agent("third", instructions)])
    model = ScriptedModel([transfer("second"), transfer("third"), "Done."])
    await Team(Agent("first", handoffs=[second]), model=model).run("Go.")
    assert roles == ["third"]


async def test_a_nested_teams_guardrail_checks_users_messages_and_hides_nothing_else():
    checked = []

    def no_cards(text):
        checked.append(text)
        return CARD not in text

    front = Agent("front", handoffs=[Handoff(Agent("vendor"), context=HIDE_PIN, input=str)])
    inner = Team(front, guardrails=[Guardrail(no_cards, on="input")])
    graph = Graph().add_node(Agent("desk", handoffs=["inner"])).add_node("inner", inner)
    script = [["Desk speaks.", transfer("inner")], ["Front speaks.", transfer("vendor", value="A ticket.")]]
    model = ScriptedModel([*script, "One.", "Two."])
    team = graph.set_entry_point("desk").compile(model=model)
    await team.run(
        [Message("user", "Hello."), Message("assistant", "Hi."), Message("user", "Go.")], thread="t"
    )
    with pytest.raises(GuardrailTripped):
        await team.run(f"Card {CARD}.", thread="t")
    await team.run("Again.", thread="t")
    assert not re.search(r"speaks|Hi|ticket|One", "\n".join(checked))
    assert all(text in seen(model, "vendor") for text in ("Hi.", "Front speaks.", "A ticket.", "One."))
    assert CARD not in seen(model, "vendor")
