"""What each model is sent, how a user corrects it, and how a refusal does."""

import json
import ssl
import sys

import anthropic
import pytest
import truststore
from models.canned import Answer, Ear, ask, fails, says

from tasuki import Agent, Attachment, Model, Team, errors
from tasuki.completion import FINAL_ANSWER, AgentPrompt, Request, ToolSpec
from tasuki.messages import Message, ToolCall
from tasuki.models.http import transport
from tasuki.models.prices import with_cost
from tasuki.testing import StrictProvider

SCHEMA = {"type": "object", "properties": {"q": {"type": "string"}}, "required": ["q"]}
LOOK = ToolSpec("look", "Look.", SCHEMA)
CLAUDE = Answer({"content": [{"type": "text", "text": "Hello."}], "stop_reason": "end_turn"})
RESPONSE = Answer({"output": [{"type": "message", "content": [{"type": "output_text", "text": "Hello."}]}]})
NOTE = [Message("user", "Hi."), Message("system", "Yours now.")]
ARN = "anthropic:arn:aws:bedrock:us-east-1:1:application-inference-profile/ab12"


def request(tools=(), messages=None, force=False, output=None):
    return Request(
        "a", AgentPrompt("Help.", tuple(tools), output), messages or [Message("user", "Hi.")], force
    )


def body(name, tools=(), messages=None, force=False, output=None, **settings):
    return Model(name, **settings).preview(request(tools, messages, force, output))


def effort_of(sent):
    if "contents" in sent:
        return next(iter(sent.get("generationConfig", {}).get("thinkingConfig", {}).values()), None)
    if "input" in sent:
        return sent.get("reasoning", {}).get("effort")
    return sent.get("output_config", {}).get("effort") or sent.get("thinking", {}).get("type")


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("openai:gpt-4.1", [None, None, None]),
        ("openai:o3", ["low", "low", "high"]),
        ("openai:gpt-5-mini", ["minimal", "minimal", "high"]),
        ("openai:gpt-5.5", ["none", "low", "xhigh"]),
        ("openai:gpt-5.5-pro", ["medium", "medium", "xhigh"]),
        ("openai:gpt-6.1-terra", ["none", "low", "max"]),
        ("openai:gpt-6.1-sol", ["low", "low", "max"]),
        ("openai:gpt-7-nova", ["low", "low", "max"]),
        ("anthropic:claude-3-5-haiku-20241022", [None, None, None]),
        ("anthropic:claude-sonnet-4-20250514", ["disabled", "enabled", "enabled"]),
        ("anthropic:claude-haiku-4-5@20251001", ["disabled", "enabled", "enabled"]),
        ("anthropic:claude-opus-4-8", ["disabled", "low", "max"]),
        ("anthropic:claude-sonnet-5", ["disabled", "low", "max"]),
        ("anthropic:claude-sonnet-5.5", ["between_tools", "low", "max"]),
        ("anthropic:claude-sonnet-5-6", ["low", "low", "max"]),
        ("anthropic:claude-poem-6", ["low", "low", "max"]),
        (ARN, ["low", "low", "max"]),
        ("google:gemini-2.5-flash", [0, 512, 24576]),
        ("google:gemini-2.5-pro", [128, 512, 24576]),
        ("google:gemini-3.5-flash-lite", ["MINIMAL", "MINIMAL", "HIGH"]),
        ("google:gemini-3.8-flash", ["LOW", "LOW", "HIGH"]),
        ("google:gemini-4-neon", ["LOW", "LOW", "XHIGH"]),
        ("google:gemini-flash-latest", ["LOW", "LOW", "HIGH"]),
    ],
)
def test_reasoning_becomes_the_nearest_level_that_the_model_takes(name, sent):
    assert [effort_of(body(name, reasoning=effort)) for effort in ("none", "minimal", "max")] == sent


@pytest.mark.parametrize("name", [ARN, "anthropic:support-sonnet", "anthropic:claude-opus-7"])
def test_an_unknown_claude_is_sent_nothing_that_a_current_one_refuses(name):
    sent = body(name, [LOOK], force=True, temperature=0.2)
    assert not sent.keys() & {"tool_choice", "temperature", "thinking"}
    assert sent["max_tokens"] == 16_000


