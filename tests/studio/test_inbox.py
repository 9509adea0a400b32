"""The inbox in a browser: in the studio, and as `tasuki serve --inbox` gives it to operators."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from starlette.testclient import TestClient

from studio.pages import button, press, say
from tasuki import Agent, Handoff, Human, Team
from tasuki.server import create_app
from tasuki.studio import add_inbox
from tasuki.testing import ScriptedModel, transfer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A client of `tasuki serve --inbox`, signed in as the customer bob."""
    folder = tmp_path_factory.mktemp("served")
    shutil.copy(Path(__file__).with_name("helpdesk.py"), folder)
    options = ["--inbox", "--auth", "helpdesk:auth", "--store", "threads.db", "--port", "0"]
    command = [sys.executable, "-m", "tasuki", "serve", "helpdesk.py", *options]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(
                found[0] for line in process.stderr if (found := re.search(r"http://[\d.]+:\d+", line))
            )
            with httpx.Client(base_url=url, headers=bearer("bob"), trust_env=False, timeout=60) as client:
                yield client
        finally:
            process.terminate()


def bearer(name):
    return {"authorization": f"Bearer {name}"}


def item(page, title):
    return page.get_by_label("Waiting threads").get_by_role("button", name=title)


def send(helpdesk, thread, text):
    helpdesk.api.post("chat/send", json={"thread": thread, "text": text}).raise_for_status()


def test_a_held_thread_is_answered_and_handed_back_with_a_note(helpdesk, page, audit):
    page.goto(helpdesk.link)
    say(page, "escalate my voucher")
    press(page, button(page, "Reply as manager in the inbox"))
    expect(page.get_by_label("Thread", exact=True)).to_be_focused()
    expect(item(page, "escalate my voucher")).to_contain_text("Reply as manager")
    expect(page).to_have_title("(1) Tasuki Studio")
    page.get_by_label("Reply", exact=True).fill("I am sorry. Let me see.")
    page.keyboard.press("Enter")
    expect(item(page, "escalate my voucher")).to_contain_text("manager has replied")
    expect(page).to_have_title("Tasuki Studio")

    send(helpdesk, page.evaluate("sessionStorage.thread"), "Any news?")
    expect(page.get_by_role("log")).to_contain_text("Any news?")
    expect(item(page, "escalate my voucher")).to_contain_text("Reply as manager")
    page.get_by_label("Note for the agent").fill("Tell them about the voucher.")
    page.reload()
    expect(page.get_by_role("combobox")).to_have_value("billing")
    page.get_by_label("Have the agent speak now").check()
    audit()
    press(page, button(page, "Hand back"))
    expect(page.get_by_role("log")).to_contain_text("Your voucher is on its way.")
    expect(page.get_by_label("Thread", exact=True)).to_be_focused()
    expect(item(page, "escalate my voucher")).to_have_count(0)
    button(page, "Canvas").click()
    expect(page.get_by_role("log")).to_contain_text(re.compile("Let me see.*Your voucher", re.DOTALL))


def test_approvals_and_questions_arrive_by_themselves_in_order(helpdesk, page):
    page.goto(f"{helpdesk.link}&view=inbox")
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    send(helpdesk, "first", "refund A17 B2")
    send(helpdesk, "second", "confirm C3")
    listed = page.get_by_label("Waiting threads").get_by_role("listitem")
    expect(listed).to_contain_text(["Approve refund, and 1 more", "Answer: Shall I go ahead?"])
    item(page, "confirm C3").click()
    button(page, "Yes").click()
    expect(page.get_by_role("log")).to_contain_text("Done.")
    expect(item(page, "confirm C3")).to_have_count(0)


def test_a_reply_is_kept_if_another_operator_has_handed_the_thread_back(helpdesk, page):
    send(helpdesk, "shared", "escalate twice")
    page.goto(f"{helpdesk.link}&view=inbox&thread=shared")
    page.get_by_label("Reply", exact=True).fill("One moment.")
    back = {"thread": "shared", "agent": "billing"}
    helpdesk.api.post("inbox/hand-back", json=back).raise_for_status()
    button(page, "Send").click()
    expect(page.get_by_text("Not sent: billing now has this thread.")).to_be_visible()
    expect(page.get_by_label("Reply", exact=True)).to_have_value("One moment.")
    assert helpdesk.api.post("inbox/hand-back", json=back).status_code == 409


