"""Two servers and three workers on a throwaway PostgreSQL hold conversations while things break.

Workers are killed and frozen, and the database crashes and restarts. Afterwards the journals are compared
with what was sent, and with a ledger of the tools' effects. It exits with 1 if anything is amiss.
With `--background`, the conversations start jobs and steer runs.
"""

import argparse
import asyncio
import itertools
import json
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import aiohttp

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from cluster import depot
from cluster.fleet import Fleet
from postgres_fixtures import Cluster as Postgres

from tasuki import StoreError, Threads
from tasuki.cluster.inbox import Inbox
from tasuki.events import unwrapped
from tasuki.stores.database import key_of

MESSAGES = 3
TAKEOVER_SECONDS = 5
STUCK_SECONDS = 120


class Clients:
    """Half wait for each answer. The others send on once a message is accepted, and never send it again."""

    def __init__(self, http, servers, threads, rng):
        self.http = http
        self.servers = servers
        self.threads = threads
        self.inbox = Inbox(threads.store)
        self.rng = rng
        self.wrong_answers = []

    async def converse(self, number):
        thread, requests = f"t{number}", []
        for turn in range(MESSAGES):
            name = f"{thread}-{turn}"
            if number % 2:
                requests.append(await self.send_once(thread, name, f"charge {name}"))
                continue
            verb = "refund" if self.rng.random() < 0.2 else "charge"
            body = {"input": f"{verb} {name}", "request_id": name}
            await self.settle(thread, name, await self.insist(f"{thread}/messages", body))
        if requests:
            await asyncio.gather(*requests)
            await self.settle(thread, name, await self.insist(f"{thread}/resume", {}))

    async def send_once(self, thread, name, text, **fields):
        body = {"input": text, "request_id": name, **fields}
        while True:
            request = asyncio.create_task(self.post(f"{thread}/messages", body))
            while not (await asyncio.wait([request], timeout=0.03))[0]:
                with suppress(StoreError):
                    if key_of(name) in await self.inbox.requests(thread):
                        return request
            if request.result():
                return request
            await asyncio.sleep(0.3)

    async def settle(self, thread, name, outcome):
        while outcome["status"] == "paused":
            decisions = {pending["id"]: decision_on(pending["kind"]) for pending in outcome["pending"]}
            outcome = await self.insist(f"{thread}/resume", {"decisions": decisions})
        if outcome["output"] != f"Done {name}":
            self.wrong_answers.append(f"{name} was answered with {outcome}")

    async def insist(self, path, body):
        while not (outcome := await self.post(path, body)):  # noqa: ASYNC110
            await asyncio.sleep(0.3)
        return outcome

    async def post(self, path, body):
        """The outcome, or `None` if the server could not reach the database."""
        async with self.http.post(
            f"{self.rng.choice(self.servers).url}/threads/{path}", json=body
        ) as response:
            assert response.status in (200, 503), await response.text()
            return await response.json() if response.ok else None

    @staticmethod
    def problems(thread, events, effects):
        said = [event.messages[0].content.split()[1] for event in events if event.type == "run_started"]
        if said != [f"{thread}-{turn}" for turn in range(MESSAGES)]:
            yield f"{thread} has lost, repeated or reordered messages: {said}"
        marks = [event.type for event in events if event.type.startswith("run_")]
        if any(b == "run_started" and a != "run_ended" for a, b in itertools.pairwise(marks)):
            yield f"{thread} took a message before its run had ended"
        yield from effect_problems(events, effects)


class BusyClients(Clients):
    """They start a job and one that needs approval, and then steer a run with two more messages."""

    TEXTS = ("!deliver name={}", "!credit name={}", "!work name={}", "Note {}", "!deliver name={}")

    async def converse(self, number):
        thread = f"t{number}"
        requests = []
        for turn, text in enumerate(self.TEXTS):
            name = f"{thread}-{turn}"
            on_busy = "steer" if turn > 2 else "queue"
            requests.append(await self.send_once(thread, name, text.format(name), on_busy=on_busy))
            if turn < 2:
                await requests[-1]
        await asyncio.gather(*requests)
        try:
            async with asyncio.timeout(STUCK_SECONDS):
                while not await self.decide_all(thread):  # noqa: ASYNC110
                    await asyncio.sleep(0.2)
        except TimeoutError:
            self.wrong_answers.append(f"{thread} is stuck")

    async def decide_all(self, thread):
        """Decide what is pending. Return True if nothing was, and the thread has no work left."""
        with suppress(StoreError):
            if await self.inbox.requests(thread):
                return False
            info = await self.threads.info(thread)
            if info.status != "paused":
                return info.status == "done" and not info.jobs
            pending = (await self.threads.result(thread)).pending
            await self.post(f"{thread}/resume", {"decisions": {p.id: decision_on(p.kind) for p in pending}})
        return False

    @classmethod
    def problems(cls, thread, events, effects):
        arrivals = [event for event in events if event.type in ("run_started", "steered")]
        said = [message.content for event in arrivals for message in event.messages]
        if said != [text.format(f"{thread}-{turn}") for turn, text in enumerate(cls.TEXTS)]:
            yield f"{thread} has lost, repeated or reordered messages: {said}"
        started, finished, delivered = (
            sorted(event.job for event in events if event.type == kind)
            for kind in ("job_started", "job_finished", "job_delivered")
        )
        if not started == finished == delivered:
            yield f"{thread} started the jobs {started}, finished {finished} and delivered {delivered}"
        yield from effect_problems(events, effects)


