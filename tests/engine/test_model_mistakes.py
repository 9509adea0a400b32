"""Mistakes of a model that the engine sees without another model."""

import pytest
from helpers import of_type, results_shown
from pydantic import BaseModel

from tasuki import Agent, Limits, Team
from tasuki.testing import ScriptedModel, call, transfer


class Status(BaseModel):
    code: str


def find(order: str) -> str:
    """Find an order."""
    return "Shipped."


def desk(*script, **options):
    model = ScriptedModel(script)
    return Team(Agent("triage", handoffs=[Agent("billing")]), model=model, **options), model


@pytest.mark.parametrize(
    "text",
    [
        "I have transferred you to the billing department.",
        "Sure. I\u2019ll connect you with a specialist.",
        "Let me hand you over to billing.",
        "Transferring you now.",
        "The conversation has been transferred to billing.",
        "transfer_to_billing",
    ],
)
async def test_a_transfer_that_is_only_announced_is_asked_for(text):
    team, model = desk(text, transfer("billing"), "Refunded.")
    result = await team.run("Refund me.")
    assert (result.agent, result.output) == ("billing", "Refunded.")
    assert "transfer_to_billing" in model.shown("triage").messages[-1].content


@pytest.mark.parametrize(
    "text",
    [
        "I have transferred $50 to your savings.",
        "I transferred your balance to the new card.",
        "Shall I transfer you to billing?",
        "I can transfer you to billing.",
        "If you give me the number, I will transfer you to billing.",
    ],
)
async def test_an_offer_or_another_kind_of_transfer_is_an_answer(text):
    team, _ = desk(text)
    assert (await team.run("Hello.")).output == text


async def test_an_announcement_is_sent_back_once_and_never_fails_a_run():
    text = "I have transferred you to billing."
    team, _ = desk(text, text)
    result = await team.run("Refund me.")
    assert (result.output, len(of_type(result.events, "repaired"))) == (text, 1)
    team, _ = desk(text, limits=Limits(repairs=0))
    assert (await team.run("Refund me.")).output == text


async def test_an_announcement_stands_if_a_forced_edge_makes_it_true():
    first = Agent("first", handoffs=[Agent("other")], then=Agent("second"))
    model = ScriptedModel(["I am handing you over to second.", "Done."])
    assert (await Team(first, model=model).run("Go.")).output == "Done."


async def test_a_model_is_told_when_the_same_call_keeps_giving_the_same_result():
    same, other = call("find", order="A"), call("find", order="B")
    model = ScriptedModel([same, other, same, same, "Shipped.", same, "Shipped."])
    team = Team(Agent("a", tools=[find]), model=model)
    await team.run("Where is it?", thread="t")
    await team.run("And now?", thread="t")
    results = results_shown(model, "a")
    assert ["3 times" in result for result in results] == [False, False, False, True, False]
    assert results[3].endswith("Shipped.")


async def test_a_poll_whose_result_changes_gets_no_remark():
    results = ["Queued.", "Queued.", "Running.", "Running.", "Done."]
    left = iter(results)

    def poll() -> str:
        return next(left)

    model = ScriptedModel([*[call("poll")] * 5, "Done."])
    await Team(Agent("a", tools=[poll]), model=model).run("Wait for it.")
    assert results_shown(model, "a") == results


async def test_a_typed_answer_that_keeps_coming_as_text_is_asked_for_without_tools():
    model = ScriptedModel([call("find", order="A"), "It is Z1.", "It is Z1!", '{"code": "Z1"}'])
    result = await Team(Agent("a", tools=[find], output=Status), model=model).run("Which code?")
    assert result.output == Status(code="Z1")
    second_try, last_try = model.shown("a", -2), model.shown("a")
    assert [tool.name for tool in second_try.brief.tools] == ["find", "final_answer"]
    assert (last_try.brief.tools, list(last_try.brief.output["properties"])) == ((), ["code"])
    assert "only the JSON" in last_try.messages[-1].content
