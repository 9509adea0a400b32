"""What Google's generateContent API refuses."""

from __future__ import annotations

import re

from tasuki.testing import signatures
from tasuki.testing.rules.shared import Problems, tool_names
from tasuki.testing.signatures import Json, digest

Turn = tuple[str, list[Json]]


def check(host: str, path: str, body: Json) -> Problems:
    body = _camel(body)
    turns = _turns(body["contents"])
    modern = bool(re.search(r"gemini-[3-9]", path))
    yield from _hosted_tools(body, turns, modern, on_vertex="aiplatform" in host)
    yield from _thinking(body, path, modern)
    yield from _continuation(body)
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
    """Digest what a signature vouches for. A stream signs empty text, which a client may join to more."""
    call = part.get("functionCall") or {}
    return digest(bool(call), call.get("args") or {})


def _camel(node: Json) -> Json:
    return {re.sub(r"_(.)", lambda match: match[1].upper(), key): value for key, value in node.items()}


def _turns(contents: list[Json]) -> list[Turn]:
    turns: list[Turn] = []
    for content in contents:
        role = content.get("role", "user")
        parts = [_camel(part) for part in content.get("parts") or []]
        if role == "model" and turns and turns[-1][0] == "model" and parts:
            turns[-1][1].extend(parts)
        else:
            turns.append((role, parts))
    return turns


def _tools(body: Json) -> list[Json]:
    tools = body.get("tools") or []
    return [_camel(tool) for tool in ([tools] if isinstance(tools, dict) else tools)]


def _hosted_tools(body: Json, turns: list[Turn], modern: bool, on_vertex: bool) -> Problems:
    kinds = {kind for tool in _tools(body) for kind, spec in tool.items() if spec is not None}
    is_mixed = "functionDeclarations" in kinds and len(kinds) > 1
    is_included = _camel(body.get("toolConfig") or {}).get("includeServerSideToolInvocations")
    if (is_mixed or is_included) and not modern:
        yield "Before Gemini 3, hosted tools cannot be combined with functions."
    if is_mixed and not (is_included or on_vertex):
        yield "Hosted tools beside functions need includeServerSideToolInvocations."
    for _, parts in turns:
        calls = [part["toolCall"].get("id") for part in parts if "toolCall" in part]
        if calls != [part["toolResponse"].get("id") for part in parts if "toolResponse" in part]:
            yield "Each toolCall must go back with its toolResponse."


def _thinking(body: Json, path: str, modern: bool) -> Problems:
    config = _camel(_camel(body.get("generationConfig") or {}).get("thinkingConfig") or {})
    level = config.get("thinkingLevel", "").upper()
    if level and "gemini-2" in path:
        yield "Before Gemini 3, thinking has a budget, not a level."
    if level == "MINIMAL" and re.search(r"-pro|gemini-(3\.[7-9]|4)", path):
        yield "This model cannot think as little as MINIMAL."
    if config.get("thinkingBudget") == 0 and "-pro" in path and not modern:
        yield "This model cannot be told not to think."


def _continuation(body: Json) -> Problems:
    token = body.get("continuationToken") or ""
    if signatures.is_ours(token):
        signature = signatures.read(token, "gemini")
        if not signature or signature.content != digest(body["contents"]):
            yield "The continuationToken belongs to another request."


def _options(body: Json, modern: bool) -> Problems:
    functions = [_camel(each) for tool in _tools(body) for each in tool.get("functionDeclarations") or []]
    config = _camel(body.get("generationConfig") or {})
    yield from tool_names([function["name"] for function in functions], r"[A-Za-z_][A-Za-z0-9_.:-]{0,127}")
    if any("parameters" in function and "parametersJsonSchema" in function for function in functions):
        yield "A function may have parameters or parametersJsonSchema, not both."
    if _tools(body) and not modern and config.get("responseMimeType") == "application/json":
        yield "Before Gemini 3, JSON output cannot be combined with tools."
    if body.get("cachedContent") and any(map(body.get, ("tools", "toolConfig", "systemInstruction"))):
        yield "cachedContent cannot be combined with tools or a system instruction."


def _pairing(turns: list[Turn]) -> Problems:
    waiting: list[str] = []
    call_ids: set[str | None] = set()
    for index, (_, parts) in enumerate([*turns, ("end", [])]):
        results = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
        if sorted(results) != sorted(waiting):
            yield f"The turn after the calls {waiting} must hold just their responses, but it has {results}."
        answered = [part["functionResponse"].get("id") for part in parts if "functionResponse" in part]
        if set(filter(None, answered)) - call_ids and None not in call_ids:
            yield f"The ids {answered} are not those of the calls before them."
        call_ids = {part["functionCall"].get("id") for part in parts if "functionCall" in part}
        waiting = [part["functionCall"]["name"] for part in parts if "functionCall" in part]
        if waiting and index == 0:
            yield "The conversation may not open with a function call."


def _part(part: Json, modern: bool) -> Problems:
    result = part.get("functionResponse")
    if result:
        if not isinstance(result["response"], dict):
            yield "The response of a functionResponse must be an object."
        for file in result.get("parts") or []:
            if re.search(r"'(audio|video)/", str(file)[:80]):
                yield "A functionResponse cannot hold audio or video."
        if result.get("parts") and not modern:
            yield "Before Gemini 3, a functionResponse cannot hold files."
    text = part.get("thoughtSignature") or ""
    if signatures.is_ours(text):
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
