"""Changing YAML by splicing its text, so that every line that an edit does not touch stays as it was.

A round trip through a YAML library would re-indent and re-wrap the whole file, and drop the comments that
follow a deleted key.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import chain
from typing import Any, Self

from ruamel.yaml import events

from tasuki.errors import UsageError
from tasuki.studio.rendering import to_yaml
from tasuki.studio.yaml_nodes import COMMENT, Node, column_of, end_of, masked, root_of
from tasuki.teamfile import TeamFileError
from tasuki.teamfile.reading import as_json, read_tree

Splice = tuple[int, int, str]

_WORD = re.compile(r"\w[\w .-]{0,60}")
_DASH = re.compile(r"^[ \t-]*-(?=\s)", re.MULTILINE)


class Renamed(str):
    """A key that takes the place of the key `was`, and keeps its comments."""

    was: str

    def __new__(cls, name: str, was: str) -> Self:
        key = super().__new__(cls, name)
        key.was = was
        return key


def data_of(text: str) -> Any:
    """The values in `text`, with a copy of its own in the place of each alias."""
    return _copied(read_tree(text, "This"))


def rewritten(text: str, data: dict[str, Any], *, keep_comments: bool) -> str:
    """`text`, a mapping, changed as little as it takes to hold `data`.

    With `keep_comments`, an entry that goes leaves its comments behind.
    """
    text = text if text.endswith("\n") else f"{text}\n"
    root, old, splicer = root_of(text), data_of(text), _Splicer(text, keep_comments)
    if any(isinstance(key, Renamed) for part in data.values() if isinstance(part, dict) for key in part):
        splices = [*set(_respelled(root, old, data))]
    elif (patches := splicer.patch(root, old, data)) is not None:
        splices = patches
    else:
        splices = [splicer.replace(root.start, root, data)]
    for start, end, piece in sorted(splices, key=lambda splice: splice[:2])[::-1]:
        text = text[:start] + piece + text[end:]
    if holds(text, data):
        return text
    raise UsageError(
        "The studio cannot make this change without changing something else, such as a value that a YAML "
        "anchor shares. Make it in the file."
    )


def holds(text: str, data: dict[str, Any]) -> bool:
    """Return True if `text` has the same values as `data`."""
    try:
        tree = read_tree(text, "")
    except TeamFileError:
        return False
    return isinstance(tree, dict) and _meaning(tree) == _meaning(data)


def _respelled(node: Node, old: Any, new: Any) -> Iterator[Splice]:
    """A rename changes only words. Each changes where it is written, so that aliases go on sharing it."""
    if old == new:
        return
    node = node.anchored or node
    if isinstance(new, dict):
        entries = node.entries()
        for name, value in new.items():
            was = name.was if isinstance(name, Renamed) else name
            key, inner = entries[was]
            yield from _respelled(key, was, name)
            yield from _respelled(inner, old[was], value)
    elif isinstance(new, list):
        for parts in zip(node.children, old, new, strict=True):
            yield from _respelled(*parts)
    else:
        yield node.start, node.end, (f"&{node.event.anchor} " if node.event.anchor else "") + _word(new)


def _meaning(tree: dict[str, Any]) -> Any:
    """Keys that start with 'x-' only hold anchors."""
    return as_json({key: value for key, value in tree.items() if not key.startswith("x-")})


def _word(text: str) -> str:
    """One line of text, in a form that fits inside [...] and {...} too."""
    return (
        to_yaml([text]).removeprefix("- ") if _WORD.fullmatch(text) else json.dumps(text, ensure_ascii=False)
    )


def _copied(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _copied(item) for key, item in value.items()}
    return [_copied(item) for item in value] if isinstance(value, list) else value


class _Splicer:
    """An entry is a key with its value, or a dash with its item. It runs to the end of its last line."""

    def __init__(self, text: str, keep_comments: bool) -> None:
        self._text, self._keep_comments = text, keep_comments

    def patch(self, node: Node, old: Any, new: Any) -> list[Splice] | None:
        """The splices inside `node` that turn `old` into `new`, or `None` if it must be written anew."""
        if old == new:
            return []
        if new and isinstance(new, dict) and node.is_block(events.MappingStartEvent):
            return self._patch_mapping(node, old, new)
        if new and isinstance(new, list) and node.is_block(events.SequenceStartEvent):
            return self._patch_sequence(node, old, new)
        return self._patch_inline(node, old, new) if node.children else None

    def replace(self, start: int, node: Node, entry: Any) -> Splice:
        """Write an entry anew. The comment on its first line stays there, and its others move above it."""
        head, _, rest = masked(self._text, start, node).partition("\n")
        inline = bool(node.children) and not node.is_block(events.CollectionStartEvent)
        first_line, *lines = to_yaml(entry, inline_lists=inline).split("\n")
        above = [comment.strip() for comment in COMMENT.findall(rest)]
        lines = [*above, first_line + "".join(COMMENT.findall(head)), *lines]
        return start, end_of(self._text, node), self._indented(lines, start)

    def _patch_inline(self, node: Node, old: Any, new: Any) -> list[Splice] | None:
        """Inside [...] or {...}, one word can take the place of another."""
        if old == new:
            return []
        if isinstance(node.event, events.ScalarEvent):
            is_word = isinstance(new, str) and _WORD.fullmatch(new)
            return [(node.start, node.end, _word(new))] if is_word and node.end > node.start else None
        if isinstance(old, dict) and isinstance(new, dict):
            old, new = [*chain(*old.items())], [*chain(*new.items())]
        elif not (isinstance(old, list) and isinstance(new, list)):
            return None
        if not len(node.children) == len(old) == len(new):
            return None
        parts = [*map(self._patch_inline, node.children, old, new)]
        return None if None in parts else [splice for part in parts for splice in part or ()]

    def _patch_mapping(self, node: Node, old: dict[str, Any], new: dict[str, Any]) -> list[Splice] | None:
        written = node.own_entries()
        gone = [(key.start, value) for name, (key, value) in written.items() if name in old.keys() - new]
        if any(not self._starts_line(start) for start, _ in gone):
            return None
        splices = [self._delete(*entry) for entry in gone]
        first = node.children[0].start
        before = gone[0][1] if gone and gone[0][0] == first else None  # what the next new entry follows
        for name, value in new.items():
            if name in written:
                key, before = written[name]
                inner = self.patch(before, old[name], value)
                splices += [self.replace(key.start, before, {name: value})] if inner is None else inner
            elif name not in old or old[name] != value:  # else it comes from a merge
                splices.append(self._insert({name: value}, first, before))
        return splices

    def _patch_sequence(self, node: Node, old: list[Any], new: list[Any]) -> list[Splice] | None:
        items = node.children
        # Only comments stand between an item and the line of its dash.
        after = [node.start - column_of(self._text, node.start), *(item.end for item in items[:-1])]
        found = [_DASH.search(self._text, at, item.start + 1) for at, item in zip(after, items, strict=True)]
        dashes = [dash.end() - 1 for dash in found if dash]
        if len(dashes) < len(items) or not all(map(self._starts_line, dashes)):
            return None
        splices = []
        matcher = SequenceMatcher(None, [*map(repr, old)], [*map(repr, new)], autojunk=False)
        for _, start, stop, new_start, new_stop in matcher.get_opcodes():
            values = new[new_start:new_stop]
            for index, value in zip(range(start, stop), values, strict=False):
                inner = self.patch(items[index], old[index], value)
                splices += [self.replace(dashes[index], items[index], [value])] if inner is None else inner
            splices += [self._delete(dashes[i], items[i]) for i in range(start + len(values), stop)]
            if added := values[stop - start :]:
                splices.append(self._insert(added, dashes[0], items[stop - 1] if stop else None))
        return splices

    def _insert(self, entry: Any, first: int, after: Node | None) -> Splice:
        """Add an entry after a sibling, or else before the one that starts at `first`."""
        lines = to_yaml(entry).split("\n")
        if after is None:
            return first, first, self._indented([*lines, ""], first) + " " * column_of(self._text, first)
        is_section = isinstance(entry, dict) and isinstance(next(iter(entry.values())), dict)
        gap = [""] * (is_section and column_of(self._text, first) <= 2)
        end = self._end_of_comments(first, after)
        return end, end, self._indented(["", *gap, *lines], first)

    def _delete(self, start: int, node: Node) -> Splice:
        if self._keep_comments and (comments := COMMENT.findall(masked(self._text, start, node))):
            return (
                start,
                end_of(self._text, node),
                self._indented([comment.strip() for comment in comments], start),
            )
        end = end_of(self._text, node) if self._keep_comments else self._end_of_comments(start, node)
        start -= column_of(self._text, start)
        if not start:
            return 0, end + 1, ""
        has_gap = self._text[start - 2 : start] == "\n\n" and self._text[end + 1 : end + 2] in ("\n", "")
        return start - 1 - has_gap, end, ""

    def _end_of_comments(self, start: int, node: Node) -> int:
        """An entry's end, with the comments below it that are indented further than `start`."""
        end, margin = end_of(self._text, node), " " * (column_of(self._text, start) + 1)
        while self._text.startswith(f"\n{margin}", end) and COMMENT.match(self._text, end + 1):
            end = self._text.index("\n", end + 1)
        return end

    def _starts_line(self, index: int) -> bool:
        return not self._text[index - column_of(self._text, index) : index].strip()

    def _indented(self, lines: list[str], start: int) -> str:
        margin = " " * column_of(self._text, start)
        return "\n".join([lines[0], *(line and margin + line for line in lines[1:])])
