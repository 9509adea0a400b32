"""Threads: busy ones, cancelled ones, those that a person holds, and looking after them."""

import asyncio
import gc
import weakref
from datetime import timedelta

import pytest
from helpers import assert_every_call_has_one_result, of_type, results_shown, seen

from tasuki import (
    Agent,
    Context,
    Human,
    OutputError,
    RunCancelled,
    Team,
    ThreadBusy,
    ThreadNotFound,
    Threads,
    UsageError,
    tool,
)
from tasuki.engine.journal.cache import MOST_THREADS
from tasuki.engine.journal.thread import Thread
from tasuki.testing import ScriptedModel, call, transfer


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return tmp_path / "threads.db" if request.param == "sqlite" else None


class Slow:
    """A tool that waits until it is let go."""

    def __init__(self):
        self.started, self.finish = asyncio.Event(), asyncio.Event()

    async def slow(self):
        self.started.set()
        await self.finish.wait()
        return "finished"


async def busy_team(store, *script, **options):
    gate, model = Slow(), ScriptedModel([call("slow"), *script])
    team = Team(Agent("a", tools=[gate.slow]), model=model, store=store, **options)
    running = asyncio.create_task(team.run("first", thread="t", request_id="r1"))
    await gate.started.wait()
    return team, model, gate, running


def echo(request):
    return f"re: {request.messages[-1].content}"


async def test_a_second_message_waits_its_turn(store):
    team, model, gate, running = await busy_team(store, "one", "two")
    waiting = asyncio.create_task(team.run("second", thread="t"))
    await asyncio.sleep(0.01)
    gate.finish.set()
    assert [(await task).output for task in (running, waiting)] == ["one", "two"]
    assert [m.content for m in model.shown("a").messages] == ["first", "", "finished", "one", "second"]


async def test_a_second_message_can_be_rejected(store):
    team, _, gate, running = await busy_team(store, "one", on_busy="reject")
    with pytest.raises(ThreadBusy):
        await team.run("second", thread="t")
    gate.finish.set()
    assert (await running).output == "one"


async def test_a_second_message_can_interrupt(store):
    team, model, _, running = await busy_team(store, "two", on_busy="interrupt")
    assert (await team.run("second", thread="t")).output == "two"
    with pytest.raises(RunCancelled):
        await running
    assert "may have run" in results_shown(model, "a")[0]
    assert "was stopped" in seen(model, "a")


@pytest.mark.parametrize("on_busy", ["queue", "reject", "interrupt"])
async def test_a_resent_message_gets_the_first_ones_result(store, on_busy):
    team, _, gate, running = await busy_team(store, "one", "two", on_busy=on_busy)
    resent = asyncio.create_task(team.run("first", thread="t", request_id="r1"))
    await asyncio.sleep(0.02)
    gate.finish.set()
    assert [(await task).output for task in (running, resent)] == ["one", "one"]
    await team.run("second", thread="t")
    assert (await team.run("first", thread="t", request_id="r1")).output == "one"
    assert len(of_type(await team.threads.events("t"), "run_started")) == 2


async def test_a_resent_message_finishes_a_run_that_crashed(store):
    team = Team(Agent("a"), model=ScriptedModel([echo], repeat=True), store=store)
    await team.run("hello", thread="t", request_id="r1")
    crashed = await team.threads.fork("t", 1)
    assert (await team.run("hello", thread=crashed, request_id="r1")).output == "re: hello"


async def test_cancelling_stops_the_whole_tree_and_says_what_was_still_running(store):
    gate = Slow()
    lead = Agent("lead", tools=[Agent("child", tools=[gate.slow]).as_tool()])
    team = Team(
        lead, model=ScriptedModel([call("child", task="x"), call("slow"), "Fresh start."]), store=store
    )
    running = asyncio.create_task(team.run("go", thread="t"))
    await gate.started.wait()
    assert await team.threads.cancel("t")
    with pytest.raises(RunCancelled) as raised:
        await running
    assert raised.value.result.events[-1].running == ("child", "slow")
    assert not await team.threads.cancel("t")
    assert (await team.run("something else", thread="t")).output == "Fresh start."
    assert_every_call_has_one_result(await team.threads.events("t"))


async def test_closing_a_stream_keeps_the_text_that_was_shown(store):
    class Stalls(ScriptedModel):
        async def complete(self, request, listener):
            listener.text("Half an ans")
            await asyncio.sleep(60)

    team = Team(Agent("a"), model=Stalls([]), store=store)
    stream = team.stream("go", thread="t")
    async for event in stream:
        if event.type == "text_delta":
            break
    await stream.aclose()
    assert (await team.threads.info("t")).status == "cancelled"
    assert (await team.threads.messages("t"))[-1].content == "Half an ans\n[interrupted]"
    assert (await team.override(model=ScriptedModel(["wer."])).resume("t")).output == "wer."


async def test_a_run_that_waits_for_its_own_thread_is_told_so(store):
    async def again(ctx: Context):
        with pytest.raises(ThreadBusy, match=r"ctx\.run"):
            await team.run("nested", thread=ctx.thread)
        return "refused"

    model = ScriptedModel([call("again"), "ok"])
    team = Team(Agent("a", tools=[again]), model=model, store=store)
    await team.run("go", thread="t")
    assert results_shown(model, "a") == ["refused"]


