"""Stops, outages and restarts at awkward moments."""

import asyncio
import contextlib
import dataclasses

import pytest
from helpers import approve_all, assert_every_call_has_one_result, of_type, results_shown, seen

from tasuki import (
    Agent,
    Context,
    Guardrail,
    GuardrailTripped,
    Human,
    LimitExceeded,
    Limits,
    ModelBehaviorError,
    RateLimitError,
    Reject,
    RunCancelled,
    StateError,
    Team,
    TeamError,
    Tool,
    UsageError,
    pipeline,
    supervisor,
    swarm,
    tool,
)
from tasuki.testing import ScriptedModel, StrictProvider, call, transfer


@pytest.fixture
def ran():
    return []


@pytest.fixture
def work(ran):
    def work(item: str = "") -> str:
        ran.append(item)
        return f"did {item}"

    return work


async def test_a_cancel_holds_even_if_a_tool_swallows_it(work, ran):
    started = asyncio.Event()

    async def stubborn() -> str:
        started.set()
        try:
            await asyncio.sleep(9)
        except asyncio.CancelledError:
            return "tidied up"

    team = Team(
        Agent("a", tools=[stubborn, work]), model=ScriptedModel([call("stubborn"), call("work"), "ok"])
    )
    run = asyncio.create_task(team.run("go", thread="t"))
    await started.wait()
    await team.threads.cancel("t")
    with pytest.raises(RunCancelled):
        await run
    assert ran == []


async def test_a_message_that_is_refused_interrupts_nothing():
    async def reply(request):
        with pytest.raises(UsageError):
            await asyncio.create_task(team.run(" ", thread="t"))
        return "ok"

    team = Team(Agent("a"), model=ScriptedModel([reply]), on_busy="interrupt")
    assert (await team.run("go", thread="t")).output == "ok"


async def test_an_agent_is_told_when_a_new_message_overtook_its_transfer():
    model = ScriptedModel([transfer("b"), "ok"])
    team = swarm(Agent("a"), Agent("b"), model=model)
    with pytest.raises(LimitExceeded):
        await team.run("go", thread="t", limits=Limits(hops=0))
    await team.run("again", thread="t")
    assert "The handoff to b did not happen" in seen(model, "a")


async def test_a_persons_transfer_does_not_let_blocked_input_in():
    team = pipeline(lambda ctx: ctx.input, guardrails=[Guardrail(lambda text: False, on="input")])
    with pytest.raises(GuardrailTripped):
        await team.run("forbidden", thread="t")
    await team.transfer("t", team.entry)
    assert (await team.resume("t")).output == ""


def test_a_timeout_that_is_no_number_fails_when_the_tool_is_built(work):
    with pytest.raises(TeamError, match="seconds"):
        Tool(work, timeout="5")


async def test_a_rate_limit_after_a_handoff_repeats_that_call_alone(work, ran):
    with StrictProvider([[call("work"), transfer("b")], RateLimitError("slow down"), "ok"]) as provider:
        async with Team(Agent("a", tools=[work], handoffs=[Agent("b")]), model=provider.model()) as team:
            assert (await team.run("go")).output == "ok"
        assert (len(provider.sent("a")), len(provider.sent("b")), len(ran)) == (1, 2, 1)


async def test_outages_after_a_handoff_always_come_back_to_its_target(tmp_path):
    def build(*script):
        return swarm(Agent("a"), Agent("b"), model=ScriptedModel(script), store=tmp_path / "t.db")

    with pytest.raises(RateLimitError):
        await build(transfer("b"), RateLimitError("down")).run("go", thread="t")
    with pytest.raises(RateLimitError):
        await build(RateLimitError("down")).resume("t")
    result = await build("Which date?").resume("t")
    assert (result.path, len(of_type(result.events, "handoff"))) == (["a", "b"], 1)
    assert (await build("Booked.").run("Tuesday", thread="t")).path == ["b"]


