"""Runs as OpenTelemetry spans, by the GenAI semantic conventions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.errors import MissingExtra
from tasuki.messages import Message

try:
    from opentelemetry import context, trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise MissingExtra("OpenTelemetry", "otel") from error

_W3C = TraceContextTextMapPropagator()
_PROVIDERS = {
    "openai-chat": "openai",
    "azure": "azure.ai.openai",
    "azure-chat": "azure.ai.openai",
    "google": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
}


class OpenTelemetry:
    """Traces every run: `Team(agent, observers=[OpenTelemetry()])`. It sends nothing by itself.

    Args:
        name: What to call the team, as `gen_ai.workflow.name`.
        content: Also record messages, answers, and tools' arguments and results.
        tracer_provider: In place of the global one.
    """

    def __init__(
        self, name: str = "", *, content: bool = False, tracer_provider: trace.TracerProvider | None = None
    ) -> None:
        self.name, self.content = name, content
        self.tracer = trace.get_tracer("tasuki", tracer_provider=tracer_provider)

    def __call__(self, thread: str | None, so_far: Sequence[ev.StoredEvent]) -> Callable[[Any], Any]:
        return _Stretch(self, thread, so_far).hear


def current_trace() -> str:
    """The current span as a W3C `traceparent`, or nothing."""
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    return carrier.get("traceparent", "")


def continue_trace(traceparent: str) -> None:
    """Make a span of another process the current one, for the rest of this task."""
    context.attach(_W3C.extract({"traceparent": traceparent}, context.get_current()))


@dataclass(slots=True)
class _Frame:
    """`since` and `arrival` are kept for the agent's span, which opens only once it has done something."""

    opened: ev.FrameOpened | None = None
    since: float = 0.0
    arrival: ev.HandedOff | None = None
    visit: trace.Span | None = None


