"""Turns a second through a server, workers and a throwaway PostgreSQL, and whose CPU they cost. Linux only.

    python benchmarks/cluster.py [--against OTHER_CHECKOUT]

A turn is a handoff, a tool call and an answer from a model that takes no time. With `--against`, rounds
alternate between this code and another version's. Last, the same turns run in this process, with no queue.
The other version runs on this Python, so for 0.1 start it with `uv run --with dbos`.
"""

import argparse
import asyncio
import itertools
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import aiohttp

sys.path.remove(str(Path(__file__).resolve().parent))  # or this file would be imported as `cluster`
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from cluster import shop
from cluster.fleet import Fleet
from postgres_fixtures import Cluster as Postgres

THREADS = map(str, itertools.count())


def cpu_seconds(pids):
    """Return the CPU time of these processes, and of the children that they have waited for."""
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(ticks) for stat in fields for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")


def postgres_pids(fleet):
    ((pid_file,),) = fleet.query("SELECT pg_read_file('postmaster.pid')")
    others = fleet.query("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
    return [int(pid_file.split()[0]), *(pid for (pid,) in others if Path(f"/proc/{pid}").exists())]


async def measure(send, turns, clients, parts):
    """Return the figures of one round. `parts` maps a name to a function that gives process ids."""
    threads = itertools.islice(THREADS, turns)
    waits = []

    async def client():
        for thread in threads:
            began = time.perf_counter()
            assert await send(thread) == "Done a"
            waits.append(time.perf_counter() - began)

    before = {name: cpu_seconds(pids()) for name, pids in parts.items()}
    began = time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    figures = {"turns/s": turns / (time.perf_counter() - began), "wait, ms": statistics.median(waits) * 1e3}
    for name, pids in parts.items():
        figures[f"{name} CPU, ms"] = (cpu_seconds(pids()) - before[name]) / turns * 1e3
    return figures


def report(title, rounds):
    medians = {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}
    print(f"{title}:", "; ".join(f"{name} {value:.1f}" for name, value in medians.items()), flush=True)
    return medians


def new_fleet(stack, checkout=None):
    postgres = Postgres()
    stack.callback(postgres.remove)
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    return stack.enter_context(Fleet(postgres.url, folder, checkout=checkout))


async def through_cluster(checkout, options):
    """Start a database, a server and workers, and return the figures for one client and for many."""
    with ExitStack() as stack:
        fleet = new_fleet(stack, checkout)
        server, *workers = await asyncio.gather(
            fleet.server(), *(fleet.worker() for _ in range(options.workers))
        )
        parts = {
            "server": lambda: [server.pid],
            "workers": lambda: [worker.pid for worker in workers],
            "database": lambda: postgres_pids(fleet),
        }
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)  # The server waits only 5 s.
        async with aiohttp.ClientSession(connector=connector) as http:

            async def send(thread):
                url = f"{server.url}/threads/{thread}/messages"
                async with http.post(url, json={"input": "charge a"}) as reply:
                    return (await reply.json())["output"]

            await measure(send, 200, options.clients, parts)  # to warm up
            return await measure(send, 20, 1, parts), await measure(
                send, options.turns, options.clients, parts
            )


async def in_this_process(options):
    with ExitStack() as stack:
        fleet = new_fleet(stack)
        shop.FOLDER = fleet.folder
        async with shop.team.override(store=fleet.url) as team:

            async def send(thread):
                return (await team.run("charge a", thread=thread)).output

            parts = {"process": lambda: [os.getpid()], "database": lambda: postgres_pids(fleet)}
            await measure(send, 200, options.clients, parts)
            return await measure(send, options.turns, options.clients, parts)


async def run(options):
    checkouts = {"this code": None}
    if options.against:
        checkouts["the other"] = options.against.resolve()
    results = {name: [] for name in checkouts}
    for _ in range(options.rounds):
        for name, checkout in checkouts.items():
            results[name].append(await through_cluster(checkout, options))
    rates = []
    for name, rounds in results.items():
        report(f"{name}, one client", [alone for alone, _ in rounds])
        rates.append(report(f"{name}, {options.clients} clients", [many for _, many in rounds])["turns/s"])
    if options.against:
        print(f"Ratio of turns a second: {rates[0] / rates[1]:.2f}")
    report("team.run on PostgreSQL", [await in_this_process(options)])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, default=1500)
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="figures are medians of this many")
    parser.add_argument("--against", type=Path, help="a checkout of another version")
    asyncio.run(run(parser.parse_args()))


if __name__ == "__main__":
    main()
