"""A team's output: of its declared type, and past its guardrails."""

from __future__ import annotations

from typing import Any

from tasuki import events as ev
from tasuki.engine.frame import Frame
from tasuki.engine.guards import check_output
from tasuki.engine.line import Line
from tasuki.engine.replies import parse_output
from tasuki.engine.roster import Roster
from tasuki.engine.values import typed_output
from tasuki.errors import OutputError
from tasuki.shapes import Json, Mismatch, to_text


async def checked_output(line: Line) -> Json:
    frame, roster = line.frame, line.roster
    output = frame.output
    if shape := roster.settings.output:
        try:
            output = parse_output(shape, output) if isinstance(output, str) else output
            shape.load(output)
        except Mismatch as error:
            raise OutputError(
                f"The team's output must be {shape}, but what {frame.agent!r} gave does not fit: {error}. "
                f"Declare output={shape} on it, or have it return one."
            ) from None
    if line.withholding:
        await check_output(line, final_output(roster, output, frame.output_by))
        _release_text(line, frame, output)
    return output


def final_output(roster: Roster, output: Json, by: ev.Makers) -> Any:
    shape = roster.settings.output
    return shape.load(output) if shape else typed_output(roster, output, by)


def _release_text(line: Line, frame: Frame, output: Json) -> None:
    """Stream the answer that was held back, unless an outer team has yet to check it too."""
    if line.streaming and output is not None and not line.outer_withholding:
        line.emit(ev.TextDelta(to_text(output), line.draft, agent=frame.agent, frame=frame.id))
