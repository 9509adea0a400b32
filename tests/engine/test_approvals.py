"""People's decisions, and work that must never run twice."""

import asyncio

import pytest
from helpers import approve_all, assert_every_call_has_one_result, of_type, results_shown, seen
from pydantic import BaseModel

from tasuki import (
    Agent,
    Answer,
    Approve,
    Command,
    Context,
    Guardrail,
    Handoff,
    Limits,
    OutputError,
    Question,
    RateLimitError,
    Reject,
    ResumeError,
    StoreError,
    Team,
    Tool,
    UsageError,
    swarm,
)
from tasuki.stores import MemoryStore
from tasuki.testing import ScriptedModel, call, transfer


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    def send(to: str, ctx: Context) -> str:
        sent.append(to)
        return f"sent to {to}"

    return Tool(send, approval=True)


def free() -> str:
    return "free result"


async def crash_in(team, tool):
    """A thread whose process died while `tool` was running."""
    events = await team.threads.events("t")
    return await team.threads.fork(
        "t", next(e.seq for e in of_type(events, "tool_started") if e.tool == tool)
    )


async def test_a_pause_gets_a_thread_and_has_no_output_yet(send, sent):
    result = await Team(Agent("a", tools=[send]), model=ScriptedModel([call("send", to="x")])).run("go")
    assert [(p.kind, p.agent, p.tool, p.arguments) for p in result.pending] == [
        ("approval", "a", "send", {"to": "x"})
    ]
    assert result.thread
    assert (sent, [m.role for m in result.messages]) == ([], ["user", "assistant"])
    with pytest.raises(OutputError, match=r"team\.resume"):
        _ = result.output


async def test_a_rejection_is_that_calls_result_and_its_sibling_has_a_real_one(send, sent):
    with ScriptedModel([[call("send", to="Friday"), call("free")], "ok"]) as model:
        team = Team(Agent("a", tools=[send, free]), model=model)
        paused = await team.run("go")
        await team.resume(paused.thread, {paused.pending[0].id: Reject("no, Monday", by="the owner")})
    refusal, real = results_shown(model, "a")
    assert refusal.startswith("Refused by a human: the owner")
    assert refusal.endswith("no, Monday")
    assert (real, sent) == ("free result", [])


async def test_a_decision_binds_to_one_call_and_the_others_keep_their_ids(send, sent):
    team = Team(Agent("a", tools=[send]), model=ScriptedModel([[call("send", to=to) for to in "xyx"]]))
    paused = await team.run("go")
    first, second, third = paused.pending
    assert (await team.resume(paused.thread, {second.id: Approve()})).pending == [first, third]
    assert sent == ["y"]


async def test_an_edit_is_validated_first_and_the_model_is_told_who_changed_what(send, sent):
    with ScriptedModel([call("send", to="x"), "ok"]) as model:
        team = Team(Agent("a", tools=[send]), model=model)
        paused = await team.run("go")
        (pending,) = paused.pending
        with pytest.raises(UsageError, match="to: Field required"):
            await team.resume(paused.thread, {pending.id: Approve({"too": "y"})})
        await team.resume(paused.thread, {pending.id: Approve({"to": "y"}, by="the owner")})
    assert sent == ["y"]
    assert (
        'the owner changed the arguments, and the call ran with: {"to":"y"}' in results_shown(model, "a")[0]
    )


@pytest.mark.parametrize(
    "decisions", [lambda id: {"nope": Approve()}, lambda id: {id: True}, lambda id: {id: Approve}]
)
async def test_what_is_no_decision_is_refused(send, decisions):
    team = Team(Agent("a", tools=[send]), model=ScriptedModel([call("send", to="x")]))
    paused = await team.run("go")
    with pytest.raises(UsageError):
        await team.resume(paused.thread, decisions(paused.pending[0].id))
    assert (await team.threads.result(paused.thread)).pending == paused.pending


async def test_an_approval_that_is_sent_again_after_an_outage_runs_nothing_again(send, sent):
    team = Team(
        Agent("a", tools=[send]), model=ScriptedModel([call("send", to="x"), RateLimitError("429"), "ok"])
    )
    paused = await team.run("go")
    approval = {paused.pending[0].id: Approve()}
    with pytest.raises(RateLimitError):
        await team.resume(paused.thread, approval)
    assert [(await team.resume(paused.thread, approval)).output for _ in range(2)] == ["ok", "ok"]
    assert sent == ["x"]


