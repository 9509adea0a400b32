"""A background call's line in the chat, which follows its job rather than the result that says it began."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki._utils.schema import to_text
from tasuki.studio.lines import Line
from tasuki.studio.traces import STATUS_WORDS, step_id
from tasuki.tracing.formatting import call_text
from tasuki.tracing.notes import FAILURES, status_text
from tasuki.tracing.span import Span


def following_job(line: Line, job: Span) -> Line:
    status = job.status
    if status in ("running", "paused"):
        is_waiting = any(span.kind == "wait" and span.status == "open" for _, span in job.walk())
        status = "waiting" if is_waiting else "in the background"
    line = replace(
        line,
        status=STATUS_WORDS.get(status) or status_text(status) or "ok",
        failed=status in FAILURES,
        detail="",
        step=step_id(job),
    )
    call = own_call(job)
    if call is None:
        return line
    given = arguments_of(call.name, call_text(call.name, call.input)) if isinstance(call.input, dict) else ""
    return replace(line, given=given or line.given, detail=to_text(call.output) if call.output else "")


def own_call(job: Span) -> Span | None:
    """Return the call that a job exists to make, once it has begun. It has the arguments as approved."""
    return next((span for span in reversed(job.children) if span.kind == "tool"), None)


def arguments_of(tool: str, call: str) -> str:
    return call.removeprefix(f"{tool}(").removesuffix(")")
