"""A server's connections, reached from any thread or event loop.

Connections live on one loop of their own, which outlasts every `asyncio.run` and which no tool can block.
"""

from __future__ import annotations

import asyncio
import atexit
import math
import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tasuki._utils.blocking import BackgroundLoop
from tasuki.mcp.address import Address
from tasuki.mcp.errors import SignInRequired, StaleConnection
from tasuki.mcp.options import ConnectionOptions
from tasuki.tools import Tool

if TYPE_CHECKING:
    from tasuki.mcp.connection import Connection
    from tasuki.mcp.listing import Listing

T = TypeVar("T")

RELIST_SECONDS = 60
MAX_LINKS = 256
_SECONDS_TO_EXIT = 10

_home = BackgroundLoop()
_open: set[Connection] = set()


class Link:
    """One set of credentials: its connection, which is replaced once it is spent, and what it is offered.

    Attributes:
        listing: What the server last listed.
        tools: The tools made from that, or a stand-in if it has never been reached.
        warning: The last failure that was logged.
    """

    def __init__(
        self, address: Address, options: ConnectionOptions, opened: weakref.WeakSet[Connection]
    ) -> None:
        self.listing: Listing | None = None
        self.tools: Sequence[Tool] = ()
        self.warning = ""
        self._address = address
        self._options = options
        self._opened = opened
        self._connection: Connection | None = None
        self._listing_task: asyncio.Task[Listing] | None = None
        self._listed_on: Connection | None = None
        self._listed_at = -math.inf

    @property
    def is_stale(self) -> bool:
        """True if the tools should be listed again. A server that is down is not tried at every step."""
        connection = self._connection
        if connection is not self._listed_on or (connection and connection.tools_changed):
            return True
        is_listing = self._listing_task is not None and not self._listing_task.done()
        return is_listing or time.monotonic() - self._listed_at > RELIST_SECONDS

    async def list_tools(self) -> Listing:
        return await _at_home(self._shared_listing())

    async def use(self, request: Callable[[Connection], Awaitable[T]]) -> T:
        """Make a request on the current connection."""
        return await _at_home(self._use(request))

    def retire(self) -> None:
        if self._connection in _open and _home.loop:
            _home.loop.call_soon_threadsafe(self._connection.retire)

    async def _use(self, request: Callable[[Connection], Awaitable[T]]) -> T:
        try:
            return await request(self._current())
        except StaleConnection:  # it was refused before any tool saw it
            connection = self._current()
            await connection.listing()  # the SDK sends some arguments as headers, as the listing tells it
            return await request(connection)

    def _current(self) -> Connection:
        from tasuki.mcp.connection import Connection

        if self._connection not in _open or self._connection.is_spent:
            connection = Connection(self._address, self._options)
            connection.owner.add_done_callback(lambda _: _open.discard(connection))
            _open.add(connection)
            self._opened.add(connection)
            self._connection = connection
        return self._connection

    async def _shared_listing(self) -> Listing:
        if self._listing_task is None or self._listing_task.done():
            self._listing_task = asyncio.create_task(self._list())
            self._listing_task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._listing_task)  # one caller's cancellation must not reach the others

    async def _list(self) -> Listing:
        needs_sign_in = False
        try:
            return await self._current().listing()
        except StaleConnection:
            return await self._current().listing()
        except SignInRequired:
            needs_sign_in = True  # which may have happened by the next step
            raise
        finally:
            self._listed_on = self._connection
            self._listed_at = -math.inf if needs_sign_in else time.monotonic()


class Links:
    """A link for each address that one server has had lately. No two addresses share anything."""

    def __init__(self, options: ConnectionOptions) -> None:
        self._options = options
        self._links: OrderedDict[Hashable, Link] = OrderedDict()
        self._opened: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._lock = threading.Lock()
        weakref.finalize(self, _abandon, self._opened).atexit = False

    def get(self, address: Address) -> Link:
        key = address.key
        with self._lock:
            if key in self._links:
                self._links.move_to_end(key)
                return self._links[key]
            if len(self._links) >= MAX_LINKS:
                _, oldest = self._links.popitem(last=False)
                oldest.retire()
            self._links[key] = Link(address, self._options, self._opened)
            return self._links[key]

    async def aclose(self) -> None:
        with self._lock:
            self._links.clear()
        if self._opened:
            await _at_home(_close(self._opened))


def _abandon(connections: weakref.WeakSet[Connection]) -> None:
    """Close them without waiting, from anywhere."""
    if connections and _home.loop:
        _home.loop.call_soon_threadsafe(_end, connections)


async def _at_home(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _home.start()))


def _end(connections: Iterable[Connection]) -> list[Connection]:
    ending = [connection for connection in connections if connection in _open]
    for connection in ending:
        connection.end()
    return ending


async def _close(connections: Iterable[Connection]) -> None:
    ending = _end(connections)
    if ending:
        await asyncio.wait([connection.owner for connection in ending])


@atexit.register
def _close_all() -> None:
    if _open and _home.loop:
        asyncio.run_coroutine_threadsafe(_close(_open), _home.loop).result(_SECONDS_TO_EXIT)
    _home.stop()


def _forget_parent() -> None:
    _home.__init__()  # type: ignore[misc]
    _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
