"""The page in headless Chromium, against `tasuki studio` and a provider on the loopback interface."""

import json
import re

from playwright.sync_api import expect

from studio import shop
from studio.pages import add_agent, box, button, drag, field, press, say, tab_to
from tasuki import Agent, Team
from tasuki.testing import ScriptedModel

SLOW_TOOLS = """
import asyncio
from pathlib import Path

from tasuki import Question


async def refund(order: str):
    while not Path("ready").exists():
        await asyncio.sleep(0.05)
    return Question("How much?", int)
"""


def test_draw_save_chat_approve_trace_fork_and_run(launch, page, folder):
    (folder / "team.yaml").write_text(shop.EMPTY)
    studio = launch()
    page.goto(studio.link)
    add_agent(page, "triage", "You are triage.")
    add_agent(page, "billing", "You are billing.")
    page.get_by_role("checkbox", name="refund").check()
    add_agent(page, "tech", "You are tech.")
    add_agent(page, "reviewer", "You check the answer.")
    expect(box(page, "reviewer").get_by_label("warning")).to_be_visible()  # nothing leads to it yet
    for target in ("billing", "tech", "reviewer"):
        drag(page, "triage", target)
    field(page, "Kind").select_option("Forced")
    expect(button(page, "triage → reviewer: forced")).to_be_visible()
    button(page, "Back to the team").click()
    field(page, "Model").fill("openai-chat:gpt-5.5")
    button(page, "Save").click()
    expect(page.get_by_text("No changes to save")).to_be_visible()
    expect(page.get_by_text("No problems found")).to_be_visible()

    say(page, "I was charged twice.")
    expect(button(page, "Approve")).to_be_enabled()
    expect(box(page, "billing")).to_have_attribute("aria-current", "step")
    expect(button(page, "triage → billing: handoff")).to_have_class(re.compile("visited"))
    expect(button(page, "triage → tech: handoff")).not_to_have_class(re.compile("visited"))
    assert not (folder / "refunds.txt").exists()
    button(page, "Approve").click()
    expect(page.get_by_role("log")).to_contain_text("Reviewed and correct.")
    expect(button(page, "triage → reviewer: forced")).to_have_class(re.compile("visited"))

    box(page, "reviewer").click()
    field(page, "Instructions").fill("You check the answer, in French.")
    button(page, "Open this chat’s trace").click()
    page.get_by_role("treeitem", name="reviewer").click()
    expect(page.get_by_label("What happened")).to_contain_text("You check the answer.")
    button(page, "Save as eval case").click()
    button(page, "Add the case").click()
    expect(page.get_by_text("Added to cases.jsonl")).to_be_visible()
    button(page, "Fork and run again").click()
    expect(page.get_by_role("log")).to_contain_text("Reviewed, in French.")
    expect(page.get_by_role("log")).not_to_contain_text("Reviewed and correct.")

    assert len(studio.api.get("threads").json()) == 2
    assert (folder / "refunds.txt").read_text() == "A17\n"
    case = json.loads((folder / "cases.jsonl").read_text())
    assert (case["message"], case["agent"]) == ("I was charged twice.", "reviewer")
    assert (folder / "team.yaml").read_text().startswith("# The shop's support team.\n")
    ran = studio.run("run", "team.yaml", "The app crashes.", "--quiet")  # the last edit was not saved
    assert (ran.returncode, ran.stdout.strip()) == (0, "Reviewed and correct.")


def test_by_keyboard_alone(launch, page, folder):
    page.goto(launch().link)
    press(page, button(page, "Add agent"))
    tab_to(page, field(page, "Name"))
    page.keyboard.type("reviewer")
    tab_to(page, field(page, "Instructions"))
    page.keyboard.type("You check.")
    page.keyboard.press("Escape")
    expect(box(page, "reviewer")).to_be_focused()
    expect(box(page, "reviewer")).to_contain_text("You check.")

    press(page, box(page, "billing"))
    tab_to(page, field(page, "Kind of the new edge"))
    for key in ("F", "Tab", "r"):
        page.keyboard.press(key)
    press(page, button(page, "Connect"))
    tab_to(page, button(page, "billing → reviewer: forced"))
    page.keyboard.press("Delete")
    expect(button(page, "billing → reviewer: forced")).to_have_count(0)
    page.keyboard.press("Control+z")
    expect(button(page, "billing → reviewer: forced")).to_be_visible()
    page.keyboard.press("Control+s")
    expect(page.get_by_text("No changes to save")).to_be_visible()
    assert "    then: reviewer\n" in (folder / "team.yaml").read_text()

    tab_to(page, page.get_by_label("Message", exact=True))
    page.keyboard.type("I was charged twice.\n")
    expect(button(page, "Reject")).to_be_enabled()
    press(page, button(page, "Reject"))
    page.keyboard.type("Not this one.\n")
    expect(page.get_by_role("log")).to_contain_text("Reviewed and correct.")
    assert not (folder / "refunds.txt").exists()
    press(page, button(page, "Traces"))
    press(page, page.get_by_role("button", name="I was charged twice."))
    tab_to(page, page.get_by_role("tree"))
    page.keyboard.press("End")
    expect(page.get_by_role("heading", name="What reviewer was shown")).to_be_visible()


