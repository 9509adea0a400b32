"""Values that users' code gives the engine: none is lost, changed or stored unreadably."""

import operator
from typing import Annotated, Literal

import pytest
from helpers import approve_all
from pydantic import BaseModel, Field, field_validator

from tasuki import (
    START,
    Agent,
    Approve,
    Command,
    Context,
    Graph,
    Handoff,
    Human,
    TasukiError,
    Team,
    Tool,
    UsageError,
    pipeline,
    supervisor,
)
from tasuki.testing import ScriptedModel, call, transfer


class Tally(BaseModel):
    count: int = 0


class Notes(BaseModel):
    notes: Annotated[list[str], operator.add] = []


def send() -> str:
    return "sent"


gated = Tool(send, approval=True)


@pytest.mark.parametrize("forced", [False, True])
async def test_a_handoffs_hook_can_return_its_write(forced):
    edge = Handoff(Agent("b"), on_handoff=lambda ctx, payload: Command(update={"count": 1}))
    entry = Agent("a", then=edge) if forced else Agent("a", handoffs=[edge])
    model = ScriptedModel(["draft" if forced else transfer("b"), "ok"])
    result = await Team(entry, model=model, state=Tally).run("go")
    assert (result.path, result.state.count) == (["a", "b"], 1)


async def test_a_node_that_returns_a_new_state_has_written_it():
    result = await pipeline(lambda ctx: Tally(count=ctx.state.count + 1), state=Tally).run("go")
    assert result.state.count == 1


async def test_a_nested_teams_reducer_holds_in_a_branch():
    graph = Graph()
    for name in "ab":
        graph.add_node(name, pipeline(lambda ctx, name=name: {"notes": [name]}, state=Notes))
        graph.add_edge(START, name)
    assert (await graph.compile().run("go")).state == {"notes": ["a", "b"]}


async def test_a_state_whose_type_only_the_run_gave_keeps_it_or_says_how_to(tmp_path):
    def bump(ctx: Context) -> None:
        ctx.state.count += 1

    def build():
        model = ScriptedModel([call("bump"), "ok"])
        return Team(Agent("a", tools=[Tool(bump, approval=True)]), model=model, store=tmp_path / "t.db")

    team = build()
    paused = await team.run("go", state=Tally())
    with pytest.raises(UsageError, match=r"Team\(state=Tally\)"):
        await approve_all(build(), paused)
    assert (await approve_all(team, paused)).state == Tally(count=1)


async def test_a_graph_says_that_first_values_go_in_state():
    team = pipeline(lambda ctx: ctx.state.count, state=Tally)
    with pytest.raises(UsageError, match="state="):
        await team.run({"count": 3})
    assert (await team.run({"count": 3}, state={"count": 4})).output == 4


async def test_changing_an_input_or_an_output_changes_no_record():
    team = pipeline(lambda ctx: [1, 2], lambda ctx: ctx.input.clear())
    result = await team.run("go", thread="t")
    assert result.output == [1, 2]
    result.output.clear()
    assert (await team.resume("t")).output == [1, 2]


async def test_a_validator_that_breaks_on_bad_arguments_is_a_slip():
    class Order(BaseModel):
        code: str

        @field_validator("code", mode="before")
        @classmethod
        def upper(cls, code):
            return code.upper()

    model = ScriptedModel([transfer("b", code=5), transfer("b", code="x"), "ok"])
    assert (await Team(Agent("a", handoffs=[Agent("b", input=Order)]), model=model).run("go")).output == "ok"


async def test_a_value_that_does_not_survive_its_own_dump_still_arrives():
    class Price(BaseModel):
        cents: int = Field(validation_alias="dollars")

        @field_validator("cents")
        @classmethod
        def convert(cls, dollars):
            return dollars * 100

    result = await Team(Agent("a"), model=ScriptedModel(['{"dollars": 2}']), output=Price).run("go")
    assert result.output.cents == 200
    team = Team(Agent("a"), model=ScriptedModel(['{"value": "1"}']), output=Literal["1", "2"])
    assert (await team.run("go")).output == "1"


async def test_a_forwarded_answer_keeps_its_type():
    model = ScriptedModel([transfer("counter"), Tally(count=2), call("forward_answer")])
    result = await supervisor(Agent("lead"), Agent("counter", output=Tally), model=model).run("go")
    assert result.output == Tally(count=2)


