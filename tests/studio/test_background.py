"""Background jobs and steering, in the chat, the inbox and traces."""

import asyncio
import re

import pytest
from playwright.sync_api import expect

from studio import shop
from studio.pages import add_agent, button, field, say
from tasuki import Threads
from tasuki._utils.blocking import block_on

JOB_TOOLS = """
import asyncio
from pathlib import Path

from tasuki.engine.journal import tasks

tasks.GRACE = 0.01  # or a job that is being stopped could still finish


async def refund(order: str):
    while not Path("ready").exists():
        await asyncio.sleep(0.02)
    return "Paid back."
"""
JOB_TEAM = shop.TEAM.replace("tools: [refund]", "tools: [{use: refund, background: true}]")


def call(page):
    return page.locator(".call").first


async def until_mailed(store, thread):
    threads = Threads(store)
    while not await threads.store.read_log(f"steer/{thread}"):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    await threads.aclose()


def standing(page):
    return call(page).locator("summary .aside")


def test_a_job_is_shown_as_it_stands_in_the_chat_the_inbox_and_its_trace(helpdesk, page, audit):
    page.goto(helpdesk.link)
    say(page, "wire W1")
    expect(page.locator(".question")).to_contain_text("Expires in 4 hr.")
    expect(button(page, "Approve")).to_be_enabled()
    say(page, "echo Still here.")
    expect(page.locator(".reply").last).to_contain_text("Still here.")
    expect(standing(page)).to_have_text("waiting")

    button(page, "Traces").click()
    listed = page.get_by_label("Threads", exact=True).get_by_role("button", name="wire W1")
    expect(listed).to_contain_text("Waiting for a decision")
    page.get_by_role("button", name="Inbox").click()
    page.get_by_role("button", name="Approve wire").click()
    page.get_by_label("Arguments").fill('{"order": "W2"}')
    button(page, "Approve").click()
    expect(call(page)).to_contain_text(re.compile('in the background.*"W2".*Approved with edits'))
    expect(page.get_by_text("Nobody is waiting")).to_be_visible()

    page.locator(".is-tool").get_by_role("link").click()
    job = page.get_by_role("treeitem", selected=True)
    expect(job).to_contain_text("Job 1: wirerunning")
    expect(listed).to_contain_text("Running")
    (helpdesk.folder / "W2").touch()
    expect(page.get_by_role("treeitem", name="After job 1")).to_be_visible()
    expect(job).not_to_contain_text("running")
    expect(page.get_by_label("What happened")).to_contain_text(
        re.compile('"W2".*Order W2 is wired.', re.DOTALL)
    )
    audit()
    button(page, "Canvas").click()
    expect(page.locator(".reply").last).to_contain_text(re.compile("wired|has gone out"))
    expect(standing(page)).to_have_text("ok")
    expect(call(page).locator("dd").last).to_have_text("Order W2 is wired.")
    expect(page.locator(".user")).to_have_count(2)


def test_a_job_can_be_stopped(helpdesk, page):
    page.goto(helpdesk.link)
    say(page, "wire never")
    button(page, "Approve").click()
    expect(page.get_by_text("In the background: wire")).to_be_visible()
    button(page, "Stop").click()
    expect(standing(page)).to_have_text("stopped")


def test_every_step_of_a_background_delegate_opens(helpdesk, page):
    page.goto(helpdesk.link)
    say(page, "research Oslo")
    expect(call(page).locator("dd").last).to_have_text("Three carriers serve it.")
    button(page, "Open this chat’s trace").click()
    page.get_by_role("treeitem", name="clerk Three carriers").click()
    expect(page.get_by_label("What happened")).to_contain_text("You research.")
    place = {"thread": page.evaluate("sessionStorage.thread")}
    for row in helpdesk.api.get("trace", params=place).json()["rows"]:
        helpdesk.api.get("trace/step", params={**place, "step": row["id"]}).raise_for_status()


@pytest.fixture
def working(launch, page, folder):
    """A studio in which a job is at work."""
    (folder / "shop_tools.py").write_text(JOB_TOOLS)
    (folder / "team.yaml").write_text(f"store: own.db\n{JOB_TEAM}")
    studio = launch()
    page.goto(studio.link)
    say(page, "I was charged twice.")
    expect(page.get_by_text("In the background: refund")).to_be_visible()
    return studio


def test_a_job_outlives_an_edit(working, page, folder):
    add_agent(page, "sales", "You sell.")
    button(page, "Open this chat’s trace").click()
    expect(page.get_by_role("treeitem", name="Job 1: refund running")).to_be_visible()
    (folder / "ready").touch()
    expect(page.get_by_role("treeitem", name="It is paid back.")).to_be_visible()


def test_a_job_whose_studio_has_gone_says_so_and_can_go_on(working, launch, page, folder):
    thread = page.evaluate("sessionStorage.thread")
    working.process.kill()
    page.goto(f"{launch().link}&view=traces&thread={thread}")
    expect(page.get_by_role("treeitem", name="Job 1: refund interrupted")).to_be_visible()
    expect(page.get_by_label("Threads", exact=True).get_by_role("listitem")).to_contain_text("Interrupted")
    button(page, "Open in chat").click()
    expect(standing(page)).to_have_text("interrupted")
    (folder / "ready").touch()
    button(page, "Go on from here").click()
    button(page, "Run again").click()
    expect(call(page).locator("dd").last).to_have_text("Paid back.")


def test_a_message_joins_the_run_or_is_given_back(helpdesk, page, audit):
    page.goto(helpdesk.link)
    say(page, "export steered")
    expect(standing(page)).to_have_text("running")
    say(page, "echo My card is 4242.")
    expect(page.get_by_text("A guardrail blocked")).to_be_visible()
    expect(page.get_by_label("Message", exact=True)).to_have_value("echo My card is 4242.")
    say(page, "echo And by post.")
    expect(page.locator(".joining")).to_contain_text("And by post.")
    block_on(until_mailed(helpdesk.folder / "threads.db", page.evaluate("sessionStorage.thread")))
    audit()
    (helpdesk.folder / "steered").touch()
    expect(page.locator(".reply").last).to_contain_text("And by post.")
    expect(page.locator(".is-user")).to_contain_text(["export steered", "Joined the run under way"])
    expect(page.locator(".joining")).to_have_count(0)
    button(page, "Open this chat’s trace").click()
    expect(page.get_by_role("treeitem", name="A message joined the run")).to_be_visible()


def test_steering_and_background_work_are_set_from_the_page(launch, page, folder):
    (folder / "team.yaml").write_text(shop.TEAM.replace("[refund]", "[look_up]"))
    page.goto(launch().link)
    field(page, "A message during a run").select_option("Joins the run")
    page.locator(".box").filter(has_text="You are billing.").click()
    page.get_by_text("More settings").click()
    page.get_by_role("group", name="Runs in the background").get_by_role("checkbox").check()
    button(page, "Save").click()
    expect(page.get_by_text("No changes to save")).to_be_visible()
    saved = (folder / "team.yaml").read_text()
    assert "on_busy: steer" in saved
    assert "background: true" in saved
