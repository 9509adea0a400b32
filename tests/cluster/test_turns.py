"""A server and a worker in this process, with a real PostgreSQL between them."""

import asyncio

import pytest
from cluster import shop
from cluster.fleet import until, working
from postgres_fixtures import limited_role, pgbouncer
from stores.format_fixture import restore

from tasuki import Agent, Guardrail, StoreError, Team, TeamError, ThreadBusy, UsageError
from tasuki.cluster import Cluster, Worker, notifications
from tasuki.cluster import worker as worker_module
from tasuki.cluster.inbox import Inbox
from tasuki.server import HTTPError, Turn, create_app
from tasuki.server.turns import Verdict
from tasuki.stores.database import key_of


def turn(text, thread="t", **fields):
    return Turn(thread=thread, request_id=text, input=text, **fields)


async def heard(feed):
    return [event async for batch in feed for event in batch]


def send(client, text, **fields):
    return asyncio.create_task(client.post("/threads/t/messages", json={"input": text, **fields}))


def places_of(fleet, text):
    """The tables that hold `text`."""
    tables = fleet.query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    query = "SELECT FROM {} AS r WHERE r::text LIKE %s OR r::text LIKE %s"
    return {t for (t,) in tables if fleet.query(query.format(t), f"%{text}%", f"%{text.encode().hex()}%")}


async def test_a_handoff_with_deps_and_a_resend(client, worker, fleet):
    for _ in range(2):
        outcome = (await send(client, "charge a", request_id="r", metadata={"plan": "gold"})).json()
        assert (outcome["output"], outcome["path"]) == ("Done a", ["triage", "billing"])
    assert [line[2:] for line in fleet.lines("ledger")] == [("a", "gold")]


async def test_a_paused_run_holds_no_worker(client, worker, fleet):
    (pending,) = (await send(client, "refund a")).json()["pending"]
    assert not fleet.query("SELECT FROM tasuki_inbox")
    for _ in range(2):
        decisions = {pending["id"]: {"decision": "approve"}}
        response = await client.post("/threads/t/resume", json={"decisions": decisions})
        assert response.json()["output"] == "Done a"
    assert len(fleet.lines("ledger")) == 1


async def test_refusals_and_failures_reach_the_client(client, worker):
    refused = await send(client, "charge a", metadata={"plan": "lapsed"})
    assert (refused.status_code, refused.json()["error"]["message"]) == (402, "Renew your plan.")
    assert (await send(client, "fail a")).json()["error"]["code"] == "model_error"
    assert (await send(client, "charge b")).json()["output"] == "Done b"


async def test_text_streams_to_every_server_before_the_reply_ends(cluster, team, worker, fleet):
    other = Cluster(team)
    following = other.follow("t", 0, wait=True)
    first = asyncio.ensure_future(anext(following))
    await asyncio.sleep(0.5)
    feed = await cluster.submit(turn("stall a"))
    await first
    for source in (feed, following):
        async for batch in source:
            if batch[-1].type == "text_delta":
                break
        assert batch[-1].text == "Done "
    fleet.open_gate("a")
    assert (await heard(feed))[-1].output == "Done a"
    await following.aclose()
    await other.drain(0)


async def test_text_too_long_for_one_note_streams_whole(cluster, worker, fleet):
    text, whole = "", "Done a" + "語\0" * 5000
    async with asyncio.timeout(30):
        async for batch in await cluster.submit(turn("ramble a")):
            text += "".join(event.text for event in batch if event.type == "text_delta")
            if text == whole:
                fleet.open_gate("a")
    assert batch[-1].output == whole


async def test_no_note_is_needed(client, worker, monkeypatch):
    monkeypatch.setattr(notifications.Publisher, "send", lambda *_: None)
    assert (await send(client, "charge a")).json()["output"] == "Done a"


async def test_cancel_stops_the_run_and_the_next_goes_on(client, cluster, worker, fleet):
    stalled = send(client, "stall a")
    await until(lambda: fleet.lines("gates"))
    waiting = await cluster.submit(turn("charge b"))
    assert (await client.post("/threads/t/cancel")).json() == {"cancelled": True}
    assert (await stalled).json()["status"] == "cancelled"
    assert (await heard(waiting))[-1].output == "Done b"
    assert not await cluster.cancel("t")


