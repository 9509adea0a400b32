"""What each API refuses in a request. Nothing here uses Tasuki's codecs, so it can judge them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tasuki.errors import UsageError, nearest
from tasuki.testing.rules import anthropic, chat, gemini, responses

_CHECKS = {
    "openai-chat": chat.check,
    "openai-responses": responses.check,
    "anthropic": anthropic.check,
    "gemini": gemini.check,
}


def broken_rules(
    api: str, host: str, path: str, body: dict[str, Any], headers: Mapping[str, str] | None = None
) -> list[str]:
    """Return why a provider would answer this request with a 400. The list is empty if it would not.

    Args:
        api: `"openai-chat"`, `"openai-responses"`, `"anthropic"` or `"gemini"`.
        host: Such as `"api.deepseek.com"`, since hosts of one API differ. `"localhost"` stands for a
            self-hosted model with the strictest chat template.
        path: The request's path, which for Gemini names the model.
        body: The request's JSON.
        headers: The request's headers, in lower case. Without them, rules on beta features are skipped.
    """
    if api not in _CHECKS:
        raise UsageError(f"There are no rules for the API {api!r}. {nearest(api, _CHECKS)}")
    problems: list[str] = []
    try:
        problems.extend(_CHECKS[api](host, path, body))
        if api == "anthropic" and headers is not None:
            problems.extend(anthropic.check_betas(body, headers.get("anthropic-beta", "")))
    except KeyError as missing:
        problems.append(f"The required field {missing} is missing.")
    except (TypeError, AttributeError, IndexError) as error:
        problems.append(f"A field is empty or of the wrong type ({error}).")
    return list(dict.fromkeys(problems))
