"""Random teams with background work and steering. Set TASUKI_TEST_SEEDS for a longer search."""

import asyncio
import contextlib
import os
import random
from collections import Counter
from itertools import pairwise, product

import pytest
from background.desk import job_events
from engine.random_teams import random_reply, random_team
from helpers import assert_every_call_has_one_result, of_type
from providers.prefixes import assert_grows
from providers.vendor_types import check_types

from tasuki import (
    Agent,
    Answer,
    Approve,
    Attachment,
    LimitExceeded,
    Limits,
    ModelBehaviorError,
    OutputError,
    Team,
    Tool,
)
from tasuki.testing import ScriptedModel, StrictProvider, call, transfer

SEEDS = range(int(os.environ.get("TASUKI_TEST_SEEDS", "60")) // 5)
ENDINGS = (LimitExceeded, ModelBehaviorError, OutputError)


def build(seed, ran):
    model = ScriptedModel([random_reply(seed)], repeat=True)  # it refuses any request that a provider would
    return random_team(seed, ran, background=True, model=model, limits=Limits(steps=20, jobs=4)), model


async def settle(team, thread):
    """Approve whatever waits, but take anything that may have run as done."""
    while pending := (await team.threads.wait(thread)).pending:
        with contextlib.suppress(*ENDINGS):
            decision = Answer("done") if pending[0].kind == "unknown" else Approve()
            await team.resume(thread, {pending[0].id: decision})


async def converse(team, rng):
    async def send(text, yields):
        for _ in range(yields):
            await asyncio.sleep(0)
        with contextlib.suppress(*ENDINGS):
            await team.run(text, thread="t", on_busy="steer")

    for turn in range(2):
        await asyncio.gather(send(f"message {turn}", 0), send(f"and more {turn}", rng.randint(1, 8)))
    await settle(team, "t")


async def assert_all_is_closed(team, thread):
    with contextlib.suppress(*ENDINGS):  # one more message, which takes in the outcomes and does no more
        await team.run("last", thread=thread, limits=Limits(steps=0))
    events = await team.threads.events(thread)
    started = [event.job for event in of_type(events, "job_started")]
    for kind in ("job_finished", "job_delivered"):
        assert sorted(event.job for event in of_type(events, kind)) == started
    assert_every_call_has_one_result(events)
    for job in started:
        assert_every_call_has_one_result([e.event for e in of_type(events, "job_event") if e.job == job])
    assert len(job_events(events, "frame_opened")) == len(job_events(events, "frame_closed"))
    heard = Counter(
        m.content for m in await team.threads.messages(thread) if m.role == "user" and not m.agent
    )
    assert set(heard.values()) <= {1}


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_journal_cut_at_any_event_finishes_every_job_and_repeats_no_effect(seed, caplog):
    ran = []
    team, _ = build(seed, ran)
    await converse(team, random.Random(seed))
    exported = await team.threads.export("t")
    events = await team.threads.events("t")
    await assert_all_is_closed(team, "t")
    assert len(ran) == len(set(ran))
    cuts = range(1, len(events))
    for cut in (
        cuts if "TASUKI_TEST_SEEDS" in os.environ else random.Random(seed).sample(cuts, min(len(cuts), 15))
    ):
        again = []
        restarted, _ = build(seed, again)
        await restarted.threads.import_(exported)  # through JSON, as after a restart
        thread = await restarted.threads.fork("t", cut)
        with contextlib.suppress(*ENDINGS):
            await (restarted.resume(thread) if cut % 2 else restarted.run("Hello?", thread=thread))
        await settle(restarted, thread)
        await assert_all_is_closed(restarted, thread)
        begun = [*of_type(events[:cut], "tool_started"), *job_events(events[:cut], "tool_started")]
        assert not {event.call_id for event in begun} & set(again), cut
    errors = [record.exc_info[1] for record in caplog.records if record.exc_info]
    assert [error for error in errors if not isinstance(error, ENDINGS)] == []


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_journal_shows_what_each_agent_was_sent_and_views_only_grow(seed):
    team, model = build(seed, [])
    await converse(team, random.Random(seed))
    events = await team.threads.events("t")
    replies = [event for event in events if getattr(event, "event", event).type == "model_replied"]
    sent = [(request.brief, request.messages, request.prefix) for request in model.requests]
    for reply in replies[-15:]:
        rebuilt = await team.threads.request("t", reply.seq)
        assert (rebuilt.brief, rebuilt.messages, rebuilt.prefix) in sent
    last = {}
    for request in model.requests:
        before = last.get((request.agent, request.prefix), [])
        assert request.messages[: len(before)] == before
        last[request.agent, request.prefix] = request.messages


MODELS = [
    "openai:gpt-5.5",
    "openai-chat:gpt-4.1",
    "mistral",
    "anthropic:claude-sonnet-5-5",
    "google:gemini-3.8-flash",
]


@pytest.mark.parametrize(("first", "second"), list(product(MODELS, repeat=2)))
async def test_no_request_breaks_a_providers_rule(first, second):
    gate = asyncio.Event()
    steering = []

    async def chart() -> list:
        await gate.wait()
        return ["The chart.", Attachment("image/png", b"\x89PNG\r\n\x1a\n")]

    async def interject() -> str:
        steering.append(asyncio.create_task(team.run("And one more thing.", thread="t", on_busy="steer")))
        while not await team.threads.store.read_log("steer/t"):  # noqa: ASYNC110
            await asyncio.sleep(0)
        return "Done."

    script = {
        "front": [
            [call("chart"), call("refund")],
            [call("interject"), call("interject")],
            transfer("back"),
            "Back again.",
            "Refunded.",
        ],
        "back": ["Here.", "The chart is ready.", transfer("front")],
    }
    with StrictProvider(script) as provider:
        back = Agent("back", model=provider.model(second), handoffs=["front"])
        refund = Tool(lambda: "Paid.", name="refund", approval=True, background=True)
        tools = [Tool(chart, background=True), refund, interject]
        front = Agent(
            "front", model=provider.model(first), tools=tools, handoffs=[back], parallel_calls=False
        )
        async with Team(front) as team:
            (pending,) = (await team.run("Go.", thread="t")).pending
            assert (await steering[0]).output == "Here."
            gate.set()
            assert (await team.threads.wait("t")).output == "The chart is ready."
            await team.run("Thanks.", thread="t")
            await team.resume("t", {pending.id: Approve()})
            assert (await team.threads.wait("t")).output == "Refunded."
    for request in provider.requests:
        check_types(request.api, request.host, request.body)
    for agent in script:
        for earlier, later in pairwise(r.body for r in provider.requests if r.agent == agent):
            assert_grows(earlier, later)
