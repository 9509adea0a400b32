"""Moving the comments of one entry in YAML text, so that they stay with an edge or a tool that moves."""

from __future__ import annotations

import re
from typing import NamedTuple

from ruamel.yaml import events

from tasuki.studio.yaml_nodes import COMMENT, Node, column_of, end_of, masked, root_of
from tasuki.teamfile.problems import Place

_DASH_BEFORE = re.compile(r"^[ \t]*-(\s+#.*)*\s+\Z", re.MULTILINE)


class Comments(NamedTuple):
    """`beside` ends an entry's first line, and holds the space before its '#'."""

    above: tuple[str, ...] = ()
    beside: str = ""


def lift(text: str, place: Place) -> tuple[str, Comments]:
    """Return the text without the comments that are in the entry at `place` or just above it, and those."""
    text = text if text.endswith("\n") else f"{text}\n"
    start, node, is_exact = _entry(text, place)
    if not is_exact:
        return text, Comments()
    top = _top_of_comments(text, start)
    end = end_of(text, node)
    kept = []
    found = []
    for line, mask in zip(text[start:end].split("\n"), masked(text, start, node).split("\n"), strict=True):
        comment = COMMENT.search(mask)
        found.append(comment[0] if comment else "")
        if not comment or comment.start():
            kept.append(line[: comment.start()] if comment else line)
    above = [comment.strip() for comment in (*text[top:start].split("\n"), *found[1:]) if comment]
    return text[:top] + "\n".join(kept) + text[end:], Comments(tuple(above), found[0])


def put(text: str, place: Place, comments: Comments) -> str:
    """Return the text with `comments` on the entry at `place`, or on the nearest that starts a line."""
    start, node, _ = _entry(text, place)
    line_end = text.index("\n", start)
    first_line = masked(text, start, node).partition("\n")[0]
    is_cut = any(part.start < line_end < part.end and not part.is_text_block for part in node.scalars())
    above, beside = comments
    if beside and (is_cut or "#" in first_line):
        above, beside = (*above, beside.strip()), ""
    margin = first_line[: len(first_line) - len(first_line.lstrip())]
    lines = [*(margin + comment for comment in above), text[start:line_end] + beside]
    return text[:start] + "\n".join(lines) + text[line_end:]


def _entry(text: str, place: Place) -> tuple[int, Node, bool]:
    """Follow `place` through block style. Return the last entry's line and value, and if it is `place`."""
    node = root_of(text)
    start = node.start - column_of(text, node.start)
    for step in place:
        found = _child(text, node, step)
        if found is None:
            return start, node, False
        start, node = found
    return start, node, True


def _child(text: str, node: Node, step: str | int) -> tuple[int, Node] | None:
    if isinstance(step, int) and node.is_block(events.SequenceStartEvent):
        item = node.children[step]
        dash = _DASH_BEFORE.search(text, node.start - column_of(text, node.start), item.start)
        return (dash.start(), item) if dash else None
    if node.is_block(events.MappingStartEvent) and (entry := node.own_entries().get(str(step))):
        key, value = entry
        return key.start - column_of(text, key.start), value
    return None


def _top_of_comments(text: str, start: int) -> int:
    """Return the start of the comment lines above a line that have its indentation."""
    margin = re.compile(" *").findall(text, start, text.index("\n", start))[0]
    while start:
        previous = text.rfind("\n", 0, start - 1) + 1
        if not text.startswith(f"{margin}#", previous):
            break
        start = previous
    return start
