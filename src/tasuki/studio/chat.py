"""Events as the lines of the chat, each with what it lights up on the canvas."""

from __future__ import annotations

import json
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tasuki import Pending
from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.studio.picture import Picture, box_id
from tasuki.studio.traces import FAILURES
from tasuki.studio.workspace import Workspace

_HOW = {
    "model": ("handed off to", ("handoff",)),
    "router": ("routed to", ("handoff",)),
    "forced": ("was followed by", ("forced",)),
    "graph": ("was followed by", ("edge", "conditional")),
    "code": ("sent to", ("handoff", "conditional", "edge")),
    "person": ("was relieved by", ()),
}
_ENDINGS = {
    "cancelled": "Stopped.",
    "held": "A person now holds this chat. Start a new one to reach the agents.",
}


class Line(Struct, frozen=True):
    """It takes the place of an earlier line with its `key`. A `reply` also ends its frame's `delta`s."""

    key: str
    kind: Literal["user", "reply", "delta", "move", "tool", "note", "error"]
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
    threads, picture = workspace.threads(), workspace.picture
    is_busy = await workspace.is_busy(thread)  # first, so that a run that ends meanwhile is read as ended
    events, result = await threads.events(thread), await threads.result(thread)
    lines = {line.key: line for event in events if (line := line_of(event, picture))}
    status: str = result.status
    if status in ("running", "crashed"):
        status = "running" if is_busy else "interrupted"
    pending = [*map(_waiting, result.pending)] if status == "paused" else []
    return Conversation(status, [*lines.values()], pending)


def _waiting(asked: Pending) -> Waiting:
    arguments = json.dumps(asked.arguments, indent=2, ensure_ascii=False)
    return Waiting(asked.id, asked.kind, asked.agent, asked.tool, asked.question, arguments)


def line_of(event: ev.LiveEvent, picture: Picture) -> Line | None:
    line = Line(str(event.seq), "note", event.agent, event.frame, box_id(event.agent or ev.START))
    changes = _speech(event) or _movement(event, picture) or _work(event)
    if isinstance(event, ev.RunStarted):
        changes["arrow"] = picture.arrow_between(ev.START, event.agent, "start")
    return replace(line, **changes) if changes else None


def _speech(event: ev.LiveEvent) -> dict[str, Any]:
    match event:
        case ev.RunStarted():
            said = [message.content for message in event.messages if message.role == "user"]
            return {"kind": "user", "text": said[-1] if said else ""}
        case ev.TextDelta() if event.outlook != "repeated":
            return {"kind": "delta", "text": event.text}
        case ev.ModelReplied():
            return {"kind": "reply", "text": event.message.content}
        case ev.ModelRetried() | ev.ModelSpent(reason="compaction" | "discarded"):
            return {"kind": "reply"}
        case ev.ModelSpent(reason="error" | "cancelled") | ev.Posted():
            return {"kind": "reply", "text": event.text}
        case ev.Answered(spoken=False, silent=False) if event.output is not None:
            return {"kind": "reply", "text": to_text(event.output)}
    return {}


def _movement(event: ev.LiveEvent, picture: Picture) -> dict[str, Any]:
    if isinstance(event, ev.HandedOff) and event.to not in (ev.START, ev.END):
        source, target, (how, kinds) = event.agent, event.to, _HOW[event.trigger]
    elif isinstance(event, ev.FrameOpened) and event.kind == "delegate" and event.path:
        source, target, how, kinds = event.path[-1], event.agent, "asked", ("tool",)
    else:
        return {}
    arrow = picture.arrow_between(source, target, *kinds)
    if not arrow and kinds == ("forced",):  # the edge of an agent that has since handed off
        owed = (key for key, link in picture.links.items() if (link.kind, link.target) == ("forced", target))
        arrow = next(owed, "")
    agent, how = ("The message", "went to") if source == ev.START else (source, how)
    return {
        "kind": "move",
        "agent": agent,
        "detail": how,
        "text": target,
        "box": box_id(target),
        "arrow": arrow,
    }


def _work(event: ev.LiveEvent) -> dict[str, Any]:
    match event:
        case ev.ToolStarted():
            return _call(event, "running", to_text(event.arguments))
        case ev.Asked():
            return _call(event, "waiting", to_text(event.arguments))
        case ev.ToolFinished(outcome="ok", move=ev.Move(trigger="model" | "router")):
            return {"key": event.call_id}  # a transfer has a line of its own, so its call's is blanked
        case ev.ToolFinished():
            status, failed = event.outcome.replace("_", " "), event.outcome in FAILURES
            return _call(event, status, event.content) | {"failed": failed}
        case ev.Repaired():
            return {"text": f"That reply could not be used, so {event.agent} is asked again."}
        case ev.RunEnded(status="failed"):
            return {"kind": "error", "text": event.error}
        case ev.RunEnded() if event.status in _ENDINGS:
            return {"text": _ENDINGS[event.status]}
    return {}


def _call(event: ev.ToolStarted | ev.Asked | ev.ToolFinished, status: str, detail: str) -> dict[str, Any]:
    return {"key": event.call_id, "kind": "tool", "text": event.tool, "status": status, "detail": detail}
