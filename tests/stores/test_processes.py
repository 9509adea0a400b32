"""What every store that processes can share does among real ones."""

import asyncio
import gc
import os
import threading

import pytest
from stores.journals import Pen, info_of, texts, write

from tasuki.errors import StoreError, ThreadBusy
from tasuki.events import RunEnded
from tasuki.stores import open_store

pytestmark = pytest.mark.parametrize("location", ["sqlite", "postgres"], indirect=True)


async def test_a_thread_held_elsewhere_is_busy_but_readable(store, location, spawn):
    holder = spawn("hold", location, "t")
    assert await holder.hear() == "holding"
    with pytest.raises(ThreadBusy):
        await Pen.take(store, "t", "reject")
    waiter = asyncio.create_task(write(store, "t", "mine"))
    await write(store, "other", "is not held up")
    assert await texts(store, "t") == ["held"]
    holder.tell()
    await waiter
    assert await texts(store, "t") == ["held", "again", "mine"]
    await holder.finish()


async def test_a_killed_holder_keeps_its_writes_and_frees_the_thread(store, location, spawn):
    holder = spawn("hold", location, "t")
    assert await holder.hear() == "holding"
    holder.kill()
    async with await Pen.take(store, "t", "reject") as pen:
        await pen.write("mine")
    assert await texts(store, "t") == ["held", "mine"]


async def test_the_runs_of_a_killed_process_are_listed_as_crashed(store, location, spawn):
    async def listed(**filters):
        return " ".join(info.id for info in await store.threads(**filters))

    doomed = spawn("run_until_killed", location, "a1", "b2")
    survivor = spawn("run_until_killed", location, "a3", "a4", "a5")
    assert await doomed.hear() == await survivor.hear() == "holding"
    assert await listed(status="crashed") == ""
    doomed.kill()
    async with asyncio.timeout(20):
        while (await store.info("a1")).status != "crashed":  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    assert await listed(status="crashed") == "b2 a1"
    assert await listed(status="crashed", metadata={"owner": "a"}, limit=1) == "a1"
    assert await listed(status="running") == "a5 a4 a3"


async def test_looking_at_runs_neither_disturbs_them_nor_takes_one_that_ends_for_crashed(
    store, location, spawn
):
    writer = spawn("run_and_end", location, "t")
    finishing = asyncio.create_task(writer.finish())
    seen = set()
    while not finishing.done():
        seen |= {info.status for info in await store.threads()}
    await finishing
    assert "crashed" not in seen


async def test_a_holder_elsewhere_is_interrupted(store, location, spawn):
    holder = spawn("hold_until_asked", location, "t")
    assert await holder.hear() == "holding"
    assert not await store.interrupt("other")
    assert await store.interrupt("t")
    await holder.finish()
    assert not await store.interrupt("t")


async def test_an_interrupting_claim_stops_a_holder_elsewhere_and_nobody_later(store, location, spawn):
    holder = spawn("hold_until_asked", location, "t")
    assert await holder.hear() == "holding"
    asked = asyncio.Event()
    async with await Pen.take(store, "t", "interrupt", asked.set):
        assert await texts(store, "t") == ["stopped"]
        await asyncio.sleep(0.3)
    assert not asked.is_set()
    await holder.finish()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
async def test_a_forked_child_inherits_the_store_but_not_the_claim(store, location, spawn):
    holder = spawn("fork", location, "t")
    assert await holder.hear() == "refused"
    with pytest.raises(ThreadBusy):
        await Pen.take(store, "t", "reject")
    await store.aclose()
    holder.tell()
    assert await holder.hear() == "done"
    await holder.finish()
    assert await texts(store, "t") == ["parent", "parent again", "child"]


async def test_two_stores_on_one_location_exclude_each_other(store, location):
    twin, asked = open_store(location), asyncio.Event()
    async with await Pen.take(store, "t", on_interrupt=asked.set) as pen:
        await write(twin, "other", "x")
        await twin.aclose()
        with pytest.raises(ThreadBusy):
            await Pen.take(twin, "t", "reject")
        assert await twin.interrupt("t")
        await asked.wait()
        await pen.write("one")
    await write(twin, "t", "two")
    assert await texts(store, "t") == ["one", "two"]
    await twin.aclose()


async def test_a_store_that_is_dropped_ends_its_threads(location):
    before = set(threading.enumerate())
    await write(open_store(location), "t", "x")
    started = set(threading.enumerate()) - before
    assert started
    async with asyncio.timeout(20):
        while any(thread.is_alive() for thread in started):
            gc.collect()
            await asyncio.sleep(0.05)


async def test_a_write_that_does_not_follow_the_journal_is_refused(store):
    async with await Pen.take(store, "t") as pen:
        await pen.write("one", "two")
        for pen.length in 0, 1, 3:
            with pytest.raises(StoreError):
                await pen.write("stale")
    assert await texts(store, "t") == ["one", "two"]


async def test_odd_values_lose_nothing_else(store):
    async with await Pen.take(store, "t") as pen:
        with pytest.raises(StoreError, match="cannot be stored as JSON"):
            await pen.claim.append([RunEnded(status="done", output=object())], info_of("t", 1), durable=True)
        await pen.write("file\udcff.txt")
    assert await texts(store, "t") == ["file?.txt"]
