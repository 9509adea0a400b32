"""Server-sent events, and the response that streams a run to the client who started it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

EVENT_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}
PING_SECONDS = 15.0
THREAD_HEADER = "X-Tasuki-Thread"

_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class RunStream(Response):
    """Streams chunks until they end, which they do with the run, so it need not watch for a shutdown.

    `EventSourceResponse` does, with tasks and cancel scopes that cost as much as a short run itself.
    """

    media_type = "text/event-stream"

    def __init__(self, chunks: AsyncGenerator[bytes, None], headers: Mapping[str, str] | None = None) -> None:
        self._chunks = chunks
        self.status_code = 200
        self.background = None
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


def sse(data: Any, event_id: str = "") -> bytes:
    """Encode one event. JSON has no line breaks, so it is always one `data` line."""
    head = b"id: %b\n" % event_id.encode() if event_id else b""
    return b"%bdata: %b\n\n" % (head, msgspec.json.encode(data))


def thread_header(thread: str) -> dict[str, str]:
    return {THREAD_HEADER: quote(thread, safe=":@")}


async def wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _ping(send: Send) -> None:
    """Send a comment now and then, because proxies close a connection that is silent during a slow tool."""
    with suppress(OSError):
        while True:
            await asyncio.sleep(PING_SECONDS)
            await send({"type": "http.response.body", "body": b": ping\n\n", "more_body": True})
