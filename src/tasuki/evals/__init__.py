"""Measuring a team against conversations with known answers, and against stored threads."""

from tasuki.evals.cases import Call, Case, Turn
from tasuki.evals.comparison import Comparison
from tasuki.evals.files import append_case, read_cases
from tasuki.evals.outcome import Outcome, TurnOutcome
from tasuki.evals.recordings import case_from_thread
from tasuki.evals.replaying import Divergence, Replay, replay
from tasuki.evals.report import Report
from tasuki.evals.running import evaluate, evaluate_sync

__all__ = [
    "Call",
    "Case",
    "Comparison",
    "Divergence",
    "Outcome",
    "Replay",
    "Report",
    "Turn",
    "TurnOutcome",
    "append_case",
    "case_from_thread",
    "evaluate",
    "evaluate_sync",
    "read_cases",
    "replay",
]
