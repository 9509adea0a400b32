"""Guardrails that rewrite, that check tool results, and that run beside the first model call."""

import asyncio
import contextlib
import logging
import re
from functools import partial

import httpx
import pytest
from helpers import of_type, results_shown, seen
from pydantic import BaseModel

from tasuki import (
    END,
    Agent,
    Answer,
    Approve,
    Attachment,
    CallbackError,
    Command,
    Graph,
    Guardrail,
    GuardrailTripped,
    Handoff,
    Question,
    Reply,
    Rewrite,
    Team,
    TeamError,
    ToolError,
    Usage,
    create_app,
    pipeline,
    tool,
)
from tasuki.testing import ScriptedModel, call, transfer

CARD = "4111111111111111"


def mask(text):
    return Rewrite(re.sub(r"\d{16}", "[card]", text))


class Watched:
    """A team with everything that it lets out: its store's files, its log, and its listeners' events."""

    def __init__(self, folder, log):
        self.folder = folder
        self.log = log
        self.heard = []

    def team(self, entry, script, *guardrails, build=Team, **options):
        self.model = ScriptedModel(script)
        options |= {"store": self.folder / "t.db", "observers": [lambda *_: self.heard.append]}
        self.built = build(entry, model=self.model, guardrails=guardrails, **options)
        return self.built

    async def run(self, given="go"):
        return await self.built.run(given, thread="t", on_event=self.heard.append)

    async def assert_no_card(self):
        stored = await self.built.threads.export("t")
        await self.built.aclose()
        files = b"".join(path.read_bytes() for path in self.folder.iterdir() if path.is_file())
        assert CARD not in f"{stored} {files} {self.heard} {self.log.text}"


@pytest.fixture
def watched(tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "tasuki")
    return Watched(tmp_path, caplog)


class Payment(BaseModel):
    card: str
    cents: int = 5


@pytest.mark.parametrize(
    "given",
    [
        f"Use {CARD}.",
        [{"role": "assistant", "content": f"Is it {CARD}?"}, {"role": "user", "content": f"Yes, {CARD}."}],
        ["See this.", Attachment("text/plain", CARD.encode())],
        Payment(card=CARD),
    ],
    ids=["text", "history", "file", "typed"],
)
async def test_rewritten_input_reaches_no_store_log_listener_or_model(watched, given):
    watched.team(Agent("a"), ["ok"], Guardrail(mask, on="input"))
    result = await watched.run(given)
    sent = watched.model.shown("a").messages
    assert "[card]" in str([(m.content, [a.data for a in m.attachments]) for m in sent])
    assert of_type(result.events, "reviewed")[0].rewritten == ("mask",)
    await watched.assert_no_card()


async def test_rewrites_apply_in_order_and_before_any_check(watched):
    checked = []
    guardrails = [checked.append, mask, lambda text: Rewrite(text.upper())]
    watched.team(Agent("a"), ["ok"], *(Guardrail(each, on="input") for each in guardrails))
    await watched.run(f"Use {CARD}")
    assert checked == [seen(watched.model, "a")] == ["USE [CARD]"]


async def test_a_model_that_does_the_rewriting_leaves_only_its_cost(watched):
    async def redacted(ctx, text):
        return Rewrite(await ctx.run(Agent("redactor"), ctx.input))

    script = {"redactor": [Reply("Use my card.", usage=Usage(requests=1, input_tokens=7))], "a": ["ok"]}
    watched.team(Agent("a"), script, Guardrail(redacted, on="input"))
    result = await watched.run(f"Use {CARD}.")
    assert (seen(watched.model, "redactor"), seen(watched.model, "a")) == (f"Use {CARD}.", "Use my card.")
    assert result.usage.by_agent["redactor"].input_tokens == 7
    await watched.assert_no_card()


async def test_a_rewriter_that_fails_or_blocks_stores_no_original(watched):
    def strict(text):
        if "down" in text:
            raise ConnectionError
        return "two cards" if text.count(CARD) > 1 else mask(text)

    team = watched.team(Agent("a"), ["ok"], Guardrail(strict, on="input"))
    with pytest.raises(CallbackError):
        await watched.run(f"down {CARD}")
    with pytest.raises(GuardrailTripped, match="two cards"):
        await watched.run(f"{CARD} {CARD}")
    with pytest.raises(GuardrailTripped):
        await team.resume("t")
    await watched.run("Hi.")
    assert seen(watched.model, "a") == "Hi."
    await watched.assert_no_card()


