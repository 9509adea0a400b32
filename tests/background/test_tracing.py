"""Jobs, steering and deadlines in traces, OpenTelemetry, replays and evaluations."""

import asyncio

from background.desk import Desk
from opentelemetry import trace
from test_telemetry import Traces

from tasuki import Agent, Approve, Case, Deadline, Human, Usage, evaluate
from tasuki.evals import case_from_thread, replay
from tasuki.messages import HostedCall
from tasuki.spans import spans_of
from tasuki.studio.traces import read_trace
from tasuki.testing import Reply, ScriptedModel, call
from tasuki.tracing.hidden_messages import left_out
from tasuki.tracing.span_rows import span_row


def outline(span):
    row = span_row(span)
    label = f"{row.name} [{row.status}]" if row.status else row.name
    return {label: [outline(child) for child in span.children]} if span.children else label


def researching(desk, **options):
    found = Reply("Found it.", usage=Usage(1, 10, 5))
    scout = Agent("scout", model=ScriptedModel([found], repeat=True))
    return desk.team(
        Agent("desk", tools=[scout.as_tool("research", background=True, approval=True)]), **options
    )


async def approve_research(team):
    first = await team.run("!research task=cats", thread="t")
    await team.run("Thanks.", thread="t")
    await team.resume("t", {first.pending[0].id: Approve(by="dana")})
    await team.threads.wait("t")


async def test_a_job_is_a_span_beside_the_runs_with_its_own_calls_and_usage():
    team = researching(Desk())
    await approve_research(team)
    events = await team.threads.events("t")
    first, job, second, follow_up = spans_of(events)
    assert outline(job) == {
        'job 1 research(task="cats")': [
            "approval [approved by dana]",
            {'research(task="cats")': [{"scout": ["scripted"]}]},
        ]
    }
    assert (job.usage.total_tokens, follow_up.job) == (15, 1)
    assert first.end <= second.start <= job.end
    *_, (_, model_call) = job.walk()
    assert (await team.threads.request("t", model_call.seq)).agent == "scout"
    assert "!research task=cats" in [message.content for message in left_out(events, model_call.seq)]
    rows = (await read_trace(team.threads, "t", [])).rows
    assert len({row.id for row in rows}) == len(rows)
    for length in range(len(events)):
        assert all(span.end >= span.start for top in spans_of(events[:length]) for _, span in top.walk())


async def test_a_trace_says_what_a_deadline_or_a_cancel_did():
    desk = Desk()
    team = desk.team(tool={"approval": True, "deadline": Deadline(0.01)})
    await team.run("!refund order=A", thread="t")
    await asyncio.wait_for(desk.next_notice("answered"), 30)
    job = spans_of(await team.threads.events("t"))[1]
    assert (job.status, outline(job.children[0])) == ("rejected", "approval [rejected by its deadline]")

    team = desk.team(tool={"approval": True})
    await team.run("!refund order=A", thread="t")
    await team.threads.cancel("t")
    assert spans_of(await team.threads.events("t"))[1].status == "cancelled"

    team = desk.team(Agent("desk", handoffs=[Human("ops", deadline=Deadline(0.01))]))
    await team.run("!to ops", thread="t")
    async with asyncio.timeout(30):
        while len(spans := spans_of(await team.threads.events("t"))) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    assert spans[1].output == "The person's time ran out, so the thread went back to desk."


async def test_a_job_is_exported_under_the_run_that_made_it_and_leaves_the_callers_span_alone():
    traces = Traces()
    team = researching(Desk(), observers=traces.observers())
    first = await team.run("!research task=cats", thread="t", on_event=lambda _: None)
    with traces.tracer.start_as_current_span("approving") as approving:
        await team.resume("t", {first.pending[0].id: Approve()})
        assert trace.get_current_span() is approving
    await team.threads.wait("t")
    assert traces.tree()[0] == {
        "invoke_workflow": [
            {"invoke_agent desk": ["chat scripted", "chat scripted"]},
            "run_job research",
            {"run_job research": [{"execute_tool research": [{"invoke_agent scout": ["chat scripted"]}]}]},
        ]
    }
    waited, worked = traces.named("run_job research")
    assert [span.attributes["tasuki.status"] for span in (waited, worked)] == ["paused", "done"]
    assert [link.context for link in worked.links] == [approving.get_span_context()]
    run, follow_up = traces.named("invoke_workflow")
    assert [event.name for event in run.events] == ["tasuki.job_started"]
    assert follow_up.attributes["tasuki.job"] == worked.attributes["tasuki.job"] == 1


async def test_a_hosted_call_is_exported_under_its_model_call():
    traces = Traces()
    search = HostedCall("web_search", '{"query": "PRIVATE"}', "PRIVATE")
    await traces.team(Agent("desk"), [Reply("Sunny.", hosted_calls=[search])]).run("Weather?")
    [span] = traces.named("execute_tool web_search")
    assert span.parent.span_id == traces.named("chat scripted")[0].context.span_id
    assert span.attributes["gen_ai.tool.type"] == "extension"
    assert "PRIVATE" not in span.to_json()


async def test_a_thread_with_jobs_replays_without_effects_or_notices():
    desk = Desk(is_open=True)
    team = desk.team(tool={"approval": True, "deadline": Deadline(600)})
    first = await team.run("!refund order=A", thread="t")
    await team.run("Thanks.", thread="t")
    await team.resume("t", {first.pending[0].id: Approve()})
    await team.threads.wait("t")
    await team.run("Bye.", thread="t")
    desk.notices.clear()
    [same] = await replay(team, compare_text=True)
    assert (same.turns, same.divergence) == (3, None)
    other = ScriptedModel([call("refund", order="B"), "Done."], repeat=True)
    [changed] = await replay(team.override(model=other))
    assert changed.divergence.recorded == 'desk calls refund {"order":"A"}'
    assert (await case_from_thread(team.threads, "t")).message == "Bye."
    assert (desk.paid, desk.notices) == (["A"], [])


async def test_a_background_delegate_replays_as_the_same_step():
    team = researching(Desk())
    await approve_research(team)
    [done] = await replay(team)
    assert done.divergence is None


async def test_with_real_tools_a_case_is_graded_after_its_jobs():
    desk = Desk(is_open=True)
    cases = [Case("!refund order=A", tools=["refund"], output="Outcome: refunded A")]
    report = await evaluate(desk.team(), cases, real_tools=True)
    assert [outcome.passed for outcome in report.outcomes] == [True]
    assert desk.notices == []
