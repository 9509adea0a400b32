"""The benchmarks still run, and their page says what their results do. Nothing here asserts a time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the benchmarks need POSIX")


@pytest.fixture(autouse=True)
def _benchmarks_on_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_workload_runs_on_every_api():
    from compare import driver, figures

    todo = list(driver.jobs(["tasuki", "floor"], ["w1", "w2", "w3", "w4", "w5", "w6", "w7"], 1))
    samples, _ = driver.measure(todo, 0.01, here=True)

    assert samples["tasuki"][""].keys() >= {figure.key for figure in figures.FIGURES} - {"installed"}
    variants = [*samples["tasuki"].values(), samples["floor"][""]]
    assert [(found["w1 requests"], found["w3 requests"]) for found in variants] == [([3], [3])] * 5


def test_every_scaling_case_runs_and_leaves_no_task_behind(tmp_path):
    python("benchmarks/scaling.py", "--scale", "0.01", "--passes", "1", "--json", tmp_path / "scaling.json")

    found = json.loads((tmp_path / "scaling.json").read_text())
    assert len(found["growth"]) > 25
    assert [point["tasks"] for point in found["leaks"]] == [1, 1]


def test_a_missed_target_and_a_winning_peer_are_reported():
    from compare import figures, page

    samples = {
        "tasuki": {"": {"w2": [1, 2, 90], "w5": [1], "w6 file": [2e6], "w7": [3]}},
        "floor": {"": {"w5": [0.5]}},
        "agno": {"": {"w7": [2]}, "aiohttp": {"w2": [100], "w5": [10], "w6 file": [9e6]}},
        "vel": {"": {"w2": [15], "w7": [9]}},
        "vercel": {"": {"w5": [0.8]}},  # not Python, so it sets no target
    }

    assert [title[:2] for title in figures.misses(samples)] == ["w2", "w6", "w7"]
    assert "| 2 s |  | Vel, 15 s | 7.5× |" in page.headline(samples)
    assert page.wins(samples).splitlines() == [
        "- w5: 1,000 runs at once. Tasuki has 1 s; Vercel AI SDK 800 ms.",
        "- w7: start and first run. Tasuki has 3 s; Agno 2 s.",
    ]


def test_the_page_and_the_chart_show_the_recorded_results():
    from compare import chart, page

    results = json.loads((ROOT / "benchmarks/compare/results.json").read_text())
    text = (ROOT / "docs/performance.md").read_text("utf-8")

    assert page.filled(text, results) == text
    assert chart.draw(results["samples"]) == (ROOT / "docs/images/performance.svg").read_text("utf-8")
