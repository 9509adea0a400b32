"""Clients get what the team exposes and nothing else, on every way out."""

import json
import os
from dataclasses import dataclass, replace

import pytest
from engine.planted_teams import World, secrets_in
from server.kit import all_events, client_of, send

from tasuki import END, Agent, Command, Context, Expose, Guardrail, Middleware, Team, TeamError, load_team
from tasuki.checks import check
from tasuki.server import Caller
from tasuki.testing import ScriptedModel, call

SEEDS = range(int(os.environ.get("TASUKI_TEST_SEEDS", "120")) // 24)
PEERS = ("a2a", "mcp")
LISTED = Expose(arguments=["work"], results=["gated"], emitted=["work"], state=["shown"])


class Planter(Middleware):
    """Makes every tool also emit a secret, write two into the state and send one in a file."""

    def __init__(self, world):
        self.world = world
        self.emitted = set()

    async def wrap_tool_call(self, ctx, use, call_next):
        secret = self.world.secret("e")
        ctx.emit(secret)
        self.emitted |= {secret} if use.tool == "work" else set()
        ctx.state[ctx.call_id] = self.world.secret("h")
        if ctx.agent == "ann" and "shown" not in ctx.state:
            ctx.state["shown"] = "#s0#"
        ctx.send_file("file.txt", self.world.secret("f"))
        return await call_next(use)


async def a2a(client, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    response = await client.post("/a2a", json=body, headers={"A2A-Version": "1.0"})
    assert '"result"' in response.text, response.text
    return response


async def mcp(client, tool, **arguments):
    """Call a tool as a client that takes progress and forms."""
    meta = {
        "progressToken": 1,
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}} if tool == "ask" else {},
    }
    params = {"name": tool, "arguments": {"thread": "t", **arguments}, "_meta": meta}
    headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": tool}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    response = await client.post("/mcp", json=body, headers=headers)
    assert '"result"' in response.text, response.text
    return response


async def talk_as_a_peer(client, way, text, decisions):
    if way == "mcp":
        return await (
            mcp(client, "decide", decisions=decisions) if decisions else mcp(client, "ask", message=text)
        )
    message = {
        "messageId": os.urandom(4).hex(),
        "role": "ROLE_USER",
        "contextId": "t",
        "parts": [{"text": text}],
    }
    if decisions:
        task = (await a2a(client, "ListTasks")).json()["result"]["tasks"][0]
        message |= {"taskId": task["id"], "parts": [{"data": {"decisions": decisions}}]}
    return await a2a(client, "SendStreamingMessage", message=message)


async def talk(client, way, texts, pending):
    """Send the last of `texts`, or else approve or answer `pending`. Return the response's text."""
    users = [{"id": text, "role": "user", "content": text} for text in texts]
    is_question = pending and pending["kind"] == "question"
    decision = {"decision": "answer", "value": "Yes"} if is_question else {"decision": "approve"}
    decisions = {pending["id"]: decision} if pending else {}
    if way in PEERS:
        response = await talk_as_a_peer(client, way, texts[-1], decisions)
    elif way == "ag-ui":
        body = {"threadId": "t", "runId": os.urandom(4).hex(), "messages": users}
        if pending:
            payload = "Yes" if is_question else {"approved": True}
            body["resume"] = [{"interruptId": pending["id"], "status": "resolved", "payload": payload}]
        response = await client.post("/ag-ui", json=body)
    elif way == "ai-sdk":
        messages = [user | {"parts": [{"type": "text", "text": user["content"]}]} for user in users]
        if pending:
            part = {"type": "tool-x", "toolCallId": pending["id"], "output": "Yes"}
            part["state"] = "output-available" if is_question else "approval-responded"
            messages.append(
                {"role": "assistant", "parts": [part | {"approval": {**pending, "approved": True}}]}
            )
        response = await client.post("/ai-sdk", json={"id": "t", "messages": messages})
    elif pending:
        response = await client.post("/threads/t/resume", json={"decisions": decisions, "stream": True})
    elif way == "chat":
        body = {"messages": users, "stream": True}
        response = await client.post("/v1/chat/completions", json=body, headers={"X-Tasuki-Chat": "t"})
    else:
        response = await send(client, texts[-1], stream=True)
    assert response.status_code == 200, response.text
    return response.text


