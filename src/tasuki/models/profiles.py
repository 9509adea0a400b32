"""What each model can do, as one table. `Model(profile=...)` overrides any field."""

# ruff: noqa: C408 (rows read better with keywords)

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)

_IMAGES = ("image/png", "image/jpeg", "image/webp", "image/gif")
_DOCUMENTS = (*_IMAGES, "application/pdf")
_SPEECH = ("audio/wav", "audio/mpeg")
_GEMINI_MEDIA = (*_IMAGES[:3], "image/heic", "image/heif", "application/pdf", "audio/*", "video/*")
_ALL_HOSTED = ("web_search", "web_fetch", "code_execution")


class Profile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A model's abilities. The defaults suit an unknown model behind a Chat Completions server.

    Args:
        efforts: The levels of `reasoning` that it takes. Another becomes the nearest. Empty if it cannot
            reason.
        reasons_by_default: It reasons when no level is set.
        thinking_budget: It takes a number of tokens to think for, rather than a level.
        thinking_off: The type of `thinking` that turns Claude's off.
        progress_updates: It writes its remarks before a call as thinking blocks, which are empty unless asked
            for.
        reasoning_with_tools: When it may reason beside tools, on Chat Completions.
        reasoning_fields: The fields of a Chat Completions reply that go back with it.
        sampling: When it takes `temperature` and `top_p`.
        stop_sequences: It takes `stop`.
        max_output_tokens: The most that Claude's default `max_tokens` may be.
        max_tokens_field: The name of `max_tokens` on Chat Completions.
        forced_tools: It can be made to call a tool.
        strict_tools: It can be held to the schemas of its tools.
        output_schema: It can be held to the schema of its output. If not, the schema goes in the
            instructions.
        system_messages: It takes a system message in mid-conversation.
        alternating_roles: The user and the assistant must take turns, the user first.
        empty_turns: It takes an assistant's turn with no text, which then keeps two user turns apart.
            Otherwise they are joined.
        media_types: The attachments that it reads, such as `"audio/*"`. Every model is sent text documents.
        files_in_results: It takes images and PDFs inside a tool's result.
        hosted_tools: Any of `"web_search"`, `"web_fetch"` and `"code_execution"`.
        hosted_with_functions: It takes hosted tools beside your own tools, handoffs and output schema.
        call_ids: It takes ids on Gemini's calls and results.
        signed_calls: It demands a signature on each step's first call, as Gemini 3 does.
        cache_control: It caches a prompt only where the request has a mark, as Claude does.
        automatic_caching: It takes a mark on the request as a whole, which follows the end of the
            conversation.
        cache_key: It takes OpenAI's `prompt_cache_key`.
        raw_text: Its text may hold reasoning and tool calls that the server did not parse.
        opens_in_reasoning: Its chat template may open `<think>`, so streamed text waits until a reply has
            shown if it does.
        omit: Fields that are left out of every request, such as `"stream_options"`.
    """

    efforts: tuple[Effort, ...] = EFFORTS
    reasons_by_default: bool = False
    thinking_budget: bool = False
    thinking_off: Literal["disabled", "between_tools"] = "disabled"
    progress_updates: bool = False
    reasoning_with_tools: Literal["always", "by_default", "never"] = "always"
    reasoning_fields: tuple[str, ...] = ("reasoning_content", "reasoning")
    sampling: Literal["always", "without_reasoning", "never"] = "always"
    stop_sequences: bool = True
    max_output_tokens: int = 64_000
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    forced_tools: bool = True
    strict_tools: bool = False
    output_schema: bool = True
    system_messages: bool = False
    alternating_roles: bool = False
    empty_turns: bool = False
    media_types: tuple[str, ...] = _IMAGES
    files_in_results: bool = False
    hosted_tools: tuple[str, ...] = ()
    hosted_with_functions: bool = True
    call_ids: bool = True
    signed_calls: bool = False
    cache_control: bool = False
    automatic_caching: bool = True
    cache_key: bool = False
    raw_text: bool = False
    opens_in_reasoning: bool = False
    omit: tuple[str, ...] = ()

    def nearest_effort(self, effort: Effort | None) -> Effort | None:
        """Return the accepted level that is closest to `effort`. A tie goes towards "high"."""
        if effort is None or not self.efforts:
            return None

        def distances(level: Effort) -> tuple[int, int]:
            index = EFFORTS.index(level)
            return abs(index - EFFORTS.index(effort)), abs(index - EFFORTS.index("high"))

        return min(self.efforts, key=distances)

    def reads(self, media_type: str) -> bool:
        return any(fnmatchcase(media_type, pattern) for pattern in self.media_types)


def _levels(first: Effort, last: Effort, *, none: bool = False) -> tuple[Effort, ...]:
    levels = EFFORTS[EFFORTS.index(first) : EFFORTS.index(last) + 1]
    return ("none", *levels) if none else levels


_ANY = ""
_OPENAI = "(openai|azure)(-chat)?"
_CLAUDE = "anthropic|anthropic-vertex|bedrock"
_GEMINI = "google|vertex"
_SELF_HOSTED = "ollama|vllm|llamacpp|local|compatible"
_OPEN_HOSTS = f"{_SELF_HOSTED}|openrouter|groq|mistral|deepseek"
_OPEN_WEIGHTS = "llama|qwen|qwq|smol|[a-z]stral|deepseek|kimi|glm|minimax|gemma|granite|gpt-oss|nemotron"
_TIER = "(opus|sonnet|haiku)"
_NO_MINOR = r"(?![-.]?\d\b)"  # after a major version, which a date may follow

# Every row whose host and model match applies, in order. A host's first row is for a name that no other row
# knows, so it holds the choices that are most likely to be accepted. Versions may be written 4-5 or 4.5.
# fmt: off
PROFILES: tuple[tuple[str, str, Mapping[str, Any]], ...] = (
    # OpenAI
    (_OPENAI, _ANY, dict(
        sampling="without_reasoning", max_tokens_field="max_completion_tokens", strict_tools=True,
        system_messages=True, media_types=_DOCUMENTS, files_in_results=True, cache_key=True)),
    ("openai|azure", _ANY, dict(hosted_tools=("web_search", "code_execution"))),
    (_OPENAI, r"gpt-[5-9]|(^|[:/])o\d", dict(
        efforts=_levels("low", "max"), reasons_by_default=True, stop_sequences=False)),
    (_OPENAI, r"gpt-(5\.[6-9]|6)", dict(reasoning_with_tools="never")),
    (_OPENAI, r"gpt-(5\.6|6-sol|6(\.1)?-(terra|luna))", dict(efforts=_levels("low", "max", none=True))),
    (_OPENAI, r"gpt-5\.[45]", dict(reasoning_with_tools="by_default")),
    (_OPENAI, r"gpt-5\.[2-5]", dict(efforts=_levels("low", "xhigh", none=True))),
    (_OPENAI, r"gpt-5\.[1-4]", dict(reasons_by_default=False)),
    (_OPENAI, r"gpt-5\.1", dict(efforts=_levels("low", "high", none=True))),
    (_OPENAI, r"gpt-5(?!\.\d)", dict(efforts=_levels("minimal", "high"))),
    (_OPENAI, r"(^|[:/])o\d|gpt-5(\.1)?-codex", dict(
        efforts=_levels("low", "high"), reasons_by_default=True)),
    (_OPENAI, r"gpt-5\.\d-pro", dict(efforts=_levels("medium", "xhigh"), reasons_by_default=True)),
    (_OPENAI, r"gpt-5-pro", dict(efforts=("high",))),
    (_OPENAI, r"gpt-5\.\d-chat", dict(efforts=("medium",), reasons_by_default=True)),
    (_OPENAI, r"gpt-([34]|5-chat|audio)", dict(efforts=(), reasons_by_default=False, stop_sequences=True)),
    ("openai|azure", r"gpt-(6\.[3-9]-astra|[7-9])", dict(media_types=(*_DOCUMENTS, *_SPEECH))),
    ("(openai|azure)-chat", "audio", dict(media_types=_SPEECH)),

    # Claude
    (_CLAUDE, _ANY, dict(
        efforts=_levels("low", "max"), reasons_by_default=True, sampling="never", forced_tools=False,
        strict_tools=True, media_types=_DOCUMENTS, files_in_results=True, hosted_tools=_ALL_HOSTED,
        cache_control=True)),
    (_CLAUDE, rf"fable|mythos|opus-(4[-.]8|5)|{_TIER}-(5[-.][5-9]\b|[6-9])", dict(system_messages=True)),
    (_CLAUDE, rf"(opus|sonnet)-5[-.]5\b|(fable|mythos)-5[-.][12]\b|fable-5{_NO_MINOR}", dict(
        progress_updates=True)),
    (_CLAUDE, r"sonnet-5[-.]5\b", dict(
        efforts=_levels("low", "max", none=True), thinking_off="between_tools")),
    (_CLAUDE, rf"haiku-5[-.]5\b|{_TIER}-(5{_NO_MINOR}|4)|claude-3", dict(
        efforts=_levels("low", "max", none=True), forced_tools=True)),
    (_CLAUDE, rf"{_TIER}-4|claude-3", dict(reasons_by_default=False)),
    (_CLAUDE, rf"{_TIER}-4[-.]6\b", dict(
        efforts=("none", "low", "medium", "high", "max"), sampling="without_reasoning")),
    (_CLAUDE, rf"{_TIER}-4([-.][0-5]\b|{_NO_MINOR})|claude-3", dict(
        efforts=EFFORTS, thinking_budget=True, sampling="without_reasoning", max_output_tokens=32_000)),
    (_CLAUDE, rf"{_TIER}-4([-.][01]\b|{_NO_MINOR})|claude-3", dict(strict_tools=False, output_schema=False)),
    (_CLAUDE, r"claude-3(?![-.]7)", dict(efforts=(), max_output_tokens=4096)),
    ("anthropic-vertex", _ANY, dict(hosted_tools=("web_search",))),
    ("bedrock", _ANY, dict(hosted_tools=(), automatic_caching=False)),
    ("bedrock", rf"^(?!.*{_TIER}-4[-.][56]\b)", dict(strict_tools=False, output_schema=False)),
    ("anthropic", _OPEN_WEIGHTS, dict(
        efforts=EFFORTS, reasons_by_default=False, thinking_budget=True, sampling="always",
        max_output_tokens=8192, strict_tools=False, output_schema=False, hosted_tools=(), raw_text=True)),

    # Gemini
    (_GEMINI, _ANY, dict(
        efforts=_levels("low", "high"), reasons_by_default=True, strict_tools=True, media_types=_GEMINI_MEDIA,
        files_in_results=True, hosted_tools=_ALL_HOSTED, signed_calls=True)),
    (_GEMINI, r"gemini-3(\.[1-6])?-flash", dict(efforts=_levels("minimal", "high"))),
    (_GEMINI, r"gemini-3-pro", dict(efforts=("low", "high"))),
    (_GEMINI, r"gemini-4-(hydrogen|neon)", dict(efforts=_levels("low", "xhigh"))),
    (_GEMINI, r"gemini-[12]\b|gemma", dict(
        efforts=(), thinking_budget=True, strict_tools=False, files_in_results=False,
        hosted_with_functions=False, signed_calls=False)),
    (_GEMINI, r"gemini-2\.5", dict(efforts=EFFORTS)),
    (_GEMINI, r"gemini-2\.5-pro", dict(efforts=_levels("minimal", "max"))),
    (_GEMINI, "gemma", dict(hosted_tools=(), raw_text=True)),
    ("vertex", r"gemini-[12]\b", dict(call_ids=False)),

    # Hosts of open weights, and gateways. A self-hosted model brings its own chat template, so assume the
    # strictest.
    (_OPEN_HOSTS, _ANY, dict(raw_text=True)),
    (f"{_SELF_HOSTED}|mistral", _ANY, dict(alternating_roles=True)),
    (_SELF_HOSTED, r"^(?!.*([a-z]stral|claude|gemini))", dict(empty_turns=True)),
    ("vllm|compatible", r"qwen-?3|qwq|\br1\b|think|glm|minimax|nemotron|exaone-deep", dict(
        opens_in_reasoning=True)),
    ("compatible|openrouter", _ANY, dict(media_types=_DOCUMENTS)),
    (_OPEN_HOSTS, "audio|omni|voxtral|ultravox", dict(media_types=(*_IMAGES, *_SPEECH))),
    # llama.cpp forces a call by forbidding the end of text, so a model that starts to talk never stops.
    ("ollama|llamacpp", _ANY, dict(forced_tools=False)),
    ("local", _ANY, dict(media_types=())),
    ("openrouter", _ANY, dict(reasoning_fields=("reasoning_details",))),
    ("openrouter", "^anthropic/", dict(cache_control=True)),
    ("openrouter", "gemini", dict(media_types=(*_DOCUMENTS, *_SPEECH, "video/*"))),
    ("groq", _ANY, dict(system_messages=True, output_schema=False, reasoning_fields=())),
    ("mistral", _ANY, dict(reasoning_fields=("thinking",), omit=("stream_options",))),
    ("deepseek", _ANY, dict(system_messages=True, forced_tools=False, output_schema=False)),
    ("deepseek", "chat|reasoner|pro", dict(media_types=())),
    ("compatible|openrouter", r"^(\w+[/.])*(claude|gemini|gpt-\d)", dict(raw_text=False)),
    (f"compatible|openrouter|{_OPENAI}", "claude", dict(forced_tools=False)),
    ("compatible", r"^gemini-[3-9]", dict(signed_calls=True)),
)
# fmt: on


@lru_cache(maxsize=256)
def find_profile(host: str, model: str) -> Profile:
    """Return the profile of `model` on the host of that name."""
    profile = Profile()
    for hosts, models, fields in PROFILES:
        if re.fullmatch(hosts, host) and re.search(models, model, re.IGNORECASE):
            profile = replace(profile, **fields)
    return profile
