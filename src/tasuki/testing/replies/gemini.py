"""Replies of Google's generateContent API."""

from __future__ import annotations

import json
from collections.abc import Iterator

from tasuki.testing.replies.writer import Writer, arguments_object, fragments
from tasuki.testing.rules.gemini import part_digest
from tasuki.testing.signatures import Json, Signature

_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


class GeminiWriter(Writer):
    route = r":(generateContent|streamGenerateContent)"
    overflow = "The input token count exceeds the maximum number of tokens allowed."

    @property
    def streamed(self) -> bool:
        return ":stream" in self.path

    @property
    def model(self) -> str:
        return self.path.rpartition("/")[2].partition(":")[0]

    def whole(self) -> Json:
        text = [{"text": self.reply.text}] if self.reply.text else []
        return self._chunk([*text, *self._calls()] if self.reply.calls else [*map(self._signed, text)], True)

    def events(self) -> Iterator[Json]:
        for text in fragments(self.reply.text):
            yield self._chunk([{"text": text}], False)
        yield self._chunk(self._calls() or [self._signed({"text": ""})], True)

    def error(self, status: int, message: str) -> Json:
        return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}}

    def frame(self, event: Json) -> str:
        return f"data: {json.dumps(event)}\r\n\r\n"

    def _calls(self) -> list[Json]:
        parts = []
        for index, call in enumerate(self.reply.calls):
            function = {"name": call.name, "args": arguments_object(call)}
            if call.provider_id or not self.model.startswith("gemini-2"):
                function["id"] = self.call_id("", index)
            parts.append({"functionCall": function})
        return [*map(self._signed, parts[:1]), *parts[1:]]

    def _signed(self, part: Json) -> Json:
        return part | {
            "thoughtSignature": str(Signature("gemini", self.model, part_digest(part), str(self.number)))
        }

    def _chunk(self, parts: list[Json], last: bool) -> Json:
        usage = self.reply.usage
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
        if last:
            candidate["finishReason"] = {"done": "STOP", "cut": "MAX_TOKENS", "refused": "SAFETY"}[
                self.ending
            ]
        counts = {
            "promptTokenCount": usage.input_tokens,
            "cachedContentTokenCount": usage.cached_tokens,
            "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
            "thoughtsTokenCount": usage.reasoning_tokens,
            "totalTokenCount": usage.total_tokens,
        }
        return {"candidates": [candidate], "usageMetadata": counts, "modelVersion": self.model}
