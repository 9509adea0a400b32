"""Calling users' functions, which may be sync or async."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from tasuki.errors import CallbackError, TasukiError


@cache
def _workers() -> ThreadPoolExecutor:
    # asyncio's own pool has a handful of threads, so a few slow tools would hold up every other run.
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="tasuki-tool")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)


async def run_in_thread_if_sync(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that may block: an async one here, and a sync one in a worker thread."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    work = partial(contextvars.copy_context().run, _unstoppable, function, args, kwargs)
    value = await asyncio.get_running_loop().run_in_executor(_workers(), work)
    return await value if inspect.isawaitable(value) else value


def _unstoppable(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return function(*args, **kwargs)
    except StopIteration as error:  # a future cannot carry it, and would never finish
        raise RuntimeError("StopIteration") from error


async def call_user_function(role: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call a quick function whose failure stops the run. `role` names it in the error."""
    try:
        value = function(*args)
        return await value if inspect.isawaitable(value) else value
    except TasukiError:
        raise
    except Exception as error:
        raise CallbackError(f"{role} raised {type(error).__name__}") from error


def required_arguments(function: Callable[..., Any]) -> int:
    parameters = inspect.signature(function).parameters.values()
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)


def with_context(function: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """Take a function of `(value)` or of `(ctx, value)`, and give the second kind."""
    if required_arguments(function) > 1:
        return function
    return lambda _, value: function(value)
