"""Agents as tools, `ctx.run` and `ctx.call`."""

import asyncio

import pytest
from helpers import of_type, results_shown, seen, text_of
from pydantic import BaseModel

from tasuki import Agent, Approve, Context, ModelError, Team, ToolError, swarm, tool
from tasuki.testing import ScriptedModel, call, transfer


class Search(BaseModel):
    city: str


def look() -> str:
    return "seen"


def echo(request):
    return f"answer to {request.messages[-1].content}"


async def test_parallel_children_share_one_stream_and_name_their_parent_and_call():
    both = asyncio.Barrier(2)

    async def meet():
        await asyncio.wait_for(both.wait(), 5)

    def work(request):
        return f"done with {request.messages[0].content}" if len(request.messages) > 1 else call("meet")

    model = ScriptedModel(
        {"lead": [[call("scout", task="x"), call("scout", task="y")], "Both."], "scout": [work] * 4}
    )
    team = Team(Agent("lead", tools=[Agent("scout", tools=[meet]).as_tool()]), model=model)
    events = [event async for event in team.stream("go")]
    opened, result = of_type(events, "frame_opened"), events[-1].result
    calls = of_type(events, "model_replied")[0].message.tool_calls
    assert [(e.parent, e.path, e.call_id) for e in opened] == [(0, ("lead",), c.id) for c in calls]
    assert {e.frame for e in of_type(events, "text_delta") if e.draft} == {e.frame for e in opened}
    assert results_shown(model, "lead") == ["done with x", "done with y"]
    assert (result.path, result.usage.by_agent["scout"].requests) == (["lead"], 4)


@pytest.mark.parametrize(("context", "sees"), [("none", False), ("summary", True), ("full", True)])
async def test_a_child_sees_the_users_own_words_only_if_asked(context, sees):
    lead = Agent("lead", tools=[Agent("agent").as_tool(context=context)])
    with ScriptedModel([call("agent", task="find flats"), "Two.", "ok"]) as model:
        await Team(lead, model=model).run("Ground floor only.")
    assert ("Ground floor only." in seen(model, "agent")) is sees
    assert ('kind="task">\nfind flats' in seen(model, "agent")) is sees
    assert "find flats" in seen(model, "agent")


async def test_a_filter_on_a_delegation_cannot_unpair_imported_calls():
    made = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look", "arguments": "{}"}}]}
    given = [
        made,
        {"role": "tool", "tool_call_id": "1", "content": "private"},
        {"role": "user", "content": "go"},
    ]
    helper = Agent("helper").as_tool(context=lambda messages: [m for m in messages if m.role != "tool"])
    with ScriptedModel([call("helper", task="t"), "ok", "done"]) as model:
        await Team(Agent("lead", tools=[helper]), model=model).run(given)
    assert "private" not in seen(model, "helper")


async def test_a_childs_input_type_gives_the_arguments_and_its_instructions_can_be_replaced():
    child = Agent("child", "Own words.", input=Search)
    lead = Agent("lead", tools=[child.as_tool("find", instructions=lambda ctx: f"Look in {ctx.input.city}.")])
    with ScriptedModel([call("find", task="x"), call("find", city="Oslo"), "Found.", "ok"]) as model:
        await Team(lead, model=model).run("go")
    assert "city: Field required" in results_shown(model, "lead")[0]
    assert model.shown("child").instructions == "Look in Oslo."


async def test_a_final_childs_typed_answer_is_the_runs():
    lead = Agent("lead", tools=[Agent("child", output=Search).as_tool(final=True)])
    with ScriptedModel([call("child", task="x"), Search(city="Oslo")]) as model:
        assert (await Team(lead, model=model).run("go")).output == Search(city="Oslo")