async def test_cancel_drops_a_turn_that_has_no_worker(cluster, worker, fleet):
    await worker()
    feed = await cluster.submit(turn("charge a"))
    assert await cluster.cancel("t")
    with pytest.raises(HTTPError, match="cancelled"):
        await heard(feed)
    assert not await cluster.is_busy("t")


async def test_deleting_a_thread_leaves_none_of_its_text(cluster, team, worker, fleet):
    await cluster.submit(turn("stall secret-1", "secret-thread", owner="secret-owner"))
    await until(lambda: fleet.lines("gates"))
    waiting = await cluster.submit(turn("stall secret-2", "secret-thread"))
    assert places_of(fleet, "secret") == {f"tasuki_{name}" for name in ("inbox", "threads", "chunks")}

    await team.threads.delete("secret-thread")
    with pytest.raises(HTTPError, match="deleted"):
        await heard(waiting)
    assert not places_of(fleet, "secret")


async def test_a_stateless_chat_is_kept_only_if_it_pauses(client, team, worker, fleet):
    for text in ("charge secret", "refund b"):
        body = {"model": "any", "messages": [{"role": "user", "content": text}]}
        assert (await client.post("/v1/chat/completions", json=body)).is_success
    assert not places_of(fleet, "secret")
    assert [info.status for info in await team.threads.list()] == ["paused"]


@pytest.fixture
def quick_sweep(monkeypatch):
    monkeypatch.setattr(worker_module, "DISCARD_SECONDS", 0)
    monkeypatch.setattr(worker_module, "SWEEP_SECONDS", 0.2)


async def test_a_worker_deletes_a_stateless_chat_that_nobody_read(quick_sweep, cluster, worker, fleet):
    await cluster.submit(turn("charge secret", keep=False))
    await until(lambda: fleet.lines("ledger") and not places_of(fleet, "secret"))


async def test_limits_hold_across_servers(team, worker):
    await worker()
    one, other = (Cluster(team, max_runs=2, max_runs_per_owner=1) for _ in range(2))
    await one.submit(turn("charge a", owner="ann"))
    with pytest.raises(HTTPError, match="one owner"):
        await other.submit(turn("charge b", owner="ann"))
    await other.submit(turn("charge c", owner="bob"))
    with pytest.raises(HTTPError, match="2 runs in flight"):
        await one.submit(turn("charge d"))
    await asyncio.gather(one.drain(0), other.drain(0))


async def test_on_busy_may_reject_or_interrupt(cluster, team, worker, fleet):
    stalled = await cluster.submit(turn("stall a"))
    await until(lambda: fleet.lines("gates"))
    team.on_busy = "reject"
    with pytest.raises(ThreadBusy):
        await cluster.submit(turn("charge b"))
    team.on_busy = "interrupt"
    assert (await heard(await cluster.submit(turn("charge c"))))[-1].output == "Done c"
    assert (await heard(stalled))[-1].status == "cancelled"


async def test_before_any_worker_a_message_is_refused(client):
    response = await send(client, "charge a")
    assert (response.status_code, response.json()["error"]["code"]) == (503, "no_workers")


def test_what_cannot_work_says_how_to_fix_it():
    for part in (Cluster, Worker):
        with pytest.raises(UsageError, match="--store postgresql://"):
            part(shop.team)
    with pytest.raises(TeamError, match="--deps"):
        Worker(Team(Agent("a"), deps=dict))


