"""A team with background work, for worker processes. It obeys messages such as "!export name=a".

A call, a message or a job's outcome with a name that starts with "slow" waits at one of the shop's gates.
"""

import asyncio

from background.desk import obey
from cluster import shop
from cluster.shop import deps  # noqa: F401

from tasuki import Agent, Approve, Context, Deadline, Human, Team, Tool
from tasuki.testing import Reply, ScriptedModel


async def work(name: str, ctx: Context) -> str:
    """Take effect, and then perhaps take a while."""
    await shop.charge(name, ctx)
    try:
        if name.startswith("slow"):
            await shop.gate(name)
    except asyncio.CancelledError:
        shop.write("stopped", name)
        raise
    return f"{name} is done"


class Keeper(ScriptedModel):
    async def complete(self, request, listener):
        await asyncio.sleep(shop.DELAY)
        reply = obey(request)
        if not isinstance(reply, str):
            return Reply("", reply)
        first, name, *_ = reply.split()
        listener.text(f"{first} ")
        if name.startswith("slow"):
            await shop.gate(f"{name}-reply")
        listener.text(reply.removeprefix(f"{first} "))
        if name.startswith("slower"):  # or the stored reply could overtake its last piece
            await shop.gate(f"{name}-end")
        return Reply(reply)


def notify(notice):
    shop.write("notices", notice.thread, notice.kind)


tools = [
    work,
    Tool(work, name="deliver", background=True),
    Tool(work, name="export", background=True, idempotent=True),
    Tool(work, name="credit", background=True, approval=True),
    Tool(work, name="renew", background=True, approval=True, deadline=Deadline(2, Approve())),
]
keeper = Agent("keeper", tools=tools, handoffs=[Human("manager", deadline=Deadline(1))])
team = Team(keeper, model=Keeper([]), observers=[shop.watch], notify=notify)
