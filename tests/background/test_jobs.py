"""Background calls and delegates."""

import asyncio
import operator
import threading
from datetime import timedelta
from typing import Annotated

import pytest
from background.desk import Desk, job_events, obey
from helpers import assert_every_call_has_one_result, seen
from pydantic import BaseModel

from tasuki import (
    Agent,
    Answer,
    Approve,
    Attachment,
    Command,
    Context,
    DecisionConflict,
    Graph,
    Guardrail,
    Handoff,
    Human,
    LimitExceeded,
    Limits,
    Question,
    Reject,
    Reply,
    Team,
    TeamError,
    ThreadNotFound,
    Tool,
    ToolError,
    Usage,
    pipeline,
    redact,
    tool,
)
from tasuki.testing import ScriptedModel, call

APPROVAL = {"approval": True}


async def test_the_turn_ends_and_the_agent_speaks_when_the_outcome_comes(location):
    desk = Desk()
    async with desk.team(store=location) as team:
        first = await team.run("!refund order=7", thread="t")
        assert "Started as background job 1" in first.output
        assert [(job.id, job.tool, job.status, job.arguments) for job in first.jobs] == [
            (1, "refund", "running", {"order": "7"})
        ]
        assert (await team.run("Hello?", thread="t")).output == "Said: Hello?"
        desk.gate.set()
        last = await team.threads.wait("t")
        assert (last.status, last.output, last.jobs) == ("done", "Outcome: refunded 7", [])
        assert (await desk.next_notice("answered")).result.output == last.output
        assert desk.paid == ["7"]
        assert_every_call_has_one_result(await team.threads.events("t"))


async def test_a_jobs_files_are_in_the_result_that_reports_it():
    @tool(background=True)
    def export(ctx: Context) -> str:
        ctx.send_file("report.csv", "a,b")
        return "Sent."

    model = ScriptedModel([call("export"), "It has started.", "Here it is.", "You are welcome."])
    async with Team(Agent("clerk", tools=[export]), model=model) as team:
        await team.run("Export it.", thread="t")
        last = await team.threads.wait("t")
        assert [(file.name, file.data) for file in last.files] == [("report.csv", b"a,b")]
        assert (await team.run("Thanks.", thread="t")).files == []


async def test_an_outcome_joins_a_run_that_is_under_way():
    desk = Desk()

    finished = asyncio.Event()

    async def slow() -> str:
        desk.gate.set()
        await finished.wait()
        return "slept"

    def on_event(event):
        if event.type == "job_finished":
            finished.set()

    team = desk.team(Agent("desk", tools=[desk.refund(), slow]))
    await team.run("!refund order=7", thread="t")
    streamed = [event async for event in team.stream("!slow", thread="t", on_event=on_event)]
    result = streamed[-1].result
    assert result.output == "Outcome: refunded 7"
    assert [event for event in streamed if event.seq] == result.events
    assert (await team.threads.wait("t")).events == result.events
    assert desk.notices == []


async def test_a_job_that_ends_at_once_gives_the_same_conversation():
    desk = Desk(is_open=True)
    team = desk.team()
    assert "Started as" in (await team.run("!refund order=7", thread="t")).output
    assert (await team.threads.wait("t")).output == "Outcome: refunded 7"


async def test_a_run_without_a_thread_gets_one():
    desk = Desk(is_open=True)
    team = desk.team()
    first = await team.run("!refund order=1; refund order=2")
    await team.threads.wait(first.thread)
    assert [info.id for info in await team.threads.list()] == [first.thread]
    assert {"refunded 1", "refunded 2"} <= {m.content for m in await team.threads.messages(first.thread)}


def test_a_sync_tool_goes_on_after_run_sync_returns():
    gate = threading.Event()

    @tool(background=True)
    def export() -> str:
        gate.wait()
        return "exported"

    with Team(Agent("desk", tools=[export]), model=ScriptedModel([obey], repeat=True)) as team:
        assert team.run_sync("!export", thread="t").jobs
        assert team.run_sync("Hi", thread="t").output == "Said: Hi"
        gate.set()
        assert asyncio.run(team.threads.wait("t")).output == "Outcome: exported"


