"""OpenAI's Chat Completions API, and the many hosts that imitate it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from tasuki.completion import AgentPrompt, Request
from tasuki.errors import ModelError
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.providers import wire
from tasuki.models.providers.codec import Mode, Transcript, Turn
from tasuki.models.providers.openai_chat_reader import ChatReader
from tasuki.models.providers.openai_shared import OpenAICodec
from tasuki.models.providers.wire import Json


class ChatCodec(OpenAICodec):
    history_field = "messages"

    def path(self, stream: bool) -> str:
        return "/chat/completions"

    def fields(self, brief: AgentPrompt, mode: Mode) -> Json:
        host, settings, effort = self.host, self.settings, self._effort(brief)
        fields = {"model": self.model, **self.sampling(effort)} | wire.present(
            reasoning_effort=effort,
            stop=settings.stop if settings.stop and not self.reasons else None,
            tools=[{"type": "function", "function": self.function(tool)} for tool in brief.tools] or None,
            tool_choice="required" if mode.force and self.forces else None,
            stream=mode.stream or None,
            stream_options={"include_usage": True} if mode.stream and host.stream_usage else None,
        )
        if settings.max_tokens:
            fields["max_completion_tokens" if host.vendor else "max_tokens"] = settings.max_tokens
        if brief.output is not None:
            fields["response_format"] = (
                {"type": "json_schema", "json_schema": self.output_format(brief.output)}
                if host.schemas
                else {"type": "json_object"}
            )
        if host.prices == "openrouter" and self.model.startswith("anthropic/") and settings.cache:
            fields["cache_control"] = wire.cache_control(settings.cache)
        if host.needs_reasoning and effort == "none":
            fields = wire.merged(fields, {"reasoning_effort": None, "thinking": {"type": "disabled"}})
        return fields

    def _effort(self, brief: AgentPrompt) -> str | None:
        """From GPT-5.4, this API takes tools or reasoning but not both."""
        if not (brief.tools and self.version >= 5.4):
            return self.settings.reasoning
        if self.model.startswith("gpt-6-astra"):
            raise ModelError(f"{self.name} takes no tools over Chat Completions. Use 'openai:{self.model}'.")
        return "none" if self.settings.reasoning or self.version >= 5.6 else None

    def transcript(self, request: Request) -> ChatTranscript:
        return ChatTranscript(self, request)

    def reader(self, request: Request, on_text: Callable[[str], None] | None = None) -> ChatReader:
        return ChatReader(self, request, on_text)


class ChatTranscript(Transcript[ChatCodec]):
    def __init__(self, codec: ChatCodec, request: Request) -> None:
        super().__init__(codec, request)
        if instructions := codec.instructions(request.brief):
            self.turns.append(Turn("system", instructions))

    def user(self, message: Message) -> None:
        content = self._content(message) if message.attachments else message.content or wire.EMPTY
        if self.host.alternates:
            if self._last_role == "user":
                self.turns[-1].content = _joined(self.turns[-1].content, content)
                return
            if self._last_role == "tool":
                self.turns.append(Turn("assistant", wire.ACKNOWLEDGEMENT))
        self.turns.append(Turn("user", content))

    def note(self, message: Message) -> None:
        if self.host.notes:
            self.turns.append(Turn("system", message.content or wire.EMPTY))
        else:
            super().note(message)

    def assistant(self, message: Message) -> None:
        text = message.content
        if not (text or message.tool_calls):
            return
        if self.host.alternates:
            if self._last_role == "system":
                self.turns.append(Turn("user", wire.OPENING))
            elif self._last_role == "assistant":
                earlier = self.turns.pop()
                text = _joined(earlier.content if isinstance(earlier, Turn) else earlier["content"], text)
        if message.tool_calls or message.native:
            self.turns.append(self._full_turn(message, text))
        else:
            self.turns.append(Turn("assistant", text))

    def _full_turn(self, message: Message, text: Any) -> Json:
        turn: Json = {"role": "assistant", "content": text or (None if self.host.vendor else "")}
        if message.tool_calls and self.host.needs_reasoning:
            turn["reasoning_content"] = ""
        for piece, extra in self.parts(message):
            if isinstance(piece, ToolCall):
                function = {"name": wire.legal_name(piece.name), "arguments": wire.arguments_text(piece)}
                call = {"id": self.open_call(piece), "type": "function", "function": function}
                turn.setdefault("tool_calls", []).append(call | (extra or self._unsigned))
            else:
                turn |= extra
        if thinking := turn.pop("thinking", None):
            turn["content"] = [{"type": "thinking", "thinking": _as_parts(thinking)}, *_as_parts(text)]
        return turn

    @property
    def _unsigned(self) -> Json:
        """Gemini 3 wants a signature on calls behind this API too."""
        if not re.match(r"gemini-[3-9]", self.codec.model):
            return {}
        return {"extra_content": {"google": {"thought_signature": wire.NO_SIGNATURE}}}

    def result(self, message: Message, call_id: str) -> None:
        self.turns.append({"role": "tool", "tool_call_id": call_id, "content": message.content or wire.EMPTY})
        if message.attachments:
            self.after_results(wire.files_of(message))

    @property
    def _last_role(self) -> str:
        if not self.turns:
            return "system"
        last = self.turns[-1]
        return last.role if isinstance(last, Turn) else str(last["role"])

    def _content(self, message: Message) -> str | list[Json]:
        parts = _as_parts(message.content) + [self._file(file) for file in message.attachments]
        if all(part["type"] == "text" for part in parts):
            return "\n\n".join(part["text"] for part in parts)
        return parts

    def _file(self, file: Attachment) -> Json:
        if self.takes(file) and file.media_type != wire.PDF:
            return {"type": "image_url", "image_url": {"url": wire.url_of(file)}}
        if self.takes(file) and not file.url:
            return {"type": "file", "file": wire.named_pdf(file)}
        return {"type": "text", "text": wire.left_out(file)}


def _as_parts(content: str | list[Json]) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _joined(first: str | list[Json], second: str | list[Json]) -> Any:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}" if second else first
    return _as_parts(first) + _as_parts(second)
