"""Building a team, and the ways to call it."""

import asyncio
import contextvars
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import results_shown
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

import tasuki
from tasuki import (
    Agent,
    Command,
    Graph,
    Handoff,
    Limits,
    TasukiError,
    Team,
    TeamError,
    UsageError,
    swarm,
    tool,
)
from tasuki.result import event_to_json
from tasuki.testing import ScriptedModel, call, transfer


class Order(BaseModel):
    number: int


class Refund(BaseModel):
    amount: int


def look() -> str:
    return "seen"


ENTRY = Agent("entry")


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (
            lambda: Team(Agent("a", handoffs=["biling"]), Agent("billing")),
            "Agent 'a' .* Did you mean 'billing'",
        ),
        (lambda: Team(Agent("a", then="nobody")), "Agent 'a' leads to 'nobody'"),
        (lambda: Team(Agent("a", handoffs=[Agent("b"), Agent("b", "Other.")])), "named 'b'"),
        (lambda: Team(Agent("a", then=Agent("b", then="a"))), "a -> b -> a form a cycle"),
        (
            lambda: Team(Agent("a", output=Order, then=Agent("b", input=Refund))),
            "gives Order, .* takes Refund",
        ),
        (lambda: Team(Agent("a", then=Agent("b", input=Refund))), "gives text"),
        (lambda: Team(ENTRY, Agent("b", tools=[ENTRY.as_tool()])), "entry agent 'entry' as a tool"),
        (
            lambda: Team(Agent("a", tools=[look, tool(print, name="look", schema={})])),
            "two tools named 'look'",
        ),
        (lambda: Team(Agent("a", tools=["lok"]), tools=[look]), "Did you mean 'look'"),
        (lambda: Team(Agent("a", must_route=True)), "no handoff"),
        (lambda: Team(Agent("a", tools=[look], must_call=["lok"])), "Did you mean 'look'"),
        (lambda: Team(Agent("a", then=Handoff(Agent("b"), when=bool))), "always fires"),
        (lambda: Team(Agent("a", output=asyncio.Lock)), "output of Agent"),
        (lambda: Team(Agent("a"), model="opnai:gpt"), "Did you mean 'openai'"),
        (lambda: Team(Agent("a"), stiky=False), "Did you mean 'sticky'"),
        (lambda: Team(Agent("a"), state=Order(number=1)), "takes a type"),
        (lambda: Team(Agent("a"), guardrails=[bool]), "not a Guardrail"),
        (lambda: Team([Agent("a"), Agent("b")]), "argument of its own"),
        (lambda: Agent("a", tools=[Agent("b")]), r"as_tool\(\)"),
        (lambda: Agent("a", handoffs="b"), "must be a list"),
        (lambda: Agent(""), "needs a name"),
        (lambda: Handoff("b", context="all"), "'full', 'summary', 'none'"),
        (lambda: Handoff("b", name="to billing"), "'to_billing'"),
        (lambda: Limits(hops=-1), "hops"),
        (lambda: Agent("a", model={"provider": "openai"}), "dict as its model"),
        (lambda: Agent("a").as_tool(max_turns="6"), "max_turns"),
        (lambda: Command(goto=["a", "b"]), "To fan out"),
    ],
)
def test_what_can_be_known_fails_when_the_team_is_built(build, complaint):
    with pytest.raises(TeamError, match=complaint):
        build()


async def test_the_library_never_picks_a_model():
    team = Team(Agent("a"))
    assert team.needs_model
    with pytest.raises(TeamError, match="has no model"):
        await team.run("go")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.text(min_size=1, max_size=90).filter(str.strip), max_size=5, unique=True))
def test_any_display_names_give_legal_distinct_tool_names_in_declared_order(extra):
    names = list(dict.fromkeys(["Sales Team", "sales-team", "sales team", "請求", "営業", "1st", *extra]))
    agents = [Agent(name) for name in names]
    team = Team(Agent("the entry", handoffs=agents, tools=[agent.as_tool() for agent in agents]))
    offered = [edge.declared.name for edge in team.edges]
    assert [edge.target for edge in team.edges] == names * 2
    assert len(set(offered)) == len(offered)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in offered)


