"""What a user's type checker sees."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tasuki import Agent, Context, Team, TeamError

ROOT = Path(__file__).parent.parent
PROGRAM = """
from dataclasses import dataclass
from functools import partial
from typing import Any, assert_type

from pydantic import BaseModel

from tasuki import Agent, Command, Context, Graph, Handoff, Team, pipeline, swarm, tool


@dataclass
class Deps:
    url: str


class Cart(BaseModel):
    items: list[str] = []


class Invoice(BaseModel):
    total: int


@tool(approval=True)
def add(item: str, ctx: Context[Deps, Cart]) -> int:
    assert_type(ctx.deps.url, str)
    assert_type(ctx.state.items, list[str])
    ctx.state.nope  # error
    return 1


class MoreDeps(Deps): ...


@tool
async def first(ctx: Context[Deps, Cart, Invoice], item: str) -> None:
    assert_type(ctx.input, Invoice)


def greet(ctx: Context[Deps, Cart]) -> str:
    return ctx.deps.url


clerk = Agent("clerk", greet, tools=[add, Agent("b").as_tool(final=True)], handoffs=["b", Handoff("b")])
team = Team(clerk, model="openai:gpt-5.5", deps=Deps, state=Cart, output=Invoice)
Team(clerk, modle="openai:gpt-5.5")  # error


async def main(ctx: Context[Deps, Cart]) -> None:
    assert_type(add("tea", ctx), int)
    add(1, ctx)  # error
    result = await team.run("hi", deps=Deps("x"), state=Cart())
    assert_type(result.output, Invoice)
    assert_type(result.state, Cart)
    assert_type(team.run_sync("hi", deps=Deps("x")).output, Invoice)
    assert_type((await team.resume("t", deps=Deps("x"))).output, Invoice)
    assert_type(team.override(model="local:").run_sync("hi", deps=Deps("x")).output, Invoice)
    await team.run("hi")  # error
    team.resume_sync("t")  # error
    team.stream("hi")  # error
    await team.run("hi", deps="x")  # error
    await team.run("hi", deps=Deps("x"), state=Invoice(total=1))  # error
    await team.resume("t", deps=3)  # error

    plain, biller = Agent("plain", tools=[len, partial(len), lambda: 1]), Agent("biller", output=Invoice)
    assert_type(Team(plain).run_sync("hi").output, str)
    assert_type(Team(biller).run_sync("hi").output, Invoice)
    assert_type(Team(Agent("a", output=list[Invoice])).run_sync("hi").output, list[Invoice])
    assert_type(Team(biller, plain, output=Cart).run_sync("hi").output, Cart)
    assert_type(await ctx.run(biller, "hi"), Invoice)
    assert_type(await ctx.run(plain, "hi"), str)
    agents: list[Agent[Any, Any]] = [plain, biller, clerk]

    Team(Agent("a", tools=[add]), deps=Deps)
    Team(Agent("a", tools=[add, first]), deps=MoreDeps)
    Team(Agent("a", tools=[add]), deps=Cart)  # pyright
    Team(Agent("a", tools=[first]), deps=Cart)  # pyright
    Team(plain, clerk, deps=Cart)  # error
    assert_type(Team(plain, output=list[Invoice]).run_sync("hi").output, list[Invoice])
    either: Team[Any, Any, Invoice | Cart] = Team(clerk, output=Invoice | Cart)
    assert_type(either.run_sync("hi").output, Invoice | Cart)
    assert_type(swarm(clerk, biller, output=Invoice).run_sync("hi").output, Invoice)
    assert_type(pipeline(clerk, state=Cart).run_sync("hi").state, Cart)
    assert_type(Graph(Cart).compile().run_sync("hi").state, Cart)
    assert_type(Graph(Cart).compile(output=Invoice).run_sync("hi").output, Invoice)

    async for event in team.stream("hi", deps=Deps("x")):
        if event.type == "text_delta":
            assert_type(event.text, str)
        elif event.type == "handoff":
            assert_type(event.to, str)
            event.text  # error
        elif event.type == "partial_output":
            assert_type(event.output, Invoice)
        elif event.type == "result":
            assert_type(event.result.output, Invoice)
            assert_type(event.result.state, Cart)
"""


CHECKERS = {
    "mypy": [
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "--cache-dir",
        str(ROOT / ".mypy_cache" / "program"),
    ],
    "pyright": ["pyright", "--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", CHECKERS)
def test_types_are_inferred_and_just_the_marked_mistakes_are_caught(checker, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", *CHECKERS[checker], "program.py"]
    environment = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it looks for a newer version
    report = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    found = {int(line) for line in re.findall(r"program\.py:(\d+)[:\d -]+error", report)}
    lines = enumerate(PROGRAM.splitlines(), 1)
    marked = {number for number, line in lines if line.endswith(("# error", f"# {checker}"))}
    assert found == marked, report


class Shop: ...


class Bank: ...


class Branch(Bank): ...


def pay(cents: int, ctx: Context[Bank, dict]): ...


def test_a_tool_for_other_deps_is_refused_when_the_team_is_built():
    Team(Agent("a", tools=[pay]), deps=Branch)
    with pytest.raises(TeamError, match="'pay' has Bank as its deps, but the team has deps=Shop"):
        Team(Agent("a", handoffs=[Agent("b", tools=[pay])]), deps=Shop)
