"""The rules pass what real providers passed, and catch damage to a valid request."""

import copy
import json
from contextlib import closing

import httpx
import pytest

from tasuki import Agent, Team
from tasuki.testing import StrictProvider, broken_rules, call


def test_they_agree_with_real_providers(shared):
    with closing(StrictProvider(["Hi."], repeat=True)) as provider, httpx.Client() as client:
        origin = httpx.URL(provider.url())
        for file in sorted(shared.glob("recordings/*/*.json")):
            recording = json.loads(file.read_text(encoding="utf-8"))
            for exchange in recording["exchanges"]:
                url = origin.join(f"/{recording['host']}{exchange['path']}")
                answer = client.post(url, json=exchange["request"])
                assert answer.status_code == 200 or exchange["status"] != 200, (file.name, answer.text)
    assert len(provider.requests) > 100
    caught = " ".join(problem for request in provider.requests for problem in request.problems)
    for reason in ("may not be recursive", "At most 20 tools", "without its required following item"):
        assert reason in caught


def look(city: str) -> str:
    return "Sunny."


@pytest.fixture(scope="module")
def valid():
    """For each model, the request that follows a call and its result."""
    settings = {"anthropic:claude-haiku-4-5": {"reasoning": "low"}}
    with StrictProvider([call("look", city="Oslo"), "Done."], repeat=True) as provider:
        requests = {}
        for name in {name for name, *_ in DAMAGE}:
            model = provider.model(name, **settings.get(name, {}))
            Team(Agent("a", "Be kind.", tools=[look]), model=model).run_sync("Hi")
            requests[name] = provider.requests[-1]
    return requests


GONE = object()
USER = {"role": "user", "content": "Hi"}
DAMAGE = [
    ("openai-chat", "messages.3", GONE, "followed by a tool message"),
    ("openai-chat", "messages.2", GONE, "answers no call"),
    ("openai-chat", "messages.2.tool_calls.0.function.arguments", {}, "string of JSON"),
    ("openai-chat", "messages.2.tool_calls.0.id", "x" * 65, "call id"),
    ("openai-chat", "messages.1.content", None, "must have content"),
    ("openai-chat", "tools.0.function.name", "look up", "tool name"),
    ("openai-chat", "tools.0.function.parameters.required", [], "as required"),
    ("openai-chat", "tools", [], "empty list"),
    ("openai-chat", "model", "gpt-6-luna", "reasoning_effort 'none'"),
    ("openai-chat", "max_tokens", 5, "max_completion_tokens"),
    ("openai-chat", "messages", GONE, "'messages' is missing"),
    ("openai-chat", "messages", 5, "wrong type"),
    ("vllm", "messages.0", USER, "take turns"),
    ("vllm", "messages.1.role", "system", "one system message"),
    ("deepseek", "messages.2.reasoning_content", GONE, "reasoning_content"),
    ("deepseek", "tool_choice", "required", "cannot be forced"),
    ("groq", "messages.2.reasoning_content", "Hm.", "reasoning_content"),
    ("mistral:mistral-large-2411", "messages.3.tool_call_id", "call_1", "call id"),
    ("openrouter", "messages.2.reasoning_details.0.text", "Edited.", "Invalid signature"),
    ("openai", "input.3", GONE, "No output was found"),
    ("openai", "input.2", GONE, "No call was found"),
    ("openai", "input.1", GONE, "without its required reasoning"),
    ("openai", "input.2.id", GONE, "without its required following"),
    ("openai", "input.2.id", "toolu_1", "must start with 'fc'"),
    ("openai", "input.1.encrypted_content", GONE, "is not stored"),
    ("openai", "input.1.id", "rs_other", "invalid_encrypted_content"),
    ("openai", "model", "gpt-4.1", "does not reason"),
    ("anthropic", "messages.2", USER, "must hold just their results"),
    ("anthropic", "messages.2", {"role": "assistant", "content": "So"}, "ends on the assistant"),
    ("anthropic", "messages.0.content", " ", "is empty"),
    ("anthropic", "messages.0.role", "system", "must follow a user turn"),
    ("anthropic", "messages.1.content.0.thinking", "Edited.", "Invalid signature"),
    ("anthropic", "messages.1.content.0.signature", "", "must have its signature"),
    ("anthropic", "messages.0.content", "Edited.", "bound to a different conversation"),
    ("anthropic", "system.0.text", "Edited.", "bound to a different conversation"),
    ("anthropic", "tools.0.description", "Edited.", "bound to a different conversation"),
    ("anthropic", "tool_choice", {"type": "any"}, "cannot be forced"),
    ("anthropic", "temperature", 0, "sampling"),
    ("anthropic:claude-haiku-4-5", "messages.1.content", [{"type": "text", "text": "So"}], "still open"),
    ("anthropic:claude-haiku-4-5", "max_tokens", 100, "budget_tokens"),
    ("google", "contents.2", GONE, "must hold just their responses"),
    ("google", "contents.0", GONE, "may not open"),
    ("google", "contents.0.parts", [], "no parts"),
    ("google", "contents.1.parts.0.thoughtSignature", GONE, "missing a thoughtSignature"),
    ("google", "contents.1.parts.0.functionCall.args", {}, "Corrupted thought signature"),
    ("google:gemini-2.5-flash", "generationConfig", {"responseMimeType": "application/json"}, "JSON output"),
]


def problems_after(request, place, value):
    holder = body = copy.deepcopy(request.body)
    *parents, last = [int(key) if key.isdigit() else key for key in place.split(".")]
    for key in parents:
        holder = holder[key]
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value
    return " ".join(broken_rules(request.api, request.host, request.path, body))


@pytest.mark.parametrize(("name", "place", "value", "reason"), DAMAGE)
def test_damage_is_caught(valid, name, place, value, reason):
    assert reason in problems_after(valid[name], place, value)


def test_another_providers_signature_is_refused(valid):
    foreign = valid["anthropic"].body["messages"][1]["content"][0]["signature"]
    assert "Corrupted" in problems_after(valid["google"], "contents.1.parts.0.thoughtSignature", foreign)


def test_older_claude_models_do_not_bind_thinking_to_the_prefix(valid):
    assert not problems_after(valid["anthropic:claude-haiku-4-5"], "system.0.text", "Edited.")
