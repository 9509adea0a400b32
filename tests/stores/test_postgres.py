import asyncio
import signal
import traceback
from urllib.parse import urlsplit

import pytest
from stores.journals import Pen, texts, write

from tasuki.errors import StoreError, TasukiError
from tasuki.stores import open_store

psycopg = pytest.importorskip("psycopg")

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'tasuki'"


@pytest.fixture
def location(postgres_url):
    return postgres_url


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(statement).fetchall()


async def test_a_frozen_holder_loses_its_thread_and_cannot_write(store, location, spawn):
    holder = spawn("hold", location, "t")
    assert await holder.hear() == "holding"
    holder.popen.send_signal(signal.SIGSTOP)
    await asyncio.wait_for(Pen.take(store, "t"), 30)
    holder.popen.send_signal(signal.SIGCONT)
    holder.tell()
    assert await holder.hear() == "refused"
    await holder.finish()
    assert await texts(store, "t") == ["held"]
    assert await open_store(location).interrupt("t"), "the loser's release freed the winner's claim"


async def test_a_holder_whose_loop_is_blocked_outlasts_its_lease(location):
    import time

    from tasuki.stores.postgres import PostgresStore

    store = PostgresStore(location, lease=1)
    async with await Pen.take(store, "t") as pen:
        time.sleep(1.5)  # noqa: ASYNC251
        await pen.write("still mine")
    assert await texts(store, "t") == ["still mine"]


async def test_a_holder_whose_connections_dropped_cannot_write(store, location):
    async with await Pen.take(store, "t") as pen:
        await pen.write("one")
        sql(location, f"SELECT pg_terminate_backend(pid, 5000) {OTHERS}")
        for attempt in pen.write("two"), pen.claim.delete():
            with pytest.raises(StoreError, match="no longer holds"):
                await attempt
    await write(store, "t", "three")
    assert await texts(store, "t") == ["one", "three"]


async def test_the_store_recovers_from_a_crash_of_the_server(postgres_cluster):
    store = open_store(postgres_cluster.url)
    pen, other = await Pen.take(store, "t"), await Pen.take(store, "other")
    await pen.write("one", durable=True)
    await pen.write("two")
    postgres_cluster.halt()
    for attempt in other.write("x"), store.read("t"), Pen.take(store, "new"):
        with pytest.raises(StoreError, match="cannot be reached"):
            await attempt
    await other.claim.release()
    postgres_cluster.start()
    with pytest.raises(StoreError, match="no longer holds"):
        await pen.write("late")
    await pen.claim.release()
    await write(store, "t", "three")
    assert await texts(store, "t") == ["one", "two", "three"]
    await store.aclose()


async def test_connections_do_not_grow_with_claims_and_claims_leave_no_rows(store, location):
    await asyncio.gather(*(write(store, str(n), "x") for n in range(200)))
    assert 1 <= len(sql(location, f"SELECT pid {OTHERS}")) <= 5
    assert sql(location, "SELECT * FROM tasuki_claims") == []


async def test_a_newer_format_is_refused(store, location):
    await write(store, "t", "x")
    await store.aclose()
    sql(location, "UPDATE tasuki_format SET version = 99 RETURNING version")
    with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
        await write(store, "t", "y")
    assert sql(location, "SELECT length FROM tasuki_threads") == [(1,)]


@pytest.mark.parametrize(
    "shape",
    [
        "postgresql://nobody:hunter2@{server}/x",
        "postgresql://nobody@{server}/x?password=hunter2",
        "postgresql://nobody:hunter2@{server}/x?no_such=1",
        "postgresql://nobody:x@hunter2@{server}/x",
        "postgresql://nobody:hunter2/hunter2@{server}/x",
        "postgresql://nobody:hunter2%zz@{server}/x",
        "postgresql+psycopg://nobody:hunter2@{server}/x",
    ],
)
async def test_a_password_is_never_shown(location, shape):
    url, shown = shape.format(server=urlsplit(location).netloc.rpartition("@")[2]), []

    async def use():
        store = open_store(url)
        shown.append(repr(store))
        await store.threads()

    with pytest.raises(TasukiError) as caught:
        await use()
    assert "hunter2" not in "".join(shown + traceback.format_exception(caught.value))
    assert caught.value.__context__ is None
