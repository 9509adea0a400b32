"""Correct a model's profile when the provider refuses something that Tasuki chose to send."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tasuki.completion import Request
from tasuki.models.http.errors import Failure
from tasuki.models.providers.codec import Codec

_UNSUPPORTED = (
    r"unsupported|not support|unknown|unrecogni[sz]ed|unexpected|not (permitted|allowed|enabled|available)"
    r"|extra_forbidden|invalid (value|parameter|schema)|input should be|does not match any|incompatible"
    r"|cannot|may not|must|only|maximum|too (many|complex|large)"
)
# An error that matches a pattern is answered with that change, if it alters the request.
_CHANGES: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"output_config\.format|response_?format|text\.format|json_?schema", {"output_schema": False}),
    (
        r"\bstrict\b|compiled grammar|too complex|VALIDATED|invalid schema for function",
        {"strict_tools": False},
    ),
    (r"tool_?choice|function_?calling_?config", {"forced_tools": False}),
    (r"function_?calling_?config", {"strict_tools": False}),
    (r"cache_control", {"automatic_caching": False}),
    (r"cache_control", {"cache_control": False}),
    (r"prompt_cache_key", {"cache_key": False}),
    (r"thinking\S*\.display|thinking-display|anthropic.beta", {"progress_updates": False}),
    (r"between_tools", {"thinking_off": "disabled"}),
    (r"adaptive", {"thinking_budget": True}),
    (r"thinking\.type\.enabled|thinking_?budget", {"thinking_budget": False}),
    (r"reasoning_effort", {"reasoning_with_tools": "always"}),
    (r"reasoning_effort", {"reasoning_with_tools": "never"}),
    (r"reasoning_content|reasoning_details|messages\S*\.reasoning\b", {"reasoning_fields": ()}),
    (r"max_completion_tokens", {"max_tokens_field": "max_completion_tokens"}),
    (r"max_completion_tokens", {"max_tokens_field": "max_tokens"}),
    (r"role.{1,3}(system|developer)|system (role|message)", {"system_messages": False}),
    (r"must alternate", {"alternating_roles": True}),
    (r"\bid\b.{0,60}function_?(call|response)", {"call_ids": False}),
)
_OPTIONAL_FIELDS = {
    "stream_options": r"stream_options|include_usage",
    "include": r"\binclude\b|encrypted content",
    "response_format": r"response_format",
    "store": r"\bstore\b",
    "toolConfig.includeServerSideToolInvocations": r"server_?side_?tool",
}


def adapted(codec: Codec, request: Request, failure: Failure, *, stream: bool) -> Codec | None:
    """Return a codec whose request avoids what `failure` names, or None if there is no such request.

    The user's own settings are never dropped: a change has to make a difference with them in place.
    """
    if failure.status not in (400, 422) or not re.search(_UNSUPPORTED, failure.body, re.IGNORECASE):
        return None
    refused = codec.encode(request, stream)
    for changes in _candidates(codec, failure):
        if changes.keys() & codec.settings.profile.keys():
            continue
        candidate = codec.with_profile(replace(codec.profile, **changes))
        if candidate.encode(request, stream) != refused:
            return candidate
    return None


def _candidates(codec: Codec, failure: Failure) -> Iterator[dict[str, Any]]:
    # Only the message and the parameter: some servers also echo the whole request.
    text = " ".join([str(failure)[:1000], *re.findall(r'"param": ?"([^"]*)"', failure.body)])
    text = re.sub(r"'input': .*", "", text)
    profile = codec.profile
    limit = re.search(r"max_tokens: \d+ > (\d+)", text)
    if limit:
        yield {"max_output_tokens": int(limit[1])}
    if re.search(rf"""['"`]{codec.effort}['"`]|level {codec.effort}\b""", text, re.IGNORECASE):
        others = tuple(effort for effort in profile.efforts if effort != codec.effort)
        if others:
            yield {"efforts": others}
    for pattern, changes in _CHANGES:
        if re.search(pattern, text, re.IGNORECASE):
            yield changes
    for field, pattern in _OPTIONAL_FIELDS.items():
        would_store = field == "store" and codec.host.vendor
        if re.search(pattern, text, re.IGNORECASE) and not would_store:
            yield {"omit": (*profile.omit, field)}
