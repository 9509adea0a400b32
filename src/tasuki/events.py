"""The events of a journal. Each is one whole step, so a journal that is cut anywhere can go on.

This is a stored format: add fields with defaults, and change nothing else without a migration.
"""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from msgspec import Struct

from tasuki.completion import AgentPrompt
from tasuki.messages import Attachment, Message
from tasuki.usage import Usage

END = "__end__"
"""The target that ends the current frame."""

START = "__start__"
"""The source of a graph's first edges."""

Status = Literal["running", "done", "paused", "held", "failed", "cancelled", "crashed"]
Trigger = Literal["model", "router", "code", "forced", "graph", "person"]
Outcome = Literal["ok", "error", "invalid", "rejected", "blocked", "refused", "not_run", "unknown"]
Sharing = Literal["full", "summary", "none", "filter"]
PendingKind = Literal["approval", "question", "unknown"]

Selection = tuple[tuple[int, int] | Message, ...]
"""Messages, as new ones and as (start, stop) ranges of the agent's last selection plus the transcript.

Negative places count back through what the same filter or delegation showed last time.
"""

Makers = str | tuple[str, ...]
"""The node whose output a value is, or the nodes whose outputs it lists. Their types restore its type."""


class Change(Struct, frozen=True, omit_defaults=True):
    """One write to the state. `was` is a checksum of what the writer saw, which reveals lost updates."""

    op: Literal["set", "extend", "delete", "reduce"]
    path: tuple[str, ...]
    value: Any = None
    was: int = 0


class Move(Struct, frozen=True, omit_defaults=True):
    """Where control goes next, once the calls of this step have settled.

    With `to` empty, `input` is the agent's answer; with `END`, the frame's output. `edge` names an edge that
    `source` declares, unless `stray` names the call whose `Command` brought its own.
    """

    to: str = ""
    trigger: Trigger = "code"
    source: str = ""
    edge: str = ""
    stray: str = ""
    input: Any = None
    has_input: bool = False
    by: Makers = ""
    task: str = ""
    note: str = ""
    context: Sharing = "full"
    needs_approval: bool = False
    needs_hook: bool = False


class Target(Struct, frozen=True, omit_defaults=True):
    """A node that a graph runs next, by an edge from `source`, with its input.

    `sent` marks an input of its own. `listed` marks a branch of a fan-out whose width a router chose: its
    join gets a list, however few branches there were.
    """

    node: str
    source: str = ""
    input: Any = None
    by: Makers = ""
    sent: bool = False
    listed: bool = False


class BaseEvent(Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, tag_field="type"):
    """What every event has.

    `seq` is its place in the journal, from 1, or 0 if it is streamed but not stored. `frame` is 0 for the
    conversation itself, and otherwise the `seq` of the `frame_opened` event that names its parent.
    """

    agent: str = ""
    frame: int = 0
    seq: int = 0
    time: float = 0.0


class RunStarted(BaseEvent, tag="run_started"):
    """A message arrived. If `guarded`, no agent sees it until a `checked` event lets it pass.

    `trace` is a W3C traceparent, which a tracer sets as it hears this event, to find its trace on resume.
    `state_type` names the class of the run's `state=`, if the team declares none.
    """

    type: ClassVar[Literal["run_started"]] = "run_started"
    run: str
    messages: list[Message]
    input: Any = None
    changes: tuple[Change, ...] = ()
    metadata: dict[str, Any] | None = None
    limits: dict[str, Any] | None = None
    request_id: str | None = None
    guarded: bool = False
    trace: str = ""
    state_type: str = ""


class RunResumed(BaseEvent, tag="run_resumed"):
    """An unfinished run goes on. `run` is new, so that a fork's calls never share an id with the original."""

    type: ClassVar[Literal["run_resumed"]] = "run_resumed"
    run: str
    limits: dict[str, Any] | None = None


class RunEnded(BaseEvent, tag="run_ended"):
    """The run stopped. `running` names tools that were still at work and may yet take effect."""

    type: ClassVar[Literal["run_ended"]] = "run_ended"
    status: Status
    output: Any = None
    error: str = ""
    running: tuple[str, ...] = ()


