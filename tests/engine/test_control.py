"""Who has control: commands, forced edges, limits, and the next message."""

import asyncio

import pytest
from helpers import assert_every_call_has_one_result, of_type, results_shown, seen
from pydantic import BaseModel

from tasuki import (
    END,
    Agent,
    Approve,
    CallbackError,
    Command,
    Context,
    Handoff,
    Human,
    LimitExceeded,
    Limits,
    Model,
    Team,
    TeamError,
    Tool,
    Usage,
    pipeline,
    supervisor,
    swarm,
)
from tasuki.testing import Reply, ScriptedModel, call, transfer


class Draft(BaseModel):
    title: str


def jump(to: str) -> Command:
    return Command(goto=to)


def stop(text: str) -> Command:
    return Command(goto=END, result=text)


def look() -> str:
    return "seen"


async def run(entry, script, *others, **options):
    with ScriptedModel(script) as model:
        return await Team(entry, *others, model=model, **options).run("go"), model


async def test_a_command_outranks_the_models_transfer():
    a = Agent("a", tools=[jump], handoffs=[Agent("b")])
    result, model = await run(a, [[transfer("b"), call("jump", to="c")], "ok"], Agent("c"))
    assert result.path == ["a", "c"]
    assert "b; that transfer was not taken" in seen(model, "c")
    assert_every_call_has_one_result(result.events)


async def test_of_two_commands_the_first_in_call_order_wins():
    async def slow():
        await asyncio.sleep(0.01)
        return Command(goto="b")

    a = Agent("a", tools=[slow, jump])
    result, _ = await run(a, [[call("slow"), call("jump", to="c")], "ok"], Agent("b"), Agent("c"))
    assert result.path == ["a", "b"]


async def test_a_command_to_a_bare_name_keeps_the_declared_edges_restriction():
    a = Agent("a", tools=[jump, look], handoffs=[Handoff(Agent("b"), context="none")])
    _, model = await run(a, [call("look"), call("jump", to="b"), "ok"])
    assert "seen" not in seen(model, "b")


async def test_a_commands_own_handoff_filters_the_whole_reply():
    async def late():
        await asyncio.sleep(0.01)
        return "late result"

    def pass_on():
        return Command(goto=Handoff("b", context=lambda m: m[-1:], note="Be brief."))

    a = Agent("a", tools=[pass_on, late])
    _, model = await run(a, [[call("pass_on"), call("late")], "ok"], Agent("b"))
    assert "late result" in seen(model, "b")
    assert model.shown("b").messages[-1].content == "Be brief."


async def test_a_command_to_a_stranger_fails_but_its_tool_is_on_record():
    team = Team(Agent("a", tools=[jump]), Agent("billing"), model=ScriptedModel([call("jump", to="biling")]))
    with pytest.raises(TeamError, match="Did you mean 'billing'") as raised:
        await team.run("go")
    assert_every_call_has_one_result(raised.value.result.events)


async def test_a_forced_edge_carries_the_typed_output_and_is_not_a_tool():
    editor = Agent("editor", lambda ctx: f"Edit {ctx.input.title}.", input=Draft)
    writer = Agent("writer", output=Draft, then=editor, handoffs=[editor])
    result, model = await run(writer, [Draft(title="Tides"), "Edited."])
    assert model.shown("writer").tools == []
    assert model.shown("editor").instructions == "Edit Tides."
    assert (result.output, result.path) == ("Edited.", ["writer", "editor"])


async def test_debts_are_paid_newest_first_with_the_chains_last_output():
    b = Agent("b", handoffs=[Agent("c")], then=Agent("b_review", lambda ctx: ctx.input))
    a = Agent("a", handoffs=[b], then=Agent("a_review", lambda ctx: ctx.input))
    result, model = await run(a, [transfer("b"), transfer("c"), "from c", "from b_review", "end"])
    assert result.path == ["a", "b", "c", "b_review", "a_review"]
    assert [r.instructions for r in model.requests[-2:]] == ["from c", "from b_review"]


async def test_a_debt_is_settled_when_its_target_is_reached_by_any_route():
    review = Agent("review")
    a = Agent("a", handoffs=[Agent("b", handoffs=[review])], then=review)
    result, _ = await run(a, [transfer("b"), transfer("review"), "ok"])
    assert result.path == ["a", "b", "review"]


