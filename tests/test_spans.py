import asyncio
import io
from contextlib import suppress
from unittest.mock import patch

import msgspec
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tasuki import (
    END,
    Agent,
    Approve,
    Context,
    Graph,
    Handoff,
    Model,
    ModelError,
    Reject,
    Team,
    Threads,
    Usage,
    redact,
    tool,
)
from tasuki.cli.transcript import Transcript
from tasuki.completion import Reply
from tasuki.spans import spans_of
from tasuki.studio.search import Query, Search
from tasuki.studio.traces import read_trace
from tasuki.testing import ScriptedModel, call, transfer
from tasuki.tracing.span_rows import span_row, summary


def outline(spans):
    return [f"{'  ' * depth}{span.kind} {span.name}" for top in spans for depth, span in top.walk()]


def paid(text):
    return Reply(text, usage=Usage(1, 10, 5, cost=0.5))


def fan_out():
    """A function, then an agent with a delegate beside a whole team, then their join."""
    graph = Graph()
    graph.add_node("split", lambda ctx: "go")
    graph.add_node("left", Agent("left", tools=[Agent("helper").as_tool()]))
    graph.add_node("right", Team(Agent("inner")))
    graph.add_node("join", Agent("join"))
    graph.set_entry_point("split")
    for edge in (("split", "left"), ("split", "right"), ("left", "join"), ("right", "join"), ("join", END)):
        graph.add_edge(*edge)
    script = {"left": [call("helper", task="help"), paid("L")], "helper": [paid("H")]}
    return graph.compile(model=ScriptedModel(script | {"inner": [paid("R")], "join": [paid("J")]}))


async def test_frames_nest_and_usage_adds_up():
    result = await fan_out().run("hello")
    [run] = spans_of(result.events)
    assert outline([run]) == [
        "run run",
        "  agent split",
        "    tool split",
        "  fan_out fan-out",
        "    agent left",
        "      model scripted",
        "      tool helper",
        "        agent helper",
        "          model scripted",
        "      model scripted",
        "    agent right",
        "      agent inner",
        "        model scripted",
        "  agent join",
        "    model scripted",
    ]
    assert (run.usage.requests, run.usage.cost, run.output) == (5, 2.0, "J")


async def test_a_journal_cut_anywhere_gives_children_within_their_parents():
    events = (await fan_out().run("hello")).events
    for cut in range(1, len(events)):
        [run] = spans_of(events[:cut])
        assert run.status == "running"
        for _, span in run.walk():
            assert all(span.start <= child.start <= child.end <= span.end for child in span.children)


async def test_a_pause_that_a_later_message_drops_adds_no_time():
    delegate = Agent("helper").as_tool(approval=True)
    team = Team(Agent("lead", tools=[delegate]), model=ScriptedModel([call("helper", task="x"), "Fine."]))
    paused = await team.run("first", thread="t")
    await team.run("never mind", thread="t")
    events = await team.threads.events("t")
    first, _ = spans_of(later(events, len(paused.events) + 1, 3600))
    assert [span.status for span in first.children[0].children] == ["ok", "dropped", "blocked", "not_run"]
    assert first.end == paused.events[-1].time


def later(events, start, seconds):
    """The events, as if those from number `start` on had come that much later."""
    return [msgspec.structs.replace(e, time=e.time + seconds) if e.seq >= start else e for e in events]


def rows(spans):
    return [span_row(span) for top in spans for _, span in top.walk()]


def words(spans):
    return [" | ".join(filter(None, (row.name, row.status, row.detail))) for row in rows(spans)]


def shown(events):
    out = io.StringIO()
    transcript = Transcript(out)
    for event in events:
        transcript.show(event)
    return out.getvalue().splitlines()


@tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded."


async def test_a_fork_made_anywhere_and_resumed_later_does_not_count_the_time_between():
    team = fan_out()
    events = (await team.run("hello", thread="t")).events
    answers = ScriptedModel(["Again."], repeat=True)
    for cut in range(1, len(events) - 1):
        fork = await team.threads.fork("t", cut)
        await team.override(model=answers).resume(fork)
        forked = later(await team.threads.events(fork), cut + 1, 86400)
        for _, span in spans_of(forked)[0].walk():
            assert -1e-6 < span.seconds < 3600, (cut, span.kind, span.name)
        with patch.object(Threads, "events", return_value=forked):
            trace = await read_trace(team.threads, fork, [])
        assert max(row.width for row in trace.rows) == 1


async def test_a_run_that_was_cut_and_then_closed_by_a_message_gains_no_time():
    team = fan_out()
    events = (await team.run("hello", thread="t")).events
    for cut in range(1, len(events) - 1):
        fork = await team.threads.fork("t", cut)
        await team.override(model=ScriptedModel(["Again."], repeat=True)).run("next", thread=fork)
        first, _ = spans_of(later(await team.threads.events(fork), cut + 1, 86400))
        assert (first.status, first.seconds < 3600) == ("crashed", True), cut
        assert "running" not in [row.status for row in rows([first])]


