"""Kill real processes with SIGKILL at random moments, and check that nothing is repeated, lost or stuck.

    python scripts/kill_test.py [--kills 500] [--seed 0] [--store URL]

Two processes share one store and take orders. Half go through handoffs, parallel calls, a delegation and
approvals. The others go through background jobs, while a second message steers the run.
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
from functools import partial
from itertools import count, filterfalse, islice
from pathlib import Path

from tasuki import Agent, Answer, Approve, Context, Handoff, Team, Tool
from tasuki.testing import ScriptedModel, call, transfer

EFFECTS = ("charge", "notify", "audit", "refund", "hand_over", "ship")
APPROVED = ("audit", "refund")
PATH = ["triage", "billing", "shipping"]
JOBS = ("ship", "refund", "auditor")
ORDERS_PER_THREAD = 8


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


def desk_reply(request):
    """Make each call that has yet to succeed, as a model that blindly retries would."""
    messages = request.messages
    order = re.search(r"order=([\w.]+)", messages[0].content)[1]
    calls = {name: call(name, order=order) for name in ("charge", "ship", "refund")}
    calls["auditor"] = call("auditor", task=f"order={order}")
    if any(message.content.startswith("note=") for message in messages):
        calls["notify"] = call("notify", order=order)
    made = {message.name for message in messages if message.role == "tool" and not message.error}
    outcomes = sum(len(re.findall(r"job \d+, result", message.content)) for message in messages)
    return [each for name, each in calls.items() if name not in made] or f"{outcomes} jobs are done."


def build_effect(ledger, name, **options):
    async def act(order: str) -> str:
        await asyncio.sleep(random.random() / 1000)
        ledger.add(name, order)
        await asyncio.sleep(random.random() / 1000)
        return "Done."

    return Tool(act, name=name, description=name, approval=name in APPROVED, **options)


def build_desk(store, ledger):
    model = ScriptedModel([reply], repeat=True)
    auditor = Agent("auditor", "Audit.", tools=[build_effect(ledger, "audit")], model=model)
    names = ("charge", "notify", "ship", "refund")
    tools = [build_effect(ledger, name, background=name in JOBS) for name in names]
    desk = Agent("desk", tools=[*tools, auditor.as_tool(background=True)])
    return Team(desk, model=ScriptedModel([desk_reply], repeat=True), store=store, on_busy="steer")


def build_team(store, ledger):
    effect = partial(build_effect, ledger)

    def hand_over(ctx: Context, payload):
        ledger.add("hand_over", ctx.deps)

    shipping = Agent("shipping", tools=[effect("ship")])
    auditor = Agent("auditor", "Audit.", tools=[effect("audit")])
    tools = [effect("charge"), effect("notify"), effect("refund"), auditor.as_tool()]
    billing = Agent("billing", tools=tools, handoffs=[Handoff(shipping, on_handoff=hand_over)])
    model = ScriptedModel([reply], repeat=True)
    return Team(Agent("triage", handoffs=[billing]), model=model, store=store, sticky=False)


def has_jobs(order):
    return int(order.split(".")[1]) % 2 == 1


def thread_of(order):
    lane, number = order.split(".")
    return order if has_jobs(order) else f"{lane}-{int(number) // ORDERS_PER_THREAD}"


def decide(pending, ledger, order):
    effect = pending.tool if pending.tool in EFFECTS else "hand_over"
    if pending.kind == "approval" and effect in APPROVED:  # any other is a retry of a call that may have run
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


async def take_order_with_jobs(desk, ledger, order):
    async def send(text, delay):
        await asyncio.sleep(delay)
        await desk.run(text, thread=order, request_id=text)

    await asyncio.gather(send(f"order={order}", 0), send(f"note={order}", random.random() / 200))
    while True:
        await desk.wake(order)
        result = await desk.threads.wait(order)
        if result.status == "done" and not result.jobs:
            break
        await desk.resume(order, {pending.id: decide(pending, ledger, order) for pending in result.pending})
    if result.output != f"{len(JOBS)} jobs are done.":
        raise SystemExit(f"{order} ended as {result}")
    ledger.add("answered", order)


def work(store, ledger, lane, *, orders=None):
    """Take that many of the lane's unanswered orders, or go on for ever."""

    async def take_orders():
        team = build_team(store, ledger)
        desk = build_desk(team.threads.store, ledger)
        lines = ledger.lines()
        answered = {order for what, order in lines if what == "answered"}
        begun = {order for _, order in lines}
        unanswered = filterfalse(answered.__contains__, (f"{lane}.{number}" for number in count()))
        for order in islice(unanswered, orders):
            if has_jobs(order):
                await take_order_with_jobs(desk, ledger, order)
            else:
                await take_order(team, ledger, order, is_stored=order in begun)

    asyncio.run(take_orders())


