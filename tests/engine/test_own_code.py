"""Users' code that does something awkward: task groups, stray tasks, calls back into the team."""

import asyncio

import pytest
from helpers import approve_all, of_type, results_shown
from pydantic import BaseModel

from tasuki import (
    END,
    Agent,
    Answer,
    Approve,
    CallbackError,
    Command,
    Context,
    Graph,
    Guardrail,
    Human,
    LimitExceeded,
    Limits,
    RunCancelled,
    Team,
    ThreadBusy,
    Tool,
    UsageError,
    pipeline,
)
from tasuki.testing import ScriptedModel, call, transfer


class Tally(BaseModel):
    count: int = 0


class Crash(BaseException):
    pass


def send() -> str:
    return "sent"


gated = Tool(send, approval=True)


def soon(run):
    return asyncio.wait_for(run, 3)


async def test_a_task_group_that_fails_is_only_a_failed_call():
    waiting = asyncio.Event()

    async def fail():
        raise ValueError

    async def fetch() -> str:
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    async def wait() -> str:
        waiting.set()
        await asyncio.sleep(9)

    model = ScriptedModel([call("fetch"), call("wait")])
    team = Team(Agent("a", tools=[fetch, wait]), model=model)
    run = asyncio.create_task(team.run("go", thread="t"))
    await soon(waiting.wait())
    await team.threads.cancel("t")
    with pytest.raises(RunCancelled):
        await run
    assert results_shown(model, "a") == ["Error: the tool raised ExceptionGroup."]


async def test_a_pause_in_a_task_group_lets_the_other_children_finish():
    ran = []

    async def slow() -> str:
        await asyncio.sleep(0.02)
        ran.append("slow")
        return "done"

    async def both(ctx: Context) -> list:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(ctx.call(tool)) for tool in (slow, gated)]
        return [task.result() for task in tasks]

    model = ScriptedModel([call("both"), "ok"])
    team = Team(Agent("a", tools=[both]), model=model)
    paused = await team.run("go")
    result = await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert (result.status, ran, results_shown(model, "a")) == ("done", ["slow"], ['["done","sent"]'])


@pytest.mark.parametrize("ending", ["cancel", "timeout"])
async def test_a_child_in_a_task_of_its_own_stops_with_its_caller(ending):
    started, log, tasks = asyncio.Event(), [], []

    async def slow() -> str:
        started.set()
        try:
            await asyncio.sleep(9)
        finally:
            log.append("stopped")

    async def spawn(ctx: Context) -> str:
        tasks.append(asyncio.create_task(ctx.run(Agent("b", tools=[slow]), "work")))
        await asyncio.sleep(9)

    model = ScriptedModel({"a": [call("spawn"), "ok"], "b": [call("slow")]})
    team = Team(Agent("a", tools=[Tool(spawn, timeout=0.1 if ending == "timeout" else None)]), model=model)
    run = asyncio.create_task(team.run("go", thread="t"))
    await started.wait()
    if ending == "cancel":
        run.cancel()
    await asyncio.wait([run])
    assert log == ["stopped"]


async def test_recorded_calls_see_each_others_writes():
    def bump(ctx: Context) -> None:
        ctx.state.count += 1

    async def twice(ctx: Context) -> int:
        await ctx.call(bump)
        await ctx.call(bump)
        return ctx.state.count

    model = ScriptedModel([call("twice"), "ok"])
    result = await Team(Agent("a", tools=[twice]), model=model, state=Tally).run("go")
    assert (result.state.count, results_shown(model, "a")) == (2, ["2"])


@pytest.mark.parametrize("how", ["run", "call"])
async def test_a_function_that_starts_again_reads_the_state_as_it_did_before(how, tmp_path):
    paid = []

    def pay(ctx: Context, invoice: int = 0) -> None:
        paid.append(invoice)
        ctx.state.count += 1

    async def node(ctx):
        for _ in range(2):
            number = ctx.state.count
            await (ctx.call(pay, invoice=number) if how == "call" else ctx.run(payer, f"pay {number}"))
        await ctx.call(gated)
        ctx.state.count += 10

    def build():
        model = ScriptedModel([call("pay"), "paid"], repeat=True)
        return pipeline(node, state=Tally, model=model, store=tmp_path / "t.db")

    payer = Agent("payer", tools=[pay])
    result = await approve_all(build(), await build().run("go"))
    assert (len(paid), result.state.count) == (2, 12)


