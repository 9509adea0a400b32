"""What Vel's composition does: agents as tools, handoffs that a handler decides, and shared context."""

import asyncio

import pytest
from helpers import results_shown, seen

from tasuki import (
    END,
    Agent,
    CallbackError,
    Command,
    Context,
    Handoff,
    ModelError,
    TasukiError,
    Team,
    ToolError,
    Usage,
    pipeline,
)
from tasuki.testing import Reply, ScriptedModel, call


def sow(crop: str) -> str:
    return f"Sow {crop} in April."


def diagnose(symptom: str) -> dict:
    return {"cause": {"holes": "pests", "yellow": "soil"}.get(symptom, "unknown")}


grower = Agent("crop-grower", "Grow vegetables.", tools=[sow])
pests, soil = Agent("pests"), Agent("soil")


async def play(script, *agents, input="My beans look ill.", **options):
    with ScriptedModel(script) as model:
        return model, await Team(*agents, model=model, **options).run(input)


def test_a_tools_name_and_description_have_defaults():
    plain, named = Agent("crop-grower").as_tool(), grower.as_tool(name="grow", description="Crops.")
    assert (plain.name, plain.description) == ("crop-grower", "Run the crop-grower agent.")
    assert (named.name, named.description) == ("grow", "Crops.")


async def test_the_prompt_can_be_overridden_for_one_tool():
    head = Agent("head", tools=[grower.as_tool("terse", instructions="One word."), grower.as_tool("usual")])
    model, _ = await play(
        [call("terse", task="When?"), "April.", call("usual", task="When?"), "In April.", "Ok."], head
    )
    assert [model.shown("crop-grower", n).instructions for n in (0, 1)] == ["One word.", "Grow vegetables."]


async def test_tools_and_delegates_can_be_named_by_strings():
    registered = [sow, diagnose, Agent("grower", tools=["sow"]).as_tool("grow")]
    script = [call("grow", task="Beans?"), call("sow", crop="beans"), "April.", "In April."]
    model, result = await play(script, Agent("head", tools=["grow", "diagnose"]), tools=registered)
    assert model.shown("head").tools == ["grow", "diagnose"]
    assert (results_shown(model, "grower"), result.output) == (["Sow beans in April."], "In April.")


async def test_a_hub_calls_its_spokes_in_turn_each_on_its_own_model():
    spokes = [Agent(name, model=ScriptedModel([f"{name} done"])) for name in ("dig", "plant", "water")]
    script = [*(call(spoke.name, task="Bed 1.") for spoke in spokes), "All done."]
    model, result = await play(script, Agent("head", tools=[spoke.as_tool() for spoke in spokes]))
    assert results_shown(model, "head") == ["dig done", "plant done", "water done"]
    assert result.path == ["head"]


async def test_a_delegate_may_share_its_name_with_one_of_its_own_tools():
    script = [call("sow", task="Beans."), call("sow", crop="beans"), "April.", "In April."]
    model, _ = await play(script, Agent("head", tools=[grower.as_tool("sow")]))
    assert results_shown(model, "crop-grower") == ["Sow beans in April."]


def by_cause(done):
    if done.tool == "diagnose" and (expert := {"pests": pests, "soil": soil}.get(done.output["cause"])):
        return Command(goto=expert)
    return None


@pytest.mark.parametrize(
    ("step", "path"),
    [
        (call("diagnose", symptom="holes"), ["clinic", "pests"]),
        (call("diagnose", symptom="yellow"), ["clinic", "soil"]),
        (call("diagnose", symptom="droopy"), ["clinic"]),
        (call("sow", crop="beans"), ["clinic"]),
    ],
)
async def test_a_handler_hands_off_or_goes_on_by_a_tools_name_and_output(step, path):
    clinic = Agent("clinic", tools=[diagnose, sow], after_tool=by_cause)
    model, result = await play([step, "Try this."], clinic, pests, soil)
    assert (result.path, result.output) == (path, "Try this.")
    assert model.shown("clinic").tools == ["diagnose", "sow"]


async def test_a_handlers_target_that_is_not_in_the_team_is_reported_with_the_mend():
    clinic = Agent("clinic", tools=[diagnose], after_tool=by_cause)
    with pytest.raises(TasukiError, match=r"pests.*Team\(") as failed:
        await play([call("diagnose", symptom="holes")], clinic)
    assert failed.value.result.status == "failed"


async def test_a_handler_can_stop_with_a_result():
    clinic = Agent("clinic", tools=[sow], after_tool=lambda done: Command(END, result=done.arguments["crop"]))
    _, result = await play([call("sow", crop="beans")], clinic)
    assert result.output == "beans"


