"""Running a team's guardrails, and recording their verdicts."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal, NamedTuple

from tasuki import events as ev
from tasuki._utils.schema import Json
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import gather_all
from tasuki.engine.history import block_messages
from tasuki.engine.journal.call import Call
from tasuki.engine.steps.context import call_read_only
from tasuki.engine.steps.filtering import find_filters
from tasuki.engine.steps.rewrite_input import rewrite_decision
from tasuki.engine.steps.rewrite_outputs import rewrite_arguments, rewrite_output
from tasuki.engine.steps.rewriting import rewriters
from tasuki.errors import GuardrailTripped
from tasuki.events.copying import detached
from tasuki.guardrails import Guardrail, Stage, ToolUse
from tasuki.messages import Message, is_text_type
from tasuki.quoting import full_text

pending_check: ContextVar[asyncio.Task[ev.Checked] | None] = ContextVar("tasuki_pending_check", default=None)
"""A parallel input check, for the code that runs beside it. No effect may start until it has passed."""


class _Verdict(NamedTuple):
    """The guardrail that objected, if one did, and why."""

    guardrail: Guardrail | None = None
    reason: str = ""


def checked(
    stage: Literal["input", "output"], guardrail: Guardrail | None, reason: str, **fields: Any
) -> ev.Checked:
    """Return the event for a verdict. `guardrail` is the one that blocked, if any."""
    if guardrail is None:
        return ev.Checked(stage=stage, **fields)
    return ev.Checked(
        stage=stage, guardrail=guardrail.name, reason=reason, message=guardrail.message, **fields
    )


async def check_output(cursor: FrameCursor, output: Json, load: Callable[[Json], Any]) -> Json:
    """Return a team's output once it has passed, and been rewritten. `load` gives its typed value."""
    step = cursor.frame.step
    if step.verdict is None or step.verdict.stage != "output":
        verdict = _Verdict()
        if rewriting := rewriters(cursor.team.settings.guardrails, "output"):
            schema = cursor.team.settings.output
            output, review = await rewrite_output(cursor, rewriting, output, load(output), schema)
            verdict = _Verdict(review.blocker, review.reason)
        if verdict.guardrail is None:
            verdict = await _first_objection(cursor, _own(cursor, "output"), load(output), "output")
        cursor.record(checked("output", *verdict))
    enforce(step.verdict)
    return output


async def check_decision(cursor: FrameCursor, decision: ev.Decided) -> ev.Decided:
    """Check the text of an answer, a reason or an edit, as the input of every team that it is given in.

    Return the decision to record, which a guardrail may have rewritten.
    """
    guardrails = [guardrail for guardrail in cursor.options.guardrails if guardrail.on == "input"]
    if not guardrails or decision.expired or not "".join(_texts_in(decision.value)).strip():
        return decision
    decision, review = await rewrite_decision(cursor, decision)
    verdict = _Verdict(review.blocker, review.reason)
    if verdict.guardrail is None:
        text = "\n".join(_texts_in(decision.value))
        verdict = await _first_objection(cursor, _checks(guardrails, "input"), text, decision.id)
    event = checked("input", *verdict, decision=True)
    cursor.record(event)
    enforce(event)
    return decision


async def tool_objection(cursor: FrameCursor, call: Call, arguments: dict[str, Any]) -> str:
    """Return a guardrail's reason to block the call, or nothing."""
    # Whatever could be rewritten has been. This finds a transfer that such a guardrail blocks.
    rewritten, reason = await rewrite_arguments(cursor, call.name, arguments, dict)
    if reason or rewritten != arguments:
        return reason or "its arguments did not pass the check"
    use = ToolUse(call.name, detached(arguments))
    return (await _first_objection(cursor, _checks(cursor.options.guardrails, "tool"), use, call.id)).reason


async def check_messages(cursor: FrameCursor, messages: Sequence[Message], *, parallel: bool) -> ev.Checked:
    """Return the verdict of the input guardrails that are `parallel`, or of the others."""
    guardrails = [guardrail for guardrail in _own(cursor, "input") if guardrail.parallel == parallel]
    about = "parallel" if parallel else "input"
    return checked("input", *await _first_objection(cursor, guardrails, input_text(messages), about))


async def check_nested_input(cursor: FrameCursor) -> ev.Checked:
    """Check what a nested team is about to read. It is already in the outer conversation, so hide what fails.

    Only the current message stops the run. An earlier one, which went to another member, is just hidden.
    """
    history = cursor.frame.history
    team = cursor.frame.team
    current = history.request(team) or next(
        (m for m in reversed(history.visible(team)) if m.role == "user"), None
    )
    verdict = await _judge(cursor, [current] if current else [], "input")
    earlier = [message for message in history.unchecked_requests(team) if message is not current]
    blocked = await _failing(cursor, earlier)
    if current and verdict.guardrail:
        blocked.append(current)
    views = await block_messages(history, team, blocked, partial(find_filters, cursor)) if blocked else ()
    return checked("input", *verdict, views=views)


async def _failing(cursor: FrameCursor, messages: list[Message]) -> list[Message]:
    """Return the messages that fail the input checks. They are checked together, and halved on a failure."""
    if not messages or not (await _judge(cursor, messages, "earlier")).guardrail:
        return []
    half = len(messages) // 2
    if not half:
        return messages
    return await _failing(cursor, messages[:half]) + await _failing(cursor, messages[half:]) or messages


async def _judge(cursor: FrameCursor, messages: Sequence[Message], about: str) -> _Verdict:
    return await _first_objection(cursor, _own(cursor, "input"), input_text(messages), about)


def input_text(messages: Iterable[Message]) -> str:
    """Return all the text in a run's input. Every part counts, or a client could slip text past the check."""
    texts = []
    for message in messages:
        texts += [full_text(message), *(call.arguments for call in message.tool_calls)]
        for attachment in message.attachments:
            if is_text_type(attachment.media_type):
                texts.append(attachment.data.decode(errors="replace"))
    return "\n".join(filter(None, texts))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif type(value) in (int, float):  # a card's number is no safer for being typed
        yield str(value)


def _own(cursor: FrameCursor, stage: Stage) -> list[Guardrail]:
    return _checks(cursor.team.settings.guardrails, stage)


def _checks(guardrails: Iterable[Guardrail], stage: Stage) -> list[Guardrail]:
    """Return those that only pass or block. The others ran before the value was recorded."""
    return [guardrail for guardrail in guardrails if guardrail.on == stage and not guardrail.rewrites]


def enforce(verdict: ev.Checked | None) -> None:
    if verdict and verdict.guardrail:
        raise GuardrailTripped(verdict.guardrail, verdict.stage, verdict.reason, verdict.message)


async def _first_objection(
    cursor: FrameCursor, guardrails: list[Guardrail], value: Any, about: str
) -> _Verdict:
    """Run the guardrails at once, and return the verdict of the first that objects, in declared order."""
    reasons: dict[int, str] = {}

    async def run(index: int, guardrail: Guardrail) -> None:
        role = f"The guardrail {guardrail.name!r}"
        reason = await call_read_only(cursor, role, guardrail.verdict, value, about=f"{about}.{index}")
        if reason:
            reasons[index] = reason

    await gather_all([run(index, guardrail) for index, guardrail in enumerate(guardrails)])
    if not reasons:
        return _Verdict()
    first = min(reasons)
    return _Verdict(guardrail=guardrails[first], reason=reasons[first])
