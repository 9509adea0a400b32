import asyncio
from contextlib import asynccontextmanager

import pytest
from fastapi import FastAPI
from pydantic import BaseModel
from server.kit import Hold, Support, all_events, as_, auth, client_for, client_of, screen, send, serving

from tasuki import Agent, Context, ModelError, Team, TeamError, UsageError, create_app
from tasuki.testing import ScriptedModel, call, transfer


async def test_a_client_completes_an_approval(tmp_path):
    support = Support([transfer("billing"), call("refund", order="7"), "Refunded."], store=tmp_path / "t.db")
    async with serving(support.team) as client:
        paused = (await send(client)).json()
        assert (paused["status"], paused["path"], support.refunds) == ("paused", ["triage", "billing"], [])
        assert (await client.get("/threads/t/pending")).json() == paused["pending"]
        assert [t["id"] for t in (await client.get("/threads?status=paused")).json()] == ["t"]

        decisions = {paused["pending"][0]["id"]: {"decision": "approve"}}
        for _ in range(2):
            done = (await client.post("/threads/t/resume", json={"decisions": decisions})).json()
            assert (done["status"], done["output"], support.refunds) == ("done", "Refunded.", ["7"])
            assert done["path"] == (await support.team.threads.result("t")).path == ["triage", "billing"]


async def test_a_resent_message_gives_its_own_result_again():
    team = Support(["One.", "Two."]).team
    client = client_of(team)
    answers = [(await send(client, request_id=key)).json()["output"] for key in "abab"]
    assert answers == ["One.", "Two.", "One.", "Two."]


async def test_queued_messages_each_get_their_own_answer():
    team = Team(Agent("echo"), model=ScriptedModel([lambda r: r.messages[-1].content], repeat=True))
    client = client_of(team)
    responses = await asyncio.gather(*(send(client, f"m{n}") for n in range(6)))
    assert [response.json()["output"] for response in responses] == [f"m{n}" for n in range(6)]


async def test_a_turn_that_cannot_start_is_refused_and_stores_nothing():
    team = Support([]).team
    client = client_of(team)
    response = await send(client, "  ", stream=True)
    assert (response.status_code, (await client.get("/threads")).json()) == (422, [])
    assert "empty" in response.json()["error"]["message"]


async def test_a_failed_run_hides_its_cause_and_can_be_resumed():
    team = Support([ModelError("PRIVATE body"), "Back."]).team
    client = client_of(team)
    failed = await send(client)
    assert (failed.json()["status"], failed.json()["error"]["code"]) == ("failed", "model_error")
    assert "PRIVATE" not in failed.text
    assert (await client.post("/threads/t/resume", json={})).json()["output"] == "Back."


async def test_a_body_that_is_not_marked_as_json_gets_the_mend():
    response = await client_of(Support([]).team).post("/threads", content='{"input": "Hi"}')
    assert (response.status_code, "application/json" in response.text) == (415, True)


@pytest.mark.parametrize(
    ("path", "body", "mend"),
    [
        ("/chat/completions", {}, "/v1/chat/completions"),
        ("/threads", {"input": [{"role": "user", "content": "Hi"}]}, "not a message with a role"),
        ("/threads/t", {}, "/threads/{id}/messages"),
        ("/threads/t/resume", {"decisions": {"x": "approve"}}, '{"decision": "approve"}'),
        ("/threads/t/resume", {"decisions": {"x": {"decision": "approve"}}}, "/pending"),
    ],
)
async def test_a_near_miss_gets_the_mend(path, body, mend):
    client = client_of(Support(["Hello."]).team)
    await send(client)
    assert mend in (await client.post(path, json=body)).json()["error"]["message"]


async def test_cancel():
    client = client_of(Support([hold := Hold()]).team)
    sending = asyncio.create_task(send(client))
    await hold.reached.wait()
    assert (await client.post("/threads/t/cancel")).json() == {"cancelled": True}
    assert (await sending).json()["status"] == "cancelled"
    assert (await client.post("/threads/t/cancel")).json() == {"cancelled": False}
    assert (await client.post("/threads/other/cancel")).status_code == 404


async def test_a_busy_thread_may_reject():
    client = client_of(Support([hold := Hold()], on_busy="reject").team)
    first = asyncio.create_task(send(client))
    await hold.reached.wait()
    assert (await send(client)).status_code == 409
    hold.go.set()
    assert (await first).json()["output"] == "Done."


async def test_an_operator_takes_over_and_hands_back():
    client = client_of(Support(["Hello.", "Billing here."]).team)
    await send(client)
    assert (await client.post("/threads/t/transfer", json={"to": "Dana", "person": True})).status_code == 204
    assert (await send(client, "Anyone?")).json()["status"] == "held"
    await client.post("/threads/t/posts", json={"text": "Yes."})
    typo = await client.post("/threads/t/transfer", json={"to": "biling"})
    assert (typo.status_code, "'billing'" in typo.text) == (422, True)
    await client.post("/threads/t/transfer", json={"to": "billing", "note": "PRIVATE"})
    assert (await send(client, "Go on")).json()["agent"] == "billing"
    said = [(m["role"], m["agent"], m["text"]) for m in (await client.get("/threads/t/messages")).json()]
    assert said == [
        ("user", None, "Hi"),
        ("assistant", "triage", "Hello."),
        ("user", None, "Anyone?"),
        ("person", "Dana", "Yes."),
        ("user", None, "Go on"),
        ("assistant", "billing", "Billing here."),
    ]