def kill_repeatedly(store, ledger, kills, seed):
    def start(lane, *, orders=None):
        # Forked, so that the kills land in the work and not in Python's imports.
        fork = multiprocessing.get_context("fork")
        process = fork.Process(
            target=work, args=(store, ledger, lane), kwargs={"orders": orders}, daemon=True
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
        last = start(lane, orders=1)
        last.join(60)
        if last.exitcode != 0:
            raise SystemExit("A thread could not go on.")


def ledger_faults(lines, orders):
    times, first = Counter(lines), {line: n for n, line in reversed(list(enumerate(lines)))}
    for order in orders:
        for effect in (*EFFECTS, "answered"):
            expected = 0 if effect == "hand_over" and has_jobs(order) else 1
            if times[effect, order] != expected:
                yield f"{effect} happened {times[effect, order]} times for {order}"
        for effect in APPROVED:
            if first.get((f"approved_{effect}", order), len(lines)) > first.get((effect, order), len(lines)):
                yield f"{effect} ran unapproved for {order}"


async def journal_faults(team, orders):
    expected = {}
    for order in filterfalse(has_jobs, orders):
        expected.setdefault(thread_of(order), []).extend([f"order={order}", f"Shipped {order}"])
    faults = []
    async with team:
        for thread, turns in expected.items():
            said = [m.content for m in await team.threads.messages(thread) if m.role != "tool" and m.content]
            if said != turns:
                faults.append(f"thread {thread} holds {said}, not {turns}")
    return faults


async def job_faults(desk, orders, tally):
    faults = []
    async with desk:
        for order in filter(has_jobs, orders):
            messages = await desk.threads.messages(order)
            said = [m.content for m in messages if m.role == "user" and not m.agent]
            if said != [f"order={order}", f"note={order}"]:
                faults.append(f"thread {order} holds {said}")
            kinds = Counter(event.type for event in await desk.threads.events(order))
            jobs = [kinds[kind] for kind in ("job_started", "job_finished", "job_delivered")]
            if set(jobs) != {len(JOBS)}:
                faults.append(f"thread {order} started, finished and delivered {jobs} jobs")
            tally.update(kinds)
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--store", help="a PostgreSQL URL; by default a temporary SQLite file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store, ledger = options.store or Path(folder, "threads.db"), Ledger(Path(folder, "ledger"))
        work(None, Ledger(Path(folder, "rehearsal")), "rehearsal", orders=2)  # loads what loads lazily
        kill_repeatedly(store, ledger, options.kills, options.seed)
        lines = ledger.lines()
        orders = list(dict.fromkeys(order for _, order in lines))
        events = Counter()
        faults = [
            *ledger_faults(lines, orders),
            *asyncio.run(journal_faults(build_team(store, ledger), orders)),
            *asyncio.run(job_faults(build_desk(store, ledger), orders, events)),
        ]
    kinds = Counter(what for what, _ in lines)
    print(
        f"{options.kills} kills, {len(orders)} orders, {sum(kinds[effect] for effect in EFFECTS)} effects, "
        f"{events['job_started']} jobs, {events['steered']} messages that steered. "
        f"Of the calls cut short, {kinds['unknown_had_run']} had taken effect "
        f"and {kinds['unknown_had_not_run']} had not. {len(faults)} faults."
    )
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
