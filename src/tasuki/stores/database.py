"""The logic that the SQLite and PostgreSQL stores share: rows, reading, and claiming among processes."""

from __future__ import annotations

import asyncio
import hashlib
import os
import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from typing import Any

import msgspec
from msgspec import Struct

from tasuki.errors import StoreError
from tasuki.events import StoredEvent
from tasuki.stores import attachments
from tasuki.stores.base import Claim, LogEntry, OnBusy, ThreadInfo, lost_claim
from tasuki.stores.encoding import (
    FORMAT,
    Chunk,
    decode_info,
    decode_lines,
    encode_for_storage,
    into_chunks,
    to_json,
    unreadable,
)
from tasuki.stores.futures import new_future, wait_for
from tasuki.stores.listing import terms_of
from tasuki.stores.liveness import CrashAwareStore
from tasuki.stores.thread_locks import ThreadLocks, Ticket, busy

LAST_EVENT = 2**31 - 1
"""The highest number that an event can have."""

_FIRST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05
_INTERRUPT_EVERY = 0.25


def name_of(thread: str) -> bytes:
    """Return the thread's id as bytes, which can hold NUL and unpaired surrogates."""
    return thread.encode(errors="surrogatepass")


def key_of(thread: str) -> bytes:
    """Return the thread's key in indexes and locks. It has one size, and reveals nothing after deletion."""
    return hashlib.blake2b(name_of(thread), digest_size=16).digest()


class Append(Struct, frozen=True, kw_only=True):
    """One write to a thread. It applies only while the thread has `previous` events.

    `terms` is `None` if the metadata is unchanged. `attachments` maps digests to bytes.
    """

    key: bytes
    name: bytes
    previous: int
    length: int
    status: str
    updated: float
    wake: float | None
    info: bytes
    chunks: list[Chunk]
    terms: list[int] | None
    attachments: dict[bytes, bytes]


def info_from(name: bytes, data: bytes) -> ThreadInfo:
    return msgspec.structs.replace(decode_info(data), id=name.decode(errors="surrogatepass"))


def entry_from(entry_id: int, name: bytes | None, data: bytes) -> LogEntry:
    thread = None if name is None else name.decode(errors="surrogatepass")
    return LogEntry(data=data, thread=thread, id=entry_id)


def terms_in(info: bytes) -> list[int]:
    """Return the terms for a stored info. A damaged thread must not keep the others from migrating."""
    try:
        return terms_of(decode_info(info).metadata)
    except StoreError:
        return terms_of({})


