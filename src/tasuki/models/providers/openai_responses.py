"""Requests to OpenAI's Responses API. Nothing is stored with the provider: each holds the whole view."""

from __future__ import annotations

from tasuki.completion import AgentPrompt, Request
from tasuki.hosted import HostedTool, WebSearch
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.providers import wire
from tasuki.models.providers.codec import Mode
from tasuki.models.providers.openai_responses_reader import ResponsesReader
from tasuki.models.providers.openai_shared import OpenAICodec
from tasuki.models.providers.pieces import Piece
from tasuki.models.providers.transcript import Transcript, Turn
from tasuki.models.providers.wire import Json, present

# Without these, a hosted call comes back with no result.
_INCLUDES = {
    "web_search": "web_search_call.action.sources",
    "code_interpreter": "code_interpreter_call.outputs",
    "file_search": "file_search_call.results",
}


class _AssistantTurn(Turn, gc=False):
    type: str = "message"  # llama.cpp needs it


class ResponsesTranscript(Transcript):
    def user(self, message: Message) -> None:
        self.turns.append(Turn("user", self._content(message) if message.attachments else message.content))

    def note(self, message: Message) -> None:
        if self.profile.system_messages:
            self.turns.append(Turn("developer" if self.host.vendor else "system", message.content))
        else:
            super().note(message)

    def assistant(self, message: Message) -> None:
        if not (message.tool_calls or message.native):
            if message.content:
                self.turns.append(_AssistantTurn("assistant", message.content))
            return
        pieces = self.pieces(message)
        if not self.host.vendor:  # others allow nothing between a call and its output
            pieces.sort(key=lambda piece: isinstance(piece.value, ToolCall))
        while pieces and not pieces[-1].value:  # reasoning must lead to something
            pieces.pop()
        self.turns += map(self._item, pieces)

    def result(self, message: Message, call_id: str) -> None:
        is_inline = message.attachments and self.profile.files_in_results
        output = self._content(message) if is_inline else message.content
        self.turns.append({"type": "function_call_output", "call_id": call_id, "output": output})
        if message.attachments and not is_inline:
            self.after_results(wire.files_of(message))

    def _item(self, piece: Piece) -> Json:
        value = piece.value
        if value is None:
            return piece.extra
        if isinstance(value, ToolCall):
            call = {"name": wire.legal_name(value.name), "arguments": wire.arguments_text(value)}
            return {"type": "function_call", "call_id": self.open_call(value), **call, **piece.extra}
        item = {"type": "message", "role": "assistant", "content": value, **piece.extra}
        if "id" in item:
            content = [{"type": "output_text", "text": value, "annotations": []}]
            return item | {"status": "completed", "content": content}
        return item

    def _content(self, message: Message) -> list[Json]:
        text = [{"type": "input_text", "text": message.content}] if message.content else []
        return text + [self._file(file) for file in message.attachments]

    def _file(self, file: Attachment) -> Json:
        kind = wire.media_type(file).partition("/")[0]
        if not self.takes(file) or (kind == "audio" and file.url):
            return {"type": "input_text", "text": wire.file_as_text(file)}
        if kind == "image":
            return {"type": "input_image", "image_url": wire.url_of(file), "detail": "auto"}
        if kind == "audio":
            return {"type": "input_audio", "audio_url": wire.url_of(file)}
        if file.url:
            return {"type": "input_file", "file_url": file.url}
        return {"type": "input_file", **wire.named_file(file)}


class ResponsesCodec(OpenAICodec):
    history_field = "input"
    reader_type = ResponsesReader
    hosted_options = ("allowed_domains", "location")

    def new_transcript(self, request: Request) -> ResponsesTranscript:
        return ResponsesTranscript(self, request)

    def path(self, stream: bool) -> str:
        return "/responses"

    def fields(self, prompt: AgentPrompt, mode: Mode) -> Json:
        # A tool that does not say otherwise is strict here.
        functions = [{"type": "function", "strict": False} | self.function(tool) for tool in prompt.tools]
        hosted = self.hosted_tools(prompt)
        summary = "auto" if self.settings.reasoning_summary and self.profile.efforts else None
        return present(
            model=self.model,
            store=False,
            include=self._include(hosted) or None,
            instructions=self.instructions(prompt) or None,
            tools=[*functions, *hosted] or None,
            tool_choice="required" if self.forces_call(prompt, mode) else None,
            text=None if prompt.output is None else {"format": self._format(prompt.output)},
            reasoning=present(effort=self.effort, summary=summary) or None,
            max_output_tokens=self.settings.max_tokens,
            prompt_cache_key=self.cache_key(prompt),
            stream=mode.stream or None,
            **self.sampling(reasons=self.reasons(self.effort)),
        )

    def hosted_tool(self, tool: HostedTool) -> Json:
        if not isinstance(tool, WebSearch):
            return {"type": "code_interpreter", "container": {"type": "auto"}}
        return present(
            type="web_search",
            filters={"allowed_domains": tool.allowed_domains} if tool.allowed_domains else None,
            user_location={"type": "approximate", **tool.location} if tool.location else None,
        )

    def _include(self, hosted: list[Json]) -> list[str]:
        types = [tool.get("type") for tool in hosted]
        include = [field for kind, field in _INCLUDES.items() if kind in types]
        if self.host.vendor and self.reasons(self.effort):
            include.insert(0, "reasoning.encrypted_content")
        return include

    def _format(self, schema: Json) -> Json:
        if not self.profile.output_schema:
            return {"type": "json_object"}
        return {"type": "json_schema"} | self.output_format(schema)
