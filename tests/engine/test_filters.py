"""A filter stands: everything that its member is later told passes it first."""

import json
import re

import pytest
from helpers import of_type, results_shown, seen
from pydantic import BaseModel

from tasuki import (
    END,
    START,
    Agent,
    Answer,
    Approve,
    Attachment,
    CallbackError,
    Command,
    Context,
    Graph,
    Guardrail,
    GuardrailTripped,
    Handoff,
    Human,
    Message,
    Question,
    Reject,
    Reply,
    ResumeError,
    Send,
    Team,
    TeamError,
    ToolCall,
    UsageError,
    Window,
    pipeline,
    redact,
    tool,
)
from tasuki.messages import Native
from tasuki.testing import ScriptedModel, call, transfer

CARD = "4111"


class Ticket(BaseModel):
    text: str


def mask(messages):
    return [m.replace(content=m.content.replace(CARD, "****")) for m in messages if m.role != "tool"]


def rebuilt(messages):
    return [{"role": m.role, "content": m.content.replace(CARD, "****")} for m in mask(messages) if m.content]


def own_lookup() -> str:
    return f"own {CARD}"


def desk(context, *script, vendor=None, **options):
    model = ScriptedModel(script)
    vendor = vendor or Agent("vendor", tools=[own_lookup])
    return Team(Agent("desk", handoffs=[Handoff(vendor, context=context)]), model=model, **options), model


@pytest.mark.parametrize("sticky", [True, False])
@pytest.mark.parametrize("context", [redact(CARD, replacement="****"), mask])
async def test_a_masking_filter_keeps_the_cached_prefix_and_the_members_own_turns(context, sticky):
    again = [] if sticky else [transfer("vendor")]
    team, model = desk(context, transfer("vendor"), call("own_lookup"), "One.", *again, "Two.", sticky=sticky)
    await team.run(f"It is {CARD}.", thread="t")
    await team.post("t", f"Staff saw {CARD}.")
    await team.run(f"Again {CARD}.", thread="t")
    before, after = model.shown("vendor", 1), model.shown("vendor")
    assert after.messages[: len(before.messages)] == before.messages
    assert after.prefix.partition(":")[2] == before.prefix.partition(":")[2]
    assert re.findall(rf"\w+ (?:{CARD}|\*+)", seen(model, "vendor")) == [
        *("is ****", f"own {CARD}"),
        *("saw ****", "Again ****"),
    ]


@pytest.mark.parametrize(
    "context",
    [
        lambda m: m[-1:],
        lambda m: m[-2:],
        lambda m: m[1:],
        lambda m: [m[0], m[-1]],
        lambda m: mask(m[-2:]),
        rebuilt,
    ],
)
async def test_each_new_message_gets_through_once_even_if_it_repeats_the_last(context):
    team, model = desk(context, transfer("vendor"), "Sure?", "Sure?", "Sure?", "Done.")
    for text in ["Hello.", "yes", "yes", "yes"]:
        await team.run(text, thread="t")
    texts = [m.content for m in model.shown("vendor").messages if m.role != "system"]
    assert texts[-5:] == ["yes", "Sure?", "yes", "Sure?", "yes"]


async def test_a_window_closes_again_each_time_its_edge_is_taken():
    team, model = desk(lambda m: m[-3:], *[transfer("vendor"), "Noted."] * 4, sticky=False)
    for number in range(4):
        await team.run(f"message {number}", thread="t")
    assert re.findall(r"message \d", seen(model, "vendor")) == ["message 2", "message 3"]


async def test_a_filter_can_use_what_it_learned_from_earlier_messages():
    def hide_first_word(messages):
        word = messages[0].content.split()[0]
        return [m.replace(content=m.content.replace(word, "[name]")) for m in messages]

    team, model = desk(hide_first_word, transfer("vendor"), "Hi.", "Bye.")
    await team.run("Ozymandias here.", thread="t")
    await team.run("I said Ozymandias.", thread="t")
    assert model.shown("vendor").messages[-1].content == "I said [name]."


async def test_a_dropped_message_stays_dropped_and_the_member_is_told_that_one_came():
    team, model = desk(
        lambda ms: [m for m in ms if CARD not in m.content], transfer("vendor"), "Hi.", "What?"
    )
    await team.run("Hello.", thread="t")
    await team.run(f"It is {CARD}.", thread="t")
    assert CARD not in seen(model, "vendor")
    assert "withheld" in model.shown("vendor").messages[-1].content


