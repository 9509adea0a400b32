"""Ending a frame. A team's output must be of its declared type, and pass its guardrails."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

from tasuki import events as ev
from tasuki._utils.schema import Json, SchemaValidationError, TypeSchema, to_text
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.cursor import FrameCursor, Originals
from tasuki.engine.steps.closing import drop_pending_edges
from tasuki.engine.steps.guardrails import check_output
from tasuki.engine.steps.values import typed_output
from tasuki.errors import OutputError


async def end_frame(cursor: FrameCursor) -> None:
    drop_pending_edges(cursor)
    output = _team_output(cursor) if cursor.options.is_team else None
    if cursor.options.is_team and cursor.options.holds_text:
        load = partial(final_output, cursor.team, cursor.run.originals, by=cursor.frame.output.by)
        output = await check_output(cursor, output, load)
    if cursor.frame.child:
        cursor.record(ev.FrameClosed())
        return
    if cursor.is_streaming:
        _send_held_text(cursor, output)
    cursor.record(ev.RunEnded(status="done", output=output))


def final_output(team: CompiledTeam, originals: Originals, output: Json, by: ev.Producers) -> Any:
    """Return a team's output as its declared type, or else as the type of the node that made it."""
    if team.settings.output:
        return team.settings.output.load(output)
    original = originals.get(id(output))
    return original[1] if original else typed_output(team, output, by)


def _team_output(cursor: FrameCursor) -> Json:
    frame = cursor.frame
    schema = cursor.team.settings.output
    try:
        return _fitted(schema, frame.output.data) if schema else frame.output.data
    except SchemaValidationError as error:
        raise OutputError(
            f"The team's output must be {schema}, but what {frame.agent!r} gave does not fit: {error}. "
            f"Declare output={schema} on it, or have it return one."
        ) from None


def _fitted(schema: TypeSchema, output: Json) -> Json:
    """Return the output if it fits.

    An agent with no type of its own may have answered in the team's, as text.
    """
    try:
        schema.load(output)
    except SchemaValidationError:
        if not isinstance(output, str):
            raise
        return schema.read(output)
    return output


def _send_held_text(cursor: FrameCursor, output: Json) -> None:
    """Stream an answer that was held back for a guardrail, or was written as a draft."""
    value = cursor.frame.output
    is_held = cursor.options.holds_text
    if output not in (None, "") and (is_held or (value.is_spoken and not value.was_sent)):
        outlook: Literal["final", "repeated"] = "final" if is_held else "repeated"
        cursor.publish(ev.TextDelta(text=to_text(output), outlook=outlook, agent=cursor.frame.agent))
