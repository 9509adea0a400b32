"""A request reads as much of a long thread as of a short one."""

import asyncio

import pytest
from server.kit import all_events, client_of, send

from tasuki import Agent, Team, tool
from tasuki.server import paging
from tasuki.stores import MemoryStore
from tasuki.stores.wrapper import StoreWrapper
from tasuki.testing import ScriptedModel, call


class CountingStore(StoreWrapper):
    def __init__(self):
        super().__init__(MemoryStore())
        self.events_read = 0

    async def info(self, thread):
        info = await super().info(thread)
        await asyncio.sleep(0)  # As a database would, let others go on meanwhile.
        return info

    async def read(self, thread, after=0):
        return await self.read_range(thread, after, 10**9)

    async def read_range(self, thread, after, through):
        events = await super().read_range(thread, after, through)
        self.events_read += len(events)
        return events


@tool(approval=True)
def refund() -> str:
    """Refund."""
    return "refunded"


def build_team(store):
    def reply(request):
        said = request.messages[-1].content
        return call("refund") if said == "refund" else f"Re: {said}"

    model = ScriptedModel([reply], repeat=True, record=False)
    return Team(Agent("a", tools=[refund]), model=model, store=store, on_busy="reject")


async def events_read_by_requests(turns):
    store = CountingStore()
    team = build_team(store)
    client = client_of(team)
    for _ in range(turns):
        await team.run("Hi", thread="t")
    store.events_read = 0
    await send(client, "refund")
    (pending,) = (await client.get("/threads/t/pending")).json()
    resumed = await client.post(
        "/threads/t/resume", json={"decisions": {pending["id"]: {"decision": "approve"}}}
    )
    assert resumed.json()["output"] == "Re: refunded"
    assert (await all_events(await client.get("/threads/t/events")))[-1]["output"] == "Re: refunded"
    assert (await all_events(await client.get("/threads/t/events?after=2")))[-1]["output"] == "Re: Hi"
    assert len((await client.get("/threads/t/messages?limit=10")).json()) == 10
    assert len((await client.get("/threads/t/messages?limit=10&before=100")).json()) == 10
    return store.events_read


async def test_requests_read_no_more_of_a_longer_thread():
    assert await events_read_by_requests(150) == await events_read_by_requests(600)


async def test_polling_beside_turns_never_reads_the_thread_again():
    store = CountingStore()
    team = build_team(store)
    await team.run("Hi", thread="t")

    async def talk():
        for _ in range(30):
            await team.run("Hi", thread="t")
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    talking = asyncio.create_task(talk())
    while not talking.done():
        await team.threads.result("t")
        await asyncio.sleep(0)
    assert store.events_read == 0


@pytest.mark.parametrize("limit", [1, 2, 5, 999])
async def test_pages_of_messages_add_up_to_the_whole(limit):
    team = build_team(None)
    client = client_of(team)
    imported = [{"role": role, "content": "old"} for role in ("user", "assistant", "user")]
    for number in range(8):
        await team.run(imported if number == 3 else "refund" if number % 3 else f"Hi {number}", thread="t")
    await team.run("Hi", thread="t")
    await team.post("t", "Hello", author="desk")
    whole = (await client.get("/threads/t/messages")).json()
    paged = []
    parameters = {"limit": limit}
    while page := (await client.get("/threads/t/messages", params=parameters)).json():
        assert len(page) <= limit + 2
        paged[:0] = page
        parameters["before"] = page[0]["seq"]
    assert paged == whole
    assert len(whole) == 16


async def test_a_run_longer_than_a_page_streams_whole():
    def look() -> str:
        """Look."""
        return "seen"

    calls = [call("look") for _ in range(paging.PAGE // 2 + 5)]
    team = Team(Agent("a", tools=[look]), model=ScriptedModel([calls, "Done."]))
    await team.run("Hi", thread="t")
    events = await all_events(await client_of(team).get("/threads/t/events"))
    assert [event["type"] for event in events].count("tool_finished") == len(calls)
    assert events[-1]["output"] == "Done."


async def test_the_cache_is_bounded_in_bytes_but_keeps_one_thread_of_any_size(monkeypatch):
    monkeypatch.setattr("tasuki.engine.journal.cache.MOST_BYTES", 300_000)
    store = CountingStore()
    team = build_team(store)

    async def is_cached(thread):
        before = store.events_read
        await team.threads.result(thread)
        return store.events_read == before

    await team.run("x" * 500_000, thread="huge")
    await team.run("Hi", thread="small")
    assert [await is_cached(thread) for thread in ("huge", "small")] == [True, True]
    for thread in "abcdef":
        await team.run("x" * 20_000, thread=thread)
    assert [await is_cached(thread) for thread in ("f", "e", "a", "huge")] == [True, True, False, False]
