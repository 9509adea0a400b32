"""A store of every format so far must open and go on. If this fails, fix the code, not the fixture."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from stores.format_fixture import RECEIPT, build_desk, build_team, restore

from tasuki import Answer, Approve, Reject, StoreError, Threads
from tasuki.stores.database import key_of

FORMAT_1 = ["format-1.sqlite", "format-1.sql"]
FORMAT_2 = ["format-2.sqlite", "format-2.sql"]


@pytest.fixture(params=FORMAT_1 + FORMAT_2)
def location(request, tmp_path):
    is_postgres = request.param.endswith(".sql")
    return restore(request.param, request.getfixturevalue("postgres_url") if is_postgres else tmp_path)


async def test_a_paused_thread_resumes(location):
    script = {
        "auditor": ["Nothing to flag."],
        "billing": ["Refunded 4200 yen."],
        "reviewer": ["All is well."],
    }
    effects = []
    async with build_team(location, script, effects) as team:
        assert [info.id for info in await team.threads.list(metadata={"owner": "alice"})] == ["paused"]
        pending = {call.tool: call.id for call in (await team.threads.result("paused")).pending}
        decisions = {"refund": Approve(), "ask_amount": Answer(4200), "flag": Reject("No need.")}
        result = await team.resume("paused", {pending[tool]: decisions[tool] for tool in decisions})
        messages = await team.threads.messages("paused")
    assert (result.output, result.path) == ("All is well.", ["triage", "billing", "reviewer"])
    assert (effects, result.state.notes) == (["refund A7"], ["found A7", "refunded A7"])
    assert {"Hello", "こんにちは", "I was charged twice"} <= {message.content for message in messages}
    assert [file for message in messages for file in message.attachments] == [RECEIPT]


async def test_a_held_thread_is_handed_back(location):
    async with build_team(location, ["Back with you."], []) as team:
        assert (await team.run("Still there?", thread="held")).status == "held"
        await team.transfer("held", "triage")
        assert (await team.run("Thanks", thread="held")).output == "Back with you."
        assert "How can I help?" in [message.content for message in await team.threads.messages("held")]


@pytest.mark.parametrize("location", FORMAT_2, indirect=True)
async def test_a_job_that_waits_for_approval_runs_once_approved(location):
    effects = []
    async with build_desk(location, ["It is refunded."], effects) as team:
        (pending,) = (await team.threads.result("waiting")).pending
        assert (await team.threads.info("waiting")).deadline == pending.deadline > time.time()
        await team.resume("waiting", {pending.id: Approve()})
        assert (await team.threads.wait("waiting")).output == "It is refunded."
        assert (await team.threads.messages("waiting"))[0].attachments == (RECEIPT,)
    assert effects == ["refund B2"]


@pytest.mark.parametrize("location", FORMAT_2, indirect=True)
async def test_a_job_that_was_cut_off_is_found_and_asked_about(location):
    effects = []
    async with build_desk(location, [], effects) as team:
        assert [info.id for info in await team.threads.store.due(time.time())] == ["cut"]
        await team.wake("cut")
        (pending,) = (await team.threads.wait("cut")).pending
    assert (pending.kind, pending.tool, effects) == ("unknown", "ship", [])


@pytest.mark.parametrize("location", FORMAT_1, indirect=True)
async def test_several_processes_migrate_a_store_at_once(location, spawn):
    processes = [spawn("count_threads", location) for _ in range(4)]
    assert [await process.hear() for process in processes] == ["ready"] * 4
    for process in processes:
        process.tell()
    assert [await process.hear() for process in processes] == ["1"] * 4
    async with build_team(location, [], []) as team:
        assert [info.id for info in await team.threads.list(status="held")] == ["held"]
        assert len(await team.threads.list()) == 6


async def test_a_sqlite_store_is_not_migrated_under_an_older_run(tmp_path):
    path = restore("format-1.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE threads SET status = 'running'")
    # This is how format 1 holds a thread.
    offset = 1 << 61 | int.from_bytes(key_of("held")[:8]) >> 3
    hold = f"import fcntl; f = open('{path}-lock', 'a'); fcntl.lockf(f, fcntl.LOCK_EX, 1, {offset})"
    hold += "; print(flush=True); input()"
    threads = Threads(path)
    with subprocess.Popen([sys.executable, "-c", hold], stdin=-1, stdout=-1) as older:  # noqa: ASYNC220
        older.stdout.readline()
        with pytest.raises(StoreError, match="an older Tasuki is running"):
            await threads.list()
        older.kill()
    assert len(await threads.list()) == 2
    await threads.aclose()


async def test_a_postgres_store_is_migrated_in_its_own_schema_and_not_under_an_older_run(postgres_url):
    import psycopg

    restore("format-1.sql", postgres_url)
    threads = Threads(f"{postgres_url}?options=-csearch_path%3Dapp,public")
    with psycopg.connect(postgres_url, autocommit=True) as older:
        older.execute("CREATE SCHEMA app")
        older.execute("SELECT pg_advisory_lock(7); INSERT INTO tasuki_claims VALUES ('k', 7, 1)")
        with pytest.raises(StoreError, match="an older Tasuki is running"):
            await threads.list()
        older.execute("SELECT pg_advisory_unlock(7)")
        assert len(await threads.list()) == 2
        assert not older.execute("SELECT FROM pg_tables WHERE schemaname = 'app'").rowcount
    await threads.aclose()
