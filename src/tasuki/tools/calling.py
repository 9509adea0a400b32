"""Calling a tool's function, and reading its result where it was made."""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Generator
from contextlib import aclosing, closing
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tasuki._utils.callbacks import SyncCall, call_quick, run_sync_call
from tasuki._utils.schema import to_json
from tasuki.commands import Command, Question, as_command
from tasuki.context import Context
from tasuki.errors import OutcomeUnknown, ToolError
from tasuki.events import END
from tasuki.tools.base import Tool
from tasuki.tools.results import Budget, Content, to_content, unsent

MAX_ABANDONED = 1000
"""A sync tool is refused while this many of its calls are still running after a timeout or a cancel."""

_abandoned: dict[str, list[SyncCall]] = {}


class Returned(Struct, frozen=True):
    """A function's return value, with the content of its result, if it has one."""

    value: Any
    content: Content | None


async def call_tool(tool: Tool, arguments: dict[str, Any], ctx: Context) -> Returned:
    """Call a tool with arguments that its `parse` has loaded.

    Raises:
        ToolTimeout: It ran past its timeout.
        ToolError: It could not be started.
    """
    args, kwargs = tool.signature.bind(arguments, ctx)
    function = partial(tool.function, *args, **kwargs)
    call = None if tool.is_async else SyncCall(partial(_call_and_read, tool, function, ctx))
    if tool.timeout is None:
        return await _call(tool, function, call, ctx)
    try:
        async with asyncio.timeout(tool.timeout) as deadline:
            return await _call(tool, function, call, ctx)
    except TimeoutError:
        if not deadline.expired():
            raise
    if call is not None and call.withdraw():
        raise ToolError(f"Not run: it could not start within {tool.timeout} seconds.")
    raise ToolTimeout(f"No result after {tool.timeout} seconds. The call may have run, or may yet.")


class ToolTimeout(OutcomeUnknown):
    """A tool that had started gave no result in time."""


async def _call(tool: Tool, function: Callable[[], Any], call: SyncCall | None, ctx: Context) -> Returned:
    value = function() if call is None else await _run_sync(tool, call)
    if type(value) is Returned:
        return value
    while type(value) is not str and inspect.isawaitable(value):
        value = await value
    if type(value) is str:
        return Returned(value, to_content(value))
    if tool.is_generator and isinstance(value, AsyncGenerator):
        value = await _relay_async(value, ctx)
    return await read_async(value)


async def _run_sync(tool: Tool, call: SyncCall) -> Any:
    if tool.name in _abandoned and _count_hung(tool.name) >= MAX_ABANDONED:
        raise ToolError(f"Not run: {MAX_ABANDONED:,} earlier calls of this tool have yet to return.")
    try:
        return await run_sync_call(call)
    except asyncio.CancelledError:
        if not call.withdraw():
            _abandoned.setdefault(tool.name, []).append(call)
        raise


def _count_hung(name: str) -> int:
    hung = [call for call in _abandoned.pop(name, ()) if not call.finished]
    if hung:
        _abandoned.setdefault(name, []).extend(hung)
    return len(hung)


def _call_and_read(tool: Tool, function: Callable[[], Any], ctx: Context) -> Any:
    """Do both on one thread, because a cursor or a lazy query may work on no other."""
    value = function()
    if inspect.isawaitable(value) or _is_async_only(_result_of(value)):
        return value
    if tool.is_generator and isinstance(value, Generator):
        value = _relay(value, ctx)
    return read(value)


def read(value: Any) -> Returned:
    """Convert a return value. Any iterator in it is used up by that, so its data takes its place."""
    if type(value) is str:
        return Returned(value, to_content(value))
    value = as_command(value)
    if isinstance(value, Question):
        return Returned(value, None)
    if isinstance(value, Command) and value.result is None:
        return Returned(value, None)
    content = to_content(_result_of(value))
    if content.exhausted:
        value = _with_result(value, content.data())
    if isinstance(value, Command) and value.goto is not None:
        value = _movable(value, content)
    return Returned(value, content)


def _movable(command: Command, content: Content) -> Command:
    """Give a `Command` a result that can go with it, as the frame's output or a payload."""
    if content.unsent:
        return Command(goto=None if command.goto == END else command.goto, update=command.update)
    try:
        to_json(command.result)
    except Exception:
        return dataclasses.replace(command, result=replace(content, attachments=()).data())
    return command


async def read_async(value: Any) -> Returned:
    """`read`, for a value that was made on the event loop. It may be an async iterable."""
    if _is_async_only(_result_of(value)):
        try:
            value = _with_result(value, await _collect(_result_of(value)))
        except Exception as error:
            return Returned(value, unsent(error))
    returned: Returned = await call_quick(read, value)
    return returned


async def _collect(items: AsyncIterable[Any]) -> list[Any]:
    collected = _Collected()
    async for item in items:
        collected.add(item)
    return collected.items


class _Collected:
    """The items of an iterator so far, within the limit on a result's size."""

    def __init__(self) -> None:
        self.items: list[Any] = []
        self._budget = Budget()

    def add(self, item: Any) -> None:
        returned = read(item)
        self._budget.spend(len(returned.content.text) + 2 if returned.content else 2)
        self.items.append(returned.value)


def _relay(generator: Generator[Any, None, Any], ctx: Context) -> Any:
    """Emit what a generator yields. Return its return value, or else all that it yielded."""
    yielded: list[Any] = []
    with closing(generator):
        while True:
            try:
                item = next(generator)
            except StopIteration as stop:
                return yielded if stop.value is None else stop.value
            if _ends_the_call(item):
                return item
            yielded.append(_emit(item, ctx))


async def _relay_async(generator: AsyncGenerator[Any, None], ctx: Context) -> Any:
    yielded: list[Any] = []
    async with aclosing(generator):
        async for item in generator:
            if _ends_the_call(item):
                return item
            yielded.append(_emit(item, ctx))
    return yielded


def _emit(item: Any, ctx: Context) -> Any:
    """Emit an item's data, which is read as a result is. Return what to keep of it for the result."""
    returned = read(item)
    content = returned.content
    if content is None or content.unsent:
        return returned.value
    ctx.emit(replace(content, attachments=()).data())
    return content.data()  # as it is now: the generator may go on to change the same object


def _ends_the_call(item: Any) -> bool:
    """An async generator cannot return a value, so it yields a `Command` with its result."""
    return isinstance(as_command(item), Command | Question)


def _is_async_only(value: Any) -> bool:
    return hasattr(type(value), "__aiter__") and not hasattr(type(value), "__iter__")


def _result_of(value: Any) -> Any:
    return value.result if isinstance(value, Command) else value


def _with_result(value: Any, result: Any) -> Any:
    return dataclasses.replace(value, result=result) if isinstance(value, Command) else result
