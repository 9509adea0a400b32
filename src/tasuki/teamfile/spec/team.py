"""The file's top level, and the options of the whole team."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from tasuki.guardrails import Stage
from tasuki.options import WhenBusy
from tasuki.teamfile.fields import (
    Code,
    Many,
    Member,
    ModelChoice,
    Name,
    Schema,
    Section,
    Setting,
    Which,
)
from tasuki.teamfile.reading import is_nothing
from tasuki.teamfile.spec.calls import MiddlewareSpec
from tasuki.teamfile.spec.edges import EdgeSpec
from tasuki.teamfile.spec.members import (
    AgentSpec,
    NodeSpec,
    PersonSpec,
    RemoteAgentSpec,
    RouterChoice,
)
from tasuki.teamfile.spec.models import ModelSpec
from tasuki.teamfile.spec.servers import ServerSpec

VERSION = 1


def _lifted(value: Any) -> Any:
    return None if is_nothing(value) or value in ("none", "None") else value


_LIFTABLE = BeforeValidator(_lifted, json_schema_input_type=float | Literal["none"] | None)
Bound = Annotated[Annotated[int, Field(ge=0)] | None, _LIFTABLE]
Amount = Annotated[Annotated[float, Field(ge=0)] | None, _LIFTABLE]


class ExposeSpec(Section):
    """What a server's clients get beyond the text and the names of agents and tools."""

    arguments: Which = False
    """The tools whose arguments they see."""
    results: Which = False
    """The tools whose results they see."""
    emitted: Which = False
    """The tools and nodes whose `ctx.emit` data they get."""
    state: Which = False
    """The fields of the state that they see."""
    writable: Many[Name] = []
    """The fields of the state that they may also set."""
    page_context: bool = False
    usage: bool | None = None
    reasoning: bool = False


class LimitsSpec(Section):
    """Bounds on each run. `none` lifts one."""

    hops: Bound = None
    visits: Bound = None
    model_calls: Bound = None
    depth: Bound = None
    repairs: Bound = None
    jobs: Bound = None
    steps: Bound = None
    tokens: Bound = None
    cost: Amount = None
    seconds: Amount = None
    concurrency: Bound = None

    @staticmethod
    def _is_absent(value: Any) -> bool:
        return bool(value == "")


class GuardrailSpec(Section):
    """A check that no handoff can skip."""

    check: Code
    on: Stage
    name: str | None = None
    message: str = ""
    """What a client may be shown when it blocks."""
    parallel: bool = False
    rewrites: bool | None = None


class TeamSpec(Section):
    """A Tasuki team."""

    habits = {
        **dict.fromkeys(("mcpServers", "mcp_servers"), "Write 'mcp'."),
        "tools": "List modules under 'modules', and their functions under an agent's 'tools'.",
    }

    version: Annotated[int, WithJsonSchema({"const": VERSION})]
    description: str | None = None
    entry: Member | None = None
    """Who takes the first message."""
    model: ModelChoice | None = None
    """The model of every agent that names none: `provider:name`, or a name from `models`."""
    models: dict[Name, ModelSpec] = {}
    modules: Many[Name] = []
    """Python modules whose public functions may be used by name. Those beside this file come first."""
    mcp: dict[Name, ServerSpec] = {}
    schemas: dict[Name, Schema] = {}
    agents: dict[Name, AgentSpec] = {}
    remote_agents: dict[Name, RemoteAgentSpec] = {}
    people: dict[Name, PersonSpec] = {}
    nodes: dict[Name, NodeSpec] = {}
    edges: Many[EdgeSpec] = []
    state: Schema = None
    reducers: dict[str, Code] = {}
    """How parallel writes to a field of the state combine: `add`, or a function."""
    output: Schema = None
    deps: Code | None = None
    limits: LimitsSpec | None = None
    expose: ExposeSpec | None = None
    guardrails: Many[GuardrailSpec] = []
    middleware: Many[MiddlewareSpec] = []
    store: Setting | None = None
    """A SQLite file, relative to this one, or a `postgresql://` URL."""
    router: RouterChoice = None
    """A router for every agent that has none of its own."""
    sticky: bool = True
    on_busy: WhenBusy = "queue"
    """What a message does while its thread is running."""
    notify: Code | None = None
    """A function of a `Notice`, called when a thread needs a person or has an answer nobody waits for."""
