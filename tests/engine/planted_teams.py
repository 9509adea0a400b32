"""Random nested teams in which every text holds a secret of its own, and every reader reports what it saw.

Nothing here ever repeats a secret, so a reader that sees one was given it by the engine. A secret looks like
`#a12#`: its letter is a class that a filter or a guardrail may look for.

The journals in `fixtures/` were recorded from these teams. To add a kind of member or tool, draw it from a
generator of its own, and only when `extended` is set, so that each seed keeps the team that it has.
"""

import asyncio
import contextlib
import itertools
import random
import re
from contextvars import ContextVar
from typing import NamedTuple

import msgspec
from pydantic import BaseModel

import tasuki
from tasuki import (
    END,
    START,
    Agent,
    Answer,
    Approve,
    Attachment,
    Command,
    Context,
    Graph,
    Guardrail,
    GuardrailTripped,
    Handoff,
    Human,
    LimitExceeded,
    Limits,
    Message,
    ModelBehaviorError,
    OutputError,
    Question,
    Reject,
    Send,
    TeamError,
    Tool,
    UsageError,
    Window,
)
from tasuki.completion import Reply
from tasuki.messages import Native
from tasuki.routing import BaseRouter, Choice
from tasuki.testing import ScriptedModel, call

SECRET = re.compile(r"#[a-z]\d+#")
FILTERED, NOTE, BLOCKED = "abc", "n", "x"
NAMES = ["ann", "bob", "cy", "di"]  # every team draws from these, so nested names clash
# A model's handoff can bring a branch to a join by an edge that disagrees with the others: a TeamError.
ENDINGS = (LimitExceeded, ModelBehaviorError, OutputError, GuardrailTripped, TeamError)
# A fork may answer a remote task that its original has since finished.
ENDINGS += (tasuki.RemoteAgentError,) if hasattr(tasuki, "RemoteAgentError") else ()

_step = ContextVar("step")
_run = ContextVar("run")


class Ticket(BaseModel):
    topic: str


class Rule(NamedTuple):
    """An edge's context: "full", "summary", "none", "window", or "filter" with the class that it hides."""

    kind: str
    hides: str = ""


class Sighting(NamedTuple):
    """`agent` read `secrets`, in the step that event `step` began. `own` were shown as its own words.

    A background job numbers its own events, so `run` says whose event it is.
    """

    reader: str
    agent: str
    step: int
    secrets: set
    own: frozenset = frozenset()
    run: str = ""


def secrets_in(value):
    return set(SECRET.findall(msgspec.json.encode(value, enc_hook=repr).decode()))


