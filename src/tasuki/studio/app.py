"""The page and its API as one ASGI app, for this machine alone."""

from __future__ import annotations

# isort: off
from tasuki.server import Guard, HTTPError  # first, because it says which extra is missing

# isort: on
import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from tasuki.errors import TasukiError, ThreadNotFound, UsageError
from tasuki.studio import api as team_api
from tasuki.studio import chat_api, traces_api
from tasuki.studio.workspace import Workspace

# The browser itself then refuses any request to another host, any inline script, and being framed.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def create_studio(workspace: Workspace, token: str) -> ASGIApp:
    """The page holds no data, so it needs no token. It reads one from its link, as `/#token=...`."""
    if not token:
        raise UsageError("The studio needs a token, such as one from secrets.token_urlsafe().")

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        yield
        await workspace.aclose()

    handlers = dict.fromkeys((TasukiError, RequestValidationError), _refuse)
    api = FastAPI(openapi_url=None, exception_handlers=handlers)  # type: ignore[arg-type]
    api.state.workspace = workspace
    for module in (team_api, chat_api, traces_api):
        api.include_router(module.router)
    routes = [Mount("/api", Guard(api, token=token)), Mount("/", _page())]
    return Starlette(routes=routes, middleware=[Middleware(Guard)], lifespan=lifespan)


def _page() -> ASGIApp:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    files = StaticFiles(directory=Path(__file__).with_name("static"), html=True)

    async def page(scope: Scope, receive: Receive, send: Send) -> None:
        response = await files.get_response(files.get_path(scope), scope)
        response.headers.update(_HEADERS)
        await response(scope, receive, send)

    return page


async def _refuse(_: Request, error: Exception) -> Response:
    """Whoever has the token is the team's author, so an error is told in full."""
    if isinstance(error, RequestValidationError):
        error = UsageError("The studio does not understand that request. Reload the page.")
    if not isinstance(error, HTTPError):
        error = HTTPError(404 if isinstance(error, ThreadNotFound) else 422, type(error).__name__, str(error))
    return error.response()