async def test_a_persons_answer_is_rewritten_and_can_be_sent_twice(watched):
    ask = tool(lambda: Question("Which card?"), name="ask")
    team = watched.team(Agent("a", tools=[ask]), [call("ask"), "ok"], Guardrail(mask, on="input"))
    paused = await watched.run()
    for _ in range(2):
        await team.resume("t", {paused.pending[0].id: Answer(f"It is {CARD}")})
    assert "It is [card]" in seen(watched.model, "a")
    await watched.assert_no_card()


def signed(text):
    return Rewrite(mask(text).value + " -- Shop")


def looping(agent, **options):
    graph = Graph()
    graph.add_node(agent)
    graph.set_entry_point(agent.name)
    graph.add_conditional_edges(agent.name, lambda ctx: END)
    return graph.compile(**options)


@pytest.mark.parametrize(
    ("entry", "before", "build"),
    [
        (Agent("a"), [], Team),
        (Agent("a", handoffs=[Agent("b")]), [transfer("b")], Team),
        (Agent("a", then=Agent("b")), ["A draft."], Team),
        (Agent("a", tools=[Agent("b").as_tool(final=True)]), [call("b", task="x")], Team),
        (Team(Agent("a")), [], pipeline),
        (Agent("a"), [], looping),
    ],
    ids=["alone", "handoff", "then", "final delegate", "nested", "graph"],
)
async def test_the_output_is_rewritten_once_and_before_it_is_stored(watched, entry, before, build):
    watched.team(entry, [*before, f"It is {CARD}"], Guardrail(signed, on="output"), build=build)
    result = await watched.run()
    assert result.output == "It is [card] -- Shop"
    assert {event.text for event in of_type(watched.heard, "text_delta")} == {result.output}
    assert "Shop -- Shop" not in repr(result.messages)
    await watched.assert_no_card()


@pytest.mark.parametrize("by_tool", [False, True])
async def test_typed_output_is_rewritten_as_its_type(watched, by_tool):
    def hidden(payment):
        return Rewrite(payment.model_copy(update={"card": "[card]", "cents": payment.cents + 1}))

    step = call("final_answer", card=CARD) if by_tool else Payment(card=CARD)
    agent = Agent("a", tools=[tool(lambda: 1, name="one")] if by_tool else [], output=Payment)
    watched.team(agent, [step], Guardrail(hidden, on="output"))
    assert (await watched.run()).output == Payment(card="[card]", cents=6)
    await watched.assert_no_card()


async def test_output_that_code_made_is_rewritten_for_the_outer_team_too():
    inner = pipeline(lambda ctx: CARD, guardrails=[Guardrail(signed, on="output")])
    assert (await pipeline(inner, lambda ctx: f"({ctx.input})").run("go")).output == "([card] -- Shop)"


def note(text: str, copies: int = 1) -> str:
    return f"{copies} x {text}"


def masked_arguments(use):
    if use.arguments.get("copies", 0) > 50:
        return "too many"
    return Rewrite(
        use.replace(arguments={k: signed(v).value if k == "text" else v for k, v in use.arguments.items()})
    )


async def test_arguments_are_rewritten_once_before_approval_and_again_after_an_edit(watched):
    script = [[call("note", text=CARD), call("note", text="a"), call("note", text="b", copies=99)], "ok"]
    agent = Agent("a", tools=[tool(note, approval=True)])
    team = watched.team(agent, script, Guardrail(masked_arguments, on="tool"))
    first, second = (await watched.run()).pending
    assert first.arguments["text"] == "[card] -- Shop"
    await team.resume("t", {first.id: Approve(), second.id: Approve({"text": "edited"})})
    kept, edited, blocked = results_shown(watched.model, "a")
    assert kept == "1 x [card] -- Shop"
    assert edited.endswith("1 x edited -- Shop")
    assert "too many" in blocked
    await watched.assert_no_card()


async def test_a_client_gets_a_remark_once_though_its_call_is_rewritten():
    model = ScriptedModel([["Noting that.", call("note", text=CARD)], "Done."])
    team = Team(Agent("a", tools=[note]), model=model, guardrails=[Guardrail(masked_arguments, on="tool")])
    types = [event.type async for event in team.stream("go")]
    assert types[types.index("text_delta") :][:4] == ["text_delta", "text_delta", "model_replied", "reviewed"]


class Note(BaseModel):
    text: str
    copies: int = 1


async def test_a_transfers_payload_is_rewritten_or_blocked(watched):
    script = [transfer("b", text="x", copies=99), transfer("b", text=CARD), "ok"]
    entry = Agent("a", handoffs=[Handoff(Agent("b"), input=Note)])
    watched.team(entry, script, Guardrail(masked_arguments, on="tool"))
    await watched.run()
    assert "too many" in results_shown(watched.model, "a")[0]
    assert '[card] -- Shop"' in seen(watched.model, "b")
    await watched.assert_no_card()


