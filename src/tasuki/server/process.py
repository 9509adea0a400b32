"""Running the app as a process of its own."""

from __future__ import annotations

import asyncio
import math
import socket

import uvicorn
from fastapi import FastAPI

from tasuki.server.service import LAST_WORDS, Service


class Server(uvicorn.Server):
    """Uvicorn waits for connections and only then stops the app. Here both share one deadline."""

    def __init__(self, app: FastAPI, host: str, port: int) -> None:
        self._service: Service = app.state.service
        grace = math.ceil(self._service.drain_seconds + LAST_WORDS)
        config = uvicorn.Config(app, host, port, log_level="warning", timeout_graceful_shutdown=grace)
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(self._service.drain(), super().shutdown(sockets))
        await self._service.team.aclose()


def serve(app: FastAPI, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Serve an app from `create_app` until SIGTERM or Ctrl+C, then drain it and close its team."""
    Server(app, host, port).run()
