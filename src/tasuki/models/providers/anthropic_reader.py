"""Replies of Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from tasuki.completion import Listener, Request
from tasuki.messages import Citation, HostedCall, ToolCall
from tasuki.models.http import errors
from tasuki.models.providers import wire
from tasuki.models.providers.pieces import Piece
from tasuki.models.providers.reader import Continuation, Reader
from tasuki.models.providers.target import Target
from tasuki.models.providers.transcript import Turn
from tasuki.models.providers.wire import Json, present
from tasuki.usage import Usage

_CUTS = ("max_tokens", "model_context_window_exceeded", "server_timeout", "compaction")


class _Container(Struct, gc=False):
    id: str


class _Delta(Struct, gc=False):
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    citation: Json | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None
    container: _Container | None = None


class _Fields(Struct, gc=False):
    """The fields of a block that are read. The block itself stays a dict, since it goes back unchanged."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    tool_use_id: str | None = None
    citations: list[Json] | None = None


class _Result(Struct, gc=False):
    """One item of a hosted tool's result, or the document inside a fetched page."""

    type: str = ""
    url: str | None = None
    title: str | None = None
    text: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    return_code: int | None = None
    error_code: str | None = None
    source: Json | None = None
    content: str | _Result | list[_Result] | None = None


class _Details(Struct, gc=False):
    thinking_tokens: int | None = None
    ephemeral_1h_input_tokens: int | None = None
    web_search_requests: int | None = None


