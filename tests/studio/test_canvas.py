"""The canvas in Chromium, with 40 agents in a window of 1280 by 720."""

import pytest
from playwright.sync_api import expect

from studio import shop
from studio.pages import box, button, field

NAME_HEIGHT = """name => name.getBoundingClientRect().height / name.offsetHeight
    * parseFloat(getComputedStyle(name).fontSize)"""


@pytest.fixture
def crowd(launch, page, folder):
    (folder / "team.yaml").write_text(shop.crowd())
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto(launch().link)
    expect(page.locator(".box.agent")).to_have_count(40)


def find(page, words, name):
    page.get_by_label("Find an agent").fill(words)
    expect(page.get_by_label("Matches").get_by_role("option", selected=True)).to_contain_text(name)
    page.keyboard.press("Enter")
    expect(field(page, "Name")).to_have_value(name)


def test_names_can_be_read_and_any_agent_found(crowd, page, audit):
    expect(box(page, "triage")).to_be_in_viewport(ratio=1)
    assert box(page, "triage").locator("strong").evaluate(NAME_HEIGHT) >= 11
    page.keyboard.press("/")
    page.keyboard.type("i")
    expect(page.get_by_label("Matches").get_by_role("option")).to_have_count(8)
    audit()
    for words, name in (("verif", "verification"), ("about refunds", "refunds")):
        find(page, words, name)
        expect(box(page, name)).to_be_in_viewport(ratio=1)
    expect(page.get_by_label("Incoming edges")).to_contain_text("billing")

    button(page, "Zoom in").click()
    before = box(page, "refunds").bounding_box()
    page.get_by_label("Minimap").drag_to(page.get_by_label("Minimap"), target_position={"x": 66, "y": 90})
    assert box(page, "refunds").bounding_box()["y"] < before["y"]


def test_an_agent_can_be_shown_with_its_neighbours_alone(crowd, page, audit):
    find(page, "shipping", "shipping")
    button(page, "Show only its neighbours").click()
    expect(page.locator(".box")).to_have_count(7)
    field(page, "Name").fill("delivery")
    page.keyboard.press("Enter")
    expect(box(page, "delivery")).to_be_in_viewport(ratio=1)
    expect(page.locator(".box")).to_have_count(7)
    audit()
    find(page, "fraud", "fraud")
    expect(page.locator(".box")).to_have_count(2)
    button(page, "Show the whole team").click()
    expect(page.locator(".box.agent")).to_have_count(40)
    expect(box(page, "fraud")).to_be_in_viewport(ratio=1)


def test_the_view_stays_put(crowd, page, folder):
    find(page, "demos", "demos")
    button(page, "Zoom in").click()
    place = pytest.approx(box(page, "demos").bounding_box(), abs=1)
    field(page, "Instructions").fill("You give demos.")
    field(page, "Target of the new edge").select_option("quotes")
    button(page, "Connect").click()
    expect(page.get_by_role("heading", name="demos → quotes")).to_be_visible()
    assert box(page, "demos").bounding_box() == place

    (folder / "team.yaml").write_text(
        shop.crowd().replace("[refunds,", "[one, two, refunds,") + "  one:\n  two:\n"
    )
    expect(page.locator(".box.agent")).to_have_count(42)
    assert box(page, "demos").bounding_box() == place

    button(page, "Traces").click()
    button(page, "Canvas").click()
    expect(box(page, "demos")).to_be_in_viewport()
    assert box(page, "demos").bounding_box() == place
