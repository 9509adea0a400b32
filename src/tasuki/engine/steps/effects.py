"""Running an effect at most once: permission, a recorded start, and a recorded result.

Tools, delegations, handoffs' hooks and graph nodes all pass through `perform`.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from tasuki import events as ev
from tasuki._utils.callbacks import run_in_thread_if_sync, with_context
from tasuki.commands import Command, as_command
from tasuki.engine.cursor import FrameCursor, Halt, Paused
from tasuki.engine.journal.frame import Call
from tasuki.engine.steps.context import LiveContext, ask
from tasuki.engine.steps.guardrails import tool_objection
from tasuki.engine.steps.results import Moved, finish, finish_with_value
from tasuki.errors import CallbackError, OutcomeUnknown, TasukiError, ToolError
from tasuki.guardrails import ToolUse
from tasuki.tools import Approval

log = logging.getLogger("tasuki")


@dataclass(slots=True)
class Effect:
    """What a call would do.

    Attributes:
        arguments: What people, guardrails and the journal are told of it.
        run: The work, or `None` if there is only permission to get.
        idempotent: It may run again when its outcome is unknown.
        resumable: It records its own progress, so after a crash it simply goes on.
        is_step: No model called it, so nobody could read its failure: that stops the run instead.
        result: What to record in place of what `run` returns.
    """

    arguments: dict[str, Any]
    run: Callable[[LiveContext], Awaitable[Any]] | None
    approval: Approval = False
    idempotent: bool = False
    resumable: bool = False
    timeout: float | None = None
    is_step: bool = False
    result: Any = None


async def perform(line: FrameCursor, call: Call, effect: Effect) -> Any:
    """Bring `call` to its result, or raise `Paused`. Returns what it returned, if it ran just now."""
    if not await is_admitted(line, call, effect):
        return None
    if (stand_in := line.run.stand_in) and not effect.resumable:
        effect.run = lambda _: run_in_thread_if_sync(stand_in, ToolUse(call.name, effect.arguments))
    assert effect.run is not None
    journal, is_risky = line.run.journal, not (effect.idempotent or effect.resumable)
    journal.check_interrupt()
    line.record(ev.ToolStarted(call.id, call.name, effect.arguments))
    journal.must_sync |= is_risky
    await journal.save()
    ctx = LiveContext(line, call.id, call.found if call.attempts > 1 else None)
    value, mark = None, journal.mark_task()
    try:
        value = as_command(await _attempt(line, call, effect, ctx))
    except _Failed as failed:
        finish_with_value(line, call, ctx, failed.message, outcome=failed.outcome)
    else:
        finish_with_value(line, call, ctx, _to_record(effect, value), review=not effect.is_step)
    finally:
        journal.unmark_task(mark)
        if not call.in_flight:
            journal.must_sync |= is_risky
            await journal.save()
    if call.result is None:  # it asked a question
        raise Paused
    return value


async def is_admitted(line: FrameCursor, call: Call, effect: Effect) -> bool:
    """Whether it may run now. If not, it has been given its result, or `Paused` is raised."""
    if call.in_flight and not (effect.idempotent or effect.resumable):
        raise _ask_person(line, call, "unknown", f"{call.id}.{call.attempts}", effect)
    if call.attempts and not (call.edit and call.edit is call.decision):
        return True
    if (
        line.guardrails
        and not effect.is_step
        and (reason := await tool_objection(line, call, effect.arguments))
    ):
        finish(line, call, f"Not run: a guardrail blocked this call: {reason}", "blocked")
        return False
    if (
        not call.approved
        and (effect.approval or line.thread.doubtful)
        and await _needs_approval(line, call, effect)
    ):
        raise _ask_person(line, call, "approval", call.id, effect)
    return True


def is_decided(line: FrameCursor, call: Call) -> bool:
    """Give a call the result that a person chose for it, if they did. Raises `Paused` if they have yet to."""
    asked, decision = call.asked, call.decision
    if asked is None:
        return False
    if decision is None:
        raise Paused
    person = decision.by or "a person"
    if decision.decision == "answer":
        remark = (
            f"This is an answer from {person}." if asked.kind == "question" else f"Result given by {person}."
        )
        finish_with_value(line, call, None, Moved(decision.value, decision.move), remark=remark, review=True)
    elif decision.decision == "reject":
        reason = f" Their reason: {decision.value}" if decision.value else ""
        if asked.kind == "unknown":
            finish(
                line,
                call,
                f"This call was interrupted and may have run; {person} chose not to repeat it.{reason}",
                "unknown",
            )
        else:
            what = (
                "declined to answer" if asked.kind == "question" else "rejected this call, so it did not run"
            )
            finish(line, call, f"Refused by a human: {person} {what}.{reason}", "rejected")
    return call.result is not None


async def _needs_approval(line: FrameCursor, call: Call, effect: Effect) -> bool:
    thread = line.thread
    if line.run.stand_in:
        return False
    if not effect.idempotent and thread.fingerprint(call.name, effect.arguments) in thread.doubtful:
        return True
    if callable(effect.approval):
        role = f"The approval predicate of {call.name!r}, which is given a dict of the arguments,"
        return bool(await ask(line, role, with_context(effect.approval), effect.arguments, about=call.id))
    return effect.approval


def _ask_person(
    line: FrameCursor, call: Call, kind: ev.PendingKind, pending_id: str, effect: Effect
) -> Paused:
    # Each attempt is asked about under a new id, so that an approval that is sent twice runs nothing twice.
    line.record(ev.Asked(pending_id, kind, call.id, call.name, effect.arguments))
    return Paused()


class _Failed(Exception):
    def __init__(self, message: str, outcome: ev.Outcome = "error") -> None:
        self.message, self.outcome = message, outcome


def _to_record(effect: Effect, value: Any) -> Any:
    """Of what a hook returns, only its writes count."""
    if effect.result is None:
        return value
    return Command(update=value.update, result=effect.result) if isinstance(value, Command) else effect.result


async def _attempt(line: FrameCursor, call: Call, effect: Effect, ctx: LiveContext) -> Any:
    value = error = None
    try:
        try:
            value = await _run_in_time(effect, ctx)
        except BaseException as raised:
            if _stops_the_run(raised):
                raise  # and this call stays in flight
            error = raised
        if not isinstance(error, _Failed):
            await _leave(line, call, ctx, error, effect.is_step)
    except BaseException:
        await ctx.abandon()
        raise
    if error is None:
        return value
    await ctx.stop_children()
    raise _failure(call, error)


def _stops_the_run(error: BaseException) -> bool:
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


async def _run_in_time(effect: Effect, ctx: LiveContext) -> Any:
    assert effect.run is not None
    if effect.timeout is None:
        return await effect.run(ctx)
    try:
        async with asyncio.timeout(effect.timeout) as deadline:
            return await effect.run(ctx)
    except TimeoutError:
        if not deadline.expired():
            raise
    raise _Failed(f"No result after {effect.timeout} seconds. The call may have run, or may yet.", "unknown")


async def _leave(
    line: FrameCursor, call: Call, ctx: LiveContext, error: BaseException | None, is_step: bool
) -> None:
    """If the call must start again on resume, record that it stopped at a known point, and raise why."""
    await ctx.wait_for_children()
    if ctx.halt is None and not (error and is_step):
        return
    line.record(ev.ToolSuspended(call.id, call.name))
    if ctx.halt or isinstance(error, TasukiError):
        raise ctx.halt or error  # type: ignore[misc]
    raise CallbackError(f"{call.name!r} raised {type(error).__name__}") from error


def _failure(call: Call, error: BaseException) -> _Failed:
    if isinstance(error, _Failed):
        return error
    if isinstance(error, OutcomeUnknown):
        return _Failed(f"The call may have run: {error}", "unknown")
    if isinstance(error, ToolError):
        return _Failed(f"Error: {error}")
    log.error("The tool %r raised", call.name, exc_info=error)
    return _Failed(f"Error: the tool raised {type(error).__name__}.")  # its message may hold secrets
