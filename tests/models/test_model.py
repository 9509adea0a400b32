"""Calls that go wrong, and the ways to reach a provider."""

import asyncio
import base64
import json
import pickle
import ssl
import struct
import subprocess
import sys
import traceback
from zlib import crc32

import anthropic
import openai
import pytest
import trustme
from google.oauth2.credentials import Credentials
from models.canned import Answer, Ear, Server, ask, fails, says, streams

from tasuki import Agent, Limits, Team, errors
from tasuki.models import Model, default_model
from tasuki.models.prices import with_cost

KEY = "sk-very-secret-key"
HALF = {"choices": [{"delta": {"content": "Hal"}}]}
CLAUDE = {"content": [{"type": "text", "text": "Hello."}], "stop_reason": "end_turn"}
GEMINI = {"candidates": [{"content": {"parts": [{"text": "Hello."}]}, "finishReason": "STOP"}]}


def chat(server, **settings):
    return Model("openai-chat:gpt-5.5", base_url=server.url, api_key=KEY, **settings)


@pytest.mark.parametrize(
    ("name", "settings", "hint"),
    [
        ("gpt-5.5", {}, "provider:name"),
        ("antropic:x", {}, "'anthropic'"),
        ("openai:x", {"temprature": 1}, "'temperature'"),
        ("openai:x", {"retries": -1}, "retries"),
        ("openai:x", {"base_url": "localhost:1"}, "http://"),
        ("openai:x", {"client": object()}, "openai SDK"),
    ],
)
def test_a_mistake_is_named_at_once(name, settings, hint):
    with pytest.raises(errors.TeamError, match=hint):
        Model(name, **settings)


async def test_keys_and_addresses_come_from_the_environment(server, monkeypatch):
    model = Model("anthropic:claude-sonnet-5-5")
    with pytest.raises(errors.AuthenticationError, match=r"clerk.*ANTHROPIC_API_KEY"):
        await ask(model)
    assert default_model() is None
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
    server.answers = [Answer(GEMINI)]
    await ask(Model(default_model()))
    assert server.seen[0].path == "/v1beta/models/gemini-3.8-flash:generateContent"
    assert server.seen[0].headers["x-goog-api-key"] == KEY


async def test_a_team_hands_over_between_providers(server):
    transfer = {"type": "tool_use", "id": "toolu_1", "name": "transfer_to_billing", "input": {}}
    server.answers = [Answer({"content": [transfer], "stop_reason": "tool_use"}), fails(503), Answer(GEMINI)]
    billing = Agent("billing", "Bill.", model=Model("google:gemini-3.8-flash", base_url=server.url))
    claude = Model("anthropic:claude-sonnet-5-5", base_url=server.url)
    async with Team(Agent("triage", "Route.", handoffs=[billing]), model=claude) as team:
        result = await team.run("I was charged twice.")
    assert (result.output, result.agent) == ("Hello.", "billing")
    assert b"charged twice" in server.seen[-1].body


async def test_retries_wait_as_long_as_asked(server):
    server.answers, ear = [fails(429, retry_after_ms="20"), fails(529), says("At last.")], Ear()
    assert (await ask(chat(server), ear)).text == "At last."
    assert [retry.delay for retry in ear.retries] == [0.02, 0]


@pytest.mark.parametrize(
    ("answer", "kind", "attempts"),
    [
        (fails(429), errors.RateLimitError, 3),
        (fails(429, "insufficient_quota"), errors.RateLimitError, 1),
        (fails(429, retry_after="3600"), errors.RateLimitError, 1),
        (fails(500, x_should_retry="false"), errors.ModelError, 1),
        (fails(400, "prompt is too long"), errors.ContextOverflow, 1),
        (fails(400, "tool_use_failed"), errors.ModelBehaviorError, 3),
        (fails(401), errors.AuthenticationError, 1),
    ],
)
async def test_only_passing_faults_are_retried(server, answer, kind, attempts):
    server.answers = [answer]
    with pytest.raises(kind, match=answer.body["error"]["message"]) as caught:
        await ask(chat(server))
    assert (type(caught.value), caught.value.status, len(server.seen)) == (kind, answer.status, attempts)


@pytest.mark.parametrize(
    ("answer", "transient", "input_refused"),
    [
        (fails(429), True, False),
        (fails(503), True, False),
        (streams(HALF, then="drop"), True, False),
        (fails(400, "Could not process image"), False, True),
        (fails(400, "content_filter"), False, True),
        (fails(500, "image input is not supported"), False, True),
        (fails(400, "API key not valid."), False, False),
        (fails(400, "prompt is too long"), False, False),
        (Answer({"error": {"message": "Too low.", "param": "temperature"}}, 400), False, False),
        (Answer({"error": {"message": "Bad image.", "param": "messages[1]"}}, 400), False, True),
        (fails(404, "No such model."), False, False),
    ],
)
async def test_an_error_says_whether_it_is_transient_or_about_the_input(
    server, answer, transient, input_refused
):
    server.answers = [answer]
    with pytest.raises(errors.ModelError) as caught:
        await ask(chat(server, retries=0))
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.transient, error.input_refused) == (transient, input_refused)


