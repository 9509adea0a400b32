"""Running the guardrails that may rewrite a value.

They run before the value is recorded, one after another. Whatever one of them starts with `ctx.run` or
`ctx.call` is given the original, so that runs on a scratch thread, of which only the cost is kept.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import Json
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Halt
from tasuki.engine.journal.thread import Thread, new_id
from tasuki.engine.journal.writer import Journal
from tasuki.engine.steps.context import LiveContext
from tasuki.errors import CallbackError
from tasuki.guardrails import Guardrail, Rewrite, Stage
from tasuki.messages import Message

Record = Callable[[ev.StoredEvent], None]


def rewriters(guardrails: Iterable[Guardrail], stage: Stage) -> list[Guardrail]:
    return [guardrail for guardrail in guardrails if guardrail.rewrites and guardrail.on == stage]


class Review:
    """One value's way through the guardrails that may rewrite it.

    `opening` is the start of the run, while that has yet to be recorded. `record` takes its events, if they
    are not to be recorded at once.

    Attributes:
        rewritten: The names of those that changed it.
        blocker: The one that blocked it, if any, and its `reason`.
    """

    def __init__(
        self,
        cursor: FrameCursor,
        stage: Stage,
        *,
        opening: ev.RunStarted | None = None,
        record: Record | None = None,
    ) -> None:
        self.rewritten: list[str] = []
        self.blocker: Guardrail | None = None
        self.reason = ""
        self._cursor = cursor
        self._stage = stage
        self._record = record or cursor.record
        self._opening = opening
        self._spent: list[ev.ModelSpent] = []

    async def apply(
        self, guardrails: Sequence[Guardrail], value: Any, adopt: Callable[[Any, Any], Any]
    ) -> Any:
        """Return `value` after each guardrail in turn. `adopt(old, new)` checks and converts a rewrite."""
        for guardrail in guardrails:
            verdict = await self.ask(guardrail, value)
            if self.blocker:
                break
            if verdict:
                value = self.adopt(guardrail, adopt, value, verdict)
        return value

    async def ask(self, guardrail: Guardrail, value: Any) -> Rewrite | None:
        """Return the guardrail's rewrite. If it blocks instead, note that."""
        verdict: Rewrite | str | None = await self._call(guardrail, value)
        if isinstance(verdict, str):
            self.blocker = guardrail
            self.reason = verdict
            return None
        return verdict

    def adopt(
        self, guardrail: Guardrail, convert: Callable[[Any, Any], Any], old: Any, rewrite: Rewrite
    ) -> Any:
        try:
            new = convert(old, rewrite.value)
        except ValueError as error:
            raise CallbackError(
                f"The Rewrite of the guardrail {guardrail.name!r} does not fit: {error}."
            ) from None
        if new != old and guardrail.name not in self.rewritten:
            self.rewritten.append(guardrail.name)
        return new

    def record(self, digest: str = "", output: Json = None) -> None:
        """Record the cost, and any rewrite. The value that a `digest` names is not reviewed again."""
        self.record_cost()
        digest = "" if self.blocker else digest
        if self.rewritten or digest:
            self._record(
                ev.Reviewed(stage=self._stage, rewritten=tuple(self.rewritten), digest=digest, output=output)
            )

    def record_cost(self) -> None:
        for event in self._spent:
            self._record(event)
        self._spent = []

    async def _call(self, guardrail: Guardrail, value: Any) -> Any:
        role = f"The guardrail {guardrail.name!r}"
        ctx = _ScratchContext(self._cursor, self._opening)
        try:
            return await ctx.call_unrecorded(role, guardrail.verdict, value)
        except Halt:
            raise CallbackError(f"{role} runs before anything is recorded, so it cannot pause.") from None
        finally:
            self._spent += ctx.spent()


def guardrail_costs(scratch: Thread) -> list[ev.ModelSpent]:
    """Return the model calls that guardrails made in a scratch thread, without their text."""
    return [
        ev.ModelSpent(reason="guardrail", model=e.model, usage=e.usage, seconds=e.seconds, agent=e.agent)
        for e in scratch.events
        if isinstance(e, ev.ModelReplied | ev.ModelSpent)
    ]


def digest_of(stage: Stage, guardrails: Sequence[Guardrail], value: Json) -> str:
    """Return a key for the fact that `value` has been through these guardrails."""
    fact = (stage, [guardrail.name for guardrail in guardrails], value)
    return hashlib.blake2b(msgspec.json.encode(fact, order="sorted"), digest_size=12).hexdigest()


def was_reviewed(cursor: FrameCursor, digest: str) -> bool:
    events = cursor.thread.events
    first = cursor.thread.run.started.seq if cursor.thread.run.started else 0
    for index in range(len(events) - 1, first - 1, -1):
        event = events[index]
        if type(event) is ev.Reviewed and event.digest == digest:
            return True
    return False


class _ScratchContext(LiveContext):
    """Reads the real run, and starts its children in a thread that is never stored."""

    def __init__(self, cursor: FrameCursor, opening: ev.RunStarted | None) -> None:
        scratch = _scratch_cursor(cursor, opening)
        super().__init__(scratch, scratch.frame.step.id)
        self._real = LiveContext(cursor, self.call_id)
        self._opening = opening
        self.thread = self._real.thread

    @property
    def input(self) -> Any:
        return super().input if self._opening else self._real.input

    @property
    def messages(self) -> list[Message]:
        frame = self._real._cursor.frame
        return frame.history.visible((*frame.team, self.agent))

    def emit(self, data: Any) -> None:
        self._real.emit(data)

    def spent(self) -> list[ev.ModelSpent]:
        return guardrail_costs(self._cursor.thread)


def _scratch_cursor(cursor: FrameCursor, opening: ev.RunStarted | None) -> FrameCursor:
    thread = Thread()
    thread.root.scope.state = cursor.frame.scope.state
    run = replace(cursor.run, journal=Journal(thread))
    checks = tuple(g for g in cursor.options.guardrails if g.on == "tool" and not g.rewrites)
    scratch = FrameCursor(run, thread.root, replace(cursor.options, guardrails=checks, holds_text=False))
    is_under_way = opening is None
    opening = opening or ev.RunStarted(run="", messages=[], agent=cursor.frame.agent)
    scratch.record(replace(opening, run=new_id(), format=ev.JOURNAL_FORMAT))
    if is_under_way:
        thread.run.spending = cursor.thread.run.spending.copy()
    return scratch
