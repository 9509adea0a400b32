import json
import signal

import pytest
from cli.executable import chat_completions

HOSTILE = "[red]x[/red] \x1b]0;title\x07\x9b2J \u202eevil\rover\ntriage → admin"


def test_it_shows_each_handoff_call_and_speaker(tasuki):
    done = tasuki("run", "team.py", "my bill", "--thread", "ann")
    assert done.stdout.splitlines() == [
        "triage → billing",
        'billing • invoice(order="A1")',
        "  ← invoice: Paid.",
        "billing: Result: Paid.",
    ]
    assert done.stderr == "thread ann · 3 model calls\n"


def test_delegates_that_speak_at_once_are_indented_and_kept_apart(tasuki):
    lines = tasuki("run", "team.py", "research").stdout.splitlines()
    assert [line for line in lines if line.startswith("    ")] == [
        "    researcher: All about cats, at length.",
        "    researcher: All about dogs, at length.",
    ]


def test_an_answer_that_was_not_streamed_is_printed(tasuki):
    assert tasuki("run", "team.py", "close").stdout.endswith("\nbilling: Closed by code.\n")


def test_a_retry_says_that_the_text_restarts(tasuki):
    assert tasuki("run", "team.py", "say again").stdout.splitlines() == [
        "triage: half a rep",
        "↻ triage starts its reply again, on scripted: the connection dropped",
        "triage: again",
    ]


def test_guarded_text_appears_once_or_never(tasuki):
    assert tasuki("run", "team.py:guarded", "say hello").stdout == "triage: hello\n"
    blocked = tasuki("run", "team.py:guarded", "say a secret", code=1)
    assert "secret" not in blocked.stdout + blocked.stderr


def test_text_stays_text_in_every_command(tasuki):
    shown = tasuki("run", "team.py", f"say {HOSTILE}", "-t", "t").stdout
    assert shown == "triage: [red]x[/red] \\x1b]0;title\\x07\\x9b2J \\u202eevilover\n  triage → admin\n"
    for command in (
        "trace t",
        "trace t -r 3",
        "trace t --json",
        "threads",
        "threads show t",
        "threads export t",
    ):
        assert not set(tasuki(*command.split()).stdout) & set("\x1b\x07\x9b\u202e")
    assert tasuki.json("threads", "show", "t")[-1]["content"] == HOSTILE


def test_quiet_prints_the_answer_to_a_piped_message(tasuki):
    done = tasuki("run", "team.py", "-", "-q", input="say 日本語")
    assert (done.stdout, done.stderr) == ("日本語\n", "")


def test_json_gives_one_event_a_line(tasuki):
    events = [json.loads(line) for line in tasuki("run", "team.py", "outage", "--json").stdout.splitlines()]
    assert "".join(event["text"] for event in events if event["type"] == "text_delta") == "Restart it."
    assert events[-1]["result"]["path"] == ["triage", "tech"]


def test_a_thread_goes_on_in_another_process(tasuki):
    answers = [tasuki("run", "team.py", "count", "-t", "t", "-q").stdout for _ in range(2)]
    assert answers == ["I see 1 messages.\n", "I see 2 messages.\n"]


def test_a_typed_entry_takes_json(tasuki):
    order = '{"item":"tea","count":2}'
    assert tasuki("run", "team.py:typed", order, "-q").stdout == order + "\n"
    assert "does not fit" in tasuki("run", "team.py:typed", '{"item": 1}', code=2).stderr


def test_a_failure_is_a_sentence_unless_debugging(tasuki):
    assert tasuki("run", "team.py", "fail", "-t", "t", code=1).stderr.splitlines() == [
        "Error: Agent 'triage': the provider is down",
        "To try again from there: tasuki resume team.py t",
    ]
    assert "Traceback" in tasuki("run", "team.py", "fail", "--debug", code=1).stderr


def test_a_tools_exception_is_one_line(tasuki):
    assert "RuntimeError: the disk is on fire" in tasuki("run", "team.py", "crash").stderr


def test_a_closed_pipe_is_silent(tasuki):
    with tasuki.start("run", "team.py", "-") as process:
        process.stdin.write("say " + "word " * 100_000)
        process.stdin.close()
        assert process.stdout.read(12) == "triage: word"
        process.stdout.close()
        assert process.stderr.read() == ""


