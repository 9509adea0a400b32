"""A team's output: of its declared type, and past its guardrails."""

from __future__ import annotations

from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import Json, SchemaValidationError, TypeSchema, to_text
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.cursor import FrameCursor, Originals
from tasuki.engine.journal.frame import Frame
from tasuki.engine.steps.guardrails import check_output
from tasuki.engine.steps.model import parse_output
from tasuki.engine.steps.values import typed_output
from tasuki.errors import OutputError


async def checked_output(line: FrameCursor) -> Json:
    frame, roster = line.frame, line.roster
    output = frame.output
    if shape := roster.settings.output:
        try:
            output = _fitted(shape, output)
        except SchemaValidationError as error:
            raise OutputError(
                f"The team's output must be {shape}, but what {frame.agent!r} gave does not fit: {error}. "
                f"Declare output={shape} on it, or have it return one."
            ) from None
    if line.withholding:
        await check_output(line, final_output(roster, line.run.originals, output, frame.output_by))
        _release_text(line, frame, output)
    return output


def final_output(roster: CompiledTeam, originals: Originals, output: Json, by: ev.Makers) -> Any:
    if shape := roster.settings.output:
        return shape.load(output)
    original = originals.get(id(output))
    return original[1] if original else typed_output(roster, output, by)


def _fitted(shape: TypeSchema, output: Json) -> Json:
    """An agent with no output type of its own may still have answered in the team's, as text."""
    try:
        shape.load(output)
    except SchemaValidationError:
        if not isinstance(output, str):
            raise
        return parse_output(shape, output)
    return output


def _release_text(line: FrameCursor, frame: Frame, output: Json) -> None:
    """Stream the answer that was held back, unless an outer team has yet to check it too."""
    if line.streaming and output is not None and not (line.outer and line.outer.withholding):
        line.emit(ev.TextDelta(to_text(output), line.draft, agent=frame.agent, frame=frame.id))
