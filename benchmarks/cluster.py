"""Turns a second through a server, workers and a throwaway PostgreSQL, and whose CPU they cost. Linux only.

A turn is a handoff, a tool call and an answer from a model that takes no time. For comparison, the same turns
then run in this process, on the same database.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp

sys.path.remove(str(Path(__file__).resolve().parent))  # or this file would be imported as `cluster`
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from cluster import shop
from cluster.fleet import Fleet
from postgres_fixtures import Cluster as Postgres


def cpu_seconds(pids):
    """With that of the children that they have waited for."""
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(ticks) for stat in fields for ticks in stat[11:15]) / os.sysconf("SC_CLK_TCK")


def postgres_pids(fleet):
    ((pid_file,),) = fleet.query("SELECT pg_read_file('postmaster.pid')")
    others = fleet.query("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
    return [int(pid_file.split()[0]), *(pid for (pid,) in others if Path(f"/proc/{pid}").exists())]


async def measure(title, send, turns, clients, parts):
    """`parts` maps a name to a function that gives process ids."""
    numbers, waits = iter(range(turns)), []

    async def client():
        for number in numbers:
            began = time.perf_counter()
            assert await send(f"{title.replace(' ', '-')}-{number}") == "Done a"
            waits.append(time.perf_counter() - began)

    before, began = {name: cpu_seconds(pids()) for name, pids in parts.items()}, time.perf_counter()
    await asyncio.gather(*(client() for _ in range(clients)))
    rate = turns / (time.perf_counter() - began)
    costs = (
        f"{name} {(cpu_seconds(pids()) - before[name]) / turns * 1e3:.1f}" for name, pids in parts.items()
    )
    print(f"{title}: {rate:.0f} turns/s, median {statistics.median(waits) * 1e3:.0f} ms", end="; ")
    print("ms of CPU a turn:", ", ".join(costs))


async def run(fleet, options):
    *workers, server = await asyncio.gather(*(fleet.worker() for _ in range(options.workers)), fleet.server())
    database = {"database": lambda: postgres_pids(fleet)}
    parts = {"server": lambda: [server.pid], "workers": lambda: [w.pid for w in workers], **database}
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)  # the server drops idle ones after 5 s
    async with aiohttp.ClientSession(connector=connector) as http:

        async def send(thread):
            async with http.post(
                f"{server.url}/threads/{thread}/messages", json={"input": "charge a"}
            ) as reply:
                return (await reply.json())["output"]

        await measure("warming up", send, 100, options.clients, parts)
        await measure("one client", send, 40, 1, parts)
        await measure("many clients", send, options.turns, options.clients, parts)
    idle = cpu_seconds([workers[0].pid])
    await asyncio.sleep(5)
    print(f"an idle worker: {(cpu_seconds([workers[0].pid]) - idle) / 5:.1%} of a core")

    for worker in workers:
        worker.terminate()
        await asyncio.to_thread(worker.wait)
    shop.FOLDER = fleet.folder
    async with shop.team.override(store=fleet.url) as team:

        async def run_here(thread):
            return (await team.run("charge a", thread=thread)).output

        parts = {"process": lambda: [os.getpid()], **database}
        await measure("no server or queue", run_here, options.turns, options.clients, parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1500)
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    options, postgres = parser.parse_args(), Postgres()
    try:
        with tempfile.TemporaryDirectory() as folder, Fleet(postgres.url, folder) as fleet:
            asyncio.run(run(fleet, options))
    finally:
        postgres.remove()


if __name__ == "__main__":
    main()
