"""Kill real processes with SIGKILL at random moments, and check that nothing is repeated, lost or stuck.

    python scripts/kill_test.py [--kills 500] [--seed 0] [--store URL]

Two processes share one store and take orders through handoffs, parallel calls, a delegation and approvals.
Every effect appends a line to a ledger. Each process that is killed is replaced by one that goes on from the
store. Asked about a call with an unknown outcome, it looks in the ledger, as an operator would. The seed
fixes the plan of kills; exactly where each one lands still depends on the machine.
"""

import argparse
import asyncio
import multiprocessing
import random
import re
import secrets
import signal
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path

from tasuki import Agent, Answer, Approve, Context, Handoff, Team, Tool
from tasuki.testing import ScriptedModel, call, transfer

EFFECTS = ("charge", "notify", "audit", "refund", "hand_over", "ship")
APPROVED = ("audit", "refund")
PATH = ["triage", "billing", "shipping"]
ORDERS_PER_THREAD = 4


class Ledger:
    def __init__(self, path):
        self.path = path
        path.touch()

    def add(self, what, order):
        with self.path.open("a") as file:
            file.write(f"{what} {order}\n")

    def size(self):
        return self.path.stat().st_size

    def lines(self):
        return [tuple(line.split()) for line in self.path.read_text().splitlines()]


def reply(request):
    """The next step of an agent's part in the latest order, judged only by what it is shown."""
    messages = request.messages
    start = max((n for n, message in enumerate(messages) if message.content.startswith("order=")), default=0)
    order = re.search(r"order=([\w.]+)", messages[start].content)[1]
    charge, notify, audit, refund, _, ship = (call(name, order=order) for name in EFFECTS)
    parts = {
        "triage": [transfer("billing")],
        "billing": [[charge, notify, call("auditor", task=f"order={order}")], [refund, transfer("shipping")]],
        "auditor": [audit, "In order."],
        "shipping": [ship, f"Shipped {order}"],
    }
    step = sum(message.role == "assistant" for message in messages[start:])
    if step >= len(parts[request.agent]):
        raise RuntimeError(f"{request.agent} has done its part, yet is asked again after {messages[-1]}")
    return parts[request.agent][step]


def build_team(store, ledger):
    def effect(name):
        async def act(order: str) -> str:
            await asyncio.sleep(random.random() / 1000)
            ledger.add(name, order)
            await asyncio.sleep(random.random() / 1000)
            return "Done."

        return Tool(act, name=name, description=name, approval=name in APPROVED)

    def hand_over(ctx: Context, payload):
        ledger.add("hand_over", ctx.deps)

    shipping = Agent("shipping", tools=[effect("ship")])
    auditor = Agent("auditor", "Audit.", tools=[effect("audit")])
    tools = [effect("charge"), effect("notify"), effect("refund"), auditor.as_tool()]
    billing = Agent("billing", tools=tools, handoffs=[Handoff(shipping, on_handoff=hand_over)])
    model = ScriptedModel([reply], repeat=True)
    return Team(Agent("triage", handoffs=[billing]), model=model, store=store, sticky=False)


def thread_of(order):
    lane, number = order.split(".")
    return f"{lane}-{int(number) // ORDERS_PER_THREAD}"


def decide(pending, ledger, order):
    effect = pending.tool if pending.tool in EFFECTS else "hand_over"
    if pending.kind == "approval":
        ledger.add(f"approved_{effect}", order)
        return Approve()
    has_run = (effect, order) in ledger.lines()
    ledger.add("unknown_had_run" if has_run else "unknown_had_not_run", order)
    return Answer("Done.") if has_run else Approve()


