"""The stores' promises, as a team's user meets them."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from server.kit import all_events, client_for, send
from stores.journals import echo_team

from tasuki import Agent, Answer, Handoff, StoreError, Team, create_app
from tasuki.stores import MemoryStore, Store, ThreadInfo
from tasuki.testing import ScriptedModel, call, transfer

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
shared_stores = pytest.mark.parametrize("location", ["sqlite", "postgres"], indirect=True)


@shared_stores
def test_random_kills_repeat_and_lose_nothing(location):
    script = Path(__file__).parents[2] / "scripts" / "kill_test.py"
    command = [sys.executable, script, "--kills", "12", "--seed", "1", "--store", location]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.endswith(" 0 faults.\n")


@shared_stores
async def test_four_processes_on_one_thread_lose_and_interleave_nothing(location, spawn):
    senders = [spawn("send", location, "t", name) for name in "abcd"]
    assert [await sender.hear() for sender in senders] == ["ready"] * 4
    for sender in senders:
        sender.tell()
    for sender in senders:
        await sender.finish()
    async with echo_team(location) as team:
        messages = await team.threads.messages("t")
    sent = [message.content for message in messages[::4]]
    assert [message.content for message in messages] == [
        part for text in sent for part in (text, "", text, text)
    ]
    assert sorted(sent, key=lambda text: text[0]) == [f"{name} {n}" for name in "abcd" for n in range(10)]


@shared_stores
async def test_a_thousand_runs_at_once_keep_their_own_threads(location):
    async with echo_team(location) as team:
        results = await asyncio.gather(*(team.run(str(n), thread=str(n)) for n in range(1000)))
        assert [result.output for result in results] == [str(n) for n in range(1000)]
        assert len(await team.threads.list(status="done", limit=2000)) == 1000


@pytest.mark.parametrize("fills_during", ["model call", "tool", "answer"])
async def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room(tmp_path, fills_during):
    import resource

    room, charges, filled = resource.getrlimit(resource.RLIMIT_FSIZE), [], []

    def reach(step):
        if step == fills_during and not filled:
            filled.append(step)
            resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(tmp_path / "t.db-wal"), room[1]))

    def charge() -> str:
        """Charge the card."""
        charges.append(1)
        reach("tool")
        return "charged"

    def reply(request):
        has_charged = request.messages[-1].role == "tool"
        reach("answer" if has_charged else "model call")
        return "Paid." if has_charged else call("charge")

    model = ScriptedModel([reply], repeat=True)
    async with Team(Agent("till", tools=[charge]), model=model, store=tmp_path / "t.db") as team:
        try:
            with pytest.raises(StoreError, match=r"full.*Make room, then resume"):
                await team.run("Pay", thread="t")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, room)
        assert len(charges) == (fills_during != "model call")
        result = await team.resume("t")
        if fills_during == "tool":
            assert [pending.kind for pending in result.pending] == ["unknown"]
            result = await team.resume("t", {result.pending[0].id: Answer("charged")})
        assert (result.output, charges) == ("Paid.", [1])


async def test_a_run_that_lost_its_claim_starts_no_tool(postgres_cluster):
    charges = []

    def charge() -> str:
        """Charge the card."""
        charges.append(1)
        return "charged"

    def reply_during_a_crash(_):
        postgres_cluster.restart()
        return call("charge")

    model = ScriptedModel([reply_during_a_crash, call("charge"), "Paid."])
    async with Team(Agent("till", tools=[charge]), model=model, store=postgres_cluster.url) as team:
        with pytest.raises(StoreError, match="no longer holds"):
            await team.run("Pay", thread="t")
        assert charges == []
        assert ((await team.resume("t")).output, charges) == ("Paid.", [1])


async def test_a_handoff_goes_ahead_once_its_interrupted_hook_is_answered():
    hooks = []
    triage = Agent("triage", handoffs=[Handoff(Agent("billing"), on_handoff=lambda _: hooks.append(1))])
    model = ScriptedModel({"triage": [transfer("billing")], "billing": ["Hello."]})
    team = Team(triage, model=model)
    events = (await team.run("Hi", thread="t")).events
    cut = await team.threads.fork("t", next(event.seq for event in events if event.type == "tool_started"))
    team = team.override(model=ScriptedModel({"billing": ["Hello."]}))
    (unknown,) = (await team.resume(cut)).pending
    result = await team.resume(cut, {unknown.id: Answer("It ran.")})
    assert (result.path, hooks) == (["triage", "billing"], [1])


class MinimalStore(Store):
    """Has only the methods, and the fields of `ThreadInfo`, that Tasuki 0.1 asked for."""

    def __init__(self):
        self.inner = MemoryStore()

    async def claim(self, thread, on_busy, on_interrupt):
        return await self.inner.claim(thread, on_busy, on_interrupt)

    async def interrupt(self, thread):
        return await self.inner.interrupt(thread)

    async def read(self, thread, after=0):
        return await self.inner.read(thread, after)

    async def info(self, thread):
        found = await self.inner.info(thread)
        return found and ThreadInfo(*msgspec.structs.astuple(found)[:8])

    async def threads(self, *, status=None, metadata=None, before=None, limit=None):
        return await self.inner.threads(status=status, metadata=metadata, before=before, limit=limit)

    async def aclose(self):
        pass


async def test_a_store_with_only_the_required_methods_serves_a_team():
    app = create_app(echo_team(MinimalStore()))
    client = client_for(app)
    async with app.router.lifespan_context(app):
        for text in "abc":
            await send(client, text)
        assert (await all_events(await client.get("/threads/t/events")))[-1]["output"] == "c"
        page = (await client.get("/threads/t/messages?limit=3")).json()
    assert [message["text"] for message in page] == ["b", "c", "c"]
