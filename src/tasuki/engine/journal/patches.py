"""Differences between states, as plain JSON. Storing these keeps a large state from being stored again."""

from __future__ import annotations

import re
import zlib
from bisect import bisect
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import msgspec

from tasuki.events import Change

_MISSING: Any = object()
_ITEM = "item"
_SMALL = 200  # bytes of JSON, below which a value is stored whole
_encode = msgspec.json.Encoder(order="sorted").encode
_TEXT_PIECE = re.compile(r"\S{1,32}\s*(?:[^\n.,;]{0,64}[\n.,;]+)?|\s+")


def diff(stored: Any, before: Any, after: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
    """Yield the changes to `stored` that do what turned `before` into `after`.

    `before` is `stored` as its writer loaded it, so the two may differ in defaults and in the order of sets.
    """
    if _is_same(before, after):
        return
    if not type(stored) is type(before) is type(after):
        yield _set(path, stored, after)
    elif isinstance(after, dict):
        yield from _diff_dict(stored, before, after, path)
    elif isinstance(after, list):
        yield from _diff_list(stored, before, after, path)
    elif isinstance(after, str) and len(before) >= _SMALL:
        yield _diff_text(stored, before, after, path)
    else:
        yield _set(path, stored, after)


def patched(state: dict[str, Any], changes: Iterable[Change]) -> dict[str, Any]:
    """Return a new state. The old one is untouched, so frames and results can share it."""
    for change in changes:
        state = _patch(state, change, change.path)
    return state


def is_stale(state: dict[str, Any], change: Change) -> bool:
    """Return True if `change` would overwrite something that its writer never saw."""
    current: Any = state
    for key in change.path:
        if not isinstance(current, dict):  # what it writes into is gone, and must not come back in part
            return True
        current = current.get(key, _MISSING)
    if change.op == "item":
        has_item = isinstance(current, list) and change.value < len(current)
        return not has_item or checksum(current[change.value]) != change.was
    if change.op == "splice":
        return checksum(current) != change.was
    if current is _MISSING:
        return False
    if change.op == "extend":
        return type(current) is not type(change.value)
    if checksum(current) == change.was:
        return False
    # Two writers who agree do no harm, unless both were counting.
    return bool(current != change.value) or type(current) in (int, float)


def fitting(state: dict[str, Any], changes: Iterable[Change]) -> Iterator[Change]:
    """Yield the changes that are not stale, each judged after those before it."""
    for change in changes:
        if not is_stale(state, change):
            state = patched(state, [change])
            yield change


def checksum(value: Any) -> int:
    if value is _MISSING:
        return 0
    return zlib.crc32(_encode(value)) or 1


def _is_same(before: Any, after: Any) -> bool:
    """Return True if they are equal as JSON, in which true, 1 and 1.0 all differ."""
    if before != after or type(before) is not type(after):
        return False
    is_container = isinstance(before, dict | list)
    return not is_container or _encode(before) == _encode(after)


def _set(path: tuple[str, ...], stored: Any, after: Any) -> Change:
    return Change(op="set", path=path, value=after, was=checksum(stored))


def _diff_dict(stored: Any, before: Any, after: Any, path: tuple[str, ...]) -> Iterator[Change]:
    for key, value in after.items():
        yield from diff(stored.get(key, _MISSING), before.get(key, _MISSING), value, (*path, key))
    for key in before:
        if key not in after:
            yield Change(op="delete", path=(*path, key), was=checksum(stored.get(key, _MISSING)))


def _diff_list(stored: Any, before: Any, after: Any, path: tuple[str, ...]) -> Iterator[Change]:
    """Yield edits to single items and an append, which parallel writers can combine, or else one splice."""
    if len(after) >= len(before) and len(stored) == len(before):
        edited = _edited(before, after[: len(before)])
        if _are_edits_in_place(stored, before, after, edited):
            for index in edited:
                changes = tuple(diff(stored[index], before[index], after[index], (_ITEM,)))
                yield Change(op="item", path=path, value=index, was=checksum(stored[index]), changes=changes)
            if len(after) > len(before):
                yield Change(op="extend", path=path, value=after[len(before) :])
            return
    runs = _runs(
        [msgspec.json.encode(item) for item in stored], [msgspec.json.encode(item) for item in after]
    )
    parts = [[start, stop] if is_old else [after[start:stop]] for is_old, start, stop in runs]
    yield _smaller(Change(op="splice", path=path, value=parts, was=checksum(stored)), after)


def _edited(before: list[Any], after: list[Any]) -> list[int]:
    if _is_same(before, after):  # an append, found without a step of Python for each item
        return []
    return [index for index, item in enumerate(before) if not _is_same(item, after[index])]


def _are_edits_in_place(stored: Any, before: Any, after: Any, edited: list[int]) -> bool:
    """Return False if the items have moved, or are so small and so many that a splice is shorter."""
    if not edited:
        return True
    old = {msgspec.json.encode(before[index]) for index in edited}
    has_moved = any(msgspec.json.encode(after[index]) in old for index in edited)
    are_small = len(edited) > 4 and sum(map(len, old)) < _SMALL * len(edited) // 2
    are_scalars_in_other_order = any(
        stored[index] != before[index] and not isinstance(before[index], dict) for index in edited
    )
    return not (has_moved or are_small or are_scalars_in_other_order)


def _diff_text(stored: str, before: str, after: str, path: tuple[str, ...]) -> Change:
    if after.startswith(before):
        return Change(op="extend", path=path, value=after[len(before) :])
    head = _common_length(stored, after)
    tail = _common_length(stored[head:][::-1], after[head:][::-1])
    old = _TEXT_PIECE.findall(stored, head, len(stored) - tail)
    new = _TEXT_PIECE.findall(after, head, len(after) - tail)
    offsets = list(accumulate(map(len, old), initial=head))
    middle = [
        [offsets[start], offsets[stop]] if is_old else ["".join(new[start:stop])]
        for is_old, start, stop in _runs(old, new)
    ]
    parts = [[0, head], *middle, [len(stored) - tail, len(stored)]]
    return _smaller(Change(op="splice", path=path, value=parts, was=checksum(stored)), after)


def _common_length(first: str, second: str) -> int:
    """Return the length of their common prefix."""
    return bisect(range(1, len(first) + 1), False, key=lambda length: not second.startswith(first[:length]))


def _runs(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[bool, int, int]]:
    """Cover `new` with runs, in linear time.

    Each is (True, start, stop) of `old` or (False, ...) of `new`.
    """
    first: dict[Hashable, int] = {}
    for index, item in enumerate(old):
        first.setdefault(item, index)
    at = 0
    expected = 0  # where `old` would go on if items had only been replaced
    while at < len(new):
        is_aligned = expected < len(old) and old[expected] == new[at]
        source = expected if is_aligned else first.get(new[at])
        length = 1
        if source is None:
            while at + length < len(new) and new[at + length] not in first:
                length += 1
            yield False, at, at + length
            expected += length
        else:
            longest = min(len(old) - source, len(new) - at)
            while length < longest and old[source + length] == new[at + length]:
                length += 1
            yield True, source, source + length
            expected = source + length
        at += length


def _smaller(splice: Change, after: Any) -> Change:
    """Return the splice, or a plain replacement if that takes no more room."""
    whole = len(msgspec.json.encode(after))
    if whole > _SMALL and len(msgspec.json.encode(splice.value)) < whole:
        return splice
    return Change(op="set", path=splice.path, value=after, was=splice.was)


def _patch(container: Any, change: Change, path: tuple[str, ...]) -> dict[str, Any]:
    copy = dict(container) if isinstance(container, dict) else {}
    key = path[0]
    if len(path) > 1:
        copy[key] = _patch(copy.get(key), change, path[1:])
    elif change.op == "delete":
        copy.pop(key, None)
    else:
        copy[key] = _changed(copy.get(key), change)
    return copy


def _changed(current: Any, change: Change) -> Any:
    if change.op == "extend" and type(current) is type(change.value):
        return current + change.value
    if change.op == "item":
        items = list(current)
        items[change.value] = patched({_ITEM: items[change.value]}, change.changes)[_ITEM]
        return items
    if change.op == "splice":
        parts = [part[0] if len(part) == 1 else current[part[0] : part[1]] for part in change.value]
        return "".join(parts) if isinstance(current, str) else [item for part in parts for item in part]
    return change.value