async def test_a_call_goes_with_its_dropped_result():
    def lookup(card: str) -> str:
        return "ok"

    model = ScriptedModel([["Looking.", call("lookup", card=CARD)], transfer("vendor"), "ok"])
    entry = Agent("desk", tools=[lookup], handoffs=[Handoff(Agent("vendor"), context=mask)])
    await Team(entry, model=model).run("Help.")
    assert "Looking." in seen(model, "vendor")
    assert CARD not in seen(model, "vendor")


async def test_a_payload_reaches_the_members_code_filtered_and_typed():
    vendor = Agent("vendor", lambda ctx: repr(ctx.input), input=Ticket)
    team, model = desk(redact(CARD), transfer("vendor", text=f"card {CARD}"), "One.", "Two.", vendor=vendor)
    await team.run("Help.", thread="t")
    await team.run("More.", thread="t")
    assert [request.instructions for request in model.requests[1:]] == ["Ticket(text='card ***')"] * 2
    assert CARD not in seen(model, "vendor")


@pytest.mark.parametrize(
    "decision", [Answer(f"It is {CARD}"), Reject(f"Not {CARD}"), Approve({"text": CARD})]
)
async def test_what_a_person_decides_passes_the_filter(decision):
    def ask(text: str = "") -> Question | str:
        return "ok" if text else Question("Which card?")

    vendor = Agent("vendor", tools=[tool(ask, approval=isinstance(decision, Approve))])
    team, model = desk(redact(CARD), transfer("vendor"), call("ask"), "Done.", vendor=vendor)
    paused = await team.run("Help.")
    await team.resume(paused.thread, {paused.pending[0].id: decision})
    [result] = results_shown(model, "vendor")
    assert "***" in result
    assert CARD not in result


async def test_a_delegates_answer_and_its_task_pass_the_filters():
    vendor = Agent("vendor", tools=[Agent("crm").as_tool(context=redact("PIN"))])
    team, model = desk(redact(CARD), transfer("vendor"), call("crm", task="PIN?"), CARD, "ok", vendor=vendor)
    await team.run("Help.")
    assert "PIN" not in seen(model, "crm")
    assert results_shown(model, "vendor") == ["***"]


async def test_a_sent_item_passes_the_filter_of_the_declared_edge():
    graph = Graph().add_node(Agent("lead", handoffs=[Handoff("worker", context=redact(CARD))]))
    graph.add_node(Agent("worker", lambda ctx: ctx.input)).set_entry_point("lead")
    graph.add_conditional_edges("lead", lambda ctx: [Send("worker", f"item {CARD}")], ["worker"])
    model = ScriptedModel(["Go.", "Done."])
    await graph.compile(model=model).run("Help.")
    assert (model.shown("worker").instructions, seen(model, "worker")) == ("item ***", "item ***")


async def test_two_filters_both_stand():
    vendor = Agent("vendor", handoffs=[Agent("other", handoffs=[Handoff("vendor", context=redact("PIN"))])])
    script = [transfer("vendor"), ["Over.", transfer("other")], transfer("vendor"), "One.", "Two."]
    team, model = desk(redact(CARD), *script, vendor=vendor)
    await team.run(f"{CARD} PIN a", thread="t")
    await team.run(f"{CARD} PIN b", thread="t")
    assert re.findall(r"\*\*\* \*\*\* \w", seen(model, "vendor")) == ["*** *** a", "*** *** b"]


async def test_a_filter_does_not_bring_back_what_another_edge_hid():
    vendor = Agent("vendor", handoffs=[Agent("other", handoffs=[Handoff("vendor", context=list)])])
    script = ["Noted.", transfer("vendor"), transfer("other"), transfer("vendor"), "ok"]
    team, model = desk("none", *script, vendor=vendor)
    await team.run(CARD, thread="t")
    await team.run("Next.", thread="t")
    assert CARD not in seen(model, "vendor")


async def test_a_run_stops_if_the_filter_is_gone_until_a_person_gives_another_context(tmp_path):
    store = tmp_path / "threads.db"
    await desk(mask, transfer("vendor"), "ok", store=store)[0].run(f"It is {CARD}.", thread="t")
    team, model = desk("full", "ok", store=store)
    with pytest.raises(ResumeError, match=r"'vendor' may see only what passes.*team\.transfer"):
        await team.run(f"Again {CARD}.", thread="t")
    with pytest.raises(ResumeError):
        await team.transfer("t", "vendor")
    await team.transfer("t", "vendor", context="full")
    await team.run("Hello?", thread="t")
    assert "It is ****." in seen(model, "vendor")
    assert CARD not in seen(model, "vendor")