async def test_an_approval_waits_while_the_conversation_goes_on(location):
    desk = Desk(is_open=True)
    async with desk.team(store=location, tool=APPROVAL) as team:
        first = await team.run("!refund order=7", thread="t")
        assert (first.status, [(p.tool, p.kind, p.job) for p in first.pending]) == (
            "done",
            [("refund", "approval", 1)],
        )
        assert "waits for a person's approval" in first.output
        assert (await desk.next_notice("paused")).result.pending == first.pending
        later = await team.run("Thanks, I'll wait.", thread="t")
        assert (later.pending, later.closed) == (first.pending, [])
        assert [info.id for info in await team.threads.list(status="paused")] == ["t"]
        assert (await team.threads.wait("t")).output == later.output
        decision = {first.pending[0].id: Approve(by="Ana")}
        assert (await team.resume("t", decision)).pending == []
        assert (await team.threads.wait("t")).output == "Outcome: refunded 7"
        await team.resume("t", decision)
        with pytest.raises(DecisionConflict, match="already approved by Ana"):
            await team.resume("t", {first.pending[0].id: Reject()})
        assert (desk.paid, await team.threads.list(status="paused")) == (["7"], [])


@pytest.mark.parametrize(
    ("decision", "outcome", "paid"),
    [
        (Reject("too old", by="Ana"), "Ana rejected this call, so it did not run. Their reason: too old", []),
        (Approve({"order": "8"}), "refunded 8", ["8"]),
        (Answer("paid in cash"), "paid in cash", []),
    ],
)
async def test_each_decision_reaches_the_user(decision, outcome, paid):
    desk = Desk(is_open=True)
    team = desk.team(tool=APPROVAL)
    (pending,) = (await team.run("!refund order=7", thread="t")).pending
    await team.resume("t", {pending.id: decision})
    assert outcome in (await team.threads.wait("t")).output
    assert desk.paid == paid


async def test_the_inbox_keeps_a_thread_that_is_running_held_or_failed():
    desk = Desk()
    listed = []

    async def look() -> str:
        listed.extend(await team.threads.list(status="paused"))
        return "looked"

    team = desk.team(Agent("desk", tools=[desk.refund(approval=True), look]))
    await team.run("!refund order=7", thread="t")
    await team.run("!look", thread="t")
    with pytest.raises(LimitExceeded):
        await team.run("Hi", thread="t", limits=Limits(steps=0))
    listed += await team.threads.list(status="paused")
    await team.transfer("t", Human("Ana"))
    listed += await team.threads.list(status="paused")
    assert [(info.status, info.pending) for info in listed] == [("running", 1), ("paused", 1), ("held", 1)]


async def test_a_call_that_is_repeated_while_it_waits_is_not_started_again():
    desk = Desk()
    team = desk.team(tool=APPROVAL)
    await team.run("!refund order=7", thread="t")
    again = await team.run("!refund order=7", thread="t")
    assert "job 1 is this same call, and is waiting for a person" in again.output
    assert len((await team.run("!refund order=8", thread="t")).pending) == 2


async def test_a_call_that_a_guardrail_blocks_is_answered_in_line():
    desk = Desk()
    team = desk.team(guardrails=[Guardrail(lambda use: "no refunds today", on="tool")])
    result = await team.run("!refund order=7", thread="t")
    assert "a guardrail blocked this call: no refunds today" in result.output
    assert (await team.threads.wait("t")).events == result.events
    assert (desk.paid, result.jobs) == ([], [])


@pytest.mark.parametrize(
    ("error", "told"), [(ToolError("no funds"), "no funds"), (KeyError("key"), "KeyError")]
)
async def test_a_failure_is_an_outcome(error, told):
    @tool(background=True)
    async def pay() -> str:
        raise error

    team = Desk().team(Agent("desk", tools=[pay]))
    await team.run("!pay", thread="t")
    assert told in (await team.threads.wait("t")).output


async def test_a_background_question_waits_too():
    @tool(background=True)
    async def ask_manager() -> Question:
        return Question("How much?", answer=int)

    team = Desk().team(Agent("desk", tools=[ask_manager]))
    await team.run("!ask_manager", thread="t")
    (pending,) = (await team.threads.wait("t")).pending
    await team.resume("t", {pending.id: Answer(40)})
    assert (await team.threads.wait("t")).output.endswith("\n40")


