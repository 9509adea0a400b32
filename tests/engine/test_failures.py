"""Ordinary failures: no effect happens twice, and nobody is told something false."""

import asyncio
import functools

import pytest
from helpers import of_type, results_shown
from pydantic import BaseModel

from tasuki import (
    Agent,
    Answer,
    Approve,
    CallbackError,
    Context,
    DecisionConflict,
    Graph,
    Guardrail,
    Handoff,
    LimitExceeded,
    Limits,
    ModelError,
    Question,
    RateLimitError,
    Reject,
    ResumeError,
    Send,
    TasukiError,
    Team,
    ToolError,
    pipeline,
    tool,
)
from tasuki.stores import MemoryStore
from tasuki.testing import ScriptedModel, StrictProvider, call, transfer

HELPER = Agent("helper")
REFUND = call("refund", order="A1")
DELEGATE = call("billing", task="Refund A1.")


@pytest.fixture
def ledger():
    return []


def billing_team(ledger, script, **options):
    def refund(order: str) -> str:
        ledger.append(order)
        return "Refunded."

    model = ScriptedModel(script)
    return Team(
        Agent("lead", tools=[Agent("billing", tools=[refund]).as_tool(**options)]), model=model
    ), model


async def test_a_passing_fault_after_an_effect_is_resumed_inside_the_delegate(ledger):
    team, model = billing_team(ledger, [DELEGATE, REFUND, RateLimitError("429"), "It is paid.", "Done."])
    with pytest.raises(RateLimitError):
        await team.run("Go.", thread="t")
    await team.resume("t")
    assert (ledger, results_shown(model, "lead")) == (["A1"], ["It is paid."])


@pytest.mark.parametrize("fault", ["error", "max_turns", "limit", "passing"])
async def test_a_caller_learns_what_its_failed_delegate_did_and_a_repeat_needs_approval(fault, ledger):
    failure = {"error": [ModelError("no")], "passing": [RateLimitError("429")]}.get(fault, [])
    again = call("billing", task="Try again.")
    options = {"max_turns": 1} if fault == "max_turns" else {}
    team, model = billing_team(ledger, [DELEGATE, REFUND, *failure, again, REFUND], **options)
    if fault in ("limit", "passing"):
        with pytest.raises((LimitExceeded, RateLimitError)):
            await team.run("Go.", thread="t", limits=Limits(steps=2 if fault == "limit" else None))
    result = await team.run("Go.", thread="t")
    assert '- refund {"order":"A1"}' in results_shown(model, "lead")[0]
    assert ([(p.kind, p.tool) for p in result.pending], ledger) == ([("approval", "refund")], ["A1"])


@tool(approval=True)
def sign() -> str:
    return "Signed."


SIGNER = Agent("signer", tools=[sign])


async def only_delegates(ctx: Context) -> str:
    answers = await asyncio.gather(*(ctx.run(SIGNER, word.lower()) for word in ["Go."]))
    return ", ".join(answers)


def also_charges(ledger):
    async def work(ctx: Context) -> str:
        ledger.append("charged")
        return await ctx.run(SIGNER, "Go.")

    return work


def hidden_by_a_decorator(ledger):
    @functools.wraps(only_delegates)
    async def work(ctx: Context) -> str:
        ledger.append("charged")
        return await only_delegates(ctx)

    return work


def by_a_method_named_run(ledger):
    class Bank:
        def run(self):
            ledger.append("charged")

    bank = Bank()

    async def work(ctx: Context) -> str:
        bank.run()
        return await ctx.run(SIGNER, "Go.")

    return work


def by_an_assignment(ledger):
    async def work(ctx: Context) -> str:
        ledger[len(ledger) :] = ["charged"]
        return await ctx.run(SIGNER, "Go.")

    return work


async def paused_child_approved(function, **options):
    script = {"a": [call("work"), "Done."], "signer": [call("sign"), "Yes."]}
    team = Team(Agent("a", tools=[tool(function, name="work", **options)]), model=ScriptedModel(script))
    [pending] = (await team.run("Go.", thread="t")).pending
    assert (await team.resume("t")).pending == [pending]
    return team, await team.resume("t", {pending.id: Approve()})


