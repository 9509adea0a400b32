"""Teams, models and clients for the server's tests. Every server here listens on loopback."""

import asyncio
import json
import re
import socket
from contextlib import asynccontextmanager

import httpx

from tasuki import Agent, Question, Team, create_app, tool
from tasuki.server import Caller
from tasuki.server.process import Server
from tasuki.testing import ScriptedModel

CALLERS = {
    "alice": "alice",
    "bob": "bob",
    "carol": Caller("carol", approves=["refund"], metadata={"plan": "free"}),
    "ops": Caller("ops", operator=True),
}


def auth(request):
    return CALLERS.get(request.headers.get("authorization", "").removeprefix("Bearer "))


def as_(name):
    return {"Authorization": f"Bearer {name}"}


class Retry(str):
    """In a reply's text: the call is retried here, so the text before is void."""


RETRY = Retry("<retry>")


class SlowModel(ScriptedModel):
    """Writes a word at a time, letting other tasks run in between."""

    def __init__(self, script, pause=0.004, **options):
        super().__init__(script, **options)
        self.pause = pause

    async def complete(self, request, listener):
        reply = await super().complete(request, type("Deaf", (), {"streaming": False}))
        for number, attempt in enumerate(reply.text.split(RETRY)):
            if number:
                listener.retry("PRIVATE provider body", self.name, 0)
            for word in re.findall(r"\s*\S+\s*", attempt):
                listener.text(word)
                await asyncio.sleep(self.pause)
        reply.text = attempt
        return reply


class Hold:
    """A step of a script that waits until it is let go."""

    def __init__(self, reply="Done."):
        self.reached, self.go, self._reply = asyncio.Event(), asyncio.Event(), reply

    async def __call__(self, request):
        self.reached.set()
        await self.go.wait()
        return self._reply


class Support:
    """Triage and billing, whose refunds need approval."""

    def __init__(self, script, *, repeat=False, **options):
        self.refunds = []

        @tool(approval=True)
        def refund(order: str) -> str:
            self.refunds.append(order)
            return "PRIVATE result"

        def look_up() -> str:
            return "PRIVATE record"

        def ask() -> Question:
            return Question("How many?", int)

        billing = Agent("billing", "PRIVATE instructions", description="Bills.", tools=[refund, look_up, ask])
        self.model = SlowModel(script, repeat=repeat)
        triage = Agent("triage", "PRIVATE instructions", tools=[refund, look_up, ask], handoffs=[billing])
        self.team = Team(triage, model=self.model, **options)


def client_of(team, peer="127.0.0.1", **options):
    """A client that calls the app in process. It gets a stream only once that has ended."""
    return client_for(create_app(team, **options), peer)


def client_for(app, peer="127.0.0.1"):
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(app, client=(peer, 1)), base_url="http://localhost"
    )


@asynccontextmanager
async def serving(team, **options):
    """A client of a real uvicorn."""
    server = Server(create_app(team, drain_seconds=1, **options))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        task = asyncio.create_task(server.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        try:
            async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=30) as client:
                yield client
        finally:
            server.should_exit = True
            await task


async def send(client, text="Hi", thread="t", who=None, **body):
    headers = as_(who) if who else {}
    return await client.post(f"/threads/{thread}/messages", json={"input": text, **body}, headers=headers)


async def until_idle(team, thread="t"):
    """Return the thread's status once its run has stopped."""
    async with asyncio.timeout(30):
        while (status := (await team.threads.info(thread)).status) == "running":  # noqa: ASYNC110
            await asyncio.sleep(0.005)
    return status


async def until(condition):
    async with asyncio.timeout(30):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def until_mailed(team, thread="t"):
    await until(lambda: team.threads.store.read_log(f"steer/{thread}"))


async def events_in(response):
    """Each event of a stream, with its SSE id as "@"."""
    place = None
    async for line in response.aiter_lines():
        if line.startswith("id: "):
            place = line[4:]
        elif line.startswith("data: "):
            yield json.loads(line[6:]) | {"@": place}


async def all_events(response):
    return [event async for event in events_in(response)]


def screen(events):
    """What a client would show for these events: whole texts, and the type of all else."""
    shown, text = [], ""
    for event in events:
        if event["type"] == "text_delta":
            text += event["text"]
        elif event["type"] == "text_ended":
            shown += [] if event["discarded"] else [text]
            text = ""
        else:
            shown.append(f"<{event['type']}>")
    assert not text
    return shown
