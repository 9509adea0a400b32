"""A request that the provider will not take loses no history, and kills no thread."""

import contextlib
import re

import pytest
from helpers import of_type, text_of

from tasuki import (
    Agent,
    Attachment,
    ContextOverflow,
    Message,
    ModelError,
    ModelRefusal,
    RateLimitError,
    Team,
    Window,
    swarm,
)
from tasuki.testing import ScriptedModel, call, transfer

FACT = re.compile(r"FACT-\d+")
LIMIT = 12_000  # characters


def provider(*, tells_size=False, refuses=lambda message: None):
    """Return a model with a small window, which writes perfect summaries and follows one-word commands."""

    def reply(request):
        size = len(request.instructions + text_of(request))
        size += sum(len(a.data) for m in request.messages for a in m.attachments)
        if size > LIMIT:
            return ContextOverflow("too long", **({"limit": LIMIT, "size": size} if tells_size else {}))
        if error := next(filter(None, map(refuses, request.messages)), None):
            return error
        if not request.instructions.startswith("Help"):
            return " ".join(["Summary:", *FACT.findall(text_of(request))])
        commands = {"logs": call("logs"), "all logs": [call("logs")] * 8, "billing": transfer("billing")}
        return commands.get(request.messages[-1].content, "ok")

    return ScriptedModel([reply], repeat=True)


def logs() -> str:
    return "start " + "x " * 100_000 + "end"


def helpdesk(model, instructions="Help.", **options):
    billing = Agent("billing", "Help.", **options)
    return Team(Agent("a", instructions, tools=[logs], handoffs=[billing], **options), model=model)


@pytest.mark.parametrize("tells_size", [False, True])
@pytest.mark.parametrize(
    "given",
    ["logs", "all logs", "y " * 100_000, ["See.", Attachment("application/pdf", b"%" * 10**6)]],
    ids=["result", "results", "paste", "document"],
)
async def test_what_is_oversized_is_clipped_and_no_history_goes(given, tells_size):
    model = provider(tells_size=tells_size)
    team = helpdesk(model)
    await team.run("My order is FACT-1, and I am allergic to nuts.", thread="t")
    if isinstance(given, str) and "logs" in given:
        await team.run(given, thread="t")
        assert re.search(r"start x.*characters were left out.*x end", text_of(model.requests[-1]), re.DOTALL)
    else:
        with pytest.raises(ContextOverflow):
            await team.run(given, thread="t")
    await team.run("What is my order?", thread="t")
    assert "allergic to nuts" in text_of(model.requests[-1])
    assert not any(event.left_out for event in of_type(await team.threads.events("t"), "trimmed"))


async def test_a_cut_that_did_not_help_is_undone():
    instructions = ["Help."]
    model = provider()
    team = helpdesk(model, lambda ctx: instructions[-1])
    for number in range(5):
        await team.run(f"Remember detail {number}.", thread="t")
    before = model.requests[-1].messages
    instructions.append("Help. " * LIMIT)
    with pytest.raises(ContextOverflow):
        await team.run("Too much.", thread="t")
    instructions.pop()
    await team.run("And now?", thread="t")
    assert model.requests[-1].messages[: len(before)] == before


@pytest.mark.parametrize("tells_size", [False, True])
@pytest.mark.parametrize(
    "window", [None, Window(tokens=2000, compact=True), Window(messages=20, compact=True)]
)
async def test_a_specialist_reached_at_turn_300_knows_every_earlier_fact(window, tells_size):
    model = provider(tells_size=tells_size)
    team = helpdesk(model, window=window)
    for turn in range(300):
        await team.run(f"FACT-{turn} " * (turn % 50 == 0) + "blah " * 30, thread="t")
    result = await team.run("billing", thread="t")
    assert set(FACT.findall(text_of(model.shown("billing")))) == {
        f"FACT-{turn}" for turn in range(0, 300, 50)
    }
    assert len(of_type(result.events, "model_spent")) < 30


async def test_the_summarys_model_and_prompt_can_be_chosen_and_its_failure_loses_nothing():
    summariser = ScriptedModel([RateLimitError("429"), "The gist."])
    window = Window(messages=4, compact=True, summary_model=summariser, summary_prompt="Be brief.")
    model = provider()
    team = helpdesk(model, window=window)
    for text in ("FACT-1", "Two."):
        await team.run(text, thread="t")
    with pytest.raises(RateLimitError):
        await team.run("Three.", thread="t")
    await team.resume("t")
    assert (summariser.requests[-1].instructions, "FACT-1" in text_of(summariser.requests[-1])) == (
        "Be brief.",
        True,
    )
    assert "The gist." in text_of(model.requests[-1])


