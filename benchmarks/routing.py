"""How much the router decides, how often it is right, and how often tool search offers the right tool.

    python benchmarks/routing.py FOLDER [--only NAME...] [--seeds 5] [--model NAME] [--threads] [--at-once 1]

FOLDER holds these public data sets:

    banking77/  train.csv and test.csv (Casanueva et al., 2020; PolyAI, CC BY 4.0)
    hint3/      curekart_ and sofmattress_, each train.csv and test.csv (Haptik, 2020; ODbL 1.0)
    sgd/        train.jsonl and dev.jsonl (Google's Schema-Guided Dialogue, CC BY-SA 4.0): a dialogue a line,
                as turns of [the user's words, the domain that answers, its answer]
    toole/      tools.json, {name: description}, and queries.jsonl, [request, tool] (MetaTool, MIT)

Every message is a run of a team at its default settings, sent as fast as the team takes it. The model is an
oracle that knows the data's labels.
"""

import argparse
import asyncio
import csv
import json
import logging
import os
import random
import statistics
import tempfile
import time
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tasuki import Agent, Router, Team, Tool
from tasuki.routing import Example
from tasuki.routing.workers import DEFAULT_MODEL
from tasuki.testing import ScriptedModel, transfer

ENTRY = "triage"


@dataclass
class Turn:
    """A user's message. `agent` should answer it, and the oracle sends it to `sent_to`."""

    text: str
    agent: str
    answer: str = "Done."
    sent_to: str | None = None


@dataclass
class Scenario:
    """Traffic for a team. Its share decided is taken from the conversation `measured_from` on."""

    agents: list[str]
    examples: list[Example]
    conversations: list[list[Turn]]
    measured_from: int
    is_swarm: bool = False


@dataclass
class Score:
    decided: int = 0
    wrong: int = 0
    wanted: int = 0
    caught: int = 0
    milliseconds: list[float] = field(default_factory=list)
    cpu_seconds: float = 0


current: ContextVar[Turn] = ContextVar("turn")


def oracle(request):
    turn = current.get()
    target = turn.sent_to or turn.agent
    can_transfer = any(tool.name == f"transfer_to_{target}" for tool in request.brief.tools)
    return transfer(target) if can_transfer and target != request.agent else turn.answer


def read_rows(file):
    with file.open(encoding="utf-8", newline="") as stream:
        return [(text, label.lower().strip("?")) for text, label in list(csv.reader(stream))[1:]]


