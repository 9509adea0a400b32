import asyncio
import json
import subprocess
import sys
from collections import Counter

import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

from tasuki import (
    END,
    START,
    Agent,
    Approve,
    Context,
    Graph,
    Guardrail,
    ModelError,
    OpenTelemetry,
    Team,
    Usage,
    tool,
)
from tasuki.testing import Reply, ScriptedModel, StrictProvider, call, transfer


class Traces:
    def __init__(self, **options):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(**options)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.provider.get_tracer("app")

    def observers(self, **options):
        return [OpenTelemetry(tracer_provider=self.provider, **options)]

    def team(self, entry, script, store=None, **options):
        return Team(entry, model=ScriptedModel(script), store=store, observers=self.observers(**options))

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def tree(self, parent=None):
        below = [span for span in self.spans if (span.parent and span.parent.span_id) == parent]
        below.sort(key=lambda span: span.start_time)
        return [{s.name: sub} if (sub := self.tree(s.context.span_id)) else s.name for s in below]

    def errors(self):
        failed = [span for span in self.spans if span.status.status_code is trace.StatusCode.ERROR]
        return {span.name: span.attributes["error.type"] for span in failed}


@pytest.fixture
def traces(caplog):
    yield Traces()
    assert "callback raised" not in "".join(record.message for record in caplog.get_records("call"))


def lookup(order: str) -> str:
    """Find an order."""
    return "SECRET result"


@tool(approval=True)
def refund() -> str:
    """Refund it."""
    return "refunded"


async def test_a_run_is_one_tree_across_hops_and_delegates(traces):
    clerk = Agent("clerk", tools=[lookup])
    billing = Agent("billing", tools=[clerk.as_tool()])
    script = [transfer("billing"), call("clerk", task="go"), call("lookup", order="A"), "found", "done"]
    await traces.team(Agent("triage", handoffs=[billing]), script, name="support").run("hi")

    chat = "chat scripted"
    delegate = {"execute_tool clerk": [{"invoke_agent clerk": [chat, "execute_tool lookup", chat]}]}
    agents = [{"invoke_agent triage": [chat]}, {"invoke_agent billing": [chat, delegate, chat]}]
    assert traces.tree() == [{"invoke_workflow support": agents}]
    assert traces.named("invoke_agent billing")[0].attributes["tasuki.handoff.from"] == "triage"


async def test_branches_and_nested_teams_stay_in_the_tree(traces):
    inner = Team(Agent("inner"))
    graph = Graph()
    graph.add_node("left", Agent("left")).add_node("right", inner)
    for name in ("left", "right"):
        graph.add_edge(START, name).add_edge(name, END)
    await graph.compile(model=ScriptedModel(["a", "b"]), observers=traces.observers()).run("hi")

    (root,) = traces.tree()
    assert sorted(root["invoke_workflow"], key=str) == [
        {"invoke_agent left": ["chat scripted"]},
        {"invoke_agent right": [{"invoke_agent inner": ["chat scripted"]}]},
    ]


