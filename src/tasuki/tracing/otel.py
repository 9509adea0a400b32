"""Runs as OpenTelemetry spans and metrics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.completion import ChatModel, Request
from tasuki.errors import MissingExtra
from tasuki.messages import Message
from tasuki.tracing.builder import TraceBuilder
from tasuki.tracing.span import Span

try:
    from opentelemetry import context, metrics, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise MissingExtra("OpenTelemetry", "otel") from error

from tasuki.tracing import conventions
from tasuki.tracing.conventions import Attributes

_W3C = TraceContextTextMapPropagator()


class OpenTelemetry:
    """Traces and measures every run: `Team(agent, observers=[OpenTelemetry()])`. It sends nothing by itself.

    Args:
        name: What to call the team, as `gen_ai.workflow.name`.
        content: Also record messages, answers, and tools' arguments and results.
        tracer_provider: In place of the global one.
        meter_provider: In place of the global one.
    """

    def __init__(
        self,
        name: str = "",
        *,
        content: bool = False,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
    ) -> None:
        self.name = name
        self.content = content
        self.tracer = trace.get_tracer("tasuki", tracer_provider=tracer_provider)
        self.metrics = conventions.ModelMetrics(metrics.get_meter("tasuki", meter_provider=meter_provider))

    def __call__(self, thread: str | None, so_far: Sequence[ev.StoredEvent]) -> Callable[[Any], Any]:
        return _Exporter(self, thread, so_far)


def current_trace() -> str:
    """Return the current span as a W3C `traceparent`, or nothing."""
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    return carrier.get("traceparent", "")


def continue_trace(traceparent: str) -> None:
    """Make a span of another process the current one, for the rest of this task."""
    context.attach(_W3C.extract({"traceparent": traceparent}, context.get_current()))


class _Exporter:
    """Exports a trace's spans from one start or resume to the next stop. Earlier events only give context.

    The engine calls it in the task that does the work, so it can make a tool's span the current one.
    An agent's span is opened only once something happens beneath it.
    """

    def __init__(self, options: OpenTelemetry, thread: str | None, so_far: Sequence[ev.StoredEvent]) -> None:
        self._options = options
        self._thread = thread
        self._builder = _builder_after(so_far)
        self._trace = getattr(so_far[0], "trace", "") if so_far else ""
        self._is_new_job = bool(so_far) and isinstance(so_far[-1], ev.JobStarted) and _is_job(so_far)
        self._open: dict[int, trace.Span] = {}  # by the `id` of the builder's span, parents first
        self._calls: dict[str, tuple[trace.Span, context.Context]] = {}  # each with the context before it
        self._requests: dict[int, tuple[ChatModel, Request | None]] = {}  # the latest, by frame
        self._outside = context.get_current()
        self._run: trace.Span = trace.INVALID_SPAN
        self._resumed: ev.RunResumed | None = None

    def on_request(self, frame: int, model: ChatModel, request: Request | None) -> None:
        self._requests[frame] = (model, request)

    def __call__(self, event: Any) -> ev.TraceParent | None:
        self._add_span_event(event)
        if not event.seq or isinstance(event, ev.FROM_JOBS):  # a job has an exporter of its own
            return None
        started, ended = self._builder.add(event)
        if isinstance(event, ev.RunStarted | ev.RunResumed):
            self._start_run(started[0], event)
            return ev.TraceParent(current_trace())  # whoever resumes the run finds this
        match event:
            case ev.RunEnded():
                self._end_run(event)
            case ev.ModelReplied() | ev.ModelSpent():
                self._model_call(ended[0], event)
            case ev.Routed():
                self._parent_of(started[0])
            case ev.ToolStarted():
                self._start_call(started[0], event)
            case ev.ToolFinished() | ev.ToolSuspended():
                self._leave_call(event)
        for span in ended:
            self._end_span(span, event.time)
        return None

    def _start_run(self, run: Span, event: ev.RunStarted | ev.RunResumed) -> None:
        is_job = run.kind == "job"
        attributes: Attributes = {"gen_ai.operation.name": "run_job" if is_job else "invoke_workflow"}
        if self._options.name:
            attributes["gen_ai.workflow.name"] = self._options.name
        if run.job:
            attributes["tasuki.job"] = run.job
        links = []
        if isinstance(event, ev.RunResumed):
            self._resumed = None if self._is_new_job else event
            links = self._join_first_trace()
        elif self._options.content:
            attributes["gen_ai.input.messages"] = conventions.input_messages(event.messages)
        self._run = self._start_span(run, run.name if is_job else self._options.name, attributes, links=links)
        # A job is taken up in its caller's task, which goes on with its own work.
        context.attach(self._outside if is_job else trace.set_span_in_context(self._run))

    def _join_first_trace(self) -> list[trace.Link]:
        """Go on under the run's first span, and return a link to whoever asked for that."""
        caller = trace.get_current_span().get_span_context()
        if not self._trace:
            return []
        continue_trace(self._trace)
        return [trace.Link(caller)] if caller.is_valid and self._resumed else []

    def _end_run(self, event: ev.RunEnded) -> None:
        self._run.set_attribute("tasuki.status", event.status)
        if self._options.content and event.output is not None:
            answer = Message("assistant", to_text(event.output))
            self._run.set_attribute("gen_ai.output.messages", conventions.output_messages(answer))
        # The recorded error may quote a provider or a guardrail, so only its type is used.
        failure = event.error.partition(":")[0]
        if event.status in ("failed", "cancelled"):
            failure = failure or event.status
        while self._open:
            _end(self._open.popitem()[1], event.time, failure)
        context.attach(self._outside)

    def _model_call(self, span: Span, event: conventions.ModelCall) -> None:
        model, request = self._requests.pop(event.frame, (None, None))
        attributes = conventions.model_attributes(event, model)
        failure = ""
        if isinstance(event, ev.ModelSpent):
            failure = "cancelled" if event.reason == "cancelled" else event.error
        if event.usage.requests or failure:  # middleware may have answered in the model's place
            self._options.metrics.record(attributes, event.seconds, failure)
        if self._options.content and request:
            attributes["gen_ai.input.messages"] = conventions.input_messages(request.messages)
        if self._options.content and isinstance(event, ev.ModelReplied):
            attributes["gen_ai.output.messages"] = conventions.output_messages(event.message)
        provider = attributes["gen_ai.provider.name"]
        self._parent_of(span).set_attribute("gen_ai.provider.name", provider)
        kind = trace.SpanKind.INTERNAL if provider == "local" else trace.SpanKind.CLIENT
        self._start_span(span, attributes["gen_ai.request.model"], attributes, kind=kind)
        for child in span.children:
            if child.kind == "tool":
                self._hosted_call(child)
        _end(self._open.pop(id(span)), event.time, failure)

    def _hosted_call(self, span: Span) -> None:
        """Providers do not say when they ran one, so it takes no time, at the end of its model call."""
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": span.name,
            "gen_ai.tool.type": "extension",
        }
        if self._options.content:
            attributes["gen_ai.tool.call.arguments"] = span.input
        self._start_span(span, span.name, attributes)
        self._end_span(span, span.end)

    def _start_call(self, span: Span, event: ev.ToolStarted) -> None:
        exported = self._exported(span)
        self._calls[event.call_id] = (exported, context.get_current())
        context.attach(trace.set_span_in_context(exported))

    def _leave_call(self, event: ev.ToolFinished | ev.ToolSuspended) -> None:
        exported, before = self._calls.pop(event.call_id, (None, None))
        if before is not None and trace.get_current_span() is exported:
            context.attach(before)

    def _end_span(self, span: Span, time: float) -> None:
        exported = self._open.pop(id(span), None)
        if exported is None:
            return
        if span.kind == "tool" and self._options.content:
            exported.set_attribute("gen_ai.tool.call.result", span.output)
        _end(exported, time, "" if span.status == "ok" else span.status)

    def _parent_of(self, span: Span) -> trace.Span:
        parent = self._builder.origin(span).parent
        assert parent is not None
        return self._parent_of(parent) if parent.kind == "fan_out" else self._exported(parent)

    def _exported(self, span: Span) -> trace.Span:
        """Return the open span for a run, an agent or a call. Open it if it is not."""
        if id(span) in self._open:
            return self._open[id(span)]
        event = self._builder.origin(span).event
        if isinstance(event, ev.ToolStarted):
            return self._start_span(span, span.name, self._call_attributes(span, event))
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": span.name}
        if isinstance(event, ev.HandedOff):
            attributes["tasuki.handoff.from"] = event.agent
            attributes["tasuki.handoff.trigger"] = event.trigger
        return self._start_span(span, span.name, attributes)

    def _call_attributes(self, span: Span, event: ev.ToolStarted) -> Attributes:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": event.tool,
            "gen_ai.tool.call.id": event.call_id,
            "gen_ai.tool.type": "function",
        }
        if self._options.content:
            attributes["gen_ai.tool.call.arguments"] = to_text(span.input)
        return attributes

    def _start_span(self, span: Span, subject: str, attributes: Attributes, **options: Any) -> trace.Span:
        start = span.start
        if self._resumed and span.seq < self._resumed.seq:
            attributes["tasuki.resumed"] = True
            start = self._resumed.time
        if self._thread:
            attributes["gen_ai.conversation.id"] = self._thread
        exported = self._options.tracer.start_span(
            f"{attributes['gen_ai.operation.name']} {subject}".strip(),
            None if span.kind in ("run", "job") else trace.set_span_in_context(self._parent_of(span)),
            attributes=attributes,
            start_time=_nanoseconds(start),
            **options,
        )
        self._open[id(span)] = exported
        return exported

    def _add_span_event(self, event: ev.LiveEvent) -> None:
        attributes = _event_attributes(event)
        if attributes is not None:
            self._run.add_event(f"tasuki.{event.type}", attributes, _nanoseconds(event.time))
        elif isinstance(event, ev.Custom):
            exported, _ = self._calls.get(event.call_id, (self._run, None))
            data = {"data": to_text(event.data)} if self._options.content else {}
            exported.add_event("tasuki.custom", data, _nanoseconds(event.time))


