"""From cross-validation's results to the precision that each threshold can be trusted to hold."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

SCORES = np.linspace(0.05, 1.0, 476)
"""The thresholds that are considered. Below the first, a message resembles no example."""

STRANGERS = 0.4
"""Messages that belong to no route, for each one that does."""

SEPARATION = 19
"""How seldom a stranger outscores an example: once in `SEPARATION + 1` pairs, an ROC area of 0.95."""

PRESUMED_MISTAKES = 50.0
PRESUMED_FADE = 0.1
PRESUMED_TRIALS = 5


def precision_curve(
    scores: NDArray[np.float64], right: NDArray[np.bool_], in_scope: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """A cautious estimate of the precision at each of `SCORES`, from how the held-out examples fared."""
    decided, wrong = _reaching(scores), _reaching(scores[~right])
    # Examples seldom include the messages that nobody foresaw. Under Lehmann's model of an ROC curve, a
    # threshold that passes a share p of the examples passes p ** SEPARATION of those strangers.
    examples = max(int(in_scope.sum()), 1)
    strangers = STRANGERS * examples * (_reaching(scores[in_scope]) / examples) ** SEPARATION
    # A few examples with no mistake prove little, so some mistakes are presumed, mostly at low scores.
    presumed = PRESUMED_MISTAKES * np.exp(-SCORES / PRESUMED_FADE)
    among_examples = (wrong + np.sqrt(wrong) + presumed) / (decided + PRESUMED_TRIALS)
    among_strangers = strangers / (decided + strangers + PRESUMED_TRIALS)
    estimate = 1 - np.maximum(among_examples, among_strangers)
    # A score clears every lower threshold too.
    return np.maximum.accumulate(estimate.clip(0))


def _reaching(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """How many of `scores` reach each threshold."""
    return len(scores) - np.searchsorted(np.sort(scores), SCORES)
