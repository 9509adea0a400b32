"""What kenpachi's handoffs do: a specialist runs as a tool, and control comes back with its answer."""

import pytest
from helpers import of_type, results_shown, seen

from tasuki import Agent, Team
from tasuki.testing import ScriptedModel, StrictProvider, call


def reset_meter(flat: int) -> dict:
    """Reset a flat's meter."""
    return {"flat": flat, "reset": True}


rent = Agent("rent", "Explain the rent.")
repairs = Agent("repairs", "Mend things.", tools=[reset_meter])
SCRIPT = {
    "porter": [call("repairs", task="No power in 7."), "Your power is back."],
    "repairs": [call("reset_meter", flat=7), "I reset it."],
}
TALK = [{"role": ("user", "assistant")[n % 2], "content": f"line {n}."} for n in range(9)]


async def play(*tools, script=SCRIPT, input="My lights are out.", **options):
    with ScriptedModel(script) as model:
        return model, await Team(Agent("porter", tools=tools), model=model).run(input, **options)


async def test_the_specialist_runs_to_its_end_and_the_parent_answers():
    model, result = await play(rent.as_tool(), repairs.as_tool())
    assert results_shown(model, "repairs") == ['{"flat":7,"reset":true}']
    assert (result.path, result.output) == (["porter"], "Your power is back.")


async def test_the_parent_gets_plain_text_and_none_of_the_inner_steps():
    model, result = await play(repairs.as_tool())
    assert results_shown(model, "porter") == ["I reset it."]
    assert [m.content for m in result.messages] == [
        "My lights are out.",
        "",
        "I reset it.",
        "Your power is back.",
    ]
    assert model.shown("porter", 0).brief == model.shown("porter", 1).brief


async def test_the_parent_sees_only_names_and_descriptions():
    script = {"porter": [call("handoff_rent", task="When?"), "Friday."], "rent": ["On Friday."]}
    tools = rent.as_tool("handoff_rent", "Money."), repairs.as_tool("handoff_repairs", "Faults.")
    model, _ = await play(*tools, script=script)
    offered = model.shown("porter").brief.tools
    assert [(t.name, t.description) for t in offered] == [
        ("handoff_rent", "Money."),
        ("handoff_repairs", "Faults."),
    ]
    assert [t.parameters["required"] for t in offered] == [["task"], ["task"]]


async def test_a_specialist_has_its_own_instructions_and_tools():
    model, _ = await play(rent.as_tool(), repairs.as_tool())
    assert (model.shown("repairs").instructions, model.shown("repairs").tools) == (
        "Mend things.",
        ["reset_meter"],
    )


async def test_the_parent_need_not_delegate():
    _, result = await play(repairs.as_tool(), script=["Good morning."])
    assert list(result.usage.by_agent) == ["porter"]


async def test_each_call_starts_afresh():
    script = {
        "porter": [call("rent", task="First."), call("rent", task="Second."), "Done."],
        "rent": ["A.", "B."],
    }
    model, _ = await play(rent.as_tool(), script=script)
    assert [message.content for message in model.shown("rent").messages] == ["Second."]


@pytest.mark.parametrize(("context", "lines"), [("full", range(9)), ("summary", range(3, 9)), ("none", [])])
async def test_the_context_mode_sets_how_much_history_it_sees(context, lines):
    model, result = await play(repairs.as_tool(context=context), input=TALK)
    shown = seen(model, "repairs", 0)
    assert [n for n in range(9) if f"line {n}." in shown] == list(lines)
    assert "No power in 7." in shown
    assert result.usage.requests == 4  # a summary costs no model call


async def test_full_context_reaches_earlier_runs_of_the_thread():
    model = ScriptedModel({"porter": ["Noted.", *SCRIPT["porter"]], "repairs": SCRIPT["repairs"]})
    team = Team(Agent("porter", tools=[repairs.as_tool(context="full")]), model=model)
    await team.run("I live in flat 7.", thread="t")
    await team.run("My lights are out.", thread="t")
    assert "I live in flat 7." in seen(model, "repairs", 0)


async def test_the_tools_listener_hears_only_the_specialist():
    heard = []
    await play(repairs.as_tool(on_event=heard.append))
    assert [event.tool for event in of_type(heard, "tool_started")] == ["reset_meter"]
    assert {event.agent for event in heard} == {"repairs"}


async def test_the_runs_listener_hears_a_delegation_as_a_call_and_a_result():
    heard = []
    await play(repairs.as_tool(), on_event=heard.append)
    own = [event for event in heard if event.frame == 0]
    assert [(e.tool, e.arguments) for e in of_type(own, "tool_started")] == [
        ("repairs", {"task": "No power in 7."})
    ]
    assert [(e.tool, e.content) for e in of_type(own, "tool_finished")] == [("repairs", "I reset it.")]


async def test_max_turns_stops_the_specialist_and_not_the_parent():
    script = SCRIPT | {"repairs": [call("reset_meter", flat=flat) for flat in (7, 8)]}
    model, result = await play(repairs.as_tool(max_turns=2), script=script)
    assert model.shown("porter").messages[-1].error
    assert (result.status, result.usage.by_agent["repairs"].requests) == ("done", 2)


async def test_each_specialist_may_use_another_provider():
    with StrictProvider(SCRIPT) as provider:
        specialist = repairs.replace(model=provider.model("openai")).as_tool(context="full")
        async with Team(Agent("porter", tools=[specialist]), model=provider.model("anthropic")) as team:
            await team.run("My lights are out.")
    hosts = {(request.agent, request.host) for request in provider.requests}
    assert hosts == {("porter", "api.anthropic.com"), ("repairs", "api.openai.com")}


async def test_departure_no_history_is_shared_unless_asked():
    model, _ = await play(repairs.as_tool(), input=TALK)
    assert [message.content for message in model.shown("repairs", 0).messages] == ["No power in 7."]


async def test_departure_the_runs_listener_hears_the_specialist_too():
    heard = []
    await play(repairs.as_tool(), on_event=heard.append)
    [inner] = [event for event in of_type(heard, "tool_started") if event.tool == "reset_meter"]
    [opened] = of_type(heard, "frame_opened")
    assert (inner.agent, inner.frame) == ("repairs", opened.seq)
