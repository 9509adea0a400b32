"""A request that the provider will not take loses no history, and kills no thread."""

import re

import pytest
from helpers import of_type, text_of

from tasuki import Agent, Attachment, ContextOverflow, ModelError, ModelRefusal, RateLimitError, Team, Window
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
