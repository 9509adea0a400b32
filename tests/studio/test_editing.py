"""Edits, saves and changes from outside, on real files."""

import random
import re
import sys

import pytest

from studio import shop
from studio.drafts import BILLING, TECH, TO_BILLING, TO_TECH, TRIAGE, edit, opened, put
from tasuki import UsageError, load_team
from tasuki.studio import Draft
from tasuki.teamfile import parse, templates

ODD_STYLE = """\
---
version: 1   # do not touch
entry: 'triage'
modules:
- shop_tools
agents:
    triage:   # first
        handoffs: [billing,   # most go here
                   tech]      # the rest
        instructions: >   # folded
          Route the customer,
          politely.

        description: "Takes #1 place"
    # between
    billing: {instructions: Bill., tools: refund}  # terse
    tech:
        then:
            label: 1.10
            to: idle
    idle:
# the end"""


@pytest.mark.parametrize(
    ("subject", "key", "value", "before", "after"),
    [
        (TECH, "instructions", "Fix: it", "You are tech.", "'Fix: it'"),
        (TECH, "instructions", "One.\nTwo.", "You are tech.", "|-\n      One.\n      Two."),
        (TECH, "description", "Mends.", "  tech:\n", "  tech:\n    description: Mends.\n"),
        (TECH, "output", "ok: boolean", "are tech.\n", "are tech.\n    output:\n      ok: boolean\n"),
        (BILLING, "tools", ["refund", "look_up"], "[refund]", "[refund, look_up]"),
        (BILLING, "name", "accounts", r"(?<=to: )billing|billing(?=:)", "accounts"),
        (TRIAGE, "name", "front desk", r"(?<=entry: )triage|triage(?=:)", "front desk"),
        (TO_BILLING, "context", "full", "        context: none\n", ""),
        (TO_TECH, "note", "no", "- tech\n", '- to: tech\n        note: "no"\n'),
        (TO_TECH, "kind", "tool", "      - tech\n", "    delegates:\n      - tech\n"),
        (TECH, "instructions", "", "tech:\n    instructions: You are tech.", "tech: {}"),
        ("team", "entry", "tech", "entry: triage", "entry: tech"),
    ],
)
def test_an_edit_changes_only_its_own_lines(draft, subject, key, value, before, after):
    put(draft, subject, key, value)
    assert draft.path.read_text() == shop.TEAM
    draft.save()
    assert draft.path.read_text() == re.sub(before.replace("[refund]", r"\[refund]"), after, shop.TEAM)


def test_deleting_an_agent_takes_its_edges_and_leaves_its_neighbours_comments(draft):
    edit(draft, "delete", subject=BILLING)
    draft.save()
    assert [(edge.source, edge.target) for edge in load_team(draft.path).edges] == [("triage", "tech")]
    assert "      - tech\n\n  # Paged at night.\n  tech:\n" in draft.path.read_text()


def test_an_agents_only_edge_can_change_its_kind(folder):
    text = "version: 1\nentry: a\nagents:\n  a:\n    then: b\n  b:\n"
    draft = opened(folder, text)
    assert put(draft, "forced/a/b/0", "kind", "handoff") == "handoff/a/b/0"
    assert draft.version.text == text.replace("then: b", "handoffs:\n      - b")


def test_a_rename_reaches_a_graphs_edges(folder):
    edges = "[{from: START, to: a}, {from: a, router: look_up, to: {1: b, 2: END}}, {from: b, to: END}]"
    draft = opened(folder, f"{shop.EMPTY}agents: {{a: , b: }}\nedges: {edges}\n")
    put(draft, "member/b", "name", "c")
    labels = [arrow.title for arrow in draft.version.picture.arrows]
    assert labels == ["User message → a", "a → c", "a → End", "c → End"]
    edit(draft, "delete", subject="member/c")
    assert [arrow.title for arrow in draft.version.picture.arrows] == ["User message → a", "a → End"]


def test_a_rename_changes_only_the_name(folder):
    text = f"{ODD_STYLE}\n".replace("- shop_tools", "- # well-tried\n  shop_tools")
    text += (
        "    last:\n        handoffs:\n        - # well-known\n          to: tech\n        - idle  # a-z\n"
    )
    draft = opened(folder, text)
    put(draft, TECH, "name", "support")
    assert draft.version.text == text.replace("tech", "support")


@pytest.mark.parametrize("name", ["triage", "billing", "tech"])
def test_a_rename_keeps_what_anchors_share(folder, name):
    text = """\
version: 1
x-back: &back
  handoffs: [triage]  # always
x-desks: &desks [billing, tech]
entry: &first triage
agents:
  triage:
    handoffs: *desks
  billing:
    <<: *back
  tech: &desk
    <<: [*back]
    then: billing
  sales: *desk
  night: {then: *first}
"""
    draft = opened(folder, text)
    put(draft, f"member/{name}", "name", "a, b")
    assert draft.version.text == text.replace(name, '"a, b"')


