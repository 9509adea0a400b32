"""Replies of Google's generateContent API."""

from __future__ import annotations

import json
from collections.abc import Iterator

from tasuki.messages import Citation, HostedCall
from tasuki.testing.replies.writer import Writer, arguments_object, fragments
from tasuki.testing.rules.gemini import part_digest
from tasuki.testing.signatures import Json, Signature, digest

_FETCHED = "URL_RETRIEVAL_STATUS_SUCCESS"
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
        ending = [*text, *self._calls()] if self.reply.calls else [*map(self._signed, text)]
        return self._chunk([*self._opening(), *ending], True)

    def events(self) -> Iterator[Json]:
        for part in self._opening():
            yield self._chunk([part], False)
        for text in fragments(self.reply.text):
            yield self._chunk([{"text": text}], False)
        yield self._chunk(self._calls() or [self._signed({"text": ""})], True)

    def error(self, status: int, message: str) -> Json:
        return {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}}

    def frame(self, event: Json) -> str:
        return f"data: {json.dumps(event)}\r\n\r\n"

    @property
    def _shows_hosted_calls(self) -> bool:
        """Whether searches and fetches come as parts. Otherwise only the metadata tells of them."""
        return bool((self.body.get("toolConfig") or {}).get("includeServerSideToolInvocations"))

    def _opening(self) -> list[Json]:
        """Return the parts before the answer."""
        thoughts = [{"text": self.reply.reasoning, "thought": True}] if self.reply.reasoning else []
        steps = [
            part for index, call in enumerate(self.reply.hosted_calls) for part in self._hosted(call, index)
        ]
        remark = [{"text": self.reply.commentary}] if steps and self.reply.commentary else []
        return [*thoughts, *remark, *steps]

    def _hosted(self, call: HostedCall, index: int) -> Iterator[Json]:
        arguments = arguments_object(call)
        if call.name == "code_execution":
            yield self._signed({"executableCode": {"language": "PYTHON", "code": arguments.get("code", "")}})
            outcome = "OUTCOME_FAILED" if call.error else "OUTCOME_OK"
            yield {"codeExecutionResult": {"outcome": outcome, "output": call.result}}
        elif self._shows_hosted_calls:
            is_search = call.name == "web_search"
            kind = {
                "id": f"{self.number}_{index}",
                "toolType": "GOOGLE_SEARCH_WEB" if is_search else "URL_CONTEXT",
            }
            pages = [{"retrieved_url": each.url, "url_retrieval_status": _FETCHED} for each in call.sources]
            response = {"search_suggestions": "<div></div>"} if is_search else {"url_metadata": pages}
            args = {"queries": [arguments.get("query", "")]} if is_search else arguments
            yield self._signed({"toolCall": kind | {"args": args}})
            yield self._signed({"toolResponse": kind | {"response": response}})

    def _metadata(self) -> Json:
        reply = self.reply
        searches = [call for call in reply.hosted_calls if call.name == "web_search"]
        found = [source for call in searches for source in call.sources]
        titles = {source.url: source.title for source in (*found, *reply.citations)}
        fetched = [
            source for call in reply.hosted_calls if call.name == "web_fetch" for source in call.sources
        ]
        metadata: Json = {}
        if searches or titles:
            metadata["groundingMetadata"] = {
                "webSearchQueries": [arguments_object(call).get("query", "") for call in searches],
                "groundingChunks": [{"web": {"uri": url, "title": title}} for url, title in titles.items()],
                "groundingSupports": [
                    {
                        "segment": _segment(reply.text, each),
                        "groundingChunkIndices": [[*titles].index(each.url)],
                    }
                    for each in reply.citations
                ],
            }
        if fetched and not self._shows_hosted_calls:
            pages = [{"retrievedUrl": source.url, "urlRetrievalStatus": _FETCHED} for source in fetched]
            metadata["urlContextMetadata"] = {"urlMetadata": pages}
        return metadata

    def _finish(self) -> Json:
        if self.pauses and not self.reply.calls:
            token = Signature("gemini", self.model, digest(self.body["contents"]))
            return {"finishReason": "CONTINUATION", "continuationToken": str(token)}
        return {"finishReason": {"done": "STOP", "cut": "MAX_TOKENS", "refused": "SAFETY"}[self.ending]}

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
            candidate |= self._finish() | self._metadata()
        counts = {
            "promptTokenCount": usage.input_tokens,
            "cachedContentTokenCount": usage.cached_tokens,
            "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
            "thoughtsTokenCount": usage.reasoning_tokens,
            "totalTokenCount": usage.total_tokens,
        }
        names = {"modelVersion": self.model, "responseId": f"response_{self.number}"}
        return {"candidates": [candidate], "usageMetadata": counts, **names}


def _segment(text: str, citation: Citation) -> Json:
    """The API counts bytes, not characters."""
    start = len(text[: citation.start].encode())
    cited = text[citation.start : citation.end]
    return {"startIndex": start, "endIndex": start + len(cited.encode()), "text": cited}
