"""Checks a request's body against the request types of its vendor's SDK."""

import json
import types
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from anthropic.types import message_create_params
from anthropic.types.beta import message_create_params as beta_params
from google.genai import types as genai
from openai.types.chat import completion_create_params
from openai.types.responses import response_create_params
from typing_extensions import get_type_hints, is_typeddict

# Whole, then streamed.
PARAMS = {
    "openai-chat": (
        completion_create_params.CompletionCreateParamsNonStreaming,
        completion_create_params.CompletionCreateParamsStreaming,
    ),
    "openai-responses": (
        response_create_params.ResponseCreateParamsNonStreaming,
        response_create_params.ResponseCreateParamsStreaming,
    ),
    "anthropic": (
        message_create_params.MessageCreateParamsNonStreaming,
        message_create_params.MessageCreateParamsStreaming,
    ),
    "anthropic-beta": (beta_params.MessageCreateParamsNonStreaming, beta_params.MessageCreateParamsStreaming),
}
# What a compatible host adds to OpenAI's types, and what Anthropic's SDK dropped but older models take.
EXTENSIONS = {
    "api.anthropic.com": {"temperature"},
    "api.deepseek.com": {"reasoning_content", "thinking"},
    "openrouter.ai": {"reasoning_details", "cache_control"},
    "localhost": {"reasoning_content"},
}


class GeminiRequest(genai._common.BaseModel):
    contents: list[genai.Content]
    system_instruction: genai.Content | None = None
    tools: list[genai.Tool] | None = None
    tool_config: genai.ToolConfig | None = None
    generation_config: genai.GenerationConfig | None = None
    continuation_token: bytes | None = None


def check_types(api, host, body):
    if api == "gemini":
        GeminiRequest.model_validate_json(json.dumps(body))
        return
    if body.get("thinking", {}).get("display") == "updates":
        api = "anthropic-beta"
    if problem := misfit(body, PARAMS[api][bool(body.get("stream"))], EXTENSIONS.get(host, set())):
        raise AssertionError(f"The {api} SDK's types refuse body{problem}")


def misfit(value, kind, extensions):
    """Where `value` departs from `kind`. Pydantic would skip each Iterable, and let unknown keys pass."""
    origin, args = get_origin(kind), get_args(kind)
    if kind in (Any, object):
        return None
    if origin in (Required, NotRequired, Annotated):
        return misfit(value, args[0], extensions)
    if origin in (Union, types.UnionType):
        problems = []
        for arg in args:
            problems.append(misfit(value, arg, extensions))
            if not problems[-1]:
                return None
        return max(problems, key=lambda problem: problem.partition(":")[0].count("["))
    if is_typeddict(kind) and isinstance(value, dict):
        return fields_misfit(value, kind, extensions)
    if origin is dict and isinstance(value, dict):
        return first((key, item, args[1]) for key, item in value.items())
    if origin not in (None, Literal, dict) and issubclass(origin, Iterable) and isinstance(value, list):
        return first(((index, item, args[0]) for index, item in enumerate(value)), extensions)
    fits = value in args if origin is Literal else type(value) is kind or (kind, type(value)) == (float, int)
    return None if fits else f": {value!r:.200} is not {kind}"


def fields_misfit(value, kind, extensions):
    fields = fields_of(kind)
    required = {name for name, field in fields.items() if get_origin(field) is Required}
    if wrong := (required - value.keys()) | (value.keys() - fields.keys() - extensions):
        return f": {sorted(wrong)} are missing from, or unknown to, {kind.__name__} in {value!r:.200}"
    return first(((key, item, fields[key]) for key, item in value.items() if key in fields), extensions)


def first(children, extensions=frozenset()):
    for key, value, kind in children:
        if problem := misfit(value, kind, extensions):
            return f"[{key!r}]{problem}"
    return None


@cache
def fields_of(kind):
    return get_type_hints(kind, include_extras=True)
