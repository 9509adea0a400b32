"""Measuring a team against cases with known answers."""

from tasuki.evals.cases import Case
from tasuki.evals.comparison import Comparison
from tasuki.evals.files import append_case, read_cases
from tasuki.evals.outcome import Outcome
from tasuki.evals.report import Report
from tasuki.evals.running import evaluate, evaluate_sync

__all__ = [
    "Case",
    "Comparison",
    "Outcome",
    "Report",
    "append_case",
    "evaluate",
    "evaluate_sync",
    "read_cases",
]
