import asyncio
import gc
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tasuki import Agent, Attachment, MCPServer, Team, TeamError, ToolError, load_team
from tasuki.errors import OutcomeUnknown
from tasuki.mcp import MCPUnavailable
from tasuki.testing import ScriptedModel, call, transfer

pytest.importorskip("mcp")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="probes processes with signals")

SCRIPT = Path(__file__).with_name("mcp_sample_server.py")


def stdio(**options):
    return MCPServer(sys.executable, [SCRIPT], **options)


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


async def use(server, tool, /, **arguments):
    return await next(t for t in await server.tools() if t.name == tool)(**arguments)


class Hosted:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url, self.process = f"http://127.0.0.1:{self.port}/mcp", None

    def start(self, *flags):
        self.stop()
        self.process = subprocess.Popen([sys.executable, SCRIPT, str(self.port), *flags])
        wait_until(self._is_listening)
        return self.url

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def hosted():
    host = Hosted()
    yield host
    host.stop()


@pytest.fixture(params=["stdio", "http", "http with sessions"])
def server(request, hosted):
    flags = ["--legacy"] if "sessions" in request.param else []
    made = stdio() if request.param == "stdio" else MCPServer(url=hosted.start(*flags))
    yield made
    asyncio.run(made.aclose())


def last_result(request):
    return request.messages[-1].content


async def test_one_server_serves_two_agents_in_concurrent_runs_and_shuts_down(server, hosted, caplog):
    def work(request):
        if request.messages[-1].role == "tool":
            return last_result(request)
        if request.agent == "a" and request.messages[0].content == "b":
            return transfer("b")
        return call("meet", name=request.agent, party=10)

    entry = Agent("a", tools=[server], handoffs=[Agent("b", tools=[server])])
    team = Team(entry, model=ScriptedModel([work], repeat=True))
    results = await asyncio.gather(*(team.run(name) for name in "ab" * 5))
    pid = await use(server, "pid")
    assert [result.output for result in results] == [f"{name} met in {pid}" for name in "ab" * 5]
    await asyncio.create_task(team.aclose())
    assert is_alive(pid) == bool(hosted.process)
    assert not caplog.records


async def test_a_call_in_flight_at_a_death_is_not_repeated_unasked(server, hosted, tmp_path):
    pay = call("pay_and_die", ledger=str(tmp_path / "ledger"))
    model = ScriptedModel([pay, pay])
    result = await Team(Agent("a", tools=[server]), model=model).run("Pay")
    assert "may have run" in last_result(model.shown("a"))
    assert (result.status, (tmp_path / "ledger").read_text()) == ("paused", "paid\n")


@pytest.mark.parametrize("flags", [[], ["--legacy"]])
async def test_an_http_server_that_stops_is_reported_and_then_reconnected(hosted, flags):
    async with MCPServer(hosted.start(*flags)) as server:
        hosted.stop()
        with pytest.raises(MCPUnavailable, match="nothing was run"):
            await use(server, "pid")
        hosted.start(*flags)
        assert await use(server, "pid") == hosted.process.pid


def test_one_process_serves_many_loops_and_is_replaced_when_it_dies():
    team = Team(Agent("a", tools=[stdio()]), model=ScriptedModel([call("pid"), last_result], repeat=True))
    with team:
        [first] = {
            asyncio.run(team.run("?")).output,
            team.run_sync("?").output,
            asyncio.run(team.run("?")).output,
        }
        os.kill(int(first), signal.SIGKILL)
        wait_until(lambda: not is_alive(int(first)))
        time.sleep(0.2)
        second = int(team.run_sync("?").output)
        assert is_alive(second)
    assert not is_alive(second)


def test_a_program_that_never_closes_leaves_no_process_and_no_noise():
    program = f"""
import asyncio, sys, tasuki
server = tasuki.MCPServer(sys.executable, [{str(SCRIPT)!r}, "--linger"], allow=["pid"])
print(asyncio.run(asyncio.run(server.tools())[0]()))
"""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stderr == ""
    assert not is_alive(int(done.stdout))


def test_a_server_that_nothing_refers_to_is_stopped():
    pid = asyncio.run(use(stdio(), "pid"))
    wait_until(lambda: gc.collect() >= 0 and not is_alive(pid))


async def test_closing_during_a_call_leaves_that_call_in_doubt(server):
    await server.connect()
    waiting = asyncio.create_task(use(server, "meet", name="a", party=3))
    cancelled = asyncio.create_task(use(server, "meet", name="b", party=3))
    await use(server, "pid")
    cancelled.cancel()
    await use(server, "pid")
    assert not waiting.done()
    await server.aclose()
    with pytest.raises(OutcomeUnknown):
        await waiting


