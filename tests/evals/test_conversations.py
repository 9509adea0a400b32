"""Cases of many turns, expected and forbidden calls, rubrics, simulated users and repeats."""

import itertools
import json
import random

import pytest

from tasuki import Agent, Case, ModelError, Team, Turn, UsageError, evaluate
from tasuki.evals import Call, Report, append_case, read_cases
from tasuki.evals.checks import match_calls
from tasuki.testing import ScriptedModel, call, transfer


def refund(order: str, cents: int = 0) -> str:
    """Refund an order."""
    raise AssertionError("an evaluation runs no tool")


def close_account() -> str:
    """Close the account."""
    raise AssertionError("an evaluation runs no tool")


def bill(request):
    """Refund each word that looks like an order, and otherwise count the user's messages."""
    last = request.messages[-1]
    if last.role == "tool":
        return "It is refunded."
    said = [m.content for m in request.messages if m.role == "user" and not m.content.startswith("<")]
    orders = [word for word in said[-1].split() if word.startswith("A-")]
    return [call("refund", order=order, cents=450) for order in orders] or f"Message {len(said)}."


@pytest.fixture
def team():
    model = ScriptedModel({"triage": [transfer("billing")], "billing": [bill]}, repeat=True)
    return Team(Agent("triage", handoffs=[Agent("billing", tools=[refund, close_account])]), model=model)


async def test_turns_share_a_thread_and_are_graded_one_by_one(team):
    turns = [
        Turn("Hello", path=["triage", "billing"], tag="opening"),
        Turn("No expectation here."),
        Turn("Refund A-1", path=["billing"], calls={"refund": {"order": "a-1"}}, tag="effect"),
        Turn("Refund A-2", calls={"refund": {"order": "A-3"}}, tag="effect"),
        Turn("Thanks", output="Message 5"),
    ]
    report = await evaluate(team, [Case(turns=turns)] * 2)
    assert [turn.passed for turn in report.outcomes[1].turns] == [True, True, True, False, True]
    assert (report.accuracy, report.turn_score.passed, report.turn_score.total) == (0, 6, 8)
    assert {tag: share.value for tag, share in report.by_tag.items()} == {"opening": 1, "effect": 0.5}
    [mistake] = report.mistakes
    assert (mistake.expected, mistake.got) == ("refund(order=A-3)", "refund(cents=450, order=A-2)")
    assert (mistake.count, mistake.example) == (2, "Refund A-2")
    assert "refund(order=A-3)" in report.to_html()


async def test_a_case_s_own_checks_cover_the_whole_conversation(team):
    turns = [Turn("Refund A-1"), Turn("Refund A-2"), Turn("Bye")]
    cases = [
        Case(turns=turns, path=["triage", "billing"], calls=["refund", "refund"], output="Message 3"),
        Case(turns=turns, calls="refund", forbidden="refund"),
    ]
    assert [outcome.failed for outcome in (await evaluate(team, cases)).outcomes] == [[], ["forbidden"]]


@pytest.mark.parametrize(
    ("message", "expected", "failed"),
    [
        ("A-12", {"calls": {"refund": {"order": "A-1"}}}, ["calls"]),
        ("A-12", {"calls": {"Refund": {"order": "a-*", "cents": "450"}}}, []),
        ("A-[1]?", {"calls": {"refund": {"order": "A-[1]?"}}}, []),
        ("A-1", {"calls": {"refund": {"order": "A-?"}}}, ["calls"]),
        ("A-1", {"calls": {"refund": {"cents": True}}}, ["calls"]),
        ("A-1", {"calls": ["refund", "refund"]}, ["calls"]),
        ("A-1 A-2", {"calls": ["refund", {"refund": {"order": "A-1"}}]}, []),
        ("A-1 A-2", {"calls": {"refund": {"order": "A-1"}}, "forbidden": ["refund"]}, ["forbidden"]),
        ("A-1", {"forbidden": ["close_account", {"refund": {"order": "A-2"}}]}, []),
    ],
)
async def test_calls_match_by_their_arguments(team, message, expected, failed):
    assert (await evaluate(team, [Case(message, **expected)])).outcomes[0].failed == failed


