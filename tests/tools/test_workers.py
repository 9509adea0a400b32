"""Sync functions run on threads that a hung one cannot use up."""

import asyncio
import subprocess
import sys
import threading

import httpx

from tasuki import Agent, Team, create_app, tool
from tasuki.testing import ScriptedModel, call
from tasuki.tools import calling


def call_the_named_tool(request):
    last = request.messages[-1]
    return last.content if last.role == "tool" else call(last.content)


async def test_hung_tools_hold_up_neither_other_tools_nor_sign_in():
    gate = threading.Event()
    hang = tool(lambda: gate.wait(), name="hang", timeout=0.05)
    quick = tool(lambda: "fine", name="quick")
    team = Team(Agent("a", tools=[hang, quick]), model=ScriptedModel([call_the_named_tool], repeat=True))
    transport = httpx.ASGITransport(create_app(team, auth=lambda request: "bob"))
    try:
        await asyncio.gather(*(team.run("hang") for _ in range(300)))
        assert (await team.run("quick")).output == "fine"
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
            assert (await client.get("/threads")).status_code == 200
    finally:
        gate.set()


def test_a_hung_tool_does_not_keep_the_process_alive():
    program = """
import threading
from tasuki import Agent, Team, tool
from tasuki.testing import ScriptedModel, call

hang = tool(lambda: threading.Event().wait(), name="hang", timeout=0.05)
print(Team(Agent("a", tools=[hang]), model=ScriptedModel([call("hang"), "Sorry."])).run_sync("go").output)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=100) == "Sorry.\n"


async def test_a_tool_with_too_many_hung_calls_is_refused_until_they_return(monkeypatch):
    monkeypatch.setattr(calling, "MAX_ABANDONED", 2)
    gate = threading.Event()
    stuck = tool(lambda: gate.wait(), name="stuck", timeout=0.01)
    team = Team(Agent("a", tools=[stuck]), model=ScriptedModel([call_the_named_tool], repeat=True))
    try:
        outputs = [(await team.run("stuck")).output for _ in range(3)]
    finally:
        gate.set()
    assert ["may have run" in output for output in outputs] == [True, True, False]
    assert "Not run" in outputs[2]
    while "Not run" in (await team.run("stuck")).output:  # noqa: ASYNC110 (until the threads have returned)
        await asyncio.sleep(0.01)
