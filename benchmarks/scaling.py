"""Whether anything grows faster than its work.

    python benchmarks/scaling.py [WORD ...] [--json FILE] [--profile]

Each case runs at its usual size and at ten times that. Its growth is the CPU for one unit of the large job
over the CPU for one unit of the small one: 1 is linear, and 10 is quadratic. Then 100,000 runs in one process
(the word "leaks") show whether anything is left behind.
"""

import argparse
import asyncio
import contextlib
import cProfile
import gc
import json
import os
import pstats
import secrets
import statistics
import sys
import tempfile
import time
from pathlib import Path

from scaling_cases import CASES, QUESTION, SERVERS, Unavailable, help_desk, over_http, turns


def cpu_seconds():
    return time.process_time() + sum(os.times()[2:4])


async def cost(case, size):
    async with case.prepare(size) as work:
        gc.collect()
        started = cpu_seconds()
        await work()
        return cpu_seconds() - started


async def measure(case, scale, passes):
    small = max(round(case.size * scale), 2)
    await cost(case, small)  # imports and caches
    pairs = [(await cost(case, small), await cost(case, small * 10)) for _ in range(passes)]
    small_s, large_s = map(statistics.median, zip(*pairs, strict=True))
    growth = round(large_s / small_s / 10, 1)
    print(f"{case.label:<52}{small_s / small * 1e6:>9,.1f} µs/{case.unit:<6} growth {growth}", flush=True)
    seconds = [round(small_s, 6), round(large_s, 6)]
    return {"label": case.label, "unit": case.unit, "size": small, "seconds": seconds, "growth": growth}


async def profile(case, scale):
    await cost(case, 2)
    async with case.prepare(round(case.size * scale * 10)) as work:
        with cProfile.Profile() as profiler:
            await work()
    pstats.Stats(profiler).strip_dirs().sort_stats("tottime").print_stats(15)


def held():
    gc.collect()
    return {
        "blocks": sys.getallocatedblocks(),
        "tasks": len(asyncio.all_tasks()),
        "descriptors": len(os.listdir("/dev/fd")),
    }


async def hundred_runs(local, remote, stored):
    await turns(local, 90)
    await turns(remote, 2)
    for _ in range(3):
        await turns(stored, 1, secrets.token_hex())
    for team in (local, local, remote):
        async for _ in team.stream(QUESTION):
            pass
    for team in (local, remote):
        async with contextlib.aclosing(team.stream(QUESTION)) as abandoned:
            async for event in abandoned:
                if event.type == "text_delta":
                    break


async def leaks(scale):
    """What the process holds after a tenth of the runs, when its caches are full, and after all."""
    local, rows, rounds = help_desk(), [], max(round(100 * scale), 1)
    async with local.override(model=over_http()) as remote, help_desk(store="leaks.db") as stored:
        for start, stop in ((0, rounds), (rounds, rounds * 10)):
            for _ in range(start, stop):
                await hundred_runs(local, remote, stored)
            await turns(remote, 1)  # an abandoned stream may have closed the one pooled connection
            rows.append({"runs": stop * 100, **held()})
            print(", ".join(f"{count:,} {name}" for name, count in rows[-1].items()))
    return rows


async def main(options):
    def is_chosen(label):
        return not options.words or any(word in label for word in options.words)

    rows = []
    for case in (case for case in CASES if is_chosen(case.label)):
        try:
            if options.profile:
                await profile(case, options.scale)
            else:
                rows.append(await measure(case, options.scale, options.passes))
        except Unavailable as reason:
            print(f"{case.label} is skipped: {reason}")
    return {"growth": rows, "leaks": await leaks(options.scale) if is_chosen("leaks") else []}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", help="run only the cases whose label has one of these")
    parser.add_argument("--scale", type=float, default=1, help="multiply every size by this")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures there too")
    parser.add_argument("--profile", action="store_true", help="profile the large size instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), SERVERS:
        figures = asyncio.run(main(options))
    if options.json:
        options.json.write_text(json.dumps(figures))
