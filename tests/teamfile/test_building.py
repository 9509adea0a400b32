import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tasuki import (
    Approve,
    AuthenticationError,
    Guardrail,
    GuardrailTripped,
    Limits,
    StateError,
    TeamError,
    load_team,
)
from tasuki.checks import check
from tasuki.teamfile import build, offered_tools, parse, read, templates
from tasuki.testing import ScriptedModel, call, transfer

EXAMPLES = Path(__file__).parents[2] / "examples"
STARTER_SCRIPTS = {
    "research": [transfer("researcher"), ["Facts.", transfer("writer")], "Done."],
    "classify": [
        call("classifier", task="x"),
        {"intent": "billing", "urgent": False},
        transfer("specialist"),
        "Done.",
    ],
    "summarize": [transfer("specialist"), call("summarizer", task="Long."), "Short.", "Done."],
}


@pytest.mark.parametrize("name", templates())
async def test_a_starter_runs_the_same_from_yaml_and_python(name):
    namespace = {"__name__": "starter"}
    exec(templates()[name].python, namespace)
    shown = []
    for team in (build(parse(templates()[name].yaml)), namespace["team"]):
        with ScriptedModel(STARTER_SCRIPTS[name]) as model:
            assert (await team.override(model=model).run("Hi")).output == "Done."
        assert check(team) == []
        shown.append([(r.agent, r.brief.instructions, r.brief.tools) for r in model.requests])
    assert shown[0] == shown[1]
    assert len({agent for agent, *_ in shown[0]}) == 3


async def test_the_helpdesk_example():
    script = [
        transfer("billing", order="A-17"),
        [call("look_up_order", order="A-17"), call("policy", task="Charged twice")],
        {"allowed": True, "reason": "Charged twice."},
        call("refund", order="A-17"),
        "Refunded.",
        "We have refunded $40.",
    ]
    with ScriptedModel(script) as model:
        team = load_team(EXAMPLES / "helpdesk.yaml", model=model)
        paused = await team.run("I was charged twice")
        result = await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert (result.agent, model.shown("billing").messages[-1].content) == ("reviewer", "Refunded $40.")
    assert check(EXAMPLES / "helpdesk.yaml") == []


def test_two_folders_keep_their_own_modules(write):
    search_path, teams = sys.path.copy(), {}
    for folder in ("one", "two"):
        write(f"NAME = {folder!r}", f"{folder}/settings.py")
        write(f"NAME = {folder!r}", f"{folder}/lib/late.py")
        code = "import settings\ndef who():\n    import lib.late\n    return settings.NAME, lib.late.NAME"
        write(code, f"{folder}/tools.py")
        teams[folder] = load_team(write("agents: {a: {tools: [tools.who]}}", f"{folder}/team.yaml"))
    assert [team.tools_of("a")[0]() for team in teams.values()] == [("one", "one"), ("two", "two")]
    assert sys.path == search_path
    assert "settings" not in sys.modules


def test_a_module_that_the_program_imports_is_shared(write, monkeypatch, tmp_path):
    write("def ping(): ...", "shared_by_both.py")
    monkeypatch.syspath_prepend(tmp_path)
    team = load_team(write("agents: {a: {tools: ['shared_by_both:ping']}}"))
    assert team.tools_of("a")[0].function is __import__("shared_by_both").ping


def test_parsing_imports_nothing_and_only_own_functions_are_offered(write, tmp_path):
    code = """
    from pathlib import Path
    from shutil import rmtree
    Path(__file__).with_name("imported").touch()
    def refund(order: str): "Refund."
    def hook(thing: "Missing"): ...
    def _private(): ...
    """
    write(code, "tools.py")
    document = read(write("modules: tools"))
    assert not (tmp_path / "imported").exists()
    assert {name: tool.description for name, tool in offered_tools(document).items()} == {"refund": "Refund."}


