"""Jobs, deadlines and steering, as a server's clients get them."""

import asyncio
import json
from contextlib import aclosing

import pytest
from background.desk import Desk, obey
from server.kit import (
    Hold,
    SlowModel,
    all_events,
    as_,
    auth,
    client_of,
    events_in,
    screen,
    send,
    serving,
    until,
    until_mailed,
)

from tasuki import Agent, Context, Deadline, Expose, Limits, Team, tool
from tasuki.server import Caller
from tasuki.testing import ScriptedModel, call

APPROVE = {"decision": "approve"}


async def up_to_result(events):
    seen = []
    async for event in events:
        seen.append(event)
        if event["type"] == "result":
            return seen
    raise AssertionError(f"The stream ended after {seen}")


async def test_an_approval_waits_while_the_user_talks_and_a_follower_gets_the_answer():
    desk = Desk(is_open=True)
    team = desk.team(tool={"approval": True, "deadline": Deadline(600)})
    async with serving(team, auth=auth) as client:
        first = (await send(client, "!refund order=A7", who="alice")).json()
        [pending] = first["pending"]
        assert (first["status"], pending["job"], pending["arguments"]) == ("done", 1, None)
        assert first["jobs"] == [
            {"id": 1, "status": "paused", "agent": "desk", "tool": "refund", "arguments": None}
        ]
        second = (await send(client, "Thanks.", who="alice")).json()
        assert (second["output"], second["pending"]) == ("Said: Thanks.", [pending])

        [waiting] = (await client.get("/threads?status=paused", headers=as_("ops"))).json()
        assert (waiting["pending"], waiting["deadline"]) == (1, pending["deadline"])
        decisions = {"decisions": {pending["id"]: APPROVE}}
        assert (
            await client.post("/threads/t/resume", json=decisions, headers=as_("alice"))
        ).status_code == 403

        url = f"/threads/t/events?follow=true&after={second['seq']}"
        async with client.stream("GET", url, headers=as_("alice")) as response:
            decided = (
                await client.post("/threads/alice:t/resume", json=decisions, headers=as_("ops"))
            ).json()
            assert (decided["status"], decided["error"], decided["pending"]) == ("done", None, [])
            async with aclosing(events_in(response)) as events:
                assert screen(await up_to_result(events)) == [
                    "<decided>",
                    "<job_finished>",
                    "<run_started>",
                    "Outcome: refunded A7",
                    "<result>",
                ]
                await send(client, "Bye.", who="alice")
                assert (await up_to_result(events))[-1]["output"] == "Said: Bye."
    assert desk.paid == ["A7"]


async def test_a_page_can_follow_a_thread_before_its_first_message():
    async with (
        serving(Desk().team(), auth=auth) as client,
        client.stream("GET", "/threads/t/events?follow=true", headers=as_("alice")) as response,
        aclosing(events_in(response)) as events,
    ):
        await send(client, "Not for her.", who="bob")
        for text in ("Hello.", "Bye."):
            await send(client, text, who="alice")
        assert [(await up_to_result(events))[-1]["output"] for _ in range(2)] == [
            "Said: Hello.",
            "Said: Bye.",
        ]


async def test_one_job_is_cancelled_and_a_stop_can_leave_the_rest():
    desk = Desk()
    client = client_of(desk.team(tool={"approval": True}), auth=auth)
    await send(client, "!refund order=A; refund order=B", who="alice")
    assert (await client.post("/threads/t/jobs/1/cancel", headers=as_("bob"))).status_code == 404

    async def left_after(path):
        cancelled = (await client.post(f"/threads/t/{path}", headers=as_("alice"))).json()["cancelled"]
        jobs = (await client.get("/threads/t/jobs", headers=as_("alice"))).json()
        return cancelled, [job["id"] for job in jobs]

    assert await left_after("cancel?jobs=false") == (False, [1, 2])
    assert await left_after("jobs/1/cancel") == (True, [2])
    assert await left_after("jobs/1/cancel") == (False, [2])
    assert await left_after("cancel") == (True, [])

    rest = await client.get("/threads/t/events?after=1", headers=as_("alice"))
    tail = await client.get(
        f"/threads/t/events?after={(await all_events(rest))[-1]['@']}", headers=as_("alice")
    )
    assert screen(await all_events(tail)) == ["<job_cancelled>"] * 2
    last_id = tail.text.rpartition("id: ")[2].strip()
    assert (await client.get(f"/threads/t/events?after={last_id}", headers=as_("alice"))).status_code == 204


