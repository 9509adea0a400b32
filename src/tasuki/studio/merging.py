"""Three-way merges of text, and of a team file's values. `None` stands for a value that is absent."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from tasuki.studio.references import listed, long_form, short_form
from tasuki.teamfile.reading import is_nothing

Place = tuple[str, ...]
Choose = Callable[[Place, Any, Any], Any]
"""Settles a conflict. It takes the place, my value and theirs, and returns one of the two."""

_SENTENCE = re.compile(r"(?=\n)|(?<=[.!?])(?= )")
_NAMING_KEYS = ("to", "use", "check")
# The order of their items means little, so two people can both add to one.
_LISTS = ("handoffs", "delegates", "tools", "hosted_tools", "guardrails", "modules", "examples", "edges")


def merge_lines(base: str, mine: str, theirs: str) -> str | None:
    """Return the text with both sides' changes, or None if they touch the same line."""
    return _merge_pieces(*(text.splitlines(keepends=True) for text in (base, mine, theirs)))


def merge_sentences(base: str, mine: str, theirs: str) -> str | None:
    """Return the text with both sides' changes, or None if they touch the same sentence."""
    return _merge_pieces(*map(_SENTENCE.split, (base, mine, theirs)))


def merge_values(base: Any, mine: Any, theirs: Any, choose: Choose, place: Place = ()) -> Any:
    """Return the value with both sides' changes. Mappings merge by key, and lists by what an item names."""
    if mine in (base, theirs):
        return theirs
    if theirs == base:
        return mine
    sides = (base, mine, theirs)
    if place and place[-1] in _LISTS and any(isinstance(side, list) for side in sides):
        items = _merge_mappings([_by_name(listed(side)) for side in sides], choose, place)
        return [*items.values()] or None
    if len(place) > 1 and None in (mine, theirs):
        return choose(place, mine, theirs)
    if any(isinstance(side, dict) for side in sides):
        return _merge_sections(sides, choose, place)
    if all(isinstance(side, str) for side in sides) and (text := merge_sentences(*sides)):
        return text
    return choose(place, mine, theirs)


def _merge_sections(sides: Sequence[Any], choose: Choose, place: Place) -> Any:
    """A side may have left the section empty, or have written it as a name alone."""
    naming_key = next(filter(None, map(_naming_key, sides)), None)
    sections: list[Any] = [{} if is_nothing(side) else side for side in sides]
    if naming_key:
        sections = [long_form(section, naming_key) for section in sections]
    if not all(isinstance(section, dict) for section in sections):
        return choose(place, *sides[1:])
    merged = _merge_mappings(sections, choose, place)
    return short_form(merged) if naming_key in merged else merged


def _merge_mappings(sides: Sequence[dict[str, Any]], choose: Choose, place: Place) -> dict[str, Any]:
    base, mine, theirs = sides
    keys = [*theirs]
    position = 0
    for key in mine:  # a key of mine follows the one that it follows on my side
        if key not in keys:
            keys.insert(position, key)
        position = keys.index(key) + 1
    merged = {
        key: merge_values(base.get(key), mine.get(key), theirs.get(key), choose, (*place, key))
        for key in keys
    }
    return {key: value for key, value in merged.items() if value is not None}


def _by_name(items: list[Any]) -> dict[str, Any]:
    named = {}
    seen: Counter[str] = Counter()
    for item in items:
        key = _naming_key(item)
        name = str(item[key] if key else item)
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = item
    return named


def _naming_key(value: Any) -> str | None:
    """A graph's edge has none, since its `to` is only one of its ends."""
    if not isinstance(value, dict) or "from" in value:
        return None
    return next((key for key in _NAMING_KEYS if key in value), None)


def _merge_pieces(base: list[str], mine: list[str], theirs: list[str]) -> str | None:
    merged: list[str] = []
    last_start, last_stop = -1, 0
    for start, stop, pieces in sorted({*_changes(base, mine), *_changes(base, theirs)}):
        if start < last_stop or (start, stop) == (last_start, last_stop):
            return None
        merged += [*base[last_stop:start], *pieces]
        last_start, last_stop = start, stop
    return "".join([*merged, *base[last_stop:]])


def _changes(old: Sequence[Hashable], new: Sequence[str]) -> Iterator[tuple[int, int, tuple[str, ...]]]:
    for action, start, stop, new_start, new_stop in SequenceMatcher(None, old, new).get_opcodes():
        if action != "equal":
            yield start, stop, tuple(new[new_start:new_stop])
