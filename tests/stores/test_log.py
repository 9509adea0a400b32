"""The shared log, on every store."""

import asyncio

import pytest
from stores.journals import delete, write

from tasuki.stores import LogEntry, open_store


async def contents(store, name, after=0, limit=None):
    return [entry.data for entry in await store.read_log(name, after, limit)]


async def test_entries_come_back_as_written_and_in_order(store):
    await write(store, "t\ud800\0", "x")
    entries = [LogEntry(b""), LogEntry(b" \0\xff ", "t\ud800\0"), LogEntry(bytes(range(256)) * 999)]
    stored = await store.append_log("a", entries)
    await store.append_log("a\0", [LogEntry(b"another log")])
    stored += await store.append_log("a", [LogEntry(b"last")])
    assert [(entry.data, entry.thread) for entry in stored[:3]] == [(e.data, e.thread) for e in entries]
    assert 0 < stored[0].id < stored[1].id < stored[2].id < stored[3].id
    assert await store.read_log("a") == stored
    assert await store.read_log("a", stored[0].id, limit=2) == stored[1:3]
    assert await store.read_log("a", stored[3].id) == []
    assert await store.read_log("unknown") == []
    assert await store.append_log("a", []) == []


async def test_trimming_erases_the_oldest_and_never_reuses_an_id(store):
    await store.append_log("other", [LogEntry(b"stays")])
    first, second = await store.append_log("a", [LogEntry(b"1"), LogEntry(b"2")])
    await store.trim_log("a", first.id)
    assert await contents(store, "a") == [b"2"]
    await store.trim_log("a", second.id + 100)
    await store.append_log("a", [LogEntry(b"3")])
    assert await contents(store, "a", second.id) == [b"3"]
    assert await contents(store, "other") == [b"stays"]


async def test_an_entry_is_erased_with_its_thread_and_cannot_come_back(store):
    await write(store, "kept", "x")
    await write(store, "gone", "x")
    await store.append_log("a", [LogEntry(b"1", "gone"), LogEntry(b"2", "kept"), LogEntry(b"3")])
    await store.append_log("b", [LogEntry(b"4", "gone")])
    await delete(store, "gone")
    stored = await store.append_log("a", [LogEntry(b"late", "gone"), LogEntry(b"5", "kept")])
    assert [entry.data for entry in stored] == [b"5"]
    await write(store, "gone", "a new thread under the same id")
    assert await contents(store, "a") == [b"2", b"3", b"5"]
    assert await contents(store, "b") == []


@pytest.mark.parametrize("location", ["sqlite", "postgres"], indirect=True)
async def test_a_reader_misses_nothing_among_concurrent_writers(store, location):
    async def keep_appending(writer):
        own = open_store(location)
        for number in range(25):
            # A long batch commits late, after short ones that began later.
            await own.append_log("a", [LogEntry(b"%d" % writer)] * (20 if number % 4 == writer else 1))
        await own.aclose()

    writing = asyncio.gather(*(keep_appending(writer) for writer in range(4)))
    seen = [LogEntry(b"")]
    while not writing.done():
        seen += await store.read_log("a", seen[-1].id)
    await writing
    seen += await store.read_log("a", seen[-1].id)
    assert seen[1:] == await store.read_log("a")
    assert len(seen[1:]) == 75 + 25 * 20
