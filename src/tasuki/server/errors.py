"""Errors as clients get them: a status, a code, and a message that holds nothing private."""

from __future__ import annotations

import logging

from pydantic import BaseModel
from starlette.responses import Response

from tasuki import events as ev
from tasuki._utils.schema import well_formed
from tasuki.errors import (
    DecisionConflict,
    GuardrailTripped,
    ResumeError,
    StoreError,
    TasukiError,
    ThreadBusy,
    ThreadNotFound,
    UsageError,
)

log = logging.getLogger("tasuki")

_SEE_LOG = "The server's log has the cause."
_MODEL_FAILED = (502, "model_error", f"The model could not answer. {_SEE_LOG}")
_FAILURES = {
    "GuardrailTripped": (400, "blocked", "A guardrail blocked the message or its answer."),
    "LimitExceeded": (400, "limit_exceeded", "The run reached one of the team's limits."),
    "ContextOverflow": (400, "context_length_exceeded", "The conversation is too long for the model."),
    "ModelRefusal": (400, "refused", "The model declined to answer."),
    "RateLimitError": (429, "rate_limited", "The model's provider is limiting requests. Try again later."),
    "AuthenticationError": _MODEL_FAILED,
    "ModelBehaviorError": _MODEL_FAILED,
    "ModelError": _MODEL_FAILED,
    "ReplyTruncated": _MODEL_FAILED,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class Problem(BaseModel):
    """An error's stable `code`, and its `message` for people."""

    code: str
    message: str


class ErrorBody(BaseModel):
    """The body of every refused request. OpenAI's clients read this shape too."""

    error: Problem


class HTTPError(TasukiError):
    """A request is refused with this HTTP status. The client reads `message`."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.problem = Problem(code=code, message=well_formed(message))
        self.headers = dict(_HEADERS.get(status, {}))

    def response(self) -> Response:
        body = ErrorBody(error=self.problem).model_dump_json()
        return Response(body, self.status, self.headers, "application/json")


def not_found() -> HTTPError:
    return HTTPError(404, "thread_not_found", "You have no thread with this id.")


def forbidden(action: str) -> HTTPError:
    return HTTPError(403, "forbidden", f"Only an operator may {action}.")


def too_large(limit: int) -> HTTPError:
    return HTTPError(413, "too_large", f"A request's body may have at most {limit:,} bytes.")


def cancelled() -> HTTPError:
    return HTTPError(409, "cancelled", "The run was cancelled.")


def stopping() -> HTTPError:
    return HTTPError(503, "stopping", "The server is stopping. Send the request again.")


def as_http_error(error: Exception) -> HTTPError:
    """Return the response to an error that kept a request from being carried out."""
    match error:
        case HTTPError():
            return error
        case DecisionConflict():
            return HTTPError(409, "decision_conflict", str(error))
        case GuardrailTripped():
            return _blocked(error.message)
        case UsageError():
            return HTTPError(422, "invalid_request", str(error))
        case ThreadNotFound():
            return not_found()
        case ThreadBusy():
            return HTTPError(409, "thread_busy", "The thread is running. Wait for its run, or cancel it.")
    log.error("A request failed", exc_info=error)
    if isinstance(error, ResumeError):
        return HTTPError(409, "cannot_resume", "The team has changed since the run stopped. Send a message.")
    if isinstance(error, StoreError):
        return HTTPError(503, "store_error", f"The store failed. {_SEE_LOG}")
    return HTTPError(500, "server_error", f"The request failed. {_SEE_LOG}")


def _blocked(message: str) -> HTTPError:
    status, code, default = _FAILURES["GuardrailTripped"]
    return HTTPError(status, code, message or default)


def failure_of(ending: ev.RunEnded) -> HTTPError | None:
    """Return why a run failed. Only its error's type is used, as the text may quote a provider or a user."""
    if ending.status == "cancelled":
        return cancelled()
    if ending.status != "failed":
        return None
    if ending.message:
        return _blocked(ending.message)
    kind = ending.error.partition(":")[0]
    return HTTPError(*_FAILURES.get(kind, (500, "run_failed", f"The run failed. {_SEE_LOG}")))