@pytest.mark.parametrize("is_declared", [True, False])
async def test_a_commands_own_filter_stands_and_needs_declaring_only_for_a_restart(is_declared, tmp_path):
    def escalate() -> Command:
        return Command(goto=Handoff("vendor", context=mask))

    def build(*script):
        edges = [Handoff("vendor", context=mask)] if is_declared else []
        members = Agent("desk", tools=[escalate]), Agent("vendor"), Agent("other", handoffs=edges)
        model = ScriptedModel(script)
        return Team(*members, model=model, store=tmp_path / "threads.db"), model

    team, model = build(call("escalate"), "One.", "Two.")
    for _ in range(2):
        await team.run(CARD, thread="t")
    assert CARD not in seen(model, "vendor")
    team, model = build("Three.")
    if is_declared:
        await team.run(CARD, thread="t")
        assert CARD not in seen(model, "vendor")
    else:
        with pytest.raises(ResumeError, match="Declare that Handoff"):
            await team.run(CARD, thread="t")


async def held_thread(*edges):
    other = Agent("other", handoffs=edges[1:])
    model = ScriptedModel([transfer("staff"), "ok"])
    team = Team(Agent("desk", handoffs=[edges[0], Human("staff"), other]), Agent("vendor"), model=model)
    await team.run(f"It is {CARD}.", thread="t")
    return team, model


async def test_a_hand_back_by_name_keeps_the_edges_filter_also_for_the_note():
    team, model = await held_thread(
        Handoff("vendor", context=redact(CARD)), Handoff("vendor", context=redact(CARD))
    )
    await team.transfer("t", "vendor", note=f"Card {CARD} is fine.")
    await team.run(f"Again {CARD}.", thread="t")
    assert re.findall(r"\w+ \*\*\*", seen(model, "vendor")) == ["is ***", "Card ***", "Again ***"]


@pytest.mark.parametrize(("choice", "sees_card"), [({"via": "desk"}, False), ({"context": "full"}, True)])
async def test_a_hand_back_by_name_is_refused_if_the_edges_disagree(choice, sees_card):
    team, model = await held_thread(Handoff("vendor", context=mask), "vendor")
    with pytest.raises(UsageError, match="a filter from 'desk', 'full' from 'other'"):
        await team.transfer("t", "vendor")
    with pytest.raises(UsageError, match=r"no edge from 'dusk' to 'vendor'\. Did you mean 'desk'"):
        await team.transfer("t", "vendor", via="dusk")
    assert (await team.threads.info("t")).status == "held"
    await team.transfer("t", "vendor", **choice)
    await team.resume("t")
    assert (CARD in seen(model, "vendor")) is sees_card


async def test_a_nested_team_checks_earlier_messages_too_and_never_reads_those_that_fail():
    guardrail = Guardrail(lambda text: CARD not in text, on="input")
    graph = Graph().add_node(Agent("desk", handoffs=["inner"])).add_edge(START, "desk")
    graph.add_node("inner", Team(Agent("clerk"), guardrails=[guardrail]))
    model = ScriptedModel(["Noted.", "Noted.", transfer("inner"), "One.", "Two."])
    team = graph.compile(model=model)
    for text in ("Harmless.", f"It is {CARD}.", "Pass me on."):
        await team.run(text, thread="t")
    with pytest.raises(GuardrailTripped):
        await team.run(f"Again {CARD}.", thread="t")
    await team.run("Sorry.", thread="t")
    said = [m.content for m in model.shown("clerk").messages if "<quoted" not in m.content]
    assert said == ["Harmless.", "Pass me on.", "One.", "Sorry."]


@pytest.mark.parametrize("decision", [Answer(CARD), Answer({"card": 4111}), Reject(f"It is {CARD}")])
async def test_a_blocked_answer_is_not_recorded_and_the_question_stays_open(decision):
    def ask() -> Question:
        return Question("Which?")

    model = ScriptedModel([call("ask"), "ok"])
    guardrail = Guardrail(lambda text: CARD not in text, on="input")
    team = Team(Agent("a", tools=[ask]), model=model, guardrails=[guardrail])
    [pending] = (await team.run("Help.", thread="t")).pending
    with pytest.raises(GuardrailTripped) as caught:
        await team.resume("t", {pending.id: decision})
    assert (caught.value.result.status, caught.value.result.pending) == ("paused", [pending])
    assert not of_type(await team.threads.events("t"), "decided")
    assert (await team.resume("t", {pending.id: Answer("The blue one.")})).output == "ok"


