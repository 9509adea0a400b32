"""An evaluation's result, to compare, save and show."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tasuki._utils.schema import to_json
from tasuki.errors import UsageError
from tasuki.evals.comparison import Comparison, compare
from tasuki.evals.outcome import Outcome
from tasuki.evals.scores import Scores

FORMAT = 1


class _Saved(Struct):
    tasuki_eval: int
    seconds: float
    outcomes: list[Outcome]


class Report(Scores):
    """How a team did. [The page on evaluations](evals.md#the-report) lists its figures."""

    def compare(self, baseline: Report | str | os.PathLike[str]) -> Comparison:
        """Compare this run against an earlier one, or the file in which that was saved."""
        earlier = baseline if isinstance(baseline, Report) else Report.load(baseline)
        return compare(self.outcomes, earlier.outcomes)

    def to_json(self) -> dict[str, Any]:
        """Return the figures and every outcome, as plain JSON."""
        fields = {
            "tasuki_eval": FORMAT,
            "cases": self.score.total,
            "passed": self.score.passed,
            "accuracy": self.accuracy,
            "interval": list(self.interval),
            "pass_k": {str(k): share for k, share in self.pass_k.items()},
            "turns": self.turn_score,
            "by_check": self.by_check,
            "by_tag": self.by_tag,
            "confusion": self.confusion,
            "mistakes": self.mistakes,
            "usage": msgspec.structs.asdict(self.usage),
            "eval_usage": msgspec.structs.asdict(self.eval_usage),
            "latency": self.latency,
            "seconds": self.seconds,
            "outcomes": self.outcomes,
        }
        return dict(msgspec.to_builtins(fields, enc_hook=to_json))

    def to_html(self, *, title: str = "Evaluation", comparison: Comparison | None = None) -> str:
        """Return one page with plots. It has no script, and fetches nothing."""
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
