"""An agent's `after_tool` hook.

The tool's result is on record first, so a hook that fails never repeats it.
"""

from __future__ import annotations

from typing import Any

from tasuki import events as ev
from tasuki.commands import Command, ToolOutput, as_command
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Paused
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.closing import review_of
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.filtering import filtered_answer
from tasuki.engine.steps.permission import ask_person
from tasuki.engine.steps.planning import plan_command
from tasuki.engine.steps.restarts import RESTART_QUESTION, has_no_effects, is_marked_idempotent
from tasuki.engine.steps.results import Moved
from tasuki.engine.steps.state import state_after
from tasuki.errors import CallbackError
from tasuki.events.copying import detached
from tasuki.tools.results import to_content


async def run_after_tool(cursor: FrameCursor, call: Call, returned: Any) -> None:
    """Have the hook see a result. `returned` is the tool's own value, if it ran just now."""
    assert call.result is not None
    hook = cursor.agent.agent.after_tool
    is_safe_to_repeat = hook is None or is_marked_idempotent(hook)
    may_have_started = call.result.seq < cursor.thread.run.resumed_at
    if may_have_started and not (is_safe_to_repeat or has_no_effects(hook)):
        decision = _decision_to_restart(cursor, call)
        if decision.decision != "approve":
            await _skip_hook(cursor, call, decision)
            return
    if not is_safe_to_repeat:  # the result, or the approval, stands for the hook's start
        await cursor.run.journal.sync()
    await _call_hook(cursor, call, returned)


def _decision_to_restart(cursor: FrameCursor, call: Call) -> ev.Decided:
    """Return what a person has just decided about starting the hook again, or pause to ask them."""
    assert call.result is not None
    if call.is_pending:
        raise Paused
    if call.decision and call.decision.seq > cursor.thread.run.resumed_at:
        return call.decision
    pending_id = f"{call.id}.after.{len(cursor.thread.events)}"
    question = RESTART_QUESTION.format(name=f"The after_tool hook for {call.name}")
    raise ask_person(cursor, call, "unknown", pending_id, call.started_with, question)


async def _skip_hook(cursor: FrameCursor, call: Call, decision: ev.Decided) -> None:
    """Go on with the tool's own result, or with the one that the person gave."""
    content = None
    if decision.decision == "answer" and decision.value is not None:
        content = to_content(await filtered_answer(cursor, decision.value))
    cursor.record(review_of(call, content, move=decision.move))


async def _call_hook(cursor: FrameCursor, call: Call, returned: Any) -> None:
    hook = cursor.agent.after_tool
    role = f"The after_tool hook of {cursor.frame.agent!r}"
    ctx = LiveContext(cursor, f"{call.id}.after", state_after(cursor, call))
    verdict = await ctx.call_unrecorded(role, hook, _tool_output(call, returned)) if hook else None
    command = as_command(verdict) or Command()
    if not isinstance(command, Command):
        raise CallbackError(f"{role} must return a Command or None, not {type(command).__name__}.")
    content = None if command.result is None else to_content(command.result)
    if command.goto == ev.END and command.result is None:  # "stop here" stops with the tool's result
        command = Command(goto=ev.END, update=command.update, result=call.value())
    move = None if command.goto is None else plan_command(cursor, command, "code", call.id)
    changes = ctx.end(command.update)
    cursor.record(review_of(call, content, changes=changes, move=move))


def _tool_output(call: Call, returned: Any) -> ToolOutput:
    output = returned.result if isinstance(returned, Command | Moved) else returned
    return ToolOutput(
        tool=call.name,
        arguments=detached(call.started_with),
        output=call.value() if output is None else output,
    )
