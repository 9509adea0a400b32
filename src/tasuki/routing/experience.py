"""The messages that models have routed or kept, in memory and in a store's shared log."""

from __future__ import annotations

import logging
import math
import threading
import time
from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct

from tasuki.errors import StoreError
from tasuki.stores import LogEntry, Store

log = logging.getLogger("tasuki")

STAY = ""
"""The label of a message that the agent keeps."""

MAX_OBSERVATIONS = 10_000
READ_SECONDS = 1.0
"""How often to look for what other workers have learned."""

REREAD_SECONDS = 3600.0
"""How often to read the whole log, to notice what was erased with its thread."""


class Observation(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="observation.1"):
    """A user's message as `agent` saw it, after `reply`, and the `label` that its model chose.

    `checked` is the label that the router would have chosen, if it sent the message to the model as a
    check. `decided` holds the scores of the agent's decisions since its last observation. `vector` is
    the message's embedding by `embedder`, in 16-bit floats, which spares a restart the work.
    """

    id: str
    agent: str
    version: str
    message: str
    reply: str = ""
    label: str
    checked: str | None = None
    decided: tuple[float, ...] = ()
    embedder: str
    vector: bytes


_decoder = msgspec.json.Decoder(Observation)


def log_name(name: str) -> str:
    return f"router/{name}"


def decode(entries: Iterable[LogEntry]) -> dict[int, Observation]:
    """Return the observations by entry id, without those that are damaged or in a newer format."""
    observations = {}
    for entry in entries:
        try:
            observations[entry.id] = _decoder.decode(entry.data)
        except ValueError:
            log.debug("The router cannot read entry %d of its log.", entry.id)
    return observations


class _Reader(Struct):
    """How far one store's log has been read. `known` maps entry ids to observation ids."""

    cursor: int = 0
    next_read: float = -math.inf
    next_reread: float = -math.inf
    known: dict[int, str] = {}


class Experience:
    """The newest observations of one group of agents. Any thread may use it.

    `added` counts all observations, and `loaded` those read from a store. `erasures` counts the times that
    some were erased, after which a learner must start again.
    """

    def __init__(self, name: str) -> None:
        self.added = 0
        self.erasures = 0
        self.loaded = 0
        self._log = log_name(name)
        self._observations: dict[str, Observation] = {}
        self._readers: WeakKeyDictionary[Store, _Reader] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def add(self, observations: Iterable[Observation]) -> None:
        with self._lock:
            for observation in observations:
                if observation.id not in self._observations:
                    self._observations[observation.id] = observation
                    self.added += 1
            while len(self._observations) > MAX_OBSERVATIONS:
                del self._observations[next(iter(self._observations))]

    def since(self, added: int) -> tuple[list[Observation], int]:
        """Return the observations after the first `added`, and the number to pass next time."""
        with self._lock:
            newest_first = zip(range(self.added - added), reversed(self._observations.values()), strict=False)
            return [observation for _, observation in newest_first][::-1], self.added

    async def save(self, store: Store, thread: str, observation: Observation) -> None:
        """Share `observation` through the store. A failure costs only that, so it is logged."""
        try:
            stored = await store.append_log(self._log, [LogEntry(msgspec.json.encode(observation), thread)])
        except StoreError as error:
            log.warning("The router could not store what it learned. %s", error)
            return
        with self._lock:
            self._readers.setdefault(store, _Reader()).known.update(
                (entry.id, observation.id) for entry in stored
            )

    async def read(self, store: Store) -> None:
        """Take in what is new in the store's log, if it is time to look."""
        now = time.monotonic()
        with self._lock:
            reader = self._readers.setdefault(store, _Reader())
            if now < reader.next_read:
                return
            reader.next_read = now + READ_SECONDS
        try:
            await self._read(store, reader, now)
        except StoreError as error:
            log.warning("The router could not read what it had learned. %s", error)

    def reread(self) -> None:
        """Make the next `read` of each store start from the beginning of its log."""
        with self._lock:
            for reader in self._readers.values():
                reader.next_read = -math.inf
                reader.next_reread = -math.inf

    async def _read(self, store: Store, reader: _Reader, now: float) -> None:
        is_whole = now >= reader.next_reread
        with self._lock:
            expected = set(reader.known) if is_whole else set()
        entries = await store.read_log(self._log, after=0 if is_whole else reader.cursor)
        with self._lock:
            new = decode(entry for entry in entries[-MAX_OBSERVATIONS:] if entry.id > reader.cursor)
            reader.known.update((number, observation.id) for number, observation in new.items())
            reader.cursor = max([reader.cursor, *(entry.id for entry in entries)])
            if is_whole:
                reader.next_reread = now + REREAD_SECONDS
                self._forget(reader, expected.difference(entry.id for entry in entries))
        self.add(new.values())
        self.loaded += len(new)
        if is_whole:
            await self._trim(store, entries)

    def _forget(self, reader: _Reader, erased: set[int]) -> None:
        ids = [reader.known.pop(number, "") for number in erased]
        forgotten = [self._observations.pop(id_) for id_ in ids if id_ in self._observations]
        if forgotten:
            self.erasures += 1

    async def _trim(self, store: Store, entries: Sequence[LogEntry]) -> None:
        if len(entries) > MAX_OBSERVATIONS:
            await store.trim_log(self._log, through=entries[-MAX_OBSERVATIONS - 1].id)
