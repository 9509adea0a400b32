"""A model's reply: its calls, its slips, and the tools that fail."""

import asyncio
import threading

import pytest
from helpers import assert_every_call_has_one_result, of_type, results_shown, seen
from pydantic import BaseModel

from tasuki import (
    Agent,
    Context,
    Handoff,
    Limits,
    ModelBehaviorError,
    ModelError,
    ReplyTruncated,
    Team,
    Tool,
    ToolCall,
    ToolError,
    Usage,
)
from tasuki.testing import ScriptedModel, call, transfer


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


class Forecast(BaseModel):
    city: str
    degrees: int


async def test_calls_run_at_once_and_their_results_keep_call_order():
    second_done = asyncio.Event()

    async def first():
        await asyncio.wait_for(second_done.wait(), 5)
        return "one"

    async def second():
        second_done.set()
        return "two"

    with ScriptedModel([[call("first"), call("second")], "ok"]) as model:
        await Team(Agent("a", tools=[first, second]), model=model).run("go")
    assert results_shown(model, "a") == ["one", "two"]


async def test_many_sync_tools_run_at_once_off_the_event_loop():
    everyone = threading.Barrier(40, timeout=20)

    def meet():
        everyone.wait()
        return threading.current_thread() is threading.main_thread()

    with ScriptedModel([[call("meet")] * 40, "ok"]) as model:
        await Team(Agent("a", tools=[meet]), model=model).run("go")
    assert results_shown(model, "a") == ["false"] * 40


@pytest.mark.parametrize("transfer_first", [True, False])
async def test_calls_beside_a_transfer_finish_before_control_moves(transfer_first):
    async def save(ctx: Context):
        await asyncio.sleep(0.01)
        ctx.state["plan"] = "gold"
        return "saved the plan"

    calls = [transfer("b"), call("save")][:: 1 if transfer_first else -1]
    b = Agent("b", lambda ctx: f"The plan is {ctx.state['plan']}.")
    with ScriptedModel([calls, "ok"]) as model:
        result = await Team(Agent("a", tools=[save], handoffs=[b]), model=model).run("go")
    assert result.path == ["a", "b"]
    assert model.shown("b").instructions == "The plan is gold."
    assert "saved the plan" in seen(model, "b")
    assert_every_call_has_one_result(result.events)


async def test_the_first_of_several_transfers_wins_and_its_target_is_told():
    a = Agent("a", handoffs=[Handoff(Agent("poet"), note=False), Agent("comic")])
    with ScriptedModel([[transfer("poet"), transfer("comic")], "A poem."]) as model:
        result = await Team(a, model=model).run("A poem and a joke.")
    assert result.path == ["a", "poet"]
    assert [e.outcome for e in of_type(result.events, "tool_finished")] == ["ok", "not_run"]
    assert "comic; that transfer was not taken" in seen(model, "poet")


async def test_an_unknown_tool_is_answered_with_its_owner_and_the_valid_names():
    a = Agent("a", handoffs=[Agent("maths", tools=[add])])
    with ScriptedModel([call("add", a=1, b=2), call("nope"), "ok"]) as model:
        await Team(a, model=model).run("go")
    owned, unknown = results_shown(model, "a")
    assert "belongs to maths; reach it with transfer_to_maths" in owned
    assert "Your tools are: transfer_to_maths." in unknown


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ('{"a": 1}', "b: Field required"),
        ('{"a": "x", "b": 1}', "a: Input should be"),
        ("{oops", "JSON"),
        ("[1]", "JSON"),
    ],
)
async def test_bad_arguments_go_back_to_the_model(arguments, complaint):
    with ScriptedModel([ToolCall("", "add", arguments), call("add", a=2, b=9), "11"]) as model:
        await Team(Agent("a", tools=[add]), model=model).run("go")
    bad, good = results_shown(model, "a")
    assert complaint in bad
    assert good == "11"


async def test_a_transfer_to_itself_is_told_who_it_is():
    with ScriptedModel([transfer("b"), transfer("b"), "ok"]) as model:
        result = await Team(Agent("a", handoffs=[Agent("b")]), model=model).run("go")
    assert result.path == ["a", "b"]
    assert "You already are b" in results_shown(model, "b")[0]


@pytest.mark.parametrize("slip", ["", " \n", call("nope"), call("add"), transfer("a")])
async def test_repairs_are_bounded_and_leave_the_thread_usable(slip):
    with ScriptedModel([slip] * 3 + ["Recovered."]) as model:
        team = Team(Agent("a", tools=[add]), model=model, limits=Limits(repairs=2))
        with pytest.raises(ModelBehaviorError, match="Agent 'a'"):
            await team.run("go", thread="t")
        assert (await team.run("again", thread="t")).output == "Recovered."


async def test_a_routing_agent_that_only_talks_is_asked_again_and_not_heard():
    triage = Agent("triage", handoffs=[Agent("billing")], must_route=True)
    with ScriptedModel(["Passing you to billing.", transfer("billing"), "Refunded."]) as model:
        events = [event async for event in Team(triage, model=model).stream("refund")]
    assert model.shown("triage").require_tool
    assert not model.shown("billing").require_tool
    assert [e.slip for e in of_type(events, "repaired")] == ["must_route"]
    assert "".join(e.text for e in of_type(events, "text_delta")) == "Refunded."


