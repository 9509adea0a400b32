"""A team's output: of its declared type, and past its guardrails."""

from __future__ import annotations

from typing import Any

from tasuki import events as ev
from tasuki.engine.frame import Frame
from tasuki.engine.guards import check_output
from tasuki.engine.line import Line, Originals
from tasuki.engine.replies import parse_output
from tasuki.engine.roster import Roster
from tasuki.engine.values import typed_output
from tasuki.errors import OutputError
from tasuki.shapes import Json, Mismatch, Shape, to_text


async def checked_output(line: Line) -> Json:
    frame, roster = line.frame, line.roster
    output = frame.output
    if shape := roster.settings.output:
        try:
            output = _fitted(shape, output)
        except Mismatch as error:
            raise OutputError(
                f"The team's output must be {shape}, but what {frame.agent!r} gave does not fit: {error}. "
                f"Declare output={shape} on it, or have it return one."
            ) from None
    if line.withholding:
        await check_output(line, final_output(roster, line.run.originals, output, frame.output_by))
        _release_text(line, frame, output)
    return output


def final_output(roster: Roster, originals: Originals, output: Json, by: ev.Makers) -> Any:
    if shape := roster.settings.output:
        return shape.load(output)
    original = originals.get(id(output))
    return original[1] if original else typed_output(roster, output, by)


def _fitted(shape: Shape, output: Json) -> Json:
    """An agent with no output type of its own may still have answered in the team's, as text."""
    try:
        shape.load(output)
    except Mismatch:
        if not isinstance(output, str):
            raise
        return parse_output(shape, output)
    return output


def _release_text(line: Line, frame: Frame, output: Json) -> None:
    """Stream the answer that was held back, unless an outer team has yet to check it too."""
    if line.streaming and output is not None and not (line.outer and line.outer.withholding):
        line.emit(ev.TextDelta(to_text(output), line.draft, agent=frame.agent, frame=frame.id))
