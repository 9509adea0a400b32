"""Replies of Google's generateContent API."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tasuki.completion import Listener, Reply, Request
from tasuki.messages import Attachment, Citation, HostedCall, ToolCall
from tasuki.models.http import errors
from tasuki.models.providers import wire
from tasuki.models.providers.pieces import Piece
from tasuki.models.providers.reader import Continuation, Reader
from tasuki.models.providers.target import Target
from tasuki.models.providers.wire import Json, present
from tasuki.usage import Usage

_FILTERS = r"SAFETY|RECITATION|PROHIBITED|BLOCKLIST|SPII|LANGUAGE|MODEL_ARMOR|ESCALATION|PUP_"
_MALFORMED = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_HOSTED_NAMES = {"GOOGLE_SEARCH_WEB": "web_search", "URL_CONTEXT": "web_fetch"}


class _Call(Struct, gc=False):
    name: str = ""
    args: Any = None
    id: str | None = None


class _Blob(Struct, gc=False, rename="camel"):
    mime_type: str = ""
    data: bytes = b""


class _Part(Struct, gc=False, rename="camel", omit_defaults=True):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None
    tool_call: Json | None = None
    tool_response: Json | None = None
    executable_code: Json | None = None
    code_execution_result: Json | None = None
    inline_data: _Blob | None = None


class _Content(Struct, gc=False):
    parts: list[_Part] | None = None


class _Source(Struct, gc=False, rename="camel"):
    uri: str | None = None
    title: str | None = None
    text: str | None = None
    start_index: int = 0
    end_index: int = 0


class _GroundingChunk(Struct, gc=False, rename="camel"):
    web: _Source | None = None
    retrieved_context: _Source | None = None
    maps: _Source | None = None

    def citation(self) -> Citation:
        source = self.web or self.retrieved_context or self.maps or _Source()
        return Citation(url=source.uri or "", title=source.title or "", quote=source.text or "")


class _Support(Struct, gc=False, rename="camel"):
    segment: _Source | None = None
    grounding_chunk_indices: list[int] = []


class _Grounding(Struct, gc=False, rename="camel"):
    web_search_queries: list[str] = []
    grounding_chunks: list[_GroundingChunk] = []
    grounding_supports: list[_Support] = []


class _Recited(Struct, gc=False, rename="camel"):
    citation_sources: list[_Source] = []
    citations: list[_Source] = []  # its name on Vertex AI


class _Page(Struct, gc=False, rename="camel"):
    retrieved_url: str = ""
    url_retrieval_status: str = ""


class _Pages(Struct, gc=False, rename="camel"):
    url_metadata: list[_Page] = []


class _Candidate(Struct, gc=False, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    continuation_token: str | None = None
    grounding_metadata: _Grounding | None = None
    citation_metadata: _Recited | None = None
    url_context_metadata: _Pages | None = None
    index: int | None = None


class _Usage(Struct, gc=False, rename="camel"):
    prompt_token_count: int | None = None
    tool_use_prompt_token_count: int | None = None
    cached_content_token_count: int | None = None
    candidates_token_count: int | None = None
    thoughts_token_count: int | None = None


class _Chunk(Struct, gc=False, rename="camel"):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Usage | None = None
    prompt_feedback: Json | None = None
    error: Any = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode
_decode_body = msgspec.json.Decoder(_Chunk | list[_Chunk]).decode  # a stream without SSE is an array


class GeminiReader(Reader):
    most_continuations = 32  # each holds 32,768 tokens or more

    def __init__(
        self,
        target: Target,
        request: Request,
        on_text: Callable[[str], None] | None,
        listener: Listener | None,
    ) -> None:
        super().__init__(target, request, on_text, listener)
        self._pieces: list[Piece] = []
        self._text: list[str] = []  # unsigned text since the last piece
        self._counts: _Usage | None = None
        self._last: _Candidate | None = None
        self._blocked = ""
        self._hosted_inputs: list[Json] = []  # of the hosted calls that await their results
        self._queries: dict[str, None] = {}
        self._billed_searches = 0  # in the responses that were continued
        self._sources: list[Citation] = []
        self._claims: list[tuple[_Source, Citation]] = []  # a span of the text, and its source
        self._pages: dict[str, _Page] = {}

    def on_body(self, data: bytes) -> None:
        body = _decode_body(data)
        for chunk in body if isinstance(body, list) else [body]:
            self._on_chunk(chunk)
        if self._last is None and isinstance(body, _Chunk) and body.candidates:
            self._last = _Candidate(finish_reason="STOP")

    def on_event(self, data: bytes) -> None:
        self._on_chunk(_decode_chunk(data))

    def current_usage(self) -> Usage | None:
        """Every chunk has counts, so they are converted only when asked for."""
        counts = self._counts
        if counts is None:
            return None
        thoughts = counts.thoughts_token_count or 0
        return Usage(
            requests=1,
            input_tokens=(counts.prompt_token_count or 0) + (counts.tool_use_prompt_token_count or 0),
            output_tokens=(counts.candidates_token_count or 0) + thoughts,
            cached_tokens=counts.cached_content_token_count or 0,
            reasoning_tokens=thoughts,
            web_searches=self._searches() - self._billed_searches,
            cost=None,
        )

    def paused(self) -> Continuation | None:
        last = self._last
        if last is None or last.finish_reason != "CONTINUATION" or not last.continuation_token:
            return None
        self._last = None
        self._counts = None
        self._billed_searches = self._searches()
        return Continuation({"continuationToken": last.continuation_token})

    def pieces(self) -> list[Piece]:
        if self._blocked:
            raise errors.refused(f"the prompt was blocked ({self._blocked}).")
        if self._last is None:
            raise errors.unfinished()
        if self._last.finish_reason != "STOP":
            raise _stopped(self._last.finish_reason or "", self._last.finish_message or "")
        self._end_text()
        if self._queries or self._pages:
            self._add_grounding()
        return self._pieces

    def reply(self) -> Reply:
        """Citations belong to the whole reply here, rather than to one of its parts."""
        reply = super().reply()
        reply.citations = [_placed(citation, span, reply.text) for span, citation in self._claims]
        return reply

    def _searches(self) -> int:
        """Gemini 3 bills each distinct query. Earlier models bill a grounded prompt once."""
        if self.target.profile.hosted_with_functions:
            return len(self._queries)
        return min(len(self._queries), 1)

    def _on_chunk(self, chunk: _Chunk) -> None:
        counts = chunk.usage_metadata
        if counts and counts.prompt_token_count is not None:
            self._counts = counts
        if chunk.error:
            raise errors.from_event(chunk.error)
        feedback = chunk.prompt_feedback
        if feedback and feedback.get("blockReason"):
            self._blocked = f"{feedback['blockReason']} {feedback.get('blockReasonMessage', '')}".strip()
        if not chunk.candidates or chunk.candidates[0].index:
            self.idle_events += 1
            return
        candidate = chunk.candidates[0]
        is_idle = True
        for part in (candidate.content and candidate.content.parts) or ():
            if self._on_part(part):
                is_idle = False
        self.idle_events += is_idle
        if candidate.grounding_metadata or candidate.citation_metadata or candidate.url_context_metadata:
            self._on_metadata(candidate)
        if candidate.finish_reason:
            self._last = candidate

    def _on_part(self, part: _Part) -> bool:
        """Take in a part, and return True if it held anything."""
        text = part.text or ""
        signature = part.thought_signature
        call = part.function_call
        if call:
            self._add(ToolCall("", call.name, wire.as_arguments(call.args), call.id or ""), signature)
        elif part.text is None and part != _Part(thought=part.thought, thought_signature=signature):
            self._on_hosted_part(part)
        elif part.thought:
            self.add_reasoning(text)
            if signature:
                self._add(None, signature, text=text, thought=True)
        elif signature:
            self.add_text(text)
            self._add(text, signature)
        elif text:
            self.add_text(text)
            self._text.append(text)
        else:
            return False
        return True

    def _add(self, value: str | ToolCall | None, signature: str | None, **extra: Any) -> None:
        self._end_text()
        self._pieces.append(Piece(value, present(**extra, thoughtSignature=signature)))

    def _end_text(self) -> None:
        if self._text:
            self._pieces.append(Piece("".join(self._text)))
            self._text.clear()

    def _on_hosted_part(self, part: _Part) -> None:
        self._end_text()
        piece = Piece(None, msgspec.to_builtins(part))
        if part.tool_call:
            arguments = msgspec.convert(part.tool_call.get("args") or {}, Json)
            self._hosted_inputs.append(arguments)
            if part.tool_call.get("toolType") == "GOOGLE_SEARCH_WEB":
                self._note_queries(msgspec.convert(arguments.get("queries") or [], list[str]))
        elif part.executable_code:
            self._hosted_inputs.append({"code": part.executable_code.get("code", "")})
        elif part.inline_data:
            self._attach(Attachment(part.inline_data.mime_type, part.inline_data.data))
        else:
            arguments = self._hosted_inputs.pop(0) if self._hosted_inputs else {}
            piece.hosted_call = _hosted_call(part, wire.as_arguments(arguments))
            self.notify("hosted_call", piece.hosted_call)
        self._pieces.append(piece)

    def _attach(self, file: Attachment) -> None:
        """Give a file, such as a chart, to the hosted call that made it."""
        for piece in reversed(self._pieces):
            if piece.hosted_call:
                piece.hosted_call = replace(piece.hosted_call, files=(*piece.hosted_call.files, file))
                return

    def _note_queries(self, queries: list[str]) -> None:
        self._queries |= dict.fromkeys(query for query in queries if query.strip())

    def _on_metadata(self, candidate: _Candidate) -> None:
        grounding = candidate.grounding_metadata or _Grounding()
        self._note_queries(grounding.web_search_queries)
        # In a stream, a support's indexes count the chunks of all events so far.
        self._sources += [chunk.citation() for chunk in grounding.grounding_chunks]
        for support in grounding.grounding_supports:
            indexes = [index for index in support.grounding_chunk_indices if 0 <= index < len(self._sources)]
            self._claims += [(support.segment or _Source(), self._sources[index]) for index in indexes]
        recited = candidate.citation_metadata or _Recited()
        for source in (*recited.citation_sources, *recited.citations):
            self._claims.append((source, Citation(url=source.uri or "", title=source.title or "")))
        pages = candidate.url_context_metadata or _Pages()
        self._pages |= {page.retrieved_url: page for page in pages.url_metadata}

    def _add_grounding(self) -> None:
        """Complete the hosted calls with the metadata. Without functions, it is their only trace."""
        named = {piece.hosted_call.name: piece for piece in self._pieces if piece.hosted_call}
        search = named.get("web_search")
        added = []
        if search and search.hosted_call:
            search.hosted_call = replace(search.hosted_call, sources=tuple(self._sources))
        elif self._queries:
            arguments = wire.as_arguments({"queries": list(self._queries)})
            added.append(HostedCall("web_search", arguments, sources=tuple(self._sources)))
        if self._pages and "web_fetch" not in named:
            arguments = wire.as_arguments({"urls": list(self._pages)})
            added.append(_fetch_call(list(self._pages.values()), arguments))
        self._pieces[:0] = [Piece(None, hosted_call=call) for call in added]
        for call in added:
            self.notify("hosted_call", call)


def _hosted_call(part: _Part, arguments: str) -> HostedCall:
    if part.tool_response is None:
        result = part.code_execution_result or {}
        failed = result.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
        return HostedCall("code_execution", arguments, str(result.get("output") or ""), error=failed)
    kind = str(part.tool_response.get("toolType", ""))
    response = msgspec.convert(part.tool_response.get("response") or {}, Json)
    if kind == "URL_CONTEXT":
        listed = msgspec.convert(response.get("url_metadata") or [], list[dict[str, str]])
        pages = [
            _Page(page.get("retrieved_url", ""), page.get("url_retrieval_status", "")) for page in listed
        ]
        return _fetch_call(pages, arguments)
    return HostedCall(_HOSTED_NAMES.get(kind, kind.lower()), arguments)


def _fetch_call(pages: list[_Page], arguments: str) -> HostedCall:
    read = tuple(Citation(url=page.retrieved_url) for page in pages if "SUCCESS" in page.url_retrieval_status)
    return HostedCall("web_fetch", arguments, sources=read, error=bool(pages) and not read)


def _placed(citation: Citation, span: _Source, text: str) -> Citation:
    """Give a citation its position in `text`. Gemini counts bytes, from the start of one part."""
    encoded = text.encode(errors="replace")
    start = len(encoded[: span.start_index].decode(errors="ignore"))
    cited = span.text or encoded[span.start_index : span.end_index].decode(errors="ignore")
    if not text.startswith(cited, start):
        start = text.find(cited)
    if start < 0 or not cited:
        return citation
    return replace(citation, start=start, end=start + len(cited))


def _stopped(reason: str, message: str) -> errors.Failure:
    detail = f"{reason} {message}".strip()
    if reason in ("MAX_TOKENS", "CONTINUATION"):
        return errors.cut_off(detail)
    if reason in _MALFORMED:
        return errors.malformed(detail)
    if re.search(_FILTERS, reason):
        return errors.refused(detail)
    failure = errors.Failure(f"The model stopped early: {detail}", retry=reason == "OTHER")
    failure.stale_reasoning = reason == "MISSING_THOUGHT_SIGNATURE"
    return failure
