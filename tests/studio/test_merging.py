"""Unsaved edits, when the file changes too."""

import pytest

from studio import shop
from studio.drafts import BILLING, TECH, TO_BILLING, TO_TECH, TRIAGE, edit, opened, put, shown
from tasuki import UsageError


def outside(draft, old, new):
    text = draft.path.read_text()
    assert old in text
    draft.path.write_text(text.replace(old, new))
    draft.sync()


def choose(draft, side):
    draft.resolve({conflict.id: side for conflict in draft.conflicts})


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [
        ((TECH, "instructions", "Mine."), ("You are billing.", "Theirs.")),
        ((TECH, "instructions", "Mine."), ("# Paged at night.", "# Paged by day.")),
        ((TECH, "instructions", "Mine."), ("are tech.\n", "are tech.\n    must_call: [look_up]\n")),
        ((TECH, "instructions", "Mine."), ("are tech.\n", "are tech.  # short\n")),
        ((TRIAGE, "instructions", "You are first. Route the customer."), ("the customer", "them")),
        ((TECH, "name", "support"), ("You are tech.", "Theirs.")),
        ((TECH, "name", "support"), ("[refund]\n", "[refund]\n    then: tech\n")),
        ((TO_BILLING, "kind", "forced"), ("You are tech.", "Theirs.")),
        ((TO_TECH, "label", "bugs"), ("- tech\n", "- to: tech\n        context: none\n")),
        (("team", "limits.hops", "3"), ("entry: triage\n", "entry: triage\nsticky: false\n")),
    ],
)
def test_changes_that_do_not_overlap_are_merged(draft, folder, mine, theirs):
    put(draft, *mine)
    outside(draft, *theirs)
    assert not draft.conflicts
    merged = draft.version.text
    # It is what the same edit makes of the changed file, and undoing it leaves that file.
    draft.undo()
    assert draft.version.text == shop.TEAM.replace(*theirs)
    again = opened(folder, draft.version.text)
    put(again, *mine, was=shop_value(folder, *mine[:2]))
    assert merged == again.version.text


def shop_value(folder, subject, key):
    (folder / "other").mkdir()
    return shown(opened(folder / "other", shop.TEAM), subject, key).value


def test_both_sides_can_add_to_one_list_and_one_section(draft):
    edit(draft, "add")
    edit(draft, "connect", subject=TRIAGE, target="member/agent_1", kind="handoff")
    put(draft, BILLING, "tools", ["refund", "look_up"])
    draft.path.write_text(shop.TEAM.replace("- tech\n", "- tech\n      - sales\n") + "  sales: {}\n")
    outside(draft, "    tools: [refund]\n", "")
    draft.save()
    agents = draft.version.document.spec.agents
    assert [edge.to for edge in agents["triage"].handoffs] == ["billing", "tech", "agent_1", "sales"]
    assert [tool.use for tool in agents["billing"].tools] == ["look_up"]
    assert draft.path.read_text() == draft.version.text


def test_an_edit_follows_a_rename_in_the_file(draft):
    put(draft, TECH, "description", "Mine.")
    draft.path.write_text(shop.TEAM.replace("tech:", "support:").replace("- tech", "- support"))
    draft.sync()
    assert shown(draft, "member/support", "description").value == "Mine."


@pytest.mark.parametrize(("side", "kept"), [("mine", "Mine."), ("theirs", "Theirs.")])
def test_only_a_real_conflict_is_a_choice(draft, folder, side, kept):
    put(draft, TECH, "instructions", "Mine.")
    put(draft, TECH, "description", "Only mine.")
    draft.path.write_text(shop.TEAM.replace("You are tech.", "Theirs.").replace("money", "only theirs"))
    with pytest.raises(UsageError, match="conflict"):
        draft.save()
    assert [(c.title, c.mine, c.theirs) for c in draft.conflicts] == [
        ("tech / instructions", "Mine.", "Theirs.")
    ]
    choose(draft, side)
    draft.save()
    assert all(text in draft.path.read_text() for text in (kept, "Only mine.", "only theirs"))
    copies = [copy.read_text() for copy in folder.glob("*.unsaved*")]
    assert ["Mine." in copy for copy in copies] == [True] * (side == "theirs")


def test_undo_takes_back_a_choice_for_the_file(draft):
    put(draft, TECH, "instructions", "Mine.")
    draft.path.write_text(shop.TEAM.replace("You are tech.", "Theirs.").replace("money", "cash"))
    draft.sync()
    choose(draft, "theirs")
    draft.undo()
    assert draft.version.text == shop.TEAM.replace("You are tech.", "Mine.").replace("money", "cash")


def test_a_choice_does_not_hold_for_a_value_that_the_user_never_saw(draft):
    put(draft, TECH, "instructions", "Mine.")
    outside(draft, "You are tech.", "Theirs.")
    draft.path.write_text(shop.TEAM.replace("You are tech.", "Newer."))
    choose(draft, "mine")
    assert [conflict.theirs for conflict in draft.conflicts] == ["Newer."]


@pytest.mark.parametrize(("side", "edges"), [("mine", ["tech"]), ("theirs", [])])
def test_a_new_edge_to_an_agent_that_the_file_deleted_is_a_conflict(draft, side, edges):
    edit(draft, "connect", subject=BILLING, target=TECH, kind="handoff")
    draft.path.write_text(shop.TEAM.partition("\n  # Paged")[0].replace("      - tech\n", ""))
    draft.sync()
    assert [(conflict.title, conflict.theirs) for conflict in draft.conflicts] == [("tech", "(removed)")]
    choose(draft, side)
    assert [edge.to for edge in draft.version.document.spec.agents["billing"].handoffs] == edges


def test_edits_wait_for_a_broken_file_to_be_fixed(draft):
    put(draft, TECH, "instructions", "Mine.")
    outside(draft, "[refund]", "[refund")
    assert [conflict.title for conflict in draft.conflicts] == ["The whole file"]
    outside(draft, "[refund", "[look_up]")
    assert draft.version.text == shop.TEAM.replace("You are tech.", "Mine.").replace("[refund]", "[look_up]")


def test_keeping_my_side_cannot_bring_back_an_import(folder):
    draft = opened(folder, shop.TEAM.replace("[refund]", "[shop_tools:refund]"))
    put(draft, BILLING, "description", "Mine.")
    draft.path.write_text("version: 1\nagents: {triage: , tech: }\n")
    draft.sync()
    with pytest.raises(UsageError, match="cannot import"):
        choose(draft, "mine"), choose(draft, "mine")
    draft.sync()
    assert draft.conflicts


def test_loading_the_file_keeps_the_edits_on_disk_at_once(draft, folder):
    put(draft, TECH, "instructions", "Mine.")
    outside(draft, "You are tech.", "Theirs.")
    draft.revert()
    assert "Mine." in (folder / draft.set_aside).read_text()


def test_typing_that_began_before_a_change_never_overwrites_it(draft):
    was = shown(draft, TRIAGE, "instructions").value
    outside(draft, "Route the customer.", "Route them.")
    with pytest.raises(UsageError, match="at the same time"):
        put(draft, TRIAGE, "instructions", "You are triage. Help them.", was)
    put(draft, TRIAGE, "instructions", "You are first. Route the customer.", was)
    assert shown(draft, TRIAGE, "instructions").value == "You are first. Route them."