def failing():
    raise ToolError(f"{CARD} was declined")


async def test_a_tools_result_is_rewritten_before_anyone_has_it(watched):
    async def lookup(ctx):
        return await ctx.call(tool(lambda: {"card": CARD}, name="inner"))

    outputs = []
    ending = tool(lambda: Command(goto=END, result=f"Done with {CARD}"), name="end")
    agent = Agent(
        "a", tools=[lookup, failing, ending], after_tool=lambda result: outputs.append(result.output)
    )
    script = [[call("lookup"), call("failing")], call("end")]
    watched.team(agent, script, Guardrail(mask, on="tool_result"))
    assert (await watched.run()).output == "Done with [card]"
    assert results_shown(watched.model, "a") == ['{"card":"[card]"}', "Error: [card] was declined"]
    assert outputs[0] == {"card": "[card]"}
    await watched.assert_no_card()


async def test_a_blocked_result_is_withheld_and_its_call_is_not_repeated_unasked(watched):
    def no_cards(result):
        return f"{result.tool} gave a card" if "card" in result.output else None

    pay = tool(lambda: {"card": CARD}, name="pay")
    watched.team(Agent("a", tools=[pay]), [call("pay"), call("pay")], Guardrail(no_cards, on="tool_result"))
    assert (await watched.run()).status == "paused"
    assert re.fullmatch("The tool ran.*pay gave a card", results_shown(watched.model, "a")[0])
    await watched.assert_no_card()


async def test_a_result_whose_check_fails_is_withheld_and_its_tool_stays_finished(watched):
    paid = []
    pay = tool(lambda: paid.append(1) or CARD, name="pay")
    team = watched.team(
        Agent("a", tools=[pay]), [call("pay"), "ok"], Guardrail(lambda _: 1 / 0, on="tool_result")
    )
    with pytest.raises(CallbackError):
        await watched.run()
    assert ((await team.resume("t")).output, paid) == ("ok", [1])
    await watched.assert_no_card()


class Redactor:
    def __call__(self, text):
        return self.clean(text)

    def clean(self, text):
        return mask(text)


@pytest.mark.parametrize(
    "check", [mask, lambda text: mask(text), partial(signed), Redactor(), Redactor().clean]
)
def test_a_check_that_may_rewrite_is_known_by_its_code(check):
    assert Guardrail(check, on="input").rewrites
    assert not Guardrail(str.islower, on="input").rewrites


async def test_a_rewrite_that_was_not_foreseen_lets_nothing_pass():
    checks = {"cards": mask}
    hidden = Guardrail(lambda text: checks["cards"](text), on="input")
    with pytest.raises(CallbackError, match="rewrites=True"):
        await Team(Agent("a"), model=ScriptedModel([]), guardrails=[hidden]).run("go")


def test_only_the_outermost_team_can_rewrite_input():
    with pytest.raises(TeamError, match="outermost team"):
        pipeline(Team(Agent("a"), guardrails=[Guardrail(mask, on="input")]))


async def test_a_client_is_shown_a_guardrails_message_and_never_its_reason():
    polite = Guardrail(lambda text: "matched rule 7", on="input", message="Please rephrase that.")
    team = Team(Agent("a"), model=ScriptedModel([]), guardrails=[polite])
    with pytest.raises(GuardrailTripped) as tripped:
        await team.run("go")
    assert tripped.value.message == "Please rephrase that."
    transport = httpx.ASGITransport(create_app(team, auth=lambda request: "bob"))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        response = await client.post("/threads", json={"input": "go"})
    assert "Please rephrase that." in response.text
    assert "rule 7" not in response.text


class Race:
    """A check that ends only once the model has replied, so that they must overlap."""

    def __init__(self, *steps, instructions=""):
        self.replied = asyncio.Event()
        self.log = []
        self.model = ScriptedModel([self.reply(steps[0]), *steps[1:]])
        self.pay = tool(lambda: self.log.append("tool"), name="pay")
        guardrails = [Guardrail(self.check, on="input", parallel=True)]
        self.team = Team(Agent("a", instructions, tools=[self.pay]), model=self.model, guardrails=guardrails)

    def reply(self, step):
        return lambda request: self.replied.set() or step

    async def check(self, text):
        await self.replied.wait()
        for _ in range(20):
            await asyncio.sleep(0)
        self.log.append("verdict")
        return "rude" not in text

    async def run(self, text):
        return await self.team.run(text, thread="t", on_event=lambda event: self.log.append(event.type))


