"""The events that clients may get. Every protocol is a translation of these, and REST sends them as they are.

`exposure.py` builds them field by field, so a new event or field of the engine stays private.
"""

from __future__ import annotations

from typing import Any, Literal

from msgspec import UNSET, Struct

from tasuki.events import Outcome, Trigger


class Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """`seq` is the position of the stored event behind this one, if there is one."""

    agent: str
    seq: int = 0


class RunStarted(Event, frozen=True, tag="run_started"):
    """If `job` is set, no message started it: an agent reports that job's outcome."""

    job: int = 0


class Steered(Event, frozen=True, tag="steered"):
    """Another message has joined the run."""


class RunResumed(Event, frozen=True, tag="run_resumed"):
    pass


class Forked(Event, frozen=True, tag="forked"):
    """The conversation goes on from event `at`, so the messages after that are no longer part of it."""

    at: int


class HandedOff(Event, frozen=True, tag="handoff"):
    to: str
    trigger: Trigger


class TextDelta(Event, frozen=True, tag="text_delta"):
    """`outlook` says whether the text may yet prove not to be the answer."""

    text: str
    outlook: Literal["final", "open", "typed", "repeated"] = "open"


class TextEnded(Event, frozen=True, tag="text_ended"):
    """The text since the last of these is whole. If `discarded`, it is void and may be written again."""

    discarded: bool


class ReasoningDelta(Event, frozen=True, tag="reasoning_delta"):
    text: str


class Commentary(Event, frozen=True, tag="commentary"):
    text: str


class Repaired(Event, frozen=True, tag="repaired"):
    pass


class HostedCall(Event, frozen=True, tag="hosted_call"):
    tool: str


class ToolStarted(Event, frozen=True, tag="tool_started"):
    """`arguments` is None unless they are exposed. `delegate` is the id of any delegate that called."""

    call_id: str
    tool: str
    arguments: dict[str, Any] | None = None
    delegate: str = ""


class ToolFinished(Event, frozen=True, tag="tool_finished"):
    """`result` is unset unless it is exposed. A call that never ran, such as a transfer, has no start."""

    call_id: str
    tool: str
    outcome: Outcome
    result: Any = UNSET
    delegate: str = ""


class DelegateStarted(Event, frozen=True, tag="delegate_started"):
    """`agent` works for the call `call_id`. It is sent again if the run is resumed meanwhile."""

    id: str
    call_id: str
    parent: str = ""


class DelegateFinished(Event, frozen=True, tag="delegate_finished"):
    id: str
    failed: bool


class Custom(Event, frozen=True, tag="custom"):
    call_id: str
    tool: str
    data: Any


class State(Event, frozen=True, tag="state"):
    """All the exposed fields of the state, as they are now."""

    state: dict[str, Any]


class File(Event, frozen=True, tag="file"):
    """A file for the user. Its `seq` is its id."""

    name: str
    media_type: str
    size: int
    url: str


class Decided(Event, frozen=True, tag="decided"):
    """If `expired`, nobody decided in time, and this is the outcome of the deadline."""

    id: str
    decision: Literal["approve", "reject", "answer"]
    job: int = 0
    expired: bool = False


class JobStarted(Event, frozen=True, tag="job_started"):
    """The call goes on in the background. Its `tool_finished` only says so."""

    job: int
    call_id: str
    tool: str
    arguments: dict[str, Any] | None = None


class JobPaused(Event, frozen=True, tag="job_paused"):
    """The job waits for a decision on the pending call `id`."""

    job: int
    id: str
    deadline: float | None = None


class JobFinished(Event, frozen=True, tag="job_finished"):
    job: int
    tool: str
    outcome: Outcome


class JobCancelled(Event, frozen=True, tag="job_cancelled"):
    job: int


JobChange = JobStarted | JobPaused | JobFinished | JobCancelled


class Posted(Event, frozen=True, tag="posted"):
    text: str
