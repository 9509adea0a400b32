import json
import random
import traceback
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from tasuki import load_team
from tasuki.teamfile import TeamFileError, build, json_schema, parse, read, templates

FIXTURE = Path(__file__).parent / "fixtures" / "version-1.yaml"


def test_version_1_always_loads():
    team = load_team(FIXTURE, store=None)
    assert [(e.source, e.target, e.kind, e.label) for e in team.edges] == [
        ("triage", "billing", "handoff", "money"),
        ("triage", "manager", "handoff", ""),
        ("billing", "policy", "tool", "allowed?"),
        ("billing", "publish", "forced", "always"),
        ("publish", "__end__", "conditional", "True"),
        ("publish", "manager", "conditional", "False"),
    ]
    edge, delegate = team.edges[0].declared, team.edges[2].declared
    assert (edge.name, edge.note, edge.context.__name__) == ("to_billing", "Be brief.", "last_message")
    assert edge.input["required"] == ["intent", "customer_id"]
    assert (delegate.max_turns, delegate.remember, delegate.context) == (2, True, "summary")
    assert [tool.name for tool in team.tools_of("billing")] == ["pay_back", "files", "wiki"]
    assert (team.limits.hops, team.limits.cost, team.on_busy) == (4, 0.5, "reject")
    assert team.members["triage"].window.messages == 40


def test_the_published_schema_is_in_step():
    published = json.loads((files("tasuki.teamfile") / "team.schema.json").read_text())
    assert published == json_schema(), "Write json_schema() to team.schema.json"


def test_the_published_schema_takes_real_files_and_refuses_a_typo():
    validator = jsonschema.Draft202012Validator(json_schema())
    for text in (FIXTURE.read_text(), *(template.yaml for template in templates().values())):
        data = YAML(typ="safe").load(text)
        data.get("edges", [{}])[0].pop("to", None)  # its keys are truth values, which JSON lacks
        validator.validate(data)
    assert not validator.is_valid({"version": 1, "agents": {"a": {"handofs": []}}})


def test_data_can_be_written_back_as_the_same_document():
    data = read(FIXTURE).data
    assert parse(json.dumps(data)).data == data


@pytest.mark.parametrize("word", ["no", "on", "1.10", "2027-01-02", "007", "1e3", "12:30", "0x1F", "true"])
def test_a_word_stays_as_written(word):
    text = f"""
    version: 1
    entry: a
    agents:
      a:
        instructions: {word}
        handoffs:
          - {word}
      {word}:
        output:
          type: string
          enum:
            - {word}
    """
    team = build(parse(text))
    assert (team.members["a"].instructions, team.edges[0].target) == (word, word)
    assert team.members[word].output["enum"] == [word]


def test_a_field_decides_what_a_word_means():
    spec = parse("""
    version: 1
    sticky: no
    limits: {hops: 010, visits: null, depth: }
    models: {m: {name: "openai:x", extra_body: {n: 1, zip: 01234, country: no, text: "1", flag: true}}}
    agents: {a: {handoffs: [{to: a, note: no}, {to: a, note: "no"}]}}
    """).spec
    assert spec.sticky is False
    assert spec.limits.given() == {"hops": 10, "visits": None}
    assert spec.models["m"].extra_body == {"n": 1, "zip": "01234", "country": "no", "text": "1", "flag": True}
    assert [edge.note for edge in spec.agents["a"].handoffs] == [False, "no"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(tmp_path, encoding):
    path = tmp_path / "team.yaml"
    path.write_bytes(
        "version: 1\r\nagents:\r\n  受付:\r\n    instructions: |\r\n      a\r\n      b\r\n".encode(encoding)
    )
    assert load_team(path).members["受付"].instructions == "a\nb\n"


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 25))
TOWER = "x-0: &a0 [x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("agents:\n  a:\n  a:", 3, "given twice, here and on line 2"),
        ("agents:\n  a:\n    handofs: [a]", 3, "Did you mean 'handoffs'?"),
        ("agents:\n  billing:\n  a:\n    handoffs:\n      - billing\n      - biling", 6, "mean 'billing'?"),
        ("agents:\n  a:\n    then: END", 3, "'END' is not in the team"),
        ("agents:\n  a:\n    must_route: maybe", 3, "'must_route' must be true or false"),
        ("agents:\n  a:\n    role: Clerk", 3, "Write 'instructions'"),
        ("agents:\n  a:\n    temperature: 0", 3, "under 'models'"),
        ("agents:\n  a:\n    model: {name: 'openai:x'}", 3, "under 'models'"),
        ("agents:\n  a:\n    handoffs: human", 3, "under 'people'"),
        ("mcpServers:\n  s: {command: x}", 1, "Write 'mcp'"),
        ("mcp:\n  s: {command: [python, s.py]}", 2, "under 'args'"),
        ("mcp:\n  s: {type: stdio, command: x}", 2, "Leave it out"),
        ("agents:\n  - name: a", 1, "no '-'"),
        ("agents:\n  a:\n    instructions: Say: hi", 3, "in quotes"),
        ("agents:\n  a:\n    instructions: Refund order #5 now", 3, "drops all from ' #'"),
        ("entry:\u00a0a\nagents:", 2, "Line 1 has a no-break"),
        ("```yaml\nagents:", 1, "code block"),
        ("agents:\n\ta:", 2, "spaces, not tabs"),
        ("agents:\n  a: !!python/object/apply:os.getcwd []", 2, "no YAML tags"),
        ("agents: &a\n  a: *a", 2, "No finished &anchor"),
        ("agents:\n  a:\n---\nagents:", 4, "second document"),
        ("agents:\n  a:\npeople:\n  a:", 2, "also under 'people'"),
        ("models: {fast: 'openai:x'}\nmodel: fsat", 2, "Did you mean 'fast'?"),
        ("limits:\n  cost: $5", 2, "'cost' must be a number"),
        ("output:\n  type: object\n  propertes: {}", 3, "Did you mean 'properties'?"),
        ("description: a\nx-a: \x00", 2, "U+0000"),
        pytest.param("x-a: " + "[" * 5000, 1, "nested over 32", id="deep"),
        pytest.param(TOWER, 32, "nested over 32", id="deep by aliases"),
        pytest.param(BOMB, 16, "Aliases repeat over", id="aliases"),
        pytest.param("#" * 1_000_001, 1, "over 1,000,000 bytes", id="large"),
    ],
)
def test_a_fault_is_placed_and_explained(refusal, text, line, words):
    assert f"team.yaml:{line}: " in (message := str(refusal(text)))
    assert words in message


