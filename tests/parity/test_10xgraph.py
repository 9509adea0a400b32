"""What 10xGraph's handoffs do: agents and tool nodes wired by hand, and transfers that jump."""

from dataclasses import dataclass

import pytest
from helpers import assert_every_call_has_one_result, of_type, results_shown, seen

from tasuki import (
    END,
    Agent,
    Command,
    Context,
    Graph,
    Handoff,
    LimitExceeded,
    Limits,
    Message,
    ToolNode,
    Window,
    supervisor,
    swarm,
)
from tasuki.testing import ScriptedModel, StrictProvider, call, transfer


def hours(day: str) -> str:
    """Give the opening hours."""
    return f"{day}: 9 to 5"


def stock(part: str) -> str:
    return f"4 of {part}"


def book(part: str, day: str) -> str:
    return f"{part} on {day}"


TOOLS = {
    "DESK": [Handoff("STORES", description="Parts."), Handoff("BENCH", description="Repairs."), hours],
    "STORES": [stock, Handoff("DESK"), Handoff("BENCH")],
    "BENCH": [book, Handoff("DESK")],
}
ROUND_TRIP = [
    ["Stores will know.", transfer("STORES")],
    call("stock", part="chain"),
    transfer("BENCH"),
    call("book", part="chain", day="Monday"),
    transfer("DESK"),
    "Come on Monday.",
]


def router_of(agent):
    def route(ctx):
        last = ctx.messages[-1]
        if last.role == "assistant" and last.tool_calls:
            return f"{agent}_TOOLS"
        return agent if last.role == "tool" else END

    return route


def bike_shop(tools=TOOLS, router_of=router_of, **agent_options):
    graph = Graph()
    for name, own in tools.items():
        node = f"{name}_TOOLS"
        graph.add_node(name, Agent(name, f"You work at the {name}.", tool_node=node, **agent_options))
        graph.add_node(node, ToolNode(own))
        graph.add_conditional_edges(name, router_of(name), {node: node, END: END})
    return graph.set_entry_point("DESK")


async def play(script, graph=None, **options):
    with ScriptedModel(script) as model:
        return model, await (graph or bike_shop()).compile(model=model).run("My chain broke.", **options)


async def test_transfers_jump_and_results_return_with_no_edges():
    model, result = await play(ROUND_TRIP, thread="bike", limits=Limits(steps=15))
    assert (result.path, result.output) == (["DESK", "STORES", "BENCH", "DESK"], "Come on Monday.")
    assert results_shown(model, "STORES") == ["4 of chain"]
    assert results_shown(model, "BENCH") == ["chain on Monday"]


@pytest.mark.parametrize("route", [[], ["BENCH"], ["STORES", "DESK"], ["BENCH", "DESK", "STORES"]])
async def test_the_model_chooses_the_path(route):
    _, result = await play([*map(transfer, route), "Done."])
    assert result.path == ["DESK", *route]


async def test_code_can_choose_the_next_node_instead():
    graph = Graph().add_node(Agent("desk")).add_node(Agent("stores")).add_node(Agent("bench"))
    graph.add_conditional_edges("desk", lambda ctx: "bench" if "repair" in ctx.input else "stores")
    model, result = await play(["A repair.", "Fixed."], graph.set_entry_point("desk"))
    assert result.path == ["desk", "bench"]
    assert model.shown("desk").tools == []


async def test_an_agent_has_its_own_prompt_and_the_tools_of_its_node():
    model, _ = await play([transfer("BENCH"), "Done."])
    desk, bench = model.shown("DESK"), model.shown("BENCH")
    assert (desk.instructions, bench.instructions) == ("You work at the DESK.", "You work at the BENCH.")
    assert desk.tools == [transfer("STORES").name, transfer("BENCH").name, "hours"]
    assert [tool.description for tool in desk.brief.tools] == [
        "Parts.",
        "Repairs.",
        "Give the opening hours.",
    ]
    assert bench.tools == ["book", transfer("DESK").name]


async def test_a_prompt_may_spell_a_transfer_with_the_capitals_of_its_node():
    _, result = await play([call("transfer_to_BENCH"), "Done."])
    assert result.path == ["DESK", "BENCH"]


async def test_a_transfer_runs_no_function():
    _, result = await play([transfer("BENCH"), "Done."])
    assert of_type(result.events, "tool_started") == []
    assert [(e.agent, e.to) for e in of_type(result.events, "handoff")] == [("DESK", "BENCH")]


async def test_a_tool_can_jump_with_a_command():
    def urgent() -> Command:
        return Command(goto="BENCH")

    _, result = await play([call("urgent"), "Done."], bike_shop(TOOLS | {"DESK": [urgent]}))
    assert result.path == ["DESK", "BENCH"]