@pytest.mark.parametrize(
    ("message", "limit", "size"),
    [
        ("prompt is too long: 3333404 tokens > 200000 maximum", 200000, 3333404),
        ("request (2009 tokens) exceeds the available context size (512 tokens)", 512, 2009),
        ("maximum context length is 8,192 tokens. However, you requested 9000 tokens", 8192, 9000),
        ("maximum context length is 4097 tokens. However, your messages resulted in 5000", 4097, 5000),
        ("The input token count (1200) exceeds the maximum number of tokens allowed (1000).", 1000, 1200),
        ("Prompt contains 40 tokens, too large for model with 32 maximum context length", 32, 40),
        ("prompt too long; exceeded max context length by 1119046 tokens", None, None),
    ],
)
async def test_an_overflow_has_the_limit_and_the_size_that_the_provider_states(server, message, limit, size):
    server.answers = [fails(400, message)]
    with pytest.raises(errors.ContextOverflow) as caught:
        await ask(chat(server))
    assert (caught.value.limit, caught.value.size) == (limit, size)


@pytest.mark.parametrize("then", ["end", "drop", "stall"])
async def test_a_broken_stream_is_void_and_the_fallback_answers(server, then):
    server.answers, ear = [streams(HALF, then=then), Answer(CLAUDE)], Ear()
    spare = Model("anthropic:claude-sonnet-5-5", base_url=server.url)
    reply = await ask(chat(server, retries=0, timeout=0.5, fallback=spare), ear)
    assert (reply.text, ear.heard, reply.model) == ("Hello.", "Hello.", spare.name)
    assert [retry.model for retry in ear.retries] == [spare.name]


async def test_a_reply_may_outlast_the_timeout_if_it_keeps_coming(server):
    server.answers = [Answer(says("Slowly.").body, piece=5, pause=0.05)]
    assert (await ask(chat(server, retries=0, timeout=1))).text == "Slowly."


async def test_each_silent_call_has_its_own_timeout(server):
    server.answers = [streams(HALF, then="stall")]
    patient, *hasty = (asyncio.create_task(ask(chat(server, retries=0, timeout=t))) for t in (600, 0.3, 0.1))
    errors_of_hasty = await asyncio.gather(*hasty, return_exceptions=True)
    assert [str(error).partition("came for ")[2] for error in errors_of_hasty] == ["0.3 s.", "0.1 s."]
    assert [task.cancelling() for task in hasty] == [0, 0]
    assert patient.cancel()
    with pytest.raises(asyncio.CancelledError):
        await patient


async def test_calls_with_one_timeout_each_expire_whenever_they_start(server):
    server.answers = [streams(HALF, then="stall")]
    model = chat(server, retries=0, timeout=0.2)

    async def ask_after(seconds):
        await asyncio.sleep(seconds)
        with pytest.raises(errors.ModelError, match="timed out"):
            await ask(model)

    await asyncio.gather(ask_after(0), ask_after(0.1))
    await ask_after(0)  # no call is in flight, so their timer has ended


async def test_a_password_in_the_environments_url_is_hidden_and_excludes_a_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("//", f"//me:{KEY}@"))
    with pytest.raises(errors.AuthenticationError, match="Remove one"):
        await ask(Model("openai-chat:mine", api_key="another"))
    server.answers = [fails(401, KEY)]
    with pytest.raises(errors.AuthenticationError, match=r"\[hidden\]"):
        await ask(Model("openai-chat:mine"))


async def test_a_key_is_never_shown_pickled_or_sent_on(server):
    model, ear = chat(server, headers={"x-token": KEY[::-1]}), Ear()
    with Server() as other:
        server.answers = [fails(500, f"{KEY} {KEY[::-1]}"), fails(307, location=other.url)]
        with pytest.raises(errors.ModelError, match="redirect") as caught:
            await ask(model, ear)
    shown = f"{model!r} {ear.retries} {traceback.format_exception(caught.value)} {pickle.dumps(model)}"
    assert (KEY in shown, KEY[::-1] in shown, other.seen) == (False, False, [])
    assert pickle.loads(pickle.dumps(model)).name == model.name


async def test_a_key_in_the_urls_query_is_not_pickled(server):
    model = Model("openai-chat:mine", base_url=f"{server.url}?key={KEY}&api-version=1")
    await ask(pickle.loads(pickle.dumps(model)))
    assert server.seen[0].path == "/chat/completions?api-version=1"


async def test_cost_is_the_users_price_or_the_listed_one(server):
    assert (await ask(chat(server, price=(2, 10)))).usage.cost == pytest.approx(0.003)
    usage = (await ask(chat(server))).usage
    assert with_cost(usage, "openai:gpt-4o-mini", 1.8e9).cost == pytest.approx(0.00021)
    assert with_cost(usage, "ollama:mine", 1.8e9).cost is None
    assert not chat(server, fallback="ollama:mine").priced