async def test_end_drops_only_its_own_frames_debts():
    child = Agent("child", handoffs=[Agent("quitter", tools=[stop])], then=Agent("never"))
    lead = Agent("lead", tools=[child.as_tool()], then=Agent("review"))
    script = [call("child", task="x"), transfer("quitter"), call("stop", text="enough"), "draft", "final"]
    result, model = await run(lead, script)
    assert results_shown(model, "lead") == ["enough"]
    assert [e.targets for e in of_type(result.events, "debts_dropped")] == [("never",)]
    assert result.path == ["lead", "review"]


@pytest.mark.parametrize(
    ("verdict", "script", "output", "path"),
    [
        (None, ["went on"], "went on", ["a"]),
        (Command(goto="b"), ["from b"], "from b", ["a", "b"]),
        (Command(goto=END, result="stopped"), [], "stopped", ["a"]),
        (Command(goto=END), [], "seen", ["a"]),
    ],
)
async def test_after_tool_steers(verdict, script, output, path):
    told = []
    a = Agent("a", tools=[look], after_tool=lambda event: told.append(event) or verdict)
    result, _ = await run(a, [call("look"), *script], Agent("b"))
    assert (result.output, result.path) == (output, path)
    assert [(event.tool, event.arguments, event.output) for event in told] == [("look", {}, "seen")]


async def test_a_hook_that_fails_stops_the_run_and_its_tool_is_not_repeated():
    ran, verdicts = [], [ValueError("secret detail"), Command(result="redacted")]

    def hook(ctx, event):
        if isinstance(verdict := verdicts.pop(0), Exception):
            raise verdict
        return verdict

    def fetch():
        ran.append(1)
        return "card 4111"

    with ScriptedModel([call("fetch"), "ok"]) as model:
        team = Team(Agent("a", tools=[fetch], after_tool=hook), model=model)
        with pytest.raises(CallbackError, match="after_tool hook of 'a' raised ValueError: secret detail"):
            await team.run("go", thread="t")
        [restart] = (await team.resume("t")).pending
        assert (restart.kind, len(verdicts)) == ("unknown", 1)
        await team.resume("t", {restart.id: Approve()})
    assert (ran, results_shown(model, "a")) == ([1], ["redacted"])
    assert "secret detail" not in await team.threads.export("t")


async def test_hops_are_limited_with_the_path_shown_and_resume_can_raise_the_limit():
    script = [["Over to you.", transfer(name)] for name in "bababababab"]
    with ScriptedModel([*script, "At last."]) as model:
        team = swarm(Agent("a"), Agent("b"), model=model)
        with pytest.raises(LimitExceeded, match="10 hops, on the path a -> b -> a") as raised:
            await team.run("go", thread="t")
        assert len(raised.value.result.path) == 11
        assert_every_call_has_one_result(raised.value.result.events)
        with pytest.raises(LimitExceeded):
            await team.resume("t")
        assert (await team.resume("t", limits=Limits(hops=11))).output == "At last."


async def test_limits_given_to_a_run_leave_the_teams_others_in_force():
    model = ScriptedModel([call("look")], repeat=True)
    team = Team(Agent("a", tools=[look]), model=model, limits=Limits(model_calls=3))
    with pytest.raises(LimitExceeded, match="3 model calls"):
        await team.run("go", limits=Limits(hops=99))
    assert len(model.requests) == 3


async def test_a_transfer_with_no_progress_is_refused_and_counts_as_a_hop():
    a = Agent("a", handoffs=[Agent("b", handoffs=["a"])], must_route=True)
    result, model = await run(a, [transfer("b"), transfer("a"), transfer("b"), "I will answer."])
    assert result.output == "I will answer."
    assert "Answer the user yourself" in results_shown(model, "a")[-1]

    stubborn = ScriptedModel({"a": [transfer("b")], "b": [transfer("a")]}, repeat=True)
    with pytest.raises(LimitExceeded, match="hops"):
        await Team(a, model=stubborn).run("go")