async def take_order(team, ledger, order, *, is_stored):
    thread = thread_of(order)
    if is_stored and random.random() < 0.5:
        result = await team.resume(thread, deps=order)
    else:
        result = await team.run(f"order={order}", thread=thread, request_id=order, deps=order)
    while result.status == "paused":
        decisions = {pending.id: decide(pending, ledger, order) for pending in result.pending}
        result = await team.resume(thread, decisions, deps=order)
    if (result.output, result.path) != (f"Shipped {order}", PATH):
        raise SystemExit(f"{order} ended as {result}")
    ledger.add("answered", order)


def work(store, ledger, lane, *, forever):
    async def take_orders():
        team, lines = build_team(store, ledger), ledger.lines()
        answered = {order for what, order in lines if what == "answered"}
        begun = {order for _, order in lines}
        for order in (f"{lane}.{number}" for number in count()):
            if order not in answered:
                await take_order(team, ledger, order, is_stored=order in begun)
                if not forever:
                    return

    asyncio.run(take_orders())


def kill_repeatedly(store, ledger, kills, seed):
    def start(lane, *, forever=True):
        # Forked, so that the kills land in the work and not in Python's imports.
        fork = multiprocessing.get_context("fork")
        process = fork.Process(
            target=work, args=(store, ledger, lane), kwargs={"forever": forever}, daemon=True
        )
        process.start()
        return process

    def kill(process):
        process.kill()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            raise SystemExit("A process failed by itself.")

    chance, lanes = random.Random(seed), [secrets.token_hex(4) for _ in range(2)]
    processes = {lane: start(lane) for lane in lanes}
    for _ in range(kills - len(lanes)):
        # Paced by progress, so that a slow machine covers the same ground. Some kills come back to back.
        goal, deadline = ledger.size() + chance.randrange(-100, 300), time.monotonic() + 2
        while ledger.size() < goal and time.monotonic() < deadline:
            time.sleep(0.001)
        time.sleep(chance.uniform(0, 0.01))
        lane = chance.choice(lanes)
        kill(processes[lane])
        processes[lane] = start(lane)
    for lane in lanes:
        kill(processes[lane])
        last = start(lane, forever=False)
        last.join(60)
        if last.exitcode != 0:
            raise SystemExit("A thread could not go on.")


def ledger_faults(lines, orders):
    times, first = Counter(lines), {line: n for n, line in reversed(list(enumerate(lines)))}
    for order in orders:
        for effect in (*EFFECTS, "answered"):
            if times[effect, order] != 1:
                yield f"{effect} happened {times[effect, order]} times for {order}"
        for effect in APPROVED:
            if first.get((f"approved_{effect}", order), len(lines)) > first.get((effect, order), len(lines)):
                yield f"{effect} ran unapproved for {order}"


async def journal_faults(team, orders):
    expected = {}
    for order in orders:
        expected.setdefault(thread_of(order), []).extend([f"order={order}", f"Shipped {order}"])
    faults = []
    async with team:
        for thread, turns in expected.items():
            said = [m.content for m in await team.threads.messages(thread) if m.role != "tool" and m.content]
            if said != turns:
                faults.append(f"thread {thread} holds {said}, not {turns}")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", help="a PostgreSQL URL; by default a temporary SQLite file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store, ledger = options.store or Path(folder, "threads.db"), Ledger(Path(folder, "ledger"))
        work(None, Ledger(Path(folder, "rehearsal")), "rehearsal", forever=False)  # loads what loads lazily
        kill_repeatedly(store, ledger, options.kills, options.seed)
        lines = ledger.lines()
        orders = list(dict.fromkeys(order for _, order in lines))
        faults = [
            *ledger_faults(lines, orders),
            *asyncio.run(journal_faults(build_team(store, ledger), orders)),
        ]
    kinds = Counter(what for what, _ in lines)
    print(
        f"{options.kills} kills, {len(orders)} orders, {sum(kinds[effect] for effect in EFFECTS)} effects. "
        f"Of the calls cut short, {kinds['unknown_had_run']} had taken effect "
        f"and {kinds['unknown_had_not_run']} had not. {len(faults)} faults."
    )
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
