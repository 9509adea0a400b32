"""The team behind the stored fixtures. Run this once for each new format, and never remake an old one.

python tests/stores/format_fixture.py URL_OF_AN_EMPTY_POSTGRES_DATABASE
"""

import asyncio
import operator
import shutil
import subprocess
import sys
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel

from tasuki import (
    Agent,
    Attachment,
    Command,
    Context,
    Deadline,
    Guardrail,
    Handoff,
    Human,
    Limits,
    Message,
    Question,
    Team,
    tool,
)
from tasuki.stores.encoding import FORMAT
from tasuki.testing import ScriptedModel, call, transfer

FIXTURES = Path(__file__).parent / "fixtures"
RECEIPT = Attachment("image/png", b"\x89PNG\0\xff", name="receipt.png")


class Case(BaseModel):
    notes: Annotated[list[str], operator.add] = []


class Claim(BaseModel):
    order: str


def build_team(store, script, effects):
    def look_up(order: str) -> Command:
        """Find an order."""
        effects.append(f"look_up {order}")
        return Command(update={"notes": [f"found {order}"]}, result={"order": order, "yen": 4200})

    @tool(approval=True)
    def refund(order: str, ctx: Context) -> str:
        """Refund an order."""
        effects.append(f"refund {order}")
        ctx.state.notes.append(f"refunded {order}")
        return "Refunded."

    @tool(approval=True)
    def flag(order: str) -> str:
        """Flag an order."""
        effects.append(f"flag {order}")
        return "Flagged."

    def ask_amount() -> Question:
        """Ask how much to refund."""
        effects.append("ask_amount")
        return Question("How many yen?", int)

    auditor = Agent("auditor", "Audit orders.", tools=[flag])
    tools = [look_up, refund, ask_amount, auditor.as_tool()]
    billing = Agent("billing", "Handle refunds.", tools=tools, then=Agent("reviewer", "Review the answer."))
    triage = Agent(
        "triage", "Route.", handoffs=[Handoff(billing, input=Claim, context="summary"), Human("desk")]
    )
    guardrails = [Guardrail(lambda _: None, on="input"), Guardrail(lambda _: None, on="output")]
    return Team(triage, model=ScriptedModel(script), store=store, state=Case, guardrails=guardrails)


def restore(fixture, destination):
    """Copy a fixture into a folder or an empty PostgreSQL database, and return the store's location."""
    if fixture.endswith(".sqlite"):
        return shutil.copy(FIXTURES / fixture, destination)
    import psycopg

    with psycopg.connect(destination) as connection:
        connection.execute((FIXTURES / fixture).read_bytes())
    return destination


async def write_threads(path):
    calls = [call("look_up", order="A7"), call("refund", order="A7"), call("ask_amount")]
    script = {
        "triage": ["", "こんにちは", transfer("billing", order="A7"), transfer("desk")],
        "billing": [["Checking.", *calls, call("auditor", task="Audit A7")]],
        "auditor": [call("flag", order="A7")],
    }
    async with build_team(path, script, []) as team:
        await team.run("Hello", thread="paused", metadata={"owner": "alice"})
        message = Message("user", "I was charged twice", attachments=(RECEIPT,))
        await team.run([message], thread="paused", request_id="second", limits=Limits(hops=4))
        await team.run("A person, please", thread="held")
        await team.post("held", "How can I help?", author="desk")


def build_desk(store, script, effects, *, is_stuck=False):
    """A team with background work, which format 2 added."""

    @tool(background=True, approval=True, deadline=Deadline(timedelta(days=365_000)))
    def refund(order: str) -> str:
        """Refund an order."""
        effects.append(f"refund {order}")
        return "Refunded."

    @tool(background=True)
    async def ship(order: str) -> str:
        """Ship an order."""
        effects.append(f"ship {order}")
        if is_stuck:
            await asyncio.Event().wait()
        return "Shipped."

    return Team(Agent("clerk", "Help.", tools=[refund, ship]), model=ScriptedModel(script), store=store)


async def write_jobs(location):
    """Leave one job that waits for approval, and one that was cut off in its tool."""
    script = [call("refund", order="B2"), "A manager will look.", call("ship", order="B3"), "On its way."]
    async with build_desk(location, script, [], is_stuck=True) as team:
        await team.run([Message("user", "Refund this", attachments=(RECEIPT,))], thread="waiting")
        await team.run("Ship it", thread="cut")


async def write_turn(url):
    """Leave a message that a server has accepted, and no worker has taken."""
    from tasuki.cluster import Cluster
    from tasuki.cluster.inbox import Inbox
    from tasuki.server import Turn

    async with build_desk(url, [], []) as team:
        await Inbox(team.threads.store).set_up()
        cluster = Cluster(team)
        await cluster.submit(Turn(thread="queued", request_id="early", input="charge early"))
        await cluster.drain(0)


async def write_fixtures(sqlite, dump, url):
    with tempfile.TemporaryDirectory() as folder:
        for location in (Path(folder, "threads.db"), url):
            await write_threads(location)
            await write_jobs(location)
        shutil.copyfile(Path(folder, "threads.db"), sqlite)
    await write_turn(url)
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.check_output(command, text=True).splitlines()  # noqa: ASYNC221
    # Without pg_dump's comments, and the commands that only psql knows.
    dump.write_text("".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\"))))


if __name__ == "__main__":
    fixtures = [FIXTURES / f"format-{FORMAT}.{suffix}" for suffix in ("sqlite", "sql")]
    if any(fixture.exists() for fixture in fixtures):
        raise SystemExit(f"The fixtures of format {FORMAT} stand for stores that users have. Keep them.")
    asyncio.run(write_fixtures(*fixtures, sys.argv[1]))
