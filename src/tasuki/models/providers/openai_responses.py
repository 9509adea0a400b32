"""OpenAI's Responses API. Nothing is stored with the provider: each request holds the whole view."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tasuki.completion import AgentPrompt, Request
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.http import errors
from tasuki.models.providers import wire
from tasuki.models.providers.codec import Codec, Mode, Reader, Transcript, Turn
from tasuki.models.providers.openai_shared import OpenAICodec, ResponsesUsage
from tasuki.models.providers.wire import Json, present


class ResponsesCodec(OpenAICodec):
    history_field = "input"

    def path(self, stream: bool) -> str:
        return "/responses"

    def fields(self, brief: AgentPrompt, mode: Mode) -> Json:
        effort, output = self.settings.reasoning, brief.output
        # A tool that does not say otherwise is strict here.
        tools = [{"type": "function", "strict": False} | self.function(tool) for tool in brief.tools]
        return present(
            model=self.model,
            store=False,
            include=["reasoning.encrypted_content"] if self.reasons else None,
            instructions=self.instructions(brief) or None,
            tools=tools or None,
            tool_choice="required" if mode.force and self.forces else None,
            text=None if output is None else {"format": self._format(output)},
            reasoning={"effort": effort} if effort else None,
            max_output_tokens=self.settings.max_tokens,
            stream=mode.stream or None,
            **self.sampling(effort),
        )

    def _format(self, schema: Json) -> Json:
        if not self.host.schemas:
            return {"type": "json_object"}
        return {"type": "json_schema"} | self.output_format(schema)

    def transcript(self, request: Request) -> ResponsesTranscript:
        return ResponsesTranscript(self, request)

    def reader(self, request: Request, on_text: Callable[[str], None] | None = None) -> ResponsesReader:
        return ResponsesReader(self, request, on_text)


class _Said(Turn, gc=False):
    type: str = "message"  # llama.cpp needs it on an assistant turn


class ResponsesTranscript(Transcript[ResponsesCodec]):
    def user(self, message: Message) -> None:
        self.turns.append(Turn("user", self._content(message) if message.attachments else message.content))

    def note(self, message: Message) -> None:
        if self.host.notes:
            self.turns.append(Turn("developer" if self.host.vendor else "system", message.content))
        else:
            super().note(message)

    def assistant(self, message: Message) -> None:
        if not (message.tool_calls or message.native):
            if message.content:
                self.turns.append(_Said("assistant", message.content))
            return
        parts = self.parts(message)
        if not self.host.vendor:  # others allow nothing between a call and its output
            parts.sort(key=lambda part: isinstance(part[0], ToolCall))
        while parts and not parts[-1][0]:  # reasoning must lead to something
            parts.pop()
        self.turns += [self._item(piece, extra) for piece, extra in parts]

    def _item(self, piece: str | ToolCall | None, extra: Json) -> Json:
        if piece is None:
            return extra
        if isinstance(piece, ToolCall):
            call = {"name": wire.legal_name(piece.name), "arguments": wire.arguments_text(piece)}
            return {"type": "function_call", "call_id": self.open_call(piece), **call, **extra}
        item = {"type": "message", "role": "assistant", "content": piece, **extra}
        if "id" in extra:
            content = [{"type": "output_text", "text": piece, "annotations": []}]
            return item | {"status": "completed", "content": content}
        return item

    def result(self, message: Message, call_id: str) -> None:
        output = self._content(message) if message.attachments and self.host.vendor else message.content
        self.turns.append({"type": "function_call_output", "call_id": call_id, "output": output})
        if message.attachments and not self.host.vendor:
            self.after_results(wire.files_of(message))

    def _content(self, message: Message) -> list[Json]:
        text = [{"type": "input_text", "text": message.content}] if message.content else []
        return text + [self._file(file) for file in message.attachments]

    def _file(self, file: Attachment) -> Json:
        if not self.takes(file):
            return {"type": "input_text", "text": wire.left_out(file)}
        if file.media_type != wire.PDF:
            return {"type": "input_image", "image_url": wire.url_of(file), "detail": "auto"}
        if file.url:
            return {"type": "input_file", "file_url": file.url}
        return {"type": "input_file", **wire.named_pdf(file)}


class _Content(Struct, gc=False):
    type: str = ""
    text: str | None = None
    refusal: str | None = None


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


class _Response(Struct, gc=False):
    status: str | None = None
    output: list[_Item] | None = None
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
_KEPT = ("message", "function_call", "reasoning")
_ENDS = ("response.completed", "response.incomplete", "response.failed", "response.done")


class ResponsesReader(Reader):
    def __init__(self, codec: Codec, request: Request, on_text: Callable[[str], None] | None) -> None:
        super().__init__(codec, request, on_text)
        self._deltas: list[str] = []
        self._items: list[_Item] = []
        self._response: _Response | None = None

    def on_body(self, data: bytes) -> None:
        response = _decode_response(data)
        if response.output is None and response.status is None:
            raise errors.from_event(msgspec.json.decode(data))
        self._end(response, "completed")

    def on_event(self, data: bytes) -> None:
        event = _decode_event(data)
        kind = event.type
        if kind == "response.output_text.delta":
            if isinstance(text := event.delta, str) and text:
                self._deltas.append(text)
                if self.on_text:
                    self.on_text(text)
        elif kind == "response.output_item.done":
            self._items.append(_decode_item(event.item))
        elif kind in _ENDS:
            self._end(_decode_response(event.response), kind.removeprefix("response."))
        elif kind == "error" or event.error:
            raise errors.from_event(event.error or msgspec.json.decode(data))

    def _end(self, response: _Response, status: str) -> None:
        response.status = response.status or status
        self._response = response
        self.usage = response.usage.normalised() if response.usage else None
        if len(response.output or ()) > len(self._items):
            self._items = response.output or []
        if response.error:
            raise errors.from_event(response.error)

    def pieces(self) -> list[tuple[Any, Json]]:
        self._check()
        linked = _keeps_reasoning(self._items)
        pieces = [piece for item in self._items if (piece := _piece(item, linked))]
        text = "".join([piece for piece, _ in pieces if isinstance(piece, str)])
        if self._deltas and not text:
            pieces.insert(0, ("".join(self._deltas), {}))
        elif text and not self._deltas and self.on_text:
            self.on_text(text)
        return pieces

    def _check(self) -> None:
        response = self._response
        if response is None or response.status not in ("completed", "incomplete", "done"):
            raise errors.unfinished()
        for item in self._items:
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
    return (
        bool(thoughts)
        and all(item.encrypted_content or item.content for item in thoughts)
        and all(after.type in _KEPT for item, after in pairwise(items) if item.type == "reasoning")
    )


def _piece(item: _Item, linked: bool) -> tuple[Any, Json] | None:
    extra = {"id": item.id} if linked and item.id else {}
    if item.type == "message":
        text = "".join([part.text or "" for part in item.content or () if part.type == "output_text"])
        return text, extra | present(phase=item.phase)
    if item.type == "function_call":
        return ToolCall("", item.name or "", wire.as_arguments(item.arguments), item.call_id or ""), extra
    if item.type == "reasoning" and linked:
        content = [{"type": part.type, "text": part.text} for part in item.content or ()]
        reasoning = present(encrypted_content=item.encrypted_content, content=content or None)
        return None, {"type": "reasoning", **extra, "summary": item.summary or [], **reasoning}
    return None
