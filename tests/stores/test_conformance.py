"""What every store does within one process."""

import asyncio
import random
import threading

import pytest
from stores.journals import Pen, delete, ignore, info_of, texts, write

from tasuki.errors import StoreError, ThreadBusy
from tasuki.events import Posted, RunStarted
from tasuki.messages import Attachment, Message


async def test_an_unknown_thread_is_empty(store):
    assert (await store.read("t"), await store.info("t"), await store.threads()) == ([], None, [])
    assert not await store.interrupt("t")


async def test_a_claim_alone_leaves_no_thread(store):
    async with await Pen.take(store, "t") as pen:
        assert pen.claim.info is None
    assert await store.threads() == []


async def test_events_and_info_come_back_as_written(store):
    message = Message(
        "user", "nul \0, line\n, 襷 🎽", attachments=(Attachment("image/png", bytes(range(256))),)
    )
    events = [RunStarted(run="r", messages=[message], seq=1, time=1800000000.123456), Posted(text="", seq=2)]
    info = info_of("t", 2, metadata={"nul\0": ["\0", 1.5, None]}, updated=1800000000.123456)
    claim = await store.claim("t", "queue", ignore)
    await claim.append(events, info, durable=True)
    assert (await store.read("t"), await store.info("t"), await store.threads()) == (events, info, [info])
    await claim.release()
    async with await Pen.take(store, "t") as pen:
        assert pen.claim.info == info


async def test_reading_can_start_anywhere(store):
    chance, written = random.Random(1), {"a": [], "b": []}
    for _ in range(30):
        thread = chance.choice("ab")
        batch = ["x" * chance.choice([0, 9, 9000]) + str(chance.random()) for _ in range(chance.randrange(4))]
        await write(store, thread, *batch, durable=chance.random() < 0.2)
        written[thread] += batch
    for thread, expected in written.items():
        for after in range(len(expected) + 2):
            assert await texts(store, thread, after) == expected[after:]


async def test_any_range_of_a_long_thread_can_be_read(store):
    chance = random.Random(2)
    written = []
    async with await Pen.take(store, "t") as pen:
        for size in [3] * 100 + [700] + [3] * 100:  # The large one is how a fork is written.
            batch = [f"{chance.random()} " * chance.choice([1] * 40 + [50, 2000]) for _ in range(size)]
            await pen.write(*batch)
            written += batch
    ranges = [(chance.randrange(1300), chance.randrange(1400)) for _ in range(40)]
    for after, through in [*ranges, (0, 10**30), (1299, 1300), (1300, 1301), (10**30, 10**31), (0, -1)]:
        events = await store.read_range("t", after, through)
        assert [event.text for event in events] == written[after : max(through, 0)]


async def test_listings_agree_with_a_scan_after_random_changes(store):
    chance = random.Random(3)
    values = ["a", "b", "1", 1, 1.0, True, 0.5, None, [1], [1.0], {"x": 1, "y": 2}, {"y": 2.0, "x": True}]
    statuses = ["running", "running", "done", "paused"]

    def some_metadata():
        return {key: chance.choice(values) for key in "kl" if chance.random() < 0.6}

    expected = {}
    pens = [await Pen.take(store, str(number)) for number in range(12)]
    for clock in range(1, 150):
        pen = chance.choice(pens)
        if chance.random() < 0.1:
            await pen.claim.delete()
            pen.length = 0
            expected.pop(pen.thread, None)
            continue
        earlier = expected.pop(pen.thread, None)
        metadata = earlier.metadata if earlier and chance.random() < 0.7 else some_metadata()
        fields = {"status": chance.choice(statuses), "metadata": metadata, "updated": clock}
        await pen.write("x", **fields)
        expected[pen.thread] = info_of(pen.thread, pen.length, **fields)

        status, wanted = chance.choice([None, *statuses]), some_metadata()
        before, limit = chance.choice([None, clock - 5]), chance.choice([None, 1, 3])
        matches = [
            info
            for info in reversed(expected.values())
            if status in (None, info.status) and info.has(wanted) and info.updated < (before or 999)
        ]
        found = await store.threads(status=status, metadata=wanted, before=before or None, limit=limit)
        assert found == matches[:limit]
    for pen in pens:
        await pen.claim.release()


async def test_a_running_thread_that_nobody_holds_has_crashed(store):
    async with await Pen.take(store, "t") as pen:
        await pen.write("x", status="running")
        assert (await store.info("t")).status == "running"
        assert await store.threads(status="crashed") == []
    assert (await store.info("t")).status == "crashed"
    assert await store.threads() == await store.threads(status="crashed") == [await store.info("t")]
    assert await store.threads(status="running") == []


