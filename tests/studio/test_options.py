"""Every part of a team that the page can set, and what an edit must keep."""

import pytest

from studio import shop
from studio.drafts import BILLING, TECH, TO_BILLING, TO_TECH, TRIAGE, edit, opened, put, shown
from tasuki import GuardrailTripped, TeamError, UsageError, load_team
from tasuki.studio.yaml_edit import data_of
from tasuki.teamfile import build
from tasuki.testing import ScriptedModel

COMMENTED = shop.TEAM.replace("      - to: billing", "      # Most go here.\n      - to: billing").replace(
    "label: money", "label: money  # for the drawing"
)


@pytest.mark.parametrize("kind", ["handoff", "forced"])
def test_a_change_of_kind_never_widens_the_context(folder, kind):
    draft = opened(folder, "version: 1\nentry: a\nagents:\n  a:\n    delegates: [b]\n  b:\n")
    edge = put(draft, "tool/a/b/0", "kind", kind)
    assert [edge.declared.context for edge in build(draft.version.document).edges] == ["none"]
    assert draft.version.picture.arrows[-1].label.endswith("task only")
    put(draft, edge, "kind", "tool")
    assert "context" not in draft.version.text


@pytest.mark.parametrize(
    ("kind", "moved"),
    [
        (
            "tool",
            "    delegates:\n      # Most go here.\n      # for the drawing\n      - to: billing  # the",
        ),
        ("forced", "    # Most go here.\n    # for the drawing\n    then:  # the usual"),
    ],
)
def test_an_edges_comments_move_with_it(folder, kind, moved):
    draft = opened(folder, COMMENTED)
    put(draft, TO_BILLING, "kind", kind)
    assert f"    handoffs:\n      - tech\n{moved}" in draft.version.text


def test_the_comments_of_an_only_edge_move_with_it(folder):
    draft = opened(folder, "version: 1\nentry: a\nagents:\n  a:\n    # why\n    then: b  # how\n  b:\n")
    put(draft, "forced/a/b/0", "kind", "handoff")
    assert draft.version.text.endswith("  a:\n    handoffs:\n      # why\n      - b  # how\n  b:\n")


def test_a_deleted_edge_leaves_no_comment_on_the_next(folder):
    draft = opened(folder, COMMENTED)
    edit(draft, "delete", subject=TO_BILLING)
    assert "    handoffs:\n      - tech\n" in draft.version.text


@pytest.mark.parametrize("name", ["look_up", "shop_tools:refund"])
def test_a_tool_that_is_ticked_again_has_its_options_place_and_comments(folder, name):
    text = shop.TEAM.replace("    tools: [refund]\n", shop.TUNED)
    draft = opened(folder, text)
    others = [other for other in shown(draft, BILLING, "tools").value if other != name]
    put(draft, BILLING, "tools", others)
    put(draft, BILLING, "name", "accounts")
    draft.save()
    put(draft, "member/accounts", "tools", [*others, name])
    put(draft, "member/accounts", "name", "billing")
    assert draft.version.text == text


def test_an_edge_keeps_its_options_when_its_target_changes(draft):
    edit(draft, "add")
    assert put(draft, TO_BILLING, "to", "agent_1") == "handoff/triage/agent_1/0"
    assert "      - to: agent_1  # the usual case\n        label: money\n" in draft.version.text
    with pytest.raises(UsageError, match="already has"):
        put(draft, TO_TECH, "to", "agent_1")


def test_limits(draft):
    for key, value in {"hops": "none", "cost": "0.5", "tokens": "9000"}.items():
        put(draft, "team", f"limits.{key}", value)
        assert shown(draft, "team", f"limits.{key}").value == value
    with pytest.raises(UsageError, match="whole number"):
        put(draft, "team", "limits.steps", "many")
    assert draft.version.document.spec.limits.given() == {"hops": None, "cost": 0.5, "tokens": 9000}
    for key in ("hops", "cost", "tokens"):
        put(draft, "team", f"limits.{key}", "")
    assert draft.version.text == shop.TEAM


@pytest.mark.parametrize("owner", ["team", TRIAGE])
def test_a_router_keeps_its_settings_while_it_is_off(draft, owner):
    put(draft, owner, "router", True)
    assert "router: true\n" in draft.version.text
    put(draft, owner, "router.precision", "0.9")
    put(draft, owner, "router", False)
    assert draft.version.text == shop.TEAM
    put(draft, TO_TECH, "examples", "It crashes.\n\nNo sound")
    put(draft, owner, "router", True)
    assert shown(draft, owner, "router.precision").value == "0.9"
    assert draft.version.document.spec.agents["triage"].handoffs[1].examples == ["It crashes.", "No sound"]


