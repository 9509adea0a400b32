"""The work that scaling.py times. A case takes a size, prepares untimed, and yields the work to time."""

import asyncio
import contextlib
import operator
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

from compare import script
from compare.contenders import ROOT
from compare.driver import mock_server
from compare.script import ANSWER, QUESTION
from pydantic import BaseModel

import tasuki
from tasuki import START, Agent, Command, Context, Graph, Handoff, Limits, Model, Send, Team, Tool, Window
from tasuki.testing import ScriptedModel, call, transfer

LOOK_UP = call("lookup_invoice", invoice_id="A1")
SERVERS = contextlib.ExitStack()  # each starts on first use, and they stop together


class Unavailable(Exception):
    """This machine cannot run the case."""


class Case(NamedTuple):
    label: str
    unit: str
    size: int
    prepare: Callable


CASES = []


def case(label, unit, size, **options):
    """Register a case at its usual size. It is also run at ten times that."""
    place = len(CASES)  # stacked decorators apply from the bottom up

    def register(function):
        prepare = partial(contextlib.asynccontextmanager(function), **options)
        CASES.insert(place, Case(label, unit, size, prepare))
        return function

    return register


def scripted(steps):
    return ScriptedModel(steps, repeat=True, record=False)


@cache
def over_http():
    url = f"http://127.0.0.1:{SERVERS.enter_context(mock_server())}/v1"
    return Model(f"openai:{script.MODEL}", base_url=url, api_key=script.KEY)


@cache
def postgres():
    control, folder = ROOT / "scripts/postgres.sh", tempfile.mkdtemp()
    started = subprocess.run([control, "start", folder], capture_output=True, text=True)
    if started.returncode:
        raise Unavailable(started.stderr.strip())
    SERVERS.callback(subprocess.run, [control, "stop", folder], check=True)
    return started.stdout.strip()


def help_desk(context="full", window=None, **options):
    """A team whose every turn is a handoff, a tool call and an answer."""
    billing = Agent("billing", "Answer billing questions.", tools=[script.lookup_invoice], window=window)
    triage = Agent("triage", "Route the user.", handoffs=[Handoff(billing, context=context)])

    def bill(request):
        return ANSWER if request.messages[-1].role == "tool" or not request.tools else LOOK_UP

    model = scripted({"triage": [transfer("billing")], "billing": [bill]})
    return Team(triage, model=model, sticky=False, **options)


async def turns(team, count, thread=None):
    for _ in range(count):
        assert (await team.run(QUESTION, thread=thread)).output == ANSWER


async def drain(team):
    async for _ in team.stream(QUESTION):
        pass


class PassOn(tasuki.Middleware):
    async def wrap_model_call(self, ctx, request, call_next):
        return await call_next(request)

    async def wrap_tool_call(self, ctx, use, call_next):
        return await call_next(use)


@case("`run`", "run", 100)
@case("`run`, with middleware around every call", "run", 100, middleware=[PassOn()])
async def run(size, **options):
    yield partial(turns, help_desk(**options), size)


@case("`run_sync`", "run", 100)
async def run_sync(size):
    team = help_desk()
    yield lambda: asyncio.to_thread(lambda: [team.run_sync(QUESTION) for _ in range(size)])


@case("`stream`", "run", 100)
async def stream(size):
    team = help_desk()

    async def work():
        for _ in range(size):
            await drain(team)

    yield work


@case("Runs at once", "run", 100)
async def at_once(size):
    team = help_desk()
    yield lambda: asyncio.gather(*(turns(team, 1) for _ in range(size)))


@case("An agent's tools: build, and call each", "tool", 100)
async def tools(size):
    async def work():
        agent = Agent("clerk", tools=[Tool(script.lookup_invoice, name=f"tool_{n}") for n in range(size)])
        steps = [[call(f"tool_{n}", invoice_id="A1") for n in range(size)], ANSWER]
        await turns(Team(agent, model=scripted(steps)), 1)

    yield work


