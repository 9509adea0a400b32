"""Validating people's decisions before any is recorded, so that they take effect all or none."""

from __future__ import annotations

from collections.abc import Mapping
from time import time
from typing import Any, NamedTuple

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError, TypeSchema, to_json, well_formed
from tasuki.approvals import Answer, Approve, Decision, Reject
from tasuki.commands import Command
from tasuki.delegation import AgentTool
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.waiting import overdue
from tasuki.engine.steps.arguments import arguments_of, missing_tool
from tasuki.engine.steps.available_tools import all_tools
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.frames import cursor_of, is_run_by_code
from tasuki.engine.steps.results import move_of
from tasuki.errors import (
    DecisionConflict,
    OutputError,
    ResumeError,
    StateError,
    TeamError,
    UsageError,
    nearest,
)
from tasuki.tools import Tool

_PAST_TENSE = {"approve": "approved", "reject": "rejected", "answer": "answered"}


class NewDecision(NamedTuple):
    """A decision that is ready to record, with the cursor of its call's frame."""

    cursor: FrameCursor
    event: ev.Decided


async def validate_decisions(root: FrameCursor, decisions: Mapping[str, Decision]) -> list[NewDecision]:
    """Return the decisions that are new, with those of deadlines that have passed.

    One that was already made is passed over. Any other that cannot take effect raises.
    """
    thread = root.thread
    pending = {asked.id: asked for asked in thread.pending()}
    new = [_expired(root, pending.pop(asked.id)) for asked in overdue(thread, time())]
    expired = {event.id: event for _, event in new}
    for pending_id, decision in decisions.items():
        if pending_id in pending:
            cursor = cursor_of(root, thread.frames[pending[pending_id].frame])
            new.append(NewDecision(cursor, await _as_event(cursor, pending[pending_id], decision)))
        elif pending_id in thread.asked:
            earlier = expired.get(pending_id) or thread.decisions.get(pending_id)
            _check_repeated(thread.asked[pending_id], pending_id, decision, earlier)
        else:
            raise UsageError(
                f"Nothing with the id {pending_id!r} is pending here. {nearest(str(pending_id), pending)}"
            )
    return new


def _expired(root: FrameCursor, asked: ev.Asked) -> NewDecision:
    assert asked.expiry is not None
    event = ev.Decided(
        id=asked.id,
        call_id=asked.call_id,
        decision=asked.expiry.decision,
        value=asked.expiry.value,
        expired=True,
    )
    return NewDecision(cursor_of(root, root.thread.frames[asked.frame]), event)


def _check_repeated(call: Call, pending_id: str, decision: Decision, earlier: ev.Decided | None) -> None:
    """Raise unless this very decision has been made before, and stands."""
    cannot = f"The decision on {call.name!r} ({pending_id}) cannot take effect"
    if earlier is None or (call.result and call.result.outcome == "not_run"):
        outcome = f' The agent was told: "{call.result.content}"' if call.result else ""
        raise DecisionConflict(f"{cannot}: that call was closed.{outcome} Have the agent make it again.")
    if not _is_same(earlier, decision):
        by = f" by {earlier.by}" if earlier.by else ""
        if earlier.expired:
            by = " when its deadline passed"
        raise DecisionConflict(
            f"{cannot}: it was already {_PAST_TENSE[earlier.decision]}{by}, and the first decision stands."
        )


def _is_same(earlier: ev.Decided, decision: Decision) -> bool:
    if earlier.rewritten:  # its original is gone, so only the kind can be compared
        return earlier.decision == type(decision).__name__.lower()
    try:
        match decision:
            case Approve(arguments):
                return earlier.decision == "approve" and earlier.value == to_json(arguments)
            case Answer(value):
                answer = value.result if isinstance(value, Command) else value
                return earlier.decision == "answer" and earlier.value == to_json(answer)
    except ValueError:
        return False
    return isinstance(decision, Reject) and earlier.decision == "reject"


async def _as_event(cursor: FrameCursor, asked: ev.Asked, decision: Decision) -> ev.Decided:
    call = cursor.frame.step.calls[asked.call_id]
    is_handoff = call.control or call.id == cursor.frame.step.handoff_call_id
    if isinstance(decision, Answer) and asked.kind == "approval" and is_handoff:
        raise UsageError(f"The handoff {asked.tool!r} has no result to give. Use Approve() or Reject().")
    try:
        if call.has_checkpoint and asked.kind == "question":  # its tool will be called again
            await _check_approved_call(cursor, call, call.edit.value if call.edit else None)
        match decision:
            case Reject(reason, by):
                text = well_formed(str(reason or ""))
                return ev.Decided(id=asked.id, call_id=call.id, decision="reject", value=text, by=_name(by))
            case Answer(value, by):
                return _answer_event(cursor, call, asked, value, _name(by))
            case Approve(arguments, by) if asked.kind != "question":
                edit = to_json(arguments)
                await _check_approved_call(cursor, call, edit)
                return ev.Decided(id=asked.id, call_id=call.id, decision="approve", value=edit, by=_name(by))
    except (ValueError, StateError, TeamError, OutputError) as error:
        raise UsageError(
            f"The decision on {asked.tool!r} ({asked.id}) does not fit: {str(error).rstrip('.')}."
        ) from None
    choices = "Approve(), Reject() or Answer(value)"
    if asked.kind == "question":
        choices = "Answer(value) or Reject()"
    raise UsageError(f"The {asked.kind} on {asked.tool!r} takes {choices}, not {decision!r}.")


def _answer_event(cursor: FrameCursor, call: Call, asked: ev.Asked, value: Any, by: str | None) -> ev.Decided:
    """Return the event for an answer.

    That may be a `Command`, to write and to steer as the call would have.
    """
    command = value if isinstance(value, Command) else Command(result=value)
    answer = to_json(command.result)
    return ev.Decided(
        id=asked.id,
        call_id=call.id,
        decision="answer",
        value=TypeSchema(asked.schema).load(answer) if asked.schema else answer,
        by=by,
        changes=LiveContext(cursor, call.id).end(command.update),
        move=None if command.goto is None else move_of(cursor, call, command),
    )


def _name(by: object) -> str | None:
    return None if by is None else well_formed(str(by))


async def _check_approved_call(cursor: FrameCursor, call: Call, edit: Any) -> None:
    """Make sure that the call can run with its arguments, since the team's code may have changed."""
    if edit is not None and not (call.from_model and call.result is None and isinstance(edit, dict)):
        raise SchemaValidationError("only a model's call can be edited, with a dict of all its arguments")
    if not call.from_model or call.result or is_run_by_code(cursor.frame):
        return
    tool = (await all_tools(cursor, cursor.agent)).get(call.name)
    if tool is None:
        raise ResumeError(missing_tool(cursor, call))
    if isinstance(tool, Tool):
        tool.parse(arguments_of(call) if edit is None else edit)
    elif isinstance(tool, AgentTool):
        tool.task(arguments_of(call) if edit is None else edit)
    elif tool.input_schema:
        tool.input_schema.from_arguments(arguments_of(call) if edit is None else edit)
