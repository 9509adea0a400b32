import asyncio
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from server.kit import Hold, Support, all_events, client_for, events_in, send

from tasuki import create_app

TEAM = str(Path(__file__).with_name("served_team.py"))
SERVE = [sys.executable, "-m", "tasuki", "serve", TEAM]


@contextmanager
def served(folder, *options, token=""):
    command, env = [*SERVE, "--port", "0", *options], os.environ | {"TASUKI_TOKEN": token}
    with subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
        finally:
            process.kill()


def test_another_address_needs_credentials(tmp_path):
    env = os.environ | {"TASUKI_TOKEN": " "}
    done = subprocess.run(
        [*SERVE, "--host", "0.0.0.0"], cwd=tmp_path, env=env, capture_output=True, timeout=60
    )
    assert (done.returncode != 0, b"TASUKI_TOKEN" in done.stderr) == (True, True)


@pytest.mark.skipif(os.name != "posix", reason="Only POSIX has SIGTERM.")
async def test_sigterm_lets_streamed_and_abandoned_runs_finish(tmp_path):
    body = {"input": "slowly", "stream": True}
    with served(tmp_path, "--auth", f"{TEAM}:auth", "--deps", f"{TEAM}:deps") as (process, url):
        client = httpx.AsyncClient(base_url=url, headers={"x-user": "alice"}, timeout=30)
        async with client, client.stream("POST", "/threads/read/messages", json=body) as stream:
            await asyncio.sleep(0.4)
            async with client.stream("POST", "/threads/left/messages", json=body) as left:
                await anext(events_in(left))
            process.send_signal(signal.SIGTERM)
            assert (await all_events(stream))[-1]["output"] == "Deps of alice."
        assert (process.wait(20), process.stderr.read()) == (0, "")
    with served(tmp_path, token="secret") as (_, url):
        async with httpx.AsyncClient(base_url=url, headers={"Authorization": "Bearer secret"}) as client:
            events = await all_events(await client.get("/threads/alice:left/events", timeout=30))
    assert events[-1]["output"] == "Deps of alice."


async def test_a_run_that_outlasts_the_drain_is_cancelled_and_can_be_resumed():
    team = Support([hold := Hold(), "Finished."]).team
    app = create_app(team, drain_seconds=0.01)
    async with app.router.lifespan_context(app):
        sending = asyncio.create_task(send(client_for(app)))
        await hold.reached.wait()
    assert (await sending).json()["status"] == "cancelled"
    assert (await team.resume("t")).output == "Finished."


def test_schemathesis_finds_no_server_error(tmp_path):
    # Half of the requests go to a thread that exists and is paused; `wait` would rightly never answer.
    (tmp_path / "schemathesis.toml").write_text(
        '[dictionaries.threads]\nvalues = ["t"]\n'
        '[parameters]\n"query.wait" = false\n"path.thread" = { dictionary = "threads", probability = 0.5 }\n'
    )
    with served(tmp_path) as (_, url):
        httpx.post(f"{url}/threads/t/messages", json={"input": "refund"}, timeout=30).raise_for_status()
        options = "--checks not_a_server_error --phases fuzzing --seed 7 --max-examples 12 --no-color"
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", *options.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Tested: 2\d", done.stdout), done.stdout
