"""`fork_at`: a message that follows an earlier event of its own thread."""

import contextlib
import os
from dataclasses import dataclass

import pytest
from engine.planted_teams import ENDINGS, World, secrets_in
from engine.test_format1 import RECORDS, assert_past_requests_stand, can_still_be_built

from tasuki import (
    END,
    START,
    Agent,
    Approve,
    Command,
    Context,
    Graph,
    Handoff,
    Human,
    OutcomeUnknown,
    Team,
    UsageError,
    tool,
)
from tasuki.testing import ScriptedModel, call, transfer

SEEDS = range(int(os.environ.get("TASUKI_TEST_SEEDS", "120")) // 10)


@dataclass
class Tally:
    paid: int = 0


class Payer:
    def __init__(self, script, agent=(), options=(), **team):
        self.log = []

        @tool(**dict(options))
        def pay(to: str, ctx: Context) -> str:
            self.log.append(to)
            ctx.state.paid += 1
            ctx.send_file("receipt.txt", to)
            if to == "lost":
                raise OutcomeUnknown("No reply.")
            return f"Payment {len(self.log)}"

        self.pay = pay
        self.model = ScriptedModel(script)
        self.team = Team(Agent("a", tools=[pay], **dict(agent)), state=Tally, model=self.model, **team)


async def test_the_same_message_gets_the_recorded_results_writes_files_and_reviews():
    reviews = []
    calls = [call("pay", to="x"), call("pay", to="x"), "Paid."]
    agent = {"after_tool": lambda ctx, output: reviews.append(1) or Command(result=f"{output.output}!")}
    payer = Payer(calls * 3, agent)
    for fork_at in (None, 0, 0):
        result = await payer.team.run("Pay", thread="t", fork_at=fork_at)
        assert (result.state.paid, [file.data for file in result.files]) == (2, [b"x", b"x"])
        assert [m.content for m in result.messages if m.role == "tool"] == ["Payment 1!", "Payment 2!"]
    assert (payer.log, reviews) == (["x", "x"], [1, 1])


async def test_a_later_message_repeats_a_call_only_with_approval_and_then_freely():
    pay = call("pay", to="x")
    payer = Payer([pay, "Paid.", "Hello.", pay, "Paid again.", pay, "And again."])
    await payer.team.run("Pay", thread="t")
    await payer.team.run("Hello", thread="t", fork_at=0)
    [pending] = (await payer.team.run("Pay", thread="t")).pending
    assert (pending.repeat, payer.log) == (True, ["x"])
    await payer.team.resume("t", {pending.id: Approve()})
    assert (await payer.team.run("Pay", thread="t")).status == "done"


@pytest.mark.parametrize(
    ("to", "options"), [("lost", {}), ("x", {"approval": lambda call: call["to"] == "y"})]
)
async def test_a_repeat_with_another_reason_for_approval_is_not_marked_as_a_mere_repeat(to, options):
    payer = Payer([call("pay", to=to), "Paid.", call("pay", to="y")], options=options)
    await payer.team.run("Pay", thread="t")
    [pending] = (await payer.team.run("Pay", thread="t", fork_at=0)).pending
    assert (pending.repeat, "already called" in pending.question) == (False, True)


async def test_an_idempotent_tool_simply_runs_again():
    payer = Payer([call("pay", to="x"), "Paid."] * 2, options={"idempotent": True})
    for fork_at in (None, 0):
        await payer.team.run("Pay", thread="t", fork_at=fork_at)
    assert payer.log == ["x", "x"]


async def test_a_result_is_not_reused_by_an_agent_that_may_now_see_less():
    payer = Payer([])
    b = Agent("b", tools=[payer.pay])
    entry = Agent("a", handoffs=[b, Handoff(b, name="blind", context="none")])
    model = ScriptedModel([transfer("b"), call("pay", to="x"), "Paid.", call("blind"), call("pay", to="x")])
    team = Team(entry, state=Tally, model=model)
    await team.run("Pay", thread="t")
    assert (await team.run("Pay", thread="t", fork_at=0)).status == "paused"


async def test_a_handoffs_hook_and_a_node_are_not_repeated_unasked():
    log = []
    graph = Graph().add_node("file", lambda ctx: log.append("node"))
    hooked = Handoff("b", on_handoff=lambda ctx: log.append("hook"))
    graph.add_node("a", Agent("a", handoffs=[hooked])).add_node("b", Agent("b"))
    graph.add_edge(START, "a").add_edge("b", "file").add_edge("file", END)
    team = graph.compile(model=ScriptedModel([transfer("b"), "Done."], repeat=True))
    await team.run("Go", thread="t")
    [pending] = (await team.run("Go", thread="t", fork_at=0)).pending
    assert (pending.tool, log) == ("file", ["hook", "node"])
    await team.resume("t", {pending.id: Approve()})
    assert (await team.run("Go", thread="t")).status == "done"


async def test_another_process_sees_the_fork_and_a_resent_request_its_first_result(tmp_path):
    first, second = (Payer(script, store=tmp_path / "a.db") for script in (["One.", "Three."], ["Two."]))
    async with first.team, second.team:
        await first.team.run("a", thread="t", request_id="r", metadata={"plan": "gold"})
        await second.team.run("b", thread="t", fork_at=0)
        assert (await first.team.run("a", thread="t", request_id="r")).output == "One."
        await first.team.run("c", thread="t")
        assert [message.content for message in first.model.requests[-1].messages] == ["b", "Two.", "c"]
        info = await first.team.threads.info("t")
        assert (info.metadata, info.title) == ({"plan": "gold"}, "b")


async def test_a_fork_that_is_refused_changes_nothing():
    team = Payer(["One."]).team
    await team.run("a", thread="t")
    before = await team.threads.export("t")
    for text, fork_at in (("b", -1), ("b", 99), ("b", "1"), ("", 0)):
        with pytest.raises(UsageError):
            await team.run(text, thread="t", fork_at=fork_at)
    with pytest.raises(UsageError, match="metadata"):
        await team.run("b", thread="t", fork_at=0, metadata=5)
    assert (await team.threads.export("t"), len(await team.threads.messages("t"))) == (before, 2)
    await team.transfer("t", Human("dana"))
    with pytest.raises(UsageError, match="dana has this thread"):
        await team.run("b", thread="t", fork_at=0)


async def forked_turn(world, team, at):
    with contextlib.suppress(*ENDINGS):
        await world.message(team, "t", fork_at=at)


@pytest.mark.parametrize("seed", SEEDS)
async def test_nothing_that_was_left_behind_is_seen_and_any_cut_can_go_on(seed):
    world = World(seed)
    team = world.build()
    for _ in range(3):
        await world.turn(team, "t")
        await world.turn(team, "t")
        before = await team.threads.events("t")
        if (await team.threads.info("t")).status == "held":
            return
        at = world.rng.randint(0, len(before) - 1)
        kept = await team.threads.events(await team.threads.fork("t", at)) if at else []
        left_behind = secrets_in(before) - secrets_in(kept) - set(world.notes)
        seen = len(world.sightings)
        await forked_turn(world, team, at)
        assert not any(sighting.secrets & left_behind for sighting in world.sightings[seen:])
        reopened = world.build().threads
        await reopened.import_(await team.threads.export("t"))
        assert await reopened.messages("t") == await team.threads.messages("t")
    events = await team.threads.events("t")
    forked = next(event.seq for event in events[len(before) :] if event.type == "forked")
    for cut in range(len(before), forked + 2):
        copy = await team.threads.fork("t", cut)
        with contextlib.suppress(*ENDINGS):
            await team.resume(copy)
        await world.turn(team, copy)


@pytest.mark.parametrize("record", list(filter(can_still_be_built, RECORDS))[:8], ids=lambda r: r["seed"])
async def test_a_journal_of_the_first_release_forks(record):
    world = World(record["seed"], extended=False, first_secret=10**6)
    team = world.build()
    await team.threads.import_(record["export"])
    events = await team.threads.events("t")
    if (await team.threads.info("t")).status != "held":
        await forked_turn(world, team, max(e.seq for e in events if e.type == "run_started") - 1)
    await assert_past_requests_stand(team.threads, "t", record, len(events))
