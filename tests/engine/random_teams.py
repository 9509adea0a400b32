"""Random teams, and a model whose random reply depends only on what it is shown."""

import asyncio
import operator
import random
import zlib
from typing import Annotated

from pydantic import BaseModel

from tasuki import (
    END,
    Agent,
    AgentTool,
    Command,
    Context,
    Graph,
    Handoff,
    Send,
    Team,
    TeamError,
    Tool,
    ToolCall,
    ToolError,
    Window,
)
from tasuki.testing import call


class Ticket(BaseModel):
    topic: str


class Board(BaseModel):
    notes: Annotated[list[str], operator.add] = []


def random_reply(seed):
    def reply(request):
        shown = [(m.role, m.content, [c.name for c in m.tool_calls]) for m in request.messages]
        rng = random.Random(zlib.crc32(repr((seed, request.agent, shown)).encode()))
        roll = rng.random()
        if roll < 0.05:
            return ""
        if roll < 0.45 or not request.tools:
            return '{"topic": "fees"}' if request.brief.output or rng.random() < 0.3 else f"text {roll:.3f}"
        calls = [_random_call(rng, request) for _ in range(rng.choice([1, 1, 1, 2, 3]))]
        return ["thinking </quoted>", *calls] if rng.random() < 0.3 else calls

    return reply


def _random_call(rng, request):
    spec, roll = rng.choice(request.brief.tools), rng.random()
    if roll < 0.05:
        return call(rng.choice(["nope", f"transfer_to_{request.agent}", "final_answer"]))
    if roll < 0.1:
        return ToolCall("", spec.name, rng.choice(["{broken", "[]", '{"surprise": 1}']))
    if spec.name == "cancel_background_job":
        return call(spec.name, job=rng.randint(1, 3))
    return call(spec.name, **{name: f"v{rng.randrange(99)}" for name in spec.parameters.get("required", ())})


def random_team(seed, ran, *, background=False, **options):
    """`ran` collects the call id of every effect. With `background`, some tools and delegates are that."""
    rng = random.Random(seed)
    while True:
        names = [f"a{n}" for n in range(rng.randint(2, 5))]
        agents = [_random_agent(rng, name, names, ran) for name in names]
        if background:
            agents = [
                agent.replace(tools=[_in_background(rng, each) for each in agent.tools]) for agent in agents
            ]
        try:
            if rng.random() < 0.3:
                return _random_graph(rng, agents, ran).compile(**options)
            return Team(*agents, state=Board, sticky=rng.random() < 0.7, **options)
        except TeamError:  # such as a ring of forced edges
            continue


def _in_background(rng, item):
    if isinstance(item, AgentTool):
        return item.agent.as_tool(background=True, context=item.context, remember=rng.random() < 0.5)
    return Tool(item, background=rng.random() < 0.7)


def _random_edge(rng, target, ran, forced=False):
    context = rng.choice(
        ["full", "full", "summary", "none", lambda m: m[-2:], lambda m: m[1::2], lambda m: []]
    )
    hook = (lambda ctx, payload: ran.append(ctx.call_id)) if rng.random() < 0.2 else None
    payload = Ticket if not forced and rng.random() < 0.2 else None
    note, approval = rng.choice([True, True, False, "Mind the tone."]), rng.random() < 0.1
    return Handoff(target, context=context, on_handoff=hook, input=payload, note=note, approval=approval)


def _random_agent(rng, name, names, ran):
    others = [other for other in names if other != name]
    helper = Agent(f"{name}_helper", tools=rng.sample(_tools(rng, names, ran)[:4], 2))
    delegate = helper.as_tool(
        context=rng.choice(["none", "full", "summary"]),
        final=rng.random() < 0.2,
        remember=False,
        max_turns=rng.choice([None, 2]),
    )
    handoffs = [_random_edge(rng, other, ran) for other in rng.sample(others, rng.randint(0, len(others)))]
    return Agent(
        name,
        f"You are {name}.",
        tools=rng.sample([*_tools(rng, names, ran), delegate], rng.randint(0, 4)),
        handoffs=handoffs,
        then=_random_edge(rng, rng.choice(others), ran, forced=True) if rng.random() < 0.2 else None,
        output=Ticket if rng.random() < 0.15 else None,
        must_route=bool(handoffs) and rng.random() < 0.15,
        window=Window(messages=rng.randint(1, 6)) if rng.random() < 0.2 else None,
        after_tool=(lambda done: Command(result="seen") if done.tool == "work" else None)
        if rng.random() < 0.2
        else None,
    )


def _tools(rng, names, ran):
    target, scout = rng.choice([*names, END]), Agent("scout")

    async def work(item: str, ctx: Context) -> str:
        ran.append(ctx.call_id)
        await asyncio.sleep(0)
        return f"did {item}"

    async def fail(ctx: Context) -> str:
        ran.append(ctx.call_id)
        raise ToolError("no")

    async def note(text: str, ctx: Context) -> Command:
        ran.append(ctx.call_id)
        return Command(update={"notes": [text]}, result="noted")

    async def jump(ctx: Context) -> Command:
        ran.append(ctx.call_id)
        return Command(goto=target, result="jumped")

    async def survey(ctx: Context) -> list:
        return await asyncio.gather(ctx.run(scout, "left"), ctx.run(scout, "right"), ctx.call(work, item="x"))

    return [work, fail, note, Tool(work, name="gated", approval=True), jump, survey]


def _random_graph(rng, agents, ran):
    async def step(ctx):
        ran.append(ctx.call_id)
        return {"notes": [ctx.agent]}

    graph, names = Graph(Board), [agent.name for agent in agents]
    for agent in agents:
        graph.add_node(agent.replace(then=None))
    for name in ("f0", "f1"):
        graph.add_node(name, step)
        names.insert(rng.randint(0, len(names)), name)
    graph.set_entry_point(names[0])
    edges = {name: _random_edge(rng, name, ran, forced=True) for name in names}  # those of a join must agree
    for place, name in enumerate(names[:-1]):
        later = names[place + 1 :]
        if rng.random() < 0.2:
            graph.add_conditional_edges(
                name, lambda ctx, to=later[0]: [Send(to, "x"), Send(to, "y")], later[:1]
            )
        else:
            for target in rng.sample(later, min(len(later), rng.choice([1, 1, 2]))):
                graph.add_edge(name, edges[target] if rng.random() < 0.8 else target)
    return graph