async def test_a_predicate_judges_the_arguments_as_the_tool_will_get_them():
    def pay(amount: int, currency: str = "EUR"):
        return amount

    gated = Tool(pay, approval=lambda arguments: arguments["amount"] > 100 and arguments["currency"] == "EUR")
    team = Team(
        Agent("a", tools=[gated]), model=ScriptedModel([call("pay", amount=5), call("pay", amount="500")])
    )
    assert [p.arguments["amount"] for p in (await team.run("go")).pending] == [500]


async def test_control_stays_until_the_whole_reply_has_settled(send):
    with ScriptedModel([[transfer("b"), call("send", to="x")], "ok"]) as model:
        team = Team(Agent("a", tools=[send], handoffs=[Agent("b")]), model=model)
        paused = await team.run("go")
        assert paused.agent == "a"
        assert (await team.resume(paused.thread, {paused.pending[0].id: Approve()})).path == ["a", "b"]


async def test_a_pause_deep_in_a_team_is_settled_from_another_process(send, sent, tmp_path):
    def build(*script):
        desk = swarm(Agent("front"), Agent("member", tools=[send]))
        lead = Agent("lead", tools=[Agent("research").as_tool(), desk.as_tool("desk")])
        return Team(lead, model=ScriptedModel(script), store=tmp_path / "t.db")

    first = [
        call("research", task="r"),
        "Found.",
        call("desk", task="d"),
        transfer("member"),
        call("send", to="x"),
    ]
    paused = await build(*first).run("go", thread="t")
    assert paused.pending[0].agent == "member"
    result = await build("Sent.", "All done.").resume("t", {paused.pending[0].id: Approve()})
    assert (result.output, result.usage.requests, sent) == ("All done.", 7, ["x"])


async def test_two_calls_to_one_child_pause_apart(send, sent):
    def child(request):
        return "Sent." if len(request.messages) > 1 else call("send", to=request.messages[0].content)

    model = ScriptedModel({"lead": [[call("b", task="x"), call("b", task="y")]], "b": [child] * 3})
    team = Team(Agent("lead", tools=[Agent("b", tools=[send]).as_tool()]), model=model)
    paused = await team.run("go")
    for_x, for_y = paused.pending
    assert (await team.resume(paused.thread, {for_y.id: Approve()})).pending == [for_x]
    assert sent == ["y"]


@pytest.mark.parametrize("how", ["model", "code", "forced"])
@pytest.mark.parametrize("approved", [True, False])
async def test_a_handoff_can_need_approval_however_it_is_chosen(how, approved):
    hooked = []
    edge = Handoff(Agent("b"), approval=True, on_handoff=lambda ctx, payload: hooked.append(1))
    a = (
        Agent("a", tools=["jump"], then=edge)
        if how == "forced"
        else Agent("a", tools=["jump"], handoffs=[edge])
    )
    first = {"model": transfer("b"), "code": call("jump"), "forced": "draft"}[how]
    team = Team(a, model=ScriptedModel([first, "last"]), tools={"jump": lambda: Command(goto="b")})
    paused = await team.run("go")
    assert (paused.pending[0].tool, hooked) == ("transfer_to_b", [])
    result = await team.resume(paused.thread, {paused.pending[0].id: Approve() if approved else Reject()})
    assert (result.path, hooked) == ((["a", "b"], [1]) if approved else (["a"], []))
    assert result.output == ("draft" if how == "forced" and not approved else "last")


async def test_a_tool_asks_a_person_and_the_answer_is_its_result():
    def how_many(ctx: Context):
        ctx.state["asked"] = ctx.state.get("asked", 0) + 1
        return Question("How many?", answer=int)

    with ScriptedModel([call("how_many"), "ok"]) as model:
        team = Team(Agent("a", tools=[how_many]), model=model)
        paused = await team.run("go")
        for wrong in (Approve(), Answer("lots")):
            with pytest.raises(UsageError):
                await team.resume(paused.thread, {paused.pending[0].id: wrong})
        result = await team.resume(paused.thread, {paused.pending[0].id: Answer(3)})
    assert (results_shown(model, "a")[0][-1], result.state) == ("3", {"asked": 1})


