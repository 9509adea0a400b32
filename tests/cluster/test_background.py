"""Background jobs, steering, deadlines and notices on workers."""

import asyncio
import signal
from contextlib import aclosing

import pytest
from cluster import depot
from cluster.fleet import until, working
from cluster.test_turns import heard, send, turn
from server.kit import all_events, events_in, screen, serving
from server.test_background import up_to_result
from server.test_webhooks import SECRET, receiving

from tasuki import Guardrail, Team, ThreadBusy
from tasuki.server import HTTPError, Webhook


@pytest.fixture
async def team(fleet):
    fleet.team = depot.__file__
    async with depot.team.override(store=fleet.url) as team:
        yield team


def effects(fleet):
    return [name for _, _, name, _ in fleet.lines("ledger")]


def gates(fleet):
    return [name for _, _, name in fleet.lines("gates")]


async def noticed(fleet, kind):
    await until(lambda: kind in [line[-1] for line in fleet.lines("notices")])


async def mailed(fleet, count):
    await until(lambda: len(fleet.query("SELECT FROM tasuki_inbox WHERE offered")) == count)


async def heartbeats(fleet, count):
    """Wait for those of the thread's holder, which bring it other processes' signals."""
    seen = set()
    query = "SELECT expires FROM tasuki_leases JOIN tasuki_claims ON lease = id"
    await until(lambda: seen.update(fleet.query(query)) or len(seen) > count)


async def arrivals(team):
    events = await team.threads.events("t")
    found = [event for event in events if event.type in ("run_started", "steered")]
    return [(event.type, message.content) for event in found for message in event.messages]


async def decide(client, pending, decision):
    decisions = {pending["id"]: {"decision": decision}}
    return (await client.post("/threads/t/resume", json={"decisions": decisions})).json()


async def test_an_approval_outlasts_turns_and_its_answer_reaches_a_follower(team, cluster, worker, fleet):
    async with serving(team, turns=cluster) as client:
        (pending,) = (await send(client, "!credit name=a", metadata={"plan": "gold"})).json()["pending"]
        second = (await send(client, "Thanks.")).json()
        assert (second["output"], second["pending"]) == ("Said: Thanks.", [pending])
        async with client.stream("GET", f"/threads/t/events?follow=true&after={second['seq']}") as response:
            decided = await decide(client, pending, "approve")
            assert (decided["status"], decided["output"]) == ("done", "Said: Thanks.")
            async with aclosing(events_in(response)) as events:
                shown = screen(await up_to_result(events))
    assert shown == ["<decided>", "<job_finished>", "<run_started>", "Outcome: a is done", "<result>"]
    assert [line[2:] for line in fleet.lines("ledger")] == [("a", "gold")]


async def test_a_job_that_ends_during_a_reply_leaves_its_text_streaming(cluster, team, worker, fleet):
    await heard(await cluster.submit(turn("!deliver name=slow1")))
    text = ""
    async for batch in await cluster.submit(turn("slower please")):
        text += "".join(event.text for event in batch if event.type == "text_delta")
        if text == "Said: ":
            fleet.open_gate("slow1")
        if any(event.type == "job_finished" for event in batch):
            fleet.open_gate("slower-reply")
        if text.endswith("please"):
            fleet.open_gate("slower-end")
    assert (text, batch[-1].output) == ("Said: slower please",) * 2


async def test_one_job_is_stopped_at_once_while_a_worker_runs_its_thread(client, team, worker, fleet):
    await send(client, "!export name=slow1; export name=slow2")
    talking = send(client, "slow3 please")
    await until(lambda: "slow3-reply" in gates(fleet))
    cancelling = asyncio.create_task(client.post("/threads/t/jobs/1/cancel"))
    await until(lambda: fleet.lines("stopped"))
    fleet.open_gate("slow3-reply")
    assert (await cancelling).json() == {"cancelled": True}
    assert (await talking).json()["status"] == "done"
    assert [job["id"] for job in (await client.get("/threads/t/jobs")).json()] == [2]
    assert [name for *_, name in fleet.lines("stopped")] == ["slow1"]

    assert (await client.post("/threads/t/cancel")).json() == {"cancelled": True}
    assert [name for *_, name in fleet.lines("stopped")] == ["slow1", "slow2"]
    assert sorted(effects(fleet)) == ["slow1", "slow2"]