async def test_a_delegate_runs_in_the_background_and_its_usage_is_counted_once():
    desk = Desk()

    def research(request):
        reply = obey(request)
        usage = Usage(requests=1, input_tokens=100)
        return Reply(text=reply, usage=usage) if isinstance(reply, str) else Reply(calls=reply, usage=usage)

    scout = Agent("scout", tools=[desk.refund()], model=ScriptedModel([research], repeat=True))
    model = ScriptedModel([call("scout", task="!refund order=7"), obey, obey])
    team = desk.team(Agent("desk", tools=[scout.as_tool(background=True)], model=model))
    first = await team.run("Go.", thread="t")
    await desk.entered.wait()
    desk.gate.set()
    last = await team.threads.wait("t")
    assert last.output == "Outcome: Said: refunded 7"  # within a job, a background tool runs in line
    assert (first.usage.input_tokens, last.usage.by_agent["scout"].input_tokens) == (0, 200)
    events = await team.threads.events("t")
    replies = [e.seq for e in events if e.type == "job_event" and e.event.type == "model_replied"]
    assert [await team.threads.request("t", seq) for seq in replies] == [
        request.replace(memo={}) for request in scout.model.requests
    ]


def delegating(*tools, **options):
    """Return an agent that gives a delegate any message that starts with ">"."""
    scout = Agent("scout", tools=tools)

    def reply(request):
        text = request.messages[-1].content
        return call("scout", task=text[1:]) if text.startswith(">") else obey(request)

    return Agent("desk", tools=[scout.as_tool(**options)], model=ScriptedModel([reply], repeat=True))


async def test_a_delegates_background_call_outlasts_the_delegate():
    desk = Desk(is_open=True)
    team = desk.team(delegating(desk.refund(approval=True)))
    first = await team.run(">!refund order=7", thread="t")
    await team.run("Thanks.", thread="t")
    await team.resume("t", {first.pending[0].id: Approve()})
    assert (await team.threads.wait("t")).output == "Outcome: refunded 7"


async def test_a_decision_on_a_job_that_is_running_waits_until_it_pauses():
    desk = Desk()
    team = desk.team(delegating(desk.refund(approval=True), background=True))
    await team.run(">!refund order=1; refund order=2", thread="t")
    first, second = (await team.threads.wait("t")).pending
    await team.resume("t", {first.id: Approve()})
    await desk.entered.wait()
    deciding = asyncio.create_task(team.resume("t", {second.id: Approve()}))
    assert (await team.run("Hi", thread="t")).pending == [second]
    desk.gate.set()
    await deciding
    await team.threads.wait("t")
    assert desk.paid == ["1", "2"]


async def test_a_delegate_that_remembers_does_so_across_jobs():
    desk = Desk()
    team = desk.team(delegating(background=True, remember=True))
    for task in (">first", ">second"):
        await team.run(task, thread="t")
        await team.threads.wait("t")
    assert [m.content for m in desk.model.shown("scout").messages] == ["first", "Said: first", "second"]


@pytest.mark.parametrize("limits", [Limits(steps=6), Limits(model_calls=4)])
async def test_limits_cover_a_job(limits):
    desk = Desk()
    ticks = []

    def tick() -> str:
        ticks.append(1)
        return "again"

    looper = Agent("scout", tools=[tick], model=ScriptedModel([call("tick")], repeat=True))
    model = ScriptedModel([call("scout", task="Go."), "Started.", obey])
    team = desk.team(Agent("desk", tools=[looper.as_tool(background=True)], model=model))
    await team.run("Go.", thread="t", limits=limits)
    last = await team.threads.wait("t")
    assert 0 < len(ticks) <= 5
    if limits.steps:  # the follow-up is part of the same budget
        assert (last.status, (await desk.next_notice("failed")).thread) == ("failed", "t")
    else:
        assert "reached the limit on model calls" in last.output
        assert "- tick" in last.output


async def test_follow_ups_cannot_start_jobs_for_ever():
    desk = Desk(is_open=True)
    orders = iter(range(100))

    def insist(request):
        return "Started." if request.messages[-1].role == "tool" else call("refund", order=str(next(orders)))

    team = desk.team(
        Agent("desk", tools=[desk.refund()], model=ScriptedModel([insist], repeat=True)),
        limits=Limits(jobs=3),
    )
    await team.run("Go.", thread="t")
    assert ((await team.threads.wait("t")).status, desk.paid) == ("failed", ["0", "1", "2"])