def _is_job(so_far: Sequence[ev.StoredEvent]) -> bool:
    """An observer of a job is given the start of the run that made it, and then the job's own start."""
    return len(so_far) > 1 and isinstance(so_far[1], ev.JobStarted)


def _builder_after(so_far: Sequence[ev.StoredEvent]) -> TraceBuilder:
    if not _is_job(so_far):
        return TraceBuilder(so_far)
    builder = TraceBuilder()
    builder.begin_job(cast(ev.JobStarted, so_far[1]))
    for event in so_far[2:]:
        builder.add(event)
    return builder


def _event_attributes(event: ev.BaseEvent) -> Attributes | None:
    """Return what to note on the run's span about an event that takes no time. It holds nobody's text."""
    match event:
        case ev.Asked():
            asked = {"kind": event.kind, "gen_ai.tool.name": event.tool, "gen_ai.tool.call.id": event.call_id}
            return asked | ({"deadline": event.deadline} if event.deadline else {})
        case ev.Decided():
            decided = {"decision": event.decision, "gen_ai.tool.call.id": event.call_id}
            return decided | ({"expired": True} if event.expired else {})
        case ev.Checked() if event.guardrail:
            return {"stage": event.stage, "guardrail": event.guardrail}
        case ev.Reviewed() if event.rewritten:
            return {"stage": event.stage, "guardrail": event.rewritten}
        case ev.ModelRetried():
            return {"model": event.model, "delay": event.delay}
        case ev.Trimmed():
            return {"gen_ai.agent.name": event.agent, "reason": event.reason, "left_out": event.left_out}
        case ev.Filtered() | ev.FrameAbandoned() | ev.Steered():
            return {"gen_ai.agent.name": event.agent}
        case ev.StateChanged() if event.refused:
            return {"gen_ai.agent.name": event.agent, "saved": False}
        case ev.JobStarted() | ev.JobDelivered():
            return {"tasuki.job": event.job}
    return None


def _end(span: trace.Span, time: float, failure: str) -> None:
    if failure:
        span.set_attribute("error.type", failure)
        span.set_status(trace.StatusCode.ERROR)
    span.end(_nanoseconds(time))


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
