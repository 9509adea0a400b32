"""Checking the arguments of `run` against the team, before anything is recorded."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tasuki._utils.schema import Json, SchemaValidationError, to_json
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.thread import Thread
from tasuki.engine.setup import Setup
from tasuki.engine.state_type import StateType
from tasuki.errors import UsageError
from tasuki.inputs import read_input
from tasuki.messages import Message


def read_run_input(cursor: FrameCursor, given: Any, *, has_state: bool) -> tuple[list[Message], Json]:
    """Return a run's input as messages, and as JSON if it is a typed value."""
    messages, typed = read_input(given, len(cursor.frame.history), cursor.run.to_json)
    if typed is not None:
        _check_entry_input(cursor.team, typed, has_state=has_state)
    return messages, typed


def checked_metadata(metadata: Any) -> dict[str, Any] | None:
    if metadata is None:
        return None
    with suppress(ValueError):
        if isinstance(metadata, Mapping):
            return to_json(dict(metadata)) or None
    raise UsageError("metadata must be a dict whose values fit JSON.")


def state_type_for(setup: Setup, thread: Thread, state: Any) -> tuple[str, StateType | None]:
    """Return the name and the type of the class that `state=` has now, or last had in this thread."""
    known = setup.state_types
    name = thread.state_type
    if not isinstance(state, Mapping | None):
        name = type(state).__name__
        if name not in known or known[name].kind is not type(state):
            known[name] = StateType(type(state))
    if name and name not in known:
        raise UsageError(f"This thread's state is a {name}. To go on, declare it: Team(state={name}).")
    return name, known.get(name)


def _check_entry_input(team: CompiledTeam, typed: Json, *, has_state: bool) -> None:
    entry = team.nodes[team.entry]
    if team.wiring.entry and not (has_state or entry.input) and team.settings.state.has_fields(typed):
        raise UsageError(
            "The input's keys are fields of the graph's state, which an input does not set. Pass them as "
            "run(text, state={...}). If they really are the input, pass state={} beside it."
        )
    try:
        if entry.input_schema:
            entry.input_schema.load(typed)
    except SchemaValidationError as error:
        raise UsageError(
            f"{entry!r} takes {entry.input_schema}, and the input does not fit: {error}."
        ) from None
