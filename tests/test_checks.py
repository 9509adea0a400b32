import sys

import pytest

from tasuki import (
    END,
    Agent,
    Command,
    Context,
    Graph,
    Handoff,
    Human,
    MCPServer,
    Team,
    pipeline,
    supervisor,
    swarm,
)
from tasuki.checks import EdgeRef, check, check_text
from tasuki.testing import ScriptedModel, transfer


def found(team):
    return [(finding.code, finding.agent) for finding in check(team)]


def look_up_order(order: str): ...
def refund(order: str): ...


def test_the_usual_shapes_raise_no_alarm():
    a, b, c = (Agent(name, f"You handle {name}.") for name in ("billing", "tech", "sales"))
    assert [found(shape(a, b, c)) for shape in (swarm, supervisor, pipeline)] == [[], [], []]


def test_unreachable_agents_and_those_behind_them():
    team = Team(Agent("a", tools=[refund]), Agent("b", handoffs=["c"]), Agent("c"), Human("boss"))
    assert found(team) == [("unreachable", "b"), ("unreachable", "c")]


B = Agent("b")


def by_name():
    return Command(goto="b")


def by_object(urgent: bool):
    return Command(Handoff(B) if urgent else END)


def by_helper():
    return by_name()


async def by_delegation(context: Context):
    return await context.run("b", "Go")


def by_argument(to: str):
    return Command(goto=to)


def only_writes():
    return Command(update={"to": "b"})


@pytest.mark.parametrize(
    ("function", "lost"),
    [
        (by_name, "c"),
        (by_object, "c"),
        (by_helper, "c"),
        (by_delegation, "c"),
        (by_argument, ""),
        (only_writes, "bc"),
    ],
)
def test_code_may_reach_an_agent(function, lost):
    assert found(Team(Agent("a", tools=[function]), B, Agent("c"))) == [
        ("unreachable", name) for name in lost
    ]


def test_a_router_without_a_mapping_may_reach_anyone():
    graph = Graph().add_node(Agent("a")).add_node(B).set_entry_point("a")
    assert found(graph.compile()) == [("unreachable", "b")]
    assert found(graph.add_conditional_edges("a", lambda ctx: "b").compile()) == []


@pytest.mark.parametrize(
    ("first", "second", "is_alike"),
    [
        ("You are a helpful assistant.", "You are a helpful assistant.", True),
        ("Handles refunds and invoices.", "Helps with invoice and refund questions", True),
        ("Handles billing questions.", "Handles technical questions.", False),
        ("Translates English to French.", "Translates French to English.", False),
        ("Refunds > 100", "Refunds < 100", False),
        ("請求の質問", "技術の質問", False),
        ("", "", False),
    ],
)
def test_handoffs_that_are_described_alike(first, second, is_alike):
    team = Team(Agent("a", handoffs=[Agent("b", first), Agent("c", second)]))
    assert found(team) == [("ambiguous-handoffs", "a")] * is_alike


@pytest.mark.parametrize(
    ("instructions", "tool"),
    [
        ("First use look_up_order.", "look_up_order"),
        ("Use the refund tool.", "refund"),
        ("If it is not there, call `search`.", "search"),
        ("Use look_up_ordr first.", "look_up_ordr"),
        ("Use transfer_to_tech for outages.", "transfer_to_tech"),
        ("Use transfer_to_billing for money.", None),
        ("Offer a refund if they ask. Call the customer by name.", None),
        ("Never call look_up_order.", None),
        ("Billing has look_up_order, so hand off.", None),
        ("Ask for the customer_id, and use `snake_case`. Write to help_desk@example.com.", None),
    ],
)
def test_instructions_that_name_a_missing_tool(instructions, tool):
    findings = check(
        Team(Agent("a", instructions, handoffs=[Agent("billing", tools=[look_up_order, refund])]))
    )
    assert [f"the tool {tool!r}" in finding.message for finding in findings] == [True] * bool(tool)


def test_a_server_may_have_any_tool_and_is_not_started():
    assert found(Team(Agent("a", "Call read_file.", tools=[MCPServer(sys.executable, ["gone.py"])]))) == []


HIDDEN = Handoff("vendor", context="none")


@pytest.mark.parametrize(
    ("edges", "route", "culprit"),
    [
        ({"front": [HIDDEN, "desk"], "desk": ["vendor"]}, ["desk", "vendor"], ("desk", "vendor")),
        (
            {"front": [HIDDEN], "vendor": ["desk"], "desk": ["vendor"]},
            ["vendor", "desk", "vendor"],
            ("vendor", "desk"),
        ),
        ({"front": [HIDDEN], "vendor": ["front"]}, ["vendor", "front", "vendor"], None),
        ({"front": [HIDDEN], "vendor": ["desk"], "desk": [HIDDEN]}, ["vendor", "desk", "vendor"], None),
        (
            {"front": [HIDDEN], "vendor": [Handoff("desk", context="none")], "desk": ["vendor"]},
            ["vendor", "desk", "vendor"],
            None,
        ),
    ],
)
async def test_a_context_is_reported_as_undone_when_a_run_shows_that_it_is(edges, route, culprit):
    def repeat_and_go(target):
        return lambda request: [f"Seen: {[m.content for m in request.messages]}", transfer(target)]

    model = ScriptedModel(["Noted.", *map(repeat_and_go, route), "Done."])
    team = Team(
        *(Agent(name, handoffs=edges.get(name, [])) for name in dict.fromkeys([*edges, *route])), model=model
    )
    await team.run("My card is 4111", thread="t")
    await team.run("Order a part", thread="t")
    assert ("4111" in str(model.shown("vendor").messages)) == bool(culprit)
    assert [finding.edge for finding in check(team)] == ([EdgeRef(*culprit, "handoff")] if culprit else [])


def test_findings_in_a_file_have_lines():
    text = """version: 1
entry: a
store: ${NOT_SET_ANYWHERE}
agents:
  a:
    instructions: Call look_up.
    handoffs:
      - {to: b, description: Money.}
      - {to: c, description: Money.}
  b:
  c:
  d:
"""
    assert [(f.code, f.line) for f in check_text(text)] == [
        ("missing-tool", 6),
        ("ambiguous-handoffs", 9),
        ("unreachable", 12),
    ]
    [error] = check_text(text + "    delegates: [a]")
    assert (error.severity, error.agent, error.edge, error.line) == (
        "error",
        "d",
        EdgeRef("d", "a", "tool"),
        13,
    )
    [error] = check_text(text + "    then: e")
    assert (error.code, error.agent, error.line) == ("invalid", "d", 13)


def test_a_server_whose_program_is_missing():
    assert found(Team(Agent("a", tools=[MCPServer("no-such-program")]))) == [("missing-program", "a")]
    for server in (
        MCPServer(sys.executable),
        MCPServer("own", env={"PATH": "bin"}),
        MCPServer("https://x.test"),
    ):
        assert found(Team(Agent("a", tools=[server]))) == []


def look_up_notes(topic: str) -> str:
    return topic


def accept_draft() -> Command:
    return Command(goto=END)


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ({"tools": [look_up_notes]}, ["forced-loop"]),
        ({"handoffs": [Agent("expert")]}, ["forced-loop"]),
        ({"tools": [accept_draft]}, []),
        ({"handoffs": [Agent("chief", tools=[accept_draft])]}, []),
    ],
)
def test_a_loop_of_forced_edges_needs_a_way_to_end(options, codes):
    findings = check(Team(Agent("writer", then=Agent("critic", then="writer", **options))))
    assert [finding.code for finding in findings] == codes
    assert all("writer -> critic -> writer" in finding.message for finding in findings)