async def test_a_wait_for_a_person_counts_and_shows_what_they_really_approved():
    calls = [call("refund", order="A1"), call("refund", order="C3")]
    team = Team(Agent("a", tools=[refund]), model=ScriptedModel([calls, "Done."]))
    paused = await team.run("Refund.", thread="t")
    first, second = paused.pending
    await team.resume("t", {first.id: Approve({"order": "B2"}, by="ann"), second.id: Reject("Too old.")})
    spans = spans_of(later(await team.threads.events("t"), len(paused.events) + 1, 60))
    assert words(spans)[3:6] == [
        'approval | approved with edits by ann | refund {"order":"B2"} · '
        'The agent had asked for refund(order="A1").',
        'approval | rejected | refund {"order":"C3"} · Too old.',
        'refund(order="B2") | Refunded.',
    ]
    assert spans[0].seconds >= 60
    query = Query(words=["b2"], status=None, agent="", own_only=False, order="newest", members=[])
    assert [row.id for row in await Search().find(team.threads, query)] == ["t"]


async def test_failed_calls_and_retries_are_counted_timed_and_explained_without_the_key():
    key = "sk-a-secret-key"
    overloaded = {"error": {"message": f"Overloaded for {key}."}}

    async def respond(request):
        return web.json_response(overloaded, status=500, headers={"retry-after": "0.05"})

    app = web.Application()
    app.router.add_post("/{path:.*}", respond)
    async with TestServer(app) as server:
        url = str(server.make_url("/v1"))
        spare = Model("openai-chat:spare", base_url=url, api_key=key, retries=0)
        model = Model("openai-chat:main", base_url=url, api_key=key, retries=1, fallback=spare)
        async with Team(Agent("a"), model=model) as team:
            live = []
            with pytest.raises(ModelError):
                await team.run("Hi.", thread="t", on_event=live.append)
            events = await team.threads.events("t")
            assert key not in await team.threads.export("t")
    spans = spans_of(events)
    failed, retry, fallback = rows(spans)[2:]
    assert (failed.name, failed.failed) == ("openai-chat:spare", True)
    assert all(part in failed.detail for part in ("ModelError", "500", "Overloaded"))
    assert (retry.name, retry.time) == ("retry on openai-chat:main", "50 ms")
    assert fallback.name == "retry on openai-chat:spare"
    assert summary(spans) == ["1 model call", "1 failed", "2 retries"]
    assert shown(live)[0].startswith("↻ a starts its reply again in 50 ms, on openai-chat:main: ")
    assert shown(events) == shown(live)


async def test_a_stopped_tool_reads_as_stopped_until_a_message_closes_it():
    async def export(ctx: Context) -> str:
        """Export."""
        ctx.emit({"progress": 1, "total": 4, "message": "Orders"})
        ctx.emit("half way")
        started.set()
        await asyncio.Event().wait()

    started = asyncio.Event()
    live = []
    team = Team(Agent("a", tools=[export]), model=ScriptedModel([call("export"), "Fine."]))
    run = asyncio.create_task(team.run("Export.", thread="t", on_event=live.append))
    await started.wait()
    run.cancel()
    await asyncio.wait([run])
    events = await team.threads.events("t")
    assert words(spans_of(events))[-1] == "export() | stopped, may have run"
    assert words(spans_of(events[:-1]))[-1] == "export() | running"
    assert words(spans_of(events[:-1], crashed=True))[-1] == "export() | stopped, may have run"
    await team.run("Never mind.", thread="t", on_event=live.append)
    assert shown(live) == [
        "a • export()",
        "  … export: Orders (1/4)",
        "  … export: half way",
        "  ✗ export: stopped, may have run",
        "! The last run's unfinished work was closed: a new message came first.",
        "  ✗ export: This call was interrupted, and may have run.",
        "a: Fine.",
    ]


async def notes_of(team, *messages):
    live = []
    for message in messages:
        with suppress(ModelError):
            await team.run(message, thread="t", on_event=live.append)
    spans = spans_of(await team.threads.events("t"))
    traced = [span.output for top in spans for _, span in top.walk() if span.kind == "note"]
    assert [line[2:] for line in shown(live) if line[:2] in ("· ", "! ")] == traced
    return traced


async def test_a_filter_and_a_lost_write_are_noted_in_the_trace_and_the_terminal():
    def choose(ctx: Context, colour: str) -> None:
        """Choose."""
        ctx.state["colour"] = colour

    painter = Agent("painter", tools=[choose])
    choices = [call("choose", colour="red"), call("choose", colour="blue")]
    model = ScriptedModel([transfer("painter"), "Which?", choices, "Red."])
    team = Team(Agent("a", handoffs=[Handoff(painter, context=redact(r"\d+"))]), model=model)
    filtered, lost = await notes_of(team, "Paint.", "Room 12.")
    assert filtered == "The context filter of painter was applied to the new messages."
    assert lost.startswith("A write to the state was not saved. ")
    assert "'colour'" in lost


async def test_refused_input_and_its_undoing_are_noted():
    refusal = ModelError("Bad request.", status=400)
    team = Team(Agent("a"), model=ScriptedModel([refusal], repeat=True))
    assert await notes_of(team, "First.", "Second.") == [
        "The provider refused the request, so a tries without the content of 1 earlier message.",
        "Leaving messages out did not help, so a has them back.",
    ]
