import msgspec

from tasuki import END, Agent, Graph, Team, Usage
from tasuki.completion import Reply
from tasuki.spans import spans_of
from tasuki.testing import ScriptedModel, call


def outline(spans):
    return [f"{'  ' * depth}{span.kind} {span.name}" for top in spans for depth, span in top.walk()]


def paid(text):
    return Reply(text, usage=Usage(1, 10, 5, cost=0.5))


def fan_out():
    """A function, then an agent with a delegate beside a whole team, then their join."""
    graph = Graph()
    graph.add_node("split", lambda ctx: "go")
    graph.add_node("left", Agent("left", tools=[Agent("helper").as_tool()]))
    graph.add_node("right", Team(Agent("inner")))
    graph.add_node("join", Agent("join"))
    graph.set_entry_point("split")
    for edge in (("split", "left"), ("split", "right"), ("left", "join"), ("right", "join"), ("join", END)):
        graph.add_edge(*edge)
    script = {"left": [call("helper", task="help"), paid("L")], "helper": [paid("H")]}
    return graph.compile(model=ScriptedModel(script | {"inner": [paid("R")], "join": [paid("J")]}))


async def test_frames_nest_and_usage_adds_up():
    result = await fan_out().run("hello")
    [run] = spans_of(result.events)
    assert outline([run]) == [
        "run run",
        "  agent split",
        "    tool split",
        "  fan_out fan-out",
        "    agent left",
        "      model scripted",
        "      tool helper",
        "        agent helper",
        "          model scripted",
        "      model scripted",
        "    agent right",
        "      agent inner",
        "        model scripted",
        "  agent join",
        "    model scripted",
    ]
    assert (run.usage.requests, run.usage.cost, run.output) == (5, 2.0, "J")


async def test_a_journal_cut_anywhere_gives_children_within_their_parents():
    events = (await fan_out().run("hello")).events
    for cut in range(1, len(events)):
        [run] = spans_of(events[:cut])
        assert run.status == "running"
        for _, span in run.walk():
            assert all(span.start <= child.start <= child.end <= span.end for child in span.children)


async def test_a_pause_that_a_later_message_drops_adds_no_time():
    delegate = Agent("helper").as_tool(approval=True)
    team = Team(Agent("lead", tools=[delegate]), model=ScriptedModel([call("helper", task="x"), "Fine."]))
    paused = await team.run("first", thread="t")
    await team.run("never mind", thread="t")
    events = await team.threads.events("t")
    later = [msgspec.structs.replace(e, time=e.time + 3600) for e in events[len(paused.events) :]]
    first, _ = spans_of(paused.events + later)
    assert [span.status for span in first.children[0].children] == ["ok", "dropped", "not_run"]
    assert first.end == paused.events[-1].time