async def test_a_user_cannot_copy_an_open_job():
    client = client_of(Desk().team(tool={"approval": True}), auth=auth)
    await send(client, "!refund order=A", who="alice")
    assert (await client.post("/threads/t/fork", headers=as_("alice"))).status_code == 403


async def test_a_new_server_keeps_a_deadline_with_the_owners_deps(tmp_path):
    owners = []

    def deps(owner, metadata):
        owners.append(owner)
        return owner

    options = {"store": tmp_path / "t.db", "deps": str, "tool": {"approval": True, "deadline": Deadline(1)}}
    async with Desk().team(**options) as team:
        first = await team.run("!refund order=A", thread="alice:t", deps="alice", metadata={"owner": "alice"})
    async with serving(Desk().team(**options), auth=auth, deps=deps) as client:
        url = f"/threads/t/events?wait=true&after={first.events[-1].seq}"
        events = await all_events(await client.get(url, headers=as_("alice")))
    assert (events[0]["type"], events[0]["decision"], events[0]["expired"]) == ("decided", "reject", True)
    assert events[-1]["output"].startswith("Outcome:")
    assert set(owners) == {"alice"}


@pytest.mark.parametrize("expose", [Expose(), Expose(arguments=True, results=True, emitted=True)])
async def test_a_jobs_own_work_reaches_no_client_but_its_files_do(expose):
    def dig(ctx: Context, where: str) -> str:
        ctx.emit("PRIVATE progress")
        ctx.send_file("notes.txt", "For the user.")
        return "PRIVATE finding"

    script = [["PRIVATE remark", call("dig", where="PRIVATE place")], "PRIVATE report"]
    scout = Agent("scout", tools=[dig], model=ScriptedModel(script)).as_tool("research", background=True)
    model = ScriptedModel([call("research", task="Look."), "Started.", "Finished."])
    team = Team(Agent("desk", tools=[scout]), model=model, expose=expose)
    client = client_of(team, auth=lambda _: "alice")
    texts = [(await send(client, stream=True)).text]
    await team.threads.wait("alice:t")
    for after in range((await team.threads.info("alice:t")).length):
        texts.append((await client.get(f"/threads/t/events?after={after}")).text)
    history = await client.get("/threads/t/messages")
    assert "PRIVATE" not in "".join([*texts, history.text])
    assert ("Look." in texts[0]) == bool(expose.arguments)
    [file] = [file for message in history.json() for file in message.get("files", ())]
    assert (await client.get(file["url"])).text == "For the user."


async def test_a_job_that_ends_in_the_middle_of_a_reply_does_not_break_its_text():
    desk = Desk()

    class Interrupted(ScriptedModel):
        async def complete(self, request, listener):
            if request.messages[-1].content != "Talk.":
                return await super().complete(request, listener)
            listener.text("One ")
            desk.gate.set()
            await until(has_finished)
            listener.text("two.")
            return await ScriptedModel(["One two."]).complete(request, type("Deaf", (), {"streaming": False}))

    async def has_finished():
        return any(event.type == "job_finished" for event in await team.threads.events("t"))

    desk.model = Interrupted([obey], repeat=True)
    team = desk.team()
    client = client_of(team)
    await send(client, "!refund order=A")
    events = await all_events(await send(client, "Talk.", stream=True))
    assert screen(events) == ["<run_started>", "<job_finished>", "One two.", "<result>"]
    assert not any(event.get("discarded") for event in events)
    await team.threads.wait("t")


async def test_a_completion_with_no_thread_keeps_its_job_for_its_owner():
    desk = Desk()
    team = desk.team()
    client = client_of(team, auth=auth)
    body = {"messages": [{"role": "user", "content": "!refund order=A"}]}
    response = await client.post("/v1/chat/completions", json=body, headers=as_("alice"))
    thread = response.headers["x-tasuki-thread"]
    desk.gate.set()
    assert (await team.threads.wait(f"alice:{thread}")).output == "Outcome: refunded A"
    assert len(await team.threads.list()) == 1


class Steerable:
    """A run that is held in its tool, and then in its last model call."""

    def __init__(self, **options):
        self.desk = Desk()
        self.last = Hold("With a pool.")
        self.desk.model = SlowModel([obey, self.last, obey], pause=0)
        self.team = self.desk.team(tool={"background": False}, **options)

    async def let_in(self, thread="t"):
        await until_mailed(self.team, thread)
        self.desk.gate.set()


