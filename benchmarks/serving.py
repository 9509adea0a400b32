"""What the HTTP server costs: memory for many streams, CPU beside the bare library, and a stalled reader.

    python benchmarks/serving.py [--streams 1000]

The server is a process of its own on loopback, with a SQLite store and a model that only writes words, so
all the CPU is Tasuki's and the web stack's. It reads its own memory from `resource`, so it needs POSIX.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp

from tasuki import Agent, Team
from tasuki.completion import Listener, Reply, Request

AT_ONCE = 20
LONG_CHAT = 200
PROTOCOLS = ("REST", "Chat Completions", "AI SDK", "AG-UI")
DELTAS_A_SECOND = (30, 100)  # at the first rate each has a write of its own


class Writer:
    """Takes the user's message as its orders: how many words, of what size, and the pause after each."""

    name, priced = "writer", True

    async def complete(self, request: Request, listener: Listener) -> Reply:
        words, size, pause = json.loads(request.messages[-1].content)
        word = "x" * (size - 1) + " "
        for _ in range(words):
            listener.text(word)
            await asyncio.sleep(pause)
        return Reply(word * words)

    async def aclose(self) -> None:
        """There is nothing to close."""


def orders(words: int, size: int = 5, pause: float = 0) -> str:
    return json.dumps([words, size, pause])


def make_team(store: Path) -> Team:
    return Team(Agent("writer"), model=Writer(), store=store)


def run_server(store: Path) -> None:
    from tasuki.server import create_app, serve

    app = create_app(make_team(store))

    @app.get("/spent")
    async def spent() -> dict[str, float]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return {"cpu": time.process_time(), "mb": peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)}

    serve(app, port=0, on_ready=lambda url: print(url, flush=True))


class Client:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.session, self.open, self.most_open = session, 0, 0

    async def spent(self, what: str) -> float:
        async with self.session.get("/spent") as response:
            return float((await response.json())[what])

    async def stream(self, text: str) -> None:
        async with self.session.post("/threads", json={"input": text, "stream": True}) as response:
            self.open += 1
            self.most_open = max(self.most_open, self.open)
            body = await response.read()
            self.open -= 1
        if json.loads(body.rpartition(b"data: ")[2]).get("status") != "done":
            raise SystemExit(f"A run did not finish: {body[-300:]!r}")


class Chat:
    """One conversation, as a client of that protocol sends it."""

    def __init__(self, client: Client, protocol: str) -> None:
        self._session = client.session
        self._protocol = protocol
        self._id = os.urandom(12).hex()
        self._messages: list[dict[str, Any]] = []

    async def send(self, text: str) -> None:
        self._add("user", text)
        messages = self._messages
        path, body = {
            "REST": (f"/threads/{self._id}/messages", {"input": text, "stream": True}),
            "Chat Completions": ("/v1/chat/completions", {"messages": messages, "stream": True}),
            "AI SDK": ("/ai-sdk", {"id": self._id, "messages": messages}),
            "AG-UI": ("/ag-ui", {"threadId": self._id, "runId": str(len(messages)), "messages": messages}),
        }[self._protocol]
        async with self._session.post(path, json=body, headers={"X-Tasuki-Chat": self._id}) as response:
            if b"xxxx " not in await response.read():
                raise SystemExit(f"A run on {self._protocol} gave no text.")
        self._add("assistant", "xxxx ")

    def _add(self, role: str, text: str) -> None:
        parts = [{"type": "text", "text": text}]
        content = {"parts": parts} if self._protocol == "AI SDK" else {"content": text}
        self._messages.append({"id": str(len(self._messages)), "role": role, **content})


