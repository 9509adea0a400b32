"""The outcomes of an evaluation, summed up."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from tasuki.evals.cases import CHECKS
from tasuki.evals.outcome import ERROR, Outcome, TurnOutcome, group_repeats
from tasuki.evals.statistics import Share, pass_hat_k, percentile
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
        self.outcomes = list(outcomes)
        self.seconds = seconds
        self.repeats = 1 + max((outcome.repeat for outcome in self.outcomes), default=0)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(accuracy={self.score})"

    def __str__(self) -> str:
        return "\n".join(f"{name:<12} {value}" for name, value in self.summary())

    @cached_property
    def score(self) -> Share:
        """The runs of cases that passed all their checks."""
        return Share.of([outcome.passed for outcome in self.outcomes], self.repeats)

    @cached_property
    def turn_score(self) -> Share | None:
        """The turns of conversations that passed, of those that expect something, if there are any."""
        verdicts = [turn.passed for outcome in self.outcomes for turn in outcome.turns if turn.case.checks]
        return Share.of(verdicts, self.repeats) if verdicts else None

    @cached_property
    def pass_k(self) -> dict[int, float]:
        """pass^k for each k up to `repeats`: the chance that a case passes k times out of k."""
        runs = [[outcome.passed for outcome in group] for group in group_repeats(self.outcomes)]
        return {k: pass_hat_k(runs, k) for k in range(1, min(map(len, runs)) + 1)}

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
    def _graded(self) -> list[TurnOutcome]:
        return [part for outcome in self.outcomes for part in outcome.graded]

    @cached_property
    def by_check(self) -> dict[str, Share]:
        """The score of each check, among the cases and turns that have it."""
        verdicts: dict[str, list[bool]] = {check: [] for check in CHECKS}
        for part in self._graded:
            for check in part.case.checks:
                verdicts[check].append(check not in part.failed)
        return {check: Share.of(found, self.repeats) for check, found in verdicts.items() if found}

    @cached_property
    def by_tag(self) -> dict[str, Share]:
        """The score of the cases and turns with each tag."""
        verdicts: defaultdict[str, list[bool]] = defaultdict(list)
        for outcome in self.outcomes:
            for part in (outcome, *(turn for turn in outcome.turns if turn.case.checks)):
                if part.case.tag:
                    verdicts[part.case.tag].append(part.passed)
        return {tag: Share.of(found, self.repeats) for tag, found in verdicts.items()}

    @cached_property
    def confusion(self) -> dict[str, dict[str, int]]:
        """`confusion[expected][got]` counts runs by their last agent. A run that raised got "(error)"."""
        matrix: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for part in self._graded:
            if part.case.agent:
                matrix[part.case.agent][ERROR if part.error else part.agent] += 1
            elif part.case.path:
                matrix[part.case.path[-1]][ERROR if part.error else part.path[-1]] += 1
        return {name: dict(matrix[name].most_common()) for name in sorted(matrix, key=str.casefold)}

    @cached_property
    def mistakes(self) -> list[Mistake]:
        """Each way of being wrong, the commonest first."""
        groups: defaultdict[tuple[str, str, str], list[TurnOutcome]] = defaultdict(list)
        for part in self._graded:
            for difference in part.differences():
                groups[difference].append(part)
        found = [
            Mistake(check=check, expected=expected, got=got, count=len(group), example=group[0].case.text)
            for (check, expected, got), group in groups.items()
        ]
        return sorted(found, key=lambda mistake: -mistake.count)

    @cached_property
    def usage(self) -> Usage:
        """Model calls (`requests`), tokens and cost, of all the runs."""
        return sum((outcome.usage for outcome in self.outcomes), Usage())

    @cached_property
    def eval_usage(self) -> Usage:
        """The same for the judge and the simulated user."""
        return sum((outcome.eval_usage for outcome in self.outcomes), Usage())

    @cached_property
    def run_seconds(self) -> list[float]:
        """The time that each message took to answer."""
        return [run.seconds for outcome in self.outcomes for run in outcome.turns or [outcome]]

    @cached_property
    def latency(self) -> dict[str, float]:
        """The seconds that a run took: "p50", "p95" and "max"."""
        ordered = sorted(self.run_seconds)
        return {"p50": percentile(ordered, 0.5), "p95": percentile(ordered, 0.95), "max": ordered[-1]}

    def summary(self) -> list[tuple[str, str]]:
        """Return the headline figures, each with its name."""
        return [*self._score_lines(), *self._cost_lines()]

    def _score_lines(self) -> Iterator[tuple[str, str]]:
        yield "Accuracy", str(self.score)
        if self.repeats > 1:
            yield "pass^k", ", ".join(f"k={k} {share:.1%}" for k, share in self.pass_k.items())
        if self.turn_score:
            yield "Turns", str(self.turn_score)
        if len(self.by_check) > 1:
            for check, share in self.by_check.items():
                yield f"  {check}", str(share)
        for tag, share in self.by_tag.items():
            yield "Tag", f"{tag}: {share}"
        errors = sum(bool(part.error) for part in self._graded)
        if errors:
            yield "Errors", f"{counted(errors, 'run')} raised, and so failed"
        runs = [run for outcome in self.outcomes for run in outcome.turns or [outcome]]
        routed = [run.passed for run in runs if run.routed]
        if routed:
            yield (
                "Router",
                f"decided {len(routed) / len(runs):.1%}, of which {Share.of(routed).value:.1%} passed",
            )

    def _cost_lines(self) -> Iterator[tuple[str, str]]:
        requests = self.usage.requests
        yield "Model calls", f"{requests:,} ({requests / len(self.outcomes):.2f} a case)"
        yield "Latency", ", ".join(f"{name} {duration(took)}" for name, took in self.latency.items())
        yield "Cost", _spending(self.usage)
        if self.eval_usage.requests:
            yield "Judge, user", _spending(self.eval_usage)
        stand_ins = sum(outcome.stand_ins for outcome in self.outcomes)
        if stand_ins:
            yield "Not run", f"{counted(stand_ins, 'call')} of tools, hooks or nodes got a stand-in result"


def _spending(usage: Usage) -> str:
    return f"{dollars(usage.cost)} ({counted(usage.total_tokens, 'token')})"
