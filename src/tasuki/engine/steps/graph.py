"""Following forced and graph edges: to one node, or to many at once and on to their join."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError
from tasuki.agent import ToolNode
from tasuki.engine.budget import check_arrival
from tasuki.engine.compile.joins import strictest_source
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import gather_all
from tasuki.engine.journal.due import Advance, FollowEdges, RunBranches
from tasuki.engine.steps.edges import fixed_targets, targets_of
from tasuki.engine.steps.frames import open_frame
from tasuki.engine.steps.handoffs import hand_off
from tasuki.engine.steps.output import end_frame
from tasuki.engine.steps.planning import NO_INPUT, plan
from tasuki.errors import OutputError, ResumeError


async def follow_edges(cursor: FrameCursor, due: FollowEdges) -> None:
    """After an answer: follow the member's edges, else the latest pending `then`, else end the frame."""
    frame = cursor.frame
    targets: list[ev.Target] = []
    if not due.answer.end and cursor.exits(frame.agent):
        targets = await targets_of(cursor, frame.agent)
    elif not due.answer.end and frame.pending_edges:
        targets = fixed_targets(cursor, *frame.pending_edges[-1])
    await (_go_on(cursor, targets) if targets else end_frame(cursor))


async def advance(cursor: FrameCursor, due: Advance) -> None:
    await (_go_on(cursor, due.targets) if due.targets else end_frame(cursor))


async def run_branches(cursor: FrameCursor, due: RunBranches) -> None:
    branches = [
        open_frame(cursor, ev.FrameOpened(kind="branch", key=str(index), agent=target.node))
        for index, target in enumerate(due.fan.branches)
    ]
    await gather_all([_drive(branch) for branch in branches], cursor.run.limits.concurrency)
    cursor.record(ev.Joined())


def check_target_exists(cursor: FrameCursor, name: str) -> None:
    if name not in cursor.team.nodes:
        raise ResumeError(
            f"This thread must go on to {name!r}, which the team no longer has. "
            "Restore it, or send the thread a new message."
        )


async def _drive(branch: FrameCursor) -> None:
    await branch.run.driver.drive(branch)


async def _go_on(cursor: FrameCursor, targets: list[ev.Target]) -> None:
    """Go to one target, wait at a join, or fan out."""
    frame = cursor.frame
    if frame.kind == "branch" and not frame.route.path:
        await _go_to(cursor, targets[0])
        return
    if frame.kind == "branch" and _must_wait(cursor, targets):
        cursor.record(ev.FrameClosed(next=tuple(targets)))
        return
    later = cursor.team.wiring.downstream({target.node for target in targets}) if len(targets) > 1 else set()
    waiting = tuple(target for target in targets if target.node in later)
    ready = _gathered(cursor, [target for target in targets if target.node not in later])
    if len(ready) == 1 and not waiting and not ready[0].listed:
        await _go_to(cursor, ready[0])
        return
    for target in ready:
        check_arrival(cursor, target.node, is_hop=False)
    cursor.record(ev.FannedOut(branches=tuple(ready), waiting=waiting))


def _must_wait(cursor: FrameCursor, targets: list[ev.Target]) -> bool:
    """Return True if a branch ends here: it fans out again, or comes to a node that others may come to."""
    target = targets[0]
    child = cursor.frame.child
    if target.source in cursor.team.forced:
        return False
    if len(targets) > 1 or target.listed or target.sent:
        return True
    assert child is not None and isinstance(child.parent.due, RunBranches)  # noqa: PT018
    is_mapped = child.parent.due.fan.branches[int(child.opened.key)].sent
    is_join = is_mapped or cursor.team.wiring.is_meeting_point(target.node)
    return is_join and target.node not in cursor.frame.route.visits


def _gathered(cursor: FrameCursor, targets: list[ev.Target]) -> list[ev.Target]:
    """Merge the targets that name one node, which then runs once, on the list of their outputs."""
    groups: dict[str | int, list[ev.Target]] = {}
    for index, target in enumerate(targets):
        groups.setdefault(index if target.sent else target.node, []).append(target)
    return [group[0] if len(group) == 1 else _join(cursor, group) for group in groups.values()]


def _join(cursor: FrameCursor, group: list[ev.Target]) -> ev.Target:
    inputs: list[Any] = []
    producers: list[str] = []
    for target in group:
        if isinstance(target.by, tuple):
            inputs += target.input
            producers += target.by
        else:
            inputs.append(target.input)
            producers.append(target.by)
    node = group[0].node
    source = strictest_source(cursor.team, dict.fromkeys(target.source for target in group), node)
    return ev.Target(node=node, source=source, input=inputs, by=tuple(producers))


async def _go_to(cursor: FrameCursor, target: ev.Target) -> None:
    team = cursor.team
    check_target_exists(cursor, target.node)
    if isinstance(team.nodes[target.node], ToolNode):  # there are no calls for it to run
        cursor.record(ev.Answered(silent=True, end=True))
        return
    edge = team.chosen_edge(target.source, target.node)
    has_input = target.by != "" or target.sent
    if edge.input_schema and has_input:
        try:
            edge.input_schema.load(target.input)
        except SchemaValidationError as error:
            raise OutputError(
                f"{target.node!r} takes {edge.input_schema}, and its input does not fit: {error}"
            ) from None
    trigger: ev.Trigger = "forced" if target.source in team.forced else "graph"
    move = plan(target.source, edge, trigger, target.input if has_input else NO_INPUT, by=target.by)
    if target.sent:  # the item is the node's whole task, or each of N workers would read all N items
        move = replace(move, alone=True, task="", note="")
    await hand_off(cursor, move)
