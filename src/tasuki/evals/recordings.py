"""The turns of a stored thread, as starting points for new runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from tasuki import events as ev
from tasuki.errors import UsageError
from tasuki.evals.cases import Case
from tasuki.guardrails import ToolUse
from tasuki.messages import Message
from tasuki.stores.encoding import decode
from tasuki.threads import Threads

StandIn = Callable[[ToolUse], Any]


@dataclass(frozen=True)
class RecordedTurn:
    """A message, and the events from its arrival to the end of its run, across any pauses."""

    started: ev.RunStarted
    events: Sequence[ev.StoredEvent]

    @property
    def ended(self) -> ev.RunEnded | None:
        last = self.events[-1]
        return last if isinstance(last, ev.RunEnded) else None

    @property
    def messages(self) -> list[Message]:
        """Its input, and then the messages that steered it. Their timing cannot be played again."""
        steered = [event for event in self.events if isinstance(event, ev.Steered)]
        return [*self.started.messages, *(message for event in steered for message in event.messages)]

    @property
    def message(self) -> Any:
        """The turn's input as plain JSON, without attachments."""
        if self.started.input is not None:
            return self.started.input
        spoken = [message for message in self.messages if message.content and message.role != "tool"]
        if len(spoken) > 1:
            return [{"role": message.role, "content": message.content} for message in spoken]
        return spoken[0].content if spoken else "(an attachment)"

    @property
    def input(self) -> Any:
        """The turn's input, whole."""
        return self.messages if self.started.input is None else self.started.input

    async def prepare(self, threads: Threads, source: str, into: str) -> dict[str, Any]:
        """Copy `source` up to where this turn started, and return the options that start it again."""
        options: dict[str, Any] = {"thread": into, "metadata": self.started.metadata}
        if self.started.changes:  # the turn was given state=
            probe = await threads.fork(source, self.started.seq)
            state = (await threads.result(probe)).state
            written = {change.path[0] for change in self.started.changes}
            options["state"] = {name: state[name] for name in written & state.keys()}
            await threads.delete(probe)
        if self.started.seq > 1:
            await threads.fork(source, self.started.seq - 1, into=into)
        return options


def recorded_turns(events: Sequence[ev.StoredEvent]) -> list[RecordedTurn]:
    """Split a journal at each message. What a person did between turns, or a follow-up run, is in none."""
    starts = [event for event in events if isinstance(event, ev.RunStarted)]
    turns = []
    for started, following in pairwise([*starts, None]):
        if started is None or started.job:
            continue
        own = events[started.seq - 1 : following.seq - 1 if following else None]
        turns.append(RecordedTurn(started, own[: _run_length(own)]))
    return turns


def _run_length(events: Sequence[ev.StoredEvent]) -> int:
    """Count the events up to the run's answer, or else up to its last stop."""
    length = len(events)
    for count, event in enumerate(events, 1):
        if isinstance(event, ev.RunEnded):
            if event.status in ("done", "held"):
                return count
            length = count
        elif isinstance(event, ev.RunResumed):
            length = len(events)
    return length


def is_plain_opening(recording: str) -> bool:
    """Return True for a thread's first turn with no attachment, which its message alone can start."""
    _, *lines = recording.strip().split("\n")
    turns = recorded_turns([decode(line.encode()) for line in lines])
    return len(turns) == 1 and not any(message.attachments for message in turns[0].messages)


async def case_from_thread(threads: Threads, thread: str, turn: int = -1, **expected: Any) -> Case:
    """Make a case of one turn of a stored thread, counted from 1, or from the end if negative.

    The case holds the thread up to the end of that turn, so it starts with the same agent, history and
    state. `expected` takes the fields of a `Case`. Without any, it expects the agent that ended the turn.
    """
    scratch = Threads()
    copy = await scratch.import_(await threads.export(thread), into="copy")
    turns = recorded_turns(await scratch.events(copy))
    if not 0 < abs(turn) <= len(turns):
        raise UsageError(f"Thread {thread!r} has turns 1 to {len(turns)}, so it has no turn {turn}.")
    chosen = turns[turn - 1 if turn > 0 else turn]
    last = chosen.events[-1]
    recording = await scratch.export(await scratch.fork(copy, last.seq, into="recording"))
    return Case(chosen.message, recording=recording, **(expected or {"agent": last.agent}))
