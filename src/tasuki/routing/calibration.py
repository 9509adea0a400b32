"""From how the router's guesses fared against the model, to the scores at which it may decide.

Too few decisions are checked to count mistakes at each score. So the chance of a mistake is taken to fall
along a logistic curve as the score rises, and every message that went to the model helps to place that
curve. Under the curve lies a floor of disagreement that no score removes: the model's own slips. The
estimate is the Bayesian average over a grid of curves and floors.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]

STEP = 0.025
SCORES = np.arange(0, 2.4, STEP)
"""The thresholds that are considered. Below the first, the router itself would keep the message."""

HALF_LIFE = 2000
"""A trial counts half as much after this many more."""

RISKIEST = 0.2
"""No decision is taken with a greater chance of being wrong, however good the average."""

_MIDPOINT = 0.5
_MIDPOINT_SPREAD = 0.6
# The prior on the slope: each part's weight, median and spread in logs. Most of it is on a shallow slope,
# which expects mistakes well above the scores where they are common. Only many trials prove a steeper one.
_SLOPES = ((0.7, 3.27, 0.07), (0.3, 5.5, 0.18))
_NO_FLOOR = 0.78
_FLOORS = (0.02, 0.035, 0.05, 0.07)
# A model that slips mostly picks another edge. Messages that it keeps are more often a gap in the router.
_KEPT_SHARES = {0.05: 0.75, 0.5: 0.17, 0.95: 0.08}

# A threshold needs this many trials above it for each decision in which `precision` allows one mistake.
_TRIALS_NEEDED = 0.4
_NEARBY_SLOTS = 12
_NEARBY_TRIALS_NEEDED = 4
_DEVIATIONS = 2.5
# If the estimate is out by a standard deviation, mistakes may be this many times what `precision` allows.
# So a router with few trials decides less.
_OVERRUN = 1.2

# The curve that is assumed for trusted examples.
_ASSUMED_MIDPOINT = 0.04
_ASSUMED_SLOPE = 7.0


class Verdict(IntEnum):
    """What the model did with a message for which the router had a guess."""

    AGREED = 0
    KEPT = 1
    SENT_ELSEWHERE = 2


class Calibration(NamedTuple):
    """The lowest score at which to decide, and the precision expected at or above each of `SCORES`."""

    threshold: float
    precisions: Doubles

    def confidence(self, score: float) -> float:
        return float(self.precisions[slot(score)])


def slot(score: float) -> int:
    """Return the index of the highest of `SCORES` that `score` reaches."""
    return min(max(int(score / STEP), 0), len(SCORES) - 1)


def count(slots: Sequence[int], verdicts: Sequence[int]) -> Doubles:
    """Return the weighted number of trials, given oldest first, with each verdict in each slot."""
    counts = np.zeros((len(Verdict), len(SCORES)))
    ages = np.arange(len(slots))[::-1]
    np.add.at(counts, (verdicts, slots), 0.5 ** (ages / HALF_LIFE))
    return counts


def assume(precision: float) -> Calibration:
    """Return the calibration for examples that are trusted without evidence."""
    precisions = 1 - _logistic(_ASSUMED_SLOPE * (_ASSUMED_MIDPOINT - SCORES))
    return Calibration(_lowest(precisions >= precision), precisions)


def measure(counts: Doubles, recent: Sequence[int], precision: float) -> Calibration:
    """Return the calibration that `counts` supports, for traffic whose slots are like the `recent` ones."""
    curves, floor = _posterior(counts)
    mistakes = _average(curves, _grid().mistakes)
    traffic = np.bincount(recent, minlength=len(SCORES)).astype(np.float64) + 1e-3
    by_curve = 1 - _at_or_above(_grid().mistakes * traffic) / _at_or_above(traffic)
    precisions = _average(curves, by_curve)
    doubt = np.sqrt(_average(curves, (by_curve - precisions) ** 2))
    is_precise = (precisions >= precision) & (1 - precisions + doubt <= _OVERRUN * (1 - precision))
    is_safe = mistakes <= max(RISKIEST, 1 - precision)
    threshold = _lowest(is_precise & is_safe & _is_tested(counts, precision))
    taken = threshold <= SCORES
    if _contradicts(counts[:, taken], np.maximum(mistakes[taken], 1 - precision) + floor):
        threshold = np.inf
    return Calibration(threshold, precisions)


def _is_tested(counts: Doubles, precision: float) -> NDArray[np.bool_]:
    """Return whether each threshold has enough trials above it, and some just above it."""
    above = _at_or_above(counts.sum(axis=0))
    well_above = np.pad(above[_NEARBY_SLOTS:], (0, _NEARBY_SLOTS))
    return (above >= _TRIALS_NEEDED / (1 - precision)) & (above - well_above >= _NEARBY_TRIALS_NEEDED)


def _contradicts(counts: Doubles, chances: Doubles) -> bool:
    """Return True if the model disagreed clearly more often than the curve's `chances` say."""
    expected = np.vecdot(chances, counts.sum(axis=0))
    disagreed = counts.sum() - counts[Verdict.AGREED].sum()
    return bool(disagreed > expected + _DEVIATIONS * np.sqrt(expected))


