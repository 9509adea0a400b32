"""Recording a call's result."""

from __future__ import annotations

from typing import Any, NamedTuple

from tasuki import events as ev
from tasuki._utils.schema import schema_of, to_json, to_text, well_formed
from tasuki.commands import Command, Question
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.closing import close_children, with_effects
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.planning import plan_command
from tasuki.errors import TeamError
from tasuki.messages import Attachment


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
    *,
    outcome: ev.Outcome = "ok",
    remark: str = "",
    review: bool = False,
) -> None:
    """Record what a function returned. The effect has happened, so do it even if its writes raise."""
    if isinstance(value, Question) and ctx:
        _ask(cursor, call, ctx, value)
        return
    command = value if isinstance(value, Command) else Command(result=value)
    result = command.result
    move = None
    changes: tuple[ev.Change, ...] = ()
    if isinstance(result, Moved):
        result, move = result
    if result is None and call.from_model and command.goto is not None:
        result = "Done."
    content, is_json, attachments = as_content(result)
    try:
        if ctx:
            changes = ctx.end(command.update)
        if command.goto is not None:
            move = move_of(cursor, call, command)
    finally:
        close_children(cursor, call.id)
        event = ev.ToolFinished(
            call_id=call.id,
            tool=call.name,
            content=content if outcome == "ok" else with_effects(cursor, call, content),
            outcome=outcome,
            is_json=is_json,
            attachments=attachments,
            remark=remark,
            left_out=_left_out(cursor, call, content) if outcome == "ok" or not call.effects else 0,
            changes=changes,
            move=move,
            review=review and _has_after_tool(cursor, call),
        )
        cursor.record(event)


def as_content(result: Any) -> tuple[str, bool, tuple[Attachment, ...]]:
    """Return a result as text, whether that is JSON, and any images or PDFs in it."""
    if type(result) is str:
        return well_formed(result), False, ()
    parts = result if isinstance(result, list | tuple) else [result]
    attachments = tuple(part for part in parts if isinstance(part, Attachment))
    if attachments:
        texts = [as_content(part)[0] for part in parts if not isinstance(part, Attachment)]
        return "\n".join(texts) or "The result is attached.", False, attachments
    try:
        plain = to_json(result)
    except Exception:  # the effect has happened, so this must not look like a failure
        return well_formed(str(result)), False, ()
    return to_text(plain), not isinstance(plain, str), ()


def move_of(cursor: FrameCursor, call: Call, command: Command) -> ev.Move:
    if call.control or not (call.from_model or call.id == cursor.frame.step.id):
        raise TeamError(
            f"{call.name!r} gave Command(goto=...), but only a model's tool or a graph node moves control."
        )
    return plan_command(cursor, command, "code" if call.from_model else "graph", call.id)


def _has_after_tool(cursor: FrameCursor, call: Call) -> bool:
    return call.from_model and not call.control and cursor.agent.after_tool is not None


def _left_out(cursor: FrameCursor, call: Call, content: str) -> int:
    """Return how many characters of a result its agent's window leaves out."""
    window = cursor.agent.agent.window if call.from_model else None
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
            arguments=call.started.arguments if call.started else {},
            question=well_formed(question.text),
            schema=answer_schema,
            changes=changes,
        )
        cursor.record(event)