@pytest.mark.parametrize(
    ("alias", "like"),
    [
        ("anthropic:support", "anthropic:claude-haiku-4-5"),
        ("anthropic:support", "anthropic:claude-sonnet-5-5"),
        ("azure:support", "openai:gpt-6.1-sol"),
        ("openai-chat:support", "openai-chat:gpt-5.6-luna"),
        ("openai-chat:support", "deepseek:deepseek-v4-flash"),
        ("google:support", "google:gemini-2.5-pro"),
    ],
)
def test_an_alias_is_sent_what_the_model_that_it_is_like_would_be(alias, like):
    options = {"tools": [LOOK], "messages": NOTE, "force": True, "reasoning": "none", "temperature": 0.2}
    sent = body(alias, like=like, base_url="http://gateway.test", **options)
    assert sent.pop("model", "support") == "support"
    assert sent == {name: value for name, value in body(like, **options).items() if name != "model"}


async def test_an_alias_costs_what_the_model_that_it_is_like_does(server):
    model = Model("azure-chat:support", base_url=server.url, like="openai:gpt-4o-mini")
    assert model.priced
    assert (await ask(model)).usage.cost == pytest.approx(0.00021)


async def test_like_does_not_send_the_originals_key_to_a_gateway(server, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "secret")
    await ask(Model("openai-chat:support", base_url=server.url, like="deepseek:deepseek-v4-flash"))
    assert "authorization" not in server.seen[0].headers


def test_a_profile_overrides_the_table():
    profile = {"system_messages": True, "forced_tools": False, "omit": ["temperature"]}
    sent = body("vllm:mine", [LOOK], NOTE, force=True, temperature=1, profile=profile)
    assert sent["messages"][-1]["role"] == "system"
    assert not sent.keys() & {"tool_choice", "temperature"}


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"like": "sonnet"}, "provider:name"),
        ({"profile": {"forced_tool": False}}, "'forced_tools'"),
        ({"profile": {"efforts": ["huge"]}}, "efforts"),
        ({"max_concurrency": 0}, "max_concurrency"),
        ({"extra_body": {"tools": None}}, "tools and handoffs"),
        ({"extra_body": {"tool_choice": {"type": "none"}}}, "tools and handoffs"),
        ({"extra_body": {"system": "Be brief."}}, "instructions"),
        ({"extra_body": {"messages": []}}, "conversation"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_once(settings, hint):
    with pytest.raises(errors.TeamError, match=hint):
        Model("anthropic:support", **settings)


@pytest.mark.parametrize("name", ["openai:gpt-5.5", "openrouter:x", "anthropic:claude", "google:gemini"])
def test_tools_in_extra_body_are_added_to_the_agents(name):
    own, extra = body(name, [LOOK])["tools"], {"type": "theirs"}
    assert body(name, [LOOK], extra_body={"tools": [extra]})["tools"] == [*own, extra]


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("openai:gpt-5.5", {"text": None}),
        ("openai-chat:gpt-5.5", {"response_format": {"type": "json_object"}}),
        ("anthropic:claude", {"output_config": {"format": None}}),
        ("google:gemini", {"generationConfig": {"responseJsonSchema": None}}),
    ],
)
def test_an_output_schema_that_extra_body_displaces_goes_in_the_instructions(name, extra):
    sent = json.dumps(body(name, output=SCHEMA, extra_body=extra))
    assert "must match this JSON Schema" in sent
    assert sent.count("required") == 1


def test_thinking_of_another_type_in_extra_body_is_not_mixed_with_ours():
    thinking = {"type": "between_tools"}
    assert (
        body("anthropic:claude-sonnet-5-5", [LOOK], extra_body={"thinking": thinking})["thinking"] == thinking
    )


