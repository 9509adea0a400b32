"""Agents, people and nodes."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from tasuki.teamfile.fields import (
    Code,
    Count,
    Duration,
    Headers,
    Instructions,
    Many,
    Member,
    ModelChoice,
    ModelReference,
    Schema,
    Seconds,
    Section,
    Setting,
    Truth,
)
from tasuki.teamfile.problems import Fault
from tasuki.teamfile.spec.calls import DeadlineSpec, Hook, HostedToolSpec, MiddlewareSpec, ToolSpec
from tasuki.teamfile.spec.edges import DelegateSpec, HandoffSpec


def _router(value: Any) -> Any:
    return {} if value is True else None if value is False else value


class HoldDeadlineSpec(Section):
    """How long a person may leave a thread unanswered."""

    short = "after"

    after: Duration
    """Seconds, or a time such as `90s`, `15m`, `4h` or `2d`."""
    then: Member | None = None
    """The agent that gets the thread back. Defaults to the entry."""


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
    summary_model: ModelReference | None = None
    """The model that writes summaries, in place of the agent's."""
    summary_prompt: str | None = None


class PersonSpec(Section):
    """A person as the target of a handoff."""

    description: str | None = None
    input: Schema = None
    deadline: HoldDeadlineSpec | None = None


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
    parallel_calls: bool = True
    """Whether the calls of one reply run at once."""
    router: RouterChoice = None
    tool_search: bool = False
    """Offer its model only the tools that fit the message, and a tool to search the rest."""
    window: WindowSpec | None = None
    after_tool: Hook | None = None
    middleware: Many[MiddlewareSpec] = []
    tool_node: Member | None = None


class NodeSpec(Section):
    """A step that is not an agent: a `function`, another `team` file, or the `tools` of a tool node."""

    short = "function"

    function: Code | None = None
    input: Schema = None
    approval: bool = False
    deadline: DeadlineSpec | None = None
    idempotent: bool = False
    team: str | None = None
    tools: Many[ToolSpec] = []
    handoffs: Many[HandoffSpec] = []

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.function, self.team, self.tools or self.handoffs))) != 1:
            raise Fault("A node has exactly one of 'function', 'team' and 'tools'.")
        return self