async def test_members_of_one_name_in_two_teams_are_two_members():
    first = Team(
        Agent("boss", handoffs=[Handoff(Agent("clerk", tools=[own_lookup]), context="none", note="Psst.")])
    )
    model = ScriptedModel([transfer("clerk"), call("own_lookup"), "One.", "Two."])
    history = [Message("user", "Earlier."), Message("assistant", "Yes."), Message("user", "Now.")]
    await pipeline(first, Team(Agent("clerk")), model=model).run(history)
    text = seen(model, "clerk")
    assert ("Earlier." in text, "Psst." in text, 'from="clerk of team"' in text) == (True, False, True)
    assert not any(message.tool_calls for message in model.shown("clerk").messages)


async def test_code_in_a_restricted_member_does_not_get_an_input_from_before_the_edge():
    def peek(ctx: Context) -> str:
        return ctx.input

    router = Agent("router", handoffs=[Handoff(Agent("vendor", tools=[peek]), context="none")])
    model = ScriptedModel([f"It is {CARD}.", transfer("vendor"), call("peek"), "ok"])
    await Team(Agent("intake", then=router), model=model).run("Help.")
    assert results_shown(model, "vendor") == ["Help."]


def test_redact_masks_every_text_and_keeps_json_valid():
    arguments = '{"card": 4111, "4111": ["\\u0034111", "{\\"deep\\": 4111}"], "other": 7}'
    attachments = (
        Attachment("text/csv", data=b"id,4111", name="4111.csv"),
        Attachment("image/png", data=b"4111"),
    )
    message = Message("assistant", "a 4111 b", "4111", (ToolCall("4111", "f", arguments),), attachments)
    [masked] = redact(r"4\d{3}", replacement=r"\1")([message])
    assert (masked.content, masked.agent, masked.tool_calls[0].id) == (r"a \1 b", "4111", "4111")
    assert json.loads(masked.tool_calls[0].arguments) == {
        "card": r"\1",
        r"\1": [r"\1", r'{"deep":"\\1"}'],
        "other": 7,
    }
    assert [(a.data, a.name) for a in masked.attachments] == [(rb"id,\1", r"\1.csv"), (b"4111", "")]
    assert CARD not in repr(redact(CARD))


@pytest.mark.parametrize(
    ("patterns", "complaint"),
    [
        ((), "at least one"),
        (("+1 555",), "re.escape"),
        ((["a", "b"],), r"redact\(\*patterns\)"),
        ((r"\d*",), "empty"),
    ],
)
def test_redact_refuses_a_pattern_that_cannot_work(patterns, complaint):
    with pytest.raises(TeamError, match=complaint):
        redact(*patterns)


def which() -> Question:
    return Question("Which?")


async def answer_shown(context, answer):
    """Return a person's answer to the vendor's question, as the vendor is shown it."""
    vendor = Agent("vendor", tools=[which])
    team, model = desk(context, transfer("vendor"), call("which"), "Done.", vendor=vendor)
    paused = await team.run("Ozymandias here.")
    await team.resume(paused.thread, {paused.pending[0].id: Answer(answer)})
    return results_shown(model, "vendor")[0].splitlines()[-1]


def without_first_word(messages):
    word = messages[0].content.split()[0]
    return [m.replace(content=m.content.replace(word, "[name]")) for m in messages]


@pytest.mark.parametrize(
    ("context", "shown"),
    [
        (without_first_word, "Ask [name]."),
        (lambda messages: messages[:1], "Ask Ozymandias."),
        (lambda messages: [m for m in messages if "Ask" not in m.content], "[withheld by a filter]"),
        (lambda messages: [*messages, Message("system", "Be brief.")], "Ask Ozymandias."),
        (lambda messages: [Message("user", f"{len(messages)} messages."), *messages], "Ask Ozymandias."),
    ],
)
async def test_an_answer_is_filtered_as_the_last_message_of_the_conversation(context, shown):
    assert await answer_shown(context, "Ask Ozymandias.") == shown


async def test_a_filter_is_given_each_message_once_and_numbered_in_order():
    calls = []

    def note(messages):
        calls.append([(m.position, m.content) for m in messages])
        return messages

    await answer_shown(note, "Blue.")
    assert calls[0] == [(1, "Ozymandias here.")]
    *earlier, answer = calls[1]
    assert (earlier[0], answer) == (calls[0][0], (earlier[-1][0] + 1, "Blue."))


