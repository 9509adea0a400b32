"""Real `tasuki serve --workers` and `tasuki worker` processes on one database, all on loopback."""

import asyncio
import itertools
import os
import re
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psycopg

from tasuki.cluster import Worker

TEAM = str(Path(__file__).with_name("shop.py"))


async def until(condition, seconds=240):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        await asyncio.sleep(0.02)
    return value


@asynccontextmanager
async def working(team, drain_seconds=0, **options):
    """Run a worker in this process. Awaiting what this gives stops it early."""
    stop = asyncio.Event()
    ready = asyncio.Event()
    task = asyncio.create_task(Worker(team, drain_seconds=drain_seconds, **options).run(stop, ready.set))
    task.add_done_callback(lambda _: ready.set())

    async def stopped():
        stop.set()
        await task

    try:
        await ready.wait()
        yield stopped
    finally:
        await stopped()


class Fleet:
    def __init__(self, url, folder, delay=0.0, checkout=None):
        """With `checkout`, the processes run the Tasuki and the team that are in that folder."""
        self.url = url
        self.folder = Path(folder)
        self.processes = []
        self._env = os.environ | {"TASUKI_STORE": url, "SHOP_FOLDER": str(folder), "SHOP_DELAY": str(delay)}
        self._env["PYTHONPATH"] = str(Path(__file__).parents[1])
        self.team = TEAM
        if checkout:
            self._env["PYTHONPATH"] = str(checkout / "src")
            self.team = str(checkout / "tests/cluster/shop.py")
        self._numbers = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    async def worker(self, *options):
        process, _ = await self._start(
            "Working", "worker", self.team, "--deps", f"{self.team}:deps", *options
        )
        return process

    async def server(self):
        process, found = await self._start(r"(http://\S+\d)", "serve", self.team, "--workers", "--port", "0")
        process.url = found[1]
        return process

    def lines(self, file):
        """What the team wrote: the time, the process id, and its words."""
        path = self.folder / file
        rows = map(str.split, path.read_text().splitlines()) if path.exists() else ()
        return [(float(when), int(pid), *words) for when, pid, *words in rows]

    async def at_gate(self, name, times=1):
        """The process that has reached the gate last, once it has been reached so many times."""
        arrivals = await until(
            lambda: [pid for _, pid, gate in self.lines("gates") if gate == name][times - 1 :]
        )
        return next(process for process in self.processes if process.pid == arrivals[-1])

    def open_gate(self, name):
        (self.folder / name).touch()

    def query(self, statement, *values):
        with psycopg.connect(self.url, autocommit=True) as connection:
            return connection.execute(statement, values or None).fetchall()

    async def _start(self, ready, *arguments):
        log = self.folder / f"{arguments[0]}-{next(self._numbers)}.log"
        command = [sys.executable, "-m", "tasuki", *arguments]
        with log.open("w") as output:
            process = subprocess.Popen(command, env=self._env, cwd=self.folder, stdout=output, stderr=output)  # noqa: ASYNC220
        self.processes.append(process)
        found = await until(lambda: re.search(ready, log.read_text()) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        return process, found
