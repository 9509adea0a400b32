"""Real providers' replies, read by Tasuki and by the vendor's own SDK from the same socket."""

import json
import random
import re

import anthropic
import openai
import pytest
from google import genai
from models.canned import Answer, Ear, ask

from tasuki import errors
from tasuki.models import Model
from tasuki.models.http.sse import EventStream

HI = [{"role": "user", "content": "Hi."}]
STOPS = {
    errors.ReplyTruncated: ("length", "max_tokens", "max_output_tokens", "MAX_TOKENS"),
    errors.ModelRefusal: ("refusal", "content_filter", "SAFETY"),
}
ERRORS = {
    errors.AuthenticationError: ("API key",),
    errors.ContextOverflow: ("too long", "maximum context", "context size"),
    errors.RateLimitError: ("rate limit", "quota"),
    errors.ModelBehaviorError: ("tool_use_failed",),
    errors.ReplyTruncated: ("Token limit reached",),
}


def read_chat(client, streamed):
    answer = client.chat.completions.create(model="m", messages=HI, stream=streamed)
    text, calls, stop, usage = "", {}, None, None
    for chunk in answer if streamed else [answer]:
        usage = chunk.usage or usage
        for choice in chunk.choices:
            message = choice.delta if streamed else choice.message
            content = message.content or ""
            text += content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
            stop = "refusal" if message.refusal or stop == "refusal" else choice.finish_reason or stop
            for place, call in enumerate(message.tool_calls or ()):
                whole = calls.setdefault(call.index if streamed else place, [call.id, call.function.name, ""])
                whole[2] += call.function.arguments or ""
    read, written = usage.prompt_tokens_details, usage.completion_tokens_details
    details = (read and read.cached_tokens) or 0, (written and written.reasoning_tokens) or 0
    calls = [(ident, name, json.loads(arguments or "{}")) for ident, name, arguments in calls.values()]
    return text, calls, stop, (usage.prompt_tokens, usage.completion_tokens, *details)


def read_responses(client, streamed):
    answer = client.responses.create(model="m", input="Hi.", stream=streamed)
    answer = list(answer)[-1].response if streamed else answer
    calls = [(i.call_id, i.name, json.loads(i.arguments)) for i in answer.output if i.type == "function_call"]
    refused = any(p.type == "refusal" for i in answer.output if i.type == "message" for p in i.content)
    stop = "refusal" if refused else answer.incomplete_details and answer.incomplete_details.reason
    usage = answer.usage
    details = usage.input_tokens_details.cached_tokens, usage.output_tokens_details.reasoning_tokens
    return answer.output_text, calls, stop, (usage.input_tokens, usage.output_tokens, *details)


def read_anthropic(client, streamed):
    if streamed:
        with client.messages.stream(model="m", messages=HI, max_tokens=9) as stream:
            answer = stream.get_final_message()
    else:
        answer = client.messages.create(model="m", messages=HI, max_tokens=9)
    text = "".join(block.text for block in answer.content if block.type == "text")
    calls = [(block.id, block.name, block.input) for block in answer.content if block.type == "tool_use"]
    usage, cached = answer.usage, answer.usage.cache_read_input_tokens or 0
    inputs = usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0)
    thinking = usage.output_tokens_details.thinking_tokens if usage.output_tokens_details else 0
    return text, calls, answer.stop_reason, (inputs, usage.output_tokens, cached, thinking)


def read_gemini(client, streamed):
    models, request = client.models, {"model": "m", "contents": "Hi."}
    chunks = (
        list(models.generate_content_stream(**request)) if streamed else [models.generate_content(**request)]
    )
    calls = [(call.id or "", call.name, call.args or {}) for c in chunks for call in c.function_calls or ()]
    usage, stop = chunks[-1].usage_metadata, chunks[-1].candidates[0].finish_reason
    thoughts, cached = usage.thoughts_token_count or 0, usage.cached_content_token_count or 0
    counts = usage.prompt_token_count, (usage.candidates_token_count or 0) + thoughts, cached, thoughts
    return "".join(chunk.text or "" for chunk in chunks), calls, stop, counts


def open_openai(url):
    return openai.OpenAI(base_url=url, api_key="k", max_retries=0)


