"""Events about who has control: handoffs, answers, child frames and fan-outs."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from tasuki.events.base import BaseEvent, Move, Producers, Selection, Sharing, Target, Trigger, ViewChange
from tasuki.messages import Message


class HandedOff(BaseEvent, frozen=True, tag="handoff"):
    """Control moved from `agent` to `to`.

    `task` is a payload, and `note` the edge's note. `remark` is a note from a person. `owes` names the forced
    targets of `agent` that must still run. Unless `context` is "full", `views` say what the target may see;
    in journal format 1, `shown` does. If `expired`, the person who held the thread missed their deadline.
    """

    type: ClassVar[Literal["handoff"]] = "handoff"
    to: str
    trigger: Trigger
    edge: str = ""
    input: Any = None
    has_input: bool = False
    by: Producers = ""
    task: str = ""
    note: str = ""
    context: Sharing = "full"
    shown: Selection = ()
    owes: tuple[str, ...] = ()
    views: tuple[ViewChange, ...] = ()
    remark: str = ""
    expired: bool = False


class Answered(BaseEvent, frozen=True, tag="answered"):
    """An agent or node finished its step.

    `spoken` says that the output was the text of its last reply, and `silent` that it has no output and
    passes on the one before. `end` says that it returned `END`. `then` moves on, whatever the edges say.
    """

    type: ClassVar[Literal["answered"]] = "answered"
    output: Any = None
    by: Producers = ""
    spoken: bool = False
    silent: bool = False
    end: bool = False
    then: Move | None = None


class DebtsDropped(BaseEvent, frozen=True, tag="debts_dropped"):
    """These forced handoffs will not happen, because `END` or a new message came first."""

    type: ClassVar[Literal["debts_dropped"]] = "debts_dropped"
    targets: tuple[str, ...]


class FrameOpened(BaseEvent, frozen=True, tag="frame_opened"):
    """`agent` starts as a delegate, a branch or a nested team, inside the frame `parent`.

    `path` has the agents above it, and `call_id` is the call that delegated.
    `key` finds the frame again after a resume. A delegate starts
    from `shown`, of which the first `digest` are a summary. Then come its earlier calls, if it has a
    `memory`, and then `messages`.
    """

    type: ClassVar[Literal["frame_opened"]] = "frame_opened"
    kind: Literal["delegate", "branch", "team"]
    key: str
    parent: int = 0
    path: tuple[str, ...] = ()
    call_id: str = ""
    input: Any = None
    shown: Selection = ()
    messages: tuple[Message, ...] = ()
    memory: str = ""
    guarded: bool = False
    digest: int = 0


class FrameAbandoned(BaseEvent, frozen=True, tag="frame_abandoned"):
    """The frame's work will not go on, for `reason`. The next events close its open calls and children."""

    type: ClassVar[Literal["frame_abandoned"]] = "frame_abandoned"
    reason: str


class FrameClosed(BaseEvent, frozen=True, tag="frame_closed"):
    """A delegate, a branch or a nested team ended, with its last answer or an `error`.

    A branch names the nodes that come `next`.
    """

    type: ClassVar[Literal["frame_closed"]] = "frame_closed"
    error: str = ""
    next: tuple[Target, ...] = ()


class FannedOut(BaseEvent, frozen=True, tag="fanned_out"):
    """`branches` run at once. The nodes in `waiting` run after them, because a branch leads there."""

    type: ClassVar[Literal["fanned_out"]] = "fanned_out"
    branches: tuple[Target, ...]
    waiting: tuple[Target, ...] = ()


class Joined(BaseEvent, frozen=True, tag="joined"):
    """Every branch has ended, and their messages and writes are merged in branch order."""

    type: ClassVar[Literal["joined"]] = "joined"
