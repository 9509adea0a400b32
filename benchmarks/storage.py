"""What a long stored thread costs: size, CPU for a turn, and the time to open it.

    python benchmarks/storage.py [--turns 2000] [--postgres URL]

A turn is a handoff, a tool call and an answer, from a scripted model. Opening is what a process that has not
seen the thread pays: connecting, reading the journal and folding it into a result.
"""

import argparse
import asyncio
import secrets
import statistics
import tempfile
import time
from pathlib import Path

from tasuki import Agent, Team, Threads
from tasuki.testing import ScriptedModel, call, transfer

THREAD = secrets.token_hex(4)


async def look_up(order: str) -> str:
    """Find an order."""
    return f"Order {order} was charged twice, on 3 and 4 May, for 42 dollars each time."


def build_team(store):
    answer = "You were charged twice for order A7. The second charge will be back on your card in three days."
    script = [transfer("billing"), call("look_up", order="A7"), answer]
    triage = Agent(
        "triage", "Route the customer.", handoffs=[Agent("billing", "Fix bills.", tools=[look_up])]
    )
    return Team(triage, model=ScriptedModel(script, repeat=True, record=False), store=store, sticky=False)


async def timed(work):
    cpu, wall = time.process_time(), time.perf_counter()
    await work
    return (time.process_time() - cpu) * 1000, (time.perf_counter() - wall) * 1000


def medians(timings):
    cpu, wall = map(statistics.median, zip(*timings, strict=True))
    return f"{cpu:.2f} ({wall:.2f})"


async def open_thread(store):
    threads = Threads(store)
    await threads.result(THREAD)
    await threads.aclose()


async def measure(store, turns):
    print("| Turns | Events | File, KB | Bytes a turn | Turn, ms | Turn in memory, ms | Open, ms |")
    print("|---|---|---|---|---|---|---|")
    done = 0
    async with build_team(store) as stored, build_team(None) as in_memory:
        for mark in (turns // 10, turns // 2, turns):
            timings = {stored: [], in_memory: []}
            for _ in range(mark - done):
                for team, times in timings.items():
                    times.append(await timed(team.run("I think that I was charged twice.", thread=THREAD)))
            done, events = mark, (await stored.threads.info(THREAD)).length
            await stored.aclose()
            size = store.stat().st_size if isinstance(store, Path) else None
            sizes = (size // 1000, size // mark) if size else ("", "")
            turn = [medians(times[-100:]) for times in timings.values()]
            opening = medians([await timed(open_thread(store)) for _ in range(7)])
            print("|", " | ".join(map(str, (mark, events, *sizes, *turn, opening))), "|")
    print("Times are medians of this process's CPU time, with wall time in brackets.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument(
        "--postgres", help="the URL of a scratch database; by default a temporary SQLite file"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(options.postgres or Path(folder, "threads.db"), options.turns))


if __name__ == "__main__":
    main()
