"""The known ways in which one model's history is illegal for the next, and what keeps caches warm."""

import json
import re
from itertools import pairwise, permutations

import pytest
from providers.prefixes import assert_grows, history

from tasuki import Agent, Attachment, Handoff, Message, Team, ToolCall
from tasuki.testing import StrictProvider, call, transfer

APIS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
THINKERS = ["openai:gpt-5.5", "anthropic:claude-sonnet-5-5", "google:gemini-3.8-flash", "openrouter"]
PLAIN = ["openai:gpt-4.1", "openai-chat:gpt-4.1", "anthropic:claude-haiku-4-5"]
LOOK = call("look", query="bill")


def look(query: str) -> str:
    return "Found it."


def signatures(body):
    """Those that the strict provider issued, which all start alike."""
    return re.findall(r'"(dGFzdWtpLXN0cmljdC[^"]+)"', json.dumps(body))


def pair(provider, first, second, store=None, **edge):
    b = Agent("b", "You are b.", model=provider.model(second), tools=[look], handoffs=["a"])
    a = Agent("a", "You are a.", model=provider.model(first), tools=[look], handoffs=[Handoff(b, **edge)])
    return Team(a, store=store)


@pytest.mark.parametrize("name", [*THINKERS, "openai-chat", "anthropic:claude-opus-4-8", "deepseek", "vllm"])
@pytest.mark.parametrize("other", APIS)
def test_each_request_starts_with_the_last_across_handoffs_and_restarts(name, other, tmp_path):
    script = {"a": [[LOOK, LOOK], transfer("b"), LOOK, "Done."], "b": [LOOK, transfer("a")]}
    with StrictProvider(script, repeat=True) as provider:
        for listener in (None, lambda event: None, None):
            with pair(provider, name, other, tmp_path / "threads.db") as team:
                assert team.run_sync("Help.", thread="t", on_event=listener).path == ["a", "b", "a"]
    for agent in "ab":
        for earlier, later in pairwise(provider.sent(agent)):
            assert_grows(earlier, later)
            assert len(history(later)) > len(history(earlier))
            if agent == "a" and name in THINKERS:  # the reasoning of every reply goes back
                assert len(signatures(later)) > len(signatures(earlier))


@pytest.mark.parametrize("thinker", THINKERS)
@pytest.mark.parametrize("plain", PLAIN)
def test_a_plain_model_is_sent_no_reasoning(thinker, plain):
    with StrictProvider([LOOK, transfer("b"), "Done."]) as provider:
        pair(provider, thinker, plain).run_sync("Help.")
    assert signatures(provider.sent("a")[-1])
    assert not signatures(provider.sent("b"))


@pytest.mark.parametrize("thinker", THINKERS)
def test_a_reasoning_model_is_sent_no_ids_of_a_plain_one(thinker):
    with StrictProvider([["Looking.", LOOK], transfer("b"), LOOK, "Done."]) as provider:
        pair(provider, "openai:gpt-4.1", thinker).run_sync("Help.")
    first = json.dumps(provider.sent("b")[0])
    assert "Found it." in first
    assert not re.search(r'"(fc|msg|call)_', first)


@pytest.mark.parametrize("thinker", THINKERS)
@pytest.mark.parametrize("context", ["summary", "none", lambda seen: seen[-1:], lambda seen: seen[1:-1]])
def test_a_filter_leaves_a_valid_request_also_on_a_second_visit(thinker, context):
    script = [LOOK, transfer("b"), LOOK, transfer("a"), LOOK, transfer("b"), "Done."]
    with StrictProvider(script) as provider:
        assert pair(provider, thinker, thinker, context=context).run_sync("Help.").output == "Done."
    if isinstance(context, str):  # a filter leaves an agent's own turns whole, with their reasoning
        assert not signatures(provider.sent("b")[-1])


@pytest.mark.parametrize(("first", "second"), [*permutations(THINKERS, 2)])
def test_an_agent_changes_provider_in_the_middle_of_a_tool_loop(first, second):
    with StrictProvider([LOOK, LOOK, LOOK, "Done."]) as provider:
        models = iter(provider.model(name) for name in (first, second, second, first))
        Team(Agent("a", model=lambda ctx: next(models), tools=[look])).run_sync("Help.")
    _, switched, stayed, returned = provider.sent("a")
    assert not signatures(switched)
    assert signatures(stayed)
    assert signatures(returned)
    assert set(signatures(returned)).isdisjoint(signatures(stayed))


@pytest.mark.parametrize("api", ["openai-chat", "anthropic", "mistral:mistral-large-2411"])
async def test_an_illegal_call_id_is_mapped_for_the_request_and_kept_in_storage(api):
    odd = "fn.look:0" + "0" * 64
    with StrictProvider(
        [ToolCall("", "look", '{"query": ""}', odd), transfer("b"), "Done.", "Again."]
    ) as provider:
        team = pair(provider, "openrouter", api)
        await team.run("Help.", thread="t")
        moved = team.override(model=provider.model(api))
        await moved.transfer("t", "a")
        await moved.run("More.", thread="t")
    assert odd not in json.dumps([request.body for request in provider.requests])
    assert (await team.threads.messages("t"))[1].tool_calls[0].provider_id == odd


@pytest.mark.parametrize("api", APIS)
def test_a_stage_without_tools_reads_earlier_tool_use_as_text(api):
    with StrictProvider([LOOK, "Found.", "Done."]) as provider:
        Team(Agent("a", tools=[look], then=Agent("b")), model=provider.model(api)).run_sync("Help.")
    sent = json.dumps(provider.sent("b"))
    assert "Found it." in sent
    assert not re.search(r'"(tools|tool_calls|tool_use|function_call|functionCall)"', sent)


@pytest.mark.parametrize("api", [*APIS, "mistral", "vllm"])
@pytest.mark.parametrize("note", [True, False])
def test_a_request_never_ends_on_another_agents_turn(api, note):
    with StrictProvider(["The draft.", "Good."]) as provider:
        writer = Agent("writer", then=Handoff(Agent("critic"), note=note))
        Team(writer, model=provider.model(api)).run_sync("Write.")
    turns = history(provider.sent("critic")[0])
    assert "The draft." in json.dumps(turns)
    assert turns[-1]["role"] not in ("assistant", "model")
    assert all(turn["content"] == "" for turn in turns if turn["role"] in ("assistant", "model"))


@pytest.mark.parametrize("api", [*APIS, "anthropic:claude-opus-4-8", "vllm"])
@pytest.mark.parametrize("role", ["user", "assistant", "system"])
def test_an_image_in_any_role_reaches_both_sides_of_a_handoff(api, role):
    shown = Message(role, "See this.", attachments=(Attachment.from_url("https://example.com/a.png"),))
    with StrictProvider([transfer("b"), "A cat."]) as provider:
        pair(provider, api, api).run_sync([Message("user", "Hi."), shown, Message("user", "What is it?")])
    assert [json.dumps(request.body).count("example.com/a.png") for request in provider.requests] == [1, 1]
