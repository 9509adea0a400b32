"""Groups of tools that are listed at run time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from tasuki._utils.callbacks import call_user_function
from tasuki._utils.hints import signature_of
from tasuki.context import Context
from tasuki.errors import CallbackError
from tasuki.tools.base import Tool


class Toolset:
    """A group of tools that can differ by run or by user, such as a server's. List it in an agent's `tools`.

    Subclass it and override `tools`, and `aclose` if it holds connections.

    Args:
        name: Stands for it in errors. Defaults to the name of the class.
        tools: The tools of a group that never changes.
    """

    name: str = "toolset"
    _fixed: Sequence[Tool] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.name == Toolset.name:
            cls.name = cls.__name__

    def __init__(self, name: str | None = None, tools: Iterable[Callable[..., Any]] = ()) -> None:
        if name:
            self.name = name
        self._fixed = [item if isinstance(item, Tool) else Tool(item) for item in tools]

    def __repr__(self) -> str:
        return f"Toolset({self.name})"

    async def tools(self, ctx: Context) -> Sequence[Callable[..., Any]]:
        """Return the tools or functions on offer now.

        It is called at every step. Return the same objects while they are unchanged, so that their schemas
        are built once.
        """
        return self._fixed

    async def aclose(self) -> None:
        """Let go of connections. The team calls this when it closes."""


async def list_tools(ctx: Context, toolset: Toolset) -> list[Tool]:
    """Ask a toolset for its tools. Its `tools` may take no context, be sync, and list plain functions."""
    role = f"The toolset {toolset.name!r}"
    arguments = (ctx,) if _takes_context(type(toolset).tools) else ()
    listed = await call_user_function(role, toolset.tools, *arguments)
    if isinstance(listed, str) or not isinstance(listed, Iterable):
        raise CallbackError(f"{role} must return a list of tools, not {type(listed).__name__}.")
    return [item if isinstance(item, Tool) else _as_tool(item) for item in listed]


@lru_cache(maxsize=256)
def _takes_context(method: Callable[..., Any]) -> bool:
    return len(signature_of(method).parameters) > 1


def _as_tool(function: Callable[..., Any]) -> Tool:
    return _shared_tool(function) if isinstance(function, Hashable) else Tool(function)


_shared_tool: Callable[[Any], Tool] = lru_cache(maxsize=1024)(Tool)