@pytest.mark.parametrize(
    ("text", "words"), [("", "starts with"), ("agents:", "Add 'version"), ("version: 2", "upgrade")]
)
def test_the_version_is_required(text, words):
    with pytest.raises(TeamFileError, match=words):
        parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "models: {m: {name: 'openai:x', api_key: SECRET}}",
        "models: {m: {name: 'openai:x', api_key: [SECRET]}}",
        "models: {m: {name: 'openai:x', api_key: 'SECRET}}",
        "models: {m: {name: 'openai:x', headers: {X-Api-Key: SECRET}}}",
        "mcp: {s: {url: 'http://localhost/', headers: {Authorization: Bearer SECRET}}}",
        "mcp: {s: {url: 'http://localhost/?api_key=SECRET'}}",
        "mcp: {s: {command: x, env: {GITHUB_TOKEN: SECRET}}}",
        "mcp: {s: {command: x, args: [--api-key, SECRET]}}",
        "store: postgresql://me:SECRET@localhost/db",
        "# sk-proj-SECRET00000000000000000000",
    ],
)
def test_a_key_is_refused_and_not_echoed(refusal, text):
    secret = "hunter" + "2222"
    error = refusal("agents: {a: }\n" + text.replace("SECRET", secret))
    assert secret not in "".join(traceback.format_exception(error)) + repr(error)


def test_grants_show_whether_an_edit_reaches_further():
    saved = "version: 1\nmodules: [tools]\nagents:\n  a:\n    tools: [refund]\n"
    grants = parse(saved).grants
    assert parse(saved + "  b: {tools: [other], model: 'openai:x'}").grants <= grants
    for edit in (
        "  b: {tools: ['os:system']}",
        "  b: {output: os.abort}",
        "  b: {handoffs: [{to: a, context: os.abort}]}",
        "  b: {router: {examples: ../x.csv}}",
        "mcp: {s: {command: x}}",
        "model: openai:${HOME}",
        "models: {m: {name: 'openai:x', base_url: 'http://localhost:1'}}",
        "nodes: {n: {team: other.yaml}}",
    ):
        assert not parse(saved + edit).grants <= grants, edit


def test_a_damaged_file_builds_or_is_refused():
    chance, refused = random.Random(1), 0
    words = [
        "",
        "[]",
        "{}",
        "[[a]]",
        "{a: b}",
        "null",
        "no",
        "-1",
        "1.5",
        "a",
        "[a, a]",
        "END",
        "{function: a}",
        "''",
    ]
    lines = FIXTURE.read_text().splitlines()
    for _ in range(150):
        damaged, index = lines.copy(), chance.randrange(len(lines))
        damaged[index] = f"{lines[index].partition(':')[0]}: {chance.choice(words)}"
        try:
            build(parse("\n".join(damaged), FIXTURE), store=None)
        except TeamFileError as error:
            refused += 1
            assert all(1 <= problem.line <= len(lines) for problem in error.problems)  # noqa: PT017
    assert 50 < refused < 150
