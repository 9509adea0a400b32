"""A thread's state, as a fold of its journal.

A live run and a resumed one pass the same events through `Thread.apply`, so they cannot differ.
Nothing here calls user code or needs the team.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from tasuki import events as ev
from tasuki.completion import AgentPrompt
from tasuki.engine.history.transcript import Conversation
from tasuki.engine.journal import apply_calls, apply_control, apply_runs
from tasuki.engine.journal.frame import Frame, Scope
from tasuki.errors import StoreError
from tasuki.messages import Message

_HANDLERS: dict[type, Callable[[Thread, Frame, Any], None]] = {}


class Thread:
    """All that a journal implies."""

    status: ev.Status = "done"
    title = ""
    state_type = ""  # the name of the state's class, if only a run's `state=` gave it
    holder = ""  # the person who has the thread
    assigned = ""  # the agent to whom a person gave it

    # The latest run.
    run = ""
    started: ev.RunStarted | None = None
    ended: ev.RunEnded | None = None
    first_message = 0
    limits: dict[str, Any] | None = None  # those that differ from the team's
    hops = steps = tokens = 0
    worked = 0.0  # seconds, before `since`
    since = 0.0

    def __init__(self, events: Iterable[ev.StoredEvent] = ()) -> None:
        self.events: list[ev.StoredEvent] = []
        self.root = Frame(0, "", Conversation(0, []), Scope({}))
        self.frames = {0: self.root}  # those still open
        self.metadata: dict[str, Any] = {}
        self.briefs: dict[str, AgentPrompt] = {}
        self.requests: dict[str, int] = {}  # request id to the seq of its run's start
        self.doubtful: set[bytes] = set()  # calls that may have run
        self.shown: dict[tuple[str, str], list[Message]] = {}  # by each agent's filter or delegation, last
        self.memories: dict[str, list[Message]] = {}
        self.extend(events)

    def apply(self, event: ev.StoredEvent) -> None:
        self.events.append(event)
        frame = self.frames[event.parent if type(event) is ev.FrameOpened else event.frame]
        _HANDLERS[type(event)](self, frame, event)

    def extend(self, events: Iterable[ev.StoredEvent]) -> None:
        """Apply events that come from outside this process."""
        for event in events:
            try:
                if event.seq != len(self.events) + 1:
                    raise IndexError(f"it should be number {len(self.events) + 1}")
                self.apply(event)
            except (LookupError, TypeError, AssertionError) as error:
                raise StoreError(
                    f"The journal is damaged at event {event.seq} ({event.type}): {error}. "
                    "Fork the thread from an earlier event."
                ) from error

    def pending(self) -> list[ev.Asked]:
        calls = (call for frame in self.frames.values() for call in frame.calls.values())
        return [call.asked for call in calls if call.asked and not call.decision and not call.result]

    @staticmethod
    def fingerprint(tool: str, arguments: dict[str, Any]) -> bytes:
        return msgspec.json.encode((tool, arguments), order="sorted")


_HANDLERS |= apply_runs.HANDLERS | apply_calls.HANDLERS | apply_control.HANDLERS
