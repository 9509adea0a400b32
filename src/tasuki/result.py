"""What a run gives back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, Literal

import msgspec
from typing_extensions import TypeVar

from tasuki import events as ev
from tasuki.approvals import Pending
from tasuki.errors import OutputError
from tasuki.events.copying import detached
from tasuki.inputs import paired
from tasuki.messages import Citation, Message
from tasuki.usage import RunUsage, Usage

Output = TypeVar("Output", default=str, covariant=True)
_AnyOutput = TypeVar("_AnyOutput", default=Any, covariant=True)
State = TypeVar("State", default=Any, covariant=True)

_NEXT_STEP = {
    "paused": "It waits for a person: settle result.pending with team.resume(result.thread, decisions).",
    "held": "A person holds the thread: they answer with team.post, and hand it back with team.transfer.",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class BackgroundJob:
    """A background call that has yet to finish. It is `"paused"` while it waits for a person."""

    id: int
    status: Literal["running", "paused"]
    agent: str
    tool: str
    arguments: dict[str, Any]


class RunRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A run as its journal has it. It shares the journal's values, so a `Result` gives out only copies."""

    status: ev.Status
    agent: str
    path: list[str]
    thread: str | None
    events: list[ev.StoredEvent]
    messages: list[Message]
    pending: list[tuple[ev.Asked, int]]
    jobs: list[BackgroundJob]
    from_jobs: list[ev.StoredEvent]
    closed: list[ev.Asked]
    output: Any
    state: Any


class Result(Generic[Output, State]):
    """One run, from its message to where it stopped, across any pauses on the way.

    Attributes:
        status: `"done"`, `"paused"`, or `"held"` by a person. The partial result on an error is `"failed"`
            or `"cancelled"`, and `threads.result` may also give `"running"` or `"crashed"`.
        agent: Who had control last.
        path: The agents and nodes that had control, in order. Delegates are in `events`.
        thread: The thread's id, or `None` if the run left nothing behind.
    """

    def __init__(
        self, record: RunRecord, load_output: Callable[[Any], Any], load_state: Callable[[Any], Any]
    ) -> None:
        self.status: ev.Status = record.status
        self.agent: str = record.agent
        self.path: list[str] = record.path
        self.thread: str | None = record.thread
        self._record = record
        self._load_output = load_output
        self._load_state = load_state

    def __repr__(self) -> str:
        detail = f"output={self._record.output!r}" if self.status == "done" else f"pending={self.pending!r}"
        return f"Result(status={self.status!r}, path={self.path!r}, {detail})"

    def __reduce__(self) -> tuple[Any, ...]:
        # The functions that load the typed values hold the whole team, so the values go in their place.
        output = self.output if self.status == "done" else None
        return Result, (self._record, partial(_constant, output), partial(_constant, self.state))

    @cached_property
    def output(self) -> Output:
        """The answer: text, or a value of the declared type."""
        if self.status != "done":
            advice = _NEXT_STEP.get(self.status, "Go on with team.resume(thread), or send a new message.")
            raise OutputError(f"This run has no output, because it is {self.status}. {advice}")
        output: Output = self._load_output(self._record.output)
        return output

    @cached_property
    def state(self) -> State:
        """The shared state as the run left it."""
        state: State = self._load_state(self._record.state)
        return state

    @cached_property
    def pending(self) -> list[Pending]:
        """The calls that wait for a person, at any depth. Those of background jobs outlast the run."""
        return [as_pending(asked, job) for asked, job in self._record.pending]

    @cached_property
    def jobs(self) -> list[BackgroundJob]:
        """The thread's background jobs that had yet to finish."""
        return [replace(job, arguments=detached(job.arguments)) for job in self._record.jobs]

    @cached_property
    def closed(self) -> list[Pending]:
        """The calls that were waiting for a person until this run's message closed them."""
        return list(map(as_pending, self._record.closed))

    @cached_property
    def messages(self) -> list[Message]:
        """This run's input and turns, each with its author. They can be the input of another run."""
        messages = [m for m in self._record.messages if m.role != "system" or m.agent is None]
        return messages if self.status in ("done", "paused") else paired(messages, (self.agent,))

    @cached_property
    def citations(self) -> list[Citation]:
        """The sources that the answer cites. Those of earlier replies are on `messages`."""
        return answer_citations(self._record.events, self._record.output)

    @cached_property
    def files(self) -> list[ev.FileSent]:
        """The files for the user, with those of the jobs whose outcomes it got.

        Each has a `name`, a `media_type` and its `data`.
        """
        events = (*self._record.from_jobs, *self._record.events)
        return [event for event in events if type(event) is ev.FileSent]

    @cached_property
    def events(self) -> list[ev.StoredEvent]:
        """This run's part of the journal."""
        return detached(self._record.events)

    @cached_property
    def usage(self) -> RunUsage:
        """Tokens and cost, in total and `by_agent`, with its delegates and the jobs whose outcomes it got."""
        by_agent: dict[str, Usage] = {}
        for event in (*self._record.from_jobs, *self._record.events):
            if isinstance(event, ev.ModelReplied | ev.ModelSpent):
                by_agent[event.agent] = by_agent.get(event.agent, Usage()) + usage_of(event)
        return RunUsage(**msgspec.structs.asdict(sum(by_agent.values(), Usage())), by_agent=by_agent)

    def to_json(self) -> dict[str, Any]:
        """Return the outcome as plain JSON, without the messages and events."""
        shares = {agent: msgspec.structs.asdict(share) for agent, share in self.usage.by_agent.items()}
        fields = {
            "status": self.status,
            "output": self._record.output,
            "agent": self.agent,
            "path": self.path,
            "thread": self.thread,
            "state": self._record.state,
            "pending": self.pending,
            "closed": self.closed,
            "jobs": self.jobs,
            "citations": self.citations,
            "usage": msgspec.structs.asdict(self.usage) | {"by_agent": shares},
        }
        return dict(msgspec.to_builtins(fields))


