import pytest
from typer.testing import CliRunner

from tasuki import UsageError
from tasuki.cli import app


def tasuki(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(("given", "file"), [("new_team.py", "new_team.py"), ("desk", "desk/team.yaml")])
def test_a_starter_passes_its_check(given, file):
    assert "Wrote" in tasuki("new", given, "--template", "research").stdout
    assert tasuki("check", file).exit_code == 0
    assert "researcher" in tasuki("draw", file).stdout


def test_it_never_overwrites(tmp_path):
    (tmp_path / "team.yaml").write_text("mine")
    with pytest.raises(UsageError, match="exists"):
        tasuki("new")
    assert (tmp_path / "team.yaml").read_text() == "mine"


def test_an_unknown_template_writes_nothing(tmp_path):
    with pytest.raises(UsageError, match="Did you mean 'research'"):
        tasuki("new", "-t", "reserch")
    assert not list(tmp_path.iterdir())