@case("An agent's tools: offer them in 20 runs, over HTTP", "tool", 100)
async def tools_on_offer(size):
    others = [Tool(script.lookup_invoice, name=f"tool_{n}") for n in range(1, size)]
    async with Team(Agent("clerk", tools=[script.lookup_invoice, *others]), model=over_http()) as team:
        await turns(team, 1)
        yield partial(turns, team, 20)


@case("Model calls in one run", "call", 100)
async def long_run(size):
    model = scripted([*[LOOK_UP] * size, ANSWER])
    yield partial(
        turns,
        Team(Agent("clerk", tools=[script.lookup_invoice]), model=model, limits=Limits(model_calls=None)),
        1,
    )


@case("A swarm: build, and visit every agent", "agent", 20)
async def swarm(size):
    async def work():
        names = [f"agent {n}" for n in range(size)]
        model = scripted([*map(transfer, names[1:]), ANSWER])
        await turns(tasuki.swarm(*map(Agent, names), model=model, limits=Limits(hops=None)), 1)

    yield work


@case("Delegation in depth", "level", 5)
async def deep(size):
    agent = Agent("level_0")
    for level in range(1, size + 1):
        agent = Agent(f"level_{level}", tools=[agent.as_tool("below")])
    model = scripted([*[call("below", task="Check it.")] * size, *[ANSWER] * (size + 1)])
    yield partial(turns, Team(agent, model=model, limits=Limits(depth=None)), 1)


@case("Delegation in width", "child", 100)
async def wide(size):
    model = scripted({"lead": [[call("worker", task="Check it.")] * size, ANSWER], "worker": ["Checked."]})
    yield partial(turns, Team(Agent("lead", tools=[Agent("worker").as_tool()]), model=model), 1)


@case("A tool's result, stored and sent over HTTP", "kB", 500)
async def large_result(size):
    text = f'<td class="{script.INVOICE_MARK}">Paid in full</td>\n'.ljust(50) * 20 * size
    billing = Agent("billing", tools=[Tool(lambda: text, name="lookup_invoice")])
    async with Team(Agent("triage", handoffs=[billing]), model=over_http(), store="threads.db") as team:
        yield partial(turns, team, 1, secrets.token_hex())


@case("A tool's progress, streamed", "event", 1000)
async def progress(size):
    async def work():
        for step in range(size):
            yield step

    yield partial(drain, Team(Agent("clerk", tools=[work]), model=scripted([call("work"), ANSWER])))


class Report(BaseModel):
    lines: list[str]


@case("A typed answer, streamed as partial objects", "line", 100)
async def partial_output(size):
    report = Report(lines=[f"Invoice {n} was paid." for n in range(size)])
    yield partial(drain, Team(Agent("clerk", output=Report), model=scripted([report])))


@case("Background jobs: one a turn, and its outcome", "job", 20)
async def jobs(size):
    def reply(request):
        return LOOK_UP if request.messages[-1].content == QUESTION else ANSWER

    clerk = Agent("clerk", tools=[Tool(script.lookup_invoice, background=True)])

    async def work():
        for _ in range(size):
            await team.run(QUESTION, thread="jobs")
            await team.threads.wait("jobs")

    async with Team(clerk, model=scripted([reply])) as team:
        yield work


@case("Messages that steer one run", "message", 10)
async def steering(size):
    async with Team(Agent("clerk"), model=scripted([ANSWER]), on_busy="steer") as team:
        yield lambda: asyncio.gather(*(turns(team, 1, "steered") for _ in range(size)))


class Tally(BaseModel):
    count: int = 0
    notes: Annotated[list[str], operator.add] = []


async def idle(ctx):
    pass


async def count(ctx):
    return {"count": ctx.state.count + 1}


async def note(ctx):
    return {"notes": [f"A note from {ctx.agent}."]}


