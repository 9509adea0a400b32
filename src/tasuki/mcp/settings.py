"""Settings that may be given as functions, so that a credential is read only when it is needed."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable
from typing import Any

from tasuki._utils.callbacks import call_user_function, required_arguments, run_in_thread_if_sync
from tasuki.context import Context
from tasuki.errors import TasukiError, TeamError

Text = str | os.PathLike[str] | Callable[..., str | Awaitable[str]]
"""A value, a function that gives it for each connection, or a function of `Context` for each run."""


def is_text(setting: object) -> bool:
    return isinstance(setting, str | os.PathLike) or callable(setting)


def takes_context(setting: object) -> bool:
    return callable(setting) and required_arguments(setting) > 0


async def read_for_run(function: Callable[..., Any], ctx: Context, name: str) -> Any:
    """Call a function of `Context`. Its failure stops the run, so nothing is sent without a credential."""
    role = f"The function for an MCP server's {name!r}"
    return await call_user_function(role, run_in_thread_if_sync, function, ctx)


async def text_for_run(setting: Any, ctx: Context, name: str) -> Any:
    """Return the value of a function of `Context`. Any other setting is returned as it is."""
    if not takes_context(setting):
        return setting
    return _checked_text(await read_for_run(setting, ctx, name), name)


async def read_for_connection(function: Callable[..., Any], name: str) -> Any:
    """Call a function of no arguments."""
    try:
        return await run_in_thread_if_sync(function)
    except TasukiError:
        raise
    except Exception as error:
        raise TeamError(
            f"the function for {name!r} raised {type(error).__name__}. It is called for all runs at once, "
            "so one that depends on the user must take the Context"
        ) from error


async def text_for_connection(setting: Text, name: str) -> str:
    if callable(setting):
        return _checked_text(await read_for_connection(setting, name), name)
    return os.fspath(setting)


def _checked_text(value: Any, name: str) -> str:
    if not isinstance(value, str | os.PathLike):
        kind = type(value).__name__
        raise TeamError(f"The function for an MCP server's {name!r} must return text, not {kind}.")
    return str(os.fspath(value))
