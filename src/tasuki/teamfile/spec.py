"""Version 1 of the team file. The published JSON Schema is made from these classes."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from tasuki.guardrails import Stage
from tasuki.models.settings import Effort
from tasuki.stores import OnBusy
from tasuki.teamfile import secrets
from tasuki.teamfile.fields import (
    Approval,
    Code,
    ContextRule,
    Count,
    Headers,
    Instructions,
    Json,
    Many,
    Member,
    MemberName,
    ModelChoice,
    ModelReference,
    Name,
    Note,
    Schema,
    Seconds,
    Section,
    ServerSetting,
    ServerSettings,
    Setting,
    Settings,
    Truth,
)
from tasuki.teamfile.problems import Fault
from tasuki.teamfile.reading import as_json, is_nothing

VERSION = 1
MODEL_ACCESS = ("base_url", "api_key", "headers", "project", "location")  # these may name variables


def _lifted(value: Any) -> Any:
    return None if is_nothing(value) or value in ("none", "None") else value


def _flag_or_names(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    if not isinstance(value, bool) and not (
        isinstance(names, list) and all(isinstance(n, str) for n in names)
    ):
        raise Fault("This must be true, false or a list of names.")
    return names


def _one_program(value: Any) -> Any:
    if isinstance(value, list):
        raise Fault("Give the program alone here, and list the rest under 'args'.")
    return value


def _oauth(value: Any) -> Any:
    if isinstance(value, str) and value.lower() != "oauth":
        raise Fault("This must be 'oauth', or its settings. A token goes under 'headers', as ${NAME}.")
    return {} if isinstance(value, str) else value


def _variable_or_function(value: Any) -> Any:
    return secrets.only_variable(value) if isinstance(value, str) else value


def _router(value: Any) -> Any:
    return {} if value is True else None if value is False else value


def _routes(value: Any) -> Any:
    """A router may return a number or a truth value, so those keys keep their types."""
    targets = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    if not all(isinstance(target, str) for target in targets):
        raise Fault("This must be a name, a list of names, or a mapping from a router's answers to names.")
    names = [MemberName(target) for target in targets]
    return dict(zip(map(as_json, value), names, strict=True)) if isinstance(value, dict) else names


_NAME = {"type": "string"}
_NAMES = {"type": ["string", "array", "object"], "items": _NAME, "additionalProperties": _NAME}
_LIFTABLE = BeforeValidator(_lifted, json_schema_input_type=float | Literal["none"] | None)
Bound = Annotated[Annotated[int, Field(ge=0)] | None, _LIFTABLE]
Amount = Annotated[Annotated[float, Field(ge=0)] | None, _LIFTABLE]
Which = Annotated[bool | list[str], BeforeValidator(_flag_or_names), Truth]


class PriceSpec(Section):
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None


class ModelSpec(Section):
    """A model and its settings."""

    short = "name"

    name: Name
    """`provider:name`, such as `openai:gpt-5.5`."""
    base_url: Setting | None = None
    api_key: Annotated[str, AfterValidator(secrets.only_variable)] | None = None
    """An environment variable, as `${NAME}`. Never the key itself."""
    headers: Settings = {}
    fallback: Many[ModelReference] = []
    temperature: float | None = None
    top_p: float | None = None
    max_tokens: Count | None = None
    stop: Many[str] = []
    reasoning: Effort | None = None
    reasoning_summary: bool = False
    citations: bool = False
    like: Name | None = None
    """The `provider:name` that this alias or deployment stands for."""
    profile: Json = {}
    """Corrections to what the model is known to take."""
    cache: Annotated[Literal[True, False, "1h"], Truth] = True
    extra_body: Annotated[Json, AfterValidator(secrets.without_key_field)] = {}
    timeout: Seconds | None = None
    retries: int | None = None
    max_concurrency: Count | None = None
    requests_per_minute: Annotated[float, Field(gt=0)] | None = None
    tokens_per_minute: Count | None = None
    price: PriceSpec | None = None
    project: str | None = None
    location: str | None = None
    context_window: Count | None = None
    threads: Count | None = None


class OAuthSpec(Section):
    """How to sign in to an MCP server. With nothing set, a person signs in once, in their browser."""

    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    issuer: ServerSetting | None = None
    client_id: ServerSetting | None = None
    client_secret: Annotated[ServerSetting, AfterValidator(_variable_or_function)] | None = None
    """An environment variable, as `${NAME}`, or a function. Never the secret itself."""
    scopes: Many[str] | None = None
    redirect_uri: str | None = None
    client_metadata_url: str | None = None
    directory: str | None = None
    """Where tokens from a browser are kept, relative to this file."""
    app: Code | None = None
    """The MCP SDK's `OAuthApp`, which holds the tokens of each `user`."""
    user: ServerSetting | None = None