APIS = {
    "openai-chat": ("openai-chat", read_chat, open_openai),
    "openai-responses": ("openai", read_responses, open_openai),
    "anthropic": (
        "anthropic",
        read_anthropic,
        lambda url: anthropic.Anthropic(base_url=url, api_key="k", max_retries=0),
    ),
    "gemini": ("google", read_gemini, lambda url: genai.Client(api_key="k", http_options={"base_url": url})),
}


def exchanges(shared, api):
    files = sorted((shared / "recordings" / api).glob("*.json"))
    assert files
    return [(file.name, each) for file in files for each in json.loads(file.read_bytes())["exchanges"]]


async def outcome(model):
    ear = Ear()
    try:
        reply = await ask(model, ear)
    except errors.ModelError as error:
        return type(error)
    assert ear.heard == reply.text
    calls = [(call.provider_id, call.name, json.loads(call.arguments)) for call in reply.calls]
    usage = reply.usage
    return (
        reply.text,
        calls,
        (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.reasoning_tokens),
    )


@pytest.mark.parametrize("api", APIS)
async def test_every_recorded_reply_reads_as_in_the_vendors_sdk(shared, server, api):
    provider, read, connect = APIS[api]
    model, client = Model(f"{provider}:m", base_url=server.url, retries=0), connect(server.url)
    for name, exchange in exchanges(shared, api):
        body, status, kind = exchange["response"], exchange["status"], exchange["content_type"]
        server.answers = [Answer(body, status, kind)]
        try:
            text, calls, stop, usage = read(client, "event-stream" in kind)
            text = text.partition("<think>")[0]  # one host leaves reasoning in the text
            expected = next((error for error, stops in STOPS.items() if stop in stops), (text, calls, usage))
        except (openai.APIError, anthropic.APIError, genai.errors.APIError):
            expected = next(
                (e for e, signs in ERRORS.items() if any(s in body for s in signs)), errors.ModelError
            )
        for piece in (len(body), 61):
            server.answers = [Answer(body, status, kind, piece=piece)]
            assert await outcome(model) == expected, name


@pytest.mark.parametrize("api", APIS)
async def test_a_reply_has_the_first_id_and_model_that_its_provider_gave(shared, server, api):
    model = Model(f"{APIS[api][0]}:m", base_url=server.url, retries=0)
    fields = ("responseId", "modelVersion") if api == "gemini" else ("id", "model")
    for name, exchange in exchanges(shared, api):
        body, kind = exchange["response"], exchange["content_type"]
        server.answers = [Answer(body, exchange["status"], kind)]
        try:
            response = (await ask(model, Ear())).response
        except errors.ModelError:
            continue
        if "event-stream" in kind:
            expected = [(re.findall(rf'"{field}": ?"([^"]+)"', body) or [""])[0] for field in fields]
        else:
            expected = [json.loads(body).get(field, "") for field in fields]
        assert [response.id, response.model] == expected, name
        assert (response.first_chunk is not None) == ("event-stream" in kind)


@pytest.mark.parametrize("api", APIS)
async def test_a_stream_cut_before_its_finish_is_never_an_answer(shared, server, api):
    model = Model(f"{APIS[api][0]}:m", base_url=server.url, retries=0)
    for name, exchange in exchanges(shared, api):
        if "event-stream" in exchange["content_type"]:
            server.answers = [Answer(exchange["response"][:700], type="text/event-stream")]
            if (
                "finishReason" not in server.answers[0].body
                and '"finish_reason":"' not in server.answers[0].body
            ):
                assert await outcome(model) is errors.ModelError, name


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_events_do_not_depend_on_how_bytes_are_split(newline):
    data = ": ping\n\nevent: a\ndata: 襷\n\ndata:[1,\ndata:2]\n\n\ndata: end".encode().replace(b"\n", newline)
    for seed in range(200):
        cuts = sorted(random.Random(seed).sample(range(1, len(data)), seed % (len(data) - 1) + 1))
        stream = EventStream()
        events = [e for a, b in zip([0, *cuts], [*cuts, None], strict=True) for e in stream.feed(data[a:b])]
        assert events + stream.end() == ["襷".encode(), b"[1,\n2]", b"end"]
