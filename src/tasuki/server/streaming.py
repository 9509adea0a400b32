"""The response that streams a run to the client who started it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

EVENT_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}
PING_SECONDS = 15.0

_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class RunStream(Response):
    """It ends when the run does, so it need not watch for a lost client or a shutdown.

    `EventSourceResponse` does, with tasks and cancel scopes that cost as much as a short run itself.
    """

    media_type = "text/event-stream"

    def __init__(self, chunks: AsyncGenerator[bytes, None], headers: Mapping[str, str] | None = None) -> None:
        self._chunks, self.status_code, self.background = chunks, 200, None
        self.init_headers({**_UNBUFFERED, **(headers or {})})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pinging = asyncio.create_task(_ping(send))
        try:
            with suppress(OSError):  # how some ASGI servers say that the client has gone
                async with aclosing(self._chunks):
                    await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                    async for chunk in self._chunks:
                        await send({"type": "http.response.body", "body": chunk, "more_body": True})
                pinging.cancel()
                await send({"type": "http.response.body"})
        finally:
            pinging.cancel()


async def _ping(send: Send) -> None:
    """Proxies close a connection that stays silent, as it does while a slow tool runs."""
    with suppress(OSError):
        while True:
            await asyncio.sleep(PING_SECONDS)
            await send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
