"""The router's accuracy and speed on Banking77 (Casanueva et al., 2020, PolyAI, CC BY 4.0).

    python benchmarks/routing.py FOLDER [--develop] [--peer PYTHON] [--only accuracy|speed]

FOLDER holds train.csv and test.csv. Tune only with --develop, which holds out a fifth of train.csv and
never opens test.csv. PYTHON is the interpreter of an environment that has semantic-router.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from aiohttp import web

from tasuki import Agent, Handoff, Model, Router, Team
from tasuki.routing import Route, examples_from_file
from tasuki.routing.embedding import load_embedder
from tasuki.routing.router import DEFAULT_MODEL

HERE = Path(__file__).parent
PRECISION = Router().precision
MODEL_SECONDS = 0.5
DESKS = {  # an intent goes to the first desk with a word that is in its name
    "top_ups": ("top_up", "topping"),
    "transfers": ("transfer", "beneficiary", "receiving"),
    "cash": ("cash", "atm", "swallowed"),
    "currencies": ("exchange", "currenc"),
    "payments": ("payment", "refund", "charge"),
    "cards": ("card", "pin", "contactless", "pay"),
    "account": ("",),
}


def read(file):
    return [(example.message, example.agent) for example in examples_from_file(file)]


def by_agent(examples):
    groups = defaultdict(list)
    for text, agent in examples:
        groups[agent].append(text)
    return dict(sorted(groups.items()))


def sample(examples, size, seed):
    chance = random.Random(seed)
    return [
        (text, agent) for agent, texts in by_agent(examples).items() for text in chance.sample(texts, size)
    ]


def routes_for(examples):
    return tuple(
        Route(f"transfer_to_{agent}", agent, agent.replace("_", " "), tuple(texts))
        for agent, texts in by_agent(examples).items()
    )


def at_desks(examples):
    def desk(intent):
        return next(name for name, words in DESKS.items() if any(word in intent.lower() for word in words))

    return [(text, intent and desk(intent)) for text, intent in examples]


def tasks(train, test):
    """Each task's name, examples and cases. A case's agent is `None` if no agent should take it."""
    off_topic = [(text, None) for text in (HERE / "routing_off_topic.txt").read_text("utf-8").splitlines()]
    yield "77 agents, all examples", train, test
    for seed in range(5):
        yield "77 agents, 10 examples each", sample(train, 10, seed), test
    for seed in range(3):
        absent = set(random.Random(seed).sample(sorted(by_agent(train)), 10))
        known = [(text, agent) for text, agent in train if agent not in absent]
        cases = [(text, None if agent in absent else agent) for text, agent in test]
        yield "67 agents, 10 intents left out", known, cases
        yield (
            "7 desks, 200 examples each, 10 intents left out",
            sample(at_desks(known), 200, seed),
            at_desks(cases),
        )
        yield (
            "7 desks, 200 examples each, off-topic",
            sample(at_desks(train), 200, seed),
            at_desks(test) + off_topic,
        )


async def our_guesses(examples, cases):
    router, routes = Router(precision=0), routes_for(examples)
    choices = [await router.choose(routes, text, ()) for text, _ in cases]
    return [(choice.route.target, choice.confidence) if choice else ("", 0) for choice in choices]


def peer_guesses(python, jobs):
    embedder = load_embedder(DEFAULT_MODEL)
    texts = sorted({text for _, examples, cases in jobs for text, _ in examples + cases})
    job = {"texts": texts, "tasks": [(examples, [text for text, _ in cases]) for _, examples, cases in jobs]}
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "vectors.npy"), embedder.embed([embedder.tokens(text) for text in texts]))
        Path(folder, "job.json").write_text(json.dumps(job))
        subprocess.run([python, HERE / "routing_peer.py", folder], check=True)
        return json.loads(Path(folder, "guesses.json").read_text())


def score(guesses, cases):
    right = np.array([guess == agent for (guess, _), (_, agent) in zip(guesses, cases, strict=True)])
    in_scope = np.array([agent is not None for _, agent in cases])
    confidence = np.array([confidence for _, confidence in guesses])
    decided = confidence >= PRECISION
    figures = {"right when it must choose": right[in_scope].mean(), "decided": decided.mean()}
    if decided.any():
        figures["precision"] = right[decided].mean()
    if not in_scope.all():
        figures["out-of-scope routed"] = decided[~in_scope].mean()
    levels = np.unique(confidence)
    shares = [
        (confidence >= level).mean() for level in levels if right[confidence >= level].mean() >= PRECISION
    ]
    return figures | {"decided at 98% with hindsight": max(shares, default=0)}


def report(contender, jobs, guesses):
    results = defaultdict(lambda: defaultdict(list))
    for (name, _, cases), guessed in zip(jobs, guesses, strict=True):
        for figure, value in score(guessed, cases).items():
            results[name][figure].append(value)
    for name, figures in results.items():
        print(f"{contender}: {name}")
        for figure, values in figures.items():
            spread = f" ({min(values):.1%} to {max(values):.1%})" if len(values) > 1 else ""
            print(f"  {figure}: {statistics.mean(values):.1%}{spread}", flush=True)


def accuracy(train, test, peer):
    embedder = load_embedder(DEFAULT_MODEL)
    embed, known = embedder.embed, {}

    def embed_once(texts):
        if new := [tokens for tokens in texts if tuple(tokens) not in known]:
            known.update(zip(map(tuple, new), embed(new), strict=True))
        return np.stack([known[tuple(tokens)] for tokens in texts])

    jobs = list(tasks(train, test))
    embedder.embed = embed_once  # the tasks share most of their texts
    report("tasuki", jobs, [asyncio.run(our_guesses(examples, cases)) for _, examples, cases in jobs])
    if peer:
        report("semantic-router", jobs, peer_guesses(peer, jobs))
    embedder.embed = embed


async def decision_time(train, test):
    router, routes = Router(), routes_for(train)
    await router.choose(routes, "Where is my card?", ())
    longest = " ".join(["card"] * 120)
    for name, texts in (
        ("messages", [text for text, _ in test[::5]]),
        ("the longest that it reads", [longest] * 50),
    ):
        clock, cpu = [], time.process_time()
        for text in texts:
            start = time.perf_counter()
            await router.choose(routes, text, ())
            clock.append((time.perf_counter() - start) * 1000)
        mean_cpu = (time.process_time() - cpu) * 1000 / len(texts)
        median, slow = np.percentile(clock, [50, 95])
        print(f"deciding {name}: median {median:.1f} ms, 95% in {slow:.1f} ms, CPU {mean_cpu:.1f} ms")


async def slow_model(request):
    """Chat Completions that transfer for triage and answer for anyone else."""
    body = await request.json()
    await asyncio.sleep(MODEL_SECONDS)
    delta, finish = {"content": "Certainly."}, "stop"
    if "Route the customer" in json.dumps(body["messages"][0]):
        function = {"name": body["tools"][0]["function"]["name"], "arguments": "{}"}
        delta = {"tool_calls": [{"index": 0, "id": "call_1", "type": "function", "function": function}]}
        finish = "tool_calls"
    chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
    return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream")


async def first_word(team, text):
    """The seconds until the first word, and whether the router decided."""
    start = time.perf_counter()
    times = [(event.type, time.perf_counter() - start) async for event in team.stream(text)]
    return next(seconds for kind, seconds in times if kind == "text_delta"), "routed" in dict(times)


async def time_to_first_word(train, test):
    app = web.Application()
    app.router.add_post("/chat/completions", slow_model)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    model = Model("openai-chat:mock", base_url=f"http://127.0.0.1:{runner.addresses[0][1]}", api_key="unused")
    desks = by_agent(sample(at_desks(train), 200, 0))
    edges = [Handoff(Agent(desk, f"You handle {desk}."), examples=texts) for desk, texts in desks.items()]
    triage = Agent("triage", "Route the customer.", handoffs=edges)
    texts = [text for text, _ in random.Random(0).sample(test, 21)]
    async with Team(triage, model=model) as plain, Team(triage.replace(router=True), model=model) as routed:
        pairs = [(await first_word(plain, text), await first_word(routed, text)) for text in texts][1:]
    await runner.cleanup()
    kept = [(without, seconds) for (without, _), (seconds, decided) in pairs if decided]
    without, seconds = np.median(kept, axis=0)
    print(f"first word, {len(kept)} routed: {seconds:.3f} s / {without:.3f} s = {seconds / without:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--only", choices=["accuracy", "speed"])
    options = parser.parse_args()
    train = read(options.folder / "train.csv")
    if options.develop:
        train, test = [row for place, row in enumerate(train) if place % 5], train[::5]
    else:
        test = read(options.folder / "test.csv")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("TASUKI_CACHE_DIR", cache)
        if options.only != "speed":
            accuracy(train, test, options.peer)
        if options.only != "accuracy":
            asyncio.run(decision_time(train, test))
            asyncio.run(time_to_first_word(train, test))


if __name__ == "__main__":
    main()
