"""The places where a team file names a member, in any of their short forms."""

from __future__ import annotations

from typing import Any

from tasuki.studio.yaml_edit import Renamed
from tasuki.teamfile.document import MEMBER_SECTIONS
from tasuki.teamfile.reading import is_nothing

_EDGE_KEYS = ("handoffs", "delegates", "then", "tool_node")


def listed(written: Any) -> list[Any]:
    """A list of one may be written as its item."""
    return [] if is_nothing(written) else [*written] if isinstance(written, list) else [written]


def target_of(written: Any, key: str = "to") -> str:
    """An edge or a tool may be written as its name alone."""
    return str(written[key] if isinstance(written, dict) else written)


def long_form(written: Any, key: str) -> dict[str, Any]:
    return written if isinstance(written, dict) else {key: written}


def short_form(written: dict[str, Any]) -> Any:
    return written if len(written) > 1 else next(iter(written.values()))


def members_of(data: Any) -> dict[str, Any]:
    """Return each member's settings by its name. `data` need not be a valid team."""
    sections = [data.get(section) for section in MEMBER_SECTIONS] if isinstance(data, dict) else []
    return {name: member for found in sections if isinstance(found, dict) for name, member in found.items()}


def rename(data: dict[str, Any], old: str, new: str) -> None:
    for section in MEMBER_SECTIONS:
        if old in (members := data.get(section) or {}):
            data[section] = {Renamed(new, old) if name == old else name: members[name] for name in members}
    repoint(data, old, new)


def repoint(data: dict[str, Any], old: str, new: str | None) -> None:
    """Lead all that led to the member `old` to `new`, or with `None` remove it."""
    _repoint(data, "entry", old, new)
    for member in members_of(data).values():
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
