"""What OpenAI's two APIs have in common."""

from __future__ import annotations

from hashlib import sha256

from msgspec import Struct

from tasuki.completion import AgentPrompt, ToolSpec
from tasuki.messages import Citation
from tasuki.models.providers import schemas
from tasuki.models.providers.codec import Codec
from tasuki.models.providers.wire import Json, dumps
from tasuki.usage import Usage


class OpenAICodec(Codec):
    def reasons(self, effort: str | None) -> bool:
        """Return True if the model reasons when it is sent this effort."""
        return self.profile.reasons_by_default if effort is None else effort != "none"

    def instructions(self, prompt: AgentPrompt) -> str:
        """Add the output schema for other hosts, which may enforce it without showing it to the model."""
        if self.host.vendor and self.profile.output_schema:
            return prompt.instructions
        return schemas.instructions_with_schema(prompt)

    def cache_key(self, prompt: AgentPrompt) -> str | None:
        """Return a key that sends an agent's requests to one cache, in every thread and process."""
        if not (self.profile.cache_key and self.settings.cache):
            return None
        return sha256(dumps([prompt.instructions, [tool.name for tool in prompt.tools]])).hexdigest()[:32]

    def function(self, tool: ToolSpec) -> Json:
        strict = None
        if self.profile.strict_tools:
            strict = schemas.openai_strict(tool.parameters, fill_optional=False)
        parameters = strict or self._loose(tool.parameters)
        function = {"name": tool.name, "description": tool.description, "parameters": parameters}
        return function | {"strict": True} if strict else function

    def output_format(self, schema: Json) -> Json:
        strict = schemas.openai_strict(schema, fill_optional=True) if self.profile.strict_tools else None
        return {"name": "output", "schema": strict or self._loose(schema), "strict": strict is not None}

    def _loose(self, schema: Json) -> Json:
        """Only OpenAI's models get `items`: a host that compiles a grammar may let it outrank a tuple's."""
        root = schemas.object_root(schema)
        return schemas.with_items(root) if self.host.vendor or self.model.startswith("openai/") else root


class Annotation(Struct, gc=False):
    """A citation. On Chat Completions, its fields are inside `url_citation`."""

    url: str | None = None
    title: str | None = None
    filename: str | None = None
    content: str | None = None  # OpenRouter's excerpt
    start_index: int | None = None
    end_index: int | None = None
    url_citation: Annotation | None = None

    def citation(self, offset: int = 0) -> Citation | None:
        source = self.url_citation or self
        if not (source.url or source.filename):
            return None
        if not source.end_index:
            offset = 0
        return Citation(
            url=source.url or "",
            title=source.title or source.filename or "",
            quote=source.content or "",
            start=offset + (source.start_index or 0),
            end=offset + (source.end_index or 0),
        )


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
        details = self.input_tokens_details or _NO_DETAILS
        inputs = self.input_tokens or 0
        outputs = self.output_tokens or 0
        reasoning = (self.output_tokens_details or _NO_DETAILS).reasoning_tokens or 0
        if self.total_tokens == inputs + outputs + reasoning:  # this host counts reasoning apart
            outputs += reasoning
        return Usage(
            requests=1,
            input_tokens=inputs,
            output_tokens=outputs,
            cached_tokens=details.cached_tokens or 0,
            cache_write_tokens=details.cache_write_tokens or 0,
            reasoning_tokens=reasoning,
            cost=self.cost if isinstance(self.cost, float) else None,
        )


class ChatUsage(
    ResponsesUsage,
    gc=False,
    rename=lambda field: field.replace("input", "prompt").replace("output", "completion"),
):
    """The same counts, under the older API's names."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