def test_an_edge_can_be_read_back():
    edge = Handoff(Agent("Sales Team", "Sell things.", input=Order))
    assert (edge.name, edge.description, edge.target) == (
        "transfer_to_sales_team",
        "Sell things.",
        "Sales Team",
    )
    assert edge.tool.parameters["required"] == ["number"]
    assert edge.note_from("triage") == "You are Sales Team, taking over from triage."


def test_an_agent_is_immutable_and_a_listed_copy_stands_in_for_its_original():
    a = Agent("a", "Old.")
    with pytest.raises(AttributeError):
        a.instructions = "New."
    team = Team(a.replace(instructions="New.", handoffs=[Agent("b", handoffs=[a])]))
    assert (team.members["a"].instructions, a.instructions) == ("New.", "Old.")


async def test_a_model_can_be_chosen_by_the_agent_by_a_function_or_by_an_override():
    own, chosen, shared = (ScriptedModel([name], repeat=True) for name in ("own", "chosen", "shared"))
    team = Team(
        Agent("a", model=own, then=Agent("b", model=lambda ctx: chosen, then=Agent("c"))), model=shared
    )
    assert [m.content for m in (await team.run("go")).messages[1:]] == ["own", "chosen", "shared"]
    with team.override(model=ScriptedModel(["x"] * 3)) as overridden:
        assert [m.content for m in (await overridden.run("go")).messages[1:]] == ["x"] * 3


async def test_a_stand_in_keeps_every_effect_from_running():
    ran = []
    edge = Handoff(Agent("b"), on_handoff=lambda ctx, payload: ran.append("hook"))
    a = Agent("a", tools=[tool(lambda: ran.append("tool"), name="pay", approval=True)], handoffs=[edge])
    model = ScriptedModel([call("pay"), transfer("b"), "ok"])
    result = await Team(a, model=model).override(stand_in=lambda use: f"pretend {use.tool}").run("go")
    assert (ran, result.path, results_shown(model, "a")) == ([], ["a", "b"], ["pretend pay"])


async def test_a_typed_input_reaches_code_typed_and_a_wrong_one_is_refused():
    model = ScriptedModel(["ok"])
    team = Team(Agent("a", lambda ctx: f"Order {ctx.input.number}", input=Order), model=model)
    await team.run({"number": 7})
    assert (model.shown("a").instructions, model.shown("a").messages[0].content) == (
        "Order 7",
        '{"number":7}',
    )
    with pytest.raises(UsageError, match="number: Field required"):
        await team.run(Refund(amount=1))


async def test_run_stream_and_on_event_tell_the_same_story():
    def build():
        script = [["One moment.", transfer("b")], call("look"), "It is fine."]
        return Team(Agent("a", handoffs=[Agent("b", tools=[look])]), model=ScriptedModel(script))

    async def slow_listener(event):
        await asyncio.sleep(0)
        heard.append(event)

    heard = []
    streamed = [event async for event in build().stream("go")]
    await build().run("go", on_event=slow_listener)
    plain = await build().run("go")
    assert [e.type for e in heard] == [e.type for e in streamed]
    assert [e.type for e in streamed if e.seq] == [e.type for e in plain.events]
    assert "".join(e.text for e in streamed if e.type == "text_delta" and e.agent == "b") == plain.output
    assert event_to_json(streamed[-1])["result"]["path"] == ["a", "b"]


async def test_a_listener_that_raises_does_not_break_the_run(caplog):
    assert (
        await Team(Agent("a"), model=ScriptedModel(["ok"])).run("go", on_event=lambda e: 1 / 0)
    ).output == "ok"
    assert "ZeroDivisionError" in caplog.text


async def test_a_stream_raises_what_the_run_would():
    with pytest.raises(UsageError, match="Did you mean 'thread'"):
        await anext(Team(Agent("a")).stream("go", thred="t"))


