"""A journal as a tree of timed spans, for traces and waterfalls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.result import usage_of
from tasuki.usage import Usage

Kind = Literal["run", "agent", "fan_out", "model", "router", "tool", "wait", "note"]


class Span(Struct):
    """A stretch of a thread. `msgspec.to_builtins` turns it into plain JSON.

    | `kind` | `name` | `input` | `output` | `status` |
    |---|---|---|---|---|
    | `run` | "run" | the message | the answer or error | the run's |
    | `agent` | the agent or node | how control came to it | a delegate's error | "ok" or "error" |
    | `fan_out` | "fan-out" | the branches' nodes | | "ok" |
    | `model` | the model | | its text or error | "ok", "error", "cancelled" or "compaction" |
    | `router` | "router" | its confidence | its choice | "ok" |
    | `tool` | the tool | the arguments | the result | the outcome, or "open" |
    | `wait` | the `Pending.kind` | the tool or question | who decided | the decision, "open" or "dropped" |
    | `note` | the event's type | | what happened | "ok" or "blocked" |

    `seq` is the event that opened it; for a model call, `Threads.request` takes that. `start` and `end` are
    Unix times. They and `usage` cover the span's children.
    """

    kind: Kind
    name: str
    agent: str
    seq: int
    start: float
    end: float
    status: str = "ok"
    input: Any = None
    output: Any = None
    usage: Usage = Usage()
    children: list[Span] = []

    @property
    def seconds(self) -> float:
        return self.end - self.start

    def walk(self, depth: int = 0) -> Iterator[tuple[int, Span]]:
        """This span and all beneath it, parents first, each with its depth."""
        yield depth, self
        for child in self.children:
            yield from child.walk(depth + 1)


def spans_of(events: Iterable[ev.StoredEvent]) -> list[Span]:
    """One span for each run, and a note for what a person did between runs. The journal may stop anywhere."""
    builder = _Builder()
    for event in events:
        builder.add(event)
    for span in builder.top:
        _total(span)
    return builder.top


def _total(span: Span) -> None:
    span.children = [child for child in span.children if child.name != ev.START]
    for child in span.children:
        _total(child)
        span.start, span.end = min(span.start, child.start), max(span.end, child.end)
        span.usage += child.usage


class _Builder:
    def __init__(self) -> None:
        self.top: list[Span] = []
        self.homes: dict[int, Span] = {}  # by frame: the span that its visits go under
        self.visits: dict[int, Span] = {}  # by frame: the span that its calls go under
        self.calls: dict[str, Span] = {}
        self.waits: dict[str, Span] = {}
        self.now = 0.0

    def add(self, event: ev.StoredEvent) -> None:
        run = self.homes.get(0)
        if isinstance(event, ev.RunStarted):
            self._start_run(event)
        elif isinstance(event, ev.Posted):
            self.top.append(_note(event, event.time, f"{event.agent}: {event.text}"))
        elif isinstance(event, ev.HandedOff) and event.trigger == "person":
            self.top.append(_note(event, event.time, f"A person gave the thread to {event.to}."))
        elif run is not None:
            self._add_to_run(run, event)

    def _start_run(self, event: ev.RunStarted) -> None:
        self.now = event.time
        said = next((message.content for message in reversed(event.messages) if message.role == "user"), "")
        self.homes[0] = self._span("run", "run", event, "running", said)
        self.top.append(self.homes[0])
        self._visit(event, event.agent, "")

    def _add_to_run(self, run: Span, event: ev.StoredEvent) -> None:
        if isinstance(event, ev.RunResumed):
            run.status, run.output = "running", None
        # The calls of a run that has stopped may be closed days later, which is not time that it took.
        if run.status == "running":
            self.now = event.time
            if isinstance(event, ev.RunEnded):
                run.status, run.output = event.status, event.error or event.output
        if visit := self.visits.get(event.frame):
            visit.end = self.now
        self._add_control(event)
        self._add_call(event)
        if step := self._step(event):
            self.visits.get(event.frame, run).children.append(step)

    def _add_control(self, event: ev.StoredEvent) -> None:
        match event:
            case ev.HandedOff():
                self._visit(event, event.to, event.trigger)
            case ev.FannedOut():
                fan = self._span("fan_out", "fan-out", event, input=[t.node for t in event.branches])
                self.homes[event.frame].children.append(fan)
                self.visits[event.frame] = fan
            case ev.FrameOpened():
                parent = self.visits.get(event.parent) or self.homes[event.parent]
                self.homes[event.frame] = self.calls.get(event.call_id, parent)
                if event.kind != "branch":  # a branch reaches its node by a handoff
                    self._visit(event, event.agent, event.kind)
            case ev.FrameClosed() if event.error and event.frame in self.visits:
                self.visits[event.frame].status, self.visits[event.frame].output = "error", event.error

    def _add_call(self, event: ev.StoredEvent) -> None:
        match event:
            case ev.ToolStarted() if event.call_id not in self.calls:
                span = self._span("tool", event.tool, event, "open", event.arguments)
                self.calls[event.call_id] = self._place(event, span)
            # A transfer that went well is shown by the next agent's span.
            case ev.ToolFinished() if event.call_id in self.calls or not (
                event.move and event.outcome == "ok"
            ):
                if unanswered := self.waits.pop(event.call_id, None):
                    unanswered.status = "dropped"
                started = self.calls.pop(event.call_id, None)
                span = started or self._place(event, self._span("tool", event.tool, event))
                span.status, span.output, span.end = event.outcome, event.content, self.now
            case ev.Asked():
                about = event.question or f"{event.tool} {to_text(event.arguments)}"
                self.waits[event.call_id] = self._place(
                    event, self._span("wait", event.kind, event, "open", about)
                )
            case ev.Decided() if event.call_id in self.waits:
                span = self.waits.pop(event.call_id)
                span.status, span.output, span.end = event.decision, event.by, self.now

    def _step(self, event: ev.StoredEvent) -> Span | None:
        """The span of an event that is whole in itself."""
        match event:
            case ev.ModelReplied():
                return self._model_call(event, "ok", event.message.content)
            case ev.ModelSpent():
                return self._model_call(event, event.reason, event.error or event.text)
            case ev.Routed():
                return self._span("router", "router", event, "ok", event.confidence, event.to)
            case ev.Repaired():
                return _note(event, self.now, event.note)
            case ev.Trimmed():
                return _note(event, self.now, f"{event.left_out} messages were left out ({event.reason}).")
            case ev.Checked() if event.guardrail:
                text = f"{event.guardrail} blocked the {event.stage}: {event.reason}"
                return _note(event, self.now, text, "blocked")
            case ev.Reviewed() if event.rewritten:
                stage = event.stage.replace("_", " ")
                return _note(event, self.now, f"{', '.join(event.rewritten)} rewrote the {stage}.")
            case ev.DebtsDropped():
                return _note(event, self.now, f"These will not run: {', '.join(event.targets)}.")
        return None

    def _model_call(self, event: ev.ModelReplied | ev.ModelSpent, status: str, text: str) -> Span:
        span = self._span("model", event.model, event, status, output=text)
        span.start, span.usage = span.end - event.seconds, usage_of(event)
        return span

    def _visit(self, event: ev.StoredEvent, name: str, trigger: str) -> None:
        visit = self.visits[event.frame] = self._span("agent", name, event, input=trigger)
        visit.agent = name
        self.homes[event.frame].children.append(visit)

    def _place(self, event: ev.StoredEvent, span: Span) -> Span:
        (self.visits.get(event.frame) or self.homes[event.frame]).children.append(span)
        return span

    def _span(
        self,
        kind: Kind,
        name: str,
        event: ev.StoredEvent,
        status: str = "ok",
        input: Any = None,
        output: Any = None,
    ) -> Span:
        return Span(kind, name, event.agent, event.seq, self.now, self.now, status, input, output)


def _note(event: ev.StoredEvent, time: float, text: str, status: str = "ok") -> Span:
    return Span("note", event.type, event.agent, event.seq, time, time, status, output=text)
