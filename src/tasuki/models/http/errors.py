"""Classify a provider's error: which `ModelError` it is, and whether to try again."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from tasuki.errors import (
    AuthenticationError,
    ContextOverflow,
    ModelBehaviorError,
    ModelError,
    ModelRefusal,
    RateLimitError,
    ReplyTruncated,
)
from tasuki.usage import Usage

# Matched against the whole error, since each provider keeps its code in another field.
_OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|maximum (context|prompt) length"
    r"|(prompt|input) (is )?too long|input token count.{0,40} exceeds"
    r"|exceeds? (the )?(available |model's )?context (window|size|limit|length)"
    r"|request.too.large|too large for model|reduce the length of the messages"
)
_OVERFLOW_LIMIT = (
    r"maximum (?:context|prompt) length is (\d+)|> (\d+) maximum|context size \((\d+) tokens"
    r"|tokens allowed \(?(\d+)|limit of (\d+) tokens|with (\d+) maximum context|Limit:? (\d+), Requested"
    r"|model(?:'s maximum context)? length (?:of |\()(\d+)|context limit: \d+ \+ \d+ > (\d+)"
)
_OVERFLOW_SIZE = (
    r"(?:resulted in|requested(?: about)?|request (?:has|contains)|prompt contains(?: at least)?) (\d+)"
    r"|too long: (\d+) tokens|request \((\d+) tokens|token count \((\d+)\)|\(length (\d+)\)"
    r"|input length \((\d+)\)|context limit: (\d+) \+"
)
_BAD_KEY = (
    r"api_key_invalid|invalid_api_key|api key (not valid|expired)|incorrect api key|authentication_error"
)
_FILTERED = r"content_filter|policy_violation|bio_policy|invalid_prompt|requires moderation"
_QUOTA_SPENT = r"insufficient_quota|spend.limit|usage limits|credit balance|PerDay"
_STALE_REASONING = (
    r"invalid_encrypted_content|(corrupted|invalid) thought.signature|thought signature is not valid"
    r"|bound to a different conversation|invalid .?signature.? in .?thinking"
    r"|latest assistant message cannot be modified|provided without its required"
    r"|was found without a corresponding|items are not persisted|container is expired"
    r"|invalid .?encrypted_(content|index)"
)
_MALFORMED = (
    r"tool_use_failed|json_validate_failed|output_parse_failed|failed to parse (tool call|input at pos)"
)
# llama.cpp says these with a 500.
_PERMANENT = r"requires --jinja|jinja exception|not supported|unsupported|failed to load image"
_BAD_FILE = r"(image|audio) input is not supported|failed to load image"
_BAD_SETTING = (
    r"model_not_found|invalid model|unsupported_(parameter|value)|unknown_parameter|invalid schema"
    r"|unrecognized request argument|extra inputs are not permitted|unknown name|too many strict tools"
    r'|"param": ?"(?!input|messages|prompt|url)\w|"message": ?"(tools|max_tokens|thinking|temperature)\b'
)
_STATUS_OF_TYPE = {
    "rate_limit": 429,
    "billing_error": 402,
    **dict.fromkeys(("invalid_", "image_", "empty_image", "data_residency"), 400),
    "permission_error": 403,
    "not_found": 404,
}


class Failure(Exception):
    """One failed attempt. The caller gets an error of the type `kind` if no later attempt succeeds."""

    def __init__(
        self,
        message: str,
        kind: type[ModelError] = ModelError,
        *,
        status: int | None = None,
        retry: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status
        self.retry = retry
        self.wait: float | None = None  # the seconds that the provider asks for
        self.body = ""  # the provider's whole error
        self.stale_reasoning = False
        self.input_refused = kind is ModelRefusal

    def as_error(self, message: str, agent: str, usage: Usage | None) -> ModelError:
        """Build the error that the caller gets."""
        is_transient = self.kind is RateLimitError or self.status in (503, 529)
        error = self.kind(
            message,
            agent=agent,
            status=self.status,
            usage=usage,
            transient=is_transient or (self.retry and self.kind is not ModelBehaviorError),
            input_refused=self.input_refused,
        )
        if isinstance(error, ContextOverflow):
            error.limit = _find_number(_OVERFLOW_LIMIT, str(self))
            error.size = _find_number(_OVERFLOW_SIZE, str(self))
        return error


def cut_off(reason: str, advice: str = "Raise max_tokens, or ask for less.") -> Failure:
    return Failure(f"The reply was cut off ({reason}). {advice}", ReplyTruncated)


def refused(reason: str) -> Failure:
    return Failure(f"The request was declined: {reason}", ModelRefusal)


def malformed(reason: str) -> Failure:
    """Ask again at once: the provider discarded the reply, so there is nothing to repair."""
    failure = Failure(f"The model wrote a malformed reply: {reason}", ModelBehaviorError, retry=True)
    failure.wait = 0.0
    return failure


def unfinished() -> Failure:
    return Failure("The reply ended before the provider said that it was complete.", retry=True)


def from_response(status: int, headers: Mapping[str, str], body: bytes, sent: int) -> Failure:
    """Read an HTTP error. `sent` is the size of the request in bytes."""
    if 300 <= status < 400:
        return Failure(
            f"The server redirects the call (HTTP {status}). Keys are never sent on: set base_url to "
            "the final address.",
            status=status,
        )
    text = body.decode(errors="replace")
    try:
        error = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        error = text
    failure = _classify(status, f"{_message(error) or 'No reason was given.'} (HTTP {status})", text)
    # Gemini answers a request that can never fit a minute's quota as if waiting would help.
    quota = re.search(r"input_token_count, limit: ([1-9]\d*)", text)
    if quota and sent / 4 > int(quota[1]):
        failure.kind = ContextOverflow
        failure.retry = False
    advice = headers.get("x-should-retry")
    if advice in ("true", "false"):
        failure.retry = advice == "true"
    wait = _retry_after(headers)
    if wait is not None:
        failure.wait = wait
    return failure


def from_event(error: Any) -> Failure:
    """Read an error that came inside a successful response."""
    text = msgspec.json.encode(error).decode()
    code = re.search(r'"(?:status_)?code":"?([45]\d\d)\b', text)
    if code:
        status = int(code[1])
    else:
        status = next((status for name, status in _STATUS_OF_TYPE.items() if f'"{name}' in text), 500)
    failure = _classify(status, _message(error) or text, text)
    if not code:
        failure.status = None
    return failure


def secrets_among(fields: Iterable[tuple[str, str]]) -> list[str]:
    """Return the values of the headers or parameters that authenticate, without a word such as "Bearer"."""
    signing = re.compile(r"auth|key|token|secret|cookie|sig|pass|cred", re.IGNORECASE)
    return [value.rpartition(" ")[2] for name, value in fields if signing.search(name)]


def _classify(status: int, message: str, text: str) -> Failure:
    def says(pattern: str) -> bool:
        return re.search(pattern, text, re.IGNORECASE) is not None

    if says(_MALFORMED):
        failure = malformed(message)
    elif status == 413 or says(_OVERFLOW):
        failure = Failure(message, ContextOverflow)
    elif says(_FILTERED):
        failure = Failure(message, ModelRefusal)
    elif status in (401, 403) or says(_BAD_KEY):
        failure = Failure(message, AuthenticationError)
    elif status in (402, 429) or says(_QUOTA_SPENT):
        failure = Failure(message, RateLimitError, retry=status == 429 and not says(_QUOTA_SPENT))
    else:
        transient = status in (408, 409) or status > 501 or (status == 500 and not says(_PERMANENT))
        failure = Failure(message, retry=transient)
        failure.stale_reasoning = says(_STALE_REASONING)
        failure.input_refused = says(_BAD_FILE) or (status in (400, 415, 422) and not says(_BAD_SETTING))
    failure.status = status
    failure.body = text
    delay = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', text)
    if delay:
        failure.wait = float(delay[1])
    return failure


def _message(error: Any) -> str:
    if isinstance(error, list) and error:
        return _message(error[0])
    if not isinstance(error, dict):
        return str(error or "").strip()
    if isinstance(error.get("error"), dict) and error["error"]:
        return _message(error["error"])
    message = _message(error.get("message") or error.get("error") or error.get("detail") or str(error))
    metadata = error.get("metadata")  # OpenRouter puts the upstream provider's words here
    if isinstance(metadata, dict) and "raw" in metadata:
        return f"{message}: {metadata['raw']}"
    return message


def _find_number(pattern: str, text: str) -> int | None:
    """Return the number that the first matching alternative of `pattern` captures."""
    match = re.search(pattern, re.sub(r"(?<=\d),(?=\d{3})", "", text), re.IGNORECASE)
    return int(match[match.lastindex or 0]) if match else None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
