"""What a team tells its owner when no caller is there to see it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from tasuki.result import Result

NoticeKind = Literal["paused", "held", "answered", "failed"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    """Given to a team's `notify`, with the thread's latest `result`.

    | `kind` | It means |
    |---|---|
    | `paused` | a run or a background job waits for a decision: see `result.pending` |
    | `held` | a person has the thread, and there is something new in it for them |
    | `answered` | a run that nobody was waiting for has answered: pass `result.output` to the user |
    | `failed` | such a run has failed |
    """

    kind: NoticeKind
    thread: str
    result: Result[Any, Any]
