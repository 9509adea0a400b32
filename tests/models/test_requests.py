"""What goes on the wire."""

import json
import random

import pytest
from models.canned import Answer, Ear, ask, fails
from pydantic import BaseModel, Field

from tasuki.completion import AgentPrompt, Request, ToolSpec
from tasuki.messages import NOTE_TAG, Attachment, Message, ToolCall
from tasuki.models import Model

HISTORY = {
    "openai-chat:gpt-5.6-sol": "messages",
    "openai:gpt-5.5": "input",
    "anthropic:claude-opus-5-5": "messages",
    "anthropic:claude-haiku-4-5": "messages",
    "google:gemini-3.8-flash": "contents",
    "mistral:mistral-small-latest": "messages",
    "deepseek:deepseek-v4-flash": "messages",
}
TOOLS = AgentPrompt("Help.", (ToolSpec("look", "Look.", {"type": "object", "properties": {}}),))
THINKING = {"type": "thinking", "thinking": "", "signature": "SIGNED"}
REASONED = {
    "anthropic:claude-haiku-4-5": {
        "content": [THINKING, {"type": "tool_use", "id": "theirs", "name": "look", "input": {}}],
        "stop_reason": "tool_use",
    },
    "openai:gpt-5.5": {
        "output": [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"},
            {"type": "function_call", "id": "fc_1", "call_id": "theirs", "name": "look", "arguments": "{}"},
        ]
    },
    "google:gemini-3.8-flash": {
        "candidates": [
            {
                "content": {
                    "parts": [
                        {"functionCall": {"name": "look", "id": "theirs"}, "thoughtSignature": "SIGNED"}
                    ]
                }
            }
        ]
    },
    "deepseek:deepseek-v4-flash": {
        "choices": [
            {
                "message": {
                    "reasoning_content": "SIGNED",
                    "tool_calls": [{"id": "theirs", "function": {"name": "look"}}],
                }
            }
        ]
    },
}


def after(calls, native=None):
    results = [Message("tool", "Seen.", call_id=call.id, name=call.name) for call in calls]
    return [Message("user", "Hi."), Message("assistant", tool_calls=tuple(calls), native=native), *results]


def random_steps(rng):
    for step in range(12):
        text = rng.choice(["", " ", "words", "half \ud83d"])
        files = rng.choice([(), (), (Attachment("image/png", b"x"),), (Attachment("application/pdf", b"x"),)])
        ending = Message(rng.choice(["user", "system"]), text)
        ids = [rng.choice(["", "same", "fn.look:0"]) for _ in range(rng.randint(1, 3))]
        calls = [ToolCall(f"c{step}-{n}", "look", rng.choice(["{}", "[", "1"]), i) for n, i in enumerate(ids)]
        results = [Message("tool", text, call_id=call.id, name="look", attachments=files) for call in calls]
        yield rng.choice(
            [
                [ending],
                [Message("user", text, attachments=files)],
                [Message("assistant", text), ending],
                [Message("assistant", text, tool_calls=tuple(calls)), *results],
            ]
        )


@pytest.mark.parametrize("name", HISTORY)
def test_a_request_is_the_same_however_its_view_grew(name):
    model = Model(name)
    for seed in range(30):
        request, before = Request("a", TOOLS, []), []
        for step in random_steps(random.Random(seed)):
            request.messages += step
            body = model.preview(request)
            assert body == model.preview(Request("a", TOOLS, request.messages))
            assert body[HISTORY[name]][: len(before)] == before
            # A host that demands alternating roles gets neighbours joined, so its last turn can grow.
            before = body[HISTORY[name]][: -1 if name.startswith("mistral") else None]


@pytest.mark.parametrize("name", REASONED)
async def test_reasoning_goes_back_only_to_its_model_after_its_prefix(server, name):
    server.answers, model = [Answer(REASONED[name])], Model(name, base_url=server.url)
    reply = await ask(model)
    view = after(reply.calls, reply.native)
    own = json.dumps(model.preview(Request("a", TOOLS, view)))
    assert (own.count("SIGNED"), own.count('"theirs"')) == (1, 2)
    assert "SIGNED" not in json.dumps(model.preview(Request("a", TOOLS, view, prefix="trimmed")))
    assert "SIGNED" not in json.dumps(Model(f"{name}-other").preview(Request("a", TOOLS, view)))


@pytest.mark.parametrize(
    "complaint",
    [
        "invalid_encrypted_content",
        "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
        "`thinking` blocks in the latest assistant message cannot be modified.",
    ],
)
async def test_reasoning_that_the_provider_cannot_read_is_dropped(server, complaint):
    model, answer = (
        Model("openai:gpt-5.5", base_url=server.url, retries=0),
        Answer(REASONED["openai:gpt-5.5"]),
    )
    server.answers = [answer, fails(400, complaint), answer]
    reply = await ask(model)
    await model.complete(Request("a", TOOLS, after(reply.calls, reply.native)), Ear())
    assert [b"fc_1" in seen.body for seen in server.seen] == [False, True, False]


