"""Changing YAML by splicing its text, so that every line that an edit does not touch stays as it was.

A round trip through a YAML library would re-indent and re-wrap the whole file, and drop the comments that
follow a deleted key.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import chain
from typing import Any, Self

from ruamel.yaml import YAML, events

from tasuki.errors import UsageError
from tasuki.studio.rendering import to_yaml
from tasuki.teamfile import TeamFileError
from tasuki.teamfile.reading import as_json, read_tree

Splice = tuple[int, int, str]

_COMMENT = re.compile(r"[ \t]*#.*")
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
    root, old, splicer = _root(text), data_of(text), _Splicer(text, keep_comments)
    if any(isinstance(key, Renamed) for part in data.values() if isinstance(part, dict) for key in part):
        splices = [*set(_respelled(root, old, data))]
    elif (patches := splicer.patch(root, old, data)) is not None:
        splices = patches
    else:
        splices = [splicer.replace(root.start, root, data)]
    for start, end, piece in sorted(splices, key=lambda splice: splice[:2])[::-1]:
        text = text[:start] + piece + text[end:]
    try:
        if _meaning(read_tree(text, "")) == _meaning(data):
            return text
    except TeamFileError:
        pass
    raise UsageError(
        "The studio cannot make this change without changing something else, such as a value that a YAML "
        "anchor shares. Make it in the file."
    )


def _respelled(node: _Node, old: Any, new: Any) -> Iterator[Splice]:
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


@dataclass(slots=True)
class _Node:
    """Where a value is written. A mapping's children are its keys and values in turn."""

    event: Any
    start: int
    end: int
    children: list[_Node] = field(default_factory=list)
    anchored: _Node | None = None  # what an alias stands for

    def entries(self) -> dict[str, tuple[_Node, _Node]]:
        """A mapping's keys and values by name, with those that it merges."""
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        entries = {(key.anchored or key).event.value: (key, value) for key, value in pairs}
        if merge := entries.pop("<<", None):
            merged = merge[1].anchored or merge[1]
            for other in merged.children if isinstance(merged.event, events.SequenceStartEvent) else [merged]:
                entries = (other.anchored or other).entries() | entries
        return entries

    def is_block(self, kind: type) -> bool:
        return isinstance(self.event, kind) and not self.event.flow_style  # type: ignore[attr-defined]

    def scalars(self) -> Iterator[_Node]:
        if isinstance(self.event, events.ScalarEvent):
            yield self
        for child in self.children:
            yield from child.scalars()


def _root(text: str) -> _Node:
    stream = YAML(typ="safe", pure=True).parse(text)
    return _node(next(event for event in stream if isinstance(event, events.NodeEvent)), stream, {})


def _node(event: Any, stream: Iterator[Any], anchors: dict[str, _Node]) -> _Node:
    node = _Node(event, event.start_mark.index, event.end_mark.index)
    if isinstance(event, events.CollectionStartEvent):
        while not isinstance(inner := next(stream), events.CollectionEndEvent):
            child = _node(inner, stream, anchors)
            if child.start == child.end and isinstance(event, events.MappingStartEvent) and node.children:
                child.start = child.end = node.children[-1].end  # a key with no value
            node.children.append(child)
        node.end = inner.end_mark.index if event.flow_style else node.children[-1].end
    if isinstance(event, events.AliasEvent):
        node.anchored = anchors[event.anchor]
    elif event.anchor:
        anchors[event.anchor] = node
    return node