async def test_compact_false_drops_history_without_a_summary():
    model = provider()
    team = helpdesk(model, window=Window(compact=False))
    for _ in range(20):
        await team.run("blah " * 200, thread="t")
    assert of_type(await team.threads.events("t"), "trimmed")
    assert {request.instructions for request in model.requests} == {"Help."}


GOOD, BAD = Attachment("image/png", b"good"), Attachment("image/png", b"bad")


def refusal(message):
    if BAD in message.attachments:
        return ModelError("not an image", status=400)
    return ModelRefusal("filtered") if "forbidden" in message.content else None


@pytest.mark.parametrize("given", [["Order FACT-2.", BAD], "A forbidden word."])
async def test_refused_input_fails_its_own_turn_alone(given):
    model = provider(refuses=refusal)
    team = helpdesk(model)
    await team.run(["FACT-1", GOOD], thread="t")
    with pytest.raises(ModelError):
        await team.run(given, thread="t")
    for text in ("Never mind.", "billing"):
        assert (await team.run(text, thread="t")).output == "ok"
        last = model.requests[-1]
        assert FACT.findall(text_of(last)) == ["FACT-1", *FACT.findall(str(given))]
        assert [a for message in last.messages for a in message.attachments] == [GOOD]


async def test_a_link_that_has_expired_fails_no_turn():
    expired = []
    link = Attachment.from_url("https://example.com/a.png")
    model = provider(refuses=lambda m: expired and link in m.attachments and ModelError("gone", status=400))
    team = helpdesk(model)
    for attachment in (link, GOOD):
        await team.run(["See.", attachment], thread="t")
    expired.append(True)
    assert (await team.run("Again.", thread="t")).output == "ok"
    assert [a for message in model.requests[-1].messages for a in message.attachments] == [GOOD]


async def test_a_refusal_that_was_not_about_the_input_costs_the_thread_nothing():
    is_broken = [True]
    model = provider(refuses=lambda message: is_broken and ModelError("bad setting", status=400))
    team = helpdesk(model)
    for given in (["FACT-1", GOOD], "FACT-2"):
        with pytest.raises(ModelError):
            await team.run(given, thread="t")
    is_broken.clear()
    await team.run("FACT-3", thread="t")
    assert [(m.content, m.attachments) for m in model.requests[-1].messages] == [
        *(("FACT-1", (GOOD,)), ("FACT-2", ()), ("FACT-3", ()))
    ]


def attachments_sent(model):
    return [attachment for message in model.requests[-1].messages for attachment in message.attachments]


async def test_an_outage_costs_no_earlier_input():
    model = ScriptedModel(["ok", RateLimitError("429")])
    team = helpdesk(model)
    await team.run(["See.", GOOD], thread="t")
    with pytest.raises(RateLimitError):
        await team.run("Again.", thread="t")
    assert attachments_sent(model) == [GOOD]


async def test_a_summary_that_was_paid_for_outlasts_an_outage():
    errors = []
    model = provider(refuses=lambda message: "Summary:" in message.content and errors and errors.pop())
    team = helpdesk(model)
    errors.append(RateLimitError("429"))
    with pytest.raises(RateLimitError):
        await team.run([Message("user", f"FACT-{turn} " + "blah " * 40) for turn in range(70)], thread="t")
    before = len(model.requests)
    assert (await team.resume("t")).output == "ok"
    assert len(model.requests) == before + 1


async def test_an_outage_undoes_a_remedy_that_was_on_trial():
    model = ScriptedModel(["ok", ModelError("bad request", status=400), RateLimitError("429"), "ok"])
    team = helpdesk(model)
    await team.run(["See.", GOOD], thread="t")
    with pytest.raises(RateLimitError):
        await team.run("Again.", thread="t")
    await team.resume("t")
    trims = of_type(await team.threads.events("t"), "trimmed")
    assert attachments_sent(model) == [GOOD]
    assert [(trim.reason, trim.left_out) for trim in trims] == [("refused", 1), ("undone", 0)]


async def test_a_later_failure_does_not_undo_a_remedy_that_helped():
    errors = []
    model = provider(refuses=lambda message: errors.pop() if errors else refusal(message))
    team = helpdesk(model)
    with pytest.raises(ModelError):
        await team.run("A forbidden word.", thread="t")
    await team.run("Never mind.", thread="t")
    errors.append(ModelError("bad key", status=401))
    with pytest.raises(ModelError):
        await team.run("Again.", thread="t")
    before = len(model.requests)
    await team.resume("t")
    assert len(model.requests) == before + 1
    assert [trim.reason for trim in of_type(await team.threads.events("t"), "trimmed")] == ["refused"]


