"""Giving recorded JSON back its declared type."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tasuki._utils.schema import Json, SchemaValidationError, TypeSchema
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.cursor import FrameCursor
from tasuki.events import HandedOff, Makers, Move
from tasuki.handoff import Handoff


def typed_input(line: FrameCursor) -> Any:
    frame = line.frame
    if kept := kept_payload(line):
        return _loaded(line, kept.input, kept.by, kept)
    if original := line.run.originals.get(id(frame.input)):
        wanted = line.node.input
        if wanted is None or (isinstance(wanted, type) and type(original[1]) is wanted):
            return original[1]
    return _loaded(line, frame.input, frame.input_by, frame.arrival)


def kept_payload(line: FrameCursor) -> HandedOff | None:
    """On a later message, or after a person's turn, a specialist has the payload that its code expects."""
    frame = line.frame
    is_later_text = frame.arrival is None and not frame.output_by and isinstance(frame.input, str)
    is_kept = (is_later_text or frame.handed_back) and frame.agent != line.roster.entry
    return frame.payloads.get(frame.agent) if is_kept else None


def _loaded(line: FrameCursor, value: Json, by: Makers, arrival: HandedOff | None) -> Any:
    for shape in _input_shapes(line, arrival):
        with suppress(
            SchemaValidationError
        ):  # the input may be left over from before a handoff that had no payload
            return shape.load(value)
    return typed_output(line.roster, value, by)


def _input_shapes(line: FrameCursor, arrival: HandedOff | None) -> Iterator[TypeSchema]:
    edge = line.roster.edge_named(arrival.agent, arrival.edge) if arrival else None
    for shape in (edge and edge.input_schema, line.node.input_schema):
        if shape:
            yield shape


def typed_payload(line: FrameCursor, edge: Handoff, move: Move) -> Any:
    if edge.input_schema:
        with suppress(SchemaValidationError):
            return edge.input_schema.load(move.input)
    return typed_output(line.roster, move.input, move.by)


def typed_output(roster: CompiledTeam, value: Json, by: Makers) -> Any:
    """`value` as the output type of the node that made it. One that ended its frame early may not fit."""
    if isinstance(by, tuple):
        return [typed_output(roster, item, maker) for item, maker in zip(value, by, strict=True)]
    for team in roster.nested() if by else ():
        if (node := team.nodes.get(by)) and node.output_schema:
            with suppress(SchemaValidationError):
                return node.output_schema.load(value)
        if node:
            break
    return value if type(value) is str else copy.deepcopy(value)  # the journal holds the original