async def test_a_person_holds_a_thread_writes_in_it_and_hands_it_back(store):
    with ScriptedModel([transfer("operator"), "As the operator said.", "Checked."]) as model:
        team = Team(Agent("a", handoffs=[Human("operator")], then=Agent("review")), model=model, store=store)
        held = await team.run("A person, please.", thread="t")
        assert (held.status, held.agent) == ("held", "operator")
        with pytest.raises(OutputError, match=r"team\.post"):
            _ = held.output
        assert [(await team.run("Anyone?", thread="t")).status, (await team.resume("t")).status] == [
            "held"
        ] * 2
        assert [info.id for info in await team.threads.list(status="held")] == ["t"]
        await team.post("t", "I have refunded it.", author="a")
        await team.transfer("t", "a", note="Confirm the refund.")
        result = await team.run("Thanks.", thread="t")
    assert '<quoted from="a (a person)" kind="reply">\nI have refunded it.' in seen(model, "a")
    assert all(text in seen(model, "a") for text in ("Anyone?", "Confirm the refund."))
    assert result.path == ["a", "review"]


async def test_a_person_can_seize_a_running_thread_and_an_agent_can_speak_first_afterwards(store):
    team, model, _, running = await busy_team(store, "I am back.")
    await team.transfer("t", Human("operator"))
    with pytest.raises(RunCancelled):
        await running
    assert (await team.run("hello?", thread="t")).status == "held"
    await team.transfer("t", "a")
    assert (await team.resume("t")).output == "I am back."
    assert "hello?" in seen(model, "a")


async def test_a_post_during_a_pause_does_not_part_a_call_from_its_result(store):
    gated = tool(lambda: "x", name="gated", approval=True)
    with ScriptedModel([call("gated"), "ok"]) as model:
        team = Team(Agent("a", tools=[gated]), model=model, store=store)
        await team.run("go", thread="t")
        await team.post("t", "I am looking into it.")
        await team.run("Never mind.", thread="t")
    assert [m.role for m in model.shown("a").messages] == ["user", "assistant", "tool", "user", "user"]


async def test_threads_are_listed_forked_exported_and_deleted(store):
    team = Team(Agent("a"), model=ScriptedModel([echo], repeat=True), store=store)
    first = await team.run("one\u2028line", thread="t", metadata={"owner": "u1"})
    await team.run("two", thread="t")
    await team.run("other", thread="u", metadata={"owner": "u2"})
    assert [(i.id, i.title) for i in await team.threads.list(metadata={"owner": "u1"})] == [
        ("t", "one\u2028line")
    ]

    fork = await team.threads.fork("t", first.events[-1].seq)
    await team.run("three", thread=fork)
    assert [m.content for m in await team.threads.messages(fork)][2:] == ["three", "re: three"]

    exported, elsewhere = await team.threads.export("t"), Threads()
    assert await elsewhere.import_(exported.replace("\n", "\r\n")) == "t"
    assert await elsewhere.events("t") == await team.threads.events("t")
    with pytest.raises(UsageError, match="already is a thread"):
        await elsewhere.import_(exported)

    await team.threads.delete("t")
    with pytest.raises(ThreadNotFound):
        await team.resume("t")
    assert len((await team.run("anew", thread="t")).events) == len(await team.threads.events("t"))


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda lines: lines[1:], "not an exported thread"),
        (lambda lines: lines[:-1], "should hold"),
        (
            lambda lines: [lines[0].replace('"tasuki_format":', '"tasuki_format":9'), *lines[1:]],
            "newer Tasuki",
        ),
        (lambda lines: [*lines[:2], "{oops", *lines[3:]], "Line 3"),
    ],
)
async def test_a_damaged_export_is_refused_whole(damage, complaint):
    team = Team(Agent("a"), model=ScriptedModel(["ok"]))
    await team.run("go", thread="t")
    elsewhere = Threads()
    with pytest.raises(UsageError, match=complaint):
        await elsewhere.import_("\n".join(damage((await team.threads.export("t")).splitlines())))
    assert await elsewhere.list() == []


async def test_pruning_spares_what_is_recent_or_waits_for_a_person(store):
    team = Team(
        Agent("a", handoffs=[Human("desk")]), model=ScriptedModel(["ok", transfer("desk")]), store=store
    )
    await team.run("go", thread="done")
    await team.run("go", thread="held")
    assert await team.threads.prune(timedelta(hours=1)) == []
    assert await team.threads.prune(timedelta(0)) == ["done"]
    assert [info.id for info in await team.threads.list()] == ["held"]


async def test_a_run_without_a_thread_leaves_nothing_behind(store):
    team = Team(Agent("a"), model=ScriptedModel(["ok"]), store=store)
    result = await team.run("go")
    assert (result.thread, await team.threads.list()) == (None, [])
    reference = weakref.ref(result)
    del result
    gc.collect()
    assert reference() is None


async def test_two_teams_on_one_file_see_each_others_turns_and_deletions(tmp_path):
    model = ScriptedModel([echo], repeat=True)
    one, two = (Team(Agent("a"), model=model, store=tmp_path / "t.db") for _ in range(2))
    for team, text in ((one, "1"), (two, "2"), (one, "3")):
        await team.run(text, thread="t")
    assert seen(model, "a").split("\n") == ["1", "re: 1", "2", "re: 2", "3"]
    await two.threads.delete("t")
    for text in "abcd":
        await two.run(text, thread="t")
    await one.run("e", thread="t")
    assert "1" not in seen(model, "a")


async def test_memory_holds_a_bounded_number_of_stored_threads(tmp_path):
    def live_threads():
        gc.collect()
        return sum(type(item) is Thread for item in gc.get_objects())

    team = Team(Agent("a"), model=ScriptedModel(["ok"], repeat=True, record=False), store=tmp_path / "t.db")
    before = live_threads()
    for number in range(MOST_THREADS + 50):
        await team.run("go", thread=f"t{number}")
    assert live_threads() - before <= MOST_THREADS
