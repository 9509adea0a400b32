"""An attachment's bytes are stored once, and erased with the last thread that holds them."""

import asyncio
import random
import sqlite3
from base64 import b64encode
from contextlib import closing

import pytest
from stores.journals import delete, ignore, info_of

from tasuki import Agent, Attachment, Handoff, Team, Threads
from tasuki.events import Answered, RunStarted
from tasuki.messages import Message
from tasuki.stores import attachments, open_store
from tasuki.testing import ScriptedModel, call, transfer

pytestmark = pytest.mark.parametrize("location", ["sqlite", "postgres"], indirect=True)

PHOTO = Attachment("image/png", random.Random(1).randbytes(200_000), name="photo.png")


def stored_bytes(location):
    """The size of all journals and attachments, uncompressed or not."""
    query = "SELECT length(events) FROM {0}chunks UNION ALL SELECT length(data) FROM {0}attachments"
    if not str(location).startswith("postgres"):
        with closing(sqlite3.connect(location)) as connection:
            return sum(size for (size,) in connection.execute(query.format("")))
    import psycopg

    with psycopg.connect(location) as connection:
        return sum(size for (size,) in connection.execute(query.format("tasuki_")))


async def put(store, thread, *events):
    claim = await store.claim(thread, "queue", ignore)
    try:
        await claim.append(events, info_of(thread, len(events)), durable=False)
    finally:
        await claim.release()


def sending(attachment):
    return RunStarted(run="r", messages=[Message("user", attachments=(attachment,))], seq=1)


async def test_events_filters_and_forks_share_one_copy(location):
    def show() -> Attachment:
        """Show the photo."""
        return PHOTO

    def shout(messages):
        return [message.replace(content=message.content.upper()) for message in messages]

    triage = Agent("triage", handoffs=[Handoff(Agent("claims", tools=[show]), context=shout)])
    model = ScriptedModel([transfer("claims"), call("show"), "Seen."], repeat=True)
    async with Team(triage, model=model, store=location, sticky=False) as team:
        for _ in range(3):
            await team.run(["Look.", PHOTO], thread="t")
        await team.threads.fork("t", into="fork")
        assert 200_000 < stored_bytes(location) < 250_000
        exported = await team.threads.export("t")
        await team.threads.delete("t")

    fresh = Threads(location)
    held = [file for message in await fresh.messages("fork") for file in message.attachments]
    assert held == [PHOTO] * 6
    assert len({id(file.data) for file in held}) == 1
    await fresh.delete("fork")
    assert stored_bytes(location) == 0
    await fresh.aclose()

    elsewhere = Threads()
    assert (await elsewhere.messages(await elsewhere.import_(exported)))[0].attachments == (PHOTO,)


async def test_an_attachment_as_plain_json_is_shared_too(store, location):
    plain = {"media_type": "image/png", "data": b64encode(PHOTO.data).decode()}
    events = [sending(PHOTO), Answered(output={"pages": [plain, plain]}, seq=2)]
    await put(store, "t", *events)
    assert await store.read("t") == events
    assert await store.read("t", 1) == events[1:]
    assert stored_bytes(location) < 210_000


async def test_lookalikes_come_back_as_they_were(store):
    await put(store, "victim", sending(PHOTO))
    reference = attachments.detach(PHOTO, {}).data
    texts = [b64encode(reference).decode(), b64encode(reference).decode() + "\n", "QR==", "not base64 é" * 9]
    outputs = [{"media_type": "x", "data": text} for text in texts] + [{"data": texts[0]}, texts[0]]
    events = [sending(Attachment("image/png", reference)), Answered(output=outputs, seq=2)]
    await put(store, "t", *events)
    assert await store.read("t") == events


async def test_deleting_one_holder_while_another_arrives_loses_nothing(location):
    small = Attachment("image/png", bytes(range(256)))

    async def come_and_go(thread):
        store = open_store(location)
        for _ in range(25):
            await put(store, thread, sending(small))
            assert await store.read(thread) == [sending(small)]
            await delete(store, thread)
        await store.aclose()

    await asyncio.gather(*(come_and_go(thread) for thread in "abc"))
    assert stored_bytes(location) == 0