def test_axe_finds_nothing_on_any_screen(launch, page, audit, folder):
    (folder / "team.yaml").write_text(shop.EMPTY)
    page.goto(launch().link)
    expect(page.get_by_text("Draw your team")).to_be_visible()
    audit()
    (folder / "team.yaml").write_text(f"{shop.TEAM}  stray: {{}}\n")
    expect(box(page, "stray")).to_be_visible()
    say(page, "I was charged twice.")
    expect(button(page, "Approve")).to_be_enabled()
    audit()
    for subject in (box(page, "billing"), page.get_by_role("button", name="triage → billing")):
        subject.click()
        page.get_by_text("More settings").click()
        audit()
    button(page, "Open this chat’s trace").click()
    page.get_by_role("treeitem", name="billing by handoff").click()
    button(page, "Save as eval case").click()
    audit()
    button(page, "Canvas").click()
    (folder / "team.yaml").write_text("version: 1\nagnets: {}\n")
    expect(page.get_by_text("Did you mean 'agents'?")).to_be_visible()
    audit()


def test_text_stays_text(launch, page):
    studio = launch()
    page.goto(studio.link)
    markup = f'<img src="{studio.origin}/a.png"> ![b]({studio.origin}/b.png) <b>bold</b>'
    box(page, "billing").click()
    field(page, "Description").fill(markup)
    say(page, "I was charged twice.")
    expect(box(page, "billing")).to_contain_text(markup)
    page.get_by_label("Arguments").fill(json.dumps({"order": markup}))  # the tool and its model repeat it
    button(page, "Approve").click()
    expect(page.locator(".call dd").last).to_contain_text(markup)
    expect(page.locator(".reply .said")).to_contain_text("<b>bold</b>")
    expect(page.locator("main img, main b")).to_have_count(0)
    button(page, "Open this chat’s trace").click()
    page.get_by_role("treeitem").last.click()
    expect(page.get_by_label("What happened")).to_contain_text(markup)
    expect(page.locator("main img, main b")).to_have_count(0)


def test_a_refused_value_is_explained_and_kept(launch, page):
    page.goto(launch().link)
    box(page, "tech").click()
    field(page, "Name").fill("billing")
    page.keyboard.press("Enter")
    expect(field(page, "Name")).to_have_accessible_description(
        "The team already has a member named 'billing'."
    )
    expect(field(page, "Name")).to_have_value("billing")


def test_a_run_outlives_an_edit_can_be_stopped_and_can_ask(launch, page, folder):
    (folder / "shop_tools.py").write_text(SLOW_TOOLS)
    page.goto(launch().link)
    say(page, "I was charged twice.")
    expect(page.locator(".call")).to_contain_text("running")
    add_agent(page, "sales", "You sell.")
    button(page, "Stop").click()
    expect(page.get_by_role("log")).to_contain_text("Stopped.")
    page.reload()
    (folder / "ready").touch()
    button(page, "Go on from here").click()
    button(page, "Run again").click()
    page.get_by_label("Your answer").fill("12")
    button(page, "Answer").click()
    expect(page.locator(".reply .said")).to_have_text(re.compile(r"Done\..*12", re.DOTALL))


def test_a_reloaded_page_follows_a_run_to_its_end(launch, page, folder):
    (folder / "shop_tools.py").write_text(SLOW_TOOLS)
    page.goto(launch().link)
    say(page, "I was charged twice.")
    expect(page.locator(".call")).to_contain_text("running")
    page.reload()
    expect(button(page, "Stop")).to_be_visible()
    expect(button(page, "Go on from here")).to_have_count(0)
    (folder / "ready").touch()
    expect(page.get_by_label("Your answer")).to_be_editable()


