"""What is recorded of an effect that fails, asks, times out or has a stand-in."""

import asyncio

import pytest
from helpers import of_type, results_shown

from tasuki import (
    END,
    Agent,
    Answer,
    Approve,
    Attachment,
    CallbackError,
    Citation,
    Command,
    Context,
    Graph,
    Guardrail,
    Handoff,
    Question,
    Reply,
    Rewrite,
    RunCancelled,
    Team,
    ToolError,
    UsageError,
    pipeline,
    tool,
)
from tasuki.stores import MemoryStore
from tasuki.testing import ScriptedModel, call, transfer

PHOTO = Attachment("image/png", b"\x89PNG\r\n\x1a\n" + b"4111" * 20)
BLURRED = Attachment("image/png", b"\x89PNG\r\n\x1a\n" + b"****" * 20)


def confirm() -> Question:
    return Question("Sure?")


def refuse() -> str:
    raise ToolError("The desk is closed.")


async def test_a_model_is_told_why_a_handoffs_hook_failed():
    edge = Handoff(Agent("b"), on_handoff=lambda ctx: refuse())
    model = ScriptedModel([transfer("b"), "Sorry."])
    result = await Team(Agent("a", handoffs=[edge]), model=model).run("Go.")
    assert result.path == ["a"]
    assert "The desk is closed." in results_shown(model, "a")[0]


async def test_after_tool_is_not_given_a_failure():
    reviewed = []
    agent = Agent("a", tools=[refuse], after_tool=lambda ctx, output: reviewed.append(output))
    await Team(agent, model=ScriptedModel([call("refuse"), "Sorry."])).run("Go.")
    assert reviewed == []


@pytest.mark.parametrize("fork_at", [None, 0])
async def test_a_result_that_its_hook_failed_to_mask_reaches_no_model(fork_at):
    def mask(output):
        raise KeyError

    calls = []
    look_up = tool(lambda: calls.append(1) or ["Card 4111.", PHOTO], name="look_up")
    again = [] if fork_at is None else [call("look_up")]
    model = ScriptedModel([call("look_up"), *again, "Sorry."])
    team = Team(Agent("a", tools=[look_up], after_tool=mask), model=model)
    with pytest.raises(CallbackError):
        await team.run("Go.", thread="t")
    await team.run("Go.", thread="t", fork_at=fork_at)
    [shown] = [message for message in model.shown("a").messages if message.role == "tool"]
    assert shown.content == "The tool ran, but its result was withheld: its check did not finish."
    assert (shown.attachments, calls) == ((), [1])


async def test_a_call_whose_result_was_withheld_is_not_repeated_unasked():
    paid = []
    pay = tool(lambda: paid.append(1), name="pay")
    model = ScriptedModel([call("pay")], repeat=True)
    team = Team(Agent("a", tools=[pay], after_tool=lambda output: 1 / 0), model=model)
    with pytest.raises(CallbackError):
        await team.run("Pay.", thread="t")
    result = await team.run("Did it go through?", thread="t")
    assert ([pending.kind for pending in result.pending], paid) == (["approval"], [1])


@pytest.mark.parametrize(
    ("result", "shown"), [(None, (PHOTO,)), ("Masked.", ()), (["Blurred.", BLURRED], (BLURRED,))]
)
async def test_a_hooks_result_replaces_the_attachments_too(result, shown, tmp_path):
    look_up = tool(lambda: ["Card 4111.", PHOTO], name="look_up")
    agent = Agent("a", tools=[look_up], after_tool=lambda output: Command(result=result))
    model = ScriptedModel([call("look_up"), "One.", "Two."])
    for text in ("Go.", "Again."):
        async with Team(agent, model=model, store=str(tmp_path / "threads.db")) as team:
            await team.run(text, thread="t")
        assert model.shown("a").messages[2].attachments == shown


async def test_a_question_from_a_call_in_code_pauses_its_caller():
    @tool(idempotent=True)
    async def checkout(ctx: Context):
        try:
            return await ctx.call(confirm)
        except ToolError:
            return "It failed."

    team = pipeline(checkout)
    paused = await team.run("Go.")
    [pending] = paused.pending
    assert (await team.resume(paused.thread, {pending.id: Answer("Yes.")})).output == "Yes."