async def test_on_busy_counts_a_follow_up_run_and_leaves_jobs_alone(cluster, team, worker, fleet):
    await heard(await cluster.submit(turn("!deliver name=slow1; deliver name=slow2")))
    fleet.open_gate("slow1")
    await until(lambda: "slow1-reply" in gates(fleet))
    with pytest.raises(ThreadBusy):
        await cluster.submit(turn("Hello.", on_busy="reject"))

    leaving = turn("Never mind.", stoppable=True)
    await cluster.submit(leaving)
    await until(lambda: fleet.query("SELECT FROM tasuki_inbox WHERE worker IS NOT NULL"))
    await cluster.stop(leaving)
    assert (await team.threads.info("t")).status == "running"

    assert (await heard(await cluster.submit(turn("Stop.", on_busy="interrupt"))))[-1].output == "Said: Stop."
    assert [job.id for job in (await team.threads.result("t")).jobs] == [2]
    assert not fleet.lines("stopped")


async def test_a_stateless_chat_keeps_its_job(client, team, worker, fleet):
    body = {"model": "any", "messages": [{"role": "user", "content": "!deliver name=slow"}]}
    thread = (await client.post("/v1/chat/completions", json=body)).headers["x-tasuki-thread"]
    assert not fleet.query("SELECT FROM tasuki_inbox")
    for gate in ("slow", "slow-reply"):
        fleet.open_gate(gate)
    assert (await team.threads.wait(thread)).output == "Outcome: slow is done"


async def test_a_deadline_that_a_server_records_is_kept_by_a_worker_alone(client, team, fleet):
    async with working(team):
        await send(client, "Hello.")
    assert (await client.post("/threads/t/transfer", json={"to": "manager"})).is_success
    await asyncio.sleep(1.5)
    assert (await team.threads.info("t")).status == "held"
    async with working(team):
        await until(lambda: not fleet.query("SELECT FROM tasuki_threads WHERE status = 'held'"))


async def test_a_worker_sends_the_webhook(client, team):
    async with (
        receiving(503) as receiver,
        working(team, webhook=Webhook(receiver.url, SECRET, retry_after=[0.01])),
    ):
        (pending,) = (await send(client, "!credit name=a")).json()["pending"]
        assert [(await receiver.next())["type"] for _ in range(2)] == ["thread.paused"] * 2
        await decide(client, pending, "approve")
        answered = await receiver.next()
    assert (answered["type"], answered["data"]["output"]) == ("thread.answered", "Outcome: a is done")


async def test_a_steering_message_that_trips_a_guardrail_lets_the_next_one_pass(cluster, team, fleet):
    rude = Guardrail(lambda text: "rude" if "fool" in str(text) else None, on="input")
    guarded = Team(depot.keeper, model=depot.Keeper([]), store=fleet.url, guardrails=[rude])
    async with guarded, working(guarded):
        first = await cluster.submit(turn("!work name=slow"))
        await until(lambda: gates(fleet))
        refused, last = [
            await cluster.submit(turn(text, on_busy="steer")) for text in ("You fool.", "Sorry.")
        ]
        with pytest.raises(HTTPError, match="guardrail"):
            await heard(refused)
        await mailed(fleet, 1)
        fleet.open_gate("slow")
        assert [(await heard(feed))[-1].output for feed in (first, last)] == ["Said: Sorry."] * 2


async def test_steering_never_passes_a_message_that_waits_its_turn(cluster, team, worker, fleet):
    await cluster.submit(turn("!work name=slow"))
    await cluster.submit(turn("One."))
    last = await cluster.submit(turn("Two.", on_busy="steer"))
    await until(lambda: gates(fleet))
    for gate in ("slow", "slow-reply"):
        fleet.open_gate(gate)
    assert (await heard(last))[-1].output == "Said: Two."
    assert [text for _, text in await arrivals(team)] == ["!work name=slow", "One.", "Two."]


