"""The shared state and deps: a write is recorded or refused, never lost."""

import asyncio
import operator
from dataclasses import dataclass, field
from datetime import date
from typing import Annotated, TypedDict
from uuid import UUID, uuid4

import pytest
from helpers import approve_all, assert_every_call_has_one_result, of_type, results_shown
from pydantic import BaseModel, Field

from tasuki import Agent, Command, Context, StateError, Team, UsageError, pipeline
from tasuki.testing import ScriptedModel, call


class Cart(BaseModel):
    items: list[str] = []
    prices: dict[str, int] = {}
    total: int = 0
    count: Annotated[int, operator.add] = 0
    due: date | None = None
    token: UUID = Field(default_factory=uuid4)


@dataclass
class Plain:
    items: list[str] = field(default_factory=list)


class Loose(TypedDict):
    items: list[str]


def team_of(*tools, script, **options):
    return Team(Agent("a", tools=tools), model=ScriptedModel(script), **options)


@pytest.mark.parametrize("kind", [Cart, Plain, Loose, None])
async def test_each_kind_of_state_keeps_its_writes_across_turns_and_restarts(kind, tmp_path):
    def items(state):
        return state["items"] if isinstance(state, dict) else state.items

    def add(item: str, ctx: Context):
        items(ctx.state).append(item)

    for item, given in (("tea", {"items": ["jam"]}), ("rye", None)):
        team = team_of(add, script=[call("add", item=item), "ok"], state=kind, store=tmp_path / "t.db")
        result = await team.run("add", thread="t", state=given)
    assert items(result.state) == ["jam", "tea", "rye"]


async def test_parallel_writes_merge_in_call_order_whichever_finishes_first():
    async def add(item: str, delay: float, ctx: Context):
        ctx.state.items.append(item)
        ctx.state.prices[item] = 1
        await asyncio.sleep(delay)
        return Command(update={"count": 1})

    calls = [call("add", item="tea", delay=0.02), call("add", item="rye", delay=0)]
    state = (await team_of(add, script=[calls, "ok"], state=Cart).run("go")).state
    assert (state.items, state.prices, state.count) == (["tea", "rye"], {"tea": 1, "rye": 1}, 2)


def refusals(result):
    return " ".join(event.refused for event in of_type(result.events, "state_changed"))


async def test_a_lost_update_is_reported_with_both_writers_and_the_thread_goes_on():
    def tax(ctx: Context):
        ctx.state.total += 5

    def tip(ctx: Context):
        ctx.state.total += 5

    team = team_of(tax, tip, script=[[call("tax"), call("tip")], "ok"], state=Cart)
    result = await team.run("go", thread="t")
    assert (result.output, result.state.total) == ("ok", 5)
    assert "tax and tip both wrote the state's field 'total'" in refusals(result)
    told = (await team.threads.request("t", of_type(result.events, "model_replied")[-1].seq)).messages[-1]
    assert "tip ran, but its change to the state's field 'total' was not saved" in told.content


async def test_parallel_children_cannot_lose_an_update_silently_either():
    both = asyncio.Barrier(2)

    async def bump(ctx: Context):
        total = ctx.state.total
        await both.wait()
        ctx.state.total = total + 1

    script = {
        "a": [[call("child", task="x"), call("child", task="y")], "ok"],
        "child": [call("bump"), call("bump"), "ok", "ok"],
    }
    result = await team_of(Agent("child", tools=[bump]).as_tool(), script=script, state=Cart).run("go")
    assert "'total'" in refusals(result)


async def test_a_caller_reads_what_its_child_wrote_and_keeps_its_own_writes():
    def bump(ctx: Context):
        ctx.state.total += 1

    async def outer(ctx: Context):
        early = ctx.state
        await ctx.run(Agent("child", tools=[bump]), "go")
        early.items.append("late")
        ctx.state.total *= 10

    state = (
        await team_of(outer, script=[call("outer"), call("bump"), "ok", "ok"], state=Cart).run("go")
    ).state
    assert (state.total, state.items) == (10, ["late"])


async def test_a_tool_that_fails_keeps_what_it_wrote():
    def half(ctx: Context):
        ctx.state.due = date(2027, 1, 2)
        raise RuntimeError

    assert (await team_of(half, script=[call("half"), "ok"], state=Cart).run("go")).state.due == date(
        2027, 1, 2
    )


