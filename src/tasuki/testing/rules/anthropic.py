"""What Anthropic's Messages API refuses."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from tasuki.testing import signatures
from tasuki.testing.rules.shared import Problems, is_recursive, misnamed, subschemas, tool_names
from tasuki.testing.signatures import Json, digest

THINKS_BY_DEFAULT = r"claude-(fable|mythos|[a-z]+-5)"
WRITES_UPDATES = r"claude-(fable-5|mythos-5-[12]|(opus|sonnet)-5-5)"
_ALWAYS_THINKS = r"claude-(fable|mythos|(opus|sonnet)-5-[5-9])"
_UPDATES_BETA = "thinking-display-updates-2026-08-18"
_BINDS_THINKING = r"claude-((fable|mythos)-5-[1-9]|[a-z]+-5-[5-9])"
_FROM_4_7 = r"claude-[a-z]+-(4-[7-9]|5)"
_NAME = r"[A-Za-z0-9_-]{1,128}"
_NOT_STRICT = {"oneOf", "not", "minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems"}


class Turn(NamedTuple):
    role: str
    blocks: list[Json]


def check(host: str, path: str, body: Json) -> Problems:
    if "max_tokens" not in body:
        yield "max_tokens is required."
    turns = turns_of(body)
    for message in body["messages"]:
        yield from _content(_blocks(message["content"]))
    yield from _tools(body)
    yield from _pairing(turns)
    yield from _hosted_calls(body, turns)
    yield from _output_format(body, turns)
    yield from _thinking_type(body)
    yield from _roles(turns, body["model"])
    yield from _thinking_options(body, turns)
    yield from _thinking_blocks(body, turns)
    blocks = [
        *(body.get("tools") or []),
        *_blocks(body.get("system") or []),
        *(b for t in turns for b in t[1]),
    ]
    if sum(bool(holder.get("cache_control")) for holder in (body, *blocks)) > 4:
        yield "At most 4 blocks may have cache_control."


def check_betas(body: Json, betas: str) -> Problems:
    if (body.get("thinking") or {}).get("display") == "updates" and _UPDATES_BETA not in betas:
        yield f"Showing updates needs the beta {_UPDATES_BETA}."


def waiting_hosted_calls(turns: list[Turn]) -> dict[str, str]:
    """Return the names of the hosted calls that have no result yet, by id."""
    blocks = [block for turn in turns if turn.role == "assistant" for block in turn.blocks]
    answered = {block.get("tool_use_id") for block in blocks}
    calls = [block for block in blocks if block["type"] == "server_tool_use"]
    return {call["id"]: call["name"] for call in calls if call["id"] not in answered}


def turns_of(body: Json) -> list[Turn]:
    """Return the messages as the API reads them: neighbours of one role are one turn."""
    turns: list[Turn] = []
    for message in body["messages"]:
        if not turns or turns[-1].role != message["role"]:
            turns.append(Turn(message["role"], []))
        turns[-1].blocks.extend(_blocks(message["content"]))
    return turns


def prefix_digests(body: Json, turns: list[Turn]) -> list[str]:
    """Return what binds a thinking block in each turn, and in the one to come. Cache marks may move."""
    chain = [""]
    standing = [Turn("tools", body.get("tools") or []), Turn("system", _blocks(body.get("system") or []))]
    for role, blocks in [*standing, *turns]:
        chain.append(digest(chain[-1], role, [block | {"cache_control": None} for block in blocks]))
    return chain[len(standing) :]


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _content(blocks: list[Json]) -> Problems:
    texts = [block["text"] for block in blocks if block["type"] == "text"]
    if "" in texts or (len(texts) == len(blocks) and not "".join(texts).strip()):
        yield "A message or text block is empty."
    for block in blocks:
        if block["type"] == "tool_use":
            yield from misnamed("tool_use id", block["id"], r"[A-Za-z0-9_-]+")
            yield from misnamed("called tool's name", block["name"], r"(?s).{1,200}")
            if not isinstance(block["input"], dict):
                yield "The input of a tool_use must be an object."
        elif block["type"] == "image" and (media_type := block["source"].get("media_type")):
            yield from misnamed("image type", media_type, r"image/(jpeg|png|gif|webp)")


def _tools(body: Json) -> Problems:
    tools = [tool for tool in body.get("tools") or [] if "input_schema" in tool]
    yield from tool_names([tool["name"] for tool in body.get("tools") or [] if "name" in tool], _NAME)
    for tool in tools:
        schema = tool["input_schema"]
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf"}:
            yield f"The input_schema of {tool['name']!r} must have a plain object at its root."
        if tool.get("strict"):
            yield from _strict(schema, f"The strict schema of {tool['name']!r}")
    if sum(bool(tool.get("strict")) for tool in tools) > 20:
        yield "At most 20 tools may be strict."
    nodes = [node for tool in tools if tool.get("strict") for node in subschemas(tool["input_schema"])]
    if sum(len(set(node.get("properties") or ()) - set(node.get("required") or ())) for node in nodes) > 24:
        yield "The strict tools may have at most 24 optional fields between them."
    if sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes) > 16:
        yield "The strict tools may have at most 16 unions between them."


def _output_format(body: Json, turns: list[Turn]) -> Problems:
    output = (body.get("output_config") or {}).get("format")
    tools = body.get("tools") or []
    is_constrained = output or any(tool.get("strict") for tool in tools)
    if is_constrained and re.search(r"anthropic\.claude-([a-z]+-(4-[7-9]|5))", body["model"]):
        yield "Bedrock has no structured outputs for this model."
    if not output:
        return
    yield from _strict(output["schema"], "The output schema")
    documents = [block for turn in turns for block in turn.blocks if block["type"] == "document"]
    if any((holder.get("citations") or {}).get("enabled") for holder in (*tools, *documents)):
        yield "Citations rule out an output schema."


def _hosted_calls(body: Json, turns: list[Turn]) -> Problems:
    """A hosted call may wait for its result only while the assistant's turn is open."""
    waiting: set[str] = set()
    for role, blocks in turns:
        if waiting and role != "assistant" and any(block["type"] != "tool_result" for block in blocks):
            break
        earlier = set(waiting)
        for block in blocks if role == "assistant" else ():
            if block["type"] == "server_tool_use":
                waiting.add(block["id"])
            elif block["type"].endswith("_tool_result") and block["type"] != "mcp_tool_result":
                if block["tool_use_id"] not in waiting:
                    yield f"The result of {block['tool_use_id']!r} follows no hosted call."
                waiting.discard(block["tool_use_id"])
        if role == "assistant" and waiting & earlier:
            break
    else:
        offered = " ".join(tool.get("type") or "" for tool in body.get("tools") or [])
        for name in waiting_hosted_calls(turns).values():
            if name.removeprefix("bash_") not in offered:
                yield f"A call to {name} waits, but the request does not offer that tool."
        return
    yield f"The hosted call {min(waiting)!r} was found without a corresponding result."


