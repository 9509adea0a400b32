"""Which of the router's decisions go to the model as a check.

It follows continuous sampling plans in quality control: check a few, and after a failure check every one
until enough have passed. This needs no fit, so it reacts from the very next message.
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
_ALARMING_STREAK = 3
_JITTER = 0.3  # so that traffic with a period of its own cannot dodge the checks

_chance = random.SystemRandom()  # a seeded or forked process would check the same turns each time


class Checks:
    """The checks of one agent's decisions. The first `exempt` decisions are not checked.

    A model's slips are scattered, but drift repeats itself. So a guess that the model overrules twice in a
    row, in the same way, is a sign of drift.
    """

    def __init__(self, precision: float, exempt: int = 0) -> None:
        self._allowed = 1 - precision
        self._exempt = exempt
        self._progress = _chance.random()  # evenly spaced checks find drift twice as soon as random ones
        self._failure_rate = 0.0
        self._passes_due = 0
        self._passes_due_by_label: Counter[str] = Counter()
        self._overruled_in_a_row = 0
        self._last_answers: dict[str, str] = {}
        self._passed_since_drift: set[str] | None = None

    def is_due(self, guess: str) -> bool:
        """Return True if the next decision for the label `guess` should go to the model."""
        if self._exempt:
            self._exempt -= 1
            return False
        is_in_doubt = self._passed_since_drift is not None and guess not in self._passed_since_drift
        if is_in_doubt or self._passes_due or self._passes_due_by_label[guess]:
            return True
        excess = max(self._failure_rate - _TOLERANCE * self._allowed, 0)
        self._progress += SHARE + _SHARE_PER_EXCESS * excess
        if self._progress < 1:
            return False
        self._progress = _chance.uniform(-_JITTER, _JITTER)
        return True

    def record(self, guess: str, answer: str) -> None:
        """Take in the model's answer to a check. If it shows drift, every label is checked once more."""
        passed = answer == guess
        self._failure_rate += ((not passed) - self._failure_rate) / _MEMORY
        self._passes_due = _after(self._passes_due, passed)
        self._passes_due_by_label[guess] = _after(self._passes_due_by_label[guess], passed)
        if self._is_overruled_again(guess, answer):
            self._passed_since_drift = set()
        elif passed and self._passed_since_drift is not None:
            self._passed_since_drift.add(guess)

    def record_near_miss(self, guess: str, answer: str) -> None:
        """Take in the model's answer to a guess that was nearly sure enough. It is a free early sign."""
        self._overruled_in_a_row = self._overruled_in_a_row + 1 if answer != guess else 0
        if self._overruled_in_a_row >= _ALARMING_STREAK:
            self._passes_due = max(self._passes_due, 1)
        if self._is_overruled_again(guess, answer):
            self._passes_due_by_label[guess] = max(self._passes_due_by_label[guess], 1)

    def _is_overruled_again(self, guess: str, answer: str) -> bool:
        last = self._last_answers.get(guess)
        self._last_answers[guess] = answer
        return answer != guess and answer == last


def _after(passes_due: int, passed: bool) -> int:
    if passed:
        return max(passes_due - 1, 0)
    return min(passes_due + PASSES_PER_FAILURE, MAX_PASSES_DUE)