async def test_a_turn_that_keeps_killing_workers_is_given_up(client, worker, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(worker_module, "MOST_ATTEMPTS", 0)
        assert "cut short too often" in (await send(client, "charge a")).text
    assert (await send(client, "charge b")).json()["output"] == "Done b"


async def test_a_turn_runs_though_the_answer_that_gave_it_out_was_lost(client, worker, monkeypatch):
    dequeue = Inbox.dequeue

    async def lose_one(*arguments):
        if await dequeue(*arguments):
            monkeypatch.setattr(Inbox, "dequeue", dequeue)
        return []

    monkeypatch.setattr(Inbox, "dequeue", lose_one)
    assert (await send(client, "charge a")).json()["output"] == "Done a"


async def test_a_turn_that_cannot_be_read_does_not_block_its_thread(client, worker, fleet, caplog):
    insert = "INSERT INTO tasuki_inbox (id, thread, request, job) VALUES ('0', %s, '', '{}') RETURNING id"
    fleet.query(insert, key_of("t"))
    assert (await send(client, "charge a")).json()["output"] == "Done a"
    assert "cannot read" in caplog.text


async def test_a_full_worker_leaves_turns_in_the_inbox(cluster, team, fleet):
    async with working(team, concurrency=2):
        feeds = [await cluster.submit(turn(f"stall {name}", name)) for name in "abc"]
        await until(lambda: len(fleet.lines("gates")) == 2)
        assert fleet.query("SELECT count(worker), count(*) FROM tasuki_inbox") == [(2, 3)]
        for name in "abc":
            fleet.open_gate(name)
        assert [(await heard(feed))[-1].output for feed in feeds] == ["Done a", "Done b", "Done c"]


async def answer_through(url):
    """Send one message through a server and a worker of their own on this database."""
    async with shop.team.override(store=url) as one, shop.team.override(store=url) as other, working(one):
        cluster = Cluster(other)
        try:
            return (await heard(await cluster.submit(turn("charge a"))))[-1].output
        finally:
            await cluster.drain(0)


async def test_a_worker_and_a_server_need_four_connections(fleet):
    with limited_role(fleet.url, 4) as url:
        assert await answer_through(url) == "Done a"


async def test_a_cluster_of_format_1_goes_on(fleet):
    restore("format-1.sql", fleet.url)
    # This is a turn as 0.1 stored it.
    early = b"""{"turn":{"thread":"t","request_id":"early","input":"charge early","decisions":{},
        "owner":null,"metadata":{},"keep":true},"trace":""}"""
    insert = "INSERT INTO tasuki_inbox (id, thread, request, job) VALUES ('0', %s, %s, %s) RETURNING id"
    fleet.query(insert, key_of("t"), key_of("early"), early)
    assert await answer_through(fleet.url) == "Done a"
    assert [name for _, _, name, _ in fleet.lines("ledger")] == ["early", "a"]


async def test_a_turn_that_was_queued_in_format_2_runs(fleet):
    async with shop.team.override(store=restore("format-2.sql", fleet.url)) as team, working(team):
        await until(lambda: not fleet.query("SELECT FROM tasuki_inbox"))
        assert (await team.threads.result("queued")).output == "Done early"


async def test_a_session_pooler_works(fleet):
    with pgbouncer(fleet.url, "session", size=20) as url:
        assert await answer_through(url) == "Done a"


async def test_a_transaction_pooler_is_refused_by_name(fleet):
    with pgbouncer(fleet.url, "transaction") as url:
        async with shop.team.override(store=url) as team:
            for attempt in Worker(team).run(asyncio.Event()), Cluster(team).submit(turn("charge a")):
                with pytest.raises(StoreError, match="transaction pooler"):
                    await attempt


async def test_a_refused_decision_says_why(cluster, fleet):
    guarded = Team(
        Agent("triage", handoffs=[shop.billing]),
        model=shop.Clerk([]),
        store=fleet.url,
        guardrails=[Guardrail(lambda text: "rude" if "fool" in str(text) else None, on="input")],
    )

    async def decide(pending, *verdict):
        decisions = {pending.id: Verdict(*verdict)}
        return await heard(await cluster.submit(Turn(thread="t", request_id="r", decisions=decisions)))

    async with guarded, working(guarded):
        await heard(await cluster.submit(turn("refund a")))
        (pending,) = (await guarded.threads.result("t")).pending
        with pytest.raises(HTTPError, match="guardrail"):
            await decide(pending, "reject", "You fool")
        assert (await decide(pending, "approve"))[-1].output == "Done a"
        with pytest.raises(HTTPError) as conflict:
            await decide(pending, "reject")
        assert conflict.value.problem.code == "decision_conflict"


async def test_a_run_that_crashed_outside_the_cluster_is_handed_to_a_worker(cluster, team, worker, fleet):
    outside = asyncio.gather(team.run("stall a", thread="t"), return_exceptions=True)
    await until(lambda: fleet.lines("gates"))
    fleet.query("DELETE FROM tasuki_claims RETURNING true")
    fleet.open_gate("a")
    await outside
    app = create_app(team, turns=cluster)
    async with app.router.lifespan_context(app):
        await until(lambda: fleet.query("SELECT FROM tasuki_threads WHERE status = 'done'"))
    assert len(fleet.lines("ledger")) == 1