async def test_a_guardrail_on_results_leaves_a_question_alone():
    guardrail = Guardrail(lambda result: Rewrite("Hidden."), on="tool_result", rewrites=True)
    model = ScriptedModel([call("confirm")])
    result = await Team(Agent("a", tools=[confirm]), model=model, guardrails=[guardrail]).run("Go.")
    assert [pending.question for pending in result.pending] == ["Sure?"]


async def test_a_persons_edit_that_a_rewriter_blocks_does_not_run():
    paid = []
    pay = tool(lambda to: paid.append(to), name="pay", approval=True)
    guardrail = Guardrail(lambda use: use.arguments["to"] != "y" or "Not y.", on="tool", rewrites=True)
    model = ScriptedModel([call("pay", to="x"), "Sorry."])
    team = Team(Agent("a", tools=[pay]), model=model, guardrails=[guardrail])
    paused = await team.run("Go.")
    await team.resume(paused.thread, {paused.pending[0].id: Approve({"to": "y"})})
    assert paid == []
    assert "Not y." in results_shown(model, "a")[0]


async def test_a_timeout_does_not_wait_for_the_tools_children():
    tasks = []

    async def stall():
        await asyncio.Event().wait()

    @tool(timeout=0.01)
    async def slow(ctx: Context):
        tasks.append(asyncio.create_task(ctx.call(stall)))
        await stall()

    result = await Team(Agent("a", tools=[slow]), model=ScriptedModel([call("slow"), "Sorry."])).run("Go.")
    assert of_type(result.events, "tool_finished")[-1].outcome == "unknown"
    assert tasks[0].cancelled()


async def test_a_stand_in_replaces_a_delegates_tools_but_not_the_delegate():
    lead = Agent("lead", tools=[Agent("clerk", tools=[refuse]).as_tool()])
    model = ScriptedModel([call("clerk", task="Try."), call("refuse"), "Tried.", "Done."])
    await Team(lead, model=model).override(stand_in=lambda use: f"No {use.tool}.").run("Go.")
    assert (results_shown(model, "clerk"), results_shown(model, "lead")) == (["No refuse."], ["Tried."])


async def test_a_stream_raises_what_stopped_its_run():
    async def fail(ctx):
        await asyncio.sleep(0)
        raise KeyError

    with pytest.raises(CallbackError, match="KeyError"):
        async for _ in pipeline(fail).stream("Go.", thread="t"):
            pass


async def test_a_stream_raises_what_kept_its_run_from_starting():
    with pytest.raises(UsageError, match="input is empty"):
        await anext(pipeline(lambda ctx: None).stream(" "))


@pytest.mark.parametrize("is_rewritten", [False, True])
async def test_a_delegates_citations_go_only_with_the_text_that_they_support(is_rewritten):
    graph = Graph().add_node(Agent("finder")).set_entry_point("finder")
    if is_rewritten:
        graph.add_node("cut", lambda ctx: Command(END, result="")).add_edge("finder", "cut")
    lead = Agent("lead", tools=[graph.compile().as_tool(name="research", description="Research.")])
    found = Reply("It is 4.", citations=[Citation("https://example.com/four")])
    model = ScriptedModel([call("research", task="How many?"), found, "Done."])
    await Team(lead, model=model).run("Go.")
    assert ("example.com" in results_shown(model, "lead")[0]) is not is_rewritten


async def test_a_run_that_is_cancelled_while_its_thread_is_read_stops():
    class SlowToRead(MemoryStore):
        async def read(self, thread, after=0):
            await self.interrupt(thread)
            return await super().read(thread, after)

    async def stall(request):
        await asyncio.sleep(1)
        return "Too late."

    store = SlowToRead()
    await Team(Agent("a"), model=ScriptedModel(["Hi."]), store=store).run("Hello.", thread="t")
    with pytest.raises(RunCancelled):
        await Team(Agent("a"), model=ScriptedModel([stall]), store=store).run("Again.", thread="t")
