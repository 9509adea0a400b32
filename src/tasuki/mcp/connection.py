"""One connection to a server, and the one task that owns it.

The SDK's client must be entered and left by the same task. That task does nothing else, so callers may
come and go. All of this runs on the connections' own event loop.
"""

from __future__ import annotations

import asyncio
import contextvars
import itertools
import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any, TypeVar

import anyio
import mcp_types as types
from mcp import Client, MCPError
from mcp.client.oauth import authorize_in_browser
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from tasuki.errors import ToolError
from tasuki.mcp.address import Address
from tasuki.mcp.errors import CallForgotten, MCPUnavailable, StaleConnection
from tasuki.mcp.failures import Failures
from tasuki.mcp.held_calls import STATE_PREFIX, HeldCalls, Outcome, ToolRequest
from tasuki.mcp.listing import Listing, ToolCleaner, all_pages
from tasuki.mcp.options import ConnectionOptions
from tasuki.mcp.results import failure_text
from tasuki.mcp.transports import Attempt, Transport, Transports, current_attempt, watched

T = TypeVar("T")

_SECONDS_TO_SUBSCRIBE = 2
_LONGEST_WAIT_TO_RESUBSCRIBE = 30
_SSE_STATUSES = (400, 404, 405)  # what a server with the older transport says to a POST


