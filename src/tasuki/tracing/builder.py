"""Building a tree of spans from events, one event at a time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.result import usage_of
from tasuki.tracing.formatting import call_text, duration
from tasuki.tracing.notes import Note, failure_text, lost_write_note, note_of, transfer_note
from tasuki.tracing.span import Kind, Span


class Origin(NamedTuple):
    """The span that a span is under, and the event that opened it."""

    parent: Span | None
    event: ev.StoredEvent


class Change(NamedTuple):
    """The spans that one event started, or started again, and those that it ended."""

    started: list[Span]
    ended: list[Span]


class Gap(NamedTuple):
    """A time in which a run had stopped, and waited for nobody."""

    start: float
    end: float


def spans_of(events: Iterable[ev.StoredEvent], *, crashed: bool = False) -> list[Span]:
    """Return a span for each run and each background job, and a note for what a person did between runs.

    The journal may stop anywhere. Pass `crashed` if no process is running its last run.
    """
    return TraceBuilder(events).finish(crashed=crashed)


class TraceBuilder:
    """Follows a thread's stored events. `spans` are its runs and jobs, and the notes between them."""

    def __init__(self, events: Iterable[ev.StoredEvent] = ()) -> None:
        self.spans: list[Span] = []
        self._origins: dict[int, Origin] = {}  # by the span's `id`
        self._gaps: dict[int, list[Gap]] = {}  # by the run's `seq`
        self._homes: dict[int, Span] = {}  # by frame: the span that its visits go under
        self._visits: dict[int, Span] = {}  # by frame: the span that its calls go under
        self._calls: dict[str, Span] = {}
        self._waits: dict[str, Span] = {}
        self._jobs: dict[int, TraceBuilder] = {}  # by number: each follows a job's own events
        self._now = 0.0
        self._change = Change([], [])
        for event in events:
            self.add(event)

    def add(self, event: ev.StoredEvent) -> Change:
        self._change = Change([], [])
        run = self._homes.get(0)
        if isinstance(event, ev.RunStarted):
            self._start_run(event)
        elif isinstance(event, ev.FROM_JOBS):
            self._follow_job(event)
        elif isinstance(event, ev.Posted):
            self._note_between_runs(event, Note("post", f"{event.agent}: {event.text}"))
        elif isinstance(event, ev.HandedOff) and event.trigger == "person":
            self._stop_unended_run()
            self._note_between_runs(event, transfer_note(event))
        elif isinstance(event, ev.Forked) and (note := note_of(event)):
            self._stop_unended_run()
            self._note_between_runs(event, note)
        elif run is not None:
            self._follow_run(run, event)
            self._follow_control(event)
            self._follow_calls(event)
            self._follow_steps(event)
        return self._change

    def begin_job(self, event: ev.JobStarted) -> Span:
        """Follow the job's own events from now on, in place of a thread's."""
        self._now = event.time
        fields: dict[str, Any] = {"status": "paused", "input": event.arguments, "job": event.job}
        self._homes = {
            0: self._open(None, "job", event.tool, event, **fields)
        }  # paused until a process has it
        self._visits.clear()
        return self._homes[0]

    def finish(self, *, crashed: bool = False) -> list[Span]:
        """Add up times and costs, and return the spans. No event may be added afterwards."""
        if crashed:
            self._stop_unended_run()
        for span in self.spans:
            self._total(span, self.gaps(span))
        return self.spans

    def origin(self, span: Span) -> Origin:
        return self._origins[id(span)]

    def gaps(self, run: Span) -> list[Gap]:
        return self._gaps.get(run.seq, [])

    def _start_run(self, event: ev.RunStarted) -> None:
        self._stop_unended_run()
        self._now = event.time
        said = next((message.content for message in reversed(event.messages) if message.role == "user"), "")
        self._visits.clear()
        self._homes[0] = self._open(None, "run", "run", event, status="running", input=said, job=event.job)
        self._visit(event, event.agent, "")

    def _add_job(self, event: ev.JobStarted) -> None:
        """A job outlives its run, so its span is beside the run's, which it must not lengthen."""
        builder = self._jobs[event.job] = TraceBuilder()
        builder._origins = self._origins
        builder._gaps = self._gaps
        self.spans.append(builder.begin_job(event))

    def _follow_job(self, event: ev.JobEvent | ev.JobCancelled | ev.JobFinished) -> None:
        builder = self._jobs.get(event.job)
        if builder is None:  # it began before the events that were given
            return
        job = builder.spans[0]
        if isinstance(event, ev.JobEvent):
            builder.add(replace(event.event, seq=event.seq))
        elif isinstance(event, ev.JobCancelled):
            if job.status in ("running", "paused"):
                builder._stop(job, "cancelled")
        elif job.status != "cancelled":
            job.status = event.outcome
            if note := lost_write_note(event):
                builder._note(job, event, note)

    def _follow_run(self, run: Span, event: ev.StoredEvent) -> None:
        """Keep the clock. A stopped run's calls may be closed days later, which is not time that it took."""
        if isinstance(event, ev.RunResumed):
            self._resume(run, event)
        elif isinstance(event, ev.FrameAbandoned) and event.frame == 0:
            self._stop_unended_run()
        if run.status == "running":
            self._now = event.time
            run.end = self._now
        if isinstance(event, ev.RunEnded) and run.status == "running":
            run.output = event.error or event.output
            self._stop(run, event.status)
        if event.frame in self._visits:
            self._visits[event.frame].end = self._now

    def _resume(self, run: Span, event: ev.RunResumed) -> None:
        gap = Gap(self._now, event.time)
        was_paused = run.status == "paused"
        self._now = event.time
        run.status = "running"
        run.output = None
        self._change.started.append(run)
        for call in self._calls.values():
            if getattr(self._origin_event(call), "delegation", False):  # any other call is decided on
                call.status = "open"
        if not was_paused:
            self._gaps.setdefault(run.seq, []).append(gap)
            text = f"The run went on {duration(gap.end - gap.start)} later. That time is not counted."
            self._note(self._place_of(event), event, Note("resumed", text))

    def _stop_unended_run(self) -> None:
        run = self._homes.get(0)
        if run is not None and run.status == "running":
            self._stop(run, "crashed")

    def _stop(self, run: Span, status: str) -> None:
        run.status = status
        self._change.ended.append(run)
        for call_id, call in self._calls.items():
            if call.status == "open":
                call.status = "paused" if status == "paused" and not self._is_in_doubt(call_id) else "stopped"
                call.end = self._now

    def _is_in_doubt(self, call_id: str) -> bool:
        return call_id in self._waits and self._waits[call_id].name == "unknown"

    def _follow_control(self, event: ev.StoredEvent) -> None:
        match event:
            case ev.HandedOff():
                self._leave(event.frame)
                self._visit(event, event.to, event.trigger)
            case ev.FannedOut():
                self._leave(event.frame)
                nodes = [target.node for target in event.branches]
                home = self._homes[event.frame]
                self._visits[event.frame] = self._open(home, "fan_out", "fan-out", event, input=nodes)
            case ev.FrameOpened():
                parent = self._visits.get(event.parent) or self._homes[event.parent]
                self._homes[event.frame] = self._calls.get(event.call_id, parent)
                if event.kind != "branch":  # a branch reaches its node by a handoff
                    self._visit(event, event.agent, event.kind)
            case ev.FrameClosed() if event.frame in self._visits:
                if event.error:
                    self._visits[event.frame].status = "error"
                    self._visits[event.frame].output = event.error
                self._leave(event.frame)

    def _follow_calls(self, event: ev.StoredEvent) -> None:
        match event:
            case ev.ToolStarted():
                self._start_call(event)
            case ev.JobStarted():
                self._start_call(event)
                self._add_job(event)
            case ev.ToolFinished():
                self._finish_call(event)
            case ev.Asked():
                self._ask(event)
            case ev.Decided() if event.call_id in self._waits:
                self._decide(self._waits.pop(event.call_id), event)

    def _start_call(self, event: ev.ToolStarted | ev.JobStarted) -> None:
        if event.call_id in self._calls:
            self._change.started.append(self._calls[event.call_id])
        else:
            self._calls[event.call_id] = self._open(self._place_of(event), "tool", event.tool, event)
        self._calls[event.call_id].status = "open"
        self._calls[event.call_id].input = event.arguments

    def _finish_call(self, event: ev.ToolFinished) -> None:
        wait = self._waits.pop(event.call_id, None)
        if wait is not None:
            wait.status = "dropped"
        span = self._calls.pop(event.call_id, None)
        if span is None:
            if event.move and event.outcome == "ok":  # a transfer is shown by the next agent's span
                return
            span = self._open(self._place_of(event), "tool", event.tool, event)
        span.status = "unsent" if event.unsent else event.outcome
        span.output = event.content
        span.end = self._now
        self._change.ended.append(span)

    def _ask(self, event: ev.Asked) -> None:
        about = event.question or f"{event.tool} {to_text(event.arguments)}"
        place = self._place_of(event)
        self._waits[event.call_id] = self._open(
            place, "wait", event.kind, event, status="open", input=about, deadline=event.deadline
        )

    def _decide(self, wait: Span, event: ev.Decided) -> None:
        wait.status = event.decision
        wait.output = "its deadline" if event.expired else event.by
        wait.end = self._now
        if event.value is None:
            return
        if event.decision != "approve":
            wait.detail = to_text(event.value)
            return
        asked = self._origin_event(wait)
        wait.status = "edit"
        wait.input = f"{asked.tool} {to_text(event.value)}"
        wait.detail = f"The agent had asked for {call_text(asked.tool, asked.arguments)}."

    def _follow_steps(self, event: ev.StoredEvent) -> None:
        """Add the span of an event that is whole in itself."""
        if isinstance(event, ev.ModelReplied | ev.ModelSpent):
            self._model_call(event)
        elif isinstance(event, ev.Routed):
            self._open(
                self._place_of(event), "router", "router", event, input=event.confidence, output=event.to
            )
        elif note := note_of(event):
            self._note(self._place_of(event), event, note)

    def _model_call(self, event: ev.ModelReplied | ev.ModelSpent) -> None:
        span = self._open(self._place_of(event), "model", event.model, event)
        span.start -= event.seconds
        for retry in event.response.retries:
            wait = self._open_part(span, "wait", "retry", input=retry.model, output=retry.reason)
            wait.start = min(span.start + retry.after, span.end)
            wait.end = min(wait.start + retry.delay, span.end)
        if isinstance(event, ev.ModelSpent):
            span.status = "error" if event.error else event.reason
            span.output = failure_text(event) or event.text
        else:
            span.output = event.message.content
            span.detail = ", ".join(call.name for call in event.message.tool_calls)
            for call in event.message.hosted_calls:
                status = "error" if call.error else "ok"
                self._open_part(
                    span, "tool", call.name, status=status, input=call.arguments, output=call.result
                )
        self._change.ended.append(span)

    def _open_part(self, model_call: Span, kind: Kind, name: str, **fields: Any) -> Span:
        event = self.origin(model_call).event
        return self._open(model_call, kind, name, event, part=len(model_call.children) + 1, **fields)

    def _visit(self, event: ev.StoredEvent, name: str, trigger: str) -> None:
        visit = self._open(self._homes[event.frame], "agent", name, event, input=trigger)
        visit.agent = name
        self._visits[event.frame] = visit

    def _leave(self, frame: int) -> None:
        if frame in self._visits:
            self._change.ended.append(self._visits[frame])

    def _place_of(self, event: ev.StoredEvent) -> Span:
        return self._visits.get(event.frame) or self._homes.get(event.frame) or self._homes[0]

    def _origin_event(self, span: Span) -> Any:
        return self.origin(span).event

    def _note(self, parent: Span | None, event: ev.StoredEvent, note: Note) -> Span:
        status = "blocked" if note.is_loss else "ok"
        return self._open(
            parent, "note", event.type, event, status=status, input=note.title, output=note.text
        )

    def _note_between_runs(self, event: ev.StoredEvent, note: Note) -> None:
        span = self._note(None, event, note)
        span.start = event.time
        span.end = event.time

    def _open(self, parent: Span | None, kind: Kind, name: str, event: ev.StoredEvent, **fields: Any) -> Span:
        span = Span(
            kind=kind, name=name, agent=event.agent, seq=event.seq, start=self._now, end=self._now, **fields
        )
        (self.spans if parent is None else parent.children).append(span)
        self._origins[id(span)] = Origin(parent, event)
        self._change.started.append(span)
        return span

    def _total(self, span: Span, gaps: list[Gap]) -> None:
        if span.kind == "model":
            span.usage = usage_of(self._origin_event(span))
        span.children = [child for child in span.children if child.name != ev.START or child.children]
        for child in span.children:
            self._total(child, gaps)
            span.start = min(span.start, child.start)
            span.end = max(span.end, child.end)
            span.usage += child.usage
        span.idle = sum((max(min(span.end, gap.end) - max(span.start, gap.start), 0) for gap in gaps), 0.0)
