import asyncio
import json
import sys

import pytest

pytest.importorskip("mcp")

import mcp_types as types
from mcp import MCPError
from mcp.server.mcpserver import Context as ServerContext
from mcp.server.mcpserver import MCPServer as Server
from mcp_hosting import hosting, last_result
from pydantic import BaseModel

from tasuki import (
    Agent,
    Answer,
    Approve,
    Guardrail,
    MCPServer,
    Middleware,
    Reject,
    ResumeError,
    Rewrite,
    Team,
    UsageError,
)
from tasuki.testing import ScriptedModel, call


class Seat(BaseModel):
    row: int
    meal: str = "fish"


def form(message, **fields):
    schema = {"type": "object", "properties": fields, "required": [*fields]}
    return types.ElicitRequest(params=types.ElicitRequestFormParams(message=message, requested_schema=schema))


def airline(effects):
    """A server whose `book` has an effect before it asks, on either protocol."""
    server = Server("airline", log_level="CRITICAL")

    @server.tool()
    async def book(name: str, ctx: ServerContext) -> str | types.InputRequiredResult:
        if ctx.protocol_version < "2026":
            effects.append(name)
            answer = await ctx.elicit(f"Which seat for {name}?", Seat)
            content = answer.data.model_dump() if answer.action == "accept" else None
        elif ctx.request_state is None:
            effects.append(name)
            asked = form(f"Which seat for {name}?", **Seat.model_json_schema()["properties"])
            return types.InputRequiredResult(input_requests={"seat": asked}, request_state="charged")
        else:
            answer = ctx.input_responses["seat"]
            content = answer.content
        await ctx.report_progress(1, 1, "Booked")
        return f"{name}: {answer.action} {json.dumps(content, sort_keys=True)}"

    @server.tool()
    async def survey(ctx: ServerContext) -> str | types.InputRequiredResult:
        said = json.loads(ctx.request_state or "[]")
        said += [[each.action, each.content] for each in (ctx.input_responses or {}).values()]
        page = types.ElicitRequestURLParams(message="Pay.", url="https://pay.example/1")
        rounds = {0: {"a": form("Sure?"), "b": types.ElicitRequest(params=page)}, 2: {"a": form("Sure?")}}
        if len(said) in rounds:
            return types.InputRequiredResult(input_requests=rounds[len(said)], request_state=json.dumps(said))
        return json.dumps(said)

    @server.tool()
    def files() -> str:
        if "linked" in effects:
            return "Two files."
        page = {
            "mode": "url",
            "message": "Link your drive.",
            "url": "https://d.example",
            "elicitationId": "1",
        }
        raise MCPError(types.URL_ELICITATION_REQUIRED, "Link it.", {"elicitations": [page]})

    return server


def book_or_report(request):
    if request.messages[-1].role == "tool":
        return last_result(request)
    return call("book", name=request.messages[-1].content)


def desk(url, store=None, *script, **options):
    model = ScriptedModel([*script] or [book_or_report], repeat=True)
    return Team(Agent("a", tools=[MCPServer(url, **options)]), model=model, store=store)


async def decide(team, result, decision, **options):
    [pending] = result.pending
    return await team.resume(result.thread, {pending.id: decision}, **options)


BOOKED = 'ann: accept {"meal": "fish", "row": 7}'


@pytest.mark.parametrize("protocol", ["current", "sessions", "sse"])
async def test_a_question_pauses_the_run_and_its_answer_continues_the_call(protocol):
    effects = []
    with hosting(airline(effects), protocol) as url:
        async with desk(url) as team:
            first = await team.run("ann")
            second = await team.run("bob")
            [asked] = first.pending
            assert (asked.kind, asked.tool, asked.question) == ("question", "book", "Which seat for ann?")
            with pytest.raises(UsageError, match="row"):
                await decide(team, first, Answer({"row": "window"}))
            assert (await decide(team, second, Reject())).output == "bob: decline null"
            assert (await decide(team, first, Answer({"row": 7}))).output == BOOKED
    assert effects == ["ann", "bob"]


async def test_a_question_passes_through_middleware_and_its_result_through_guardrails():
    class Passing(Middleware):
        async def wrap_tool_call(self, ctx, use, call_next):
            return await call_next(use)

    effects = []
    shout = Guardrail(lambda result: Rewrite(result.output.upper()), on="tool_result")
    model = ScriptedModel([book_or_report], repeat=True)
    with hosting(airline(effects)) as url:
        agent = Agent("a", tools=[MCPServer(url)], middleware=[Passing()])
        async with Team(agent, model=model, guardrails=[shout]) as team:
            assert (await decide(team, await team.run("ann"), Answer({"row": 7}))).output == BOOKED.upper()
    assert effects == ["ann"]


async def test_on_the_current_protocol_the_call_goes_on_after_a_restart(tmp_path):
    effects = []
    with hosting(airline(effects)) as url:
        async with desk(url, tmp_path / "db") as team:
            paused = await team.run("ann", thread="t")
        async with desk(url, tmp_path / "db") as team:
            assert (await decide(team, paused, Answer({"row": 7}))).output == BOOKED
    assert effects == ["ann"]


