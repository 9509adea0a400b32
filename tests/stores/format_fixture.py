"""The team behind the stored fixtures. Run this once for each new format, and never remake an old one.

python tests/stores/format_fixture.py

For PostgreSQL, call `write_threads` with a URL, and save `pg_dump --inserts --no-owner --no-privileges`.
"""

import asyncio
import operator
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel

from tasuki import (
    Agent,
    Attachment,
    Command,
    Context,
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


if __name__ == "__main__":
    fixture = FIXTURES / f"format-{FORMAT}.sqlite"
    if fixture.exists():
        raise SystemExit(f"{fixture} stands for stores that users have. It must not change.")
    FIXTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(write_threads(Path(folder, "threads.db")))
        shutil.copyfile(Path(folder, "threads.db"), fixture)
