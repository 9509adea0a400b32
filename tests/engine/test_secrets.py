"""No secret reaches a reader that should not have it. Set TASUKI_TEST_SEEDS for a longer search."""

import contextlib
import json
import os
import re

import httpx
import pytest
from engine.leak_checker import LeakChecker
from engine.planted_teams import ENDINGS, World, secrets_in
from remote.services import Services

from tasuki import create_app
from tasuki.engine.history import History
from tasuki.engine.history.visibility import Visibility
from tasuki.stores import MemoryStore

SEEDS = range(int(os.environ.get("TASUKI_TEST_SEEDS", "120")))
TURNS = 6


async def leaks_in(seed, world=None):
    """Play one conversation, with hand-backs, restarts and forks, and return every leak."""
    world, store = world or World(seed), MemoryStore()
    team, thread, hand_backs, leaks = world.build(store=store), "t", {}, []
    for turn in range(TURNS):
        roll = world.rng.random() if turn else 1
        if roll < 0.15:
            rule = await world.hand_back(team, thread)
            hand_backs[(await team.threads.info(thread)).length - 1] = rule
        elif roll < 0.35:
            at = world.rng.randint(1, (await team.threads.info(thread)).length)
            exported = await team.threads.export(await team.threads.fork(thread, at))
            team = world.build()
            thread = await team.threads.import_(exported)
        heard = []
        routed = len(world.sightings)
        if roll < 0.35 and world.rng.random() < 0.5:
            with contextlib.suppress(*ENDINGS):
                await team.resume(thread)
        await world.turn(team, thread, on_event=heard.append)
        events = await team.threads.events(thread)
        checker = LeakChecker(world, events, hand_backs)
        leaks += [leak for seen in world.sightings[routed:] for leak in checker.leaks(seen)]
        leaks += drafts_sent_as_answers(heard, events)
    return leaks


async def leaks_beside_jobs(seed, world=None):
    """Play a conversation with background work and steering, and return every leak."""
    world, hand_backs = world or World(seed, background=True), {}
    team = world.build()
    for turn in range(TURNS):
        if turn and world.rng.random() < 0.15:
            rule = await world.hand_back(team, "t")
            hand_backs[(await team.threads.info("t")).length - 1] = rule
        await world.busy_turn(team, "t")
    await team.threads.wait("t")
    checker = LeakChecker(world, await team.threads.events("t"), hand_backs)
    return [leak for seen in world.sightings for leak in checker.leaks(seen)]


async def leaks_to_services(seed):
    """Play a conversation in which some members and delegates are remote agents, and return every leak."""
    async with Services() as serve:
        service = await serve(lambda task: world.take_remote_message(service.message_of(task), task))
        world = World(seed, background=seed % 3 == 0, remote_url=service.url)
        if not world.background:
            return await leaks_in(seed, world)
        return [leak for leak in await leaks_beside_jobs(seed, world) if leak.startswith("service")]


def drafts_sent_as_answers(heard, events):
    """An answer that the run went on from must have been streamed as a draft."""
    ending = events[-1]
    if ending.type != "run_ended" or ending.status != "done":
        return []
    sent = secrets_in([event.text for event in heard if event.type == "text_delta" and not event.draft])
    answers = secrets_in([event.output for event in events if event.type == "answered"])
    return [f"{secret} is a draft" for secret in (sent & answers) - secrets_in(ending.output)]


@pytest.mark.parametrize("seed", SEEDS)
async def test_no_secret_reaches_a_reader_that_should_not_have_it(seed):
    assert await leaks_in(seed) == []


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
async def test_nor_does_one_from_a_background_job_or_a_steered_message(seed):
    assert await leaks_beside_jobs(seed) == []


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 6])
async def test_nor_is_one_sent_to_a_remote_agent(seed):
    assert await leaks_to_services(seed) == []


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 10])
async def test_a_clients_history_is_what_it_was_streamed_and_holds_no_private_text(seed):
    world = World(seed)
    team = world.build()
    transport = httpx.ASGITransport(create_app(team, auth=lambda request: "customer"))
    client = httpx.AsyncClient(transport=transport, base_url="http://localhost")
    streamed, beside_text = set(), set()
    for _ in range(3):
        response = await client.post("/threads/t/messages", json={"input": "Hello", "stream": True})
        for line in re.findall(r"(?m)^data: (.*)", response.text):
            event = json.loads(line)
            # Commentary and citations are streamed, but are no part of the history.
            beside_text |= secrets_in(event.pop("text" if event["type"] == "commentary" else "citations", ""))
            streamed |= secrets_in(event)
    assert secrets_in((await client.get("/threads/t/messages")).text) == streamed

    [info] = await team.threads.list()
    events = await team.threads.events(info.id)
    outputs = secrets_in([event.output for event in events if event.type == "run_ended"])
    delegates = {event.frame for event in events if event.type == "frame_opened" and event.kind != "team"}
    replies = [event for event in events if event.type == "model_replied" and event.frame not in delegates]
    assert streamed <= outputs | secrets_in([reply.message.content for reply in replies])
    assert beside_text <= secrets_in([(r.message.commentary, r.message.citations) for r in replies])


def filters_run_only_at_their_edge(monkeypatch):
    monkeypatch.setattr(Visibility, "is_exempt", lambda self, message: True)


def delegates_remember_through_a_restriction(monkeypatch):
    monkeypatch.setattr(History, "restrict", lambda self, new: self.restricted.update({new.member: new}))


def the_input_is_not_restricted(monkeypatch):
    monkeypatch.setattr(History, "input", lambda self, member, value: value)


def a_nested_team_reads_blocked_messages_later(monkeypatch):
    async def nothing(*_):
        return ()

    monkeypatch.setattr("tasuki.engine.steps.guardrails.block_messages", nothing)


@pytest.mark.parametrize(
    "put_back",
    [
        filters_run_only_at_their_edge,
        delegates_remember_through_a_restriction,
        the_input_is_not_restricted,
        a_nested_team_reads_blocked_messages_later,
    ],
)
async def test_the_search_finds_a_leak_that_is_put_back(put_back, monkeypatch):
    put_back(monkeypatch)
    for seed in range(2000):
        if await leaks_in(seed):
            return
    pytest.fail("no leak was found")


async def test_the_search_finds_a_remote_agent_that_is_sent_the_whole_transcript(monkeypatch):
    monkeypatch.setattr(
        "tasuki.engine.steps.remote_messages.untold", lambda history, *_: history.everything()
    )
    for seed in range(200):
        if await leaks_to_services(seed):
            return
    pytest.fail("no leak was found")


async def test_the_search_finds_an_outcome_that_is_shown_to_everyone(monkeypatch):
    monkeypatch.setattr(History, "cut_since", lambda self, seq: ())
    for seed in range(2000):
        if await leaks_beside_jobs(seed):
            return
    pytest.fail("no leak was found")
