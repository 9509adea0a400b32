"""Messages that join a run under way."""

import asyncio
import random
from collections import Counter

import pytest
from background.desk import Desk, obey
from helpers import assert_every_call_has_one_result, of_type, text_of

from tasuki import Agent, Guardrail, GuardrailTripped, Handoff, Rewrite, RunCancelled, Team, redact
from tasuki.testing import ScriptedModel, call, transfer


async def offered(team, text, **options):
    """Send a message, and return its task once the run has been signalled."""
    store = team.threads.store
    signalled = asyncio.Event()
    signal = store.signal

    async def note(thread):
        await signal(thread)
        signalled.set()

    store.signal = note
    sending = asyncio.create_task(team.run(text, thread="t", on_busy="steer", **options))
    waiting = asyncio.create_task(signalled.wait())
    await asyncio.wait([sending, waiting], return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    del store.signal
    return sending


async def busy(desk, team, text="!refund order=7"):
    running = asyncio.create_task(team.run(text, thread="t"))
    await desk.entered.wait()
    return running


async def test_a_message_joins_before_the_next_model_call_and_both_get_the_result(location):
    desk = Desk()
    async with desk.team(store=location, tool={"background": False}) as team:
        first = await busy(desk, team)
        second = await offered(team, "And send a receipt.", metadata={"topic": "receipt"})
        desk.gate.set()
        first, second = await asyncio.gather(first, second)
        assert first.output == second.output == "Said: And send a receipt."
        assert first.events == second.events
        assert [m.role for m in desk.model.requests[-1].messages] == ["user", "assistant", "tool", "user"]
        assert (await team.threads.info("t")).metadata == {"topic": "receipt"}
        assert await team.threads.store.read_log("steer/t") == []


@pytest.mark.parametrize("planned", [call("refund", order="7"), transfer("other")])
async def test_planned_calls_wait_until_the_model_has_seen_it(planned):
    desk = Desk(is_open=True)
    thinking = asyncio.Event()
    sent = asyncio.Event()

    async def think(request):
        thinking.set()
        await sent.wait()
        return planned

    model = ScriptedModel([think, obey])
    team = Team(Agent("desk", tools=[desk.refund(background=False)], handoffs=[Agent("other")]), model=model)
    first = asyncio.create_task(team.run("Refund it.", thread="t"))
    await thinking.wait()
    second = await offered(team, "Stop!")
    sent.set()
    result, _ = await asyncio.gather(first, second)
    assert (result.output, result.agent, desk.paid) == ("Said: Stop!", "desk", [])
    assert "Not run: the user has sent a new message" in text_of(model.requests[-1])
    assert_every_call_has_one_result(result.events)


async def test_the_later_calls_of_a_sequence_wait_too():
    desk = Desk()
    team = desk.team(Agent("desk", tools=[desk.refund(background=False)], parallel_calls=False))
    first = await busy(desk, team, "!refund order=1; refund order=2")
    second = await offered(team, "Only the first.")
    desk.gate.set()
    await asyncio.gather(first, second)
    assert desk.paid == ["1"]


async def test_a_message_to_a_run_that_is_ending_starts_the_next():
    answering = asyncio.Event()
    sent = asyncio.Event()

    async def answer(request):
        answering.set()
        await sent.wait()
        return "First."

    model = ScriptedModel([answer, obey])
    team = Team(Agent("desk"), model=model)
    first = asyncio.create_task(team.run("One.", thread="t"))
    await answering.wait()
    later = [await offered(team, "Two."), await offered(team, "Three.")]
    sent.set()
    results = await asyncio.gather(first, *later)
    assert [result.output for result in results] == ["First.", "Said: Three.", "Said: Three."]
    assert [m.content for m in model.requests[-1].messages] == ["One.", "First.", "Two.", "Three."]


async def test_it_passes_the_guardrails_and_one_that_trips_fails_only_its_sender():
    desk = Desk()
    guardrails = [
        Guardrail(lambda text: "attack" not in text, on="input"),
        Guardrail(lambda text: Rewrite(text.replace("4111", "####")), on="input", rewrites=True),
    ]
    team = desk.team(tool={"background": False}, guardrails=guardrails)
    first = await busy(desk, team)
    with pytest.raises(GuardrailTripped):
        await (await offered(team, "An attack."))
    second = await offered(team, "My card is 4111.")
    assert b"4111" not in (await team.threads.store.read_log("steer/t"))[0].data
    desk.gate.set()
    assert [result.output for result in await asyncio.gather(first, second)] == ["Said: My card is ####."] * 2
    assert "attack" not in await team.threads.export("t")


async def test_it_passes_a_standing_filter():
    desk = Desk()
    other = Agent("other", tools=[desk.refund(background=False)])
    team = desk.team(Agent("desk", handoffs=[Handoff(other, context=redact(r"\d{4}"))]))
    await team.run("!to other", thread="t")
    first = await busy(desk, team)
    second = await offered(team, "My card is 4111.")
    desk.gate.set()
    assert (await asyncio.gather(first, second))[0].output == "Said: My card is ***."


async def test_a_delegate_does_not_take_it_but_its_caller_does():
    desk = Desk()
    scout = Agent("scout", tools=[desk.refund(background=False)])
    model = ScriptedModel([call("scout", task="!refund order=7"), obey])
    team = desk.team(Agent("desk", tools=[scout.as_tool()], model=model))
    first = await busy(desk, team, "Go.")
    second = await offered(team, "Hurry.")
    desk.gate.set()
    assert (await asyncio.gather(first, second))[0].output == "Said: Hurry."
    assert "Hurry" not in desk.shown("scout")


async def test_a_resent_message_is_taken_once():
    desk = Desk()
    team = desk.team(tool={"background": False})
    first = await busy(desk, team)
    copies = [await offered(team, "Hurry.", request_id="r") for _ in range(2)]
    desk.gate.set()
    await asyncio.gather(first, *copies)
    assert (await team.run("Hurry.", thread="t", request_id="r")).output == "Said: Hurry."
    assert len(of_type(await team.threads.events("t"), "steered")) == 1


async def test_a_cancel_reaches_both_callers():
    desk = Desk()
    thinking = asyncio.Event()

    async def think(request):
        thinking.set()
        await asyncio.Event().wait()

    model = ScriptedModel([obey, think])
    team = Team(Agent("desk", tools=[desk.refund(background=False)]), model=model)
    first = await busy(desk, team)
    second = await offered(team, "Hurry.")
    desk.gate.set()
    await thinking.wait()
    await team.threads.cancel("t")
    errors = await asyncio.gather(first, second, return_exceptions=True)
    assert [type(error) for error in errors] == [RunCancelled, RunCancelled]


@pytest.mark.parametrize("seed", range(3))
async def test_no_message_is_lost_or_taken_twice(location, seed):
    rng = random.Random(seed)

    async def work() -> str:
        await asyncio.sleep(rng.random() / 200)
        return "worked"

    async def reply(request):
        await asyncio.sleep(rng.random() / 200)
        return call("work") if rng.random() < 0.5 else "ok"

    async def send(number):
        await asyncio.sleep(rng.random() / 5)
        result = await team.run(f"message {number}", thread="t")
        assert f"message {number}" in [m.content for m in result.messages]

    model = ScriptedModel([reply], repeat=True)
    async with Team(Agent("a", tools=[work]), model=model, store=location, on_busy="steer") as team:
        await asyncio.gather(*map(send, range(30)))
        assert_every_call_has_one_result(await team.threads.events("t"))
    heard = Counter(m.content for m in model.requests[-1].messages if m.role == "user")
    assert heard == {f"message {number}": 1 for number in range(30)}
