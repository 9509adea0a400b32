"""The `Context` that the engine gives to users' code."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from tasuki.callbacks import consult
from tasuki.context import Context
from tasuki.engine.line import Halt, Line
from tasuki.engine.values import typed_input
from tasuki.errors import StateError, ToolError, UsageError
from tasuki.events import Change
from tasuki.messages import Message
from tasuki.shapes import Json

if TYPE_CHECKING:
    from tasuki.agent import Agent

T = TypeVar("T")


class _Copy(NamedTuple):
    """A typed copy of the state that user code holds, with its dump and its stored form at the time."""

    value: Any
    before: dict[str, Any]
    stored: dict[str, Any]


class LiveContext(Context):
    """Each step works on a private copy of the state, whose changes are recorded with its result."""

    halt: BaseException | None = None  # what stopped a child, even if user code then swallowed it
    _copy: _Copy | None = None
    _old_copies: tuple[_Copy, ...] = ()
    _children: dict[str, asyncio.Future[None]] | None = None
    _ended = False

    def __init__(self, line: Line, call_id: str) -> None:
        self._line, self.call_id = line, call_id
        self.deps, self.agent, self.thread = line.run.deps, line.frame.agent, line.run.journal.id

    @property
    def state(self) -> Any:
        return self._open_copy().value

    @state.setter
    def state(self, value: Any) -> None:
        self._copy = self._open_copy()._replace(value=value)

    @property
    def input(self) -> Any:
        return typed_input(self._line)

    @property
    def input_from(self) -> str | None:
        maker = self._line.frame.input_by
        return maker if maker and isinstance(maker, str) else None

    @property
    def messages(self) -> list[Message]:
        return self._line.frame.talk.visible(self.agent)

    async def run(self, agent: Agent | str, input: Any) -> Any:
        from tasuki.engine.children import run_from_code  # a child runs the loop, which sits above this

        name = self._line.roster.name_of(agent)
        plain = self._plain(input)
        return await self._child(
            name, plain, lambda key: run_from_code(self._line, key, self.call_id, agent, plain)
        )

    async def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        from tasuki.engine.calls import call_from_code

        name = getattr(tool, "name", None) or getattr(tool, "__name__", "")
        plain = self._plain(arguments)
        return await self._child(str(name), plain, lambda key: call_from_code(self._line, key, tool, plain))

    def end(self, update: Mapping[str, Any] | None = None) -> tuple[Change, ...]:
        """Close the step, and give what it wrote."""
        if self._copy is None and not self._old_copies and not update:
            self._ended = True
            return ()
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
            if self.halt is None or isinstance(self.halt, Halt):
                self.halt = error
            raise

    async def wait_for_children(self) -> None:
        """`gather` gives up on the rest when one child raises, but their steps must still be recorded."""
        if running := [done for done in (self._children or {}).values() if not done.done()]:
            await asyncio.wait(running)

    def _open_copy(self) -> _Copy:
        self._check_open()
        if self._copy is None:
            stored, state_type = self._line.frame.scope.state, self._line.state_type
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
        done = children[key] = asyncio.get_running_loop().create_future()
        try:
            return await self.watch(start(key))
        finally:
            done.set_result(None)
            self._refresh_state()

    def _refresh_state(self) -> None:
        """Let the caller read what a child wrote. It may still hold the old copy, so that is kept too."""
        copy = self._copy
        if (
            copy
            and copy.stored is not self._line.frame.scope.state
            and self._line.state_type.dump(copy.value) == copy.before
        ):
            self._old_copies, self._copy = (*self._old_copies, copy), None


async def ask(line: Line, role: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call a function of `Context` that decides something. It is no step, so it may not write the state."""
    ctx = LiveContext(line, f"{line.frame.step_id}_{zlib.crc32(role.encode()):08x}")
    value = await consult(role, function, ctx, *args)
    await ctx.wait_for_children()
    if ctx.halt:
        raise ctx.halt
    if changes := ctx.end():
        raise StateError(
            f"{role} changed the state's field {changes[0].path[0]!r}, but it may only read. "
            "Write from a tool, an on_handoff or after_tool hook, or a graph node."
        )
    return value
