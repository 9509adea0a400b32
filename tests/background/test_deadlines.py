"""Deadlines on approvals, questions and holds, and the notices that go with them."""

import asyncio
import time
from datetime import timedelta

import pytest
from background.desk import Desk
from helpers import of_type

from tasuki import (
    Agent,
    Answer,
    Approve,
    Context,
    Deadline,
    DecisionConflict,
    Graph,
    Handoff,
    Human,
    OutcomeUnknown,
    Question,
    Reject,
    StoreError,
    TeamError,
    Tool,
    UsageError,
)

SOON = 0.02
HOUR = timedelta(hours=1)


@pytest.fixture
def skip_ahead(monkeypatch):
    """Return a function that moves the engine's clock on."""

    def skip(seconds):
        for module in ("dispatch", "background.jobs", "background.watch", "steps.approvals"):
            monkeypatch.setattr(f"tasuki.engine.{module}.time", lambda: time.time() + seconds)

    return skip


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(
    ("then", "told", "paid"),
    [
        (None, "no person decided on it before its deadline", []),
        (Reject("Offer a voucher."), "Offer a voucher.", []),
        (Approve(), "refunded 7", ["7"]),
        (Answer("queued"), "queued", []),
    ],
)
async def test_an_approval_expires_by_itself(background, then, told, paid):
    desk = Desk(is_open=True)
    team = desk.team(tool={"background": background, "approval": True, "deadline": Deadline(SOON, then)})
    await team.run("!refund order=7", thread="t")
    assert told in (await desk.next_notice("answered")).result.output
    assert desk.paid == paid


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("by", ["watch", "wake", "message", "decision"])
async def test_a_deadline_holds_across_a_restart(location, skip_ahead, background, by):
    desk = Desk(is_open=True)
    options = {"tool": {"background": background, "approval": True, "deadline": Deadline(HOUR, Approve())}}
    async with desk.team(store=location, **options) as team:
        (pending,) = (await team.run("!refund order=7", thread="t")).pending
        assert pending.deadline == (await team.threads.info("t")).deadline
        assert pending.deadline == pytest.approx(time.time() + 3600, abs=600)
    async with desk.team(store=location or team.threads.store, **options) as team:
        await team.wake("t")
        assert desk.paid == []
        skip_ahead(7200)
        watching = asyncio.create_task(team.watch()) if by == "watch" else None
        if by == "wake":
            await team.wake("t")
        elif by == "message":
            await team.run("Well?", thread="t")
        elif by == "decision":
            with pytest.raises(DecisionConflict, match="already approved when its deadline passed"):
                await team.resume("t", {pending.id: Reject()})
        await desk.entered.wait()
        await team.threads.wait("t")
        if watching:
            watching.cancel()
        assert (desk.paid, await team.threads.store.due(time.time() + 10**6)) == (["7"], [])
        assert "refunded 7" in desk.shown()


async def test_a_decision_in_time_stands(skip_ahead):
    desk = Desk(is_open=True)
    team = desk.team(tool={"approval": True, "deadline": Deadline(HOUR, Approve())})
    (pending,) = (await team.run("!refund order=7", thread="t")).pending
    await team.resume("t", {pending.id: Reject()})
    await team.threads.wait("t")
    skip_ahead(7200)
    await team.wake("t")
    assert desk.paid == []


async def test_a_deadline_never_approves_a_call_that_may_have_run(skip_ahead):
    desk = Desk()
    team = desk.team(tool={"approval": True, "deadline": Deadline(HOUR, Approve())})
    (pending,) = (await team.run("!refund order=7", thread="t")).pending
    await team.resume("t", {pending.id: Approve()})
    await desk.entered.wait()
    await team.threads.cancel("t")
    await team.run("!refund order=7", thread="t")
    skip_ahead(7200)
    await team.wake("t")
    assert "before its deadline" in (await team.threads.wait("t")).output
    assert desk.paid == ["7"]


async def test_a_question_a_handoff_and_a_node_have_deadlines():
    desk = Desk()
    ask = Tool(lambda: Question("How many?", answer=int, deadline=Deadline(SOON, Answer(3))), name="ask")
    edge = Handoff(Agent("other"), approval=True, deadline=Deadline(SOON, Approve()))
    team = desk.team(Agent("desk", tools=[ask], handoffs=[edge]))
    await team.run("!ask", thread="t")
    assert (await desk.next_notice("answered")).result.output.endswith("this is the default.]\n3")
    await team.run("!to other", thread="t")
    assert (await desk.next_notice("answered")).result.agent == "other"
    graph = Graph().add_node("send", lambda ctx: "sent", approval=True, deadline=Deadline(SOON, Approve()))
    await graph.set_entry_point("send").compile(notify=desk.notify).run("Go.")
    assert (await desk.next_notice("answered")).result.output == "sent"


def held_team(desk, after):
    person = Human("Ana", deadline=Deadline(after, then="night"))
    return desk.team(Agent("desk", handoffs=[person]), Agent("night"))


async def test_an_agent_answers_when_a_person_does_not():
    desk = Desk()
    await held_team(desk, SOON).run("!to Ana", thread="t")
    result = (await desk.next_notice("answered")).result
    assert (result.agent, [notice.kind for notice in desk.notices]) == ("night", ["held", "answered"])
    assert "Ana did not answer in time" in result.output


async def test_a_person_keeps_their_deadline_under_a_nodes_name():
    graph = Graph().add_node("review", Human("Ana", deadline=Deadline(HOUR, then="night")))
    team = graph.add_node(Agent("night")).set_entry_point("review").compile()
    await team.run("Hello.", thread="t")
    assert (await team.threads.info("t")).deadline is not None