class World:
    """One seed's team, its model, and what they have seen."""

    def __init__(self, seed, *, extended=True, first_secret=1, background=False, remote_url=""):
        self.background, self.remote_url = background, remote_url
        self.callers = {}  # the remote agent of each step
        self.seed, self.extended = seed, extended
        self.rng = random.Random(f"play {seed} {first_secret}")
        self.numbers = itertools.count(first_secret)
        self.sightings, self.effects = [], []
        self.model = ScriptedModel([self._reply], repeat=True)

    def secret(self, kinds=FILTERED):
        return f"#{self.rng.choice(kinds)}{next(self.numbers)}#"

    def build(self, **options):
        """Build the team anew, as a restart would."""
        rng = random.Random(self.seed)
        self._job_rng = random.Random(f"jobs {self.seed}")
        self._remote_rng = random.Random(f"remote {self.seed}")
        while True:
            self.remote_members = set()
            self.rules, self.guarded, self.notes, self.edges_to = {}, set(), {}, {}
            with contextlib.suppress(TeamError):  # such as a ring of forced edges
                limits = Limits(steps=25)
                return self._team(rng, (), model=self.model, limits=limits, **options)

    async def message(self, team, thread, **options):
        text = f"user {self.secret(FILTERED * 3 + BLOCKED)}"
        photo = Attachment("image/png", data=b"png", name=self.secret("z"))
        return await team.run([text, photo] if self.rng.random() < 0.2 else text, thread=thread, **options)

    def decision(self, pending):
        kinds = FILTERED * 2 + (BLOCKED if () in self.guarded and self.extended else "")
        if pending.kind == "question" and self.rng.random() < 0.8:
            return Answer(f"answer {self.secret(kinds)}")
        if pending.kind == "question" or self.rng.random() < 0.25:
            return Reject(f"reason {self.secret(kinds)}")
        return Approve()

    async def turn(self, team, thread, **options):
        """Send a message, and play the people whom it may need."""
        with contextlib.suppress(*ENDINGS):
            result = await self.message(team, thread, **options)
            while result.status == "paused" and self.rng.random() < 0.85:
                if self.rng.random() < 0.15:
                    await team.post(thread, f"post {self.secret()}", author="staff")
                pending = self.rng.choice(result.pending)
                result = await team.resume(thread, {pending.id: self.decision(pending)}, **options)

    async def busy_turn(self, team, thread):
        """Send a message and steer its run, then decide on some of what waits, in the run or in its jobs."""

        async def steer():
            for _ in range(self.rng.randrange(6)):
                await asyncio.sleep(0)
            await self.message(team, thread, on_busy="steer")

        outcomes = await asyncio.gather(self.message(team, thread), steer(), return_exceptions=True)
        for error in outcomes:
            if isinstance(error, Exception) and not isinstance(error, ENDINGS):
                raise error
        while (waiting := (await team.threads.wait(thread)).pending) and self.rng.random() < 0.6:
            pending = self.rng.choice(waiting)
            with contextlib.suppress(*ENDINGS):
                await team.resume(thread, {pending.id: self.decision(pending)})

    async def hand_back(self, team, thread):
        """Have a person write, and give the thread to an agent. Returns the rule that should then apply."""
        await team.post(thread, f"post {self.secret()}", author="staff")
        target = self.rng.choice([name for name in team.members if name in NAMES])
        rules = self.edges_to.get((target,), {Rule("full")})
        try:
            await team.transfer(thread, target, note=f"remark {self.secret()}")
        except UsageError:
            await team.transfer(thread, target, context="summary")
            return Rule("summary")
        return next(iter(rules - {Rule("full")}), Rule("full"))

    def _see(self, reader, ctx):
        run, step = re.match(r"call_(\w+?)_(\d+)", ctx.call_id).groups()
        secrets = secrets_in([ctx.messages, ctx.input])
        self.sightings.append(Sighting(reader, ctx.agent, int(step), secrets, run=run))
        _step.set(int(step))
        _run.set(run)

    async def take_remote_message(self, message, task):
        """Play the service behind every remote agent."""
        run, step = re.match(r"call_(\w+?)_(\d+)", message.message_id).groups()
        secrets = set(SECRET.findall(str(message)))
        self.sightings.append(Sighting("service", self.callers[run, step], int(step), secrets, run=run))
        said = task.new_agent_message([{"text": f"remote {self.secret()}"}])
        await self.rng.choice([task.complete, task.complete, task.requires_input])(said)

    def _remote(self, name):
        async def headers(ctx):
            self.callers[re.match(r"call_(\w+?)_(\d+)", ctx.call_id).groups()] = ctx.agent
            return {}

        sticky = self._remote_rng.choice([None, True])
        return tasuki.RemoteAgent(name, self.remote_url, description="Helps.", headers=headers, sticky=sticky)

    def _in_background(self):
        return {"background": True} if self.background and self._job_rng.random() < 0.6 else {}

    def _reply(self, request):
        own = secrets_in([m for m in request.messages if m.role == "assistant" and m.agent])
        self.sightings.append(
            Sighting("model", request.agent, _step.get(), secrets_in(request.messages), own, _run.get())
        )
        rng = self.rng
        native = (
            Native("scripted", request.prefix, f"thought {self.secret()}") if rng.random() < 0.2 else None
        )
        extras = self._extras() if self.extended else {}
        if not request.tools or rng.random() < 0.4:
            return Reply(f"reply {self.secret()}", native=native, **extras)
        specs = rng.choices(request.brief.tools, k=rng.choice([1, 1, 2]))
        required = [spec.parameters.get("required", ()) for spec in specs]
        calls = [
            call(s.name, **{a: self._argument(a) for a in r}) for s, r in zip(specs, required, strict=True)
        ]
        return Reply(f"remark {self.secret()}" if rng.random() < 0.3 else "", calls, native=native, **extras)

    def _argument(self, name):
        return self.rng.randint(1, 3) if name == "job" else self.secret()

    def _extras(self):
        """Secrets in all that a reply may hold beside its text."""
        if self.rng.random() < 0.7:
            return {}
        source = tasuki.Citation(f"https://a.test/{self.secret()}", self.secret(), self.secret())
        call = tasuki.HostedCall("web_fetch", f'{{"url": "{self.secret()}"}}', self.secret(), (source,))
        extras = {"hosted_calls": [call], "citations": [source], "commentary": self.secret()}
        return dict(self.rng.sample([*extras.items(), ("reasoning", self.secret())], 2))

    def _team(self, rng, path, **options):
        agents = rng.sample(NAMES, rng.randint(2, 3))
        others = [name for name in ("inner", "step") if rng.random() < 0.45 and len(path) < 2]
        people = ["staff"] if not path and rng.random() < 0.2 else []
        order = [agents[0], *rng.sample(agents[1:] + others, len(agents) + len(others) - 1)]
        wired = {name for name in order[:-1] if rng.random() < (0.25 if name in agents else 0.5)}
        graph = Graph()
        for name in order:
            targets = [other for other in order + people if other != name]
            graph.add_node(name, self._member(rng, path, name, targets, name in wired))
        for name in people:
            graph.add_node(Human(name))
        for name in (name for name in order if name in wired):
            self._wire(rng, graph, path, name, order[order.index(name) + 1 :])
        first = self._edge(rng, path, order[0], forced=True) if rng.random() < 0.2 else order[0]
        graph.add_edge(START, first)
        guardrails = []
        if rng.random() < 0.25:
            self.guarded.add(path)
            guardrails.append(Guardrail(_is_clean, on="input"))
        if rng.random() < 0.1:
            guardrails.append(Guardrail(_passes, on="output"))
        return graph.compile(sticky=rng.random() < 0.75, guardrails=guardrails, **options)

    def _wire(self, rng, graph, path, source, later):
        roll, target = rng.random(), later[0]

        async def choose(ctx):
            self._see("router", ctx)
            if roll < 0.2:
                return [Send(target, f"item {self.secret()}") for _ in range(2)]
            return self.rng.choice([target, END])

        if roll < 0.4:
            graph.add_conditional_edges(source, choose, [target, END])
            self.edges_to.setdefault((*path, target), set()).add(Rule("full"))
        else:
            for target in rng.sample(later, min(len(later), rng.choice([1, 2]))):
                graph.add_edge(source, self._edge(rng, path, target, forced=True))

    def _member(self, rng, path, name, targets, is_wired):
        if name == "inner":
            return self._team(rng, (*path, name))
        if name != "step" and self.remote_url and self._remote_rng.random() < 0.4:
            self.remote_members.add((*path, name))
            return self._remote(name)
        if name != "step":
            return self._agent(rng, path, name, targets, is_wired)

        async def step(ctx):
            self._see("node", ctx)
            self.effects.append(ctx.call_id)
            return self.rng.choice([None, f"output {self.secret()}"])

        return step

    def _agent(self, rng, path, name, targets, is_wired):
        chosen = rng.sample(targets, rng.randint(0, len(targets)))
        handoffs = [self._edge(rng, path, target) for target in chosen]
        spare = [target for target in targets if target not in chosen and target != "staff"]
        is_forced = spare and not is_wired and rng.random() < 0.15
        tools = [*self._tools(), self._delegate(rng, path, name, targets)]
        return Agent(
            name,
            self._instructions,
            tools=rng.sample(tools, rng.randint(0, 3)),
            handoffs=handoffs,
            then=self._edge(rng, path, rng.choice(spare), forced=True) if is_forced else None,
            window=Window(messages=rng.randint(2, 8)) if rng.random() < 0.15 else None,
            router=_Router(self, (*path, name))
            if handoffs and not is_wired and rng.random() < 0.2
            else False,
        )

    async def _instructions(self, ctx):
        self._see("instructions", ctx)
        return "Help."

    async def _is_open(self, ctx):
        self._see("when", ctx)
        return True

    def _delegate(self, rng, path, caller, targets):
        rule, context = self._context(rng)
        name = f"ask_{len(self.rules)}"
        self.rules[name] = rule
        options = {"context": context, "remember": rng.random() < 0.5, "final": rng.random() < 0.15}
        options |= {} if options["final"] else self._in_background()
        roll = rng.random()
        if roll < 0.15 and not path:
            return self._team(rng, (name,)).as_tool(name, **options)
        peers = [target for target in targets if target in NAMES]
        if roll < 0.35:
            return tasuki.AgentTool(rng.choice(peers), name, **options)
        if self.remote_url and self._remote_rng.random() < 0.4:
            return self._remote(f"{caller}'s helper").as_tool(name, **options)
        helper = Agent(f"{caller}'s helper", self._instructions, tools=rng.sample(self._tools(), 1))
        return helper.as_tool(name, **options)

    def _tools(self):
        scout = Agent("scout", self._instructions)

        async def work(item: str, ctx: Context) -> str:
            self._see("tool", ctx)
            self.effects.append(ctx.call_id)
            await asyncio.sleep(0)
            return f"result {self.secret()}"

        async def ask() -> Question:
            return Question("What else?")

        async def survey(ctx: Context) -> str:
            return await ctx.run(scout, "look around")

        async def finish() -> Command:
            return Command(goto=END, result=f"ending {self.secret()}")

        gated = Tool(work, name="gated", approval=True, **self._in_background())
        work, ask, survey = (Tool(each, **self._in_background()) for each in (work, ask, survey))
        return [work, gated, ask, survey, finish]

    def _edge(self, rng, path, target, forced=False):
        rule, context = self._context(rng)
        name = f"to_{target}_{len(self.rules)}"
        note = f"#{NOTE}{len(self.rules)}#"
        self.rules[name], self.notes[note] = rule, (*path, target)
        self.edges_to.setdefault((*path, target), set()).add(rule)
        return Handoff(
            target,
            name=name,
            context=context,
            input=Ticket if not forced and rng.random() < 0.3 else None,
            note=rng.choice([True, False, f"note {note}"]),
            when=None if forced else self._is_open,
            approval=not forced and rng.random() < 0.1,
        )

    def _context(self, rng):
        kind = rng.choice(["full", "full", "full", "summary", "none", "window", "filter", "filter"])
        hides, style = rng.choice(FILTERED), rng.choice(_FILTER_STYLES)
        if kind == "filter":
            return Rule(kind, hides), _FILTERS[style, hides]
        return Rule(kind), _last_three if kind == "window" else kind


class _Router(BaseRouter):
    def __init__(self, world, member):
        self.world, self.member = world, member

    async def choose(self, routes, message, earlier):
        seen = Sighting("local router", self.member[-1], _step.get(), secrets_in([message, earlier]))
        self.world.sightings.append(seen)
        return Choice(self.world.rng.choice(routes), 1.0) if self.world.rng.random() < 0.5 else None


async def _is_clean(text):
    return f"#{BLOCKED}" not in text


async def _passes(output):
    return True


def _last_three(messages):
    return messages[-3:]


def _dropping(pattern):
    return lambda messages: [m for m in messages if not pattern.search(f"{m.content} {m.tool_calls}")]


def _rebuilding(pattern):
    """A filter that makes new messages, so that the engine cannot tell which came from which."""
    return lambda messages: [Message("user", pattern.sub("***", m.content)) for m in messages if m.content]


_FILTER_STYLES = [getattr(tasuki, "redact", _dropping), _dropping, _rebuilding]
_FILTERS = {(s, c): s(re.compile(rf"#{c}\d+#")) for s in _FILTER_STYLES for c in FILTERED}
