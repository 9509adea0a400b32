import subprocess
import sys

import pytest

from tasuki.cli.loading import import_team, with_model


def test_help_loads_nothing_slow():
    code = "import sys, tasuki.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"aiohttp", "prompt_toolkit", "fastapi", "genai_prices", "numpy", "tasuki.evals"}


@pytest.mark.parametrize("spec", ["team.py", "team.py:stored", "team:team", "team", "my team.v2.py"])
def test_each_way_to_name_a_team(tasuki, spec):
    (tasuki.folder / "my team.v2.py").write_text("from team import team")
    assert '"billing"' in tasuki("draw", spec).stdout
    assert not (tasuki.folder / ".tasuki").exists()


def test_a_file_named_like_a_loaded_module_does_not_replace_it(tasuki):
    (tasuki.folder / "asyncio.py").write_text("from team import team")
    assert tasuki("run", "asyncio.py", "say hi", "-q").stdout == "hi\n"


@pytest.mark.parametrize(
    ("spec", "source", "cause"),
    [
        ("gone.py", "", "There is no file gone.py"),
        ("gone.deep:team", "", "There is no module 'gone.deep'"),
        ("team.py:gaurded", "", "Did you mean 'guarded'?"),
        ("team.py:triage", "", "of type Agent, not a Team"),
        ("bad.py", "x = 1\n1 / 0", "bad.py, line 2: ZeroDivisionError"),
        ("bad.py", "def (", "SyntaxError"),
        ("bad:team", "import gone", "bad.py, line 1: ModuleNotFoundError: No module named 'gone'"),
        ("bad.py", "from tasuki import *\nteam = Team(Agent('a', handoffs=['b']))", "bad.py, line 2: "),
    ],
)
def test_a_team_that_cannot_load(tasuki, spec, source, cause):
    (tasuki.folder / "bad.py").write_text(source.replace("*", "Agent, Team"))
    [line] = tasuki("draw", spec, code=2).stderr.splitlines()
    assert cause in line


def test_which_store_is_used(tasuki):
    tasuki("run", "team.py", "say a", "-t", "default")
    tasuki("run", "team.py", "say a", "-t", "variable", TASUKI_STORE="variable.db")
    tasuki("run", "team.py:stored", "say a", "-t", "own", TASUKI_STORE="variable.db")
    tasuki("run", "team.py:stored", "say a", "-t", "option", "--store", "option.db")
    for name, options in {
        "default": [],
        "variable": ["--store", "variable.db"],
        "own": ["--team", "team.py:stored"],
        "option": ["--store", "option.db"],
    }.items():
        assert [thread["id"] for thread in tasuki.json("threads", *options)] == [name]
    assert (tasuki.folder / ".tasuki" / ".gitignore").read_text() == "*\n"


def test_typed_deps(tasuki):
    assert "--deps" in tasuki("run", "team.py:with_deps", "hi", code=2).stderr
    assert "Corner Cafe" in tasuki("run", "team.py:with_deps", "hi", "--deps", "team:make_shop").stdout


@pytest.mark.parametrize(("key", "said"), [("ANTHROPIC_API_KEY", "using anthropic:"), ("OTHER", "embedded")])
def test_a_team_with_no_model_is_given_one(tasuki, monkeypatch, capsys, key, said):
    monkeypatch.setattr("os.environ", {key: "test"})
    monkeypatch.setattr("sys.path", [*sys.path])
    (tasuki.folder / "no-model.py").write_text("from tasuki import Agent, Team\nteam = Team(Agent('solo'))")
    assert not with_model(import_team(str(tasuki.folder / "no-model.py")), None).needs_model
    [line] = capsys.readouterr().err.splitlines()
    assert said in line
