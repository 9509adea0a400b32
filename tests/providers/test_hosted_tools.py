"""Hosted tools, citations and reasoning in a team."""

import json
from itertools import product

import pytest

from tasuki import (
    Agent,
    Citation,
    CodeExecution,
    Guardrail,
    Handoff,
    HostedCall,
    Model,
    ProviderTool,
    Team,
    TeamError,
    WebFetch,
    WebSearch,
    Window,
    load_team,
    redact,
)
from tasuki.checks import check
from tasuki.testing import Recording, Reply, ScriptedModel, StrictProvider, call, transfer

APIS = ["openai-responses", "anthropic", "gemini"]
SOURCE = Citation("https://a.test/rates", "Rates")
SEARCH = HostedCall("web_search", '{"query":"rates"}', sources=(SOURCE,))
PAGE = HostedCall("web_fetch", '{"url":"https://a.test/rates"}', "The card is 4111.", (SOURCE,))
CITED = Citation(SOURCE.url, "Rates", start=0, end=9)
FOUND = Reply("It is 4%.", hosted_calls=[SEARCH], citations=[CITED], reasoning="Weighing it up.")


def researcher(**options):
    return Agent("researcher", **{"tools": [WebSearch()]} | options)


def seen_by(model, agent):
    return repr(model.shown(agent).messages)


@pytest.mark.parametrize("api", APIS)
def test_a_search_is_an_event_is_priced_and_is_cited(api, tmp_path):
    events = []
    with StrictProvider([FOUND]) as provider:
        model = provider.model(api, reasoning_summary=True)
        with Team(researcher(), model=model, store=tmp_path / "t.db") as team:
            result = team.run_sync("The rate?", thread="t", on_event=events.append)
    (searched,) = (event.call for event in events if event.type == "hosted_call")
    assert (searched.name, searched.sources[0].url) == ("web_search", SOURCE.url)
    assert "".join(event.text for event in events if event.type == "reasoning_delta") == "Weighing it up."
    assert (result.output, result.citations, result.usage.web_searches) == ("It is 4%.", [CITED], 1)
    assert result.usage.cost > 0.01
    assert result.to_json()["citations"][0]["url"] == SOURCE.url
    later = ScriptedModel(["Bye."])
    with Team(researcher(), model=later, store=tmp_path / "t.db") as team:
        team.run_sync("Thanks.", thread="t")
    assert later.shown("researcher").messages[1].hosted_calls == (searched,)


@pytest.mark.parametrize(("first", "second"), list(product(APIS, [*APIS, "vllm"])))
def test_results_survive_a_handoff_as_quoted_text_with_sources(first, second):
    script = [Reply(calls=[transfer("writer")], hosted_calls=[SEARCH]), "Written."]
    with StrictProvider(script) as provider:
        writer = Agent("writer", model=provider.model(second))
        Team(researcher(handoffs=[writer]), model=provider.model(first)).run_sync("The rate?")
    sent = json.dumps(provider.sent("writer"))
    assert '<quoted from=\\"researcher\\" kind=\\"result of web_search\\">' in sent
    assert SOURCE.url in sent


def without_cards(messages):
    return [message.replace(content=message.content.replace("4111", "***")) for message in messages]


@pytest.mark.parametrize("context", [redact("4111"), without_cards, "summary", "none"])
@pytest.mark.parametrize("is_delegate", [False, True])
def test_no_part_of_a_reply_slips_past_a_context_rule(context, is_delegate):
    found = Reply("Done.", hosted_calls=[PAGE], commentary="Reading 4111.", citations=[SOURCE])
    writer = Agent("writer")
    edge = (
        writer.as_tool("go", context=context) if is_delegate else Handoff(writer, name="go", context=context)
    )
    go = Reply(calls=[call("go", **{"task": "Write."} if is_delegate else {})])
    model = ScriptedModel({"researcher": [found, go, "Bye."], "writer": ["Written."]})
    with Team(researcher(tools=[WebFetch(), edge]), model=model) as team:
        team.run_sync("Read it.", thread="t")
        team.run_sync("Write it up.", thread="t")
    assert "4111" not in seen_by(model, "writer")
    assert (SOURCE.url in seen_by(model, "writer")) == (context != "none")


def test_a_long_page_counts_towards_the_window():
    page = HostedCall("web_fetch", "{}", "word " * 20_000, (SOURCE,))
    model = ScriptedModel([Reply("Read.", hosted_calls=[page]), "Bye."])
    with Team(researcher(tools=[WebFetch()], window=Window(tokens=2000)), model=model) as team:
        team.run_sync("Read it.", thread="t")
        team.run_sync("And now?", thread="t")
    assert len(seen_by(model, "researcher")) < 8000


def test_an_output_guardrail_holds_back_reasoning_and_results_too():
    events, found = [], Reply("Done.", hosted_calls=[PAGE], commentary="4111", reasoning="4111")
    guardrail = Guardrail(lambda text: True, on="output")
    team = Team(researcher(), model=ScriptedModel([found]), guardrails=[guardrail])
    team.run_sync("Read it.", on_event=events.append)
    assert [event.call.name for event in events if event.type == "hosted_call"] == ["web_fetch"]
    assert "4111" not in repr([event for event in events if event.type != "result"])


