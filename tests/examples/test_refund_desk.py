"""The example desk, served by a real process that is killed while its refund waits."""

import os
import re
import runpy
import subprocess
import sys
from contextlib import contextmanager

import httpx
from examples.scenarios import EXAMPLES

from tasuki.checks import check
from tasuki.testing import StrictProvider, call

DESK = EXAMPLES / "refund_desk" / "desk.py"
SCRIPT = [
    call("refund", order="A-1001"),
    "A manager will look at it.",
    "At nine.",
    call("look_up_order", order="A-1002"),
    "It has shipped.",
    "Your $42.00 is on its way.",
]


@contextmanager
def served_until_killed(folder, provider):
    """Yield a client, and what the desk prints."""
    command = [sys.executable, "-m", "tasuki", "serve", DESK, "--port", "0", "--model", "openai:gpt-5.5"]
    environment = os.environ | {"OPENAI_BASE_URL": provider.url(), "OPENAI_API_KEY": "test"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
            with httpx.Client(base_url=f"{url}/threads/ann", timeout=60) as client:
                yield client, process.stdout
        finally:
            process.kill()


def test_it_passes_the_checks():
    assert check(runpy.run_path(str(DESK))["team"]) == []


def test_a_refund_outlasts_two_questions_and_a_kill_and_is_paid_once(tmp_path):
    messages = ["Please refund order A-1001.", "When do you open?", "Where is order A-1002?"]
    with StrictProvider(SCRIPT) as provider:
        with served_until_killed(tmp_path, provider) as (client, printed):
            answers = [client.post("/messages", json={"input": text}).json()["output"] for text in messages]
            assert printed.readline() == "To the manager: ann asks for refund {'order': 'A-1001'}\n"
        assert answers == ["A manager will look at it.", "At nine.", "It has shipped."]
        assert not (tmp_path / "refunds.csv").exists()

        with served_until_killed(tmp_path, provider) as (client, printed):
            [pending] = client.get("/pending").json()
            approval = {"decisions": {pending["id"]: {"decision": "approve"}}}
            client.post("/resume", json=approval).raise_for_status()
            assert printed.readline() == "To ann: Your $42.00 is on its way.\n"
            client.post("/resume", json=approval).raise_for_status()
            assert client.get("/jobs").json() == []
    assert "Refunded $42.00 for order A-1001." in str(provider.requests[-1].body)
    assert (tmp_path / "refunds.csv").read_text() == "A-1001,$42.00\n"
