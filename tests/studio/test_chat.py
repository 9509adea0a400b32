"""The chat in a browser: decisions are what the user meant, and what is shown is true."""

import re

import pytest
from playwright.sync_api import expect

from studio.pages import button, press, say

PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d4944415478da63f8cfc0f01f00050001ff56c72f0d0000000049454e44ae426082"
)


@pytest.fixture
def chat(helpdesk, page):
    (helpdesk.folder / "refunds.txt").write_text("")
    page.goto(helpdesk.link)
    return page.get_by_role("log")


def refunds(helpdesk):
    return (helpdesk.folder / "refunds.txt").read_text().split()


def message(page):
    return page.get_by_label("Message", exact=True)


def decide_elsewhere(helpdesk, page, decision):
    thread = page.evaluate("sessionStorage.thread")
    [asked] = helpdesk.api.get("chat", params={"thread": thread}).json()["pending"]
    body = {"thread": thread, "decisions": {asked["id"]: {"decision": decision}}}
    helpdesk.api.post("chat/resume", json=body).raise_for_status()


def second_click(page, target):
    """The second half of a double click, however long the page took over the first."""
    expect(target).to_be_enabled()
    target.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_double_click_approves_one_call(helpdesk, page, chat):
    say(page, "refund A17 B2")
    button(page, "Approve").first.dblclick()
    expect(page.locator(".question")).to_have_count(1)
    second_click(page, button(page, "Approve"))
    expect(message(page)).to_be_focused()  # and not the next card's button, which a held key would press
    button(page, "Reject").dblclick()
    page.get_by_label("Reason").fill("It was not charged twice.")
    button(page, "Reject").click()
    expect(chat.locator(".reply")).to_contain_text("It was not charged twice.")
    assert refunds(helpdesk) == ["A17"]
    expect(chat.locator(".call")).to_contain_text(["Approved", "Rejected"])


def test_a_card_that_has_just_moved_takes_no_click(helpdesk, page, chat):
    say(page, "refund A17 B2")
    expect(button(page, "Approve").first).to_be_enabled()
    page.evaluate("""() => new Promise((done) => {
      const approve = () => document.querySelector(".question .primary").click();
      new MutationObserver((_, observer) => {
        if (!document.querySelector("[aria-busy=false]") || document.querySelectorAll(".question")[1]) return;
        observer.disconnect();
        done(approve());
      }).observe(document.body, { subtree: true, attributes: true });
      approve();
    })""")
    expect(button(page, "Approve")).to_be_enabled()
    assert refunds(helpdesk) == ["A17"]


def test_a_double_click_on_send_does_not_stop_the_run(helpdesk, page, chat):
    message(page).fill("stream twice")
    button(page, "Send").dblclick(delay=100)
    expect(chat).to_contain_text("The first half,")
    button(page, "Send").click(force=True)
    (helpdesk.folder / "twice").touch()
    expect(chat).to_contain_text("and the second.")
    expect(chat.locator(".user")).to_have_count(1)


def test_edits_and_a_draft_outlast_a_reload(helpdesk, page, chat, audit):
    say(page, "refund A17")
    page.get_by_label("Arguments").fill('{"order": "C3"}')
    message(page).fill("Half a thought")
    page.reload()
    expect(page.get_by_label("Arguments")).to_have_value('{"order": "C3"}')
    expect(message(page)).to_have_value("Half a thought")
    expect(button(page, "Undo edits")).to_be_visible()
    expect(button(page, "Approve")).to_be_enabled()
    audit()
    button(page, "Approve").click()
    expect(chat.locator(".call summary")).to_contain_text(re.compile('order="C3".*Approved with edits'))
    expect(chat).to_contain_text("Order C3 is refunded.")
    assert refunds(helpdesk) == ["C3"]


def test_a_card_that_was_decided_elsewhere_goes_and_says_so(helpdesk, page, chat):
    say(page, "refund A17")
    expect(button(page, "Reject")).to_be_enabled()
    decide_elsewhere(helpdesk, page, "approve")
    expect(page.get_by_text("refund no longer waits for you")).to_be_visible()
    expect(page.locator(".question")).to_have_count(0)


