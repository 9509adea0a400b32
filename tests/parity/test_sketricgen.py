"""What SketricGen's orchestration does: routed and forced handoffs, agents as tools, and typed data.

Its starter patterns are team files, which run with the examples.
"""

import pytest
from helpers import of_type, results_shown, seen
from pydantic import BaseModel

from tasuki import Agent, Handoff, LimitExceeded, Limits, Team, TeamError, pipeline
from tasuki.testing import ScriptedModel, call, transfer


class Claim(BaseModel):
    policy: int
    cause: str


def cover(policy: int) -> str:
    return f"Policy {policy} covers floods."


async def play(script, *agents, **options):
    with ScriptedModel(script) as model:
        return model, await Team(*agents, model=model, **options).run("My cellar flooded.")


@pytest.mark.parametrize(
    ("steps", "path"),
    [
        ([], ["intake"]),
        ([call("cover", policy=1)], ["intake"]),
        ([transfer("home")], ["intake", "home"]),
        ([call("cover", policy=1), transfer("motor")], ["intake", "motor"]),
    ],
)
async def test_the_entry_answers_calls_a_tool_or_picks_a_target(steps, path):
    intake = Agent("intake", tools=[cover], handoffs=[Agent("home"), Agent("motor")])
    _, result = await play([*steps, "Covered."], intake)
    assert (result.path, result.agent, result.output) == (path, path[-1], "Covered.")


async def test_a_target_may_hand_on_and_the_context_follows():
    intake = Agent("intake", tools=[cover], handoffs=[Agent("home", handoffs=[Agent("payout")])])
    model, result = await play(
        [call("cover", policy=1), transfer("home"), transfer("payout"), "Paid."], intake
    )
    assert result.path == ["intake", "home", "payout"]
    assert "My cellar flooded." in seen(model, "payout")
    assert "Policy 1 covers floods." in seen(model, "payout")


async def test_control_comes_back_only_by_a_handoff_back():
    model, result = await play([transfer("home"), "Paid."], Agent("intake", handoffs=[Agent("home")]))
    assert (result.agent, model.shown("home").tools) == ("home", [])

    intake = Agent("intake", handoffs=[Agent("home", handoffs=["intake"])])
    _, result = await play([transfer("home"), transfer("intake"), "Paid."], intake)
    assert result.path == ["intake", "home", "intake"]


@pytest.mark.parametrize(("sticky", "second"), [(False, "intake"), (True, "home")])
async def test_the_entry_can_take_every_new_message(sticky, second):
    model = ScriptedModel([transfer("home"), "Paid.", "Welcome."])
    team = Team(Agent("intake", handoffs=[Agent("home")]), model=model, sticky=sticky)
    await team.run("My cellar flooded.", thread="t")
    assert (await team.run("Thanks.", thread="t")).path == [second]


async def test_a_parent_waits_for_an_agent_used_as_a_tool_and_goes_on():
    intake = Agent("intake", tools=[Agent("extractor", output=Claim).as_tool()])
    model, result = await play(
        [call("extractor", task="Read it."), Claim(policy=1, cause="rain"), "Filed."], intake
    )
    assert Claim.model_validate_json(*results_shown(model, "intake")) == Claim(policy=1, cause="rain")
    assert (result.path, result.output) == (["intake"], "Filed.")


def test_the_entry_cannot_be_a_tool():
    intake = Agent("intake", handoffs=["home"])
    with pytest.raises(TeamError, match=r"entry.*'intake'|'intake'.*entry"):
        Team(intake, Agent("home", tools=[intake.as_tool()]))


async def test_a_forced_handoff_follows_the_whole_of_its_sources_work():
    assess = Agent("assess", tools=[cover], then=Agent("audit"))
    model, result = await play(
        [call("cover", policy=1), "Pay 900. Nobody else need see this.", "Audited."], assess
    )
    assert (result.path, result.output) == (["assess", "audit"], "Audited.")
    for earlier in ("My cellar flooded.", "Policy 1 covers floods.", "Pay 900."):
        assert earlier in seen(model, "audit")


async def test_it_runs_even_if_the_model_hands_off_elsewhere():
    assess = Agent("assess", handoffs=[Agent("surveyor")], then=Agent("audit"))
    _, result = await play([transfer("surveyor"), "Damp.", "Audited."], assess)
    assert result.path == ["assess", "surveyor", "audit"]


async def test_a_forced_edge_is_not_offered_as_a_tool_as_well():
    audit = Agent("audit")
    model, result = await play(["Pay.", "Audited."], Agent("assess", handoffs=[audit], then=audit))
    assert (model.shown("assess").tools, result.path) == ([], ["assess", "audit"])


