"""Editing in Chromium: nothing typed is lost, and every part of a team can be set."""

import re

import pytest
from playwright.sync_api import expect

from studio import shop
from studio.pages import add_agent, box, button, field
from tasuki import load_team
from tasuki.teamfile import read


@pytest.fixture
def file(folder):
    return folder / "team.yaml"


def status(page):
    return page.get_by_role("banner").get_by_role("status")


def unfold(page, group):
    page.locator("summary").get_by_text(group, exact=True).click()


def save(page):
    button(page, "Save").click()
    expect(status(page)).to_have_text("No changes to save")


def test_a_change_outside_is_merged_and_only_a_conflict_is_a_choice(launch, page, file, audit):
    page.goto(launch().link)
    add_agent(page, "sales", "You sell.")
    file.write_text(shop.TEAM.replace("You are tech.", "You fix things."))
    expect(box(page, "tech")).to_contain_text("You fix things.")
    expect(box(page, "sales")).to_be_visible()

    box(page, "billing").click()
    field(page, "Instructions").fill("Mine.")
    field(page, "Instructions").blur()
    expect(box(page, "billing")).to_contain_text("Mine.")
    file.write_text(file.read_text().replace("You are billing.", "Theirs."))
    expect(status(page)).to_have_text("Unsaved: in conflict")
    button(page, "Save").click()
    expect(page.get_by_text("Not saved")).to_be_visible()
    audit()
    button(page, "Compare").click()
    page.get_by_role("radio", name="Theirs.").check()
    audit()
    button(page, "Merge").click()
    expect(page.get_by_text("Your version is kept in team.yaml.unsaved.")).to_be_visible()
    save(page)
    assert all(text in file.read_text() for text in ("Theirs.", "You sell.", "You fix things."))
    assert "Mine." in file.with_name("team.yaml.unsaved").read_text()


def test_edits_that_are_set_aside_outlast_the_studio(launch, page, file):
    studio = launch()
    page.goto(studio.link)
    add_agent(page, "sales", "You sell.")
    file.write_text("version: [")
    button(page, "Load the file").click()
    expect(page.get_by_text("team.yaml cannot be drawn")).to_be_visible()
    studio.process.kill()
    assert "You sell." in file.with_name("team.yaml.unsaved").read_text()


def test_refused_text_outlasts_its_form_and_a_reload(launch, page, file, audit):
    page.goto(launch().link)
    box(page, "tech").click()
    unfold(page, "Schemas")
    button(page, "Edit as YAML").last.click()
    field(page, "Output schema").fill("steps: [string")
    box(page, "billing").click()
    expect(status(page)).to_have_text("1 field not applied")
    page.reload()
    expect(page.get_by_label("Problems")).to_contain_text("Output schema of tech is not applied.")
    button(page, "Show").click()
    expect(field(page, "Output schema")).to_have_value("steps: [string")
    audit()
    field(page, "Output schema").fill("steps: [string]")
    save(page)
    assert load_team(file).members["tech"].output_schema.schema["properties"]["steps"]["type"] == "array"


def test_text_being_typed_is_neither_lost_nor_written_over_a_change(launch, page, file):
    page.goto(launch().link)
    box(page, "triage").click()
    instructions = field(page, "Instructions")
    instructions.fill("You are first. Route the customer.")
    expect(status(page)).to_have_text("Unsaved changes")
    file.write_text(shop.TEAM.replace("Route the customer.", "Route them."))
    expect(box(page, "triage")).to_contain_text("Route them.")
    instructions.blur()
    expect(instructions).to_have_value("You are first. Route them.")
    save(page)

    instructions.fill("Mine.")
    file.write_text("version: [")
    expect(page.get_by_label("What you typed in Instructions of triage")).to_have_value("Mine.")
    file.write_text(shop.TEAM)
    expect(instructions).to_have_value("Mine.")
    page.keyboard.press("Control+s")
    expect(page.get_by_label("What the file has in")).to_have_value("You are triage. Route the customer.")
    assert file.read_text() == shop.TEAM
    button(page, "Keep mine").click()
    expect(box(page, "triage")).to_contain_text("Mine.")


def test_an_edge_and_a_tool_keep_what_they_had(launch, page, file):
    text = shop.TEAM.replace(
        "    tools: [refund]\n", f"{shop.TUNED}    delegates:\n      - tech  # for bugs\n"
    )
    file.write_text(text)
    page.goto(launch().link)
    box(page, "billing").click()
    tool = field(page, "Tools").get_by_role("checkbox", name="look_up")
    tool.uncheck()
    expect(box(page, "billing")).not_to_contain_text("2 tools")
    button(page, "billing → tech: as a tool").click()
    field(page, "Kind").select_option("Handoff")
    expect(button(page, "billing → tech: handoff · task only")).to_be_visible()
    expect(field(page, "Context")).to_have_value("none")
    field(page, "Target").select_option("triage")
    expect(page.get_by_role("heading", name="billing → triage")).to_be_visible()
    box(page, "billing").click()
    tool.check()
    save(page)
    assert (
        f"{shop.TUNED}    handoffs:\n      - to: triage  # for bugs\n        context: none\n"
        in file.read_text()
    )


