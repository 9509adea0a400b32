"""Replies of Anthropic's Messages API."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from tasuki.testing.replies.writer import Writer, arguments_object, fragments
from tasuki.testing.rules.anthropic import ALWAYS_THINKS, prefix_digests, turns_of
from tasuki.testing.signatures import Json, Signature, digest

_ERRORS = {400: "invalid_request", 401: "authentication", 429: "rate_limit", 529: "overloaded"}


class AnthropicWriter(Writer):
    route = r"/messages"
    overflow = "prompt is too long: more tokens than the maximum"

    def whole(self) -> Json:
        usage, done = self.reply.usage, "tool_use" if self.reply.calls else "end_turn"
        return {
            "id": f"msg_{self.number}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": list(self._blocks()),
            "stop_reason": {"cut": "max_tokens", "refused": "refusal"}.get(self.ending, done),
            "usage": {
                "input_tokens": usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens,
                "cache_read_input_tokens": usage.cached_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
            },
        }

    def events(self) -> Iterator[Json]:
        message = self.whole()
        unfinished = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        yield {"type": "message_start", "message": message | unfinished}
        yield {"type": "ping"}
        for index, block in enumerate(message["content"]):
            empty = {"text": "", "thinking": "", "signature": "", "input": {}}
            start = {key: empty.get(key, value) for key, value in block.items()}
            yield {"type": "content_block_start", "index": index, "content_block": start}
            for delta in _deltas(block):
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        counts = {"output_tokens": self.reply.usage.output_tokens}
        yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": counts}
        yield {"type": "message_stop"}

    def error(self, status: int, message: str) -> Json:
        return {"type": "error", "error": {"type": f"{_ERRORS.get(status, 'api')}_error", "message": message}}

    def _blocks(self) -> Iterator[Json]:
        default = "adaptive" if re.match(ALWAYS_THINKS, self.model) else "disabled"
        if (self.body.get("thinking") or {}).get("type", default) != "disabled":
            prefix = prefix_digests(self.body, turns_of(self.body))[-1]
            signature = Signature("anthropic", self.model, digest(self.thought), prefix)
            yield {"type": "thinking", "thinking": self.thought, "signature": str(signature)}
            if self.number % 3 == 0:
                yield {"type": "redacted_thinking", "data": str(signature._replace(content=digest(None)))}
        if self.reply.text:
            yield {"type": "text", "text": self.reply.text}
        for index, call in enumerate(self.reply.calls):
            call_id = self.call_id("toolu_", index)
            yield {"type": "tool_use", "id": call_id, "name": call.name, "input": arguments_object(call)}


def _deltas(block: Json) -> Iterator[Json]:
    kind = block["type"]
    if kind == "tool_use":
        for text in fragments(json.dumps(block["input"])) if block["input"] else [""]:
            yield {"type": "input_json_delta", "partial_json": text}
    for text in fragments(block.get(kind, "")):
        yield {"type": f"{kind}_delta", kind: text}
    if kind == "thinking":
        yield {"type": "signature_delta", "signature": block["signature"]}
