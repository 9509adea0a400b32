"""The strict provider, judged by the vendors' SDKs."""

import json

import anthropic
import httpx
import openai
import pytest
from google import genai

from tasuki import (
    Agent,
    AuthenticationError,
    ContextOverflow,
    ModelError,
    ModelRefusal,
    RateLimitError,
    ReplyTruncated,
    Team,
    Usage,
    UsageError,
)
from tasuki.testing import BrokenStream, Reply, ScriptError, StrictProvider, call, transfer

APIS = ["openai-chat", "openai-responses", "anthropic", "gemini"]
USAGE = Usage(1, input_tokens=100, output_tokens=20)
STEP = Reply("Let me look.", [call("look", city="São Paulo"), call("clock")], USAGE)
STREAMED = pytest.mark.parametrize("stream", [False, True])


def chat(url, stream, history):
    with openai.OpenAI(base_url=url, api_key="k", _strict_response_validation=True) as client:
        request = {"model": "gpt-5.5", "messages": history}
        if stream:
            with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
                reply = events.get_final_completion()
        else:
            reply = client.chat.completions.create(**request)
    message = reply.choices[0].message
    calls = message.tool_calls or []
    history += [message, *({"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in calls)]
    made = [(c.function.name, json.loads(c.function.arguments)) for c in calls]
    return message.content, made, reply.usage.total_tokens


def responses(url, stream, history):
    with openai.OpenAI(base_url=url, api_key="k", _strict_response_validation=True) as client:
        request = {"model": "gpt-5.5", "input": history, "store": False}
        if stream:
            with client.responses.stream(**request) as events:
                reply = events.get_final_response()
        else:
            reply = client.responses.create(**request)
    calls = [item for item in reply.output if item.type == "function_call"]
    history += [
        *reply.output,
        *({"type": "function_call_output", "call_id": c.call_id, "output": ""} for c in calls),
    ]
    return reply.output_text, [(c.name, json.loads(c.arguments)) for c in calls], reply.usage.total_tokens


def messages(url, stream, history):
    with anthropic.Anthropic(base_url=url, api_key="k", _strict_response_validation=True) as client:
        request = {"model": "claude-sonnet-5-5", "max_tokens": 100, "messages": history}
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": c.id, "content": "ok"} for c in calls]
    history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    text = "".join(block.text for block in reply.content if block.type == "text")
    return text, [(c.name, c.input) for c in calls], reply.usage.input_tokens + reply.usage.output_tokens


def gemini(url, stream, history):
    with genai.Client(api_key="k", http_options={"base_url": url}) as client:
        request = {"model": "gemini-3.8-flash", "contents": history}
        models = client.models
        chunks = (
            [*models.generate_content_stream(**request)] if stream else [models.generate_content(**request)]
        )
    parts = [part for chunk in chunks for part in chunk.parts]
    calls = [part.function_call for part in parts if part.function_call]
    results = [genai.types.Part.from_function_response(name=c.name, response={}) for c in calls]
    history += [
        genai.types.Content(role="model", parts=parts),
        genai.types.Content(role="user", parts=results),
    ]
    text = "".join(part.text or "" for part in parts)
    return text, [(c.name, c.args) for c in calls], chunks[-1].usage_metadata.total_token_count


SDKS = dict(zip(APIS, [chat, responses, messages, gemini], strict=True))


def opening(api):
    return [
        {"role": "user", "parts": [{"text": "Hi"}]} if api == "gemini" else {"role": "user", "content": "Hi"}
    ]


@STREAMED
@pytest.mark.parametrize("api", APIS)
def test_the_vendors_sdk_reads_its_replies_and_may_send_them_back(api, stream):
    with StrictProvider([STEP, Reply("Sunny.", usage=USAGE)]) as provider:
        url, history = provider.url(api), opening(api)
        calls = [("look", {"city": "São Paulo"}), ("clock", {})]
        assert SDKS[api](url, stream, history) == ("Let me look.", calls, 120)
        assert SDKS[api](url, stream, history) == ("Sunny.", [], 120)


@pytest.mark.parametrize("api", APIS)
def test_the_vendors_sdk_sees_a_refusal_as_a_bad_request(api):
    provider, history = StrictProvider([STEP]), opening(api)
    SDKS[api](provider.url(api), False, history)
    refusals = (openai.BadRequestError, anthropic.BadRequestError, genai.errors.ClientError)
    with pytest.raises(refusals, match=r"400.*calls"):
        SDKS[api](provider.url(api), False, history[:-1])
    with pytest.raises(ScriptError, match="A provider would refuse"), provider:
        pass


@STREAMED
@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "kind", [AuthenticationError, RateLimitError, ContextOverflow, ModelRefusal, ReplyTruncated, ModelError]
)
async def test_an_error_in_the_script_crosses_the_wire_as_its_type(api, stream, kind):
    with StrictProvider([kind("Not now.")]) as provider, pytest.raises(ModelError) as caught:
        await Team(Agent("a"), model=provider.model(api, retries=0)).run(
            "Hi", on_event=print if stream else None
        )
    assert type(caught.value) is kind


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("event", [False, True])
async def test_a_stream_that_breaks_says_so_before_its_text_comes_again(api, event):
    with StrictProvider([BrokenStream("It is", event=event), "It is sunny."]) as provider:
        team = Team(Agent("a"), model=provider.model(api, retries=0, fallback=provider.model(api)))
        marks = [
            getattr(e, "text", "|")
            async for e in team.stream("Hi")
            if e.type in ("text_delta", "model_retried")
        ]
    assert "".join(marks) == "It is|It is sunny."


@pytest.mark.parametrize("api", APIS)
def test_a_team_recovers_from_a_full_context_window(api):
    history = [{"role": role, "content": "word " * 100} for role in ["user", "assistant"] * 10]
    with StrictProvider(["Fits."], repeat=True, context_window=1000) as provider:
        result = Team(Agent("a"), model=provider.model(api)).run_sync(
            [*history, {"role": "user", "content": "Hi"}]
        )
    assert result.output == "Fits."
    assert len(provider.requests) > 1


def test_each_agent_has_its_own_script_and_requests():
    with StrictProvider({"b": [lambda request: request.instructions], "a": [transfer("b")]}) as provider:
        b = Agent("b", "Be kind.", model=provider.model("anthropic:claude-haiku-4-5"))
        assert (
            Team(Agent("a", handoffs=[b]), model=provider.model("mistral")).run_sync("Hi").output
            == "Be kind."
        )
    assert [request.host for request in provider.requests] == ["api.mistral.ai", "api.anthropic.com"]
    assert [body["model"] for body in provider.sent("b")] == ["claude-haiku-4-5"]


def test_a_script_that_runs_out_raises_in_the_test():
    with pytest.raises(ScriptError, match="no step left for 'a'"), StrictProvider([]) as provider:
        Team(Agent("a"), model=provider.model()).run_sync("Hi")


def test_mistakes_are_named():
    with StrictProvider([]) as provider:
        with pytest.raises(UsageError, match="Did you mean 'anthropic'"):
            provider.model("antropic")
        assert httpx.post(provider.url() + "/embeddings", json={}).status_code == 404
        assert httpx.post(provider.url() + "/responses", content="[").status_code == 400
