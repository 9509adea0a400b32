"""A function that paused part-way starts again unasked only if its source shows no effect of its own."""

import asyncio
import functools
import types
from types import SimpleNamespace

import pytest
from helpers import approve_all, of_type, results_shown
from pydantic import BaseModel

from tasuki import Agent, Approve, CallbackError, Context, Handoff, Team, Tool, ToolError, pipeline, tool
from tasuki.testing import ScriptedModel, call, transfer


class Order(BaseModel):
    count: int = 0


@tool(approval=True)
def send() -> str:
    return "sent"


def charge(*_):
    return "charged"


def unchanged(function):
    return function


bank = SimpleNamespace(charge=charge, gather=charge, run=charge, balance=0, lock=asyncio.Lock())
steps = [charge]


async def computes(ctx: Context):
    words = ", ".join(ctx.input.split())
    return len(words) + len(await ctx.call(send))


async def writes_the_state(ctx: Context, note: str):
    ctx.state.count = 1
    await ctx.call(send)


async def writes_a_key_of_the_state(ctx: Context):
    ctx.state["count"] = 1
    await ctx.call(send)


async def reports_to_the_user(ctx: Context):
    ctx.emit("Sending.")
    ctx.send_file("note.txt", "Sent.")
    await ctx.call(send)


@unchanged
async def is_decorated(ctx: Context):
    await ctx.call(send)


async def sets_an_attribute(ctx: Context):
    bank.balance = 0
    await ctx.call(send)


async def adds_to_a_variable(ctx: Context):
    global steps
    steps += []
    await ctx.call(send)


async def calls_what_it_looked_up(ctx: Context):
    steps[0]()
    await ctx.call(send)


async def calls_a_method_of_a_local(ctx: Context):
    account = bank
    account.charge()
    await ctx.call(send)


async def calls_a_method_of_its_argument(ctx: Context, note: str):
    note.encode()
    await ctx.call(send)


async def calls_a_namesake_of_asyncios(ctx: Context):
    bank.gather()
    await ctx.call(send)


async def runs_something_in_a_thread(ctx: Context):
    await asyncio.to_thread(charge)
    await ctx.call(send)


async def gives_a_builtins_name_to_an_effect(ctx: Context):
    sum = charge  # noqa: A001
    sum()
    await ctx.call(send)


async def gives_a_builtins_name_to_each_effect(ctx: Context):
    [sum() for sum in steps]  # noqa: A001
    await ctx.call(send)


async def has_an_effect_as_a_default(ctx: Context, sum=charge):
    sum()
    await ctx.call(send)


async def runs_its_default(ctx: Context, account=bank):
    account.run()
    await ctx.call(send)


async def runs_what_took_its_arguments_name(ctx: Context, note: str):
    note = bank
    note.run()
    await ctx.call(send)


async def awaits_what_it_did_not_start(ctx: Context):
    sending = ctx.call(send)
    await sending


async def enters_what_it_did_not_make(ctx: Context):
    async with asyncio.timeout(60), bank.lock:
        await ctx.call(send)


@functools.wraps(is_decorated)
async def wraps_another(ctx: Context):
    await ctx.call(send)


async def asked_after_the_approval(function, state=None):
    """Return what a person is asked once they have approved the call that the node paused for."""
    if "note" in function.__code__.co_varnames:
        model = ScriptedModel([call("work", note="Hi."), "Done."])
        team = Team(Agent("a", tools=[Tool(function, name="work")]), model=model, state=state)
    else:
        team = pipeline(function, state=state)
    paused = await team.run("Go.")
    result = await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    return [pending.kind for pending in result.pending]


@pytest.mark.parametrize(
    ("function", "state"),
    [
        (computes, None),
        (writes_the_state, Order),
        (writes_a_key_of_the_state, None),
        (reports_to_the_user, None),
        (is_decorated, None),
    ],
)
async def test_a_function_that_only_computes_and_uses_its_context_goes_on(function, state):
    assert await asked_after_the_approval(function, state) == []


@pytest.mark.parametrize(
    "function",
    [
        sets_an_attribute,
        adds_to_a_variable,
        calls_what_it_looked_up,
        calls_a_method_of_a_local,
        calls_a_method_of_its_argument,
        calls_a_namesake_of_asyncios,
        runs_something_in_a_thread,
        gives_a_builtins_name_to_an_effect,
        gives_a_builtins_name_to_each_effect,
        has_an_effect_as_a_default,
        runs_its_default,
        runs_what_took_its_arguments_name,
        awaits_what_it_did_not_start,
        enters_what_it_did_not_make,
        wraps_another,
    ],
)
async def test_a_function_that_may_have_an_effect_of_its_own_waits_for_a_person(function):
    assert await asked_after_the_approval(function) == ["unknown"]


