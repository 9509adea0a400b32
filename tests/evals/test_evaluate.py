import asyncio

import pytest
from pydantic import BaseModel

from tasuki import (
    END,
    Agent,
    AuthenticationError,
    Case,
    Graph,
    Handoff,
    ModelError,
    Team,
    UsageError,
    evaluate,
    evaluate_sync,
    tool,
)
from tasuki.testing import ScriptedModel, call, transfer


def echo(output=None):
    """A team that answers with the message."""
    return Team(
        Agent("echo", output=output), model=ScriptedModel([lambda r: r.messages[-1].content], repeat=True)
    )


def support(effects, **options):
    @tool(approval=True)
    def refund() -> str:
        """Refund."""
        effects.append("refund")
        return "Refunded."

    def step(request):
        last = request.messages[-1]
        return last.content if last.role == "tool" else call("refund")

    desk = Handoff(Agent("Billing Desk", tools=[refund]), on_handoff=lambda ctx: effects.append("hook"))
    model = ScriptedModel({"triage": [transfer("Billing Desk")], "Billing Desk": [step]}, repeat=True)
    return Team(Agent("triage", handoffs=[desk]), model=model, **options)


async def test_no_effect_runs_and_nothing_is_stored(tmp_path):
    effects = []
    case = Case("help", "billing_desk", ["TRIAGE", "Billing Desk"], ["Refund"])
    report = await evaluate(support(effects, store=tmp_path / "threads.db"), [case])
    assert (report.accuracy, report.outcomes[0].stand_ins, report.usage.requests) == (1, 2, 3)
    assert effects == list(tmp_path.iterdir()) == []


async def test_a_graphs_functions_do_not_run_either():
    effects = []
    graph = Graph()
    graph.add_node("draft", Agent("draft"))
    graph.add_node("publish", effects.append)
    graph.set_entry_point("draft")
    graph.add_edge("draft", "publish")
    graph.add_edge("publish", END)
    team = graph.compile(model=ScriptedModel(["A poem."]))
    report = await evaluate(team, [Case("write", path=["draft", "publish"], tools=[], output="poem")])
    assert (report.accuracy, effects) == (1, [])


async def test_real_tools_stop_at_an_approval_and_store_nothing(tmp_path):
    effects = []
    team = support(effects, store=tmp_path / "threads.db")
    [outcome] = (
        await evaluate(team, [Case("help", tools=["refund"], output="Refunded")], real_tools=True)
    ).outcomes
    assert (outcome.status, outcome.failed, effects) == ("paused", ["output"], ["hook"])
    assert list(tmp_path.iterdir()) == []


def test_a_stand_in_gives_the_results():
    report = evaluate_sync(
        support([]), [Case("help", output="fake refund")], stand_in=lambda use: f"fake {use.tool}"
    )
    assert report.accuracy == 1


async def test_a_tool_that_was_not_expected_fails_the_case():
    report = await evaluate(support([]), [Case("help", tools=[])])
    assert report.outcomes[0].differences() == [("tools", "none", "refund")]


@pytest.mark.parametrize(
    ("answer", "expected", "passes"),
    [
        ("It is  FROZEN\nnow.", "frozen now", True),
        ("I know.", "no", False),
        ("It costs $4.50.", "4", False),
        ("It costs $4.50.", "$4.50", True),
        ("1,400", 400, False),
        ("It is 42.", 42, True),
        ("カードを停止しました", "停止", True),
    ],
)
async def test_text_output(answer, expected, passes):
    assert (await evaluate(echo(), [Case(answer, output=expected)])).accuracy == passes


class Ticket(BaseModel):
    urgent: bool
    days: int


@pytest.mark.parametrize(
    ("expected", "passes"),
    [
        ({"urgent": True}, True),
        ('{"days": 1}', True),
        (Ticket(urgent=True, days=1), True),
        ({"days": True}, False),
        ({"owner": None}, False),
    ],
)
async def test_typed_output(expected, passes):
    report = await evaluate(echo(Ticket), [Case('{"urgent": true, "days": 1}', output=expected)])
    assert report.accuracy == passes


async def test_cases_run_at_once_and_are_reported_in_order():
    running, most = set(), []

    async def step(request):
        text = request.messages[-1].content
        running.add(text)
        most.append(len(running))
        await asyncio.sleep(0.002 * (int(text) % 3))
        running.remove(text)
        return text

    team = Team(Agent("a"), model=ScriptedModel([step], repeat=True))
    report = await evaluate(team, [Case(str(n), output=n) for n in range(20)], concurrency=4)
    assert max(most) == 4
    assert [outcome.output for outcome in report.outcomes] == [str(n) for n in range(20)]


async def test_a_run_that_raises_fails_only_its_case():
    team = Team(Agent("a"), model=ScriptedModel([ModelError("down"), "Hello."]))
    report = await evaluate(team, [Case("one", "a"), Case("two", "a")])
    assert report.confusion == {"a": {"(error)": 1, "a": 1}}
    assert report.failures[0].error == "ModelError: Agent 'a': down"


async def test_a_bad_key_stops_the_evaluation():
    model = ScriptedModel([AuthenticationError("bad key")], repeat=True)
    with pytest.raises(AuthenticationError):
        await evaluate(Team(Agent("a"), model=model), [Case("hi", "a")] * 100, concurrency=2)
    assert len(model.requests) <= 2


@pytest.mark.parametrize(
    ("cases", "options", "cause"),
    [
        ([Case("hi", "triage"), Case("hi", "biling desk")], {}, "Did you mean 'Billing Desk'"),
        ([Case("hi", tools=["refnd"])], {}, "Did you mean 'refund'"),
        ([], {}, "one or more"),
        ([Case("hi", "triage")], {"concurrency": 0}, "1 or more"),
        ([Case("hi", "triage")], {"real_tool": True}, "Did you mean 'real_tools'"),
    ],
)
async def test_what_cannot_work_is_refused_before_any_run(cases, options, cause):
    finished = []
    with pytest.raises(UsageError, match=cause):
        await evaluate(support([]), cases, on_outcome=finished.append, **options)
    assert finished == []


async def test_what_is_no_team_or_no_list_is_refused():
    case = Case("Hi", agent="a")
    with pytest.raises(UsageError, match="takes a Team"):
        await evaluate(Agent("a"), [case])
    with pytest.raises(UsageError, match="a list of one or more"):
        await evaluate(Team(Agent("a")), case)
