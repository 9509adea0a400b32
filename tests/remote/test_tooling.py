"""Remote agents in team files, checks, traces and the manual."""

import asyncio
import re
import runpy
import sys
from pathlib import Path

from remote.services import answer, ask, hosted

from tasuki import Answer, RemoteAgent, Team, create_app, load_team
from tasuki.checks import check
from tasuki.testing import ScriptedModel, transfer

TESTS = Path(__file__).parent.parent
TEAM_FILE = """
version: 1
entry: triage
remote_agents:
  billing:
    url: URL
    headers:
      Authorization: Bearer ${BILLING_TOKEN}
    then: editor
agents:
  triage: {handoffs: [billing]}
  editor: {}
"""


async def output_of(*command, cwd):
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, cwd=cwd, stdout=asyncio.subprocess.PIPE
    )
    printed, _ = await process.communicate()
    assert process.returncode == 0
    return printed.decode()


async def test_a_team_file_declares_one(serve, tmp_path, monkeypatch):
    service = await serve()
    (tmp_path / "team.yaml").write_text(TEAM_FILE.replace("URL", service.url))
    team = load_team(tmp_path / "team.yaml", model=ScriptedModel([transfer("billing"), "Edited."]))
    monkeypatch.setenv("BILLING_TOKEN", "abc")
    assert (await team.run("Refund.")).path == ["triage", "billing", "editor"]
    assert service.texts == ["Refund."]
    assert service.requests[-1][1]["authorization"] == "Bearer abc"


def test_check_finds_a_bad_url_and_credentials_in_the_clear(tmp_path):
    found = []
    for url in ("https://billing.test", "http://billing.test", "billing.test"):
        (tmp_path / "team.yaml").write_text(TEAM_FILE.replace("URL", url))
        found.append([(finding.code, finding.line) for finding in check(tmp_path / "team.yaml")])
    assert found == [[], [("unencrypted-credentials", 5)], [("invalid", 5)]]


async def test_a_trace_has_its_message_its_task_its_wait_and_its_answer(serve, tmp_path):
    service = await serve(ask, answer)
    async with Team(RemoteAgent("billing", service.url), store=tmp_path / "db") as team:
        [pending] = (await team.run("Money back.", thread="t")).pending
        await team.resume("t", {pending.id: Answer("A-1")})
    trace = await output_of("-m", "tasuki", "trace", "t", "--store", "db", cwd=tmp_path)
    for text in ("Money back.", service.received[0].task_id[:8], "Which order?", "Refunded."):
        assert text in trace


async def test_the_manuals_two_services(tmp_path, monkeypatch):
    page = (TESTS.parent / "docs/remote-agents.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    Path("billing.py").write_text(re.search(r'(?s)title="billing.py"\n(.*?)```', page)[1])  # noqa: ASYNC240
    async with (
        runpy.run_path("billing.py")["team"] as team,
        hosted(lambda _: create_app(team, a2a=True)) as url,
    ):
        page = page.replace(" no-run", "").replace("http://127.0.0.1:8001", url)
        Path("page.md").write_text(page, "utf-8")  # noqa: ASYNC240
        await output_of(TESTS / "run_page.py", "page.md", cwd=tmp_path)
