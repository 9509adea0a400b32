"""Replies of the Responses API."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tasuki.messages import Citation, HostedCall
from tasuki.testing.replies.writer import Writer, arguments_object, fragments, url_citation
from tasuki.testing.rules.responses import LINKED
from tasuki.testing.rules.shared import reasons
from tasuki.testing.signatures import Json, Signature, digest


class ResponsesWriter(Writer):
    route = r"/responses"
    overflow = "Your input exceeds the context window of this model. Please adjust your input and try again."

    def whole(self) -> Json:
        usage = self.reply.usage
        cut = self.ending == "cut"
        read = {"cached_tokens": usage.cached_tokens, "cache_write_tokens": usage.cache_write_tokens}
        return {
            "id": f"resp_{self.number}",
            "object": "response",
            "created_at": 1,
            "model": self.model,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": list(self._items()),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "total_tokens": usage.total_tokens,
                "input_tokens_details": read,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            },
        }

    def events(self) -> Iterator[Json]:
        for number, (kind, fields) in enumerate(self._steps(self.whole())):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def error_event(self, message: str) -> Json:
        return {"type": "error", "code": "server_error", "message": message, "sequence_number": 0}

    def _items(self) -> Iterator[Json]:
        thinks = reasons(self.model) and (self.body.get("reasoning") or {}).get("effort") != "none"
        stem = f"{LINKED if thinks else 'plain'}{self.number}"
        reply = self.reply
        if thinks:
            encrypted = str(Signature("openai-responses", self.model, digest(f"rs_{stem}")))
            summary = [{"type": "summary_text", "text": reply.reasoning}] if reply.reasoning else []
            yield {
                "type": "reasoning",
                "id": f"rs_{stem}",
                "summary": summary,
                "encrypted_content": encrypted,
            }
        if reply.commentary:
            yield _message(f"msg_{stem}_c", _text(reply.commentary, ())) | {"phase": "commentary"}
        for index, hosted in enumerate(reply.hosted_calls):
            yield self._hosted(hosted, f"{stem}_{index}")
        if reply.text:
            refusal = {"type": "refusal", "refusal": reply.text}
            part = refusal if self.ending == "refused" else _text(reply.text, reply.citations)
            phase = {"phase": "commentary" if reply.calls else "final_answer"}
            yield _message(f"msg_{stem}", part) | (phase if thinks or reply.commentary else {})
        for index, call in enumerate(self.reply.calls):
            ids = {"id": f"fc_{stem}_{index}", "call_id": self.call_id("call_", index)}
            yield {"type": "function_call", **ids, "name": call.name, "arguments": call.arguments}

    def _hosted(self, call: HostedCall, stem: str) -> Json:
        """A result is left out unless the request includes it."""
        include = self.body.get("include") or ()
        arguments = arguments_object(call)
        status = "failed" if call.error else "completed"
        if call.name == "code_execution":
            outputs = [{"type": "logs", "logs": call.result}]
            return {
                "type": "code_interpreter_call",
                "id": f"ci_{stem}",
                "status": status,
                "container_id": "cntr_1",
                "code": arguments.get("code", ""),
                "outputs": outputs if "code_interpreter_call.outputs" in include else None,
            }
        action = {"type": "search", "query": arguments.get("query", "")}
        if "web_search_call.action.sources" in include:
            action["sources"] = [{"type": "url", "url": source.url} for source in call.sources]
        return {"type": "web_search_call", "id": f"ws_{stem}", "status": status, "action": action}

    def _steps(self, response: Json) -> Iterator[tuple[str, Json]]:
        yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
        for index, item in enumerate(response["output"]):
            # What is added is not yet the final encrypted content, so a client must not keep it.
            empty = {"content": [], "summary": [], "arguments": "", "encrypted_content": "unfinished"}
            added = {key: empty.get(key, value) for key, value in item.items()}
            place = {"output_index": index, "item_id": item["id"]}
            yield "output_item.added", {"output_index": index, "item": added}
            for part in item.get("summary", ()):
                for text in fragments(part["text"]):
                    yield "reasoning_summary_text.delta", place | {"summary_index": 0, "delta": text}
            for part in item.get("content", ()):
                yield from _part_steps(part, place | {"content_index": 0})
            for text in fragments(item.get("arguments", "")):
                yield "function_call_arguments.delta", place | {"delta": text}
            yield "output_item.done", {"output_index": index, "item": item}
        yield response["status"], {"response": response}


def _message(item_id: str, part: Json) -> Json:
    return {"type": "message", "id": item_id, "role": "assistant", "status": "completed", "content": [part]}


def _text(text: str, citations: Iterable[Citation]) -> Json:
    annotations = [{"type": "url_citation", **url_citation(each)} for each in citations]
    return {"type": "output_text", "text": text, "annotations": annotations}


def _part_steps(part: Json, place: Json) -> Iterator[tuple[str, Json]]:
    field = "refusal" if part["type"] == "refusal" else "text"
    yield "content_part.added", place | {"part": part | {field: ""}}
    for text in fragments(part[field]):
        yield f"{part['type']}.delta", place | {"delta": text, "logprobs": []}
    yield "content_part.done", place | {"part": part}
