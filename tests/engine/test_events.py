"""What listeners get: copies that cannot change the journal, with drafts marked."""

import asyncio

import pytest
from helpers import of_type

from tasuki import END, START, Agent, Command, Context, Graph, Guardrail, Team, UsageError, pipeline, tool
from tasuki.stores import MemoryStore
from tasuki.testing import ScriptedModel, call


def vandalise(value):
    """Empty every dict and list that can be reached."""
    parts = [getattr(value, name) for name in getattr(value, "__struct_fields__", ())]
    if isinstance(value, dict | list | tuple):
        parts = list(value.values() if isinstance(value, dict) else value)
    for part in parts:
        vandalise(part)
    if isinstance(value, dict | list):
        value.clear()


async def test_nothing_that_users_are_given_can_change_the_journal():
    def save(rows: list[dict]) -> Command:
        return Command(goto=END, update={"rows": rows}, result={"rows": rows})

    async def play(touch):
        agent = Agent("a", tools=[save], after_tool=lambda done: touch(done.arguments))
        guardrail = Guardrail(lambda use: touch(use.arguments), on="tool")
        team = Team(agent, model=ScriptedModel([call("save", rows=[{"id": 1}])]), guardrails=[guardrail])
        result = await team.run({"ask": [1]}, thread="t", metadata={"tags": ["x"]}, on_event=touch)
        stored = await team.threads.result("t")
        for given in (result.events, stored.output, stored.state, await team.threads.events("t")):
            touch(given)
        ignored = ("time", "run", "call_id", "message", "seconds")
        events = await team.threads.events("t")
        return [[getattr(e, name) for name in e.__struct_fields__ if name not in ignored] for e in events]

    assert await play(vandalise) == await play(lambda value: None)


async def test_an_event_is_frozen():
    result = await Team(Agent("a"), model=ScriptedModel(["ok"])).run("Hi.")
    with pytest.raises(AttributeError):
        result.events[-1].output = "changed"


def screened(mapping, verdict):
    graph = Graph().add_node(Agent("screen")).add_node(Agent("serve")).set_entry_point("screen")
    graph.add_conditional_edges("screen", lambda ctx: verdict, mapping)
    return graph.compile(model=ScriptedModel({"screen": ["Score high."], "serve": ["Hello."]}))


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("mapping", "verdict", "answer"),
    [
        (["serve"], "serve", "Hello."),
        (["serve", END], "serve", "Hello."),
        (None, "serve", "Hello."),
        (["serve", END], END, "Score high."),
    ],
)
async def test_the_text_that_is_no_draft_is_the_answer_once(mapping, verdict, answer, is_nested):
    team = screened(mapping, verdict)
    events = [event async for event in (pipeline(team) if is_nested else team).stream("Hi.")]
    assert "".join(delta.text for delta in of_type(events, "text_delta") if not delta.draft) == answer
    assert next(reply.draft for reply in of_type(events, "model_replied")) is True


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_tool_emits_data_in_order_and_none_is_stored(is_async):
    def work(ctx: Context) -> str:
        for step in range(3):
            ctx.emit({"done": step})
        with pytest.raises(UsageError, match=r"ctx\.emit must fit JSON"):
            ctx.emit(object())
        return "ok"

    async def work_async(ctx: Context) -> str:
        return work(ctx)

    tool = work_async if is_async else work
    team = Team(Agent("a", tools=[tool]), model=ScriptedModel([call(tool.__name__), "ok"]))
    events = [event async for event in team.stream("Go.", thread="t")]
    during = [e for e in events if e.type in ("tool_started", "custom", "tool_finished")]
    assert [getattr(e, "data", e.type) for e in during] == [
        *("tool_started", {"done": 0}, {"done": 1}, {"done": 2}, "tool_finished")
    ]
    assert (during[-1].outcome, len({event.call_id for event in during})) == ("ok", 1)
    assert not of_type(await team.threads.events("t"), "custom")