class _Counts(Struct, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    output_tokens_details: _Details | None = None
    cache_creation: _Details | None = None
    server_tool_use: _Details | None = None


class _Message(Struct, gc=False):
    content: list[Json] | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None
    container: _Container | None = None
    usage: Json | None = None


class _Event(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: _Message | None = None
    usage: Json | None = None
    error: Any = None


class _Kind(Struct, gc=False):
    type: str = ""


class _Block(Struct):
    """A content block while it arrives."""

    raw: Json
    fields: _Fields
    fragments: list[str]
    citations: list[Json]
    hosted_call: HostedCall | None = None

    @property
    def text(self) -> str:
        return (self.fields.text or self.fields.thinking or "") + "".join(self.fragments)

    def whole(self) -> Json:
        """Return the block as the API takes it back."""
        if self.fields.type == "text":
            citations = [{k: v for k, v in each.items() if k != "file_id"} for each in self.citations]
            return present(type="text", text=self.text, citations=citations or None)
        if self.fields.type == "thinking":
            return self.raw | {"thinking": self.text}
        if self.fragments:
            return present(**self.raw) | {"input": wire.arguments_object(ToolCall("", "", self.text))}
        return present(**self.raw)


_NO_DETAILS = _Details()
_decode_kind = msgspec.json.Decoder(_Kind).decode
_decode_event = msgspec.json.Decoder(_Event).decode
_decode_message = msgspec.json.Decoder(_Message).decode


def _event(data: bytes) -> _Event:
    try:
        return _decode_event(data)
    except msgspec.ValidationError:
        if _decode_kind(data).type.startswith(("message_", "content_block_", "error")):
            raise
        return _Event()  # the API may add events, with fields of any type


class AnthropicReader(Reader):
    def __init__(
        self,
        target: Target,
        request: Request,
        on_text: Callable[[str], None] | None,
        listener: Listener | None,
        *,
        shows_updates: bool = False,
        waiting_calls: Callable[[], dict[str, Json]] = dict,
    ) -> None:
        super().__init__(target, request, on_text, listener)
        self._shows_updates = shows_updates  # a thinking block's text is a remark, rather than reasoning
        self._waiting_calls = waiting_calls
        self._blocks: list[_Block] = []  # of every response so far
        self._by_index: dict[int, _Block] = {}
        self._counts: Json = {}
        self._stop: _Delta | _Message | None = None
        self._container: _Container | None = None

    def on_body(self, data: bytes) -> None:
        message = _decode_message(data)
        if message.content is None:
            raise errors.from_event(msgspec.json.decode(data))
        self._on_message(message)
        self._stop = message

    def on_event(self, data: bytes) -> None:
        event = _event(data)
        delta = event.delta
        if event.type == "content_block_delta" and delta:
            self._on_delta(event.index, delta)
        elif event.content_block is not None:
            self._open(event.index, event.content_block)
        elif event.message:
            self._on_message(event.message)
        elif event.type == "message_delta":
            self._count(event.usage)
            if delta and delta.stop_reason:
                self._stop = delta
        elif event.error:
            raise errors.from_event(event.error)
        else:
            self.idle_events += 1

    def paused(self) -> Continuation | None:
        if self._stop is None or self._stop.stop_reason != "pause_turn":
            return None
        self._container = self._stop.container or self._container
        self._stop = None
        self._by_index = {}
        self._counts = {}
        blocks = [block.whole() for block in self._blocks if block.fields.type != "text" or block.text]
        fields = present(container=self._container and self._container.id)
        return Continuation(fields, Turn("assistant", blocks) if blocks else None)

    def pieces(self) -> list[Piece]:
        if self._stop is None:
            raise errors.unfinished()
        reason = self._stop.stop_reason
        if reason == "refusal":
            raise errors.refused((self._stop.stop_details or {}).get("explanation") or "the model refused.")
        if reason in _CUTS:
            raise errors.cut_off(reason)
        if reason == "schema_enforcement_failed":
            raise errors.malformed(reason)
        return [piece for piece in map(self._piece, self._blocks) if piece]

    def _on_message(self, message: _Message) -> None:
        for index, block in enumerate(message.content or ()):
            self._open(index, block)
        self._container = message.container or self._container
        self._count(message.usage)

    def _on_delta(self, index: int, delta: _Delta) -> None:
        block = self._by_index.get(index)
        if block is None:
            raise errors.unfinished()
        if delta.text:
            block.fragments.append(delta.text)
            self.add_text(delta.text)
        elif delta.partial_json:
            block.fragments.append(delta.partial_json)
            self.add_arguments(block.fields.name or "", delta.partial_json)
        elif delta.thinking:
            block.fragments.append(delta.thinking)
            if not self._shows_updates:
                self.add_reasoning(delta.thinking)
        elif delta.signature:
            block.raw["signature"] = delta.signature
        elif delta.citation:
            block.citations.append(delta.citation)

    def _open(self, index: int, raw: Json) -> None:
        fields = msgspec.convert(raw, _Fields)
        if self._shows_updates and self._blocks and self._blocks[-1].fields.type == "thinking":
            self.hold_commentary(self._blocks[-1].text)
            if fields.type != "thinking":
                self.release_commentary(before_call=fields.type == "tool_use")
        block = self._by_index[index] = _Block(raw, fields, [], fields.citations or [])
        self._blocks.append(block)
        if fields.type == "text":
            self.add_text(fields.text or "")
        elif fields.type == "thinking" and not self._shows_updates:
            self.end_reasoning()
            self.add_reasoning(fields.thinking or "")
        elif fields.tool_use_id:
            block.hosted_call = _hosted_call(self._call_of(fields.tool_use_id), raw)
            self.notify("hosted_call", block.hosted_call)

    def _call_of(self, call_id: str) -> Json:
        """Find a hosted result's call, which may have been made in the previous reply."""
        for block in reversed(self._blocks):
            if block.fields.id == call_id:
                return block.whole()
        return self._waiting_calls().get(call_id, {})

    def _count(self, usage: Json | None) -> None:
        """Take in some counts. Later ones replace earlier ones."""
        if not usage:
            return
        self._counts |= present(**usage)
        counts = msgspec.convert(self._counts, _Counts)
        cached = counts.cache_read_input_tokens + counts.cache_creation_input_tokens
        self.usage = Usage(
            requests=1,
            input_tokens=counts.input_tokens + cached,
            output_tokens=counts.output_tokens,
            cached_tokens=counts.cache_read_input_tokens,
            cache_write_tokens=counts.cache_creation_input_tokens,
            cache_write_1h_tokens=(counts.cache_creation or _NO_DETAILS).ephemeral_1h_input_tokens or 0,
            reasoning_tokens=(counts.output_tokens_details or _NO_DETAILS).thinking_tokens or 0,
            web_searches=(counts.server_tool_use or _NO_DETAILS).web_search_requests or 0,
            cost=None,
        )

    def _piece(self, block: _Block) -> Piece | None:
        fields = block.fields
        if fields.type == "text":
            return _text_piece(block)
        if fields.type == "tool_use":
            arguments = block.text or wire.as_arguments(block.raw.get("input"))
            return Piece(ToolCall("", fields.name or "", arguments, fields.id or ""))
        if fields.type == "thinking":
            if not block.raw.get("signature"):
                return None
            if self._shows_updates and block.text:
                return Piece(block.text, block.raw | {"thinking": ""}, commentary=True)
        elif not (fields.tool_use_id or fields.type.endswith(("_tool_use", "redacted_thinking"))):
            return None
        return Piece(None, block.whole(), hosted_call=block.hosted_call)


def _text_piece(block: _Block) -> Piece:
    text = block.text
    if not (block.citations and text):
        return Piece(text)
    citations = tuple(
        Citation(
            url=str(each.get("url") or each.get("source") or ""),
            title=str(each.get("title") or each.get("document_title") or ""),
            quote=str(each.get("cited_text") or ""),
            end=len(text),
        )
        for each in block.citations
    )
    return Piece(text, {"citations": block.whole()["citations"]}, citations=citations)


def _hosted_call(call: Json, result: Json) -> HostedCall:
    name = str(call.get("name") or result.get("type", "").removesuffix("_tool_result"))
    try:
        content = msgspec.convert(result.get("content") or [], str | _Result | list[_Result])
    except msgspec.ValidationError:  # a tool that the API added later
        content = wire.dumps(result["content"]).decode()
    if isinstance(content, str):
        content = _Result(text=content)
    items = content if isinstance(content, list) else [content]
    return HostedCall(
        name="code_execution" if name.endswith("code_execution") else name,
        arguments=wire.as_arguments(call.get("input")),
        result="\n".join(filter(None, map(_result_text, items))),
        sources=tuple(_source(item) for item in items if item.url),
        error=bool(result.get("is_error")) or any(item.error_code or item.return_code for item in items),
    )


def _result_text(item: _Result) -> str:
    if isinstance(item.content, _Result):
        source = item.content.source or {}
        return str(source.get("data", "")) if source.get("type") == "text" else ""
    content = item.content if isinstance(item.content, str) else None
    return "\n".join(filter(None, [item.text, content, item.stdout, item.stderr, item.error_code]))


def _source(item: _Result) -> Citation:
    document = item.content if isinstance(item.content, _Result) else item
    return Citation(url=item.url or "", title=document.title or "")