async def test_remedies_are_tried_one_at_a_time_and_the_mildest_first():
    link = Attachment.from_url("https://example.com/a.png")
    model = ScriptedModel([ModelError("bad request", status=400)], repeat=True)
    given = [
        Message("user", "Linked.", attachments=(link, GOOD)),
        Message("assistant", "Yes."),
        Message("user", "Answered.", attachments=(GOOD,)),
        Message("assistant", "Yes."),
        Message("system", "It is Monday."),
        Message("user", "Failed.", attachments=(BAD,)),
        Message("user", "Now."),
    ]
    with pytest.raises(ModelError):
        await helpdesk(model).run(given)
    tries = [
        ([len(m.attachments) for m in request.messages if m.role == "user"], "Failed." in text_of(request))
        for request in model.requests
    ]
    assert tries == [
        ([2, 1, 1, 0], True),
        ([2, 1, 0, 0], True),
        ([0, 1, 1, 0], True),
        ([2, 1, 0, 0], False),
        ([0, 0, 0, 0], True),
        ([0, 0, 0, 0], False),
    ]
    assert all("Answered." in text_of(request) for request in model.requests)


async def test_a_refused_result_goes_and_the_agents_own_words_and_its_transfer_stay():
    def read() -> str:
        return "A forbidden word."

    def reply(request):
        return next(filter(None, map(refusal, request.messages)), "ok")

    script = [transfer("b"), transfer("a"), ["Let me see.", call("read")], *[reply] * 9]
    model = ScriptedModel(script)
    team = swarm(Agent("a", tools=[read]), Agent("b"), model=model)
    with pytest.raises(ModelError):
        await team.run("Read it.", thread="t")
    assert (await team.run("Never mind.", thread="t")).output == "ok"
    assert all(text in text_of(model.requests[-1]) for text in ("Let me see.", "Transferred to b."))


async def test_a_refused_payload_fails_its_own_turn_alone():
    def reply(request):
        return next(filter(None, map(refusal, request.messages)), "ok")

    model = ScriptedModel([transfer("b", value="A forbidden word."), *[reply] * 9])
    team = Team(Agent("a", handoffs=[Agent("b", input=str)]), model=model)
    with pytest.raises(ModelError):
        await team.run("Pass it on.", thread="t")
    assert len(model.requests) == 2
    assert (await team.run("Never mind.", thread="t")).output == "ok"


@pytest.mark.parametrize("is_helped_first", [False, True])
async def test_undoing_a_remedy_keeps_the_cuts_that_stood_before_it(is_helped_first):
    is_broken = []
    model = provider(refuses=lambda m: ModelError("bad setting", status=400) if is_broken else refusal(m))
    team = helpdesk(model, window=None if is_helped_first else Window(messages=8))
    with contextlib.suppress(ModelError):
        await team.run("A forbidden word." if is_helped_first else "FACT-1", thread="t")
    for _ in range(4):
        await team.run(["See.", GOOD], thread="t")
    before = model.requests[-1].messages
    is_broken.append(True)
    with pytest.raises(ModelError):
        await team.run("Again.", thread="t")
    is_broken.clear()
    count = len(model.requests)
    await team.resume("t")
    assert model.requests[count].messages[: len(before)] == before
    assert "FACT-1" not in text_of(model.requests[count])


@pytest.mark.parametrize("window", [None, Window(messages=8)])
async def test_each_refusal_starts_again_from_the_mildest_remedy(window):
    model = provider(refuses=refusal)
    team = helpdesk(model, window=window)
    for turn in range(6):
        with pytest.raises(ModelError):
            await team.run([f"FACT-{turn}", BAD], thread="t")
        await team.run("Never mind.", thread="t")
        assert f"FACT-{turn}" in text_of(model.requests[-1])


async def test_a_cut_for_an_overflow_does_not_use_up_the_mildest_remedy():
    model = provider(refuses=refusal)
    given = [Message("user", "blah " * 40) for _ in range(70)]
    given += [Message("user", "FACT-1", attachments=(BAD,)), Message("user", "Never mind.")]
    await helpdesk(model, window=Window(compact=False)).run(given)
    assert "FACT-1" in text_of(model.requests[-1])


async def test_a_failure_does_not_undo_the_cut_that_a_window_made():
    window = Window(messages=4, compact=True, summary_model=ScriptedModel(["The gist."]))
    model = ScriptedModel([ModelError("bad key", status=401), "ok"])
    team = helpdesk(model, window=window)
    with pytest.raises(ModelError):
        await team.run([Message("user", f"Turn {number}.") for number in range(9)], thread="t")
    await team.resume("t")
    assert "The gist." in text_of(model.requests[-1])
