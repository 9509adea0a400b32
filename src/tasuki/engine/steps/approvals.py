"""Checking people's decisions, and recording them all or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError, TypeSchema, to_json, well_formed
from tasuki.approvals import Answer, Approve, Decision, Reject
from tasuki.commands import Command
from tasuki.delegation import AgentTool
from tasuki.engine.compile.team import TeamNode
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.frame import Call, Frame
from tasuki.engine.steps.arguments import arguments_of, missing_tool
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.offers import all_offers
from tasuki.engine.steps.results import move_of
from tasuki.errors import OutputError, ResumeError, StateError, TeamError, UsageError, nearest
from tasuki.handoff import Handoff
from tasuki.tools import Tool


async def checked_decisions(
    root: FrameCursor, decisions: Mapping[str, Decision]
) -> list[tuple[FrameCursor, ev.Decided]]:
    """The events for those that are new. One that was already made is passed over."""
    if not isinstance(decisions, Mapping):
        raise UsageError("decisions maps ids to decisions, as in {result.pending[0].id: Approve()}.")
    thread = root.thread
    pending = {asked.id: asked for asked in thread.pending()}
    checked = []
    for pending_id, decision in decisions.items():
        if asked := pending.get(pending_id):
            line = _line_of(root, thread.frames[asked.frame])
            checked.append((line, await _decided(line, asked, decision)))
        elif not any(type(event) is ev.Asked and event.id == pending_id for event in thread.events):
            raise UsageError(
                f"Nothing with the id {pending_id!r} is pending here. {nearest(str(pending_id), pending)}"
            )
    return checked


def _line_of(root: FrameCursor, frame: Frame) -> FrameCursor:
    inner_first = []
    while frame.parent:
        inner_first.append(frame)
        frame = frame.parent
    line = root
    for child in reversed(inner_first):
        node = line.roster.nodes.get(line.frame.agent)
        line = line.child(child, node.roster if child.kind == "team" and isinstance(node, TeamNode) else None)
    return line


async def _decided(line: FrameCursor, asked: ev.Asked, decision: Decision) -> ev.Decided:
    ids, call = (asked.id, asked.call_id), line.frame.calls[asked.call_id]
    if (
        isinstance(decision, Answer)
        and asked.kind == "approval"
        and (call.control or call.id == line.frame.gate_id)
    ):
        raise UsageError(f"The handoff {asked.tool!r} has no result to give. Use Approve() or Reject().")
    try:
        match decision:
            case Reject(reason, by):
                return ev.Decided(*ids, "reject", well_formed(str(reason or "")), _name(by))
            case Answer(value, by):
                return _answered(line, call, asked, value, _name(by))
            case Approve(arguments, by) if asked.kind != "question":
                edit = None if arguments is None else to_json(arguments)
                await _check_call(line, call, edit)
                return ev.Decided(*ids, "approve", edit, _name(by))
    except (ValueError, StateError, TeamError, OutputError) as error:
        raise UsageError(
            f"The decision on {asked.tool!r} ({asked.id}) does not fit: {str(error).rstrip('.')}."
        ) from None
    choices = (
        "Answer(value) or Reject()" if asked.kind == "question" else "Approve(), Reject() or Answer(value)"
    )
    raise UsageError(f"The {asked.kind} on {asked.tool!r} takes {choices}, not {decision!r}.")


def _answered(line: FrameCursor, call: Call, asked: ev.Asked, value: Any, by: str | None) -> ev.Decided:
    """An answer may be a `Command`, to write and to steer as the call itself would have."""
    command = value if isinstance(value, Command) else Command(result=value)
    answer = to_json(command.result)
    answer = TypeSchema(asked.schema).load(answer) if asked.schema else answer
    changes = LiveContext(line, call.id).end(command.update)
    move = None if command.goto is None else move_of(line, call, command)
    return ev.Decided(asked.id, call.id, "answer", answer, by, changes, move)


def _name(by: object) -> str | None:
    return None if by is None else well_formed(str(by))


async def _check_call(line: FrameCursor, call: Call, edit: Any) -> None:
    """Make sure that an approved call can run, since the team's code may have changed while it waited."""
    if edit is not None and not (call.in_batch and isinstance(edit, dict)):
        raise SchemaValidationError("only a model's call can be edited, with a dict of all its arguments")
    if not call.in_batch or _is_outside_team(line.frame):
        return
    offer = (await all_offers(line, line.kit)).get(call.name)
    if offer is None:
        raise ResumeError(missing_tool(line, call))
    if isinstance(offer, Handoff) and offer.input_schema is None:
        return
    arguments = arguments_of(call) if edit is None else edit
    if isinstance(offer, Tool):
        offer.parse(arguments)
    elif isinstance(offer, AgentTool):
        offer.task(arguments)
    elif offer.input_schema:
        offer.input_schema.load(offer.input_schema.unwrap(arguments))


def _is_outside_team(frame: Frame) -> bool:
    """An agent that code passed to `ctx.run` is known only once that code runs again."""
    while frame.parent and not (frame.kind == "delegate" and frame.key != frame.call_id):
        frame = frame.parent
    return frame.parent is not None