async def cpu_per_run(
    run: Callable[[], Awaitable[Any]], clock: Callable[[], Awaitable[float]], runs: int
) -> float:
    async def lane(count: int) -> None:
        for _ in range(count):
            await run()

    await lane(5)
    started = await clock()
    await asyncio.gather(*(lane(runs // AT_ONCE) for _ in range(AT_ONCE)))
    return (await clock() - started) / runs


async def compare_cpu(client: Client, team: Team) -> None:
    async def bare(text: str) -> None:
        async for _ in team.stream(text, thread=os.urandom(12).hex()):
            pass

    async def own_clock() -> float:
        return time.process_time()

    async def costs(
        run: Callable[[str], Awaitable[None]], clock: Callable[[], Awaitable[float]]
    ) -> list[float]:
        short = await cpu_per_run(lambda: run(orders(1)), clock, 600)
        per_delta = [
            (await cpu_per_run(partial(run, orders(101, pause=1 / rate)), clock, 40) - short) / 100
            for rate in DELTAS_A_SECOND
        ]
        return [seconds * 1e6 for seconds in (short, *per_delta)]

    library, server = await costs(bare, own_clock), await costs(client.stream, lambda: client.spent("cpu"))
    names = ["run", *(f"delta at {rate} a second" for rate in DELTAS_A_SECOND)]
    for name, alone, served in zip(names, library, server, strict=True):
        print(f"CPU per {name}: library {alone:.0f} µs, server {served:.0f} µs ({served / alone:.1f}x)")


async def compare_protocols(client: Client) -> None:
    """Time a turn of one word in a new chat and in a long one, which its client sends whole, and a delta."""
    for protocol in PROTOCOLS:
        clock = partial(client.spent, "cpu")

        async def first_turn(words: int, protocol: str = protocol) -> None:
            await Chat(client, protocol).send(orders(words))

        short = await cpu_per_run(partial(first_turn, 1), clock, 400)
        delta = (await cpu_per_run(partial(first_turn, 501), clock, 40) - short) / 500
        chat = Chat(client, protocol)
        for _ in range(LONG_CHAT):
            await chat.send(orders(1))
        started = await clock()
        for _ in range(50):
            await chat.send(orders(1))
        long = (await clock() - started) / 50
        print(
            f"{protocol}: first turn {short * 1e3:.2f} ms, after {LONG_CHAT} turns {long * 1e3:.2f} ms, "
            f"delta {delta * 1e6:.0f} µs"
        )


async def hold_streams(client: Client, count: int) -> None:
    idle = await client.spent("mb")
    await asyncio.gather(*(client.stream(orders(100, pause=0.1)) for _ in range(count)))
    peak = await client.spent("mb")
    print(f"{client.most_open} streams open at once, 100 deltas each: peak {peak:.0f} MB, from {idle:.0f} MB")


async def stall_readers(client: Client, port: int) -> None:
    async def typical() -> float:
        times = []
        for _ in range(20):
            started = time.perf_counter()
            await client.stream(orders(20, pause=0.005))
            times.append(time.perf_counter() - started)
        return statistics.median(times) * 1e3

    alone = await typical()
    body = json.dumps({"input": orders(500, 20_000, 0.005), "stream": True})
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", port)) as stalled:
        stalled.sendall(f"POST /threads/stalled/messages HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        beside = await typical()
        async with client.session.get("/threads/stalled/events") as response:
            is_done = b'"status":"done"' in await response.read()
    print(f"A 20-word stream: {alone:.0f} ms alone, {beside:.0f} ms beside one that reads none of its 10 MB")
    print(f"The stalled reader's own run {'finished' if is_done else 'DID NOT finish'}")


async def measure(url: str, folder: Path, streams: int) -> None:
    connector = aiohttp.TCPConnector(limit=0)
    async with (
        aiohttp.ClientSession(url, connector=connector) as session,
        make_team(folder / "bare.db") as team,
    ):
        client = Client(session)
        await hold_streams(client, streams)
        await compare_cpu(client, team)
        await compare_protocols(client)
        await stall_readers(client, int(url.rpartition(":")[2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return run_server(options.serve)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, options.streams + 500), hard))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--serve", f"{folder}/served.db"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip() if server.stdout else ""
                return asyncio.run(measure(url, Path(folder), options.streams))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
