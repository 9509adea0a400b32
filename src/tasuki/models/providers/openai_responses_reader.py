"""Replies of OpenAI's Responses API."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from tasuki.completion import Listener, Request
from tasuki.messages import Attachment, Citation, HostedCall, ToolCall
from tasuki.models.http import errors
from tasuki.models.providers import wire
from tasuki.models.providers.openai_shared import Annotation, ResponsesUsage
from tasuki.models.providers.pieces import Piece
from tasuki.models.providers.reader import Reader
from tasuki.models.providers.target import Target
from tasuki.models.providers.wire import Json, present
from tasuki.usage import Usage

_OWN_ITEMS = ("message", "function_call", "reasoning")
# These can go back without being stored.
_REPLAYED = ("web_search_call", "code_interpreter_call", "file_search_call", "mcp_call", "mcp_list_tools")
# The API waits for the client to run these.
_CLIENT_CALLS = (
    "computer_call",
    "local_shell_call",
    "apply_patch_call",
    "custom_tool_call",
    "mcp_approval_request",
)
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
_IDLE = ("response.in_progress", "response.queued")


class _Content(Struct, gc=False):
    type: str = ""
    text: str | None = None
    refusal: str | None = None
    annotations: list[Annotation] | None = None


class _Item(Struct, gc=False):
    type: str = ""
    id: str | None = None
    status: str | None = None
    phase: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    content: list[_Content] | None = None
    summary: list[Json] | None = None
    encrypted_content: str | None = None

    @property
    def is_commentary(self) -> bool:
        return self.phase not in (None, "final_answer")

    @property
    def text(self) -> str:
        return "".join([part.text or "" for part in self.content or () if part.type == "output_text"])


class _Found(Struct, gc=False):
    """A search result, or an output of code."""

    url: str | None = None
    title: str | None = None
    filename: str | None = None
    text: str | None = None
    snippet: str | None = None
    logs: str | None = None


class _HostedItem(Struct, gc=False):
    action: Json | str | None = None
    code: str | None = None
    queries: list[str] | None = None
    revised_prompt: str | None = None
    results: list[_Found] | None = None
    outputs: list[_Found] | None = None
    output: Any = None
    error: Any = None
    result: bytes | None = None  # a generated image
    output_format: str | None = None


class _Response(Struct, gc=False):
    status: str | None = None
    output: list[Raw] | None = None
    usage: ResponsesUsage | None = None
    incomplete_details: Json | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Any = None
    item: Raw = Raw()
    response: Raw = Raw()
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_item = msgspec.json.Decoder(_Item).decode
_decode_response = msgspec.json.Decoder(_Response).decode


class ResponsesReader(Reader):
    def __init__(
        self,
        target: Target,
        request: Request,
        on_text: Callable[[str], None] | None,
        listener: Listener | None,
    ) -> None:
        super().__init__(target, request, on_text, listener)
        self._deltas: list[str] = []
        self._items: list[_Item] = []
        self._hosted: dict[int, Piece] = {}  # by position among the items
        self._open_call = ""
        self._in_commentary = False
        self._streams_reasoning = False
        self._response: _Response | None = None

    @property
    def replayable(self) -> bool:
        return all(self._items[index].type in _REPLAYED for index in self._hosted)

    def on_body(self, data: bytes) -> None:
        response = _decode_response(data)
        if response.output is None and response.status is None:
            raise errors.from_event(msgspec.json.decode(data))
        self._end(response, "completed")

    def on_event(self, data: bytes) -> None:
        event = _decode_event(data)
        kind = event.type
        delta = event.delta if isinstance(event.delta, str) else ""
        if kind == "response.output_text.delta":
            self._on_text_delta(delta)
        elif kind == "response.function_call_arguments.delta":
            self.add_arguments(self._open_call, delta)
        elif kind in _REASONING_DELTAS:
            self._streams_reasoning = True
            self.add_reasoning(delta)
        elif kind == "response.reasoning_summary_part.added":
            self.end_reasoning()
        elif kind == "response.output_item.added" and event.item:
            self._open(_decode_item(event.item))
        elif kind == "response.output_item.done":
            self._add(event.item)
        elif kind in _ENDS:
            self._end(_decode_response(event.response), kind.removeprefix("response."))
        elif kind == "error" or event.error:
            raise errors.from_event(event.error or msgspec.json.decode(data))
        elif kind in _IDLE or not kind.startswith("response."):
            self.idle_events += 1

    def current_usage(self) -> Usage | None:
        """The API bills searches, but does not count them."""
        if not (self.usage and self._hosted):
            return self.usage
        items = [piece.extra for piece in self._hosted.values()]
        actions = [item.get("action") or {} for item in items if item["type"] == "web_search_call"]
        return replace(
            self.usage,
            web_searches=sum(action.get("type", "search") == "search" for action in actions),
            file_searches=sum(item["type"] == "file_search_call" for item in items),
        )

    def pieces(self) -> list[Piece]:
        self._check()
        linked = _keeps_reasoning(self._items)
        found = [self._hosted.get(index) or _piece(item, linked) for index, item in enumerate(self._items)]
        pieces = [piece for piece in found if piece]
        if self._deltas and not any(item.text for item in self._items):
            pieces.insert(0, Piece("".join(self._deltas)))
        return pieces

    def _on_text_delta(self, delta: str) -> None:
        if delta and not self._in_commentary:
            self._deltas.append(delta)
            self.add_text(delta)

    def _open(self, item: _Item) -> None:
        self._in_commentary = item.is_commentary
        self._open_call = item.name or ""
        if item.type.endswith("_call"):
            self.release_commentary(before_call=item.type == "function_call")

    def _add(self, raw: Raw) -> None:
        item = _decode_item(raw)
        if item.type == "message" and item.is_commentary:
            self.hold_commentary(item.text)
        elif item.type == "reasoning" and not self._streams_reasoning:
            summaries = [str(part.get("text") or "") for part in item.summary or ()]
            for text in summaries or [part.text or "" for part in item.content or ()]:
                self.end_reasoning()
                self.add_reasoning(text)
        elif item.type and item.type not in _OWN_ITEMS:
            piece = Piece(None, msgspec.json.decode(raw, type=Json))
            if item.type.endswith("_call") and item.type not in _CLIENT_CALLS:
                piece.hosted_call = _hosted_call(item, msgspec.json.decode(raw, type=_HostedItem))
                self.notify("hosted_call", piece.hosted_call)
            self._hosted[len(self._items)] = piece
        self._items.append(item)

    def _end(self, response: _Response, status: str) -> None:
        response.status = response.status or status
        self._response = response
        self.usage = response.usage.normalised() if response.usage else None
        output = response.output or []
        if len(output) > len(self._items):  # some hosts send no event for an item
            seen = len(self._items)
            if self._items != [_decode_item(raw) for raw in output[:seen]]:
                self._items.clear()
                self._hosted.clear()
            for raw in output[len(self._items) :]:
                self._add(raw)
        if response.error:
            raise errors.from_event(response.error)

    def _check(self) -> None:
        response = self._response
        if response is None or response.status not in ("completed", "incomplete", "done"):
            raise errors.unfinished()
        for item in self._items:
            if item.type in _CLIENT_CALLS:
                raise errors.Failure(
                    f"The model made a {item.type}, which the provider expects its client to answer. "
                    "A ProviderTool must be one that the provider runs by itself, without approval."
                )
            for part in item.content or ():
                if part.type == "refusal":
                    raise errors.refused(part.refusal or "the model gave no reason.")
        if response.status == "incomplete":
            reason = (response.incomplete_details or {}).get("reason") or "incomplete"
            raise errors.refused(reason) if reason == "content_filter" else errors.cut_off(reason)
        if any(item.status == "incomplete" and item.type == "function_call" for item in self._items):
            raise errors.cut_off("in a tool call")


def _keeps_reasoning(items: list[_Item]) -> bool:
    """Item ids tie reasoning to what it led to, so they go back together or not at all."""
    thoughts = [item for item in items if item.type == "reasoning"]
    return bool(thoughts) and all(item.encrypted_content or item.content for item in thoughts)


def _piece(item: _Item, linked: bool) -> Piece | None:
    extra = {"id": item.id} if linked and item.id else {}
    if item.type == "message":
        extra |= present(phase=item.phase)
        return Piece(item.text, extra, commentary=item.is_commentary, citations=_citations(item))
    if item.type == "function_call":
        call = ToolCall("", item.name or "", wire.as_arguments(item.arguments), item.call_id or "")
        return Piece(call, extra)
    if item.type == "reasoning" and linked:
        content = [{"type": part.type, "text": part.text} for part in item.content or ()]
        reasoning = present(encrypted_content=item.encrypted_content, content=content or None)
        return Piece(None, {"type": "reasoning", **extra, "summary": item.summary or [], **reasoning})
    return None


def _citations(item: _Item) -> tuple[Citation, ...]:
    citations = []
    offset = 0
    for part in item.content or ():
        citations += [annotation.citation(offset) for annotation in part.annotations or ()]
        offset += len(part.text or "")
    return tuple(filter(None, citations))


def _hosted_call(item: _Item, fields: _HostedItem) -> HostedCall:
    action = dict(fields.action) if isinstance(fields.action, dict) else {}
    found = [*msgspec.convert(action.pop("sources", None) or [], list[_Found]), *(fields.results or ())]
    if action.get("url"):
        found.append(_Found(url=str(action["url"])))
    inputs = action | present(code=fields.code, queries=fields.queries, prompt=fields.revised_prompt)
    texts = [each.logs or each.text or each.snippet for each in (*found, *(fields.outputs or ()))]
    texts += [wire.as_arguments(value) for value in (fields.output, fields.error) if value]
    image = fields.result and Attachment(f"image/{fields.output_format or 'png'}", fields.result)
    name = item.type.removesuffix("_call")
    return HostedCall(
        name="code_execution" if name == "code_interpreter" else item.name or name,
        arguments=wire.as_arguments(item.arguments or inputs),
        result="\n".join(filter(None, texts)),
        sources=tuple(
            Citation(url=each.url or "", title=each.title or each.filename or "")
            for each in found
            if each.url or each.filename
        ),
        files=(image,) if image else (),
        error=item.status == "failed" or bool(fields.error),
    )
