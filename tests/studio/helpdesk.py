"""A team for the tests of the chat, the inbox and traces. The first word of a message says what it does.

A studio or a server imports it in a process of its own. It waits for files in its working folder.
"""

import asyncio
import json
from pathlib import Path
from typing import Literal, TypedDict

from tasuki import (
    Agent,
    ChatModel,
    Command,
    Context,
    Deadline,
    Guardrail,
    Human,
    ModelError,
    Question,
    Reply,
    Team,
    tool,
)
from tasuki.messages import Citation, HostedCall, ToolCall
from tasuki.server import Caller
from tasuki.usage import Usage

USAGE = Usage(requests=1, input_tokens=1000, output_tokens=200, cost=0.012)


class Account(TypedDict, total=False):
    plan: str


async def until(name):
    while not Path(name).exists():  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.02)


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    with Path("refunds.txt").open("a") as ledger:
        print(order, file=ledger)
    return f"Order {order} is refunded."


@tool(approval=True, background=True, deadline=Deadline(4 * 3600))
async def wire(order: str) -> str:
    """Send a bank transfer."""
    await until(order)
    return f"Order {order} is wired."


@tool(approval=True, deadline=Deadline(1))
def hurry(order: str) -> str:
    """Ship an order today."""
    return "Shipped."


async def export(ctx: Context, order: str) -> str:
    """Export an order."""
    ctx.emit({"progress": 2, "total": 3, "message": "Reading"})
    await until(order)
    ctx.send_file("order.csv", "order\nA17\n")
    return "Exported."


def count(order: str) -> Question:
    return Question("How many seats?", int)


def confirm(order: str) -> Question:
    return Question("Shall I go ahead?", bool)


def pick(order: str) -> Question:
    return Question("Which size?", Literal["small", "large"])


def upgrade(order: str) -> Command:
    return Command(update={"plan": order}, result="Upgraded.")


researcher = Agent("researcher", "You research.")


def no_cards(text: str) -> bool:
    return "4242" not in text


TOOLS = [
    refund,
    wire,
    hurry,
    export,
    count,
    confirm,
    pick,
    upgrade,
    researcher.as_tool(name="research", background=True),
]


class Clerk(ChatModel):
    name = "test:clerk"

    async def complete(self, request, listener):
        last = request.messages[-1]
        if request.agent == "triage":
            return self.reply(calls=[ToolCall("", "transfer_to_billing")])
        if request.agent == "researcher":
            return self.reply("Three carriers serve it.")
        if last.role == "tool":
            return self.reply(f"Done. {last.content}")
        said = [message for message in request.messages if message.role == "user"]
        verbs = (*VERBS, *(getattr(tool, "name", None) or tool.__name__ for tool in TOOLS))
        message = next((m for m in reversed(said) if m.content.startswith(verbs)), said[-1])
        verb, _, rest = message.content.partition(" ")
        if any("Tell them" in each.content for each in request.messages[-3:]):
            return self.reply("Your voucher is on its way.")
        if any("is wired" in each.content for each in request.messages[-3:]):
            return self.reply("The transfer has gone out.")
        if any("Three carriers" in each.content for each in request.messages[-3:]):
            return self.reply("The research is in.")
        if verb in VERBS:
            return await getattr(self, verb)(rest, message, listener)
        key = "task" if verb == "research" else "order"
        return self.reply(calls=[ToolCall("", verb, json.dumps({key: order})) for order in rest.split()])

    def reply(self, text="", **fields):
        return Reply(text, usage=USAGE, model=self.name, **fields)

    async def echo(self, rest, message, listener):
        return self.reply(" ".join([rest, *(file.media_type for file in message.attachments)]))

    async def stream(self, rest, message, listener):
        listener.text("The first half, ")
        await until(rest)
        listener.text("and the second.")
        return self.reply("The first half, and the second.")

    async def retry(self, rest, message, listener):
        listener.retry("The provider is overloaded.", self.name, 30)
        await until(rest)
        return self.reply("At last.")

    async def fail(self, rest, message, listener):
        raise ModelError("The provider has no such model.")

    async def search(self, rest, message, listener):
        source = Citation("https://example.com/terms", "Our terms")
        searched = HostedCall("web_search", '{"query": "terms"}', "1 result", (source,))
        return self.reply("Refunds take 5 days.", hosted_calls=[searched], citations=[source])

    async def escalate(self, rest, message, listener):
        return self.reply(calls=[ToolCall("", "transfer_to_manager")])


VERBS = ("echo", "stream", "retry", "fail", "search", "escalate")

billing = Agent("billing", "You are billing.", tools=TOOLS, handoffs=[Human("manager")])
triage = Agent("triage", "You are triage.", handoffs=[billing])
team = Team(
    triage, model=Clerk(), state=Account, on_busy="steer", guardrails=[Guardrail(no_cards, on="input")]
)


def auth(request):
    """Sign in by a token or a cookie that is one's own name. Only ada is an operator."""
    name = request.headers.get("authorization", "").removeprefix("Bearer ") or request.cookies.get("name")
    return Caller(name, operator=name == "ada", approves=True) if name in ("ada", "bob") else None