@pytest.mark.parametrize("approval", [False, True])
async def test_a_pause_changes_neither_the_ending_nor_earlier_work(work, ran, approval):
    member = Agent("member", tools=[Tool(work, name="deploy", approval=approval)])
    lead = Agent("lead", tools=[work, member.as_tool(final=True)])
    script = [
        call("work", item="research"),
        call("member", task="ship"),
        call("deploy", item="it"),
        "Shipped.",
    ]
    with ScriptedModel(script) as model:
        team = Team(lead, model=model)
        result = await approve_all(team, await team.run("go"))
    assert (result.output, result.path, ran) == ("Shipped.", ["lead"], ["research", "it"])
    assert_every_call_has_one_result(result.events)


async def test_a_worker_is_shown_no_call_that_it_cannot_make_and_is_corrected_if_it_invents_one():
    with ScriptedModel([transfer("worker"), call("transfer_back_to_lead"), "Done.", "All done."]) as model:
        assert (await supervisor(Agent("lead"), Agent("worker"), model=model).run("go")).output == "All done."
    assert not any(message.tool_calls for message in model.shown("worker", 0).messages)
    assert "no tool named 'transfer_back_to_lead'" in results_shown(model, "worker")[0]


async def test_order_does_not_depend_on_the_clock(tmp_path, monkeypatch):
    ticks = iter(range(10**6, 0, -1))
    monkeypatch.setattr("tasuki.engine.cursor.time", lambda: float(next(ticks)))
    teams = [
        Team(Agent("a"), model=ScriptedModel([name], repeat=True), store=tmp_path / "t.db") for name in "xy"
    ]
    for turn in range(3):
        await teams[turn % 2].run(str(turn), thread="t")
    assert "".join(message.content for message in await teams[1].threads.messages("t")) == "0x1y2x"


async def test_stored_state_outlives_its_class_or_names_the_field_that_no_longer_fits(tmp_path):
    def build(name, kind):
        def count(ctx: Context) -> None:
            ctx.state.total += 1

        state = dataclasses.make_dataclass(name, [("total", kind, 0)])
        return pipeline(count, state=state, store=tmp_path / "t.db")

    await build("Old", int).run("go", thread="t")
    assert (await build("Renamed", int).run("go", thread="t")).state.total == 2
    with pytest.raises(StateError, match="total"):
        await build("Changed", list).run("go", thread="t")


async def test_a_held_thread_that_was_cut_off_after_a_message_is_held_again():
    team = Team(Agent("a", handoffs=[Human("boss")]), model=ScriptedModel([transfer("boss")]))
    await team.run("one", thread="t")
    second = await team.run("two", thread="t")
    assert (await team.resume(await team.threads.fork("t", second.events[0].seq))).status == "held"


async def test_giving_up_on_a_typed_answer_says_what_was_wrong_with_it():
    team = Team(Agent("a", output=int), model=ScriptedModel(["many"], repeat=True))
    with pytest.raises(ModelBehaviorError, match="valid integer") as caught:
        await team.run("go")
    assert str(caught.value).count("valid integer") == 1


async def test_declining_to_repeat_a_crashed_call_closes_what_it_had_started():
    @tool(approval=True)
    def send() -> str:
        return "sent"

    def charge() -> str:
        return "charged"

    async def checkout(ctx: Context) -> None:
        await asyncio.gather(ctx.run(Agent("mailer", tools=[send]), "Mail."), ctx.call(charge))

    script = {"a": [call("checkout"), call("charge")], "mailer": [call("send")]}
    team = Team(Agent("a", tools=[checkout, charge]), model=ScriptedModel(script))
    events = (await team.run("go", thread="t")).events
    crashed = await team.threads.fork("t", of_type(events, "tool_started")[-1].seq)
    [unknown] = [p for p in (await team.resume(crashed)).pending if p.kind == "unknown"]
    result = await team.resume(crashed, {unknown.id: Reject()})
    assert [(p.kind, p.tool) for p in result.pending] == [("approval", "charge")]


async def test_a_tool_that_swallows_a_cancel_can_start_no_other_call(work, ran):
    started = asyncio.Event()

    async def stubborn(ctx: Context) -> str:
        started.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        return await ctx.call(work)

    team = Team(Agent("a", tools=[stubborn]), model=ScriptedModel([call("stubborn"), "ok"]))
    run = asyncio.create_task(team.run("go", thread="t"))
    await started.wait()
    await team.threads.cancel("t")
    with pytest.raises(RunCancelled):
        await run
    assert ran == []
