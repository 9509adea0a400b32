"""Requests to Google's generateContent API, on the Gemini API and on Vertex AI."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from tasuki.completion import AgentPrompt, Request
from tasuki.hosted import HostedTool
from tasuki.messages import Attachment, Message, ToolCall
from tasuki.models.providers import schemas, wire
from tasuki.models.providers.codec import Codec, Mode
from tasuki.models.providers.gemini_reader import GeminiReader
from tasuki.models.providers.pieces import Piece
from tasuki.models.providers.target import Target
from tasuki.models.providers.transcript import Transcript
from tasuki.models.providers.wire import Json, present

_BUDGETS = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192}
_LEAST_BUDGET = 128  # for a model that cannot stop thinking
_MOST_BUDGET = 24576
_HOSTED_FIELDS = {"web_search": "googleSearch", "web_fetch": "urlContext", "code_execution": "codeExecution"}
_RESULT_FILES = ("image/png", "image/jpeg", "image/webp", wire.PDF)


class _Text(Struct, gc=False):
    text: str


class _Turn(Struct, gc=False):
    role: str
    parts: Any


class GeminiTranscript(Transcript):
    def __init__(self, target: Target, request: Request) -> None:
        super().__init__(target, request)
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
            parts = [self._part(piece) for piece in self.pieces(message) if piece.value or piece.extra]
            self.turns.append(_Turn("model", parts))
        else:
            self.turns.append(_Turn("model", (_Text(message.content),)))

    def result(self, message: Message, call_id: str) -> None:
        result = self._calls.pop(0) | {"response": {"error" if message.error else "output": message.content}}
        if message.attachments and all(map(self._fits_in_result, message.attachments)):
            result["parts"] = [self._file(file) for file in message.attachments]
        elif message.attachments:
            self.after_results(wire.files_of(message))
        if not self._results:
            self.turns.append(_Turn("user", self._results))
        self._results.append({"functionResponse": result})

    def _part(self, piece: Piece) -> Json:
        value = piece.value
        if value is None:
            return piece.extra
        if not isinstance(value, ToolCall):
            return {"text": value, **piece.extra}
        needs_signature = self.profile.signed_calls and not self._calls
        placeholder = {"thoughtSignature": wire.NO_SIGNATURE} if needs_signature else {}
        call = {"name": wire.legal_name(value.name)}
        call_id = self.open_call(value)
        if value.provider_id and self.profile.call_ids:  # calls and results pair by order without one
            call["id"] = call_id
        self._calls.append(call)
        return {"functionCall": {**call, "args": wire.arguments_object(value)}, **placeholder, **piece.extra}

    def _fits_in_result(self, file: Attachment) -> bool:
        is_inline = self.takes(file) and not file.url
        return self.profile.files_in_results and is_inline and wire.media_type(file) in _RESULT_FILES

    def _file(self, file: Attachment) -> Json:
        if not self.takes(file):
            return {"text": wire.file_as_text(file)}
        if file.url:
            return {"fileData": {"mimeType": wire.media_type(file), "fileUri": file.url}}
        return {"inlineData": {"mimeType": wire.media_type(file), "data": wire.base64(file)}}


class GeminiCodec(Codec):
    history_field = "contents"
    reader_type = GeminiReader

    def new_transcript(self, request: Request) -> GeminiTranscript:
        return GeminiTranscript(self, request)

    def path(self, stream: bool) -> str:
        version = "" if self.host.name == "vertex" else "/v1beta"
        model = self.model if "/" in self.model else f"models/{self.model}"
        method = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return f"{version}/{model}:{method}"

    def fields(self, prompt: AgentPrompt, mode: Mode) -> Json:
        output = self._output(prompt)
        has_schema = "responseJsonSchema" in output
        instructions = prompt.instructions if has_schema else schemas.instructions_with_schema(prompt)
        sampling = self.sampling(reasons=self.effort != "none")
        config = present(
            temperature=sampling.get("temperature"),
            topP=sampling.get("top_p"),
            maxOutputTokens=self.settings.max_tokens,
            stopSequences=self.settings.stop or None,
            thinkingConfig=self._thinking() or None,
            **output,
        )
        return present(
            systemInstruction={"parts": [{"text": instructions}]} if instructions else None,
            tools=[*self._functions(prompt), *self.hosted_tools(prompt)] or None,
            toolConfig=self._tool_config(prompt, mode) or None,
            generationConfig=config or None,
        )

    def hosted_tool(self, tool: HostedTool) -> Json:
        return {_HOSTED_FIELDS[tool.name]: {}}

    def _functions(self, prompt: AgentPrompt) -> list[Json]:
        declarations = [
            {
                "name": tool.name,
                "description": tool.description,
                "parametersJsonSchema": schemas.gemini_subset(tool.parameters),
            }
            for tool in prompt.tools
        ]
        return [{"functionDeclarations": declarations}] if declarations else []

    def _tool_config(self, prompt: AgentPrompt, mode: Mode) -> Json:
        config: Json = {}
        if self.forces_call(prompt, mode):
            config["functionCallingConfig"] = {"mode": "ANY"}
        elif self.profile.strict_tools and any(tool.parameters.get("properties") for tool in prompt.tools):
            config["functionCallingConfig"] = {"mode": "VALIDATED"}
        if prompt.tools and self.has_hosted_tools(prompt) and self.host.name != "vertex":
            config["includeServerSideToolInvocations"] = True
        return config

    def _output(self, prompt: AgentPrompt) -> Json:
        excludes_json = self.has_hosted_tools(prompt) and not self.profile.hosted_with_functions
        if prompt.output is None or excludes_json:
            return {}
        schema = schemas.gemini_output(prompt.output) if self.profile.output_schema else None
        return present(responseMimeType="application/json", responseJsonSchema=schema)

    def _thinking(self) -> Json:
        config: Json = {}
        if self.settings.reasoning_summary and self.profile.efforts:
            config["includeThoughts"] = True
        if self.effort and self.profile.thinking_budget:
            least = 0 if "none" in self.profile.efforts else _LEAST_BUDGET
            config["thinkingBudget"] = max(_BUDGETS.get(self.settings.reasoning or "", _MOST_BUDGET), least)
        elif self.effort:
            config["thinkingLevel"] = self.effort.upper()
        return config