async def test_a_routing_agent_with_no_open_edge_may_answer():
    triage = Agent("triage", handoffs=[Handoff(Agent("b"), when=lambda ctx: False)], must_route=True)
    assert (await Team(triage, model=ScriptedModel(["We are shut."])).run("hi")).output == "We are shut."


async def test_a_required_tool_is_checked_against_the_journal_and_forcing_then_lapses():
    with ScriptedModel(["I added them: 42.", call("add", a=1, b=2), "3"]) as model:
        result = await Team(Agent("a", tools=[add], must_call=["add"]), model=model).run("1 + 2?")
    assert result.output == "3"
    assert [request.require_tool for request in model.requests] == [True, True, False]


async def test_typed_output_is_repaired_and_returned_typed():
    script = ['{"city": "Oslo"}', '```json\n{"city": "Oslo", "degrees": 4}\n```']
    with ScriptedModel(script) as model:
        result = await Team(Agent("a", output=Forecast), model=model).run("weather?")
    assert result.output == Forecast(city="Oslo", degrees=4)
    assert model.shown("a").brief.output["required"] == ["city", "degrees"]
    assert "degrees: Field required" in seen(model, "a")


async def test_beside_tools_typed_output_is_a_tool_so_that_it_suppresses_none():
    script = [
        call("add", a=1, b=3),
        call("final_answer", city="Oslo"),
        call("final_answer", city="Oslo", degrees=4),
    ]
    with ScriptedModel(script) as model:
        result = await Team(Agent("a", tools=[add], output=Forecast), model=model).run("weather?")
    assert result.output.degrees == 4
    assert (model.shown("a").brief.output, model.shown("a").tools) == (None, ["add", "final_answer"])


@pytest.mark.parametrize(
    ("kind", "reply", "expected"),
    [
        (list[int], '{"value": [1, 2]}', [1, 2]),
        (list[int], "[1, 2]", [1, 2]),
        (bool, "true", True),
        (int | None, "null", None),
    ],
)
async def test_an_output_need_not_be_an_object(kind, reply, expected):
    assert (await Team(Agent("a"), model=ScriptedModel([reply]), output=kind).run("go")).output == expected


async def test_the_teams_output_type_binds_whoever_answers_last():
    first = Agent("first", then=Agent("last"))
    with ScriptedModel(["Some notes.", Forecast(city="Oslo", degrees=4)]) as model:
        result = await Team(first, model=model, output=Forecast).run("go")
    assert model.shown("first").brief.output is None
    assert result.output.city == "Oslo"


async def test_a_reply_that_was_cut_off_raises_and_is_still_paid_for():
    cut_off = ReplyTruncated("cut off", usage=Usage(requests=1, output_tokens=50))
    with pytest.raises(ReplyTruncated, match="Agent 'a'") as raised:
        await Team(Agent("a"), model=ScriptedModel([cut_off])).run("go")
    assert raised.value.result.usage.output_tokens == 50


async def test_a_tool_error_is_shown_but_any_other_exception_only_by_its_type(caplog):
    def polite():
        raise ToolError("No such order.")

    def rude():
        raise KeyError("password=hunter2")

    def quits():
        raise SystemExit(2)

    async def cancels_itself():
        raise asyncio.CancelledError

    def runs_dry():
        return next(iter([]))

    tools = [polite, rude, quits, cancels_itself, runs_dry]
    with ScriptedModel([[call(tool.__name__) for tool in tools], "Sorry."]) as model:
        result = await Team(Agent("a", tools=tools), model=model).run("go")
    assert results_shown(model, "a")[:2] == ["Error: No such order.", "Error: the tool raised KeyError."]
    assert [e.outcome for e in of_type(result.events, "tool_finished")] == ["error"] * 5
    assert "hunter2" not in repr(result.events)
    assert "hunter2" in caplog.text


async def test_a_tool_that_times_out_may_have_run_so_repeating_it_needs_approval():
    async def pay(amount: int):
        await asyncio.sleep(60)

    with ScriptedModel([call("pay", amount=5), call("pay", amount=5)]) as model:
        result = await Team(Agent("a", tools=[Tool(pay, timeout=0.01)]), model=model).run("go")
    assert "may have run" in results_shown(model, "a")[0]
    assert [(p.kind, p.tool) for p in result.pending] == [("approval", "pay")]


async def test_a_failed_child_is_a_failed_call():
    lead = Agent("lead", tools=[Agent("child").as_tool()])
    script = {"lead": [call("child", task="x"), "It failed."], "child": [ModelError("key sk-secret is bad")]}
    with ScriptedModel(script) as model:
        await Team(lead, model=model).run("go")
    answer = model.shown("lead").messages[-1]
    assert answer.error
    assert "ModelError" in answer.content
    assert "sk-secret" not in answer.content