@pytest.mark.parametrize(
    ("decision", "runs", "shown"),
    [(Approve(), 2, "sent to x"), (Answer("it went"), 1, "it went"), (Reject(), 1, "may have run")],
)
async def test_after_a_crash_an_unknown_outcome_is_asked_about(send, sent, decision, runs, shown):
    with ScriptedModel([call("send", to="x"), "ok", "ok"]) as model:
        team = Team(Agent("a", tools=[send]), model=model)
        approval = {(await team.run("go", thread="t")).pending[0].id: Approve()}
        await team.resume("t", approval)
        crashed = await crash_in(team, "send")
        (unknown,) = (await team.resume(crashed, approval)).pending  # the old approval does not cover a rerun
        assert (unknown.kind, sent) == ("unknown", ["x"])
        await team.resume(crashed, {unknown.id: decision})
    assert len(sent) == runs
    assert shown in results_shown(model, "a")[0]


async def test_an_idempotent_tool_simply_runs_again_under_the_same_key():
    keys = []
    put = Tool(lambda ctx: keys.append(ctx.call_id), name="put", idempotent=True)
    team = Team(Agent("a", tools=[put]), model=ScriptedModel([call("put"), "ok", "ok", call("put"), "ok"]))
    await team.run("go", thread="t")
    assert (await team.resume(await crash_in(team, "put"))).status == "done"
    await team.run("go", thread="other")
    assert keys[0] == keys[1] != keys[2]


async def test_a_new_message_closes_open_calls_and_a_repeat_of_a_doubtful_one_needs_approval(send, sent):
    tools = [send.replace(approval=False), send.replace(name="gated")]
    script = [[call("send", to="x"), call("gated", to="y")], call("send", to="z"), call("send", to="x")]
    with ScriptedModel(script) as model:
        team = Team(Agent("a", tools=tools), model=model)
        await team.run("go", thread="t")
        result = await team.run("hello?", thread=await crash_in(team, "send"))
    assert results_shown(model, "a")[:2] == [
        "This call was interrupted, and may have run.",
        "Not run, because a new message came first.",
    ]
    assert ([p.arguments for p in result.pending], sent) == ([{"to": "x"}], ["x", "z"])


async def test_a_failed_write_stops_the_run_and_the_retry_does_not_charge_again(send, sent):
    class Flaky(MemoryStore):
        fail_on = ""

        async def claim(self, *args):
            claim = await super().claim(*args)
            return FlakyClaim(claim)

    class FlakyClaim:
        def __init__(self, claim):
            self.info, self.release, self._append = claim.info, claim.release, claim.append

        async def append(self, events, info, *, durable):
            if of_type(events, store.fail_on):
                store.fail_on = ""
                raise StoreError("disk full")
            await self._append(events, info, durable=durable)

    store = Flaky()
    model = ScriptedModel([[call("send", to="x"), transfer("b")], "ok"])
    team = Team(Agent("a", tools=[send], handoffs=[Agent("b")]), model=model, store=store)
    approval = {(await team.run("go", thread="t")).pending[0].id: Approve()}
    for store.fail_on, so_far in (("tool_started", []), ("handoff", ["x"])):
        with pytest.raises(StoreError):
            await team.resume("t", approval)
        assert sent == so_far
    result = await team.resume("t", approval)
    assert (result.path, sent) == (["a", "b"], ["x"])
    assert_every_call_has_one_result(result.events)


async def test_changed_code_is_checked_only_for_what_the_pending_work_needs(send, sent):
    store = MemoryStore()

    def build(*members, script=()):
        return Team(*members, model=ScriptedModel(script), store=store)

    b = Agent("b", tools=[send])
    paused = await build(Agent("a", handoffs=[b]), script=[transfer("b"), call("send", to="x")]).run(
        "go", thread="t"
    )
    approval = {paused.pending[0].id: Approve()}
    with pytest.raises(ResumeError, match="with 'b', which the team no longer has"):
        await build(Agent("a")).resume("t", approval)
    with pytest.raises(ResumeError, match="call to 'send', which 'b' no longer has"):
        await build(Agent("b")).resume("t", approval)
    with pytest.raises(UsageError, match="address: Field required"):
        await build(Agent("b", tools=[Tool(lambda address: None, name="send")])).resume("t", approval)
    result = await build(Agent("new"), b.replace(instructions="New."), script=["ok"]).resume("t", approval)
    assert (result.output, sent) == ("ok", ["x"])


async def test_a_new_message_gets_past_an_agent_that_is_gone(send):
    store, model = MemoryStore(), ScriptedModel([call("send", to="x"), "Hello."])
    await Team(Agent("old", tools=[send]), model=model, store=store).run("go", thread="t")
    assert (await Team(Agent("new"), model=model, store=store).run("hi", thread="t")).output == "Hello."
    assert "Not run" in seen(model, "new")


