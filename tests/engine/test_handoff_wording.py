"""What the live benchmark chose: the note's place, no filler words, and how a way back is described."""

import pytest

from tasuki import Agent, Approve, Handoff, Model, Team, Tool
from tasuki.testing import ScriptedModel, call, transfer

NOTE = "You are billing, taking over from triage."


def notes(model, agent):
    return [message.content for message in model.shown(agent).messages if message.role == "system"]


async def hub_after_a_change_of_subject(back=(), others=None):
    billing = Agent("billing", description="Invoices.", handoffs=back)
    others = others or [Agent("orders", description="Parcels.")]
    triage = Agent("triage", description="The front desk.", handoffs=[billing, *others])
    model = ScriptedModel([transfer("billing"), "Paid.", transfer("triage"), "Hello."])
    team = Team(triage, model=model)
    await team.run("Is it paid?", thread="t")
    await team.run("Where is my parcel?", thread="t")
    return model


def way_back(model):
    return model.shown("billing").brief.tools[0].description


@pytest.mark.parametrize("back", [(), ["triage"]], ids=["offered", "declared"])
async def test_a_way_back_says_where_the_entry_can_lead(back):
    assert way_back(await hub_after_a_change_of_subject(back)) == "The front desk. Also for: Parcels."


@pytest.mark.parametrize(
    ("back", "others", "expected"),
    [
        ([Handoff("triage", "Give up.")], None, "Give up."),
        (["triage", "orders"], None, "The front desk."),
        ((), [Handoff(Agent("vip", description="Secret."), when=lambda ctx: False)], "The front desk."),
        (
            (),
            [Agent(f"a{n}", description="Words. " * 20) for n in range(20)],
            "The front desk. Also for any request that your other tools do not cover.",
        ),
    ],
    ids=["own words", "within reach", "conditional", "too many"],
)
async def test_a_way_back_says_no_more_than_helps(back, others, expected):
    assert way_back(await hub_after_a_change_of_subject(back, others)) == expected


async def test_a_note_is_repeated_only_after_another_agent_has_spoken():
    triage = Agent("triage", handoffs=[Agent("billing")])
    script = [*[transfer("billing"), "Paid."] * 3, "Hello.", transfer("billing"), "Paid."]
    model = ScriptedModel(script)
    team = Team(triage, model=model, sticky=False)
    for _ in range(3):
        await team.run("Is it paid?", thread="t")
    before = list(model.shown("billing").messages)
    assert notes(model, "billing") == [NOTE]
    await team.run("Hi.", thread="t")
    await team.run("Is it paid?", thread="t")
    assert notes(model, "billing") == [NOTE, NOTE]
    assert model.shown("billing").messages[: len(before)] == before


QUOTE = '<quoted from="billing" kind="reply">\nPaid.\n</quoted>'
MARKED = "<developer_note>\nYou are triage, taking over from billing.\n</developer_note>"
REQUEST = "Where is my parcel?"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("llamacpp:any", ["", QUOTE, "", MARKED, "", REQUEST]),
        ("mistral:mistral-small", ["…", f"{QUOTE}\n\n{MARKED}\n\n{REQUEST}"]),
    ],
)
async def test_where_roles_alternate_the_request_comes_last_and_no_words_are_made_up(name, expected):
    model = await hub_after_a_change_of_subject()
    turns = Model(name, api_key="none").preview(model.shown("triage"))["messages"]
    assert [turn["role"] for turn in turns[:3]] == ["user", "assistant", "tool"]
    assert [turn["role"] for turn in turns[3:]] == ["assistant", "user"] * (len(expected) // 2)
    assert [turn["content"] for turn in turns[3:]] == expected


async def test_after_a_forced_edge_the_earlier_work_is_one_turn_and_comes_last():
    def find(item: str) -> str:
        return "Aisle 4."

    model = ScriptedModel([call("find", item="lamp"), "It is in aisle 4.", "On its way."])
    await Team(Agent("stock", tools=[find], then=Agent("writer")), model=model).run("Send a lamp.")
    turns = Model("llamacpp:any", api_key="none").preview(model.shown("writer"))["messages"]
    request, note, work = [turn["content"] for turn in turns if turn["role"] == "user"]
    assert request == "Send a lamp."
    assert note.startswith("<developer_note>")
    assert work.count('<quoted from="stock"') == 3


async def test_a_jobs_outcome_and_its_note_are_one_turn():
    export = Tool(lambda: "41 invoices.", name="export", background=True, approval=True)
    model = ScriptedModel([call("export"), "It waits.", "It is ready."])
    async with Team(Agent("desk", tools=[export]), model=model) as team:
        result = await team.run("Export May.", thread="t")
        await team.resume("t", {result.pending[0].id: Approve()})
        await team.threads.wait("t")
    last = Model("llamacpp:any", api_key="none").preview(model.shown("desk"))["messages"][-1]["content"]
    assert "41 invoices.\n</quoted>\n<developer_note>" in last