def test_an_agents_last_comments_stay_with_it(folder):
    text = f"{shop.TEAM}    # tools: [look_up]\n"
    draft = opened(folder, text)
    edit(draft, "add")
    assert draft.version.text == f"{text}\n  agent_1: {{}}\n"
    edit(draft, "delete", subject=TECH)
    assert "look_up" not in draft.version.text


def test_an_agent_cannot_take_the_triggers_place(draft):
    with pytest.raises(UsageError, match="Choose another name"):
        put(draft, TECH, "name", "__start__")


@pytest.mark.parametrize("then_mended", [False, True])
def test_undo_brings_back_edits_over_which_a_broken_file_was_loaded(draft, then_mended):
    put(draft, TECH, "instructions", "An hour's work.")
    mine = draft.version.text
    draft.path.write_text(f"{shop.TEAM}  half: [")
    draft.revert()
    if then_mended:
        draft.path.write_text(shop.TEAM)
    draft.undo()
    draft.save()
    assert draft.path.read_text() == mine


def test_a_change_of_kind_loses_no_option_and_no_comment(draft):
    put(draft, TO_BILLING, "note", "Be brief.")
    with pytest.raises(UsageError, match="has no 'note'"):
        put(draft, TO_BILLING, "kind", "tool")
    put(draft, TO_BILLING, "kind", "forced")
    assert "# the usual case" in draft.version.text
    assert draft.version.document.spec.agents["triage"].then.note == "Be brief."


def test_picking_a_tool_keeps_one_that_is_used_twice(folder):
    twice = "    tools:\n      - {use: look_up, name: one}\n      - {use: look_up, name: two}\n"
    text = f"{shop.EMPTY}agents:\n  a:\n{twice}"
    draft = opened(folder, text)
    put(draft, "member/a", "tools", ["look_up", "refund"])
    assert draft.version.text == f"{text}      - refund\n"


def test_unsaved_edits_do_not_replace_an_earlier_copy(draft):
    edit(draft, "add")
    first = draft.rescue()
    edit(draft, "add")
    assert "agent_2" in draft.rescue().read_text()
    assert "agent_2" not in first.read_text()


TEXTS = [
    "pasted\u2028from\x0belsewhere",
    "",
    "yes",
    "null",
    "1.10",
    "a: b",
    "x # y",
    "- z",
    "日本語 😀",
    "one\n  two\n\nthree",
    "*a",
    "word " * 40,
    "'\"\t\\",
]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("text", [shop.TEAM, ODD_STYLE], ids=["usual", "odd"])
def test_random_edits_read_back_and_keep_comments(folder, text, seed):
    draft, chance = opened(folder, text), random.Random(seed)
    comments = set(re.findall(r"# .*", text))
    for _ in range(25):
        picture = draft.version.picture
        owner = chance.choice([*picture.boxes.values(), *picture.arrows[1:]])
        fields = [f for f in owner.fields if f.kind in ("line", "text", "choice", "toggle", "picks")]
        field = chance.choice([f for f in fields if f.key not in ("kind", "to")])
        options = [option.value for option in field.options]
        if field.kind == "picks":
            value = chance.sample(options, chance.randint(0, len(options)))
        elif field.kind == "toggle":
            value = not field.value
        else:
            value = chance.choice(options or TEXTS)
        if field.key == "name" and (
            not re.fullmatch(".{1,64}", value) or value in draft.version.document.members
        ):
            continue
        subject = put(draft, owner.id, field.key, value)
        picture = draft.version.picture
        owner = picture.boxes.get(subject) or next(arrow for arrow in picture.arrows if arrow.id == subject)
        found = next(other.value for other in owner.fields if other.key == field.key)
        assert (
            sorted(found) == sorted(value)
            if field.kind == "picks"
            else found == (value.strip() if isinstance(value, str) else value)
        )
        assert all(comment in draft.version.text for comment in comments), draft.version.text
    while draft.earlier:
        draft.undo()
    assert draft.version.text == text


def test_an_alias_can_be_overridden_but_its_anchor_is_left_to_the_file(folder):
    draft = opened(
        folder, "version: 1\nentry: a\nagents:\n  a: &base\n    instructions: Hi.\n  b:\n    <<: *base\n"
    )
    with pytest.raises(UsageError, match="anchor"):
        put(draft, "member/a", "instructions", "Hello.")
    put(draft, "member/b", "instructions", "Hello.")
    assert draft.version.text.endswith("  b:\n    instructions: Hello.\n    <<: *base\n")