async def test_each_output_becomes_the_next_input():
    audit = Agent("audit", lambda ctx: f"Audit policy {ctx.input.policy}.", input=Claim)
    model, _ = await play(
        [Claim(policy=7, cause="rain"), "Audited."], Agent("assess", output=Claim, then=audit)
    )
    assert model.shown("audit").instructions == "Audit policy 7."
    assert "rain" in seen(model, "audit")


async def test_a_text_output_reaches_a_step_that_sees_no_history():
    model, _ = await play(
        ["Pay 900.", "Audited."], Agent("assess", then=Handoff(Agent("audit"), context="none"))
    )
    assert "Pay 900." in seen(model, "audit")
    assert "cellar" not in seen(model, "audit")


async def test_one_trace_holds_every_kind_of_step():
    home = Agent("home", tools=[Agent("valuer").as_tool()], then=Agent("audit"))
    model = ScriptedModel(
        [transfer("home"), call("valuer", task="Value it."), "900.", "Pay 900.", "Audited."]
    )
    team = Team(Agent("intake", handoffs=[home]), model=model)
    result = await team.run("My cellar flooded.", thread="t")
    trace = await team.threads.events("t")
    assert trace == result.events
    assert [(e.agent, e.to, e.trigger) for e in of_type(trace, "handoff")] == [
        ("intake", "home", "model"),
        ("home", "audit", "forced"),
    ]
    assert [e.agent for e in of_type(trace, "model_replied")] == ["intake", "home", "valuer", "home", "audit"]
    assert (
        "Pay 900."
        in (await team.threads.request("t", of_type(trace, "model_replied")[-1].seq)).messages[-2].content
    )


async def test_ten_hops_is_the_default_limit():
    model = ScriptedModel([["Yours.", transfer("motor")], ["No, yours.", transfer("home")]], repeat=True)
    team = Team(Agent("home", handoffs=["motor"]), Agent("motor", handoffs=["home"]), model=model)
    with pytest.raises(LimitExceeded) as stopped:
        await team.run("My car is in the cellar.")
    assert (stopped.value.limit, len(of_type(stopped.value.result.events, "handoff"))) == ("hops", 10)


async def test_visits_to_each_agent_are_counted_to_stop_a_runaway_chain():
    model = ScriptedModel({"assess": ["Pay."], "audit": [["Again.", transfer("assess")]]}, repeat=True)
    assess = Agent("assess", then=Agent("audit", handoffs=["assess"]))
    with pytest.raises(LimitExceeded, match="assess") as stopped:
        await Team(assess, model=model, limits=Limits(visits=3)).run("My cellar flooded.")
    assert (stopped.value.limit, stopped.value.result.path) == ("visits", ["assess", "audit"] * 3)


@pytest.mark.parametrize("shape", [Claim, Claim.model_json_schema()], ids=["type", "schema"])
async def test_a_childs_input_tells_the_parent_what_to_supply_and_is_checked(shape):
    script = [
        transfer("home", policy="mine", cause="rain"),
        transfer("home", policy=7, cause="rain"),
        "Paid.",
    ]
    model, result = await play(script, Agent("intake", handoffs=[Agent("home", input=shape)]))
    assert model.shown("intake").brief.tools[0].parameters["required"] == ["policy", "cause"]
    assert "policy" in results_shown(model, "intake")[0]
    assert [event.input for event in of_type(result.events, "handoff")] == [{"policy": 7, "cause": "rain"}]
    assert "rain" in seen(model, "home")


async def test_the_last_agents_output_is_checked_and_typed():
    script = [transfer("home"), {"policy": "mine"}, {"policy": 7, "cause": "rain"}]
    _, result = await play(script, Agent("intake", handoffs=[Agent("home", output=Claim)]))
    assert result.output == Claim(policy=7, cause="rain")


def test_types_that_do_not_match_across_a_forced_edge_fail_at_once():
    class Payment(BaseModel):
        amount: int

    with pytest.raises(TeamError, match="audit"):
        Team(Agent("assess", output=Claim, then=Agent("audit", input=Payment)))


def test_edges_carry_labels():
    home = Agent(
        "home",
        tools=[Agent("valuer").as_tool(label="price it")],
        then=Handoff(Agent("audit"), label="always"),
    )
    team = Team(Agent("intake", handoffs=[Handoff(home, label="buildings")]))
    labels = {edge.kind: edge.label for edge in team.edges}
    assert labels == {"handoff": "buildings", "tool": "price it", "forced": "always"}
    assert all(label in team.mermaid() for label in labels.values())


async def test_departure_forced_edges_are_not_hops():
    names = [f"step {n}" for n in range(15)]
    chain = [Agent(name, then=after) for name, after in zip(names, [*names[1:], None], strict=True)]
    for team in (Team(*chain), pipeline(*map(Agent, names))):
        result = await team.override(model=ScriptedModel(names)).run("Go.")
        assert (result.path, result.output) == (names, "step 14")
