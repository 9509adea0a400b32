"""What must survive a power cut is synced to disk in time, and nothing else pays for a sync."""

import asyncio
import itertools

import pytest
from helpers import of_type, results_shown

from tasuki import START, Agent, Approve, Context, Deadline, Graph, Handoff, Human, Team, tool
from tasuki.stores import MemoryStore
from tasuki.testing import ScriptedModel, call, transfer


class Disk(MemoryStore):
    """Notes the events that a power cut would leave: those up to the last durable write."""

    def __init__(self):
        super().__init__()
        self.written = []
        self.synced = []
        self.syncs = 0

    async def claim(self, thread, on_busy, on_interrupt):
        claim = await super().claim(thread, on_busy, on_interrupt)
        append = claim.append

        async def noted(events, info, *, durable):
            await append(events, info, durable=durable)
            self.written += events
            if durable:
                self.synced = [
                    getattr(event, "event", event) for event in self.written
                ]  # a job's are wrapped
                self.syncs += 1

        claim.append = noted
        return claim

    def has(self, kind):
        return any(event.type == kind for event in self.synced)


def as_tool(effect, model):
    return Agent("a", tools=[tool(effect)], model=model([call("effect"), "Done."]))


def as_delegates_tool(effect, model):
    inner = Agent("b", tools=[tool(effect)], model=model([call("effect"), "Done."]))
    return Agent("a", tools=[inner.as_tool()], model=model([call("b", task="Go."), "Done."]))


def as_hook(effect, model):
    edge = Handoff(Agent("b", model=model(["Done."])), on_handoff=lambda ctx: effect())
    return Agent("a", handoffs=[edge], model=model([transfer("b")]))


def as_job(effect, model):
    return Agent("a", tools=[tool(effect, background=True)], model=model([call("effect"), "Soon.", "Done."]))


@pytest.mark.parametrize("build", [as_tool, as_delegates_tool, as_hook, as_job])
async def test_an_effect_starts_only_once_its_start_is_synced_and_then_so_is_its_result(build):
    disk = Disk()
    synced_at_start = []

    def effect() -> str:
        synced_at_start.extend(disk.synced)
        return "Paid."

    team = Team(build(effect, ScriptedModel), store=disk)
    await team.run("Go.", thread="t")
    await team.threads.wait("t")

    (started,) = [e for e in synced_at_start if e.type == "tool_started" and not e.delegation]
    assert started.call_id in [event.call_id for event in disk.synced if event.type == "tool_finished"]


async def test_a_result_is_synced_before_the_model_is_told():
    disk = Disk()
    model = ScriptedModel([call("pay"), lambda request: str(disk.has("tool_finished"))])
    team = Team(Agent("a", tools=[tool(lambda: "Paid.", name="pay")]), model=model, store=disk)
    assert (await team.run("Go.", thread="t")).output == "True"


async def test_a_graph_function_starts_only_once_its_start_is_synced():
    disk = Disk()
    graph = Graph().add_node("pay", lambda ctx: str(disk.has("tool_started"))).add_edge(START, "pay")
    assert (await graph.compile(store=disk).run("Go.", thread="t")).output == "True"


async def test_handoffs_and_idempotent_tools_cost_no_sync():
    disk = Disk()
    billing = Agent("b", tools=[tool(lambda: "Found.", name="find", idempotent=True)])
    model = ScriptedModel([transfer("b"), call("find"), "Done."])
    await Team(Agent("a", handoffs=[billing]), model=model, store=disk).run("Go.", thread="t")
    assert disk.written[-1].type == "run_ended"
    assert disk.syncs == 0


async def test_a_pause_is_synced_and_so_is_the_approval_before_its_call_runs():
    disk = Disk()
    pay = tool(lambda: str(disk.has("decided")), name="pay", approval=True)
    model = ScriptedModel([call("pay"), lambda request: request.messages[-1].content])
    team = Team(Agent("a", tools=[pay]), model=model, store=disk)

    paused = await team.run("Go.", thread="t")
    assert disk.synced == disk.written
    assert (await team.resume("t", {paused.pending[0].id: Approve()})).output == "True"


