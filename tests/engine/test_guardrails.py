"""Guardrails belong to the run."""

import asyncio

import msgspec
import pytest
from helpers import of_type, results_shown, seen

from tasuki import (
    Agent,
    Approve,
    CallbackError,
    Graph,
    Guardrail,
    GuardrailTripped,
    Handoff,
    Human,
    Question,
    Send,
    Team,
    pipeline,
    redact,
    tool,
)
from tasuki.testing import ScriptedModel, call, transfer


async def no_secrets(text):
    await asyncio.sleep(0.01)
    return "it holds a secret" if "secret" in str(text) else None


def pay(amount: int) -> str:
    return "paid"


async def test_blocked_input_reaches_no_model_now_or_later():
    with ScriptedModel(["Hello."]) as model:
        team = Team(Agent("a"), model=model, guardrails=[Guardrail(no_secrets, on="input")])
        with pytest.raises(GuardrailTripped, match="'no_secrets' blocked the input: it holds a secret"):
            await team.run(
                [{"role": "assistant", "content": "a secret"}, {"role": "user", "content": "x"}], thread="t"
            )
        with pytest.raises(GuardrailTripped):
            await team.resume("t")
        await team.run("Hi.", thread="t")
    assert seen(model, "a") == "Hi."


async def test_input_that_was_cancelled_before_its_check_is_not_let_in_later():
    with ScriptedModel(["Hello."]) as model:
        team = Team(Agent("a"), model=model, guardrails=[Guardrail(no_secrets, on="input")])
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(team.run("a secret", thread="t"), 0.002)
        await team.run("Hi.", thread="t")
    assert "secret" not in seen(model, "a")


async def test_the_input_check_holds_when_the_message_goes_straight_to_a_specialist():
    model = ScriptedModel([transfer("b"), "Hello."])
    team = Team(
        Agent("a", handoffs=[Agent("b")]), model=model, guardrails=[Guardrail(no_secrets, on="input")]
    )
    await team.run("Hi.", thread="t")
    with pytest.raises(GuardrailTripped):
        await team.run("a secret", thread="t")


@pytest.mark.parametrize(
    ("entry", "script"),
    [
        (Agent("a", handoffs=[Agent("b")]), [transfer("b"), "the secret"]),
        (Agent("a", then=Agent("b")), ["the secret", "the secret"]),
        (Agent("a", tools=[Agent("b").as_tool(final=True)]), [call("b", task="x"), "the secret"]),
        (Agent("a", tools=[pay], output=list[str]), [call("final_answer", value=["the secret"])]),
    ],
)
async def test_blocked_output_is_in_no_streamed_event(entry, script):
    heard = []
    team = Team(entry, model=ScriptedModel(script), guardrails=[Guardrail(no_secrets, on="output")])
    with pytest.raises(GuardrailTripped, match="output"):
        await team.run("go", on_event=heard.append)
    assert "the secret" not in repr(heard)
    assert of_type(heard, "model_replied")


async def test_output_that_passes_is_streamed_once_after_its_verdict():
    team = Team(
        Agent("a"), model=ScriptedModel(["All is well."]), guardrails=[Guardrail(no_secrets, on="output")]
    )
    events = [event async for event in team.stream("go")]
    assert [(e.type, getattr(e, "text", "")) for e in events if e.type in ("checked", "text_delta")] == [
        ("checked", ""),
        ("text_delta", "All is well."),
    ]


async def test_a_tool_guardrail_reaches_children_and_sees_coerced_and_edited_arguments():
    def small(ctx, use):
        return use.tool != "pay" or use.arguments["amount"] < 100

    child = Agent("child", tools=[tool(pay, approval=True)])
    script = [call("child", task="x"), call("pay", amount="500"), call("pay", amount=5), "No luck.", "ok"]
    with ScriptedModel(script) as model:
        team = Team(
            Agent("a", tools=[child.as_tool()]), model=model, guardrails=[Guardrail(small, on="tool")]
        )
        paused = await team.run("go")
        await team.resume(paused.thread, {paused.pending[0].id: Approve({"amount": 900})})
    assert ["guardrail blocked" in result for result in results_shown(model, "child")] == [True, True]


async def test_a_nested_teams_guardrails_still_hold():
    inner = Team(
        Agent("a"), guardrails=[Guardrail(no_secrets, on="input"), Guardrail(no_secrets, on="output")]
    )
    team = pipeline(inner, Agent("b"), model=ScriptedModel(["a secret"]))
    for message, stage in (("a secret", "input"), ("hi", "output")):
        with pytest.raises(GuardrailTripped, match=stage):
            await team.run(message)


async def test_a_guardrail_can_ask_a_model():
    async def judged(ctx, text):
        return not await ctx.run(Agent("judge", output=bool), text)

    model = ScriptedModel({"judge": ["true"]})
    with pytest.raises(GuardrailTripped):
        await Team(Agent("a"), model=model, guardrails=[Guardrail(judged, on="input")]).run("rude")
    assert seen(model, "judge") == "rude"


