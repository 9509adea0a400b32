"""Which of the router's decisions go to the model as a check.

It follows continuous sampling plans in quality control: check a few at random, and after a failure check
every one until enough have passed. This needs no fit, so it reacts from the very next message.
"""

from __future__ import annotations

import random
from collections import Counter

SHARE = 0.02
"""The share of decisions that is checked while all is well."""

PASSES_PER_FAILURE = 4
MAX_PASSES_DUE = 30

_MEMORY = 30  # about how many checks the failure rate covers
_TOLERANCE = 2.5
_SHARE_PER_EXCESS = 2.0

_chance = random.SystemRandom()  # a seeded or forked process would check the same turns each time


class Checks:
    """The checks of one agent's decisions. The first `exempt` decisions are not checked."""

    def __init__(self, precision: float, exempt: int = 0) -> None:
        self._allowed = 1 - precision
        self._exempt = exempt
        self._failure_rate = 0.0
        self._passes_due = 0
        self._passes_due_by_label: Counter[str] = Counter()

    def is_due(self, label: str) -> bool:
        """Return True if the next decision for `label` should go to the model."""
        if self._exempt:
            self._exempt -= 1
            return False
        if self._passes_due or self._passes_due_by_label[label]:
            return True
        excess = max(self._failure_rate - _TOLERANCE * self._allowed, 0)
        return _chance.random() < SHARE + _SHARE_PER_EXCESS * excess

    def record(self, label: str, *, passed: bool) -> None:
        self._failure_rate += ((not passed) - self._failure_rate) / _MEMORY
        self._passes_due = _after(self._passes_due, passed)
        self._passes_due_by_label[label] = _after(self._passes_due_by_label[label], passed)


def _after(passes_due: int, passed: bool) -> int:
    if passed:
        return max(passes_due - 1, 0)
    return min(passes_due + PASSES_PER_FAILURE, MAX_PASSES_DUE)