class Connection:
    """It starts to connect at once. Once it `is_spent`, a new one takes its place."""

    def __init__(self, address: Address, options: ConnectionOptions) -> None:
        self.is_spent = False
        self.tools_changed = False
        self._address = address
        self._options = options
        self._transports = Transports(address, options.connect_timeout, self._sign_in)
        self._failures = Failures(
            name=options.name,
            address=address,
            connect_timeout=options.connect_timeout,
            redacted=self._transports.redacted,
        )
        self._cleaner = ToolCleaner(options.name)
        self._held_calls = HeldCalls(self._send)
        self._client: Client | None = None
        self._failure = self._failures.unavailable("it was closed")
        self._settled = asyncio.Event()
        self._ended = asyncio.Event()
        self._connecting = anyio.CancelScope(deadline=anyio.current_time() + options.connect_timeout)
        self._deadlines = {self._connecting}
        self._requests = 0
        self._idle_timer: asyncio.TimerHandle | None = None
        # All runs share it, so it must not keep the context variables of the one that came first.
        self.owner = asyncio.create_task(
            self._own(), name=f"tasuki-mcp {options.name}", context=contextvars.Context()
        )

    def end(self) -> None:
        """Close it now. Calls under way are left in doubt."""
        self.is_spent = True
        self._ended.set()
        if self._client is None:
            self._connecting.cancel()

    def retire(self) -> None:
        """Close it once the calls under way have finished."""
        self.is_spent = True
        if not self._requests:
            self.end()

    async def listing(self) -> Listing:
        return await self.read(self._list, explained=MCPUnavailable)

    async def read(
        self, request: Callable[[Client], Awaitable[T]], explained: type[ToolError] = ToolError
    ) -> T:
        """Make a request that has no effects. If the server answers with an error, raise `explained`."""
        with self._request() as attempt:
            client = await self._connected()
            try:
                with self._deadline():
                    return await request(client)
            except ToolError:
                raise
            except Exception as error:
                failure = self._failures.of_call(error, attempt.status)
                if type(failure) is not explained:
                    failure = self._failures.of_request(error, attempt.status)
                raise failure from None

    async def call(self, request: ToolRequest) -> Outcome:
        with self._request():
            client = await self._connected()
            if _is_modern(client) and not (request.state or "").startswith(STATE_PREFIX):
                return await self._send(request)
            return await self._held_calls.call(request)

    async def _send(self, request: ToolRequest) -> Outcome:
        async def on_progress(progress: float, total: float | None, message: str | None) -> None:
            if request.on_progress:
                request.on_progress({"progress": progress, "total": total, "message": message})

        with self._request() as attempt:
            client = await self._connected()
            try:
                outcome = await client.session.call_tool(
                    request.tool,
                    request.arguments,
                    progress_callback=on_progress,
                    input_responses=dict(request.responses) if request.responses else None,
                    request_state=request.state,
                    allow_input_required=True,
                )
            except MCPError as error:
                return self._outcome_of(error, request, attempt.status)
            except Exception as error:
                raise self._failures.of_call(error, attempt.status) from None
        if isinstance(outcome, types.CallToolResult) and outcome.is_error:
            raise ToolError(self._transports.redacted(failure_text(outcome)))
        return outcome

    def _outcome_of(self, error: MCPError, request: ToolRequest, status: int) -> Outcome:
        """Return the question that an error asks, or raise what it means."""
        if error.code == types.URL_ELICITATION_REQUIRED and self._options.elicitation:
            with suppress(ValueError):
                pages = types.ElicitationRequiredErrorData.model_validate(error.error.data).elicitations
                asked: Any = {str(n): types.ElicitRequest(params=page) for n, page in enumerate(pages)}
                return types.InputRequiredResult(input_requests=asked)
        if error.code == types.INVALID_PARAMS and request.state is not None:
            raise CallForgotten(self._transports.redacted(error.message)) from None
        if error.code == types.HEADER_MISMATCH:  # the tool's schema has changed since it was listed
            raise self._failures.unavailable(
                self._transports.redacted(error.message), StaleConnection
            ) from None
        raise self._failures.of_call(error, status) from None

    async def _list(self, client: Client) -> Listing:
        self.tools_changed = False
        capabilities = client.server_capabilities
        listing = Listing(instructions=client.instructions or "", has_resources=bool(capabilities.resources))
        listing.tools = await all_pages(client, "tools")
        listing.names = set(self._cleaner.names)
        return listing

    async def _connected(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise type(self._failure)(str(self._failure))
        return self._client

    @contextmanager
    def _request(self) -> Iterator[Attempt]:
        """Keep the connection open while a request is under way."""
        attempt = Attempt()
        current_attempt.set(attempt)
        self._requests += 1
        if self._idle_timer:
            self._idle_timer.cancel()
        try:
            yield attempt
        except StaleConnection:
            self.is_spent = True
            raise
        finally:
            self._requests -= 1
            if self.is_spent:
                self.retire()
            elif self._options.idle_seconds and not self._requests:
                self._idle_timer = asyncio.get_running_loop().call_later(
                    self._options.idle_seconds, self.retire
                )

    @contextmanager
    def _deadline(self) -> Iterator[None]:
        with anyio.fail_after(self._options.connect_timeout) as scope:
            self._deadlines.add(scope)
            try:
                yield
            finally:
                self._deadlines.discard(scope)

    async def _sign_in(self, auth: Any, challenge: Any) -> None:
        """Send a person to their browser. The time that they take is not the server's."""
        self._set_deadlines(math.inf)
        try:
            await authorize_in_browser(auth, challenge)
        finally:
            self._set_deadlines(anyio.current_time() + self._options.connect_timeout)

    def _set_deadlines(self, deadline: float) -> None:
        for scope in self._deadlines:
            scope.deadline = deadline

    async def _own(self) -> None:
        attempt = Attempt()
        current_attempt.set(attempt)
        try:
            with self._connecting:
                await self._serve_any(attempt)
            if not self._ended.is_set():
                self._failure = self._failures.of_connecting(TimeoutError(), 0)
        except Exception as error:
            self._failure = self._failures.of_connecting(error, attempt.status)
        finally:
            self._client = None
            self.end()
            self._settled.set()

    async def _serve_any(self, attempt: Attempt) -> None:
        """Connect by the first transport that the server takes, and stay connected until the end."""
        if self._address.command:
            await self._serve(watched(self._transports.stdio(), self._hung_up))
            return
        try:
            await self._serve(self._transports.streamable_http())
        except Exception:
            if self._settled.is_set() or attempt.status not in _SSE_STATUSES:
                raise
            await self._serve(watched(self._transports.sse(), self._hung_up), mode="legacy")

    async def _serve(self, transport: Transport, mode: str = "auto") -> None:
        client = Client(
            transport,
            mode=mode,
            client_info=types.Implementation(name="tasuki", version=version("tasuki")),
            message_handler=self._on_message,
            elicitation_callback=self._held_calls.on_question if self._options.elicitation else None,
            middleware=[self._cleaner],
            cache=None,
            validate_tool_results=False,  # a result that breaks its own schema still reports an effect
        )
        async with client, anyio.create_task_group() as tasks:
            self._deadlines.discard(self._connecting)
            self._connecting.deadline = math.inf
            if _announces_changes(client):
                subscribed = asyncio.Event()
                tasks.start_soon(self._follow_changes, client, subscribed)
                with anyio.move_on_after(_SECONDS_TO_SUBSCRIBE):  # so that no change is missed
                    await subscribed.wait()
            self._client = client
            self._settled.set()
            await self._ended.wait()
            tasks.cancel_scope.cancel()

    async def _follow_changes(self, client: Client, subscribed: asyncio.Event) -> None:
        """On the current protocol, a server announces changes only to a client that subscribes."""
        for attempt in itertools.count():
            with suppress(Exception):  # the list is read again when it is a minute old in any case
                async with client.listen(tools_list_changed=True) as changes:
                    self.tools_changed = True  # changes from before now were not announced
                    subscribed.set()
                    async for _ in changes:
                        self.tools_changed = True
            subscribed.set()
            await asyncio.sleep(min(1 + attempt, _LONGEST_WAIT_TO_RESUBSCRIBE))

    def _hung_up(self) -> None:
        if self._client:
            self.end()

    async def _on_message(self, message: Any) -> None:
        self.tools_changed |= isinstance(message, types.ToolListChangedNotification)


def _is_modern(client: Client) -> bool:
    return client.protocol_version in MODERN_PROTOCOL_VERSIONS


def _announces_changes(client: Client) -> bool:
    tools = client.server_capabilities.tools
    return _is_modern(client) and bool(tools and tools.list_changed)
