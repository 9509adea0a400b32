"""One run of the cases against an earlier one."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import msgspec
from msgspec import Struct

from tasuki._utils.schema import to_json
from tasuki.errors import UsageError
from tasuki.evals.cases import Case, Turn
from tasuki.evals.outcome import Outcome, group_repeats
from tasuki.evals.statistics import Share, sign_test
from tasuki.tracing.formatting import counted


class Comparison(Struct, frozen=True):
    """Accuracy `before` and `after`, on the cases that both runs have.

    A case is `fixed` if it passes more often than before, and `broken` if less. `p_value` is the chance that
    luck alone would split those two so unevenly.
    """

    before: Share
    after: Share
    fixed: list[Outcome]
    broken: list[Outcome]
    p_value: float
    cases: int

    @property
    def change(self) -> float:
        # Exact, so that a drop of just the allowed size is not failed for its rounding.
        before = Fraction(self.before.passed, self.before.total)
        return float(Fraction(self.after.passed, self.after.total) - before)

    def __str__(self) -> str:
        text = (
            f"{self.before.value:.1%} → {self.after.value:.1%} on "
            f"{counted(self.cases, 'shared case')}: {len(self.fixed)} fixed, {len(self.broken)} broken"
        )
        if not (self.fixed or self.broken):
            return text
        likelihood = "unlikely to be" if self.p_value < 0.05 else "could be"
        chance = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return f"{text} ({likelihood} chance, {chance})"


Runs = list[Outcome]
"""The repeats of one case."""


def compare(now: Iterable[Outcome], earlier: Iterable[Outcome]) -> Comparison:
    """Compare two evaluations. Cases are paired by their content, so their order may change."""
    pairs = _pair(group_repeats(earlier), group_repeats(now))
    if not pairs:
        raise UsageError(
            "The baseline has none of these cases, so there is nothing to compare. Save a new one."
        )
    fixed = [_first(new, passed=True) for old, new in pairs if _pass_rate(new) > _pass_rate(old)]
    broken = [_first(new, passed=False) for old, new in pairs if _pass_rate(new) < _pass_rate(old)]
    return Comparison(
        before=_share([old for old, _ in pairs]),
        after=_share([new for _, new in pairs]),
        fixed=fixed,
        broken=broken,
        p_value=sign_test(len(fixed), len(broken)),
        cases=len(pairs),
    )


def _pair(earlier: list[Runs], now: list[Runs]) -> list[tuple[Runs, Runs]]:
    waiting: defaultdict[bytes, deque[Runs]] = defaultdict(deque)
    for runs in earlier:
        waiting[identity(runs[0].case)].append(runs)
    pairs = []
    for runs in now:
        same = waiting[identity(runs[0].case)]
        if same:
            pairs.append((same.popleft(), runs))
    return pairs


def _pass_rate(runs: Runs) -> float:
    return sum(run.passed for run in runs) / len(runs)


def _first(runs: Runs, *, passed: bool) -> Outcome:
    return next(run for run in runs if run.passed == passed)


def _share(cases: Sequence[Runs]) -> Share:
    return Share.of([run.passed for runs in cases for run in runs], repeats=len(cases[0]))


def identity(case: Case) -> bytes:
    """Return what makes two cases the same one, wherever they are in their files."""
    parts = [case.goal, case.recording, *map(_content, (case, *case.turns))]
    return msgspec.json.encode(parts, order="sorted")


def _content(turn: Turn) -> dict[str, Any]:
    content = {name: to_json(getattr(turn, name)) for name in ("message", *turn.checks)}
    if turn.tools:
        content["tools"] = sorted(turn.tools)
    return content