@pytest.mark.parametrize(
    ("kind", "write", "named"),
    [
        (None, lambda ctx: ctx.state.update(order=Plain()), "'order'"),
        (None, lambda ctx: ctx.state.update(lock=asyncio.Lock()), "'lock'"),
        (None, lambda ctx: Command(update={"day": date.today()}), "'day'"),
        (Plain, lambda ctx: setattr(ctx.state, "itmes", []), "Did you mean 'items'"),
        (Cart, lambda ctx: Command(update={"totl": 1}), "Did you mean 'total'"),
        (Cart, lambda ctx: setattr(ctx.state, "total", "many"), "total: Input should be"),
    ],
)
async def test_a_write_that_would_not_come_back_is_refused_by_name(kind, write, named):
    team = team_of("write", script=[call("write")], state=kind, tools={"write": write})
    with pytest.raises(StateError, match=named) as raised:
        await team.run("go")
    assert_every_call_has_one_result(raised.value.result.events)


async def test_a_write_where_nothing_is_recorded_is_refused():
    agent = Agent("a", lambda ctx: str(ctx.state.items.append("x")))
    with pytest.raises(StateError, match="instructions of 'a' changed the state's field 'items'"):
        await Team(agent, model=ScriptedModel([]), state=Cart).run("go")

    kept = []
    await team_of("keep", script=[call("keep"), "ok"], tools={"keep": lambda ctx: kept.append(ctx)}).run("go")
    with pytest.raises(StateError, match="has ended"):
        kept[0].state["late"] = 1


async def test_a_default_is_made_once_and_a_results_state_is_a_copy():
    team = team_of(script=["one", "two"], state=Cart)
    first = await team.run("1", thread="t")
    first.state.items.append("not recorded")
    second = await team.run("2", thread="t")
    assert (second.state.token, second.state.items) == (first.state.token, [])


async def test_a_growing_state_is_not_stored_again_at_each_step():
    def add(ctx: Context):
        ctx.state.items.append("x" * 500)

    team = team_of(add, script=[call("add")] * 40 + ["ok"], state=Cart)
    await team.run("go", thread="t")
    assert len(await team.threads.export("t")) < 40 * 500 * 5


async def test_deps_reach_tools_are_required_and_are_never_stored():
    @dataclass
    class Deps:
        password: str

    def check(ctx: Context):
        return len(ctx.deps.password)

    model = ScriptedModel([call("check"), "ok"])
    team = Team(Agent("a", tools=[check]), model=model, deps=Deps)
    with pytest.raises(UsageError, match=r"deps=Deps\("):
        await team.run("go")
    await team.run("go", thread="t", deps=Deps("hunter2"))
    assert results_shown(model, "a") == ["7"]
    assert "hunter2" not in await team.threads.export("t")


class Shelf(BaseModel):
    carts: dict[str, Cart | None] = {}
    sizes: set[int] = set()


@pytest.mark.parametrize("carts", [{}, {"ann": None}])
@pytest.mark.parametrize("field", ["total", "items"])
async def test_a_write_into_what_another_call_removed_is_refused(carts, field):
    def close(ctx: Context):
        ctx.state.carts = carts

    def fill(ctx: Context):
        setattr(ctx.state.carts["ann"], field, {"total": 3, "items": ["tea"]}[field])

    team = team_of(close, fill, script=[[call("close"), call("fill")], "ok"], state=Shelf)
    result = await team.run("go", state={"carts": {"ann": Cart()}})
    assert "close and fill both wrote" in refusals(result)
    assert result.state.carts == carts


async def test_a_lone_write_holds_though_the_state_loads_in_another_form_than_it_was_stored():
    def tidy(ctx: Context):
        ctx.state.sizes.remove(2)
        ctx.state.carts["ann"].prices["tea"] = 3

    team = pipeline(team_of(tidy, script=[call("tidy"), "ok"], state=Shelf))
    result = await team.run("go", state={"sizes": [3, 2, 1], "carts": {"ann": {}}})
    assert result.state == {"sizes": [1, 3], "carts": {"ann": {"prices": {"tea": 3}}}}


async def test_an_after_tool_hook_reads_and_builds_on_what_its_tool_wrote_at_any_cut():
    def add(ctx: Context):
        ctx.state.total += 10
        return Command(update={"count": 2})

    def add_fee(ctx: Context, done):
        ctx.state.total += ctx.state.count

    def reply(request):
        return "ok" if request.messages[-1].role == "tool" else call("add")

    model = ScriptedModel([reply], repeat=True)
    team = Team(Agent("a", tools=[add], after_tool=add_fee), model=model, state=Cart)
    for event in (await team.run("go", thread="t", state={"count": 1})).events:
        result = await approve_all(team, await team.resume(await team.threads.fork("t", event.seq)))
        assert (result.state.total, result.state.count) == (13, 3)
