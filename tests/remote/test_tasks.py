"""A remote task streams, pauses, stops and outlives our crashes, and no message is sent twice unasked."""

import asyncio
import itertools

import httpx
import pytest
from a2a.helpers import new_text_part
from helpers import of_type, results_shown
from remote.services import answer, ask, until
from starlette.responses import Response

from tasuki import (
    Agent,
    Answer,
    Approve,
    Reject,
    RemoteAgent,
    RemoteAgentError,
    RunCancelled,
    StoreError,
    Team,
    create_app,
)
from tasuki.engine.journal.writer import Journal
from tasuki.stores import MemoryStore
from tasuki.testing import ScriptedModel, call, transfer


def team_of(service, store=":memory:", **options):
    return Team(RemoteAgent("billing", service.url, **options), store=store)


async def never_ends(task):
    await task.start_work()
    await asyncio.Event().wait()


async def fails(task):
    await task.failed(task.new_agent_message([new_text_part("The ledger is locked.")]))


async def test_its_text_arrives_while_it_works(serve):
    heard = []

    async def write(task):
        await task.start_work(task.new_agent_message([new_text_part("Looking.")]))
        await task.add_artifact([new_text_part("Re")], artifact_id="a")
        await until(lambda: of_type(heard, "text_delta"))
        await task.add_artifact([new_text_part("funded.")], artifact_id="a", append=True)
        await task.complete()

    result = await team_of(await serve(write)).run("go", on_event=heard.append)
    assert [(event.text, event.draft) for event in of_type(heard, "text_delta")] == [
        ("Re", False),
        ("funded.", False),
    ]
    assert [event.text for event in of_type(heard, "commentary")] == ["Looking."]
    assert result.output == "Refunded."


async def test_a_client_of_our_server_gets_its_text_once(serve):
    async def rewrites(task):
        await task.add_artifact([new_text_part("Wait")], artifact_id="a")
        await task.add_artifact([new_text_part("Refunded.")], artifact_id="a")
        await task.complete()

    app = create_app(team_of(await serve(rewrites)))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
        stream = (await client.post("/threads/t/messages", json={"input": "go", "stream": True})).text
        history = (await client.get("/threads/t/messages")).text
    assert stream.count('"text":"Refunded."') == history.count("Refunded.") == 1
    assert "Wait" not in history


@pytest.mark.parametrize("streaming", [True, False])
async def test_when_it_needs_input_the_run_pauses_across_a_restart(serve, tmp_path, streaming):
    async def drafts_and_asks(task):
        await task.add_artifact([new_text_part("A draft.")])
        await ask(task)

    service = await serve(drafts_and_asks, lambda task: ask(task, "Why?"), answer, streaming=streaming)
    result = await team_of(service, tmp_path / "db").run("Refund.", thread="t")
    for question, reply in [("Which order?", "A-1"), ("Why?", "Broken")]:
        [pending] = result.pending
        assert (pending.kind, pending.agent, pending.question) == ("question", "billing", question)
        assert (await team_of(service, tmp_path / "db").resume("t")).pending == [pending]
        result = await team_of(service, tmp_path / "db").resume("t", {pending.id: Answer(reply)})
    assert result.output == "Refunded."
    assert service.texts == ["Refund.", "A-1", "Broken"]
    assert len({message.task_id for message in service.received}) == 1


@pytest.mark.parametrize("streaming", [True, False])
async def test_the_users_next_message_answers_its_question(serve, streaming):
    service = await serve(ask, answer, streaming=streaming)
    triage = Agent("triage", handoffs=[RemoteAgent("billing", service.url)])
    team = Team(triage, model=ScriptedModel([transfer("billing")]), store=":memory:")
    await team.run("Refund.", thread="t")
    assert (await team.run("A-1", thread="t")).output == "Refunded."
    assert service.texts == ["Refund.", "A-1"]
    assert service.received[0].task_id == service.received[1].task_id


async def test_a_message_starts_a_new_task_if_the_one_that_asked_is_gone(serve):
    service = await serve(ask, answer)
    team = team_of(service)
    await team.run("Refund.", thread="t")
    team = team_of(restarted := await serve(), team.threads.store)
    assert (await team.run("A-1", thread="t")).output == "Refunded."
    assert restarted.texts == ["A-1"]