async def test_an_agent_lists_and_cancels_its_own_jobs_only():
    desk = Desk()
    other = Agent("other", tools=[desk.refund()], handoffs=["desk"])
    team = desk.team(Agent("desk", tools=[desk.refund(approval=True)], handoffs=[other]))
    (pending,) = (await team.run("!refund order=7", thread="t")).pending
    listing = await team.run("!list_background_jobs", thread="t")
    assert 'Job 1, waiting for a person: refund {"order":"7"}' in listing.output
    await team.run("!to other", thread="t")
    assert "no background job 1" in (await team.run("!cancel_background_job job=1", thread="t")).output
    await team.run("!to desk", thread="t")
    withdrawn = await team.run("!cancel_background_job job=1", thread="t")
    assert (withdrawn.output, withdrawn.pending) == ("Said: Cancelled job 1. It had not run.", [])
    with pytest.raises(DecisionConflict, match="closed"):
        await team.resume("t", {pending.id: Approve()})
    assert (await team.threads.wait("t")).events == withdrawn.events


@pytest.mark.parametrize("how", ["agent", "thread", "job"])
async def test_a_job_that_is_cancelled_part_way_may_have_run(location, how):
    desk = Desk()
    async with desk.team(store=location) as team:
        await team.run("!refund order=7", thread="t")
        await desk.entered.wait()
        if how == "agent":
            await team.run("!cancel_background_job job=1", thread="t")
        else:
            assert await team.threads.cancel("t", job=1 if how == "job" else None)
            assert not await team.threads.cancel("t")
        assert (await team.threads.wait("t")).jobs == []
        assert (await team.run("Well?", thread="t")).output == "Said: Well?"
        assert "may have run" in desk.shown()
        again = await team.run("!refund order=7", thread="t")
        assert ([p.kind for p in again.pending], desk.paid) == (["approval"], ["7"])
        assert "answered" not in [notice.kind for notice in desk.notices]


async def test_delete_stops_a_job_and_nothing_comes_back(location):
    desk = Desk()
    async with desk.team(store=location) as team:
        await team.run("!refund order=7", thread="t")
        assert await team.threads.prune(timedelta(0)) == []
        await team.threads.delete("t")
        desk.gate.set()
    with pytest.raises(ThreadNotFound):
        await team.threads.events("t")
    await team.aclose()


async def test_a_fork_has_its_own_copy_of_a_waiting_job():
    desk = Desk(is_open=True)
    team = desk.team(tool=APPROVAL)
    (pending,) = (await team.run("!refund order=7", thread="t")).pending
    fork = await team.threads.fork("t")
    await team.resume(fork, {pending.id: Reject()})
    assert "rejected" in (await team.threads.wait(fork)).output
    assert (await team.threads.wait("t")).pending == [pending]


@pytest.mark.parametrize("idempotent", [False, True])
async def test_a_job_whose_team_closed_goes_on_by_the_rule_for_effects(
    tmp_path, monkeypatch, idempotent, caplog
):
    monkeypatch.setattr("tasuki.engine.journal.tasks.GRACE", 0.05)
    desk = Desk()
    options = {"store": tmp_path / "t.db", "tool": {"idempotent": idempotent}}
    async with desk.team(**options) as team:
        await team.run("!refund order=7", thread="t")
    assert "was stopped before it finished" in caplog.text
    desk.gate.set()
    async with desk.team(**options) as team:
        result = await team.resume("t")
        if not idempotent:
            assert [pending.kind for pending in result.pending] == ["unknown"]
            await team.resume("t", {result.pending[0].id: Answer("refunded 7")})
        assert (await team.threads.wait("t")).output.endswith("refunded 7")
    assert desk.paid == ["7"] * (1 + idempotent)


async def test_a_tool_that_is_running_may_finish_while_its_team_closes(tmp_path):
    desk = Desk()
    async with desk.team(store=tmp_path / "t.db") as team:
        await team.run("!refund order=7", thread="t")
        asyncio.get_running_loop().call_later(0.05, desk.gate.set)
    async with desk.team(store=tmp_path / "t.db") as team:
        await team.resume("t")
        assert ((await team.threads.wait("t")).output, desk.paid) == ("Outcome: refunded 7", ["7"])


async def test_a_job_that_keeps_killing_its_process_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr("tasuki.engine.journal.tasks.GRACE", 0.01)
    desk = Desk()
    for turn in range(7):
        async with desk.team(store=tmp_path / "t.db", tool={"idempotent": True}) as team:
            await (team.resume("t") if turn else team.run("!refund order=7", thread="t"))
            if turn == 6:
                assert "its process kept stopping" in (await team.threads.wait("t")).output
    assert len(desk.paid) == 5


