"""Every example runs as its scenario says, and comes to the same end wherever its journal is cut."""

import importlib
import json
from collections import Counter
from functools import wraps

import pytest
from examples.scenarios import BY_A_PERSON, EXAMPLES, SCENARIOS, example_files, load
from helpers import approve_all, assert_every_call_has_one_result, of_type, seen

from tasuki import Answer, Approve, Tool
from tasuki.checks import check
from tasuki.testing import ScriptedModel, StrictProvider, call

every_example = pytest.mark.parametrize("name", SCENARIOS)


@pytest.fixture(autouse=True)
def ledger(monkeypatch, tmp_path):
    """Make the examples importable, and give the bank a ledger of its own."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(importlib.import_module("support"), "LEDGER", tmp_path / "bank.db")
    return tmp_path / "bank.db"


@pytest.fixture(autouse=True)
def router(request):
    if "support.py" in request.node.name:
        request.getfixturevalue("router_runs")


async def play(name, script=None, store=":memory:"):
    team, message = load(name)
    with ScriptedModel(script or SCENARIOS[name].script) as model:
        team = team.override(model=model, store=store)
        result = await approve_all(team, await team.run(message, thread="whole"))
    return team, model, result


def test_every_example_has_a_scenario_and_is_listed():
    assert example_files().keys() == SCENARIOS.keys()
    readme = (EXAMPLES / "README.md").read_text("utf-8")
    assert [name for name in SCENARIOS if name not in readme] == []


@every_example
def test_it_names_no_model_and_passes_the_checks(name):
    team, _ = load(name)
    assert team.needs_model
    assert check(team) == []


@every_example
async def test_it_runs(name):
    expected = SCENARIOS[name]
    _, _, result = await play(name)

    assert (result.status, result.path) == (expected.status, expected.path)
    assert (result.output if result.status == "done" else None) == expected.output
    assert (result.to_json()["state"] or None) == expected.state
    finished = of_type(result.events, "tool_finished")
    assert [event for event in finished if event.outcome != "ok"] == []
    assert {e.tool: e.content for e in finished if e.tool in expected.results} == expected.results
    assert_every_call_has_one_result(result.events)


@every_example
@pytest.mark.parametrize("api", ["openai", "openai-chat", "anthropic", "google"])
async def test_its_requests_are_valid_for_every_api(name, api):
    team, message = load(name)
    with StrictProvider(SCENARIOS[name].script) as provider:
        async with team.override(model=provider.model(api), store=":memory:") as team:
            result = await approve_all(team, await team.run(message))
    assert (result.status, result.path) == (SCENARIOS[name].status, SCENARIOS[name].path)


def count_runs(team, monkeypatch):
    """Count real calls of the team's tools and function nodes, without trusting the journal."""
    runs = Counter()

    def counted(name, function):
        @wraps(function)
        def spy(*args, **kwargs):
            runs[name] += 1
            return function(*args, **kwargs)

        return spy

    tools = {tool for member in team.members for tool in team.tools_of(member) if isinstance(tool, Tool)}
    nodes = {node for node in team.members.values() if getattr(node, "function", None)}
    for step in tools | nodes:
        monkeypatch.setitem(vars(step), "function", counted(step.name, step.function))
    return runs


def rest_of(script, events):
    replied = Counter(event.agent for event in of_type(events, "model_replied"))
    return {agent: steps[replied[agent] :] for agent, steps in script.items()}


def words(messages):
    """What was said, but for the remark on an outcome that a person supplied."""
    return tuple((m.role, m.agent, m.content.replace(BY_A_PERSON, "")) for m in messages)


def ending(result):
    fields = {key: value for key, value in result.to_json().items() if key != "thread"}
    return fields, words(result.messages)


def views(model):
    return {(r.agent, *r.tools, words(r.messages)) for r in model.requests}


def plain_outcomes(events):
    """Results by call id. An answer cannot stand in for a call that also wrote state or jumped."""
    plain = [event for event in of_type(events, "tool_finished") if not (event.changes or event.move)]
    return {event.call_id: json.loads(event.content) if event.is_json else event.content for event in plain}


def decide(result, outcomes):
    """Supply each unknown outcome that is in `outcomes`, and approve everything else."""
    calls = {event.id: event.call_id for event in of_type(result.events, "asked")}
    known = {p.id for p in result.pending if p.kind == "unknown" and calls[p.id] in outcomes}
    return {p.id: Answer(outcomes[calls[p.id]]) if p.id in known else Approve() for p in result.pending}


