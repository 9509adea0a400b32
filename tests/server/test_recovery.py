"""A server resumes the runs of processes that died."""

import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from server import crashing_team
from server.crashing_team import build_team
from server.kit import client_for

from tasuki import Agent, Team, create_app
from tasuki.server import HTTPError, LocalTurns, Turn, recovery
from tasuki.stores import MemoryStore
from tasuki.testing import ScriptedModel


@pytest.fixture(autouse=True)
def quick_scans(monkeypatch):
    monkeypatch.setattr(recovery, "SCAN_SECONDS", 0.01)


@pytest.fixture
def store(tmp_path):
    return str(tmp_path / "t.db")


async def crash(store, thread, message, at):
    command = [sys.executable, crashing_team.__file__, store, thread, message, at]
    assert (await asyncio.to_thread(subprocess.run, command)).returncode == 9


def steps(store):
    return Path(f"{store}.ledger").read_text().split()


def serving(team, **options):
    app = create_app(team, **options)
    return app.router.lifespan_context(app)


async def until_status(team, thread, status):
    async with asyncio.timeout(30):
        while (await team.threads.info(thread)).status != status:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def until_logged(caplog, text):
    async with asyncio.timeout(30):
        while text not in caplog.text:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_a_crash_is_reported_and_then_resumed_once_among_several_servers(store):
    await crash(store, "t", "pay", at="answer")
    team = build_team(store)
    client = client_for(create_app(team))
    assert (await team.threads.result("t")).status == "crashed"
    assert (await client.get("/threads/t")).json()["status"] == "crashed"
    assert [found["id"] for found in (await client.get("/threads?status=crashed")).json()] == ["t"]

    given = []
    async with AsyncExitStack() as servers:
        for _ in range(4):
            await servers.enter_async_context(
                serving(build_team(store), deps=lambda *both: given.append(both))
            )
        await until_status(team, "t", "done")
    assert steps(store) == ["pay", "answer", "answer"]
    assert given == [("ann", {"owner": "ann", "plan": "gold"})]


async def test_a_peer_that_dies_in_a_tool_leaves_a_question(store):
    team = build_team(store)
    async with serving(team):
        await crash(store, "t", "pay", at="pay")
        await until_status(team, "t", "paused")
    assert [pending.kind for pending in (await team.threads.result("t")).pending] == ["unknown"]
    assert steps(store) == ["pay"]


async def test_forks_imports_and_other_teams_runs_are_left_alone(store):
    await crash(store, "t", "pay", at="answer")
    team = build_team(store)
    await team.threads.fork("t", 1, into="fork")
    await team.threads.import_(await team.threads.export("fork"), into="import")
    async with serving(build_team(store, entry="stranger")), serving(team, resume_crashed=False):
        await asyncio.sleep(0.1)
    assert len(await team.threads.list(status="crashed")) == 3
    async with serving(team):
        await until_status(team, "t", "done")
    assert {info.id for info in await team.threads.list(status="crashed")} == {"fork", "import"}
    assert steps(store).count("pay") == 1


@pytest.mark.parametrize("dies_in", ["tool", "deps"])
async def test_a_run_that_kills_every_server_is_given_up(store, dies_in, caplog):
    serve = f"""
import asyncio, os, sys
from server.crashing_team import build_team
from tasuki import create_app
team = build_team(sys.argv[1], lambda _: os._exit(9))
app = create_app(team, deps=lambda *_: {dies_in == "deps"} and os._exit(9))
async def main():
    async with app.router.lifespan_context(app):
        await asyncio.sleep(60)
asyncio.run(main())
"""
    await crash(store, "t", "look", at="look")
    for _ in range(recovery.MOST_ATTEMPTS):
        command = [sys.executable, "-c", serve, store]
        server = await asyncio.to_thread(subprocess.run, command, cwd=Path(__file__).parents[1], stderr=-1)
        assert server.returncode == 9, server.stderr
    team = build_team(store)
    async with serving(team):
        await until_logged(caplog, "in vain")
    assert (await team.threads.info("t")).status == "crashed"
    assert (await team.resume("t")).output == "Done."


async def abandon_runs(store, threads):
    """Leave runs as a dead process would: each stops at its model call, and can write no more."""
    claims = []
    claim = store.claim

    async def record_claim(*arguments):
        claims.append(await claim(*arguments))
        return claims[-1]

    async def die(_):
        await claims[-1].release()
        return "Lost."

    store.claim = record_claim
    team = Team(Agent("a"), model=ScriptedModel([die], repeat=True), store=store)
    for thread in threads:
        await asyncio.gather(team.run("Hi", thread=thread, metadata={"owner": "ann"}), return_exceptions=True)
    del store.claim


async def test_more_crashed_runs_than_the_limit_all_finish():
    store = MemoryStore()
    threads = [str(number) for number in range(12)]
    await abandon_runs(store, threads)
    team = Team(Agent("a"), model=ScriptedModel(["Done."] * 12), store=store)
    async with serving(team, max_runs_per_owner=2):
        for thread in threads:
            await until_status(team, thread, "done")


async def test_a_late_recovery_neither_interrupts_nor_repeats_a_newer_run():
    store = MemoryStore()
    await abandon_runs(store, ["t"])
    thinking = asyncio.Event()

    async def fail(_):
        thinking.set()
        await asyncio.sleep(0.05)
        raise ValueError("down")

    team = Team(Agent("a"), model=ScriptedModel([fail]), store=store, on_busy="interrupt")
    newer = asyncio.gather(team.run("Again", thread="t"), return_exceptions=True)
    await thinking.wait()
    with pytest.raises(HTTPError, match="already gone on"):
        await anext(await LocalTurns(team).submit(Turn(thread="t", request_id="r", if_crashed=True)))
    await newer
    assert (await team.threads.info("t")).status == "failed"