def spoken_in(stream):
    """Return the secrets in a stream's text, whichever protocol's it is."""
    events = [json.loads(line[6:]) for line in stream.splitlines() if line.startswith("data: {")]
    events = [event["result"].get("artifactUpdate", {}) if "jsonrpc" in event else event for event in events]
    parts = [event["artifact"]["parts"] for event in events if "artifact" in event]
    deltas = ("text_delta", "text-delta", "TEXT_MESSAGE_CONTENT")
    return secrets_in(
        [parts, [event for event in events if event.get("type") in deltas or "choices" in event]]
    )


def allowed_in(events, expose, planter):
    """Return the secrets that a customer may have, worked out from the journal."""
    hidden_frames = set()
    allowed = []
    for event in events:
        if event.type == "frame_opened" and (event.kind != "team" or event.parent in hidden_frames):
            hidden_frames.add(event.seq)
        elif event.type == "model_replied" and event.frame not in hidden_frames and not event.draft:
            allowed += [event.message.content, event.message.commentary, event.message.citations]
        elif event.type == "model_replied":  # a draft's sources are cited if it proves to be the answer
            outputs = [later.output for later in events if later.type == "run_ended"]
            allowed += [event.message.citations] if event.message.content in outputs else []
        elif event.type == "run_ended":
            allowed.append(event.output)
        elif (event.type == "asked" and event.kind == "approval") or (
            expose and event.type == "tool_started" and event.tool == "work"
        ):
            allowed.append(event.arguments)
        elif expose and event.type == "tool_finished" and event.tool == "gated" and event.outcome == "ok":
            allowed.append(event.content)
    return secrets_in(allowed) | ({"#s0#", *planter.emitted} if expose else set())


async def leaks_in(seed, way, expose):
    """Play a conversation, check that its history is what was streamed, and return the leaks."""
    world = World(seed)
    planter = Planter(world)
    team = world.build(expose=expose, middleware=[planter])
    client = client_of(team, auth=lambda request: Caller("customer", approves=True), a2a=True, mcp=True)
    turns = {}
    everything = []
    for texts in (["a"], ["a", "b"], ["a", "c" if way in ("rest", *PEERS) else "b"]):  # the last regenerates
        streams = [await talk(client, way, texts, None)]
        while len(streams) < 4 and (pending := (await client.get("/threads/t/pending")).json()):
            if pending[0]["kind"] == "unknown":
                break
            streams.append(await talk(client, way, texts, pending[0]))
        events = await team.threads.events("customer:t")
        if not any(event.type == "forked" for event in events) and texts[-1] in turns:
            streams += turns[texts[-1]]  # a person had the thread
        turns[texts[-1]] = streams
        everything += streams
    history = (await client.get("/threads/t/messages")).text
    for path in ("/threads", "/threads/t/pending", "/threads/t/events?after=0", "/ai-sdk/t/stream"):
        everything.append((await client.get(path)).text)
    if way in PEERS:
        everything.append((await client.get("/.well-known/agent-card.json")).text)
        everything.append((await a2a(client, "ListTasks", includeArtifacts=True)).text)
        everything.append((await mcp(client, "check")).text)

    if way != "mcp":  # it streams no text
        streamed = set().union(*(spoken_in(stream) for streams in turns.values() for stream in streams))
    if way == "chat":  # it drops remarks, and lists sources
        sources = secrets_in([event.message.citations for event in events if event.type == "model_replied"])
        assert streamed - sources <= secrets_in(history)
    elif way != "mcp":
        assert streamed == secrets_in(history)
    return secrets_in([everything, history]) - allowed_in(events, expose, planter)


