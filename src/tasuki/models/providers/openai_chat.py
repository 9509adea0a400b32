"""Requests to OpenAI's Chat Completions API, and to the many hosts that imitate it."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from tasuki.completion import AgentPrompt, Request
from tasuki.errors import ModelError
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.providers import wire
from tasuki.models.providers.codec import Mode
from tasuki.models.providers.openai_chat_reader import ChatReader
from tasuki.models.providers.openai_shared import OpenAICodec
from tasuki.models.providers.target import Target
from tasuki.models.providers.transcript import Transcript, Turn
from tasuki.models.providers.wire import Json, present
from tasuki.quoting import is_quotation

_Content = str | list[Json]
_UNSIGNED = {"extra_content": {"google": {"thought_signature": wire.NO_SIGNATURE}}}


class _Input(Struct, gc=False):
    """What ends the last user turn: one message, or a run of quotations. `joined_to` is the rest of it."""

    first: Message
    content: _Content
    joined_to: _Content


class ChatTranscript(Transcript):
    def __init__(self, target: Target, request: Request, instructions: str) -> None:
        super().__init__(target, request)
        self._input: _Input | None = None
        if instructions:
            self.turns.append(Turn("system", instructions))

    def user(self, message: Message) -> None:
        content = self._content(message) if message.attachments else message.content or wire.EMPTY
        if self._input and is_quotation(message.content) and self._join_quotations(content):
            return
        if self.profile.alternating_roles:
            self._input = _Input(message, content, self._add_user_turn(content))
        else:
            self.turns.append(Turn("user", content))
            self._input = _Input(message, content, "")

    def note(self, message: Message) -> None:
        """Add a note. A small model answers the last user turn, so the work must not lose that place."""
        if self.profile.system_messages:
            self.turns.append(Turn("system", message.content or wire.EMPTY))
        elif message.control and self._input and self._last_role == "user":
            self._put_before_input(message, self._input)
        else:
            content = wire.marked(message).content
            if not self._join_quotations(content):
                self._add_user_turn(content)
            self._input = None

    def assistant(self, message: Message) -> None:
        text = message.content
        if not (text or message.tool_calls):
            return
        self._input = None
        if self.profile.alternating_roles:
            if self._last_role == "system":
                self.turns.append(Turn("user", wire.OPENING))
            elif self._last_role == "assistant":
                earlier = self.turns.pop()
                text = _joined(earlier.content if isinstance(earlier, Turn) else earlier["content"], text)
        if message.tool_calls or message.native:
            self.turns.append(self._full_turn(message, text))
        else:
            self.turns.append(Turn("assistant", text))

    def result(self, message: Message, call_id: str) -> None:
        self.turns.append({"role": "tool", "tool_call_id": call_id, "content": message.content or wire.EMPTY})
        if message.attachments:
            self.after_results(wire.files_of(message))

    def _add_user_turn(self, content: _Content) -> _Content:
        """Add a user turn, so that roles alternate if they must. Return the turn that it joined, if any.

        Joining is the last resort: a model takes each request in a joined turn as still to be done.
        """
        earlier: _Content = ""
        if self.profile.alternating_roles and (last_role := self._last_role) in ("user", "tool"):
            if self.profile.empty_turns:
                self.turns.append(Turn("assistant", ""))
            elif last_role == "tool":
                self.turns.append(Turn("assistant", wire.SILENCE))
            else:
                earlier = self.turns.pop().content
        self.turns.append(Turn("user", _joined(earlier, content) if earlier else content))
        return earlier

    def _join_quotations(self, content: _Content) -> bool:
        """Add `content` to the quotations that end the transcript. Return False if none do."""
        last = self._input
        if not (last and is_quotation(last.first.content) and self._last_role == "user"):
            return False
        self.turns[-1].content = _joined(self.turns[-1].content, content, "\n")
        last.content = _joined(last.content, content, "\n")
        return True

    def _put_before_input(self, note: Message, last: _Input) -> None:
        self.turns.pop()
        if last.joined_to:
            self.turns.append(Turn("user", last.joined_to))
        super().note(note)
        last.joined_to = self._add_user_turn(last.content)

    def _full_turn(self, message: Message, text: Any) -> Json:
        no_text = None if self.host.vendor else ""
        turn: Json = {"role": "assistant", "content": text or no_text}
        if message.tool_calls and self.host.needs_reasoning:
            turn["reasoning_content"] = ""
        for piece in self.pieces(message):
            if isinstance(piece.value, ToolCall):
                turn.setdefault("tool_calls", []).append(self._call(piece.value, piece.extra))
            elif self.profile.reasoning_fields:
                turn |= piece.extra
        thinking = turn.pop("thinking", None)
        if thinking:
            turn["content"] = [{"type": "thinking", "thinking": _as_parts(thinking)}, *_as_parts(text)]
        return turn

    def _call(self, call: ToolCall, extra: Json) -> Json:
        if self.profile.signed_calls:
            extra = extra or _UNSIGNED
        function = {"name": wire.legal_name(call.name), "arguments": wire.arguments_text(call)}
        return {"id": self.open_call(call), "type": "function", "function": function, **extra}

    @property
    def _last_role(self) -> str:
        if not self.turns:
            return "system"
        last = self.turns[-1]
        return last.role if isinstance(last, Turn) else str(last["role"])

    def _content(self, message: Message) -> _Content:
        parts = _as_parts(message.content) + [self._file(file) for file in message.attachments]
        if all(part["type"] == "text" for part in parts):
            return "\n\n".join(part["text"] for part in parts)
        return parts

    def _file(self, file: Attachment) -> Json:
        kind, _, subtype = wire.media_type(file).partition("/")
        is_visual = kind in ("image", "video")
        if not self.takes(file) or (file.url and not is_visual):
            return {"type": "text", "text": wire.file_as_text(file)}
        if is_visual:
            return {"type": f"{kind}_url", f"{kind}_url": {"url": wire.url_of(file)}}
        if kind == "audio":
            audio = {"data": wire.base64(file), "format": "mp3" if subtype == "mpeg" else subtype}
            return {"type": "input_audio", "input_audio": audio}
        return {"type": "file", "file": wire.named_file(file)}


class ChatCodec(OpenAICodec):
    history_field = "messages"
    reader_type = ChatReader

    def new_transcript(self, request: Request) -> ChatTranscript:
        return ChatTranscript(self, request, self.instructions(request.brief))

    def path(self, stream: bool) -> str:
        return "/chat/completions"

    def fields(self, prompt: AgentPrompt, mode: Mode) -> Json:
        settings = self.settings
        effort = self._effort(prompt)
        functions = [{"type": "function", "function": self.function(tool)} for tool in prompt.tools]
        is_cached = self.profile.cache_control and settings.cache
        return present(
            model=self.model,
            **self.sampling(reasons=self.reasons(effort)),
            **self._reasoning(effort),
            stop=(self.profile.stop_sequences and settings.stop) or None,
            tools=[*functions, *self.hosted_tools(prompt)] or None,
            tool_choice="required" if self.forces_call(prompt, mode) else None,
            stream=mode.stream or None,
            stream_options={"include_usage": True} if mode.stream else None,
            **{self.profile.max_tokens_field: settings.max_tokens},
            response_format=None if prompt.output is None else self._format(prompt.output),
            cache_control=wire.cache_control(settings.cache) if is_cached else None,
            prompt_cache_key=self.cache_key(prompt),
        )

    def _effort(self, prompt: AgentPrompt) -> str | None:
        """From GPT-5.4, this API takes tools or reasoning but not both."""
        rule = self.profile.reasoning_with_tools
        if not prompt.tools or rule == "always" or (rule == "by_default" and self.effort is None):
            return self.effort
        if "none" not in self.profile.efforts:
            responses = self.host.name.removesuffix("-chat")
            raise ModelError(
                f"{self.name} takes no tools over Chat Completions. Use '{responses}:{self.model}'."
            )
        return "none"

    def _reasoning(self, effort: str | None) -> Json:
        if self.host.needs_reasoning and effort == "none":
            return {"thinking": {"type": "disabled"}}
        return {"reasoning_effort": effort}

    def _format(self, schema: Json) -> Json:
        if not self.profile.output_schema:
            return {"type": "json_object"}
        return {"type": "json_schema", "json_schema": self.output_format(schema)}


def _as_parts(content: _Content) -> list[Json]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _joined(first: _Content, second: _Content, gap: str = "\n\n") -> Any:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}{gap}{second}" if second else first
    return _as_parts(first) + _as_parts(second)
