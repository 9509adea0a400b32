"""The `tool` decorator, and the types by which a checker finds the deps that a function needs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Unpack, overload

from tasuki.context import Context
from tasuki.tools.base import Deps, P, R, Tool, ToolOptions

MYPY = False
"""True to mypy. It gives up on overloads that an `Any` could choose between, so it is not offered those."""


class PlainFunction(Protocol):
    """Any callable but a `Tool`, which must match by its deps instead.

    Types cannot say "not". So this asks for a method that every object has, and that `Tool` hides.
    """

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def __sizeof__(self) -> int: ...


# Each of these views one function twice: for its whole signature, and for the Context at one position.
class _ContextFirst(Protocol[P, R, Deps]):  # pyright: ignore[reportInvalidTypeVarUse]
    @overload
    def __call__(self, ctx: Context[Deps], /, *args: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _ContextSecond(Protocol[P, R, Deps]):  # pyright: ignore[reportInvalidTypeVarUse]
    @overload
    def __call__(self, a: Any, ctx: Context[Deps], /, *args: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _ContextThird(Protocol[P, R, Deps]):  # pyright: ignore[reportInvalidTypeVarUse]
    @overload
    def __call__(self, a: Any, b: Any, ctx: Context[Deps], /, *args: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _ContextFourth(Protocol[P, R, Deps]):  # pyright: ignore[reportInvalidTypeVarUse]
    @overload
    def __call__(self, a: Any, b: Any, c: Any, ctx: Context[Deps], /, *args: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class _Decorator(Protocol):
    """Make a `Tool` of a function, as `@tool` or `@tool(approval=True)`."""

    if not MYPY:

        @overload
        def __call__(
            self, function: _ContextFirst[P, R, Deps], /, **options: Unpack[ToolOptions]
        ) -> Tool[P, R, Deps]: ...
        @overload
        def __call__(
            self, function: _ContextSecond[P, R, Deps], /, **options: Unpack[ToolOptions]
        ) -> Tool[P, R, Deps]: ...
        @overload
        def __call__(
            self, function: _ContextThird[P, R, Deps], /, **options: Unpack[ToolOptions]
        ) -> Tool[P, R, Deps]: ...
        @overload
        def __call__(
            self, function: _ContextFourth[P, R, Deps], /, **options: Unpack[ToolOptions]
        ) -> Tool[P, R, Deps]: ...

    @overload
    def __call__(self, function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
    @overload
    def __call__(self, /, **options: Unpack[ToolOptions]) -> _Decorator: ...


if TYPE_CHECKING:
    tool: _Decorator
else:

    def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> Tool:
        """Make a `Tool` of a function, as `@tool` or `@tool(approval=True)`."""
        return partial(Tool, **options) if function is None else Tool(function, **options)