async def test_a_function_whose_source_cannot_be_found_waits_for_a_person():
    code = is_decorated.__code__.replace(co_filename="<typed in>")
    assert await asked_after_the_approval(types.FunctionType(code, globals())) == ["unknown"]


async def test_a_lambda_is_judged_by_every_lambda_on_its_line_and_by_no_other():
    def work(ctx, make=lambda ctx: ctx.call(send)):
        return charge(make)

    _, charges = (lambda ctx: ctx.call(send)), (lambda ctx: charge() and ctx.call(send))
    for function, asked in ((work.__defaults__[0], []), (charges, ["unknown"])):
        function.__name__ = "work"
        assert await asked_after_the_approval(function) == asked


async def test_a_generator_waits_for_a_person():
    async def reports(ctx: Context, note: str):
        yield "Sending."
        await ctx.call(send)

    assert await asked_after_the_approval(reports) == ["unknown"]


async def test_a_function_that_raised_before_it_delegated_waits_for_a_person():
    team = pipeline(lambda ctx: int(ctx.input))
    with pytest.raises(CallbackError):
        await team.run("three", thread="t")
    [pending] = (await team.resume("t")).pending
    assert pending.kind == "unknown"
    assert "stopped part-way" in pending.question


@pytest.mark.parametrize(("idempotent", "asked"), [(True, []), (False, ["unknown"])])
async def test_a_hook_that_is_a_tool_starts_again_unasked_only_if_it_is_marked(idempotent, asked):
    hook = Tool(sets_an_attribute, idempotent=idempotent)
    model = ScriptedModel([transfer("b"), "Done."])
    team = Team(Agent("a", handoffs=[Handoff(Agent("b"), on_handoff=hook)]), model=model)
    paused = await team.run("Go.")
    result = await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert [pending.kind for pending in result.pending] == asked


async def test_nobody_is_asked_to_start_a_function_again_while_a_call_deep_beneath_it_waits():
    async def checkout(ctx: Context) -> str:
        charge()
        return await ctx.run(Agent("clerk", tools=[Agent("mailer", tools=[send]).as_tool()]), "Mail it.")

    team = pipeline(checkout, model=ScriptedModel([call("mailer", task="Mail it."), call("send")]))
    paused = await team.run("Go.")
    assert (await team.resume(paused.thread)).pending == paused.pending


async def test_a_function_that_starts_again_reads_the_state_from_before_its_childs_write():
    counts = []

    def bump(ctx: Context) -> None:
        ctx.state.count += 1

    @tool(idempotent=True)
    async def mail(ctx: Context) -> None:
        counts.append(ctx.state.count)
        await ctx.call(bump)
        await ctx.call(send)

    model = ScriptedModel([call("mail"), "Done."])
    team = Team(Agent("a", tools=[mail]), model=model, state=Order)
    result = await approve_all(team, await team.run("Go."))
    assert (counts, result.state.count) == ([0, 0], 1)


def refuse() -> str:
    raise ToolError("Out of stock.")


async def only_passes_the_failure_on(ctx: Context):
    await ctx.call(refuse)


async def charges_and_passes_the_failure_on(ctx: Context):
    charge()
    await ctx.call(refuse)


async def charges_and_fails_by_itself(ctx: Context):
    charge()
    await ctx.call(charge_once)
    raise ToolError("Out of stock.")


def charge_once() -> str:
    return charge()


@pytest.mark.parametrize(
    ("function", "idempotent", "outcome"),
    [
        (charges_and_passes_the_failure_on, False, "unknown"),
        (charges_and_passes_the_failure_on, True, "error"),
        (only_passes_the_failure_on, False, "error"),
        (charges_and_fails_by_itself, False, "error"),
    ],
)
async def test_a_failure_is_in_doubt_only_if_a_child_cut_an_effect_short(function, idempotent, outcome):
    model = ScriptedModel([call("work"), "Sorry."])
    work = Tool(function, name="work", idempotent=idempotent)
    result = await Team(Agent("a", tools=[work]), model=model).run("Go.")
    assert of_type(result.events, "tool_finished")[-1].outcome == outcome
    assert "Out of stock." in results_shown(model, "a")[0]


async def test_a_person_is_asked_to_start_a_function_again_while_anothers_call_waits():
    model = ScriptedModel([[call("sets_an_attribute"), call("is_decorated")]])
    team = Team(Agent("a", tools=[sets_an_attribute, is_decorated]), model=model)
    paused = await team.run("Go.")
    result = await team.resume(paused.thread, {paused.pending[0].id: Approve()})
    assert sorted(pending.kind for pending in result.pending) == ["approval", "unknown"]
