import subprocess
import sys

import pytest

from tasuki import Agent, Team, UsageError
from tasuki.cli.loading import import_team, load_deps, with_model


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
        ("crew", "", "Did you mean crew.yaml?"),
        ("crew.py", "", "Did you mean crew.yaml?"),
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
    (tasuki.folder / "crew.yaml").touch()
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


def test_loading_a_script_does_not_run_its_team(tasuki):
    script, run = tasuki.folder / "script.py", "print(team.run_sync('invoice').output)"
    script.write_text(f"from team import team\n{run}")
    assert "script.py, line 2: This would run the team" in tasuki("draw", "script.py", code=2).stderr
    script.write_text(f"from team import team\nask = lambda: {run}\nif __name__ == '__main__':\n    {run}")
    tasuki("draw", "script.py")
    assert tasuki.ledger == []


def test_a_team_file_and_its_deps_share_a_module(tasuki):
    (tasuki.folder / "app").mkdir()
    (tasuki.folder / "app" / "shop.py").write_text(
        "from tasuki.testing import ScriptedModel\n"
        "class Shop: ...\n"
        "def model(ctx): return ScriptedModel([str(isinstance(ctx.deps, Shop))])"
    )
    (tasuki.folder / "app" / "t.yaml").write_text(
        "version: 1\nagents: {a: {model: {function: 'shop:model'}}}"
    )
    assert tasuki("run", "app/t.yaml", "hi", "-q", "--deps", "app/shop.py:Shop").stdout == "True\n"


@pytest.mark.parametrize(
    ("source", "made"),
    [
        ("deps = 'object'", "object"),
        ("def deps(): return 'plain'", "plain"),
        ("async def deps(): return 'awaited'", "awaited"),
        ("def deps(path='a', mode='b'): return path + mode", "ab"),
        ("def deps(owner=None, metadata=None): return owner", "ann"),
        ("async def deps(user, data): return user + data['tier']", "anngold"),
    ],
)
def test_each_form_of_deps(tmp_path, monkeypatch, source, made):
    monkeypatch.setattr("sys.path", [*sys.path])
    (file := tmp_path / "some-deps.py").write_text(source)
    assert load_deps(Team(Agent("a")), str(file), {"owner": "ann", "tier": "gold"}) == made


def test_a_deps_function_that_raises_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [*sys.path])
    (file := tmp_path / "plans.py").write_text("def deps(owner, metadata): return {'ann': 'gold'}[owner]")
    with pytest.raises(UsageError, match=r"plans\.py raised KeyError: None.*--metadata owner=NAME"):
        load_deps(Team(Agent("a")), str(file))


def test_deps_are_made_for_the_owner_of_a_stored_thread(tasuki):
    (tasuki.folder / "d.py").write_text(
        "from team import Shop\ndef deps(owner, metadata): return Shop(f'shop of {owner}')\ndef odd(x): ..."
    )
    run = ("run", "team.py:with_deps", "hi", "-t", "t", "--deps")
    assert "shop of ann" in tasuki(*run, "d.py", "--metadata", "owner=ann").stdout
    assert "shop of ann" in tasuki(*run, "d.py").stdout
    assert "must take no arguments, or" in tasuki(*run, "d.py:odd", code=2).stderr
    assert "must take no arguments, or" in tasuki("serve", "team.py", "--deps", "d.py:odd", code=2).stderr


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("asyncio.run(team.run('invoice'))", 3),
        ("async def main():\n    await team.run('invoice')\nasyncio.run(main())", 5),
        ("def main():\n    team.run_sync('invoice')\nmain()", 5),
        ("with team:\n    team.run_sync('invoice', on_event=lambda event: None)", 3),
    ],
)
def test_a_run_is_found_in_a_block_or_a_main_function(tasuki, script, line):
    (tasuki.folder / "script.py").write_text(f"import asyncio\nfrom team import team\n{script}")
    assert f"line {line}: This would run the team" in tasuki("draw", "script.py", code=2).stderr


def test_a_script_may_set_other_things_up(tasuki):
    (tasuki.folder / "script.py").write_text(
        "import anyio, asyncio\nfrom team import team\n"
        "async def set_up(demo=False):\n"
        "    await anyio.to_thread.run_sync(int)\n"
        "    if demo:\n"
        "        await team.run('invoice')\n"
        "asyncio.run(set_up())"
    )
    assert tasuki("draw", "script.py").stdout.startswith("flowchart")


def test_a_script_that_exits_passes_no_check(tasuki):
    (tasuki.folder / "script.py").write_text("import sys\nsys.exit()")
    assert "script.py:2: error: This exits while" in tasuki("check", "script.py", code=2).stdout


def test_what_a_team_prints_stays_out_of_output_for_programs(tasuki):
    (tasuki.folder / "loud.py").write_text(
        "from tasuki import Agent, Team\n"
        "from tasuki.testing import ScriptedModel\n"
        "print('noise')\n"
        "team = Team(Agent('a'), model=ScriptedModel([lambda request: print('noise') or 'Hello.']))"
    )
    (tasuki.folder / "one.csv").write_text("message,agent\nhi,a\n")
    for command, start in {
        "run loud.py hi --quiet -t t": "Hello.",
        "run loud.py hi --json": "{",
        "eval loud.py one.csv --json": "{",
        "check loud.py --json": "[]",
        "draw loud.py": "flowchart",
        "threads export t --team loud.py": "{",
    }.items():
        done = tasuki(*command.split())
        assert done.stdout.startswith(start)
        assert ("noise" in done.stdout, "noise" in done.stderr) == (False, True)
