"""Replies in the Chat Completions format, which every host bends in its own way."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from tasuki.completion import Listener, Request
from tasuki.errors import ReplyTruncated
from tasuki.models.http import errors
from tasuki.models.providers.call_fragments import CallFragment, CallJoiner
from tasuki.models.providers.openai_shared import Annotation, ChatUsage
from tasuki.models.providers.pieces import Piece
from tasuki.models.providers.reader import Reader
from tasuki.models.providers.target import Target
from tasuki.models.providers.wire import Json

# Hosts pass on the finish reasons of the model behind them, and Gemini adds a cause after a colon.
_BREAKS = ("error", "abort", "insufficient_system_resource", "network_error")
_FILTERS = ("content_filter", "refusal", "safety", "sensitive", "recitation", "prohibited_content")
_CUTS = ("length", "model_length", "max_tokens", "model_context_window_exceeded")
_DETAIL_TEXTS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class _Content(Struct, gc=False):
    text: str | None = None
    thinking: str | list[_Content] | None = None


class _Detail(Struct, gc=False):
    """The fields of OpenRouter's reasoning block that are read. The block goes back as it came."""

    type: str | None = None
    text: str | None = None
    summary: str | None = None


class _Delta(Struct, gc=False):
    content: str | list[_Content] | None = None
    tool_calls: list[CallFragment] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None
    annotations: list[Annotation] | None = None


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


_decode = msgspec.json.Decoder(_Chunk).decode
_NOTHING = _Delta()


class ChatReader(Reader):
    def __init__(
        self,
        target: Target,
        request: Request,
        on_text: Callable[[str], None] | None,
        listener: Listener | None,
    ) -> None:
        super().__init__(target, request, on_text, listener)
        self._text: list[str] = []
        self._other_texts: dict[str, list[str]] = {}  # by field
        self._details: list[Json] = []
        self._annotations: list[Annotation] = []
        self._calls = CallJoiner(request)
        self._finish: str | None = None

    def on_body(self, data: bytes) -> None:
        chunk = _decode(data)
        if not (chunk.choices or chunk.error):
            raise errors.from_event(msgspec.json.decode(data))
        self._on_chunk(chunk)
        self._finish = self._finish or "stop"

    def on_event(self, data: bytes) -> None:
        if data == b"[DONE]":
            self._finish = self._finish or "stop"
            self.idle_events += 1
        else:
            self._on_chunk(_decode(data))

    def pieces(self) -> list[Piece]:
        finish = (self._finish or "error").lower()
        if finish in _BREAKS:
            raise errors.unfinished()
        if "refusal" in self._other_texts:
            raise errors.refused("".join(self._other_texts["refusal"]))
        if finish.startswith(_FILTERS):
            raise errors.refused(f"the provider stopped the reply ({self._finish}).")
        if finish in _CUTS:
            raise errors.cut_off(finish)
        if "malformed_function_call" in finish:
            raise errors.malformed(finish)
        text = Piece("".join(self._text))
        if self._other_texts or self._details:
            text.extra = self._reasoning_fields()
        if self._annotations:
            text.citations = tuple(filter(None, [annotation.citation() for annotation in self._annotations]))
        return [text, *self._calls.pieces()]

    def _reasoning_fields(self) -> Json:
        """Return the reasoning as the host wants it back."""
        fields: Json = {field: "".join(texts) for field, texts in self._other_texts.items()}
        if self._details:
            fields["reasoning_details"] = _whole_details(self._details)
        return {name: fields[name] for name in self.target.profile.reasoning_fields if name in fields}

    def _on_chunk(self, chunk: _Chunk) -> None:
        usage = chunk.usage or (chunk.x_groq and chunk.x_groq.usage)
        if usage:
            self.usage = usage.normalised()
        advanced = False
        for choice in chunk.choices or ():
            if not choice.index:
                advanced = self._on_choice(choice)
        if chunk.error:
            self._fail(chunk.error)
        if not advanced:
            self.idle_events += 1

    def _on_choice(self, choice: _Choice) -> bool:
        """Take in a choice, and return True if it held any of the reply."""
        delta = choice.delta or choice.message or _NOTHING
        has_other = delta.refusal or delta.reasoning or delta.reasoning_content or delta.reasoning_details
        if has_other:
            self._on_other_fields(delta)
        content = delta.content
        if content and isinstance(content, str):
            self._text.append(content)
            self.add_text(content)
        elif content and isinstance(content, list):
            self._on_parts(content)
        if delta.tool_calls:
            for fragment in delta.tool_calls:
                self.add_arguments(*self._calls.add(fragment, whole=choice.delta is None))
        if delta.annotations:
            self._annotations += delta.annotations
        if choice.finish_reason:
            self._finish = choice.finish_reason
        if choice.error:
            self._fail(choice.error)
        return bool(content or has_other or delta.tool_calls)

    def _on_parts(self, parts: list[_Content]) -> None:
        for part in parts:
            if part.text:
                self._text.append(part.text)
                self.add_text(part.text)
            thinking = part.thinking
            if isinstance(thinking, list):
                thinking = "".join([each.text or "" for each in thinking])
            if thinking:
                self._other_texts.setdefault("thinking", []).append(thinking)
                self.add_reasoning(thinking)

    def _on_other_fields(self, delta: _Delta) -> None:
        for field in ("refusal", "reasoning", "reasoning_content"):
            text = getattr(delta, field)
            if text:
                self._other_texts.setdefault(field, []).append(text)
        details = msgspec.convert(delta.reasoning_details or [], list[_Detail])
        self._details += delta.reasoning_details or ()
        in_details = "".join([detail.text or detail.summary or "" for detail in details])
        self.add_reasoning(delta.reasoning or delta.reasoning_content or in_details)

    def _fail(self, error: Any) -> None:
        failure = errors.from_event(error)
        if self._finish == "length":
            failure.kind = ReplyTruncated
            failure.retry = False
        raise failure


def _whole_details(fragments: list[Json]) -> list[Json]:
    """Join OpenRouter's reasoning blocks: it streams each in fragments, and wants it back whole."""
    blocks: list[Json] = []
    for fragment in fragments:
        field = _DETAIL_TEXTS.get(fragment.get("type", ""))
        last = blocks[-1] if blocks else {}
        is_same_block = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if field and is_same_block and not last.get("signature"):
            text = (last.get(field) or "") + (fragment.get(field) or "")
            last |= {key: value for key, value in fragment.items() if value} | {field: text}
        else:
            blocks.append(dict(fragment))
    return blocks