class Checked(BaseEvent, tag="checked"):
    """The guardrails' verdict on the input or the output. If `guardrail` is set, that one blocked it."""

    type: ClassVar[Literal["checked"]] = "checked"
    stage: Literal["input", "output"]
    guardrail: str = ""
    reason: str = ""


class Briefed(BaseEvent, tag="briefed"):
    """An agent's instructions and tools, when first used or changed. Each `brief` is spelled out once."""

    type: ClassVar[Literal["briefed"]] = "briefed"
    digest: str
    brief: AgentPrompt | None = None


class Trimmed(BaseEvent, tag="trimmed"):
    """An agent's view was cut down to `shown`. The journal keeps the `left_out` messages."""

    type: ClassVar[Literal["trimmed"]] = "trimmed"
    reason: Literal["window", "overflow"]
    shown: Selection
    left_out: int
    summarised: bool = False


class ModelReplied(BaseEvent, tag="model_replied"):
    """A model's whole reply. `seconds` is how long the call took."""

    type: ClassVar[Literal["model_replied"]] = "model_replied"
    message: Message
    model: str = ""
    usage: Usage = Usage()
    seconds: float = 0.0
    require_tool: bool = False


class ModelSpent(BaseEvent, tag="model_spent"):
    """A model call that gave the conversation no reply. `text` is what was shown of it before it stopped."""

    type: ClassVar[Literal["model_spent"]] = "model_spent"
    reason: Literal["error", "cancelled", "compaction"]
    model: str = ""
    usage: Usage = Usage()
    seconds: float = 0.0
    text: str = ""
    error: str = ""


class Routed(BaseEvent, tag="routed"):
    """The local router made a transfer call in the model's place."""

    type: ClassVar[Literal["routed"]] = "routed"
    message: Message
    to: str
    confidence: float


class Repaired(BaseEvent, tag="repaired"):
    """The model is asked again with `note`. `detail` may hold a model's words, so it is quoted."""

    type: ClassVar[Literal["repaired"]] = "repaired"
    slip: Literal["empty", "output", "must_route", "must_call", "own_turn", "handoff_rejected"]
    note: str
    detail: str = ""


class ToolStarted(BaseEvent, tag="tool_started"):
    """A tool, hook or graph node is about to run. This is on disk before it does."""

    type: ClassVar[Literal["tool_started"]] = "tool_started"
    call_id: str
    tool: str
    arguments: dict[str, Any]


class ToolSuspended(BaseEvent, tag="tool_suspended"):
    """A call stopped at a known point with no result, and starts again when the run is resumed."""

    type: ClassVar[Literal["tool_suspended"]] = "tool_suspended"
    call_id: str
    tool: str


class ToolFinished(BaseEvent, tag="tool_finished"):
    """A call's one result.

    `content` is the result as text, which is JSON if `is_json`. The model is shown `remark` before it,
    and not its last `left_out` characters. If `review`, an `after_tool` hook has yet to see it.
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


class ToolReviewed(BaseEvent, tag="tool_reviewed"):
    """What an `after_tool` hook made of a result. `content`, if set, is what the model sees instead."""

    type: ClassVar[Literal["tool_reviewed"]] = "tool_reviewed"
    call_id: str
    tool: str
    content: str | None = None
    changes: tuple[Change, ...] = ()
    move: Move | None = None


class Asked(BaseEvent, tag="asked"):
    """A call waits for a person, who decides by `id`. A question's answer must fit `schema`."""

    type: ClassVar[Literal["asked"]] = "asked"
    id: str
    kind: PendingKind
    call_id: str
    tool: str
    arguments: dict[str, Any]
    question: str = ""
    schema: dict[str, Any] | None = None
    changes: tuple[Change, ...] = ()


class Decided(BaseEvent, tag="decided"):
    """A person's decision. `value` is the edited arguments, the reason or the answer.

    An answer that was a `Command` also has its `changes` and its `move`.
    """

    type: ClassVar[Literal["decided"]] = "decided"
    id: str
    call_id: str
    decision: Literal["approve", "reject", "answer"]
    value: Any = None
    by: str | None = None
    changes: tuple[Change, ...] = ()
    move: Move | None = None


