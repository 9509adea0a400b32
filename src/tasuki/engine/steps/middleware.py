"""Calling a stack of middleware around one call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any

from tasuki.context import Context
from tasuki.engine.cursor import FrameCursor
from tasuki.tools.middleware import Middleware, Stack

_running: ContextVar[tuple[Middleware, ...]] = ContextVar("tasuki_middleware", default=())
"""The middleware whose own code led to this call, as by `ctx.run`. It would wrap itself without end."""


def stack_at(cursor: FrameCursor) -> Stack:
    """Return the middleware of the member in control, inside that of its teams."""
    compiled = cursor.team.agents.get(cursor.frame.agent)
    return cursor.options.middleware.around(compiled.middleware) if compiled else cursor.options.middleware


class Chain:
    """One call on its way through middleware.

    Args:
        method: The name of the method to call on each.
        innermost: Makes the call itself.
        check: Turns what a middleware returned into what the next one out is given.
    """

    __slots__ = ("_callers", "_check", "_ctx", "_innermost", "_method", "_stack")

    def __init__(
        self,
        stack: Sequence[Middleware],
        method: str,
        ctx: Context,
        innermost: Callable[[Any], Awaitable[Any]],
        check: Callable[[Middleware, Any], Any] | None = None,
    ) -> None:
        self._callers = _running.get()
        self._stack = [m for m in stack if all(m is not c for c in self._callers)] if self._callers else stack
        self._method = method
        self._ctx = ctx
        self._innermost = innermost
        self._check = check

    async def call(self, value: Any, depth: int = 0) -> Any:
        is_innermost = depth == len(self._stack)
        outside = _running.get()
        _running.set(self._callers if is_innermost else (*self._callers, self._stack[depth]))
        try:
            if is_innermost:
                return await self._innermost(value)
            middleware = self._stack[depth]
            wrap = getattr(middleware, self._method)
            result = await wrap(self._ctx, value, lambda passed: self.call(passed, depth + 1))
            return self._check(middleware, result) if self._check else result
        finally:
            _running.set(outside)
