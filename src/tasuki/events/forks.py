"""Forks within a thread. A journal only grows, so going back is an event too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Literal, TypeVar

from tasuki.events.base import BaseEvent

E = TypeVar("E", bound=BaseEvent)


class Forked(BaseEvent, frozen=True, tag="forked"):
    """The thread goes on as it stood after event `at`, or from nothing if that is 0.

    The events between stay on record, but are no longer part of the conversation.
    """

    type: ClassVar[Literal["forked"]] = "forked"
    at: int


def lineage(events: Sequence[E]) -> tuple[list[E], int]:
    """Return the events that lead to the last of `events`, without those that a fork left behind.

    If `events` start after the journal does, the lineage goes on at the `seq` that is also returned.
    """
    kept = []
    wanted = events[-1].seq if events else 0
    for event in reversed(events):
        if event.seq == wanted:
            kept.append(event)
            wanted = min(event.at, wanted - 1) if isinstance(event, Forked) else wanted - 1
    return kept[::-1], wanted
