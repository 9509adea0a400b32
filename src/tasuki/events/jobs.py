"""Events about background jobs: calls that go on beside the conversation."""

from __future__ import annotations

from typing import Any, ClassVar, Literal

from tasuki.events.base import BaseEvent, Change, Outcome
from tasuki.events.kinds import RunEvent


class JobStarted(BaseEvent, frozen=True, tag="job_started"):
    """The call `call_id` goes on in the background, as the thread's job number `job`."""

    type: ClassVar[Literal["job_started"]] = "job_started"
    job: int
    call_id: str
    tool: str
    arguments: dict[str, Any]


class JobEvent(BaseEvent, frozen=True, tag="job_event"):
    """One `event` of a job's own run.

    The `seq` and `frame` of a job's events count on from its `job_started`.
    """

    type: ClassVar[Literal["job_event"]] = "job_event"
    job: int
    event: RunEvent


class JobCancelled(BaseEvent, frozen=True, tag="job_cancelled"):
    """The job will not go on, for `reason`. Its open calls are closed when a team next runs the thread."""

    type: ClassVar[Literal["job_cancelled"]] = "job_cancelled"
    job: int
    reason: str


class JobFinished(BaseEvent, frozen=True, tag="job_finished"):
    """The job's call has its result, and its writes to the state are merged.

    `refused` describes any that clashed. The agent is shown `remark` before the result.
    """

    type: ClassVar[Literal["job_finished"]] = "job_finished"
    job: int
    tool: str
    outcome: Outcome
    changes: tuple[Change, ...] = ()
    refused: str = ""
    remark: str = ""


class JobDelivered(BaseEvent, frozen=True, tag="job_delivered"):
    """The job's result joined the conversation, and `agent`, who has control, was told `note`.

    `content`, if set, is the result after filters that its agent came under while the job ran.
    If `quiet`, the agent already has the result, as that of a call.
    """

    type: ClassVar[Literal["job_delivered"]] = "job_delivered"
    job: int
    note: str = ""
    content: str | None = None
    quiet: bool = False


FROM_JOBS = (JobEvent, JobCancelled, JobFinished)
"""The events that can come at any point of a run, even in the middle of a reply, or between runs."""


def unwrapped(event: BaseEvent) -> BaseEvent:
    """Return the job's own event that a `job_event` holds, and any other event as it is."""
    return event.event if type(event) is JobEvent else event