@pytest.mark.parametrize(
    ("model", "tools", "hint"),
    [
        ("openai-chat:gpt-5.5", [WebSearch()], "'researcher'.*Use 'openai:gpt-5.5'"),
        ("openai:gpt-5.5", [WebFetch()], "has no WebFetch"),
        ("local:", [CodeExecution()], "in this process"),
        ("anthropic:us.anthropic.claude-sonnet-5-5", [WebSearch()], "has no WebSearch"),
        (Model("anthropic:claude-opus-5-5", fallback="groq:mine"), [WebSearch()], "groq:mine has no"),
        ("google:gemini-3.8-flash", [WebSearch(allowed_domains=["a.test"])], "allowed_domains"),
        ("google:gemini-2.5-flash", [WebSearch(), Handoff(Agent("writer"))], "beside other tools"),
        ("anthropic:claude-opus-5-5", [ProviderTool("openai", {"type": "file_search"})], "for 'openai'"),
        ("openai:gpt-5.5", [WebSearch(), WebSearch()], "two tools named 'web_search'"),
        ("openai:gpt-5.5", [WebSearch], r"Write WebSearch\(\)"),
    ],
)
def test_a_tool_that_the_model_lacks_is_refused_when_the_team_is_built(model, tools, hint):
    with pytest.raises(TeamError, match=hint):
        Team(researcher(tools=tools), model=model)


def test_so_is_one_in_a_nested_team_or_after_an_override():
    inner = Team(researcher())
    with pytest.raises(TeamError, match="has no WebSearch"):
        Team(Agent("boss", tools=[inner.as_tool("ask")]), model="groq:mine")
    with pytest.raises(TeamError, match="has no WebSearch"):
        inner.override(model="groq:mine")
    with pytest.raises(TeamError, match="has no WebSearch"):
        Team(researcher(model=lambda ctx: "groq:mine")).run_sync("Hi.")


def test_a_provider_tools_spec_is_sent_but_never_stored_or_shown(tmp_path):
    server = ProviderTool("openai", {"type": "mcp", "server_label": "crm", "authorization": "top-secret"})
    with StrictProvider(["Hello."]) as provider, Recording(tmp_path / "calls.yaml", record=True):
        result = Team(researcher(tools=[server]), model=provider.model("azure")).run_sync("Hi.")
    assert provider.sent("researcher")[0]["tools"] == [server.spec]
    assert "top-secret" not in f"{server} {result.events} {(tmp_path / 'calls.yaml').read_text()}"


def test_a_recording_keeps_hosted_calls_and_citations(tmp_path):
    with StrictProvider([FOUND]) as provider, Recording(tmp_path / "calls.yaml", record=True):
        recorded = Team(researcher(), model=provider.model("anthropic")).run_sync("The rate?")
    with Recording(tmp_path / "calls.yaml"):
        replayed = Team(researcher(), model="anthropic:claude-sonnet-5-5").run_sync("The rate?")
    assert (replayed.messages[-1].hosted_calls, replayed.citations) == ((SEARCH,), recorded.citations)


def test_a_team_file_lists_hosted_tools(tmp_path):
    path = tmp_path / "team.yaml"
    path.write_text(
        "version: 1\n"
        "models: {main: {name: 'azure:prod', like: 'openai:gpt-5.5', max_concurrency: 2}}\n"
        "agents:\n"
        "  researcher:\n"
        "    model: main\n"
        "    hosted_tools: [code_execution, {use: web_search, allowed_domains: a.test}]\n"
    )
    model = ScriptedModel(["Hello."])
    load_team(path).override(model=model).run_sync("Hi.")
    assert model.requests[0].brief.hosted == (CodeExecution(), WebSearch(allowed_domains=["a.test"]))
    path.write_text(path.read_text().replace("code_execution", "web_fetch"))
    (finding,) = check(path)
    assert (finding.severity, finding.agent) == ("error", "researcher")
    assert "has no WebFetch" in finding.message


FINDING = Reply("It is 4%.", citations=[Citation("https://a.test/rates", "Rates")])


@pytest.mark.parametrize("background", [False, True])
async def test_a_delegates_sources_reach_its_caller(background):
    lead = Agent("lead", tools=[Agent("researcher").as_tool(background=background)])
    replies = [call("researcher", task="The rate?"), *["Started."] * background, "4%."]
    model = ScriptedModel({"lead": replies, "researcher": [FINDING]})
    async with Team(lead, model=model) as team:
        await team.run("The rate?", thread="t")
        await team.threads.wait("t")

    shown = "".join(message.content for message in model.shown("lead").messages)
    assert "It is 4%.\n\nSources:\n- Rates https://a.test/rates" in shown


async def test_a_final_delegates_answer_keeps_its_words_and_its_citations():
    lead = Agent("lead", tools=[Agent("researcher").as_tool(final=True)])
    result = await Team(lead, model=ScriptedModel([call("researcher", task="The rate?"), FINDING])).run(
        "The rate?"
    )
    assert (result.output, result.citations) == (FINDING.text, list(FINDING.citations))


@pytest.mark.parametrize("api", APIS)
def test_a_scripted_citation_needs_no_position(api):
    with StrictProvider([Reply("It is 4%.", hosted_calls=[SEARCH], citations=[SOURCE])]) as provider:
        result = Team(researcher(), model=provider.model(api)).run_sync("The rate?")
    assert [citation.url for citation in result.citations] == [SOURCE.url]
