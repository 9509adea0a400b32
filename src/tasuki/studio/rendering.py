"""New values as YAML, in the style of a team file written by hand."""

from __future__ import annotations

import io
import re
import textwrap
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from tasuki.teamfile.reading import Bare

_WIDTH = 100
_LONG = 70  # longer text is folded under its key
_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff]")  # but for their escapes
_TRUTHS = ("yes", "no", "on", "off")  # text to YAML 1.2, but not to a team file


def to_yaml(value: Any, *, inline_lists: bool = False) -> str:
    """A mapping or a list in block style, with no margin and no final line break."""
    yaml, stream = YAML(typ="rt", pure=True), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = _WIDTH

    def node(item: Any, depth: int) -> Node:
        if isinstance(item, dict):
            pairs = [(scalar(key, is_key=True), node(inner, depth + 1)) for key, inner in item.items()]
            return MappingNode("tag:yaml.org,2002:map", pairs, flow_style=not item)
        if isinstance(item, list):
            inline = inline_lists and depth == 1 and not any(isinstance(i, dict | list) for i in item)
            items = [node(inner, depth + 1) for inner in item]
            return SequenceNode("tag:yaml.org,2002:seq", items, flow_style=inline or not item)
        return scalar(item)

    def scalar(item: Any, *, is_key: bool = False) -> Node:
        text = str(item).lower() if isinstance(item, bool) else str(item)
        is_typed = isinstance(item, Bare) or not isinstance(item, str)
        tag = yaml.resolver.resolve(ScalarNode, text, (is_typed, False))
        return ScalarNode(tag, text, style=None if is_key else _style(text, is_typed))

    yaml.serialize(node(value, 0), stream)
    return (
        textwrap.dedent(stream.getvalue()).rstrip("\n") if isinstance(value, list) else stream.getvalue()[:-1]
    )


def _style(text: str, is_typed: bool) -> str | None:
    if _UNWRITABLE.search(text):
        return '"'
    if "\n" in text:
        return "|"
    if len(text) > _LONG and text == " ".join(text.split()):
        return ">"
    return '"' if text.lower() in _TRUTHS and not is_typed else None
