"""The result of one turn, and of one run of a case."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tasuki._utils.schema import to_json, to_text
from tasuki.evals.cases import Case, Turn, parse_calls
from tasuki.evals.checks import Observed, match_calls
from tasuki.usage import Usage

ERROR = "(error)"
"""Stands for the agent of a run that raised."""


class TurnOutcome(Observed, frozen=True, omit_defaults=True):
    """A turn's expectations (`case`) beside what its run did.

    Attributes:
        failed: The checks that it missed. A run that raised `error` misses all of them.
        routed: Whether the local router made a handoff.
        stand_ins: How many effects were not really run.
        verdict: The judge's reason, if there is a rubric.
        eval_usage: What the judge and the simulated user spent, apart from the team's `usage`.
    """

    case: Turn
    failed: list[str]
    status: str
    seconds: float
    error: str = ""
    usage: Usage = Usage()
    routed: bool = False
    stand_ins: int = 0
    verdict: str = ""
    eval_usage: Usage = Usage()

    @property
    def passed(self) -> bool:
        return not (self.failed or self.error)

    def differences(self) -> list[tuple[str, str, str]]:
        """Return each failed check, with what was expected and what came. An error is one difference."""
        if self.error:
            return [("error", "", self.error)]
        return [(check, *self._difference(check)) for check in self.failed]

    def _difference(self, check: str) -> tuple[str, str]:
        if check == "rubric":
            return self.case.rubric or "", self.verdict
        if check == "calls":
            return _listed(parse_calls(self.case.calls)), _listed(self.calls)
        if check == "forbidden":
            _, unasked = match_calls(self.case, self.calls)
            return "no such call", _listed(unasked)
        return _shown(check, getattr(self.case, check)), _shown(check, getattr(self, check))


class Outcome(TurnOutcome, frozen=True, omit_defaults=True):
    """One run of a case. A conversation passes if each of its `turns` does, and its own checks too.

    `repeat` counts the case's runs from 0. `thread` is set if the evaluation had `keep_in`.
    """

    case: Case
    turns: Sequence[TurnOutcome] = ()
    repeat: int = 0
    thread: str = ""

    @property
    def passed(self) -> bool:
        return not (self.failed or self.error) and all(turn.passed for turn in self.turns)

    @property
    def graded(self) -> list[TurnOutcome]:
        """The turns that expect something or raised, and then the case if it has checks of its own."""
        parts = [turn for turn in self.turns if turn.case.checks or turn.error]
        if self.case.checks or self.error:
            parts.append(self)
        return parts


def group_repeats(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """Group outcomes by case. A case's repeats follow each other."""
    groups: list[list[Outcome]] = []
    for outcome in outcomes:
        if outcome.repeat == 0 or not groups:
            groups.append([])
        groups[-1].append(outcome)
    return groups


def _listed(items: list[Any]) -> str:
    return ", ".join(map(str, items)) or "none"


def _shown(check: str, value: Any) -> str:
    if check == "path":
        return " > ".join(value)
    if check == "tools":
        return _listed(sorted(value))
    return "no output" if value is None else to_text(to_json(value))
