"""What front ends need, when workers run the turns."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from cluster.fleet import until, working
from server.kit import Hold, all_events, as_, client_of, send, serving, until_idle

from tasuki import Agent, Context, Expose, Limits, PageTools, Team
from tasuki.cluster import Cluster
from tasuki.server import Caller
from tasuki.testing import ScriptedModel, call

BIG = "語\0" * 5000  # more than one notification holds
HI = {"id": "1", "role": "user", "content": "Hi"}


class Desk:
    def __init__(self, url, script):
        self.paid = []

        async def pay(ctx: Context) -> None:
            self.paid.append(1)
            for data in (1, BIG, 3):
                ctx.emit(data)
            ctx.send_file("receipt.txt", "Paid.")

        self.model = ScriptedModel(script)
        agent = Agent("a", tools=[pay, PageTools()])
        self.team = Team(agent, model=self.model, store=url, expose=Expose(emitted=["pay"]))
        self.cluster = Cluster(self.team)


@pytest.fixture
async def open_desk(fleet):
    async with AsyncExitStack() as stack:

        async def open_desk(*script):
            desk = Desk(fleet.url, script)
            await stack.enter_async_context(desk.team)
            await stack.enter_async_context(working(desk.team))
            stack.push_async_callback(desk.cluster.drain, 0)
            return desk

        yield open_desk


def run_input(run_id, *more, **fields):
    return {"threadId": "t", "runId": run_id, "messages": [HI, *more], **fields}


async def test_emitted_data_files_limits_page_tools_and_regenerate(open_desk):
    desk = await open_desk(*[call("pay"), "Done."] * 4, call("locate"), "Kyoto.", "A title.", call("pay"))
    callers = {"a": Caller("a"), "b": Caller("b", limits=Limits(steps=1)), "c": Caller("c", max_runs=0)}
    client = client_of(
        desk.team, turns=desk.cluster, auth=lambda request: callers[request.headers["authorization"][7:]]
    )
    client.headers.update(as_("a"))

    events = await all_events(await send(client, thread="rest", stream=True))
    assert [event.get("data", event["type"]) for event in events[1:7]] == [
        "tool_started",
        1,
        BIG,
        3,
        "file",
        "tool_finished",
    ]

    answer = (await client.post("/v1/chat/completions", json={"messages": [HI]})).json()
    link = answer["choices"][0]["message"]["content"].partition("(")[2].removesuffix(")")
    assert (await client.get(link)).text == "Paid."

    for run_id in "12":
        assert (await all_events(await client.post("/ag-ui", json=run_input(run_id))))[-1][
            "result"
        ] == "Done."
    assert len(desk.paid) == 3

    tools = [{"name": "locate", "description": ""}]
    last = (await all_events(await client.post("/ag-ui", json=run_input("3", tools=tools))))[-1]
    result = {
        "id": "2",
        "role": "tool",
        "toolCallId": last["outcome"]["pendingToolCallIds"][0],
        "content": "K",
    }
    assert "Kyoto." in (await client.post("/ag-ui", json=run_input("4", result, tools=tools))).text

    await client.post("/v1/chat/completions", json={"messages": [HI], "model": "tasuki-no-tools"})
    assert desk.model.requests[-1].brief.tools == ()
    assert (await send(client, who="b")).json()["error"]["code"] == "limit_exceeded"
    assert (await send(client, who="c")).status_code == 429


async def test_closing_a_stream_stops_the_run_at_its_worker(open_desk, fleet):
    hold = Hold(call("pay"))
    desk = await open_desk(hold)
    async with serving(desk.team, turns=desk.cluster) as client:
        request = asyncio.create_task(client.post("/ag-ui", json=run_input("1")))
        await hold.reached.wait()
        request.cancel()
        assert await until_idle(desk.team) == "cancelled"
        await until(lambda: not fleet.query("SELECT FROM tasuki_inbox"))
    assert desk.paid == []


async def test_a_stop_comes_before_an_effect_even_if_no_interrupt_has_arrived(open_desk, fleet):
    hold = Hold(call("pay"))
    desk = await open_desk(hold)
    request = asyncio.create_task(
        client_of(desk.team, turns=desk.cluster).post("/ag-ui", json=run_input("1"))
    )
    await hold.reached.wait()
    fleet.query("UPDATE tasuki_inbox SET cancelled = true RETURNING id")
    hold.go.set()
    assert ((await all_events(await request))[-1]["outcome"], desk.paid) == ({"type": "cancelled"}, [])