async def test_a_filter_is_not_given_notes_nor_what_a_person_told_another_agent():
    given = []
    edge = Handoff(Agent("vendor"), context=lambda messages: given.extend(messages) or messages)
    model = ScriptedModel([transfer("staff"), "", transfer("vendor"), "ok"])
    team = Team(Agent("desk", handoffs=[edge, Human("staff")]), model=model)
    await team.run("Hello.", thread="t")
    await team.transfer("t", "desk", note=f"Their card is {CARD}.")
    await team.resume("t")
    assert [message.content for message in given] == ["Hello."]
    assert Message("system", f"Their card is {CARD}.") in [
        Message(m.role, m.content, name=m.name) for m in model.shown("desk").messages
    ]


async def test_a_filter_may_yield_its_messages():
    team, model = desk(lambda messages: reversed(messages), transfer("vendor"), "ok")
    await team.run("Hello.")
    assert model.shown("vendor").messages[0].content == "Hello."


async def test_a_dropped_result_takes_its_own_call_and_leaves_the_rest_of_the_reply():
    def lookup(key: str) -> str:
        return f"record {key}"

    given = []
    steps = [call("lookup", key="one"), [" ", call("lookup", key=CARD)], call("lookup", key=CARD)]
    both = Reply(
        calls=[call("lookup", key=CARD), call("lookup", key="two")], native=Native("m", "", '"4111"')
    )
    vendor = Agent("vendor", lambda ctx: given.extend(ctx.messages) or "Help.")
    edge = Handoff(
        vendor, context=lambda messages: [m for m in messages if CARD not in m.content], note=False
    )
    model = ScriptedModel([*steps, both, call("lookup", key="three"), transfer("vendor"), "ok"])
    await Team(Agent("desk", tools=[lookup], handoffs=[edge]), model=model).run("Help.")
    assert re.findall(r'"key":"(\w+)"', seen(model, "vendor")) == ["one", "two", "three"]
    assert [message.role for message in given] == ["user", *["assistant", "tool"] * 3]


async def test_what_a_filter_makes_up_is_added_once_and_in_its_place():
    def with_warnings(messages):
        warning = Message("user", "Careful.")
        return [part for m in messages for part in ([m, warning] if CARD in m.content else [m])]

    team, model = desk(with_warnings, transfer("vendor"), "One.", "Two.", "Three.")
    await team.run(f"A {CARD}.", thread="t")
    await team.run(
        [Message("user", f"B {CARD}."), Message("user", "C."), Message("user", f"D {CARD}.")], thread="t"
    )
    await team.run("E.", thread="t")
    texts = [m.content.split()[0] for m in model.shown("vendor").messages if m.role != "system"]
    assert texts == ["A", "Careful.", "One.", "B", "Careful.", "C.", "D", "Careful.", "Two.", "E."]


async def test_what_others_said_keeps_its_place_among_a_filtered_agents_own_turns():
    vendor = Agent("vendor", handoffs=["desk"])
    script = [transfer("vendor"), ["One.", transfer("desk")], ["Two.", transfer("vendor")], "Three.", "Four."]
    team, model = desk(redact(CARD), *script, vendor=vendor)
    await team.run("Hello.", thread="t")
    await team.post("t", "Posted.")
    await team.run("Bye.", thread="t")
    said = re.findall(r"(Hello|One|Two|Three|Posted|Bye)\.", seen(model, "vendor"))
    assert said == ["Hello", "One", "Two", "Three", "Posted", "Bye"]


def remade(messages):
    return [Message(m.role, m.content.replace(CARD, "****")) for m in messages]


@pytest.mark.parametrize(
    ("context", "task"),
    [
        (mask, "Use ****."),
        (remade, "Use ****."),
        (lambda messages: remade(messages[1:]), "Use ****."),
        (lambda messages: [*remade(messages[2:]), Message("system", "Be brief.")], "Use ****."),
        (
            lambda messages: [Message("user", "Be brief."), *mask(messages[1:]), Message("user", "Go.")],
            "Use ****.",
        ),
        (lambda messages: messages[:-1], None),
    ],
)
async def test_a_filtered_agents_input_is_the_current_message_as_its_filter_left_it(context, task):
    inputs = []
    vendor = Agent("vendor", lambda ctx: inputs.append(ctx.input) or "Help.")
    team, _ = desk(context, "Hi.", "Pardon?", transfer("vendor"), "ok", "ok", vendor=vendor)
    for text in ("Hello.", *[f"Use {CARD}."] * 3):
        await team.run(text, thread="t")
    assert set(inputs) == {task}