async def test_results_names_options_and_environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the parent's")
    async with stdio(
        env={"GIVEN": lambda: "1"}, prefix="s", approval=["weather.now"], idempotent=["pid"]
    ) as server:
        tools = await server.tools()
        [dotted] = [tool for tool in tools if tool.approval]
        assert dotted.name.startswith("s_weather_now_")
        assert [tool.name for tool in tools if tool.idempotent] == ["s_pid"]
        assert await dotted() == {"degrees": 21}
        assert await use(server, "s_weather_now") == ["sun", "wind"]
        assert await use(server, "s_photo") == ["A dot.", Attachment("image/png", b"dot")]
        assert [v for v in await use(server, "s_variables") if v.startswith(("OPENAI", "GIVEN"))] == [
            "GIVEN=1"
        ]
        with pytest.raises(ToolError, match="No stock") as caught:
            await use(server, "s_fail")
        assert not isinstance(caught.value, OutcomeUnknown)
        assert await server.tools() is tools


async def test_timeouts_clashes_misspelt_names_and_secrets(hosted):
    url = hosted.start()
    one = MCPServer(url, name="one", timeout=0.5, headers={"Authorization": "Bearer right-password"})
    model = ScriptedModel([[call("meet", name="a", party=2), call("fail")], "Sorry."])
    await Team(Agent("a", tools=[one]), model=model).run("Go")
    late, failed = model.shown("a").messages[-2:]
    assert "may have run" in late.content
    assert failed.content.endswith("No stock for Bearer [hidden]")
    async with Team(Agent("a", tools=[one, MCPServer(url, name="two")]), model=model) as team:
        with pytest.raises(TeamError, match="from 'one' and from 'two'"):
            await team.run("Go")
    with pytest.raises(TeamError, match="Did you mean 'pay_and_die'"):
        await MCPServer(url, approval=["pay_and_dye"]).__aenter__()
    for value, words in (("Bearer wrong-password", "HTTP 401"), ("Bearer wrong-\npassword", "header")):
        refused = MCPServer(f"{url}?key=wrong-password", headers={"Authorization": value})
        with pytest.raises(MCPUnavailable, match=words) as caught:
            await refused.connect()
        assert "password" not in f"{refused!r} {caught.value} {vars(refused)}"


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (["no-such-program"], "cannot start"),
        ([sys.executable, ["-c", "pass"]], "process ended"),
        ([sys.executable, ["-c", "import sys; sys.stdin.read()"]], "did not answer in 2 seconds"),
    ],
)
async def test_a_server_that_cannot_start_does_not_stop_the_team(program, words, caplog):
    model = ScriptedModel([call("reconnect_files"), last_result])
    async with Team(
        Agent("a", tools=[MCPServer(*program, name="files", connect_timeout=2)]), model=model
    ) as team:
        assert words in (await team.run("Go")).output
    assert [words in record.getMessage() for record in caplog.records if record.name == "tasuki"] == [True]


async def test_a_server_in_a_team_file(tmp_path, monkeypatch):
    (tmp_path / "server.py").write_text(SCRIPT.read_text())
    (tmp_path / "team.yaml").write_text(f"""
    version: 1
    mcp:
      sample:
        command: {sys.executable}
        args: [server.py]
        env:
          SAMPLE_TOKEN: ${{SET_LATER}}
        allow: variables
    agents: {{a: {{tools: [sample]}}}}
    """)
    model = ScriptedModel([call("variables"), last_result])
    async with load_team(tmp_path / "team.yaml", model=model) as team:
        monkeypatch.setenv("SET_LATER", "abc")
        assert "SAMPLE_TOKEN=abc" in (await team.run("Go")).output
    assert [tool.name for tool in model.shown("a").brief.tools] == ["variables"]


def test_a_whole_command_line_is_refused_and_not_repeated():
    with pytest.raises(TeamError, match="List the rest in args") as caught:
        MCPServer(f"{sys.executable} server.py --key hunter2")
    assert "hunter2" not in str(caught.value)


async def test_a_program_may_have_a_space_in_its_path(tmp_path):
    (program := tmp_path / "sh x" / "serve").parent.mkdir()
    program.write_text(f"#!/bin/sh\nexec '{sys.executable}' '{SCRIPT}'")
    program.chmod(0o755)
    async with MCPServer("sh x/serve", cwd=tmp_path) as server:
        assert await server.tools()


async def test_agents_that_wait_for_one_server_warn_once(caplog):
    server = MCPServer("server.py")
    await asyncio.gather(server.tools(), server.tools(), server.tools())
    await server.aclose()
    [warning] = [record.getMessage() for record in caplog.records if record.name == "tasuki"]
    assert "any script in args" in warning
