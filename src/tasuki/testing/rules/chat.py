"""What Chat Completions refuses, at OpenAI and at the hosts that imitate it."""

from __future__ import annotations

import re
from itertools import pairwise

from tasuki.testing import signatures
from tasuki.testing.rules.shared import (
    OPENAI_NAME,
    Problems,
    is_openai,
    misnamed,
    openai_reasoning,
    openai_schemas,
    reasons,
    tool_names,
)
from tasuki.testing.signatures import Json, digest


def check(host: str, path: str, body: Json) -> Problems:
    messages = body["messages"]
    functions = [tool["function"] for tool in body.get("tools") or [] if "function" in tool]
    if not messages:
        yield "There are no messages."
    yield from tool_names([function["name"] for function in functions], OPENAI_NAME)
    yield from _pairing(messages)
    yield from _reasoning_details(host, body)
    if is_openai(host):
        yield from _openai_messages(messages)
        yield from _openai_options(body)
        yield from openai_schemas([*functions, (body.get("response_format") or {}).get("json_schema") or {}])
    elif host in _HOSTS:
        yield from _HOSTS[host](body)


def _pairing(messages: list[Json]) -> Problems:
    waiting: list[str] = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] in waiting:
                waiting.remove(message["tool_call_id"])
            else:
                yield f"The tool message for {message['tool_call_id']!r} answers no call just before it."
            continue
        if waiting:
            yield f"The calls {waiting} must each be followed by a tool message, before any other role."
        calls = message.get("tool_calls") or []
        waiting = [call["id"] for call in calls]
        if not all(isinstance(call["function"]["arguments"], str) for call in calls):
            yield "A call's arguments must be a string of JSON."


def _reasoning_details(host: str, body: Json) -> Problems:
    for detail in (
        detail for message in body["messages"] for detail in message.get("reasoning_details") or []
    ):
        if signatures.is_ours(text := detail.get("signature") or ""):
            signature = signatures.read(text, "openai-chat")
            if not signature or signature[1:] != (body["model"], digest(detail.get("text")), host):
                yield "Invalid signature in thinking: reasoning_details are edited, or another model's."


def _openai_messages(messages: list[Json]) -> Problems:
    for message in messages:
        calls = message.get("tool_calls")
        if message.get("content") is None and not calls:
            yield "A message without tool calls must have content."
        if calls == []:
            yield "tool_calls may not be an empty list."
        for call in calls or []:
            yield from misnamed("call id", call["id"], r".{1,64}")
            yield from misnamed("called tool's name", call["function"]["name"], OPENAI_NAME)
        if message["role"] != "user" and _part_types(message) - {"text", "refusal"}:
            yield f"A message with the role {message['role']!r} can hold only text."


def _openai_options(body: Json) -> Problems:
    tools = body.get("tools")
    model = body["model"]
    effort = body.get("reasoning_effort")
    yield from openai_reasoning(body, effort)
    if "audio" not in model and any("input_audio" in _part_types(message) for message in body["messages"]):
        yield f"{model} takes no audio."
    if any(tool["type"] not in ("function", "custom") for tool in tools or ()):
        yield "This API runs no hosted tools."
    if not tools and (body.get("tool_choice") or "parallel_tool_calls" in body):
        yield "tool_choice and parallel_tool_calls are allowed only with tools."
    if tools == []:
        yield "tools may not be an empty list."
    if "stream_options" in body and not body.get("stream"):
        yield "stream_options is allowed only with stream."
    thinks = re.match(r"gpt-(5\.6|6)" if effort is None else r"gpt-(5\.[4-9]|6)", model) and effort != "none"
    if tools and thinks:
        yield f"{model} takes tools on this API only with reasoning_effort 'none'."
    if "max_tokens" in body and reasons(model):
        yield f"{model} takes max_completion_tokens, not max_tokens."


def _mistral(body: Json) -> Problems:
    messages = body["messages"]
    if messages[-1]["role"] not in ("user", "tool") and not messages[-1].get("prefix"):
        yield "The last message must be the user's or a tool's."
    if re.search(r"-2[34]\d\d$", body["model"]):  # the models of 2023 and 2024
        for message, following in pairwise([*messages, {"role": "end"}]):
            if message["role"] == "tool":
                yield from misnamed("call id", message["tool_call_id"], r"[A-Za-z0-9]{9}")
                if following["role"] in ("user", "system"):
                    yield f"The role {following['role']!r} may not follow a tool message."


def _deepseek(body: Json) -> Problems:
    messages = body["messages"]
    if "flash" not in body["model"] and any("image_url" in _part_types(message) for message in messages):
        yield "This model takes no images."
    if body["model"] == "deepseek-chat" or (body.get("thinking") or {}).get("type") == "disabled":
        return
    if any(message.get("tool_calls") and "reasoning_content" not in message for message in messages):
        yield "While the model thinks, each turn with calls must have reasoning_content."
    if body.get("tool_choice") not in (None, "auto", "none"):
        yield "A tool call cannot be forced while the model thinks."


def _groq(body: Json) -> Problems:
    if any("reasoning_content" in message for message in body["messages"]):
        yield "This host does not take reasoning_content."


def _strict_template(body: Json) -> Problems:
    messages = body["messages"]
    if any(message["role"] in ("system", "developer") for message in messages[1:]):
        yield "The chat template allows one system message, which must come first."
    spoken = [m["role"] for m in messages if m["role"] in ("user", "assistant") and not m.get("tool_calls")]
    if any((role == "user") != (index % 2 == 0) for index, role in enumerate(spoken)):
        yield "The chat template needs user and assistant to take turns, the user first."


def _part_types(message: Json) -> set[str]:
    content = message.get("content")
    return {part["type"] for part in content} if isinstance(content, list) else set()


_HOSTS = {
    "api.mistral.ai": _mistral,
    "api.deepseek.com": _deepseek,
    "api.groq.com": _groq,
    "localhost": _strict_template,
}