@pytest.mark.parametrize(
    ("hosted", "sent"),
    [
        ("web_search_call", ["rs_1", "h_1", "fc_1", None]),
        ("image_generation_call", [None, None, None]),  # it cannot go back, so it is quoted
    ],
)
async def test_reasoning_is_not_sent_without_the_item_that_it_led_to(server, hosted, sent):
    thought, look = REASONED["openai:gpt-5.5"]["output"]
    server.answers = [Answer({"output": [thought, {"type": hosted, "id": "h_1"}, look]})]
    model = Model("openai:gpt-5.5", base_url=server.url)
    reply = await ask(model)
    view = after(reply.calls, reply.native)
    view[1] = view[1].replace(hosted_calls=tuple(reply.hosted_calls))
    assert [item.get("id") for item in model.preview(Request("a", TOOLS, view))["input"][1:]] == sent


def test_a_schema_of_an_older_draft_is_sent_in_a_form_that_providers_take(server):
    pair = [{"type": "string"}, {"type": "number", "minimum": 0, "exclusiveMinimum": True}]
    schema = {
        "$schema": "http://json-schema.org/draft-04/schema#",
        "type": "object",
        "properties": {"pair": {"type": "array", "items": pair}, "any": {"type": "array"}},
        "not": {"required": ["pair", "any"]},
    }
    request = Request("a", AgentPrompt("", (ToolSpec("look", "", schema),)), [Message("user", "Hi.")])
    claude, gpt = (
        Model(name, base_url=server.url).preview(request)["tools"][0]
        for name in ("anthropic:claude-haiku-4-5", "openai:gpt-5.5")
    )
    assert claude["input_schema"]["properties"]["pair"] == {
        "type": "array",
        "prefixItems": [{"type": "string"}, {"type": "number", "exclusiveMinimum": 0}],
    }
    assert [field["items"] for field in gpt["parameters"]["properties"].values()] == [{}, {}]
    assert gpt["parameters"].keys() == {"type", "properties", "description"}
    assert pair[1]["exclusiveMinimum"] is True


def test_a_call_that_the_model_did_not_write_is_still_valid():
    request = Request("a", TOOLS, after([ToolCall("ours", "look", "{broken", "fn.look:0")]))
    claude = Model("anthropic:claude-haiku-4-5", reasoning="low").preview(request)
    assert claude["thinking"] == {"type": "disabled"}
    assert (
        claude["messages"][1]["content"][0]["id"]
        == claude["messages"][2]["content"][0]["tool_use_id"]
        == "ours"
    )
    assert Model("google:gemini-3.8-flash").preview(request)["contents"][1]["parts"][0]["thoughtSignature"]
    assert Model("deepseek:deepseek-v4-flash").preview(request)["messages"][2]["reasoning_content"] == ""
    assert len(Model("mistral:m").preview(request)["messages"][3]["tool_call_id"]) == 9


@pytest.mark.parametrize(
    ("name", "role", "forced"),
    [
        ("openai-chat:gpt-5.6-sol", "system", True),
        ("openai:gpt-5.5", "developer", True),
        ("anthropic:claude-opus-5-5", "system", False),
        ("anthropic:claude-haiku-4-5", "user", True),
        ("google:gemini-3.8-flash", "user", True),
        ("mistral:mistral-small-latest", "user", True),
        ("deepseek:deepseek-v4-flash", "system", False),
    ],
)
def test_notes_and_forcing_follow_the_model(name, role, forced):
    view = [Message("user", "Hi."), Message("system", "Yours now.")]
    body = Model(name).preview(Request("a", TOOLS, view, require_tool=True))
    note = body[HISTORY[name]][-1]
    assert (note["role"], NOTE_TAG in json.dumps(note)) == (role, role == "user")
    assert ("tool_choice" in body or "toolConfig" in body) == forced


class Score(BaseModel):
    value: int = Field(ge=0)
    remark: str = ""


class Tree(BaseModel):
    branches: list["Tree"]


class Tally(BaseModel):
    counts: dict[str, int]


@pytest.mark.parametrize(
    ("output", "strict", "on_claude", "on_gemini"),
    [(Score, True, True, True), (Tree, True, False, False), (Tally, False, False, True)],
)
def test_an_output_schema_is_enforced_where_it_can_be_and_asked_for_elsewhere(
    output, strict, on_claude, on_gemini
):
    request = Request("a", AgentPrompt(output=output.model_json_schema()), [Message("user", "Hi.")])
    assert Model("openai:gpt-5.5").preview(request)["text"]["format"]["strict"] is strict
    claude = Model("anthropic:claude-opus-5-5").preview(request)
    assert ("output_config" in claude, "system" not in claude) == (on_claude, on_claude)
    gemini = Model("google:gemini-3.8-flash").preview(request)
    assert ("responseJsonSchema" in gemini["generationConfig"], "systemInstruction" not in gemini) == (
        on_gemini,
        on_gemini,
    )
    assert request.brief.output == output.model_json_schema()
