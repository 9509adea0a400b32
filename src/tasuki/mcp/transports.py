"""The streams that carry a connection: a child process, streamable HTTP, or the older HTTP with SSE."""

from __future__ import annotations

import asyncio
import os
import ssl
import sys
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.oauth import AuthorizationHandler, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tasuki.errors import TasukiError
from tasuki.mcp.address import Address, checked_headers, checked_url
from tasuki.mcp.oauth import OAuth
from tasuki.mcp.settings import read_for_connection, text_for_connection

Transport = AbstractAsyncContextManager[Any]

_MAX_EVENT_SIZE = 32 * 2**20  # room for an image
_SHORTEST_SECRET = 8


@dataclass(slots=True)
class Attempt:
    """The HTTP status that one request got, which the SDK's errors leave out. It is 0 if there was none."""

    status: int = 0


current_attempt: ContextVar[Attempt] = ContextVar("tasuki_mcp_attempt")
"""The SDK sends each message in its sender's context, which is how a response finds its `Attempt`."""


class RequestRefused(OAuthError):
    """An HTTP error. With this base class the SDK fails the one request, and keeps the connection."""


class Transports:
    """Opens the streams to one address, and remembers the credentials that were sent over them."""

    def __init__(self, address: Address, connect_timeout: float, sign_in: AuthorizationHandler) -> None:
        self._address = address
        self._connect_timeout = connect_timeout
        self._sign_in = sign_in
        self._credentials: deque[str] = deque(maxlen=64)

    def redacted(self, text: str) -> str:
        """Return a server's text without the credentials that it may have echoed."""
        for credential in self._credentials:
            text = text.replace(credential, "[hidden]")
        return text

    @asynccontextmanager
    async def stdio(self) -> AsyncIterator[Any]:
        address = self._address
        # The SDK passes on only a few harmless variables, such as PATH and HOME, beside these.
        program = StdioServerParameters(
            command=str(address.command),
            args=[await text_for_connection(argument, "args") for argument in address.args],
            env={name: await text_for_connection(value, name) for name, value in address.env.items()},
            cwd=os.fspath(address.cwd) if address.cwd else None,
        )
        # A notebook's sys.stderr is no real file, which a child process needs.
        async with stdio_client(program, sys.__stderr__ or sys.stderr) as streams:
            yield streams

    @asynccontextmanager
    async def streamable_http(self) -> AsyncIterator[Any]:
        url, client = await self._http_client(is_sse=False)
        transport = streamable_http_client(
            url,
            http_client=client,
            max_sse_event_size=_MAX_EVENT_SIZE,
            keep_open_on_network_error=True,  # one broken request must not end the others
        )
        async with client, transport as streams:
            yield streams

    @asynccontextmanager
    async def sse(self) -> AsyncIterator[Any]:
        url, client = await self._http_client(is_sse=True)

        def given_client(*_: Any, **__: Any) -> httpx2.AsyncClient:
            return client

        async with sse_client(
            url, httpx_client_factory=given_client, max_sse_event_size=_MAX_EVENT_SIZE
        ) as streams:
            yield streams

    async def headers(self) -> dict[str, str]:
        """Read the address's headers afresh."""
        given = self._address.headers
        if callable(given):
            values = await read_for_connection(given, "headers")
        else:
            values = {name: await text_for_connection(value, name) for name, value in given.items()}
        headers = checked_headers(values)
        for value in headers.values():
            self.remember(value)
        return headers

    def remember(self, header: str) -> None:
        for word in header.split():
            if len(word) >= _SHORTEST_SECRET and word not in self._credentials:
                self._credentials.append(word)

    async def _http_client(self, *, is_sse: bool) -> tuple[str, httpx2.AsyncClient]:
        url = checked_url(await text_for_connection(self._address.url or "", "url"))
        auth = self._address.auth
        client = _HttpClient(
            self,
            is_sse=is_sse,
            verify=_tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")),
            headers=await self.headers(),
            auth=await auth.http_auth(url, self._sign_in) if isinstance(auth, OAuth) else auth,
            timeout=httpx2.Timeout(None, connect=self._connect_timeout),  # each tool has its own timeout
        )
        return url, client


@lru_cache(maxsize=1)
def _tls_context(*certificate_settings: str | None) -> ssl.SSLContext:
    """Loading the certificates costs more than all the rest of a connection, so it is done once."""
    return httpx2.create_ssl_context()


class _HttpClient(httpx2.AsyncClient):
    """After a 401 it reads the headers again, and sends the request once more if they have changed."""

    def __init__(self, transports: Transports, *, is_sse: bool, **options: Any) -> None:
        super().__init__(**options)
        self._transports = transports
        self._is_sse = is_sse

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        if response.status_code == 401 and await self._renew_headers(request):
            await response.aclose()
            response = await super().send(request, **options)
        self._transports.remember(response.request.headers.get("authorization", ""))
        attempt = current_attempt.get(None)
        if attempt and request.method == "POST":
            attempt.status = response.status_code
        if self._is_sse and response.is_error:  # the SDK would stop sending, and leave every caller waiting
            await response.aclose()
            raise RequestRefused(f"it answered with HTTP {response.status_code}")
        return response

    async def _renew_headers(self, request: httpx2.Request) -> bool:
        try:
            fresh = await self._transports.headers()
        except TasukiError:  # the 401 stands, and the next connection reports this
            return False
        if all(request.headers.get(name) == value for name, value in fresh.items()):
            return False
        self.headers.update(fresh)
        request.headers.update(fresh)
        return True


@asynccontextmanager
async def watched(transport: Transport, on_end: Callable[[], None]) -> AsyncIterator[Any]:
    """Call `on_end` when the server hangs up, so that the next call reconnects and is not left in doubt."""
    sender, receiver = anyio.create_memory_object_stream[Any]()

    async def relay(reader: Any) -> None:
        with sender, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for message in reader:
                await sender.send(message)
        on_end()

    with sender, receiver:
        async with transport as (reader, writer):
            task = asyncio.create_task(relay(reader))
            try:
                yield receiver, writer
            finally:
                task.cancel()
