"""Running an effect at most once: permission, a recorded start, and a recorded result.

Tools, delegations, handoffs' hooks and graph nodes all pass through `perform`.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from tasuki import events as ev
from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki._utils.schema import to_text
from tasuki.commands import Command, Question, as_command
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Halt, Paused
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.filtering import filtered_answer
from tasuki.engine.steps.guardrails import enforce, pending_check
from tasuki.engine.steps.middleware import stack_at
from tasuki.engine.steps.permission import Effect, may_run
from tasuki.engine.steps.restarts import has_no_effects
from tasuki.engine.steps.results import Moved, finish, finish_as_recorded, finish_with_value
from tasuki.engine.steps.rewrite_outputs import rewrite_arguments, rewrite_result, withheld
from tasuki.engine.steps.rewriting import rewriters
from tasuki.engine.steps.tool_middleware import Rebuild, WrappedCall, moved_with
from tasuki.errors import CallbackError, OutcomeUnknown, TasukiError, ToolError
from tasuki.events.copying import detached
from tasuki.guardrails import ToolUse
from tasuki.tools.calling import Returned, ToolTimeout, read
from tasuki.tools.recorded import RecordedResults

log = logging.getLogger("tasuki")


async def perform(cursor: FrameCursor, call: Call, effect: Effect, rebuild: Rebuild | None = None) -> Any:
    """Bring `call` to its result, or raise `Paused`. Return what it returned, if it ran just now.

    A tool or a delegate has `rebuild`, which gives its effect with other arguments. Middleware wraps those.
    """
    if check := pending_check.get():
        enforce(await asyncio.shield(check))
    if rebuild and cursor.options.guardrails:
        rewritten = await _with_rewritten_arguments(cursor, call, effect, rebuild)
        if rewritten is None:
            return None
        effect = rewritten
    if not await may_run(cursor, call, effect):
        return None
    stand_in = cursor.run.setup.stand_in
    if isinstance(stand_in, RecordedResults) and await _replay(cursor, call, effect, stand_in):
        return None
    return await _execute(cursor, call, effect, rebuild)


async def _execute(cursor: FrameCursor, call: Call, effect: Effect, rebuild: Rebuild | None) -> Any:
    """Run an effect that is permitted, inside any middleware, and record its result."""
    remark = await _edit_remark(cursor, call.edit) if call.edit else ""
    journal = cursor.run.journal
    ctx = LiveContext(cursor, call.id, call.state_before if call.attempts else None)
    if rebuild and (stack := stack_at(cursor).tool):
        wrapped = WrappedCall(
            stack, ctx, call.name, effect, rebuild, partial(_start, cursor, call, effect, ctx)
        )
        work: Callable[[], Awaitable[Any]] = wrapped.run
    else:
        await _record_start(cursor, call, effect)
        work = partial(_run, cursor, call, effect, ctx)
    if not effect.is_delegation or call.attempts <= 1:  # one that goes on may only find that it must pause
        journal.begin_work()
    token = journal.enter_effect()
    try:
        returned, outcome = await _attempt(cursor, call, effect, ctx, work)
        try:
            if rebuild and cursor.options.guardrails:
                returned = await _checked_result(cursor, call, returned)
        except BaseException:
            returned = withheld(returned, prompts.CHECK_UNFINISHED)
            raise
        finally:
            value = _to_record(effect, returned.value) if outcome == "ok" else returned.value
            review = outcome == "ok" and not effect.is_step
            finish_with_value(
                cursor, call, ctx, value, returned.content, outcome=outcome, remark=remark, review=review
            )
    finally:
        journal.leave_effect(token)
        if not call.in_flight:
            journal.must_sync |= not effect.is_repeatable
            if journal.claim:
                await journal.save()
    if call.result is None:  # it asked a question
        raise Paused
    return returned.value if outcome == "ok" else None


async def _replay(cursor: FrameCursor, call: Call, effect: Effect, results: RecordedResults) -> bool:
    """Finish the call with its recorded result, if it has one. A delegate runs again instead."""
    recorded = None if effect.is_delegation else results.take(call.name, effect.arguments)
    if recorded:
        await _record_start(cursor, call, effect)
        finish_as_recorded(cursor, call, recorded, effect.result)
    return recorded is not None


async def _with_rewritten_arguments(
    cursor: FrameCursor, call: Call, effect: Effect, rebuild: Rebuild
) -> Effect | None:
    """Rewrite a person's edit or a `ctx.call`. If a guardrail blocks it instead, finish the call."""
    arguments, reason = await rewrite_arguments(
        cursor, call.name, effect.arguments, lambda new: rebuild(new).arguments
    )
    if reason:
        finish(cursor, call, prompts.BLOCKED.format(reason=reason), "blocked")
        return None
    return effect if arguments == effect.arguments else rebuild(arguments)


