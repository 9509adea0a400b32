"""Tools for each user, toolsets, and tools that report progress."""

import io

import pytest
from helpers import of_type, results_shown

from tasuki import Agent, Approve, Attachment, CallbackError, Command, Handoff, Team, TeamError, Toolset, tool
from tasuki.cli.transcript import Transcript
from tasuki.testing import ScriptedModel, call, transfer


def is_admin(ctx):
    return ctx.deps == "admin"


async def test_a_hidden_tool_or_delegate_is_neither_offered_nor_run():
    ran = []
    tools = [tool(lambda: ran.append(1), name="wipe", when=is_admin), Agent("b").as_tool(when=is_admin)]
    model = ScriptedModel([[call("wipe"), call("b", task="x")], "No.", "Hello."])
    team = Team(Agent("a", tools=tools), model=model)
    await team.run("go", deps="guest")
    assert (model.shown("a").tools, ran) == ([], [])
    assert all("You have no tool named" in result for result in results_shown(model, "a"))
    await team.run("go", deps="admin")
    assert model.shown("a").tools == ["wipe", "b"]


async def test_a_right_that_is_lost_while_a_call_waits_cannot_be_used():
    wipe = tool(lambda: "wiped", name="wipe", when=is_admin, approval=True)
    model = ScriptedModel([call("wipe"), "Sorry."])
    team = Team(Agent("a", tools=[wipe]), model=model)
    paused = await team.run("go", deps="admin")
    await team.resume(paused.thread, {paused.pending[0].id: Approve()}, deps="guest")
    assert results_shown(model, "a") == ["Not run: this tool is not available now."]


def test_when_must_be_a_predicate():
    with pytest.raises(TeamError, match="function of one argument"):
        tool(print, when=True)
    with pytest.raises(TeamError, match="function of one argument"):
        Handoff("billing", when=lambda ctx, agent: True)


def hours() -> str:
    return "9 to 5"


class ForEachUser(Toolset):
    async def tools(self, ctx):
        return [hours, tool(lambda: ctx.deps, name="me", when=is_admin)]


class WithoutContext(Toolset):
    name = "old"

    async def tools(self):
        return [tool(hours)]


class Sync(Toolset):
    def tools(self, ctx):
        return [hours]


@pytest.mark.parametrize(
    ("toolset", "name", "offered"),
    [
        (ForEachUser("crm"), "crm", ["hours", "me"]),
        (WithoutContext(), "old", ["hours"]),
        (Sync(), "Sync", ["hours"]),
        (Toolset("shop", [hours]), "shop", ["hours"]),
    ],
)
async def test_a_toolset_lists_its_tools_at_run_time(toolset, name, offered):
    model = ScriptedModel([call("hours"), "ok"])
    async with Team(Agent("a", tools=[toolset]), model=model) as team:
        await team.run("go", deps="admin")
    assert (toolset.name, model.shown("a").tools, results_shown(model, "a")) == (name, offered, ["9 to 5"])


async def test_a_toolset_that_lists_nothing_usable_is_named():
    class Broken(Toolset):
        async def tools(self, ctx): ...

    with pytest.raises(CallbackError, match="'Broken' must return a list"):
        await Team(Agent("a", tools=[Broken()]), model=ScriptedModel([])).run("go")


def returning():
    yield 1
    yield {"of": 2}
    return "Done."


def yielding():
    yield 1
    yield {"of": 2}


async def streaming():
    yield 1
    yield {"of": 2}


async def commanding():
    yield 1
    yield {"of": 2}
    yield Command(result="Done.")


@pytest.mark.parametrize(
    ("function", "result"),
    [(returning, "Done."), (yielding, '[1,{"of":2}]'), (streaming, '[1,{"of":2}]'), (commanding, "Done.")],
)
async def test_a_generator_emits_what_it_yields(function, result):
    model = ScriptedModel([call(function.__name__), "ok"])
    events = [event async for event in Team(Agent("a", tools=[function]), model=model).stream("go")]
    types = [event.type for event in events]
    assert types[types.index("tool_started") :][:4] == ["tool_started", "custom", "custom", "tool_finished"]
    assert [event.data for event in of_type(events, "custom")] == [1, {"of": 2}]
    assert results_shown(model, "a") == [result]


async def test_a_generator_may_yield_whatever_a_tool_may_return():
    def plot():
        progress = {"done": 0}
        for _ in range(2):
            progress["done"] += 1
            yield progress
        yield Attachment("image/png", b"png")

    model = ScriptedModel([call("plot"), "ok"])
    events = [event async for event in Team(Agent("a", tools=[plot]), model=model).stream("go")]
    assert [event.data for event in of_type(events, "custom")][:2] == [{"done": 1}, {"done": 2}]
    result = model.shown("a").messages[-1]
    assert (result.content.count('"done":1'), len(result.attachments)) == (1, 1)


def test_the_command_line_shows_progress_and_a_typed_answer_on_one_line():
    out = io.StringIO()
    model = ScriptedModel([call("returning"), transfer("b"), ["two", "words here"]])
    team = Team(Agent("a", tools=[returning], handoffs=[Agent("b", output=list[str])]), model=model)
    team.run_sync("go", on_event=Transcript(out).show)
    assert '… returning: 1\n  … returning: {"of":2}\n' in out.getvalue()
    assert 'b: ["two","words here"]\n' in out.getvalue()