def test_a_decision_that_comes_too_late_is_refused(helpdesk, page, chat):
    say(page, "refund A17")
    button(page, "Reject").click()
    page.route(re.compile(r"/api/chat\?.*known=[^&]"), lambda route: route.abort())  # it has yet to hear
    decide_elsewhere(helpdesk, page, "approve")
    button(page, "Reject").click()
    expect(page.get_by_text("it was already approved, and the first decision stands")).to_be_visible()
    expect(chat.locator(".call")).to_contain_text("Approved")


def test_a_message_cancels_an_approval_only_on_request(helpdesk, page, chat, audit):
    say(page, "refund A17")
    expect(button(page, "Approve")).to_be_enabled()
    say(page, "echo Never mind.")
    page.keyboard.press("Enter")
    expect(page.get_by_text("A new message cancels what waits for you: refund.")).to_be_visible()
    audit()
    press(page, button(page, "Keep waiting"))
    expect(message(page)).to_be_focused()
    expect(message(page)).to_have_value("echo Never mind.")
    expect(button(page, "Approve")).to_be_enabled()

    unaware = {"thread": page.evaluate("sessionStorage.thread"), "text": "echo From another tab."}
    assert "would cancel it" in helpdesk.api.post("chat/send", json=unaware).json()["error"]["message"]
    page.keyboard.press("Enter")
    button(page, "Cancel and send").click()
    expect(chat.locator(".reply")).to_contain_text("Never mind.")
    expect(chat.locator(".call")).to_contain_text("not run")
    assert refunds(helpdesk) == []


def test_text_answers_a_question_and_few_answers_are_buttons(page, chat):
    say(page, "count A17")
    expect(button(page, "Decline")).to_be_enabled()
    say(page, "a dozen")
    expect(page.get_by_text("The answer must be a whole number.")).to_be_visible()
    expect(message(page)).to_have_value("a dozen")
    expect(button(page, "Send")).to_be_enabled()
    say(page, "12")
    expect(chat.locator(".reply")).to_contain_text(re.compile("Done.*12", re.DOTALL))

    for asking, choice, told in [("confirm", "No", "false"), ("pick", "large", "large")]:
        say(page, f"{asking} A17")
        button(page, choice).click()
        expect(chat.locator(".reply").last).to_contain_text(told)
    say(page, "confirm A17")
    expect(button(page, "Yes")).to_be_enabled()
    say(page, "Yes!")
    expect(chat.locator(".reply").last).to_contain_text("true")


def test_a_reload_keeps_the_reply_so_far(helpdesk, page, chat):
    say(page, "stream reloaded")
    expect(chat).to_contain_text("The first half,")
    page.reload()
    expect(chat).to_contain_text("The first half,")
    (helpdesk.folder / "reloaded").touch()
    expect(button(page, "Stop")).to_have_count(0)
    expect(chat.locator(".reply .said")).to_have_text("The first half, and the second.")


def test_progress_is_shown_and_a_stopped_tool_says_so(page, chat):
    say(page, "export never")
    expect(chat.locator(".call summary")).to_contain_text(re.compile(r'order="never".*Reading \(2/3\)'))
    press(page, button(page, "Stop"))
    expect(chat.locator(".call summary")).to_contain_text("stopped, may have run")
    expect(message(page)).to_be_focused()
    chat.locator(".is-tool").get_by_role("link").click()
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("exportstopped, may have run")


def test_a_retry_and_a_failure_are_explained_and_counted(helpdesk, page, chat):
    say(page, "retry later")
    expect(chat).to_contain_text("again in 30.0 s, on test:clerk: The provider is overloaded.")
    (helpdesk.folder / "later").touch()
    expect(chat.locator(".reply")).to_contain_text("1,200 tokens · $0.0120")
    expect(button(page, "Stop")).to_have_count(0)
    say(page, "fail")
    expect(chat).to_contain_text("The provider has no such model.")
    expect(page.locator(".spent")).to_have_text("3 model calls · 1 failed · 1 retry · 2,400 tokens · $0.0240")
    button(page, "Open this chat’s trace").click()
    expect(page.get_by_role("treeitem", name="retry on")).to_contain_text("The provider is overloaded.")
    page.get_by_role("treeitem", name="clerk error").click()
    expect(page.get_by_label("What happened")).to_contain_text("ModelError: The provider has no such model.")


