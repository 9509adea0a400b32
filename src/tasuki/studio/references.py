"""The places where a team file names a member, in any of their short forms."""

from __future__ import annotations

from typing import Any

from tasuki.teamfile.reading import is_nothing

_EDGE_KEYS = ("handoffs", "delegates", "then", "tool_node")


def listed(written: Any) -> list[Any]:
    """A list of one may be written as its item."""
    return [] if is_nothing(written) else [*written] if isinstance(written, list) else [written]


def target_of(written: Any, key: str = "to") -> str:
    """An edge or a tool may be written as its name alone."""
    return str(written[key] if isinstance(written, dict) else written)


def repoint(data: dict[str, Any], old: str, new: str | None) -> None:
    """Lead all that led to the member `old` to `new`, or with `None` remove it."""
    _repoint(data, "entry", old, new)
    for section in (data.get("agents"), data.get("nodes")):
        for member in section.values() if isinstance(section, dict) else ():
            for key in _EDGE_KEYS if isinstance(member, dict) else ():
                _repoint(member, key, old, new)
    edges = listed(data.get("edges"))
    kept = [edge for edge in edges if _repoint_graph_edge(edge, old, new)]
    if len(kept) < len(edges):
        data["edges"] = kept


def _repoint(owner: dict[str, Any], key: str, old: str, new: str | None) -> None:
    edges = listed(owner.get(key))
    if old not in map(target_of, edges):
        return
    kept = [
        edge if target_of(edge) != old else {**edge, "to": new} if isinstance(edge, dict) else new
        for edge in edges
        if new or target_of(edge) != old
    ]
    if kept:
        owner[key] = kept if isinstance(owner[key], list) else kept[0]
    else:
        del owner[key]


def _repoint_graph_edge(edge: dict[str, Any], old: str, new: str | None) -> bool:
    """False if that leaves it without one of its ends."""
    ends = [end for end in ("from", "to") if edge.get(end)]
    _repoint(edge, "from", old, new)
    if isinstance(routes := edge.get("to"), dict):
        for answer in [*routes]:
            _repoint(routes, answer, old, new)
    else:
        _repoint(edge, "to", old, new)
    return all(edge.get(end) for end in ends)