async def test_guardrails_that_ask_a_model_the_same_thing_at_once_get_a_child_each():
    async def verdict(request):
        await asyncio.sleep(0)
        return "fine"

    async def judged(ctx, use):
        return await ctx.run(Agent("judge"), use.tool) == "fine"

    model = ScriptedModel({"a": [[call("send"), call("send")], "ok"], "judge": [verdict] * 4})
    guardrails = [Guardrail(judged, on="tool"), Guardrail(judged, on="tool")]
    with model:
        await Team(Agent("a", tools=[send]), model=model, guardrails=guardrails).run("go")


@pytest.mark.parametrize("where", ["guardrail", "hook"])
async def test_a_child_that_a_callback_gave_up_on_is_closed(where):
    async def impatient(ctx, _):
        try:
            await asyncio.wait_for(ctx.run(Agent("judge"), "well?"), 0.01)
        except TimeoutError:
            return

    model = ScriptedModel({"a": [call("send"), "ok"], "judge": [lambda _: asyncio.sleep(9)]})
    agent = Agent("a", tools=[send], after_tool=impatient if where == "hook" else None)
    guardrails = [Guardrail(impatient, on="input")] if where == "guardrail" else []
    result = await Team(agent, model=model, guardrails=guardrails).run("go")
    assert len(of_type(result.events, "frame_opened")) == len(of_type(result.events, "frame_closed")) == 1


async def test_a_node_that_raised_needs_no_approval_for_the_next_message():
    team = pipeline(lambda ctx: int(ctx.input))
    with pytest.raises(CallbackError):
        await team.run("three", thread="t")
    assert (await team.run("3", thread="t")).output == 3


async def test_an_async_listener_can_use_the_thread_that_it_hears_of():
    async def approve(event):
        if event.type == "asked":
            await team.resume("t", {event.id: Approve()})

    team = Team(Agent("a", tools=[gated]), model=ScriptedModel([call("send"), "ok"]))
    await soon(team.run("go", thread="t", on_event=approve))
    assert (await team.threads.result("t")).output == "ok"


async def test_parallel_and_sync_tools_cannot_wait_for_their_own_thread_either():
    async def post(ctx: Context) -> None:
        await team.post(ctx.thread, "hello")

    def nested(ctx: Context) -> None:
        team.run_sync("hello", thread=ctx.thread)

    model = ScriptedModel([[call("post"), call("nested")], "ok"])
    team = Team(Agent("a", tools=[post, nested]), model=model)
    await soon(team.run("go", thread="t"))
    assert results_shown(model, "a") == ["Error: the tool raised ThreadBusy."] * 2


@pytest.mark.parametrize("error", [KeyboardInterrupt, Crash])
def test_what_is_no_exception_stops_the_run_and_blocking_calls_go_on(error):
    async def stop() -> None:
        raise error

    team = Team(Agent("a", tools=[stop]), model=ScriptedModel([call("stop"), "ok"]))
    with pytest.raises(error):
        team.run_sync("go", thread="t")
    assert team.resume_sync("t").pending[0].kind == "unknown"


async def test_an_answer_can_restore_what_a_crashed_tool_would_have_done(tmp_path):
    def book() -> None:
        raise Crash

    def build(*script):
        agents = Agent("a", tools=[book]), Agent("b")
        return Team(*agents, model=ScriptedModel(script), state=Tally, store=tmp_path / "t.db")

    with pytest.raises(Crash):
        await build(call("book")).run("go", thread="t")
    [unknown] = (await build().resume("t")).pending
    for wrong in (Command("nobody"), Command(update={"nothing": 1})):
        with pytest.raises(UsageError):
            await build().resume("t", {unknown.id: Answer(wrong)})
    result = await build("ok").resume("t", {unknown.id: Answer(Command("b", {"count": 1}, "Booked."))})
    assert (result.path, result.state.count) == (["a", "b"], 1)
    assert of_type(result.events, "tool_finished")[0].content == "Booked."


