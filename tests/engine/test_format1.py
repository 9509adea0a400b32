"""Journals that the first release wrote, from random nested teams. `record_format1.py` made them."""

import contextlib
import json
import lzma
import os
import zlib
from pathlib import Path

import pytest
from engine.planted_teams import ENDINGS, World
from engine.record_format1 import FIXTURE, checksum

from tasuki import Threads

PATH = Path(os.environ.get("TASUKI_TEST_FORMAT1", FIXTURE))
RECORDS = [json.loads(line) for line in lzma.decompress(PATH.read_bytes()).splitlines()]


def seed_of(record):
    return record["seed"]


async def assert_past_requests_stand(threads, thread, record, length):
    for seq, expected in record["sent"].items():
        if int(seq) <= length:
            assert checksum(await threads.request(thread, int(seq))) == expected, seq


@pytest.mark.parametrize("record", RECORDS, ids=seed_of)
async def test_it_opens_whole_and_gives_the_request_of_each_past_step(record):
    threads = Threads()
    await threads.import_(record["export"])
    await assert_past_requests_stand(threads, "t", record, (await threads.info("t")).length)
    result = json.loads(json.dumps((await threads.result("t")).to_json()))
    for pending in result["pending"]:
        assert pending.items() >= record["result"]["pending"].pop(0).items()
    assert result.items() >= {**record["result"], "pending": result["pending"]}.items()
    assert record["result"]["pending"] == []
    messages = sorted(message.content for message in await threads.messages("t"))
    assert zlib.crc32(json.dumps(messages).encode()) == record["messages"]


def can_still_be_built(record):
    """A join whose edges disagree is now refused when its team is built."""
    world = World(record["seed"], extended=False)
    world.build()
    return list(world.rules) == record["edges"]


@pytest.mark.parametrize("record", [*filter(can_still_be_built, RECORDS)], ids=seed_of)
async def test_it_resumes_from_any_event_and_takes_new_messages(record):
    world = World(record["seed"], extended=False, first_secret=10_000)
    team = world.build()
    await team.threads.import_(record["export"])
    old = await team.threads.events("t")
    for cut in [len(old), *world.rng.sample(range(1, len(old)), 3)]:
        thread = await team.threads.fork("t", cut)
        world.effects.clear()
        with contextlib.suppress(*ENDINGS):
            result = await team.resume(thread)
            await team.resume(thread, {pending.id: world.decision(pending) for pending in result.pending})
        await world.turn(team, thread)
        assert not {event.call_id for event in old[:cut] if event.type == "tool_finished"} & {*world.effects}
        events = await team.threads.events(thread)
        assert events[:cut] == old[:cut]
        last = [event for event in events[cut:] if event.type == "model_replied"][-1:]
        for reply in last:
            assert await team.threads.request(thread, reply.seq) in world.model.requests
    await assert_past_requests_stand(team.threads, thread, record, cut)