def test_markdown_is_rendered_without_html_or_images(helpdesk, page, chat, audit):
    near = helpdesk.origin
    markup = f"<img src='{near}/a.png'> <b>raw</b>"
    fetched = []
    page.on("request", lambda sent: sent.url.endswith(".png") and fetched.append(sent.url))
    parts = ["echo **Bold** and `code`", markup, f"![chart]({near}/b.png) [run](javascript:void(0))"]
    parts += ["- one\n- [terms](https://example.com/terms)", "| a | b |\n|---|---|\n| 1 | 2 |"]
    say(page, "\n\n".join(parts))
    reply = chat.locator(".markdown")
    expect(reply.locator("strong, code, li, td")).to_have_text(["Bold", "code", "one", "terms", "1", "2"])
    expect(reply).to_contain_text(markup)
    expect(reply.locator("img, b")).to_have_count(0)
    expect(reply.locator("a")).to_have_attribute("href", "https://example.com/terms")
    assert not fetched
    audit()


def test_files_go_both_ways(helpdesk, page, chat):
    picker = page.locator("input[type=file]")
    picker.set_input_files({"name": "tool.exe", "mimeType": "application/x-exe", "buffer": b"MZ"})
    say(page, "echo See:")
    expect(page.get_by_text("tool.exe cannot be attached")).to_be_visible()
    button(page, "Remove tool.exe").click()
    picker.set_input_files({"name": "receipt.png", "mimeType": "image/png", "buffer": PNG})
    button(page, "Send").click()
    expect(chat.locator(".reply")).to_contain_text("See: image/png")
    expect(button(chat, "receipt.png").locator("img")).to_have_js_property("naturalWidth", 1)
    expect(page.get_by_label("Attached files")).to_have_count(0)

    (helpdesk.folder / "ready").touch()
    expect(button(page, "Stop")).to_have_count(0)
    say(page, "export ready")
    with page.expect_download() as saved:
        button(chat, "order.csv").click()
    assert (saved.value.suggested_filename, saved.value.path().read_text()) == ("order.csv", "order\nA17\n")


def test_hosted_calls_and_sources_are_shown(page, chat):
    say(page, "search")
    source = chat.get_by_role("link", name="Our terms")
    expect(source).to_have_attribute("href", "https://example.com/terms")
    expect(button(page, "Stop")).to_have_count(0)
    expect(chat.locator(".call summary")).to_contain_text(re.compile('web_search.*"query": "terms"'))


def test_it_follows_new_messages_unless_the_reader_has_gone_back(helpdesk, page, chat):
    say(page, "echo " + "\n\n".join(f"Line {number}." for number in range(60)))
    expect(chat.locator(".reply").get_by_text("Line 59.")).to_be_in_viewport()
    expect(button(page, "Stop")).to_have_count(0)
    chat.locator(".move").scroll_into_view_if_needed()
    say(page, "stream followed")
    expect(chat.get_by_text("The first half,")).to_be_in_viewport()
    chat.locator(".move").scroll_into_view_if_needed()
    (helpdesk.folder / "followed").touch()
    expect(button(page, "Stop")).to_have_count(0)
    expect(chat.locator(".move")).to_be_in_viewport()
    button(page, "Latest").click()
    expect(chat.get_by_text("and the second.")).to_be_in_viewport()


def test_a_deadline_decides_with_no_one_there(page, chat):
    say(page, "hurry A17")
    expect(chat.locator(".call")).to_contain_text("Rejected when its deadline passed")
    expect(page.locator(".question")).to_have_count(0)
