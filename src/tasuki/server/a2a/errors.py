"""Errors as A2A has them, with nothing private in their text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from a2a.utils import errors as a2a
from starlette.requests import Request

from tasuki.server.errors import HTTPError, as_http_error

_REFUSAL = "tasuki.a2a.refusal"
_HTTP_STATUSES = (401, 403, 429, 503)  # A2A has no error of its own for these


@contextmanager
def a2a_errors(request: Request) -> Iterator[None]:
    """Turn any error into one of A2A's, since the SDK would send the text of any other to the client."""
    try:
        yield
    except a2a.A2AError as error:
        note_refusal(request, error)
        raise
    except Exception as error:
        refusal = as_http_error(error)
        if refusal.status in _HTTP_STATUSES:
            note_refusal(request, refusal)
        raise _as_a2a_error(refusal) from None


def note_refusal(request: Request, refusal: HTTPError | a2a.A2AError) -> None:
    request.scope[_REFUSAL] = refusal


def refusal_of(request: Request) -> HTTPError | a2a.A2AError | None:
    """Return why the handler refused the request, for a response that the SDK cannot give."""
    return request.scope.get(_REFUSAL)


def _as_a2a_error(error: HTTPError) -> a2a.A2AError:
    if error.status == 404:
        return a2a.TaskNotFoundError()
    kind = a2a.InvalidParamsError if error.status < 500 else a2a.InternalError
    return kind(error.problem.message, {"code": error.problem.code})
