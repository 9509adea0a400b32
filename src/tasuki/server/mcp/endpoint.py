"""The route `/mcp`, and the SDK's sessions behind it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from tasuki.server.backend import Backend
from tasuki.server.guard import caller_of
from tasuki.server.mcp.handlers import create_server

_PATH = "/mcp"


def create_router(backend: Backend, max_body: int) -> APIRouter:
    endpoint = _Endpoint(backend, max_body)
    router = APIRouter(lifespan=endpoint.lifespan)
    # No GET: the server says nothing between calls, so a stream for that would only hold a connection.
    router.add_route(_PATH, endpoint, methods=["POST", "DELETE"], include_in_schema=False)  # type: ignore[arg-type]
    return router


class _Endpoint:
    """Starts the SDK's session manager on first use, because a mounted app has no start-up."""

    def __init__(self, backend: Backend, max_body: int) -> None:
        self._backend = backend
        self._max_body = max_body
        self._task: asyncio.Task[None] | None = None
        self._started: asyncio.Future[StreamableHTTPSessionManager]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._task is None or self._task.done():
            self._started = asyncio.get_running_loop().create_future()
            self._task = self._backend.spawn(self._run_manager())
        manager = await asyncio.shield(self._started)
        await manager.handle_request(_with_user(scope), receive, send)

    @asynccontextmanager
    async def lifespan(self, _app: object) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._task:
                self._task.cancel()
                await asyncio.wait([self._task])

    async def _run_manager(self) -> None:
        server = create_server(self._backend.team)
        manager = StreamableHTTPSessionManager(server, max_request_body_size=self._max_body)
        async with manager.run():
            self._started.set_result(manager)
            await asyncio.Event().wait()


def _with_user(scope: Scope) -> Scope:
    """Name the caller as the SDK expects, so that only they can use a session that they opened."""
    caller = caller_of(HTTPConnection(scope))
    return {**scope, "user": AuthenticatedUser(AccessToken(token="", client_id=caller.id or "", scopes=[]))}
