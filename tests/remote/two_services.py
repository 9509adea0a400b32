"""Two teams, each a process of its own, that kill themselves at the point that they are told to.

`front` hands a conversation to `billing`, which refunds after an approval and hands the next message back.
A process's point 1 is just before its first write to its store, point 2 just after it, and so on.
"""

import asyncio
import itertools
import json
import os
import signal

import uvicorn

from tasuki import Agent, Answer, Approve, RemoteAgent, Team, create_app, tool
from tasuki.engine.journal.writer import Journal
from tasuki.remote import exchange
from tasuki.testing import ScriptedModel, call, transfer


def die_at(fatal_point):
    points = itertools.count(1)
    append = Journal._append

    def reach_point():
        if next(points) == fatal_point:
            os.kill(os.getpid(), signal.SIGKILL)

    async def append_or_die(journal, claim):
        reach_point()
        await append(journal, claim)
        reach_point()

    Journal._append = append_or_die


def billing_team(folder):
    @tool(approval=True)
    def refund(order: str) -> str:
        """Refund an order."""
        with (folder / "ledger").open("a") as ledger:
            print(order, file=ledger)
        return "Paid."

    def reply(request):
        last = request.messages[-1]
        if last.role == "tool":
            return "It is refunded."
        return call("refund", order="A-1") if "Refund" in last.content else call("hand_back")

    billing = Agent("billing", description="Refunds.", tools=[refund])
    return Team(billing, model=ScriptedModel([reply], repeat=True), store=folder / "billing.db")


def front_team(folder, url):
    def reply(request):
        return (
            "Sunny."
            if any("weather" in message.content for message in request.messages)
            else transfer("billing")
        )

    triage = Agent("triage", handoffs=[RemoteAgent("billing", url, retries=20)])
    return Team(triage, model=ScriptedModel([reply], repeat=True), store=folder / "front.db")


def decide(pending, folder):
    """Approve, as a person would. If nobody knows whether the refund ran, look at the ledger."""
    assert pending.tool == "refund", pending
    return Answer("Paid.") if pending.kind == "unknown" and (folder / "ledger").exists() else Approve()


async def converse(folder, url):
    """Send both messages, whether or not an earlier process has, and return each one's output and path."""
    turns = []
    async with front_team(folder, url) as team:
        for text in ("Refund A-1.", "And the weather?"):
            result = await team.run(text, thread="t", request_id=text)
            while result.status == "paused":
                result = await team.resume("t", {each.id: decide(each, folder) for each in result.pending})
            turns.append([result.output, result.path])
    return turns


def run(role, folder, address, fatal_point):
    die_at(fatal_point)
    exchange.FIRST_RETRY_SECONDS = 0.02
    if role == "front":
        (folder / "turns").write_text(json.dumps(asyncio.run(converse(folder, address))))
    else:
        app = create_app(billing_team(folder), a2a=True)
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([address])