async def test_attributes_are_those_of_the_conventions(traces):
    usage = Usage(1, 30, 7, cached_tokens=20)
    script = [call("lookup", order="A"), Reply("ok", usage=usage, model="google:gemini-3-pro")]
    await traces.team(Agent("a", tools=[lookup]), script, name="n", content=True).run("hi", thread="t")

    known = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}
    used = {key for span in traces.spans for key in span.attributes if key.startswith("gen_ai.")}
    assert used <= known
    operations = gen_ai_attributes.GenAiOperationNameValues.__members__
    for span in traces.spans:
        assert span.attributes["gen_ai.operation.name"].upper() in operations
        assert span.attributes["gen_ai.conversation.id"] == "t"
    (chat,) = traces.named("generate_content gemini-3-pro")
    assert chat.kind is trace.SpanKind.CLIENT
    assert chat.attributes["gen_ai.provider.name"] == "gcp.gemini"
    assert chat.attributes["gen_ai.usage.input_tokens"] == 30
    assert chat.attributes["gen_ai.usage.cache_read.input_tokens"] == 20
    assert json.loads(chat.attributes["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "ok"}], "finish_reason": "stop"}
    ]


@pytest.mark.parametrize("content", [False, True])
async def test_content_is_recorded_only_if_asked(traces, content):
    script = [call("lookup", order="SECRET argument"), "SECRET answer", ModelError("SECRET error")]
    team = traces.team(Agent("a", "SECRET instructions", tools=[lookup]), script, content=content)
    await team.run("SECRET message")
    with pytest.raises(ModelError):
        await team.run("again")

    exported = "".join(span.to_json() for span in traces.spans)
    kinds = ("argument", "answer", "message", "result", "error", "instructions")
    assert [kind for kind in kinds if f"SECRET {kind}" in exported] == list(kinds[:4] if content else ())


async def test_it_nests_between_the_callers_span_and_the_tools_own(traces):
    def query(table: str) -> str:
        """Query."""
        with traces.tracer.start_as_current_span(f"select {table}"):
            return "rows"

    script = [[call("query", table="a"), call("query", table="b")], call("query", table="c"), "ok"]
    with traces.tracer.start_as_current_span("request") as request:
        await traces.team(Agent("a", tools=[query]), script).run("hi")
        assert trace.get_current_span() is request

    queries = [{"execute_tool query": [f"select {table}"]} for table in "abc"]
    steps = ["chat scripted", *queries[:2], "chat scripted", queries[2], "chat scripted"]
    assert traces.tree() == [{"request": [{"invoke_workflow": [{"invoke_agent a": steps}]}]}]


async def test_a_resume_joins_the_trace_and_repeats_nothing(traces, tmp_path):
    boss = Agent("boss", tools=[Agent("clerk", tools=[lookup, refund]).as_tool()])
    first = [call("clerk", task="go"), call("lookup", order="A"), call("refund")]
    with traces.tracer.start_as_current_span("first request") as request:
        paused = await traces.team(boss, first, tmp_path / "t.db").run("hi", thread="t")
    with traces.tracer.start_as_current_span("second request") as second:
        team = traces.team(boss, ["paid", "done"], tmp_path / "t.db")
        await team.resume("t", {paused.pending[0].id: Approve()})
        await team.resume("t")

    ours = [span for span in traces.spans if "request" not in span.name]
    assert {span.context.trace_id for span in ours} == {request.context.trace_id}
    assert Counter(span.name for span in ours if not span.attributes.get("tasuki.resumed")) == {
        "invoke_workflow": 1,
        "invoke_agent boss": 1,
        "invoke_agent clerk": 1,
        "execute_tool clerk": 1,
        "execute_tool lookup": 1,
        "execute_tool refund": 1,
        "chat scripted": 5,
    }
    began, resumed = traces.named("invoke_workflow")
    assert resumed.parent.span_id == began.context.span_id
    assert [link.context.span_id for link in resumed.links] == [second.context.span_id]
    assert [event.name for event in (*began.events, *resumed.events)] == ["tasuki.asked", "tasuki.decided"]
    assert not traces.errors()


CRASH = """
import os, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from tasuki import Agent, OpenTelemetry, Team
from tasuki.testing import ScriptedModel, call

def lookup(order: str) -> str:
    print(trace.get_current_span().get_span_context().trace_id, flush=True)
    return "found"

trace.set_tracer_provider(TracerProvider())
model = ScriptedModel([call("lookup", order="A"), lambda _: os._exit(1)])
team = Team(Agent("a", tools=[lookup]), model=model, store=sys.argv[1], observers=[OpenTelemetry()])
team.run_sync("hi", thread="t")
"""


def test_the_trace_outlives_a_crash(traces, tmp_path):
    crashed = subprocess.run([sys.executable, "-c", CRASH, tmp_path / "t.db"], capture_output=True)
    traces.team(Agent("a", tools=[lookup]), ["done"], tmp_path / "t.db").resume_sync("t")

    assert {span.context.trace_id for span in traces.spans} == {int(crashed.stdout)}
    assert [span.name for span in traces.spans] == ["chat scripted", "invoke_agent a", "invoke_workflow"]


async def test_a_run_that_was_not_sampled_stays_so(traces, tmp_path):
    agent, unsampled = Agent("a", tools=[refund]), Traces(sampler=ParentBased(ALWAYS_OFF))
    paused = await unsampled.team(agent, [call("refund")], tmp_path / "t.db").run("hi", thread="t")
    await traces.team(agent, ["done"], tmp_path / "t.db").resume("t", {paused.pending[0].id: Approve()})
    assert not traces.spans


async def test_errors_end_their_spans(traces):
    def broken() -> str:
        """Fail."""
        raise KeyError

    with pytest.raises(ModelError):
        await traces.team(Agent("a", tools=[broken]), [call("broken"), ModelError("down")]).run("hi")
    assert traces.errors() == {
        "execute_tool broken": "error",
        "chat scripted": "ModelError",
        "invoke_agent a": "ModelError",
        "invoke_workflow": "ModelError",
    }


async def test_a_cancel_ends_every_span_and_restores_the_callers(traces):
    async def stall() -> str:
        """Never return."""
        deadline.reschedule(0)
        await asyncio.Event().wait()

    with traces.tracer.start_as_current_span("request") as request:
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as deadline:
                await traces.team(Agent("a", tools=[stall]), [call("stall")]).run("hi")
        assert trace.get_current_span() is request
    assert traces.errors() == dict.fromkeys(
        ["execute_tool stall", "invoke_agent a", "invoke_workflow"], "cancelled"
    )


async def test_without_an_sdk_it_leaves_no_mark():
    observer = OpenTelemetry(tracer_provider=trace.NoOpTracerProvider())
    team = Team(Agent("a"), model=ScriptedModel(["ok"]), observers=[observer])
    result = await team.run("hi", thread="t")
    assert result.output == "ok"
    assert "trace" not in await team.threads.export("t")


def histograms(reader):
    [resource] = reader.get_metrics_data().resource_metrics
    return {metric.name: metric for scope in resource.scope_metrics for metric in scope.metrics}


class ConventionalMeter:
    """Gives back what the conventions' own package says of an instrument."""

    def create_histogram(self, name, unit, description):
        return name, unit


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "name", ["openai:gpt-5.5", "openai-chat:gpt-5.5", "anthropic:claude-sonnet-5-5", "google:gemini-3-pro"]
)
async def test_response_attributes_and_metrics_on_each_api(traces, name, stream):
    reader = InMemoryMetricReader()
    observers = traces.observers(meter_provider=MeterProvider([reader]))
    with StrictProvider(["Hello."]) as provider:
        model = provider.model(name, max_tokens=99)
        async with Team(Agent("a"), model=model, observers=observers) as team:
            await team.run("Hi.", on_event=(lambda event: None) if stream else None)
    attributes = traces.spans[0].attributes
    known = {value for key, value in vars(gen_ai_attributes).items() if key.startswith("GEN_AI_")}
    assert set(attributes) - known == {"server.address", "server.port"}
    assert attributes["gen_ai.response.id"]
    assert attributes["gen_ai.response.model"].startswith(name.partition(":")[2])
    assert attributes["gen_ai.response.finish_reasons"] == ("stop",)
    assert attributes["gen_ai.request.max_tokens"] == 99
    assert attributes["server.address"] == "127.0.0.1"

    found = histograms(reader)
    duration = found["gen_ai.client.operation.duration"].data.data_points[0]
    made = [
        gen_ai_metrics.create_gen_ai_client_operation_duration,
        gen_ai_metrics.create_gen_ai_client_token_usage,
    ]
    if stream or "gen_ai.request.stream" in attributes:
        made.append(gen_ai_metrics.create_gen_ai_client_operation_time_to_first_chunk)
        assert 0 <= attributes["gen_ai.response.time_to_first_chunk"] <= duration.sum
    assert {(m.name, m.unit) for m in found.values()} == {make(ConventionalMeter()) for make in made}
    points = found["gen_ai.client.token.usage"].data.data_points
    assert {point.attributes["gen_ai.token.type"]: point.sum for point in points} == {
        kind: attributes[f"gen_ai.usage.{kind}_tokens"] for kind in ("input", "output")
    }
    assert (points[0].explicit_bounds[-1], duration.explicit_bounds[-1]) == (67108864, 81.92)
    assert "gen_ai.response.id" not in duration.attributes
    assert duration.attributes["gen_ai.request.model"] == name.partition(":")[2]