def _thinking_type(body: Json) -> Problems:
    model = body["model"]
    thinking = body.get("thinking") or {}
    if thinking.get("type") == "between_tools" and (len(thinking) > 1 or "sonnet-5-5" not in model):
        yield "Only Sonnet 5.5 thinks just between tools, and then takes no other field of thinking."
    if thinking.get("type") == "adaptive" and re.match(r"claude-(3|[a-z]+-4-[0-5])", model):
        yield f"{model} thinks only on a budget."
    if thinking.get("type") == "disabled" and len(thinking) > 1:
        yield "Thinking that is disabled takes no other field."


def _strict(schema: Json, owner: str) -> Problems:
    if is_recursive(schema):
        yield f"{owner} may not be recursive."
    for node in subschemas(schema):
        if node.get("type") == "object" and node.get("additionalProperties") is not False:
            yield f"{owner} must set additionalProperties to false on every object."
        if banned := node.keys() & (
            _NOT_STRICT | {"minItems"} if node.get("minItems", 0) > 1 else _NOT_STRICT
        ):
            yield f"{owner} may not use {sorted(banned)}."


def _pairing(turns: list[Turn]) -> Problems:
    waiting: list[str] = []
    for _, blocks in [*turns, Turn("end", [])]:
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(results) != sorted(waiting):
            yield f"The turn after the calls {waiting} must hold just their results, but it has {results}."
        if any(block["type"] != "tool_result" for block in blocks[: len(results)]):
            yield "tool_result blocks must come first in their turn."
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if len(set(waiting)) < len(waiting):
            yield f"The tool_use ids of one turn must be unique, but they are {waiting}."


