"""Finding stored threads, and laying one out as a waterfall."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from tasuki import Threads
from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.stores import ThreadInfo
from tasuki.tracing.builder import Gap, TraceBuilder
from tasuki.tracing.formatting import counted
from tasuki.tracing.span import Span
from tasuki.tracing.span_rows import span_row, summary

MAX_LISTED = 200

_DETAIL_LENGTH = 120


class Row(Struct):
    """`left` and `width` place its bar, as shares of its turn's time."""

    id: str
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


class Trace(Struct):
    title: str
    summary: str
    status: str
    rows: list[Row]


async def search(threads: Threads, query: str) -> list[ThreadInfo]:
    """Return the latest threads whose id, status, agents, tools and text hold every word of `query`."""
    words = query.casefold().split()
    found = []
    for info in await threads.list(limit=None if words else MAX_LISTED):
        listed = f"{info.id} {info.status} {info.title} {to_text(info.metadata)}".casefold()
        missing = [word for word in words if word not in listed]
        if missing:
            text = "\n".join(_texts(await threads.store.read(info.id))).casefold()
            if not all(word in text for word in missing):
                continue
        found.append(info)
        if len(found) == MAX_LISTED:
            break
    return found


def _texts(events: Sequence[ev.StoredEvent]) -> Iterator[str]:
    for event in map(ev.unwrapped, events):
        yield event.agent
        match event:
            case ev.RunStarted() | ev.Steered():
                yield from (message.content for message in event.messages)
            case ev.ModelReplied():
                yield event.message.content
                yield from (f"{call.name} {call.arguments}" for call in event.message.tool_calls)
            case ev.ToolFinished():
                yield event.content
            case ev.Decided() if event.value is not None:
                yield to_text(event.value)
            case ev.Posted():
                yield event.text


def trace_of(info: ThreadInfo, events: Sequence[ev.StoredEvent]) -> Trace:
    builder = TraceBuilder(events)
    spans = builder.finish(crashed=info.status == "crashed")
    turns = counted(sum(span.kind == "run" for span in spans), "turn")
    rows = [row for top in spans for row in _rows(top, builder.gaps(top))]
    return Trace(info.title or info.id, " · ".join([turns, *summary(spans), info.id]), info.status, rows)


def step_id(span: Span) -> str:
    return f"{span.kind}-{span.seq}.{span.part}" if span.part else f"{span.kind}-{span.seq}"


def name_of(span: Span) -> str:
    """Return a span's name for a narrow column: without a call's arguments, or a model's provider."""
    if span.kind == "tool":
        return span.name
    if span.kind == "wait" and span.name in ("approval", "question"):
        return f"Wait for {span.name}"
    name = span_row(span).name
    if span.kind == "model":
        return name.partition(":")[2] or name or "model"
    return name or "Turn"


def _rows(top: Span, gaps: list[Gap]) -> Iterator[Row]:
    clock = _Clock(top, gaps)
    for depth, span in top.walk():
        row = span_row(span)
        status = "" if span.status == "done" else row.status
        left = clock.share(span.start)
        yield Row(
            id=step_id(span),
            kind="tool" if span.kind == "job" else span.kind,
            depth=depth,
            name=name_of(span)[:_DETAIL_LENGTH],
            detail=" · ".join(filter(None, [status, row.detail[:_DETAIL_LENGTH]])),
            failed=row.failed,
            left=left,
            width=round(clock.share(span.end) - left, 4),
            time=row.time,
            tokens=row.tokens,
            cost=row.cost,
        )


class _Clock:
    """A turn's time axis, without its gaps. A person can take days, so their waits share a fifth at most."""

    def __init__(self, turn: Span, gaps: list[Gap]) -> None:
        self._start = turn.start
        self._gaps = gaps
        self._waits: list[Gap] = []
        waits = [span for _, span in turn.walk() if span.kind == "wait" and span.name != "retry"]
        for span in sorted(waits, key=lambda span: span.start):
            start = max(self._active(span.start), self._waits[-1].end if self._waits else 0)
            if self._active(span.end) > start:
                self._waits.append(Gap(start, self._active(span.end)))
        waited = sum(end - start for start, end in self._waits)
        self._cut = max(0.0, 1 - (turn.seconds - waited) / 4 / waited) if waited else 0.0
        self._length = self._elapsed(turn.end)

    def share(self, time: float) -> float:
        return round(self._elapsed(time) / self._length, 4) if self._length > 0 else 0.0

    def _active(self, time: float) -> float:
        """Return the seconds from the turn's start to `time`, less its gaps."""
        return time - self._start - _seconds_before(time, self._gaps)

    def _elapsed(self, time: float) -> float:
        active = self._active(time)
        return active - _seconds_before(active, self._waits) * self._cut


def _seconds_before(time: float, periods: list[Gap]) -> float:
    return sum(min(time, end) - start for start, end in periods if start < time)
