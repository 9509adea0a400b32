"""One node of a trace."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from tasuki.usage import Usage

Kind = Literal["run", "job", "agent", "fan_out", "model", "router", "tool", "wait", "note"]


class Span(Struct):
    """A stretch of a thread. `msgspec.to_builtins` turns it into plain JSON.

    | `kind` | `name` | `input` | `output` | `status` |
    |---|---|---|---|---|
    | `run` | "run" | the message | the answer or error | the run's |
    | `job` | the tool | the arguments | | the outcome, "running", "paused" or "cancelled" |
    | `agent` | the agent or node | how control came to it | a delegate's error | "ok" or "error" |
    | `fan_out` | "fan-out" | the branches' nodes | | "ok" |
    | `model` | the model | | its text or error | "ok", or the `reason` of its `model_spent` |
    | `router` | "router" | its confidence | its choice | "ok" |
    | `tool` | the tool | the arguments | the result | the outcome, "unsent", "open", "paused" or "stopped" |
    | `wait` | its kind | what was asked | who decided | the decision, "edit", "open" or "dropped" |
    | `wait` | "retry" | the model to try next | why the attempt failed | "ok" |
    | `note` | the event's type | a title | what happened | "ok" or "blocked" |

    Attributes:
        seq: The event that opened it. For a model call, `Threads.request` takes that.
        part: Tells apart the retries and hosted calls of one model call, from 1.
        start: A Unix time. It, `end` and `usage` cover the span's children.
        idle: The seconds between those in which the run was stopped, as before a fork or after a crash.
        detail: A person's answer or reason, or the call that they edited. For a model, the tools it called.
        job: The number of a job, or of the job whose outcome a follow-up run reports.
        deadline: When a wait for a person expires, as a Unix time.
    """

    kind: Kind
    name: str
    agent: str
    seq: int
    start: float
    end: float
    status: str = "ok"
    input: Any = None
    output: Any = None
    usage: Usage = Usage()
    children: list[Span] = []
    idle: float = 0.0
    detail: str = ""
    part: int = 0
    job: int = 0
    deadline: float | None = None

    @property
    def seconds(self) -> float:
        """How long it took. A wait for a person counts, and `idle` does not."""
        return self.end - self.start - self.idle

    def walk(self, depth: int = 0) -> Iterator[tuple[int, Span]]:
        """Yield this span and all beneath it, parents first, each with its depth."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)
