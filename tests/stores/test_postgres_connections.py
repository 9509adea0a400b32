"""PostgreSQL as hosts offer it: few connections, a pooler, other defaults and other schemas."""

import asyncio
from urllib.parse import urlsplit

import pytest
from postgres_fixtures import limited_role, pgbouncer
from stores.journals import Pen, echo_team, texts, write

from tasuki.errors import StoreError, ThreadBusy
from tasuki.stores import LogEntry, open_store

psycopg = pytest.importorskip("psycopg")

from tasuki.stores.postgres import PostgresStore  # noqa: E402

# PgBouncer sets the first of the two settings itself, and the second ends with its transaction.
SESSION_STATE = """
    SELECT name FROM pg_settings WHERE source = 'session'
        AND name NOT IN ('application_name', 'transaction_isolation')
    UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


async def run_many(location, name="", runs=60):
    async with echo_team(location) as team:
        for _ in range(2):
            threads = [f"{name}{number}" for number in range(runs)]
            results = await asyncio.gather(*(team.run(thread, thread=thread) for thread in threads))
            assert [result.output for result in results] == threads
            assert await team.threads.list(status="done", limit=1)


@pytest.mark.parametrize("connections", [1, 3])
async def test_runs_share_however_few_connections_there_are(postgres_url, connections):
    with limited_role(postgres_url, connections) as url:
        await run_many(url)


async def test_a_busy_process_gives_up_its_extra_connections_to_newcomers(postgres_url):
    with limited_role(postgres_url, 3) as url:
        busy = PostgresStore(url)
        newcomers = [PostgresStore(url), PostgresStore(url)]
        await busy.query("SELECT")

        async def keep_busy():
            while True:
                await asyncio.gather(*(busy.query("SELECT pg_sleep(0.02)") for _ in range(8)))

        working = asyncio.create_task(keep_busy())
        await asyncio.sleep(0.3)
        for number, store in enumerate(newcomers):
            await write(store, str(number), "x")
        assert not working.done()
        working.cancel()
        for store in busy, *newcomers:
            await store.aclose()


async def test_a_server_with_no_connection_free_is_explained(postgres_url, monkeypatch):
    monkeypatch.setattr("tasuki.stores.postgres.server.WAIT_FOR_SLOT", 0.1)
    with limited_role(postgres_url, 0) as url, pytest.raises(StoreError, match="no connection free"):
        await open_store(url).threads()


@pytest.mark.parametrize("defaults", ["", "default_transaction_isolation = serializable"])
async def test_a_transaction_pooler_works_and_inherits_nothing(postgres_url, defaults):
    if defaults:
        sql(postgres_url, f"ALTER DATABASE {urlsplit(postgres_url).path[1:]} SET {defaults}")
    with pgbouncer(postgres_url, "transaction", size=2) as url:
        await asyncio.gather(run_many(url, "a"), run_many(url, "b"))
        store = open_store(url)
        async with await Pen.take(store, "t") as pen:
            await pen.write("x")
            assert await store.append_log("log", [LogEntry(b"x", "t")])
            # Two open transactions reach both of the pooler's backends.
            with psycopg.connect(url) as one, psycopg.connect(url) as other:
                assert one.execute(SESSION_STATE).fetchall() == other.execute(SESSION_STATE).fetchall() == []
            await pen.claim.delete()
        await store.aclose()


async def test_claims_behind_a_pooler_exclude_others_and_end_with_their_process(postgres_url, spawn):
    with pgbouncer(postgres_url, "transaction", size=1) as url:
        holder = spawn("run_until_killed", url, "a1")
        assert await holder.hear() == "holding"
        for location in url, postgres_url:
            store = open_store(location)
            assert (await store.info("a1")).status == "running"
            with pytest.raises(ThreadBusy):
                await Pen.take(store, "a1", "reject")
        holder.kill()
        await asyncio.wait_for(write(store, "a1", "mine"), 30)
        assert await texts(store, "a1") == ["started", "mine"]
        await store.aclose()


async def test_commits_are_synced_whatever_the_default(postgres_url):
    store = PostgresStore(f"{postgres_url}?options=-csynchronous_commit%3Doff")
    assert await store.query("SHOW synchronous_commit") == [("on",)]
    await store.aclose()


async def test_a_schema_earlier_on_the_search_path_hides_nothing(postgres_url, caplog):
    store = open_store(postgres_url)
    await write(store, "t", "old")
    await store.aclose()
    sql(postgres_url, f"CREATE SCHEMA {urlsplit(postgres_url).username}; CREATE SCHEMA app")
    for url in postgres_url, f"{postgres_url}?options=-csearch_path%3Dapp,public":
        store = open_store(url)
        assert await texts(store, "t") == ["old"]
        await store.aclose()

    apart = open_store(f"{postgres_url}?options=-csearch_path%3Dapp")
    assert await apart.threads() == []
    await apart.aclose()
    assert not caplog.text
    both = open_store(f"{postgres_url}?options=-csearch_path%3Dapp,public")
    await both.threads()
    await both.aclose()
    assert "'public' on its search path holds a store too" in caplog.text


async def test_libpqs_variables_give_the_address_and_outrank_our_defaults(
    postgres_url, monkeypatch, tmp_path
):
    target = urlsplit(postgres_url)
    (tmp_path / "services").write_text("[app]\nkeepalives_idle=77\n")
    variables = {
        "PGHOST": target.hostname,
        "PGPORT": target.port,
        "PGUSER": target.username,
        "PGPASSWORD": target.password,
        "PGDATABASE": target.path[1:],
        "PGAPPNAME": "mine",
        "PGCONNECT_TIMEOUT": 33,
        "PGSERVICEFILE": tmp_path / "services",
        "PGSERVICE": "app",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    store = open_store("postgresql://")
    assert repr(store) == f"PostgresStore('postgresql://{target.hostname}:{target.port}{target.path}')"
    with store.server.connect() as connection:
        used = connection.info.get_parameters()
    assert (used["connect_timeout"], used["keepalives_idle"], used["application_name"]) == (
        "33",
        "77",
        "mine",
    )
    assert used["keepalives_count"] == "2"
