"""Small journals, and other processes that hold threads. Run as a script, this is such a process."""

import asyncio
import os
import subprocess
import sys

from tasuki import Agent, StoreError, Team
from tasuki.events import Posted
from tasuki.stores import ThreadInfo, open_store
from tasuki.testing import ScriptedModel, call


def ignore():
    pass


def info_of(thread, length, *, status="done", metadata=None, updated=1.0):
    return ThreadInfo(thread, status, "agent", "title", metadata or {}, length, 1.0, updated)


class Pen:
    """A claim that keeps count of its thread's events."""

    def __init__(self, claim, thread):
        self.claim, self.thread = claim, thread
        self.length = claim.info.length if claim.info else 0

    @classmethod
    async def take(cls, store, thread, on_busy="queue", on_interrupt=ignore):
        return cls(await store.claim(thread, on_busy, on_interrupt), thread)

    async def write(self, *texts, durable=False, **info):
        events = [Posted(text=text, seq=self.length + n) for n, text in enumerate(texts, 1)]
        length = self.length + len(events)
        await self.claim.append(events, info_of(self.thread, length, **info), durable=durable)
        self.length = length

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.claim.release()


async def write(store, thread, *texts, **options):
    async with await Pen.take(store, thread) as pen:
        await pen.write(*texts, **options)


async def delete(store, thread):
    async with await Pen.take(store, thread) as pen:
        await pen.claim.delete()


async def texts(store, thread, after=0):
    return [event.text for event in await store.read(thread, after)]


class Process:
    """One of the roles below, in a process of its own."""

    def __init__(self, role, location, *arguments):
        command = [sys.executable, "-X", "dev", "-W", "error", __file__, role, str(location), *arguments]
        pipe = subprocess.PIPE
        self.popen = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    async def hear(self):
        return (await asyncio.to_thread(self.popen.stdout.readline)).strip()

    def tell(self):
        print(file=self.popen.stdin, flush=True)

    async def finish(self):
        _, errors = await asyncio.to_thread(self.popen.communicate, timeout=120)
        assert (self.popen.returncode, errors) == (0, "")

    def kill(self):
        if self.popen.returncode is None:
            with self.popen:
                self.popen.kill()


async def hold(store, thread):
    """Hold the thread, and when told, try to write again. The store is never closed."""
    async with await Pen.take(store, thread) as pen:
        await pen.write("held")
        print("holding", flush=True)
        await asyncio.to_thread(input)
        try:
            await pen.write("again")
            print("wrote", flush=True)
        except StoreError:
            print("refused", flush=True)


async def hold_until_asked(store, thread):
    asked = asyncio.Event()
    async with await Pen.take(store, thread, on_interrupt=asked.set) as pen:
        print("holding", flush=True)
        await asked.wait()
        await pen.write("stopped")


async def run_until_killed(store, *threads):
    """Hold threads that are stored as running."""
    for thread in threads:
        pen = await Pen.take(store, thread)
        await pen.write("started", status="running", metadata={"owner": thread[0]}, updated=float(thread[1:]))
    print("holding", flush=True)
    await asyncio.to_thread(input)


async def run_and_end(store, thread):
    for _ in range(150):
        async with await Pen.take(store, thread, "reject") as pen:
            await pen.write("started", status="running")
            await pen.write("ended")


async def count_threads(store):
    """When told, open the store, and say how many of its threads are alice's."""
    print("ready", flush=True)
    await asyncio.to_thread(input)
    await write(store, f"process {os.getpid()}", "x")
    print(len(await store.threads(metadata={"owner": "alice"})), flush=True)


def echo_team(store):
    async def echo(text: str) -> str:
        """Say it back."""
        await asyncio.sleep(0.001)
        return text

    def reply(request):
        last = request.messages[-1]
        return last.content if last.role == "tool" else call("echo", text=last.content)

    return Team(Agent("echo", tools=[echo]), model=ScriptedModel([reply], repeat=True), store=store)


async def send(store, thread, name):
    """When told, send ten messages. The first also races other processes to set up the store."""
    team = echo_team(store)
    print("ready", flush=True)
    await asyncio.to_thread(input)
    for turn in range(10):
        await team.run(f"{name} {turn}", thread=thread)


async def fork(store, thread):
    """Fork while holding. The child tries its parent's claim, outlives it, and then writes for itself."""
    pen = await Pen.take(store, thread)
    await pen.write("parent")
    await store.read(thread)
    parent = os.getpid()
    if os.fork():
        await asyncio.to_thread(input)
        await pen.write("parent again")
        await store.aclose()
        os._exit(0)

    async def child():
        try:
            await pen.write("stolen")
        except StoreError:
            await pen.claim.release()
            await write(store, "other", "before")
            print("refused", flush=True)
        while os.getppid() == parent:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await write(store, thread, "child")

    asyncio.run(child())
    print("done", flush=True)
    os._exit(0)


if __name__ == "__main__":
    import warnings

    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    role, location, *arguments = sys.argv[1:]
    asyncio.run(globals()[role](open_store(location), *arguments), debug=False)
