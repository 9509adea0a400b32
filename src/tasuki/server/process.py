"""Running the app as a process of its own."""

from __future__ import annotations

import asyncio
import gc
import math
import signal
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from tasuki.errors import UsageError
from tasuki.server.backend import Backend


class Server(uvicorn.Server):
    """Uvicorn waits for connections and only then stops the app. Here both share one deadline."""

    def __init__(self, app: FastAPI) -> None:
        self._backend: Backend = app.state.backend
        grace = math.ceil(self._backend.grace_seconds)
        super().__init__(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=grace))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(self._backend.drain(), super().shutdown(sockets))
        await self._backend.team.aclose()


def serve(
    app: FastAPI, host: str = "127.0.0.1", port: int = 8000, on_ready: Callable[[str], object] | None = None
) -> None:
    """Serve an app from `create_app` until SIGTERM or Ctrl+C, then drain it and close its team.

    `on_ready` is given the URL, once connections are taken.
    """
    server = Server(app)
    is_v6 = ":" in host
    family = socket.AF_INET6 if is_v6 else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=server.config.backlog)
    except OSError as error:
        raise UsageError(f"Cannot listen there: {error.strerror}. Choose another host or port.") from None
    # Connections inherit this, without which a small write can wait 40 ms for the one before it.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    gc.freeze()  # or each full collection walks all that the imports made, while every stream waits
    # Uvicorn raises the signal again once it has drained, and a supervisor would take that for a crash.
    signal.signal(signal.SIGTERM, server.handle_exit)
    with listener:
        if on_ready:
            name = f"[{host}]" if is_v6 else host
            on_ready(f"http://{name}:{listener.getsockname()[1]}")
        server.run([listener])
