"""How far a measured share can be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec import Struct

_Z = 1.959964  # for 95%


class Share(Struct, frozen=True):
    """`passed` of `total`, with Wilson's 95% interval, which holds near 0, near 1 and for few cases."""

    passed: int
    total: int
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, verdicts: Sequence[bool], repeats: int = 1) -> Share:
        """Count the true verdicts. One case's `repeats` are alike, so they do not narrow the interval."""
        passed = sum(verdicts)
        total = len(verdicts)
        value = passed / total
        size = total / repeats
        centre = (value * size + _Z**2 / 2) / (size + _Z**2)
        reach = _Z * math.sqrt(value * (1 - value) * size + _Z**2 / 4) / (size + _Z**2)
        low = centre - reach if passed else 0.0
        high = centre + reach if passed < total else 1.0
        return cls(passed=passed, total=total, value=value, low=low, high=high)

    def __str__(self) -> str:
        interval = f"95% interval {self.low:.1%} to {self.high:.1%}"
        return f"{self.value:.1%} ({self.passed:,} of {self.total:,}; {interval})"


def pass_hat_k(runs: Sequence[Sequence[bool]], k: int) -> float:
    """Estimate the chance that a case passes `k` times in a row, from each case's verdicts."""
    return sum(math.comb(sum(verdicts), k) / math.comb(len(verdicts), k) for verdicts in runs) / len(runs)


def sign_test(ups: int, downs: int) -> float:
    """Return the chance of so lopsided a split if ups and downs were equally likely: McNemar's exact test."""
    flips = ups + downs
    base = math.lgamma(flips + 1) - flips * math.log(2)
    tail = sum(
        math.exp(base - math.lgamma(k + 1) - math.lgamma(flips - k + 1)) for k in range(min(ups, downs) + 1)
    )
    return min(1.0, 2 * tail)


def percentile(ordered: Sequence[float], share: float) -> float:
    """Return the percentile by nearest rank, so it is always a value that was measured."""
    return ordered[max(math.ceil(share * len(ordered)) - 1, 0)]
