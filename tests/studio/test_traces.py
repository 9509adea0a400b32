"""Finding and reading traces, in a browser."""

import operator
import re
from typing import Annotated, TypedDict

import msgspec
import pytest
from playwright.sync_api import expect

from studio.pages import button, press, say
from tasuki import START, Agent, BaseRouter, Choice, Command, Context, Graph, Send, Team, Threads
from tasuki._utils.blocking import block_on
from tasuki.stores.encoding import decode, encode
from tasuki.testing import ScriptedModel


class Tally(TypedDict):
    seen: Annotated[list[str], operator.add]


class Hunch(BaseRouter):
    async def choose(self, routes, message, earlier):
        return Choice(routes[0], confidence=0.8765432109876543)


def measure(ctx: Context) -> Command:
    return Command(update={"seen": [ctx.input]}, result=len(ctx.input))


@pytest.fixture(scope="module")
def studio(helpdesk):
    """The helpdesk, with three threads of its own and one of another team."""
    for thread, text in {"greeting": "echo Hello.", "plan": "upgrade gold", "broken": "fail"}.items():
        helpdesk.api.post("chat/send", json={"thread": thread, "text": text}).raise_for_status()
    graph = Graph(Tally)
    graph.add_node(measure)
    graph.add_node("total", lambda ctx: sum(ctx.input))
    graph.add_conditional_edges(
        START, lambda ctx: [Send("measure", w) for w in ctx.input.split()], ["measure"]
    )
    graph.add_edge("measure", "total")
    with graph.compile(store=helpdesk.folder / "threads.db") as team:
        team.run_sync("quick fox", thread="words")
    return helpdesk


def step(scope, name):
    return scope.get_by_role("treeitem", name=name)


def listed(page):
    return page.get_by_label("Threads", exact=True).locator("li .mono")


def test_threads_are_filtered_sorted_and_labelled(studio, page, audit):
    page.goto(f"{studio.link}&view=traces")
    expect(listed(page)).to_have_text(["words", "broken", "plan", "greeting"])
    expect(page.get_by_role("button", name="Another team")).to_contain_text("quick fox")
    audit()
    page.get_by_label("Team", exact=True).select_option("This team")
    page.get_by_label("Order").select_option("Oldest first")
    expect(listed(page)).to_have_text(["greeting", "plan", "broken"])
    page.get_by_label("Order").select_option("Costliest first")
    expect(listed(page)).to_have_text(["plan", "greeting", "broken"])
    expect(page.get_by_role("button", name="upgrade gold")).to_contain_text("$0.0360")
    page.get_by_label("Status").select_option("Failed")
    expect(listed(page)).to_have_text(["broken"])
    page.get_by_label("Agent", exact=True).select_option("manager")
    expect(page.get_by_text("No thread matches")).to_be_visible()


def test_a_step_has_an_address_and_shows_the_state(studio, page):
    page.goto(f"{studio.link}&view=traces")
    page.get_by_role("button", name="upgrade gold").click()
    step(page, "upgrade Upgraded.").click()
    other = page.context.new_page()
    other.goto(page.url)
    expect(other.get_by_label("What happened")).to_contain_text('Stateplan, after"gold"')
    assert studio.token not in page.url
    page.go_back()
    expect(page.get_by_text("See why it routed as it did")).to_be_visible()


def test_steps_fold_and_a_turn_has_a_time_scale(studio, page):
    page.goto(f"{studio.link}&view=traces&thread=plan")
    rows = page.get_by_role("treeitem")
    expect(rows).to_have_count(7)
    start, _, end = rows.first.locator(".scale span").all_text_contents()
    assert (start, end) == ("0", rows.first.locator("> span").nth(2).text_content())
    step(page, "billing by handoff").locator(".fold").click()
    expect(rows).to_have_count(4)
    for key, count in [("End", 4), ("ArrowRight", 7), ("ArrowRight", 7), ("ArrowLeft", 7), ("ArrowLeft", 4)]:
        page.keyboard.press(key)
        expect(rows).to_have_count(count)
    button(page, "Unfold all").click()
    button(page, "Fold every turn").click()
    expect(rows).to_have_count(1)