def test_a_whole_team_from_the_page(launch, page, file, audit):
    file.with_name("extras.py").write_text(shop.EXTRAS)
    page.goto(launch("team.yaml", "--module", "extras").link)
    for group in ("Limits", "Guardrails", "Router"):
        unfold(page, group)
    field(page, "Handoffs in a run").fill("4")
    field(page, "New guardrail").select_option("no_cards")
    button(page, "Add").click()
    field(page, "It checks").select_option("The team's answer")
    field(page, "Use a router").check()
    field(page, "Precision").fill("0.9")
    audit()

    box(page, "tech").click()
    field(page, "Tools").get_by_role("checkbox", name="weather").check()
    button(page, "Open the large editor").click()
    page.keyboard.press("Control+End")
    page.keyboard.type("\nBe brief.")
    assert page.get_by_role("dialog").get_by_role("textbox").bounding_box()["height"] > 500
    audit()
    page.keyboard.press("Escape")
    expect(button(page, "Open the large editor")).to_be_focused()

    unfold(page, "Schemas")
    output = field(page, "Output schema")
    button(output, "Add field").click()
    page.keyboard.type("urgency")
    output.get_by_label("Type of field 1").select_option("One of…")
    output.get_by_label("Choices of field 1").fill("now | later")
    button(output, "Add field").click()
    page.keyboard.type("steps")
    output.get_by_label("Type of field 2").select_option("List of texts")
    output.get_by_label("Required").last.uncheck()
    audit()
    save(page)

    team = load_team(file)
    settings, tech = read(file).spec, team.members["tech"]
    assert (settings.limits.hops, settings.router.precision) == (4, 0.9)
    assert [(guardrail.check, guardrail.on) for guardrail in settings.guardrails] == [("no_cards", "output")]
    assert ([tool.name for tool in tech.tools], tech.instructions) == (
        ["weather"],
        "You are tech.\nBe brief.",
    )
    assert tech.output_schema.schema["required"] == ["urgency"]
    assert tech.output_schema.schema["properties"] == {
        "urgency": {"type": "string", "enum": ["now", "later"]},
        "steps": {"type": "array", "items": {"type": "string"}},
    }


def test_cards_name_the_model_that_is_used(launch, page, file):
    file.write_text(f"{shop.TEAM}    model: anthropic:claude-sonnet-5-5\n")
    page.goto(launch("team.yaml", "--model", "openai-chat:other").link)
    expect(box(page, "tech")).to_contain_text("openai-chat:other")
    box(page, "tech").click()
    expect(field(page, "Model")).to_have_accessible_description(re.compile("Not used now.*openai-chat:other"))


def test_a_loop_of_forced_edges_is_marked(launch, page, file):
    file.write_text(f"{shop.TEAM}    then: billing\n")
    page.goto(launch().link)
    box(page, "billing").click()
    field(page, "Kind of the new edge").select_option("Forced")
    field(page, "Target of the new edge").select_option("tech")
    button(page, "Connect").click()
    button(page, "Back to the team").click()
    expect(page.get_by_label("Problems")).to_contain_text("billing → tech → billing form a loop")


def test_a_warning_never_moves_a_control_under_a_click(launch, page):
    page.goto(launch().link)
    box(page, "tech").click()
    field(page, "Instructions").fill("Call the look_up tool.")
    tool = field(page, "Tools").get_by_role("checkbox", name="refund")
    place = tool.bounding_box()
    tool.hover()
    with page.expect_response("**/team/edit"):
        page.mouse.down()
    page.evaluate("new Promise(requestAnimationFrame)")
    expect(page.get_by_label("Problems")).to_have_text("No problems found")
    page.mouse.up()
    expect(page.get_by_label("Problems")).to_contain_text("look_up")
    expect(tool).to_be_checked()
    assert tool.bounding_box() == place


def test_the_focus_is_never_dropped(launch, page):
    page.goto(launch().link)
    steps = [
        (page.get_by_label("Inspector").get_by_role("button", name="billing"), "Enter", "h2:focus"),
        (button(page, "Back to the team"), "Enter", '[id="member/billing"]:focus'),
        (box(page, "billing"), "Delete", ".canvas :focus"),
        (button(page, "Undo"), "Enter", '[aria-label="Undo"][aria-disabled="true"]:focus'),
        (box(page, "tech"), "Enter", "h2:focus"),
        (button(page, "Delete agent"), "Enter", ".inspector:focus"),
    ]
    for control, key, focused in steps:
        control.press(key)
        expect(page.locator(focused)).to_have_count(1)