class _Splicer:
    """An entry is a key with its value, or a dash with its item. It runs to the end of its last line."""

    def __init__(self, text: str, keep_comments: bool) -> None:
        self._text, self._keep_comments = text, keep_comments

    def patch(self, node: _Node, old: Any, new: Any) -> list[Splice] | None:
        """The splices inside `node` that turn `old` into `new`, or `None` if it must be written anew."""
        if old == new:
            return []
        if new and isinstance(new, dict) and node.is_block(events.MappingStartEvent):
            return self._patch_mapping(node, old, new)
        if new and isinstance(new, list) and node.is_block(events.SequenceStartEvent):
            return self._patch_sequence(node, old, new)
        return self._patch_inline(node, old, new) if node.children else None

    def replace(self, start: int, node: _Node, entry: Any) -> Splice:
        """Write an entry anew. The comment on its first line stays there, and its others move above it."""
        head, _, rest = self._masked(start, node).partition("\n")
        inline = bool(node.children) and not node.is_block(events.CollectionStartEvent)
        first_line, *lines = to_yaml(entry, inline_lists=inline).split("\n")
        above = [comment.strip() for comment in _COMMENT.findall(rest)]
        lines = [*above, first_line + "".join(_COMMENT.findall(head)), *lines]
        return start, self._end(node), self._indented(lines, start)

    def _masked(self, start: int, node: _Node) -> str:
        """An entry's text without its scalars, since a '#' inside one is no comment."""
        end = self._end(node)
        masked = list(self._text[start:end])
        for scalar in node.scalars():
            is_block = scalar.event.style in ("|", ">")
            first = self._text.index("\n", scalar.start) if is_block else scalar.start
            for index in range(first, min(scalar.end, end)):
                masked[index - start] = "\n" if self._text[index] == "\n" else "_"
        return "".join(masked)

    def _patch_inline(self, node: _Node, old: Any, new: Any) -> list[Splice] | None:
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

    def _patch_mapping(self, node: _Node, old: dict[str, Any], new: dict[str, Any]) -> list[Splice] | None:
        pairs = zip(node.children[::2], node.children[1::2], strict=True)
        written = {(key.anchored or key).event.value: (key, value) for key, value in pairs}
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

    def _patch_sequence(self, node: _Node, old: list[Any], new: list[Any]) -> list[Splice] | None:
        items = node.children
        # Only comments stand between an item and the line of its dash.
        after = [node.start - self._column(node.start), *(item.end for item in items[:-1])]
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

    def _insert(self, entry: Any, first: int, after: _Node | None) -> Splice:
        """Add an entry after a sibling, or else before the one that starts at `first`."""
        lines = to_yaml(entry).split("\n")
        if after is None:
            return first, first, self._indented([*lines, ""], first) + " " * self._column(first)
        is_section = isinstance(entry, dict) and isinstance(next(iter(entry.values())), dict)
        gap = [""] * (is_section and self._column(first) <= 2)
        end = self._end_of_comments(first, after)
        return end, end, self._indented(["", *gap, *lines], first)

    def _delete(self, start: int, node: _Node) -> Splice:
        if self._keep_comments and (comments := _COMMENT.findall(self._masked(start, node))):
            return start, self._end(node), self._indented([comment.strip() for comment in comments], start)
        end = self._end(node) if self._keep_comments else self._end_of_comments(start, node)
        start -= self._column(start)
        if not start:
            return 0, end + 1, ""
        has_gap = self._text[start - 2 : start] == "\n\n" and self._text[end + 1 : end + 2] in ("\n", "")
        return start - 1 - has_gap, end, ""

    def _end(self, node: _Node) -> int:
        last = node.start + len(self._text[node.start : node.end].rstrip())
        return self._text.index("\n", last)

    def _end_of_comments(self, start: int, node: _Node) -> int:
        """An entry's end, with the comments below it that are indented further than `start`."""
        end, margin = self._end(node), " " * (self._column(start) + 1)
        while self._text.startswith(f"\n{margin}", end) and _COMMENT.match(self._text, end + 1):
            end = self._text.index("\n", end + 1)
        return end

    def _column(self, index: int) -> int:
        return index - self._text.rfind("\n", 0, index) - 1

    def _starts_line(self, index: int) -> bool:
        return not self._text[index - self._column(index) : index].strip()

    def _indented(self, lines: list[str], start: int) -> str:
        margin = " " * self._column(start)
        return "\n".join([lines[0], *(line and margin + line for line in lines[1:])])
