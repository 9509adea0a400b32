"""A team as a Mermaid flowchart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tasuki.agent import Agent
from tasuki.engine.compile.edges import Edge
from tasuki.events import END, START
from tasuki.nodes import Human, Node
from tasuki.remote_agent import RemoteAgent

_ARROWS = {"handoff": "-->", "forced": "==>", "edge": "==>", "conditional": "-.->", "tool": "<-.->"}
_SHAPES = {Agent: "({})", RemoteAgent: "[[{}]]", Human: "[/{}/]"}
_FIXED_IDS = {START: "start", END: "done", None: "any"}
_CAPTIONS = {"forced": "then", "tool": "as tool"}


def mermaid(entry: str, members: Mapping[str, Node], edges: Sequence[Edge]) -> str:
    ids = {name: f"n{index}" for index, name in enumerate(members)} | _FIXED_IDS
    lines = ["flowchart TD", '    start(["start"])']
    lines += [f"    {ids[name]}{_box(node)}" for name, node in members.items() if name != START]
    targets = {edge.target for edge in edges}
    if END in targets:
        lines.append('    done(["end"])')
    if None in targets:
        lines.append('    any{{"any node"}}')
    if entry != START:
        lines.append(f"    start --> {ids[entry]}")
    for edge in edges:
        label = edge.label or _CAPTIONS.get(edge.kind)
        caption = f"|{_text(label)}|" if label else ""
        lines.append(f"    {ids[edge.source]} {_ARROWS[edge.kind]}{caption} {ids[edge.target]}")
    return "\n".join(lines)


def _box(node: Node) -> str:
    shape = next((shape for kind, shape in _SHAPES.items() if isinstance(node, kind)), "[{}]")
    return shape.format(_text(node.name))


def _text(text: str) -> str:
    """Quoted, with whatever Mermaid, Markdown or HTML could read as syntax written as an entity."""
    return '"' + "".join(c if c.isalnum() or c in " ,.?!-_'" else f"#{ord(c)};" for c in text) + '"'
