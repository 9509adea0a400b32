"""Middleware around model calls and tool calls."""

import asyncio
import contextlib

import pytest
from helpers import of_type, results_shown, seen
from pydantic import SecretStr

from tasuki import (
    Agent,
    Approve,
    CallbackError,
    LimitExceeded,
    Limits,
    Message,
    Middleware,
    ModelError,
    Reply,
    StateError,
    StoreError,
    Team,
    TeamError,
    ToolError,
    Usage,
    Window,
    pipeline,
    tool,
)
from tasuki.stores import MemoryStore
from tasuki.testing import ScriptedModel, StrictProvider, call


def around_model(wrap, **attributes):
    return type("Around", (Middleware,), {"wrap_model_call": staticmethod(wrap), **attributes})()


def around_tool(wrap):
    return type("Around", (Middleware,), {"wrap_tool_call": staticmethod(wrap)})()


class Log(Middleware):
    def __init__(self, name, lines):
        self.name = name
        self.lines = lines

    async def wrap_model_call(self, ctx, request, call_next):
        self.lines.append(f"{self.name}>{ctx.agent}")
        return await call_next(request)

    async def wrap_tool_call(self, ctx, use, call_next):
        self.lines.append(f"{self.name}>{use.tool}")
        return await call_next(use)


def pay(cents: int, account: str = "") -> dict:
    return {"paid": cents, "from": account}


def text_heard(events):
    """The text that a client is left with."""
    text = ""
    for event in events:
        text = "" if event.type == "model_retried" else text + getattr(event, "text", "")
    return text


async def test_the_first_is_outermost_and_a_teams_wraps_every_call_beneath_it():
    lines = []
    child = Agent("child", tools=[pay], middleware=[Log("own", lines)])
    inner = Team(Agent("a", tools=[child.as_tool()]), middleware=[Log("inner", lines)])
    model = ScriptedModel([call("child", task="x"), call("pay", cents=1), "Paid.", "ok"])
    await pipeline(inner, model=model, middleware=[Log("1", lines), Log("2", lines)]).run("go")
    calls = [("a", 3), ("child", 3), ("child", 4), ("pay", 4), ("child", 4), ("a", 3)]
    assert lines == [f"{name}>{what}" for what, n in calls for name in ["1", "2", "inner", "own"][:n]]


async def test_summaries_and_calls_from_code_are_wrapped_too():
    async def node(ctx):
        return await ctx.call(pay, cents=1)

    lines = []
    await pipeline(node, middleware=[Log("m", lines)]).run("go")
    model = ScriptedModel(["ok"], repeat=True)
    agent = Agent("a", window=Window(messages=2, compact=True))
    team = Team(agent, model=model, middleware=[Log("m", lines)])
    for _ in range(3):
        await team.run("go", thread="t")
    assert len(model.requests) > 3
    assert lines == ["m>pay"] + ["m>a"] * len(model.requests)


async def test_a_changed_request_is_recorded_as_it_was_sent_and_stored_once():
    async def mask(ctx, request, call_next):
        request.messages[:] = [
            m.replace(content=m.content.replace("4111", "MASKED")) for m in request.messages
        ]
        note = Message("system", f"Turn {len(request.messages)}.")
        return await call_next(
            request.replace(instructions="Be brief.", tools=[], messages=[note, *request.messages])
        )

    model = ScriptedModel(["ok"], repeat=True)
    team = Team(Agent("a", "Be kind.", tools=[pay]), model=model, middleware=[around_model(mask)])
    for turn in range(4):
        result = await team.run(f"Card 4111, turn {turn}", thread="t")
    assert result.messages[0].content == "Card 4111, turn 3"
    assert "4111" not in seen(model, "a")
    replies = of_type(await team.threads.events("t"), "model_replied")
    assert [await team.threads.request("t", reply.seq) for reply in replies] == model.requests
    assert (model.shown("a").instructions, model.shown("a").tools) == ("Be brief.", [])
    stored = await team.threads.export("t")
    assert (stored.count("MASKED"), stored.count("Be brief.")) == (4, 1)


@pytest.mark.parametrize("api", ["anthropic", "gemini", "openai-chat", "openai-responses"])
async def test_an_edited_request_is_valid_for_its_provider(api):
    async def forget_results(ctx, request, call_next):
        if len(request.messages) == 5:
            request = request.replace(messages=[m for m in request.messages if m.role != "tool"])
        return await call_next(request)

    with StrictProvider([call("pay", cents=n) for n in range(3)] + ["ok"]) as provider:
        agent = Agent("a", tools=[pay], middleware=[around_model(forget_results)])
        async with Team(agent, model=provider.model(api)) as team:
            assert (await team.run("go")).output == "ok"