async def test_a_parallel_check_overlaps_the_first_call_and_holds_back_its_text_and_tools():
    race = Race(["One moment.", call("pay")], "Paid.")
    result = await race.run("Pay.")
    assert (result.output, result.usage.requests) == ("Paid.", 2)
    assert race.log.index("verdict") < race.log.index("text_delta") < race.log.index("tool")
    first = of_type(result.events, "model_replied")[0]
    assert await race.team.threads.request("t", first.seq) == race.model.requests[0]


async def test_input_that_a_parallel_check_blocks_leaves_only_the_cost_of_the_call():
    race = Race(["Leaked words.", call("pay")], "Hello.")
    with pytest.raises(GuardrailTripped) as tripped:
        await race.run("rude")
    assert not {"text_delta", "tool", "model_replied"} & set(race.log)
    assert tripped.value.result.usage.requests == 1
    await race.run("Hi.")
    assert seen(race.model, "a") == "Hi."


async def test_a_call_that_started_early_is_dropped_if_the_real_request_differs():
    race = Race("Too early.", "In time.", instructions=lambda ctx: f"{len(ctx.messages)} messages so far.")
    result = await race.run("Hi.")
    assert (result.output, race.model.shown("a").instructions) == ("In time.", "1 messages so far.")
    assert "Too early" not in repr(result.events)


async def test_code_beside_a_parallel_check_starts_no_tool_before_it_passes():
    ran = []

    async def instructions(ctx):
        return await ctx.call(tool(lambda: ran.append(1) or "Be kind.", name="lookup"))

    guardrails = [Guardrail(lambda text: False, on="input", parallel=True)]
    with pytest.raises(GuardrailTripped):
        await Team(Agent("a", instructions), model=ScriptedModel([]), guardrails=guardrails).run("go")
    assert ran == []


@pytest.mark.parametrize("final", [False, True])
async def test_a_delegates_answer_is_rewritten_as_a_tools_result_is(final):
    model = ScriptedModel({"a": [call("b", task="Look."), "Done."], "b": [f"It is {CARD}."]})
    guardrails = [Guardrail(lambda done: mask(done.output), on="tool_result")]
    team = Team(Agent("a", tools=[Agent("b").as_tool(final=final)]), model=model, guardrails=guardrails)
    result = await team.run("go")
    assert of_type(result.events, "tool_finished")[0].content == "It is [card]."
    assert result.output == ("It is [card]." if final else "Done.")


async def test_a_final_delegates_answer_that_is_blocked_is_not_the_runs_answer():
    model = ScriptedModel({"a": [call("b", task="Look."), "Sorry."], "b": [f"It is {CARD}."]})
    guardrails = [Guardrail(lambda done: CARD not in done.output, on="tool_result")]
    team = Team(Agent("a", tools=[Agent("b").as_tool(final=True)]), model=model, guardrails=guardrails)
    assert (await team.run("go")).output == "Sorry."
    assert CARD not in seen(model, "a")


async def test_a_result_that_passes_its_check_keeps_its_attachments():
    photo = Attachment("image/png", b"\x89PNG")
    model = ScriptedModel([call("look"), "A cat."])
    guardrails = [Guardrail(lambda done: True, on="tool_result")]
    look = tool(lambda: Command(result=["See.", photo]), name="look")
    await Team(Agent("a", tools=[look]), model=model, guardrails=guardrails).run("go")
    assert model.shown("a").messages[-1].attachments == (photo,)


async def test_code_that_gives_up_on_a_call_does_not_cancel_the_parallel_check():
    gave_up = asyncio.Event()

    async def check(text):
        await gave_up.wait()
        return True

    async def instructions(ctx):
        with contextlib.suppress(TimeoutError, ToolError):
            await asyncio.wait_for(ctx.call(tool(lambda: "Be kind.", name="lookup")), 0.01)
        gave_up.set()
        return "Help."

    guardrails = [Guardrail(check, on="input", parallel=True)]
    team = Team(Agent("a", instructions), model=ScriptedModel(["ok"], repeat=True), guardrails=guardrails)
    assert (await team.run("go")).output == "ok"


async def test_a_call_from_code_that_a_rewriter_blocks_does_not_run():
    paid = []

    async def checkout(ctx):
        with pytest.raises(ToolError, match="no cards"):
            await ctx.call(tool(lambda: paid.append(1), name="pay"))

    await pipeline(checkout, guardrails=[Guardrail(lambda use: "no cards", on="tool", rewrites=True)]).run(
        "go"
    )
    assert paid == []
