"""The ways in which a request to a remote agent fails, sorted by what may be done next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx
from a2a.utils import errors as a2a_errors
from google.protobuf.json_format import ParseError

from tasuki._utils.schema import well_formed

_LONGEST_DETAIL = 300
_REFUSALS = (
    a2a_errors.ContentTypeNotSupportedError,
    a2a_errors.ExtensionSupportRequiredError,
    a2a_errors.InvalidParamsError,
    a2a_errors.InvalidRequestError,
    a2a_errors.JSONParseError,
    a2a_errors.MethodNotFoundError,
    a2a_errors.TaskNotCancelableError,
    a2a_errors.TaskNotFoundError,
    a2a_errors.UnsupportedOperationError,
    a2a_errors.VersionNotSupportedError,
)
_ADVICE = {
    401: "Check its headers=.",
    403: "Check its headers=, and what they allow.",
    404: "Check its url.",
    405: "Check its url.",
}


class Failure(Exception):
    """A request failed. The message holds no credential.

    Attributes:
        is_refusal: The service surely did nothing.
        is_transient: The same request may succeed later.
        is_task_gone: The service does not know the task.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        is_refusal: bool = False,
        is_transient: bool = False,
        is_task_gone: bool = False,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.is_refusal = is_refusal
        self.is_transient = is_transient
        self.is_task_gone = is_task_gone


@contextmanager
def as_failures(headers: Mapping[str, str]) -> Iterator[None]:
    """Raise `Failure` in place of the libraries' errors, which may quote or hold the headers."""
    try:
        yield
    except (a2a_errors.A2AError, httpx.HTTPError, httpx.InvalidURL, ParseError, ValueError) as error:
        raise _failure(error, headers) from None


def excerpt(text: str, headers: Mapping[str, str]) -> str:
    """Return the start of a service's words on one line, without any credential that it echoed."""
    secrets = {word for value in headers.values() for word in (value, *value.split()[1:]) if len(word) > 3}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    printable = "".join(c if c.isprintable() else " " for c in well_formed(text[:_LONGEST_DETAIL]))
    return " ".join(printable.split())


def _failure(error: Exception, headers: Mapping[str, str]) -> Failure:
    cause = error if isinstance(error, httpx.HTTPError) else error.__cause__
    if isinstance(cause, httpx.HTTPStatusError) and not isinstance(error, _REFUSALS):
        return _bad_status(cause.response.status_code)
    detail = excerpt(str(cause or error), headers) or type(cause or error).__name__
    if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
        return Failure(f"cannot be reached: {detail}", is_refusal=True, is_transient=True)
    if isinstance(cause, httpx.TransportError):
        return Failure(f"broke off: {detail}", is_transient=True)
    if isinstance(error, a2a_errors.TaskNotFoundError):
        return Failure("no longer has the task.", is_refusal=True, is_task_gone=True)
    if isinstance(error, _REFUSALS):
        return Failure(f"refused the request: {excerpt(str(error), headers)}", is_refusal=True)
    return Failure(f"did not answer as an A2A agent does: {detail}")


def _bad_status(status: int) -> Failure:
    advice = "Redirects are not followed, so give the final url." if status < 400 else _ADVICE.get(status, "")
    return Failure(
        f"answered with HTTP {status}. {advice}".strip(),
        status=status,
        is_refusal=400 <= status < 500 or status == 503,
        is_transient=status in (408, 429) or status >= 500,
    )
