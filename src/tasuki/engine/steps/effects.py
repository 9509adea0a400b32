"""Running an effect at most once: permission, a recorded start, and a recorded result.

Tools, delegations, handoffs' hooks and graph nodes all pass through `perform`.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable
from typing import Any

from tasuki import events as ev
from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki._utils.schema import to_text
from tasuki.commands import Command, as_command
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Halt, Paused
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.filtering import filtered_answer
from tasuki.engine.steps.permission import Effect, may_run
from tasuki.engine.steps.restarts import has_no_effects
from tasuki.engine.steps.results import finish_with_value
from tasuki.errors import CallbackError, OutcomeUnknown, TasukiError, ToolError
from tasuki.events.copying import detached
from tasuki.guardrails import ToolUse
from tasuki.tools.calling import Returned, ToolTimeout

log = logging.getLogger("tasuki")


class _Failed(Exception):
    """A call failed, and its model may be told `message`."""

    def __init__(self, message: str, outcome: ev.Outcome = "error") -> None:
        self.message = message
        self.outcome: ev.Outcome = outcome


async def perform(cursor: FrameCursor, call: Call, effect: Effect) -> Any:
    """Bring `call` to its result, or raise `Paused`. Return what it returned, if it ran just now."""
    if not await may_run(cursor, call, effect):
        return None
    remark = await _edit_remark(cursor, call.edit) if call.edit else ""
    await _record_start(cursor, call, effect)
    journal = cursor.run.journal
    ctx = LiveContext(cursor, call.id, call.state_before if call.attempts > 1 else None)
    value = None
    token = journal.enter_effect()
    try:
        value, content = await _attempt(cursor, call, effect, ctx)
    except _Failed as failed:
        finish_with_value(cursor, call, ctx, failed.message, outcome=failed.outcome, remark=remark)
    else:
        finish_with_value(
            cursor, call, ctx, _to_record(effect, value), content, remark=remark, review=not effect.is_step
        )
    finally:
        journal.leave_effect(token)
        if not call.in_flight:
            journal.must_sync |= not effect.is_repeatable
            await journal.save()
    if call.result is None:  # it asked a question
        raise Paused
    return value


async def _record_start(cursor: FrameCursor, call: Call, effect: Effect) -> None:
    """Put the start on disk, so that not even a power cut can make the call run twice unasked."""
    journal = cursor.run.journal
    journal.check_interrupt()
    cursor.record(
        ev.ToolStarted(
            call_id=call.id, tool=call.name, arguments=effect.arguments, delegation=effect.is_delegation
        )
    )
    journal.must_sync |= not effect.is_repeatable
    await journal.save()


async def _edit_remark(cursor: FrameCursor, edit: ev.Decided) -> str:
    arguments = to_text(await filtered_answer(cursor, edit.value))
    return prompts.EDITED_BY.format(person=edit.by or "A person", arguments=arguments)


def _to_record(effect: Effect, value: Any) -> Any:
    """Return the value to record. Of what a hook returns, only its writes count."""
    if effect.result is None:
        return value
    return Command(update=value.update, result=effect.result) if isinstance(value, Command) else effect.result


async def _attempt(cursor: FrameCursor, call: Call, effect: Effect, ctx: LiveContext) -> Returned:
    """Return the effect's value, or raise `_Failed`. Any other exception stops the run."""
    value: Any = None
    error = None
    try:
        try:
            value = await _run(cursor, call, effect, ctx)
        except BaseException as raised:
            if _stops_the_run(raised):
                raise  # and this call stays in flight
            error = raised
        if not isinstance(error, ToolTimeout) and (ctx.children or (error and effect.is_step)):
            await _suspend_if_stopped(cursor, call, ctx, error if effect.is_step else None)
    except BaseException:
        await ctx.abandon()
        raise
    if error is None:
        return value if type(value) is Returned else Returned(as_command(value), None)
    failure = _failure(call, error)
    if ctx.children:
        await ctx.children.stop()
        if ctx.children.caused(error) and not (effect.is_repeatable or has_no_effects(effect.function)):
            failure.outcome = "unknown"  # it was cut short, with whatever it had done so far still done
    raise failure


def _run(cursor: FrameCursor, call: Call, effect: Effect, ctx: LiveContext) -> Awaitable[Any]:
    assert effect.run is not None
    stand_in = cursor.run.setup.stand_in
    if stand_in and not effect.is_delegation:
        return run_in_thread_if_sync(stand_in, ToolUse(call.name, detached(effect.arguments)))
    return effect.run(ctx)


async def _suspend_if_stopped(
    cursor: FrameCursor, call: Call, ctx: LiveContext, error: BaseException | None
) -> None:
    """If a child halted, or a step raised `error`, record that the call stopped part-way, and raise why."""
    children = ctx.open_children()
    await children.wait()
    cause = children.halt or error
    if cause is None:
        return
    cursor.record(ev.ToolSuspended(call_id=call.id, tool=call.name, retry=children.unhandled(error)))
    if cause is children.halt or isinstance(cause, TasukiError):
        raise cause
    raise CallbackError(f"{call.name!r} raised {type(cause).__name__}") from cause


def _stops_the_run(error: BaseException) -> bool:
    """Return True for a cancel of the run's own task, or an exit, as opposed to the function's failure."""
    if not isinstance(error, Exception | Halt | SystemExit | asyncio.CancelledError | BaseExceptionGroup):
        return True
    task = asyncio.current_task()
    if task is None or not task.cancelling():
        return False
    if _came_from(error, asyncio.CancelledError):
        return True
    if _came_from(error, BaseExceptionGroup):
        task.uncancel()  # before Python 3.13, a TaskGroup that fails leaves its task marked as cancelled
    return False


def _came_from(error: BaseException | None, kind: type[BaseException]) -> bool:
    while error is not None and not isinstance(error, kind):
        error = error.__context__
    return error is not None


def _failure(call: Call, error: BaseException) -> _Failed:
    if isinstance(error, ToolTimeout):
        return _Failed(str(error), "unknown")
    if isinstance(error, OutcomeUnknown):
        return _Failed(prompts.MAY_HAVE_RUN.format(error=error), "unknown")
    if isinstance(error, ToolError):
        return _Failed(prompts.FAILED.format(error=error))
    log.error("The tool %r raised", call.name, exc_info=error)
    return _Failed(prompts.RAISED.format(kind=type(error).__name__))  # its message may hold secrets
