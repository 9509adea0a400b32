"""Random teams with random replies. Set TASUKI_TEST_SEEDS for a longer search."""

import asyncio
import contextlib
import os
import random

import pytest
from engine.random_teams import random_reply, random_team
from helpers import approve_all, assert_every_call_has_one_result, of_type

from tasuki import Approve, LimitExceeded, Limits, ModelBehaviorError, OutputError, Reject
from tasuki.testing import ScriptedModel

SEEDS = range(int(os.environ.get("TASUKI_TEST_SEEDS", "60")))
ENDINGS = (LimitExceeded, ModelBehaviorError, OutputError)


def build(seed, ran, **options):
    model = ScriptedModel([random_reply(seed)], repeat=True)  # it refuses any request that a provider would
    return random_team(seed, ran, model=model, **options), model


async def outcome(team, started):
    try:
        result = await approve_all(team, await started)
    except ENDINGS as error:
        return type(error).__name__
    return result.output, result.path, sorted(result.state.notes)


@pytest.mark.parametrize("seed", SEEDS)
async def test_every_run_ends_and_every_call_has_one_result(seed):
    ran, rng = [], random.Random(seed)
    team, _ = build(seed, ran)
    for turn in range(5):
        with contextlib.suppress(*ENDINGS, asyncio.CancelledError):
            task = asyncio.create_task(team.run(f"message {turn}", thread="t"))
            if rng.random() < 0.25:
                for _ in range(rng.randint(1, 6)):
                    await asyncio.sleep(0)
                task.cancel()
            result = await task
            while result.status == "paused" and rng.random() < 0.8:
                decision = rng.choice([Approve(), Approve(), Reject("no")])
                result = await team.resume("t", {rng.choice(result.pending).id: decision})
    with pytest.raises(LimitExceeded):  # one more message, which closes whatever is open and does no more
        await team.run("last", thread="t", limits=Limits(steps=0))

    events = await team.threads.events("t")
    assert_every_call_has_one_result(events)
    assert len(of_type(events, "frame_opened")) == len(of_type(events, "frame_closed"))
    assert len(ran) == len(set(ran))


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_journal_cut_anywhere_ends_the_same_and_repeats_no_finished_effect(seed):
    ran = []
    team, _ = build(seed, ran)
    expected = await outcome(team, team.run("hello", thread="whole"))
    exported = await team.threads.export("whole")
    events = await team.threads.events("whole")
    cuts = range(1, len(events))  # resuming after a recorded failure is a retry, which may well succeed
    for cut in random.Random(seed).sample(cuts, min(len(cuts), 25)):
        again = []
        restarted, _ = build(seed, again)
        await restarted.threads.import_(exported)  # through JSON, as after a restart
        thread = await restarted.threads.fork("whole", cut)
        got = await outcome(restarted, restarted.resume(thread))
        # Which of two parallel failures is raised, or whether a limit comes first, depends on timing.
        assert got == expected or (isinstance(got, str) and isinstance(expected, str)), cut
        assert not {e.call_id for e in of_type(events[:cut], "tool_finished")} & set(again), cut


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_journal_shows_what_each_agent_was_sent(seed):
    team, model = build(seed, [])
    for turn in range(3):
        await outcome(team, team.run(f"message {turn}", thread="t"))
    replies = of_type(await team.threads.events("t"), "model_replied")
    assert len(replies) == len(model.requests)
    for reply, sent in list(zip(replies, model.requests, strict=True))[-15:]:
        rebuilt = await team.threads.request("t", reply.seq)
        assert (rebuilt.brief, rebuilt.messages, rebuilt.prefix) == (sent.brief, sent.messages, sent.prefix)


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_view_grows_only_at_its_end_while_its_prefix_stands(seed):
    team, model = build(seed, [])
    for turn in range(3):
        await outcome(team, team.run(f"message {turn}", thread="t"))
    last = {}
    for request in model.requests:
        before = last.get((request.agent, request.prefix), [])
        assert request.messages[: len(before)] == before
        last[request.agent, request.prefix] = request.messages