async def test_declining_its_question_cancels_the_task_and_hands_back(serve):
    service = await serve(ask)
    model = ScriptedModel([transfer("billing"), "Anything else?"])
    team = Team(Agent("triage", handoffs=[RemoteAgent("billing", service.url)]), model=model)
    paused = await team.run("Refund.")
    assert (await team.resume(paused.thread, {paused.pending[0].id: Reject()})).output == "Anything else?"
    assert (len(service.received), len(service.cancelled)) == (1, 1)


@pytest.mark.parametrize(
    ("decision", "shown"), [(Answer("A-1"), "Refunded."), (Reject(), "chose not to go on")]
)
async def test_a_delegates_question_pauses_its_caller(serve, decision, shown):
    tool = RemoteAgent("billing", (await serve(ask, answer)).url).as_tool()
    model = ScriptedModel([call("billing", task="Refund."), "Done."])
    team = Team(Agent("triage", tools=[tool]), model=model)
    paused = await team.run("go")
    await team.resume(paused.thread, {paused.pending[0].id: decision})
    assert shown in results_shown(model, "triage")[0]


async def test_cancelling_the_run_cancels_its_task(serve):
    service = await serve(never_ends, answer)
    team = team_of(service)
    running = asyncio.create_task(team.run("go", thread="t"))
    await until(lambda: service.received)
    await team.threads.cancel("t")
    with pytest.raises(RunCancelled):
        await running
    assert service.cancelled == [service.received[0].task_id]
    assert [pending.kind for pending in (await team.resume("t")).pending] == ["unknown"]
    assert len(service.received) == 1


async def test_a_background_job_that_is_cancelled_cancels_its_task(serve):
    service = await serve(never_ends)
    tool = RemoteAgent("billing", service.url).as_tool(background=True)
    model = ScriptedModel([call("billing", task="Refund."), "Under way."])
    async with Team(Agent("triage", tools=[tool]), model=model, store=":memory:") as team:
        await team.run("go", thread="t")
        await until(lambda: service.received)
        await team.threads.cancel("t")
        assert service.cancelled == [service.received[0].task_id]


async def test_a_model_may_cancel_one_job_twice_in_a_reply(serve):
    service = await serve(ask)
    tool = RemoteAgent("billing", service.url).as_tool(background=True)
    cancel = call("cancel_background_job", job=1)
    model = ScriptedModel([call("billing", task="Refund."), "Under way.", [cancel, cancel], "Stopped."])
    async with Team(Agent("triage", tools=[tool]), model=model, store=":memory:") as team:
        await team.run("go", thread="t")
        assert (await team.threads.wait("t")).pending
        result = await team.run("Stop it.", thread="t")
    assert (result.output, len(of_type(result.events, "job_finished"))) == ("Stopped.", 1)


async def test_a_second_interruption_does_not_stop_a_task_from_being_cancelled(serve):
    service = await serve(never_ends)
    heard = []
    running = asyncio.create_task(team_of(service).run("go", on_event=heard.append))
    await until(lambda: "accepted" in [event.status for event in of_type(heard, "remote_delivery")])

    async def interrupt_again(scope, receive, send):
        running.cancel()
        await asyncio.wait([running], timeout=0.05)
        await service.app(scope, receive, send)

    service.intercept = lambda scope: interrupt_again
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert service.cancelled == [service.received[0].task_id]


async def test_a_task_that_takes_too_long_is_an_error(serve):
    with pytest.raises(RemoteAgentError, match=r"timeout=0\.2"):
        await team_of(await serve(never_ends), timeout=0.2).run("go")


async def test_a_failed_task_is_sent_again_only_if_a_person_says_so(serve):
    service = await serve(fails, answer)
    team = team_of(service)
    with pytest.raises(RemoteAgentError, match=r"'billing'.*failed: The ledger is locked"):
        await team.run("go", thread="t")
    [pending] = (await team.resume("t")).pending
    assert (pending.kind, len(service.received)) == ("unknown", 1)
    assert (await team.resume("t", {pending.id: Approve()})).output == "Refunded."
    assert service.received[0].message_id != service.received[1].message_id


async def test_a_failed_delegate_is_a_failed_call_whose_repeat_needs_approval(serve):
    service = await serve(fails)
    model = ScriptedModel([call("billing", task="Refund.")], repeat=True)
    tool = RemoteAgent("billing", service.url).as_tool()
    result = await Team(Agent("triage", tools=[tool]), model=model).run("go")
    assert "(may have run)" in results_shown(model, "triage")[0]
    assert ([pending.kind for pending in result.pending], len(service.received)) == (["approval"], 1)


