"""Closing a chat protocol's connection stops its run, and only its run."""

import asyncio
import contextlib

import pytest
from server.kit import Hold, send, serving

from tasuki import Agent, Team
from tasuki.server import LocalTurns
from tasuki.testing import ScriptedModel, call

HI = [{"role": "user", "content": "Hi"}]
REQUESTS = {
    "ag-ui": ("/ag-ui", {"threadId": "t", "runId": "r", "messages": [{"id": "1", **HI[0]}]}),
    "ai-sdk": (
        "/ai-sdk",
        {"id": "t", "messages": [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]},
    ),
    "chat": ("/v1/chat/completions", {"messages": HI}),
    "chat stream": ("/v1/chat/completions", {"messages": HI, "stream": True}),
}


class Desk:
    """Its first tool waits, and then its second has an effect."""

    def __init__(self, *, swallows=False):
        self.reached, self.ended = asyncio.Event(), asyncio.Event()
        self.refunds = []

        async def wait() -> None:
            self.reached.set()
            with contextlib.suppress(*[asyncio.CancelledError] * swallows):
                await asyncio.Event().wait()

        def refund() -> None:
            self.refunds.append(1)

        def observe(thread, events):
            return lambda event: event.type == "run_ended" and self.ended.set()

        agent = Agent("a", tools=[wait, refund], parallel_calls=False)
        model = ScriptedModel([[call("wait"), call("refund")], "Done."])
        self.team = Team(agent, model=model, observers=[observe])


@pytest.mark.parametrize("swallows", [False, True])
@pytest.mark.parametrize("name", REQUESTS)
async def test_no_effect_follows_even_if_a_tool_swallows_the_cancel(name, swallows):
    desk = Desk(swallows=swallows)
    path, body = REQUESTS[name]
    async with serving(desk.team) as client:
        request = asyncio.create_task(client.post(path, json=body))
        await desk.reached.wait()
        request.cancel()
        await asyncio.wait_for(desk.ended.wait(), 30)
    assert desk.refunds == []


class WatchedTurns(LocalTurns):
    def __init__(self, team):
        super().__init__(team)
        self.calls = asyncio.Queue()

    async def submit(self, turn):
        self.calls.put_nowait("submit")
        return await super().submit(turn)

    async def stop(self, turn):
        await super().stop(turn)
        self.calls.put_nowait("stop")


async def test_a_message_that_is_stopped_while_it_queues_never_runs_and_stops_no_other():
    hold = Hold()
    team = Team(Agent("a"), model=ScriptedModel([hold]))
    turns = WatchedTurns(team)
    path, body = REQUESTS["ai-sdk"]
    async with serving(team, turns=turns) as client:
        first = asyncio.create_task(send(client, "First"))
        await hold.reached.wait()
        second = asyncio.create_task(client.post(path, json=body))
        assert [await turns.calls.get(), await turns.calls.get()] == ["submit", "submit"]
        second.cancel()
        assert await turns.calls.get() == "stop"
        hold.go.set()
        assert (await first).json()["status"] == "done"
    assert [message.content for message in await team.threads.messages("t")] == ["First", "Done."]
