"""Turning what a function returned into its recorded result."""

from __future__ import annotations

from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import schema_of, to_json, to_text, well_formed
from tasuki.commands import Command, Question
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.frame import Call
from tasuki.engine.steps.closing import close_children
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.planning import plan_command
from tasuki.errors import TeamError
from tasuki.messages import Attachment


class Moved:
    """What the engine's own effects return: a result, and where control goes."""

    def __init__(self, result: Any, move: ev.Move | None) -> None:
        self.result, self.move = result, move


def finish(
    line: FrameCursor, call: Call, content: str, outcome: ev.Outcome = "ok", move: ev.Move | None = None
) -> None:
    """Give a call a result in the engine's own words."""
    if call.attempts:
        close_children(line, call.id)
    line.record(ev.ToolFinished(call.id, call.name, content, outcome, move=move))


def finish_with_value(
    line: FrameCursor,
    call: Call,
    ctx: LiveContext | None,
    value: Any,
    *,
    outcome: ev.Outcome = "ok",
    remark: str = "",
    review: bool = False,
) -> None:
    """Record a result, whatever is wrong with its writes or its `Command`: the effect has happened."""
    if isinstance(value, Question) and ctx:
        return _ask(line, call, ctx, value)
    command = value if isinstance(value, Command) else None
    value = command.result if command else value
    result = value.result if isinstance(value, Moved) else value
    if result is None and call.in_batch and command and command.goto is not None:
        result = "Done."
    event = _finished(line, call, result, outcome, remark)
    event.review = review and call.in_batch and not call.control and line.kit.after_tool is not None
    event.move = value.move if isinstance(value, Moved) else None
    try:
        if ctx:
            event.changes = ctx.end(command.update if command else None)
        if command and command.goto is not None:
            event.move = move_of(line, call, command)
    finally:
        close_children(line, call.id)
        line.record(event)
    return None


def as_content(result: Any) -> tuple[str, bool, tuple[Attachment, ...]]:
    """A result as text, whether that is JSON, and any images or PDFs in it."""
    if type(result) is str:
        return well_formed(result), False, ()
    parts = result if isinstance(result, list | tuple) else [result]
    if attachments := tuple(part for part in parts if isinstance(part, Attachment)):
        texts = [as_content(part)[0] for part in parts if not isinstance(part, Attachment)]
        return "\n".join(texts) or "The result is attached.", False, attachments
    try:
        plain = to_json(result)
    except Exception:  # the effect has happened, so this must not look like a failure
        return well_formed(str(result)), False, ()
    return to_text(plain), not isinstance(plain, str), ()


def _finished(
    line: FrameCursor, call: Call, result: Any, outcome: ev.Outcome, remark: str
) -> ev.ToolFinished:
    content, is_json, attachments = as_content(result)
    event = ev.ToolFinished(call.id, call.name, content, outcome, is_json, attachments, remark)
    if call.edit:
        who = call.edit.by or "A person"
        event.remark = f"{who} changed the arguments, and the call ran with: {to_text(call.edit.value)}"
    window = line.kit.agent.window if call.in_batch and line.frame.agent in line.roster.kits else None
    if window and window.tool_result:
        event.left_out = max(len(content) - window.tool_result, 0)
    return event


def move_of(line: FrameCursor, call: Call, command: Command) -> ev.Move:
    if call.control or not (call.in_batch or call.id == line.frame.step_id):
        raise TeamError(
            f"{call.name!r} gave Command(goto=...), but only a model's tool or a graph node moves control."
        )
    return plan_command(line, command, "code" if call.in_batch else "graph", call.id)


def _ask(line: FrameCursor, call: Call, ctx: LiveContext, question: Question) -> None:
    shape = schema_of(question.answer)
    arguments, schema = call.started_with or {}, shape.schema if shape else None
    asked = ev.Asked(
        f"{call.id}.q", "question", call.id, call.name, arguments, well_formed(question.text), schema
    )
    try:
        asked.changes = ctx.end()
    finally:
        line.record(asked)
