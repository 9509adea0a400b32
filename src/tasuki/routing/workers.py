"""Threads that keep embedding and learning off the event loop. This module imports nothing heavy."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from tasuki.errors import MissingExtra, TeamError

if TYPE_CHECKING:
    from tasuki.routing.embedding import Embedder

T = TypeVar("T")

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
_MAX_THREADS = 4


async def compute(function: Callable[[], T]) -> T:
    """Run a few milliseconds of work for a turn, on threads that leave a core free for learning."""
    return await asyncio.get_running_loop().run_in_executor(_pool(os.getpid()), function)


@cache
def _pool(pid: int) -> ThreadPoolExecutor:
    """Return this process's pool. A forked child does not inherit its parent's threads."""
    cores = len(os.sched_getaffinity(pid)) if sys.platform == "linux" else os.cpu_count() or 1
    return ThreadPoolExecutor(min(max(cores - 1, 1), _MAX_THREADS), "tasuki-routing")


def load_model(model: str, feature: str) -> Embedder:
    """Return the embedding model, after any download. `feature` is named if the extra is missing."""
    try:
        from tasuki.routing.embedding import load_embedder

        return load_embedder(model)
    except ModuleNotFoundError as error:
        if error.name == "onnxruntime" and sys.version_info >= (3, 15):
            raise TeamError(
                f"{feature} needs onnxruntime, which the 'router' extra leaves out on Python 3.15 because "
                "it has no build there. Use Python 3.14 or older, or try: pip install onnxruntime"
            ) from error
        raise MissingExtra(feature, "router") from error
