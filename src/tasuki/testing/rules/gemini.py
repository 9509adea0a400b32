"""What Google's generateContent API refuses."""

from __future__ import annotations

import re

from tasuki.testing import signatures
from tasuki.testing.rules.shared import Problems, tool_names
from tasuki.testing.signatures import Json, digest

Turn = tuple[str, list[Json]]


def check(host: str, path: str, body: Json) -> Problems:
    body = _camel(body)
    turns, modern = _turns(body["contents"]), bool(re.search(r"gemini-[3-9]", path))
    yield from _options(body, modern)
    yield from _pairing(turns)
    for role, parts in turns:
        if role not in ("user", "model"):
            yield f"There is no role {role!r}: only 'user' and 'model'."
        if not parts:
            yield "A turn has no parts."
        for part in parts:
            yield from _part(part, modern)
    if modern:
        yield from _unsigned_steps(turns)
    if turns[-1][0] == "model" and re.search(r"gemini-(3\.5-flash-lite|3\.[6-9]|4)", path):
        yield "This model does not take a conversation that ends on the model's turn."


def part_digest(part: Json) -> str:
    """What a signature vouches for. A stream signs empty text, which a client may join to the rest."""
    call = part.get("functionCall") or {}
    return digest(bool(call), call.get("args") or {})


def _camel(node: Json) -> Json:
    return {re.sub(r"_(.)", lambda match: match[1].upper(), key): value for key, value in node.items()}


def _turns(contents: list[Json]) -> list[Turn]:
    turns: list[Turn] = []
    for content in contents:
        role, parts = content.get("role", "user"), [_camel(part) for part in content.get("parts") or []]
        if role == "model" and turns and turns[-1][0] == "model" and parts:
            turns[-1][1].extend(parts)
        else:
            turns.append((role, parts))
    return turns


def _options(body: Json, modern: bool) -> Problems:
    tools = body.get("tools") or []
    tools = [tools] if isinstance(tools, dict) else tools
    functions = [_camel(f) for tool in tools for f in _camel(tool).get("functionDeclarations") or []]
    config = _camel(body.get("generationConfig") or {})
    yield from tool_names([function["name"] for function in functions], r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
    if any("parameters" in function and "parametersJsonSchema" in function for function in functions):
        yield "A function may have parameters or parametersJsonSchema, not both."
    if functions and not modern and config.get("responseMimeType") == "application/json":
        yield "Before Gemini 3, JSON output cannot be combined with tools."
    if body.get("cachedContent") and any(map(body.get, ("tools", "toolConfig", "systemInstruction"))):
        yield "cachedContent cannot be combined with tools or a system instruction."


def _pairing(turns: list[Turn]) -> Problems:
    waiting: list[str] = []
    for index, (_, parts) in enumerate([*turns, ("end", [])]):
        results = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        if sorted(results) != sorted(waiting):
            yield f"The turn after the calls {waiting} must hold just their responses, but it has {results}."
        waiting = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        if waiting and index == 0:
            yield "The conversation may not open with a function call."


def _part(part: Json, modern: bool) -> Problems:
    if result := part.get("functionResponse"):
        if not isinstance(result["response"], dict):
            yield "The response of a functionResponse must be an object."
        if result.get("parts") and not modern:
            yield "Before Gemini 3, a functionResponse cannot hold files."
    if signatures.is_ours(text := part.get("thoughtSignature") or ""):
        signature = signatures.read(text, "gemini")
        if not signature or signature.content != part_digest(part):
            yield "Corrupted thought signature: it is edited, on another part, or another provider's."


def _unsigned_steps(turns: list[Turn]) -> Problems:
    for role, parts in reversed(turns):
        if role == "user" and any("functionResponse" not in part for part in parts):
            return
        first = next((part for part in parts if "functionCall" in part), None)
        if first and not first.get("thoughtSignature"):
            yield (
                f"The call to {first['functionCall']['name']!r} is missing a thoughtSignature. The first "
                "call of each step since the user last spoke needs one."
            )
