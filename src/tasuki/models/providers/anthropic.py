"""Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from tasuki.completion import AgentPrompt, Request
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.hosts import Host
from tasuki.models.http import errors
from tasuki.models.providers import wire
from tasuki.models.providers.codec import Codec, Mode, Reader, Transcript, Turn
from tasuki.models.providers.schemas import anthropic_strict, instructions_with_schema, object_root
from tasuki.models.providers.wire import Json, present
from tasuki.models.settings import Settings
from tasuki.usage import Usage

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 32000}
_CUTS = ("max_tokens", "model_context_window_exceeded", "pause_turn", "server_timeout", "compaction")
_MOST_UNSTREAMED = 21_000  # more tokens may take longer than the API holds a silent connection


class AnthropicCodec(Codec):
    history_field = "messages"
    headers: ClassVar = {"anthropic-version": "2023-06-01"}

    def __init__(self, name: str, host: Host, settings: Settings) -> None:
        super().__init__(name, host, settings)
        family = re.search(r"opus|sonnet|haiku|fable|mythos", self.model)
        number = re.search(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?", self.model)
        self.family = family[0] if family else ""
        newest = self.family in ("fable", "mythos")
        self.version = float(f"{number[1]}.{number[2] or 0}") if number else 5.0 if newest else 0.0
        self.takes_notes = newest or (self.family == "opus" and self.version >= 4.8)
        # These can be neither forced to call a tool nor told not to think.
        self._always_thinks = newest or self.version >= (5.6 if self.family == "haiku" else 5.5)
        budget = _BUDGETS.get(settings.reasoning or "", 0) if self.version < 4.6 else 0
        default = 16_000 if self.version >= 4 else 4096
        self._max_tokens = settings.max_tokens or min(default + budget, 32_000)
        self._budget = min(budget, max(self._max_tokens * 3 // 4, 1024)) if self._max_tokens > 1024 else 0

    @property
    def must_stream(self) -> bool:
        return self._max_tokens > _MOST_UNSTREAMED

    def path(self, stream: bool) -> str:
        return "/v1/messages"

    def fields(self, brief: AgentPrompt, mode: Mode) -> Json:
        settings, (thinking, effort) = self.settings, self._thinking(mode)
        kind = settings.extra_body.get("thinking", thinking) or {}
        schema = anthropic_strict(brief.output) if brief.output is not None and self.version >= 4.5 else None
        output = present(effort=effort, format=schema and {"type": "json_schema", "schema": schema})
        forced = mode.force and not self._always_thinks and kind.get("type") != "enabled"
        fields = present(
            model=self.model,
            max_tokens=self._max_tokens,
            **self._standing(brief, brief.instructions if schema else instructions_with_schema(brief)),
            tool_choice={"type": "any"} if forced else None,
            thinking=thinking,
            output_config=output or None,
            stop_sequences=settings.stop or None,
            stream=mode.stream or None,
        )
        if self.version < 4.7 and kind.get("type", "disabled") == "disabled":
            fields |= present(temperature=settings.temperature, top_p=settings.top_p)
        return fields

    def _standing(self, brief: AgentPrompt, instructions: str) -> Json:
        """Tools and instructions. One cache mark ends them, and another follows the last turn."""
        system: list[Json] = [{"type": "text", "text": instructions}] if instructions.strip() else []
        tools: list[Json] = [
            {"name": tool.name, "description": tool.description, "input_schema": object_root(tool.parameters)}
            for tool in brief.tools
        ]
        mark = wire.cache_control(self.settings.cache) if self.settings.cache else None
        if mark and (blocks := system or tools):
            blocks[-1]["cache_control"] = mark
        on_bedrock = re.search(r"anthropic\.|^arn:", self.model)  # it may refuse a mark that is on no block
        moving = None if on_bedrock else mark
        return {"tools": tools or None, "system": system or None, "cache_control": moving}

    def _thinking(self, mode: Mode) -> tuple[Json | None, str | None]:
        effort = self.settings.reasoning
        if effort is None:
            return None, None
        if effort == "none":
            return (None, "low") if self._always_thinks else ({"type": "disabled"}, None)
        if self.version >= 4.6:
            nearest = {"minimal": "low", "xhigh": "xhigh" if self.version >= 4.7 else "high"}
            return {"type": "adaptive"}, nearest.get(effort, effort)
        if self._budget and mode.may_think:
            return {"type": "enabled", "budget_tokens": self._budget}, None
        return {"type": "disabled"}, None

    def transcript(self, request: Request) -> AnthropicTranscript:
        return AnthropicTranscript(self, request)

    def reader(self, request: Request, on_text: Callable[[str], None] | None = None) -> AnthropicReader:
        return AnthropicReader(self, request, on_text)


class AnthropicTranscript(Transcript[AnthropicCodec]):
    """The API itself joins neighbours of one role, so earlier turns never have to change."""

    _last = ""  # the role of the last message that was sent

    def user(self, message: Message) -> None:
        if self._last == "system":  # only the assistant may follow a system turn
            self.turns.append(Turn("assistant", wire.ACKNOWLEDGEMENT))
        text = message.content
        content = self._blocks(message) if message.attachments else text if text.strip() else wire.EMPTY
        self.turns.append(Turn("user", content))
        self._last = "user"

    def note(self, message: Message) -> None:
        if self.codec.takes_notes and self._last in ("user", "tool", "system") and message.content.strip():
            self.turns.append(Turn("system", message.content))
            self._last = "system"
        else:
            super().note(message)

    def assistant(self, message: Message) -> None:
        speaks = bool(message.content.strip())
        if message.tool_calls or (speaks and message.native):
            blocks = [block for part in self.parts(message) if (block := self._block(*part, speaks))]
            self.turns.append(Turn("assistant", blocks))
            # Thinking on a budget is refused in a tool loop that did not open with thinking.
            thought = blocks[0]["type"].endswith("thinking") and self._last != "assistant"
            self.may_think = not message.tool_calls or (self.may_think and (thought or self._last == "tool"))
        elif speaks:
            self.turns.append(Turn("assistant", message.content))
            self.may_think = True
        else:
            return
        self._last = "assistant"

    def _block(self, piece: str | ToolCall | None, extra: Json, speaks: bool) -> Json | None:
        if isinstance(piece, ToolCall):
            call = {"name": wire.legal_name(piece.name), "input": wire.arguments_object(piece)}
            return {"type": "tool_use", "id": self.open_call(piece), **call}
        if piece is None:
            return extra
        return {"type": "text", "text": piece} if piece and speaks else None

    def result(self, message: Message, call_id: str) -> None:
        text = message.content if message.content.strip() else wire.EMPTY
        content = self._blocks(message) if message.attachments else text
        block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": content}
        if message.error:
            block["is_error"] = True
        if self._last == "tool":
            self.turns[-1].content.append(block)
        else:
            self.turns.append(Turn("user", [block]))
        self._last = "tool"

    def _blocks(self, message: Message) -> list[Json]:
        text = [{"type": "text", "text": message.content}] if message.content.strip() else []
        return [self._file(file) for file in message.attachments] + text

    def _file(self, file: Attachment) -> Json:
        if not self.takes(file):
            return {"type": "text", "text": wire.left_out(file)}
        source = (
            {"type": "url", "url": file.url}
            if file.url
            else {"type": "base64", "media_type": file.media_type, "data": wire.base64(file)}
        )
        return {"type": "document" if file.media_type == wire.PDF else "image", "source": source}


class _Delta(Struct, gc=False):
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None


class _Block(Struct, gc=False):
    """The fields that are read. A block itself stays a dict, since thinking goes back unchanged."""

    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None


class _OutputDetails(Struct, gc=False):
    thinking_tokens: int | None = None


class _Counts(Struct, gc=False):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    output_tokens_details: _OutputDetails | None = None


class _Message(Struct, gc=False):
    content: list[Json] | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None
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
    def __init__(self, codec: Codec, request: Request, on_text: Callable[[str], None] | None) -> None:
        super().__init__(codec, request, on_text)
        self._blocks: dict[int, Json] = {}
        self._fragments: dict[int, list[str]] = {}
        self._counts: Json = {}
        self._stop: _Delta | _Message | None = None

    def on_body(self, data: bytes) -> None:
        message = _decode_message(data)
        if message.content is None:
            raise errors.from_event(msgspec.json.decode(data))
        self._start(message)
        self._stop = message

    def on_event(self, data: bytes) -> None:
        event = _event(data)
        kind, delta = event.type, event.delta
        if kind == "content_block_delta" and delta:
            if event.index not in self._blocks:
                raise errors.unfinished()
            if fragment := delta.text or delta.partial_json or delta.thinking:
                self._fragments[event.index].append(fragment)
                if delta.text and self.on_text:
                    self.on_text(fragment)
            elif delta.signature:
                self._blocks[event.index]["signature"] = delta.signature
        elif event.content_block is not None:
            self._open(event.index, event.content_block)
        elif event.message:
            self._start(event.message)
        elif kind == "message_delta":
            self._count(event.usage)
            self._stop = delta if delta and delta.stop_reason else self._stop
        elif event.error:
            raise errors.from_event(event.error)

    def _start(self, message: _Message) -> None:
        for index, block in enumerate(message.content or ()):
            self._open(index, block)
        self._count(message.usage)

    def _open(self, index: int, block: Json) -> None:
        text = msgspec.convert(block, _Block).text
        self._blocks[index], self._fragments[index] = block, []
        if text and block.get("type") == "text" and self.on_text:
            self.on_text(text)

    def _count(self, usage: Json | None) -> None:
        """Later counts replace earlier ones."""
        if not usage:
            return
        self._counts |= present(**usage)
        counts = msgspec.convert(self._counts, _Counts)
        read, written = counts.cache_read_input_tokens, counts.cache_creation_input_tokens
        thinking = counts.output_tokens_details.thinking_tokens if counts.output_tokens_details else 0
        inputs = counts.input_tokens + read + written
        self.usage = Usage(1, inputs, counts.output_tokens, read, written, thinking or 0, None)

    def pieces(self) -> list[tuple[Any, Json]]:
        if self._stop is None:
            raise errors.unfinished()
        reason = self._stop.stop_reason
        if reason == "refusal":
            raise errors.refused((self._stop.stop_details or {}).get("explanation") or "the model refused.")
        if reason in _CUTS:
            raise errors.cut_off(reason)
        if reason == "schema_enforcement_failed":
            raise errors.malformed(reason)
        blocks = self._blocks.items()
        return [piece for at, block in blocks if (piece := _piece(block, "".join(self._fragments[at])))]


def _piece(block: Json, streamed: str) -> tuple[Any, Json] | None:
    kind = block.get("type")
    if kind == "text":
        return (block.get("text") or "") + streamed, {}
    if kind == "tool_use":
        arguments = streamed or wire.as_arguments(block.get("input"))
        return ToolCall("", block.get("name") or "", arguments, block.get("id") or ""), {}
    if kind == "thinking" and block.get("signature"):
        return None, block | {"thinking": (block.get("thinking") or "") + streamed}
    return (None, block) if kind == "redacted_thinking" else None
