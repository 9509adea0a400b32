"""Copies of events for users' code. An event is frozen, but the dicts and lists in it are not."""

from __future__ import annotations

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from tasuki.messages import Attachment, Message
from tasuki.usage import Usage

T = TypeVar("T")

_IMMUTABLE = {str, int, float, bool, bytes, type(None), Message, Attachment, Usage}


def detached(value: T) -> T:
    """Return an event, or any part of one, with every dict and list in it copied."""
    copied: Any = value
    if isinstance(value, Struct) and type(value) not in _IMMUTABLE:
        fields = zip(value.__struct_fields__, astuple(value), strict=True)
        changes = {
            name: detached(item) for name, item in fields if type(item) not in _IMMUTABLE and item != ()
        }
        copied = replace(value, **changes) if changes else value
    elif isinstance(value, dict):
        copied = {key: item if type(item) in _IMMUTABLE else detached(item) for key, item in value.items()}
    elif isinstance(value, list | tuple):
        copied = type(value)([item if type(item) in _IMMUTABLE else detached(item) for item in value])
    return copied  # type: ignore[no-any-return]
