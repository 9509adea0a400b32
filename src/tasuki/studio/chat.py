"""Events as the lines of the chat, each with its step in the trace and what it lights up on the canvas."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from tasuki import Attachment, Message
from tasuki import events as ev
from tasuki.result import usage_of
from tasuki.studio.job_lines import arguments_of, following_job
from tasuki.studio.lines import File, Line, LineKind, Source
from tasuki.studio.picture import Picture, box_id
from tasuki.studio.traces import mark_cut_off, step_id
from tasuki.tracing.builder import TraceBuilder
from tasuki.tracing.formatting import tokens_and_cost
from tasuki.tracing.notes import status_text
from tasuki.tracing.rows import Row, RowFormatter, RowKind
from tasuki.tracing.span import Span
from tasuki.tracing.span_rows import summary

# For each trigger: its words, and the kinds of arrow that it may have followed.
_MOVES = {
    "model": ("handed off to", ("handoff",)),
    "router": ("routed to", ("handoff",)),
    "forced": ("was followed by", ("forced",)),
    "graph": ("was followed by", ("edge", "conditional")),
    "code": ("sent to", ("handoff", "conditional", "edge")),
    "person": ("gave the thread to", ()),
    "delegation": ("asked", ("tool",)),
}
_KINDS: dict[RowKind, LineKind] = {
    "user": "user",
    "delta": "delta",
    "reply": "reply",
    "speech": "reply",
    "sources": "sources",
    "call": "tool",
    "waiting": "tool",
    "progress": "tool",
    "result": "tool",
}


class ChatLog:
    """Follows the events of one thread, stored or live."""

    def __init__(self, picture: Picture, events: Iterable[ev.BaseEvent] = ()) -> None:
        self._picture = picture
        self._formatter = RowFormatter()
        self._trace = TraceBuilder()
        self._lines: dict[str, Line] = {}
        self._begun_at: dict[str, int] = {}  # by key: the `seq` at which each line first showed
        self._jobs: dict[str, Span] = {}  # by the key of the call that began each
        self._seq = 0
        for event in events:
            self.add(event)

    @property
    def lines(self) -> list[Line]:
        return [*self._lines.values()]

    def add(self, event: ev.BaseEvent) -> list[Line]:
        """Return the lines that the event adds or changes."""
        self._seq = event.seq or self._seq
        step = self._step_of(event)
        if isinstance(event, ev.Forked):
            self._lines = {key: line for key, line in self._lines.items() if self._begun_at[key] <= event.at}
        if isinstance(event, ev.JobStarted):
            self._jobs[event.call_id] = self._trace.spans[-1]
        happened = ev.unwrapped(event)
        rows = self._formatter.rows(event)
        if happened is not event and isinstance(happened, ev.Asked):
            rows = []  # a note would go on saying that the job waits, and its call says so while it does
        lines = [self._keep(_with_extras(self._line(row, step), event)) for row in rows]
        if isinstance(happened, ev.Decided):
            lines += map(self._keep, self._decided(happened))
        if isinstance(event, ev.FROM_JOBS):
            lines += [self._keep(line) for line, job in self._job_lines() if job.job == event.job]
        return lines

    def stop(self) -> None:
        """Close the calls of a run whose process has gone."""
        for row in self._formatter.stop():
            self._keep(self._line(row, ""))

    def cut_off_jobs(self) -> None:
        """Mark the jobs whose process has gone."""
        mark_cut_off(self._jobs.values())
        for line, _ in self._job_lines():
            self._keep(line)

    def spent(self) -> str:
        """Return the thread's model calls, tokens and cost. No event may be added afterwards."""
        return " · ".join(summary(self._trace.finish()))

    def _job_lines(self) -> list[tuple[Line, Span]]:
        return [(self._lines[key], job) for key, job in self._jobs.items() if key in self._lines]

    def _step_of(self, event: ev.BaseEvent) -> str:
        if not event.seq:
            return ""
        change = self._trace.add(event)  # type: ignore[arg-type]
        spans = change.started or change.ended
        return step_id(spans[0]) if spans else ""

    def _keep(self, line: Line) -> Line:
        if job := self._jobs.get(line.key):
            line = following_job(line, job)
        if line.kind != "delta":
            self._lines[line.key] = line
            self._begun_at.setdefault(line.key, self._seq)
        return line

    def _line(self, row: Row, step: str) -> Line:
        line = Line(
            key=row.key,
            kind=_KINDS.get(row.kind, "note"),
            agent=row.agent,
            frame=row.frame,
            box=box_id(row.agent or ev.START),
            text=row.text,
            detail=row.detail,
            status=row.status,
            failed=row.failed,
            step=step,
        )
        match row.kind:
            case "user":
                return replace(line, arrow=self._picture.arrow_between(ev.START, row.agent, "start"))
            case "handoff" | "delegation":
                return _move(line, row, self._picture)
            case "result" if not row.text:  # a transfer has a line of its own, so its call's is blanked
                return replace(line, kind="note")
            case "call" | "waiting":
                return replace(self._continued(line), given=arguments_of(row.text, row.detail), detail="")
            case "progress" | "result":
                return self._continued(line)
            case "ending" if row.failed:
                return replace(line, kind="error")
        return line

    def _continued(self, line: Line) -> Line:
        """Keep what the call's earlier line said. A run's ending stops calls, but is not their step."""
        earlier = self._lines.get(line.key)
        if earlier is None:
            return line
        step = line.step if line.step.startswith(("tool", "wait")) else earlier.step
        return replace(line, given=earlier.given, decision=earlier.decision, step=step)

    def _decided(self, event: ev.Decided) -> list[Line]:
        line = self._lines.get(event.call_id)
        if line is None:
            return []
        is_edit = event.decision == "approve" and event.value is not None
        words = status_text("edit" if is_edit else event.decision).capitalize()
        if event.expired:
            words += " when its deadline passed"
        return [replace(line, decision=f"{words} by {event.by}" if event.by else words)]


