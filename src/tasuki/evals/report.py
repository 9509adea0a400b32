"""The outcomes of an evaluation, summed up."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tasuki._utils.schema import to_json
from tasuki.errors import UsageError
from tasuki.evals.cases import CHECKS
from tasuki.evals.comparison import Comparison, compare
from tasuki.evals.outcome import ERROR, Outcome
from tasuki.evals.statistics import Share, percentile
from tasuki.tracing.formatting import counted, dollars, duration
from tasuki.usage import Usage

FORMAT = 1


class Mistake(Struct, frozen=True):
    """One way to be wrong, how often it was, and the first message that showed it."""

    check: str
    expected: str
    got: str
    count: int
    example: str


class _Saved(Struct):
    tasuki_eval: int
    seconds: float
    outcomes: list[Outcome]


class Report:
    """How a team did. `outcomes` are in the order of the cases, and `seconds` is how long they all took."""

    def __init__(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        self.outcomes, self.seconds = list(outcomes), seconds

    def __repr__(self) -> str:
        return f"Report(accuracy={self.score})"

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

    def compare(self, baseline: Report | str | os.PathLike[str]) -> Comparison:
        """This run against an earlier one, or the file in which that was saved."""
        earlier = baseline if isinstance(baseline, Report) else Report.load(baseline)
        return compare(self.outcomes, earlier.outcomes)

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

    def to_json(self) -> dict[str, Any]:
        """The figures and every outcome, as plain JSON."""
        fields = {
            "tasuki_eval": FORMAT,
            "cases": self.score.total,
            "passed": self.score.passed,
            "accuracy": self.accuracy,
            "interval": list(self.interval),
            "by_check": self.by_check,
            "confusion": self.confusion,
            "mistakes": self.mistakes,
            "usage": msgspec.structs.asdict(self.usage),
            "latency": self.latency,
            "seconds": self.seconds,
            "outcomes": self.outcomes,
        }
        return dict(msgspec.to_builtins(fields, enc_hook=to_json))

    def to_html(self, *, title: str = "Evaluation", comparison: Comparison | None = None) -> str:
        """One page with plots. It has no script, and fetches nothing."""
        from tasuki.evals.page import page

        return page(self, title, comparison)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json()` to a file, to compare later runs against."""
        Path(path).write_bytes(msgspec.json.format(msgspec.json.encode(self.to_json()), indent=1) + b"\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Report:
        """Read what `save` wrote."""
        try:
            saved = msgspec.json.decode(Path(path).read_text(encoding="utf-8-sig"), type=_Saved)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not a saved evaluation ({error}). Save one again.") from error
        if saved.tasuki_eval != FORMAT or not saved.outcomes:
            raise UsageError(f"{path} is empty, or from a newer Tasuki. Save the evaluation again.")
        return cls(saved.outcomes, saved.seconds)