async def test_a_graph_with_state_a_join_a_router_and_a_nested_team(write):
    code = """
    def left(ctx): return {"notes": ["left"]}
    def right(ctx): return {"notes": ["right"]}
    def count(ctx): return {"turns": ctx.state["turns"] + 1}
    def enough(ctx): return ctx.state["turns"] == 2
    """
    write(code, "steps.py")
    write("agents: {closer: }", "inner/team.yaml")
    path = write("""
    modules: steps
    state: {notes: [string], turns: {type: integer, default: 0}}
    reducers: {notes: add}
    nodes: {left: left, right: right, count: count, inner: {team: inner/team.yaml}}
    edges:
      - {from: START, to: [left, right]}
      - {from: [left, right], to: count}
      - {from: count, router: enough, to: {true: inner, false: count}}
      - {from: inner, to: END}
    """)
    team = load_team(path, model=ScriptedModel(["Bye."]))
    result = await team.run("Go")
    assert (result.output, result.state) == ("Bye.", {"notes": ["left", "right"], "turns": 2})
    with pytest.raises(StateError, match="turns"):
        await team.run("Go", state={"turns": "many"})


async def test_python_types_serve_as_schemas(write):
    code = """
    from __future__ import annotations
    from dataclasses import dataclass
    @dataclass
    class Line: text: str
    @dataclass
    class Poem: lines: list[Line]
    """
    write(code, "kinds.py")
    path = write("schemas: {Poem: 'kinds:Poem'}\noutput: Poem\nagents: {a: }")
    result = await load_team(path, model=ScriptedModel([{"lines": [{"text": "Hi"}]}])).run("Go")
    assert result.output.lines[0].text == "Hi"


@pytest.mark.parametrize(
    ("written", "fields"),
    [
        ("{type: string, priority: int}", {"type": {"type": "string"}, "priority": {"type": "integer"}}),
        ("{type: string, title: string}", {"type": {"type": "string"}, "title": {"type": "string"}}),
        ("{a?: [bool]}", {"a": {"type": "array", "items": {"type": "boolean"}}}),
        ("{a: yes | no}", {"a": {"type": "string", "enum": ["yes", "no"]}}),
        ("{a: string | null}", {"a": {"anyOf": [{"type": "string"}, {"type": "null"}]}}),
        ("{a: {type: number, minimum: 0.50}}", {"a": {"type": "number", "minimum": 0.5}}),
        ("{properties: {a: {type: string}}}", {"a": {"type": "string"}}),
    ],
)
def test_the_short_form(written, fields):
    team = build(parse(f"version: 1\nagents:\n  a:\n    output: {written}"))
    assert team.members["a"].output["properties"] == fields


async def test_options_add_to_guardrails_and_limits(write):
    write("def no_cats(text): return 'cat' not in text", "rules.py")
    path = write("""
    limits: {hops: 2}
    guardrails: [{check: rules.no_cats, on: input}]
    agents: {a: {tools: [clock]}}
    """)
    no_dogs = Guardrail(lambda text: "dog" not in text, on="input")
    options = {"guardrails": [no_dogs], "limits": Limits(steps=5), "tools": {"clock": lambda: "noon"}}
    team = load_team(path, model=ScriptedModel([]), **options)
    assert (team.limits.hops, team.limits.steps, team.tools_of("a")[0].name) == (2, 5, "clock")
    for pet in ("cat", "dog"):
        with pytest.raises(GuardrailTripped):
            await team.run(pet)


async def test_the_store_is_beside_the_file(write, tmp_path):
    async with load_team(write("store: a.db\nagents: {a: }"), model=ScriptedModel(["Hi."])) as team:
        await team.run("Hi", thread="t")
    assert (tmp_path / "a.db").exists()


