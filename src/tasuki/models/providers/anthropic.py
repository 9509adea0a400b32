"""Requests to Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import ClassVar, cast

from tasuki.completion import FINAL_ANSWER, AgentPrompt, Listener, Request, ToolSpec
from tasuki.hosted import HostedTool
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.providers import schemas, wire
from tasuki.models.providers.anthropic_reader import AnthropicReader
from tasuki.models.providers.codec import Codec, Mode
from tasuki.models.providers.pieces import Piece
from tasuki.models.providers.target import Target
from tasuki.models.providers.transcript import Transcript, Turn
from tasuki.models.providers.wire import Json, present

_ANSWER_TOKENS = 16_000
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 32000}
_ADAPTIVE_ROOM = _BUDGETS | {"xhigh": 48_000, "max": 48_000}
_MOST_UNSTREAMED = 21_000  # more tokens may take longer than the API holds a silent connection
_UPDATES_BETA = "thinking-display-updates-2026-08-18"
# Every model that has these tools takes these versions. The later ones call the web from inside a sandbox.
_HOSTED_TYPES = {
    "web_search": "web_search_20250305",
    "web_fetch": "web_fetch_20250910",
    "code_execution": "code_execution_20250825",
}


class AnthropicTranscript(Transcript):
    """The API itself joins neighbours of one role, so earlier turns never have to change."""

    def __init__(self, target: Target, request: Request) -> None:
        super().__init__(target, request)
        self.waiting_calls: dict[str, Json] = {}  # hosted calls that the API runs after our tools' results
        self._has_hosted_tools = target.has_hosted_tools(request.brief)
        # The API refuses citations beside an output schema.
        self._cites = target.settings.citations and request.brief.output is None
        self._last_role = ""

    def can_extend(self, messages: Sequence[Message]) -> bool:
        """What comes next decides whether a waiting hosted call may stay in its turn."""
        is_settled = not self.waiting_calls or self.length == len(messages)
        return is_settled and super().can_extend(messages)

    def new_messages(self, messages: Sequence[Message]) -> Sequence[Message]:
        new = super().new_messages(messages)
        return self._without_broken_calls(list(new)) if new and self._has_hosted_tools else new

    def user(self, message: Message) -> None:
        if self._last_role == "system":  # only the assistant may follow a system turn
            self.turns.append(Turn("assistant", wire.SILENCE))
        self.turns.append(Turn("user", self._content(message)))
        self._last_role = "user"

    def note(self, message: Message) -> None:
        may_follow = self._last_role in ("user", "tool", "system")
        if self.profile.system_messages and may_follow and message.content.strip():
            self.turns.append(Turn("system", message.content))
            self._last_role = "system"
        else:
            super().note(message)

    def assistant(self, message: Message) -> None:
        has_text = bool(message.content.strip())
        if message.tool_calls or (has_text and message.native):
            pieces = [piece for piece in self.pieces(message) if has_text or not _is_blank(piece)]
            blocks = [self._block(piece) for piece in pieces if piece.value or piece.extra]
            self.turns.append(Turn("assistant", blocks))
            # Thinking on a budget is refused in a tool loop that did not open with thinking.
            opens_thinking = blocks[0]["type"].endswith("thinking") and self._last_role != "assistant"
            keeps_thinking = self.may_think and (opens_thinking or self._last_role == "tool")
            self.may_think = keeps_thinking or not message.tool_calls
        elif has_text:
            self.turns.append(Turn("assistant", message.content))
            self.may_think = True
        else:
            return
        self._last_role = "assistant"

    def result(self, message: Message, call_id: str) -> None:
        block: Json = {"type": "tool_result", "tool_use_id": call_id, "content": self._content(message)}
        if message.error:
            block["is_error"] = True
        if self._last_role == "tool":
            self.turns[-1].content.append(block)
        else:
            self.turns.append(Turn("user", [block]))
        self._last_role = "tool"

    def _without_broken_calls(self, messages: list[Message]) -> list[Message]:
        """Drop the provider's own parts of replies whose hosted calls and results no longer pair.

        A hosted call made beside one of ours gets its result in the next reply. If anything but our results
        comes between, the API refuses the conversation for good.
        """
        waiting: dict[str, Json] = {}
        chain: list[int] = []  # the replies since the last time that no call waited
        for index, message in enumerate(messages):
            if message.role == "tool":
                continue
            pieces = self.native_pieces(message) or ()
            blocks = [piece.extra for piece in pieces if piece.value is None]
            calls = {block["id"]: block for block in blocks if block.get("type", "").endswith("_tool_use")}
            results = {block["tool_use_id"] for block in blocks if "tool_use_id" in block}
            if results - calls.keys() != waiting.keys():
                for broken in [*chain, index] if results - calls.keys() else chain:
                    messages[broken] = messages[broken].replace(native=None)
                chain = []
            waiting = {
                key: call for key, call in calls.items() if key not in results and messages[index].native
            }
            chain = [*chain, index] if waiting else []
        self.waiting_calls = waiting
        return messages

    def _block(self, piece: Piece) -> Json:
        value = piece.value
        if isinstance(value, ToolCall):
            call = {"name": wire.legal_name(value.name), "input": wire.arguments_object(value)}
            return {"type": "tool_use", "id": self.open_call(value), **call}
        if value is None:
            return piece.extra
        if piece.extra.get("type") == "thinking":
            return {**piece.extra, "thinking": value}
        return {"type": "text", "text": value, **piece.extra}

    def _content(self, message: Message) -> str | list[Json]:
        has_text = bool(message.content.strip())
        if not message.attachments:
            return message.content if has_text else wire.EMPTY
        text = [{"type": "text", "text": message.content}] if has_text else []
        return [self._file(file) for file in message.attachments] + text

    def _file(self, file: Attachment) -> Json:
        media_type = wire.media_type(file)
        if wire.is_text(file) and wire.text_of(file).strip():
            source = {"type": "text", "media_type": "text/plain", "data": wire.text_of(file)}
        elif not self.takes(file):
            return {"type": "text", "text": wire.file_as_text(file)}
        elif file.url:
            source = {"type": "url", "url": file.url}
        else:
            source = {"type": "base64", "media_type": media_type, "data": wire.base64(file)}
        if media_type.startswith("image/"):
            return {"type": "image", "source": source}
        citations = {"enabled": True} if self._cites else None
        return present(type="document", source=source, title=file.name or None, citations=citations)


def _is_blank(piece: Piece) -> bool:
    return isinstance(piece.value, str) and not piece.value.strip() and "signature" not in piece.extra


class AnthropicCodec(Codec):
    history_field = "messages"
    headers: ClassVar = {"anthropic-version": "2023-06-01"}
    hosted_options = ("allowed_domains", "blocked_domains", "max_uses", "location")

    @property
    def must_stream(self) -> bool:
        return self._max_tokens > _MOST_UNSTREAMED

    def new_transcript(self, request: Request) -> AnthropicTranscript:
        return AnthropicTranscript(self, request)

    def path(self, stream: bool) -> str:
        return "/v1/messages"

    def request_headers(self, prompt: AgentPrompt) -> dict[str, str]:
        if self._display(prompt) != "updates":
            return {}
        own = [value for name, value in self.settings.headers.items() if name.lower() == "anthropic-beta"]
        return {"anthropic-beta": ",".join([*own, _UPDATES_BETA])}

    def reader(
        self, request: Request, on_text: Callable[[str], None] | None = None, listener: Listener | None = None
    ) -> AnthropicReader:
        return AnthropicReader(
            self,
            request,
            on_text,
            listener,
            shows_updates=self._thinking_type() == "between_tools"
            or self._display(request.brief) == "updates",
            waiting_calls=lambda: cast(AnthropicTranscript, self.transcript(request)).waiting_calls,
        )

    def fields(self, prompt: AgentPrompt, mode: Mode) -> Json:
        thinking = self._thinking(prompt, mode)
        thinking_type = self._own_thinking.get("type") or (thinking or {}).get("type", "disabled")
        schema = self._output_schema(prompt)
        output = present(effort=self._effort(), format=schema and {"type": "json_schema", "schema": schema})
        instructions = prompt.instructions if schema else schemas.instructions_with_schema(prompt)
        forced = self.forces_call(prompt, mode) and thinking_type != "enabled"
        return present(
            model=self.model,
            max_tokens=self._max_tokens,
            **self._tools_and_system(prompt, instructions),
            tool_choice={"type": "any"} if forced else None,
            thinking=thinking,
            output_config=output or None,
            stop_sequences=self.settings.stop or None,
            stream=mode.stream or None,
            **self.sampling(reasons=thinking_type != "disabled"),
        )

    def hosted_tool(self, tool: HostedTool) -> Json:
        spec = {"type": _HOSTED_TYPES[tool.name], "name": tool.name, **tool.options}
        if "location" in spec:
            spec["user_location"] = {"type": "approximate", **spec.pop("location")}
        if tool.name == "web_fetch":
            spec["citations"] = {"enabled": True}
        return spec

    @cached_property
    def _max_tokens(self) -> int:
        """Thinking counts towards `max_tokens`, so the default leaves room for it."""
        room = _BUDGETS if self.profile.thinking_budget else _ADAPTIVE_ROOM
        default = _ANSWER_TOKENS + room.get(self.settings.reasoning or "", 0)
        return self.settings.max_tokens or min(default, self.profile.max_output_tokens)

    @cached_property
    def _own_thinking(self) -> Json:
        """The user's `thinking` in `extra_body`."""
        thinking = self.settings.extra_body.get("thinking")
        return thinking if isinstance(thinking, dict) else {}

    def _thinking_type(self) -> str | None:
        if "type" in self._own_thinking:
            return str(self._own_thinking["type"])
        if self.effort == "none":
            return self.profile.thinking_off
        if self.effort is None and not self.profile.reasons_by_default:
            return None
        return "enabled" if self.profile.thinking_budget else "adaptive"

    def _display(self, prompt: AgentPrompt) -> str | None:
        if "display" in self._own_thinking:
            return self._own_thinking["display"]  # type: ignore[no-any-return]
        if self.settings.extra_body.get("thinking", {}) is None or self._thinking_type() != "adaptive":
            return None
        if self.settings.reasoning_summary:
            return "summarized"
        has_tools = prompt.tools or self.has_hosted_tools(prompt)
        return "updates" if self.profile.progress_updates and has_tools else None

    def _thinking(self, prompt: AgentPrompt, mode: Mode) -> Json | None:
        kind = self._thinking_type()
        display = self._display(prompt)
        if kind is None or not (self.effort or display):
            return None
        if kind != "enabled":
            return present(type=kind, display=display)
        if not mode.may_think or self._max_tokens <= 1024:
            return {"type": "disabled"}
        most = max(self._max_tokens * 3 // 4, 1024)
        return {"type": "enabled", "budget_tokens": min(_BUDGETS.get(self.effort or "", 1024), most)}

    def _effort(self) -> str | None:
        return None if self.profile.thinking_budget or self.effort == "none" else self.effort

    def _output_schema(self, prompt: AgentPrompt) -> Json | None:
        """The web tools cite their sources, and the API refuses citations beside an output schema."""
        if prompt.output is None or not self.profile.output_schema or self.has_hosted_tools(prompt):
            return None
        return schemas.anthropic_strict([prompt.output])[0]

    def _tools_and_system(self, prompt: AgentPrompt, instructions: str) -> Json:
        """One cache mark ends the tools and instructions, and another follows the last turn."""
        system: list[Json] = [{"type": "text", "text": instructions}] if instructions.strip() else []
        tools = [*self._functions(prompt.tools), *self.hosted_tools(prompt)]
        fields = {"tools": tools or None, "system": system or None}
        if not (self.settings.cache and self.profile.cache_control):
            return fields
        mark = wire.cache_control(self.settings.cache)
        blocks = system or tools
        if blocks:
            blocks[-1]["cache_control"] = mark
        return {**fields, "cache_control": mark if self.profile.automatic_caching else None}

    def _functions(self, tools: Sequence[ToolSpec]) -> list[Json]:
        """Only so much of a request can be strict, so the typed answer has the first claim."""
        candidates = [
            tool for tool in tools if self.profile.strict_tools and tool.parameters.get("properties")
        ]
        candidates.sort(key=lambda tool: tool.name != FINAL_ANSWER)
        rewritten = schemas.anthropic_strict([tool.parameters for tool in candidates])
        strict = {tool.name: schema for tool, schema in zip(candidates, rewritten, strict=True) if schema}
        return [
            present(
                name=tool.name,
                description=tool.description,
                input_schema=strict.get(tool.name) or schemas.object_root(tool.parameters),
                strict=True if tool.name in strict else None,
            )
            for tool in tools
        ]