async def test_an_explicit_edge_back_from_a_tool_node_changes_nothing():
    graph = bike_shop()
    for name in TOOLS:
        graph.add_edge(f"{name}_TOOLS", name)
    _, result = await play(ROUND_TRIP, graph)
    assert (result.path, result.output) == (["DESK", "STORES", "BENCH", "DESK"], "Come on Monday.")


async def test_the_call_id_and_state_are_injected_and_hidden():
    @dataclass
    class Shop:
        town: str = "Ghent"

    def where(part: str, ctx: Context[None, Shop]) -> str:
        return f"{ctx.call_id} {ctx.state.town}"

    model = ScriptedModel([call("where", part="bell"), "Done."])
    result = await bike_shop({"DESK": [where]}).compile(model=model, state=Shop).run("Where?")
    assert list(model.shown("DESK").brief.tools[0].parameters["properties"]) == ["part"]
    assert results_shown(model, "DESK") == [f"{result.messages[1].tool_calls[0].id} Ghent"]


async def test_the_history_shows_each_role_text_and_call():
    _, result = await play(ROUND_TRIP)
    assert [m.role for m in result.messages] == ["user", *["assistant", "tool"] * 5, "assistant"]
    assert result.messages[1].content == "Stores will know."
    made = [made.name for message in result.messages for made in message.tool_calls]
    assert made == [transfer("STORES").name, "stock", transfer("BENCH").name, "book", transfer("DESK").name]


@pytest.mark.parametrize("store", [":memory:", "shop.db"])
def test_a_thread_is_kept_between_blocking_calls(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = ScriptedModel(["Hello, Ada.", "Ada.", "No idea."])
    with bike_shop().compile(model=model, store=store) as team:
        team.run_sync([Message("user", "I am Ada.")], thread="one")
        team.run_sync("Who am I?", thread="one")
        team.run_sync("Who am I?", thread="two")
    assert ["I am Ada." in seen(model, "DESK", turn) for turn in (1, 2)] == [True, False]


async def test_a_step_limit_ends_a_loop():
    model = ScriptedModel([["You.", transfer("BENCH")], ["No, you.", transfer("DESK")]], repeat=True)
    with pytest.raises(LimitExceeded) as stopped:
        await bike_shop().compile(model=model).run("Help.", limits=Limits(steps=5))
    assert (stopped.value.limit, len(model.requests)) == ("steps", 5)
    assert_every_call_has_one_result(stopped.value.result.events)


async def test_an_agent_can_have_its_context_trimmed():
    script = [*(call("hours", day=f"day {n}") for n in range(8)), "Done."]
    model, result = await play(script, bike_shop(window=Window(messages=6)))
    assert max(len(request.messages) for request in model.requests) <= 6
    assert results_shown(model, "DESK")[-1] == "day 7: 9 to 5"
    assert len(result.messages) == 18


async def test_it_runs_on_gemini():
    with StrictProvider(ROUND_TRIP) as provider:
        async with bike_shop(model=provider.model("google")).compile() as team:
            assert (await team.run("My chain broke.")).output == "Come on Monday."


async def test_a_swarm_generates_the_wiring():
    agents = Agent("DESK"), Agent("STORES", tools=[stock]), Agent("BENCH", tools=[book])
    result = await swarm(*agents, model=ScriptedModel(ROUND_TRIP)).run("My chain broke.")
    assert (result.path, result.output) == (["DESK", "STORES", "BENCH", "DESK"], "Come on Monday.")


@pytest.mark.parametrize(("last", "output"), [("Yes.", "Yes."), (call("forward_answer"), "Four left.")])
async def test_a_supervisor_generates_it_too(last, output):
    model = ScriptedModel([transfer("stores"), "Four left.", last])
    result = await supervisor(Agent("desk"), Agent("stores"), Agent("bench"), model=model).run("Chains?")
    assert (result.path, result.output) == (["desk", "stores", "desk"], output)


async def test_calls_are_closed_when_the_router_goes_elsewhere():
    _, result = await play(
        [["One moment.", call("hours", day="Monday")]], bike_shop(router_of=lambda _: lambda _: END)
    )
    assert [event.outcome for event in of_type(result.events, "tool_finished")] == ["not_run"]
    assert result.output == "One moment."


async def test_departure_a_name_alone_does_not_make_a_handoff():
    def transfer_to_savings(amount: int) -> str:
        return f"Moved {amount}."

    graph = bike_shop({"DESK": [transfer_to_savings]})
    model, result = await play([call("transfer_to_savings", amount=5), "Done."], graph)
    assert (result.path, results_shown(model, "DESK")) == (["DESK"], ["Moved 5."])


async def test_departure_calls_beside_a_transfer_run():
    model, _ = await play([[transfer("BENCH"), call("hours", day="Monday")], "Done."])
    assert "Monday: 9 to 5" in seen(model, "BENCH")