@pytest.mark.parametrize("remember", [True, False])
async def test_a_child_remembers_its_calls_only_if_asked_and_only_in_its_thread(remember):
    model = ScriptedModel(
        {"lead": [lambda r: call("child", task=text_of(r)[-3:]), "ok"], "child": [echo]}, repeat=True
    )
    team = Team(Agent("lead", tools=[Agent("child").as_tool(remember=remember)]), model=model)
    await team.run("one", thread="t")
    await team.run("two", thread="t")
    assert ("answer to one" in seen(model, "child")) is remember
    await team.run("six", thread="other")
    assert seen(model, "child") == "six"


async def test_max_turns_fails_the_call_and_on_event_hears_only_the_child():
    heard = []

    async def listen(event):
        heard.append(event)

    child = Agent("child", tools=[look]).as_tool(max_turns=2, on_event=listen)
    with ScriptedModel([call("child", task="x"), call("look"), call("look"), "It gave up."]) as model:
        await Team(Agent("lead", tools=[child]), model=model).run("go")
    assert "max_turns=2" in results_shown(model, "lead")[0]
    assert {event.agent for event in heard} == {"child"}
    assert (heard[0].type, heard[-1].type) == ("frame_opened", "frame_closed")


async def test_a_whole_team_is_a_tool_and_holds_no_run_state():
    inner = swarm(Agent("front"), Agent("back"))
    script = {
        "lead": [[call("desk", task="x"), call("desk", task="y")], "ok"],
        "front": [transfer("back")] * 2,
        "back": [lambda request: f"did {request.messages[0].content}"] * 2,
    }
    with ScriptedModel(script) as model:
        await Team(Agent("lead", tools=[inner.as_tool("desk")]), model=model).run("go")
    assert results_shown(model, "lead") == ["did x", "did y"]


async def test_ctx_run_works_under_gather_and_gives_typed_answers_or_a_tool_error():
    finder, broken = Agent("finder", output=Search), Agent("broken")

    async def survey(ctx: Context):
        found = await asyncio.gather(ctx.run(finder, "north"), ctx.run(finder, "north"))
        with pytest.raises(ToolError, match="broken failed"):
            await ctx.run(broken, "x")
        return [place.city for place in found]

    script = {
        "lead": [call("survey"), "ok"],
        "finder": [Search(city="A"), Search(city="B")],
        "broken": [ModelError("x")],
    }
    with ScriptedModel(script) as model:
        await Team(Agent("lead", tools=[survey]), model=model).run("go")
    assert results_shown(model, "lead") == ['["A","B"]']


async def test_after_a_pause_finished_children_and_recorded_calls_are_not_run_again():
    ran = []

    def reserve(seat: str):
        ran.append("reserve")
        return {"seat": seat}

    @tool(approval=True)
    def pay():
        ran.append("pay")

    async def book(ctx: Context):
        held = await ctx.call(reserve, seat="4A")
        answers = await asyncio.gather(
            ctx.run(Agent("payer", tools=[pay]), "pay"),
            ctx.run(Agent("writer"), "write"),
            return_exceptions=True,
        )
        return [held["seat"], *answers]

    script = {"lead": [call("book"), "ok"], "payer": [call("pay"), "Paid."], "writer": ["Written."]}
    with ScriptedModel(script) as model:
        team = Team(Agent("lead", tools=[book]), model=model)
        paused = await team.run("go")
        await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert ran == ["reserve", "pay"]
    assert results_shown(model, "lead") == ['["4A","Paid.","Written."]']


async def test_two_teams_with_the_same_members_names_remember_apart():
    inner = Team(Agent("lead", tools=[Agent("scout").as_tool(remember=True)]))
    script = {
        "top": [call("red", task="x"), call("blue", task="x"), call("red", task="x"), "Done."],
        "lead": [step for task in ("one", "two", "three") for step in (call("scout", task=task), "ok")],
        "scout": ["1", "2", "3"],
    }
    with ScriptedModel(script) as model:
        await Team(Agent("top", tools=[inner.as_tool("red"), inner.as_tool("blue")]), model=model).run("go")
    assert [message.content for message in model.shown("scout").messages] == ["one", "1", "three"]