@pytest.mark.parametrize(
    ("name", "asked", "complaint", "field", "answer"),
    [
        (
            "vllm:mine",
            request(),
            "Extra inputs are not permitted: stream_options",
            "stream_options",
            says("Hello."),
        ),
        (
            "vllm:mine",
            request([LOOK], force=True),
            "tool_choice 'required' is not supported",
            "tool_choice",
            says("Hello."),
        ),
        ("azure:mine", request(), "Unknown parameter: 'prompt_cache_key'.", "prompt_cache_key", RESPONSE),
        ("openai:mine", request(), "Unsupported parameter: store", '"store"', RESPONSE),
        (
            "anthropic:mine",
            request(output=SCHEMA),
            "output_config.format: Extra inputs are not permitted",
            "json_schema",
            CLAUDE,
        ),
        (
            "anthropic:mine",
            request([LOOK]),
            "tools.0.custom.strict: Extra inputs are not permitted",
            "strict",
            CLAUDE,
        ),
        ("anthropic:mine", request(), "max_tokens: 16000 > 8192, which is the maximum", "16000", CLAUDE),
        (
            "anthropic:claude-opus-5-5",
            request([LOOK]),
            "thinking.adaptive.display: Input should be 'omitted'",
            "updates",
            CLAUDE,
        ),
        (
            "anthropic:claude-opus-5-5",
            request(messages=NOTE),
            "role 'system' is not supported",
            '"role":"system"',
            CLAUDE,
        ),
    ],
)
async def test_a_refused_parameter_that_was_added_unasked_is_left_out_from_then_on(
    server, name, asked, complaint, field, answer
):
    server.answers, model = [fails(400, complaint), answer], Model(name, base_url=server.url, retries=0)
    for _ in range(2):
        assert (await model.complete(asked, Ear())).text == "Hello."
    assert [field.encode() in seen.body for seen in server.seen] == [True, False, False]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"temperature": 0.2}, "Unsupported parameter: 'temperature'"),
        ({"extra_body": {"prompt_cache_key": "mine"}}, "Unknown parameter: 'prompt_cache_key'."),
        ({"profile": {"cache_key": True}}, "Unknown parameter: 'prompt_cache_key'."),
        ({}, "Unsupported parameter: 'store'"),
        ({}, "The image is invalid."),
    ],
)
async def test_what_the_user_asked_for_is_not_dropped(server, settings, complaint):
    server.answers = [fails(400, complaint), RESPONSE]
    with pytest.raises(errors.ModelError, match=complaint):
        await ask(Model("azure:mine", base_url=server.url, **settings))


async def test_a_change_that_did_not_help_is_not_remembered(server):
    server.answers = [fails(400, "Unknown parameter: 'prompt_cache_key'."), fails(400, "No."), RESPONSE]
    model = Model("azure:mine", base_url=server.url)
    with pytest.raises(errors.ModelError, match=r"No\."):
        await ask(model)
    await ask(model)
    assert b"prompt_cache_key" in server.seen[-1].body


async def test_the_beta_for_updates_joins_the_users_own(server):
    server.answers, headers = [CLAUDE], {"Anthropic-Beta": "mine"}
    client = anthropic.AnthropicBedrock(api_key="k", aws_region="us-east-1", base_url=server.url)
    for access in ({"base_url": server.url}, {"client": client}):
        await Model("anthropic:claude-opus-5-5", headers=headers, **access).complete(
            request([LOOK]), Ear(False)
        )
    betas = ["mine", "thinking-display-updates-2026-08-18"]
    assert server.seen[0].headers.get_all("anthropic-beta") == [",".join(betas)]
    assert json.loads(server.seen[1].body)["anthropic_beta"] == betas


def test_claude_gets_as_many_strict_tools_as_it_takes_and_the_typed_answer_first():
    tools = [
        *(ToolSpec(f"tool{number}", "", SCHEMA) for number in range(25)),
        ToolSpec(FINAL_ANSWER, "", SCHEMA),
    ]
    strict = [
        tool["name"] for tool in body("anthropic:claude-opus-5-5", tools)["tools"] if tool.get("strict")
    ]
    assert (len(strict), strict[-1]) == (20, FINAL_ANSWER)
    on_bedrock = body("anthropic:us.anthropic.claude-opus-5-5", tools, output=SCHEMA)
    assert "strict" not in str(on_bedrock)
    assert "output_config" not in on_bedrock


def test_the_cache_key_follows_the_agents_prompt_and_not_the_conversation():
    key = body("openai:gpt-5.5", [LOOK])["prompt_cache_key"]
    assert body("openai-chat:gpt-5.5", [LOOK], NOTE)["prompt_cache_key"] == key
    assert body("openai:gpt-5.5")["prompt_cache_key"] != key
    assert "prompt_cache_key" not in body("openai:gpt-5.5", cache=False) | body("groq:mine")


async def test_cache_writes_for_an_hour_cost_more(server):
    costs = []
    for hour in (0, 100_000):
        usage = {
            "cache_creation_input_tokens": 100_000,
            "cache_creation": {"ephemeral_1h_input_tokens": hour},
        }
        server.answers = [Answer(CLAUDE.body | {"usage": usage})]
        reply = await ask(Model("anthropic:claude-haiku-4-5", base_url=server.url))
        costs.append(with_cost(reply.usage, reply.model, 1.8e9).cost)
    assert costs == pytest.approx([0.125, 0.2])


