"""Differences between states, as plain JSON. Storing these keeps a growing state from being stored again."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from tasuki.events import Change

_MISSING: Any = object()
_LONG_TEXT = 200


def diff(stored: Any, before: Any, after: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
    """What became of `before`, as changes to `stored`, whose defaults and sets' order may differ."""
    if before == after and type(before) is type(after):
        return
    is_stored = type(stored) is type(before)
    if is_stored and isinstance(before, dict) and isinstance(after, dict):
        for key, value in after.items():
            yield from diff(stored.get(key, _MISSING), before.get(key, _MISSING), value, (*path, key))
        for key in before:
            if key not in after:
                yield Change("delete", (*path, key), was=checksum(stored.get(key, _MISSING)))
    elif is_stored and _has_grown(before, after):
        yield Change("extend", path, after[len(before) :])
    else:
        yield Change("set", path, after, checksum(stored))


def _has_grown(before: Any, after: Any) -> bool:
    growable = isinstance(before, list) or (isinstance(before, str) and len(before) >= _LONG_TEXT)
    return growable and type(after) is type(before) and bool(after[: len(before)] == before)


def checksum(value: Any) -> int:
    return 0 if value is _MISSING else zlib.crc32(msgspec.json.encode(value, order="sorted")) or 1


def patched(state: dict[str, Any], changes: Iterable[Change]) -> dict[str, Any]:
    """A new state. The old one is untouched, so frames and results can share it."""
    for change in changes:
        state = _patch(state, change, change.path)
    return state


def _patch(container: Any, change: Change, path: tuple[str, ...]) -> dict[str, Any]:
    copy = dict(container) if isinstance(container, dict) else {}
    key = path[0]
    current: Any = copy.get(key)
    if len(path) > 1:
        copy[key] = _patch(current, change, path[1:])
    elif change.op == "delete":
        copy.pop(key, None)
    elif change.op == "extend" and type(current) is type(change.value):
        copy[key] = current + change.value
    else:
        copy[key] = change.value
    return copy


def is_stale(state: dict[str, Any], change: Change) -> bool:
    """Whether `change` would overwrite something that its writer never saw."""
    current: Any = state
    for key in change.path:
        if not isinstance(current, dict):  # what it writes into is gone, and must not come back in part
            return True
        current = current.get(key, _MISSING)
    if current is _MISSING:
        return False
    if change.op == "extend":
        return type(current) is not type(change.value)
    if checksum(current) == change.was:
        return False
    # Two writers who agree do no harm, unless both were counting.
    return bool(current != change.value) or type(current) in (int, float)