def _constant(value: Any, _: Any) -> Any:
    return value


def answer_citations(events: Sequence[ev.BaseEvent], output: Any) -> list[Citation]:
    """Return the citations of the reply that gave `output`. They have positions only if it is that text."""
    replies = [event for event in events if isinstance(event, ev.ModelReplied)]
    for reply in reversed(replies if output is not None else ()):
        if reply.message.content == output:
            return list(reply.message.citations)
        if reply.frame == 0 and not isinstance(output, str):
            return [msgspec.structs.replace(each, start=0, end=0) for each in reply.message.citations]
    return []


def as_pending(asked: ev.Asked, job: int = 0) -> Pending:
    return Pending(
        id=asked.id,
        kind=asked.kind,
        agent=asked.agent,
        tool=asked.tool,
        arguments=detached(asked.arguments),
        question=asked.question,
        schema=detached(asked.schema),
        call_id=asked.call_id,
        repeat=asked.repeat,
        job=job,
        deadline=asked.deadline,
    )


def usage_of(event: ev.ModelReplied | ev.ModelSpent) -> Usage:
    """Return a model call's usage, with its cost at the prices of its day."""
    from tasuki.models.prices import with_cost

    return with_cost(event.usage, event.model, event.time)


class RunResult(ev.BaseEvent, Generic[_AnyOutput, State], frozen=True, tag="result"):
    """A stream's last event; never stored."""

    type: ClassVar[Literal["result"]] = "result"
    result: Result[_AnyOutput, State]


Event = ev.LiveEvent | RunResult
"""Anything that a stream yields. Tell them apart by `type`."""

TypedEvent = ev.UntypedEvent | ev.PartialOutput[Output] | RunResult[Output, State]
"""An `Event` of a team with that output and state."""


def event_to_json(event: Event) -> dict[str, Any]:
    """Return an event as plain JSON. Fields that have their default value are left out."""
    if isinstance(event, ev.PartialOutput):
        event = msgspec.structs.replace(event, output=event.data)
    plain: dict[str, Any] = msgspec.to_builtins(event, enc_hook=Result.to_json)
    return {"type": event.type, "agent": event.agent, "frame": event.frame} | plain
