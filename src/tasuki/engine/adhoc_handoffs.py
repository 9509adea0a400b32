"""Edges that a `Command` or a person brought, rather than the team declared.

No journal can hold their code.
"""

from __future__ import annotations

import threading

from tasuki.events import Sharing
from tasuki.filters import ContextRule, Filter, Redact
from tasuki.handoff import Handoff

_MOST_EDGES = 10_000


class AdhocHandoffs:
    """Keeps the latest of them in memory, for as long as the team lives."""

    def __init__(self) -> None:
        self._edges: dict[str, Handoff] = {}
        self._filters: dict[str, Filter] = {}
        self._lock = threading.Lock()

    def add(self, key: str, edge: Handoff) -> None:
        if not (callable(edge.context) or edge.on_handoff or edge.approval):
            return
        with self._lock:
            self._edges[key] = edge
            if len(self._edges) > _MOST_EDGES:
                del self._edges[next(iter(self._edges))]
            if callable(edge.context) and is_unique_name(filter_name(edge.context)):
                self._filters[filter_name(edge.context)] = edge.context

    def edge(self, key: str) -> Handoff | None:
        return self._edges.get(key)

    def filter(self, key: str, name: str) -> Filter | None:
        edge = self._edges.get(key)
        return edge.context if edge and callable(edge.context) else self._filters.get(name)


def sharing_of(context: ContextRule) -> Sharing:
    """Return the kind of an edge's `context`, as the journal has it."""
    return "filter" if callable(context) else context


def filter_name(function: ContextRule) -> str:
    """Return a name for a filter that is the same in every process, or nothing for any other context."""
    if isinstance(function, str):
        return ""
    if isinstance(function, Redact):
        return repr(function)
    if hasattr(function, "__code__") and not hasattr(function, "__self__"):
        return f"{function.__module__}.{function.__qualname__}"
    return f"<{type(function).__qualname__}>"


def is_unique_name(name: str) -> bool:
    """Return False for the name of a lambda, a closure or an object, which many filters may share."""
    return bool(name) and "<" not in name