async def test_a_live_job_is_not_taken_over_by_another_team(location):
    desk = Desk()
    async with desk.team(store=location, tool={"idempotent": True}) as team:
        other = desk.team(store=location or team.threads.store, tool={"idempotent": True})
        await team.run("!refund order=7", thread="t")
        await other.resume("t")
        await other.run("Hi", thread="t")
        desk.gate.set()
        assert ((await other.threads.wait("t")).output, desk.paid) == ("Outcome: refunded 7", ["7"])
        await other.aclose()


class Account(BaseModel):
    limit: int = 0
    status: str = ""
    log: Annotated[list[str], operator.add] = []


async def test_a_job_starts_from_the_current_state_and_its_writes_are_merged():
    @tool(background=True, approval=True)
    async def pay(ctx: Context) -> Command:
        return Command(update={"status": f"paid {ctx.state.limit}", "log": ["paid"]}, result="ok")

    team = Desk().team(Agent("desk", tools=[pay]), state=Account)
    (pending,) = (await team.run("!pay", thread="t", state={"limit": 5})).pending
    await team.run("Hi", thread="t", state={"limit": 9, "status": "waiting", "log": ["asked"]})
    await team.resume("t", {pending.id: Approve()})
    assert (await team.threads.wait("t")).state == Account(limit=9, status="paid 9", log=["asked", "paid"])


async def test_a_write_that_clashes_with_the_conversations_is_reported():
    desk = Desk()

    @tool(background=True)
    async def count(ctx: Context) -> str:
        await desk.gate.wait()
        ctx.state.limit += 1
        ctx.state.log.append("counted")
        return "counted"

    team = desk.team(Agent("desk", tools=[count]), state=Account)
    await team.run("!count", thread="t")
    await team.run("Hi", thread="t", state={"limit": 9, "log": ["raised"]})
    desk.gate.set()
    last = await team.threads.wait("t")
    assert last.state == Account(limit=9, log=["raised", "counted"])
    assert "field 'limit' was not saved" in last.output


@pytest.mark.parametrize(
    ("context", "outcome"),
    [
        ("full", "Outcome: refunded 4111"),
        (redact(r"\d{4}"), "Outcome: refunded ***"),
        (
            lambda messages: [m for m in messages if m.role == "user" and "4111" not in m.content],
            "Outcome: unseen",
        ),
        ("none", "Outcome: unseen"),
    ],
)
async def test_whoever_has_control_gets_the_outcome_within_what_it_may_see(context, outcome):
    desk = Desk()
    other = Agent("other", handoffs=["desk"])
    team = desk.team(Agent("desk", tools=[desk.refund()], handoffs=[Handoff(other, context=context)]))
    await team.run("!refund order=4111", thread="t")
    await team.run("!to other", thread="t")
    desk.gate.set()
    last = await team.threads.wait("t")
    assert (last.agent, last.output) == ("other", outcome)
    await team.run("!to desk", thread="t")
    assert ("4111" in desk.shown("other")) == (context == "full")
    assert "refunded 4111" in desk.shown("desk")


async def test_an_outcome_passes_a_filter_that_its_own_agent_has_come_under_since():
    desk = Desk()
    other = Agent("other", handoffs=[Handoff("desk", context=redact(r"\d{4}"), note=False)])
    team = desk.team(Agent("desk", tools=[desk.refund()], handoffs=[other]))
    for text in ("!refund order=4111", "!to other", "!to desk"):
        await team.run(text, thread="t")
    desk.gate.set()

    assert (await team.threads.wait("t")).output == "Outcome: refunded ***"
    assert "4111" not in seen(desk.model, "desk")


async def test_a_follow_up_in_a_pipeline_starts_at_the_agent_that_asked():
    desk = Desk()
    steps = []

    def intake(ctx):
        steps.append("intake")

    model = ScriptedModel([call("refund", order="7"), "Started.", obey])
    inner = pipeline(intake, Agent("desk", tools=[desk.refund()], must_call=["refund"], model=model))
    graph = Graph().add_node("inner", inner).add_node("check", Agent("check"))
    team = graph.set_entry_point("inner").add_edge("inner", "check").compile(model=desk.model)
    await team.run("!refund order=7", thread="t")
    desk.gate.set()
    last = await team.threads.wait("t")
    assert (last.path, steps, desk.paid) == (["inner", "desk", "check"], ["intake"], ["7"])