async def test_messages_steer_a_run_on_another_worker_in_order(client, cluster, team, fleet):
    await asyncio.gather(*(fleet.worker("--concurrency", "1") for _ in range(2)))
    first = send(client, "!work name=slow")
    await fleet.at_gate("slow")
    texts = [f"Note {number}." for number in range(5)]
    for text in texts[:-1]:
        await cluster.submit(turn(text, on_busy="steer"))
    last = send(client, texts[-1], on_busy="steer", stream=True)
    await mailed(fleet, 5)
    assert len(fleet.query("SELECT DISTINCT worker FROM tasuki_inbox")) == 2
    await heartbeats(fleet, 2)
    fleet.open_gate("slow")
    assert screen(await all_events(await last)) == ["<steered>", "Said: Note 4.", "<result>"]
    assert (await first).json()["output"] == "Said: Note 4."
    assert (await arrivals(team))[1:] == [("steered", text) for text in texts]


async def test_a_steering_message_waits_for_a_killed_workers_run_to_go_on(cluster, team, fleet):
    await asyncio.gather(*(fleet.worker("--concurrency", "1") for _ in range(2)))
    first = await cluster.submit(turn("slow please"))
    running = await fleet.at_gate("slow-reply")
    second = await cluster.submit(turn("And quickly.", on_busy="steer"))
    await mailed(fleet, 1)
    running.kill()
    fleet.open_gate("slow-reply")
    assert [(await heard(feed))[-1].status for feed in (first, second)] == ["done", "done"]
    assert [text for _, text in await arrivals(team)] == ["slow please", "And quickly."]
    assert (await team.threads.result("t")).output == "Said: And quickly."


async def test_jobs_and_a_deadline_outlive_a_killed_worker_and_so_does_a_follow_up(client, team, fleet):
    first = await fleet.worker()
    await send(client, "!deliver name=slow1; export name=slow2", metadata={"plan": "gold"})
    await client.post("/threads/u/messages", json={"input": "!renew name=c"})
    first.kill()
    await fleet.worker()
    await fleet.at_gate("slow2", times=2)
    await until(lambda: ("t", "paused") in [line[2:] for line in fleet.lines("notices")])
    await until(lambda: ("u", "answered") in [line[2:] for line in fleet.lines("notices")])
    (pending,) = (await client.get("/threads/t/pending")).json()
    assert (pending["kind"], pending["tool"]) == ("unknown", "deliver")

    fleet.open_gate("slow2")
    (await fleet.at_gate("slow2-reply")).kill()
    fleet.open_gate("slow2-reply")
    await fleet.worker()
    await until(lambda: ("t", "answered") in [line[2:] for line in fleet.lines("notices")])
    assert (await team.threads.result("t")).output == "Outcome: slow2 is done"
    ledger = sorted(line[2:] for line in fleet.lines("ledger"))
    assert ledger == [("c", "None"), ("slow1", "gold"), ("slow2", "gold"), ("slow2", "gold")]


async def test_a_frozen_workers_job_is_taken_over_and_it_cannot_finish_it(client, team, fleet):
    await asyncio.gather(fleet.worker(), fleet.worker())
    await send(client, "!export name=slow")
    frozen = await fleet.at_gate("slow")
    frozen.send_signal(signal.SIGSTOP)
    await fleet.at_gate("slow", times=2)
    frozen.send_signal(signal.SIGCONT)
    for gate in ("slow", "slow-reply"):
        fleet.open_gate(gate)
    await noticed(fleet, "answered")
    frozen.terminate()
    assert await asyncio.to_thread(frozen.wait) == 0
    types = [event.type for event in await team.threads.events("t")]
    assert (types.count("job_finished"), types.count("run_started")) == (1, 2)
    assert frozen.pid not in [pid for _, pid, *_ in fleet.lines("notices")]


async def test_a_stopping_worker_gives_its_jobs_the_drain(client, team, fleet):
    async with working(team, drain_seconds=60) as stopped:
        await send(client, "!deliver name=slow")
        stopping = asyncio.create_task(stopped())
        assert not (await asyncio.wait([stopping], timeout=0.5))[0]
        for gate in ("slow", "slow-reply"):
            fleet.open_gate(gate)
        await stopping
    assert (await team.threads.result("t")).output == "Outcome: slow is done"


async def test_a_job_that_outlasts_the_drain_passes_to_another_worker(client, team, fleet):
    async with working(team):
        await send(client, "!export name=slow")
    assert fleet.lines("stopped")
    for gate in ("slow", "slow-reply"):
        fleet.open_gate(gate)
    async with working(team):
        await noticed(fleet, "answered")
    assert effects(fleet) == ["slow", "slow"]
