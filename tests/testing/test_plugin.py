"""The fixtures, in a pytest of their own."""

import os
import subprocess
import sys

from tasuki.testing import StrictProvider

SCRIPTED = """
import pytest
from tasuki import Agent, Team

def ask(model):
    return Team(Agent("a"), model=model).run_sync("Hello").output

def test_scripted(scripted_model):
    assert ask(scripted_model(["Hi."])) == "Hi."

def test_strict(strict_provider):
    assert ask(strict_provider(["Hi."]).model("google")) == "Hi."

def test_unused_step(scripted_model):
    ask(scripted_model(["Hi.", "Left over."]))

def test_own_failure(strict_provider):
    strict_provider(["Never reported."])
    raise KeyError("mine")
"""
REPLAYED = """
import os, pytest
from tasuki import Agent, Team

@pytest.mark.parametrize("text", ["a/b", "a:b"])
def test_greeting(replay, text):
    assert Team(Agent("a"), model="openai:gpt-5.5").run_sync(text).output == os.environ.get("WANTED", "Hi.")
"""


def run_pytest(folder, source, **variables):
    (folder / "test_team.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-p", "tasuki.testing.plugin"]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | variables
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True).stdout


def test_an_unused_step_fails_the_test_but_never_hides_its_own_failure(tmp_path):
    output = run_pytest(tmp_path, SCRIPTED)
    assert "2 failed, 2 passed in" in output
    assert "Left over." in output
    assert "Never reported." not in output


def test_replay_records_only_when_asked_and_only_a_test_that_passes(tmp_path):
    with StrictProvider(["Hi."], repeat=True) as provider:
        access = {"OPENAI_BASE_URL": provider.url("openai"), "OPENAI_API_KEY": "test-key"}
        assert "2 failed" in run_pytest(tmp_path, REPLAYED, TASUKI_RECORD="1", WANTED="Bye.", **access)
        assert "TASUKI_RECORD=1" in run_pytest(tmp_path, REPLAYED, **access)
        assert "2 passed" in run_pytest(tmp_path, REPLAYED, TASUKI_RECORD="1", **access)
        assert "2 passed" in run_pytest(tmp_path, REPLAYED, **access)
    assert len(provider.requests) == 4
    assert len([*(tmp_path / "recordings" / "test_team").iterdir()]) == 2


def test_importing_it_loads_nothing_slow():
    code = "import sys, tasuki.testing.plugin; print({'aiohttp', 'ruamel.yaml'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