async def test_any_string_names_a_thread(store):
    names = ["", " ", "a", "A", "a\0b", "../x", "'; DROP TABLE threads; --", "%s", "\ud800", "?", "1", "01"]
    names.append(random.Random(1).randbytes(50_000).hex())
    for number, name in enumerate(names):
        await write(store, name, str(number))
    assert [await texts(store, name) for name in names] == [[str(n)] for n in range(len(names))]
    assert sorted(info.id for info in await store.threads()) == sorted(names)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, "dcba"),
        ({"status": "paused"}, "cb"),
        ({"before": 3}, "ba"),
        ({"limit": 2}, "dc"),
        ({"limit": 0}, ""),
        ({"metadata": {"owner": 'é"n'}}, "ba"),
        ({"metadata": {"owner": 'é"n'}, "limit": 1}, "b"),
        ({"metadata": {"owner": 'é"n', "tier": 1.0}}, "a"),
        ({"metadata": {"tier": None}}, "c"),
        ({"metadata": {"tags": ["x"]}}, "b"),
        ({"metadata": {"owner": "é"}, "status": "done"}, ""),
    ],
)
async def test_threads_are_filtered_and_listed_newest_first(store, filters, expected):
    await write(store, "c", "x", status="paused", updated=3, metadata={"tier": None, "tags": ["x", "y"]})
    await write(store, "a", "x", updated=1, metadata={"owner": 'é"n', "tier": 1})
    await write(store, "d", "x", updated=4, metadata={"for": {"owner": 'é"n'}})
    await write(store, "b", "x", status="paused", updated=2, metadata={"owner": 'é"n', "tags": ["x"]})
    assert "".join(info.id for info in await store.threads(**filters)) == expected


async def test_a_deleted_thread_is_gone_and_its_id_is_free(store):
    await write(store, "kept", "stays")
    await write(store, "t", "one", "two")
    await delete(store, "t")
    await delete(store, "never was")
    assert (await store.read("t"), await store.info("t")) == ([], None)
    await write(store, "t", "new")
    assert (await texts(store, "t"), await texts(store, "kept")) == (["new"], ["stays"])


async def test_a_released_claim_can_do_nothing(store):
    old = await Pen.take(store, "t")
    await old.claim.release()
    async with await Pen.take(store, "t"):
        await old.claim.release()
        with pytest.raises(ThreadBusy, match="'t'"):
            await Pen.take(store, "t", "reject")
        with pytest.raises(StoreError, match="no longer holds"):
            await old.write("late")
        with pytest.raises(StoreError, match="no longer holds"):
            await old.claim.delete()


async def test_waiters_go_in_order_and_may_give_up(store):
    async with await Pen.take(store, "t"):
        waiters = [asyncio.create_task(write(store, "t", str(n))) for n in range(6)]
        await write(store, "other", "is not held up")
        await asyncio.sleep(0)
        waiters[3].cancel()
    waiters[0].cancel()
    await asyncio.wait(waiters)
    assert await texts(store, "t") == ["1", "2", "4", "5"]


async def test_an_interrupting_claim_stops_the_holder_and_waits(store):
    asked = asyncio.Event()
    async with await Pen.take(store, "t", on_interrupt=asked.set) as first:
        second = asyncio.create_task(Pen.take(store, "t", "interrupt", pytest.fail))
        await asked.wait()
        await first.write("last words")
        assert not second.done()
    async with await second as pen:
        assert pen.length == 1


async def test_the_last_of_several_interrupting_claims_prevails(store):
    asked = asyncio.Event()
    async with await Pen.take(store, "t"):
        second = asyncio.create_task(Pen.take(store, "t", "interrupt", asked.set))
        third = asyncio.create_task(Pen.take(store, "t", "interrupt"))
        await asyncio.sleep(0)
    async with await second:
        await asyncio.wait_for(asked.wait(), 10)
    await (await third).claim.release()


async def test_an_interrupt_from_another_loop_arrives_on_the_holders(store):
    heard = asyncio.Queue()
    async with await Pen.take(store, "t", on_interrupt=lambda: heard.put_nowait(threading.get_ident())):
        assert await asyncio.to_thread(asyncio.run, store.interrupt("t"))
        assert await heard.get() == threading.get_ident()
    assert not await store.interrupt("t")


async def test_many_loops_take_turns(store):
    async def turns(name):
        for _ in range(15):
            async with await Pen.take(store, "t") as pen:
                await pen.write(name)
                await asyncio.sleep(0)
                await pen.write(name)

    await asyncio.gather(*(asyncio.to_thread(asyncio.run, turns(name)) for name in "abcd"))
    written = await texts(store, "t")
    assert written[::2] == written[1::2]
    assert sorted(written) == sorted("abcd" * 30)


async def test_cancelling_undoes_neither_an_append_nor_a_release(store):
    pen = await Pen.take(store, "t")
    for step in pen.write("kept", durable=True), pen.claim.release():
        task = asyncio.create_task(step)
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
    async with await Pen.take(store, "t") as pen:
        assert pen.length == 1


async def test_a_claim_cancelled_at_any_point_holds_nothing(store):
    chance = random.Random(1)
    for _ in range(60):
        task = asyncio.create_task(write(store, "t", "x"))
        await asyncio.sleep(chance.choice([0, chance.random() / 500]))
        task.cancel()
        await asyncio.wait([task])
    await asyncio.wait_for(write(store, "t", "last"), 20)
    assert (await texts(store, "t"))[-1] == "last"


async def test_a_thousand_threads_are_held_at_once(store):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        pens = await asyncio.gather(*(Pen.take(store, str(n)) for n in range(1000)))
        await asyncio.gather(*(pen.write(pen.thread, durable=True) for pen in pens))
        await asyncio.gather(*(pen.claim.release() for pen in pens))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(await store.threads()) == 1000
    assert await texts(store, "999") == ["999"]


async def test_a_closed_store_opens_again_and_keeps_its_claims(store):
    async with await Pen.take(store, "t") as pen:
        await pen.write("one")
        await store.aclose()
        await pen.write("two")
    await store.aclose()
    await write(store, "t", "three")
    assert await texts(store, "t") == ["one", "two", "three"]
