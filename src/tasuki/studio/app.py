"""The page and its API as one ASGI app, for this machine alone."""

from __future__ import annotations

# isort: off
from tasuki.server import Guard, HTTPError  # first, because it says which extra is missing

# isort: on
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.types import ASGIApp

from tasuki.errors import TasukiError, ThreadNotFound, UsageError
from tasuki.studio import api as team_api
from tasuki.studio import chat_api, evals_api, inbox_api, traces_api
from tasuki.studio.evals import Evals
from tasuki.studio.inbox import Inbox
from tasuki.studio.page import create_page
from tasuki.studio.search import Search
from tasuki.studio.workspace import Workspace

_MAX_BODY = 32 * 1024 * 1024  # room for the 20 MB of files that the page lets a message have


def create_studio(
    workspace: Workspace, token: str, *, judge_model: str | None = None, user_model: str | None = None
) -> ASGIApp:
    """The page holds no data, so it needs no token. It reads one from its link, as `/#token=...`."""
    if not token:
        raise UsageError("The studio needs a token, such as one from secrets.token_urlsafe().")

    evals = Evals(workspace, judge_model, user_model)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        yield
        await evals.stop()
        await workspace.aclose()

    handlers = dict.fromkeys((TasukiError, RequestValidationError), _refuse)
    api = FastAPI(openapi_url=None, exception_handlers=handlers)  # type: ignore[arg-type]
    api.state.workspace = workspace
    api.state.desk = workspace
    api.state.inbox = Inbox()
    api.state.search = Search()
    api.state.evals = evals
    for module in (team_api, chat_api, evals_api, inbox_api, traces_api):
        api.include_router(module.router)
    api.include_router(chat_api.user_router)
    routes = [Mount("/api", Guard(api, token=token, max_body=_MAX_BODY)), Mount("/", create_page())]
    return Starlette(routes=routes, middleware=[Middleware(Guard, max_body=_MAX_BODY)], lifespan=lifespan)


async def _refuse(_: Request, error: Exception) -> Response:
    """Whoever has the token is the team's author, so an error is told in full."""
    if isinstance(error, RequestValidationError):
        error = UsageError("The studio does not understand that request. Reload the page.")
    if not isinstance(error, HTTPError):
        error = HTTPError(404 if isinstance(error, ThreadNotFound) else 422, type(error).__name__, str(error))
    return error.response()