async def test_a_handler_can_fail_the_run():
    def refuse(done):
        raise ValueError("out of season")

    with pytest.raises(CallbackError, match="out of season"):
        await play([call("sow", crop="beans")], Agent("clinic", tools=[sow], after_tool=refuse))


async def test_one_handler_drives_a_pipeline():
    stages = {"diagnose": "planner", "sow": "scribe"}

    async def onward(done):
        return Command(goto=stages[done.tool])

    clinic = Agent("clinic", tools=[diagnose], after_tool=onward)
    planner = Agent("planner", tools=[sow], after_tool=onward)
    script = [call("diagnose", symptom="holes"), call("sow", crop="leeks"), "Noted."]
    model, result = await play(script, clinic, planner, Agent("scribe"))
    assert result.path == ["clinic", "planner", "scribe"]
    assert "Sow leeks in April." in seen(model, "scribe")


async def test_a_pipeline_passes_on_a_dict():
    def extract(ctx):
        return diagnose(ctx.input)

    def load(ctx):
        return f"Filed {ctx.input}."

    assert (await pipeline(extract, load).run("holes")).output == "Filed {'cause': 'pests'}."


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, range(8)),
        ({"context": "none"}, [7]),
        ({"context": lambda messages: messages[-5:]}, [5, 6, 7]),  # the call and its result are the other two
        ({"context": lambda messages: [m for m in messages if m.role != "system"]}, range(1, 8)),
    ],
    ids=["all", "fresh", "last five", "no system"],
)
async def test_a_handlers_handoff_sets_what_is_shared(options, kept):
    roles = ["system", *["user", "assistant"] * 3, "user"]
    talk = [{"role": role, "content": f"line {n}."} for n, role in enumerate(roles)]
    clinic = Agent("clinic", tools=[diagnose], after_tool=lambda _: Command(Handoff(pests, **options)))
    model, _ = await play([call("diagnose", symptom="holes"), "Slugs."], clinic, pests, input=talk)
    assert [n for n in range(8) if f"line {n}." in seen(model, "pests")] == list(kept)


async def test_delegation_nests_and_its_cost_adds_up():
    foreman = Agent("foreman", tools=[pests.as_tool("ask_pests"), soil.as_tool("ask_soil")])
    usage = Usage(requests=1, input_tokens=10, output_tokens=2, cost=0.25)
    script = {
        "owner": [call("manage", task="Save the beans."), Reply("Saved.", usage=usage)],
        "foreman": [call("ask_soil", task="Test bed 1."), Reply("Limed.", usage=usage)],
        "soil": [Reply("Too acid.", usage=usage)],
    }
    model, result = await play(script, Agent("owner", tools=[foreman.as_tool("manage")]))
    assert (results_shown(model, "foreman"), results_shown(model, "owner")) == (["Too acid."], ["Limed."])
    assert seen(model, "soil") == "Test bed 1."
    assert (result.usage.total_tokens, result.usage.cost) == (36, 0.75)
    assert {agent: share.total_tokens for agent, share in result.usage.by_agent.items()} == dict.fromkeys(
        script, 12
    )


async def test_a_parent_can_recover_from_a_failed_delegate():
    script = [
        call("pests", task="Look."),
        ModelError("down"),
        call("soil", task="Look."),
        "Too acid.",
        "Add lime.",
    ]
    model, result = await play(script, Agent("head", tools=[pests.as_tool(), soil.as_tool()]))
    assert [m.error for m in model.shown("head").messages if m.role == "tool"] == [True, False]
    assert result.output == "Add lime."


async def test_so_can_code_that_delegates():
    async def second_opinion(ctx: Context) -> str:
        try:
            return await ctx.run(pests, "Look.")
        except ToolError:
            return await ctx.run(soil, "Look.")

    script = [call("second_opinion"), ModelError("down"), "Too acid.", "Add lime."]
    model, _ = await play(script, Agent("head", tools=[second_opinion]), pests, soil)
    assert results_shown(model, "head") == ["Too acid."]


async def test_departure_delegates_in_one_reply_run_at_once():
    both_here = asyncio.Barrier(2)

    async def meet(request):
        await asyncio.wait_for(both_here.wait(), 10)
        return request.agent

    script = [[call("pests", task="Look."), call("soil", task="Look.")], meet, meet, "Done."]
    model, _ = await play(script, Agent("head", tools=[pests.as_tool(), soil.as_tool()]))
    assert results_shown(model, "head") == ["pests", "soil"]