async def test_a_post_restarts_a_hold_and_a_users_message_does_not(skip_ahead):
    desk = Desk()
    team = held_team(desk, HOUR)
    await team.run("!to Ana", thread="t")
    first = (await team.threads.info("t")).deadline
    await team.run("Hello?", thread="t")
    assert (await team.threads.info("t")).deadline == first
    await team.post("t", "It is sorted.")
    assert (await team.threads.info("t")).deadline > first
    skip_ahead(7200)
    await team.wake("t")
    assert len(desk.model.requests) == 1  # the user has had an answer, so nobody speaks
    assert (await team.run("Thanks.", thread="t")).agent == "night"


async def test_watch_takes_up_a_dead_job_with_its_threads_deps(tmp_path, monkeypatch, skip_ahead):
    monkeypatch.setattr("tasuki.engine.journal.tasks.GRACE", 0.01)
    desk = Desk()

    async def export(ctx: Context) -> str:
        await desk.gate.wait()
        return f"exported for {ctx.deps}"

    agent = Agent("desk", tools=[Tool(export, background=True, idempotent=True)])
    async with desk.team(agent, store=tmp_path / "t.db", deps=str) as team:
        await team.run("!export", thread="t", deps="first", metadata={"user": "ana"})
        fork = await team.threads.fork("t")
    desk.gate.set()
    skip_ahead(10)
    async with desk.team(agent, store=tmp_path / "t.db", deps=str) as team:
        with pytest.raises(UsageError, match="deps"):
            await team.watch()
        watching = asyncio.create_task(team.watch(deps_for=lambda info: info.metadata["user"]))
        assert (await desk.next_notice("answered")).result.output == "Outcome: exported for ana"
        watching.cancel()
        assert not of_type(await team.threads.events(fork), "job_finished")


async def test_watch_soon_tries_again_after_an_outage_of_the_store(tmp_path, monkeypatch, skip_ahead):
    monkeypatch.setattr("tasuki.engine.background.watch._SECONDS_BETWEEN_CHECKS", 0)
    monkeypatch.setattr("tasuki.engine.background.watch._SECONDS_AFTER_FAILURE", 3600)
    desk = Desk()
    options = {"store": tmp_path / "t.db", "tool": {"approval": True, "deadline": Deadline(60)}}
    async with desk.team(**options) as team:
        await team.run("!refund order=7", thread="t")
    skip_ahead(120)
    async with desk.team(**options) as team:
        store = team.threads.store

        async def fail_once(*_):
            del store.claim
            raise StoreError("The store cannot be reached.")

        store.claim = fail_once
        watching = asyncio.create_task(team.watch())
        await desk.next_notice("answered")
        watching.cancel()
    assert "claim" not in vars(store)


async def test_a_notice_may_decide_and_one_that_raises_harms_nothing(caplog):
    desk = Desk(is_open=True)

    async def approve(notice):
        await desk.notify(notice)
        if notice.kind != "paused":
            raise RuntimeError("mail is down")
        await team.resume(notice.thread, {pending.id: Approve() for pending in notice.result.pending})

    team = desk.team(tool={"approval": True}).override(notify=approve)
    await team.run("!refund order=7", thread="t")
    await desk.next_notice("answered")
    assert (await team.threads.wait("t")).output == "Outcome: refunded 7"
    assert "mail is down" in caplog.text


@pytest.mark.parametrize(
    ("build", "problem"),
    [
        (lambda: Deadline(0), "seconds above 0"),
        (lambda: Deadline("1h"), "seconds above 0"),
        (lambda: Deadline(5, Answer(object())), "must fit JSON"),
        (lambda: Tool(print, name="p", deadline=Deadline(5)), "no approval to wait for"),
        (lambda: Tool(print, name="p", approval=True, deadline=5), r"Deadline\(seconds\)"),
        (lambda: Question("?", deadline=Deadline(5, Approve())), "must be Answer or Reject"),
        (lambda: Question("?", answer=int, deadline=Deadline(5, Answer("many"))), "must be int"),
        (lambda: Human("Ana", deadline=Deadline(5, Reject())), "an agent's name"),
        (lambda: Desk().team(Agent("a", handoffs=[Human("Ana", deadline=Deadline(5, "b"))])), "no agent of"),
    ],
)
def test_a_deadline_that_cannot_be_kept_fails_at_once(build, problem):
    with pytest.raises(TeamError, match=problem):
        build()


@pytest.mark.parametrize(
    ("then", "told"),
    [(None, "Not done: no person decided on it before its deadline."), (Answer("queued"), "queued")],
)
async def test_a_deadline_that_runs_nothing_also_holds_for_a_call_that_may_be_a_repeat(then, told):
    def refund() -> str:
        raise OutcomeUnknown("No reply.")

    desk = Desk()
    team = desk.team(
        Agent("desk", tools=[Tool(refund, deadline=Deadline(SOON, then), approval=lambda _: False)])
    )
    await team.run("!refund", thread="t")
    await team.run("!refund", thread="t")
    assert (await desk.next_notice("answered")).result.output.endswith(told)


async def test_a_run_that_a_deadline_took_up_is_listed_as_unattended_until_it_ends():
    async def refund() -> bool:
        return (await team.threads.info("t")).is_unattended

    desk = Desk()
    team = desk.team(Agent("desk", tools=[Tool(refund, approval=True, deadline=Deadline(SOON, Approve()))]))
    await team.run("!refund", thread="t")
    assert (await desk.next_notice("answered")).result.output.endswith("true")
    assert not (await team.threads.info("t")).is_unattended