async def test_a_long_pipeline_trips_no_limit():
    team = pipeline(*(Agent(f"s{n}") for n in range(120)), model=ScriptedModel(["ok"], repeat=True))
    assert len((await team.run("go")).path) == 120


async def test_visits_bound_a_loop_of_forced_edges():
    writer = Agent("writer", then=Agent("judge", tools=[stop], then="writer"))
    with pytest.raises(LimitExceeded, match="25 visits"):
        await Team(writer, model=ScriptedModel(["again"], repeat=True)).run("go")


async def test_a_supervisor_that_keeps_sending_work_back_is_stopped_by_name():
    model = ScriptedModel({"lead": [transfer("worker")], "worker": ["done"]}, repeat=True)
    with pytest.raises(LimitExceeded) as raised:
        await supervisor(Agent("lead"), Agent("worker"), model=model).run("go")
    assert raised.value.limit == "hops"


async def test_depth_is_limited_and_a_child_cannot_swallow_the_limit():
    async def deeper(ctx: Context):
        try:
            return await ctx.run("echo", "again")
        except Exception:
            return "swallowed"

    team = Team(Agent("echo", tools=[deeper]), model=ScriptedModel([call("deeper")], repeat=True))
    with pytest.raises(LimitExceeded, match="16 depth"):
        await team.run("go")


@pytest.mark.parametrize("limits", [Limits(tokens=250), Limits(cost=0.025), Limits(steps=3)])
async def test_spending_limits_count_children_too(limits):
    def paid(step):
        return Reply(calls=[step], usage=Usage(requests=1, input_tokens=100, cost=0.01))

    model = ScriptedModel(
        {"lead": [paid(call("child", task="x"))], "child": [paid(call("look"))]}, repeat=True
    )
    team = Team(Agent("lead", tools=[Agent("child", tools=[look]).as_tool()]), model=model, limits=limits)
    with pytest.raises(LimitExceeded) as raised:
        await team.run("go", thread="t")
    usage = raised.value.result.usage
    assert (usage.requests, usage.by_agent["child"].input_tokens) == (3, 200)
    assert usage.cost == pytest.approx(0.03)
    with pytest.raises(LimitExceeded):  # what was spent before still counts
        await team.resume("t")
    assert len(model.requests) == 3


async def test_a_cost_limit_on_a_model_with_no_price_is_an_error():
    model = Model("openai-chat:unheard-of", base_url="http://127.0.0.1:9/v1")
    with pytest.raises(TeamError, match="price"):
        await Team(Agent("a"), model=model, limits=Limits(cost=1)).run("go")


async def test_a_time_limit_stops_a_slow_tool():
    async def slow():
        await asyncio.sleep(60)

    team = Team(Agent("a", tools=[slow]), model=ScriptedModel([call("slow")]), limits=Limits(seconds=0.2))
    with pytest.raises(LimitExceeded, match="seconds") as raised:
        await team.run("go")
    assert raised.value.result.messages[-1].role == "tool"


async def test_the_next_message_goes_to_whoever_answered_who_is_then_offered_a_way_back():
    script = [transfer("b"), "Which date?", transfer("a"), transfer("c"), "From c."]
    with ScriptedModel(script) as model:
        team = Team(Agent("a", handoffs=[Agent("b"), Agent("c")]), model=model)
        await team.run("book", thread="t")
        result = await team.run("something else", thread="t")
    assert result.path == ["b", "a", "c"]
    assert [model.shown("b", n).tools for n in (0, 1)] == [[], ["transfer_to_a"]]


@pytest.mark.parametrize(
    ("entry", "script", "sticky"),
    [
        (Agent("a", handoffs=[Agent("b")]), [transfer("b"), "one"], False),
        (Agent("a", then=Agent("b")), ["draft", "one"], True),
    ],
)
async def test_the_next_message_starts_at_the_entry(entry, script, sticky):
    team = Team(entry, model=ScriptedModel(script * 2), sticky=sticky)
    await team.run("first", thread="t")
    assert (await team.run("second", thread="t")).path == ["a", "b"]


