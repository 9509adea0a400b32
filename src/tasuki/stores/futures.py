"""Hands results from a store's Python threads to event loops."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


def new_future() -> Future[Any]:
    """Return a future that cannot be cancelled, so that queued work runs even if its caller gives up."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


async def wait_for(future: Future[T]) -> T:
    return future.result() if future.done() else await asyncio.wrap_future(future)


def after_fork(callback: Callable[[], object]) -> None:
    """Call `callback` in every forked child, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=callback)
