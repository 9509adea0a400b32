"""Offering an agent a few of its many tools, on the real embedding model."""

import pytest

from tasuki import Agent, Approve, Handoff, Team, Tool, Toolset, load_team, redact
from tasuki.engine.steps import tool_search
from tasuki.testing import ScriptedModel, call, transfer

pytestmark = pytest.mark.usefixtures("router_runs")
JOBS = """get weather forecast, convert currency, book flight, reserve hotel room, translate text, send email,
play music, order pizza, track parcel, find recipe, set alarm clock, look up stock price, rent car, call taxi,
search job listings, count calories, buy cinema tickets, pay electricity bill, water garden, lock front door,
solve equation, draw picture, check football scores, schedule dentist visit, adopt pet, shorten link"""
RAIN = "Will it rain in Oslo tomorrow?"
HUNGRY = "I'd like a margherita delivered"


def tools(**options):
    jobs = [job.strip() for job in JOBS.split(",")]
    names = {job.replace(" ", "_"): f"{job.capitalize()}." for job in jobs}
    return [
        Tool(lambda: "Done.", name=name, description=text, **options.get(name, {}))
        for name, text in names.items()
    ]


def assistant(**options):
    return Agent("assistant", tool_search=True, **{"tools": tools()} | options)


def offers(model):
    return [[tool.name for tool in request.brief.tools] for request in model.requests]


async def test_ten_that_fit_are_offered_with_a_search_for_the_rest():
    with ScriptedModel(
        [call("search_tools", query="football results"), call("check_football_scores"), "Ordered."]
    ) as model:
        result = await Team(assistant(), model=model).run(RAIN)
    first, second, third = offers(model)
    assert (len(first), first[0]) == (11, "search_tools")
    assert "get_weather_forecast" in first
    assert "check_football_scores" in second[11:]
    assert second[:11] == first
    assert third == second
    found, checked = [event.content for event in result.events if event.type == "tool_finished"]
    assert "check_football_scores: Check football scores." in found
    assert checked == "Done."


async def test_the_offer_only_grows_and_only_for_a_new_need(tmp_path):
    model = ScriptedModel(["Done."], repeat=True)
    for message in RAIN, "thanks!", "And will it snow?", "Who won the football?":
        async with Team(assistant(), model=model, store=tmp_path / "t.db") as team:
            await team.run(message, thread="t")
    first, thanks, snow, football = offers(model)
    assert first == thanks == snow == football[:11]
    assert "check_football_scores" in football[11:]


async def test_a_long_thread_starts_its_offer_again_before_a_provider_would_refuse_it(monkeypatch):
    monkeypatch.setattr(tool_search, "MAX_OFFERED", 12)
    model = ScriptedModel(["Done."], repeat=True)
    team = Team(assistant(), model=model)
    for job in JOBS.split(","):
        await team.run(job, thread="t")
        assert job.strip().replace(" ", "_") in offers(model)[-1]
    assert max(map(len, offers(model))) <= 13


async def test_a_found_tool_waits_for_approval_and_resumes_in_another_team(tmp_path):
    agent = assistant(tools=tools(order_pizza={"approval": True}))
    with ScriptedModel([call("search_tools", query="pizza"), call("order_pizza"), "Ordered."]) as model:
        async with Team(agent, model=model, store=tmp_path / "t.db") as team:
            [pending] = (await team.run(RAIN, thread="t")).pending
        async with Team(agent, model=model, store=tmp_path / "t.db") as team:
            assert (await team.resume("t", {pending.id: Approve()})).output == "Ordered."
    assert offers(model)[2] == offers(model)[1]


async def test_a_hidden_tool_is_neither_offered_nor_found():
    agent = assistant(tools=tools(order_pizza={"when": lambda ctx: False}))
    with ScriptedModel([call("search_tools", query="order pizza"), "Sorry."]) as model:
        await Team(agent, model=model).run(HUNGRY)
    assert "order_pizza" not in str(offers(model))
    assert "order_pizza" not in model.requests[-1].messages[-1].content


async def test_many_handoffs_are_searched_too():
    agents = [Agent(tool.name, description=tool.spec.description) for tool in tools()]
    with ScriptedModel([transfer("get_weather_forecast"), "Dry."]) as model:
        result = await Team(assistant(tools=[], handoffs=agents), model=model).run(RAIN)
    assert (len(offers(model)[0]), result.agent) == (11, "get_weather_forecast")


async def test_a_few_handoffs_and_the_tools_that_it_must_call_are_always_offered():
    agent = assistant(handoffs=[Agent("complaints")], must_call=["shorten_link"])
    with ScriptedModel([call("shorten_link"), "Dry."]) as model:
        await Team(agent, model=model).run(RAIN)
    assert {"transfer_to_complaints", "shorten_link", "get_weather_forecast"} < set(offers(model)[0])
    assert len(offers(model)[0]) == 11


async def test_a_few_tools_need_no_search():
    with ScriptedModel(["Dry."]) as model:
        await Team(assistant(tools=tools()[:10]), model=model).run(RAIN)
    assert offers(model) == [[tool.name for tool in tools()[:10]]]


async def test_a_toolsets_tools_are_searched_and_may_take_the_searchs_name():
    listed = [
        *tools(),
        Tool(lambda: "Hammers.", name="search_tools", description="Search the hardware shop."),
    ]

    class Shop(Toolset):
        name = "shop"

        async def tools(self):
            return listed

        async def aclose(self):
            pass

    with ScriptedModel(
        [call("search_tools_", query="hardware shop"), call("search_tools"), "Done."]
    ) as model:
        await Team(assistant(tools=[Shop()]), model=model).run(RAIN)
    assert model.requests[-1].messages[-1].content == "Hammers."


async def test_a_bad_search_is_sent_back():
    with ScriptedModel([call("search_tools", words=3), call("search_tools", query=""), "Done."]) as model:
        result = await Team(assistant(), model=model).run("?")
    assert [event.outcome for event in result.events if event.type == "tool_finished"] == ["invalid", "ok"]


async def test_a_delegates_tools_fit_its_task():
    lead = Agent("lead", tools=[assistant().as_tool()])
    with ScriptedModel([call("assistant", task="Order a pizza"), "Ordered.", "Done."]) as model:
        await Team(lead, model=model).run(RAIN)
    assert "order_pizza" in offers(model)[1]


async def test_the_offer_does_not_betray_what_a_filter_hid():
    seen = []
    for secret in "pizza", "dentist":
        triage = Agent("triage", handoffs=[Handoff(assistant(), context=redact("pizza|dentist"))])
        with ScriptedModel([transfer("assistant"), "Done."]) as model:
            await Team(triage, model=model).run(f"About my {secret}")
        seen.append(offers(model)[1])
    assert seen[0] == seen[1]


def test_a_team_file_can_turn_it_on(tmp_path):
    (tmp_path / "team.yaml").write_text("version: 1\nagents:\n  assistant: {tool_search: true}\n")
    assert load_team(tmp_path / "team.yaml").members["assistant"].tool_search
