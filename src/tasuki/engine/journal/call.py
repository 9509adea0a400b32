"""Where one call stands."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Struct

from tasuki import events as ev
from tasuki.tools.recorded import requested_arguments


class Snapshot(Struct, frozen=True):
    """The state as it was after event `seq`."""

    seq: int
    state: dict[str, Any]


class Call(Struct, eq=False):
    """One effect: a model's call, a handoff's hook, a graph node or a `ctx.call`.

    Attributes:
        from_model: It is one of the calls of a model's reply.
        control: It only moves control, as a transfer does.
        started: Its latest start.
        in_flight: Its start is on record, and nothing since.
        suspended: It stopped part-way, and nobody has been asked about that.
        decision: The decision on `asked`.
        edit: The decision that changed its arguments.
        resumes: The checkpoint that it goes on from at its next start, and the decision that it is given.
        reviewing: An `after_tool` hook has yet to see its result.
        review: What the hook made of the result.
        state_before: The state at its first start.
        state_after: The state once its writes were merged, if code made the call.
        caller: The call that it runs under, through a delegate or `ctx.call`.
        effects: The tools, hooks and nodes that have started beneath it, at any depth.
        retry_children: Its failed children that a restart tries again.
        job: The background job that carries it out.
    """

    id: str
    name: str
    arguments: str = "{}"
    control: bool = False
    from_model: bool = False
    attempts: int = 0
    started: ev.ToolStarted | None = None
    in_flight: bool = False
    suspended: bool = False
    asked: ev.Asked | None = None
    decision: ev.Decided | None = None
    approved: bool = False
    edit: ev.Decided | None = None
    resumes: tuple[Any, ev.Decided] | None = None
    result: ev.ToolFinished | None = None
    reviewing: bool = False
    review: ev.ToolReviewed | None = None
    changes: tuple[ev.Change, ...] = ()
    move: ev.Move | None = None
    state_before: Snapshot | None = None
    state_after: Snapshot | None = None
    caller: Call | None = None
    effects: list[Call] | None = None
    retry_children: tuple[str, ...] = ()
    job: int = 0

    @property
    def started_with(self) -> dict[str, Any]:
        """The validated arguments of its latest start, if it has one."""
        return self.started.arguments if self.started else {}

    @property
    def is_finished(self) -> bool:
        return self.result is not None and not self.reviewing

    @property
    def succeeded(self) -> bool:
        return self.result is not None and self.result.outcome == "ok"

    @property
    def is_pending(self) -> bool:
        """Whether it waits for a person."""
        return self.asked is not None and self.decision is None and not self.is_finished

    @property
    def has_checkpoint(self) -> bool:
        """Whether its last question was asked part-way, with more to do."""
        return self.asked is not None and self.asked.checkpoint is not None

    @property
    def may_have_taken_effect(self) -> bool:
        """Whether it started, and has not reported a failure."""
        return self.attempts > 0 and (self.result is None or self.result.outcome in ("ok", "unknown"))

    @property
    def was_resolved_by_human(self) -> bool:
        """Whether a person gave its result, after a crash left that unknown."""
        if self.asked is None or self.decision is None:
            return False
        return self.asked.kind == "unknown" and self.decision.decision == "answer"

    def value(self) -> Any:
        """Return its result as plain JSON."""
        assert self.result is not None
        return msgspec.json.decode(self.result.content) if self.result.is_json else self.result.content


def fingerprint(tool: str, arguments: dict[str, Any]) -> bytes:
    """Return a key that is equal for two calls that would have the same effect."""
    return msgspec.json.encode((tool, arguments), order="sorted")


def fingerprint_of(started: ev.ToolStarted) -> bytes:
    """A repeat is recognised before any middleware runs, so by what its caller asked for."""
    return fingerprint(started.tool, requested_arguments(started))


def child_id(call_id: str, checksum: int, count: int) -> str:
    """Return the id of a function's `count`th `ctx.run` or `ctx.call` with that checksum of its input."""
    return f"{call_id}_{checksum:08x}_{count}"


def caller_id(call_id: str) -> str:
    """Return the id that `child_id` made this one from, or nothing if it did not make it."""
    return call_id.rsplit("_", 2)[0] if call_id.count("_") >= 4 else ""
