"""Replies in the Chat Completions format, which every host bends in its own way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from tasuki.completion import Request
from tasuki.errors import ReplyTruncated
from tasuki.messages import ToolCall
from tasuki.models.http import errors
from tasuki.models.providers import wire
from tasuki.models.providers.codec import Codec, Reader
from tasuki.models.providers.openai_shared import ChatUsage
from tasuki.models.providers.wire import Json


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | Json | None = None


class _Call(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Content(Struct, gc=False):
    text: str | None = None
    thinking: str | list[_Content] | None = None


class _Delta(Struct, gc=False):
    content: str | list[_Content] | None = None
    tool_calls: list[_Call] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    index: int | None = None
    error: Any = None


class _Groq(Struct, gc=False):
    usage: ChatUsage | None = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: ChatUsage | None = None
    x_groq: _Groq | None = None
    error: Any = None


class _OpenCall(Struct):
    id: str
    name: str
    arguments: list[str]
    extra: Json


_decode = msgspec.json.Decoder(_Chunk).decode
_NOTHING = _Delta()
# Hosts pass on the finish reasons of the model behind them, and Gemini adds a cause after a colon.
_BREAKS = ("error", "abort", "insufficient_system_resource", "network_error")
_FILTERS = ("content_filter", "refusal", "safety", "sensitive", "recitation", "prohibited_content")
_CUTS = ("length", "model_length", "max_tokens", "model_context_window_exceeded")


class ChatReader(Reader):
    def __init__(self, codec: Codec, request: Request, on_text: Callable[[str], None] | None) -> None:
        super().__init__(codec, request, on_text)
        self._text: list[str] = []
        self._opening = ThinkTags() if codec.host.think_tags else None
        self._asides: dict[str, list[str]] = {}
        self._details: list[Json] = []
        self._calls: list[_OpenCall] = []
        self._by_index: dict[int | None, _OpenCall] = {}
        self._finish: str | None = None

    def on_body(self, data: bytes) -> None:
        chunk = _decode(data)
        if not (chunk.choices or chunk.error):
            raise errors.from_event(msgspec.json.decode(data))
        self.on_event(data, chunk)
        self._finish = self._finish or "stop"

    def on_event(self, data: bytes, chunk: _Chunk | None = None) -> None:
        if data == b"[DONE]":
            self._finish = self._finish or "stop"
            return
        chunk = chunk or _decode(data)
        if usage := chunk.usage or (chunk.x_groq and chunk.x_groq.usage):
            self.usage = usage.normalised()
        for choice in chunk.choices or ():
            if not choice.index:
                self._on_choice(choice)
        if chunk.error:
            self._fail(chunk.error)

    def _on_choice(self, choice: _Choice) -> None:
        delta = choice.delta or choice.message or _NOTHING
        content = delta.content
        if isinstance(content, str):
            self._on_text(content)
        elif content:
            self._on_content(content)
        if delta.refusal or delta.reasoning or delta.reasoning_content or delta.reasoning_details:
            self._on_asides(delta)
        if delta.tool_calls:
            for call in delta.tool_calls:
                self._on_call(call, whole=choice.delta is None)
        if choice.finish_reason:
            self._finish = choice.finish_reason
        if choice.error:
            self._fail(choice.error)

    def _on_text(self, text: str) -> None:
        if self._opening:
            text = self._opening.feed(text)
            if text:
                self._opening = None
        if text:
            self._text.append(text)
            if self.on_text:
                self.on_text(text)

    def _on_content(self, parts: list[_Content]) -> None:
        for part in parts:
            self._on_text(part.text or "")
            if thinking := part.thinking:
                thoughts = [thinking] if isinstance(thinking, str) else [each.text or "" for each in thinking]
                self._asides.setdefault("thinking", []).extend(thoughts)

    def _on_asides(self, delta: _Delta) -> None:
        for field in ("refusal", "reasoning", "reasoning_content"):
            if text := getattr(delta, field):
                self._asides.setdefault(field, []).append(text)
        self._details += delta.reasoning_details or ()

    def _on_call(self, fragment: _Call, whole: bool) -> None:
        function = fragment.function or _Function()
        call = None if whole else self._by_index.get(fragment.index)
        # Some hosts send whole calls with no index, or all with the same one.
        if call and function.name and call.name:
            same = fragment.id == call.id if fragment.id else not _is_json("".join(call.arguments))
            call = call if same else None
        if call is None:
            call = self._by_index[fragment.index] = _OpenCall("", "", [], {})
            self._calls.append(call)
        call.id, call.name = call.id or fragment.id or "", call.name or function.name or ""
        if arguments := function.arguments:
            call.arguments.append(wire.as_arguments(arguments))
        if fragment.extra_content:
            call.extra = {"extra_content": fragment.extra_content}

    def _fail(self, error: Any) -> None:
        failure = errors.from_event(error)
        if self._finish == "length":
            failure.kind, failure.retry = ReplyTruncated, False
        raise failure

    def pieces(self) -> list[tuple[Any, Json]]:
        asides = {field: "".join(texts) for field, texts in self._asides.items()}
        finish = (self._finish or "error").lower()
        if finish in _BREAKS:
            raise errors.unfinished()
        if "refusal" in asides or finish.startswith(_FILTERS):
            raise errors.refused(asides.get("refusal", f"the provider stopped the reply ({self._finish})."))
        if finish in _CUTS:
            raise errors.cut_off(finish)
        if "malformed_function_call" in finish:
            raise errors.malformed(finish)
        if opening := self._opening:
            self._opening = None
            self._on_text(opening.rest())
        pieces: list[tuple[Any, Json]] = [("".join(self._text), self._reasoning(asides))]
        for call in self._calls:
            pieces.append((ToolCall("", call.name, "".join(call.arguments) or "{}", call.id), call.extra))
        return pieces

    def _reasoning(self, asides: Json) -> Json:
        if self._details:
            asides["reasoning_details"] = _whole_details(self._details)
        return {field: asides[field] for field in self.codec.host.reasoning_fields if field in asides}


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except ValueError:
        return False
    return True


def _whole_details(fragments: list[Json]) -> list[Json]:
    """OpenRouter streams each reasoning block in fragments, and wants it back whole."""
    blocks: list[Json] = []
    for fragment in fragments:
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(fragment.get("type", ""))
        last = blocks[-1] if blocks else {}
        if (
            field
            and not last.get("signature")
            and all(last.get(k) == fragment.get(k) for k in ("type", "index"))
        ):
            text = (last.get(field) or "") + (fragment.get(field) or "")
            last |= {key: value for key, value in fragment.items() if value} | {field: text}
        else:
            blocks.append(dict(fragment))
    return blocks


class ThinkTags:
    """Holds back the start of a reply until any <think>...</think> that opens it has passed."""

    def __init__(self) -> None:
        self._held = ""
        self._state = "before"

    def feed(self, text: str) -> str:
        """The start of the answer, or nothing yet."""
        self._held += text
        if self._state == "before":
            start = self._held.lstrip()
            if not start.startswith("<think>"):
                return "" if "<think>".startswith(start) else self._held
            self._state = "inside"
        if self._state == "inside":
            _, closed, answer = self._held.partition("</think>")
            if not closed:
                self._held = self._held[-len("</think>") :]
                return ""
            self._state, self._held = "after", answer
        return self._held.lstrip()

    def rest(self) -> str:
        """What was held back but turned out to be no reasoning."""
        return self._held if self._state == "before" else ""
