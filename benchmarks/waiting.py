"""What threads cost while their approvals wait, and how late a deadline fires among them.

    python benchmarks/waiting.py [--threads 10000] [--deadlines 20] [--postgres URL]

Each thread has a background approval with a deadline a day away. They are measured in the process that made
them, and then in a new one that only runs `watch`. Memory is the growth of the resident set. A deadline's
delay runs from its stored time to the recorded decision.
"""

import argparse
import asyncio
import gc
import multiprocessing
import secrets
import statistics
import tempfile
import time
from pathlib import Path

from tasuki import Agent, Deadline, Team, Tool
from tasuki.testing import ScriptedModel, call

DAY = 86_400
AT_ONCE = 50
SECONDS_TO_WAIT = 3
SECONDS_IDLE = 5


async def refund(order: str) -> str:
    """Refund an order."""
    return "Paid."


def reply(request):
    return call("refund", order="A7") if request.messages[-1].content == "Refund A7." else "Noted."


def build_team(store, seconds):
    tool = Tool(refund, approval=True, background=True, deadline=Deadline(seconds))
    model = ScriptedModel([reply], repeat=True, record=False)
    return Team(Agent("desk", tools=[tool]), model=model, store=store)


def resident_megabytes():
    gc.collect()
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1000


async def add_threads(team, count):
    for start in range(0, count, AT_ONCE):
        threads = [secrets.token_hex(8) for _ in range(min(AT_ONCE, count - start))]
        await asyncio.gather(*(team.run("Refund A7.", thread=thread) for thread in threads))
        await asyncio.gather(*map(team.threads.wait, threads))


async def start_deadlines(team, count):
    """Return each thread's deadline. They are spread out, so they fall all over the watcher's period."""
    deadlines = {}
    for _ in range(count):
        result = await team.run("Refund A7.", thread=secrets.token_hex(8))
        deadlines[result.thread] = result.pending[0].deadline
        await asyncio.sleep(1 / count)
    return deadlines


async def delays(team, deadlines):
    found = []
    for thread, deadline in deadlines.items():
        while (await team.threads.info(thread)).pending:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        events = [event.event for event in await team.threads.events(thread) if event.type == "job_event"]
        found.append(next(event.time for event in events if event.type == "decided") - deadline)
    return f"{statistics.median(found):.3f} s late in the median, and {max(found):.3f} s at worst"


async def make_threads(store, count, deadlines):
    async with build_team(store, DAY) as team, build_team(team.threads.store, SECONDS_TO_WAIT) as hurried:
        await add_threads(team, AT_ONCE)  # loads what loads lazily
        before = resident_megabytes()
        for done in (count // 2, count // 2 * 2):
            await add_threads(team, count // 2)
            tasks = len(asyncio.all_tasks()) - 1
            print(f"Made {done:,} threads: {tasks} tasks, {resident_megabytes() - before:.1f} MB more.")
        started = await start_deadlines(hurried, deadlines)
        print(f"By its own timer, a deadline is {await delays(team, started)}.")


async def watch_threads(store, deadlines):
    async with build_team(store, SECONDS_TO_WAIT) as team:
        before = resident_megabytes()
        watching = asyncio.create_task(team.watch())
        began = time.process_time()
        await asyncio.sleep(SECONDS_IDLE)
        share = (time.process_time() - began) / SECONDS_IDLE
        tasks = len(asyncio.all_tasks()) - 1
        print(f"Watching: {tasks} tasks, {resident_megabytes() - before:.1f} MB more, {share:.2%} of a core.")
        async with build_team(store, SECONDS_TO_WAIT) as leaving:  # its timers end with it
            started = await start_deadlines(leaving, deadlines)
        print(f"By the watcher, a deadline is {await delays(team, started)}.")
        watching.cancel()


def run(measure, *arguments):
    asyncio.run(measure(*arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=10_000)
    parser.add_argument("--deadlines", type=int, default=20)
    parser.add_argument(
        "--postgres", help="the URL of a scratch database; by default a temporary SQLite file"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = options.postgres or Path(folder, "threads.db")
        run(make_threads, store, options.threads, options.deadlines)
        with multiprocessing.get_context("spawn").Pool(1) as restarted:
            restarted.apply(run, (watch_threads, store, options.deadlines))
            restarted.close()
            restarted.join()


if __name__ == "__main__":
    main()