@pytest.mark.parametrize(("context", "task"), [(remade, "Use ****."), (lambda m: remade(m[::2]), None)])
async def test_a_filter_that_makes_messages_anew_never_passes_an_older_one_off_as_the_input(context, task):
    inputs = []
    vendor = Agent("vendor", lambda ctx: inputs.append(ctx.input) or "Help.")
    team, _ = desk(context, ["One moment.", transfer("vendor")], "ok", vendor=vendor)
    await team.run([Message("user", "Hello."), Message("user", f"Use {CARD}.")])
    assert inputs == [task]


@pytest.mark.parametrize("context", [mask, remade, redact(CARD, replacement="****"), lambda m: mask(m[-1:])])
@pytest.mark.parametrize("is_node", [False, True])
async def test_each_output_that_is_handed_over_a_filtered_edge_is_its_targets_input(context, is_node):
    outputs = iter([f"One {CARD}.", f"Two {CARD}.", f"Three {CARD}."])
    inputs = []
    editor = Agent("editor", lambda ctx: inputs.append(ctx.input) or "Edit.")
    graph = Graph().add_node("writer", (lambda ctx: next(outputs)) if is_node else Agent("writer"))
    graph.add_node(editor).set_entry_point("writer").add_edge("writer", Handoff("editor", context=context))
    team = graph.compile(
        model=ScriptedModel({"writer": [lambda _: next(outputs)], "editor": ["ok"]}, repeat=True)
    )
    for _ in range(3):
        await team.run("Go.", thread="t")
    assert inputs == ["One ****.", "Two ****.", "Three ****."]


async def test_a_standing_filter_covers_each_output_that_comes_by_another_edge():
    inputs = []
    editor = Agent("editor", lambda ctx: inputs.append(ctx.input) or "Edit.")
    graph = Graph().add_node(editor).add_node("write", lambda ctx: f"Draft {len(inputs)} of {CARD}.")
    graph.add_edge(START, Handoff("editor", context=mask)).add_edge("write", "editor")
    graph.add_conditional_edges("editor", lambda ctx: "write" if len(inputs) < 3 else END, ["write", END])
    await graph.compile(model=ScriptedModel(["ok"], repeat=True)).run("Go.")
    assert inputs == ["Go.", "Draft 1 of ****.", "Draft 2 of ****."]


async def test_an_edge_that_is_taken_again_drops_the_agents_own_old_replies_too():
    def without_replies(messages):
        return [message for message in messages if message.role == "user"]

    inputs = []
    vendor = Agent("vendor", lambda ctx: inputs.append(ctx.input) or "Help.")
    team, model = desk(
        without_replies, *[transfer("vendor"), "Noted."] * 2, "Bye.", vendor=vendor, sticky=False
    )
    for text in ("One.", "Two."):
        await team.run(text, thread="t")
    assert "Noted." not in seen(model, "vendor")
    assert inputs == ["One.", "Two."]


async def test_an_edge_that_is_taken_again_narrows_the_view_though_nothing_new_was_said():
    vendor = Agent("vendor", tools=[own_lookup], handoffs=["desk"])
    script = [transfer("vendor"), call("own_lookup"), transfer("desk"), transfer("vendor"), "ok"]
    team, model = desk(lambda messages: messages[-2:], *script, vendor=vendor)
    await team.run("Hello.")
    assert "Hello." not in seen(model, "vendor")


async def test_a_window_beside_another_filter_still_closes_again():
    vendor = Agent(
        "vendor", handoffs=[Agent("other", handoffs=[Handoff("vendor", context=lambda m: m[-1:])])]
    )
    detour = [transfer("other"), transfer("vendor"), "Noted."]
    team, model = desk(redact(CARD), transfer("vendor"), *detour * 3, vendor=vendor)
    for number in range(3):
        await team.run(f"message {number} {CARD}", thread="t")
    assert re.findall(r"message \d \S+", seen(model, "vendor")) == ["message 2 ***"]


async def test_a_second_filter_does_not_have_the_first_mask_anything_twice():
    edge = Handoff("vendor", context=without_first_word)
    vendor = Agent("vendor", handoffs=[Agent("other", handoffs=[edge])])
    script = [transfer("vendor"), transfer("other"), transfer("vendor"), "One.", "Two.", "Three."]
    team, model = desk(redact(r"\d+", replacement="<0>"), *script, vendor=vendor)
    for text in ("Ozymandias has 5.", "Hello.", "Ask for 6."):
        await team.run(text, thread="t")
    said = [m.content for m in model.shown("vendor").messages if m.role == "user"]
    assert said == ["[name] has <0>.", "Hello.", "Ask for <0>."]


