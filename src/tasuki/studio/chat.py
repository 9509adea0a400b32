"""Events as the lines of the chat, each with what it lights up on the canvas."""

from __future__ import annotations

import json
import textwrap
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tasuki import Pending
from tasuki import events as ev
from tasuki.studio.picture import Picture, box_id
from tasuki.studio.workspace import Workspace
from tasuki.tracing.rows import Row, RowFormatter, RowKind

LineKind = Literal["user", "reply", "delta", "move", "tool", "note", "error"]

_PROGRESS_LENGTH = 60
# For each trigger: its words, and the kinds of arrow that it may have followed.
_MOVES = {
    "model": ("handed off to", ("handoff",)),
    "router": ("routed to", ("handoff",)),
    "forced": ("was followed by", ("forced",)),
    "graph": ("was followed by", ("edge", "conditional")),
    "code": ("sent to", ("handoff", "conditional", "edge")),
    "person": ("gave the thread to", ()),
    "delegation": ("asked", ("tool",)),
}
_KINDS: dict[RowKind, LineKind] = {
    "user": "user",
    "delta": "delta",
    "reply": "reply",
    "speech": "reply",
    "call": "tool",
    "waiting": "tool",
    "progress": "tool",
    "result": "tool",
}


class Line(Struct, frozen=True):
    """It takes the place of an earlier line with its `key`. A `reply` also ends its frame's `delta`s."""

    key: str
    kind: LineKind
    agent: str
    frame: int
    box: str
    text: str = ""
    detail: str = ""
    status: str = ""
    failed: bool = False
    arrow: str = ""


class Waiting(Struct):
    """A pending call. Its `arguments` are text, since JavaScript would round a long number in them."""

    id: str
    kind: str
    agent: str
    tool: str
    question: str
    arguments: str


class Conversation(Struct):
    status: str
    lines: list[Line]
    pending: list[Waiting]


async def conversation(workspace: Workspace, thread: str) -> Conversation:
    threads = workspace.threads()
    is_busy = await workspace.is_busy(thread)  # first, so that a run that ends meanwhile is read as ended
    events = await threads.events(thread)
    result = await threads.result(thread)
    status: str = result.status
    if status in ("running", "crashed"):
        status = "running" if is_busy else "interrupted"
    formatter = RowFormatter()
    rows = [row for event in events for row in formatter.rows(event)]
    if status == "interrupted":
        rows += formatter.stop()
    lines = {row.key: line_of(row, workspace.picture) for row in rows}
    pending = [*map(_waiting, result.pending)] if status == "paused" else []
    return Conversation(status, [*lines.values()], pending)


def _waiting(asked: Pending) -> Waiting:
    arguments = json.dumps(asked.arguments, indent=2, ensure_ascii=False)
    return Waiting(asked.id, asked.kind, asked.agent, asked.tool, asked.question, arguments)


def line_of(row: Row, picture: Picture) -> Line:
    line = Line(
        key=row.key,
        kind=_KINDS.get(row.kind, "note"),
        agent=row.agent,
        frame=row.frame,
        box=box_id(row.agent or ev.START),
        text=row.text,
        detail=row.detail,
        status=row.status,
        failed=row.failed,
    )
    match row.kind:
        case "user":
            return replace(line, arrow=picture.arrow_between(ev.START, row.agent, "start"))
        case "handoff" | "delegation":
            return _move(line, row, picture)
        case "result" if not row.text:  # a transfer has a line of its own, so its call's is blanked
            return replace(line, kind="note")
        case "progress":
            return replace(
                line, status=textwrap.shorten(row.detail[:1000], _PROGRESS_LENGTH, placeholder="…")
            )
        case "ending" if row.status == "held":
            return replace(line, text=f"{row.text} Start a new chat to reach the agents.")
        case "ending" if row.failed:
            return replace(line, kind="error")
    return line


def _move(line: Line, row: Row, picture: Picture) -> Line:
    words, kinds = _MOVES[row.status or row.kind]
    arrow = picture.arrow_between(row.agent, row.text, *kinds)
    if not arrow and row.status == "forced":  # the edge of an agent that has since handed off
        forced = (
            key for key, link in picture.links.items() if (link.kind, link.target) == ("forced", row.text)
        )
        arrow = next(forced, "")
    line = replace(line, kind="move", detail=words, status="", box=box_id(row.text), arrow=arrow)
    return replace(line, agent="The message", detail="went to") if row.agent == ev.START else line
