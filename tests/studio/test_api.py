"""What the page asks for, over HTTP."""

import json
import os
import signal
import socket
import sys

import httpx
import pytest
from pydantic import BaseModel

from studio import shop
from tasuki import Agent, Handoff, Team
from tasuki.evals import read_cases
from tasuki.testing import ScriptedModel, call, transfer

PYTHON_TEAM = """
from tasuki import Agent, Handoff, Human, Team
from shop_tools import refund

billing = Agent("billing", lambda ctx: "You are billing.", tools=[refund], then=Human("operator"))
team = Team(Agent("triage", "You are triage.", handoffs=[Handoff(billing, context="summary")]))
"""


def chat(studio, action, **body):
    answer = studio.api.post(f"chat/{action}", json={"thread": "t/1", **body})
    answer.raise_for_status()
    batches = [json.loads(line[6:]) for line in answer.text.split("\n") if line.startswith("data: ")]
    return [line for batch in batches for line in batch]


def rows(studio, thread):
    return studio.api.get("trace", params={"thread": thread}).json()["rows"]


def sections(studio, thread, row):
    step = studio.api.get("trace/step", params={"thread": thread, "step": row["id"]}).json()
    return {section["title"]: [block["text"] for block in section["blocks"]] for section in step["sections"]}


def test_token_host_and_origin_are_checked(launch):
    studio = launch()
    assert studio.origin.startswith("http://127.0.0.1:")
    assert studio.api.get("team").status_code == 200
    assert studio.api.get("team", headers={"authorization": ""}).status_code == 401
    assert studio.api.get("team", headers={"authorization": f"Bearer {launch().token}"}).status_code == 401
    for path in ("team", f"{studio.origin}/"):
        assert studio.api.get(path, headers={"host": "other.test"}).status_code == 403
        assert studio.api.get(path, headers={"origin": "http://other.test"}).status_code == 403
    page = httpx.get(studio.origin, trust_env=False)
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert studio.token not in page.text

    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = studio.run("studio", "team.yaml", "--port", str(taken.getsockname()[1]))
    assert (refused.returncode, "Choose another --port" in refused.stderr) == (2, True)


def test_a_chat_streams_pauses_and_forks_back_to_before_its_approval(launch, folder):
    studio = launch()
    lines = chat(studio, "send", text="I was charged twice.")
    assert [line["arrow"] for line in lines if line["arrow"]] == [
        "start/__start__/triage/0",
        "handoff/triage/billing/0",
    ]
    [asked] = studio.api.get("chat", params={"thread": "t/1"}).json()["pending"]
    slip = {"thread": "t/1", "decisions": {asked["id"]: {"decision": "approve", "text": "B2"}}}
    assert "JSON object" in studio.api.post("chat/resume", json=slip).json()["error"]["message"]

    lines = chat(
        studio, "resume", decisions={asked["id"]: {"decision": "approve", "text": '{"order": "B2"}'}}
    )
    deltas = [line["text"] for line in lines if line["kind"] == "delta"]
    assert len(deltas) > 1
    assert "".join(deltas) == lines[-1]["text"]

    [refund] = [row for row in rows(studio, "t/1") if row["kind"] == "tool"]
    fork = studio.api.post("trace/fork", json={"thread": "t/1", "step": refund["id"]}).json()
    assert chat(studio, "resume", thread=fork, decisions={})[-1]["status"] == "waiting"
    assert (folder / "refunds.txt").read_text() == "B2\n"


