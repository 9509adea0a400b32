"""What a run gives back."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal

import msgspec
from typing_extensions import TypeVar

from tasuki import events as ev
from tasuki.approvals import Pending
from tasuki.engine.journal.thread import Thread
from tasuki.errors import OutputError
from tasuki.inputs import paired
from tasuki.messages import Message
from tasuki.usage import RunUsage, Usage

Output = TypeVar("Output", default=str, covariant=True)
State = TypeVar("State", default=Any, covariant=True)

_NEXT_STEP = {
    "paused": "It waits for a person: settle result.pending with team.resume(result.thread, decisions).",
    "held": "A person holds the thread: they answer with team.post, and hand it back with team.transfer.",
}


def _as_is(value: Any, *_: Any) -> Any:
    return copy.deepcopy(value)


class Result(Generic[Output, State]):
    """One run, from its message to where it stopped, across any pauses on the way.

    Attributes:
        status: `"done"`, `"paused"`, or `"held"` by a person. The partial result on an error is `"failed"`
            or `"cancelled"`, and that of a run still under way, or crashed, `"running"`.
        agent: Who had control last.
        path: The agents and nodes that had control, in order. Delegates are in `events`.
        thread: The thread's id, or `None` if the run left nothing behind.
        events: This run's part of the journal.
    """

    def __init__(
        self,
        thread: Thread,
        thread_id: str | None,
        load_output: Callable[[Any, ev.Makers], Any] = _as_is,
        load_state: Callable[[Any], Any] = _as_is,
    ) -> None:
        root = thread.root
        self.status: ev.Status = thread.status
        self.agent: str = thread.holder or root.agent
        self.path: list[str] = [name for name in root.path if name != ev.START]
        self.thread: str | None = thread_id
        self.events: list[ev.StoredEvent] = thread.events[thread.started.seq - 1 if thread.started else 0 :]
        self._asked = thread.pending() if self.status != "done" else []
        self._transcript, self._span = (
            root.talk.transcript,
            slice(thread.first_message, len(root.talk.transcript)),
        )
        self._output, self._by = thread.ended and thread.ended.output, root.output_by
        self._state, self._load_output, self._load_state = root.scope.state, load_output, load_state

    def __repr__(self) -> str:
        detail = f"output={self._output!r}" if self.status == "done" else f"pending={self.pending!r}"
        return f"Result(status={self.status!r}, path={self.path!r}, {detail})"

    @cached_property
    def output(self) -> Output:
        """The answer: text, or a value of the declared type."""
        if self.status != "done":
            advice = _NEXT_STEP.get(self.status, "Go on with team.resume(thread), or send a new message.")
            raise OutputError(f"This run has no output, because it is {self.status}. {advice}")
        output: Output = self._load_output(self._output, self._by)
        return output

    @cached_property
    def state(self) -> State:
        """The shared state as the run left it."""
        state: State = self._load_state(self._state)
        return state

    @cached_property
    def pending(self) -> list[Pending]:
        """The calls that wait for a person, at any depth."""
        return [
            Pending(a.id, a.kind, a.agent, a.tool, copy.deepcopy(a.arguments), a.question, a.schema)
            for a in self._asked
        ]

    @cached_property
    def messages(self) -> list[Message]:
        """This run's input and turns, each with its author. They can be the input of another run."""
        messages = [m for m in self._transcript[self._span] if m.role != "system" or m.agent is None]
        return messages if self.status in ("done", "paused") else paired(messages, (self.agent,))

    @cached_property
    def usage(self) -> RunUsage:
        """Tokens and cost, in total and `by_agent`, delegates included."""
        by_agent: dict[str, Usage] = {}
        for event in self.events:
            if isinstance(event, ev.ModelReplied | ev.ModelSpent):
                by_agent[event.agent] = by_agent.get(event.agent, Usage()) + usage_of(event)
        return RunUsage(**msgspec.structs.asdict(sum(by_agent.values(), Usage())), by_agent=by_agent)

    def to_json(self) -> dict[str, Any]:
        """The outcome as plain JSON, without the messages and events."""
        usage = self.usage
        shares = {agent: msgspec.structs.asdict(share) for agent, share in usage.by_agent.items()}
        fields = {"status": self.status, "output": self._output, "agent": self.agent, "path": self.path}
        fields |= {"thread": self.thread, "state": self._state, "pending": self.pending}
        return dict(msgspec.to_builtins(fields), usage=msgspec.structs.asdict(usage) | {"by_agent": shares})


def usage_of(event: ev.ModelReplied | ev.ModelSpent) -> Usage:
    """A model call's usage, with its cost at the prices of its day."""
    from tasuki.models.prices import with_cost

    return with_cost(event.usage, event.model, event.time)


class RunResult(ev.BaseEvent, tag="result"):
    """A stream's last event; never stored."""

    type: ClassVar[Literal["result"]] = "result"
    result: Result[Any, Any]


Event = ev.LiveEvent | RunResult
"""Anything that a stream yields. Tell them apart by `type`."""


def event_to_json(event: Event) -> dict[str, Any]:
    """An event as plain JSON. Fields that have their default value are left out."""
    plain: dict[str, Any] = msgspec.to_builtins(event, enc_hook=Result.to_json)
    return {"type": event.type, "agent": event.agent, "frame": event.frame} | plain
