import json

import pytest
from typer.testing import CliRunner

from tasuki import UsageError
from tasuki.cli import app


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def check(name, text, *options):
        (tmp_path / name).write_text(text)
        return CliRunner().invoke(app, ["check", name, *options], catch_exceptions=False)

    return check


STRAY = 'version: 1\nentry: a\nagents:\n  a:\n  "b\\e[2J":\n'


def test_a_warning_has_its_line_and_cannot_drive_the_terminal(check):
    result = check("team.yaml", STRAY)
    assert result.exit_code == 1
    assert result.stdout.startswith("team.yaml:5: warning: Nothing leads")
    assert "\x1b" not in result.stdout


def test_a_warning_can_be_ignored(check):
    result = check("team.yaml", STRAY, "--ignore", "unreachable")
    assert (result.exit_code, result.stdout) == (0, "No problems in team.yaml.\n")
    with pytest.raises(UsageError, match="Did you mean 'unreachable'"):
        check("team.yaml", STRAY, "--ignore", "unreachble")


def test_a_python_team_that_is_refused_is_a_finding(check):
    code = "from tasuki import Agent, Team\nteam = Team(Agent('a', handoffs=['b']))"
    result = check("refused_team.py", code, "--json")
    [finding] = json.loads(result.stdout)
    assert (result.exit_code, finding["severity"], finding["agent"], finding["line"]) == (2, "error", "a", 2)