async def test_when_hides_an_edge_and_a_call_to_it_does_not_go_through():
    def unlock(ctx: Context):
        ctx.state["vip"] = True

    a = Agent("a", tools=[unlock], handoffs=[Handoff(Agent("vip"), when=lambda ctx: ctx.state.get("vip"))])
    result, model = await run(a, [transfer("vip"), call("unlock"), transfer("vip"), "Welcome."])
    assert [r.tools for r in model.requests[1:3]] == [["unlock"], ["unlock", "transfer_to_vip"]]
    assert [e.outcome for e in of_type(result.events, "tool_finished")] == ["invalid", "ok", "ok"]


async def test_on_handoff_gets_the_typed_payload_and_if_it_fails_control_stays():
    payloads = []

    def hook(ctx, payload):
        payloads.append(payload)
        if len(payloads) == 1:
            raise OSError

    a = Agent("a", handoffs=[Handoff(Agent("b", lambda ctx: ctx.input.title), input=Draft, on_handoff=hook)])
    result, model = await run(a, [transfer("b"), transfer("b", title="x"), transfer("b", title="y"), "ok"])
    assert payloads == [Draft(title="x"), Draft(title="y")]
    assert (result.path, model.shown("b").instructions) == (["a", "b"], "y")


async def test_a_supervisor_forwards_an_answer_word_for_word_and_is_asked_again_if_empty():
    script = [
        call("forward_answer"),
        transfer("worker"),
        "Three tickets: 1, 2, 3.",
        "",
        call("forward_answer"),
    ]
    with ScriptedModel(script) as model:
        result = await supervisor(Agent("lead"), Agent("worker"), model=model).run("tickets?")
    assert results_shown(model, "lead")[0] == "Error: No worker has answered yet."
    assert (result.output, result.path) == ("Three tickets: 1, 2, 3.", ["lead", "worker", "lead"])
    assert model.shown("worker").tools == []


@pytest.mark.parametrize("where", ["tool", "hook"])
async def test_returning_an_agent_is_short_for_a_command(where):
    b = Agent("b")
    pick = Tool(lambda: b if where == "tool" else "seen", name="pick")
    result, _ = await run(
        Agent("a", tools=[pick], after_tool=lambda done: b if where == "hook" else None),
        [call("pick"), "ok"],
        b,
    )
    assert result.path == ["a", "b"]


@pytest.mark.parametrize(
    ("reply", "output"), [(["Goodbye.", call("leave")], "Goodbye."), (call("leave"), "")]
)
async def test_end_with_no_result_gives_what_the_agent_said(reply, output):
    result, _ = await run(Agent("a", tools=[Tool(lambda: Command(goto=END), name="leave")]), [reply])
    assert result.output == output


async def test_forwarding_an_answer_does_not_skip_the_leads_forced_step():
    reviewer = Agent("reviewer", lambda ctx: f"Review: {ctx.input}")
    model = ScriptedModel([transfer("worker"), "A draft.", call("forward_answer"), "Reviewed."])
    result = await supervisor(Agent("lead", then=reviewer), Agent("worker"), model=model).run("go")
    assert (result.output, result.path) == ("Reviewed.", ["lead", "worker", "lead", "reviewer"])
    assert model.shown("reviewer").instructions == "Review: A draft."


@pytest.mark.parametrize("pattern", [swarm, supervisor])
async def test_a_prebuilt_team_takes_a_person_and_refuses_a_team(pattern):
    team = pattern(Agent("desk"), Human("operator"), model=ScriptedModel([transfer("operator")]))
    assert (await team.run("A person, please.")).status == "held"
    with pytest.raises(TeamError, match=r"not Team\(inner\).*as_tool"):
        pattern(Agent("desk"), Team(Agent("inner")))


@pytest.mark.parametrize("nested", [False, True])
async def test_a_message_that_cuts_a_forced_sequence_short_starts_it_again(nested):
    expert = Agent("expert", handoffs=[Handoff("writer", approval=True)])
    writer = Agent("writer", handoffs=[expert], then=Agent("reviewer"))
    model = ScriptedModel([transfer("expert"), transfer("writer"), "Draft.", "Reviewed."])
    team = pipeline(Team(writer), model=model) if nested else Team(writer, model=model)
    assert (await team.run("Write.", thread="t")).status == "paused"
    assert (await team.run("Shorter.", thread="t")).path[-2:] == ["writer", "reviewer"]