class _Stretch:
    """The spans from one start or resume to the next stop. Earlier events give it context, never spans.

    The engine calls it in the task that does the work, so it can make a tool's span the current one.
    """

    def __init__(self, options: OpenTelemetry, thread: str | None, so_far: Sequence[ev.StoredEvent]) -> None:
        self.options, self.thread = options, thread
        self.started = so_far[0] if so_far else None
        self.frames = {0: _Frame()} | {e.frame: _Frame(e) for e in so_far if type(e) is ev.FrameOpened}
        self.begun_calls = {event.call_id for event in so_far if type(event) is ev.ToolStarted}
        self.calls: dict[str, tuple[trace.Span, context.Context]] = {}  # each with the context before it
        self.outside = context.get_current()
        self.run: trace.Span = trace.INVALID_SPAN
        self.resumed_at = 0.0

    def hear(self, event: ev.LiveEvent) -> ev.TraceParent | None:
        match event:
            case ev.RunStarted() | ev.RunResumed():
                self._start_run(event)
                return ev.TraceParent(current_trace())  # whoever resumes the run finds this
            case ev.RunEnded():
                self._end_run(event)
            case ev.ModelReplied() | ev.ModelSpent():
                self._model_call(event)
            case ev.ToolStarted():
                self._start_call(event)
            case ev.ToolFinished() | ev.ToolSuspended() if event.call_id in self.calls:
                self._end_call(event)
            case ev.HandedOff() | ev.FrameOpened() | ev.FrameClosed() | ev.FannedOut():
                self._move(event)
            case ev.Routed():
                self._visit(event.frame, event.agent)
            case _ if remark := _remark(event):
                self.run.add_event(f"tasuki.{event.type}", remark, _nanoseconds(event.time))
        return None

    def _start_run(self, event: ev.RunStarted | ev.RunResumed) -> None:
        name, caller = self.options.name, trace.get_current_span().get_span_context()
        attributes: dict[str, Any] = {"gen_ai.workflow.name": name} if name else {}
        links = []
        if isinstance(event, ev.RunResumed):
            attributes["tasuki.resumed"], self.resumed_at = True, event.time
            if first := getattr(self.started, "trace", ""):
                continue_trace(first)
                links = [trace.Link(caller)] if caller.is_valid else []
        elif self.options.content:
            attributes["gen_ai.input.messages"] = to_text([_message(m) for m in event.messages])
        self.run = self._span("invoke_workflow", name, None, event.time, attributes, links=links)
        context.attach(trace.set_span_in_context(self.run))
        if isinstance(event, ev.RunStarted):
            self.frames[0].since = event.time

    def _end_run(self, event: ev.RunEnded) -> None:
        # The recorded error may quote a provider or a guardrail, so only its type is used.
        failure = "cancelled" if event.status == "cancelled" else event.error.partition(":")[0]
        for span, _ in self.calls.values():
            _end(span, event.time, failure)
        for frame in self.frames.values():
            _leave(frame, event.time, failure)
        self.run.set_attribute("tasuki.status", event.status)
        if self.options.content and event.output is not None:
            self.run.set_attribute(
                "gen_ai.output.messages", _output(Message("assistant", to_text(event.output)))
            )
        _end(self.run, event.time, failure)
        context.attach(self.outside)

    def _move(self, event: ev.HandedOff | ev.FrameOpened | ev.FrameClosed | ev.FannedOut) -> None:
        if isinstance(event, ev.FrameOpened):
            self.frames[event.frame] = _Frame(event, event.time)
            return
        frame = self.frames[event.frame]
        _leave(frame, event.time, "error" if isinstance(event, ev.FrameClosed) and event.error else "")
        frame.since, frame.arrival = event.time, event if isinstance(event, ev.HandedOff) else None

    def _visit(self, frame_id: int, agent: str) -> trace.Span:
        frame = self.frames[frame_id]
        if frame.visit is None:
            attributes: dict[str, Any] = {"gen_ai.agent.name": agent}
            if arrival := frame.arrival:
                attributes |= {
                    "tasuki.handoff.from": arrival.agent,
                    "tasuki.handoff.trigger": arrival.trigger,
                }
            elif not frame.since:
                attributes["tasuki.resumed"] = True
            home, since = self._home(frame), frame.since or self.resumed_at
            frame.visit = self._span("invoke_agent", agent, home, since, attributes)
        return frame.visit

    def _home(self, frame: _Frame) -> trace.Span:
        """The span that a frame's agents go under."""
        if (opened := frame.opened) is None:
            return self.run
        if opened.call_id in self.calls:
            return self.calls[opened.call_id][0]
        if opened.kind == "team":
            return self._visit(opened.parent, opened.path[-1])
        return self._home(self.frames[opened.parent])

    def _model_call(self, event: ev.ModelReplied | ev.ModelSpent) -> None:
        prefix, _, model = event.model.partition(":")
        provider, model, usage = _PROVIDERS.get(prefix, prefix), model or prefix, event.usage
        visit = self._visit(event.frame, event.agent)
        visit.set_attribute("gen_ai.provider.name", provider)
        attributes = {
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        }
        failure = ""
        if isinstance(event, ev.ModelSpent):
            failure = "cancelled" if event.reason == "cancelled" else event.error
        elif self.options.content:
            attributes["gen_ai.output.messages"] = _output(event.message)
        operation = "generate_content" if provider.startswith("gcp.") else "chat"
        kind = trace.SpanKind.INTERNAL if provider == "local" else trace.SpanKind.CLIENT
        span = self._span(operation, model, visit, event.time - event.seconds, attributes, kind=kind)
        _end(span, event.time, failure)

    def _start_call(self, event: ev.ToolStarted) -> None:
        attributes: dict[str, Any] = {
            "gen_ai.tool.name": event.tool,
            "gen_ai.tool.call.id": event.call_id,
            "gen_ai.tool.type": "function",
        }
        if event.call_id in self.begun_calls:
            attributes["tasuki.resumed"] = True
        if self.options.content:
            attributes["gen_ai.tool.call.arguments"] = to_text(event.arguments)
        span = self._span(
            "execute_tool", event.tool, self._visit(event.frame, event.agent), event.time, attributes
        )
        self.calls[event.call_id] = span, context.get_current()
        context.attach(trace.set_span_in_context(span))

    def _end_call(self, event: ev.ToolFinished | ev.ToolSuspended) -> None:
        span, before = self.calls[event.call_id]
        if trace.get_current_span() is span:
            context.attach(before)
        if isinstance(event, ev.ToolSuspended):
            return  # how the run ends will tell whether it failed or only waits
        del self.calls[event.call_id]
        if self.options.content:
            span.set_attribute("gen_ai.tool.call.result", event.content)
        _end(span, event.time, "" if event.outcome == "ok" else event.outcome)

    def _span(
        self,
        operation: str,
        subject: str,
        parent: trace.Span | None,
        start: float,
        attributes: dict[str, Any],
        **options: Any,
    ) -> trace.Span:
        attributes["gen_ai.operation.name"] = operation
        if self.thread:
            attributes["gen_ai.conversation.id"] = self.thread
        return self.options.tracer.start_span(
            f"{operation} {subject}".strip(),
            trace.set_span_in_context(parent) if parent else None,
            attributes=attributes,
            start_time=_nanoseconds(start),
            **options,
        )


def _leave(frame: _Frame, time: float, failure: str) -> None:
    if frame.visit is not None:
        _end(frame.visit, time, failure)
        frame.visit = None


def _end(span: trace.Span, time: float, failure: str) -> None:
    if failure:
        span.set_attribute("error.type", failure)
        span.set_status(trace.StatusCode.ERROR)
    span.end(_nanoseconds(time))


def _remark(event: ev.LiveEvent) -> dict[str, str] | None:
    """What to note on the run's span about an event that takes no time."""
    match event:
        case ev.Asked():
            return {"kind": event.kind, "gen_ai.tool.name": event.tool, "gen_ai.tool.call.id": event.call_id}
        case ev.Decided():
            return {"decision": event.decision, "gen_ai.tool.call.id": event.call_id}
        case ev.Checked() if event.guardrail:
            return {"stage": event.stage, "guardrail": event.guardrail}
        case ev.ModelRetried():
            return {"model": event.model}
    return None


def _message(message: Message) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    if message.role == "tool":
        parts.append({"type": "tool_call_response", "id": message.call_id, "response": message.content})
    elif message.content:
        parts.append({"type": "text", "content": message.content})
    parts += [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.tool_calls
    ]
    return {"role": message.role, "parts": parts}


def _output(message: Message) -> str:
    return to_text([_message(message) | {"finish_reason": "tool_call" if message.tool_calls else "stop"}])


def _nanoseconds(seconds: float) -> int:
    return int(seconds * 1e9)
