"""Model calls and messages in the terms of OpenTelemetry's GenAI semantic conventions, version 1.41."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from opentelemetry import metrics

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.completion import ChatModel
from tasuki.messages import Message
from tasuki.models import Model

Attributes = dict[str, Any]
ModelCall = ev.ModelReplied | ev.ModelSpent

_PROVIDERS = {
    "openai-chat": "openai",
    "azure": "azure.ai.openai",
    "azure-chat": "azure.ai.openai",
    "google": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_REQUEST_SETTINGS = {
    "host": "server.address",
    "port": "server.port",
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "max_tokens": "gen_ai.request.max_tokens",
    "stop": "gen_ai.request.stop_sequences",
}
_FINISH_REASONS = {"ReplyTruncated": "length", "ModelRefusal": "content_filter"}
_METRIC_ATTRIBUTES = (
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.model",
    "server.address",
    "server.port",
)
_TOKEN_BUCKETS = [4**power for power in range(14)]
_SECONDS_BUCKETS = [2**power / 100 for power in range(14)]


def model_attributes(event: ModelCall, model: ChatModel | None) -> Attributes:
    """Return the attributes of a model call's span, other than its content."""
    prefix, _, name = event.model.partition(":")
    provider = _PROVIDERS.get(prefix, prefix)
    attributes = {
        "gen_ai.operation.name": "generate_content" if provider.startswith("gcp.") else "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": name or prefix,
    }
    return attributes | _request_settings(event, model) | _response(event) | _usage(event)


def _request_settings(event: ModelCall, model: ChatModel | None) -> Attributes:
    """Return the settings of the model that answered, which may be a fallback."""
    for each in model.each_alone() if isinstance(model, Model) else ():
        if isinstance(each, Model) and each.name == event.model:
            return {_REQUEST_SETTINGS[name]: value for name, value in each.public_settings.items()}
    return {}


def _response(event: ModelCall) -> Attributes:
    if isinstance(event, ev.ModelSpent):
        reason = _FINISH_REASONS.get(event.error)
        return {"gen_ai.response.finish_reasons": [reason]} if reason else {}
    response = event.response
    attributes: Attributes = {"gen_ai.response.finish_reasons": [_finish_reason(event.message)]}
    if response.id:
        attributes["gen_ai.response.id"] = response.id
    if response.model:
        attributes["gen_ai.response.model"] = response.model
    if response.first_chunk is not None:
        attributes["gen_ai.request.stream"] = True
        attributes["gen_ai.response.time_to_first_chunk"] = response.first_chunk
    return attributes


def _usage(event: ModelCall) -> Attributes:
    usage = event.usage
    if not usage.total_tokens:  # unknown, which is not the same as none
        return {}
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }


def input_messages(messages: Iterable[Message]) -> str:
    return to_text([_message(message) for message in messages])


def output_messages(message: Message) -> str:
    return to_text([_message(message) | {"finish_reason": _finish_reason(message)}])


def _finish_reason(message: Message) -> str:
    return "tool_call" if message.tool_calls else "stop"


def _message(message: Message) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    if message.role == "tool":
        parts.append({"type": "tool_call_response", "id": message.call_id, "response": message.content})
    elif message.content:
        parts.append({"type": "text", "content": message.content})
    for call in message.tool_calls:
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
    return {"role": message.role, "parts": parts}


class ModelMetrics:
    """The conventions' histograms of a client's model calls."""

    def __init__(self, meter: metrics.Meter) -> None:
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            unit="{token}",
            description="Number of input and output tokens used.",
            explicit_bucket_boundaries_advisory=_TOKEN_BUCKETS,
        )
        self._duration = meter.create_histogram(
            "gen_ai.client.operation.duration",
            unit="s",
            description="GenAI operation duration.",
            explicit_bucket_boundaries_advisory=_SECONDS_BUCKETS,
        )
        self._first_chunk = meter.create_histogram(
            "gen_ai.client.operation.time_to_first_chunk",
            unit="s",
            description="Time to receive the first chunk of a streamed response.",
            explicit_bucket_boundaries_advisory=_SECONDS_BUCKETS,
        )

    def record(self, span: Attributes, seconds: float, error: str) -> None:
        """Record a call from the attributes of its span."""
        attributes = {name: span[name] for name in _METRIC_ATTRIBUTES if name in span}
        self._duration.record(seconds, attributes | {"error.type": error} if error else attributes)
        for kind in ("input", "output"):
            tokens = span.get(f"gen_ai.usage.{kind}_tokens")
            if tokens is not None:
                self._tokens.record(tokens, attributes | {"gen_ai.token.type": kind})
        if "gen_ai.response.time_to_first_chunk" in span:
            self._first_chunk.record(span["gen_ai.response.time_to_first_chunk"], attributes)
