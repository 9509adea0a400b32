"""Running a team's guardrails, and recording their verdicts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from tasuki import events as ev
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import gather_all
from tasuki.engine.history import block_messages
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.due import CheckInput
from tasuki.engine.steps.context import call_read_only
from tasuki.engine.steps.filtering import find_filters
from tasuki.errors import GuardrailTripped
from tasuki.events.copying import detached
from tasuki.guardrails import Guardrail, ToolUse
from tasuki.messages import Message, is_text_type
from tasuki.quoting import full_text


class _Verdict(NamedTuple):
    """The guardrail that objected, if one did, and why."""

    guardrail: str = ""
    reason: str = ""


async def check_input(cursor: FrameCursor, due: CheckInput) -> None:
    step = cursor.frame.step
    if step.verdict is None:
        check = _check_nested_input(cursor) if cursor.frame.child else _check_messages(cursor, due.messages)
        cursor.record(await check)
    _enforce(step.verdict)


async def check_output(cursor: FrameCursor, output: Any) -> None:
    step = cursor.frame.step
    if step.verdict is None or step.verdict.stage != "output":
        verdict = await _first_objection(cursor, _own(cursor, "output"), output, "output")
        cursor.record(ev.Checked(stage="output", guardrail=verdict.guardrail, reason=verdict.reason))
    _enforce(step.verdict)


async def check_decision(cursor: FrameCursor, decision: ev.Decided) -> None:
    """Check the text of an answer, a reason or an edit, as the input of every team that it is given in."""
    guardrails = [guardrail for guardrail in cursor.options.guardrails if guardrail.on == "input"]
    text = "\n".join(_texts_in(decision.value)) if guardrails else ""
    if text.strip():
        verdict = await _first_objection(cursor, guardrails, text, decision.id)
        event = ev.Checked(stage="input", guardrail=verdict.guardrail, reason=verdict.reason, decision=True)
        cursor.record(event)
        _enforce(event)


async def tool_objection(cursor: FrameCursor, call: Call, arguments: dict[str, Any]) -> str:
    """Return a guardrail's reason to block the call, or nothing."""
    guardrails = [guardrail for guardrail in cursor.options.guardrails if guardrail.on == "tool"]
    use = ToolUse(call.name, detached(arguments))
    return (await _first_objection(cursor, guardrails, use, call.id)).reason


async def _check_messages(cursor: FrameCursor, messages: Sequence[Message]) -> ev.Checked:
    verdict = await _judge(cursor, messages, "input")
    return ev.Checked(stage="input", guardrail=verdict.guardrail, reason=verdict.reason)


async def _check_nested_input(cursor: FrameCursor) -> ev.Checked:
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
    return ev.Checked(stage="input", guardrail=verdict.guardrail, reason=verdict.reason, views=views)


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


def _own(cursor: FrameCursor, stage: str) -> list[Guardrail]:
    return [guardrail for guardrail in cursor.team.settings.guardrails if guardrail.on == stage]


def _enforce(verdict: ev.Checked | None) -> None:
    if verdict and verdict.guardrail:
        raise GuardrailTripped(verdict.guardrail, verdict.stage, verdict.reason)


async def _first_objection(
    cursor: FrameCursor, guardrails: list[Guardrail], value: Any, about: str
) -> _Verdict:
    """Run the guardrails at once, and return the verdict of the first that objects, in declared order."""
    reasons: dict[int, str] = {}

    async def run(index: int, guardrail: Guardrail) -> None:
        role = f"The guardrail {guardrail.name!r}"
        reason = await call_read_only(cursor, role, guardrail.objection, value, about=f"{about}.{index}")
        if reason:
            reasons[index] = reason

    await gather_all([run(index, guardrail) for index, guardrail in enumerate(guardrails)])
    if not reasons:
        return _Verdict()
    first = min(reasons)
    return _Verdict(guardrail=guardrails[first].name, reason=reasons[first])
