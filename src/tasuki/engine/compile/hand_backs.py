"""Describing an edge back to the entry by where the entry can lead.

A specialist that is offered only "the front desk" tries its own tools on a subject that is another's.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from tasuki.engine import prompts
from tasuki.handoff import Handoff

_LONGEST = 1000  # characters, which every call to the specialist pays for


def with_onward_subjects(edge: Handoff, onward: Sequence[Handoff], within_reach: Collection[str]) -> Handoff:
    """Add to `edge`'s description those of the entry's `onward` edges that lead out of the agent's reach.

    An edge with a `when` is left out, since it may be closed.
    """
    subjects = []
    length = 0
    for other in onward:
        if other.target not in within_reach and not other.when:
            subjects.append(other.description)
            length += len(other.description)
            if length > _LONGEST:
                return edge.described_further(prompts.ALSO_FOR_THE_REST)
    return edge.described_further(prompts.ALSO_FOR.format(subjects=" ".join(subjects))) if subjects else edge