_OAUTH = BeforeValidator(_oauth, json_schema_input_type=OAuthSpec | Literal["oauth"] | None)


class ServerSpec(Section):
    """An MCP server: a `command` to start, or a `url`. Agents list its name among their tools."""

    habits = {
        **dict.fromkeys(("type", "transport"), "Leave it out: 'command' or 'url' decides."),
        "oauth": "Write 'auth: oauth', or put its settings under 'auth'.",
    }

    command: Annotated[Name | None, BeforeValidator(_one_program)] = None
    args: Annotated[Many[Setting], AfterValidator(secrets.without_secret_flags)] = []
    env: ServerSettings = {}
    cwd: str | None = None
    url: ServerSetting | None = None
    headers: Headers = {}
    auth: Annotated[OAuthSpec | None, _OAUTH] = None
    """`oauth`, or its settings."""
    prefix: str | None = None
    allow: Many[str] | None = None
    """The only tools to offer, by the server's own names."""
    approval: Which = False
    idempotent: Which = False
    instructions: Annotated[bool, Truth] = True
    """Whether the server's own instructions are added to the agent's."""
    resources: Annotated[bool, Truth] = False
    """Whether the agent gets tools to list and read its resources."""
    elicitation: Annotated[bool, Truth] = True
    """Whether it may ask a person questions, which pause the run."""
    timeout: Seconds | None = None
    connect_timeout: Seconds | None = None


class ToolSpec(Section):
    """A Python tool, or an MCP server."""

    short = "use"

    use: Code
    """A name that `modules` offer, an import path such as `shop:refund`, or a name from `mcp`."""
    name: str | None = None
    description: str | None = None
    approval: Approval = False
    idempotent: bool = False
    timeout: Seconds | None = None
    when: Code | None = None


class MiddlewareSpec(Section):
    """Code that wraps each model call and tool call."""

    short = "use"

    use: Code
    """A `Middleware`, or a subclass that takes no arguments."""


class HostedToolSpec(Section):
    """A tool that the model's provider runs."""

    short = "use"

    use: Literal["web_search", "web_fetch", "code_execution", "provider_tool"]
    allowed_domains: Many[str] = []
    blocked_domains: Many[str] = []
    max_uses: Count | None = None
    location: dict[str, str] | None = None
    """Any of the user's `city`, `region`, `country` and `timezone`."""
    provider: Name | None = None
    spec: Annotated[Json, AfterValidator(secrets.without_key_field)] = {}
    """For `provider_tool`: its entry in the request's `tools`."""


class _EdgeOptions(Section):
    label: str = ""
    """A caption for drawings. No model sees it."""
    context: ContextRule | None = None
    """What the target sees: `full`, `summary`, `none`, or a function from messages to messages."""
    approval: Approval = False


class _TransferOptions(_EdgeOptions):
    note: Note = True
    """What the target is told: true for the usual note, false for none, or your own text."""
    input: Schema = None
    on_handoff: Code | None = None


class HandoffSpec(_TransferOptions):
    """An edge by which control moves for good."""

    short = "to"

    to: Member
    name: str | None = None
    description: str | None = None
    """When to take the edge. Defaults to the target's description."""
    when: Code | None = None
    examples: Many[str] = []
    """Messages that belong on this edge, for the router."""


class DelegateSpec(_EdgeOptions):
    """An agent as a tool: control comes back with its answer."""

    short = "to"

    to: Member
    name: str | None = None
    description: str | None = None
    instructions: Instructions | None = None
    max_turns: Count | None = None
    final: bool = False
    remember: bool = False
    on_event: Code | None = None
    when: Code | None = None


