"""Events about a run as a whole: its start, its end, its guardrails and its state."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from tasuki.events.base import BaseEvent, Change, Expiry, Status, ViewChange
from tasuki.messages import Message


class RunStarted(BaseEvent, frozen=True, tag="run_started"):
    """A message arrived. If `guarded`, no agent sees it until a `checked` event lets it pass.

    `closed` has the ids of the pending calls that it closed. `trace` is the W3C traceparent of the run's
    span. `state_type` names the class of the run's `state=`, if the team declares none. `format` is the
    journal format of the events that follow. A follow-up run has no messages: the background `job` with
    that number has finished, and an agent is to tell the user. If `unattended`, no caller waits for it.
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
    closed: tuple[str, ...] = ()
    job: int = 0
    unattended: bool = False
    format: int = 1


class RunResumed(BaseEvent, frozen=True, tag="run_resumed"):
    """An unfinished run goes on. `run` is new, so that a fork's calls never share an id with the original.

    If `unattended`, no caller waits for its result.
    """

    type: ClassVar[Literal["run_resumed"]] = "run_resumed"
    run: str
    limits: dict[str, Any] | None = None
    unattended: bool = False
    format: int = 1
    request_id: str | None = None


class Steered(BaseEvent, frozen=True, tag="steered"):
    """A message joined the run under way, having passed the input guardrails."""

    type: ClassVar[Literal["steered"]] = "steered"
    messages: list[Message]
    request_id: str
    metadata: dict[str, Any] | None = None


class RunEnded(BaseEvent, frozen=True, tag="run_ended"):
    """The run stopped. `running` names tools that were still at work and may yet take effect.

    `message` is what a client may be shown, if the guardrail that stopped it has one. `expiry` is the
    deadline of the person who holds it.
    """

    type: ClassVar[Literal["run_ended"]] = "run_ended"
    status: Status
    output: Any = None
    error: str = ""
    running: tuple[str, ...] = ()
    message: str = ""
    expiry: Expiry | None = None


class Checked(BaseEvent, frozen=True, tag="checked"):
    """The guardrails' verdict on the input or the output. If `guardrail` is set, that one blocked it.

    `decision` marks a check of people's answers and reasons. `views` hide from a nested team the messages
    that its guardrails blocked. `message` is what a client may be shown.
    """

    type: ClassVar[Literal["checked"]] = "checked"
    stage: Literal["input", "output"]
    guardrail: str = ""
    reason: str = ""
    decision: bool = False
    views: tuple[ViewChange, ...] = ()
    message: str = ""


class Reviewed(BaseEvent, frozen=True, tag="reviewed"):
    """A value has been through the guardrails that may rewrite it. `rewritten` names those that did.

    `digest` identifies their result, so that it is not rewritten again. `output`, if set, replaces an output
    that was on record already.
    """

    type: ClassVar[Literal["reviewed"]] = "reviewed"
    stage: Literal["input", "output", "tool", "tool_result"]
    rewritten: tuple[str, ...] = ()
    digest: str = ""
    output: Any = None


class StateChanged(BaseEvent, frozen=True, tag="state_changed"):
    """A step's writes were merged into the state.

    `refused` describes any that clashed, and `note` is what the agent that made those calls is told.
    `call_id` is set if they are the writes of one call, merged before the rest of its reply's.
    """

    type: ClassVar[Literal["state_changed"]] = "state_changed"
    changes: tuple[Change, ...]
    refused: str = ""
    note: str = ""
    call_id: str = ""


class Posted(BaseEvent, frozen=True, tag="posted"):
    """A person, named by `agent`, wrote into the thread."""

    type: ClassVar[Literal["posted"]] = "posted"
    text: str


class TraceParent(str):
    """A tracer's listener returns one for `run_started`, to have it stored as that event's `trace`."""

    __slots__ = ()
