"""Replies in shapes that the recordings lack."""

import json

import pytest
from models.canned import Answer, Ear, ask, streams

from tasuki import errors
from tasuki.models import Model

CHAT, RESPONSES, CLAUDE, GEMINI = "openai-chat:mine", "openai:gpt-5.5", "anthropic:claude", "google:gemini"
# The event that says "Hi", and the one that ends the reply.
EVENTS = {
    CHAT: [{"choices": [{"delta": {"content": "Hi"}}]}, {"choices": [{"finish_reason": "stop"}]}],
    RESPONSES: [
        {"type": "response.output_text.delta", "delta": "Hi"},
        {"type": "response.completed", "response": {}},
    ],
    CLAUDE: [
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ],
    GEMINI: [
        {"candidates": [{"content": {"parts": [{"text": "Hi"}]}}]},
        {"candidates": [{"finishReason": "STOP"}]},
    ],
}
QUOTA = {"code": 429, "message": "Out of quota."}


async def read(server, name, stream, piece=1 << 30):
    server.answers = [Answer(stream, type="text/event-stream", piece=piece)]
    return await ask(Model(name, base_url=server.url, retries=0), Ear())


@pytest.mark.parametrize("name", EVENTS)
@pytest.mark.parametrize(
    "opening",
    [
        "\ufeff",
        "event: ping\ndata: 12:00\n\n",
        'event: notice\ndata: {"type": "notice", "message": "Slow.", "index": null}\n\n',
        "id: 1\nretry: 5\nunknown: field\n\n",
    ],
)
async def test_what_is_no_part_of_the_reply_is_passed_over(server, name, opening):
    assert (await read(server, name, opening + streams(*EVENTS[name]).body, piece=2)).text == "Hi"


@pytest.mark.parametrize("name", EVENTS)
@pytest.mark.parametrize(
    "ending",
    [
        json.dumps({"error": QUOTA}, indent=2),
        f"error: {json.dumps(QUOTA)}\n\ndata: [DONE]\n\n",
        f"event: error\ndata: {json.dumps(QUOTA)}\n\ndata: [DONE]\n\n",
    ],
)
async def test_an_error_in_a_stream_is_raised_however_it_is_framed(server, name, ending):
    with pytest.raises(errors.RateLimitError, match="Out of quota"):
        await read(server, name, streams(EVENTS[name][0]).body + ending)


@pytest.mark.parametrize(
    ("name", "reason", "kind"),
    [
        (CHAT, "content_filter: PROHIBITED_CONTENT", errors.ModelRefusal),
        (CHAT, "refusal", errors.ModelRefusal),
        (CHAT, "MAX_TOKENS", errors.ReplyTruncated),
        (CLAUDE, "server_timeout", errors.ReplyTruncated),
    ],
)
async def test_a_reply_that_was_stopped_is_no_answer(server, name, reason, kind):
    stream = streams(*EVENTS[name]).body.replace('"stop"', f'"{reason}"').replace("end_turn", reason)
    with pytest.raises(kind, match=f"(?i){reason}"):
        await read(server, name, stream)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("bio_policy", errors.ModelRefusal),
        ("misalignment_policy_violation", errors.ModelRefusal),
        ("billing_error", errors.RateLimitError),
        ("image_too_large", errors.ModelError),
    ],
)
async def test_a_lasting_fault_in_a_stream_is_not_retried(server, code, kind):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}
    server.answers = [streams(failed)]
    with pytest.raises(kind) as caught:
        await ask(Model(RESPONSES, base_url=server.url))
    assert (type(caught.value), len(server.seen)) == (kind, 1)


@pytest.mark.parametrize(
    "event",
    [
        {"type": "message_delta", "usage": {"output_tokens": "5"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "id": 5}},
    ],
)
async def test_a_field_of_the_wrong_type_is_a_model_error(server, event):
    with pytest.raises(errors.ModelError, match="not in this API's format"):
        await read(server, CLAUDE, streams(*EVENTS[CLAUDE], event).body)
