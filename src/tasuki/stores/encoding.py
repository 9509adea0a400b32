"""Events as stored JSON."""

from __future__ import annotations

import json

import msgspec

from tasuki.errors import StoreError
from tasuki.events import StoredEvent

FORMAT = 1
"""The version of what is stored. A store refuses any that is newer."""

_encoder = msgspec.json.Encoder()
_decoder: msgspec.json.Decoder[StoredEvent] = msgspec.json.Decoder(StoredEvent)


def encode(event: StoredEvent) -> bytes:
    """One event as one line of JSON, without the newline."""
    return to_json(event)


def decode(data: bytes) -> StoredEvent:
    """The event that `encode` wrote."""
    try:
        return _decoder.decode(data)
    except (ValueError, RecursionError) as error:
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
