"""Whether a call may run: its guardrails, its approval, and a person's decision on it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.callbacks import with_context
from tasuki.approvals import Deadline
from tasuki.engine import prompts
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Paused
from tasuki.engine.journal.call import Call, fingerprint
from tasuki.engine.steps.context import LiveContext, call_read_only
from tasuki.engine.steps.filtering import filtered_answer
from tasuki.engine.steps.guardrails import tool_objection
from tasuki.engine.steps.repeats import REPEAT_QUESTION, repeated_calls, reuse_result
from tasuki.engine.steps.restarts import RESTART_QUESTION, has_no_effects
from tasuki.engine.steps.results import Moved, finish, finish_with_value
from tasuki.events.copying import detached
from tasuki.tools import Approval


class Effect(Struct, kw_only=True):
    """What a call would do.

    Attributes:
        arguments: What people, guardrails and the journal are told of it.
        run: The work, or `None` if there is only permission to get.
        function: The user's function that `run` calls.
        idempotent: It may run again when its outcome is unknown.
        is_delegation: It runs an agent, which records its own progress, so after a crash it simply goes on.
        is_step: No model called it, so nobody could read its failure: that stops the run instead.
        result: What to record in place of what `run` returns.
    """

    arguments: dict[str, Any]
    run: Callable[[LiveContext], Awaitable[Any]] | None
    function: Any = None
    approval: Approval = False
    deadline: Deadline | None = None
    idempotent: bool = False
    is_delegation: bool = False
    is_step: bool = False
    result: Any = None

    @property
    def is_repeatable(self) -> bool:
        return self.idempotent or self.is_delegation


async def may_run(cursor: FrameCursor, call: Call, effect: Effect) -> bool:
    """Return True if the call may run now. If not, it has been given its result, or `Paused` is raised."""
    if call.attempts:
        _check_restart(cursor, call, effect)
        if not (call.edit and call.edit is call.decision):
            return True
    if cursor.options.guardrails and not effect.is_step:
        reason = await tool_objection(cursor, call, effect.arguments)
        if reason:
            finish(cursor, call, prompts.BLOCKED.format(reason=reason), "blocked")
            return False
    if call.name in cursor.thread.left_behind.by_tool and not await _may_repeat(cursor, call, effect):
        return False
    may_need_approval = effect.approval or cursor.thread.unknown_outcomes
    if may_need_approval and not call.approved and await _needs_approval(cursor, call, effect):
        raise ask_person(
            cursor, call, "approval", call.id, effect.arguments, expiry=_expiry(cursor, call, effect)
        )
    return True


async def _may_repeat(cursor: FrameCursor, call: Call, effect: Effect) -> bool:
    """Return False if the call was given its result from before a fork. Pause if it may repeat an effect."""
    if call.approved or effect.is_repeatable or effect.run is None or cursor.run.setup.stand_in:
        return True
    if not effect.is_step and reuse_result(cursor, call, effect.arguments):
        return False
    repeated = repeated_calls(cursor.thread, call, effect.arguments, is_step=effect.is_step)
    if not repeated or has_no_effects(effect.function):
        return True
    is_known = all(earlier.outcome == "ok" for earlier in repeated)
    is_only_reason = is_known and not await _needs_approval(cursor, call, effect)
    question = REPEAT_QUESTION.format(name=call.name)
    raise ask_person(cursor, call, "approval", call.id, effect.arguments, question, repeat=is_only_reason)


async def apply_decision(cursor: FrameCursor, call: Call) -> bool:
    """Give a call the result that a person chose, if they chose one.

    Raises `Paused` if they have yet to decide.
    """
    if call.asked is None:
        return False
    decision = call.decision
    if decision is None:
        raise Paused
    if decision.decision == "approve" or (call.resumes and call.resumes[1] is decision):
        return False
    person = decision.by or "a person"
    value = await filtered_answer(cursor, decision.value)
    if decision.decision == "answer":
        remark = prompts.ANSWERED_BY if call.asked.kind == "question" else prompts.RESULT_BY
        remark = prompts.DEFAULT_ANSWER if decision.expired else remark
        answer = Moved(result=value, move=decision.move)
        finish_with_value(cursor, call, None, answer, remark=remark.format(person=person), review=True)
    elif decision.expired:
        finish(cursor, call, f"{prompts.EXPIRED} {value or ''}".strip(), "rejected")
    else:
        refusal, outcome = _REFUSALS[call.asked.kind]
        if call.asked.question == REPEAT_QUESTION.format(name=call.name):
            refusal = prompts.NOT_CALLED_AGAIN
        reason = prompts.THEIR_REASON.format(reason=value) if value else ""
        finish(cursor, call, refusal.format(person=person) + reason, outcome)
    return True


_REFUSALS: dict[ev.PendingKind, tuple[str, ev.Outcome]] = {
    "approval": (prompts.REJECTED, "rejected"),
    "question": (prompts.DECLINED, "rejected"),
    "unknown": (prompts.NOT_REPEATED, "unknown"),
}


def ask_person(
    cursor: FrameCursor,
    call: Call,
    kind: ev.PendingKind,
    pending_id: str,
    arguments: dict[str, Any],
    question: str = "",
    *,
    repeat: bool = False,
    expiry: ev.Expiry | None = None,
) -> Paused:
    """Record that the call waits for a person, and return the exception that pauses the run."""
    cursor.record(
        ev.Asked(
            id=pending_id,
            kind=kind,
            call_id=call.id,
            tool=call.name,
            arguments=arguments,
            question=question,
            repeat=repeat,
            expiry=expiry,
        )
    )
    return Paused()


def _expiry(cursor: FrameCursor, call: Call, effect: Effect) -> ev.Expiry | None:
    """Return the deadline of an approval. Only a person may approve a call that may have run already."""
    expiry = effect.deadline.expiry() if effect.deadline else None
    if expiry and expiry.decision == "approve" and _may_be_repeat(cursor, call, effect):
        return ev.Expiry(expiry.seconds)
    return expiry


def _may_be_repeat(cursor: FrameCursor, call: Call, effect: Effect) -> bool:
    return (
        not effect.idempotent and fingerprint(call.name, effect.arguments) in cursor.thread.unknown_outcomes
    )


def _check_restart(cursor: FrameCursor, call: Call, effect: Effect) -> None:
    """Pause, unless a function that has started and left no result is safe to start again."""
    if effect.is_repeatable or not (call.in_flight or call.suspended):
        return
    step = cursor.frame.step
    if call.suspended and (call.id in step.delegates or call.id in step.nested):
        if has_no_effects(effect.function):
            return
        if _has_pending_child(cursor, call):
            raise Paused  # it would only stop at the same place
    # Each attempt is asked about under a new id, so that an approval that is sent twice runs nothing twice.
    question = RESTART_QUESTION.format(name=call.name) if call.suspended else ""
    raise ask_person(cursor, call, "unknown", f"{call.id}.{call.attempts}", effect.arguments, question)


def _has_pending_child(cursor: FrameCursor, call: Call) -> bool:
    for other in cursor.thread.calls():
        caller = other.caller if other.is_pending else None
        while caller and caller is not call:
            caller = caller.caller
        if caller:
            return True
    return False


async def _needs_approval(cursor: FrameCursor, call: Call, effect: Effect) -> bool:
    if cursor.run.setup.stand_in:
        return False
    if _may_be_repeat(cursor, call, effect):
        return True
    if not callable(effect.approval):
        return effect.approval
    role = f"The approval predicate of {call.name!r}, which is given a dict of the arguments,"
    predicate = with_context(effect.approval)
    return bool(await call_read_only(cursor, role, predicate, detached(effect.arguments), about=call.id))