async def test_fork_list_and_delete():
    client = client_of(Support(["One.", "Two."]).team)
    first = (await client.post("/threads", json={"input": "Hi"})).json()
    await send(client, thread=first["thread"])
    fork = (await client.post(f"/threads/{first['thread']}/fork", json={"at": first["seq"]})).json()
    assert [m["text"] for m in (await client.get(f"/threads/{fork['id']}/messages")).json()] == ["Hi", "One."]
    assert (await client.delete(f"/threads/{first['thread']}")).status_code == 204
    assert [t["id"] for t in (await client.get("/threads")).json()] == [fork["id"]]
    assert (await client.get(f"/threads/{first['thread']}")).status_code == 404


async def test_typed_input_and_output():
    class Order(BaseModel):
        number: int

    team = Team(Agent("a", input=Order, output=Order), model=ScriptedModel(['{"number":  2}']))
    client = client_of(team)
    assert (await send(client, {"number": "x"})).status_code == 422
    events = await all_events(await send(client, {"number": 1}, stream=True))
    assert screen(events) == ["<run_started>", '{"number":  2}', "<result>"]
    assert events[-1]["output"] == {"number": 2}


async def test_deps_come_from_the_owner_and_all_the_metadata():
    def whoami(ctx: Context) -> str:
        seen.append(ctx.deps)
        return "ok"

    seen = []
    team = Team(Agent("a", tools=[whoami]), deps=tuple, model=ScriptedModel([call("whoami"), "."] * 2))
    with pytest.raises(TeamError, match="deps"):
        create_app(team)
    with pytest.raises(UsageError, match="owner, metadata"):
        create_app(team, deps=lambda: ())
    client = client_of(team, auth=lambda _: "alice", deps=lambda *facts: facts)
    await send(client, metadata={"lang": "ja"})
    await send(client)
    assert seen == [("alice", {"lang": "ja", "owner": "alice"})] * 2


async def test_a_failing_deps_factory_goes_only_to_the_log(caplog):
    response = await send(client_of(Support([]).team, deps=lambda owner, metadata: metadata["PRIVATE"]))
    assert (response.status_code, "PRIVATE" in response.text, "PRIVATE" in caplog.text) == (500, False, True)


async def test_it_can_be_mounted():
    served = create_app(Support(["Hello."]).team, token="secret")

    @asynccontextmanager
    async def lifespan(_):
        async with served.router.lifespan_context(served):
            yield

    outer = FastAPI(lifespan=lifespan)
    outer.mount("/agents", served)
    client, headers = client_for(outer), {"Authorization": "Bearer secret"}
    async with lifespan(outer):
        assert (await client.get("/agents/health")).status_code == 200
        assert (await client.get("/agents/threads")).status_code == 401
        response = await client.post("/agents/threads", json={"input": "Hi"}, headers=headers)
        assert response.json()["output"] == "Hello."
    assert (await client.get("/agents/health")).status_code == 503
    assert (await client.post("/agents/threads", json={"input": "Hi"}, headers=headers)).status_code == 503


async def test_a_resent_first_message_makes_one_thread_for_each_caller():
    client = client_of(Support(["One.", "Two."]).team, auth=auth)

    async def start(who):
        body = {"input": "Hi", "request_id": "r"}
        return (await client.post("/threads", json=body, headers=as_(who))).json()

    first, twin = await asyncio.gather(start("alice"), start("alice"))
    assert first == twin == await start("alice")
    other = await start("bob")
    assert (first["output"], other["output"], first["thread"] == other["thread"]) == ("One.", "Two.", False)


async def test_resume_and_fork_need_no_body():
    client = client_of(Support([ModelError("down"), "Back."]).team)
    await send(client)
    unmarked = await client.post("/threads/t/resume", content='{"decisions": {}}')
    assert unmarked.status_code == 415
    assert (await client.post("/threads/t/resume")).json()["output"] == "Back."
    assert (await client.post("/threads/t/fork")).status_code == 201


async def test_broken_json_is_told_where_it_breaks():
    client, headers = client_of(Support([]).team), {"content-type": "application/json"}
    message = (await client.post("/threads", content='{"input" 1}', headers=headers)).json()["error"][
        "message"
    ]
    assert message == "The body is not valid JSON. Expecting ':' delimiter: character 10."


@pytest.mark.parametrize("origin", ["http://localhost:3000/", "localhost:3000", "https://*.app.example"])
def test_an_origin_that_could_never_match_is_refused(origin):
    with pytest.raises(UsageError, match="No browser sends"):
        create_app(Support([]).team, origins=[origin])