async def test_a_persons_takeover_is_synced():
    disk = Disk()
    operator = Human("operator", deadline=Deadline(600, "a"))
    async with Team(Agent("a", handoffs=[operator]), model=ScriptedModel(["Hello."]), store=disk) as team:
        await team.run("Hi.", thread="t")
        await team.transfer("t", operator)
        assert disk.synced == disk.written


async def test_a_tool_costs_two_syncs_and_later_steps_none():
    disk = Disk()
    model = ScriptedModel([call("pay"), transfer("b"), "Done."])
    agent = Agent("a", tools=[tool(lambda: "Paid.", name="pay")], handoffs=[Agent("b")])
    await Team(agent, model=model, store=disk).run("Go.", thread="t")
    assert disk.syncs == 2


async def test_a_result_is_synced_while_the_call_beside_it_is_still_at_work():
    disk = Disk()
    paid = asyncio.Event()

    async def pay() -> str:
        paid.set()
        return "Paid."

    @tool(idempotent=True)
    async def watch() -> bool:
        await paid.wait()
        for _ in range(20):
            await asyncio.sleep(0)
        return disk.has("tool_finished")

    model = ScriptedModel([[call("pay"), call("watch")], "Done."])
    await Team(Agent("a", tools=[pay, watch]), model=model, store=disk).run("Go.", thread="t")
    assert results_shown(model, "a") == ["Paid.", "true"]


class SlowDisk(Disk):
    """Takes longer over a durable write, and notes how many writes it had at once."""

    def __init__(self):
        super().__init__()
        self.writing = 0
        self.most_at_once = 0

    async def claim(self, thread, on_busy, on_interrupt):
        claim = await super().claim(thread, on_busy, on_interrupt)
        append = claim.append

        async def slowly(events, info, *, durable):
            self.writing += 1
            self.most_at_once = max(self.most_at_once, self.writing)
            for _ in range(10 if durable else 3):
                await asyncio.sleep(0)
            await append(events, info, durable=durable)
            self.writing -= 1

        claim.append = slowly
        return claim


@pytest.mark.parametrize("order", list(itertools.permutations(["find", "pay", "look"])), ids="-".join)
async def test_calls_that_share_a_write_keep_its_order_and_its_sync(order):
    disk = SlowDisk()
    unsynced = []

    async def pay(ctx: Context) -> str:
        if ctx.call_id not in [event.call_id for event in of_type(disk.synced, "tool_started")]:
            unsynced.append(ctx.call_id)
        return "Paid."

    async def find() -> str:
        return "Found."

    tools = [pay, tool(find, idempotent=True), tool(find, name="look", idempotent=True)]
    model = ScriptedModel([[call(name) for name in order], "Done."])
    result = await Team(Agent("a", tools=tools), model=model, store=disk).run("Go.", thread="t")
    assert (unsynced, disk.most_at_once) == ([], 1)
    assert "pay" in [event.tool for event in of_type(disk.synced, "tool_finished")]
    assert disk.written == result.events


async def test_a_result_is_synced_though_an_idempotent_one_is_saved_in_the_same_write():
    disk = SlowDisk()
    started = asyncio.Barrier(3)

    async def work() -> str:
        await started.wait()
        return "Done."

    tools = [tool(work, name="pay"), tool(work, name="find", idempotent=True)]
    for order in itertools.permutations(["find", "pay", "find"]):
        model = ScriptedModel([[call(name) for name in order], "Done."])
        await Team(Agent("a", tools=tools), model=model, store=disk).run("Go.", thread="t")
        paid = [event for event in of_type(disk.written, "tool_finished") if event.tool == "pay"]
        assert paid[-1] in disk.synced
