"""Running a team's guardrails, and recording their verdicts."""

from __future__ import annotations

from typing import Any, Literal

from tasuki import events as ev
from tasuki.engine.cursor import FrameCursor, together
from tasuki.engine.journal.frame import Call
from tasuki.engine.steps.context import ask
from tasuki.errors import GuardrailTripped
from tasuki.guardrails import Guardrail, ToolUse


async def check_input(line: FrameCursor) -> None:
    frame = line.frame
    messages = frame.unchecked or ([frame.talk.request] if frame.talk.request else [])
    # Every message counts, or a client could slip text past the check as history.
    await _check(line, "input", "\n".join(message.content for message in messages if message.content))


async def check_output(line: FrameCursor, output: Any) -> None:
    await _check(line, "output", output)


async def tool_objection(line: FrameCursor, call: Call, arguments: dict[str, Any]) -> str | None:
    guardrails = [guardrail for guardrail in line.guardrails if guardrail.on == "tool"]
    return (await _first_objection(line, guardrails, ToolUse(call.name, arguments), call.id))[1] or None


async def _check(line: FrameCursor, stage: Literal["input", "output"], value: Any) -> None:
    verdict = line.frame.verdict
    if verdict is None or verdict.stage != stage:
        guardrails = [guardrail for guardrail in line.roster.settings.guardrails if guardrail.on == stage]
        verdict = ev.Checked(stage, *await _first_objection(line, guardrails, value, stage))
        line.record(verdict)
    if verdict.guardrail:
        raise GuardrailTripped(verdict.guardrail, stage, verdict.reason)


async def _first_objection(
    line: FrameCursor, guardrails: list[Guardrail], value: Any, about: str
) -> tuple[str, str]:
    """The name and the reason of the first that objects, in declared order. They run at once."""
    reasons: dict[int, str] = {}

    async def run(index: int, guardrail: Guardrail) -> None:
        role = f"The guardrail {guardrail.name!r}"
        if reason := await ask(line, role, guardrail.objection, value, about=f"{about}.{index}"):
            reasons[index] = reason

    await together([run(index, guardrail) for index, guardrail in enumerate(guardrails)])
    return (guardrails[min(reasons)].name, reasons[min(reasons)]) if reasons else ("", "")
