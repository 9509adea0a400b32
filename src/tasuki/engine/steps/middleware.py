"""Calling a stack of middleware around one call."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, ClassVar

from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import LiveContext
from tasuki.middleware import Middleware, Stack

running: ContextVar[tuple[Middleware, ...]] = ContextVar("tasuki_middleware", default=())
"""The middleware whose own code led to this call, as by `ctx.run`. It would wrap itself without end."""


def stack_at(cursor: FrameCursor) -> Stack:
    """Return the middleware of the member in control, inside that of its teams."""
    stack = cursor.options.middleware
    if cursor.frame.agent in cursor.team.middleware:
        stack = stack.around(cursor.team.middleware[cursor.frame.agent])
    if callers := running.get():
        stack = stack.without(callers)
    return stack


class Chain:
    """One call on its way through middleware.

    Attributes:
        callers: The value of `running` outside this call, which is the one for the call itself.
    """

    __slots__ = ("callers", "ctx", "stack")

    method: ClassVar[str]
    """The name of the method to call on each middleware."""

    def __init__(self, stack: Sequence[Middleware], ctx: LiveContext) -> None:
        self.stack = stack
        self.ctx = ctx
        self.callers = running.get()

    async def enter(self, depth: int, value: Any) -> Any:
        """Call the middleware at `depth`, with the rest of the chain as its `call_next`."""
        middleware = self.stack[depth]
        call_next = self.innermost if depth + 1 == len(self.stack) else partial(self.enter, depth + 1)
        outside = running.get()
        running.set(self.callers + (middleware,))  # noqa: RUF005 (quicker)
        try:
            return self.checked(
                middleware, await getattr(middleware, self.method)(self.ctx, value, call_next)
            )
        finally:
            running.set(outside)

    async def innermost(self, value: Any, /) -> Any:
        """Make the call itself."""
        raise NotImplementedError

    def checked(self, middleware: Middleware, returned: Any) -> Any:
        """Turn what a middleware returned into what the next one out is given."""
        return returned
