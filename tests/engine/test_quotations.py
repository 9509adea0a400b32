"""How the parts of another agent's turn reach a reader: remarks, hosted calls, sources and reasoning."""

import re

import pytest
from helpers import results_shown, seen

from tasuki import Agent, Attachment, Graph, Handoff, Message, Reply, Team, ToolError, Window, pipeline, tool
from tasuki.messages import Citation, HostedCall, Native
from tasuki.testing import ScriptedModel, call, transfer

CHART = Attachment("image/png", b"chart")
SOURCE = Citation("https://a.test", "Atlas")
PLOT = HostedCall("code_execution", '{"code":"plot()"}', "Plotted.", files=(CHART,))
THOUGHT = Native("scripted", "", '"A private thought."')
RESEARCHED = Reply(
    "Sunny.", hosted_calls=[PLOT], citations=[SOURCE], commentary="Let me see.", native=THOUGHT
)


def quoted(author, kind, text):
    return f'<quoted from="{author}" kind="{kind}">\n{text}\n</quoted>'


def lookup() -> str:
    return "Found."


async def read_after(*steps, context="full"):
    """Return what `b` is sent once `a` has answered with `steps`, and then handed a second message over."""
    model = ScriptedModel([*steps, transfer("b"), "ok"])
    team = Team(
        Agent("a", tools=[lookup], handoffs=[Handoff(Agent("b"), context=context, note=False)]), model=model
    )
    await team.run("Weather?", thread="t")
    await team.run("Thanks.", thread="t")
    return model.shown("b").messages


async def test_each_part_of_a_reply_is_quoted_under_its_own_kind():
    _, reply, _ = await read_after(RESEARCHED)
    parts = [
        quoted("a", "remark", "Let me see."),
        quoted("a", "result of code_execution", '{"code":"plot()"}\nPlotted.'),
        quoted("a", "reply", "Sunny."),
        quoted("a", "citations", "Sources:\n- Atlas https://a.test"),
    ]
    assert reply == Message("user", "\n".join(parts), attachments=(CHART,))


@pytest.mark.parametrize(
    ("step", "kinds"),
    [
        (Reply("Sunny.", commentary="Let me see."), ["remark", "reply"]),
        (Reply("Sunny.", citations=[SOURCE]), ["reply", "citations"]),
        ([" \n", call("lookup")], ["call to lookup"]),
    ],
)
async def test_a_part_that_a_reply_lacks_is_not_quoted(step, kinds):
    reply = (await read_after(step, *["Done."] * isinstance(step, list)))[1]
    assert re.findall(r'kind="(.*)"', reply.content) == kinds


async def test_a_failure_is_quoted_as_one():
    def pay() -> str:
        raise ToolError("Declined.")

    model = ScriptedModel([call("pay"), transfer("b"), "ok"])
    await Team(Agent("a", tools=[pay], handoffs=[Agent("b")]), model=model).run("Pay.")
    assert quoted("a", "error from pay", "Error: Declined.") in seen(model, "b")


async def test_a_summary_quotes_texts_in_order_with_their_authors_and_sources_and_nothing_else():
    digest, request = await read_after([" ", call("lookup")], RESEARCHED, context="summary")
    lines = [
        "The conversation so far, in brief:",
        quoted("user", "earlier message", "Weather?"),
        quoted("a", "earlier message", "Sunny."),
        quoted("a", "citations", "Sources:\n- Atlas https://a.test"),
    ]
    assert (digest, request) == (Message("user", "\n".join(lines)), Message("user", "Thanks."))


async def test_a_filter_is_given_all_of_a_replys_text_as_its_content():
    given = []
    await read_after(RESEARCHED, context=lambda messages: given.extend(messages) or messages)
    text = 'Let me see.\n\ncode_execution {"code":"plot()"}\nPlotted.\n\nSunny.\n\nSources:\n- Atlas https://a.test'
    assert given[1] == Message("assistant", text, "a", attachments=(CHART,), position=2)