@pytest.mark.parametrize(
    "make", [also_charges, hidden_by_a_decorator, by_a_method_named_run, by_an_assignment]
)
async def test_a_function_with_effects_of_its_own_starts_again_only_if_a_person_says_so(make, ledger):
    team, result = await paused_child_approved(make(ledger))
    [restart] = result.pending
    assert (restart.kind, restart.tool, ledger) == ("unknown", "work", ["charged"])
    assert "idempotent=True" in restart.question
    assert (await team.resume("t", {restart.id: Approve()})).output == "Done."
    assert ledger == ["charged"] * 2


async def test_one_that_is_idempotent_or_only_delegates_just_goes_on(ledger):
    assert (await paused_child_approved(only_delegates))[1].output == "Done."
    assert (await paused_child_approved(also_charges(ledger), idempotent=True))[1].output == "Done."


@pytest.mark.parametrize("is_idempotent", [False, True])
@pytest.mark.parametrize("role", ["node", "on_handoff", "after_tool"])
async def test_a_node_or_hook_that_raised_does_not_start_again_on_a_resent_message(
    role, is_idempotent, ledger
):
    def flaky(ctx):
        ledger.append(role)
        if len(ledger) == 1:
            raise TimeoutError

    def look() -> str:
        return "ok"

    marked = tool(flaky, idempotent=True) if is_idempotent else flaky
    team = {
        "node": lambda: pipeline(marked),
        "on_handoff": lambda: Team(Agent("a", then=Handoff(Agent("b"), on_handoff=marked))),
        "after_tool": lambda: Team(Agent("a", tools=[look], after_tool=marked)),
    }[role]().override(model=ScriptedModel([call("look"), "ok"] if role == "after_tool" else ["ok", "ok"]))
    with pytest.raises(CallbackError):
        await team.run("Go.", thread="t", request_id="r")
    result = await team.run("Go.", thread="t", request_id="r")
    assert (result.status, len(ledger)) == (("done", 2) if is_idempotent else ("paused", 1))


async def test_a_tool_that_its_childs_failure_cut_short_needs_approval_to_run_again(ledger):
    script = {"a": [call("work"), call("work")], "signer": [ModelError("no")]}
    result = await Team(Agent("a", tools=[also_charges(ledger)]), model=ScriptedModel(script)).run("Go.")
    assert ([pending.kind for pending in result.pending], ledger) == (["approval"], ["charged"])


async def step(ctx: Context) -> str:
    return await ctx.run(HELPER, "Go.")


async def judge(ctx: Context, text: str) -> None:
    await ctx.run(HELPER, text)


@pytest.mark.parametrize("under", ["node", "guardrail"])
async def test_a_child_that_failed_is_tried_again_on_each_resume(under):
    model = ScriptedModel({"helper": [RateLimitError("429"), ModelError("no"), "Fine."], "a": ["Fine."]})
    guardrails = [Guardrail(judge, on="output")] * (under == "guardrail")
    team = pipeline(step if under == "node" else Agent("a"), model=model, guardrails=guardrails)
    with pytest.raises(TasukiError):
        await team.run("Go.", thread="t")
    with pytest.raises(TasukiError):
        await team.resume("t")
    assert (await team.resume("t")).output == "Fine."


async def test_a_failure_that_was_handled_is_not_tried_again_and_a_failed_effect_needs_approval(ledger):
    def by_card() -> str:
        ledger.append("card")
        raise ToolError("Declined.")

    def by_bank() -> str:
        ledger.append("bank")
        if ledger.count("bank") == 1:
            raise ConnectionError
        return "Paid."

    async def pay(ctx: Context) -> str:
        try:
            return await ctx.call(by_card)
        except ToolError:
            return await ctx.call(by_bank)

    team = pipeline(pay)
    with pytest.raises(ToolError):
        await team.run("Go.", thread="t")
    [retry] = (await team.resume("t")).pending
    assert (retry.tool, ledger) == ("by_bank", ["card", "bank"])
    assert (await team.resume("t", {retry.id: Approve()})).output == "Paid."
    assert ledger == ["card", "bank", "bank"]


async def test_a_fork_amid_the_closing_of_a_run_never_takes_unreviewed_work_as_done():
    writer = Agent("writer", then=Handoff(Agent("reviewer"), approval=True))
    script = {"lead": [call("writer", task="Write."), "Bye."], "writer": ["Unreviewed."]}
    team = Team(Agent("lead", tools=[writer.as_tool()]), model=ScriptedModel(script))
    first = await team.run("Go.", thread="t")
    second = await team.run("Never mind.", thread="t")
    for at in range(first.events[-1].seq + 1, second.events[0].seq):
        fork = await team.threads.fork("t", at)
        result = await team.resume(fork)
        assert (result.status, result.pending) == ("cancelled", [])
        assert "Unreviewed." not in str(of_type(result.events, "tool_finished"))
        assert (await team.override(model=ScriptedModel(["ok"])).run("Hi.", thread=fork)).output == "ok"


