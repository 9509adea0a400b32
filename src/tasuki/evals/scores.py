"""The outcomes of an evaluation, summed up."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from tasuki.evals.cases import CHECKS
from tasuki.evals.outcome import ERROR, Outcome
from tasuki.evals.statistics import Share, percentile
from tasuki.tracing.formatting import counted, dollars, duration
from tasuki.usage import Usage


class Mistake(Struct, frozen=True):
    """One way to be wrong, how often it was, and the first message that showed it."""

    check: str
    expected: str
    got: str
    count: int
    example: str


class Scores:
    """How a team did. `outcomes` are in the order of the cases, and `seconds` is how long they all took."""

    def __init__(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        self.outcomes, self.seconds = list(outcomes), seconds

    def __repr__(self) -> str:
        return f"{type(self).__name__}(accuracy={self.score})"

    def __str__(self) -> str:
        return "\n".join(f"{name:<12} {value}" for name, value in self.summary())

    @cached_property
    def score(self) -> Share:
        """The cases that passed all their checks."""
        return Share.of([outcome.passed for outcome in self.outcomes])

    @property
    def accuracy(self) -> float:
        return self.score.value

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the accuracy on all such messages, if the cases are a fair sample of them."""
        return self.score.low, self.score.high

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    @cached_property
    def by_check(self) -> dict[str, Share]:
        """The score of each check, among the cases that have it."""
        verdicts = {
            c: [c not in o.failed for o in self.outcomes if getattr(o.case, c) is not None] for c in CHECKS
        }
        return {check: Share.of(found) for check, found in verdicts.items() if found}

    @cached_property
    def confusion(self) -> dict[str, dict[str, int]]:
        """`confusion[expected][got]` counts cases by their last agent. A run that raised got "(error)"."""
        matrix: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for outcome in self.outcomes:
            if agent := outcome.case.agent:
                matrix[agent][ERROR if outcome.error else outcome.agent] += 1
            elif path := outcome.case.path:
                matrix[path[-1]][ERROR if outcome.error else outcome.path[-1]] += 1
        return {name: dict(matrix[name].most_common()) for name in sorted(matrix, key=str.casefold)}

    @cached_property
    def mistakes(self) -> list[Mistake]:
        """The commonest first."""
        groups: defaultdict[tuple[str, str, str], list[Outcome]] = defaultdict(list)
        for outcome in self.failures:
            for difference in outcome.differences():
                groups[difference].append(outcome)
        found = [Mistake(*key, len(group), group[0].case.text) for key, group in groups.items()]
        return sorted(found, key=lambda mistake: -mistake.count)

    @cached_property
    def usage(self) -> Usage:
        """Model calls (`requests`), tokens and cost, of all the runs."""
        return sum((outcome.usage for outcome in self.outcomes), Usage())

    @cached_property
    def latency(self) -> dict[str, float]:
        """The seconds that a run took: "p50", "p95" and "max"."""
        ordered = sorted(outcome.seconds for outcome in self.outcomes)
        return {"p50": percentile(ordered, 0.5), "p95": percentile(ordered, 0.95), "max": ordered[-1]}

    def summary(self) -> list[tuple[str, str]]:
        """The headline figures, each with its name."""
        usage, total = self.usage, len(self.outcomes)
        checks = self.by_check.items() if len(self.by_check) > 1 else ()
        lines = [("Accuracy", str(self.score)), *((f"  {check}", str(share)) for check, share in checks)]
        if errors := sum(bool(outcome.error) for outcome in self.outcomes):
            lines.append(("Errors", f"{counted(errors, 'run')} raised, and so failed"))
        if routed := [outcome.passed for outcome in self.outcomes if outcome.routed]:
            lines.append(
                ("Router", f"decided {len(routed) / total:.1%}, of which {Share.of(routed).value:.1%} passed")
            )
        lines.append(("Model calls", f"{usage.requests:,} ({usage.requests / total:.2f} a case)"))
        lines.append(
            ("Latency", ", ".join(f"{name} {duration(took)}" for name, took in self.latency.items()))
        )
        lines.append(("Cost", f"{dollars(usage.cost)} ({counted(usage.total_tokens, 'token')})"))
        if stand_ins := sum(outcome.stand_ins for outcome in self.outcomes):
            lines.append(
                ("Not run", f"{counted(stand_ins, 'call')} of tools, hooks or nodes got a stand-in result")
            )
        return lines