async def test_a_steered_message_streams_the_run_from_where_it_joined():
    run = Steerable()
    caller = Caller("alice", limits=Limits(steps=20))
    async with serving(run.team, auth=lambda _: caller) as client:
        first = asyncio.create_task(send(client, "!refund order=A", stream=True))
        await run.desk.entered.wait()
        letting_in = asyncio.create_task(run.let_in("alice:t"))
        body = {"input": "And a pool.", "on_busy": "steer", "stream": True}
        async with client.stream("POST", "/threads/t/messages", json=body) as response:
            events = events_in(response)
            assert (await anext(events))["type"] == "steered"
            run.last.go.set()
            second = [event async for event in events]
        await letting_in
        whole = await all_events(await first)
        history = (await client.get("/threads/t/messages")).json()
    assert screen(second) == ["With a pool.", "<result>"]
    assert screen(whole)[-3:] == ["<steered>", "With a pool.", "<result>"]
    assert second[-1] == whole[-1]
    assert [message["text"] for message in history] == ["!refund order=A", "And a pool.", "With a pool."]


async def test_a_message_that_is_too_late_to_steer_streams_its_own_run():
    last = Hold("First.")
    team = Team(Agent("desk"), model=ScriptedModel([last, "Second."]), on_busy="steer")
    client = client_of(team)
    first = asyncio.create_task(send(client))
    await last.reached.wait()
    second = asyncio.create_task(send(client, "More.", stream=True))
    await until_mailed(team)
    last.go.set()
    assert (await first).json()["output"] == "First."
    assert screen(await all_events(await second)) == ["<run_started>", "Second.", "<result>"]


def chat_body(protocol, *texts):
    """A request whose messages are the user's, unless they start with a dash."""
    roles = ["assistant" if text.startswith("-") else "user" for text in texts]
    messages = [{"id": text, "role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
    if protocol == "ag-ui":
        return {"threadId": "t", "runId": texts[-1], "messages": messages}
    return {
        "id": "t",
        "messages": [m | {"parts": [{"type": "text", "text": m["content"]}]} for m in messages],
    }


def text_of(response):
    lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: {")]
    chunks = [json.loads(line) for line in lines]
    assert chunks[-1]["type"] in ("finish", "RUN_FINISHED")
    return "".join(c["delta"] for c in chunks if c["type"] in ("text-delta", "TEXT_MESSAGE_CONTENT"))


async def test_a_chat_clients_second_stream_takes_over_the_run(protocol):
    run = Steerable(on_busy="steer")
    said = ["!refund order=A", "And a pool.", "-With a pool.", "Thanks."]
    async with serving(run.team) as client:
        first = asyncio.create_task(client.post(f"/{protocol}", json=chat_body(protocol, *said[:1])))
        await run.desk.entered.wait()
        second = asyncio.create_task(client.post(f"/{protocol}", json=chat_body(protocol, *said[:2])))
        await run.let_in()
        assert text_of(await first) == ""
        run.last.go.set()
        assert text_of(await second) == "With a pool."
        assert text_of(await client.post(f"/{protocol}", json=chat_body(protocol, *said))) == "Said: Thanks."
        history = (await client.get("/threads/t/messages")).json()
    assert [message["text"] for message in history] == [*(t.lstrip("-") for t in said), "Said: Thanks."]


async def test_leaving_the_stream_that_took_over_stops_the_run():
    run = Steerable(on_busy="steer")

    async def is_cancelled():
        return (await run.team.threads.info("t")).status == "cancelled"

    async with serving(run.team) as client:
        first = asyncio.create_task(client.post("/ai-sdk", json=chat_body("ai-sdk", "!refund order=A")))
        await run.desk.entered.wait()
        letting_in = asyncio.create_task(run.let_in())
        async with client.stream("POST", "/ai-sdk", json=chat_body("ai-sdk", "!refund order=A", "More.")):
            await asyncio.gather(first, letting_in, run.last.reached.wait())
        await until(is_cancelled)


async def test_a_page_goes_on_chatting_while_a_job_waits_for_approval(open_page):
    @tool(approval=True, background=True)
    def refund(order: str) -> str:
        return "PRIVATE receipt"

    script = [call("refund", order="PRIVATE"), "A manager will look.", "You are welcome."]
    team = Team(Agent("desk", tools=[refund]), model=ScriptedModel(script))
    page = await open_page(team, who="alice", auth=auth)
    assert (await page.send("Refund it.")).error is None
    shown = await page.send("Thanks.")
    assert shown.error is None
    assert "You are welcome." in str(shown)
    assert [job.status for job in (await team.threads.result("alice:t")).jobs] == ["paused"]
