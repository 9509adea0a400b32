"""Handoffs, delegates and a graph's edges."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from __future__ import annotations

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from tasuki.teamfile.fields import (
    Approval,
    Code,
    ContextRule,
    Count,
    Instructions,
    Many,
    Member,
    MemberName,
    Note,
    Schema,
    Section,
)
from tasuki.teamfile.problems import Fault
from tasuki.teamfile.reading import as_json
from tasuki.teamfile.spec.calls import DeadlineSpec, Hook


def _routes(value: Any) -> Any:
    """A router may return a number or a truth value, so those keys keep their types."""
    targets = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    if not all(isinstance(target, str) for target in targets):
        raise Fault("This must be a name, a list of names, or a mapping from a router's answers to names.")
    names = [MemberName(target) for target in targets]
    return dict(zip(map(as_json, value), names, strict=True)) if isinstance(value, dict) else names


_NAME = {"type": "string"}
_NAMES = {"type": ["string", "array", "object"], "items": _NAME, "additionalProperties": _NAME}


class _EdgeOptions(Section):
    label: str = ""
    """A caption for drawings. No model sees it."""
    context: ContextRule | None = None
    """What the target sees: `full`, `summary`, `none`, `{redact: PATTERNS}`, or a filter function."""
    approval: Approval = False
    deadline: DeadlineSpec | None = None


class _TransferOptions(_EdgeOptions):
    note: Note = True
    """What the target is told: true for the usual note, false for none, or your own text."""
    input: Schema = None
    on_handoff: Hook | None = None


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
    background: bool = False
    """Let the conversation go on while it works."""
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