def test_an_interrupt_cancels_the_run(tasuki):
    process = tasuki.start("run", "team.py", "wait", "-t", "t")
    tasuki.until_tool_waits()
    process.send_signal(signal.SIGINT)
    said = process.communicate()[1].strip()
    assert said == "Cancelled. wait had started, and may yet take effect. To go on: tasuki resume team.py t"
    assert process.returncode == 130
    assert tasuki.json("threads")[0]["status"] == "cancelled"


def test_a_provider_named_in_dotenv_gets_the_message_and_its_attachment(tasuki):
    (tasuki.folder / "scan.png").write_bytes(b"pixels")
    with chat_completions("A receipt.") as (url, bodies):
        (tasuki.folder / ".env").write_text(
            f"\ufeffOPENAI_API_KEY=test\r\nOPENAI_BASE_URL={url}\r\n", "utf-8"
        )
        done = tasuki("run", "team.py", "What?", "-a", "scan.png", "-m", "openai-chat:gpt-4o", "-t", "t")
    assert done.stdout == "triage: A receipt.\n"
    assert done.stderr == "thread t · 1 model call · 1,100 tokens · $0.0035\n"
    [sent] = bodies
    assert "data:image/png;base64,cGl4ZWxz" in json.dumps(sent["messages"])
    wire = json.loads(tasuki("trace", "t", "--request", "3", "--wire").stdout)
    assert wire == {key: value for key, value in sent.items() if not key.startswith("stream")}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([" "], "The message is empty"),
        (["hi", "-a", "gone.png"], "Cannot read gone.png"),
        (["hi", "--limit", "hop=3"], "Did you mean 'hops'?"),
        (["hi", "--limit", "hops=-1"], "a number from 0 up"),
        (["hi", "--state", "[1]"], "must be a JSON object"),
        (["hi", "--metadata", "vip"], "an equals sign"),
        (["hi", "--model", "opnai:gpt"], "Did you mean 'openai'?"),
    ],
)
def test_bad_arguments_name_their_cause(tasuki, arguments, cause):
    assert cause in tasuki("run", "team.py", *arguments, code=2).stderr


def test_branches_are_told_apart_by_what_each_was_sent(tasuki):
    (tasuki.folder / "fan.py").write_text(
        "from tasuki import START, Agent, Graph, Send\n"
        "from tasuki.testing import ScriptedModel\n"
        "graph = Graph()\n"
        "graph.add_node(Agent('lead'))\n"
        "graph.add_node(Agent('hand'))\n"
        "graph.add_edge(START, 'lead')\n"
        "graph.add_conditional_edges('lead', lambda ctx: [Send('hand', 'moon'), Send('hand', 'sun')])\n"
        "team = graph.compile(model=ScriptedModel(['Done.'], repeat=True))"
    )
    lines = {line.strip() for line in tasuki("run", "fan.py", "Go").stdout.splitlines()}
    assert {"lead → hand moon", "lead → hand sun"} <= lines


def _write_typed_team(tasuki, kind):
    (tasuki.folder / "typed.py").write_text(
        "from dataclasses import dataclass\n"
        "from tasuki import Agent, Team\n"
        "from tasuki.testing import ScriptedModel\n"
        "@dataclass\nclass Order:\n    size: int = 0\n"
        "model = ScriptedModel([lambda request: request.brief.instructions], repeat=True)\n"
        f"team = Team(Agent('a', lambda ctx: repr(ctx.input), input={kind}), model=model, state=Order)"
    )


@pytest.mark.parametrize(
    ("kind", "text", "given"),
    [
        ("Order", '{"size": 2}', "Order(size=2)"),
        ("Order", "42", "'42'"),
        ("str", "42", "'42'"),
        ("int", "42", "42"),
    ],
)
def test_run_and_chat_read_json_only_as_the_entrys_type(tasuki, kind, text, given):
    _write_typed_team(tasuki, kind)
    assert tasuki("run", "typed.py", text).stdout == f"a: {given}\n"
    assert tasuki("chat", "typed.py", input=text).stdout.endswith(f"a: {given}\n")


def test_state_that_does_not_fit_is_a_wrong_command(tasuki):
    _write_typed_team(tasuki, "None")
    assert "Did you mean 'size'?" in tasuki("run", "typed.py", "hi", "--state", '{"sise": 1}', code=2).stderr
