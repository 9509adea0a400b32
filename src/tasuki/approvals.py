"""What a paused run waits for, and how a person settles it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from tasuki._utils.schema import to_json, well_formed
from tasuki.errors import TeamError
from tasuki.events import Expiry, PendingKind


@dataclass(frozen=True, slots=True)
class Pending:
    """A call that waits for a person.

    | `kind` | It means | `Approve` | `Reject` | `Answer` |
    |---|---|---|---|---|
    | `approval` | the call has not run | runs it | refuses it | stands in for its result |
    | `question` | the call asked `question` | | declines | answers; it must fit `schema` |
    | `unknown` | it started, and left no result | runs it again | leaves it unknown | gives its result |

    `repeat` marks a call that needs approval only because it succeeded in a run that a fork left behind.
    `job` is the number of the background job that the call is in, or 0 if the run itself waits for it.
    `deadline` is when it expires, in seconds since the epoch.
    """

    id: str
    kind: PendingKind
    agent: str
    tool: str
    arguments: dict[str, Any]
    question: str = ""
    schema: dict[str, Any] | None = None
    call_id: str = ""
    repeat: bool = False
    job: int = 0
    deadline: float | None = None


@dataclass(frozen=True, slots=True)
class Approve:
    """Run the call, with `arguments` in place of the model's if given. The model is told of the edit."""

    arguments: dict[str, Any] | None = None
    by: str | None = None


@dataclass(frozen=True, slots=True)
class Reject:
    """Do not run the call. The model is told `reason`."""

    reason: str = ""
    by: str | None = None


@dataclass(frozen=True, slots=True)
class Answer:
    """Give the call its result."""

    value: Any
    by: str | None = None


Decision = Approve | Reject | Answer


@dataclass(frozen=True, slots=True)
class Deadline:
    """How long a person has, in seconds or as a `timedelta`, and what happens `then`.

    For an approval or a question, `then` is the decision, and `Reject()` by default. For a `Human`, it is the
    name of the agent who gets the thread back, and the team's entry by default.
    """

    after: float | timedelta
    then: Decision | str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.after, int | float | timedelta) and 0 < self.seconds < math.inf):
            raise TeamError(f"A Deadline takes seconds above 0, or a timedelta, not {self.after!r}.")
        if not isinstance(self.then, Decision | str | None):
            raise TeamError(
                "A Deadline's then= takes Approve(), Reject(), Answer(value) or an agent's name, "
                f"not {self.then!r}."
            )
        try:
            self.expiry()
        except ValueError as error:
            raise TeamError(f"A Deadline's outcome is stored, so it must fit JSON: {error}") from None

    @property
    def seconds(self) -> float:
        return self.after.total_seconds() if isinstance(self.after, timedelta) else float(self.after)

    def expiry(self) -> Expiry:
        """Return it as the journal stores it."""
        match self.then:
            case Approve(arguments):
                return Expiry(self.seconds, "approve", to_json(arguments))
            case Answer(value):
                return Expiry(self.seconds, "answer", to_json(value))
            case Reject(reason):
                return Expiry(self.seconds, "reject", well_formed(str(reason or "")))
        return Expiry(self.seconds, to=self.then or "")


def check_deadline(deadline: object, owner: str, *outcomes: type, waits: object = True) -> None:
    """Refuse a deadline that `owner` could not keep: it never `waits`, or it has no such outcome."""
    if deadline is None:
        return
    if not isinstance(deadline, Deadline):
        raise TeamError(f"{owner} takes deadline=Deadline(seconds), not {deadline!r}.")
    if not waits:
        raise TeamError(
            f"{owner} has a deadline, but no approval to wait for. Add approval=True, or drop the deadline."
        )
    if not (deadline.then is None or isinstance(deadline.then, outcomes)):
        choices = " or ".join("an agent's name" if kind is str else kind.__name__ for kind in outcomes)
        raise TeamError(f"{owner} has a deadline whose then= must be {choices}, not {deadline.then!r}.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumed:
    """What a tool that returned `Suspend` is given when it is called again."""

    checkpoint: Any
    decision: Decision