@pytest.mark.parametrize("broken", [lambda text: 1 / 0, lambda text: 0.7])
async def test_a_broken_guardrail_lets_nothing_pass(broken):
    with pytest.raises(CallbackError, match="guardrail"):
        await Team(Agent("a"), model=ScriptedModel([]), guardrails=[Guardrail(broken, on="input")]).run("go")


async def test_a_blocked_message_leaves_a_thread_in_its_holders_inbox():
    desk, polite = Agent("desk", handoffs=[Human("operator")]), Guardrail(str.islower, on="input")
    team = Team(desk, model=ScriptedModel([transfer("operator")]), guardrails=[polite])
    await team.run("a person, please", thread="t")
    with pytest.raises(GuardrailTripped):
        await team.run("NOW", thread="t")
    assert [(info.id, info.agent) for info in await team.threads.list(status="held")] == [("t", "operator")]


async def test_blocked_output_is_not_streamed_by_way_of_the_code_that_handles_it():
    def moderate(text: str) -> bool:
        return "secret" not in text

    async def judged(ctx, text):
        await ctx.run(Agent("judge"), text)
        return await ctx.call(moderate, text=text)

    def keep(ctx):
        ctx.state["draft"] = ctx.input

    editor = Agent("editor", lambda ctx: f"Tighten: {ctx.input}")
    model = ScriptedModel([call("pay", amount=7), "the secret", "the secret", "No."])
    guardrails, heard = [Guardrail(judged, on="output")], []
    team = pipeline(Agent("writer", tools=[pay]), keep, editor, model=model, guardrails=guardrails)
    with pytest.raises(GuardrailTripped):
        await team.run("go", on_event=heard.append)
    assert [event.type for event in heard if "the secret" in repr(event)] == []
    assert of_type(heard, "tool_started")[0].arguments == {"amount": 7}


async def test_guardrails_on_tools_leave_a_graphs_functions_alone():
    guardrails = [Guardrail(lambda use: False, on="tool"), Guardrail(lambda done: False, on="tool_result")]
    assert (await pipeline(lambda ctx: "Done.", guardrails=guardrails).run("go")).output == "Done."


async def test_a_check_on_results_is_not_asked_about_a_question():
    ask = tool(lambda: Question("Which?"), name="ask")
    guardrails = [Guardrail(lambda done: False, on="tool_result")]
    team = Team(Agent("a", tools=[ask]), model=ScriptedModel([call("ask")]), guardrails=guardrails)
    assert [pending.question for pending in (await team.run("go")).pending] == ["Which?"]


async def test_held_back_events_keep_their_place_and_their_calls_and_share_nothing_with_the_journal():
    heard = []
    child = Agent("child", tools=[pay], output=list[str])
    script = [call("child", task="x"), call("pay", amount=7), call("final_answer", value=["Paid."]), "Done."]
    guardrails = [Guardrail(no_secrets, on="output")]
    team = Team(Agent("a", tools=[child.as_tool()]), model=ScriptedModel(script), guardrails=guardrails)
    await team.run("go", thread="t", on_event=heard.append)
    of_type(heard, "tool_started")[1].arguments.clear()
    stored = await team.threads.events("t")

    assert [(e.seq, e.frame, e.time) for e in heard if e.seq] == [(e.seq, e.frame, e.time) for e in stored]
    assert of_type(stored, "tool_started")[1].arguments == {"amount": 7}
    assert of_type(heard, "tool_started")[0].arguments == {"task": "x"}
    _, paying, answering, _ = (event.message for event in of_type(heard, "model_replied"))
    assert paying == of_type(stored, "model_replied")[1].message
    assert [made.arguments for made in answering.tool_calls] == ["{}"]
    assert {event.content for event in of_type(heard, "tool_finished")} == {""}
    assert of_type(heard, "answered")[0].silent


async def test_held_back_events_keep_the_shape_of_a_graph_and_are_valid():
    heard = []
    graph = Graph().add_node("plan", lambda ctx: "Plan.").add_node(Agent("work")).set_entry_point("plan")
    graph.add_conditional_edges("plan", lambda ctx: [Send("work", "one"), Send("work", "two")], ["work"])
    graph.add_node(Agent("sum")).add_edge("work", "sum")
    model = ScriptedModel(["Done."], repeat=True)
    team = graph.compile(model=model, guardrails=[Guardrail(no_secrets, on="output")])
    await team.run("go", on_event=heard.append)

    branches = of_type(heard, "fanned_out")[0].branches
    assert [(b.node, b.source, b.sent, b.input) for b in branches] == [("work", "plan", True, None)] * 2
    assert [target.node for event in of_type(heard, "frame_closed") for target in event.next] == ["sum"] * 2
    for event in (event for event in heard if event.seq):
        assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event


async def test_a_held_back_event_says_whose_filter_ran_but_not_what_it_kept():
    heard = []
    entry = Agent("a", handoffs=[Handoff(Agent("b"), context=redact("4111"))])
    model = ScriptedModel([transfer("b"), "One.", "Two."])
    team = Team(entry, model=model, guardrails=[Guardrail(no_secrets, on="output")])
    await team.run("Hi.", thread="t")
    await team.run("It is 4111.", thread="t", on_event=heard.append)
    [filtered] = of_type(heard, "filtered")
    assert (filtered.view.member, filtered.view.messages) == (("b",), ())