def _roles(turns: list[Turn], model: str) -> Problems:
    for index, (role, _) in enumerate(turns):
        if role == "system":
            before = turns[index - 1]
            after = turns[index + 1 : index + 2]
            anchored = before.role == "user" or before.blocks[-1]["type"].endswith("_tool_result")
            if index == 0 or not anchored or (after and after[0].role != "assistant"):
                yield "A system turn must follow a user turn, and be last or precede an assistant turn."
            if re.search(r"-(3|4-[0-7])\b", model):
                yield f"{model} takes no system turn among the messages."
        elif role not in ("user", "assistant"):
            yield f"There is no role {role!r}."
    prefilled = turns[-1].role == "assistant" and turns[-1].blocks[-1]["type"] == "text"
    if prefilled and re.match(r"claude-[a-z]+-(4-[6-9]|5)", model):
        yield f"{model} does not take a conversation that ends on the assistant's turn."


def _thinking_options(body: Json, turns: list[Turn]) -> Problems:
    model = body["model"]
    thinking = body.get("thinking") or {}
    manual = thinking.get("type") == "enabled"
    always = re.match(_ALWAYS_THINKS, model)
    if (body.get("tool_choice") or {}).get("type") in ("any", "tool") and (manual or always):
        yield f"{model} cannot be forced to call a tool while it thinks."
    if always and thinking.get("type") == "disabled":
        yield f"{model} cannot be told not to think."
    if re.match(_FROM_4_7, model) and (manual or body.keys() & {"temperature", "top_p", "top_k"}):
        yield f"{model} takes neither a thinking budget nor sampling settings."
    if manual and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        yield "budget_tokens must be at least 1024, and less than max_tokens."
    opening = _open_turn(turns)
    if manual and opening and not opening.blocks[0]["type"].endswith("thinking"):
        yield "With a thinking budget, the assistant's turn that is still open must start with thinking."


def _open_turn(turns: list[Turn]) -> Turn | None:
    """Return the reply that began the tool loop that the conversation ends in."""
    opening = None
    for turn in reversed(turns):
        if turn.role == "assistant":
            opening = turn
        elif turn.role == "user" and any(block["type"] != "tool_result" for block in turn.blocks):
            break
    return opening


def _thinking_blocks(body: Json, turns: list[Turn]) -> Problems:
    binding = (body.get("thinking") or {}).get("block_binding") or {}
    binds = (
        re.match(_BINDS_THINKING, body["model"]) and binding.get("prefix_mismatch_behavior") != "drop_block"
    )
    prefixes = prefix_digests(body, turns)
    for index, turn in enumerate(turns):
        for block in (block for block in turn.blocks if block["type"].endswith("thinking")):
            text = block.get("signature") or block.get("data")
            if not text:
                yield "A thinking block must have its signature."
            elif signatures.is_ours(text):
                signature = signatures.read(text, "anthropic")
                if not signature or signature.content != digest(block.get("thinking")):
                    yield "Invalid signature in thinking block: it is edited, or another provider's."
                    continue
                bound = binds and signature.model == body["model"]  # another model's block is ignored
                if bound and signature.prefix != prefixes[index]:
                    yield (
                        f"The thinking block of turn {index} is bound to a different conversation: "
                        "the system prompt, the tools or the messages before it have changed."
                    )
