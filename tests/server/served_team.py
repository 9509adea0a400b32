"""What the tests of `tasuki serve` run."""

import asyncio

from tasuki import Agent, Context, Team, tool
from tasuki.testing import ScriptedModel, call


@tool(approval=True)
def refund(order: str) -> str:
    return "ok"


async def slowly(ctx: Context) -> str:
    await asyncio.sleep(1)
    return ctx.deps


def reply(request):
    last = request.messages[-1]
    if last.role == "tool":
        return last.content
    return {"slowly": call("slowly"), "refund": call("refund", order="1")}.get(last.content, "Hello.")


def auth(request):
    return request.headers.get("x-user")


def deps(owner, metadata):
    return f"Deps of {owner}."


team = Team(Agent("a", tools=[refund, slowly]), model=ScriptedModel([reply], repeat=True, record=False))
