"""A server's reading of threads that workers write: stored events, with the text that notes bring between."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakSet

import msgspec

from tasuki import events as ev
from tasuki.cluster.inbox import Inbox
from tasuki.cluster.notifications import Ended, Note, Said, Saved, address, decode
from tasuki.cluster.sessions import Listener
from tasuki.errors import StoreError
from tasuki.server import HTTPError
from tasuki.stores import Store

_CHECK_SECONDS = 1.0


class Reader:
    """One client's place in a thread. With `job`, it also learns when that job ends."""

    def __init__(self, store: Store, thread: str, job: str = "") -> None:
        self.thread, self.address, self.job = thread, address(thread), job
        self.after = 0
        self.is_accepted = self.has_ended = False
        self.refusal: HTTPError | None = None
        self._store = store
        self._length = 0  # the most that the journal is known to have
        self._said: list[Said] = []
        self._next = (0, 0)  # the reply that is being passed on, and the number of its next piece
        self._stirred = asyncio.Event()

    def hear(self, note: Note) -> None:
        match note:
            case Saved():
                self._length = max(self._length, note.length)
            case Said():
                self._said.append(note)
                self._length = max(self._length, note.after)
            case Ended():
                self._length = max(self._length, self.after + 1)
                if note.job == self.job and not self.has_ended:
                    self.has_ended, self.refusal = True, note.refusal and HTTPError(*note.refusal)
        self._stirred.set()

    async def wait(self, seconds: float) -> bool:
        """Whether a note came in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stirred.wait()
        came = self._stirred.is_set()
        self._stirred.clear()
        return came

    async def read(self, *, look: bool) -> list[ev.LiveEvent]:
        """What is new. The store is asked only if a note says that it has more, or if told to `look`."""
        events: list[ev.LiveEvent] = []
        if look or self._length > self.after:
            events += await self._store.read(self.thread, self.after)
            self.after += len(events)
        said, self._said = self._said, [note for note in self._said if note.after > self.after]
        for note in said:
            # After a gap the pieces are dropped, and the rest of the reply comes with its stored event.
            expected = self._next if self._next[0] == self.after else (self.after, 0)
            if (note.after, note.number) == expected:
                events.append(note.event)
                self._next = note.after, note.number + 1
        return events


class Readers:
    """Passes notes to readers, and makes up for lost news of a job's end. It belongs to one event loop."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox, self._loop = inbox, asyncio.get_running_loop()
        # A feed that nobody starts to read never runs its clean-up, so readers are held weakly.
        self._by_address: dict[str, WeakSet[Reader]] = {}
        self._listener = Listener(inbox.server, self._hear)
        self.ready = self._loop.run_in_executor(None, self._listener.wait)
        self._checking = asyncio.create_task(self._check_jobs())

    def add(self, reader: Reader) -> Callable[[], None]:
        """Gives the function that removes it again."""
        readers = self._by_address.setdefault(reader.address, WeakSet())
        readers.add(reader)
        return lambda: readers.discard(reader)

    def waiting(self) -> list[Reader]:
        """Those whose jobs have yet to end."""
        every = (reader for readers in self._by_address.values() for reader in readers)
        return [reader for reader in every if reader.is_accepted and not reader.has_ended]

    async def aclose(self) -> None:
        self._checking.cancel()
        await asyncio.to_thread(self._listener.close)

    def _hear(self, payload: str) -> None:
        # Others may use the channel, and the loop may have closed without a drain.
        with suppress(msgspec.DecodeError, RuntimeError):
            if (note := decode(payload)).thread in self._by_address:
                self._loop.call_soon_threadsafe(self._pass_on, note)

    def _pass_on(self, note: Note) -> None:
        for reader in self._by_address.get(note.thread, ()):
            reader.hear(note)

    async def _check_jobs(self) -> None:
        gone: list[Ended] = []
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            for note in gone:  # a round late, as the worker's own note says more
                self._pass_on(note)
            self._by_address = {key: readers for key, readers in self._by_address.items() if readers}
            if jobs := {reader.job: reader.address for reader in self.waiting()}:
                with suppress(StoreError):
                    gone = [Ended(jobs[job], job) for job in jobs.keys() - await self._inbox.unended([*jobs])]