def test_expected_calls_are_met_whenever_some_pairing_meets_them():
    rng = random.Random(0)
    for _ in range(300):
        made = [{key: rng.randrange(2) for key in "ab"} for _ in range(rng.randint(1, 4))]
        wanted = [{k: rng.randrange(2) for k in "ab" if rng.random() < 0.5} for _ in range(rng.randint(1, 4))]
        possible = any(
            all(want.items() <= got.items() for want, got in zip(wanted, order, strict=True))
            for order in itertools.permutations(made, len(wanted))
        )
        turn = Turn("hi", calls=[{"f": want} for want in wanted])
        missing, _ = match_calls(turn, [Call("f", arguments) for arguments in made])
        assert (not missing) == possible


async def test_a_turn_that_raises_fails_and_the_conversation_goes_on():
    def flaky(request):
        if request.messages[-1].content == "boom":
            raise ModelError("The provider is down.")
        return "Fine."

    team = Team(Agent("a"), model=ScriptedModel([flaky], repeat=True))
    report = await evaluate(team, [Case(turns=[Turn("boom"), Turn("again", output="fine")])])
    assert [turn.passed for turn in report.outcomes[0].turns] == [False, True]
    assert (report.accuracy, report.mistakes[0].check) == (0, "error")


async def test_a_judge_sees_the_calls_and_the_earlier_turns(team):
    verdicts = [{"reason": "It apologises.", "met": True}, {"reason": "No amount is named.", "met": False}]
    judge = ScriptedModel([json.dumps(verdict) for verdict in verdicts])
    turns = [Turn("Hello", rubric="Is polite."), Turn("Refund A-1", rubric="Names the amount.")]
    report = await evaluate(team, [Case(turns=turns)], judge_model=judge)
    assert [(m.expected, m.got) for m in report.mistakes] == [("Names the amount.", "No amount is named.")]
    shown = judge.shown("judge").messages[0].content
    assert all(part in shown for part in ("Message 1.", "order=A-1)", "Rubric: Names the amount."))
    assert (report.usage.requests, report.eval_usage.requests) == (4, 2)


async def test_a_judge_that_fails_fails_only_its_case(team):
    judge = ScriptedModel(["I cannot say."], repeat=True)
    cases = [Case("Hello", rubric="Is polite."), Case("Hello", agent="billing")]
    failed, passed = (await evaluate(team, cases, judge_model=judge)).outcomes
    assert (failed.error.startswith("The judge failed"), failed.passed, passed.passed) == (True, False, True)


async def test_a_model_plays_the_user_until_it_is_done(team):
    user = ScriptedModel(["Refund A-7", "Thanks. [DONE]"])
    case = Case("Hello", goal="Get order A-7 refunded.", calls={"refund": {"order": "A-7"}})
    [outcome] = (await evaluate(team, [case], user_model=user)).outcomes
    assert (outcome.passed, [turn.case.message for turn in outcome.turns]) == (True, ["Hello", "Refund A-7"])
    seen = user.shown("user")
    assert "Get order A-7 refunded." in seen.instructions
    assert [(m.role, m.content) for m in seen.messages[-2:]] == [
        ("assistant", "Refund A-7"),
        ("user", "It is refunded."),
    ]


async def test_a_simulated_user_is_stopped_after_max_turns(team):
    user = ScriptedModel(["And another thing."], repeat=True)
    case = Case(goal="Chat.", max_turns=3, output="Message 3")
    assert (await evaluate(team, [case], user_model=user)).accuracy == 1


