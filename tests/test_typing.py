"""What a user's type checker sees."""

import subprocess
import sys

PROGRAM = """
from dataclasses import dataclass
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
    ctx.state.nope  # type: ignore[attr-defined]
    return 1


def greet(ctx: Context[Deps, Cart]) -> str:
    return ctx.deps.url


clerk = Agent("clerk", greet, tools=[add, Agent("b").as_tool(final=True)], handoffs=["b", Handoff("b")])
team = Team(clerk, model="openai:gpt-5.5", deps=Deps, state=Cart, output=Invoice)
Team(clerk, modle="openai:gpt-5.5")  # type: ignore[call-arg]


async def main(ctx: Context[Deps, Cart]) -> None:
    assert_type(add("tea", ctx), int)
    add(1, ctx)  # type: ignore[arg-type]
    result = await team.run("hi", deps=Deps("x"), state=Cart())
    assert_type(result.output, Invoice)
    assert_type(result.state, Cart)
    assert_type(team.run_sync("hi", deps=Deps("x")).output, Invoice)
    assert_type((await team.resume("t", deps=Deps("x"))).output, Invoice)
    assert_type(team.override(model="local:").run_sync("hi").output, Invoice)
    await team.run("hi", deps="x")  # type: ignore[arg-type]
    await team.run("hi", state=Invoice(total=1))  # type: ignore[arg-type]
    await team.resume("t", deps=3)  # type: ignore[arg-type]

    assert_type(Team(clerk).run_sync("hi").output, str)
    assert_type(Team(clerk, output=list[Invoice]).run_sync("hi").output, list[Invoice])
    either: Team[Any, Any, Invoice | Cart] = Team(clerk, output=Invoice | Cart)
    assert_type(either.run_sync("hi").output, Invoice | Cart)
    assert_type(swarm(clerk, output=Invoice).run_sync("hi").output, Invoice)
    assert_type(pipeline(clerk, state=Cart).run_sync("hi").state, Cart)
    assert_type(Graph(Cart).compile().run_sync("hi").state, Cart)
    assert_type(Graph(Cart).compile(output=Invoice).run_sync("hi").output, Invoice)

    async for event in team.stream("hi"):
        if event.type == "text_delta":
            assert_type(event.text, str)
        elif event.type == "handoff":
            assert_type(event.to, str)
            event.text  # type: ignore[attr-defined]
"""


def test_types_are_inferred_and_mistakes_are_caught(tmp_path):
    """Under --strict an unused ignore is an error, so each one above is a mistake that must be caught."""
    (tmp_path / "program.py").write_text(PROGRAM)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "program.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout
