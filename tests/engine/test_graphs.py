"""Graphs: edges, fan-outs, joins, nested teams and tool nodes."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from helpers import approve_all, assert_every_call_has_one_result, of_type, results_shown, seen
from pydantic import BaseModel

from tasuki import (
    END,
    START,
    Agent,
    Answer,
    Approve,
    CallbackError,
    Command,
    Graph,
    Handoff,
    Question,
    Reject,
    Send,
    StateError,
    Team,
    TeamError,
    ToolNode,
    pipeline,
    swarm,
    tool,
)
from tasuki.testing import ScriptedModel, call, transfer


class Notes(TypedDict):
    log: Annotated[list[str], operator.add]
    winner: str


class Score(BaseModel):
    points: int


async def mark(ctx):
    return {"log": [ctx.agent]}


def wired(edges, state=Notes, **nodes):
    """A graph from text like "a>b a>c", whose nodes log their names unless given."""
    graph, pairs = Graph(state), [edge.split(">") for edge in edges.split()]
    for name in dict.fromkeys(name for pair in pairs for name in pair):
        graph.add_node(name, nodes.get(name, mark))
    for source, target in pairs:
        graph.add_edge(source, target)
    return graph.set_entry_point(pairs[0][0])


@pytest.mark.parametrize(
    ("edges", "order"),
    [
        ("a>b a>c b>d c>d", "abcd"),
        ("a>b a>c b>x x>y y>d c>d", "abxycd"),
        ("a>b a>d b>d", "abd"),
        ("a>b a>c a>e b>d c>d d>f e>f", "abcedf"),
        ("a>b a>c a>e b>d c>d c>g e>g d>f g>f", "abcedgf"),
        ("a>b a>c b>x b>y x>z y>z z>d c>d", "abcxyzd"),
        ("a>b a>c", "abc"),
    ],
)
async def test_every_node_runs_once_and_after_all_that_lead_to_it(edges, order):
    result = await wired(edges).compile().run("go")
    assert "".join(result.state["log"]) == "".join(result.path) == order


async def test_a_slow_branch_does_not_hold_up_anothers_second_step():
    second_step = asyncio.Event()

    async def slow(ctx):
        await asyncio.wait_for(second_step.wait(), 5)
        return {"log": ["slow"]}

    async def signal(ctx):
        second_step.set()

    result = await wired("a>slow a>b b>x x>d slow>d", slow=slow, x=signal).compile().run("go")
    assert result.state["log"] == ["a", "slow", "b", "d"]


async def test_a_fan_out_inside_a_loop_joins_on_every_round():
    graph = wired("a>b a>c b>x x>d c>d")
    graph.add_conditional_edges("d", lambda ctx: len(ctx.state["log"]) < 10, {True: "a", False: END})
    assert "".join((await graph.compile().run("go")).state["log"]) == "abxcd" * 2


async def test_branches_that_write_one_field_are_both_named_unless_it_has_a_reducer():
    def win(ctx):
        return {"winner": ctx.agent}

    class Mended(TypedDict):
        log: Annotated[list[str], operator.add]
        winner: Annotated[str, max]

    with pytest.raises(StateError, match=r"b \(branch 1\) and c \(branch 2\) both wrote .* 'winner'"):
        await wired("a>b a>c", b=win, c=win).compile().run("go")
    assert (await wired("a>b a>c", Mended, b=win, c=win).compile().run("go")).state["winner"] == "c"


@pytest.mark.parametrize("count", [0, 1, 3, 40])
async def test_a_list_known_at_run_time_is_mapped_and_joined_in_order_with_its_types(count):
    async def score(ctx) -> Score:
        await asyncio.sleep(0.001 * (count - ctx.input))
        return Score(points=ctx.input)

    graph = Graph().add_node(score).add_node("total", lambda ctx: [s.points for s in ctx.input])
    graph.add_conditional_edges(START, lambda ctx: [Send("score", n) for n in range(count)], ["score"])
    graph.add_edge("score", "total")
    assert (await graph.compile().run("go")).output == list(range(count))


async def test_agents_in_branches_see_only_their_own_and_the_join_sees_all():
    graph = wired("a>left a>right left>join right>join", left=Agent("x"), right=Agent("x"), join=Agent("x"))
    with ScriptedModel(
        {"left": ["From the left."], "right": ["From the right."], "join": ["Both."]}
    ) as model:
        result = await graph.compile(model=model).run("go")
    assert "From the" not in seen(model, "right")
    assert seen(model, "join").index("From the left.") < seen(model, "join").index("From the right.")
    assert (result.output, result.agent) == ("Both.", "join")


async def test_an_edge_into_a_branch_or_a_nested_team_can_restrict_what_is_seen():
    graph = Graph().add_node(Agent("a")).add_node(Agent("b")).add_node("inner", swarm(Agent("c"), Agent("d")))
    graph.set_entry_point("a").add_edge("a", Handoff("b", context="none")).add_edge(
        "a", Handoff("inner", context="none")
    )
    with ScriptedModel({"a": ["The brief."], "b": ["ok"], "c": [transfer("d")], "d": ["ok"]}) as model:
        await graph.compile(model=model).run("A secret.")
    assert all("The brief." in seen(model, name) and "secret" not in seen(model, name) for name in "bcd")


async def test_a_nested_swarm_is_as_sticky_as_it_is_alone():
    with ScriptedModel([transfer("b"), "hi", "hello again"]) as model:
        team = pipeline(swarm(Agent("a"), Agent("b")), model=model)
        await team.run("one", thread="t")
        result = await team.run("two", thread="t")
    assert (result.path, result.output) == (["team", "b"], "hello again")
    assert [m.role for m in model.shown("b").messages if m.content == "hi"] == ["assistant"]


async def test_end_leaves_only_the_nearest_loop():
    def approve() -> Command:
        return Command(goto=END, result="the good draft")

    loop = Team(Agent("write", then=Agent("review", tools=[approve], then="write")))
    with ScriptedModel(["draft", "no", "draft 2", call("approve"), "Published."]) as model:
        result = await pipeline(loop, Agent("publish", lambda ctx: ctx.input), model=model).run("go")
    assert (result.output, model.shown("publish").instructions) == ("Published.", "the good draft")


async def test_a_graph_edge_is_owed_when_its_agent_hands_off():
    graph = Graph().add_node(Agent("a", handoffs=[Agent("expert")])).add_node(Agent("review"))
    graph.set_entry_point("a").add_edge("a", "review")
    result = await graph.compile(model=ScriptedModel([transfer("expert"), "x", "y"])).run("go")
    assert result.path == ["a", "expert", "review"]


async def test_a_nodes_command_outranks_its_edges():
    result = (
        await wired("a>b b>c", a=lambda ctx: Command(goto="c", update={"log": ["a"]})).compile().run("go")
    )
    assert result.state["log"] == ["a", "c"]


async def test_only_the_failed_node_is_retried_and_under_the_same_call_id():
    attempts = []

    def flaky(ctx):
        attempts.append(ctx.call_id)
        if len(attempts) == 1:
            raise ConnectionError

    team = wired("a>b a>flaky b>d flaky>d", flaky=flaky).compile()
    with pytest.raises(CallbackError, match="'flaky' raised ConnectionError"):
        await team.run("go", thread="t")
    [restart] = (await team.resume("t")).pending
    assert (await team.resume("t", {restart.id: Approve()})).state["log"] == ["a", "b", "d"]
    assert attempts == [attempts[0]] * 2


async def test_branches_pause_by_themselves_and_a_question_is_never_asked_twice():
    asked = []

    def ask(ctx):
        asked.append(ctx.agent)
        return Question(f"Points for {ctx.agent}?", answer=int)

    team = wired("a>b a>c b>d c>d", b=ask, c=ask, d=lambda ctx: sum(ctx.input)).compile()
    paused = await team.run("go")
    first, second = sorted(paused.pending, key=lambda pending: pending.agent)
    assert (first.kind, first.question) == ("question", "Points for b?")
    assert (await team.resume(paused.thread, {second.id: Answer(2)})).pending == [first]
    assert (await team.resume(paused.thread, {first.id: Answer(3)})).output == 5
    assert sorted(asked) == ["b", "c"]


@pytest.mark.parametrize(("decision", "log"), [(Approve(), ["a", "b", "c"]), (Reject(), ["a"])])
async def test_nothing_follows_from_a_rejected_node(decision, log):
    graph = Graph(Notes).add_node("a", mark).add_node("b", mark, approval=True).add_node("c", mark)
    team = graph.set_entry_point("a").add_edge("a", "b").add_edge("b", "c").compile()
    paused = await team.run("go")
    assert (await team.resume(paused.thread, {paused.pending[0].id: decision})).state["log"] == log


def hand_wired(route, *tools):
    graph = Graph().add_node("A", Agent("a", tool_node="TOOLS")).add_node("B", Agent("b"))
    graph.add_node("TOOLS", ToolNode([*tools, Handoff("B")])).set_entry_point("A")
    return graph.add_conditional_edges("A", route)


def to_tools(ctx):
    return "TOOLS" if ctx.messages[-1].tool_calls else END


def look() -> str:
    return "seen"


async def test_a_tool_nodes_result_returns_and_its_transfer_jumps_with_no_edge():
    with ScriptedModel([call("look"), transfer("B"), "ok"]) as model:
        result = await hand_wired(to_tools, look).compile(model=model).run("go")
    assert (result.path, results_shown(model, "A")) == (["A", "B"], ["seen"])


async def test_a_tool_nodes_own_edge_is_followed():
    with ScriptedModel([call("look"), "ok"]) as model:
        result = await hand_wired(to_tools, look).add_edge("TOOLS", "B").compile(model=model).run("go")
    assert result.path == ["A", "B"]


@pytest.mark.parametrize(("elsewhere", "path"), [("B", ["A", "B"]), (END, ["A"])])
async def test_calls_that_a_router_walks_away_from_are_closed_as_not_run(elsewhere, path):
    model = ScriptedModel([[call("look"), call("look")], "ok"])
    result = await hand_wired(lambda ctx: elsewhere, look).compile(model=model).run("go")
    assert result.path == path
    assert [e.outcome for e in of_type(result.events, "tool_finished")] == ["not_run"] * 2
    assert_every_call_has_one_result(result.events)


async def test_a_router_is_not_asked_again_about_calls_that_wait_for_approval():
    routed = []
    graph = hand_wired(lambda ctx: routed.append(1) or to_tools(ctx), tool(look, approval=True))
    team = graph.compile(model=ScriptedModel([call("look"), "ok"]))
    paused = await team.run("go")
    assert (await team.resume(paused.thread, {paused.pending[0].id: Approve()})).output == "ok"
    assert len(routed) == 2


async def test_a_router_that_names_no_node_is_told_the_nearest():
    graph = wired("a>publish").add_conditional_edges("publish", lambda ctx: "pubilsh")
    with pytest.raises(CallbackError, match="Did you mean 'publish'"):
        await graph.compile().run("go")


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: Graph().add_node("a", mark).compile(), "no entry"),
        (lambda: wired("a>b").add_node("a", mark), "'a' is taken"),
        (lambda: wired("a>write").add_edge("a", "wirte").compile(), "Did you mean 'write'"),
        (lambda: wired("a>write").add_edge("wirte", "a").compile(), "Did you mean 'write'"),
        (lambda: wired("a>b").add_conditional_edges("b", print, ["c"]).compile(), "'c', which is not in"),
        (lambda: wired("a>b", b=ToolNode([look])).compile(), "tool_node='b'"),
        (lambda: wired("a>b", a=Agent("a", tool_node="c")).compile(), "no such ToolNode"),
        (lambda: wired("a>b b>a", a=Agent("a"), b=Agent("b")).compile(), "a -> b -> a"),
        (lambda: Graph().add_node("a", lambda state, config: None), "one argument"),
    ],
)
def test_a_graph_that_cannot_work_is_refused(build, complaint):
    with pytest.raises(TeamError, match=complaint):
        build()


async def test_a_join_is_told_of_every_branch():
    graph = Graph().add_node(Agent("left")).add_node(Agent("right")).add_node(Agent("join"))
    graph.add_edge(START, "left").add_edge(START, "right").add_edge(["left", "right"], "join")
    model = ScriptedModel(["done"], repeat=True)
    await graph.compile(model=model).run("go")
    assert "taking over from each of left, right, who has finished" in seen(model, "join")


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (lambda graph, a: graph.add_edge(a, "a"), "a node's name"),
        (lambda graph, a: graph.add_conditional_edges(a, mark), "a node's name"),
        (lambda graph, a: graph.add_conditional_edges("a", mark, [a]), "a node's name"),
        (lambda graph, a: graph.add_conditional_edges("a", {"stop": END}), "a function of Context"),
        (lambda graph, a: Team(a.replace(then=END)), "leads to END"),
    ],
)
def test_a_miswired_edge_is_refused_as_it_is_drawn(wire, message):
    agent = Agent("a")
    with pytest.raises(TeamError, match=message):
        wire(Graph().add_node(agent), agent)


def diamond(left, right):
    graph = Graph().add_node(Agent("left")).add_node(Agent("right")).add_node(Agent("join"))
    graph.add_edge(START, "left").add_edge(START, "right").add_edge("left", left).add_edge("right", right)
    model = ScriptedModel(["done"], repeat=True)
    return graph.compile(model=model), model


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("looser", ["join", Handoff("join", context="summary")])
async def test_a_join_keeps_the_restriction_and_approval_of_any_edge_into_it(looser, order):
    team, model = diamond(*[looser, Handoff("join", context="none", approval=True)][::order])
    paused = await team.run("a secret")
    await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert "secret" not in seen(model, "join")


def test_a_join_whose_edges_disagree_is_refused_when_it_is_built():
    with pytest.raises(TeamError, match=r"'left' and 'right' join at 'join'.*one Handoff"):
        diamond(Handoff("join", context="none"), Handoff("join", approval=True))


async def test_a_run_stops_before_a_join_that_a_handoff_has_brought_disagreeing_edges_to():
    graph = Graph().add_node(Agent("left")).add_node(Agent("right", handoffs=["aside"]))
    graph.add_node(Agent("aside")).add_node(Agent("join")).add_edge(START, "left").add_edge(START, "right")
    graph.add_edge("left", Handoff("join", context="none")).add_edge("aside", Handoff("join", approval=True))
    model = ScriptedModel([lambda request: transfer("aside") if request.tools else "done"], repeat=True)
    with pytest.raises(TeamError, match=r"'left' and 'aside' join at 'join'.*one Handoff"):
        await graph.compile(model=model).run("a secret")
    assert "join" not in [request.agent for request in model.requests]


def test_edges_that_disagree_are_fine_if_only_one_of_them_can_be_taken():
    graph = Graph()
    for name in ("first", "left", "right", "join"):
        graph.add_node(Agent(name))
    graph.set_entry_point("first")
    graph.add_conditional_edges("first", lambda ctx: ctx.input, ["left", "right"])
    graph.add_edge("left", Handoff("join", context="none"))
    graph.add_edge("right", Handoff("join", approval=True))
    assert graph.compile(model=ScriptedModel(["left", "l", "j"])).run_sync("go").output == "j"


async def test_a_debt_made_in_a_branch_is_paid_after_the_join_at_any_cut():
    graph = Graph().add_node(Agent("a", handoffs=["b"], then=Agent("review"))).add_node(Agent("b"))
    graph.add_node(Agent("c", handoffs=[Agent("helper")])).add_node("join", lambda ctx: "+".join(ctx.input))
    graph.add_edge(START, "a").add_edge(START, "c").add_edge(["b", "c"], "join")
    script = {"a": [transfer("b")], "b": ["B"], "c": [transfer("helper")], "helper": ["H"], "review": ["OK"]}
    team = graph.compile(model=ScriptedModel(script, repeat=True))
    events = (await team.run("go", thread="t")).events
    assert not of_type(events, "debts_dropped")
    for event in events:
        result = await approve_all(team, await team.resume(await team.threads.fork("t", event.seq)))
        assert result.path == ["a", "b", "c", "helper", "join", "review"]
        assert of_type(result.events, "handoff")[-1].input == "B+H"


@pytest.mark.parametrize("reached", [False, True])
async def test_a_debt_is_paid_once_when_its_chain_ends_in_branches_that_never_meet(reached):
    review = Agent("review", lambda ctx: f"Check {ctx.input}.")
    graph = Graph().add_node(Agent("a", handoffs=["split"], then=review)).add_node("split", lambda ctx: None)
    graph.add_node("x", lambda ctx: Command(goto="review" if reached else None, result=1))
    graph.add_node("y", lambda ctx: 2).set_entry_point("a").add_edge("split", "x").add_edge("split", "y")
    with ScriptedModel([transfer("split"), "Fine."]) as model:
        result = await graph.compile(model=model).run("go")
    assert model.shown("review").instructions == ("Check 1." if reached else "Check [1, 2].")
    assert not of_type(result.events, "debts_dropped")


def behind_a_desk(inner, script):
    graph = Graph().add_node(Agent("desk", handoffs=["inner"])).add_node("inner", inner)
    model = ScriptedModel(script)
    return graph.set_entry_point("desk").compile(model=model), model


@pytest.mark.parametrize("wrap", [lambda team: team, pipeline])
async def test_a_nested_team_that_takes_later_messages_has_a_way_out_at_any_cut(wrap):
    script = [transfer("inner"), transfer("b"), "One.", "Two."]
    team, model = behind_a_desk(wrap(swarm(Agent("a"), Agent("b"))), script)
    await team.run("First.", thread="t")
    assert (await team.run("Second.", thread="t")).agent == "inner"
    assert [spec.name for spec in model.shown("b", 0).brief.tools] == ["transfer_to_a"]
    assert [spec.name for spec in model.shown("b").brief.tools] == ["transfer_to_a", "transfer_to_desk"]

    model = ScriptedModel({"b": [transfer("desk")], "desk": ["Hello again."]}, repeat=True)
    team = team.override(model=model)
    for event in (await team.run("Something else.", thread="t")).events:
        result = await team.resume(await team.threads.fork("t", event.seq))
        assert (result.output, result.path[-2:]) == ("Hello again.", ["b", "desk"])
        assert_every_call_has_one_result(result.events)
    assert "taking over from b" in seen(model, "desk")
    assert (await team.run("And now?", thread="t")).path == ["desk"]


async def test_a_forced_edge_in_a_nested_team_sends_the_next_message_to_the_outer_entry():
    inner = Team(Agent("writer", then=Agent("editor")))
    team, _ = behind_a_desk(inner, [transfer("inner"), "A draft.", "Edited.", "Hello again."])
    await team.run("Write.", thread="t")
    assert (await team.run("Something else.", thread="t")).path == ["desk"]
