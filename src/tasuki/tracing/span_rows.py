"""Spans in words and figures, for the terminal's tree and the studio's waterfall."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.tracing.formatting import call_text, counted, dollars, duration, tokens_and_cost
from tasuki.tracing.notes import FAILURES, status_text
from tasuki.tracing.span import Span
from tasuki.usage import Usage

_ARRIVALS = {
    "model": "by handoff",
    "router": "by router",
    "graph": "by the graph",
    "code": "sent by code",
    "forced": "forced",
    "delegate": "as a tool",
    "team": "in a team",
}
_WAITS = {"unknown": "run again?"}


class SpanRow(Struct, frozen=True, kw_only=True):
    """One span, ready to show. `status` is empty if all went well."""

    name: str
    status: str
    detail: str
    failed: bool
    time: str
    tokens: str
    cost: str


def span_row(span: Span) -> SpanRow:
    usage = span.usage
    name, detail = _words(span)
    return SpanRow(
        name=name,
        status=_status(span),
        detail=detail,
        failed=span.status in FAILURES,
        time="" if span.kind == "note" else duration(span.seconds),
        tokens=f"{usage.total_tokens:,}" if usage.total_tokens else "",
        cost=_cost(usage),
    )


def summary(spans: Sequence[Span]) -> list[str]:
    """Return the model calls, tokens and cost of some spans. Calls that failed count, and so do retries."""
    beneath = [span for top in spans for _, span in top.walk()]
    calls = [span for span in beneath if span.kind == "model"]
    failed = sum(span.status == "error" for span in calls)
    retries = sum(span.kind == "wait" and span.name == "retry" for span in beneath)
    parts = [counted(len(calls), "model call")]
    if failed:
        parts.append(f"{failed:,} failed")
    if retries:
        parts.append(counted(retries, "retry", "retries"))
    return [*parts, *tokens_and_cost(sum((span.usage for span in spans), Usage()))]


def _cost(usage: Usage) -> str:
    if usage.cost is None:
        return "?"
    return dollars(usage.cost) if usage.cost else ""


def _status(span: Span) -> str:
    if span.kind == "note":
        return ""
    if span.kind != "wait" or span.name == "retry":
        return status_text(span.status)
    status = "waiting" if span.status == "open" else status_text(span.status)
    return f"{status} by {span.output}" if span.output else status


def _words(span: Span) -> tuple[str, str]:
    """Return a span's name and detail."""
    output = "" if span.output in (None, "null") else to_text(span.output)
    match span.kind:
        case "run":
            name = f"(the outcome of job {span.job})" if span.job else str(span.input)
            return name, output if span.status == "failed" else ""
        case "job":
            return f"job {span.job} {_call(span)}", ""
        case "agent":
            return "start" if span.name == ev.START else span.name, output or _ARRIVALS.get(span.input, "")
        case "fan_out":
            return "fan-out", ", ".join(dict.fromkeys(span.input))
        case "model":
            calls = f"calls {span.detail}" if span.detail else ""
            return span.name, " · ".join(filter(None, [output, calls]))
        case "router":
            return "router", f"chose {output}, {span.input:.0%} sure"
        case "tool":
            return _call(span), output
        case "wait":
            return _wait_words(span)
    return str(span.input), output


def _call(span: Span) -> str:
    if span.input is None:
        return span.name
    return f"{span.name}({span.input})" if isinstance(span.input, str) else call_text(span.name, span.input)


def _wait_words(span: Span) -> tuple[str, str]:
    if span.name == "retry":
        return f"retry on {span.input}", span.output
    limit = f"deadline after {duration(span.deadline - span.start)}" if span.deadline else ""
    return _WAITS.get(span.name, span.name), " · ".join(filter(None, [span.input, span.detail, limit]))
