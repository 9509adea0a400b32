"""A thread's state: everything that its journal implies. `fold.py` builds it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from tasuki import events as ev
from tasuki.completion import AgentPrompt
from tasuki.engine.history import History
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.frame import Frame, Scope, new_frame
from tasuki.engine.journal.left_behind import LeftBehind


class RunState(Struct, kw_only=True):
    """The thread's latest run, across its pauses.

    Attributes:
        id: Changes on each resume.
        resumed_at: The event that last started or resumed it.
        failed_at: The event at which it last failed.
        first_message: Where its messages start in the root's history.
        follows_fork: It is the first run since a fork.
        limits: Those that differ from the team's.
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
    steps: int = 0
    tokens: int = 0
    worked: float = 0.0
    since: float = 0.0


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
        self.size = 0
        self.measured = 0

    def calls(self) -> Iterator[Call]:
        """Yield the calls of each open frame's current step."""
        for frame in self.frames.values():
            yield from frame.step.calls.values()

    def pending(self) -> list[ev.Asked]:
        """Return what waits for a person. Nothing does in a run that is being abandoned."""
        if self.root.abandoned:
            return []
        return [call.asked for call in self.calls() if call.asked and call.is_pending]

    def run_events(self) -> list[ev.StoredEvent]:
        """Return the events of the latest run."""
        return self.events[self.run.started.seq - 1 if self.run.started else 0 :]