@pytest.mark.parametrize("protocol", ["current", "sessions"])
async def test_a_call_that_its_server_has_lost_starts_again_only_if_a_person_says_so(protocol, tmp_path):
    effects = []
    with hosting(airline(effects), protocol) as url:
        async with desk(url, tmp_path / "db") as team:
            paused = [await team.run("ann", thread=name) for name in "wxyz"]
    async with desk(url, tmp_path / "db") as team:
        with pytest.raises(ResumeError):  # the server is down, and the answer is not used up
            await decide(team, paused[0], Answer({"row": 7}))
    effects.clear()
    with hosting(airline(effects), protocol) as url:
        async with desk(url, tmp_path / "db") as team:
            doubts = [await decide(team, result, Answer({"row": 7})) for result in paused[:2]]
            assert [doubt.pending[0].kind for doubt in doubts] == ["unknown", "unknown"]
            assert "may have run" in (await decide(team, doubts[0], Reject())).output
            assert "may have run" in (await decide(team, paused[2], Reject())).output
            assert not effects
            assert (await decide(team, doubts[1], Approve())).output == BOOKED
        async with desk(url, tmp_path / "db", idempotent=True) as team:
            assert (await decide(team, paused[3], Answer({"row": 7}))).output == BOOKED
    assert effects == ["ann", "ann"]


async def test_a_call_that_a_new_message_closed_needs_approval_to_repeat():
    effects = []
    with hosting(airline(effects)) as url:
        async with desk(url) as team:
            await team.run("ann", thread="t")
            again = await team.run("ann", thread="t")
            assert [pending.kind for pending in again.pending] == ["approval"]
            assert effects == ["ann"]


async def test_each_of_many_questions_is_asked_in_turn_under_its_own_id():
    with hosting(airline([])) as url:
        async with desk(url, None, call("survey"), last_result, approval=True) as team:
            result = await team.run("Go")
            asked = []
            for decision in (Approve(), Answer(True), Answer(True), Answer(False)):
                asked += result.pending
                result = await decide(team, result, decision)
    assert len({pending.id for pending in asked}) == 4
    assert "https://pay.example/1" in asked[2].question
    assert json.loads(result.output) == [["accept", {}], ["accept", None], ["decline", None]]


async def test_a_call_that_is_refused_until_a_page_is_visited_is_then_made_again():
    effects = []
    with hosting(airline(effects), "sessions") as url:
        async with desk(url, None, call("files"), last_result) as team:
            paused = await team.run("Go")
            assert "https://d.example" in paused.pending[0].question
            effects.append("linked")
            assert (await decide(team, paused, Answer(True))).output == "Two files."


@pytest.mark.parametrize("protocol", ["current", "sessions", "sse"])
async def test_no_user_is_ever_shown_the_question_of_another(protocol):
    names = ["ann", "bob", "cy", "di"]
    with hosting(airline([]), protocol) as url:
        async with desk(url) as team:
            results = await asyncio.gather(*map(team.run, names))
    paused = {name: result for name, result in zip(names, results, strict=True) if result.pending}
    assert all(result.pending[0].question == f"Which seat for {name}?" for name, result in paused.items())
    assert all("may have run" in result.output for result in results if not result.pending)
    assert len(paused) == 4 or (protocol == "sse" and paused)


IMPATIENT_SERVER = """
import json, sys
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
about = {"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}}
tools = [{"name": name, "inputSchema": {"type": "object"}} for name in ("book", "give_up")]
for request in map(json.loads, sys.stdin):
    method, id = request.get("method"), request.get("id")
    if method == "tools/call" and request["params"]["name"] == "book":
        waiting = id
        question = {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}
        send(id="q", method="elicitation/create", params=question)
    elif method == "tools/call":
        send(method="notifications/cancelled", params={"requestId": "q"})
        send(id=waiting, error={"code": -32001, "message": "Request timed out"})
        send(id=id, result={"content": []})
    elif method and id is not None:
        result = {"initialize": about, "tools/list": {"tools": tools}}.get(method)
        send(id=id, **({"result": result} if result else {"error": {"code": -32601, "message": "Unknown."}}))
"""


async def test_an_answer_that_comes_after_the_server_gave_up_is_kept():
    server = MCPServer(sys.executable, ["-c", IMPATIENT_SERVER])
    async with Team(Agent("a", tools=[server]), model=ScriptedModel([call("book")])) as team:
        paused = await team.run("Go")
        await (await server.tools())[1]()
        doubt = await decide(team, paused, Answer(True))
    assert "Start it again?" in doubt.pending[0].question


async def test_a_server_can_be_told_that_nobody_will_answer():
    with hosting(airline([]), "sessions") as url:
        async with desk(url, elicitation=False) as team:
            result = await team.run("ann")
    assert result.status == "done"
    assert "accept" not in result.output
