"""What the Responses API refuses."""

from __future__ import annotations

import re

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

LINKED = "linked"
"""Starts the ids of a reply with reasoning. They share a stem, as `rs_linked7_0` and `fc_linked7_1` do."""

_ID_PREFIXES = {
    "function_call": "fc",
    "message": "msg",
    "reasoning": "rs",
    "web_search_call": "ws",
    "code_interpreter_call": "ci",
}


def check(host: str, path: str, body: Json) -> Problems:
    items = body["input"] if isinstance(body.get("input"), list) else []
    functions = [tool for tool in body.get("tools") or [] if tool["type"] == "function"]
    yield from tool_names([function["name"] for function in functions], OPENAI_NAME)
    yield from _pairing(
        items, host, stored=bool(body.get("previous_response_id") or body.get("conversation"))
    )
    if not is_openai(host):
        return
    if body.get("tool_choice") == "required" and not body.get("tools"):
        yield "tool_choice 'required' needs tools."
    yield from openai_reasoning(body, (body.get("reasoning") or {}).get("effort"))
    if any(
        tool["type"] == "code_interpreter" and "container" not in tool for tool in body.get("tools") or []
    ):
        yield "The code interpreter needs a container."
    for item in items:
        yield from _item(item)
        yield from _audio(item, body["model"])
        if item.get("type") == "reasoning":
            yield from _reasoning(item, body)
    yield from _links(items)
    yield from openai_schemas([*functions, (body.get("text") or {}).get("format") or {}])


def _pairing(items: list[Json], host: str, stored: bool) -> Problems:
    called: set[str] = set()
    waiting: set[str] = set()
    for item in items:
        kind = item.get("type", "message")
        if kind == "function_call":
            yield from misnamed("call_id", item["call_id"], r".{1,64}")
            if item["call_id"] in waiting:
                yield f"Two open calls have the call_id {item['call_id']!r}."
            waiting.add(item["call_id"])
        elif kind == "function_call_output":
            if item["call_id"] not in called and not stored:
                yield f"No call was found for the output with call_id {item['call_id']!r}."
            waiting.discard(item["call_id"])
        elif kind == "message" and host == "api.deepseek.com" and waiting:
            yield "This host allows no message between a call and its output."
        called.add(item.get("call_id", ""))
    if waiting:
        yield f"No output was found for the calls {sorted(waiting)}."


def _item(item: Json) -> Problems:
    kind = item.get("type", "message")
    prefix = _ID_PREFIXES.get(kind, "")
    if item.get("id") and not item["id"].startswith(prefix):
        yield f"The id {item['id']!r} of a {kind} item must start with {prefix!r}."
    if kind == "function_call":
        yield from misnamed("called tool's name", item["name"], OPENAI_NAME)
    if kind == "message" and isinstance(item["content"], list):
        for part in item["content"]:
            if part["type"].startswith("input_") == (item["role"] == "assistant"):
                yield f"A message with the role {item['role']!r} cannot hold a part of type {part['type']!r}."


def _audio(item: Json, model: str) -> Problems:
    parts = item.get("content") or item.get("output")
    for part in parts if isinstance(parts, list) else ():
        if part["type"] != "input_audio":
            continue
        if re.match(r"o\d|gpt-([45]|6-|6\.[12])", model):
            yield f"{model} takes no audio."
        if not part.get("audio_url", "data:").startswith("data:"):
            yield "audio_url must be a data URL."


def _reasoning(item: Json, body: Json) -> Problems:
    encrypted = item.get("encrypted_content") or ""
    if "summary" not in item:
        yield "A reasoning item must have a summary."
    if body.get("store") is False and not encrypted:
        yield f"The item {item.get('id')!r} is not stored, so it needs its encrypted_content."
    if signatures.is_ours(encrypted):
        signature = signatures.read(encrypted, "openai-responses")
        if not signature or signature.content != digest(item.get("id")):
            yield "invalid_encrypted_content: it is damaged, or belongs to another item or provider."
        elif not reasons(body["model"]):
            yield f"{body['model']} does not reason, so it cannot be sent reasoning items."


def _links(items: list[Json]) -> Problems:
    """Reasoning and the items that it led to go back together, or without their ids."""
    thoughts = set()
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=False):
        stem = _stem(item)
        if item.get("type") == "reasoning":
            thoughts.add(stem)
            alone = _stem(following) != stem if stem else following.get("role") and not following.get("id")
            if item.get("id") and alone:
                yield f"The reasoning item {item['id']!r} was sent without its required following item."
        elif stem and stem not in thoughts and item.get("type") in ("message", "function_call"):
            yield f"The item {item['id']!r} was sent without its required reasoning item."


def _stem(item: Json) -> str:
    match = re.search(rf"_{LINKED}\d+", item.get("id") or "")
    return match[0] if match else ""
