"""Hands results from a store's Python threads to event loops."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class _Batch(threading.local):
    """The waiters that `resolve_all` has yet to wake."""

    waiters: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] | None = None


_batch = _Batch()


def new_future() -> Future[Any]:
    """Return a future that cannot be cancelled, so that queued work runs even if its caller gives up."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


async def wait_for(future: Future[T]) -> T:
    if not future.done():
        waiter = asyncio.get_running_loop().create_future()
        future.add_done_callback(partial(_on_done, waiter))
        await waiter
    return future.result()


def resolve_all(futures: Iterable[Future[Any]], results: Iterable[Any]) -> None:
    """Set each future's result, and then wake each event loop once. A wake-up costs a switch of threads."""
    waiters = _batch.waiters = {}
    try:
        for future, result in zip(futures, results, strict=True):
            future.set_result(result)
    finally:
        _batch.waiters = None
        for loop, waiting in waiters.items():
            _wake_soon(loop, waiting)


def _on_done(waiter: asyncio.Future[None], _: object) -> None:
    if _batch.waiters is None:
        _wake_soon(waiter.get_loop(), [waiter])
    else:
        _batch.waiters.setdefault(waiter.get_loop(), []).append(waiter)


def _wake_soon(loop: asyncio.AbstractEventLoop, waiters: list[asyncio.Future[None]]) -> None:
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(_wake, waiters)


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)


def after_fork(callback: Callable[[], object]) -> None:
    """Call `callback` in every forked child, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)
