"""Opening a child frame, or finding it again after a resume."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.delegation import AgentTool
from tasuki.engine.budget import check_depth
from tasuki.engine.compile.team import CompiledTeam, TeamNode
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.frame import Frame


def open_frame(
    cursor: FrameCursor,
    opening: ev.FrameOpened,
    team: CompiledTeam | None = None,
    delegation: AgentTool | None = None,
) -> FrameCursor:
    """Return the cursor of the child with `opening.key`, recording its start unless the journal has it."""
    parent = cursor.frame
    is_new = opening.key not in parent.step.children
    if is_new:
        check_depth(cursor, opening.agent)
        above = parent.child.opened.path if parent.child else ()
        opening = replace(opening, parent=parent.id, path=(*above, parent.agent))
        cursor.apply(opening, frame=len(cursor.thread.events) + 1)
    child = cursor.child(parent.step.children[opening.key], team, delegation)
    if delegation and delegation.on_event:
        child.listen(cursor.run.callbacks.sink(delegation.on_event))
    if is_new and child.sinks:
        child.publish(opening)
    return child


def cursor_of(root: FrameCursor, frame: Frame) -> FrameCursor:
    """Return a cursor for any open frame, without running those above it."""
    lineage = []
    while frame.child:
        lineage.append(frame)
        frame = frame.child.parent
    cursor = root
    for child in reversed(lineage):
        node = cursor.team.nodes.get(cursor.frame.agent)
        cursor = cursor.child(
            child, node.team if child.kind == "team" and isinstance(node, TeamNode) else None
        )
    return cursor


def is_run_by_code(frame: Frame) -> bool:
    """Return True within a `ctx.run`, whose agent is known only once that code runs again."""
    delegation = frame.delegation
    while delegation and delegation.opened.key == delegation.opened.call_id:
        delegation = delegation.parent.delegation
    return delegation is not None