def _posterior(counts: Doubles) -> tuple[Doubles, float]:
    """Return the chance of each of the grid's curves, and the model's own rate of slips."""
    kept = counts[Verdict.KEPT].sum()
    kept_share = (kept + 1) / (kept + counts[Verdict.SENT_ELSEWHERE].sum() + 2)
    grid = _grid()
    likelihoods = _log_likelihoods(min(int(kept_share * 5), 4) / 5 + 0.1)
    log_posterior = grid.log_prior + np.vecdot(likelihoods, counts.ravel().astype(np.float32))
    posterior = np.exp(log_posterior - log_posterior.max())
    posterior = posterior.reshape(len(grid.floors), -1) / posterior.sum()
    floor = np.vecdot(posterior.sum(axis=1), [floor for floor, _ in grid.floors])
    return posterior.sum(axis=0), float(floor)


def _average(chances: Doubles, by_curve: Doubles) -> Doubles:
    average: Doubles = np.einsum("i,ij->j", chances, by_curve)
    return average


class _Grid(NamedTuple):
    """`mistakes` has a row for each curve. `log_prior` has a value for each floor with each curve."""

    mistakes: Doubles
    floors: list[tuple[float, float]]
    log_prior: Doubles


@cache
def _grid() -> _Grid:
    midpoints, slopes = (
        axis.ravel() for axis in np.meshgrid(np.arange(-1, 2, 0.05), np.geomspace(2.2, 8.8, 18))
    )
    mistakes = _logistic(slopes[:, None] * (midpoints[:, None] - SCORES - STEP / 2))
    curve_prior = -0.5 * ((midpoints - _MIDPOINT) / _MIDPOINT_SPREAD) ** 2
    curve_prior += np.log(sum(weight * _log_normal(slopes, *part) for weight, *part in _SLOPES))
    floors = {(0.0, 0.0): _NO_FLOOR}
    for floor in _FLOORS:
        for kept_share, chance in _KEPT_SHARES.items():
            floors[floor, kept_share] = (1 - _NO_FLOOR) * chance / len(_FLOORS)
    log_prior = np.add.outer(np.log(list(floors.values())), curve_prior).ravel()
    return _Grid(mistakes=mistakes, floors=list(floors), log_prior=log_prior)


@lru_cache(maxsize=2)
def _log_likelihoods(kept_share: float) -> Floats:
    """Return the log chance of each verdict in each slot, for each point of the grid.

    `kept_share` is the share of the router's own mistakes in which the model keeps the message.
    """
    grid = _grid()
    blocks = []
    for floor, floor_kept_share in grid.floors:
        own = (1 - floor) * grid.mistakes
        kept = floor * floor_kept_share + own * kept_share
        elsewhere = floor * (1 - floor_kept_share) + own * (1 - kept_share)
        blocks.append(np.log(np.hstack([1 - floor - own, kept, elsewhere]) + 1e-12).astype(np.float32))
    return np.concatenate(blocks)


def _log_normal(values: Doubles, median: float, spread: float) -> Doubles:
    density: Doubles = np.exp(-0.5 * (np.log(values / median) / spread) ** 2) / spread
    return density


def _logistic(values: Doubles) -> Doubles:
    chances: Doubles = 1 / (1 + np.exp(-values))
    return chances


def _at_or_above(values: Doubles) -> Doubles:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


def _lowest(allowed: NDArray[np.bool_]) -> float:
    return float(SCORES[allowed][0]) if allowed.any() else np.inf