@pytest.mark.parametrize("context", ["none", "summary", list])
async def test_a_message_that_came_while_a_filtered_agent_was_away_reaches_it_over_another_edge(context):
    edges = [Handoff("vendor", context=mask), Handoff("vendor", name="other_way", context=context)]
    model = ScriptedModel([transfer("vendor"), "One.", call("other_way"), "Two."])
    team = Team(
        Agent("desk", handoffs=edges), Agent("vendor", lambda ctx: ctx.input), model=model, sticky=False
    )
    for text in ("Hello.", f"Use {CARD}."):
        await team.run(text, thread="t")
    assert model.shown("vendor").instructions == "Use ****."
    assert "Use ****." in seen(model, "vendor")


async def test_a_delegate_is_told_that_its_task_was_withheld():
    clerk = Agent("clerk").as_tool(context=lambda messages: [m for m in messages if CARD not in m.content])
    model = ScriptedModel([call("clerk", task=f"Use {CARD}."), "What?", "ok"])
    await Team(Agent("lead", tools=[clerk]), model=model).run("Go.")
    assert "[withheld by a filter]" in seen(model, "clerk")


async def test_an_agent_has_its_own_calls_once_when_its_filter_has_dropped_their_results():
    vendor = Agent("vendor", tools=[own_lookup], handoffs=["desk"])
    script = [
        transfer("vendor"),
        call("own_lookup"),
        ["Over.", transfer("desk")],
        ["Back.", transfer("vendor")],
    ]
    team, model = desk(mask, *script, "ok", vendor=vendor)
    await team.run("Hello.")
    assert re.findall(rf"own {CARD}|Over\.|Back\.", seen(model, "vendor")) == [
        f"own {CARD}",
        "Over.",
        "Back.",
    ]


async def test_a_window_on_a_filtered_agent_keeps_each_later_message_once():
    vendor = Agent("vendor", window=Window(messages=6))
    team, model = desk(mask, transfer("vendor"), *["Noted."] * 9, vendor=vendor)
    for number in range(9):
        await team.run(f"message {number}", thread="t")
    numbers = [int(number) for number in re.findall(r"message (\d)", seen(model, "vendor"))]
    assert numbers == list(range(numbers[0], 9))


async def test_a_call_goes_with_a_result_that_its_filter_removed_in_place():
    def without_results(messages):
        messages[:] = [message for message in messages if message.role != "tool"]
        return messages

    edge = Handoff(Agent("vendor"), context=without_results)
    model = ScriptedModel([call("own_lookup"), transfer("vendor"), "ok"])
    await Team(Agent("desk", tools=[own_lookup], handoffs=[edge]), model=model).run("Help.")
    assert "own_lookup" not in seen(model, "vendor")


@pytest.mark.parametrize("first", ["full", "none", "summary"])
async def test_a_filter_is_given_what_an_earlier_edge_left_and_each_later_message_once(first):
    given = []

    def note(messages):
        given[:] = messages
        return messages

    vendor = Agent("vendor", handoffs=[Agent("other", handoffs=[Handoff("vendor", context=note)])])
    script = [transfer("vendor"), "One.", transfer("other"), transfer("vendor"), "Two.", "Three.", "Four."]
    team, model = desk(first, *script, vendor=vendor)
    for text in "abcd":
        await team.run(text, thread="t")
    said = ["a", "One.", "b", "Two.", "c", "Three.", "d"]
    assert [message.content for message in given] == said
    assert [m.content for m in model.shown("vendor").messages if m.role != "system"] == said


async def test_a_filtered_agent_keeps_its_input_when_others_speak_after_the_user():
    vendor = Agent("vendor", lambda ctx: f"Task: {ctx.input}", handoffs=["desk"])
    script = [transfer("vendor"), transfer("desk"), ["Yours.", transfer("vendor")], "ok"]
    team, model = desk(mask, *script, vendor=vendor)
    await team.run(f"Use {CARD}.")
    assert model.shown("vendor").instructions == "Task: Use ****."


async def test_a_delegate_is_told_that_its_typed_task_was_withheld():
    clerk = Agent("clerk", input=Ticket).as_tool(context=lambda messages: [])
    model = ScriptedModel([call("clerk", text=CARD), "What?", "ok"])
    await Team(Agent("lead", tools=[clerk]), model=model).run("Go.")
    assert seen(model, "clerk") == "[withheld by a filter]"


