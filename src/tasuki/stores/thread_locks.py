"""A first-come lock for each thread, shared by the tasks, Python threads and event loops of one process."""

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
    """A place in one thread's queue. The first holds the thread once its store has granted the claim."""

    __slots__ = (
        "_interrupted",
        "_interrupts",
        "_is_first",
        "_locks",
        "_loop",
        "_on_interrupt",
        "_queue",
        "holding",
        "is_signalled",
        "thread",
    )

    def __init__(
        self,
        locks: ThreadLocks,
        queue: deque[Ticket],
        thread: str,
        on_busy: OnBusy,
        on_interrupt: Callable[[], None],
    ) -> None:
        self.thread = thread
        self.holding = False
        self.is_signalled = False
        self._locks = locks
        self._queue = queue
        self._on_interrupt = on_interrupt
        self._interrupts = on_busy == "interrupt"
        self._interrupted = False
        self._loop = asyncio.get_running_loop()
        self._is_first = asyncio.Event() if queue else None

    @property
    def urgent(self) -> bool:
        """Whether any ticket in this queue wants the thread's holder to stop."""
        with self._locks.mutex:
            return any(ticket._interrupts for ticket in self._queue)

    def hold(self) -> None:
        """Become the holder. It is interrupted at once if an interrupting claim waits behind it."""
        self.holding = True
        self._interrupts = False
        if len(self._queue) > 1 and self.urgent:
            self.interrupt()

    def interrupt(self) -> None:
        """Ask this holder to stop. Safe from any Python thread."""
        self._call_soon(self._deliver_interrupt)

    def leave(self) -> None:
        """Leave the queue and wake the next ticket. Safe from any Python thread, and safe to repeat."""
        self.holding = False
        queue = self._queue
        with self._locks.mutex:
            if self not in queue:
                return
            was_first = queue[0] is self
            queue.remove(self)
            while was_first and queue and not queue[0]._call_soon(queue[0]._wake):
                queue.popleft()
            if not queue and self._locks.queues.get(self.thread) is queue:
                del self._locks.queues[self.thread]

    def _call_soon(self, callback: Callable[[], None]) -> bool:
        """Schedule `callback` on this ticket's loop. Return False if the loop has closed."""
        try:
            self._loop.call_soon_threadsafe(callback)
        except RuntimeError:
            return False
        return True

    def _wake(self) -> None:
        if self._is_first is not None:
            self._is_first.set()

    def _deliver_interrupt(self) -> None:
        if self.holding and not self._interrupted:
            self._interrupted = True
            self._on_interrupt()


class ThreadLocks:
    """A queue for each thread that is in use, served in order of arrival."""

    def __init__(self) -> None:
        # Reentrant, because collecting an abandoned run can release its claim at any point.
        self.mutex = threading.RLock()
        self.queues: dict[str, deque[Ticket]] = {}

    async def enter(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Ticket:
        """Wait to be first in the thread's queue."""
        with self.mutex:
            queue = self.queues.setdefault(thread, deque())
            if queue and on_busy == "reject":
                raise busy(thread)
            ticket = Ticket(self, queue, thread, on_busy, on_interrupt)
            queue.append(ticket)
        if ticket._is_first is not None:
            if on_busy == "interrupt":
                self.interrupt(thread)
            try:
                await ticket._is_first.wait()
            except BaseException:
                ticket.leave()
                raise
        return ticket

    def is_held(self, thread: str) -> bool:
        with self.mutex:
            queue = self.queues.get(thread)
            return bool(queue and queue[0].holding)

    def signal(self, thread: str) -> bool:
        """Signal the thread's holder. Return False if it has none in this process."""
        with self.mutex:
            if not self.is_held(thread):
                return False
            self.queues[thread][0].is_signalled = True
            return True

    def interrupt(self, thread: str) -> bool:
        """Ask the thread's holder to stop. Return False if it has none in this process."""
        with self.mutex:
            if not self.is_held(thread):
                return False
            self.queues[thread][0].interrupt()
            return True