async def test_a_decision_that_cannot_take_effect_says_why():
    def ask() -> Question:
        return Question("How many?")

    model = ScriptedModel([call("sign"), [call("sign"), call("ask")], "Done."])
    team = Team(Agent("a", tools=[sign, ask]), model=model)
    [closed] = (await team.run("Sign.", thread="t")).pending
    second = await team.run("Thanks, I'll wait.", thread="t")
    assert second.closed == (await team.threads.result("t")).closed == [closed]
    with pytest.raises(DecisionConflict, match=r"was closed.*a new message came first"):
        await team.resume("t", {closed.id: Approve()})

    approval, question = second.pending
    decisions = {approval.id: Reject("No.", by="the manager"), question.id: Answer(2)}
    for _ in range(2):
        assert (await team.resume("t", decisions)).output == "Done."
    with pytest.raises(DecisionConflict, match="already rejected by the manager"):
        await team.resume("t", {approval.id: Approve()})
    with pytest.raises(DecisionConflict, match="already answered"):
        await team.resume("t", {question.id: Answer(3)})


class Before(BaseModel):
    refunds: int = 0


class After(Before):
    tier: str


@pytest.mark.parametrize(
    ("change", "complaint"), [("state", "tier"), ("tool", "'other'"), ("forced target", "'audit'")]
)
async def test_changed_code_is_refused_before_any_approved_effect_runs(change, complaint, ledger):
    @tool(approval=True)
    def refund() -> str:
        ledger.append("paid")
        return "ok"

    def build(change=None, script=()):
        tools = [refund, *[tool(lambda: "ok", name="other")] * (change != "tool")]
        billing = Agent("billing", tools=tools, parallel_calls=False)
        then = None if change == "forced target" else Agent("audit")
        state = After if change == "state" else Before
        return Team(
            Agent("a", handoffs=[billing], then=then), state=state, model=ScriptedModel(script), store=store
        )

    store = MemoryStore()
    paused = await build(script=[transfer("billing"), [call("refund"), call("other")]]).run("Go.", thread="t")
    changed = build(change)
    with pytest.raises(ResumeError, match=complaint):
        await changed.resume("t", {paused.pending[0].id: Approve()})
    assert (ledger, (await changed.threads.result("t")).pending) == ([], paused.pending)


async def test_calls_in_order_each_read_the_last_ones_writes():
    async def count(ctx: Context) -> int:
        seen = ctx.state.refunds
        await asyncio.sleep(0)
        ctx.state.refunds = seen + 1
        return seen

    model = ScriptedModel([[call("count")] * 3, "ok"])
    team = Team(Agent("a", tools=[count], parallel_calls=False), model=model, state=Before)
    assert (await team.run("Go.", thread="t")).state.refunds == 3
    assert results_shown(model, "a") == ["0", "1", "2"]
    assert (await team.threads.result(await team.threads.fork("t"))).state == {"refunds": 3}


@pytest.mark.parametrize("kind", ["calls", "branches"])
async def test_concurrency_caps_what_runs_at_once(kind):
    running, counts = set(), []

    async def work(ctx: Context) -> None:
        running.add(ctx.call_id)
        counts.append(len(running))
        for _ in range(5):
            await asyncio.sleep(0)
        running.remove(ctx.call_id)

    graph = Graph().add_node(Agent("a", tools=[work])).add_node(work).set_entry_point("a")
    if kind == "branches":
        graph.add_conditional_edges("a", lambda ctx: [Send("work", n) for n in range(10)], ["work"])
    model = ScriptedModel([[call("work")] * 10, "ok"] if kind == "calls" else ["ok"])
    await graph.compile(model=model, limits=Limits(concurrency=3)).run("Go.")
    assert (len(counts), max(counts)) == (10, 3)


def test_a_new_team_reads_keys_and_addresses_afresh(monkeypatch):
    for word in ("first", "second"):
        with StrictProvider([word]) as provider:
            monkeypatch.setenv("OPENAI_BASE_URL", provider.url("openai"))
            monkeypatch.setenv("OPENAI_API_KEY", f"key-{word}")
            with Team(Agent("a"), model="openai:gpt-5.5") as team:
                assert team.run_sync("Hi.").output == word
