"""Walks over directed graphs of names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping


def reachable(starts: Iterable[str], following: Callable[[str], Iterable[str]]) -> set[str]:
    """Return `starts`, and every name that they lead to."""
    found = set(starts)
    frontier = list(found)
    while frontier:
        fresh = set(following(frontier.pop())) - found
        found |= fresh
        frontier += fresh
    return found


def cycles(following: Mapping[str, str]) -> Iterator[list[str]]:
    """Yield each cycle of a graph in which a name leads to at most one other."""
    unvisited = dict(following)
    for name in following:
        trail = []
        while name in unvisited:
            trail.append(name)
            name = unvisited.pop(name)
        if name in trail:
            yield trail[trail.index(name) :]