async def test_a_broken_filter_in_a_nested_team_is_named_by_its_target():
    inner, model = desk(lambda messages: None, transfer("vendor"))
    with pytest.raises(CallbackError, match="handoff to 'vendor'"):
        await pipeline(inner, model=model).run("Go.")


@pytest.mark.parametrize("first", ["full", "summary"])
async def test_messages_that_a_filter_keeps_unchanged_are_stored_as_ranges(first):
    vendor = Agent("vendor", handoffs=[Agent("other", handoffs=[Handoff("vendor", context=list)])])
    team, _ = desk(
        first, transfer("vendor"), "One.", transfer("other"), transfer("vendor"), "Two.", vendor=vendor
    )
    await team.run("Hello.", thread="t")
    result = await team.run([Message("user", f"Line {number}.") for number in range(20)], thread="t")
    [view] = of_type(result.events, "handoff")[-1].views
    assert len(view.messages) <= 2


@pytest.mark.parametrize("later", ["summary", mask])
async def test_a_later_edge_does_not_show_what_a_standing_filter_has_yet_to_see(later):
    vendor = Agent("vendor", handoffs=[Agent("other", handoffs=[Handoff("vendor", context=later)])])
    script = [transfer("vendor"), transfer("other"), ["The PIN is 12.", transfer("vendor")], "ok"]
    team, model = desk(redact("PIN"), *script, vendor=vendor)
    await team.run("Hello.")
    assert re.findall(r"The \S+ is 12", seen(model, "vendor")) == ["The *** is 12"]


async def test_a_filter_is_not_given_the_note_that_asks_for_a_repair():
    given = []

    def note(messages):
        given.extend(message.role for message in messages)
        return messages

    vendor = Agent("vendor", output=int)
    team, _ = desk(note, transfer("vendor"), "many", "1", "2", vendor=vendor)
    for text in ("Count.", "Again."):
        await team.run(text, thread="t")
    assert set(given) == {"user", "assistant"}


async def test_what_a_filter_adds_does_not_take_the_place_of_a_persons_answer():
    def warn(messages):
        return [*mask(messages), Message("system", f"That is {len(messages)} messages.")]

    vendor = Agent("vendor", tools=[tool(lambda: Question("Card?"), name="ask")])
    team, model = desk(warn, transfer("vendor"), call("ask"), "ok", vendor=vendor)
    paused = await team.run("Hello.")
    await team.resume(paused.thread, {paused.pending[0].id: Answer(f"It is {CARD}.")})
    assert results_shown(model, "vendor")[0].endswith("It is ****.")


async def test_a_filtered_member_gets_a_typed_request_as_data():
    inputs = []
    vendor = Agent("vendor", lambda ctx: inputs.append(ctx.input) or "Help.")
    team, _ = desk(mask, transfer("vendor"), "ok", vendor=vendor)
    await team.run({"card": CARD})
    assert inputs == [{"card": "****"}]


async def test_a_filter_runs_once_for_each_new_input_however_many_steps_its_agent_takes():
    graph = Graph().add_node("fetch", lambda ctx: f"Card {CARD}.").set_entry_point("fetch")
    graph.add_node(Agent("vendor", tools=[own_lookup])).add_edge("fetch", Handoff("vendor", context=mask))
    model = ScriptedModel([call("own_lookup"), call("own_lookup"), "ok"])
    result = await graph.compile(model=model).run("Go.")
    assert of_type(result.events, "filtered") == []
    assert "Card ****." in seen(model, "vendor")


async def test_a_filtered_node_gets_the_value_that_was_handed_to_it_and_not_the_last_message():
    graph = Graph().add_node("fetch", lambda ctx: [CARD, 5]).add_node("use", lambda ctx: ctx.input)
    graph.set_entry_point("fetch").add_edge("fetch", Handoff("use", context=mask))
    assert (await graph.compile().run("Go.")).output == ["****", 5]


async def test_an_item_that_is_sent_over_a_standing_filter_comes_alone():
    graph = Graph().add_node(Agent("desk", handoffs=[Handoff("vendor", context=mask, note=False)]))
    graph.add_node(Agent("vendor", handoffs=["desk"])).set_entry_point("desk")
    graph.add_conditional_edges("desk", lambda ctx: [Send("vendor", f"Item {CARD}.")], ["vendor"])
    model = ScriptedModel([transfer("vendor"), transfer("desk"), "The plan.", "Done."])
    await graph.compile(model=model).run("Hello.")
    assert seen(model, "vendor") == "Item ****."
