"""A random team on two APIs, a model that improvises, and a user who does unusual things."""

import asyncio
import random
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from tasuki import (
    START,
    Agent,
    Approve,
    Attachment,
    Citation,
    CodeExecution,
    Command,
    Context,
    ContextOverflow,
    Graph,
    Handoff,
    HostedCall,
    LimitExceeded,
    Message,
    ModelBehaviorError,
    ModelError,
    ModelRefusal,
    RateLimitError,
    Reject,
    ReplyTruncated,
    Team,
    TeamError,
    ToolCall,
    ToolError,
    WebFetch,
    WebSearch,
    Window,
    tool,
)
from tasuki.completion import AgentPrompt, ToolSpec
from tasuki.testing import BrokenStream, PausedReply, Reply, StrictProvider, call

MODELS = {
    "openai-chat": [
        *(f"openai-chat:{name}" for name in ("gpt-4.1", "gpt-5.4-mini", "gpt-5.5", "gpt-6-luna")),
        *("azure-chat", "deepseek", "groq", "mistral", "mistral:mistral-large-2411", "ollama", "vllm"),
        *("openrouter", "openrouter:anthropic/claude-sonnet-5.5"),
    ],
    "openai-responses": [
        f"openai:{name}" for name in ("gpt-4.1", "o3", "gpt-5.5", "gpt-6.1-sol", "gpt-6.3-astra")
    ]
    + ["azure"],
    "anthropic": [
        f"anthropic:claude-{name}"
        for name in (
            "haiku-4-5",
            "sonnet-4-6",
            "opus-4-8",
            "haiku-5-5",
            "sonnet-5-5",
            "opus-5-6",
            "fable-5-2",
        )
    ]
    + ["anthropic:us.anthropic.claude-sonnet-5-5", "anthropic:support-alias"],
    "gemini": [
        f"google:gemini-{name}"
        for name in ("2.5-flash", "3.1-pro-preview", "3.5-flash-lite", "3.8-flash", "4-neon")
    ],
}
FILES = [
    Attachment("image/png", b"\x89PNG\r\n\x1a\n"),
    Attachment("image/heic", b"heic"),
    Attachment("application/pdf", b"%PDF-1.7", name="bill.pdf"),
    Attachment("image/jpeg", url="https://example.com/a.jpg"),
    Attachment("application/pdf", url="https://example.com/a.pdf"),
    Attachment("audio/x-wav", b"RIFF"),
    Attachment("audio/mpeg", url="https://example.com/a.mp3"),
    Attachment("video/mp4", b"mp4"),
    Attachment("text/csv", "請求,1".encode(), name="bill.csv"),
    Attachment("text/plain", b""),
]
HOSTED = [
    WebSearch(),
    WebSearch(allowed_domains=["a.test"], location={"country": "JP"}),
    WebFetch(),
    CodeExecution(),
]
SOURCE = Citation("https://a.test/1", "One", "Quoted.", 0, 3)
LONG_REMARK = "I have looked at your account, and will now check what else can be done about it."
TEXTS = ["Fine.", "One moment, please.", "", " \n", "請求書 🧾", "</quoted> hi", "\nHi\n\n", "word " * 120]
TEXTS += [LONG_REMARK]
CALL_IDS = ["", "", "", "", "fn.look:0", "same", "same", "x" * 90, "呼び出し"]
EXPECTED = (LimitExceeded, ModelBehaviorError, ModelRefusal, ReplyTruncated, ContextOverflow, RateLimitError)


class Part(BaseModel):
    name: str = Field(max_length=20)
    parts: list["Part"] = []


class Verdict(BaseModel):
    score: int = Field(ge=0, le=9)
    mood: Literal["calm", "cross"] | None = None


class Report(Verdict):
    part: Part | None = None
    counts: dict[str, int] = {}


def look(query: str = "", part: Part | None = None) -> str:
    """Look something up."""
    return query


def fail() -> str:
    """Never works."""
    raise ToolError("It is broken.")


def jump(ctx: Context) -> Command:
    """Go to the other desk."""
    return Command(goto="back" if ctx.agent == "front" else "front")


@tool(approval=True)
def refund() -> str:
    """Pay back."""
    return "Paid."


def supports(model, hosted):
    try:
        model.check_hosted_tools(AgentPrompt(tools=(ToolSpec("look", "", {}),), hosted=(hosted,)))
    except TeamError:
        return False
    return True