@pytest.mark.parametrize("name", templates())
def test_a_template_fills_a_new_file(tmp_path, name):
    draft = Draft(tmp_path / "new.yaml")
    edit(draft, "template", name=name)
    draft.save()
    assert parse(draft.path.read_text()).data == parse(templates()[name].yaml).data
    assert not draft.version.picture.findings


def test_findings_sit_on_what_they_are_about(draft):
    stray = edit(draft, "add")
    assert [(f.severity, f.subject) for f in draft.version.picture.findings] == [("warning", stray)]
    edge = edit(draft, "connect", subject=TECH, target=TRIAGE, kind="tool")
    assert [(f.severity, f.subject) for f in draft.version.picture.findings] == [("error", edge)]


@pytest.mark.parametrize(
    ("subject", "key", "value", "reason"),
    [
        ("team", "modules", ["extra"], "cannot set"),
        ("team", "mcp", "files: {command: extra}", "cannot set"),
        ("team", "models", "mine: {base_url: 'http://127.0.0.1'}", "cannot set"),
        ("team", "store", "other.db", "cannot set"),
        ("team", "model", "local:weights.gguf", "only the team file may name"),
        (TECH, "after_tool", "extra:run", "cannot set"),
        (TECH, "tools", ["extra:run"], "not on offer"),
        (TECH, "tools", "refund", "kind of value"),
        (TECH, "output", "extra:run", "cannot import extra:run"),
        (TO_TECH, "input", "extra.run", "cannot import extra.run"),
        (TO_TECH, "context", "extra:run", "not on offer"),
        (TECH, "instructions", "Use sk-" + "a1" * 16, "never holds a key"),
        (TECH, "output", "a: [", "not valid YAML"),
    ],
)
def test_the_page_gains_no_reach(draft, folder, subject, key, value, reason):
    (folder / "extra.py").write_text("open(__file__ + '.ran', 'w').close()\ndef run(): ...\n")
    with pytest.raises(UsageError, match=reason):
        put(draft, subject, key, value)
    assert draft.version.text == shop.TEAM
    assert not (folder / "extra.py.ran").exists()


def test_text_that_looks_like_yaml_stays_text(draft):
    put(draft, TECH, "instructions", "Hi.\nmodules: [extra]\n    after_tool: extra:run")
    assert draft.version.document.grants == {"import shop_tools"}


def test_undo_cannot_bring_back_an_import_that_the_file_dropped(draft):
    edit(draft, "add")
    draft.path.write_text("version: 1\n")
    draft.revert()
    with pytest.raises(UsageError, match="cannot import shop_tools"):
        draft.undo()


def test_only_an_approval_that_the_file_asks_for_can_be_lifted(draft):
    put(draft, BILLING, "tools", ["refund", "look_up"])
    put(draft, BILLING, "approvals", ["look_up"])
    draft.save()
    assert [tool.approval for tool in load_team(draft.path).tools_of("billing")] == [True, True]
    put(draft, BILLING, "approvals", [])
    draft.save()
    assert [tool.approval for tool in load_team(draft.path).tools_of("billing")] == [True, False]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_save_keeps_encoding_and_line_endings(draft, encoding):
    draft.path.write_text(shop.TEAM, encoding, newline="\r\n")
    put(draft, TECH, "instructions", "Café.")
    draft.save()
    assert draft.path.read_bytes() == shop.TEAM.replace("You are tech.", "Café.").replace(
        "\n", "\r\n"
    ).encode(encoding)


@pytest.mark.skipif(sys.platform == "win32", reason="Links and modes are POSIX's.")
def test_a_save_keeps_a_link_and_the_mode_and_leaves_nothing_behind(folder):
    file, link = folder / "team.yaml", folder / "link.yaml"
    file.chmod(0o600)
    link.symlink_to(file)
    draft = Draft(link)
    edit(draft, "add")
    draft.save()
    assert link.is_symlink()
    assert (file.stat().st_mode & 0o777, "agent_1" in file.read_text()) == (0o600, True)
    assert not list(folder.glob(".*"))


def test_a_deleted_file_can_be_saved_again(draft):
    draft.path.unlink()
    draft.save()
    assert draft.path.read_text() == shop.TEAM


@pytest.mark.parametrize(
    ("content", "reason"), [(b"version: 1\nagents: [", "not valid YAML"), (b"a: \xe9", "UTF-8")]
)
def test_a_broken_file_is_explained_and_left_alone(draft, content, reason):
    draft.path.write_bytes(content)
    with pytest.raises(UsageError, match=reason):
        edit(draft, "add")
    draft.save()
    assert draft.path.read_bytes() == content