@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        (Case("hi", rubric="Is polite."), "--judge-model"),
        (Case(goal="Chat.", agent="billing"), "--user-model"),
        (Case(turns=[Turn("hi"), Turn("bye", forbidden="refnd")]), "Did you mean 'refund'"),
        (Case("hi", agent="billing", recording="nonsense"), "its recording cannot be read"),
    ],
)
async def test_a_case_that_cannot_be_played_is_refused_before_any_call(team, case, complaint):
    unused = ScriptedModel([])
    with pytest.raises(UsageError, match=complaint):
        await evaluate(team.override(model=unused), [Case("hi", agent="billing"), case])
    assert not unused.requests


async def test_repeats_give_pass_k_and_do_not_narrow_the_interval(tmp_path):
    def run(*answers):
        team = Team(Agent("a"), model=ScriptedModel(list(answers)))
        cases = [Case("one", output="yes"), Case("two", output="yes")]
        return evaluate(team, cases, repeats=len(answers) // 2, concurrency=1)

    report = await run("yes", "yes", "yes", "yes", "no", "yes")
    assert report.pass_k == pytest.approx({1: 5 / 6, 2: (1 + 1 / 3) / 2, 3: 0.5})
    once = await run("yes", "yes")
    assert (await run(*["yes"] * 6)).interval == pytest.approx(once.interval)

    report.save(tmp_path / "saved.json")
    assert Report.load(tmp_path / "saved.json").pass_k == report.pass_k
    comparison = report.compare(once)
    assert [(outcome.case.message, outcome.output) for outcome in comparison.broken] == [("two", "no")]
    assert "on 2 shared cases" in str(comparison)


async def test_a_saved_conversation_compares_with_itself(team, tmp_path):
    cases = [Case(turns=[Turn("Hello"), Turn("A-1", calls={"refund": {"order": "A-1"}})])]
    (await evaluate(team, cases)).save(tmp_path / "saved.json")
    assert "1 shared case: 0 fixed, 0 broken" in str(
        (await evaluate(team, cases)).compare(tmp_path / "saved.json")
    )


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.yaml"])
def test_any_case_comes_back_from_a_file(tmp_path, name):
    turns = (Turn("no"), Turn("# 1: a\nb", calls=[{"refund": {"order": "007", "cents": 5}}], tag="true"))
    cases = [Case(turns=turns, forbidden=["close_account"]), Case(goal="42", max_turns=2, rubric="Kind.")]
    for case in cases:
        append_case(tmp_path / name, case)
    first, second = read_cases(tmp_path / name)
    assert [(t.message, t.calls, t.tag) for t in first.turns] == [(t.message, t.calls, t.tag) for t in turns]
    assert (first.forbidden, second.goal, second.max_turns, second.rubric) == (
        ["close_account"],
        "42",
        2,
        "Kind.",
    )


def test_a_table_holds_calls_but_no_conversation(tmp_path):
    file = tmp_path / "cases.csv"
    append_case(file, Case("hi", calls={"refund": {"order": "A-1"}}, forbidden="close_account"))
    [case] = read_cases(file)
    assert (case.calls, case.forbidden) == ([{"refund": {"order": "A-1"}}], ["close_account"])
    with pytest.raises(UsageError, match=r"\.jsonl"):
        append_case(file, Case(turns=[Turn("hi", agent="a")]))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            "- turns:\n  - hi\n  - message: bye\n    agnet: a\n",
            r"line 3: a turn has no field 'agnet'\. Did you",
        ),
        ("- turns:\n  - hi\n", "line 1: This case expects nothing"),
        ("- message: hi\n  calls: {refund: A-1}\n", "line 1: Calls must be"),
        ("- message: hi\n  calls: []\n", r"tools=\[\]"),
        ("- turns: hi\n  agent: a\n", "turns must be a list"),
        ("- hi\n", "needs named fields"),
        ("message: hi\n", "must be a list of cases"),
        ("- message: [\n", "not valid YAML"),
    ],
)
def test_a_fault_in_yaml_names_its_line(tmp_path, text, complaint):
    (tmp_path / "cases.yaml").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        read_cases(tmp_path / "cases.yaml")
