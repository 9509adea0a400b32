"""A fault at every step of random teams, whose models blindly try again whatever did not succeed."""

import asyncio
import os
import random
import re
from collections import Counter

import pytest
from helpers import assert_every_call_has_one_result

from tasuki import (
    Agent,
    Context,
    ContextOverflow,
    Handoff,
    Limits,
    ModelError,
    RateLimitError,
    Reject,
    TasukiError,
    Team,
    Tool,
    ToolError,
    pipeline,
)
from tasuki.testing import ScriptedModel, call

SEEDS = range(int(os.environ.get("TASUKI_TEST_SEEDS", "64")) // 16)
MODEL_FAULTS = {
    "passing": lambda: RateLimitError("429"),
    "lasting": lambda: ModelError("400", status=400),
    "overflow": lambda: ContextOverflow("too long"),
}
DONE = re.compile(r"done:\w+")


class Shop:
    """One seed's team. Each of its effects is meant to happen once, and `ledger` counts how often it did."""

    def __init__(self, seed, fault="", at=0):
        self.fault, self.at = fault, at
        self.ledger, self.model_calls, self.tool_calls = Counter(), 0, 0
        self.by_call = {}  # the effect that each call had
        self.rng, self.run = random.Random(seed), None
        self.names = (f"n{number}" for number in range(1000))
        self.team = Team(self.agent(depth=0), model=ScriptedModel([self.reply], repeat=True))

    def agent(self, depth):
        name = next(self.names)
        tools = [self.tool(depth) for _ in range(self.rng.randint(1, 3))]
        roll = self.rng.random()
        if depth == 0 or roll > 0.3:
            return Agent(name, "Work.", tools=tools, parallel_calls=roll < 0.7)
        follower = self.agent(depth + 1)
        if roll < 0.15:
            return Agent(name, "Work.", tools=tools, then=follower)
        hook = self.effect(next(self.names))
        return Agent(name, "Work.", tools=tools, handoffs=[Handoff(follower, on_handoff=hook)])

    def tool(self, depth):
        name = next(self.names)
        kind = self.rng.choice(["effect", "delegate", "delegate", "team", "own code", "recorded code"])
        effect = self.effect(name)
        if kind == "effect" or depth >= 2:
            return Tool(effect, name=name)
        child = self.agent(depth + 1)
        if kind == "delegate":
            return child.as_tool(name)
        if kind == "team":
            return pipeline(Tool(effect, name=f"{name}_node"), child).as_tool(name)
        recorded = Tool(effect, name=f"{name}_step")

        async def own_code(ctx: Context):
            await effect(ctx)
            return await ctx.run(child, "Go.")

        async def recorded_code(ctx: Context):
            await ctx.call(recorded)
            return await ctx.run(child, "Go.")

        return Tool(own_code if kind == "own code" else recorded_code, name=name)

    def effect(self, name):
        async def effect(ctx: Context):
            self.tool_calls += 1
            is_hit = self.tool_calls == self.at
            if is_hit and self.fault == "tool error":
                raise ToolError("It did nothing.")
            self.ledger[name] += 1
            self.by_call[ctx.call_id] = name
            if is_hit and self.fault == "cancel in a tool":
                self.run.cancel()
            await asyncio.sleep(0)
            return "ok"

        return effect

    async def reply(self, request):
        if request.instructions != "Work.":  # a summary, which keeps all that matters
            return " ".join(self.settled(request)) or "Nothing."
        self.model_calls += 1
        if self.model_calls == self.at and self.fault in MODEL_FAULTS:
            return MODEL_FAULTS[self.fault]()
        if self.model_calls == self.at and self.fault == "cancel":
            self.run.cancel()
            await asyncio.sleep(0)
        settled = self.settled(request)
        specs = [spec for spec in request.brief.tools if f"done:{spec.name}" not in settled]
        calls = [
            call(spec.name, **dict.fromkeys(spec.parameters.get("required", ()), "Go.")) for spec in specs
        ]
        return calls[:2] or "Finished."

    @staticmethod
    def settled(request):
        """A model stops at a success or a person's refusal, and takes no other hint."""
        results = [m for m in request.messages if m.role == "tool" and (not m.error or "person" in m.content)]
        text = " ".join(message.content for message in request.messages)
        quoted = re.findall(r"^(n\d+)\(", text, re.MULTILINE)  # calls that a summary is asked about
        return {*DONE.findall(text), *(f"done:{name}" for name in [*quoted, *(m.name for m in results)])}

    async def attempt(self, coroutine):
        """Wait for a run, and refuse whatever it asks. Returns False if it failed."""
        self.run = asyncio.ensure_future(coroutine)
        try:
            result = await self.run
        except (TasukiError, asyncio.CancelledError):
            return False
        if result.status == "paused":
            return await self.attempt(
                self.team.resume(result.thread, {p.id: Reject() for p in result.pending})
            )
        return result.status == "done"

    async def go_on(self, thread, how):
        if how == "resume":
            await self.attempt(self.team.resume(thread, limits=Limits(steps=None)))
        assert await self.attempt(self.team.run("Try again.", thread=thread)) or await self.attempt(
            self.team.run("And again.", thread=thread)
        )
        assert max(self.ledger.values(), default=0) <= 1, self.ledger
        assert_every_call_has_one_result(await self.team.threads.events(thread))


async def whole_run(seed):
    shop = Shop(seed)
    result = await shop.team.run("Go.", thread="t")
    assert (result.status, set(shop.ledger.values())) == ("done", {1})
    return shop, result.events


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", [*MODEL_FAULTS, "cancel", "limit", "tool error", "cancel in a tool"])
async def test_no_effect_is_repeated_and_the_thread_takes_a_next_message(seed, fault):
    whole, _ = await whole_run(seed)
    for at in range(1, 1 + (whole.tool_calls if "tool" in fault else whole.model_calls)):
        for how in ("resume", "message"):
            shop = Shop(seed, fault, at)
            limits = Limits(steps=at) if fault == "limit" else None
            await shop.attempt(shop.team.run("Go.", thread="t", limits=limits))
            await shop.go_on("t", how)


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_effect_is_repeated_after_a_kill_at_any_event(seed):
    whole, events = await whole_run(seed)
    exported = await whole.team.threads.export("t")
    for cut in range(1, len(events)):
        shop = Shop(seed)
        await shop.team.threads.import_(exported)
        # The worst case: whatever had started has taken effect.
        started = {event.call_id for event in events[:cut] if event.type == "tool_started"}
        shop.ledger.update(whole.by_call[call_id] for call_id in started & whole.by_call.keys())
        await shop.go_on(await shop.team.threads.fork("t", cut), "resume" if cut % 2 else "message")