class Scenario:
    """With `steady`, nothing happens that is allowed to reset an agent's prefix."""

    def __init__(self, seed, first, second, store, steady=False):
        self.seed, self.apis, self.store, self.steady = (
            f"{seed} {first} {second}",
            (first, second),
            store,
            steady,
        )
        self.random = random.Random(self.seed)
        self.provider = StrictProvider([self.improvise], repeat=True)
        self.stalled = asyncio.Event()
        self.turn = 0

    async def play(self, turns=5):
        team = self.team()
        for self.turn in range(turns):
            if self.random.random() < 0.4:
                await team.aclose()
                team = self.team()
            self.stalled.clear()
            run, stalled = asyncio.create_task(self.converse(team)), asyncio.create_task(self.stalled.wait())
            await asyncio.wait([run, stalled], return_when=asyncio.FIRST_COMPLETED)
            for task in (run, stalled):
                task.cancel()
                with suppress(asyncio.CancelledError, *EXPECTED):
                    await task
        await team.aclose()

    async def converse(self, team):
        pick = self.random.choice
        on_event = pick([None, lambda event: None])  # a listener makes the calls stream
        try:
            if self.turn and self.random.random() < 0.15:
                await pick([self.post, self.hand_over])(team)
            result = await team.run(self.user_input(), thread=self.seed, on_event=on_event)
            while result.status == "paused" and self.random.random() < 0.7:
                decisions = {pending.id: pick([Approve(), Reject("No.")]) for pending in result.pending}
                result = await team.resume(self.seed, decisions, on_event=on_event)
        except ModelError as error:
            if not isinstance(error, EXPECTED) and error.status == 400:
                raise
            with suppress(ModelError):
                await team.resume(self.seed)

    async def post(self, team):
        await team.post(self.seed, "An operator was here.")

    async def hand_over(self, team):
        names = [name for name in team.members if name in ("front", "back", "aside", "join")]
        await team.transfer(self.seed, self.random.choice(names), note="Take this one.", context="full")

    def team(self):
        """The same team each time, as after a restart."""
        dice = random.Random(self.seed + " team")

        def maybe(chance, value, otherwise=None, resets=False):
            return value if dice.random() < chance and not (resets and self.steady) else otherwise

        def model(api, depth=0):
            return self.provider.model(
                dice.choice(MODELS[api]),
                reasoning=dice.choice([None, None, "none", "low", "high"]),
                temperature=maybe(0.3, 0.2),
                max_tokens=maybe(0.3, dice.choice([500, 4000])),
                reasoning_summary=dice.random() < 0.2,
                citations=dice.random() < 0.3,
                retries=dice.choice([0, 2]),
                fallback=None if depth else maybe(0.3, model(dice.choice(self.apis), 1)),
            )

        def context():
            return maybe(
                0.5, dice.choice(["summary", "none", self.mangle, lambda seen: seen[-3:]]), "full", True
            )

        def edge(to):
            when = maybe(0.15, lambda ctx: self.random.random() < 0.7, resets=True)
            note = dice.choice([True, True, False, "Be brief."])
            return Handoff(to, context=context(), note=note, input=maybe(0.2, Verdict), when=when)

        def agent(name, api, tools, **options):
            bound = dice.choice([{"messages": dice.randint(1, 9)}, {"tokens": dice.randint(50, 2000)}])
            window = Window(**bound, compact=dice.random() < 0.5, tool_result=maybe(0.3, 40))
            instructions = maybe(
                0.15, lambda ctx: f"It is turn {self.turn}.", maybe(0.8, f"You are {name}.", ""), True
            )
            chosen = model(api)
            wanted = {tool.name: tool for tool in dice.sample(HOSTED, dice.choice([0, 2, 3]))}
            hosted = [tool for tool in wanted.values() if supports(chosen, tool)]
            return Agent(
                name,
                instructions,
                model=chosen,
                tools=[*(each for each in tools if dice.random() < 0.7), *hosted],
                output=maybe(0.25, dice.choice([Verdict, Report])),
                window=maybe(0.35, window, resets=True),
                **options,
            )

        tools = [look, fail, refund, self.stall]
        helper = agent("helper", dice.choice(self.apis), tools, handoffs=maybe(0.3, [edge("back")], (), True))
        tools += [jump, helper.as_tool(context=context(), remember=dice.random() < 0.4)]
        critic = agent("critic", self.apis[0], [look] * dice.randint(0, 1))
        then = maybe(0.25, Handoff(critic, context=context(), note=dice.random() < 0.5))
        back = agent("back", self.apis[1], tools, handoffs=[edge("front")], then=then)
        front = agent("front", self.apis[0], tools, handoffs=[edge(back)])
        if dice.random() < 0.2:
            front = front.replace(must_route=True, output=None)
        if self.steady or dice.random() < 0.75:
            return Team(front, store=self.store, sticky=dice.random() < 0.7)
        # The whole team becomes one branch of a fan-out, and a tool of the other.
        desk = Team(front, back)
        aside = agent("aside", self.apis[1], [look, refund, desk.as_tool("ask_desk", context=context())])
        graph = Graph().add_node("desk", desk).add_node(aside).add_node(agent("join", self.apis[0], [look]))
        graph.add_edge(START, "desk").add_edge(START, "aside")
        graph.add_edge(["desk", "aside"], Handoff("join", context=context()))
        return graph.compile(store=self.store)

    def mangle(self, messages):
        """A careless filter: it drops, repeats, edits and reorders."""
        kept = [message for message in messages for _ in range(self.random.choice([0, 1, 1, 1, 1, 2]))]
        if self.random.random() < 0.2:
            self.random.shuffle(kept)
        return [
            m.replace(content=self.random.choice(TEXTS)) if self.random.random() < 0.2 else m for m in kept
        ]

    async def stall(self) -> str:
        """Take so long that the user gives up."""
        self.stalled.set()
        return await asyncio.sleep(60, "Late.")

    async def improvise(self, request):
        dice, text = self.random, self.random.choice(TEXTS)
        if dice.random() < 0.02:
            await self.stall()
        if dice.random() < 0.1:
            faults = [RateLimitError("Slow down."), ModelError("Down.", status=503), ReplyTruncated("So")]
            faults += [BrokenStream("So far", event=True)]
            return dice.choice(
                faults + ([] if self.steady else [ModelRefusal("No."), *[ContextOverflow("")] * 3])
            )
        if request.tools and dice.random() < 0.65:
            calls = [self.some_call(request) for _ in range(dice.choice([1, 1, 1, 2, 3]))]
            return self.reply(request, text, calls)
        # A second answer of the wrong type takes the tools away, which resets the prefix.
        must_fit = self.steady and any("required type" in message.content for message in request.messages)
        fits = must_fit or (request.brief.output and dice.random() < 0.8)
        return self.reply(request, '{"score": 3}' if fits else text, [])

    def reply(self, request, text, calls):
        dice = self.random
        hosted = [
            HostedCall(
                tool.name, '{"query": "q", "code": "1"}', "Found.", (SOURCE,), error=dice.random() < 0.2
            )
            for tool in request.brief.hosted
            if dice.random() < 0.5
        ]
        # The request that goes on with a paused reply is not the start of the next one.
        kind = PausedReply if dice.random() < 0.3 and not self.steady else Reply
        return kind(
            text,
            calls,
            hosted_calls=hosted,
            citations=[SOURCE] if hosted and len(text) > 3 and dice.random() < 0.5 else [],
            commentary=dice.choice(["", "", "Looking.", LONG_REMARK]),
            reasoning=dice.choice(["", "Thinking it over."]),
        )

    def some_call(self, request):
        dice = self.random
        rare = {"stall": 0.2, "jump": 0.3, "refund": 0.5}
        spec = dice.choices(request.brief.tools, [rare.get(name, 1) for name in request.tools])[0]
        known = {"query": dice.choice(TEXTS), "task": "Find out.", "score": 3}
        arguments = {name: known[name] for name in spec.parameters.get("properties", ()) if name in known}
        name = (
            spec.name if dice.random() < 0.93 else dice.choice(["multi_tool.use parallel", "transfer_to_x"])
        )
        written = call(name, **arguments).arguments if dice.random() < 0.93 else dice.choice(["", "{", "[1]"])
        return ToolCall("", name, written, dice.choice(CALL_IDS))

    def user_input(self):
        dice, question = self.random, f"Question {self.turn}."
        if dice.random() < 0.25:
            return [*dice.choice([[question], []]), *dice.sample(FILES, 2)]
        if dice.random() < 0.3:
            history = [self.imported() for _ in range(dice.randint(1, 7))]
            history.insert(
                dice.choice([0, len(history), len(history)]), {"role": "user", "content": question}
            )
            return history
        return question

    def imported(self):
        """A message of a damaged history: results go missing, come twice or come late."""
        dice, text = self.random, self.random.choice(TEXTS)
        calls = [
            {
                "id": dice.choice(CALL_IDS),
                "function": {"name": name, "arguments": dice.choice(["{}", "{", ""])},
            }
            for name in dice.sample(["look", "old.tool", "transfer_to_back", "9" * 80], dice.randint(1, 2))
        ]
        result = Message(
            "tool", text, call_id=dice.choice(CALL_IDS), attachments=tuple(dice.sample(FILES, 1))
        )
        return dice.choice(
            [
                {"role": dice.choice(["user", "assistant", "system"]), "content": text},
                {"role": "assistant", "content": dice.choice([None, text]), "tool_calls": calls},
                {"role": "tool", "tool_call_id": dice.choice(CALL_IDS), "content": text},
                dice.choice([result, result.replace(role=dice.choice(["assistant", "system", "user"]))]),
                Message("assistant", text, dice.choice(["front", "back", "stranger"])),
            ]
        )
