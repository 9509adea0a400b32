"""Runs workloads for one contender, in its own environment, and prints their figures as JSON.

    python -m benchmarks.compare.worker CONTENDER PORT SCALE WORKLOAD...

It imports little, because w7 times the whole process.
"""

import asyncio
import importlib
import json
import os
import resource
import socket
import sys
import time

from .script import ANSWER, DELTAS

SECONDS = 0.5


class Bench:
    """The workloads. Each gives its figures by name, or none if the contender cannot do it."""

    def __init__(self, contender: str, port: str, scale: str) -> None:
        self.peer = importlib.import_module(f"{__package__}.peers.{contender}")
        self.port, self.scale = int(port), float(scale)
        self.root = f"http://127.0.0.1:{port}"
        self.url = f"{self.root}/v1"

    async def w1(self):
        run = await self.peer.handoff(self.url)
        return await self.repeat("w1", lambda: run([]), ANSWER)

    async def w2(self):
        if not hasattr(self.peer, "scripted"):
            return {}
        run = await self.peer.scripted()
        return await self.repeat("w2", lambda: run([]), ANSWER)

    async def w3(self):
        text, roles = "lorem ipsum dolor sit amet " * 7, ("user", "assistant")
        messages = [{"role": roles[n % 2], "content": f"message {n:04} {text}"} for n in range(2000)]
        run, history = await self.peer.handoff(self.url), getattr(self.peer, "history", list)(messages)
        return await self.repeat("w3", lambda: run(history), ANSWER)

    async def w4(self):
        figures = await self.repeat("w4", await self.peer.streamer(self.url), DELTAS)
        return figures | {"w4": figures["w4"] / DELTAS}

    async def w5(self):
        run = await self.peer.handoff(f"{self.root}/delay/100/v1")
        await run([])
        count = round(1000 * self.scale)
        cpu, wall = await timed(lambda: asyncio.gather(*(run([]) for _ in range(count))), [ANSWER] * count)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return {"w5": cpu, "w5 wall": wall, "w5 memory": peak}

    async def w6(self):
        import sqlite3
        import statistics
        import tempfile

        if not hasattr(self.peer, "durable"):
            return {}
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "thread.db")
            run = await self.peer.durable(self.url, path)
            turns = [await timed(lambda: run([]), ANSWER) for _ in range(round(200 * self.scale) - 1)]
            before = self.traffic()["bytes"]
            turns.append(await timed(lambda: run([]), ANSWER))
            sent = self.traffic()["bytes"] - before
            sqlite3.connect(path).execute("PRAGMA wal_checkpoint(TRUNCATE)")
            size = sum(file.stat().st_size for file in os.scandir(folder) if not file.name.endswith("-shm"))
        cpu, wall = map(statistics.median, zip(*turns[-11:], strict=True))
        return {"w6": cpu, "w6 wall": wall, "w6 file": size, "w6 bytes": sent}

    async def w7(self):
        run = await self.peer.handoff(self.url)
        await timed(lambda: run([]), ANSWER)
        return {"w7": time.process_time()}

    async def repeat(self, name, once, expected):
        """The mean CPU of a warm run, garbage collection included, and what that run sends."""
        await once()
        await self.run_for(SECONDS / 5, once, expected, least=0)
        before, started = self.traffic(), time.process_time()
        runs = await self.run_for(SECONDS, once, expected, least=3)
        cpu, after = time.process_time() - started, self.traffic()
        return {name: cpu / runs} | {f"{name} {key}": (after[key] - before[key]) / runs for key in after}

    async def run_for(self, seconds, once, expected, least):
        runs, deadline = 0, time.perf_counter() + seconds * self.scale
        while runs < least or time.perf_counter() < deadline:
            check(await once(), expected)
            runs += 1
        return runs

    def traffic(self):
        with socket.create_connection(("127.0.0.1", self.port)) as mock:
            mock.sendall(b"GET /stats HTTP/1.1\r\n\r\n")
            return json.loads(mock.recv(4096).partition(b"\r\n\r\n")[2])


def check(got, expected):
    if got != expected:
        raise ValueError(f"The run gave {got!r:.300}, not {expected!r:.300}.")


async def timed(once, expected):
    cpu, wall = time.process_time(), time.perf_counter()
    check(await once(), expected)
    return time.process_time() - cpu, time.perf_counter() - wall


async def main(contender, port, scale, *workloads):
    bench, figures = Bench(contender, port, scale), {}
    for workload in workloads:
        figures |= await getattr(bench, workload)()
    print(json.dumps(figures), flush=True)
    os._exit(0)  # teardown is not measured, and some contenders leave threads behind


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
