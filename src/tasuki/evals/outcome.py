"""What became of one case."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from tasuki._utils.schema import to_json, to_text
from tasuki.evals.cases import Case
from tasuki.usage import Usage

ERROR = "(error)"
"""What stands for the agent of a run that raised."""


class Outcome(Struct, frozen=True, omit_defaults=True):
    """A case beside what its run did.

    `failed` names the checks that it missed: all of them, if the run raised `error`. `routed` says that the
    local router made a handoff, and `stand_ins` counts the effects that were not really run.
    """

    case: Case
    failed: list[str]
    status: str
    seconds: float
    agent: str = ""
    path: list[str] = []
    tools: list[str] = []
    output: Any = None
    error: str = ""
    usage: Usage = Usage()
    routed: bool = False
    stand_ins: int = 0

    @property
    def passed(self) -> bool:
        return not self.failed

    def differences(self) -> list[tuple[str, str, str]]:
        """Each check that failed, with what was expected and what came. An error is one difference."""
        if self.error:
            return [("error", "", self.error)]
        return [(c, _shown(c, getattr(self.case, c)), _shown(c, getattr(self, c))) for c in self.failed]


def _shown(check: str, value: Any) -> str:
    if check == "path":
        return " > ".join(value)
    if check == "tools":
        return ", ".join(sorted(value)) or "none"
    return "no output" if value is None else to_text(to_json(value))
