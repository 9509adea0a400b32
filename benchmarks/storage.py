"""What a store costs as a thread grows long, and as threads grow many.

    python benchmarks/storage.py [--turns 16000] [--threads 100000] [--postgres URL]

A turn is a handoff, a tool call and an answer, from a scripted model. Opening is the work of a process that
has not seen the thread: connecting, reading the journal and folding it. Requests go to the server's app in
this process. Figures are medians of this process's CPU time, in milliseconds.
"""

import argparse
import asyncio
import secrets
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx

from tasuki import Agent, Team, Threads, create_app
from tasuki.events import Posted
from tasuki.stores import ThreadInfo
from tasuki.testing import ScriptedModel, call, transfer

MESSAGE = "I think that I was charged twice."
SHORT = 200


async def look_up(order: str) -> str:
    """Find an order."""
    return f"Order {order} was charged twice, on 3 and 4 May, for 42 dollars each time."


def build_team(store):
    answer = "You were charged twice for order A7. The second charge will be back on your card in three days."
    script = [transfer("billing"), call("look_up", order="A7"), answer]
    billing = Agent("billing", "Fix bills.", tools=[look_up])
    triage = Agent("triage", "Route the customer.", handoffs=[billing])
    return Team(triage, model=ScriptedModel(script, repeat=True, record=False), store=store, sticky=False)


async def compare(title, work, cases, repeats=21, clock=time.process_time):
    """Print the median cost of `work` for each case. The cases take turns, so they share any noise."""
    costs = [[] for _ in cases]
    for _ in range(repeats):
        for case, found in zip(cases, costs, strict=True):
            began = clock()
            await work(case)
            found.append((clock() - began) * 1000)
    print("|", title, "|", " | ".join(f"{statistics.median(found):.2f}" for found in costs), "|", flush=True)


async def open_thread(store, thread):
    threads = Threads(store)
    await threads.result(thread)
    await threads.aclose()


async def long_threads(store, turns):
    threads = [secrets.token_hex(4), secrets.token_hex(4)]
    async with build_team(store) as team:
        for thread, length in zip(threads, (SHORT, turns), strict=True):
            for _ in range(length):
                await team.run(MESSAGE, thread=thread)
            if isinstance(store, Path):
                await team.aclose()
                print(f"The file has {store.stat().st_size / 1e6:.2f} MB after a thread of {length:,} turns.")
        client = httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(team)), base_url="http://localhost"
        )

        async def post(thread):
            (await client.post(f"/threads/{thread}/messages", json={"input": MESSAGE})).raise_for_status()

        async def get(path, thread):
            (await client.get(f"/threads/{thread}{path}")).raise_for_status()

        print(f"\n| | {SHORT} turns | {turns:,} turns |\n|---|---|---|")
        await compare("A turn", lambda thread: team.run(MESSAGE, thread=thread), threads)
        await compare("`POST /messages`", post, threads)
        for path in ("/pending", "/events", "/events?after=500", "/messages?limit=50"):
            await compare(f"`GET {path}`", partial(get, path), threads)
    await compare("Opening", partial(open_thread, store), threads, repeats=3)


async def add_thread(store, number):
    """Add a short thread. Each owner has ten, and one in a hundred is paused."""
    thread = secrets.token_hex(8)
    now = time.time()
    info = ThreadInfo(
        id=thread,
        status="done" if number % 100 else "paused",
        agent="billing",
        title=MESSAGE,
        metadata={"owner": f"user {number // 10}"},
        length=1,
        created=now,
        updated=now,
    )
    claim = await store.claim(thread, "reject", lambda: None)
    await claim.append([Posted(text=MESSAGE, seq=1)], info, durable=False)
    await claim.release()


async def many_threads(store, count):
    async with build_team(store) as team:
        for start in range(0, count, 500):
            await asyncio.gather(*(add_thread(team.threads.store, start + n) for n in range(500)))

        async def turn_beside(listings):
            listing = asyncio.gather(*(team.threads.list(limit=1000) for _ in range(listings)))
            await asyncio.sleep(0)
            began = time.perf_counter()
            await team.run(MESSAGE, thread=secrets.token_hex(4))
            waited = time.perf_counter() - began
            await listing
            return waited * 1000

        print(f"\n| Wall time at {count:,} threads | Newest | By status | By owner |\n|---|---|---|---|")
        filters = [{}, {"status": "paused"}, {"metadata": {"owner": "user 5"}}]
        await compare(
            "A page of 50", lambda one: team.threads.list(limit=50, **one), filters, clock=time.perf_counter
        )
        for listings in (0, 20):
            waited = statistics.median([await turn_beside(listings) for _ in range(9)])
            print(f"A turn beside {listings} listings of 1,000 threads takes {waited:.1f} ms.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=16_000)
    parser.add_argument("--threads", type=int, default=100_000)
    parser.add_argument(
        "--postgres", help="the URL of a scratch database; by default a temporary SQLite file"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.postgres or Path(folder, "threads.db")
        asyncio.run(long_threads(store, options.turns))
        asyncio.run(many_threads(store, options.threads))


if __name__ == "__main__":
    main()
