"""A2A and MCP, when workers run the turns."""

from contextlib import AsyncExitStack

import pytest
from a2a import types as a2a
from cluster.fleet import working
from server.a2a_kit import answer, decide, peer_of, read, state
from server.kit import Hold, Support, serving, until_idle
from server.mcp_kit import User, connected

from tasuki.cluster import Cluster
from tasuki.testing import call

REFUND = [call("transfer_to_billing"), call("refund", order="A7"), "Refunded."]


@pytest.fixture
async def open_shop(fleet):
    """Return the team's side, and clients of two servers."""
    async with AsyncExitStack() as stack:

        async def open_shop(*script):
            support = Support(script, store=fleet.url)
            await stack.enter_async_context(working(support.team))
            teams = [Support([], store=fleet.url).team for _ in range(2)]
            servers = [serving(team, turns=Cluster(team), a2a=True, mcp=True) for team in teams]
            stack.push_async_callback(support.team.aclose)
            return support, *[await stack.enter_async_context(server) for server in servers]

        yield open_shop


async def test_a_task_goes_on_at_any_server(open_shop):
    hold = Hold()
    support, *servers = await open_shop(*REFUND, hold, call("refund", order="B8"))
    one, two = [await peer_of(http) for http in servers]
    task = await one.send("Refund A7.", context_id="c", message_id="1")
    assert await two.send("Refund A7.", context_id="c", message_id="1") == task
    updates = one.subscribe(task)
    await anext(updates)
    for stream in (two.stream(decide(task), task_id=task.id), updates):
        assert state((await read(stream))[-1].status_update) == "COMPLETED"

    at_once = a2a.SendMessageConfiguration(return_immediately=True)
    slow = await one.send("Think.", context_id="c", configuration=at_once)
    await hold.reached.wait()
    assert state(await two.cancel(slow)) == "CANCELED"
    waiting = await one.send("Refund B8.", context_id="c")
    assert answer(await two.send("Refund A7.", context_id="c", message_id="1")).text == "Refunded."
    assert (state(await two.cancel(waiting)), support.refunds) == ("CANCELED", ["A7"])


async def test_an_mcp_call_is_approved_and_read_at_any_server(open_shop):
    support, one, two = await open_shop(*REFUND)
    async with connected(one, user=User({"approve": True})) as client:
        result = await client.call_tool("ask", {"message": "Refund A7.", "thread": "t"})
    async with connected(two) as client:
        assert (await client.call_tool("check", {"thread": "t"})).content == result.content
    assert (await until_idle(support.team), support.refunds) == ("done", ["A7"])