async def test_a_reply_without_usage_is_not_free(server):
    server.answers = [Answer({"choices": says("Hello.").body["choices"]})]
    team = Team(Agent("writer", then=Agent("editor")), model=chat(server))
    assert (await team.run("Hi.")).usage.cost is None
    with pytest.raises(errors.LimitExceeded, match="reported no usage"):
        await team.run("Hi.", limits=Limits(cost=100))


async def test_half_a_surrogate_pair_goes_both_ways(server):
    server.answers = [says("a\ud83d")]
    assert (await ask(chat(server), text="b\udc00")).text == "a\ufffd"
    assert "b\ufffd" in server.seen[0].body.decode()


async def test_a_proxy_is_used_unless_the_host_is_exempt(server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:word@"))
        await ask(chat(server))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        await ask(chat(server))
    assert [seen.path for seen in proxy.seen] == [f"{server.url}/chat/completions"]
    assert proxy.seen[0].headers["proxy-authorization"] == "Basic bWU6d29yZA=="
    assert len(server.seen) == 1


async def test_a_private_authority_must_be_named(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Server(tls) as server:
        with pytest.raises(errors.ModelError, match="SSL_CERT_FILE"):
            await ask(chat(server))
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (await ask(chat(server))).text == "Hello."


@pytest.mark.parametrize("kind", [openai.AzureOpenAI, openai.AsyncAzureOpenAI])
async def test_azure_through_its_client(server, kind):
    server.answers, ear = [fails(429, KEY), says("Hello.")], Ear()
    client = kind(azure_endpoint=server.url, api_key=KEY, api_version="v")
    assert (await ask(Model("openai-chat:mine", client=client), ear)).text == "Hello."
    assert server.seen[1].path == "/openai/deployments/mine/chat/completions?api-version=v"
    assert [retry.reason for retry in ear.retries] == ["openai-chat:mine: [hidden] (HTTP 429)"]


@pytest.mark.parametrize("kind", [anthropic.AnthropicVertex, anthropic.AsyncAnthropicVertex])
async def test_claude_on_vertex_through_its_client(server, kind):
    server.answers = [Answer(CLAUDE)]
    client = kind(region="eu", project_id="p", access_token=KEY, base_url=server.url)
    assert (await ask(Model("anthropic:claude-haiku-4-5", client=client))).text == "Hello."
    assert server.seen[0].path.endswith("/models/claude-haiku-4-5:rawPredict")


def aws_frame(event):
    headers = b"\x0d:message-type\x07\x00\x05event\x0b:event-type\x07\x00\x05chunk"
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    frame = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", crc32(frame))


@pytest.mark.parametrize("kind", [anthropic.AnthropicBedrock, anthropic.AsyncAnthropicBedrock])
async def test_claude_streams_from_bedrock_through_its_client(server, kind):
    events = [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello."}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ]
    server.answers = [Answer(b"".join(map(aws_frame, events)), type="application/vnd.amazon.eventstream")]
    client = kind(api_key=KEY, aws_region="us-east-1", base_url=server.url)
    assert (
        await ask(Model("anthropic:us.anthropic.claude-sonnet-5-5", client=client), Ear())
    ).text == "Hello."


async def test_gemini_on_vertex_fetches_one_token(server):
    server.answers = [Answer({"access_token": KEY, "expires_in": 3600}), Answer(GEMINI)]
    credentials = Credentials(None, "refresh", token_uri=server.url, client_id="i", client_secret="s")
    model = Model("vertex:gemini-3.8-flash", base_url=server.url, project="p", credentials=credentials)
    assert (await ask(model)).text == (await ask(model)).text == "Hello."
    _, _, last = server.seen
    assert last.path.startswith("/v1/projects/p/locations/global/publishers/google/models/gemini-3.8-flash:")
    assert last.headers["authorization"] == f"Bearer {KEY}"


PROGRAM = """
import asyncio, gc, os, sys, threading
from models.canned import ask
from tasuki.models import Model
model = Model("openai-chat:m", base_url=sys.argv[1])
for _ in range(3):
    asyncio.run(ask(model))
gc.collect()
assert not [o for o in gc.get_objects() if type(o).__name__ == "ClientSession" and not o.closed]
asyncio.new_event_loop().run_until_complete(ask(model))
if hasattr(os, "fork"):
    if not os.fork():
        asyncio.run(ask(model))
        sys.exit()
    assert os.wait()[1] == 0
closed = asyncio.new_event_loop()
closed.run_until_complete(ask(model))
closed.close()
background = asyncio.new_event_loop()
threading.Thread(target=background.run_forever, daemon=True).start()
print(asyncio.run_coroutine_threadsafe(ask(model), background).result().text)
"""


def test_one_model_serves_many_loops_and_exits_quietly(server, pytestconfig):
    command = [sys.executable, "-c", PROGRAM, server.url]
    done = subprocess.run(command, cwd=pytestconfig.rootpath / "tests", capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hello.\n", "")