def chain(names):
    return pairwise([START, *names])


def fan(names):
    return [*((START, name) for name in names[1:]), (names[1:], names[0])]


@case("A chain of functions", "node", 100, shape=chain, node=idle)
@case("A chain of functions that write state", "node", 100, shape=chain, node=count)
@case("A chain of functions that add to a list", "node", 100, shape=chain, node=note)
@case("A chain of agents", "node", 100, shape=chain, node=Agent("worker"))
@case("A fan-out of functions", "node", 100, shape=fan, node=idle)
@case("A fan-out of functions that add to a list", "node", 100, shape=fan, node=note)
@case("A fan-out of agents", "node", 100, shape=fan, node=Agent("worker"))
async def graph(size, shape, node):
    async def work():
        names, built = [f"node {n}" for n in range(size)], Graph(Tally)
        for name in names:
            built.add_node(name, node)
        for source, target in shape(names):
            built.add_edge(source, target)
        assert (await built.compile(model=scripted([ANSWER])).run("Go.")).status == "done"

    yield work


@case("`Send` to an agent", "item", 100)
async def send(size):
    built = Graph().add_node(Agent("worker")).add_node(idle).add_edge("worker", "idle")
    built.add_conditional_edges(START, lambda ctx: [Send("worker", f"Item {n}") for n in range(size)])
    yield partial(built.compile(model=scripted([ANSWER])).run, "Go.")


@case("A large state, read and changed by ten tools", "row", 1000)
async def large_state(size):
    async def mark(ctx: Context) -> Command:
        return Command(update={"count": ctx.state.count + 1}, result="Marked.")

    team = Team(Agent("clerk", tools=[mark]), model=scripted([*[call("mark")] * 10, ANSWER]), state=Tally)
    yield partial(team.run, "Go.", state={"notes": [f"Invoice {n} was paid." for n in range(size)]})


def without_tools(messages):
    return [message for message in messages[-20:] if message.role != "tool"]


@case("A thread in memory", "turn", 100)
@case("A thread, handed over as a summary", "turn", 100, context="summary")
@case("A thread, handed over through a filter", "turn", 100, context=without_tools)
@case("A thread, handed over through `redact`", "turn", 100, context=tasuki.redact(r"\d{16}"))
@case("A thread with a window", "turn", 100, window=Window(messages=40))
@case("A thread with a window that compacts", "turn", 100, window=Window(tokens=2000, compact=True))
@case("A thread in SQLite", "turn", 100, locate=lambda: "threads.db")
@case("A thread in PostgreSQL", "turn", 20, locate=postgres)
async def thread(size, locate=lambda: None, **options):
    async with help_desk(store=locate(), **options) as team:
        await turns(team, 1, secrets.token_hex())
        yield partial(turns, team, size, secrets.token_hex())


def write(name, text):
    Path(name).write_text(text)


@case("A team file: load", "agent", 20)
async def team_file(size):
    agents = "".join(
        f"  agent_{n}:\n    instructions: Do step {n}.\n    handoffs: [agent_{(n + 1) % size}]\n"
        for n in range(size)
    )
    write("team.yaml", f"version: 1\nentry: agent_0\nmodel: openai:gpt-5.5\nagents:\n{agents}")
    yield partial(asyncio.to_thread, tasuki.load_team, "team.yaml")


@case("`tasuki run` of a pipeline, the whole process", "agent", 20)
async def command_line(size):
    write(
        "team.py",
        "from tasuki import Agent, pipeline\nfrom tasuki.testing import ScriptedModel\n"
        "model = ScriptedModel(['Done.'], repeat=True, record=False)\n"
        f"team = pipeline(*[Agent('step')] * {size}, model=model)",
    )
    command = [sys.executable, "-m", "tasuki", "run", "team.py", "Go.", "--quiet", "--store", "threads.db"]
    yield partial(asyncio.to_thread, subprocess.check_output, command)
