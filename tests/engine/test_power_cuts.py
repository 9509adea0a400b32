"""What must survive a power cut is synced to disk in time, and nothing else pays for a sync."""

import pytest

from tasuki import START, Agent, Approve, Deadline, Graph, Handoff, Human, Team, tool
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
