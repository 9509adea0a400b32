"""Replies of Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from tasuki.messages import Citation, HostedCall
from tasuki.testing.replies.writer import Writer, arguments_object, fragments
from tasuki.testing.rules.anthropic import (
    THINKS_BY_DEFAULT,
    WRITES_UPDATES,
    prefix_digests,
    turns_of,
    waiting_hosted_calls,
)
from tasuki.testing.signatures import Json, Signature, digest

_ERRORS = {400: "invalid_request", 401: "authentication", 429: "rate_limit", 529: "overloaded"}
_SHORT_REMARK = 60  # characters; a remark this short stays text
_STREAMED_FIELDS = {"text": "", "thinking": "", "signature": "", "input": {}, "citations": []}


class AnthropicWriter(Writer):
    route = r"/messages"
    overflow = "prompt is too long: more tokens than the maximum"

    def whole(self) -> Json:
        usage = self.reply.usage
        blocks = list(self._blocks())
        searches = sum(block["type"] == "web_search_tool_result" for block in blocks)
        return {
            "id": f"msg_{self.number}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": blocks,
            "stop_reason": self._stop_reason(),
            "usage": {
                "input_tokens": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
                "cache_read_input_tokens": usage.cached_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "cache_creation": {
                    "ephemeral_1h_input_tokens": usage.cache_write_1h_tokens,
                    "ephemeral_5m_input_tokens": usage.cache_write_tokens - usage.cache_write_1h_tokens,
                },
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
                "server_tool_use": {"web_search_requests": searches, "web_fetch_requests": 0},
            },
        }

    def events(self) -> Iterator[Json]:
        message = self.whole()
        usage = message["usage"]
        opening_usage = usage | {"output_tokens": 1, "server_tool_use": None}
        unfinished = {"content": [], "stop_reason": None, "usage": opening_usage}
        yield {"type": "message_start", "message": message | unfinished}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            start = {key: _STREAMED_FIELDS.get(key, value) for key, value in block.items()}
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in _deltas(block):
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        counts = {key: usage[key] for key in ("output_tokens", "server_tool_use")}
        yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": counts}
        yield {"type": "message_stop"}

    def error(self, status: int, message: str) -> Json:
        return {"type": "error", "error": {"type": f"{_ERRORS.get(status, 'api')}_error", "message": message}}

    @property
    def _thinking(self) -> Json:
        default = "adaptive" if re.match(THINKS_BY_DEFAULT, self.model) else "disabled"
        return self.body.get("thinking") or {"type": default}

    def _stop_reason(self) -> str:
        if self.ending != "done":
            return {"cut": "max_tokens", "refused": "refusal"}[self.ending]
        if self.reply.calls:
            return "tool_use"
        return "pause_turn" if self.pauses and self.reply.hosted_calls else "end_turn"

    def _blocks(self) -> Iterator[Json]:
        reply = self.reply
        for call_id in waiting_hosted_calls(turns_of(self.body)):
            yield _hosted_result(call_id, self.waiting[call_id])
        if self._thinking["type"] in ("adaptive", "enabled"):
            is_hidden = self._thinking.get("display") in ("updates", "omitted")
            yield self._signed("" if is_hidden else reply.reasoning)
            if self.number % 3 == 0:
                yield {"type": "redacted_thinking", "data": self._signed(None)["signature"]}
        if reply.hosted_calls:
            yield from self._remark(reply.commentary)
        for index, hosted in enumerate(reply.hosted_calls):
            call_id = f"srvtoolu_{self.number}_{index}"
            name = "bash_code_execution" if hosted.name == "code_execution" else hosted.name
            yield {"type": "server_tool_use", "id": call_id, "name": name, "input": arguments_object(hosted)}
            if self.pauses and index == len(reply.hosted_calls) - 1:
                self.waiting[call_id] = hosted
            else:
                yield _hosted_result(call_id, hosted)
        if reply.calls and not reply.citations:
            yield from self._remark(reply.text)
        elif self._stop_reason() != "pause_turn":
            yield from _text_blocks(reply.text, list(reply.citations))
        for index, call in enumerate(reply.calls):
            call_id = self.call_id("toolu_", index)
            yield {"type": "tool_use", "id": call_id, "name": call.name, "input": arguments_object(call)}

    def _remark(self, text: str) -> Iterator[Json]:
        """Write the words before a call. Some models put them in a thinking block, empty unless asked for."""
        if not (re.match(WRITES_UPDATES, self.model) and len(text.strip()) > _SHORT_REMARK):
            yield from _text_blocks(text, [])
            return
        display = self._thinking.get("display", "omitted")
        is_shown = display != "omitted" or self._thinking["type"] == "between_tools"
        yield self._signed(text if is_shown else "")

    def _signed(self, thinking: str | None) -> Json:
        turns = turns_of(self.body)
        continues = turns and turns[-1].role == "assistant"
        prefix = prefix_digests(self.body, turns)[-2 if continues else -1]
        signature = Signature("anthropic", self.model, digest(thinking), prefix)
        return {"type": "thinking", "thinking": thinking, "signature": str(signature)}


def _text_blocks(text: str, citations: list[Citation]) -> Iterator[Json]:
    """Write each cited span as a block of its own. A citation with no position covers the whole text."""
    citations = [each if each.end else replace(each, end=len(text)) for each in citations]
    cuts = sorted({0, len(text), *(at for each in citations for at in (each.start, each.end))})
    for start, end in pairwise(cuts):
        block: Json = {"type": "text", "text": text[start:end]}
        cited = [_citation(each) for each in citations if each.start <= start < each.end]
        yield block | {"citations": cited} if cited else block


def _citation(citation: Citation) -> Json:
    source = {"url": citation.url, "title": citation.title, "encrypted_index": digest(citation.url)}
    return {"type": "web_search_result_location", "cited_text": citation.quote, **source}


def _hosted_result(call_id: str, call: HostedCall) -> Json:
    kind = "bash_code_execution" if call.name == "code_execution" else call.name
    content: Json | list[Json]
    if call.error:
        content = {"type": f"{kind}_tool_result_error", "error_code": "unavailable"}
    elif kind == "web_search":
        content = [
            {
                "type": "web_search_result",
                "url": each.url,
                "title": each.title,
                "encrypted_content": digest(each.url),
            }
            for each in call.sources
        ]
    elif kind == "web_fetch":
        page = next(iter(call.sources), Citation())
        source = {"type": "text", "media_type": "text/plain", "data": call.result}
        document = {"type": "document", "source": source, "title": page.title}
        content = {"type": "web_fetch_result", "url": page.url, "content": document}
    else:
        output = {"stdout": call.result, "stderr": "", "return_code": 0, "content": []}
        content = {"type": f"{kind}_result", **output}
    return {"type": f"{kind}_tool_result", "tool_use_id": call_id, "content": content}


def _deltas(block: Json) -> Iterator[Json]:
    kind = block["type"]
    if kind.endswith("tool_use"):
        for text in fragments(json.dumps(block["input"])) if block["input"] else [""]:
            yield {"type": "input_json_delta", "partial_json": text}
    for citation in block.get("citations", ()):
        yield {"type": "citations_delta", "citation": citation}
    for text in fragments(block.get(kind, "")):
        yield {"type": f"{kind}_delta", kind: text}
    if kind == "thinking":
        yield {"type": "signature_delta", "signature": block["signature"]}
