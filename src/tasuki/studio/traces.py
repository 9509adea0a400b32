"""A stored thread, laid out as a waterfall."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from tasuki import Threads
from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.stores import ThreadInfo
from tasuki.studio.desk import has_cut_off_jobs, other_team, standing
from tasuki.studio.time_axis import TimeAxis
from tasuki.tracing.builder import TraceBuilder
from tasuki.tracing.formatting import counted
from tasuki.tracing.span import Span
from tasuki.tracing.span_rows import span_row, summary

STATUS_WORDS = {"done": "", "paused": "waiting", "cancelled": "stopped", "crashed": "interrupted"}
"""Where the page's word for a status is not the journal's."""

_DETAIL_LENGTH = 120
_FORK_ID = re.compile(r"(.+)-[0-9a-f]{8}")  # as `Threads.fork` makes them


class Row(Struct):
    """`left` and `width` place its bar, as shares of its turn's time. A turn has its axis's `marks`."""

    id: str
    seq: int
    kind: str
    depth: int
    name: str
    detail: str
    failed: bool
    left: float
    width: float
    time: str
    tokens: str
    cost: str
    marks: list[str]


class Parent(Struct):
    """The thread that a fork was copied from. They have their first `shared` events in common."""

    id: str
    shared: int


class Trace(Struct):
    """`outcome` is the last turn's answer or error. An eval's thread can be read, but not gone on with."""

    title: str
    summary: str
    status: str
    outcome: str
    other_team: str
    parent: Parent | None
    rows: list[Row]
    is_eval: bool = False


async def read_trace(threads: Threads, thread: str, members: list[str]) -> Trace:
    info = await threads.info(thread)
    events = await threads.events(thread)
    builder = TraceBuilder(events)
    spans = builder.finish(crashed=info.status == "crashed")
    if await has_cut_off_jobs(threads, info):
        mark_cut_off(spans)
    turns = [span for span in spans if span.kind == "run"]
    return Trace(
        title=info.title or info.id,
        summary=" · ".join([counted(len(turns), "turn"), *summary(spans)]),
        status=await standing(threads, info),
        outcome=to_text(turns[-1].output) if turns and turns[-1].output is not None else "",
        other_team=other_team(info, members),
        parent=await _parent_of(threads, info, events),
        rows=[row for top in spans for row in _rows(top, builder)],
    )


def mark_cut_off(spans: Iterable[Span]) -> None:
    """The journal still has a job as running when its process has gone."""
    for job in spans:
        if job.kind == "job" and job.status == "running":
            for _, span in job.walk():
                if span.status in ("running", "open") and span.kind != "wait":
                    span.status = "crashed"


def parent_id(thread: str) -> str:
    """Return the id of the thread that this one's id says it was forked from."""
    found = _FORK_ID.fullmatch(thread)
    return found[1] if found else ""


async def _parent_of(threads: Threads, info: ThreadInfo, events: Sequence[ev.StoredEvent]) -> Parent | None:
    parent = parent_id(info.id)
    theirs = await threads.store.read(parent) if parent else []
    pairs = [*zip(events, theirs, strict=False)]
    shared = next((place for place, (own, other) in enumerate(pairs) if own.time != other.time), len(pairs))
    return Parent(parent, shared) if shared else None


def step_id(span: Span) -> str:
    return f"{span.kind}-{span.seq}.{span.part}" if span.part else f"{span.kind}-{span.seq}"


def agent_name(name: str) -> str:
    return {ev.START: "Start", ev.END: "End"}.get(name, name)


def name_of(span: Span) -> str:
    """Return a span's name for a narrow column: without a call's arguments, or a model's provider."""
    if span.kind == "tool":
        return span.name
    if span.kind == "job":
        return f"Job {span.job}: {span.name}"
    if span.kind == "run" and span.job:
        return f"After job {span.job}"
    if span.kind == "wait" and span.name in ("approval", "question"):
        return "Wait for approval" if span.name == "approval" else "Wait for an answer"
    if span.kind == "fan_out":
        return counted(len(span.input), "branch", "branches")
    if span.kind == "agent":
        return agent_name(span.name)
    name = span_row(span).name
    if span.kind == "model":
        return name.partition(":")[2] or name or "model"
    return name or "Turn"


def input_of(event: ev.BaseEvent) -> object:
    """Return the payload, task or branch's input with which the event gave an agent control, if any."""
    if isinstance(event, ev.HandedOff):
        return event.input if event.has_input else None
    if isinstance(event, ev.FrameOpened):
        return event.messages[-1].content if event.input is None and event.messages else event.input
    return None


def _rows(top: Span, builder: TraceBuilder) -> Iterator[Row]:
    axis = TimeAxis(top, builder.gaps(top))
    for depth, span in top.walk():
        row = span_row(span)
        status = STATUS_WORDS.get(span.status, row.status)
        is_waiting = span.kind == "wait" and span.status == "open"
        if is_waiting:  # its name says so
            status = ""
        detail = (_branch_input(span, builder) or row.detail)[:_DETAIL_LENGTH]
        left = axis.share(span.start)
        yield Row(
            id=step_id(span),
            seq=span.seq,
            kind=span.kind,
            depth=depth,
            name=name_of(span)[:_DETAIL_LENGTH],
            detail=" · ".join(filter(None, [status, detail])),
            failed=row.failed,
            left=left,
            width=round(axis.share(span.end) - left, 4),
            time="" if is_waiting else row.time,
            tokens=row.tokens,
            cost=row.cost,
            marks=axis.marks() if span.kind in ("run", "job") else [],
        )


def _branch_input(span: Span, builder: TraceBuilder) -> str:
    """Branches of one node differ only in what each was given."""
    parent, event = builder.origin(span)
    given = input_of(event) if span.kind == "agent" and parent and parent.kind == "fan_out" else None
    return "" if given is None or span.output else to_text(given)
