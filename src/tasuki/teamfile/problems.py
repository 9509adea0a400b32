"""What is wrong with a team file, and where."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from tasuki.errors import TeamError

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value, such as `("agents", "triage", "handoffs", 0)`."""

MOST_PROBLEMS = 50
_MOST_SHOWN = 20


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault. Lines and columns count from 1."""

    message: str
    line: int = 1
    column: int = 1
    place: Place = ()


class TeamFileError(TeamError):
    """A team file cannot be read or built. `problems` lists each fault that was found, in order."""

    def __init__(self, file: str, problems: Iterable[Problem]) -> None:
        self.file = file
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: (problem.line, problem.column))
        super().__init__(file, self.problems)

    def __str__(self) -> str:
        lines = [f"{self.file}:{problem.line}: {problem.message}" for problem in self.problems[:_MOST_SHOWN]]
        unshown = len(self.problems) - len(lines)
        return "\n".join([*lines, f"... and {unshown} more."] if unshown else lines)


class Fault(ValueError):
    """A fault at `place`, raised by code that knows neither the file nor its lines."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place