class EdgeSpec(_TransferOptions):
    """An edge of a graph. With a `router`, `to` lists or maps where it may lead."""

    habits = {"source": "Write 'from'.", "target": "Write 'to'."}

    source: Many[Member] = Field(alias="from")
    to: Annotated[Any, AfterValidator(_routes), WithJsonSchema(_NAMES)] = None
    router: Code | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.router and (options := self.given("source", "to", "router")):
            raise Fault("An edge with a router takes only 'from' and 'to'.", next(iter(options)))
        if not self.router and not (self.to and isinstance(self.to, list)):
            raise Fault("An edge needs 'to' with a name or a list of names, or else a 'router'.")
        return self


class RouterSpec(Section):
    """Hands off with no model call when the choice is clear."""

    model: str | None = None
    precision: float | None = None
    examples: str | None = None
    """A file of labelled messages."""
    threads: Setting | None = None
    trust_examples: bool = False
    """Decide from the first message, without evidence. For demos and tests."""


RouterChoice = Annotated[
    RouterSpec | None, BeforeValidator(_router, json_schema_input_type=RouterSpec | bool), Truth
]


class WindowSpec(Section):
    """Bounds on what one agent is shown."""

    messages: Count | None = None
    tokens: Count | None = None
    compact: bool = False
    tool_result: Count | None = None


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
    steps: Bound = None
    tokens: Bound = None
    cost: Amount = None
    seconds: Amount = None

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


class PersonSpec(Section):
    """A person as the target of a handoff."""

    description: str | None = None
    input: Schema = None


class RemoteAgentSpec(Section):
    """An agent in another service, reached over A2A."""

    short = "url"

    url: Setting
    description: str | None = None
    """What it is for, as other agents are told. Defaults to its card's."""
    headers: Headers = {}
    then: HandoffSpec | None = None
    """Who always runs after it."""
    input: Schema = None
    output: Schema = None
    sticky: bool | None = None
    """Whether it takes the user's next message. By default it does if it can hand back."""
    share_tool_calls: bool = False
    """Also send other agents' tool calls and results, as far as its edge allows."""
    timeout: Seconds | None = None
    retries: int | None = None


class AgentSpec(Section):
    """An agent."""

    habits = {
        **dict.fromkeys(("prompt", "system", "system_prompt", "role"), "Write 'instructions'."),
        **dict.fromkeys(("temperature", "max_tokens"), "Set it on a model under 'models', and name that."),
        "approval": "Put it on a tool, as in {use: refund, approval: true}.",
    }

    description: str | None = None
    """What it is for, as other agents are told."""
    instructions: Instructions = ""
    model: ModelChoice | None = None
    tools: Many[ToolSpec] = []
    hosted_tools: Many[HostedToolSpec] = []
    """Tools that its model's provider runs."""
    handoffs: Many[HandoffSpec] = []
    """Where its model may send the conversation."""
    delegates: Many[DelegateSpec] = []
    """Agents that it may call as tools."""
    then: HandoffSpec | None = None
    """Who always runs after it."""
    input: Schema = None
    output: Schema = None
    must_route: bool = False
    must_call: Many[str] = []
    router: RouterChoice = None
    tool_search: bool = False
    """Offer its model only the tools that fit the message, and a tool to search the rest."""
    window: WindowSpec | None = None
    after_tool: Code | None = None
    middleware: Many[MiddlewareSpec] = []
    tool_node: Member | None = None


class NodeSpec(Section):
    """A step that is not an agent: a `function`, another `team` file, or the `tools` of a tool node."""

    short = "function"

    function: Code | None = None
    input: Schema = None
    approval: bool = False
    idempotent: bool = False
    team: str | None = None
    tools: Many[ToolSpec] = []
    handoffs: Many[HandoffSpec] = []

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.function, self.team, self.tools or self.handoffs))) != 1:
            raise Fault("A node has exactly one of 'function', 'team' and 'tools'.")
        return self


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
    on_busy: OnBusy = "queue"