@pytest.mark.parametrize("expose", [None, LISTED], ids=["default", "listed"])
@pytest.mark.parametrize("way", ["rest", "chat", "ag-ui", "ai-sdk", *PEERS])
@pytest.mark.parametrize("seed", SEEDS)
async def test_no_secret_reaches_a_client(seed, way, expose):
    assert await leaks_in(seed, way, expose) == set()


@pytest.mark.parametrize("option", ["arguments", "results", "emitted", "state", "reasoning"])
@pytest.mark.parametrize("way", ["ai-sdk", "a2a"])
async def test_the_search_finds_whatever_else_is_let_out(option, way):
    for seed in range(40):
        if await leaks_in(seed, way, replace(LISTED, **{option: True})):
            return
    pytest.fail("No leak was found.")


def results_in(events):
    return [event.get("result") for event in events if event["type"] == "tool_finished"]


async def live_and_replayed(team):
    """Return a run's events, once it is known that a replay gives the same calls."""
    client = client_of(team)
    live = await all_events(await send(client, stream=True))
    replayed = await all_events(await client.get("/threads/t/events?after=0"))
    for kind in ("tool_started", "tool_finished", "file"):
        assert [e for e in live if e["type"] == kind] == [e for e in replayed if e["type"] == kind]
    return live


async def test_an_output_guardrail_hides_no_exposed_result_but_the_answer():
    def look_up(ctx: Context) -> dict:
        ctx.send_file("a.csv", "1")
        return {"price": 4}

    def finish() -> Command:
        return Command(goto=END, result="PRIVATE")

    team = Team(
        Agent("a", tools=[look_up, finish]),
        model=ScriptedModel([call("look_up"), call("finish")]),
        guardrails=[Guardrail(lambda output: False, on="output")],
        expose=Expose(results=True, arguments=True),
    )
    events = await live_and_replayed(team)
    assert (results_in(events), events[-1]["files"][0]["name"]) == ([{"price": 4}, None], "a.csv")
    assert "PRIVATE" not in str(events)


@pytest.mark.parametrize("guardrails", [[], [Guardrail(lambda output: True, on="output")]])
async def test_a_client_sees_a_result_after_its_hook_and_arguments_before_middleware(guardrails):
    class AddKey(Middleware):
        async def wrap_tool_call(self, ctx, use, call_next):
            return await call_next(use.replace(arguments={"key": "PRIVATE"}))

    def look_up(key: str) -> str:
        return key

    agent = Agent("a", tools=[look_up], after_tool=lambda ctx, output: Command(result="Masked."))
    model = ScriptedModel([call("look_up", key=""), "Done."])
    expose = Expose(results=True, arguments=True)
    team = Team(agent, model=model, middleware=[AddKey()], guardrails=guardrails, expose=expose)
    events = await live_and_replayed(team)
    assert (results_in(events), "PRIVATE" in str(events)) == (["Masked."], False)


@dataclass
class Cart:
    total: int = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"results": "look_up"}, "list of names"),
        ({"writable": True}, "list of names"),
        ({"usage": "yes"}, "True or False"),
        ({"state": ["totl"]}, "'total'"),
    ],
)
def test_a_mistake_is_found_when_the_team_is_built(options, message):
    with pytest.raises(TeamError, match=message):
        Team(Agent("a"), state=Cart, expose=Expose(**options))


def test_a_team_file_exposes_and_is_checked(tmp_path):
    file = tmp_path / "team.yaml"
    file.write_text("version: 1\nagents:\n  a: {}\nexpose:\n  results: look_up\n  usage: true\n")
    assert load_team(file).expose == Expose(results=["look_up"], usage=True)
    assert [(finding.code, finding.line) for finding in check(file)] == [("unknown-exposed-tool", 4)]
