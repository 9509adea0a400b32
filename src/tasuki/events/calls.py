"""Events about one call to a tool, a hook or a graph node, and people's decisions on it."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from tasuki.events.base import BaseEvent, Change, Expiry, Move, Outcome, PendingKind
from tasuki.messages import Attachment


class ToolStarted(BaseEvent, frozen=True, tag="tool_started"):
    """A tool, hook or graph node is about to run. This is on disk before it does.

    `delegation` marks a call to an agent as a tool, which has no effect but those of its own calls. If
    middleware changed the `arguments`, `requested` has those that the caller gave.
    """

    type: ClassVar[Literal["tool_started"]] = "tool_started"
    call_id: str
    tool: str
    arguments: dict[str, Any]
    delegation: bool = False
    requested: dict[str, Any] | None = None


class ToolSuspended(BaseEvent, frozen=True, tag="tool_suspended"):
    """A call stopped with no result, because it raised or a child of it paused or failed.

    `retry` has the ids of the failed children to try again when it restarts.
    """

    type: ClassVar[Literal["tool_suspended"]] = "tool_suspended"
    call_id: str
    tool: str
    retry: tuple[str, ...] = ()


class ToolFinished(BaseEvent, frozen=True, tag="tool_finished"):
    """A call's one result.

    `content` is the result as text, which is JSON if `is_json`. The model is shown `remark` before it,
    and not its last `left_out` characters. If `review`, an `after_tool` hook has yet to see it.
    If `unsent`, the tool finished, but `content` only says why its result could not be sent.
    If `reused` is set, nothing ran: this is the result of the call that started at that event, before a fork.
    """

    type: ClassVar[Literal["tool_finished"]] = "tool_finished"
    call_id: str
    tool: str
    content: str = ""
    outcome: Outcome = "ok"
    is_json: bool = False
    attachments: tuple[Attachment, ...] = ()
    remark: str = ""
    left_out: int = 0
    changes: tuple[Change, ...] = ()
    move: Move | None = None
    review: bool = False
    unsent: bool = False
    reused: int = 0


class ToolReviewed(BaseEvent, frozen=True, tag="tool_reviewed"):
    """An `after_tool` hook has seen a result. `content` and `attachments`, if set, replace its own.

    `unsent` says that `content` only explains why the model gets no result.
    """

    type: ClassVar[Literal["tool_reviewed"]] = "tool_reviewed"
    call_id: str
    tool: str
    content: str | None = None
    changes: tuple[Change, ...] = ()
    move: Move | None = None
    attachments: tuple[Attachment, ...] | None = None
    unsent: bool = False


class FileSent(BaseEvent, frozen=True, tag="file_sent"):
    """A function gave the user a file of `size` bytes, with `ctx.send_file`. No model is shown it."""

    type: ClassVar[Literal["file_sent"]] = "file_sent"
    call_id: str
    name: str
    media_type: str
    size: int
    data: bytes = b""


class Asked(BaseEvent, frozen=True, tag="asked"):
    """A call waits for a person, who decides by `id`. A question's answer must fit `schema`.

    With a `checkpoint`, the call stopped part-way, and goes on from there once it is decided.
    `repeat` marks a call that needs approval only because it succeeded before a fork.
    """

    type: ClassVar[Literal["asked"]] = "asked"
    id: str
    kind: PendingKind
    call_id: str
    tool: str
    arguments: dict[str, Any]
    question: str = ""
    schema: dict[str, Any] | None = None
    changes: tuple[Change, ...] = ()
    checkpoint: Any = None
    repeat: bool = False
    expiry: Expiry | None = None

    @property
    def deadline(self) -> float | None:
        return self.time + self.expiry.seconds if self.expiry else None


class Decided(BaseEvent, frozen=True, tag="decided"):
    """A person's decision. `value` is the edited arguments, the reason or the answer.

    An answer that was a `Command` also has its `changes` and its `move`. If `rewritten`, a guardrail
    changed the value. If `expired`, nobody decided, and this is the outcome of the call's deadline.
    """

    type: ClassVar[Literal["decided"]] = "decided"
    id: str
    call_id: str
    decision: Literal["approve", "reject", "answer"]
    value: Any = None
    by: str | None = None
    changes: tuple[Change, ...] = ()
    move: Move | None = None
    rewritten: bool = False
    expired: bool = False