async def _checked_result(cursor: FrameCursor, call: Call, returned: Returned) -> Returned:
    """Return a result, or the message of a failure, after the guardrails on tool results."""
    if isinstance(returned.value, Question) or not rewriters(cursor.options.guardrails, "tool_result"):
        return returned
    use = ToolUse(call.name, detached(call.started_with))
    if not isinstance(returned.value, Moved):
        return await rewrite_result(cursor, use, returned if returned.content else read(returned.value))
    checked = await rewrite_result(cursor, use, read(returned.value.result))
    assert checked.content is not None
    return (
        checked
        if checked.content.unsent
        else Returned(moved_with(returned.value, checked.value), checked.content)
    )


async def _start(cursor: FrameCursor, call: Call, requested: Effect, ctx: LiveContext, effect: Effect) -> Any:
    """Start an effect for middleware, which must not be able to swallow a failed write or an interrupt."""
    try:
        await _record_start(cursor, call, effect, None if effect is requested else requested.arguments)
    except TasukiError as error:
        ctx.open_children().halt = error
        raise
    return await _run(cursor, call, effect, ctx)


async def _record_start(
    cursor: FrameCursor, call: Call, effect: Effect, requested: dict[str, Any] | None = None
) -> None:
    """Put the start on disk, so that not even a power cut can make the call run twice unasked."""
    journal = cursor.run.journal
    journal.check_interrupt()
    cursor.record(
        ev.ToolStarted(
            call_id=call.id,
            tool=call.name,
            arguments=effect.arguments,
            delegation=effect.is_delegation,
            requested=requested,
        )
    )
    journal.must_sync |= not effect.is_repeatable
    if journal.claim:
        await journal.save()


async def _edit_remark(cursor: FrameCursor, edit: ev.Decided) -> str:
    arguments = to_text(await filtered_answer(cursor, edit.value))
    return prompts.EDITED_BY.format(person=edit.by or "A person", arguments=arguments)


def _to_record(effect: Effect, value: Any) -> Any:
    """Return the value to record. Of what a hook returns, only its writes count."""
    if effect.result is None:
        return value
    return Command(update=value.update, result=effect.result) if isinstance(value, Command) else effect.result


async def _attempt(
    cursor: FrameCursor, call: Call, effect: Effect, ctx: LiveContext, work: Callable[[], Awaitable[Any]]
) -> tuple[Returned, ev.Outcome]:
    """Return the effect's value, or the message of its failure. An exception stops the run."""
    value: Any = None
    error = None
    try:
        try:
            value = await work()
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
        return (value if type(value) is Returned else Returned(as_command(value), None)), "ok"
    message, outcome = _failure(call, error)
    if ctx.children:
        await ctx.children.stop()
        if ctx.children.caused(error) and not (effect.is_repeatable or has_no_effects(effect.function)):
            outcome = "unknown"  # it was cut short, with whatever it had done so far still done
    return Returned(message, None), outcome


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


def _failure(call: Call, error: BaseException) -> tuple[str, ev.Outcome]:
    """Return what the model may be told of an error."""
    if isinstance(error, ToolTimeout):
        return str(error), "unknown"
    if isinstance(error, OutcomeUnknown):
        return prompts.MAY_HAVE_RUN.format(error=error), "unknown"
    if isinstance(error, ToolError):
        return prompts.FAILED.format(error=error), "error"
    log.error("The tool %r raised", call.name, exc_info=error)
    return prompts.RAISED.format(kind=type(error).__name__), "error"  # its message may hold secrets
