"""A handoff on a real server and a real, small model, over each API that llama.cpp serves."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import pytest

from tasuki import Agent, Model, Team
from tasuki.checks import check_live


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    program = os.environ.get("TASUKI_TEST_LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        pytest.skip("put llama.cpp's llama-server on PATH, or set TASUKI_TEST_LLAMA_SERVER to it")
    from tasuki.models.local import gguf_path

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "-m", gguf_path(), "--jinja", "--port", str(port)]
    command += ["--ctx-size", "2048", "--parallel", "1", "--threads", "1"]
    log = tmp_path_factory.mktemp("llama") / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not is_ready(url := f"http://127.0.0.1:{port}"):
                assert server.poll() is None, log.read_text()
                time.sleep(0.2)
            yield url
        finally:
            server.kill()


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health").is_success
    return False


@pytest.mark.parametrize("provider", ["llamacpp", "openai", "anthropic"])
def test_a_handoff_whole_and_then_streamed(url, provider):
    model = Model(f"{provider}:granite", base_url=f"{url}/v1", api_key="none", temperature=0, max_tokens=150)
    billing = Agent("billing", "Say sorry, in one short sentence.", description="Refunds.")
    triage = Agent(
        "triage", "Pass the customer to the right specialist.", handoffs=[billing], must_route=True
    )
    events = []
    with Team(triage, model=model, sticky=False) as team:
        first = team.run_sync("Refund me.", thread="t")
        # This time the server is also sent the earlier call and its result.
        second = team.run_sync("I need another refund.", thread="t", on_event=events.append)
    assert first.path == second.path == ["triage", "billing"]
    assert first.output.strip()
    assert "".join(event.text for event in events if event.type == "text_delta") == second.output
    assert second.usage.input_tokens > first.usage.input_tokens > 0


def test_the_live_check(url):
    model = Model("llamacpp:granite", base_url=url, temperature=0, max_tokens=20)
    probes = check_live(Team(Agent("triage", handoffs=[Agent("billing")], must_route=True), model=model))
    assert [probe.status for probe in probes] == ["ok"] * 4