async def test_a_failed_call_is_timed_with_its_error_even_in_an_unsampled_run():
    reader = InMemoryMetricReader()
    traces = Traces(sampler=ALWAYS_OFF)
    with pytest.raises(ModelError):
        await traces.team(Agent("a"), [ModelError("down")], meter_provider=MeterProvider([reader])).run("hi")
    [metric] = histograms(reader).values()
    assert metric.data.data_points[0].attributes["error.type"] == "ModelError"


@pytest.mark.parametrize("guarded", [False, True])
async def test_a_model_span_has_its_input_unless_a_guardrail_holds_text(traces, guarded):
    guardrails = [Guardrail(lambda text: None, on="output")] if guarded else []
    model = ScriptedModel([call("lookup", order="A"), "ok"])
    agent = Agent("a", tools=[lookup])
    await Team(agent, model=model, guardrails=guardrails, observers=traces.observers(content=True)).run("hi")
    sent = json.loads(traces.named("chat scripted")[1].attributes.get("gen_ai.input.messages", "[]"))
    assert [message["role"] for message in sent] == ([] if guarded else ["user", "assistant", "tool"])


@pytest.mark.parametrize("content", [False, True])
async def test_what_a_tool_emits_is_an_event_on_its_span(traces, content):
    def work(ctx: Context) -> None:
        """Work."""
        ctx.emit({"done": 1})

    await traces.team(Agent("a", tools=[work]), [call("work"), "ok"], content=content).run("hi")
    [event] = traces.named("execute_tool work")[0].events
    assert (event.name, dict(event.attributes)) == (
        "tasuki.custom",
        {"data": '{"done":1}'} if content else {},
    )