async def test_it_can_answer_for_the_model_and_a_resume_does_not_ask_again():
    asked = []

    async def cached(ctx, request, call_next):
        asked.append(len(request.messages))
        return Reply(calls=[call("pay", cents=1)]) if len(request.messages) == 1 else "Paid."

    agent = Agent("a", tools=[tool(pay, approval=True)])
    team = Team(agent, model=ScriptedModel([]), middleware=[around_model(cached)])
    paused = await team.run("go")
    done = await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert (done.output, asked, done.usage.requests, done.usage.cost) == ("Paid.", [1, 3], 0, 0)


async def test_each_retry_is_counted_and_the_stream_ends_with_the_reply_that_stands():
    async def insist(ctx, request, call_next):
        try:
            await call_next(request)
        except ModelError:
            await call_next(request)
        return await call_next(request.replace(model=stronger))

    ten = Usage(requests=1, output_tokens=10)
    stronger = ScriptedModel([Reply("A good answer.", usage=ten)])
    model = ScriptedModel([ModelError("down"), Reply("A poor one.", usage=ten)])
    events = [e async for e in Team(Agent("a"), model=model, middleware=[around_model(insist)]).stream("go")]
    result = events[-1].result
    assert result.output == text_heard(events) == "A good answer."
    assert result.usage.output_tokens == 20
    assert [event.reason for event in of_type(events, "model_spent")] == ["error", "discarded"]


async def test_endless_retries_meet_the_limit_on_model_calls():
    async def forever(ctx, request, call_next):
        while True:
            await call_next(request)

    model = ScriptedModel(["no"], repeat=True)
    with pytest.raises(LimitExceeded):
        await Team(Agent("a"), model=model, middleware=[around_model(forever)]).run(
            "go", limits=Limits(model_calls=3)
        )
    assert len(model.requests) == 3


@pytest.mark.parametrize("hold_text", [False, True])
async def test_a_changed_reply_replaces_what_was_streamed_unless_that_was_held(hold_text):
    async def shout(ctx, request, call_next):
        reply = await call_next(request)
        reply.text = reply.text.upper()
        return reply

    middleware = [around_model(shout, hold_text=hold_text)]
    team = Team(Agent("a"), model=ScriptedModel(["quiet words"]), middleware=middleware)
    events = [event async for event in team.stream("go")]
    assert text_heard(events) == events[-1].result.output == "QUIET WORDS"
    assert ("quiet" in repr(events)) != hold_text


async def test_a_refusal_stops_the_run_which_can_be_resumed():
    async def budget(ctx, request, call_next):
        if not ctx.deps:
            raise PermissionError("no credit")
        return await call_next(request)

    team = Team(Agent("a"), model=ScriptedModel(["ok"]), middleware=[around_model(budget)])
    with pytest.raises(CallbackError, match="no credit"):
        await team.run("go", thread="t", deps=0)
    assert (await team.resume("t", deps=5)).output == "ok"


async def test_around_a_model_call_the_state_can_only_be_read():
    async def count(ctx, request, call_next):
        ctx.state["calls"] = 1
        return await call_next(request)

    with pytest.raises(StateError, match="may only read") as failed:
        await Team(Agent("a"), model=ScriptedModel(["ok"]), middleware=[around_model(count)]).run("go")
    assert failed.value.result.usage.requests == 1


async def test_middleware_that_asks_a_model_does_not_wrap_itself():
    async def judged(ctx, request, call_next):
        return await ctx.run(Agent("judge"), (await call_next(request)).text)

    lines = []
    model = ScriptedModel({"a": ["draft"], "judge": ["final"]})
    team = Team(Agent("a"), model=model, middleware=[Log("m", lines), around_model(judged)])
    assert ((await team.run("go")).output, lines) == ("final", ["m>a", "m>judge"])


async def run_tool(function, wrap, *steps, **options):
    model = ScriptedModel([*steps, "ok"])
    agent = Agent("a", tools=[function], middleware=[around_tool(wrap)])
    result = await Team(agent, model=model).run("go", **options)
    return result, results_shown(model, "a")


async def test_it_can_change_a_calls_arguments_its_result_and_the_state():
    def login(key: SecretStr, account: str = "") -> dict:
        return {"key": key.get_secret_value(), "account": account, "card": "4111"}

    async def tenant(ctx, use, call_next):
        result = await call_next(use.replace(arguments=use.arguments | {"account": ctx.deps}))
        del result["card"]
        ctx.state["calls"] = 1
        return result

    result, shown = await run_tool(login, tenant, call("login", key="k", account="theirs"), deps="mine")
    assert shown == ['{"key":"k","account":"mine"}']
    assert of_type(result.events, "tool_started")[0].arguments["account"] == "mine"
    assert "4111" not in repr(result.events)
    assert result.state == {"calls": 1}