def test_gemini_on_vertex_gets_its_call_ids_back_from_3():
    view = [
        Message("user", "Hi."),
        Message("assistant", tool_calls=(ToolCall("ours", "look", "{}", "theirs"),)),
        Message("tool", "Seen.", call_id="ours", name="look"),
    ]
    sent = [str(body(f"vertex:gemini-{name}", messages=view)) for name in ("3.8-flash", "2.5-flash")]
    assert [text.count("theirs") for text in sent] == [2, 0]


@pytest.mark.parametrize(("enterprise", "vertexai", "on_vertex"), [("True", "0", True), ("0", "1", False)])
async def test_googles_newer_switch_wins(server, monkeypatch, enterprise, vertexai, on_vertex):
    monkeypatch.setenv("GOOGLE_GENAI_USE_ENTERPRISE", enterprise)
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", vertexai)
    server.answers = [Answer({"candidates": [{"content": {"parts": [{"text": "Hello."}]}}]})]
    await ask(Model("google:gemini-3.8-flash", base_url=server.url, api_key="k"))
    assert ("/publishers/google/" in server.seen[0].path) == on_vertex


def test_each_model_reads_the_environment_afresh(monkeypatch):
    for word in ("first", "second"):
        with StrictProvider([word]) as provider:
            monkeypatch.setenv("OPENAI_BASE_URL", provider.url("openai"))
            with Team(Agent("a"), model=Model("openai:gpt-5.5")) as team:
                assert team.run_sync("Hi.").output == word


@pytest.mark.parametrize(("platform", "kind"), [("darwin", truststore.SSLContext), ("linux", ssl.SSLContext)])
def test_the_systems_certificates_are_trusted(monkeypatch, platform, kind):
    monkeypatch.setattr(sys, "platform", platform)
    assert type(transport._certificates.__wrapped__(None, None)) is kind


@pytest.mark.parametrize(
    ("name", "audio", "video"),
    [
        ("google:gemini-3.8-flash", "inlineData", "inlineData"),
        ("openai:gpt-6.3-astra", "input_audio", "left out"),
        ("openai-chat:gpt-audio", "input_audio", "left out"),
        ("openrouter:google/gemini-3.8-flash", "input_audio", "video_url"),
        ("openai:gpt-5.5", "left out", "left out"),
        ("anthropic:claude-opus-5-5", "left out", "left out"),
        ("deepseek:deepseek-v4-pro", "left out", "left out"),
    ],
)
def test_audio_and_video_go_where_they_are_taken_and_text_documents_everywhere(tmp_path, name, audio, video):
    def sent(file_name, data=b"RIFF"):
        (tmp_path / file_name).write_bytes(data)
        return str(
            body(name, messages=[Message("user", attachments=(Attachment.from_file(tmp_path / file_name),))])
        )

    assert audio in sent("call.WAV")
    assert "x-wav" not in sent("call.wav") or audio == "left out"
    assert video in sent("clip.mp4")
    document = sent("prices.csv", "\ufeffcafé,3".encode())
    assert "café,3" in document
    assert "prices.csv" in document
    assert "ufeff" not in document


@pytest.mark.parametrize(
    ("name", "data", "hint"),
    [
        ("a.csv", "café".encode("utf-16"), "UTF-8"),
        ("a.txt", b"caf\xe9", "UTF-8"),
        ("a.txt.gz", b"", "not named"),
    ],
)
def test_a_document_that_would_be_misread_is_refused(tmp_path, name, data, hint):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(errors.UsageError, match=hint):
        Attachment.from_file(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["openai:gpt-5.5", "anthropic:claude-opus-5-5", "google:gemini", "vllm:mine"]
)
def test_a_draft_3_schema_is_sent_in_todays_form(name):
    inner = {"type": "object", "required": True, "properties": {"q": {"type": "string", "required": True}}}
    schema = {"type": "object", "required": True, "properties": {"inner": inner}}
    sent = json.dumps(body(name, [ToolSpec("look", "", schema)])["tools"])
    assert '"required": ["q"]' in sent
    assert '"required": ["inner"]' in sent
    assert sent.count("required") == 2


@pytest.mark.parametrize("detail", [{"type": ["x"]}, {"type": "reasoning.text", "text": 5}])
async def test_mistyped_reasoning_details_are_a_model_error(server, detail):
    server.answers = [
        Answer({"choices": [{"message": {"content": "Hi.", "reasoning_details": [detail] * 2}}]})
    ]
    with pytest.raises(errors.ModelError, match="not in this API's format"):
        await ask(Model("openrouter:mine", base_url=server.url, retries=0))
