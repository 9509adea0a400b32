"""The record of how the router's guesses fared, from which each agent's calibration follows."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from tasuki.routing import calibration
from tasuki.routing.calibration import Calibration, Verdict, slot
from tasuki.routing.classifier import Guess
from tasuki.routing.experience import STAY, Observation

MAX_TRIALS = 6000
RECENT_SCORES = 500

OWN_TRIALS_NEEDED = 5
BORROWED = 0.75
"""The weight of other agents' trials. They share a classifier, but their traffic differs."""

MAX_BORROWED_TRIALS = 1200


class Evidence:
    """The trials under one version of a team. Each is a guess, made before its answer was learned."""

    def __init__(self) -> None:
        self._trials: dict[str, deque[tuple[int, int]]] = {}
        self._recent: dict[str, deque[int]] = {}

    def add(self, observation: Observation, guess: Guess) -> None:
        trials = self._trials.setdefault(observation.agent, deque(maxlen=MAX_TRIALS))
        recent = self._recent.setdefault(observation.agent, deque(maxlen=RECENT_SCORES))
        recent.extend(map(slot, observation.decided))
        if guess.score >= 0:
            recent.append(slot(guess.score))
            trials.append((slot(guess.score), _verdict(guess, observation)))

    def trials(self, agent: str) -> int:
        return len(self._trials.get(agent, ()))

    def calibrate(self, agents: Iterable[str], precision: float) -> dict[str, Calibration]:
        """Return a calibration for each of `agents` that has enough trials of its own."""
        counts = {
            agent: calibration.count(*zip(*trials, strict=True))
            for agent, trials in self._trials.items()
            if trials
        }
        total = sum(counts.values())
        calibrations = {}
        for agent in agents:
            if self.trials(agent) >= OWN_TRIALS_NEEDED:
                others = total - counts[agent]
                weight = min(BORROWED, MAX_BORROWED_TRIALS / max(others.sum(), 1))
                pooled = counts[agent] + weight * others
                calibrations[agent] = calibration.measure(pooled, self._recent[agent], precision)
        return calibrations


def _verdict(guess: Guess, observation: Observation) -> Verdict:
    if observation.label == guess.label:
        return Verdict.AGREED
    return Verdict.KEPT if observation.label == STAY else Verdict.SENT_ELSEWHERE
