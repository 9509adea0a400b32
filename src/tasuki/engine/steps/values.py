"""A member's input, and giving recorded JSON back its declared type."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tasuki._utils.schema import Json, SchemaValidationError, TypeSchema
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.value import Value
from tasuki.events import Move, Producers
from tasuki.handoff import Handoff


def current_input(cursor: FrameCursor) -> Value:
    """Return the input of the member in control, before its restrictions."""
    return kept_payload(cursor) or cursor.frame.input


def visible_input(cursor: FrameCursor) -> Value:
    """Return the input of the member in control, as it may see it."""
    return cursor.frame.history.input(cursor.frame.member, current_input(cursor))


def kept_payload(cursor: FrameCursor) -> Value | None:
    """Return the payload that a specialist keeps on a later message, or after a person's turn."""
    frame = cursor.frame
    if not frame.sticky.payloads or frame.agent == cursor.team.entry:
        return None
    is_later_text = frame.input.arrival is None and not frame.output.by and isinstance(frame.input.data, str)
    return frame.payload_of(frame.agent) if is_later_text or frame.visit.handed_back else None


def typed_input(cursor: FrameCursor) -> Any:
    """Return `ctx.input`."""
    value = visible_input(cursor)
    original = cursor.run.originals.get(id(value.data))
    if original:
        wanted = getattr(cursor.team.nodes.get(cursor.frame.agent), "input", None)
        if wanted is None or type(original[1]) is wanted:
            return original[1]
    for schema in _input_schemas(cursor, value):
        with suppress(SchemaValidationError):  # it may be left over from before a handoff that had no payload
            return schema.load(value.data)
    return typed_output(cursor.team, value.data, value.by)


def typed_payload(cursor: FrameCursor, edge: Handoff, move: Move) -> Any:
    if edge.input_schema:
        with suppress(SchemaValidationError):
            return edge.input_schema.load(move.input)
    return typed_output(cursor.team, move.input, move.by)


def typed_output(team: CompiledTeam, value: Json, by: Producers) -> Any:
    """Return `value` as the output type of the node that made it. One that ended early may not fit."""
    if isinstance(by, tuple):
        if isinstance(value, list) and len(value) == len(by):  # unless a filter has rewritten it
            return [typed_output(team, item, producer) for item, producer in zip(value, by, strict=True)]
    elif by:
        node = team.nested_nodes.get(by)
        if node and node.output_schema:
            with suppress(SchemaValidationError):
                return node.output_schema.load(value)
    return value if type(value) is str else copy.deepcopy(value)  # the journal holds the original


def _input_schemas(cursor: FrameCursor, value: Value) -> Iterator[TypeSchema]:
    edge = cursor.team.edge_named(value.arrival.agent, value.arrival.edge) if value.arrival else None
    node = cursor.team.nodes.get(cursor.frame.agent)
    for schema in (edge and edge.input_schema, node and node.input_schema):
        if schema:
            yield schema
