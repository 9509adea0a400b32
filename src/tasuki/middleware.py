"""Code that wraps each call to a model or a tool."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from msgspec import Struct

from tasuki.completion import Reply, Request
from tasuki.context import Context
from tasuki.errors import TeamError
from tasuki.guardrails import ToolUse

CallModel = Callable[[Request], Awaitable[Reply]]
CallTool = Callable[[ToolUse], Awaitable[Any]]


class Middleware:
    """Wraps calls. Override either method, and list an instance in a team's or an agent's `middleware`.

    A method may change what it passes to `call_next` or what comes back, answer without calling it, call it
    again, or raise. The first listed is outermost, and a team's are outside an agent's.

    Attributes:
        hold_text: Stream no text until `wrap_model_call` returns. Set it if that may change the text.
    """

    hold_text: bool = False

    async def wrap_model_call(self, ctx: Context, request: Request, call_next: CallModel) -> Reply | str:
        """Return the reply to `request`. An exception stops the run."""
        return await call_next(request)

    async def wrap_tool_call(self, ctx: Context, use: ToolUse, call_next: CallTool) -> Any:
        """Return the result of a call to a tool or a delegate. Raise `ToolError` to refuse it."""
        return await call_next(use)


class Stack(Struct, frozen=True):
    """The middleware that overrides each method, outermost first. One that does not is never called."""

    model: tuple[Middleware, ...] = ()
    tool: tuple[Middleware, ...] = ()

    def around(self, inner: Stack) -> Stack:
        """Return this stack with `inner` inside it. Middleware that is in both runs once."""
        if not (inner.model or inner.tool):
            return self
        if not (self.model or self.tool):
            return inner
        inner = inner.without((*self.model, *self.tool))
        return Stack(model=self.model + inner.model, tool=self.tool + inner.tool)

    def without(self, others: tuple[Middleware, ...]) -> Stack:
        """Return this stack less those very instances. One may be a dataclass, equal to another."""
        ids = set(map(id, others))
        return Stack(
            model=tuple(each for each in self.model if id(each) not in ids),
            tool=tuple(each for each in self.tool if id(each) not in ids),
        )


def stack_of(listed: Iterable[Middleware] | None, owner: str) -> Stack:
    """Sort a `middleware=` option by what each one wraps, or raise `TeamError`."""
    if not isinstance(listed, Iterable | None):
        raise TeamError(f"{owner}: middleware must be a list, such as [{listed!r}].")
    middleware = list(listed or ())
    for each in middleware:
        if not isinstance(each, Middleware):
            raise TeamError(
                f"{owner} lists {each!r} as middleware. Give an instance of a subclass of Middleware."
            )
    return Stack(
        model=tuple(each for each in middleware if _overrides(each, "wrap_model_call")),
        tool=tuple(each for each in middleware if _overrides(each, "wrap_tool_call")),
    )


def _overrides(middleware: Middleware, name: str) -> bool:
    method = getattr(middleware, name)
    if getattr(method, "__func__", None) is getattr(Middleware, name):
        return False
    if not (inspect.iscoroutinefunction(method) or inspect.iscoroutinefunction(inspect.unwrap(method))):
        raise TeamError(f"{type(middleware).__name__}.{name} must be an `async def`, which awaits call_next.")
    return True
