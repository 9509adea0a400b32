"""Limits that an auth function gives to one caller."""

import asyncio

import pytest
from server.kit import Hold, Support, client_of, send

from tasuki import Limits, UsageError
from tasuki.server import Caller, quota
from tasuki.testing import call


def client_with(team, **limits):
    callers = {"free": Caller("free", **limits), "paid": Caller("paid")}
    return client_of(team, auth=lambda request: callers[request.headers["authorization"].split()[1]])


async def test_a_callers_limits_bound_their_runs_and_resumes_alone():
    client = client_with(Support([call("look_up"), call("look_up"), "Done."]).team, limits=Limits(steps=1))
    assert (await send(client, who="free")).json()["error"]["code"] == "limit_exceeded"
    resumed = await client.post("/threads/t/resume", headers={"authorization": "Bearer free"})
    assert resumed.json()["error"]["code"] == "limit_exceeded"
    assert (await send(client, who="paid")).json()["output"] == "Done."


async def test_a_callers_runs_in_flight():
    hold = Hold()
    client = client_with(Support([hold, "Paid."]).team, max_runs=1)
    first = asyncio.create_task(send(client, who="free"))
    await hold.reached.wait()
    assert (await send(client, thread="u", who="free")).status_code == 429
    assert (await send(client, who="paid")).status_code == 200
    hold.go.set()
    await first


async def test_a_callers_runs_in_a_minute(monkeypatch):
    client = client_with(Support(["Hello."], repeat=True).team, runs_per_minute=2)

    async def attempt(second, who="free"):
        monkeypatch.setattr(quota, "monotonic", lambda: second)
        return (await send(client, who=who)).headers.get("retry-after")

    assert [await attempt(second) for second in (0, 10, 20, 60, 61, 500)] == [
        None,
        None,
        "40",
        None,
        "9",
        None,
    ]
    assert [await attempt(500, "paid") for _ in range(3)] == [None] * 3


@pytest.mark.parametrize("option", [{"limits": 5}, {"max_runs": -1}, {"runs_per_minute": "10"}])
def test_a_limit_that_makes_no_sense_is_refused(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        Caller("a", **option)