class StateChanged(BaseEvent, tag="state_changed"):
    """A step's writes were merged into the state. `refused` describes any that clashed."""

    type: ClassVar[Literal["state_changed"]] = "state_changed"
    changes: tuple[Change, ...]
    refused: str = ""


class HandedOff(BaseEvent, tag="handoff"):
    """Control moved from `agent` to `to`.

    Unless `context` is "full", the target's view starts again from `shown`. `task` is a payload that it is
    quoted. `owes` names the forced targets of `agent` that must still run.
    """

    type: ClassVar[Literal["handoff"]] = "handoff"
    to: str
    trigger: Trigger
    edge: str = ""
    input: Any = None
    has_input: bool = False
    by: Makers = ""
    task: str = ""
    note: str = ""
    context: Sharing = "full"
    shown: Selection = ()
    owes: tuple[str, ...] = ()


class Answered(BaseEvent, tag="answered"):
    """An agent or node finished its step.

    `spoken` says that the output was the text of its last reply, and `silent` that it has no output and
    passes on the one before. `end` ends the frame, and `then` moves on, whatever the edges say.
    """

    type: ClassVar[Literal["answered"]] = "answered"
    output: Any = None
    by: Makers = ""
    spoken: bool = False
    silent: bool = False
    end: bool = False
    then: Move | None = None


class DebtsDropped(BaseEvent, tag="debts_dropped"):
    """These forced targets will not run, because their frame ended or a new message came first."""

    type: ClassVar[Literal["debts_dropped"]] = "debts_dropped"
    targets: tuple[str, ...]


class FrameOpened(BaseEvent, tag="frame_opened"):
    """`agent` starts in a child of the frame `parent`, under the agents in `path`.

    `call_id` is the call that delegated, and `key` finds the frame again after a resume. A delegate starts
    from `shown`, then what it remembers under `memory`, then `messages`.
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


class FrameClosed(BaseEvent, tag="frame_closed"):
    """A child frame ended, with its last answer or an `error`. A branch names the nodes that come `next`."""

    type: ClassVar[Literal["frame_closed"]] = "frame_closed"
    error: str = ""
    next: tuple[Target, ...] = ()


class FannedOut(BaseEvent, tag="fanned_out"):
    """`branches` run at once. The nodes in `waiting` run after them, because a branch leads there."""

    type: ClassVar[Literal["fanned_out"]] = "fanned_out"
    branches: tuple[Target, ...]
    waiting: tuple[Target, ...] = ()


class Joined(BaseEvent, tag="joined"):
    """Every branch has ended, and their messages and writes are taken up in branch order."""

    type: ClassVar[Literal["joined"]] = "joined"


class Posted(BaseEvent, tag="posted"):
    """A person, named by `agent`, wrote into the thread."""

    type: ClassVar[Literal["posted"]] = "posted"
    text: str


class TextDelta(BaseEvent, tag="text_delta"):
    """A piece of a reply; never stored. `draft` marks text that is known not to be the run's answer."""

    type: ClassVar[Literal["text_delta"]] = "text_delta"
    text: str
    draft: bool = False


class ModelRetried(BaseEvent, tag="model_retried"):
    """A model call starts again on `model`, so discard its text so far; never stored."""

    type: ClassVar[Literal["model_retried"]] = "model_retried"
    reason: str
    model: str
    delay: float


StoredEvent = (
    RunStarted
    | RunResumed
    | RunEnded
    | Checked
    | Briefed
    | Trimmed
    | ModelReplied
    | ModelSpent
    | Routed
    | Repaired
    | ToolStarted
    | ToolSuspended
    | ToolFinished
    | ToolReviewed
    | Asked
    | Decided
    | StateChanged
    | HandedOff
    | Answered
    | DebtsDropped
    | FrameOpened
    | FrameClosed
    | FannedOut
    | Joined
    | Posted
)
LiveEvent = StoredEvent | TextDelta | ModelRetried
