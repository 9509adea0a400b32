import asyncio
import random
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest
from server.kit import (
    RETRY,
    Hold,
    SlowModel,
    Support,
    all_events,
    as_,
    auth,
    client_of,
    events_in,
    screen,
    send,
    serving,
)

from tasuki import END, START, Agent, Graph, Guardrail, StoreError, Team
from tasuki.stores import MemoryStore
from tasuki.testing import call, transfer

ANSWER = "Here is the answer, 答え 🙂, in several words."
PASSES = Guardrail(lambda _: None, on="output")


def handoff():
    script = [["Let me look.", call("look_up")], ["One moment, please.", transfer("billing")], ANSWER]
    return Support(script).team, ["Let me look.", "One moment, please.", ANSWER]


def retry():
    return Support([f"Here is the wrong start {RETRY}Here is another {RETRY}{ANSWER}"]).team, [ANSWER]


def same_words_twice():
    return Support([[ANSWER, call("look_up")], ANSWER]).team, [ANSWER, ANSWER]


def review():
    writer = Agent("writer", then=Agent("reviewer"), handoffs=[Agent("helper")])
    model = SlowModel([["PRIVATE a", transfer("helper")], "PRIVATE draft", ANSWER])
    return Team(writer, model=model), [ANSWER]


def delegation():
    model = SlowModel([call("expert", task="PRIVATE task"), "PRIVATE finding", ANSWER])
    return Team(Agent("lead", tools=[Agent("expert").as_tool()]), model=model), [ANSWER]


def final_delegate():
    model = SlowModel([call("expert", task="PRIVATE task"), ANSWER])
    return Team(Agent("lead", tools=[Agent("expert").as_tool(final=True)]), model=model), [ANSWER]


def must_route():
    router = Agent("router", must_route=True, handoffs=[Agent("b")])
    return Team(router, model=SlowModel(["PRIVATE slip", transfer("b"), ANSWER])), [ANSWER]


def guarded():
    return Support([["PRIVATE unchecked", call("look_up")], ANSWER], guardrails=[PASSES]).team, [ANSWER]


def nested(*guardrails):
    graph = Graph().add_node("inner", Team(Agent("a"), guardrails=guardrails))
    graph.add_edge(START, "inner").add_edge("inner", END)
    return graph.compile(model=SlowModel([ANSWER])), [ANSWER]


def nested_and_guarded():
    return nested(PASSES)


@pytest.fixture(
    params=[
        handoff,
        retry,
        same_words_twice,
        review,
        delegation,
        final_delegate,
        must_route,
        guarded,
        nested,
        nested_and_guarded,
    ]
)
def scenario(request):
    return request.param


def texts(events):
    return [line for line in screen(events) if not line.startswith("<")]


async def test_live_and_from_the_journal_tell_the_same_and_nothing_private(scenario):
    team, expected = scenario()
    client = client_of(team)
    live = await all_events(await send(client, stream=True))
    stored = await all_events(await client.get("/threads/t/events"))
    history = (await client.get("/threads/t/messages")).json()
    assert texts(live) == expected == [message["text"] for message in history[1:]]
    assert screen(stored) == screen(live)
    assert "PRIVATE" not in f"{live}{stored}{history}"


async def test_another_server_goes_on_from_any_event(scenario):
    team, _ = scenario()
    whole = await all_events(await send(client_of(team), stream=True))
    other = client_of(team)
    for cut, event in enumerate(whole, 1):
        response = await other.get("/threads/t/events", headers={"Last-Event-ID": event["@"]})
        assert screen(whole[:cut] + await all_events(response)) == screen(whole), event
    assert response.status_code == 204


async def test_a_client_that_keeps_losing_its_connection_misses_nothing(scenario):
    (team, _), (steady, _), rng = scenario(), scenario(), random.Random(scenario.__name__)
    events = []
    async with serving(team) as client:
        request = client.stream("POST", "/threads/t/messages", json={"input": "Hi", "stream": True})
        while not events or events[-1]["type"] != "result":
            async with request as response:
                async for event in events_in(response):
                    events.append(event)
                    if rng.random() < 0.6:
                        break
            request = client.stream("GET", "/threads/t/events", headers={"Last-Event-ID": events[-1]["@"]})
    assert screen(events) == screen(await all_events(await send(client_of(steady), stream=True)))


async def test_text_arrives_as_it_is_written():
    team = Team(Agent("a"), model=SlowModel([ANSWER], pause=60))
    async with (
        serving(team) as client,
        client.stream("POST", "/threads/t/messages", json={"input": "Hi", "stream": True}) as stream,
    ):
        events = events_in(stream)
        assert [(await anext(events)).get("text") for _ in range(2)] == [None, "Here "]
        await client.post("/threads/t/cancel")
        assert [event.get("status") async for event in events] == [None, "cancelled"]


async def test_blocked_text_is_nowhere_even_after_the_guardrail_is_gone():
    blocks = Guardrail(lambda text: f"it said {text}", on="output")
    team = Support(["PRIVATE answer"], guardrails=[blocks]).team
    response = await send(client_of(team), stream=True)
    assert (await all_events(response))[-1]["error"]["code"] == "blocked"
    seen = response.text
    for client in client_of(team), client_of(Support([], store=team.threads.store).team):
        for path in ("", "/events", "/events?after=2", "/messages", "/pending"):
            seen += (await client.get(f"/threads/t{path}")).raise_for_status().text
    assert "PRIVATE" not in seen


