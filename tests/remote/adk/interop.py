"""A `RemoteAgent` drives an agent on Google's ADK, which uv installs in an environment of its own.

That takes a minute, so `make test` leaves it out. Run `.venv/bin/pytest tests/remote/adk/interop.py`.
"""

import socket
import subprocess
from pathlib import Path

import httpx
import pytest
from helpers import of_type, results_shown

from tasuki import Agent, Answer, Approve, Attachment, Reject, RemoteAgent, Team
from tasuki.testing import ScriptedModel, call, transfer

AGENT = Path(__file__).with_name("agent.py")
UV = Path(__file__).parents[3] / ".tools/bin/uv"


@pytest.fixture(scope="module")
def url():
    subprocess.run([UV, "sync", "--quiet", "--script", AGENT], check=True)
    python = subprocess.check_output([UV, "python", "find", "--script", AGENT], text=True).strip()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = subprocess.Popen([python, AGENT, str(listener.fileno())], pass_fds=[listener.fileno()])
    try:
        card = httpx.get(f"{address}/.well-known/agent-card.json", timeout=200).json()
        assert card["supportedInterfaces"][0]["protocolVersion"] == "1.0"
        yield address
    finally:
        server.kill()
        server.wait()


async def test_a_handoff_over_two_turns(url):
    model = ScriptedModel([transfer("billing")], repeat=True)
    team = Team(Agent("triage", handoffs=[RemoteAgent("billing", url)]), model=model, store=":memory:")
    await team.run("one", thread="t")
    heard = [event async for event in team.stream("two", thread="t")]
    assert model.shown("triage").brief.tools[0].description == "Refunds, on ADK."
    assert heard[-1].result.output == "I heard ['one', 'two']"
    assert "".join(event.text for event in of_type(heard, "text_delta")) == "I heard ['one', 'two']"
    assert of_type(heard, "commentary") == []


async def test_as_a_tool_that_uses_a_tool_of_its_own(url):
    model = ScriptedModel([call("billing", task="look_up"), "Done."])
    await Team(Agent("triage", tools=[RemoteAgent("billing", url).as_tool()]), model=model).run("go")
    assert results_shown(model, "triage") == ["look_up gave {'plan': 'gold'}"]


@pytest.mark.parametrize(("decision", "output"), [(Approve(), "{'refunded': 1}"), (Reject(), "rejected")])
async def test_its_tool_confirmation_is_our_approval(url, tmp_path, decision, output):
    def restarted():
        return Team(RemoteAgent("billing", url), store=tmp_path / "db")

    [pending] = (await restarted().run("refund A-1", thread="t")).pending
    assert (pending.kind, pending.tool, pending.arguments) == ("approval", "refund", {"order": "A-1"})
    assert output in (await restarted().resume("t", {pending.id: decision})).output


async def test_its_long_running_tool_is_our_question(url):
    team = Team(RemoteAgent("billing", url), store=":memory:")
    [pending] = (await team.run("ask_colour", thread="t")).pending
    assert (await team.resume("t", {pending.id: Answer("red")})).output == "ask_colour gave {'result': 'red'}"


async def test_a_new_message_closes_what_it_waits_for(url):
    team = Team(RemoteAgent("billing", url), store=":memory:")
    await team.run("refund B-2", thread="t")
    assert "Never mind." in (await team.run("Never mind.", thread="t")).output


async def test_a_file_goes_there_and_back(url):
    result = await Team(RemoteAgent("billing", url)).run(["See.", Attachment("image/png", data=b"png")])
    assert [file.data for file in of_type(result.events, "file_sent")] == [b"png"]
