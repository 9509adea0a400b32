"""Finding and using the page's controls, as a person would."""

from playwright.sync_api import expect


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def box(page, name):
    return page.locator(".box").filter(has=page.get_by_text(name, exact=True))


def field(page, label):
    return page.get_by_label("Inspector").get_by_label(label, exact=True)


def say(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")


def add_agent(page, name, instructions):
    button(page, "Add agent").click()
    expect(field(page, "Name")).to_have_value("agent_1")
    field(page, "Name").fill(name)
    field(page, "Instructions").fill(instructions)
    field(page, "Instructions").blur()
    expect(box(page, name)).to_contain_text(instructions)


def drag(page, source, target):
    box(page, source).hover()
    page.locator(f'[data-id="member/{source}"] .plug').hover()
    page.mouse.down()
    area = box(page, target).bounding_box()
    page.mouse.move(area["x"] + 30, area["y"] + 20, steps=4)
    page.mouse.up()
    expect(page.get_by_role("heading", name=f"{source} → {target}")).to_be_visible()


def tab_to(page, locator):
    expect(locator).to_be_visible()
    for _ in range(80):
        if locator.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"The Tab key never reaches {locator}.")


def press(page, locator):
    tab_to(page, locator)
    page.keyboard.press("Enter")