def files_of(event: ev.BaseEvent) -> list[Attachment]:
    match event:
        case ev.RunStarted() | ev.Steered():
            return [*_last_said(event.messages).attachments]
        case ev.ModelReplied():
            return [*event.message.files]
        case ev.ToolFinished():
            return [*event.attachments]
        case ev.FileSent():
            return [Attachment(event.media_type, event.data, name=event.name)]
        case ev.JobEvent():
            return files_of(event.event)
    return []


def _last_said(messages: list[Message]) -> Message:
    return next((message for message in reversed(messages) if message.role == "user"), Message("user"))


def _with_extras(line: Line, event: ev.BaseEvent) -> Line:
    """Add what a row has no room for."""
    if line.key == str(event.seq) or isinstance(event, ev.ToolFinished | ev.JobEvent):
        files = [
            File(file.name or file.media_type, file.media_type, event.seq, index)
            for index, file in enumerate(files_of(event))
            if file.data
        ]
        line = replace(line, files=files)
    match event:
        case ev.ModelReplied() if line.kind == "sources":
            cited = dict.fromkeys(
                Source(each.title or each.url, each.url) for each in event.message.citations
            )
            return replace(line, sources=[*cited])
        case ev.ModelReplied() | ev.ModelSpent() if line.key == str(event.seq):
            return replace(line, cost=" · ".join(tokens_and_cost(usage_of(event))))
        case ev.Steered():
            return replace(line, detail="Joined the run under way")
        case ev.Posted():
            return replace(line, kind="post")
        case ev.HandedOff(trigger="person"):
            return replace(line, agent="A person", given=event.remark)
    return line


def _move(line: Line, row: Row, picture: Picture) -> Line:
    words, kinds = _MOVES[row.status or row.kind]
    arrow = picture.arrow_between(row.agent, row.text, *kinds)
    if not arrow and row.status == "forced":  # the edge of an agent that has since handed off
        forced = (
            key for key, link in picture.links.items() if (link.kind, link.target) == ("forced", row.text)
        )
        arrow = next(forced, "")
    given = row.detail if row.status in ("model", "graph", "router") else ""  # others repeat the verb
    line = replace(line, kind="move", detail=words, given=given, status="", box=box_id(row.text), arrow=arrow)
    return replace(line, agent="The message", detail="went to") if row.agent == ev.START else line
