"""Connection pools: one for each event loop and server, shared by all models, and closed with the loop."""

from __future__ import annotations

import asyncio
import atexit
import os
from collections.abc import AsyncGenerator
from contextlib import suppress

import aiohttp

# glibc maps and unmaps each large block, until it has seen a larger one freed (M_MMAP_THRESHOLD in mallopt).
# asyncio's 256 kB buffer for each read is one, as is a long request, and that costs a tenth of a call's CPU.
bytes(4 * 2**20)


class _Connector(aiohttp.TCPConnector):
    def __del__(self, _warnings: object = None) -> None:
        """Stay quiet: only a pool whose loop is gone, or a parent process's, is left unclosed."""


class Pool:
    def __init__(self, loop: asyncio.AbstractEventLoop, origin: str) -> None:
        self.loop = loop
        self.origin = origin
        self.session = aiohttp.ClientSession(
            connector=_Connector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
        )
        self.calls = 0
        self.retired = False
        # A loop has no hook for its end, but `asyncio.run` closes every async generator that is still open.
        self.lifetime = self._lifetime()

    async def _lifetime(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            self._unlist()
            await self.session.close()

    def give_back(self) -> bool:
        """End a call. Return True if the pool should now be closed."""
        self.calls -= 1
        return self.retired and not self.calls

    async def retire(self) -> None:
        """Close now, or when the calls in flight have ended."""
        self.retired = True
        self._unlist()
        if not self.calls:
            await self.close()

    async def close(self) -> None:
        await self.lifetime.aclose()

    def abandon(self) -> None:
        """Forget a pool that can no longer be closed."""
        self._unlist()
        self.session.detach()
        with suppress(StopIteration):  # with nothing left to close, this ends at once
            self.lifetime.aclose().send(None)

    def _unlist(self) -> None:
        if _pools.get((self.loop, self.origin)) is self:
            _pools.pop((self.loop, self.origin), None)


_pools: dict[tuple[asyncio.AbstractEventLoop, str], Pool] = {}
_inherited: list[object] = []


async def borrow(origin: str) -> Pool:
    """Return the running loop's pool for a server. Give it back when the call ends."""
    loop = asyncio.get_running_loop()
    pool = _pools.get((loop, origin))
    if pool is None:
        for other in list(_pools.values()):
            if other.loop.is_closed() and _pools.pop((other.loop, other.origin), None) is not None:
                other.abandon()
        pool = _pools[loop, origin] = Pool(loop, origin)
        await anext(pool.lifetime)
    pool.calls += 1
    return pool


async def retire(origin: str) -> None:
    """Close the connections to a server, on every loop."""
    for pool in list(_pools.values()):
        if pool.origin != origin:
            continue
        if pool.loop is asyncio.get_running_loop():
            await pool.retire()
        elif pool.loop.is_running():
            asyncio.run_coroutine_threadsafe(pool.retire(), pool.loop)


@atexit.register
def _close_all() -> None:
    for pool in list(_pools.values()):
        if pool.loop.is_closed():
            pool.abandon()
        elif pool.loop.is_running():
            with suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(pool.close(), pool.loop).result(1)
        else:
            pool.loop.run_until_complete(pool.close())


def _disown_all() -> None:
    """After a fork the sockets are still the parent's: neither use nor close them."""
    for pool in list(_pools.values()):
        _inherited.append(pool.session.connector)
        pool.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
