"""The `Context` that the engine gives to users' code."""

from __future__ import annotations

import asyncio
import threading
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import starmap
from time import time
from typing import Any, NamedTuple

from tasuki import events as ev
from tasuki._utils.callbacks import call_user_function
from tasuki._utils.schema import Json, to_json
from tasuki.approvals import Answer, Approve, Decision, Reject, Resumed
from tasuki.context import Context
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Snapshot
from tasuki.engine.steps.children import Children
from tasuki.engine.steps.closing import close_children
from tasuki.engine.steps.values import typed_input, visible_input
from tasuki.errors import StateError, UsageError
from tasuki.events.copying import detached
from tasuki.events.files import file_event
from tasuki.messages import Message
from tasuki.nodes import Node


class _StateCopy(NamedTuple):
    """A typed copy of the state that users' code holds, with its dump and its stored form at the time."""

    value: Any
    before: dict[str, Any]
    stored: dict[str, Any]


class LiveContext(Context):
    """Each step works on a private copy of the state, whose changes are recorded with its result.

    A function that starts again must ask for the same children as before, or they would run twice. So it
    is given `replayed`, the state that it first found, and then the state that each child left.
    """

    children: Children | None = None
    files: tuple[ev.FileSent, ...] = ()
    _copy: _StateCopy | None = None
    _old_copies: tuple[_StateCopy, ...] = ()
    _has_ended = False

    def __init__(self, cursor: FrameCursor, call_id: str, replayed: Snapshot | None = None) -> None:
        self.call_id = call_id
        self.deps = cursor.run.deps
        self.agent = cursor.frame.agent
        self.thread = cursor.run.journal.id
        self._cursor = cursor
        self._replayed = replayed
        if cursor.sinks:
            self._loop = asyncio.get_running_loop()
            self._loop_thread = threading.get_ident()

    @property
    def state(self) -> Any:
        return self._open_copy().value

    @state.setter
    def state(self, value: Any) -> None:
        self._copy = self._open_copy()._replace(value=value)

    @cached_property
    def input(self) -> Any:
        return typed_input(self._cursor)

    @property
    def input_from(self) -> str | None:
        producer = visible_input(self._cursor).by
        return producer if producer and isinstance(producer, str) else None

    @property
    def messages(self) -> list[Message]:
        frame = self._cursor.frame
        return frame.history.visible((*frame.team, self.agent))

    @cached_property
    def resumed(self) -> Resumed | None:  # type: ignore[override]
        call = self._cursor.frame.step.calls.get(self.call_id)
        if call is None or call.resumes is None:
            return None
        checkpoint, decided = detached(call.resumes)
        return Resumed(checkpoint=checkpoint, decision=_as_decision(decided))

    def emit(self, data: Any) -> None:
        plain = _as_json(to_json, data, "ctx.emit")
        if not self._cursor.sinks:
            return
        frame = self._cursor.frame.id
        event = ev.Custom(data=plain, call_id=self.call_id, agent=self.agent, frame=frame, time=time())
        if threading.get_ident() == self._loop_thread:
            self._publish(event)
        elif not self._has_ended:  # a sync tool that has timed out may outlive the loop
            self._loop.call_soon_threadsafe(self._publish, event)

    def send_file(self, name: str, data: bytes | str, media_type: str | None = None) -> None:
        self._check_open()
        self.files += (file_event(self.call_id, name, data, media_type),)

    async def run(self, agent: Node | str, input: Any) -> Any:
        cursor = self._cursor
        plain = _as_json(cursor.run.to_json, input, "ctx.run")
        start = partial(cursor.run.driver.run_agent, cursor, self.call_id, agent, plain)
        return await self.open_children().run(cursor.team.name_of(agent), plain, start, self._refresh_state)

    async def call(self, tool: Callable[..., Any], /, **arguments: Any) -> Any:
        cursor = self._cursor
        name = str(getattr(tool, "name", None) or getattr(tool, "__name__", ""))
        plain = _as_json(cursor.run.to_json, arguments, "ctx.call")
        start = partial(cursor.run.driver.call_tool, cursor, tool, plain)
        return await self.open_children().run(name, plain, start, self._refresh_state)

    def open_children(self) -> Children:
        self._check_open()
        if self.children is None:
            self.children = Children(self._cursor, self.call_id)
        return self.children

    def end(self, update: Mapping[str, Any] | None = None) -> tuple[ev.Change, ...]:
        """Close the step, record its files, and return its writes."""
        for file in self.files:
            self._cursor.record(file)
        self.files = ()
        if not isinstance(update, Mapping | None):
            raise StateError(f"Command(update=...) takes a dict of fields, not a {type(update).__name__}.")
        state_type = self._cursor.options.state_type
        has_read_state = self._copy or self._old_copies
        if not has_read_state and (not update or update.keys() <= state_type.reducers.keys()):
            self._has_ended = True  # so the step costs nothing for the size of the state
            return tuple(starmap(state_type.reduction, update.items())) if update else ()
        current = self._open_copy()
        self._has_ended = True
        changes: list[ev.Change] = []
        for copy in (*self._old_copies, current):
            written = update if update and copy is current else {}
            changes += state_type.changes(copy.stored, copy.before, state_type.stored(copy.value), written)
        return tuple(changes)

    async def abandon(self) -> None:
        """Close the step with no result."""
        self._has_ended = True
        if self.children:
            await self.children.stop()

    async def call_unrecorded(self, role: str, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function of this context whose start is not recorded, and leave no child of it open."""
        try:
            value = await call_user_function(role, function, self, *args)
            if self.children:
                await self.children.wait()
        except BaseException as error:
            await self.abandon()
            if not (self.children and self.children.halt) or isinstance(error, asyncio.CancelledError):
                raise
        if self.children:
            if self.children.halt:
                raise self.children.halt
            close_children(self._cursor, self.call_id)
        return value

    @property
    def _stored(self) -> dict[str, Any]:
        return self._replayed.state if self._replayed else self._cursor.frame.scope.state

    def _publish(self, event: ev.Custom) -> None:
        if not self._has_ended:
            self._cursor.publish(event)

    def _open_copy(self) -> _StateCopy:
        self._check_open()
        if self._copy is None:
            state_type = self._cursor.options.state_type
            stored = self._stored
            value = state_type.load(stored)
            self._copy = _StateCopy(value=value, before=state_type.dump(value), stored=stored)
        return self._copy

    def _check_open(self) -> None:
        if self._has_ended:
            raise StateError(
                f"This Context's step in {self.agent!r} has ended, so nothing more can be recorded."
            )

    def _refresh_state(self, child_id: str) -> None:
        """Let the caller read what a child wrote. It may still hold the old copy, so that is kept too."""
        step = self._cursor.frame.step
        frame = step.children.get(child_id)
        child = frame.child if frame else step.calls.get(child_id)
        after = child.state_after if child else None
        if self._replayed and after and after.seq > self._replayed.seq:
            self._replayed = after
        copy = self._copy
        if copy is None or copy.stored is self._stored:
            return
        if self._cursor.options.state_type.dump(copy.value) == copy.before:
            self._old_copies += (copy,)
            self._copy = None


async def call_read_only(
    cursor: FrameCursor, role: str, function: Callable[..., Any], *args: Any, about: str = ""
) -> Any:
    """Call a function of `Context` that decides something. It is no step, so it may not write the state.

    `about` tells apart those of one step that share a role, so that each has children of its own.
    """
    ctx = LiveContext(cursor, f"{cursor.frame.step.id}.{zlib.crc32((role + about).encode()):08x}")
    value = await ctx.call_unrecorded(role, function, *args)
    if ctx.files:
        raise UsageError(f"{role} sent a file, but it may only read. Send it from a tool, a hook or a node.")
    if changes := ctx.end():
        raise StateError(
            f"{role} changed the state's field {changes[0].path[0]!r}, but it may only read. "
            "Write from a tool, an on_handoff or after_tool hook, or a graph node."
        )
    return value


def _as_decision(decided: ev.Decided) -> Decision:
    if decided.decision == "approve":
        return Approve(by=decided.by)
    if decided.decision == "reject":
        return Reject(decided.value or "", decided.by)
    return Answer(decided.value, decided.by)


def _as_json(convert: Callable[[Any], Json], value: Any, method: str) -> Json:
    try:
        return convert(value)
    except ValueError as error:
        raise UsageError(f"What goes to {method} must fit JSON: {error}") from None