async def test_a_run_whose_server_died_is_reported_and_resumes():
    team = Support([hold := Hold(), "Again."]).team
    client = client_of(team)
    sending = asyncio.create_task(send(client))
    await hold.reached.wait()
    await team.threads.fork("t", into="crashed")  # a journal that stops mid-run, and has no holder
    assert (await all_events(await client.get("/threads/crashed/events")))[-1]["error"][
        "code"
    ] == "interrupted"
    assert (await client.post("/threads/crashed/resume", json={})).json()["output"] == "Again."
    hold.go.set()
    await sending


async def test_a_reader_whose_id_is_past_the_journal_still_gets_the_run():
    client = client_of(Support([hold := Hold()]).team)
    sending = asyncio.create_task(send(client))
    await hold.reached.wait()
    asyncio.get_running_loop().call_later(0.2, hold.go.set)
    assert screen(await all_events(await client.get("/threads/t/events?after=99")))[-2:] == [
        "Done.",
        "<result>",
    ]
    await sending


async def test_a_reader_can_wait_for_an_operators_decision():
    client = client_of(Support([call("refund", order="7"), "Refunded."]).team)
    paused = (await send(client)).json()
    waiting = asyncio.create_task(client.get(f"/threads/t/events?after={paused['seq']}&wait=true"))
    await asyncio.sleep(0.05)
    await client.post(
        "/threads/t/resume", json={"decisions": {paused["pending"][0]["id"]: {"decision": "reject"}}}
    )
    assert (await all_events(await waiting))[-1]["output"] == "Refunded."


async def test_a_crash_undoes_nothing_that_a_client_was_told():
    async def stuck(ctx):
        await asyncio.Event().wait()

    def build(script, instructions, **options):
        return Team(Agent("a", handoffs=[Agent("b", instructions)]), model=SlowModel(script), **options)

    # The first reply and its handoff are announced, but only the next model call would save them.
    team, heard = build([["One moment.", transfer("b")]], stuck), []
    async with (
        serving(team) as client,
        client.stream("POST", "/threads/t/messages", json={"input": "Hi", "stream": True}) as stream,
    ):
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as quiet:
                async for event in events_in(stream):
                    heard.append(event)
                    if "moment" in event.get("text", ""):
                        quiet.reschedule(asyncio.get_running_loop().time() + 0.2)
        on_disk = await team.threads.export("t")
        await client.post("/threads/t/cancel")

    for is_resumed_first in (False, True):
        restarted = build([["Just a second.", transfer("b")], ANSWER], "")
        await restarted.threads.import_(on_disk)
        client, events = client_of(restarted), [*heard]
        if is_resumed_first:
            await client.post("/threads/t/resume", json={})
        events += await all_events(await client.get("/threads/t/events", params={"after": heard[-1]["@"]}))
        if not is_resumed_first:
            assert events.pop()["error"]["code"] == "interrupted"
            events += await all_events(await client.post("/threads/t/resume", json={"stream": True}))
        assert screen(events) == [
            "<run_started>",
            "<run_resumed>",
            "Just a second.",
            "<tool_finished>",
            "<handoff>",
            ANSWER,
            "<result>",
        ]


async def test_a_message_that_cannot_be_saved_is_not_accepted():
    class Full(MemoryStore):
        async def claim(self, *arguments):
            claim = await super().claim(*arguments)
            return SimpleNamespace(
                info=None, append=AsyncMock(side_effect=StoreError("PRIVATE")), release=claim.release
            )

    response = await send(client_of(Support([], store=Full()).team), stream=True)
    assert (response.status_code, response.json()["error"]["code"]) == (503, "store_error")


async def test_a_tool_is_heard_of_while_it_runs_and_the_silence_is_filled(monkeypatch):
    async def slow() -> str:
        await go.wait()
        return "ok"

    monkeypatch.setattr("tasuki.server.streaming.PING_SECONDS", 0.01)
    go, lines = asyncio.Event(), []
    async with (
        serving(Team(Agent("a", tools=[slow]), model=SlowModel([call("slow"), "Done."]))) as client,
        client.stream("POST", "/threads/t/messages", json={"input": "Hi", "stream": True}) as stream,
    ):
        async for line in stream.aiter_lines():
            lines.append(line)
            if line == ": ping" and "tool_started" in "".join(lines):
                go.set()
    assert '"output":"Done."' in "".join(lines)


async def test_streams_that_only_read_are_limited_and_free_their_place():
    team = Support(["Hello."], repeat=True).team
    async with serving(team, auth=auth, max_runs=2, max_runs_per_owner=1) as client:

        def waiting(who):
            return client.stream("GET", "/threads/t/events?after=999&wait=true", headers=as_(who))

        for who in ("alice", "bob", "carol"):
            await send(client, who=who)
        async with (
            waiting("alice") as first,
            waiting("alice") as second,
            waiting("bob"),
            waiting("carol") as last,
        ):
            assert [response.status_code for response in (first, second, last)] == [200, 429, 429]
            assert (await send(client, thread="other", who="carol")).status_code == 200
        async with asyncio.timeout(10):
            while (await client.get("/threads/t/events", headers=as_("alice"))).status_code == 429:
                pass