def test_a_module_from_the_command_line_is_listed_once_it_is_used(folder):
    (folder / "extras.py").write_text(shop.EXTRAS)
    draft = opened(folder, shop.TEAM, ["extras"])
    assert not draft.unsaved
    put(draft, TECH, "tools", ["weather"])
    put(draft, "team", "guardrails", "no_cards")
    put(draft, "team", "guardrails.0.message", "No card numbers.")
    draft.save()
    team = load_team(draft.path).override(model=ScriptedModel([]))
    assert draft.version.document.spec.modules == ["shop_tools", "extras"]
    assert [tool.name for tool in team.tools_of("tech")] == ["weather"]
    with pytest.raises(GuardrailTripped):
        team.run_sync("My card is 4242.")
    put(draft, "team", "guardrails.0", "")
    assert "guardrails" not in draft.version.text


def test_a_module_that_nothing_allows_is_out_of_reach(draft, folder):
    (folder / "extras.py").write_text(shop.EXTRAS)
    for subject, key, value in ((TECH, "tools", ["weather"]), ("team", "guardrails", "extras:no_cards")):
        with pytest.raises(UsageError, match="not on offer"):
            put(draft, subject, key, value)
    with pytest.raises(TeamError, match="no module 'extra'"):
        opened(folder, shop.TEAM, ["extra"])


def test_options_that_have_no_field_are_shown_and_kept(folder):
    options = "    hosted_tools: [web_search]\n    window: {messages: 20}\n"
    draft = opened(folder, shop.TEAM + options)
    assert draft.version.picture.boxes[TECH].tools == ["web_search"]
    assert "messages: 20" in shown(draft, TECH, "rest").value
    put(draft, TECH, "instructions", "New.")
    assert draft.version.text.endswith(options)


REMOTE = "remote_agents:\n  courier:\n    url: https://courier.example\n    then: tech\n"


def test_a_remote_agent_is_drawn_and_renamed_but_never_added(folder):
    draft = opened(folder, shop.TEAM + REMOTE)
    assert draft.version.picture.boxes["member/courier"].kind == "remote"
    assert draft.version.picture.arrows[-1].title == "courier → tech"
    put(draft, TECH, "name", "support")
    assert draft.version.text.endswith("    then: support\n")
    draft.path.write_text(shop.TEAM)
    draft.revert()
    with pytest.raises(UsageError, match="cannot call"):
        draft.undo()


def test_a_person_can_be_added_and_described(draft):
    person = edit(draft, "add", kind="person")
    edit(draft, "connect", subject=TECH, target=person, kind="handoff")
    put(draft, put(draft, person, "name", "desk"), "description", "Takes complaints.")
    assert build(draft.version.document).members["desk"].description == "Takes complaints."


TIMED = """\
version: 1
entry: triage
modules: [shop_tools]
on_busy: steer
notify: shop_tools:look_up
limits: {jobs: 3}
people:
  manager: {deadline: 5m}
agents:
  triage:
    tools:
      - {use: look_up, approval: true, background: true, deadline: {after: 4h, reason: Too late.}}
    hosted_tools: [{use: web_search, max_uses: 2}]
    handoffs: [{to: manager, approval: true, deadline: 15m}]
    delegates: [{to: billing, background: true, approval: true, deadline: 1h}]
  billing: {}
  tech: {}
"""


def test_edits_keep_background_work_and_deadlines(folder):
    draft = opened(folder, TIMED)
    before = data_of(TIMED)
    for subject, key, value, back in [
        ("member/triage", "tools", [], ["look_up"]),
        ("member/triage", "background", [], ["look_up"]),
        ("member/triage", "instructions", "Route.", ""),
        ("member/manager", "description", "The boss.", ""),
        ("handoff/triage/manager/0", "label", "up", ""),
        ("tool/triage/billing/0", "background", False, True),
        ("team", "limits.hops", "4", ""),
        ("team", "on_busy", "reject", "steer"),
    ]:
        put(draft, subject, key, value)
        assert data_of(draft.version.text) != before
        put(draft, subject, key, back)
        assert data_of(draft.version.text) == before
    put(draft, put(draft, "tool/triage/billing/0", "to", "tech"), "to", "billing")
    assert data_of(draft.version.text) == before
    with pytest.raises(UsageError, match="has no 'background'"):
        put(draft, "tool/triage/billing/0", "kind", "handoff")
