"""A function's `ctx.run` and `ctx.call` children: finding each again after a restart, and ending them."""

from __future__ import annotations

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tasuki._utils.schema import Json
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Halt, precedence
from tasuki.engine.journal.call import child_id
from tasuki.errors import ToolError

T = TypeVar("T")

RETRY_SUFFIX = "r"


class _Child(Struct):
    """One child, and the task that awaits it. `is_last` says that none was started after it ended."""

    id: str
    done: asyncio.Future[None]
    task: asyncio.Task[Any] | None
    error: ToolError | None = None
    is_last: bool = True


class Children:
    """Tracks the children of the function that runs as `call_id`.

    Attributes:
        halt: What stopped a child and must stop the run, even if the function then swallowed it.
    """

    def __init__(self, cursor: FrameCursor, call_id: str) -> None:
        self.halt: BaseException | None = None
        self._cursor = cursor
        self._call_id = call_id
        self._children: dict[str, _Child] = {}
        self._counts: dict[int, int] = {}
        self._failed: list[_Child] = []

    async def run(
        self, name: str, given: Json, start: Callable[[str], Awaitable[T]], on_end: Callable[[str], None]
    ) -> T:
        """Await `start(id)` as a child, and then call `on_end(id)`."""
        child = self._add(name, given)
        try:
            try:
                return await self.watch(start(child.id))
            finally:
                child.done.set_result(None)
                on_end(child.id)
        except ToolError as error:
            child.error = error
            self._failed.append(child)
            raise
        except BaseException as error:
            if error is self.halt or isinstance(error, Halt):
                await self.wait()  # or a TaskGroup would cut the others short, at unknown points
            raise

    async def watch(self, child: Awaitable[T]) -> T:
        """Await a child. Anything but its own failure stops the whole run, whatever the caller catches."""
        try:
            return await child
        except (ToolError, asyncio.CancelledError):
            raise
        except BaseException as error:
            self.halt = min(self.halt or error, error, key=precedence)
            raise

    async def wait(self) -> None:
        """Wait for them all.

        `gather` gives up on the rest when one raises, but their steps must be recorded.
        """
        while running := self._running():
            await asyncio.wait([child.done for child in running])

    async def stop(self) -> None:
        """Cancel those in tasks of their own, which must not outlive the function."""
        for child in self._running():
            if child.task and not child.task.cancelling():
                child.task.cancel()
        await self.wait()

    def caused(self, error: BaseException) -> bool:
        """Return True if `error` is a child's failure, or was raised from one."""
        return any(self._blamed(error))

    def unhandled(self, error: BaseException | None) -> tuple[str, ...]:
        """Return the failed children that the function did not get past before it raised `error`."""
        if error is self.halt:  # a child stopped it, not its own code
            return ()
        blamed = {child.id for child in self._blamed(error)}
        return tuple(child.id for child in self._failed if child.id in blamed or (error and child.is_last))

    def _blamed(self, error: BaseException | None) -> Iterator[_Child]:
        """Yield the children whose failures `error` came from. One that it had got past is no cause."""
        while error is not None:
            child = next((child for child in self._failed if child.error is error), None)
            if child:
                yield child
                return
            if isinstance(error, BaseExceptionGroup):
                for inner in error.exceptions:
                    yield from self._blamed(inner)
            error = error.__cause__ or error.__context__

    def _add(self, name: str, given: Json) -> _Child:
        # An id that depends on what was asked, not on when, finds the same child after a restart.
        checksum = zlib.crc32(msgspec.json.encode((name, given), order="sorted"))
        count = self._counts.get(checksum, 0)
        self._counts[checksum] = count + 1
        key = child_id(self._call_id, checksum, count)
        while self._is_to_retry(key):
            key += RETRY_SUFFIX
        for failed in self._failed:
            failed.is_last = False
        done = asyncio.get_running_loop().create_future()
        self._children[key] = _Child(id=key, done=done, task=asyncio.current_task())
        return self._children[key]

    def _is_to_retry(self, key: str) -> bool:
        """Return True if that child failed, and its failure then stopped the run."""
        step = self._cursor.frame.step
        frame = step.children.get(key)
        call = step.calls.get(key)
        if frame and frame.child and frame.child.closed and frame.child.closed.error:
            failed_at = frame.child.closed.seq
        elif call and call.result and call.result.outcome in ("error", "unknown"):
            failed_at = call.result.seq
        else:
            return False
        caller = step.calls.get(self._call_id)
        if caller:
            return key in caller.retry_children
        # A guardrail or a router has no record of its own.
        return failed_at < self._cursor.thread.run.failed_at

    def _running(self) -> list[_Child]:
        return [child for child in self._children.values() if not child.done.done()]
