"""A thread's state: everything that its journal implies. `fold.py` builds it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from tasuki import events as ev
from tasuki.completion import AgentPrompt
from tasuki.engine.history import History
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.frame import Frame, Scope, new_frame
from tasuki.engine.journal.left_behind import LeftBehind
from tasuki.engine.value import NO_VALUE

_FROM_OUTSIDE = (ev.Posted, *ev.FROM_JOBS)


class Spending(Struct, kw_only=True):
    """What one message has used up: in its run, its background jobs and their follow-up runs.

    Attributes:
        cost: That of the first `priced` of its `calls`. They are priced only under a cost limit.
    """

    steps: int = 0
    tokens: int = 0
    jobs: int = 0
    calls: list[ev.ModelReplied | ev.ModelSpent] = []
    priced: int = 0
    cost: float = 0.0

    def copy(self) -> Spending:
        return replace(self, calls=self.calls.copy())


class RunState(Struct, kw_only=True):
    """The thread's latest run, across its pauses.

    Attributes:
        id: Changes on each resume.
        resumed_at: The event that last started or resumed it.
        failed_at: The event at which it last failed.
        first_message: Where its messages start in the root's history.
        follows_fork: It is the first run since a fork.
        limits: Those that differ from the team's.
        from_jobs: The model calls and the files of the jobs whose outcomes it has taken in.
        is_unattended: No caller waits for it.
        worked: Its seconds at work before the time `since`.
    """

    id: str = ""
    started: ev.RunStarted | None = None
    ended: ev.RunEnded | None = None
    resumed_at: int = 0
    failed_at: int = 0
    first_message: int = 0
    follows_fork: bool = False
    limits: dict[str, Any] | None = None
    hops: int = 0
    spending: Spending = field(default_factory=Spending)
    from_jobs: list[ev.StoredEvent] = []
    is_unattended: bool = False
    worked: float = 0.0
    since: float = 0.0

    def seconds_at(self, now: float) -> float:
        """Return how long it has been at work, if it is running."""
        return self.worked + now - self.since


class Job(Struct, eq=False, kw_only=True):
    """A background call, from its start until its outcome joins the conversation.

    Attributes:
        owner: The member of the conversation that made the call, or whose delegate did.
        asking: The call as the conversation has it, whose result only says that the job has started.
        since: An edge after this event that hides the conversation from a member hides the call too.
        origin: Its `thread` as it was at the start.
        memory: The earlier calls of its delegate, in the thread.
        cancelled: Why it was cancelled, if it was.
        is_announced: It needs no follow-up run, or has had one.
    """

    started: ev.JobStarted
    owner: ev.Member
    asking: Call
    since: int
    origin: Thread
    thread: Thread
    memory: History
    cancelled: str = ""
    finished: ev.JobFinished | None = None
    is_announced: bool = False

    @property
    def id(self) -> int:
        return self.started.job

    @property
    def name(self) -> str:
        """Changes each time that a process takes the job up. That process holds a claim on it."""
        return f"{self.id}.{self.thread.run.id}"

    @property
    def member(self) -> ev.Member:
        """The agent that made the call."""
        return self.origin.root.member

    @property
    def call(self) -> Call:
        return self.thread.root.step.calls[self.started.call_id]

    @property
    def is_open(self) -> bool:
        return not (self.finished or self.cancelled)

    @property
    def is_paused(self) -> bool:
        """Whether it waits for a person, and so needs no process."""
        return self.is_open and self.thread.status == "paused" and bool(self.thread.pending())

    @property
    def is_running(self) -> bool:
        """Whether some process should be at work on it."""
        return self.is_open and not self.is_paused


class Hold(Struct, frozen=True):
    """The deadline of the person who has a thread. It counts from when they got it, or last posted."""

    expiry: ev.Expiry
    since: float

    @property
    def deadline(self) -> float:
        return self.since + self.expiry.seconds


class Thread:
    """The fold of one journal.

    Attributes:
        frames: The frames that are open, by id.
        format: The journal format of the latest run.
        holder: The person who has the thread.
        assigned: The agent to whom a person gave it.
        state_type: The name of the state's class, if only a run's `state=` gave it.
        requests: The event that started the run of each `request_id`.
        asked: Each call that has ever waited for a person, by the pending id.
        decisions: The decisions on those.
        unknown_outcomes: Fingerprints of calls that ran unknown to their caller. A repeat needs approval.
        left_behind: The calls of the runs that forks have left behind.
        forked_at: The latest `forked` event.
        jobs: The background jobs whose outcomes have yet to join the conversation, by number.
        job: If this is a job's own thread, that job's number.
        request: The user's latest input that passed the guardrails.
        size: The cache's estimate of its bytes in memory, as of its first `measured` events.
    """

    def __init__(self) -> None:
        self.events: list[ev.StoredEvent] = []
        self.status: ev.Status = "done"
        self.run = RunState()
        self.root = new_frame(0, "", History(0), Scope({}))
        self.frames: dict[int, Frame] = {0: self.root}
        self.format = 1
        self.title = ""
        self.holder = ""
        self.assigned = ""
        self.state_type = ""
        self.metadata: dict[str, Any] = {}
        self.prompts: dict[str, AgentPrompt] = {}
        self.requests: dict[str, int] = {}
        self.asked: dict[str, Call] = {}
        self.decisions: dict[str, ev.Decided] = {}
        self.unknown_outcomes: set[bytes] = set()
        self.left_behind = LeftBehind()
        self.forked_at = 0
        self.jobs: dict[int, Job] = {}
        self.last_job = 0
        self.job = 0
        self.hold: Hold | None = None
        self.request = NO_VALUE
        self.size = 0
        self.measured = 0

    def calls(self) -> Iterator[Call]:
        """Yield the calls of each open frame's current step."""
        for frame in self.frames.values():
            yield from frame.step.calls.values()

    def pending(self) -> list[ev.Asked]:
        """Return what the run waits for. Nothing is pending in one that is being abandoned."""
        if self.root.abandoned:
            return []
        return [call.asked for call in self.calls() if call.asked and call.is_pending]

    def open_jobs(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.is_open]

    def own_events_backwards(self) -> Iterator[ev.StoredEvent]:
        """Yield the events of its runs, newest first, without those that others wrote meanwhile."""
        return (event for event in reversed(self.events) if not isinstance(event, _FROM_OUTSIDE))

    def run_events(self) -> list[ev.StoredEvent]:
        """Return the events of the latest run."""
        return self.events[self.run.started.seq - 1 if self.run.started else 0 :]


def new_id() -> str:
    return os.urandom(8).hex()
