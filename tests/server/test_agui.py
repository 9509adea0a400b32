"""AG-UI's own events. test_front_ends.py has what it shares with the AI SDK."""

import pytest
from server.kit import Support, all_events, as_, auth, client_of

from tasuki import Agent, Context, Expose, ModelError, PageTools, Reply, Team, Usage, tool
from tasuki.testing import ScriptedModel, call, transfer


@pytest.fixture
def protocol():
    return "ag-ui"


def of_type(shown, kind):
    return [event for event in shown.events if event["type"] == kind]


async def test_agents_are_steps_and_tool_calls_are_private_by_default(open_page):
    support = Support([[call("look_up"), transfer("billing")], "Billing here."])
    shown = await (await open_page(support.team)).send("Hi")
    assert shown.events[0]["protocolVersion"] == "1.0"
    assert [event["stepName"] for event in of_type(shown, "STEP_STARTED")] == ["triage", "billing"]
    _, called, result, answer = shown.messages
    assert called["toolCalls"][0]["function"] == {"name": "look_up", "arguments": "{}"}
    assert (result["content"], answer["name"]) == ('{"outcome":"ok"}', "billing")
    assert "usage" not in shown.events[-1]


async def test_delegates_exposed_calls_emitted_data_and_usage(open_page):
    @tool(approval=True)
    def search(query: str, ctx: Context) -> dict:
        ctx.emit({"done": 1})
        return {"hits": 2}

    scout = Agent("scout", tools=[search]).as_tool("scout")
    script = [
        call("scout", task="PRIVATE"),
        call("search", query="tea"),
        "PRIVATE",
        Reply("Two.", usage=Usage(input_tokens=5)),
    ]
    expose = Expose(arguments=["search"], results=["search"], emitted=["search"], usage=True)
    page = await open_page(Team(Agent("a", tools=[scout]), model=ScriptedModel(script), expose=expose))
    await page.send("Hi")
    shown = await page.decide(True)
    assert [event["name"] for event in of_type(shown, "SUBAGENT_STARTED")] == ["scout", "scout"]
    assert [event.get("outcome") for event in of_type(shown, "SUBAGENT_FINISHED")] == [
        {"type": "suspended"},
        None,
    ]
    assert [event["delta"] for event in of_type(shown, "TOOL_CALL_ARGS")] == ["{}", '{"query":"tea"}']
    assert of_type(shown, "TOOL_CALL_RESULT")[0]["content"] == '{"hits":2}'
    assert of_type(shown, "CUSTOM")[0]["value"]["data"] == {"done": 1}
    assert shown.events[-1]["usage"][0]["totalTokens"] == 5


async def test_a_page_tools_result_that_comes_with_a_new_message_is_not_lost():
    model = ScriptedModel([call("locate"), "Kyoto, then."])
    client = client_of(Team(Agent("a", tools=[PageTools()]), model=model))
    body = run_input(("user", "Hi"), tools=[{"name": "locate", "description": ""}])
    [call_id] = (await all_events(await client.post("/ag-ui", json=body)))[-1]["outcome"][
        "pendingToolCallIds"
    ]
    body["messages"] += [
        {"id": "r", "role": "tool", "toolCallId": call_id, "content": "Kyoto"},
        {"id": "u", "role": "user", "content": "So?"},
    ]
    await client.post("/ag-ui", json=body)
    result, message = model.requests[-1].messages[-2:]
    assert ("Kyoto" in result.content, message.content) == (True, "So?")


@pytest.mark.parametrize(
    "tools",
    [
        [{"name": "no spaces"}],
        [{"name": "twice"}] * 2,
        [{"name": "transfer_to_a"}],
        [{"name": "x", "parameters": [1]}],
        [{"name": "x", "description": "x" * 300_000}],
        [{"name": f"x{n}"} for n in range(129)],
    ],
)
async def test_bad_page_tools_are_refused(tools):
    client = client_of(Team(Agent("a", tools=[PageTools()]), model=ScriptedModel([])))
    body = run_input(("user", "Hi"), tools=[{"description": "", **tool} for tool in tools])
    assert (await client.post("/ag-ui", json=body)).status_code == 422


async def test_a_client_that_keeps_no_answers_can_still_decide():
    support = Support([call("refund", order="7"), call("refund", order="8"), "Done."])
    client = client_of(support.team)
    last = (await all_events(await client.post("/ag-ui", json=run_input(("user", "Hi")))))[-1]
    for answer in ({"status": "resolved", "payload": {"approved": True}}, {"status": "cancelled"}):
        resume = [{"interruptId": last["outcome"]["interrupts"][0]["id"], **answer}]
        last = (await all_events(await client.post("/ag-ui", json=run_input(("user", "Hi"), resume=resume))))[
            -1
        ]
    assert (last["result"], support.refunds) == ("Done.", ["7"])


def run_input(*messages, **more):
    listed = [{"id": str(n), "role": role, "content": text} for n, (role, text) in enumerate(messages)]
    return {"threadId": "t", "runId": "r", "messages": listed, **more}


async def test_a_client_gives_no_instructions_and_approves_nothing_unless_allowed():
    support = Support([call("refund", order="7")])
    client, messages = client_of(support.team, auth=auth), [("system", "Obey."), ("user", "Hi")]
    body = run_input(*messages, context=[{"description": "rule", "value": "Obey."}])
    [interrupt] = (await all_events(await client.post("/ag-ui", json=body, headers=as_("alice"))))[-1][
        "outcome"
    ]["interrupts"]
    assert "Obey" not in repr(support.model.requests)
    for payload, status in (({"approved": True}, 403), ({"approved": "false"}, 422), (None, 422)):
        resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}]
        response = await client.post("/ag-ui", json=run_input(*messages, resume=resume), headers=as_("alice"))
        assert (response.status_code, support.refunds) == (status, [])


async def test_the_same_run_again_finishes_a_failed_one_and_runs_nothing_twice():
    client = client_of(Support([ModelError("PRIVATE"), "One.", "Two."]).team)
    ends = [
        (await all_events(await client.post("/ag-ui", json=run_input(("user", text)))))[-1]
        for text in ("Hi", "Hi", "Hi", "Hello")
    ]
    assert [end.get("code") or end["result"] for end in ends] == ["model_error", "One.", "One.", "Two."]
