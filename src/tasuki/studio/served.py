"""The inbox as a part of a server, for its operators."""

from __future__ import annotations

from fastapi import Depends, FastAPI, Request, Response
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tasuki.server import caller_of
from tasuki.server.errors import forbidden
from tasuki.studio import chat_api, inbox_api
from tasuki.studio.desk import ServedDesk
from tasuki.studio.inbox import Inbox
from tasuki.studio.page import FOLDER, create_page
from tasuki.studio.web import json_response

PATH = "/inbox"


def add_inbox(app: FastAPI) -> None:
    """Add the operators' page, at `/inbox/`, to an app from `create_app`. It has that app's sign-in."""
    app.state.desk = ServedDesk(app.state.backend.turns)
    app.state.inbox = Inbox()
    options = {"dependencies": [Depends(_operators_only)], "include_in_schema": False}
    app.get(f"{PATH}/api/operator", **options)(_operator)  # type: ignore[arg-type]
    for router in (chat_api.router, inbox_api.router):
        app.include_router(router, prefix=f"{PATH}/api", **options)  # type: ignore[arg-type]
    app.add_middleware(_OpenPage)


async def _operators_only(request: Request) -> None:
    if not caller_of(request).operator:
        raise forbidden("use the inbox")


async def _operator(request: Request) -> Response:
    return json_response({"name": caller_of(request).id or ""})


class _OpenPage:
    """Serves the page's own files ahead of the server's guard, since the page is where one signs in."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._page = create_page()
        self._paths = {f"{PATH}/", *(f"{PATH}/{file.name}" for file in FOLDER.iterdir())}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        root = scope.get("root_path", "")
        path = scope["path"].removeprefix(root) if scope.get("method") in ("GET", "HEAD") else ""
        if path == PATH:
            await RedirectResponse(f".{PATH}/")(scope, receive, send)
        elif path in self._paths:
            await self._page({**scope, "path": path, "root_path": PATH}, receive, send)
        else:
            await self._app(scope, receive, send)