async def test_time_spent_paused_does_not_count(send):
    team = Team(
        Agent("a", tools=[send]), model=ScriptedModel([call("send", to="x"), "ok"]), limits=Limits(seconds=1)
    )
    paused = await team.run("go")
    await asyncio.sleep(1.1)
    assert (await team.resume(paused.thread, {paused.pending[0].id: Approve()})).output == "ok"


async def test_a_handoff_whose_payload_was_corrected_can_be_approved():
    class Ticket(BaseModel):
        orders: list[str]

    edge = Handoff(Agent("billing", lambda ctx: repr(ctx.input)), input=Ticket, approval=True)
    model = ScriptedModel([transfer("billing", orders="A1"), "Done."])
    team = Team(Agent("triage", handoffs=[edge]), model=model)
    paused = await team.run("Refund A1.")
    await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert model.shown("billing").instructions == "Ticket(orders=['A1'])"


@pytest.mark.parametrize(
    ("decision", "shown"),
    [
        (Reject(), "Refused by a human: a person rejected this call, so it did not run."),
        (Approve({"to": "y"}), '[A person changed the arguments, and the call ran with: {"to":"y"}]'),
        (Answer("Posted."), "[Result given by a person.]"),
    ],
)
async def test_the_model_is_told_what_a_person_with_no_name_decided(send, decision, shown):
    model = ScriptedModel([call("send", to="x"), "ok"])
    team = Team(Agent("a", tools=[send]), model=model)
    [pending] = (await team.run("go", thread="t")).pending
    await team.resume("t", {pending.id: decision})
    assert results_shown(model, "a")[0].splitlines()[0] == shown


@pytest.mark.parametrize(
    ("decision", "outcome", "shown"),
    [
        (Answer("Blue.", by="Dana"), "ok", "[This is an answer from Dana.]"),
        (Reject(by="Dana"), "rejected", "Refused by a human: Dana declined to answer."),
    ],
)
async def test_the_model_is_told_who_answered_its_question_or_declined_to(decision, outcome, shown):
    model = ScriptedModel([call("ask"), "ok"])
    team = Team(Agent("a", tools=[Tool(lambda: Question("Which?"), name="ask")]), model=model)
    [pending] = (await team.run("go", thread="t")).pending
    result = await team.resume("t", {pending.id: decision})
    assert results_shown(model, "a")[0].splitlines()[0] == shown
    assert of_type(result.events, "tool_finished")[0].outcome == outcome


async def test_a_result_that_a_person_gave_goes_through_the_after_tool_hook(send):
    model = ScriptedModel([call("send", to="x"), "ok"])
    agent = Agent("a", tools=[send], after_tool=lambda done: Command(result=done.output.upper()))
    team = Team(agent, model=model)
    [pending] = (await team.run("go", thread="t")).pending
    await team.resume("t", {pending.id: Answer("posted")})
    assert results_shown(model, "a")[0].endswith("POSTED")


async def test_the_after_tool_hook_gets_the_tools_own_value():
    class Receipt(BaseModel):
        cents: int

    outputs = []
    pay = Tool(lambda: Receipt(cents=5), name="pay")
    agent = Agent("a", tools=[pay], after_tool=lambda done: outputs.append(done.output))
    await Team(agent, model=ScriptedModel([call("pay"), "ok"])).run("go")
    assert outputs == [Receipt(cents=5)]


async def test_a_crashed_call_that_is_not_repeated_stays_in_doubt(send, sent):
    model = ScriptedModel([call("send", to="x"), "ok", call("send", to="x")])
    team = Team(Agent("a", tools=[send.replace(approval=False)]), model=model)
    await team.run("go", thread="t")
    crashed = await crash_in(team, "send")
    [unknown] = (await team.resume(crashed)).pending
    result = await team.resume(crashed, {unknown.id: Reject()})
    assert unknown.question == ""
    assert ([pending.kind for pending in result.pending], sent) == (["approval"], ["x"])


@pytest.mark.parametrize(("idempotent", "status", "runs"), [(False, "paused", 1), (True, "done", 2)])
async def test_a_call_that_timed_out_needs_approval_to_run_again_unless_it_is_idempotent(
    idempotent, status, runs
):
    started = []

    async def slow() -> None:
        started.append(1)
        await asyncio.Event().wait()

    model = ScriptedModel([call("slow"), call("slow"), "ok"])
    result = await Team(Agent("a", tools=[Tool(slow, timeout=0.01, idempotent=idempotent)]), model=model).run(
        "go"
    )
    assert (result.status, len(started)) == (status, runs)
    assert not results_shown(model, "a")[0].startswith("The call may have run")