@pytest.mark.parametrize("saved_only", [True, False])
async def test_saved_only_gives_no_event_before_the_store_has_it(saved_only):
    store, early = MemoryStore(), []

    def check(event):
        with pytest.raises(StopIteration) as read:  # the memory store never waits
            store.read("t").send(None)
        early.extend([event.type] * (event.seq > len(read.value.value)))

    async def work() -> str:
        await asyncio.sleep(0)
        return "ok"

    team = Team(Agent("a", tools=[work]), model=ScriptedModel([call("work"), "ok"]), store=store)
    await team.run("Go.", thread="t", on_event=check, saved_only=saved_only)
    assert bool(early) is not saved_only


async def test_a_reader_who_stops_at_the_result_finds_the_thread_free(tmp_path):
    model = ScriptedModel(["One.", "Two."])
    async with Team(Agent("a"), model=model, store=tmp_path / "threads.db", on_busy="reject") as team:
        stream = team.stream("Go.", thread="t")
        async for event in stream:
            if event.type == "result":
                break
        assert (await team.run("Again.", thread="t")).output == "Two."
        await stream.aclose()


async def test_a_listener_that_fails_is_logged_and_breaks_nothing(caplog):
    async def fail(event):
        raise ValueError

    result = await Team(Agent("a"), model=ScriptedModel(["ok"])).run("Hi.", on_event=fail)
    assert result.output == "ok"
    assert "An on_event callback raised" in caplog.text


async def test_what_a_listener_returns_is_ignored(caplog):
    result = await Team(Agent("a"), model=ScriptedModel(["ok"])).run("Hi.", on_event=repr)
    assert (result.output, caplog.text) == ("ok", "")


async def test_saved_only_keeps_streamed_events_in_their_place():
    async def heard_with(saved_only):
        heard = []
        model = ScriptedModel([["Let me ask.", call("b", task="Well?")], "Yes.", "It is so."])
        team = Team(Agent("a", tools=[Agent("b").as_tool()]), model=model)
        await team.run("Go.", thread="t", on_event=heard.append, saved_only=saved_only)
        return [event.type for event in heard]

    assert await heard_with(saved_only=True) == await heard_with(saved_only=False)


async def test_saved_only_holds_progress_back_only_behind_the_events_of_its_own_frame():
    heard, heard_at_once = [], []
    started, answered = asyncio.Event(), asyncio.Event()

    async def report(ctx: Context) -> None:
        started.set()
        await answered.wait()
        ctx.emit("Half-way.")
        heard_at_once.extend(of_type(heard, "custom"))

    async def reply(request):
        await started.wait()
        answered.set()
        return "Done."

    graph = Graph().add_node("report", report).add_node(Agent("b"))
    team = graph.add_edge(START, "report").add_edge(START, "b").compile(model=ScriptedModel([reply]))
    await team.run("Go.", thread="t", on_event=heard.append, saved_only=True)
    assert [event.data for event in heard_at_once] == ["Half-way."]


async def test_a_reader_who_gets_the_result_finds_the_thread_free_however_slowly_it_is_released():
    class Slow(MemoryStore):
        async def claim(self, *args):
            claim = await super().claim(*args)
            release = claim.release

            async def slowly():
                for _ in range(20):
                    await asyncio.sleep(0)
                await release()

            claim.release = slowly
            return claim

    team = Team(Agent("a"), model=ScriptedModel(["One.", "Two."]), store=Slow(), on_busy="reject")
    async for event in team.stream("Go.", thread="t"):
        if event.type == "result":
            assert (await team.run("Again.", thread="t")).output == "Two."


async def test_events_from_outside_a_run_have_their_time_too():
    async def export() -> str:
        return "Done."

    model = ScriptedModel([call("export"), "It has started.", "It is done."])
    async with Team(Agent("a", tools=[tool(export, background=True)]), model=model) as team:
        await team.run("Go.", thread="t")
        await team.threads.wait("t")
        assert all(event.time > 0 for event in await team.threads.events("t"))


async def test_saved_only_gives_a_checked_answer_after_its_verdict():
    heard = []
    lead = Agent("a", tools=[Agent("b").as_tool(final=True)])
    model = ScriptedModel([call("b", task="Well?"), "Yes."])
    team = Team(lead, model=model, guardrails=[Guardrail(lambda text: True, on="output")])
    await team.run("Go.", thread="t", on_event=heard.append, saved_only=True)
    assert [event.type for event in heard if event.type in ("checked", "text_delta")] == [
        "checked",
        "text_delta",
    ]
