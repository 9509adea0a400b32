"""Reasoning, hosted calls and citations, as each protocol's clients get them."""

import openai
import pytest
from server.kit import all_events, client_of, screen, serving

from tasuki import Agent, Citation, Expose, HostedCall, Team, WebSearch
from tasuki.testing import Reply, StrictProvider, call

SOURCE = Citation("https://a.test/rates", "Rates", end=9)
SEARCH = HostedCall("web_search", '{"query": "PRIVATE"}', sources=(SOURCE,))
REMARK = "Searching. " * 40  # more than a chat stream holds back
FOUND = Reply("It is 4%.", commentary=REMARK, hosted_calls=[SEARCH], citations=[SOURCE], reasoning="Hm, so.")


@pytest.fixture(params=[False, True])
def show(request):
    return request.param


def note() -> str:
    return "Noted."


@pytest.fixture
def team(request, show):
    with StrictProvider(getattr(request, "param", [FOUND]), repeat=True) as provider:
        model = provider.model("anthropic:claude-haiku-4-5", reasoning="low")
        yield Team(Agent("researcher", tools=[WebSearch(), note]), model=model, expose=Expose(reasoning=show))


async def stream(team):
    async with client_of(team) as client:
        return await all_events(
            await client.post("/threads/t/messages", json={"input": "Hi", "stream": True})
        )


async def test_a_stream_has_reasoning_only_if_it_is_exposed(team, show):
    events = await stream(team)
    reasoning = ["<reasoning_delta>"] * 2 * show
    assert screen(events) == ["<run_started>", *reasoning, REMARK, "<hosted_call>", "It is 4%.", "<result>"]
    assert (events[-1]["output"], events[-1]["citations"][0]["url"]) == ("It is 4%.", SOURCE.url)
    assert "PRIVATE" not in str(events)


@pytest.mark.parametrize(
    "team",
    [[Reply("Found.", [call("note")], commentary=REMARK, hosted_calls=[SEARCH]), "Done."]],
    indirect=True,
)
@pytest.mark.parametrize("show", [False])
async def test_remarks_around_a_search_are_sent_once(team):
    assert [text for text in screen(await stream(team)) if text[0] != "<"] == [REMARK, "Found.", "Done."]


async def test_a_chat_client_gets_the_answer_its_citations_and_any_reasoning(team, show):
    ask = {"model": "team", "messages": [{"role": "user", "content": "Hi"}]}
    async with serving(team) as http:
        client = openai.AsyncOpenAI(base_url=f"{http.base_url}/v1", api_key="k")
        whole = (await client.chat.completions.create(**ask)).choices[0].message
        deltas = [c.choices[0].delta async for c in await client.chat.completions.create(**ask, stream=True)]
        await client.close()
    assert (whole.content, whole.annotations[0].url_citation.url) == ("It is 4%.", SOURCE.url)
    assert "".join(delta.content or "" for delta in deltas).endswith("\n\nIt is 4%.")
    assert "".join(getattr(delta, "reasoning_content", "") for delta in deltas) == "Hm, so." * show


async def test_a_page_takes_them_over_two_turns(team, show, open_page):
    page = await open_page(team)
    await page.send("Hi")
    shown = await page.send("Again")
    assert shown.texts[:4] == ["Hi", REMARK, "It is 4%.", "Again"]
    assert ("Hm, so." in str(shown.messages)) == show
    assert SOURCE.url in str(shown)
    assert "web_search" in str(shown)
    assert [m.content for m in await team.threads.messages("t") if m.role == "user"] == ["Hi", "Again"]
