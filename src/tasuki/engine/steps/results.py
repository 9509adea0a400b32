"""Recording a call's result."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import schema_of, to_json, to_text, well_formed
from tasuki.commands import Command, Question, Suspend
from tasuki.engine import prompts
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.closing import close_children, with_effects
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.planning import plan_command
from tasuki.errors import TeamError
from tasuki.tools.results import Content, to_content

_REPEATS = 3
_NO_COMMAND = Command()


class Moved(NamedTuple):
    """Returned by the engine's own effects: a result, and where control goes."""

    result: Any
    move: ev.Move | None


def finish(
    cursor: FrameCursor, call: Call, content: str, outcome: ev.Outcome = "ok", move: ev.Move | None = None
) -> None:
    """Give a call a result in the engine's own words."""
    if call.attempts:
        close_children(cursor, call.id)
        content = content if outcome == "ok" else with_effects(cursor, call, content)
    cursor.record(
        ev.ToolFinished(call_id=call.id, tool=call.name, content=content, outcome=outcome, move=move)
    )


def finish_with_value(
    cursor: FrameCursor,
    call: Call,
    ctx: LiveContext | None,
    value: Any,
    content: Content | None = None,
    *,
    outcome: ev.Outcome = "ok",
    remark: str = "",
    review: bool = False,
) -> None:
    """Record what a function returned. The effect has happened, so do it even if its writes raise.

    `content` is that of its result, if a tool's call has converted it already.
    """
    if isinstance(value, Question) and ctx:
        _ask(cursor, call, ctx, value)
        return
    command = value if isinstance(value, Command) else _NO_COMMAND
    result = value.result if isinstance(value, Command) else value
    move = None
    changes: tuple[ev.Change, ...] = ()
    if isinstance(result, Moved):
        result, move = result
    if result is None and call.from_model and command.goto is not None:
        result = "Done."
    content = content or as_content(result)
    try:
        if ctx:
            if outcome != "ok":
                ctx.files = ()
            changes = ctx.end(command.update)
        if command.goto is not None:
            move = move_of(cursor, call, command)
    finally:
        close_children(cursor, call.id)
        caller = cursor.agent if call.from_model else None
        event = ev.ToolFinished(
            call_id=call.id,
            tool=call.name,
            content=content.text if outcome == "ok" else with_effects(cursor, call, content.text),
            outcome=outcome,
            is_json=content.is_json,
            attachments=content.attachments,
            remark=remark or _repeat_remark(cursor, call, content.text),
            left_out=_left_out(caller, content.text) if outcome == "ok" or not call.effects else 0,
            changes=changes,
            move=move,
            review=review and not content.unsent and _has_after_tool(caller, call),
            unsent=content.unsent,
        )
        cursor.record(event)


def finish_as_recorded(cursor: FrameCursor, call: Call, recorded: ev.ToolFinished, planned: Any) -> None:
    """Give a call the result and the writes of an earlier one. `planned` is a hook's `Effect.result`."""
    move = planned.move if isinstance(planned, Moved) else recorded.move
    if move and move.to and not call.control:  # planned again, since the team's edges may have changed
        move = move_of(cursor, call, Command(goto=move.to, result=move.input if move.has_input else None))
    is_ok = recorded.outcome == "ok"
    caller = cursor.agent if call.from_model else None
    event = ev.ToolFinished(
        call_id=call.id,
        tool=call.name,
        content=recorded.content,
        outcome=recorded.outcome,
        is_json=recorded.is_json,
        attachments=recorded.attachments,
        remark=recorded.remark,
        left_out=_left_out(caller, recorded.content) if is_ok else 0,
        changes=recorded.changes,
        move=move,
        review=is_ok and not recorded.unsent and _has_after_tool(caller, call),
        unsent=recorded.unsent,
    )
    cursor.record(event)


def as_content(result: Any) -> Content:
    """Convert the result of a node, a hook or a person.

    Code may load it as its type again, so it keeps pydantic's own form where it has one.
    """
    if type(result) is str:
        return Content(well_formed(result))
    if not isinstance(result, Iterator):
        with suppress(Exception):
            plain = to_json(result)
            return Content(to_text(plain), is_json=not isinstance(plain, str))
    return to_content(result)


def move_of(cursor: FrameCursor, call: Call, command: Command) -> ev.Move:
    if call.control or not (call.from_model or call.id == cursor.frame.step.id):
        raise TeamError(
            f"{call.name!r} gave Command(goto=...), but only a model's tool or a graph node moves control."
        )
    return plan_command(cursor, command, "code" if call.from_model else "graph", call.id)


def _has_after_tool(caller: CompiledAgent | None, call: Call) -> bool:
    return caller is not None and not call.control and caller.after_tool is not None


def _left_out(caller: CompiledAgent | None, content: str) -> int:
    """Return how many characters of a result its agent's window leaves out."""
    window = caller.agent.window if caller else None
    return max(len(content) - window.tool_result, 0) if window and window.tool_result else 0


def _ask(cursor: FrameCursor, call: Call, ctx: LiveContext, question: Question) -> None:
    schema = schema_of(question.answer)
    changes: tuple[ev.Change, ...] = ()
    answer_schema = schema.schema if schema else None
    try:
        changes = ctx.end()
    finally:
        event = ev.Asked(
            id=f"{call.id}.q",
            kind="question",
            call_id=call.id,
            tool=call.name,
            arguments=call.started_with,
            question=well_formed(question.text),
            schema=answer_schema,
            expiry=question.deadline.expiry() if question.deadline else None,
            changes=changes,
        )
        cursor.record(_with_checkpoint(event, call, question) if isinstance(question, Suspend) else event)


def _with_checkpoint(asked: ev.Asked, call: Call, suspend: Suspend) -> ev.Asked:
    """A call may ask many times, so each question has an id of its own."""
    return replace(
        asked,
        id=f"{asked.id}{call.attempts}",
        kind="unknown" if suspend.is_restart else "question",
        checkpoint=to_json(suspend.checkpoint),
    )


def _repeat_remark(cursor: FrameCursor, call: Call, result: str) -> str:
    """Tell a model that it is going round. The call still runs, since it may be polling."""
    count = cursor.frame.visit.times_given(call, result) if call.from_model else 0
    return prompts.SAME_AGAIN.format(count=count) if count >= _REPEATS else ""
