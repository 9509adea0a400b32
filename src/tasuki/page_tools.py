"""Tools that run in the user's page."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import msgspec

from tasuki.commands import Question
from tasuki.completion import ToolSpec
from tasuki.context import Context
from tasuki.errors import TeamError
from tasuki.tools.base import Tool
from tasuki.tools.toolsets import Toolset

PAGE_RESULT = {"$comment": "The result of a tool that runs in the page."}
"""The schema of a page tool's answer. It takes any value, and tells such a pause from other questions."""

_offered: ContextVar[Sequence[ToolSpec]] = ContextVar("tasuki_page_tools", default=())


class PageTools(Toolset):
    """The tools that a chat page offers with its request. List it in each agent that may call them.

    A call pauses the run until the page sends the result. The client writes these tools' descriptions, and
    reads their arguments.

    Args:
        names: The only tools to accept. By default, all that the page offers.
    """

    def __init__(self, names: Collection[str] | None = None) -> None:
        if isinstance(names, str):
            raise TeamError(f"PageTools takes a list of names: PageTools([{names!r}]).")
        self.names = None if names is None else frozenset(names)

    def accepts(self, name: str) -> bool:
        return self.names is None or name in self.names

    async def tools(self, ctx: Context) -> list[Tool]:
        return [_page_tool(msgspec.json.encode(spec)) for spec in _offered.get() if self.accepts(spec.name)]


@contextmanager
def offer_page_tools(specs: Sequence[ToolSpec]) -> Iterator[None]:
    """Offer these tools to the runs that start in this block."""
    token = _offered.set(specs)
    try:
        yield
    finally:
        _offered.reset(token)


class _PageTool(Tool):
    """The page validates the arguments. A client's schema is never run here, as it could take for ever."""

    def __init__(self, spec: ToolSpec) -> None:
        super().__init__(self._ask_page, name=spec.name, schema={})
        self.spec = spec

    async def _ask_page(self) -> Question:
        return Question(f"The page has yet to run {self.name}.", dict(PAGE_RESULT))

    def parse(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, arguments


@lru_cache(maxsize=256)
def _page_tool(encoded_spec: bytes) -> Tool:
    """Return the same object for the same definition, so that an agent's prompt is built once."""
    return _PageTool(msgspec.json.decode(encoded_spec, type=ToolSpec))