def decision_on(kind):
    return {"decision": "approve" if kind == "approval" else "reject"}


async def break_things(fleet, postgres, workers, rng, faults):
    """One fault at a time, each kind once in a round. The busiest worker is the victim."""
    while True:
        for fault in rng.sample(["kill", "freeze", "restart"], 3):
            await asyncio.sleep(rng.uniform(1, 2))
            busy = Counter(open_runs(fleet.lines("runs"), time.time()).values())
            victim = max(workers, key=lambda worker: busy[worker.pid])
            faults.append((fault, time.time(), victim.pid))
            if fault == "kill":
                victim.kill()
                workers[workers.index(victim)] = await fleet.worker()
            elif fault == "freeze":
                victim.send_signal(signal.SIGSTOP)
                await asyncio.sleep(6)
                victim.send_signal(signal.SIGCONT)
            else:
                await asyncio.to_thread(postgres.restart)
                await asyncio.sleep(2)


def open_runs(runs, when):
    """The process that was running each thread at that time."""
    last = {thread: (by, event) for at, by, thread, event in runs if at < when}
    return {thread: by for thread, (by, event) in last.items() if event != "run_ended"}


def takeovers(runs, faults, kind):
    """For each run that such a fault cut short, the seconds until another worker went on with it."""
    for fault, when, pid in faults:
        if fault == kind:
            for thread in (thread for thread, by in open_runs(runs, when).items() if by == pid):
                at, by = next(((at, by) for at, by, t, _ in runs if at >= when and t == thread), (1e99, 0))
                if by != pid:
                    yield at - when


def effect_problems(events, effects):
    """Compare a journal with the ledger. A background call's real result is among its job's events."""
    inner = [(event.job if event.type == "job_event" else 0, unwrapped(event)) for event in events]
    names = {(job, e.call_id): e.arguments["name"] for job, e in inner if e.type == "tool_started"}
    results = [(job, e.call_id) for job, e in inner if e.type == "tool_finished" and e.outcome == "ok"]
    finished = {names.get(call) for call in results}
    for name in set(names.values()):
        if effects[name] > 1 or (name in finished and not effects[name]):
            yield f"{name} took effect {effects[name]} times"


async def run(postgres, fleet, kind, conversations, clients, seed):
    """With `conversations` as 0, they go on until there has been one fault of each kind."""
    rng, faults, threads = random.Random(seed), [], Threads(postgres.url)
    started = await asyncio.gather(*(fleet.worker() for _ in range(3)), fleet.server(), fleet.server())
    numbers = itertools.takewhile(
        lambda n: n < conversations if conversations else len(faults) < 4, itertools.count()
    )
    began, held = time.monotonic(), []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as http:
        people = kind(http, started[3:], threads, random.Random(seed))

        async def client():
            for number in numbers:
                await people.converse(number)
                held.append(f"t{number}")

        breaking = asyncio.create_task(break_things(fleet, postgres, started[:3], rng, faults))
        talking = asyncio.gather(*(client() for _ in range(clients)))
        try:
            # The faults never end by themselves. If they fail, so must the test.
            done, _ = await asyncio.wait([breaking, talking], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            breaking.cancel()
            talking.cancel()
    seconds = time.monotonic() - began
    await asyncio.get_running_loop().shutdown_default_executor()  # a restart may be under way

    effects, runs = Counter(name for _, _, name, _ in fleet.lines("ledger")), sorted(fleet.lines("runs"))
    journals = {thread: await threads.events(thread) for thread in held}
    problems = [problem for item in journals.items() for problem in kind.problems(*item, effects)]
    events = [unwrapped(event) for journal in journals.values() for event in journal]
    recorded = {e.arguments["name"] for e in events if e.type == "tool_started"}
    problems += [f"{name} took effect with no record" for name in effects.keys() - recorded]
    killed, frozen = [*takeovers(runs, faults, "kill")], [*takeovers(runs, faults, "freeze")]
    if kind is Clients:  # Jobs and follow-up runs are found by polling.
        problems += [f"a killed worker's run waited {s:.1f} s" for s in killed if s > TAKEOVER_SECONDS]
    return {
        "conversations": len(held),
        "seconds": round(seconds),
        "faults": Counter(fault for fault, _, _ in faults),
        "effects": effects.total(),
        "jobs": sum(event.type == "job_started" for event in events),
        "steered messages": sum(event.type == "steered" for event in events),
        "calls cut short": sum(event.type == "asked" and event.kind == "unknown" for event in events),
        "runs of killed workers": len(killed),
        "slowest after a kill": round(max(killed, default=0), 2),
        "runs of frozen workers": len(frozen),
        "slowest after a freeze": round(max(frozen, default=0), 2),
        "problems": problems + people.wrong_answers,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=1000, help="0: until each fault has happened")
    parser.add_argument("--clients", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--background", action="store_true", help="use background jobs and steering")
    parser.add_argument("--logs", help="an empty folder in which to leave the processes' logs")
    options, postgres = parser.parse_args(), Postgres()
    try:
        with (
            tempfile.TemporaryDirectory() as scratch,
            Fleet(postgres.url, options.logs or scratch, 0.1) as fleet,
        ):
            kind = BusyClients if options.background else Clients
            if options.background:
                fleet.team = depot.__file__
            report = asyncio.run(
                run(postgres, fleet, kind, options.conversations, options.clients, options.seed)
            )
    finally:
        postgres.remove()
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["problems"]))


if __name__ == "__main__":
    main()