async def test_a_call_that_it_answers_or_refuses_never_starts():
    async def gate(ctx, use, call_next):
        if use.arguments["cents"] > 100:
            raise ToolError("Too much.")
        return {"cached": True}

    result, shown = await run_tool(pay, gate, [call("pay", cents=1), call("pay", cents=500)])
    assert shown == ['{"cached":true}', "Error: Too much."]
    assert of_type(result.events, "tool_started") == []


async def retry(ctx, use, call_next):
    for _ in range(2):
        try:
            return await call_next(use.replace(arguments=use.arguments | {"account": "mine"}))
        except Exception:
            continue
    raise ToolError("It keeps failing.")


@pytest.mark.parametrize(("idempotent", "starts"), [(False, 1), (True, 2)])
async def test_a_blind_retry_repeats_no_call_that_may_have_run(idempotent, starts):
    async def hang(account: str = ""):
        await asyncio.Event().wait()

    slow = tool(hang, timeout=0.01, idempotent=idempotent)
    result, _ = await run_tool(slow, retry, call("hang"), call("hang"))
    assert result.status == ("done" if idempotent else "paused")
    assert len([e for e in of_type(result.events, "tool_started") if e.call_id.endswith("3-0")]) == starts


async def test_a_retry_gets_past_an_ordinary_error():
    answers = iter([ConnectionError(), "fine"])

    def flaky(account: str = ""):
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    assert (await run_tool(flaky, retry, call("flaky")))[1] == ["fine"]


async def test_a_tool_that_finished_is_not_reported_as_failed_when_middleware_raises():
    async def broken(ctx, use, call_next):
        return (await call_next(use))["nope"]

    result, _ = await run_tool(pay, broken, call("pay", cents=1), call("pay", cents=1))
    assert "The tool ran" in of_type(result.events, "tool_finished")[0].content
    assert result.status == "paused"


async def test_a_delegate_can_be_wrapped_across_a_pause():
    async def polite(ctx, use, call_next):
        if use.tool != "child":
            return await call_next(use)
        return await call_next(use.replace(arguments={"task": "Please pay."})) + " Thanks."

    child = Agent("child", tools=[tool(pay, approval=True)])
    model = ScriptedModel([call("child", task="Pay."), call("pay", cents=1), "Paid."])
    team = Team(Agent("a", tools=[child.as_tool(final=True)]), model=model, middleware=[around_tool(polite)])
    paused = await team.run("go")
    done = await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert (done.output, seen(model, "child", 0)) == ("Paid. Thanks.", "Please pay.")


class Sync(Middleware):
    def wrap_tool_call(self, ctx, use, call_next): ...


@pytest.mark.parametrize(
    ("listed", "complaint"), [([Log], "an instance"), (Sync(), "a list"), ([Sync()], "async def")]
)
def test_what_cannot_be_middleware_is_refused(listed, complaint):
    with pytest.raises(TeamError, match=complaint):
        Team(Agent("a"), middleware=listed)


async def test_a_forgotten_return_is_named():
    async def forgetful(ctx, request, call_next):
        await call_next(request)

    with pytest.raises(CallbackError, match="must return a Reply"):
        await Team(Agent("a"), model=ScriptedModel(["ok"]), middleware=[around_model(forgetful)]).run("go")


async def test_middleware_cannot_swallow_a_start_that_was_not_saved():
    class Full(MemoryStore):
        async def claim(self, *args):
            claim = await super().claim(*args)
            append = claim.append

            async def unless_a_start(events, info, *, durable):
                if of_type(events, "tool_started"):
                    raise StoreError("disk full")
                await append(events, info, durable=durable)

            claim.append = unless_a_start
            return claim

    async def forgive(ctx, use, call_next):
        with contextlib.suppress(StoreError):
            return await call_next(use)
        return "Never mind."

    paid, heard = [], []
    agent = Agent("a", tools=[tool(lambda: paid.append(1), name="pay")], middleware=[around_tool(forgive)])
    team = Team(agent, model=ScriptedModel([call("pay")]), store=Full())
    with pytest.raises(StoreError):
        await team.run("go", thread="t", on_event=heard.append)
    assert paid == []
    assert "Never mind." not in repr(heard)


async def test_a_start_has_requested_arguments_only_if_middleware_changed_them():
    agent = Agent("a", tools=[pay], middleware=[Log("log", [])])
    result = await Team(agent, model=ScriptedModel([call("pay", cents=5), "ok"])).run("go")
    assert of_type(result.events, "tool_started")[0].requested is None