@pytest.mark.parametrize("value", [{object(): 1}, (1 // n for n in [0])])
async def test_a_result_that_cannot_be_written_is_still_a_result(value):
    team = Team(Agent("a", tools=[Tool(lambda: value, name="odd")]), model=ScriptedModel([call("odd"), "ok"]))
    assert (await team.run("go")).output == "ok"


async def test_ids_that_are_not_text_leave_a_thread_readable(tmp_path):
    def build(*script):
        return Team(Agent("a", tools=[gated]), model=ScriptedModel(script), store=tmp_path / "t.db")

    paused = await build(call("send")).run("go", thread="t", request_id=7)
    await build("ok").resume("t", {paused.pending[0].id: Approve(by=42)})
    await build().post("t", "Noted.", author=42)
    assert (await build().run("go", thread="t", request_id=7)).output == "ok"


@pytest.mark.parametrize(
    "misuse",
    [
        lambda team: team.resume("t", [Approve()]),
        lambda team: team.post("t", None),
        lambda team: team.transfer("t", None),
        lambda team: team.threads.prune(30),
        lambda team: pipeline(lambda ctx: Command(update=[1])).run("go"),
    ],
)
async def test_misuse_raises_one_of_our_errors(misuse):
    team = Team(Agent("a", tools=[gated]), model=ScriptedModel([call("send")]))
    await team.run("go", thread="t")
    with pytest.raises(TasukiError):
        await misuse(team)


def test_look_alike_names_that_start_with_a_digit_get_distinct_tools():
    team = Team(Agent("a", handoffs=[Agent("1st line"), Agent("1st_line")]))
    assert len({edge.declared.name for edge in team.edges}) == 2


@pytest.mark.parametrize("nested", [False, True])
async def test_a_specialist_keeps_its_payload_on_later_turns_and_after_a_restart(nested, tmp_path):
    counter = Agent("counter", lambda ctx: f"Start from {ctx.input.count}.")
    desk = Agent("desk", lambda ctx: f"Asked: {ctx.input}", handoffs=[Handoff(counter, input=Tally)])
    model = ScriptedModel([transfer("counter", count=2), "Three.", "Four.", transfer("desk"), "Bye."])
    options = {"model": model, "store": tmp_path / "threads.db"}
    for text in ("Count.", "Go on.", "Stop."):
        async with pipeline(Team(desk), **options) if nested else Team(desk, **options) as team:
            await team.run(text, thread="t")
        assert model.shown("counter").instructions == "Start from 2."
    assert model.shown("desk").instructions == "Asked: Stop."


@pytest.mark.parametrize("speaks_first", [False, True])
@pytest.mark.parametrize("seized", [False, True])
@pytest.mark.parametrize("forced", [False, True])
async def test_a_specialist_has_its_input_when_a_person_hands_back(forced, seized, speaks_first, tmp_path):
    operator = Human("operator")
    counter = Agent(
        "counter", lambda ctx: f"{ctx.input.count} {ctx.input_from}", input=Tally, handoffs=[operator]
    )
    desk = Agent("desk", output=Tally, then=counter) if forced else Agent("desk", handoffs=[counter])
    handing = Tally(count=2) if forced else transfer("counter", count=2)
    model = ScriptedModel([handing, "Three." if seized else transfer("operator"), "Four.", "Five."])
    options = {"model": model, "store": tmp_path / "threads.db"}
    async with Team(desk, **options) as team:
        await team.run("Count.", thread="t")
        if seized:
            await team.transfer("t", operator)
        await team.transfer("t", "counter")
    async with Team(desk, **options) as team:
        await (team.resume("t") if speaks_first else team.run("Go on.", thread="t"))
        assert model.shown("counter", 1).instructions == f"2 {'desk' if forced else None}"


async def test_an_edge_with_no_payload_drops_the_one_from_an_earlier_turn():
    counter = Agent("counter", lambda ctx: str(ctx.input))
    desk = Agent("desk", handoffs=[Handoff(counter, name="count_from", input=Tally), counter])
    model = ScriptedModel([call("count_from", count=2), "Three.", transfer("counter"), "Hello."])
    team = Team(desk, model=model, sticky=False)
    for text in ("Count.", "Say hello."):
        await team.run(text, thread="t")
    assert model.shown("counter").instructions == "Say hello."


async def test_a_nested_team_keeps_its_payload_on_later_turns():
    graph = Graph().add_node(Agent("desk", handoffs=["counting"])).set_entry_point("desk")
    graph.add_node("counting", Team(Agent("counter", lambda ctx: f"From {ctx.input.count}.", input=Tally)))
    model = ScriptedModel([transfer("counting", count=2), "Three.", "Four."])
    team = graph.compile(model=model)
    await team.run("Count.", thread="t")
    assert (await team.run("Go on.", thread="t")).output == "Four."
    assert model.shown("counter").instructions == "From 2."
