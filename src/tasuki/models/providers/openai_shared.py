"""What OpenAI's two APIs have in common."""

from __future__ import annotations

import re

from msgspec import Struct

from tasuki.completion import AgentPrompt, ToolSpec
from tasuki.models.providers.codec import Codec
from tasuki.models.providers.schemas import instructions_with_schema, object_root, openai_strict, with_items
from tasuki.models.providers.wire import Json, present
from tasuki.usage import Usage


class OpenAICodec(Codec):
    @property
    def version(self) -> float:
        """The model's GPT version, or 0."""
        match = re.match(r"(?:ft:)?gpt-(\d(?:\.\d)?)(?!\d)", self.model)
        return float(match[1]) if match else 0.0

    @property
    def reasons(self) -> bool:
        return (self.version >= 5 and "-chat" not in self.model) or bool(re.match(r"o\d", self.model))

    @property
    def forces(self) -> bool:
        # Claude, behind a gateway, refuses to be forced in too many cases to list here.
        return self.host.forces and "claude" not in self.model

    def instructions(self, brief: AgentPrompt) -> str:
        """Other hosts may enforce an output schema without showing it to the model."""
        return brief.instructions if self.host.vendor else instructions_with_schema(brief)

    def sampling(self, effort: str | None) -> Json:
        """The sampling settings, unless the model would refuse them because it reasons."""
        idle = effort == "none" or (effort is None and 5.1 <= self.version <= 5.4)
        if self.reasons and not idle:
            return {}
        return present(temperature=self.settings.temperature, top_p=self.settings.top_p)

    def function(self, tool: ToolSpec) -> Json:
        strict = openai_strict(tool.parameters, fill_optional=False) if self.host.vendor else None
        parameters = strict or self._loose(tool.parameters)
        function = {"name": tool.name, "description": tool.description, "parameters": parameters}
        return function | {"strict": True} if strict else function

    def output_format(self, schema: Json) -> Json:
        strict = openai_strict(schema, fill_optional=True) if self.host.vendor else None
        return {"name": "output", "schema": strict or self._loose(schema), "strict": strict is not None}

    def _loose(self, schema: Json) -> Json:
        """Only OpenAI's models get `items`: a host that compiles a grammar may let it outrank a tuple's."""
        root = object_root(schema)
        return with_items(root) if self.host.vendor or self.model.startswith("openai/") else root


class _Details(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


_NO_DETAILS = _Details()


class ResponsesUsage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    total_tokens: int | None = None
    cost: float | Json | None = None  # OpenRouter's is in dollars

    def normalised(self) -> Usage:
        read, written = self.input_tokens_details or _NO_DETAILS, self.output_tokens_details or _NO_DETAILS
        inputs, outputs = self.input_tokens or 0, self.output_tokens or 0
        reasoning = written.reasoning_tokens or 0
        if self.total_tokens == inputs + outputs + reasoning:  # this host counts reasoning apart
            outputs += reasoning
        cost = self.cost if isinstance(self.cost, float) else None
        return Usage(
            1, inputs, outputs, read.cached_tokens or 0, read.cache_write_tokens or 0, reasoning, cost
        )


class ChatUsage(Struct, gc=False):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    total_tokens: int | None = None
    cost: float | Json | None = None

    def normalised(self) -> Usage:
        return ResponsesUsage(
            self.prompt_tokens,
            self.completion_tokens,
            self.prompt_tokens_details,
            self.completion_tokens_details,
            self.total_tokens,
            self.cost,
        ).normalised()