@every_example
@pytest.mark.parametrize("unknown", ["answered", "run again"])
async def test_it_resumes_from_every_event(name, unknown, ledger, tmp_path, monkeypatch):
    runs, store = count_runs(load(name)[0], monkeypatch), tmp_path / "threads.db"
    team, whole_model, whole = await play(name, store=store)
    whole_runs = runs.copy()
    outcomes = plain_outcomes(whole.events) if unknown == "answered" else {}

    async with team:
        for at in range(1, len(whole.events) + 1):
            kept = whole.events[:at]
            settled = Counter(event.tool for event in of_type(kept, "tool_finished"))
            runs.clear()
            ledger.unlink(missing_ok=True)
            with ScriptedModel(rest_of(SCENARIOS[name].script, kept)) as model:
                restarted = team.override(model=model)
                result = await restarted.resume(await team.threads.fork("whole", at))
                while result.status == "paused":
                    decisions = decide(result, outcomes)
                    settled.update(p.tool for p in result.pending if isinstance(decisions[p.id], Answer))
                    result = await restarted.resume(result.thread, decisions)

            where = f"cut after event {at}: {kept[-1]}"
            assert ending(result) == ending(whole), where
            assert runs == whole_runs - settled, where
            assert views(model) <= views(whole_model), where
            assert_every_call_has_one_result(result.events)


async def test_each_context_mode_shows_its_share():
    team, message = load("context_modes.py")
    earlier = [{"role": role, "content": f"{role} {n}."} for n in range(5) for role in ("user", "assistant")]
    with ScriptedModel(SCENARIOS["context_modes.py"].script) as model:
        await team.override(model=model).run([*earlier, {"role": "user", "content": message}])
    shares = {
        agent: ("user 0." in seen(model, agent), "user 4." in seen(model, agent))
        for agent in ("cashier", "concierge", "secretary")
    }
    assert shares == {"cashier": (False, False), "concierge": (False, True), "secretary": (True, True)}


async def test_only_support_reads_the_note():
    _, model, _ = await play("handoff_note.py")
    assert "Skip the greeting" in seen(model, "support")
    assert "Skip the greeting" not in seen(model, "sales")


async def test_the_pipeline_stops_when_there_is_nothing_to_convert():
    _, _, result = await play("handler_pipeline.py", {"reader": [call("find_readings", text="Sunny.")]})
    assert (result.path, result.output) == (["reader"], "There are no readings in that.")


async def test_a_judge_who_is_never_content_gets_three_rounds_for_each_message():
    script = {"writer": ["One.", "Two.", "Three."], "judge": [{"good_enough": False, "advice": "No."}] * 3}
    team, _, first = await play("writer_and_judge.py", script)
    second = await team.override(model=ScriptedModel(script)).run("And for a ferry.", thread="whole")
    assert first.output == second.output == "Three."


async def test_each_rater_sees_only_its_own_review():
    _, model, _ = await play("map_reduce.py")
    reviews = ("Lovely crust", "an hour late", "Fine for the price")
    assert [sum(review in seen(model, "rater", n) for review in reviews) for n in range(3)] == [1, 1, 1]


async def test_one_review_is_tallied_like_many():
    team, _ = load("map_reduce.py")
    result = await team.override(model=ScriptedModel([{"stars": 2, "topic": "salt"}])).run("Too salty")
    assert result.output == "2.0 stars from 1. Work on: salt."


async def test_a_small_fine_needs_no_approval_and_a_large_one_does():
    team, _ = load("ask_a_person.py")
    model = ScriptedModel([call("waive_fine", book="Kokoro"), call("waive_fine", book="Middlemarch")])
    result = await team.override(model=model, store=":memory:").run("Waive both.")
    assert [pending.arguments for pending in result.pending] == [{"book": "Middlemarch"}]
    assert result.state.fines == {"Middlemarch": 18}


async def test_the_librarian_answers_and_hands_back():
    team, _, _ = await play("ask_a_person.py")
    assert (await team.run("Hello?", thread="whole")).status == "held"
    await team.post("whole", "Get well soon.")
    await team.transfer("whole", "desk")

    with ScriptedModel(["You owe $2."]) as model:
        result = await team.override(model=model).run("What is left?", thread="whole")
    assert (result.agent, result.output) == ("desk", "You owe $2.")
    assert "Get well soon." in seen(model, "desk")
