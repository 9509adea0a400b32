"""What a paused run waits for, and how a person settles it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tasuki.events import PendingKind


@dataclass(frozen=True, slots=True)
class Pending:
    """A call that waits for a person.

    | `kind` | It means | `Approve` | `Reject` | `Answer` |
    |---|---|---|---|---|
    | `approval` | the call has not run | runs it | refuses it | stands in for its result |
    | `question` | the call asked `question` | | declines | answers; it must fit `schema` |
    | `unknown` | it started, and left no result | runs it again | leaves it unknown | gives its result |

    `repeat` marks a call that needs approval only because it succeeded in a run that a fork left behind.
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


@dataclass(frozen=True, slots=True, kw_only=True)
class Resumed:
    """What a tool that returned `Suspend` is given when it is called again."""

    checkpoint: Any
    decision: Decision
