"""The team that test servers and workers run. A message is a verb and a name, such as "charge a1".

Its model keeps no state, so any worker can go on from any point. Files in SHOP_FOLDER show what happened.
"""

import asyncio
import os
import time
from pathlib import Path

from tasuki import Agent, Context, ModelError, Team, tool
from tasuki.server import HTTPError
from tasuki.testing import Reply, ScriptedModel, call, transfer

FOLDER = Path(os.environ.get("SHOP_FOLDER", "."))
DELAY = float(os.environ.get("SHOP_DELAY", "0"))


def write(file, *words):
    with (FOLDER / file).open("a") as lines:
        lines.write(" ".join(map(str, (time.time(), os.getpid(), *words))) + "\n")


async def gate(name):
    """Wait until the test makes a file of this name."""
    write("gates", name)
    while not (FOLDER / name).exists():  # noqa: ASYNC110
        await asyncio.sleep(0.02)


async def charge(name: str, ctx: Context) -> str:
    """Take the money."""
    write("ledger", name, ctx.deps)
    await asyncio.sleep(DELAY / 4)
    return "charged"


@tool(approval=True)
async def refund(name: str, ctx: Context) -> str:
    """Give it back."""
    return await charge(name, ctx)


async def ship(name: str, ctx: Context) -> str:
    """Take effect, and then take a while."""
    await charge(name, ctx)
    await gate(name)
    return "shipped"


class Clerk(ScriptedModel):
    async def complete(self, request, listener):
        said = next(
            m.content
            for m in reversed(request.messages)
            if m.role == "user" and not m.agent and "<" not in m.content
        )
        verb, name = said.split()[:2]
        await asyncio.sleep(DELAY)
        if request.agent == "triage":
            return Reply("", [transfer("billing")])
        if verb == "fail":
            raise ModelError("down")
        if request.messages[-1].role != "tool":
            return Reply("", [call(verb if verb in ("refund", "ship") else "charge", name=name)])
        listener.text("Done ")
        if verb == "stall":
            await gate(name)
        rest = name + "語\0" * 5000 * (verb == "ramble")
        listener.text(rest)
        if verb == "ramble":
            await gate(name)
        return Reply(f"Done {rest}")


def watch(thread, _):
    return lambda event: event.type.startswith("run_") and write("runs", thread, event.type)


def deps(owner, metadata):
    if metadata.get("plan") == "lapsed":
        raise HTTPError(402, "unpaid", "Renew your plan.")
    return metadata.get("plan")


billing = Agent("billing", tools=[charge, refund, ship])
team = Team(Agent("triage", handoffs=[billing]), model=Clerk([]), sticky=False, observers=[watch])
