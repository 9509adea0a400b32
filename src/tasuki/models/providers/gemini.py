"""Google's generateContent API, on the Gemini API and on Vertex AI."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from tasuki.completion import AgentPrompt, Request
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.hosts import HOSTS
from tasuki.models.http import errors
from tasuki.models.providers import wire
from tasuki.models.providers.codec import Codec, Mode, Reader, Transcript
from tasuki.models.providers.schemas import gemini_output, gemini_subset, instructions_with_schema
from tasuki.models.providers.wire import Json, present
from tasuki.usage import Usage

_BUDGETS = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192}
_FILTERS = r"SAFETY|RECITATION|PROHIBITED|BLOCKLIST|SPII|LANGUAGE|MODEL_ARMOR|ESCALATION|PUP_"
_SLIPS = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")


class GeminiCodec(Codec):
    history_field = "contents"

    @property
    def modern(self) -> bool:
        """Whether it is Gemini 3 or later, as an alias such as gemini-flash-latest is."""
        return not re.search(r"gemini-[12]\b|gemma", self.model)

    @property
    def on_vertex(self) -> bool:
        return self.host is HOSTS["vertex"]

    def path(self, stream: bool) -> str:
        model = self.model if "/" in self.model else f"models/{self.model}"
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{'' if self.on_vertex else '/v1beta'}/{model}:{method}"

    def fields(self, brief: AgentPrompt, mode: Mode) -> Json:
        settings = self.settings
        schema = None if brief.output is None else gemini_output(brief.output)
        instructions = brief.instructions if schema else instructions_with_schema(brief)
        functions = [
            {
                "name": t.name,
                "description": t.description,
                "parametersJsonSchema": gemini_subset(t.parameters),
            }
            for t in brief.tools
        ]
        config = present(
            temperature=settings.temperature,
            topP=settings.top_p,
            maxOutputTokens=settings.max_tokens,
            stopSequences=settings.stop or None,
            thinkingConfig=self._thinking(),
            responseMimeType=None if brief.output is None else "application/json",
            responseJsonSchema=schema,
        )
        return present(
            systemInstruction={"parts": [{"text": instructions}]} if instructions else None,
            tools=[{"functionDeclarations": functions}] if functions else None,
            toolConfig={"functionCallingConfig": {"mode": "ANY"}} if mode.force else None,
            generationConfig=config or None,
        )

    def _thinking(self) -> Json | None:
        effort, pro = self.settings.reasoning, "-pro" in self.model  # Pro cannot stop thinking
        if effort is None:
            return None
        if not self.modern:
            return {"thinkingBudget": max(_BUDGETS.get(effort, 24576), 128 if pro else 0)}
        least = "low" if pro else "minimal"
        level = {"none": least, "minimal": least, "xhigh": "high", "max": "high"}.get(effort, effort)
        return {"thinkingLevel": level.upper()}

    def transcript(self, request: Request) -> GeminiTranscript:
        return GeminiTranscript(self, request)

    def reader(self, request: Request, on_text: Callable[[str], None] | None = None) -> GeminiReader:
        return GeminiReader(self, request, on_text)


class _Text(Struct, gc=False):
    text: str


class _Turn(Struct, gc=False):
    role: str
    parts: Any


class GeminiTranscript(Transcript[GeminiCodec]):
    def __init__(self, codec: GeminiCodec, request: Request) -> None:
        super().__init__(codec, request)
        self._modern = codec.modern
        self._calls: list[Json] = []  # the name and any id of each call that awaits its result
        self._results: list[Json] = []

    def user(self, message: Message) -> None:
        if message.attachments:
            text = [_Text(message.content)] if message.content else []
            self.turns.append(_Turn("user", [*map(self._file, message.attachments), *text]))
        else:
            self.turns.append(_Turn("user", (_Text(message.content or wire.EMPTY),)))

    def assistant(self, message: Message) -> None:
        if not (message.content or message.tool_calls):
            return
        if not self.turns:
            self.turns.append(_Turn("user", (_Text(wire.OPENING),)))
        if message.tool_calls or message.native:
            self._results = []
            self.turns.append(_Turn("model", [self._part(*part) for part in self.parts(message)]))
        else:
            self.turns.append(_Turn("model", (_Text(message.content),)))

    def _part(self, piece: str | ToolCall | None, extra: Json) -> Json:
        if not isinstance(piece, ToolCall):
            return extra if piece is None else {"text": piece, **extra}
        if self._modern and not self._calls:  # the first call of a step must be signed
            extra = {"thoughtSignature": wire.NO_SIGNATURE} | extra
        call_id, call = self.open_call(piece), {"name": wire.legal_name(piece.name)}
        if piece.provider_id and not self.codec.on_vertex:  # calls and results pair by order without one
            call["id"] = call_id
        self._calls.append(call)
        return {"functionCall": {**call, "args": wire.arguments_object(piece)}, **extra}

    def result(self, message: Message, call_id: str) -> None:
        result = self._calls.pop(0) | {"response": {"error" if message.error else "output": message.content}}
        if files := message.attachments:
            if self._modern and all(self.takes(file) and not file.url for file in files):
                result["parts"] = [self._file(file) for file in files]
            else:
                self.after_results(wire.files_of(message))
        if not self._results:
            self.turns.append(_Turn("user", self._results))
        self._results.append({"functionResponse": result})

    def _file(self, file: Attachment) -> Json:
        if not self.takes(file):
            return {"text": wire.left_out(file)}
        if file.url:
            return {"fileData": {"mimeType": file.media_type, "fileUri": file.url}}
        return {"inlineData": {"mimeType": file.media_type, "data": wire.base64(file)}}


class _Call(Struct, gc=False):
    name: str = ""
    args: Any = None
    id: str | None = None


class _Part(Struct, gc=False, rename="camel"):
    text: str | None = None
    thought: bool | None = None
    thought_signature: str | None = None
    function_call: _Call | None = None


class _Content(Struct, gc=False):
    parts: list[_Part] | None = None


class _Candidate(Struct, gc=False, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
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
    def __init__(self, codec: Codec, request: Request, on_text: Callable[[str], None] | None) -> None:
        super().__init__(codec, request, on_text)
        self._pieces: list[tuple[Any, Json]] = []
        self._text: list[str] = []  # unsigned text since the last piece
        self._counts: _Usage | None = None
        self._last: _Candidate | None = None
        self._blocked = ""

    def on_body(self, data: bytes) -> None:
        body = _decode_body(data)
        for chunk in body if isinstance(body, list) else [body]:
            self.on_event(data, chunk)
        if self._last is None and isinstance(body, _Chunk) and body.candidates:
            self._last = _Candidate(finish_reason="STOP")

    def on_event(self, data: bytes, chunk: _Chunk | None = None) -> None:
        chunk = chunk or _decode_chunk(data)
        if (counts := chunk.usage_metadata) and counts.prompt_token_count is not None:
            self._counts = counts
        if chunk.error:
            raise errors.from_event(chunk.error)
        if (feedback := chunk.prompt_feedback) and feedback.get("blockReason"):
            self._blocked = f"{feedback['blockReason']} {feedback.get('blockReasonMessage', '')}".strip()
        if chunk.candidates and not (candidate := chunk.candidates[0]).index:
            if candidate.content and candidate.content.parts:
                for part in candidate.content.parts:
                    self._on_part(part)
            if candidate.finish_reason:
                self._last = candidate

    def _on_part(self, part: _Part) -> None:
        text, signature = part.text or "", part.thought_signature
        if text and not part.thought and self.on_text:
            self.on_text(text)
        if call := part.function_call:
            self._add(ToolCall("", call.name, wire.as_arguments(call.args), call.id or ""), signature)
        elif part.thought:
            if signature:
                self._add(None, signature, text=text, thought=True)
        elif signature:
            self._add(text, signature)
        elif text:
            self._text.append(text)

    def _add(self, piece: Any, signature: str | None, **extra: Any) -> None:
        self._end_text()
        self._pieces.append((piece, present(**extra, thoughtSignature=signature)))

    def _end_text(self) -> None:
        if self._text:
            self._pieces.append(("".join(self._text), {}))
            self._text.clear()

    def spent(self) -> Usage | None:
        if counts := self._counts:  # every chunk has counts, so they are converted only when asked for
            inputs = (counts.prompt_token_count or 0) + (counts.tool_use_prompt_token_count or 0)
            thoughts, cached = counts.thoughts_token_count or 0, counts.cached_content_token_count or 0
            outputs = (counts.candidates_token_count or 0) + thoughts
            self.usage = Usage(1, inputs, outputs, cached, 0, thoughts, None)
        return super().spent()

    def pieces(self) -> list[tuple[Any, Json]]:
        if self._blocked:
            raise errors.refused(f"the prompt was blocked ({self._blocked}).")
        if self._last is None:
            raise errors.unfinished()
        if self._last.finish_reason != "STOP":
            raise _stopped(self._last.finish_reason or "", self._last.finish_message or "")
        self._end_text()
        return self._pieces


def _stopped(reason: str, message: str) -> errors.Failure:
    told = f"{reason} {message}".strip()
    if reason in ("MAX_TOKENS", "CONTINUATION"):
        return errors.cut_off(told)
    if reason in _SLIPS:
        return errors.malformed(told)
    if re.search(_FILTERS, reason):
        return errors.refused(told)
    failure = errors.Failure(f"The model stopped early: {told}", retry=reason == "OTHER")
    failure.stale_reasoning = reason == "MISSING_THOUGHT_SIGNATURE"
    return failure