@pytest.mark.parametrize(("to", "is_sent"), [("y", True), ("enemy", False)])
async def test_an_edit_after_a_crash_meets_the_tool_guardrails(send, sent, to, is_sent):
    guardrail = Guardrail(lambda use: use.arguments["to"] != "enemy", on="tool")
    model = ScriptedModel([call("send", to="x"), "ok", "ok"])
    team = Team(Agent("a", tools=[send.replace(approval=False)]), model=model, guardrails=[guardrail])
    await team.run("go", thread="t")
    crashed = await crash_in(team, "send")
    [unknown] = (await team.resume(crashed)).pending
    await team.resume(crashed, {unknown.id: Approve({"to": to})})
    assert (to in sent) is is_sent


@pytest.mark.parametrize("edit", [None, {"to": "y"}])
async def test_a_call_that_its_guardrails_passed_is_not_judged_again_after_a_crash(send, sent, edit):
    is_open = [True]
    guardrail = Guardrail(lambda use: bool(is_open), on="tool")
    model = ScriptedModel([call("send", to="x"), "ok", "ok"])
    team = Team(Agent("a", tools=[send]), model=model, guardrails=[guardrail])
    [pending] = (await team.run("go", thread="t")).pending
    await team.resume("t", {pending.id: Approve(edit)})
    crashed = await crash_in(team, "send")
    is_open.clear()
    await approve_all(team, await team.resume(crashed))
    assert len(sent) == 2


@pytest.mark.parametrize("who", ["predicate", "result check", "stand-in"])
async def test_code_that_is_shown_a_calls_arguments_cannot_change_them(who):
    def save(rows: list[int]) -> str:
        return "saved"

    def empty(arguments):
        arguments["rows"].clear()

    gated = Tool(save, approval=empty if who == "predicate" else False)
    checks = [Guardrail(lambda done: empty(done.arguments), on="tool_result")] * (who == "result check")
    team = Team(
        Agent("a", tools=[gated]), model=ScriptedModel([call("save", rows=[1]), "ok"]), guardrails=checks
    )
    if who == "stand-in":
        team = team.override(stand_in=lambda use: empty(use.arguments))
    [started] = of_type((await team.run("go")).events, "tool_started")
    assert started.arguments == {"rows": [1]}


async def test_a_predicate_that_asks_a_model_asks_anew_about_each_call(send, sent):
    async def is_risky(ctx: Context, arguments) -> bool:
        return await ctx.run(Agent("judge", output=bool), "Is it risky?")

    script = {"a": [[call("send", to="x"), call("send", to="y")]], "judge": ["false", "true"]}
    team = Team(Agent("a", tools=[send.replace(approval=is_risky)]), model=ScriptedModel(script))
    result = await team.run("go")
    assert (len(result.pending), len(sent)) == (1, 1)


async def test_a_listing_counts_the_calls_that_wait_and_names_the_agent_and_its_team(send):
    model = ScriptedModel([transfer("b"), [call("send", to="x"), call("send", to="y")]])
    team = Team(Agent("a", handoffs=[Agent("b", tools=[send])]), model=model)
    await team.run("go", thread="t")
    [info] = await team.threads.list()
    assert (info.status, info.pending, info.agent, info.team) == ("paused", 2, "b", "a")


async def test_a_thread_at_work_is_listed_with_nothing_pending():
    async def look() -> list:
        info = await team.threads.info("t")
        return [info.status, info.pending, info.is_unattended]

    model = ScriptedModel([call("look"), "ok"])
    team = Team(Agent("a", tools=[look]), model=model)
    await team.run("go", thread="t")
    assert results_shown(model, "a") == ['["running",0,false]']


async def test_an_idempotent_call_is_not_judged_again_after_a_crash():
    is_open = [True]
    guardrail = Guardrail(lambda use: bool(is_open), on="tool")
    model = ScriptedModel([call("free"), "ok", "ok"])
    team = Team(Agent("a", tools=[Tool(free, idempotent=True)]), model=model, guardrails=[guardrail])
    await team.run("go", thread="t")
    is_open.clear()
    await team.resume(await crash_in(team, "free"))
    assert results_shown(model, "a") == ["free result"]


async def test_the_thread_that_a_pause_gets_has_the_whole_run(send):
    team = Team(Agent("a", tools=[send]), model=ScriptedModel([call("send", to="x")]))
    paused = await team.run("go")
    assert await team.threads.events(paused.thread) == paused.events