def single_messages(examples, messages, chance):
    agents = sorted({agent for _, agent in examples})
    turns = [Turn(text, agent if agent in agents else ENTRY) for text, agent in messages]
    chance.shuffle(turns)
    return Scenario(agents, [Example(*row) for row in examples], [[turn] for turn in turns], len(turns) // 2)


def banking(folder, chance, *, examples=True, model_errs=0.0, file_errs=0.0):
    """67 agents with 10 examples each. The other 10 intents have no agent."""
    by_intent = defaultdict(list)
    for row in read_rows(folder / "banking77/train.csv"):
        by_intent[row[1]].append(row)
    intents = chance.sample(sorted(by_intent), 67)
    rows = [row for intent in intents for row in chance.sample(by_intent[intent], 10)]
    rows = [(text, chance.choice(intents) if chance.random() < file_errs else agent) for text, agent in rows]
    scenario = single_messages(rows, read_rows(folder / "banking77/test.csv"), chance)
    for [turn] in scenario.conversations:
        if chance.random() < model_errs:
            turn.sent_to = chance.choice([agent for agent in [ENTRY, *intents] if agent != turn.agent])
    if not examples:
        scenario.examples = []
    return scenario


def hint3(bot, folder, chance):
    examples, messages = (read_rows(folder / f"hint3/{bot}_{part}.csv") for part in ("train", "test"))
    return single_messages(examples, messages, chance)


def sgd(folder, chance):
    """The train dialogues as traffic, and then the dev dialogues, whose changes of subject are scored."""
    parts = []
    for part in "train", "dev":
        lines = (folder / f"sgd/{part}.jsonl").read_text("utf-8").splitlines()
        chance.shuffle(lines)
        parts.append([[Turn(*turn) for turn in json.loads(line)] for line in lines])
    train, dev = parts
    agents = sorted({turn.agent for dialogue in train for turn in dialogue})
    return Scenario(agents, [], train + dev, len(train), is_swarm=True)


SCENARIOS = {
    "banking77": banking,
    "banking77-no-examples": partial(banking, examples=False),
    "banking77-model-errs": partial(banking, model_errs=0.05),
    "banking77-file-errs": partial(banking, file_errs=0.05),
    "curekart": partial(hint3, "curekart"),
    "sofmattress": partial(hint3, "sofmattress"),
    "sgd": sgd,
}


class TimedRouter(Router):
    def __init__(self, milliseconds, **options):
        super().__init__(**options)
        self.milliseconds = milliseconds

    async def choose(self, routes, message, earlier):
        start = time.perf_counter()
        choice = await super().choose(routes, message, earlier)
        self.milliseconds.append((time.perf_counter() - start) * 1000)
        return choice


def build_team(scenario, router):
    def specialist(name):
        others = [other for other in scenario.agents if other != name] if scenario.is_swarm else []
        return Agent(name, description=name.replace("_", " "), handoffs=others)

    triage = Agent(ENTRY, handoffs=[specialist(name) for name in scenario.agents])
    return Team(triage, model=ScriptedModel([oracle], repeat=True, record=False), router=router)


async def converse(team, scenario, number, score, *, has_thread):
    holder = ENTRY
    is_measured = number >= scenario.measured_from
    for place, turn in enumerate(scenario.conversations[number]):
        current.set(turn)
        result = await team.run(turn.text, thread=str(number) if has_thread else None)
        routed = next((event.to for event in result.events if event.type == "routed"), None)
        if not scenario.is_swarm or (is_measured and place):
            score.decided += routed is not None
            score.wrong += routed not in (None, turn.agent)
            if is_measured and turn.agent != holder:
                score.wanted += 1
                score.caught += routed == turn.agent
        holder = result.agent


async def measure(scenario, options):
    score = Score()
    router = TimedRouter(score.milliseconds, model=options.model, examples=scenario.examples)
    numbers = iter(range(len(scenario.conversations)))

    async def send():
        for number in numbers:
            await converse(team, scenario, number, score, has_thread=options.threads or scenario.is_swarm)

    async with build_team(scenario, router) as team:
        start = time.process_time()
        await asyncio.gather(*(send() for _ in range(options.at_once)))
        score.cpu_seconds = time.process_time() - start
    return score


def spread(shares):
    return f"{statistics.mean(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})"


def report(name, scores):
    wrong = [score.wrong / max(score.decided, 1) for score in scores]
    within = sum(score.wrong <= max(2, 0.025 * score.decided) for score in scores)
    times = statistics.quantiles([each for score in scores for each in score.milliseconds], n=20)
    print(f"{name}, {len(scores)} orders")
    print(f"  decisions: {statistics.mean(score.decided for score in scores):.0f}")
    print(f"  wrong: {spread(wrong)}; at most 2.5%, or 2, in {within} of {len(scores)}")
    print(f"  handoffs made rightly with no model call: {spread([s.caught / s.wanted for s in scores])}")
    print(f"  a decision: median {times[9]:.1f} ms, 95% within {times[18]:.1f} ms")
    cpu = sum(score.cpu_seconds for score in scores) / sum(len(score.milliseconds) for score in scores)
    print(f"  CPU for a message, with its run and all learning: {cpu * 1000:.1f} ms", flush=True)


async def tool_search(folder, options):
    described = json.loads((folder / "toole/tools.json").read_text("utf-8"))
    queries = list(map(json.loads, (folder / "toole/queries.jsonl").read_text("utf-8").splitlines()))
    tools = [
        Tool(lambda: "Done.", name=name.replace("&", "_"), description=text)
        for name, text in described.items()
    ]
    model = ScriptedModel(["Done."], repeat=True)
    team = Team(Agent("assistant", tools=tools, tool_search=True), model=model, router=Router(options.model))
    found = []
    for query, wanted in queries:
        await team.run(query)
        found.append(any(tool.name == wanted.replace("&", "_") for tool in model.requests.pop().brief.tools))
    half = len(found) // 2
    print(
        f"toole: the right tool is offered at once for {statistics.mean(found[:half]):.1%} of the first half"
    )
    print(f"  (on which the ranking was tuned), and {statistics.mean(found[half:]):.1%} of the second")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*SCENARIOS, "toole"], default=[*SCENARIOS, "toole"])
    parser.add_argument("--seeds", type=int, default=5, help="how many orders of the traffic to try")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="the embedding model")
    parser.add_argument("--threads", action="store_true", help="give each message a thread")
    parser.add_argument("--at-once", type=int, default=1, help="how many conversations run at once")
    options = parser.parse_args()
    logging.getLogger("tasuki").setLevel(logging.ERROR)
    for name in options.only:
        if name == "toole":
            asyncio.run(tool_search(options.folder, options))
            continue
        scores = []
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as cache:  # each order starts cold
                os.environ["TASUKI_CACHE_DIR"] = cache
                scenario = SCENARIOS[name](options.folder, random.Random(f"{name} {seed}"))
                scores.append(asyncio.run(measure(scenario, options)))
        report(name, scores)


if __name__ == "__main__":
    main()