async def test_a_named_key_is_sent_and_no_other_stands_in_for_it(write, monkeypatch):
    sent = []

    async def answer(request):
        sent.append((request.headers["authorization"], (await request.json())["temperature"]))
        message = {"role": "assistant", "content": "Hi."}
        return web.json_response({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-host")
    async with TestServer(app) as server:
        path = write(f"""
        model: own
        models:
          own:
            name: openai-chat:x
            base_url: {server.make_url("/v1")}
            api_key: ${{OWN_KEY}}
            temperature: 0.5
        agents: {{a: }}
        """)
        async with load_team(path) as team:
            with pytest.raises(AuthenticationError, match="OWN_KEY"):
                await team.run("Hi")
            monkeypatch.setenv("OWN_KEY", "own")
            assert (await team.run("Hi")).output == "Hi."
    assert sent == [("Bearer own", 0.5)]


TWO = "entry: a\nagents:\n  a:\n    {}\n  b:\n    {}"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (TWO.format("then: b", "then: a"), 4, "cycle"),
        (TWO.format("then: b", "input: {n: integer}"), 4, "forced target"),
        (TWO.format("handoffs: b", "delegates: a"), 6, "entry agent"),
        (TWO.format("handoffs: b", "must_route: true"), 6, "no handoff"),
        (TWO.format("must_call: x", ""), 4, "must call"),
        (TWO.format("tools: b", ""), 4, "under 'delegates'"),
        (TWO.format("", "model: opnai:x"), 6, "Did you mean 'openai'?"),
        (TWO.format("handoffs: [{to: b, context: sumary}]", ""), 4, "Did you mean 'summary'?"),
        (TWO.format("", "output:\n      n: integr"), 7, "Did you mean 'integer'?"),
        (TWO.format("", "tools: [tools:refnd]"), 6, "Did you mean 'refund'?"),
        (TWO.format("", "tools: [tols:refund]"), 6, "Did you mean 'tools'?"),
        (TWO.format("", "tools: [tools:refund, tools:refund]"), 6, "two tools"),
        (
            TWO.format("", "tools:\n      - refund\n      - refnd\nmodules: tools"),
            8,
            "Did you mean 'refund'?",
        ),
        ("modules:\n  - tools\n  - broken", 3, "ZeroDivisionError at broken.py:2"),
        (TWO.format("", "output: Report"), 6, "write 'module:Report'"),
        (TWO.format("", "output: list[str]"), 6, "as [string]"),
        (TWO.format("", "tools: broken.search\nmcp: {broken: {command: x}}"), 6, "List the server"),
        ("agents: {a: , b: }", 1, "entry: a"),
        ("description: x\nagents:", 2, "no agents yet"),
        ("agents: {a: }\nschemas:\n  A: {a: A}", 3, "holds itself"),
        ("models:\n  m: {name: 'openai:x', fallback: m}", 2, "ring"),
        ("nodes:\n  n: {team: team.yaml}", 2, "holds this team"),
        ("agents: {a: }\nstore: ${NOT_SET_ANYWHERE}", 2, "NOT_SET_ANYWHERE"),
    ],
)
def test_a_refusal_to_build_is_placed(write, refusal, text, line, words):
    write("def refund(): ...", "tools.py")
    write("x = 1\n1 / 0", "broken.py")
    [problem] = refusal(text).problems
    assert words in problem.message
    assert problem.line == line


def test_one_attempt_reports_each_fault(refusal):
    error = refusal(TWO.format("tools: [x]", "output: strng"))
    assert [problem.place for problem in error.problems] == [
        ("agents", "a", "tools", 0),
        ("agents", "b", "output"),
    ]


def test_middleware_conditions_and_rewriting_guardrails_work_from_a_file(write):
    code = """
    from tasuki import Middleware, Rewrite
    class Sign(Middleware):
        async def wrap_model_call(self, ctx, request, call_next):
            return (await call_next(request)).text + "!"
    def shout(text): return Rewrite(text.upper())
    def never(ctx): return False
    def wipe(): "Wipe."
    """
    write(code, "ops.py")
    file = """
    entry: a
    modules: ops
    middleware: ops:Sign
    guardrails: {check: shout, on: input, message: No.}
    agents:
      a: {tools: {use: wipe, when: never}, delegates: {to: b, when: never}, middleware: ops:Sign}
      b: {}
    """
    model = ScriptedModel(["ok"])
    assert load_team(write(file), model=model).run_sync("go").output == "ok!!"
    assert (model.shown("a").tools, model.shown("a").messages[0].content) == ([], "GO")
    with pytest.raises(TeamError, match="must be a Middleware"):
        load_team(write("agents: {a: {middleware: 'ops:shout'}}"))