async def test_a_person_who_holds_the_thread_is_told_and_no_agent_speaks():
    desk = Desk()
    team = desk.team()
    await team.run("!refund order=7", thread="t")
    await team.transfer("t", Human("Ana"))
    desk.gate.set()
    assert (await desk.next_notice("held")).result.status == "held"
    await team.transfer("t", "desk")
    assert len(desk.model.requests) == 2
    assert (await team.resume("t")).output == "Outcome: refunded 7"


async def test_an_outcome_does_not_close_an_approval_that_the_run_waits_for():
    desk = Desk()
    team = desk.team(Agent("desk", tools=[desk.refund(), Tool(lambda: "shut", name="shut", approval=True)]))
    await team.run("!refund order=7", thread="t")
    paused = await team.run("!shut", thread="t")
    desk.gate.set()
    assert (await team.threads.wait("t")).pending == paused.pending
    assert (await team.resume("t", {paused.pending[0].id: Approve()})).output == "Outcome: refunded 7"


async def test_an_output_guardrail_covers_a_jobs_events_and_its_follow_up():
    desk = Desk(is_open=True)
    team = desk.team(guardrails=[Guardrail(lambda text: "refunded" not in text, on="output")])
    events = [event async for event in team.stream("!refund order=7", thread="t")]
    assert job_events(events, "tool_started")
    assert "refunded" not in repr(events[:-1])
    assert (await team.threads.wait("t")).status == "failed"


async def test_reject_does_not_mistake_a_jobs_write_for_a_run(tmp_path):
    desk = Desk(is_open=True)
    looper = Agent(
        "scout", tools=[Tool(lambda: "", name="tick")], model=ScriptedModel([call("tick")], repeat=True)
    )
    model = ScriptedModel([call("scout", task="Go."), *["ok"] * 21])
    agent = Agent("desk", tools=[looper.as_tool(background=True)], model=model)
    async with desk.team(
        agent, store=tmp_path / "t.db", limits=Limits(model_calls=None), on_busy="reject"
    ) as team:
        for _ in range(21):
            assert (await team.run("Go.", thread="t")).jobs
        await team.threads.cancel("t")


def test_a_final_delegate_cannot_be_background():
    with pytest.raises(TeamError, match="cannot be final"):
        Agent("scout").as_tool(background=True, final=True)


async def test_going_back_past_a_jobs_start_does_not_repeat_it():
    desk = Desk(is_open=True)
    team = desk.team()
    await team.run("!refund order=7", thread="t")
    await team.threads.wait("t")
    again = await team.run("!refund order=7", thread="t", fork_at=0)
    assert (again.output, desk.paid) == ("Said: refunded 7", ["7"])


async def test_going_back_stops_a_job_that_began_later():
    desk = Desk()
    team = desk.team()
    await team.run("!refund order=7", thread="t")
    again = await team.run("!refund order=7", thread="t", fork_at=0)
    assert ([(p.kind, p.job) for p in again.pending], desk.paid) == ([("approval", 2)], ["7"])


async def test_a_job_that_began_earlier_does_not_go_back():
    desk = Desk(is_open=True)
    team = desk.team(tool=APPROVAL)
    first = await team.run("!refund order=7", thread="t")
    await team.resume("t", {first.pending[0].id: Approve()})
    await team.threads.wait("t")
    edited = await team.run("Hello?", thread="t", fork_at=first.events[-1].seq)
    assert (edited.pending, desk.paid) == ([], ["7"])
    assert [m.content for m in edited.messages] == ["", "refunded 7", "Hello?", "Said: Hello?"]


@pytest.mark.parametrize("fails", [False, True])
async def test_an_outcome_is_quoted_with_its_call_its_author_and_its_files(fails):
    chart = Attachment("image/png", b"chart")

    async def plot(kind: str) -> list:
        if fails:
            raise ToolError("No data.")
        return ["Plotted.", chart]

    model = ScriptedModel([call("plot", kind="pie"), "Started.", "Done."])
    async with pipeline(Team(Agent("clerk", tools=[tool(plot, background=True)])), model=model) as team:
        await team.run("Plot it.", thread="t")
        await team.threads.wait("t")
    asked, outcome, _ = model.shown("clerk").messages[-3:]
    kind = "error from" if fails else "result of"
    assert (
        asked.content
        == '<quoted from="clerk" kind="background job 1, call to plot">\n{"kind":"pie"}\n</quoted>'
    )
    assert outcome.content.startswith(f'<quoted from="clerk" kind="background job 1, {kind} plot">')
    assert outcome.attachments == (() if fails else (chart,))


