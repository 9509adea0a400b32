"""Events as stored JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TypeVar

import msgspec
from msgspec import Struct

from tasuki.errors import StoreError
from tasuki.events import StoredEvent
from tasuki.stores import attachments
from tasuki.stores.base import ThreadInfo

T = TypeVar("T")

FORMAT = 2
"""The version of the stored format. A store migrates an older one, and refuses a newer one."""

CHUNK_SIZE = 65_536
"""A chunk ends once it has this many bytes, which bounds the cost of reading a few events."""

_encoder = msgspec.json.Encoder()
_info_decoder = msgspec.json.Decoder(ThreadInfo)


class Chunk(Struct, frozen=True):
    """The JSON lines of the events from `first` to `last`."""

    first: int
    last: int
    lines: bytes


def encode(event: StoredEvent) -> bytes:
    """Return the event as one line of JSON, without the newline."""
    return to_json(event)


def decode(data: bytes) -> StoredEvent:
    """Return the event that `encode` wrote."""
    return _parse(_event_decoder().decode, data)


def encode_for_storage(events: Sequence[StoredEvent]) -> tuple[list[bytes], dict[bytes, bytes]]:
    """Return a line for each event, and the attachments that the lines refer to, by digest."""
    lines = []
    digests: dict[bytes, bytes] = {}
    for event in events:
        line = to_json(event)
        if attachments.MAY_HOLD_ATTACHMENT in line:
            line = to_json(attachments.detach(event, digests))
        lines.append(line)
    return lines, {digest: data for data, digest in digests.items()}


def into_chunks(lines: Iterable[bytes], first: int) -> list[Chunk]:
    """Group the lines of consecutive events, the first of which has the number `first`."""
    groups: list[list[bytes]] = []
    size = CHUNK_SIZE
    for line in lines:
        if size >= CHUNK_SIZE:
            groups.append([])
            size = 0
        groups[-1].append(line)
        size += len(line)
    chunks = []
    for group in groups:
        chunks.append(Chunk(first=first, last=first + len(group) - 1, lines=b"\n".join([*group, b""])))
        first += len(group)
    return chunks


def decode_lines(data: bytes) -> list[StoredEvent]:
    return _parse(_event_decoder().decode_lines, data)


def decode_info(data: bytes) -> ThreadInfo:
    return _parse(_info_decoder.decode, data)


@cache
def _event_decoder() -> msgspec.json.Decoder[StoredEvent]:
    """It takes milliseconds to build, and a run without a store never needs it."""
    return msgspec.json.Decoder(StoredEvent)


def _parse(parser: Callable[[bytes], T], data: bytes) -> T:
    try:
        return parser(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise unreadable(error) from error


def to_json(value: object) -> bytes:
    try:
        try:
            return _encoder.encode(value)
        except UnicodeEncodeError:
            # Half a surrogate pair, as in a badly encoded file name, must not lose a finished tool's result.
            text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, allow_nan=False)
            return text.encode(errors="replace")
    except (TypeError, ValueError, RecursionError) as error:
        raise StoreError(f"A value cannot be stored as JSON: {error}") from error


def unreadable(cause: object) -> StoreError:
    return StoreError(f"A stored record is damaged, or was written by a newer Tasuki: {cause}")
