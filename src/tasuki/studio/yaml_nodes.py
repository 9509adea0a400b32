"""Where each value of a YAML text is written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events

COMMENT = re.compile(r"[ \t]*#.*")


@dataclass(slots=True)
class Node:
    """Where a value is written. A mapping's children are its keys and values in turn."""

    event: Any
    start: int
    end: int
    children: list[Node] = field(default_factory=list)
    anchored: Node | None = None  # what an alias stands for

    @property
    def is_text_block(self) -> bool:
        return self.event.style in ("|", ">")

    def own_entries(self) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys and values by name, as they are written."""
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return {(key.anchored or key).event.value: (key, value) for key, value in pairs}

    def entries(self) -> dict[str, tuple[Node, Node]]:
        """A mapping's keys and values by name, with those that it merges."""
        entries = self.own_entries()
        if merge := entries.pop("<<", None):
            merged = merge[1].anchored or merge[1]
            for other in merged.children if isinstance(merged.event, events.SequenceStartEvent) else [merged]:
                entries = (other.anchored or other).entries() | entries
        return entries

    def is_block(self, kind: type) -> bool:
        return isinstance(self.event, kind) and not self.event.flow_style  # type: ignore[attr-defined]

    def scalars(self) -> Iterator[Node]:
        if isinstance(self.event, events.ScalarEvent):
            yield self
        for child in self.children:
            yield from child.scalars()


def root_of(text: str) -> Node:
    stream = YAML(typ="safe", pure=True).parse(text)
    return _node(next(event for event in stream if isinstance(event, events.NodeEvent)), stream, {})


def _node(event: Any, stream: Iterator[Any], anchors: dict[str, Node]) -> Node:
    node = Node(event, event.start_mark.index, event.end_mark.index)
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


def masked(text: str, start: int, node: Node) -> str:
    """Return an entry's text without its scalars, since a '#' inside one is no comment."""
    end = end_of(text, node)
    letters = list(text[start:end])
    for scalar in node.scalars():
        first = text.index("\n", scalar.start) if scalar.is_text_block else scalar.start
        for index in range(first, min(scalar.end, end)):
            letters[index - start] = "\n" if text[index] == "\n" else "_"
    return "".join(letters)


def end_of(text: str, node: Node) -> int:
    """Return the end of a value's last line."""
    last = node.start + len(text[node.start : node.end].rstrip())
    return text.index("\n", last)


def column_of(text: str, index: int) -> int:
    return index - text.rfind("\n", 0, index) - 1