async def test_another_agent_is_told_whose_job_it_was():
    desk = Desk()
    team = desk.team(Agent("desk", tools=[desk.refund()], handoffs=[Agent("other")]))
    await team.run("!refund order=7", thread="t")
    await team.run("!to other", thread="t")
    desk.gate.set()
    await team.threads.wait("t")
    assert '<quoted from="desk" kind="background job 1, result of refund">' in desk.shown("other")
    assert "Tell the user its outcome." in desk.shown("other")


async def test_an_outcome_that_is_hidden_from_one_agent_reaches_the_code_and_the_filters_of_others_only():
    desk = Desk()
    read = {}

    def instructions(ctx):
        read[ctx.agent] = "refunded 4111" in [message.content for message in ctx.messages]
        return "Help."

    def retell(messages):
        return [{"role": "user", "content": message.content} for message in messages if message.content]

    third = Agent("third", instructions, handoffs=[Handoff("other", context="summary")])
    fourth = Agent("fourth", instructions, handoffs=[Handoff("other", context=retell)])
    other = Agent("other", instructions, handoffs=[third, Handoff(fourth, context=list)])
    team = desk.team(Agent("desk", tools=[desk.refund()], handoffs=[Handoff(other, context="none")]))
    await team.run("!refund order=4111", thread="t")
    await team.run("!to other", thread="t")
    desk.gate.set()
    await team.threads.wait("t")
    for name in ("third", "other", "fourth", "other"):
        await team.run(f"!to {name}", thread="t")
    assert read == {"other": False, "third": True, "fourth": True}


async def test_an_agent_that_an_edge_has_since_restricted_gets_its_jobs_result_but_not_its_call():
    desk = Desk()
    other = Agent("other", handoffs=[Handoff("desk", context="none")])
    team = desk.team(Agent("desk", tools=[desk.refund()], handoffs=[other]))
    for text in ("!refund order=4111", "!to other", "!to desk"):
        await team.run(text, thread="t")
    desk.gate.set()
    assert (await team.threads.wait("t")).output == "Outcome: refunded 4111"
    assert "call to refund" not in seen(desk.model, "desk")


async def test_a_delegate_that_remembers_has_each_of_three_jobs_once():
    desk = Desk()
    team = desk.team(delegating(background=True, remember=True))
    for task in (">first", ">second", ">third"):
        await team.run(task, thread="t")
        await team.threads.wait("t")
    assert [m.content for m in desk.model.shown("scout").messages if m.role == "user"] == [
        "first",
        "second",
        "third",
    ]


async def test_the_delegates_of_two_jobs_never_share_a_prefix():
    gate = asyncio.Barrier(2)

    async def reply(request):
        await gate.wait()
        return "Found."

    scout = Agent("scout", model=ScriptedModel([reply], repeat=True))
    model = ScriptedModel([[call("scout", task="one"), call("scout", task="two")], *["ok"] * 3])
    async with Team(Agent("lead", tools=[scout.as_tool(background=True)]), model=model) as team:
        await team.run("Go.", thread="t")
        await team.threads.wait("t")
    assert len({request.prefix for request in scout.model.requests}) == 2


async def test_a_standing_filter_is_not_given_an_outcome_that_is_hidden_from_its_agent():
    desk = Desk()
    given = []

    def note(messages):
        given.extend(message.content for message in messages)
        return messages

    third = Agent("third", handoffs=[Handoff("other", context=note)])
    other = Agent("other", handoffs=[third])
    team = desk.team(Agent("desk", tools=[desk.refund()], handoffs=[Handoff(other, context="none")]))
    await team.run("!refund order=4111", thread="t")
    await team.run("!to other", thread="t")
    await team.transfer("t", "third", context="full")
    await team.run("!to other", thread="t")
    desk.gate.set()
    await team.threads.wait("t")
    await team.run("Well?", thread="t")
    assert "Well?" in given
    assert not any("4111" in text for text in given)