def test_a_team_that_cannot_run_says_why_and_keeps_its_traces(launch):
    studio = launch()
    chat(studio, "send", text="The app crashes.")
    studio.api.post(
        "team/edit", json={"op": "set", "subject": "member/tech", "key": "must_route", "value": True}
    )
    refusal = studio.api.post("chat/send", json={"thread": "t/1", "text": "Hello?"}).json()["error"]
    assert "no handoff to choose" in refusal["message"]
    assert [row["name"] for row in rows(studio, "t/1") if row["kind"] == "agent"] == ["triage", "tech"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without warning it.")
@pytest.mark.parametrize("how", ["SIGTERM", "SIGHUP"])
def test_stopping_keeps_unsaved_edits_beside_the_file(launch, folder, how):
    studio = launch()
    studio.api.post("team/edit", json={"op": "add"})
    os.kill(studio.process.pid, signal.Signals[how])
    studio.process.join(timeout=60)
    assert (folder / "team.yaml").read_text() == shop.TEAM
    assert (folder / "team.yaml.unsaved").read_text() == f"{shop.TEAM}\n  agent_1: {{}}\n"


def test_a_team_in_python_is_shown_and_runs_but_cannot_be_edited(launch, folder):
    (folder / "app.py").write_text(PYTHON_TEAM)
    studio = launch("app.py", "--model", "openai-chat:gpt-5.5")
    view = studio.api.get("team").json()
    assert [box["kind"] for box in view["boxes"]] == ["trigger", "agent", "agent", "person"]
    assert [arrow["label"] for arrow in view["arrows"]] == ["", "handoff · summary", "forced"]
    assert {box["model"] for box in view["boxes"] if box["kind"] == "agent"} == {"openai-chat:gpt-5.5"}
    assert all(field["locked"] for part in view["boxes"] + view["arrows"] for field in part["fields"])
    assert "written in Python" in studio.api.post("team/edit", json={"op": "add"}).json()["error"]["message"]
    assert chat(studio, "send", text="Refund me.")[-1]["text"] == "refund"


def test_a_step_shows_what_its_agent_saw_and_what_was_left_out(launch, folder):
    helper = Agent("helper")
    billing = Agent("billing", "Bill.", tools=[helper.as_tool()])
    script = ["ok"] * 4 + [transfer("billing"), call("helper", task="Add up."), "3", "Paid."]
    model = ScriptedModel(script)
    triage = Agent("triage", handoffs=[Handoff(billing, context="summary")])
    with Team(triage, model=model, store=folder / "past.db") as team:
        for text in ("My PIN is 1234", "two", "three", "four", "Pay."):
            team.run_sync(text, thread="past")
        team.override(model=ScriptedModel(["Hi."])).run_sync("Hello", thread="other")

    studio = launch("team.yaml", "--store", "past.db")
    visits = {row["name"]: row for row in rows(studio, "past") if row["kind"] == "agent"}
    seen = {name: sections(studio, "past", row) for name, row in visits.items()}
    assert seen["triage"]["Left out"] == []
    assert seen["billing"]["Left out"] == ["My PIN is 1234", "ok", "two"]
    assert seen["billing"]["What billing was shown"] == [
        "Bill.",
        *(m.content for m in model.shown("billing", 0).messages),
    ]
    assert seen["helper"]["Left out"] == [
        "My PIN is 1234",
        "ok",
        "two",
        "ok",
        "three",
        "ok",
        "four",
        "ok",
        "Pay.",
    ]

    for search, found in {"": ["other", "past"], "PAID helper": ["past"], "paid hello": []}.items():
        assert [info["id"] for info in studio.api.get("threads", params={"search": search}).json()] == found

    new = {"thread": "past", "step": visits["helper"]["id"], "agent": "tech", "with_tools": True}
    studio.api.post("trace/case", json=new).raise_for_status()
    [case] = read_cases(folder / "cases.jsonl")
    assert (case.agent, case.tools, case.message) == ("tech", ["helper"], "Pay.")
    assert case.recording.count('"run_started"') == 5


def test_a_case_keeps_what_its_turn_was_given(launch, folder):
    class Order(BaseModel):
        number: str

    talk = [
        {"role": "user", "content": "My bill is wrong."},
        {"role": "assistant", "content": "Which one?"},
        {"role": "user", "content": "The second."},
    ]
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}
    given = {
        "talk": talk,
        "typed": Order(number="A17"),
        "picture": [{"role": "user", "content": [{"type": "text", "text": "What is this?"}, picture]}],
    }
    model = ScriptedModel(["Yes."], repeat=True)
    with Team(Agent("triage", input=Order), model=model, store=folder / "past.db") as team:
        for thread, message in given.items():
            team.run_sync(message, thread=thread)
    studio = launch("team.yaml", "--store", "past.db")
    for thread in given:
        studio.api.post("trace/case", json={"thread": thread, "step": "run-1", "agent": "triage"})
    cases = read_cases(folder / "cases.jsonl")
    assert [case.message for case in cases] == [talk, {"number": "A17"}, "What is this?"]
    assert "iVBORw0KGgo=" in cases[-1].recording