async def test_an_approval_settles_before_a_person_takes_over_from_a_delegate():
    helper = Agent("helper", handoffs=[Human("operator")])
    model = ScriptedModel([[call("helper", task="ask"), call("send")], transfer("operator")])
    team = Team(Agent("a", tools=[helper.as_tool(), gated]), model=model)
    result = await approve_all(team, await team.run("go"))
    assert (result.status, result.agent, result.pending) == ("held", "operator", [])


async def test_reaching_one_target_of_a_debt_leaves_the_others_owed():
    graph = Graph().add_node(Agent("a", handoffs=[Agent("b", handoffs=["x"])])).set_entry_point("a")
    for name in "xy":
        graph.add_node(Agent(name)).add_edge("a", name)
    team = graph.compile(model=ScriptedModel([transfer("b"), transfer("x"), "x", "y"]))
    assert (await team.run("go")).path == ["a", "b", "x", "y"]


async def test_deep_delegation_ends_at_its_limit_not_at_pythons():
    async def deeper(ctx: Context) -> Command:
        return Command(END, result=await ctx.run("a", "again"))

    team = Team(Agent("a", tools=[deeper]), model=ScriptedModel([call("deeper")], repeat=True))
    with pytest.raises(LimitExceeded, match="400 depth"):
        await team.run("go", thread="t", limits=Limits(depth=400))
    await team.run("again", thread="t")
    assert len(of_type(await team.threads.events("t"), "frame_closed")) == 400


async def test_a_child_that_its_caller_did_not_wait_for_still_finishes():
    started, tasks = asyncio.Event(), []

    async def slow() -> str:
        started.set()
        for _ in range(20):
            await asyncio.sleep(0)
        return "done"

    async def spawn(ctx: Context) -> None:
        tasks.append(asyncio.create_task(ctx.call(slow)))
        await started.wait()

    result = await pipeline(spawn).run("go")
    finished = [(event.tool, event.outcome) for event in of_type(result.events, "tool_finished")]
    assert finished == [("slow", "ok"), ("spawn", "ok")]


async def test_a_tool_can_wait_for_another_thread_that_is_busy():
    entered, leave = asyncio.Event(), asyncio.Event()

    async def hold() -> None:
        entered.set()
        await leave.wait()

    async def tell() -> None:
        asyncio.get_running_loop().call_soon(leave.set)
        await team.post("busy", "Hello.")

    model = ScriptedModel([call("hold"), call("tell"), "ok", "ok"])
    team = Team(Agent("a", tools=[hold, tell]), model=model)
    busy = asyncio.create_task(team.run("go", thread="busy"))
    await entered.wait()
    await soon(team.run("go", thread="t"))
    await busy
    assert (await team.threads.messages("busy"))[-1].content == "Hello."


async def test_instructions_cannot_wait_for_their_own_thread():
    async def instructions(ctx: Context) -> str:
        with pytest.raises(ThreadBusy):
            await team.post("t", "Hello.")
        return "Help."

    team = Team(Agent("a", instructions), model=ScriptedModel(["ok"]))
    assert (await soon(team.run("go", thread="t"))).output == "ok"


async def test_a_tool_cannot_wait_for_its_own_thread_on_another_event_loop():
    def post() -> None:
        asyncio.run(asyncio.wait_for(team.post("t", "Hello."), 3))

    model = ScriptedModel([call("post"), "ok"])
    team = Team(Agent("a", tools=[post]), model=model)
    await team.run("go", thread="t")
    assert results_shown(model, "a") == ["Error: the tool raised ThreadBusy."]


def test_a_tool_of_a_blocking_run_cannot_block_on_its_own_thread():
    def nested() -> None:
        team.run_sync("Hello.", thread="t")

    model = ScriptedModel([call("nested"), "ok"])
    team = Team(Agent("a", tools=[nested]), model=model)
    team.run_sync("go", thread="t")
    assert results_shown(model, "a") == ["Error: the tool raised ThreadBusy."]