def test_an_operator_signs_in_decides_and_replies(server, page, audit):
    server.post("/threads/a/messages", json={"input": "refund A17"}).raise_for_status()
    server.post("/threads/b/messages", json={"input": "escalate now"}).raise_for_status()
    page.goto(f"{server.base_url}/inbox")
    for token, refusal in [
        ("eve", "did not accept that token"),
        ("bob", "Only an operator may use the inbox."),
    ]:
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    audit()
    page.get_by_label("Token").fill("ada")
    page.keyboard.press("Enter")
    item(page, "refund A17").click()
    expect(button(page, "Canvas")).to_have_count(0)
    expect(button(page, "Approve")).to_be_enabled()
    audit()
    button(page, "Approve").click()
    expect(page.locator(".call")).to_contain_text("Approved by ada")
    expect(page.get_by_role("log")).to_contain_text("Done. Order A17 is refunded.")

    item(page, "escalate now").click()
    page.get_by_label("Reply", exact=True).fill("Ada here.")
    page.keyboard.press("Enter")
    expect(page.locator(".is-post")).to_contain_text("ada")
    page.get_by_label("Note for the agent").fill("A private note.")
    button(page, "Hand back").click()
    expect(page.get_by_text("Nobody is waiting")).to_be_visible()
    told = server.get("/threads/b/messages").text
    assert ("Ada here." in told, "A private note." in told) == (True, False)
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_cookie_signs_an_operator_in(server, page):
    page.context.add_cookies([{"name": "name", "value": "ada", "url": str(server.base_url)}])
    page.goto(f"{server.base_url}/inbox/")
    expect(page.get_by_text("Signed in as ada")).to_be_visible()


def test_only_operators_reach_the_served_routes_and_none_of_the_editors(server):
    server.post("/threads/own/messages", json={"input": "echo Hello."}).raise_for_status()
    own = {"thread": "bob:own"}
    reads = ["operator", "inbox", "inbox/targets", "chat", "chat/file"]
    writes = ["chat/resume", "chat/stop", "chat/follow", "inbox/post", "inbox/hand-back"]
    for name, status in [("bob", 403), ("eve", 401)]:
        answers = [server.get(f"/inbox/api/{path}", params=own, headers=bearer(name)) for path in reads]
        answers += [server.post(f"/inbox/api/{path}", json=own, headers=bearer(name)) for path in writes]
        assert {answer.status_code for answer in answers} == {status}
    for path in ("team/edit", "chat/send", "trace/fork", "evals/run"):
        assert server.post(f"/inbox/api/{path}", json=own, headers=bearer("ada")).status_code == 404
    elsewhere = {**bearer("ada"), "origin": "http://other.test"}
    assert server.post("/inbox/api/chat/stop", json=own, headers=elsewhere).status_code == 403
    page = server.get("/inbox/", headers=bearer("eve"))
    assert page.headers["content-security-policy"].startswith("default-src 'none'")


def test_a_hand_back_keeps_to_one_of_its_agents_edges():
    billing = Agent("billing", handoffs=[Human("manager")])
    sales = Agent("sales", handoffs=[billing])
    triage = Agent("triage", handoffs=[Handoff(billing, context="none"), sales])
    model = ScriptedModel(["Noted.", transfer("billing"), transfer("manager"), "Hello again."])
    team = Team(triage, model=model)
    team.run_sync("My PIN is 1234.", thread="t")
    team.run_sync("A person, please.", thread="t")
    app = create_app(team, token="secret")
    add_inbox(app)
    place = {"base_url": "http://shop.test/inbox/api", "headers": bearer("secret")}
    with TestClient(app, **place) as client:
        targets = client.get("inbox/targets", params={"thread": "t"}).json()
        assert targets[:2] == [{"agent": "billing", "via": "triage"}, {"agent": "billing", "via": "sales"}]
        client.post("inbox/hand-back", json={"thread": "t", **targets[0]}).raise_for_status()
    team.run_sync("Hello?", thread="t")
    assert "1234" not in str(model.shown("billing", -1).messages)
