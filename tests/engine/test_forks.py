"""`fork_at`: a message that follows an earlier event of its own thread."""

import contextlib
import os
from dataclasses import dataclass

import pytest
from engine.planted_teams import ENDINGS, World, secrets_in
from engine.test_format1 import RECORDS, assert_past_requests_stand, can_still_be_built
from helpers import approve_all, of_type, results_shown

from tasuki import (
    END,
    START,
    Agent,
    Answer,
    Approve,
    Command,
    Context,
    Graph,
    Handoff,
    Human,
    Message,
    OutcomeUnknown,
    Question,
    Reject,
    Team,
    ToolError,
    UsageError,
    pipeline,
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


async def test_the_latest_result_is_the_one_that_is_reused():
    pay = call("pay", to="x")
    payer = Payer([pay, "Paid.", "Hello.", pay, "Paid again.", pay, "Paid."])
    await payer.team.run("Pay", thread="t")
    await payer.team.run("Hello", thread="t", fork_at=0)
    await approve_all(payer.team, await payer.team.run("Pay", thread="t"))
    await payer.team.run("Pay", thread="t", fork_at=0)
    assert (results_shown(payer.model, "a"), payer.log) == (["Payment 2"], ["x", "x"])


async def test_after_another_message_a_different_call_simply_runs():
    payer = Payer([call("pay", to="x"), "Paid.", call("pay", to="y"), "Paid."])
    await payer.team.run("Pay x", thread="t")
    await payer.team.run("Pay y", thread="t", fork_at=0)
    assert payer.log == ["x", "y"]


@pytest.mark.parametrize(("last", "paid"), [("Pay", ["x"]), ("Pay again", ["x", "y"])])
async def test_only_the_last_message_of_an_input_says_whether_it_is_answered_again(last, paid):
    payer = Payer([call("pay", to="x"), "Paid.", call("pay", to="y"), "Paid."])
    await payer.team.run([Message("system", "It is Monday."), Message("user", "Pay")], thread="t")
    await payer.team.run([Message("system", "It is Friday."), Message("user", last)], thread="t", fork_at=0)
    assert payer.log == paid


async def test_a_call_that_had_failed_simply_runs_again():
    outcomes = [ToolError("The bank is closed."), None]

    def pay() -> str:
        if error := outcomes.pop(0):
            raise error
        return "Paid."

    model = ScriptedModel([call("pay"), "Done."], repeat=True)
    team = Team(Agent("a", tools=[pay]), model=model)
    await team.run("Pay", thread="t")
    assert (await team.run("Pay", thread="t", fork_at=0)).status == "done"
    assert results_shown(model, "a") == ["Paid."]


async def test_one_doubtful_call_among_the_earlier_ones_is_more_than_a_mere_repeat():
    payer = Payer([call("pay", to="x"), call("pay", to="lost"), "Paid.", call("pay", to="y")])
    await payer.team.run("Pay", thread="t")
    [pending] = (await payer.team.run("Pay", thread="t", fork_at=0)).pending
    assert not pending.repeat


async def test_a_model_is_told_that_a_call_stands_when_its_repeat_is_rejected():
    payer = Payer([call("pay", to="x"), "Paid.", call("pay", to="y"), "Not paid."])
    await payer.team.run("Pay", thread="t")
    [pending] = (await payer.team.run("Pay", thread="t", fork_at=0)).pending
    await payer.team.resume("t", {pending.id: Reject(by="Dana")})
    assert results_shown(payer.model, "a")[0].endswith("that call stands. Dana chose not to call it again.")


async def test_a_repeat_that_was_approved_is_not_given_an_earlier_result_instead():
    payer = Payer([call("pay", to="x"), "Paid.", call("pay", to="y"), "Paid."])
    await payer.team.run("Pay", thread="t")
    [pending] = (await payer.team.run("Pay", thread="t", fork_at=0)).pending
    result = await payer.team.resume("t", {pending.id: Approve({"to": "x"})})
    assert (result.status, payer.log) == ("done", ["x", "x"])


async def test_a_stand_in_needs_no_approval_to_repeat_a_call():
    payer = Payer([call("pay", to="x"), "Paid.", call("pay", to="y"), "Paid."])
    team = payer.team.override(stand_in=lambda use: f"As if to {use.arguments['to']}.")
    await team.run("Pay", thread="t")
    await team.run("Pay", thread="t", fork_at=0)
    assert results_shown(payer.model, "a") == ["As if to y."]


async def test_a_node_with_no_effects_of_its_own_simply_runs_again():
    team = pipeline(lambda ctx: ctx.input.upper())
    await team.run("one", thread="t")
    assert (await team.run("two", thread="t", fork_at=0)).output == "TWO"


async def test_a_node_needs_approval_each_time_that_the_thread_goes_back():
    log = []
    team = pipeline(lambda ctx: log.append(ctx.input))
    await team.run("one", thread="t")
    await approve_all(team, await team.run("two", thread="t", fork_at=0))
    await team.run("three", thread="t", fork_at=0)
    assert log == ["one", "two"]


async def test_a_node_needs_approval_to_run_again_though_its_own_approval_would_let_the_new_input_pass():
    log = []
    graph = Graph().add_node("pay", lambda ctx: log.append(ctx.input), approval=lambda arguments: False)
    team = graph.add_edge(START, "pay").compile()
    await team.run("one", thread="t")
    assert (await team.run("two", thread="t", fork_at=0)).status == "paused"
    assert log == ["one"]


async def test_an_answer_is_reused_with_what_its_tool_wrote_before_it_asked():
    def how_many(ctx: Context) -> Question:
        ctx.state.paid += 1
        return Question("How many?")

    model = ScriptedModel([call("how_many"), "Done."], repeat=True)
    team = Team(Agent("a", tools=[how_many]), state=Tally, model=model)
    [pending] = (await team.run("Pay", thread="t")).pending
    await team.resume("t", {pending.id: Answer("Three.")})
    result = await team.run("Pay", thread="t", fork_at=0)
    assert (result.status, result.state.paid) == ("done", 1)
    assert results_shown(model, "a")[0].endswith("Three.")


async def test_a_call_that_left_no_result_needs_approval():
    payer = Payer([call("pay", to="x"), "Paid.", call("pay", to="x")])
    first = await payer.team.run("Pay", thread="t")
    crashed = await payer.team.threads.fork("t", of_type(first.events, "tool_started")[0].seq)
    [pending] = (await payer.team.run("Pay", thread=crashed, fork_at=0)).pending
    assert (pending.repeat, payer.log) == (False, ["x"])


@pytest.mark.parametrize(("goto", "status"), [("b", "done"), (Handoff("b", context=list), "paused")])
async def test_a_result_that_moved_control_is_reused_unless_it_brought_its_own_edge(goto, status):
    log = []

    def escalate() -> Command:
        log.append("escalated")
        return Command(goto)

    model = ScriptedModel([call("escalate"), "Done."], repeat=True)
    team = Team(Agent("a", tools=[escalate]), Agent("b"), model=model)
    await team.run("Go", thread="t")
    assert (await team.run("Go", thread="t", fork_at=0)).status == status
    assert log == ["escalated"]


@pytest.mark.parametrize(("second", "status"), [("informed", "done"), ("blind", "paused")])
async def test_a_delegates_result_is_reused_only_behind_the_same_tool(second, status):
    payer = Payer([])
    b = Agent("b", tools=[payer.pay])
    find = tool(lambda: "Found.", name="find", idempotent=True)
    entry = Agent("a", tools=[b.as_tool("informed", context="full"), b.as_tool("blind"), find])
    script = {
        "a": [[call("informed", task="Pay"), call("find")], "Done.", call(second, task="Pay"), "Done."],
        "b": [call("pay", to="x"), "Paid."] * 2,
    }
    team = Team(entry, state=Tally, model=ScriptedModel(script))
    await team.run("Pay", thread="t")
    assert (await team.run("Pay", thread="t", fork_at=0)).status == status
    assert payer.log == ["x"]


async def test_a_delegates_result_is_not_reused_for_another_caller():
    payer = Payer([])
    clerk = Agent("clerk", tools=[payer.pay]).as_tool(context="full")
    entry = Agent("a", tools=[clerk], handoffs=[Agent("b", tools=[clerk])])
    asks = [call("clerk", task="Pay"), call("pay", to="x")]
    team = Team(entry, state=Tally, model=ScriptedModel([*asks, "Paid.", "Done.", transfer("b"), *asks]))
    await team.run("Pay", thread="t")
    assert (await team.run("Pay", thread="t", fork_at=0)).status == "paused"


async def test_a_result_is_reused_however_control_came_if_no_edge_of_that_run_hid_anything():
    payer = Payer([])
    b = Agent("b", tools=[payer.pay])
    entry = Agent("a", handoffs=[b, Agent("c", handoffs=[b])])
    pays = [transfer("b"), call("pay", to="x"), "Paid."]
    team = Team(entry, state=Tally, model=ScriptedModel([*pays, transfer("c"), *pays]))
    await team.run("Pay", thread="t")
    assert (await team.run("Pay", thread="t", fork_at=0)).status == "done"
    assert payer.log == ["x"]


@pytest.mark.parametrize(
    ("route", "status"),
    [
        ([call("brief")], "done"),
        ([call("blind")], "paused"),
        ([transfer("c"), call("brief")], "paused"),
    ],
)
async def test_behind_a_restricted_edge_a_result_is_reused_only_after_the_same_edge(route, status):
    payer = Payer([])
    b = Agent("b", tools=[payer.pay])
    c = Agent("c", handoffs=[Handoff(b, name="brief", context="none")])
    edges = [Handoff(b, name="brief", context="summary"), Handoff(b, name="blind", context="none"), c]
    pays = [call("pay", to="x"), "Paid."]
    model = ScriptedModel([call("brief"), *pays, *route, *pays])
    team = Team(Agent("a", handoffs=edges), state=Tally, model=model)
    await team.run("Pay", thread="t")
    assert (await team.run("Pay", thread="t", fork_at=0)).status == status
    assert payer.log == ["x"]


async def test_a_generator_that_hands_its_work_on_is_not_repeated_unasked():
    def pay(to: str):
        yield from (to, "Paid.")

    model = ScriptedModel([call("pay", to="x"), "Paid.", call("pay", to="y")])
    team = Team(Agent("a", tools=[pay]), model=model)
    await team.run("Pay", thread="t")
    assert (await team.run("Pay", thread="t", fork_at=0)).status == "paused"


async def test_a_call_that_a_background_delegate_made_is_not_repeated_unasked():
    payer = Payer([])
    clerk = Agent("clerk", tools=[payer.pay]).as_tool(background=True)
    pay = call("pay", to="x")
    model = ScriptedModel({"a": [call("clerk", task="Pay"), "Soon.", "Done.", pay], "clerk": [pay, "Paid."]})
    async with Team(Agent("a", tools=[clerk, payer.pay]), state=Tally, model=model) as team:
        await team.run("Pay", thread="t")
        await team.threads.wait("t")
        assert (await team.run("Pay", thread="t", fork_at=0)).status == "paused"
    assert payer.log == ["x"]