async def test_a_filter_is_given_what_stood_beside_a_transfer_and_an_empty_result():
    given = []
    edge = Handoff(Agent("b"), context=lambda messages: given.extend(messages) or messages)
    quiet = tool(lambda: "", name="quiet")
    steps = [
        Reply(calls=[transfer("c")], hosted_calls=[PLOT]),
        Reply(calls=[call("quiet"), transfer("b")], native=THOUGHT),
    ]
    entry = Agent("a", handoffs=[Agent("c", tools=[quiet], handoffs=[edge])])
    await Team(entry, model=ScriptedModel([*steps, "ok"])).run("Go.")
    _, hosted, calling, result = given
    assert "Plotted." in hosted.content
    assert ([made.name for made in calling.tool_calls], calling.native) == (["quiet"], None)
    assert result.role == "tool"


async def test_a_filtered_agent_keeps_its_own_reply_whole_with_its_reasoning():
    given = []
    edge = Handoff(Agent("b"), context=lambda messages: given.extend(messages) or messages)
    model = ScriptedModel([transfer("b"), RESEARCHED, transfer("b"), "ok"])
    team = Team(Agent("a", handoffs=[edge]), model=model, sticky=False)
    for text in ("Weather?", "Thanks."):
        await team.run(text, thread="t")
    [own] = [message for message in model.shown("b").messages if message.role == "assistant"]
    assert (own.hosted_calls, own.native) == ((PLOT,), THOUGHT)
    assert [message.content for message in given if message.agent == "b"] == ["Sunny."]


async def test_no_reasoning_of_another_agent_is_in_a_filtered_view_or_a_delegates():
    readers = []

    def instructions(ctx):
        readers.append((ctx.agent, [message.native for message in ctx.messages if message.native]))
        return "Help."

    clerk = Agent("clerk", instructions).as_tool(context="full")
    entry = Agent("a", tools=[clerk], handoffs=[Handoff(Agent("b", instructions), context=list)])
    script = [transfer("b"), "One.", Reply("Two.", native=THOUGHT), call("clerk", task="Look."), "Done."]
    team = Team(entry, model=ScriptedModel([*script, transfer("b"), "Three."]), sticky=False)
    for text in ("one", "two", "three"):
        await team.run(text, thread="t")
    assert readers == [("b", []), ("clerk", []), ("b", [])]


async def test_a_delegates_answer_comes_with_its_sources():
    model = ScriptedModel([call("b", task="Weather?"), call("lookup"), RESEARCHED, "ok"])
    await Team(Agent("a", tools=[Agent("b", tools=[lookup]).as_tool()]), model=model).run("Go.")
    assert results_shown(model, "a") == ["Sunny.\n\nSources:\n- Atlas https://a.test"]


async def test_sources_do_not_follow_an_answer_that_code_has_replaced():
    desk = pipeline(Agent("b"), lambda ctx: "No comment.")
    model = ScriptedModel([call("desk", task="Weather?"), RESEARCHED, "ok"])
    await Team(Agent("a", tools=[desk.as_tool("desk")]), model=model).run("Go.")
    assert results_shown(model, "a") == ["No comment."]


async def test_an_agent_of_the_outer_team_is_told_apart_from_its_namesake():
    graph = Graph().add_node(Agent("clerk")).add_node("inner", Team(Agent("clerk"))).set_entry_point("clerk")
    model = ScriptedModel(["One.", "Two."])
    await graph.add_edge("clerk", "inner").compile(model=model).run("Go.")
    assert quoted("clerk of the outer team", "reply", "One.") in seen(model, "clerk")


async def test_what_was_wrong_with_an_answer_is_quoted_since_it_may_hold_the_models_words():
    model = ScriptedModel(["many", "3"])
    await Team(Agent("a", output=int), model=model).run("How many?")
    detail = model.shown("a").messages[-2]
    assert detail.role == "user"
    assert detail.content.startswith('<quoted from="the program" kind="detail">')


async def test_an_agent_is_not_quoted_the_payload_that_it_wrote():
    model = ScriptedModel([transfer("b", value="Order A-1."), transfer("a"), "ok"])
    await Team(Agent("a", handoffs=[Agent("b", input=str, handoffs=["a"])]), model=model).run("Go.")
    assert "A-1" in seen(model, "b")
    assert "A-1" not in seen(model, "a")


async def test_an_agents_summary_of_its_own_view_is_quoted_as_a_summary():
    model = ScriptedModel(["The gist.", "ok"])
    given = [Message("user", f"Turn {number}.") for number in range(9)]
    await Team(Agent("a", window=Window(messages=4, compact=True)), model=model).run(given)
    assert 'kind="summary">\nThe gist.' in model.shown("a").messages[0].content
