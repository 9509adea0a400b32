"""Following forced and graph edges: to one node, or to many at once and on to their join."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError
from tasuki.agent import ToolNode
from tasuki.engine.budget import check_arrival
from tasuki.engine.cursor import FrameCursor, together
from tasuki.engine.steps.handoffs import hand_off
from tasuki.engine.steps.planning import NO_INPUT, plan
from tasuki.engine.steps.subagents import open_frame
from tasuki.errors import OutputError, ResumeError, TeamError
from tasuki.handoff import Handoff


async def advance(line: FrameCursor, targets: list[ev.Target]) -> None:
    """Go on to `targets`, of which there is at least one."""
    frame = line.frame
    if frame.kind == "branch" and not frame.path:
        return await _go_to(line, targets[0])
    if frame.kind == "branch" and _must_wait(line, targets):
        return line.record(ev.FrameClosed(next=tuple(targets)))
    later = line.roster.wiring.downstream({t.node for t in targets}) if len(targets) > 1 else set()
    waiting = tuple(target for target in targets if target.node in later)
    ready = _gathered(line, [target for target in targets if target.node not in later])
    if len(ready) == 1 and not waiting and not ready[0].listed:
        return await _go_to(line, ready[0])
    for target in ready:
        check_arrival(line, target.node, is_hop=False)
    return line.record(ev.FannedOut(tuple(ready), waiting))


async def run_branches(line: FrameCursor) -> None:
    assert line.frame.fan is not None
    lines = [
        open_frame(line, ev.FrameOpened("branch", str(index), agent=target.node))
        for index, target in enumerate(line.frame.fan.branches)
    ]
    await together([line.run.drive(branch) for branch in lines])
    line.record(ev.Joined())


def _must_wait(line: FrameCursor, targets: list[ev.Target]) -> bool:
    """A branch runs on by itself until it fans out again, or comes to a node that others may come to."""
    target, frame = targets[0], line.frame
    if target.source in line.roster.forced:
        return False
    if len(targets) > 1 or target.listed or target.sent:
        return True
    assert frame.parent is not None and frame.parent.fan is not None  # noqa: PT018
    is_mapped = frame.parent.fan.branches[int(frame.key)].sent
    return target.node not in frame.visits and (is_mapped or line.roster.wiring.is_meeting_point(target.node))


def _gathered(line: FrameCursor, targets: list[ev.Target]) -> list[ev.Target]:
    """A node that several branches lead to runs once, on the list of their outputs."""
    groups: dict[str | int, list[ev.Target]] = {}
    for index, target in enumerate(targets):
        groups.setdefault(index if target.sent else target.node, []).append(target)
    return [group[0] if len(group) == 1 else _join(line, group) for group in groups.values()]


def _join(line: FrameCursor, group: list[ev.Target]) -> ev.Target:
    inputs: list[Any] = []
    makers: list[str] = []
    for target in group:
        inputs += target.input if isinstance(target.by, tuple) else [target.input]
        makers += target.by if isinstance(target.by, tuple) else [target.by]
    return ev.Target(group[0].node, _strictest_source(line, group), inputs, tuple(makers))


def _strictest_source(line: FrameCursor, group: list[ev.Target]) -> str:
    """A join is entered by one edge, so that one must demand all that the others do."""
    node = group[0].node
    demands = {target.source: _demands(line.roster.declared_edge(target.source, node)) for target in group}
    strictest = max(demands, key=lambda source: len(demands[source]))
    for source, demanded in demands.items():
        if not demanded.items() <= demands[strictest].items():
            raise TeamError(
                f"The edges from {strictest!r} and {source!r} join at {node!r}, but differ in their context, "
                f"approval or on_handoff. Give them one Handoff: add_edge([...], Handoff({node!r}, ...))."
            )
    return strictest


def _demands(edge: Handoff | None) -> dict[str, Any]:
    options = {name: getattr(edge, name, None) for name in ("context", "approval", "on_handoff")}
    if options["context"] == "none":  # it hides all that a summary does, and more
        options |= {"context": "summary", "task_alone": True}
    return {name: value for name, value in options.items() if value and value != "full"}


async def _go_to(line: FrameCursor, target: ev.Target) -> None:
    roster, source = line.roster, target.source
    if target.node not in roster.nodes:
        raise ResumeError(
            f"This thread must go on to {target.node!r}, which the team no longer has. "
            "Restore it, or send the thread a new message."
        )
    if isinstance(roster.nodes[target.node], ToolNode):  # there are no calls for it to run
        return line.record(ev.Answered(silent=True, end=True))
    edge = roster.chosen_edge(source, target.node)
    is_output = target.by != ""
    if edge.input_schema and (is_output or target.sent):
        try:
            edge.input_schema.load(target.input)
        except SchemaValidationError as error:
            raise OutputError(
                f"{target.node!r} takes {edge.input_schema}, and its input does not fit: {error}"
            ) from None
    trigger: ev.Trigger = "forced" if source in roster.forced else "graph"
    given = target.input if is_output or target.sent else NO_INPUT
    move = plan(source, edge, trigger, given, target.by)
    # What is sent is the node's whole task, or each of N workers would read all N items.
    return await hand_off(line, replace(move, context="none", task="", note="") if target.sent else move)
