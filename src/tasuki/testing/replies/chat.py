"""Replies of the Chat Completions API."""

from __future__ import annotations

from collections.abc import Iterator

from tasuki.testing.replies.writer import Writer, fragments, url_citation
from tasuki.testing.signatures import Json, Signature, digest


class ChatWriter(Writer):
    route = r"/chat/completions"
    overflow = "This model's maximum context length is exceeded. Please reduce the length of the messages."

    def whole(self) -> Json:
        message = {"role": "assistant", "content": None, **self._reasoning()}
        message[self._text_field] = self.reply.text or None
        message |= self._annotations()
        if self.reply.calls:
            message["tool_calls"] = self._calls()
        choice = {"index": 0, "message": message, "finish_reason": self._finish_reason}
        return self._envelope("chat.completion", [choice]) | {"usage": self._usage()}

    def events(self) -> Iterator[Json]:
        yield self._chunk({"role": "assistant", **self._reasoning()})
        for text in fragments(self.reply.text):
            yield self._chunk({self._text_field: text})
        for index, call in enumerate(self._calls()):
            function = call["function"]
            yield self._chunk(
                {"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}
            )
            for text in fragments(function["arguments"]):
                yield self._chunk({"tool_calls": [{"index": index, "function": {"arguments": text}}]})
        last = self._chunk(self._annotations(), self._finish_reason)
        if (self.body.get("stream_options") or {}).get("include_usage"):
            yield last
            yield last | {"choices": [], "usage": self._usage()}
        else:
            yield last | ({"usage": self._usage()} if self.host == "api.mistral.ai" else {})

    def frames(self) -> list[str]:
        return [*super().frames(), "data: [DONE]\n\n"]

    @property
    def _text_field(self) -> str:
        return "refusal" if self.ending == "refused" else "content"

    @property
    def _finish_reason(self) -> str:
        if self.ending == "cut":
            return "length"
        return "tool_calls" if self.reply.calls else "stop"

    def _annotations(self) -> Json:
        cited = [
            {"type": "url_citation", "url_citation": url_citation(each)} for each in self.reply.citations
        ]
        return {"annotations": cited} if cited else {}

    def _reasoning(self) -> Json:
        if self.host == "openrouter.ai":
            signature = str(Signature("openai-chat", self.model, digest(self.thought), self.host))
            detail = {"type": "reasoning.text", "text": self.thought, "signature": signature, "index": 0}
            return {"reasoning": self.thought, "reasoning_details": [detail]}
        if self.host in ("api.deepseek.com", "localhost"):
            return {"reasoning_content": self.thought}
        return {"reasoning": self.thought} if self.host == "api.groq.com" else {}

    def _calls(self) -> list[Json]:
        return [
            {
                "id": self.call_id("" if self.host == "api.mistral.ai" else "call_", index),
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for index, call in enumerate(self.reply.calls)
        ]

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._envelope("chat.completion.chunk", [choice])

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        identity = {"id": f"chatcmpl-{self.number}", "object": kind, "created": 1, "model": self.model}
        return identity | {"choices": choices}

    def _usage(self) -> Json:
        usage = self.reply.usage
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        }