def test_each_branch_shows_its_input_in_the_users_words(studio, page):
    page.goto(f"{studio.link}&view=traces&thread=words")
    expect(step(page, re.compile("^measure (quick|fox)"))).to_have_count(2)
    step(page, "2 branches").click()
    expect(page.get_by_label("What happened")).to_contain_text('measure"quick"measure"fox"')
    expect(page.locator("main")).not_to_contain_text(START)
    button(page, "Open in chat").click()
    expect(page.get_by_role("log")).to_contain_text("The message went to measure")
    expect(page.get_by_text("Another team ran this thread")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text(START)


def test_a_routers_confidence_is_a_percentage(studio, page):
    triage = Agent("triage", handoffs=[Agent("billing")], router=Hunch())
    with Team(triage, model=ScriptedModel(["Paid."]), store=studio.folder / "threads.db") as team:
        team.run_sync("Is it paid?", thread="routed")
    page.goto(f"{studio.link}&view=traces&thread=routed")
    step(page, "router chose billing, 88% sure").click()
    expect(page.get_by_label("What happened")).to_contain_text("and was 88% sure.")
    button(page, "Open in chat").click()
    expect(page.locator(".move")).to_have_text("triage routed to billing (router, 88% sure)")


def test_an_edited_call_is_shown_and_found_as_it_ran(studio, page):
    page.goto(studio.link)
    say(page, "refund A17")
    page.get_by_label("Arguments").fill('{"order": "Z99"}')
    button(page, "Approve").click()
    expect(page.locator(".reply")).to_contain_text("Done.")
    button(page, "Open this chat’s trace").click()
    step(page, "approved with edits").click()
    shown = re.compile("Approved.*Z99.*The agent had asked for.*A17", re.DOTALL)
    expect(page.get_by_label("What happened")).to_contain_text(shown)
    page.get_by_label("Search threads").fill("z99")
    expect(listed(page)).to_have_count(1)


def test_a_fork_of_an_old_turn_keeps_its_times_and_is_compared_with_its_parent(studio, page, audit):
    store_older_copy(studio.folder / "threads.db", "greeting", "old", seconds=300)
    page.goto(f"{studio.link}&view=traces&thread=old")
    step(page, "clerk Hello.").click()
    press(page, button(page, "Fork and run again"))
    expect(page.locator(".reply")).to_contain_text("Hello.")
    expect(page.get_by_label("Message", exact=True)).to_be_focused()
    button(page, "Open this chat’s trace").click()
    expect(step(page, "That time is not counted")).to_be_visible()
    expect(page.get_by_role("treeitem").first).not_to_contain_text("min")
    printed = studio.run("trace", page.evaluate("sessionStorage.thread")).stdout
    assert "Hello." in printed
    assert [line for line in printed.splitlines() if " min" in line and "not counted" not in line] == []
    expect(page.get_by_text("A fork of")).to_have_text("A fork of old")
    press(page, button(page, "Compare"))
    expect(button(page, "Back to the trace")).to_be_focused()
    page.reload()
    for name in ("Parent", "Fork"):
        side = page.get_by_role("region", name=name, exact=True)
        expect(side).to_contain_text("How it endedHello.")
        expect(side.locator(".span.model.shared")).to_have_count(1)
        step(side, "clerk Hello.").click()
        expect(side).to_contain_text("What billing was shown")
    audit()


def store_older_copy(store, thread, into, seconds):
    async def copy():
        threads = Threads(store)
        header, *lines = (await threads.export(thread)).splitlines()
        events = [decode(line.encode()) for line in lines]
        older = [
            encode(msgspec.structs.replace(event, time=event.time - seconds)).decode() for event in events
        ]
        await threads.import_("\n".join([header, *older]), into=into)
        await threads.aclose()

    block_on(copy())
