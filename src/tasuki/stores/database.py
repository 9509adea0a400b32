"""What the stores that several processes share have in common: their rows, and how a thread is claimed."""

from __future__ import annotations

import asyncio
import hashlib
import os
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import Any, TypedDict

import msgspec

from tasuki.errors import StoreError
from tasuki.events import StoredEvent
from tasuki.stores.base import Claim, LogEntry, OnBusy, Store, ThreadInfo, lost_claim
from tasuki.stores.encoding import decode_info, decode_lines, encode_lines, to_json, unreadable
from tasuki.stores.thread_locks import ThreadLocks, Ticket, busy

_LONGEST_PAUSE = 0.05
_ASK_EVERY = 0.25


def name_of(thread: str) -> bytes:
    """The thread's id as bytes, which hold any string, NUL and unpaired surrogates included."""
    return thread.encode(errors="surrogatepass")


def key_of(thread: str) -> bytes:
    """What indexes and locks know a thread by: of one size, and revealing nothing once it is deleted."""
    return hashlib.blake2b(name_of(thread), digest_size=16).digest()


class Append(TypedDict):
    """The parameters of one append. It applies only while the thread has `previous` events."""

    key: bytes
    name: bytes
    previous: int
    length: int
    status: str
    updated: float
    info: bytes
    events: bytes


def info_from(name: bytes, data: bytes) -> ThreadInfo:
    return msgspec.structs.replace(decode_info(data), id=name.decode(errors="surrogatepass"))


def entry_from(entry_id: int, name: bytes | None, data: bytes) -> LogEntry:
    thread = None if name is None else name.decode(errors="surrogatepass")
    return LogEntry(data=data, thread=thread, id=entry_id)


def events_from(row: tuple[int, bytes | None] | None, after: int) -> list[StoredEvent]:
    """The events above `after`, from a thread's length and the JSON lines of the appends that hold them."""
    after = max(after, 0)
    if row is None or row[0] <= after:
        return []
    wanted = row[0] - after
    events = decode_lines(row[1] or b"")[-wanted:]
    if len(events) != wanted or events[0].seq != after + 1:
        raise unreadable("some of the thread's events are missing")
    return events


def needle_for(metadata: Mapping[str, Any] | None) -> bytes:
    """Bytes that the stored info of every matching thread contains, so the database can skip most others."""
    pairs = (to_json({key: value})[1:-1] for key, value in (metadata or {}).items() if isinstance(value, str))
    return max(pairs, key=len, default=b"{")


def matching(
    rows: Iterable[tuple[bytes, bytes]], metadata: Mapping[str, Any] | None, limit: int | None
) -> list[ThreadInfo]:
    infos = (info_from(*row) for row in rows)
    return list(islice((info for info in infos if info.has(metadata)), limit))


class DatabaseClaim(Claim):
    """A claim whose writes are queued, in order, on a worker."""

    def __init__(self, ticket: Ticket) -> None:
        self.ticket, self.key, self.info = ticket, key_of(ticket.thread), None
        self._process = os.getpid()
        self._released = False
        self._writing: Future[bool] | None = None

    @abstractmethod
    async def take(self) -> bool:
        """Take the thread and set `info`, unless another process holds it."""

    @abstractmethod
    def write(self, row: Append, durable: bool) -> Future[bool]:
        """Queue an append, which gives False if the claim is lost."""

    @abstractmethod
    def erase(self) -> Future[bool]:
        """Queue the thread's deletion, which gives False if the claim is lost."""

    @abstractmethod
    def let_go(self, then: Callable[[], None]) -> None:
        """Free the thread if it was taken, and call `then`. This may run on any thread."""

    async def append(self, events: Sequence[StoredEvent], info: ThreadInfo, *, durable: bool) -> None:
        row = Append(
            key=self.key,
            name=name_of(self.ticket.thread),
            previous=info.length - len(events),
            length=info.length,
            status=info.status,
            updated=info.updated,
            info=to_json(info),
            events=encode_lines(events),
        )
        await self._change(lambda: self.write(row, durable))

    async def delete(self) -> None:
        await self._change(self.erase)

    async def release(self) -> None:
        freed = self.start_release()
        if not freed.done():
            await asyncio.wrap_future(freed)

    def start_release(self) -> Future[None]:
        """Release by callbacks, which neither a cancelled task nor a closed loop can stop."""
        freed: Future[None] = Future()
        freed.set_running_or_notify_cancel()

        def leave() -> None:
            self.ticket.leave()
            freed.set_result(None)

        if not self._mine:
            freed.set_result(None)
        elif self._writing is None:
            self.let_go(leave)
        else:
            self._writing.add_done_callback(lambda _: self.let_go(leave))
        self._released, self.ticket.holding, self._writing = True, False, None
        return freed

    @property
    def _mine(self) -> bool:
        # A forked child inherits the object, but not the right.
        return not self._released and self._process == os.getpid()

    async def _change(self, start: Callable[[], Future[bool]]) -> None:
        if self._mine:
            self._writing = start()
            if await asyncio.wrap_future(self._writing):
                return
        raise lost_claim(self.ticket.thread)


class DatabaseStore(Store):
    """Claims a thread first within this process, and then among processes."""

    @property
    @abstractmethod
    def _gate(self) -> ThreadLocks: ...

    @abstractmethod
    def _new_claim(self, ticket: Ticket) -> DatabaseClaim: ...

    @abstractmethod
    async def _ask(self, key: bytes) -> bool:
        """Ask a holder in another process to stop. False if there is none."""

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        claim = self._new_claim(await self._gate.enter(thread, on_busy, on_interrupt))
        try:
            await self._wait_for(claim, on_busy)
        except BaseException:
            claim.start_release()
            raise
        claim.ticket.hold()
        return claim

    async def interrupt(self, thread: str) -> bool:
        return self._gate.interrupt(thread) or await self._ask(key_of(thread))

    async def _wait_for(self, claim: DatabaseClaim, on_busy: OnBusy) -> None:
        pause, next_ask = 0.001, 0.0
        while not await claim.take():
            if on_busy == "reject":
                raise busy(claim.ticket.thread)
            # The holder may change while this waits, so it keeps asking.
            if claim.ticket.urgent and time.monotonic() >= next_ask:
                await self._ask(claim.key)
                next_ask = time.monotonic() + _ASK_EVERY
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)


def newer_format(where: str, found: int, known: int) -> StoreError:
    return StoreError(
        f"{where} is in format {found}, and this Tasuki reads format {known}. "
        "It was left untouched. Upgrade Tasuki to use it."
    )
