"""The `Context` that the engine gives to users' code."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from tasuki._utils.callbacks import call_user_function
from tasuki._utils.schema import Json
from tasuki.context import Context
from tasuki.engine.cursor import FrameCursor, Halt, precedence
from tasuki.engine.journal.frame import Snapshot
from tasuki.engine.steps.closing import close_children
from tasuki.engine.steps.values import kept_payload, typed_input
from tasuki.errors import StateError, ToolError, UsageError
from tasuki.events import Change
from tasuki.messages import Message

if TYPE_CHECKING:
    from tasuki.agent import Agent

T = TypeVar("T")


class _Copy(NamedTuple):
    """A typed copy of the state that user code holds, with its dump and its stored form at the time."""

    value: Any
    before: dict[str, Any]
    stored: dict[str, Any]


class _Child(NamedTuple):
    """A `ctx.run` or `ctx.call`, and the task that awaits it."""

    done: asyncio.Future[None]
    task: asyncio.Task[Any] | None


class LiveContext(Context):
    """Each step works on a private copy of the state, whose changes are recorded with its result.

    A function that starts again must ask for the same children as before, or they would run twice. So it
    is given `replayed`, the state that it first found, and then the state that each child left.
    """

    halt: BaseException | None = None  # what stopped a child, even if user code then swallowed it
    _copy: _Copy | None = None
    _old_copies: tuple[_Copy, ...] = ()
    _children: dict[str, _Child] | None = None
    _ended = False

    def __init__(self, line: FrameCursor, call_id: str, replayed: Snapshot | None = None) -> None:
        self._line, self.call_id, self._replayed = line, call_id, replayed
        self.deps, self.agent, self.thread = line.run.deps, line.frame.agent, line.run.journal.id

    @property
    def state(self) -> Any:
        return self._open_copy().value

    @state.setter
    def state(self, value: Any) -> None:
        self._copy = self._open_copy()._replace(value=value)

    @cached_property
    def input(self) -> Any:
        return typed_input(self._line)

    @property
    def input_from(self) -> str | None:
        kept = kept_payload(self._line)
        maker = kept.by if kept else self._line.frame.input_by
        return maker if maker and isinstance(maker, str) else None

    @property
    def messages(self) -> list[Message]:
        return self._line.frame.talk.visible(self.agent)

    async def run(self, agent: Agent | str, input: Any) -> Any:
        from tasuki.engine.steps.subagents import (
            run_from_code,  # a child runs the loop, which sits above this
        )

        name = self._line.roster.name_of(agent)
        plain = self._plain(input)
        return await self._child(
            name, plain, lambda key: run_from_code(self._line, key, self.call_id, agent, plain)
        )

    async def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        from tasuki.engine.steps.tools import call_from_code

        name = getattr(tool, "name", None) or getattr(tool, "__name__", "")
        plain = self._plain(arguments)
        return await self._child(str(name), plain, lambda key: call_from_code(self._line, key, tool, plain))

    def end(self, update: Mapping[str, Any] | None = None) -> tuple[Change, ...]:
        """Close the step, and give what it wrote."""
        if self._copy is None and not self._old_copies and not update:
            self._ended = True
            return ()
        if not isinstance(update, Mapping | None):
            raise StateError(f"Command(update=...) takes a dict of fields, not a {type(update).__name__}.")
        current, state_type = self._open_copy(), self._line.state_type
        self._ended = True
        changes: list[Change] = []
        for copy in (*self._old_copies, current):
            written = (update or {}) if copy is current else {}
            changes += state_type.changes(copy.stored, copy.before, state_type.stored(copy.value), written)
        return tuple(changes)

    async def watch(self, child: Awaitable[T]) -> T:
        """Await a child. Anything but its own failure stops the whole run, whatever the caller catches."""
        try:
            return await child
        except (ToolError, asyncio.CancelledError):
            raise
        except BaseException as error:
            self.halt = min(self.halt or error, error, key=precedence)
            raise

    async def wait_for_children(self) -> None:
        """`gather` gives up on the rest when one child raises, but their steps must still be recorded."""
        while self._children and (running := self._running()):
            await asyncio.wait([child.done for child in running])

    async def abandon(self) -> None:
        """End the step with no result."""
        self._ended = True
        await self.stop_children()

    async def stop_children(self) -> None:
        """Those in tasks of their own must not outlive the step."""
        for child in self._running():
            if child.task and not child.task.cancelling():
                child.task.cancel()
        await self.wait_for_children()

    async def call_user_function(self, role: str, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function of this context whose start is not recorded, and leave no child of it open."""
        try:
            value = await call_user_function(role, function, self, *args)
            await self.wait_for_children()
        except BaseException as error:
            await self.abandon()
            if self.halt is None or isinstance(error, asyncio.CancelledError):
                raise
        if self.halt:
            raise self.halt
        if self._children:
            close_children(self._line, self.call_id)
        return value

    @property
    def _stored(self) -> dict[str, Any]:
        return self._replayed[1] if self._replayed else self._line.frame.scope.state

    def _running(self) -> list[_Child]:
        return [child for child in (self._children or {}).values() if not child.done.done()]

    def _open_copy(self) -> _Copy:
        self._check_open()
        if self._copy is None:
            stored, state_type = self._stored, self._line.state_type
            value = state_type.load(stored)
            self._copy = _Copy(value, state_type.dump(value), stored)
        return self._copy

    def _check_open(self) -> None:
        if self._ended:
            raise StateError(
                f"This Context's step in {self.agent!r} has ended, so nothing more can be recorded."
            )

    def _plain(self, value: Any) -> Json:
        try:
            return self._line.run.plain(value)
        except ValueError as error:
            raise UsageError(
                f"What goes to ctx.run or ctx.call is recorded, so it must fit JSON: {error}"
            ) from None

    async def _child(self, name: str, given: Json, start: Callable[[str], Awaitable[Any]]) -> Any:
        self._check_open()
        # A key that depends on what was asked, not on when, finds the same child after a resume.
        stem = f"{self.call_id}_{zlib.crc32(msgspec.json.encode((name, given), order='sorted')):08x}"
        children = self._children = self._children or {}
        key = next(k for n in range(len(children) + 1) if (k := f"{stem}_{n}") not in children)
        children[key] = child = _Child(asyncio.get_running_loop().create_future(), asyncio.current_task())
        try:
            try:
                return await self.watch(start(key))
            finally:
                child.done.set_result(None)
                self._refresh_state(key)
        except BaseException as error:
            if error is self.halt or isinstance(error, Halt):
                await self.wait_for_children()  # or a TaskGroup would cut them short, at unknown points
            raise

    def _refresh_state(self, key: str) -> None:
        """Let the caller read what a child wrote. It may still hold the old copy, so that is kept too."""
        frame, copy = self._line.frame, self._copy
        child = frame.children.get(key) or frame.calls.get(key)
        if self._replayed and child and child.left and child.left[0] > self._replayed[0]:
            self._replayed = child.left
        if copy and copy.stored is not self._stored and self._line.state_type.dump(copy.value) == copy.before:
            self._old_copies, self._copy = (*self._old_copies, copy), None


async def ask(line: FrameCursor, role: str, function: Callable[..., Any], *args: Any, about: str = "") -> Any:
    """Call a function of `Context` that decides something. It is no step, so it may not write the state.

    `about` tells apart those of one step that share a role, so that each has children of its own.
    """
    ctx = LiveContext(line, f"{line.frame.step_id}.{zlib.crc32((role + about).encode()):08x}")
    value = await ctx.call_user_function(role, function, *args)
    if changes := ctx.end():
        raise StateError(
            f"{role} changed the state's field {changes[0].path[0]!r}, but it may only read. "
            "Write from a tool, an on_handoff or after_tool hook, or a graph node."
        )
    return value
