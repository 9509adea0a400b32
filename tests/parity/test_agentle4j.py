"""What Agentle4j's Handoff does: a named, described edge, and a message that tells the target of it."""

import pytest
from helpers import seen

from tasuki import Agent, Handoff, Team
from tasuki.testing import ScriptedModel, StrictProvider, call, transfer

vet = Agent("vet", "Advise on sick animals.")


async def play(edge):
    with ScriptedModel({"groomer": [call(edge.name)], "vet": ["Rest the paw."]}) as model:
        team = Team(Agent("groomer", "Book baths and trims.", handoffs=[edge]), model=model)
        return model, await team.run("My dog limps.")


def notes(model, agent):
    return [message.content for message in model.shown(agent).messages if message.role == "system"]


async def test_calling_the_tool_runs_the_target_whose_answer_is_final():
    model, result = await play(Handoff(vet))
    assert (result.path, result.agent, result.output) == (["groomer", "vet"], "vet", "Rest the paw.")
    assert "My dog limps." in seen(model, "vet")


async def test_an_agent_that_does_not_call_it_keeps_control():
    result = await Team(Agent("groomer", handoffs=[vet]), model=ScriptedModel(["At ten."])).run("A bath?")
    assert (result.path, result.output) == (["groomer"], "At ten.")


def test_the_defaults_come_from_the_target():
    edge = Handoff(vet)
    assert (edge.name, edge.description) == ("transfer_to_vet", "Advise on sick animals.")
    assert edge.to is vet


def test_a_name_of_several_words_gives_a_legal_tool_name():
    assert Handoff(Agent("Night Vet")).name == "transfer_to_night_vet"


@pytest.mark.parametrize(
    ("options", "name", "description"),
    [
        ({"name": "get_vet"}, "get_vet", "Advise on sick animals."),
        ({"description": "It is hurt."}, "transfer_to_vet", "It is hurt."),
    ],
)
async def test_the_name_and_description_can_be_set_and_read_back(options, name, description):
    edge = Handoff(vet, **options)
    model, result = await play(edge)
    assert (edge.name, edge.description) == (edge.tool.name, edge.tool.description) == (name, description)
    assert model.shown("groomer").brief.tools == (edge.tool,)
    assert result.agent == "vet"


async def test_the_default_note_names_who_handed_over():
    edge = Handoff(vet)
    model, _ = await play(edge)
    assert "groomer" in edge.note_from("groomer")
    assert notes(model, "vet") == [edge.note_from("groomer")]
    assert notes(model, "groomer") == []


async def test_a_custom_note_replaces_it_and_leaves_the_instructions_alone():
    edge = Handoff(vet, note="Ask which leg.")
    model, _ = await play(edge)
    assert notes(model, "vet") == [edge.note_from("groomer")] == ["Ask which leg."]
    assert model.shown("vet").instructions == "Advise on sick animals."


@pytest.mark.parametrize("off", [False, ""])
async def test_the_note_can_be_turned_off(off):
    edge = Handoff(vet, note=off)
    model, _ = await play(edge)
    assert edge.note_from("groomer") is None
    assert notes(model, "vet") == []


async def test_the_note_is_sent_with_developer_priority():
    groomer = Agent("groomer", handoffs=[Handoff(vet, note="Ask which leg.")])
    with StrictProvider([transfer("vet"), "Which leg?"]) as provider:
        async with Team(groomer, model=provider.model("openai")) as team:
            await team.run("My dog limps.")
    [note] = [item for item in provider.requests[-1].body["input"] if "Ask which leg." in str(item)]
    assert note["role"] == "developer"


async def test_one_handoff_serves_many_agents():
    edge = Handoff(vet)
    for source in ("groomer", "trainer"):
        model = ScriptedModel([transfer("vet"), "Rest."])
        await Team(Agent(source, handoffs=[edge]), model=model).run("My dog limps.")
        assert notes(model, "vet") == [edge.note_from(source)]
