"""Stored threads as cases, and replayed against a changed team."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tasuki import (
    Agent,
    Approve,
    Attachment,
    Command,
    Context,
    Handoff,
    Middleware,
    Reject,
    Team,
    ThreadNotFound,
    ToolError,
    ToolUse,
    evaluate,
    pipeline,
    tool,
)
from tasuki.evals import append_case, case_from_thread, replay
from tasuki.testing import ScriptedModel, call, transfer

effects = []


@pytest.fixture(autouse=True)
def no_effects_yet():
    effects.clear()


def look_up(order: str, ctx: Context) -> dict:
    """Look up an order."""
    effects.append(order)
    if order == "missing":
        raise ToolError("No such order.")
    ctx.state["seen"] = {"orders": [*ctx.state.get("seen", {}).get("orders", []), order]}
    return {"payment": f"P-{order}"}


@tool(approval=True)
def refund(payment: str) -> Command:
    """Refund a payment."""
    effects.append(payment)
    return Command(goto="survey", result="Refunded.")


def request_of(request):
    return [m for m in request.messages if m.role == "user" and not m.content.startswith("<")][-1].content


def bill(request):
    """Look up the order that the message names, and refund it if the message says so."""
    last, words = request.messages[-1], request_of(request).split()
    if last.role != "tool":
        return call("look_up", order=words[-1])
    if last.name == "look_up" and not last.error and words[0] == "refund":
        return call("refund", **json.loads(last.content))
    return f"{last.content} ({request.instructions})"


def shop(store=None, billing=bill, **options):
    desk = Agent(
        "billing", lambda ctx: f"State: {json.dumps(ctx.state, sort_keys=True)}", tools=[look_up, refund]
    )
    script = {"triage": [transfer("billing")], "billing": [billing], "survey": ["How did we do?"]}
    model = ScriptedModel(script, repeat=True)
    edge = Handoff(desk, on_handoff=lambda ctx: ctx.state.update(desk="billing"))
    return Team(Agent("triage", handoffs=[edge]), Agent("survey"), model=model, store=store, **options)


async def record(team):
    await team.run("find A1", thread="t", state={"tier": "gold"})
    await team.run("find missing", thread="t", state={"tier": "silver"})
    for decision in (Reject("Too large."), Approve()):
        paused = await team.run("refund A2", thread="t")
        await team.resume("t", {paused.pending[0].id: decision})
    effects.clear()


async def test_an_unchanged_team_replays_word_for_word_with_no_effect(tmp_path):
    async with shop(tmp_path / "t.db") as team:
        await record(team)
        before = await team.threads.export("t")
        [done] = await replay(team, compare_text=True)
        assert (done.thread, done.turns, done.divergence, effects) == ("t", 4, None, [])
        assert [await team.threads.export(info.id) for info in await team.threads.list()] == [before]


async def test_middleware_is_not_applied_twice():
    class Loud(Middleware):
        async def wrap_tool_call(self, ctx, use, call_next):
            return f"{await call_next(ToolUse(use.tool, {'order': 'B7'}))}!"

    team = shop(middleware=[Loud()])
    assert "P-B7'}!" in (await team.run("find A1", thread="t")).output
    assert (await replay(team, compare_text=True))[0].divergence is None


async def test_the_first_other_step_is_shown():
    old = shop()
    await record(old)

    def careless(request):
        return call("refund", payment="P-1") if "refund" in request_of(request) else bill(request)

    [done] = await replay(shop(billing=careless), threads=old.threads)
    found = done.divergence
    assert (found.turn, found.message, effects) == (3, "refund A2", [])
    assert found.recorded == 'billing calls look_up {"order":"A2"}'
    assert found.replayed == 'billing calls refund {"payment":"P-1"}'
    assert (await old.threads.events("t"))[found.seq - 1].message.tool_calls[0].name == "look_up"

    [done] = await replay(shop(sticky=False), "t", threads=old.threads)
    assert (done.divergence.turn, done.divergence.replayed) == (2, "triage hands off to billing")


async def test_other_words_diverge_only_if_asked():
    old = Team(Agent("a"), model=ScriptedModel(["Hello."]))
    await old.run("hi", thread="t")
    new = old.override(model=ScriptedModel(["Good day."], repeat=True))
    [loose], [strict] = await replay(new), await replay(new, compare_text=True)
    assert (loose.divergence, loose.reworded, strict.divergence.replayed) == (None, 1, "a answers: Good day.")


async def test_a_failure_diverges_but_a_recording_that_stops_short_does_not():
    old = shop()
    await old.run("refund A1", thread="paused")
    assert (await replay(old))[0].divergence is None
    [done] = await replay(shop(billing=""), threads=old.threads)
    assert done.divergence.replayed.startswith("the run fails with")
    with pytest.raises(ThreadNotFound):
        await replay(old, ["paused", "typo"])


async def test_calls_at_once_and_in_delegates_may_finish_in_any_order():
    async def wait(seconds: float) -> str:
        """Wait."""
        await asyncio.sleep(seconds)
        return "Waited."

    def team(order, slow):
        workers = [Agent(name, tools=[wait]).as_tool() for name in ("x", "y")]
        script = {
            "lead": [[call(name, task="Go.") for name in order], "Done."],
            "x": [call("wait", seconds=slow), call("wait", seconds=0), "x"],
            "y": [call("wait", seconds=0), "y"],
        }
        return Team(Agent("lead", tools=workers), model=ScriptedModel(script))

    old = team("xy", 0.02)
    await old.run("Go.", thread="t")
    assert (await replay(team("yx", 0.02), threads=old.threads))[0].divergence is None
    assert "x calls wait" in (await replay(team("xy", 9), threads=old.threads))[0].divergence.replayed


async def test_a_graph_s_functions_give_their_recorded_results():
    def fetch(ctx: Context) -> dict:
        effects.append(ctx.input)
        return {"rows": 3}

    model = ScriptedModel([lambda request: "".join(m.content for m in request.messages)], repeat=True)
    team = pipeline(fetch, Agent("writer"), model=model)
    await team.run("Report.", thread="t")
    [done] = await replay(team, compare_text=True)
    assert (done.divergence, effects) == (None, ["Report."])


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.yaml"])
async def test_a_saved_turn_starts_where_the_real_one_did(tmp_path, name):
    team = shop()
    await record(team)
    follow_up = {
        "path": ["billing"],
        "output": '{"desk": "billing", "seen": {"orders": ["A1"]}, "tier": "silver"}',
    }
    append_case(tmp_path / name, await case_from_thread(team.threads, "t", 2, **follow_up))
    append_case(tmp_path / name, await case_from_thread(team.threads, "t"))
    report = await evaluate(shop(), tmp_path / name)
    assert (report.accuracy, report.outcomes[1].case.agent, effects) == (1, "survey", [])


async def test_a_saved_turn_keeps_its_attachments():
    model = ScriptedModel([lambda request: f"{len(request.messages[-1].attachments)} file"], repeat=True)
    team = Team(Agent("a"), model=model)
    await team.run(["What is this?", Attachment("image/png", data=b"png")], thread="t")
    assert (await evaluate(team, [await case_from_thread(team.threads, "t", output="1 file")])).accuracy == 1


def test_the_command_takes_ids_exports_and_stores(tmp_path):
    with shop(tmp_path / "t.db") as team:
        asyncio.run(record(team))
        (tmp_path / "export.jsonl").write_text(asyncio.run(team.threads.export("t")))
    (tmp_path / "teams.py").write_text(
        f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
        "from test_replay import shop\nsame, changed = shop(), shop(sticky=False)"
    )

    def command(*arguments):
        command = [sys.executable, "-m", "tasuki", "replay", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    same = command("teams.py:same", "t.db", "export.jsonl")
    assert (same.returncode, same.stdout) == (0, "0 of 2 threads diverged.\n")
    changed = command("teams.py:changed", "t", "--store", "t.db")
    assert changed.returncode == 1
    assert "t diverges in turn 2 of 4" in changed.stdout
    assert "replayed  triage hands off to billing" in changed.stdout
