"""Eval cases in a browser, and one conversation on the embedded model."""

import json

from playwright.sync_api import expect

from studio.pages import box, button, field, say

CASES = [
    {"message": "The app crashes.", "agent": "Tech", "output": "restart"},
    {"message": "I was charged twice.", "agent": "billing", "tools": ["refund"]},
    {"message": "Is my invoice right?", "agent": "tech"},
]
LOCAL_TEAM = """\
version: 1
entry: triage
model: "local:"
agents:
  triage:
    instructions: Hand the customer to the right agent.
    must_route: true
    handoffs: [geographer]
  geographer:
    description: Knows countries and cities.
    instructions: Answer in one short sentence.
"""


def write_cases(folder, cases):
    (folder / "cases.jsonl").write_text("".join(f"{json.dumps(case)}\n" for case in cases))


def case(page, text):
    return page.locator(".case").filter(has_text=text)


def test_cases_run_on_the_team_as_drawn_and_are_compared_with_the_last_run(launch, page, folder, audit):
    studio = launch()
    page.goto(f"{studio.link}&view=evals")
    expect(page.get_by_text("No cases yet")).to_be_visible()
    write_cases(folder, [{"message": "Hello.", "agent": "sales"}])
    button(page, "Run the cases").click()
    expect(page.get_by_text("the team has no agent 'sales'")).to_be_visible()
    write_cases(folder, CASES)
    expect(case(page, "charged twice")).to_contain_text("Ends with: billing · Tools: refund")
    button(page, "Run the cases").click()
    expect(page.get_by_text("2 of 3 passed")).to_be_visible()
    expect(case(page, "invoice")).to_contain_text("expected tech, got billing")
    case(page, "invoice").get_by_role("link", name="Open the trace").click()
    page.get_by_role("treeitem", name="billing by handoff").click()
    expect(page.get_by_label("What happened")).to_contain_text("You are billing.")
    expect(button(page, "Fork and run again")).to_have_count(0)

    button(page, "Canvas").click()
    box(page, "tech").click()
    field(page, "Instructions").fill("You review.")
    button(page, "Evals").click()
    expect(page.get_by_text("The team has changed since this run.")).to_be_visible()
    button(page, "Run the cases").click()
    expect(page.get_by_text("0 fixed, 1 broken")).to_be_visible()
    expect(button(page, "Run the cases")).to_be_enabled()
    audit()
    button(page, "Changed 1").click()
    page.locator(".case").get_by_role("link", name="Compare with the run before").click()
    expect(page.get_by_role("region", name="Before")).to_contain_text("Please restart the app.")
    expect(page.get_by_role("region", name="After")).to_contain_text("Reviewed and correct.")
    assert not (folder / "refunds.txt").exists()
    assert studio.api.get("threads").json() == []


def test_a_conversation_on_the_embedded_model(launch, page, folder):
    (folder / "team.yaml").write_text(LOCAL_TEAM)
    page.goto(launch().link)
    say(page, "What is the capital of France?")
    expect(page.locator(".reply")).to_contain_text("Paris", timeout=280_000)
    expect(page.locator(".move")).to_contain_text("triage handed off to geographer")
    expect(page.locator(".spent")).to_contain_text("2 model calls")
