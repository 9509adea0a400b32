"""A server's current connection, reached from any thread or event loop.

Connections live on one loop of their own, which outlasts every `asyncio.run` and which no tool can block.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import time
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from tasuki._utils.blocking import BackgroundLoop
from tasuki.mcp.address import Address
from tasuki.mcp.results import result_value

if TYPE_CHECKING:
    import mcp_types as types

    from tasuki.mcp.connection import Connection

T = TypeVar("T")

RELIST_SECONDS = 60
_SECONDS_TO_EXIT = 10

_home = BackgroundLoop()
_open: set[Connection] = set()


class Link:
    """Opens a connection when one is needed, and another when that has ended."""

    def __init__(self, name: str, address: Address, timeout: float) -> None:
        self._name, self._address, self._timeout = name, address, timeout
        self._connection: Connection | None = None
        self._listing: asyncio.Task[list[types.Tool]] | None = None
        self._listed_on: Connection | None = None
        self._listed_at = -float("inf")

    @property
    def is_stale(self) -> bool:
        """Whether the tools should be listed again. A server that is down is not tried at every step."""
        connection = self._connection
        has_changed = connection is not self._listed_on or bool(connection and connection.tools_changed)
        is_listing = self._listing is not None and not self._listing.done()
        return has_changed or is_listing or time.monotonic() - self._listed_at > RELIST_SECONDS

    async def list_tools(self) -> list[types.Tool]:
        return await _at_home(self._shared_listing())

    async def call(self, tool: str, arguments: dict[str, Any]) -> Any:
        return await _at_home(self._call(tool, arguments))

    async def aclose(self) -> None:
        if self._connection in _open:
            await _at_home(_close([self._connection]))
        self._listed_at = -float("inf")

    def abandon(self) -> None:
        """Close without waiting, from anywhere."""
        if self._connection in _open and _home.loop:
            _home.loop.call_soon_threadsafe(self._connection.end)

    def _current(self) -> Connection:
        from tasuki.mcp.connection import Connection

        if self._connection not in _open or self._connection.ended.is_set():
            connection = self._connection = Connection(self._name, self._address, self._timeout)
            _open.add(connection)
            connection.owner.add_done_callback(lambda _: _open.discard(connection))
        return self._connection

    async def _shared_listing(self) -> list[types.Tool]:
        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(self._list())
            self._listing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._listing)  # one caller's cancellation must not reach the others

    async def _list(self) -> list[types.Tool]:
        self._listed_on = self._current()
        try:
            return await self._listed_on.list_tools()
        finally:
            self._listed_at = time.monotonic()

    async def _call(self, tool: str, arguments: dict[str, Any]) -> Any:
        from tasuki.mcp.connection import SessionLost

        connection = self._current()
        try:
            result = await connection.call(tool, arguments)
        except SessionLost:  # the server restarted, and refused the call before any tool saw it
            connection = self._current()
            result = await connection.call(tool, arguments)
        return result_value(result, connection.redacted)


async def _at_home(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, _home.start()))


async def _close(connections: list[Connection]) -> None:
    for connection in connections:
        connection.end()
    if connections:
        await asyncio.wait([connection.owner for connection in connections])


@atexit.register
def _close_all() -> None:
    if _open and _home.loop:
        asyncio.run_coroutine_threadsafe(_close(list(_open)), _home.loop).result(_SECONDS_TO_EXIT)
    _home.stop()


def _forget_parent() -> None:
    _home.__init__()  # type: ignore[misc]
    _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