class DatabaseClaim(Claim):
    """A claim whose writes run on another Python thread, and so outlive a cancelled task."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.key = key_of(ticket.thread)
        self.info = None
        self.pending: Future[Any] | None = None
        """The latest request to the database. The claim is released only after it."""
        self._process = os.getpid()
        self._released = False
        self._indexed_metadata: bytes | None = None

    @abstractmethod
    async def take(self) -> bool:
        """Take the thread and set `info`. Return False if another process holds it."""

    @abstractmethod
    def write(self, row: Append, durable: bool) -> Future[Any]:
        """Start an append. Its result is false if the claim is lost."""

    @abstractmethod
    def erase(self) -> Future[Any]:
        """Start deleting the thread. Its result is false if the claim is lost."""

    @abstractmethod
    def free(self, then: Callable[[], None]) -> None:
        """Free the thread if it was taken, and call `then`. This may run on any Python thread."""

    @property
    def is_signalled(self) -> bool:
        return self.ticket.is_signalled

    def grant(self) -> None:
        """Start holding the thread, once `take` has succeeded."""
        if self.info is not None:
            self._indexed_metadata = to_json(self.info.metadata)
        self.ticket.hold()

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        previous = info.length - len(events)
        lines, contents = encode_for_storage(events)
        metadata = to_json(info.metadata)
        is_indexed = previous and metadata == self._indexed_metadata
        row = Append(
            key=self.key,
            name=name_of(self.ticket.thread),
            previous=previous,
            length=info.length,
            status=info.status,
            updated=info.updated,
            wake=info.wake,
            info=to_json(info),
            chunks=into_chunks(lines, previous + 1),
            terms=None if is_indexed else terms_of(info.metadata),
            attachments=contents,
        )
        self._indexed_metadata = None  # Unknown, if this write fails or its caller is cancelled.
        await self._change(lambda: self.write(row, durable))
        self._indexed_metadata = metadata

    async def delete(self) -> None:
        await self._change(self.erase)

    async def release(self) -> None:
        await wait_for(self.start_release())

    def start_release(self) -> Future[None]:
        """Release by callbacks, which neither a cancelled task nor a closed loop can stop."""
        freed: Future[None] = new_future()

        def leave() -> None:
            self.ticket.leave()
            freed.set_result(None)

        if not self._is_mine:
            freed.set_result(None)
        elif self.pending is None:
            self.free(leave)
        else:
            self.pending.add_done_callback(lambda _: self.free(leave))
        self._released = True
        self.ticket.holding = False
        self.pending = None
        return freed

    @property
    def _is_mine(self) -> bool:
        # A forked child inherits the object, but not the right to write.
        return not self._released and self._process == os.getpid()

    async def _change(self, start: Callable[[], Future[Any]]) -> None:
        if self._is_mine:
            self.pending = start()
            if await wait_for(self.pending):
                return
        raise lost_claim(self.ticket.thread)


class DatabaseStore(CrashAwareStore):
    """Claims a thread first within this process, and then among processes."""

    @property
    @abstractmethod
    def _locks(self) -> ThreadLocks: ...

    @abstractmethod
    def _new_claim(self, ticket: Ticket) -> DatabaseClaim: ...

    @abstractmethod
    async def _interrupt_elsewhere(self, key: bytes) -> bool:
        """Ask a holder in another process to stop. Return False if there is none."""

    @abstractmethod
    async def _signal_elsewhere(self, key: bytes) -> None: ...

    @abstractmethod
    async def _read_lines(self, key: bytes, after: int, through: int) -> tuple[int, bytes]:
        """Return the thread's length, and the lines of the chunks that hold this range of its events."""

    @abstractmethod
    async def _read_attachments(self, key: bytes, digests: Collection[bytes]) -> dict[bytes, bytes]:
        """Return the bytes for each of these digests that the thread holds."""

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        claim = self._new_claim(await self._locks.enter(thread, on_busy, on_interrupt))
        try:
            await self._take(claim, on_busy)
        except BaseException:
            claim.start_release()
            raise
        claim.grant()
        return claim

    async def interrupt(self, thread: str) -> bool:
        return self._locks.interrupt(thread) or await self._interrupt_elsewhere(key_of(thread))

    async def signal(self, thread: str) -> None:
        if not self._locks.signal(thread):
            await self._signal_elsewhere(key_of(thread))

    async def read(self, thread: str, after: int = 0) -> list[StoredEvent]:
        return await self.read_range(thread, after, LAST_EVENT)

    async def read_range(self, thread: str, after: int, through: int) -> list[StoredEvent]:
        after = max(after, 0)
        through = min(through, LAST_EVENT)
        if through <= after:
            return []
        # The thread may be deleted between the reading of its events and of its attachments.
        for _ in range(2):
            events = await self._read_events(key_of(thread), after, through)
            if events is not None:
                return events
        raise unreadable("an attachment of the thread is missing")

    async def _read_events(self, key: bytes, after: int, through: int) -> list[StoredEvent] | None:
        """Return `None` if an attachment is missing."""
        length, lines = await self._read_lines(key, after, through)
        through = min(through, length)
        if through <= after:
            return []
        events = decode_lines(lines)
        wanted = _find_range(events, after, through)
        events = events[wanted]
        if attachments.MAY_HOLD_REFERENCE not in lines:
            return events
        holders = [
            n for n, line in enumerate(lines.split(b"\n")[wanted]) if attachments.MAY_HOLD_REFERENCE in line
        ]
        digests = {digest for n in holders for digest in attachments.digests_in(events[n])}
        contents = await self._read_attachments(key, digests)
        if contents.keys() != digests:
            return None
        for n in holders:
            events[n] = attachments.reattach(events[n], contents)
        return events

    async def _take(self, claim: DatabaseClaim, on_busy: OnBusy) -> None:
        pause = _FIRST_PAUSE
        next_interrupt = 0.0
        while not await claim.take():
            if on_busy == "reject":
                raise busy(claim.ticket.thread)
            # The holder may change while this waits, so it keeps asking.
            if claim.ticket.urgent and time.monotonic() >= next_interrupt:
                await self._interrupt_elsewhere(claim.key)
                next_interrupt = time.monotonic() + _INTERRUPT_EVERY
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)


def _find_range(events: list[StoredEvent], after: int, through: int) -> slice:
    """Return where the wanted events lie among those that were read, or raise if any is missing."""
    start = after + 1 - events[0].seq if events else -1
    stop = start + through - after
    if start < 0 or stop > len(events) or events[stop - 1].seq != through:
        raise unreadable("some of the thread's events are missing")
    return slice(start, stop)


def newer_format(store: str, found: int) -> StoreError:
    return StoreError(
        f"The store {store} is in format {found}, and this Tasuki reads format {FORMAT}. "
        "It was left untouched. Upgrade Tasuki to use it."
    )


def older_version_running(store: str) -> StoreError:
    return StoreError(
        f"The store {store} must be migrated to format {FORMAT}, but an older Tasuki is running threads in "
        "it. It was left untouched. Stop the older processes, then try again."
    )
