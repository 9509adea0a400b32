"""Events as stored JSON."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from tasuki.errors import StoreError
from tasuki.events import StoredEvent
from tasuki.stores.base import ThreadInfo

T = TypeVar("T")

FORMAT = 2
"""The version of what is stored. A store refuses any that is newer."""

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[StoredEvent] = msgspec.json.Decoder(StoredEvent)
_info_decoder = msgspec.json.Decoder(ThreadInfo)


def encode(event: StoredEvent) -> bytes:
    """One event as one line of JSON, without the newline."""
    return to_json(event)


def decode(data: bytes) -> StoredEvent:
    """The event that `encode` wrote."""
    return _parse(_decoder.decode, data)


def encode_lines(events: Sequence[StoredEvent]) -> bytes:
    return b"".join([to_json(event) + b"\n" for event in events])


def decode_lines(data: bytes) -> list[StoredEvent]:
    return _parse(_decoder.decode_lines, data)


def decode_info(data: bytes) -> ThreadInfo:
    return _parse(_info_decoder.decode, data)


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
