"""One connection to a server, and the one task that owns it.

The SDK's client must be entered and left by the same task. That task does nothing else, so callers may
come and go. All of this runs on the connections' own event loop.
"""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError
from pydantic import ValidationError

from tasuki._utils.schema import describe
from tasuki.errors import OutcomeUnknown, TasukiError, ToolError
from tasuki.mcp.address import Address, MCPUnavailable, redacted, resolved

MAX_PAGES = 100

# The SDK's words for a request that was not posted, and for an HTTP error that the server did not explain.
_NOT_POSTED, _BARE_STATUS = "HTTP request failed", "Server returned an error response"
_MAX_EVENT_SIZE = 32 * 2**20  # room for an image


class SessionLost(MCPUnavailable):
    """The server has forgotten this connection, and so refused the call."""


class Connection:
    """It starts to connect at once. Once `ended` is set it is spent, and a new one takes its place."""

    def __init__(self, name: str, address: Address, timeout: float) -> None:
        self._name, self._address, self._timeout = name, address, timeout
        self._client: Client | None = None
        self._settled = asyncio.Event()
        self._failure = "it was closed"
        self._headers: dict[str, str] = {}
        self._status = 200
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + timeout)
        self.ended = asyncio.Event()
        self.tools_changed = False
        self.owner = asyncio.create_task(self._own(), name=f"tasuki-mcp {name}")

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise self._unavailable(self._failure)
        return self._client

    def end(self) -> None:
        self.ended.set()
        if self._client is None:
            self._scope.cancel()

    async def list_tools(self) -> list[types.Tool]:
        client, tools, cursor = await self.client(), [], None
        self.tools_changed = False
        try:
            async with asyncio.timeout(self._timeout):
                for _ in range(MAX_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        return tools
        except Exception as error:
            if isinstance(error, SessionNotFoundError):
                self.end()
            raise self._unavailable(self._reason(error)) from None
        raise self._unavailable(f"its list of tools runs past {MAX_PAGES} pages")

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        client = await self.client()
        try:
            return await client.call_tool(tool, arguments)
        except Exception as error:
            raise self._failed_call(error) from None

    def redacted(self, text: str) -> str:
        return redacted(text, self._headers)

    def _failed_call(self, error: Exception) -> ToolError:
        """Only a call that is known not to have reached its tool may be reported as not run."""
        if isinstance(error, SessionNotFoundError):
            self.end()
            return SessionLost(str(self._unavailable("it keeps losing its session")))
        if isinstance(error, MCPError):
            is_refused = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            if is_refused and error.message.startswith(_NOT_POSTED):  # and not a broken stream's retry
                return self._unavailable(self._reason(error))
            is_lost = isinstance(error, ConnectionClosedError | RequestTimeoutError)
            is_garbled = error.code in (types.PARSE_ERROR, types.CONNECTION_CLOSED)
            if not (is_lost or is_garbled or error.message == _BARE_STATUS):
                return ToolError(self.redacted(error.message))
        return OutcomeUnknown(f"The MCP server {self._name!r} gave no usable answer: {self._reason(error)}.")

    async def _own(self) -> None:
        transport = self._stdio() if self._address.command else self._http()
        try:
            with self._scope:
                # A result that breaks its own schema still reports an effect, so it is passed on.
                client = Client(
                    transport, message_handler=self._hear, cache=None, validate_tool_results=False
                )
                async with client:
                    self._scope.deadline = float("inf")
                    self._client = client
                    self._settled.set()
                    await self.ended.wait()
            if not self.ended.is_set():
                self._failure = self._reason(TimeoutError())
        except Exception as error:
            self._failure = self._reason(error)
        finally:
            self._client = None
            self.ended.set()
            self._settled.set()

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        address = self._address
        # The SDK passes on only a few harmless variables, such as PATH and HOME, beside these.
        program = StdioServerParameters(
            command=str(address.command),
            args=[resolved(argument) for argument in address.args],
            env={name: resolved(value) for name, value in address.env.items()},
            cwd=os.fspath(address.cwd) if address.cwd else None,
        )
        sender, receiver = anyio.create_memory_object_stream[Any]()
        # A notebook's sys.stderr is no real file, which a child process needs.
        async with stdio_client(program, sys.__stderr__ or sys.stderr) as (reader, writer), sender, receiver:
            relay = asyncio.create_task(self._relay(reader, sender))
            try:
                yield receiver, writer
            finally:
                relay.cancel()

    async def _relay(self, reader: Any, sender: Any) -> None:
        """Notice a death between calls, so that the next call goes to a new process and is not in doubt."""
        with sender, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
            async for message in reader:
                await sender.send(message)
        if self._client:
            self.ended.set()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        self._headers = self._address.request_headers()
        async with (
            httpx2.AsyncClient(
                headers=self._headers,
                timeout=httpx2.Timeout(None, connect=self._timeout),  # each tool has its own timeout
                event_hooks={"response": [self._note_status]},
            ) as http,
            streamable_http_client(
                self._address.endpoint(),
                http_client=http,
                max_sse_event_size=_MAX_EVENT_SIZE,
                keep_open_on_network_error=True,  # one broken request must not end the others
            ) as streams,
        ):
            yield streams

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code

    async def _hear(self, message: Any) -> None:
        self.tools_changed |= isinstance(message, types.ToolListChangedNotification)

    def _unavailable(self, reason: str) -> MCPUnavailable:
        return MCPUnavailable(f"The MCP server {self._name!r} is unavailable, so nothing was run: {reason}.")

    def _reason(self, error: BaseException) -> str:
        """Why it failed, without the text of other libraries' errors, which may quote a URL or a header."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TasukiError):
            return str(error).rstrip(".")
        if isinstance(error, TimeoutError):
            return f"it did not answer in {self._timeout:g} seconds"
        if isinstance(error, OSError) and self._address.command:
            mend = self._address.lacks_program and "it must be an installed program, with any script in args"
            return f"its command cannot start ({error.strerror}); {mend or 'check command, args and cwd'}"
        if isinstance(error, ConnectionClosedError):
            cause = f" ({type(error.__cause__).__name__})" if error.__cause__ else ""
            return "its process ended" if self._address.command else f"the connection failed{cause}"
        if isinstance(error, ValidationError):
            return f"its answer breaks the protocol ({self.redacted(str(describe(error)))})"
        if self._status >= 400:
            return f"it answered with HTTP {self._status}"
        return self.redacted(error.message) if isinstance(error, MCPError) else type(error).__name__
