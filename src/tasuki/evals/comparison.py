"""One run of the cases against an earlier one."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from tasuki._utils.schema import to_json
from tasuki.errors import UsageError
from tasuki.evals.cases import Case
from tasuki.evals.outcome import Outcome
from tasuki.evals.statistics import Share, sign_test
from tasuki.tracing.formatting import counted


class Comparison(Struct, frozen=True):
    """Accuracy `before` and `after`, on the cases that both runs have.

    `p_value` is the chance that luck alone would split `fixed` and `broken` so unevenly.
    """

    before: Share
    after: Share
    fixed: list[Outcome]
    broken: list[Outcome]
    p_value: float

    @property
    def change(self) -> float:
        return (len(self.fixed) - len(self.broken)) / self.after.total

    def __str__(self) -> str:
        text = (
            f"{self.before.value:.1%} → {self.after.value:.1%} on "
            f"{counted(self.after.total, 'shared case')}: {len(self.fixed)} fixed, {len(self.broken)} broken"
        )
        if not (self.fixed or self.broken):
            return text
        chance = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return f"{text} ({'unlikely to be' if self.p_value < 0.05 else 'could be'} chance, {chance})"


def compare(now: Iterable[Outcome], earlier: Iterable[Outcome]) -> Comparison:
    """Cases are paired by their message and expectations, so their order may change."""
    waiting: defaultdict[bytes, deque[Outcome]] = defaultdict(deque)
    for outcome in earlier:
        waiting[_identity(outcome.case)].append(outcome)
    pairs = [(same.popleft(), new) for new in now if (same := waiting[_identity(new.case)])]
    if not pairs:
        raise UsageError(
            "The baseline has none of these cases, so there is nothing to compare. Save a new one."
        )
    fixed = [new for old, new in pairs if new.passed and not old.passed]
    broken = [new for old, new in pairs if old.passed and not new.passed]
    before, after = (Share.of([outcome.passed for outcome in side]) for side in zip(*pairs, strict=True))
    return Comparison(before, after, fixed, broken, sign_test(len(fixed), len(broken)))


def _identity(case: Case) -> bytes:
    tools = None if case.tools is None else sorted(case.tools)
    parts = [to_json(case.message), case.agent, case.path, tools, to_json(case.output)]
    return msgspec.json.encode(parts, order="sorted")