def test_edited_arguments_outlast_another_approval_and_are_never_dropped(launch, page, folder):
    (folder / "team.yaml").write_text(shop.TEAM.replace("        context: none\n", "        note: false\n"))
    page.goto(launch().link)
    say(page, "Refund my two orders.")
    page.get_by_label("Arguments").nth(1).fill("")
    button(page, "Approve").nth(1).click()
    expect(page.get_by_text("The arguments must be a JSON object.")).to_be_visible()
    page.get_by_label("Arguments").nth(1).fill('{"order": "C3"}')
    button(page, "Approve").first.click()
    expect(page.locator(".call").first).to_contain_text("Approved")
    button(page, "Approve").click()
    expect(page.locator(".reply")).to_contain_text("Done.")
    assert (folder / "refunds.txt").read_text() == "A17\nC3\n"


def test_a_long_number_is_shown_as_it_will_be_used(launch, page, folder):
    (folder / "shop_tools.py").write_text(
        shop.TOOLS.replace("order: str", f"order: str, user: int = {2**63 - 1}")
    )
    page.goto(launch().link)
    say(page, "I was charged twice.")
    expect(page.get_by_label("Arguments")).to_have_value(re.compile(str(2**63 - 1)))


def test_an_open_trace_follows_its_run(launch, page, folder):
    (folder / "shop_tools.py").write_text(SLOW_TOOLS)
    page.goto(launch().link)
    say(page, "I was charged twice.")
    expect(page.locator(".call")).to_contain_text("running")
    button(page, "Open this chat’s trace").click()
    expect(page.get_by_role("treeitem").first).to_contain_text("running")
    (folder / "ready").touch()
    expect(page.get_by_role("treeitem", name="Wait for")).to_be_visible()
    expect(page.get_by_label("Threads", exact=True)).to_contain_text("Waiting for a decision")


def test_a_double_click_adds_one_case_and_one_fork(launch, page, folder):
    studio = launch()
    page.goto(studio.link)
    say(page, "The app crashes.")
    expect(page.locator(".reply")).to_contain_text("restart")
    button(page, "Open this chat’s trace").click()
    page.get_by_role("treeitem").first.click()
    button(page, "Save as eval case").click()
    twice = "button => { button.click(); button.click() }"
    button(page, "Add the case").evaluate(twice)
    expect(page.get_by_text("Added to cases.jsonl")).to_be_visible()
    button(page, "Fork and run again").evaluate(twice)
    expect(page.locator(".reply")).to_contain_text("restart")
    assert len((folder / "cases.jsonl").read_text().splitlines()) == 1
    assert len(studio.api.get("threads").json()) == 2


def test_delete_takes_what_has_the_focus(launch, page):
    page.goto(launch().link)
    box(page, "billing").click()
    box(page, "tech").press("Delete")
    expect(box(page, "tech")).to_have_count(0)
    expect(box(page, "billing")).to_be_visible()


def test_the_canvas_can_have_the_whole_window(launch, page):
    page.goto(launch().link)
    button(page, "Hide the side panes").click()
    expect(page.locator(".inspector, .chat")).to_have_count(0)
    box(page, "tech").click()
    expect(field(page, "Name")).to_have_value("tech")
    button(page, "Show the side panes").click()
    expect(page.get_by_label("Message", exact=True)).to_be_visible()


def test_the_page_needs_its_link(launch, page):
    studio = launch()
    page.goto(studio.origin)
    expect(page.get_by_role("alert")).to_contain_text("needs the link that tasuki studio printed")
    page.goto(studio.link)
    expect(box(page, "triage")).to_be_visible()
    assert studio.token not in page.url


def test_a_long_thread_draws_only_the_rows_in_view(launch, page, folder):
    with Team(
        Agent("triage"), model=ScriptedModel(["Yes."], repeat=True, record=False), store=folder / "long.db"
    ) as team:
        for turn in range(1250):
            result = team.run_sync(f"Question {turn}", thread="long")
    assert result.events[-1].seq >= 5000
    page.goto(launch("team.yaml", "--store", "long.db").link)
    button(page, "Traces").click()
    page.get_by_role("button", name="Question 0").click()
    page.get_by_role("tree").press("End")
    expect(page.get_by_label("What happened")).to_contain_text("Question 1249")
    expect(page.get_by_role("treeitem", name="Question 1249")).to_be_in_viewport()
    assert page.get_by_role("treeitem").count() < 100
