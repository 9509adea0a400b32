"""Finding stored threads, and laying one out as a waterfall."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Struct

from tasuki import Threads, Usage
from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.spans import Span, spans_of
from tasuki.stores import ThreadInfo
from tasuki.tracing.formatting import counted, dollars, duration, spending

MAX_LISTED = 200
FAILURES = ("error", "failed", "invalid", "blocked", "unknown")

_DETAIL_LENGTH = 120
_STATUSES = {"ok": "", "done": "", "approve": "approved", "reject": "rejected", "answer": "answered"}
_ARRIVALS = {
    "graph": "by the graph",
    "model": "by handoff",
    "router": "by router",
    "delegate": "as a tool",
    "code": "sent by code",
}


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
    """The latest threads that hold every word of `query`: in their id, status, agents, tools or text."""
    words, found = query.casefold().split(), []
    for info in await threads.list(limit=None if words else MAX_LISTED):
        listed = f"{info.id} {info.status} {info.title} {to_text(info.metadata)}".casefold()
        if missing := [word for word in words if word not in listed]:
            text = "\n".join(_texts(await threads.store.read(info.id))).casefold()
            if not all(word in text for word in missing):
                continue
        found.append(info)
        if len(found) == MAX_LISTED:
            break
    return found


def _texts(events: Sequence[ev.StoredEvent]) -> Iterator[str]:
    for event in events:
        yield event.agent
        match event:
            case ev.RunStarted():
                yield from (message.content for message in event.messages)
            case ev.ModelReplied():
                yield event.message.content
                yield from (f"{call.name} {call.arguments}" for call in event.message.tool_calls)
            case ev.ToolFinished():
                yield event.content
            case ev.Posted():
                yield event.text


def trace_of(info: ThreadInfo, events: Sequence[ev.StoredEvent]) -> Trace:
    spans = spans_of(events)
    turns = counted(sum(span.kind == "run" for span in spans), "turn")
    summary = " · ".join([turns, *spending(sum((span.usage for span in spans), Usage())), info.id])
    rows = [row for top in spans for row in _rows(top, events)]
    return Trace(info.title or info.id, summary, info.status, rows)


def step_id(span: Span) -> str:
    return f"{span.kind}-{span.seq}"


def name_of(span: Span) -> str:
    names = {
        "run": str(span.input) or "Turn",
        "model": span.name.partition(":")[2] or span.name or "model",
        "wait": f"Wait for {span.name}",
    }
    return names.get(span.kind, span.name.replace("_", " ") if span.kind == "note" else span.name)


def _rows(top: Span, events: Sequence[ev.StoredEvent]) -> Iterator[Row]:
    clock = _Clock(top)
    for depth, span in top.walk():
        usage, left = span.usage, clock.share(span.start)
        yield Row(
            step_id(span),
            span.kind,
            depth,
            name_of(span)[:_DETAIL_LENGTH],
            _detail(span, events[span.seq - 1])[:_DETAIL_LENGTH],
            span.status in FAILURES,
            left,
            round(clock.share(span.end) - left, 4),
            duration(span.seconds) if span.kind != "note" else "",
            f"{usage.total_tokens:,}" if usage.total_tokens else "",
            "?" if usage.cost is None else dollars(usage.cost) if usage.cost else "",
        )


def _detail(span: Span, event: ev.StoredEvent) -> str:
    status = _STATUSES.get(span.status, span.status.replace("_", " "))
    if isinstance(event, ev.ModelReplied) and event.message.tool_calls:
        return "calls " + ", ".join(call.name for call in event.message.tool_calls)
    if span.kind == "agent":
        return status or _ARRIVALS.get(span.input, span.input)
    if span.kind == "tool" and span.status == "error":
        return to_text(span.output)
    return status or ("" if span.kind == "run" or span.output in (None, "null") else to_text(span.output))


class _Clock:
    """A turn's time axis. A person can take days to approve, so waits share a fifth of it at most."""

    def __init__(self, turn: Span) -> None:
        self._start = turn.start
        self._waits: list[tuple[float, float]] = []
        for start, end in sorted((span.start, span.end) for _, span in turn.walk() if span.kind == "wait"):
            start = max(start, self._waits[-1][1]) if self._waits else start
            self._waits += [(start, end)] * (end > start)
        waited = sum(end - start for start, end in self._waits)
        self._cut = max(0.0, 1 - (turn.seconds - waited) / 4 / waited) if waited else 0.0
        self._length = self._elapsed(turn.end)

    def share(self, time: float) -> float:
        return round(self._elapsed(time) / self._length, 4) if self._length > 0 else 0.0

    def _elapsed(self, time: float) -> float:
        waited = sum(min(time, end) - start for start, end in self._waits if start < time)
        return time - self._start - waited * self._cut
