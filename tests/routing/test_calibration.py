"""Thresholds from made-up trials, whose true chance of a mistake is known."""

import numpy as np
import pytest

from tasuki.routing import calibration
from tasuki.routing.calibration import Verdict, slot


def mistakes_at(scores, midpoint, slope):
    return 1 / (1 + np.exp(slope * (scores - midpoint)))


def threshold_after(scores, verdicts, precision=0.98):
    slots = [slot(score) for score in scores]
    return calibration.measure(calibration.count(slots, verdicts), slots, precision).threshold


@pytest.mark.parametrize("slips", [0, 0.05])
@pytest.mark.parametrize("precision", [0.9, 0.98])
def test_the_threshold_holds_the_precision_whatever_the_curve(precision, slips):
    chance = np.random.default_rng(0)
    rates = []
    for _ in range(20):
        scores = chance.uniform(0, 2, size=3000)
        mistakes = mistakes_at(scores, chance.uniform(0.3, 0.7), chance.uniform(3, 7))
        is_wrong = (chance.random(3000) < mistakes) | (chance.random(3000) < slips)
        threshold = threshold_after(
            scores, np.where(is_wrong, Verdict.SENT_ELSEWHERE, Verdict.AGREED), precision
        )
        rates.append(mistakes[scores >= threshold].mean())
    assert 0.2 * (1 - precision) < np.mean(rates) <= 1.1 * (1 - precision)
    assert max(rates) <= 1.75 * (1 - precision)


def test_a_few_successes_prove_nothing():
    assert threshold_after([2.0] * 15, [Verdict.AGREED] * 15) == np.inf


def test_one_easy_message_repeated_buys_no_risky_decisions():
    assert 1.9 < threshold_after([2.3] * 2000, [Verdict.AGREED] * 2000) <= 2.3


@pytest.mark.parametrize("verdict", [Verdict.KEPT, Verdict.SENT_ELSEWHERE])
def test_more_disagreement_than_a_models_slips_explain_stops_it(verdict):
    chance = np.random.default_rng(0)
    verdicts = np.where(chance.random(2000) < 0.15, verdict, Verdict.AGREED)
    assert threshold_after(chance.uniform(0.5, 2, size=2000), verdicts) == np.inf