async def test_a_service_that_is_down_stops_no_other_agent_and_holds_no_thread(serve):
    service = await serve()
    service.intercept = lambda scope: Response(status_code=503)
    billing = RemoteAgent("billing", service.url, sticky=True, retries=1)
    model = ScriptedModel([transfer("billing"), "Hello."])
    team = Team(Agent("triage", handoffs=[billing]), model=model, store=":memory:")
    with pytest.raises(RemoteAgentError, match="HTTP 503"):
        await team.run("Refund.", thread="t")
    assert (await team.run("Hi", thread="t")).output == "Hello."


async def test_a_message_that_was_refused_is_sent_again_on_a_resume(serve):
    service = await serve()
    service.intercept = lambda scope: Response(status_code=429) if scope["path"] == "/rpc" else None
    team = team_of(service, retries=1)
    with pytest.raises(RemoteAgentError, match="HTTP 429"):
        await team.run("go", thread="t")
    service.intercept = lambda scope: None
    assert (await team.resume("t")).output == "Refunded."
    assert service.texts == ["go"]


async def test_a_person_is_asked_if_nobody_knows_whether_a_message_arrived(serve):
    service = await serve()
    failures = [Response(status_code=502)]
    service.intercept = lambda scope: failures.pop() if failures and scope["path"] == "/rpc" else None
    team = team_of(service)
    [pending] = (await team.run("go", thread="t")).pending
    assert (pending.kind, service.received) == ("unknown", [])
    assert (await team.resume("t", {pending.id: Approve()})).output == "Refunded."


async def test_a_stream_that_breaks_is_taken_up_again(serve):
    heard = []

    async def slow(task):
        await task.add_artifact([new_text_part("Re")], artifact_id="a")
        await until(lambda: len(service.requests) > 3)
        await task.add_artifact([new_text_part("funded.")], artifact_id="a", append=True)
        await task.complete()

    async def breaks_off(scope, receive, send):
        serving = asyncio.create_task(service.app(scope, receive, send))
        await until(lambda: of_type(heard, "text_delta"))
        serving.cancel()

    service = await serve(slow)
    service.intercept = lambda scope: breaks_off if len(service.requests) == 2 else None
    await team_of(service).run("go", on_event=heard.append)
    assert "".join(event.text for event in of_type(heard, "text_delta")) == "Refunded."
    assert len(service.received) == 1


class CrashingWrites:
    """Stops a run at its `left`th write from now, as a crash would: before that write, or just after it."""

    def __init__(self, monkeypatch, is_written):
        self.left = 0
        append = Journal._append

        async def crashing(journal, claim):
            self.left -= 1
            if self.left or is_written:
                await append(journal, claim)
            if not self.left:
                journal.failure = StoreError("crashed")
                raise journal.failure

        monkeypatch.setattr(Journal, "_append", crashing)


async def finish_despite_crashes(service):
    """Return the output, and the kinds of all that a person was asked."""
    store, result, kinds = MemoryStore(), None, []
    while result is None or result.status != "done":
        team = team_of(service, store)
        decisions = (
            {p.id: Approve() if p.kind == "unknown" else Answer("A-1") for p in result.pending}
            if result
            else {}
        )
        kinds += [pending.kind for pending in result.pending] if result else []
        try:
            result = await (
                team.resume("t", decisions) if result else team.run("go", thread="t", request_id="1")
            )
        except StoreError:
            result = None
    return result.output, kinds


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("is_written", [True, False])
async def test_after_a_crash_at_any_write_it_asks_about_the_task(serve, monkeypatch, streaming, is_written):
    service = await serve(
        lambda task: ask(task) if service.texts[-1] == "go" else answer(task), streaming=streaming
    )
    writes = CrashingWrites(monkeypatch, is_written)
    doubts = 0
    for crash_at in itertools.count(1):
        writes.left = crash_at
        service.received.clear()
        output, kinds = await finish_despite_crashes(service)
        assert (output, service.texts) == ("Refunded.", ["go", "A-1"]), crash_at
        doubts += kinds.count("unknown")
        if writes.left > 0:
            break
    assert crash_at > 8
    assert doubts == (2 if is_written else 0)  # once for each message that was on record, and never left
