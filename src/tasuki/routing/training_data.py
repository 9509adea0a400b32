"""Routes and examples, merged into one list with one label for each distinct message."""

from __future__ import annotations

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from tasuki.errors import TeamError, nearest
from tasuki.routing.base import Route
from tasuki.routing.examples import Example

log = logging.getLogger("tasuki")

MAX_EXAMPLES = 12_000
"""The fit is exact, so its memory grows with the square of this: to about 300 MB."""

NO_ROUTE = -1
NOBODY = "none"
"""The agent of an example that should be left to the model."""

_AGREEMENT = 0.8


class Lesson(NamedTuple):
    """A text and the index of its route. A `trial` is like a user's message, so it can test the fit."""

    text: str
    label: int
    trial: bool


def gather_lessons(routes: Sequence[Route], examples: Sequence[Example]) -> list[Lesson]:
    """A lesson for each route's description, then up to `MAX_EXAMPLES`, taken from each route in turn."""
    own = [(text, label, False) for label, route in enumerate(routes) for text in route.examples]
    copies: dict[str, list[tuple[str, int, bool]]] = defaultdict(list)
    # A copy of a held-out message would give its answer away.
    for text, label, model_labelled in sorted([*own, *_labelled(routes, examples)], key=lambda row: row[2]):
        if words := _loosely(text):
            copies[words].append((text, label, model_labelled))
    by_label: dict[int, list[Lesson]] = defaultdict(list)
    for lesson in map(_settle, copies.values()):
        by_label[lesson.label].append(lesson)
    in_turn = (lesson for turn in zip_longest(*by_label.values()) for lesson in turn if lesson)
    descriptions = [
        Lesson(f"{route.target.replace('_', ' ')}: {route.description}", label, trial=False)
        for label, route in enumerate(routes)
    ]
    return [*descriptions, *islice(in_turn, MAX_EXAMPLES)]


def _settle(copies: list[tuple[str, int, bool]]) -> Lesson:
    """One lesson for all copies of a message, most trusted first. If they disagree, it teaches to defer."""
    text, _, rank = copies[0]
    votes = Counter(label for _, label, model_labelled in copies if model_labelled == rank)
    [(label, count)] = votes.most_common(1)
    agreed = count >= _AGREEMENT * votes.total()
    return Lesson(text, label if agreed else NO_ROUTE, trial=agreed)


def _labelled(routes: Sequence[Route], examples: Sequence[Example]) -> Iterator[tuple[str, int, bool]]:
    """Each example with the index of the route that it names, by edge or by agent."""
    labels = {agent: _find(routes, agent) for agent in {example.agent for example in examples}}
    _check_names(
        routes, {example.agent: labels[example.agent] for example in examples if not example.model_labelled}
    )
    for example in examples:
        found = labels[example.agent]
        if len(found) == 1:
            yield example.message, found[0], example.model_labelled
        elif not example.model_labelled:  # a store also holds the decisions of agents with other edges
            yield example.message, NO_ROUTE, False


def _find(routes: Sequence[Route], name: str) -> list[int]:
    for spell in (str, _loosely):
        for names in ([route.name for route in routes], [route.target for route in routes]):
            if found := [label for label, known in enumerate(names) if spell(known) == spell(name)]:
                return found
    return [NO_ROUTE] if _loosely(name) == NOBODY else []


def _loosely(text: str) -> str:
    """Just the words of `text`, in one case."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()))


def _check_names(routes: Sequence[Route], labels: dict[str, list[int]]) -> None:
    for name, found in labels.items():
        if len(found) > 1:
            edges = " or ".join(repr(routes[label].name) for label in found)
            raise TeamError(f"Several handoffs lead to {name!r}, so label its examples with {edges}.")
    # One router may serve several agents, so examples for somebody else are no error.
    if unknown := [name for name, found in labels.items() if not found]:
        log.warning(
            "The router has examples for %s, to which this agent has no handoff, and leaves such messages "
            "to the model. %s",
            ", ".join(map(repr, unknown[:5])) + (", ..." if len(unknown) > 5 else ""),
            nearest(unknown[0], [route.target for route in routes]),
        )
