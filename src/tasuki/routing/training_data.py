"""Routes and examples, merged into one list with one label for each distinct message."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import islice, zip_longest

from tasuki.errors import TeamError, nearest
from tasuki.routing.examples import Example
from tasuki.routing.experience import STAY
from tasuki.routing.text import normalized
from tasuki.routing.turn import RoutedAgents

log = logging.getLogger("tasuki")

MAX_EXAMPLES = 12_000

NOBODY = "none"
"""The agent of an example that should be left to the model."""

_AGREEMENT = 0.8


def descriptions(agents: RoutedAgents) -> list[Example]:
    """Return each distinct description of a route as an example, so that every label has one."""
    described = (
        Example(f"{route.target.replace('_', ' ')}: {route.description}", label)
        for routes in agents.labels.values()
        for label, route in routes.items()
    )
    return list(dict.fromkeys(described))


def everyday_messages() -> list[Example]:
    """Return the built-in messages on everyday subjects, as examples of what an agent keeps."""
    lines = files(__package__).joinpath("background.txt").read_text("utf-8").splitlines()
    return [Example(line, STAY) for line in lines]


def resolve_names(agents: RoutedAgents, names: Iterable[str]) -> dict[str, str]:
    """Return the label that each name in the user's examples stands for, or raise if it is ambiguous."""
    labels = {}
    unknown = []
    for name in names:
        found = labels_for(agents, name)
        if len(found) > 1:
            edges = " or ".join(map(repr, found))
            raise TeamError(f"Several handoffs lead to {name!r}, so label its examples with {edges}.")
        labels[name] = found[0] if found else STAY
        if not found:
            unknown.append(name)
    if unknown:  # one router may serve several teams, so examples for somebody else are no error
        log.warning(
            "The router has examples for %s, to which no handoff leads, and leaves such messages to the "
            "model. %s",
            ", ".join(map(repr, unknown[:5])) + (", ..." if len(unknown) > 5 else ""),
            nearest(unknown[0], [route.target for routes in agents.routes.values() for route in routes]),
        )
    return labels


def merge_examples(
    agents: RoutedAgents, examples: Sequence[Example], labels: dict[str, str]
) -> list[Example]:
    """Return up to `MAX_EXAMPLES` distinct examples, from each label in turn, with labels for agents."""
    on_edges = dict.fromkeys(
        Example(text, label)
        for routes in agents.labels.values()
        for label, route in routes.items()
        for text in route.examples
    )
    labelled = [Example(e.message, labels[e.agent], e.model_labelled) for e in examples if e.agent in labels]
    copies: dict[str, list[Example]] = defaultdict(list)
    for example in [*on_edges, *labelled]:
        copies[normalized(example.message)].append(example)
    copies.pop("", None)

    by_label: dict[str, list[Example]] = defaultdict(list)
    for example in map(_merge_copies, copies.values()):
        by_label[example.agent].append(example)
    in_turn = (example for turn in zip_longest(*by_label.values()) for example in turn if example)
    return list(islice(in_turn, MAX_EXAMPLES))


def _merge_copies(copies: list[Example]) -> Example:
    """Return one example for all copies of a message. If they disagree, it teaches the router to defer."""
    trusted = [example for example in copies if not example.model_labelled] or copies
    [(label, votes)] = Counter(example.agent for example in trusted).most_common(1)
    is_agreed = votes >= _AGREEMENT * len(trusted)
    return Example(trusted[0].message, label if is_agreed else STAY, trusted[0].model_labelled)


def labels_for(agents: RoutedAgents, name: str) -> list[str]:
    """Return the labels that `name` may stand for, trying its exact spelling first."""
    routes = [item for routes in agents.labels.values() for item in routes.items()]
    spellings = (
        [(label, label) for label, _ in routes],
        [(route.name, label) for label, route in routes],
        [(route.target, label) for label, route in routes],
        [(agent, STAY) for agent in agents.routes],
    )
    for spell in (str, normalized):
        wanted = spell(name)
        for known in spellings:
            found = dict.fromkeys(label for spelling, label in known if spell(spelling) == wanted)
            if found:
                return list(found)
    return [STAY] if normalized(name) == NOBODY else []
