"""Whole conversations on the embedded model."""

import json
import subprocess
import sys
from pathlib import Path

from tasuki import Agent, Team


def test_a_seeded_part_of_the_live_benchmark_goes_right(tmp_path):
    saved = tmp_path / "results.json"
    options = ["--team", "telecom", "--team", "airline", "--sample", "2", "--seed", "3", "--threads", "1"]
    command = [sys.executable, "-m", "benchmarks.live", "tasuki:default", *options, "--save", saved]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    turns = json.loads(saved.read_text())["tasuki:default"]
    assert len(turns) >= 6
    # These turns are right in the full run. Another processor rounds differently, which can turn one.
    assert len([turn for turn in turns if not turn["right"]]) <= 1, turns


async def test_an_agents_prefix_is_still_cached_when_control_comes_back():
    billing = Agent("billing", "You handle invoices. Answer in five words.", description="Invoices.")
    triage = Agent("triage", "Pass the customer on.", handoffs=[billing], must_route=True)
    team = Team(triage, model="local:", sticky=False)
    first = await team.run("Is my invoice paid?", thread="t")
    second = await team.run("Send me the invoice.", thread="t")
    assert first.path == second.path == ["triage", "billing"]
    for name in first.path:
        assert second.usage.by_agent[name].cached_tokens >= first.usage.by_agent[name].input_tokens
