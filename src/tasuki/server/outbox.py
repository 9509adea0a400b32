"""Messages that wait in the store until they have been delivered, so that a restart loses none."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from time import time

import msgspec

from tasuki.errors import StoreError, ThreadBusy
from tasuki.stores import LogEntry, Store

log = logging.getLogger("tasuki")

_BATCH = 32
_SHORTEST_POLL = 1.0
_LONGEST_POLL = 60.0


class Letter(msgspec.Struct, frozen=True, kw_only=True):
    """A message about `thread`, which is erased with that thread. It is not sent before `due`."""

    id: str
    thread: str
    body: str
    due: float = 0.0


Send = Callable[[Letter], Awaitable[bool]]
"""Tries to deliver a letter, and returns False if it should be tried again."""


class Outbox:
    """One log for each attempt. All the letters of a log wait equally long, so they fall due in order.

    Args:
        delays: The seconds before each retry.
    """

    def __init__(self, store: Store, name: str, delays: Sequence[float]) -> None:
        self._store = store
        self._name = name
        self._delays = (0.0, *delays)
        self._arrivals: dict[int, Callable[[], object]] = {}

    async def add(self, letters: Sequence[Letter], attempt: int = 0) -> None:
        due = time() + self._delays[attempt]
        delayed = [msgspec.structs.replace(letter, due=due) for letter in letters]
        entries = [LogEntry(msgspec.json.encode(letter), letter.thread) for letter in delayed]
        await self._store.append_log(self._log(attempt), entries)
        if tell := self._arrivals.get(attempt):
            tell()

    async def run(self, send: Send) -> None:
        """Deliver until cancelled. Any number of processes may."""
        try:
            async with asyncio.TaskGroup() as tasks:
                for attempt in range(len(self._delays)):
                    tasks.create_task(self._serve(attempt, send))
        finally:
            self._arrivals.clear()

    async def _serve(self, attempt: int, send: Send) -> None:
        arrived = asyncio.Event()
        loop = asyncio.get_running_loop()
        self._arrivals[attempt] = lambda: loop.call_soon_threadsafe(arrived.set)
        poll = min(max(self._delays[attempt], _SHORTEST_POLL), _LONGEST_POLL)  # for other processes' letters
        while True:
            arrived.clear()
            pause = poll
            with suppress(StoreError, ThreadBusy):
                pause = min(await self._step(attempt, send), poll)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await arrived.wait()

    async def _step(self, attempt: int, send: Send) -> float:
        """Send a batch if one is due, and return the seconds until the next look."""
        first = await self._read(attempt, 1)
        if not first:
            return _LONGEST_POLL
        if (wait := first[0][1].due - time()) > 0:
            return wait
        # A claim on a name that no thread has is a lock among processes.
        lock = await self._store.claim(self._log(attempt), "reject", lambda: None)
        try:
            await self._send_batch(attempt, send)
        finally:
            await lock.release()
        return 0.0

    async def _send_batch(self, attempt: int, send: Send) -> None:
        due = list(takewhile(lambda entry: entry[1].due <= time(), await self._read(attempt, _BATCH)))
        by_thread: dict[str, list[Letter]] = {}
        for _, letter in due:
            by_thread.setdefault(letter.thread, []).append(letter)
        unsent = await asyncio.gather(*(_send_in_order(letters, send) for letters in by_thread.values()))
        failed = [letter for letters in unsent for letter in letters]
        if failed and attempt + 1 < len(self._delays):
            await self.add(failed, attempt + 1)
        elif failed:
            threads = sorted({letter.thread for letter in failed})
            log.error("After %d attempts, the webhook has dropped notices for %s.", attempt + 1, threads)
        if due:
            await self._store.trim_log(self._log(attempt), due[-1][0])

    async def _read(self, attempt: int, limit: int) -> list[tuple[int, Letter]]:
        entries = await self._store.read_log(self._log(attempt), limit=limit)
        return [(entry.id, msgspec.json.decode(entry.data, type=Letter)) for entry in entries]

    def _log(self, attempt: int) -> str:
        return f"\0outbox\0{self._name}\0{attempt}"


async def _send_in_order(letters: list[Letter], send: Send) -> list[Letter]:
    """Return those that failed."""
    return [letter for letter in letters if not await send(letter)]
