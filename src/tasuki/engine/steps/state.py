"""Merging the writes of finished steps into the state."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

from tasuki import events as ev
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call, Snapshot
from tasuki.engine.journal.frame import Scope, Write
from tasuki.engine.journal.patches import is_stale, patched
from tasuki.engine.state_type import StateType
from tasuki.errors import CallbackError, StateError

log = logging.getLogger("tasuki")


class _Refusal(NamedTuple):
    """A change that was not merged. One that `is_fatal` shows a mistake in the team's code."""

    write: Write
    field: str
    reason: str
    is_fatal: bool


def merge_writes(cursor: FrameCursor, *, strict: bool = True) -> None:
    """Merge the frame's writes in order. Of two that clash the first stands, and the other is reported.

    Parallel branches that clash always will, so if `strict`, that stops the run, as an invalid value does.
    """
    _record(cursor, cursor.frame.writes, strict=strict)


def merge_call_writes(cursor: FrameCursor, call: Call) -> None:
    """Merge one call's writes now, so that the next call of the same reply reads them."""
    _record(cursor, [Write(call.name, call.changes, call=call)], strict=True, call_id=call.id)


def state_after(cursor: FrameCursor, call: Call) -> Snapshot | None:
    """Return the state with the writes of a call that have yet to be merged, if it has any."""
    if not call.changes:
        return None
    changes, _ = _merge(cursor, cursor.frame.scope, [Write(call.name, call.changes)])
    return Snapshot(len(cursor.thread.events), patched(cursor.frame.scope.state, changes))


def merged_from_job(job: FrameCursor, scope: Scope) -> ev.StateChanged:
    """Return what a finished job's writes do to the thread's state, which may have moved on meanwhile."""
    return _merged(job, scope, [*(job.frame.scope.log or ()), *job.frame.writes], strict=False)


def _record(cursor: FrameCursor, writes: Sequence[Write], *, strict: bool, call_id: str = "") -> None:
    cursor.record(_merged(cursor, cursor.frame.scope, writes, strict=strict, call_id=call_id))


def _merged(
    cursor: FrameCursor, scope: Scope, writes: Sequence[Write], *, strict: bool, call_id: str = ""
) -> ev.StateChanged:
    changes, refusals = _merge(cursor, scope, writes)
    notes = []
    for refusal in refusals:
        if strict and refusal.is_fatal:
            raise StateError(refusal.reason)
        log.warning("A write to the state was not saved: %s", refusal.reason)
        if refusal.write.call and refusal.write.call.from_model:
            notes.append(prompts.WRITE_LOST.format(tool=refusal.write.writer, field=refusal.field))
    return ev.StateChanged(
        changes=tuple(changes),
        refused=" ".join(dict.fromkeys(refusal.reason for refusal in refusals)),
        note=" ".join(dict.fromkeys(notes)),
        call_id=call_id,
    )


def _merge(
    cursor: FrameCursor, scope: Scope, writes: Sequence[Write]
) -> tuple[list[ev.Change], list[_Refusal]]:
    state = scope.state
    merged: list[ev.Change] = []
    refusals = []
    last_writes = {field: Write(writer, ()) for field, writer in scope.writers.items()}
    for write in writes:
        for change in write.changes:
            field = change.path[0]
            rival = last_writes.get(field, Write("another step", ()))
            state_type = _owner_of(cursor, field)
            is_parallel = rival.branch not in (0, write.branch) and field not in state_type.reducers
            if change.op != "reduce" and (is_parallel or is_stale(state, change)):
                refusals.append(_clash(rival, write, field))
                continue
            try:
                resolved = state_type.reduce(state, change) if change.op == "reduce" else [change]
            except (StateError, CallbackError) as error:
                refusals.append(
                    _Refusal(write, field, f"{write.writer} wrote {field!r}. {error}", is_fatal=True)
                )
                continue
            state = patched(state, resolved)
            merged += resolved
            last_writes[field] = write
    return merged, refusals


def _owner_of(cursor: FrameCursor, field: str) -> StateType:
    """Return the state type with a reducer for the field, which may be a nested team's, else the frame's."""
    own = cursor.options.state_type
    return next((kind for kind in (own, *cursor.team.state_types) if field in kind.reducers), own)


def _clash(rival: Write, write: Write, field: str) -> _Refusal:
    reason = (
        f"{rival.writer} and {write.writer} both wrote the state's field {field!r} at once. Give it a "
        f"reducer, as in {field}: Annotated[..., operator.add], and write it with Command(update=...)."
    )
    if not write.branch:
        reason += " Or run an agent's calls in order, with Agent(parallel_calls=False)."
    return _Refusal(write, field, reason, is_fatal=bool(write.branch))
