"""Teams whose model decides by the request alone, so that any process can take up any thread."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from tasuki import (
    END,
    Agent,
    Command,
    Context,
    Deadline,
    Guardrail,
    Human,
    ModelError,
    Question,
    Team,
    Usage,
    tool,
)
from tasuki.completion import Reply
from tasuki.testing import ScriptedModel, call, transfer


def record(line):
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{line}\n")


@tool(approval=True)
def refund(order: str, cents: int) -> str:
    """Refund an order."""
    record(f"refund {order} {cents}")
    return f"Refunded {cents}."


def invoice(order: str) -> str:
    """Look up an invoice."""
    record(f"invoice {order}")
    return "Paid."


def confirm() -> Question:
    """Ask how many."""
    return Question("How many?", answer=int)


async def wait() -> str:
    """Take very long."""
    record("wait")
    await asyncio.sleep(60)
    return "Waited."


def crash() -> str:
    """Raise."""
    raise RuntimeError("the disk is on fire")


def close() -> Command:
    """End the run."""
    return Command(END, result="Closed by code.")


def said(request):
    return next(
        m.content for m in reversed(request.messages) if m.role == "user" and "<quoted" not in m.content
    )


def triage_step(request):
    text = said(request)
    if text == "fail":
        return ModelError("the provider is down")
    if text == "person":
        return transfer("operator")
    if text.startswith("say "):
        return Reply(text[4:], usage=Usage(1, 100, 20, cost=0.002))
    if text == "count":
        return f"I see {sum(m.role == 'user' for m in request.messages)} messages."
    return transfer("tech" if "outage" in text else "billing")


def billing_step(request):
    if request.messages[-1].role == "tool":
        return f"Result: {request.messages[-1].content}"
    return {
        "refund": call("refund", order="A1", cents=450),
        "two refunds": [call("refund", order="A1", cents=450), call("refund", order="B2", cents=100)],
        "research": [call("researcher", task="cats"), call("researcher", task="dogs")],
        **{name: call(name) for name in ("confirm", "wait", "crash", "close")},
    }.get(said(request), call("invoice", order="A1"))


class Model:
    """Streams a word at a time, and lets other agents speak in between."""

    name, priced = "scripted", True

    def __init__(self):
        steps = {
            "triage": [triage_step],
            "billing": [billing_step],
            "tech": ["Restart it."],
            "researcher": [lambda request: f"All about {said(request)}, at length."],
        }
        self.script = ScriptedModel(steps, repeat=True, record=False)

    async def complete(self, request, listener):
        reply = await self.script.complete(request, type("Deaf", (), {"streaming": False}))
        if reply.text == "again":
            listener.text("half a rep")
            listener.retry("the connection dropped", self.name, 0)
        for start in range(0, len(reply.text), 4):
            listener.text(reply.text[start : start + 4])
            await asyncio.sleep(0)
        return reply

    async def aclose(self):
        pass


researcher = Agent("researcher", "Find things out.")
billing = Agent(
    "billing", "Bills.", tools=[refund, invoice, confirm, wait, crash, close, researcher.as_tool()]
)
triage = Agent("triage", "Route.", handoffs=[billing, Agent("tech", "Outages."), Human("operator")])

team = Team(triage, model=Model(), sticky=False)
stored = Team(triage, model=Model(), sticky=False, store="own.db")
guarded = Team(triage, model=Model(), guardrails=[Guardrail(lambda text: "secret" not in text, on="output")])


@dataclass
class Shop:
    name: str


def shop_name(ctx: Context[Shop]) -> str:
    """The shop's name."""
    return ctx.deps.name


def make_shop():
    return Shop("Corner Cafe")


with_deps = Team(
    Agent("clerk", tools=[shop_name]), deps=Shop, model=ScriptedModel([call("shop_name"), "Done."])
)


class Order(BaseModel):
    item: str
    count: int


typed = Team(
    Agent("packer", input=Order, output=Order),
    model=ScriptedModel([lambda request: request.messages[-1].content], repeat=True),
)


async def report() -> str:
    """Finish once the file `go` exists."""
    record("wait")
    while not await asyncio.to_thread(Path("go").exists):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return "Ten pages."


def desk_step(request):
    last = request.messages[-1]
    if last.role == "system":
        return "Your job is over."
    if last.role == "tool":
        return "On it."
    calls = {
        "refund": call("refund", order="A1", cents=450),
        **{name: call(name) for name in ("report", "slow")},
    }
    return calls.get(last.content, f"You said {last.content}.")


desk_tools = [
    refund.replace(background=True, deadline=Deadline(3600)),
    tool(report, background=True, idempotent=True),
    tool(report, name="slow"),
]
desk = Team(Agent("desk", tools=desk_tools), model=ScriptedModel([desk_step], repeat=True, record=False))
