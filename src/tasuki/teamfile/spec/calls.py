"""Tools and hooks, with what wraps them and how long their approvals wait."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from tasuki.teamfile import secrets
from tasuki.teamfile.fields import (
    Approval,
    Code,
    Count,
    Duration,
    Json,
    Many,
    Name,
    Seconds,
    Section,
    name_or_section,
)
from tasuki.teamfile.problems import Fault
from tasuki.teamfile.reading import as_json


class DeadlineSpec(Section):
    """How long a person has to decide, and what is decided if they take longer."""

    short = "after"

    after: Duration
    """Seconds, or a time such as `90s`, `15m`, `4h` or `2d`."""
    then: Literal["approve", "reject", "answer"] = "reject"
    reason: str = ""
    """For `reject`: what the model is told."""
    value: Annotated[Any, BeforeValidator(as_json)] = None
    """For `answer`: the call's result."""

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        for key, outcome in (("reason", "reject"), ("value", "answer")):
            if key in self.model_fields_set and self.then != outcome:
                raise Fault(f"{key!r} goes with 'then: {outcome}'.", key)
        if self.then == "answer" and "value" not in self.model_fields_set:
            raise Fault("'then: answer' needs the call's result as 'value'.", "then")
        return self


class ToolSpec(Section):
    """A Python tool, or an MCP server."""

    short = "use"

    use: Code
    """A name that `modules` offer, an import path such as `shop:refund`, or a name from `mcp`."""
    name: str | None = None
    description: str | None = None
    approval: Approval = False
    deadline: DeadlineSpec | None = None
    background: bool = False
    """Let the conversation go on while it runs, or waits for approval."""
    idempotent: bool = False
    timeout: Seconds | None = None
    when: Code | None = None
    instructions: str = ""
    """Added to the agent's while the tool is offered."""


class HookSpec(Section):
    """A function that the team calls by itself."""

    use: Code
    idempotent: bool = False
    """Whether it is safe to run again after a crash."""


def _hook(value: Any) -> Any:
    return name_or_section(value, HookSpec, "a function's name, or {use: NAME, idempotent: true}")


Hook = Annotated[Code | HookSpec, BeforeValidator(_hook)]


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