async def test_run_sync_works_in_a_running_loop_in_threads_and_in_a_tool():
    who = contextvars.ContextVar("who")
    inner = Team(Agent("inner"), model=ScriptedModel(["from inside"], repeat=True))

    async def nested():
        return f"{who.get()} {inner.run_sync('go').output}"

    def reply(request):
        return request.messages[-1].content if request.messages[-1].role == "tool" else call("nested")

    def run_as(name):
        who.set(name)
        return team.run_sync("go").output

    team = Team(Agent("a", tools=[nested]), model=ScriptedModel([reply], repeat=True))
    assert run_as("loop") == "loop from inside"
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_as, "wxyz")) == [f"{name} from inside" for name in "wxyz"]


def test_one_team_serves_loops_that_come_and_go(tmp_path):
    team = Team(Agent("a"), model=ScriptedModel(["ok"], repeat=True), store=tmp_path / "t.db")
    for _ in range(2):
        asyncio.run(team.run("go", thread="t"))
        team.run_sync("go", thread="t")
    assert len(asyncio.run(team.threads.messages("t"))) == 8


async def test_many_runs_share_one_team_without_mixing():
    async def reply(request):
        await asyncio.sleep(0)
        return transfer("b") if request.agent == "a" else request.messages[0].content

    team = swarm(Agent("a"), Agent("b"), model=ScriptedModel([reply], repeat=True))
    results = await asyncio.gather(*(team.run(str(n)) for n in range(200)))
    assert [result.output for result in results] == [str(n) for n in range(200)]


def test_a_program_loads_nothing_optional_connects_only_to_its_model_and_exits_in_silence(tmp_path):
    program = """
import asyncio, sys
import tasuki
slow = {"aiohttp", "numpy", "mcp", "fastapi", "psycopg", "rich", "ruamel", "jsonschema", "genai_prices"}
assert not slow & sys.modules.keys(), slow & sys.modules.keys()
from tasuki.testing import StrictProvider
reached = set()
sys.addaudithook(lambda event, args: event == "socket.connect" and reached.add(args[1]))
with StrictProvider(["one", "two"]) as provider:
    team = tasuki.Team(tasuki.Agent("a"), model=provider.model("openai-chat"), store="t.db")
    print(team.run_sync("go", thread="t").output, asyncio.run(team.run("go")).output, len(reached))
"""
    done = subprocess.run(
        [sys.executable, "-X", "dev", "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    # On a busy machine, asyncio's debug mode reports slow steps.
    complaints = [line for line in done.stderr.splitlines() if not line.startswith("Executing <")]
    assert (done.stdout, complaints) == ("one two 1\n", [])


def test_importing_leaves_the_garbage_collector_on_and_frozen_objects_frozen():
    program = "import gc; gc.freeze(); import tasuki; assert gc.isenabled() and gc.get_freeze_count()"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_exported_name_loads_and_every_error_is_ours():
    exported = [getattr(tasuki, name) for name in tasuki.__all__]
    errors = [item for item in exported if isinstance(item, type) and issubclass(item, BaseException)]
    assert errors
    assert all(issubclass(error, TasukiError) for error in errors)


def test_a_team_draws_itself_and_names_stay_text():
    b = Agent('b"] --> x<script>')
    a = Agent("a", handoffs=[Handoff(b, label="fees")], tools=[Agent("c").as_tool()], then=Agent("end"))
    drawing = Team(a).mermaid()
    assert [line.strip() for line in drawing.splitlines()[-3:]] == [
        'n0 <-.->|"as tool"| n1',
        'n0 -->|"fees"| n2',
        'n0 ==>|"then"| n3',
    ]
    assert "<script>" not in drawing
    graph = Graph().add_node(a.replace(then=None)).set_entry_point("a").add_conditional_edges("a", print)
    assert "any node" in graph.compile()._repr_markdown_()


async def test_an_error_can_be_sent_to_another_process():
    with pytest.raises(tasuki.LimitExceeded) as raised:
        await Team(Agent("a"), model=ScriptedModel([]), limits=Limits(steps=0)).run("go")
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (type(copy), str(copy), copy.limit) == (tasuki.LimitExceeded, str(raised.value), "steps")
