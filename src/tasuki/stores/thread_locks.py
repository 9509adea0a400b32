"""Whose turn it is to write a thread, among the tasks, threads and event loops of one process."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import Callable

from tasuki.errors import ThreadBusy
from tasuki.stores.base import OnBusy


def busy(thread: str) -> ThreadBusy:
    return ThreadBusy(f"Another run holds the thread {thread!r}. Try again later, or use on_busy='queue'.")


class Ticket:
    """A place in one thread's line. The first in line holds the thread once its store says so."""

    __slots__ = ("_asked", "_called", "_gate", "_interrupts", "_line", "_loop", "_stop", "holding", "thread")

    def __init__(
        self,
        gate: ThreadLocks,
        line: deque[Ticket],
        thread: str,
        on_busy: OnBusy,
        on_interrupt: Callable[[], None],
    ) -> None:
        self.thread = thread
        self.holding = False
        self._gate, self._line, self._stop = gate, line, on_interrupt
        self._interrupts = on_busy == "interrupt"
        self._loop = asyncio.get_running_loop()
        self._called = asyncio.Event() if line else None
        self._asked = False

    @property
    def urgent(self) -> bool:
        """Whether anyone in this line wants the thread's holder to stop."""
        with self._gate.lock:
            return any(ticket._interrupts for ticket in self._line)

    def hold(self) -> None:
        """Become the holder, who is at once asked to stop if an interrupting claim waits behind."""
        self.holding, self._interrupts = True, False
        if len(self._line) > 1 and self.urgent:
            self.interrupt()

    def interrupt(self) -> None:
        """Ask this holder to stop, from any thread."""
        self._soon(self._deliver)

    def leave(self) -> None:
        """Step out of line, from any thread. Doing so twice is harmless."""
        self.holding = False
        line = self._line
        with self._gate.lock:
            if self not in line:
                return
            was_first = line[0] is self
            line.remove(self)
            while was_first and line and not line[0]._soon(line[0]._wake):
                line.popleft()
            if not line and self._gate.lines.get(self.thread) is line:
                del self._gate.lines[self.thread]

    def _soon(self, callback: Callable[[], None]) -> bool:
        try:
            self._loop.call_soon_threadsafe(callback)
        except RuntimeError:  # Its loop has closed.
            return False
        return True

    def _wake(self) -> None:
        if self._called is not None:
            self._called.set()

    def _deliver(self) -> None:
        if self.holding and not self._asked:
            self._asked = True
            self._stop()


class ThreadLocks:
    """A line for each thread that is in use, served in order of arrival."""

    def __init__(self) -> None:
        # Reentrant, because collecting an abandoned run can release its claim at any point.
        self.lock = threading.RLock()
        self.lines: dict[str, deque[Ticket]] = {}

    async def enter(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Ticket:
        """Wait to be first in the thread's line."""
        with self.lock:
            line = self.lines.setdefault(thread, deque())
            if line and on_busy == "reject":
                raise busy(thread)
            ticket = Ticket(self, line, thread, on_busy, on_interrupt)
            line.append(ticket)
        if ticket._called is not None:
            if on_busy == "interrupt":
                self.interrupt(thread)
            try:
                await ticket._called.wait()
            except BaseException:
                ticket.leave()
                raise
        return ticket

    def interrupt(self, thread: str) -> bool:
        """Ask the thread's holder to stop. False if none came through this gate."""
        with self.lock:
            line = self.lines.get(thread)
            if not line or not line[0].holding:
                return False
            line[0].interrupt()
            return True
