"""An edge between agents."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any

from tasuki._utils.names import TRANSFER_PREFIX, tool_name
from tasuki._utils.schema import TypeSchema, schema_of
from tasuki.approvals import Approve, Deadline, Reject, check_deadline
from tasuki.completion import ToolSpec
from tasuki.context import Context
from tasuki.errors import TeamError
from tasuki.filters import ContextRule, checked_context
from tasuki.nodes import Node
from tasuki.tools import Approval, check_condition, checked_name


class Handoff:
    """An edge: its target, its payload, what the target may see, and what the target is told.

    Args:
        to: An agent, a `Human`, or the name of a member of the team.
        description: When to take the edge. Defaults to the target's description, else its instructions.
        name: The tool's name; `transfer_to_<agent>` by default.
        input: The payload's type, whose fields are the transfer's arguments. Defaults to the target's.
        context: What the target sees of the conversation: `"full"`, `"summary"` (the last six text
            messages), `"none"` (the task alone), or a filter such as `redact(...)`: a function from messages
            to messages. A filter goes on to apply to all that the target is later told. The default is
            `"full"`, or `"none"` for a `RemoteAgent`.
        note: `True` tells the target who it is taking over from. Or give your own text, or `False`.
        when: A predicate on `Context`. While it is false, the edge is not offered.
        on_handoff: Called with `(ctx, payload)` before control moves, and recorded like a tool.
        examples: Messages that belong on this edge, for the router to learn from.
        approval: Whether a person must approve the handoff: `True`, or a predicate on its arguments.
        deadline: How long that person has, and what is decided if they take longer.
        label: A caption for drawings of the team. No model sees it.
    """

    def __init__(
        self,
        to: Node | str,
        description: str | None = None,
        *,
        name: str | None = None,
        input: Any = None,
        context: ContextRule | None = None,
        note: bool | str = True,
        when: Callable[[Context], bool | Awaitable[bool]] | None = None,
        on_handoff: Callable[[Context, Any], Any] | None = None,
        examples: Sequence[str] = (),
        approval: Approval = False,
        deadline: Deadline | None = None,
        label: str = "",
    ) -> None:
        if not isinstance(to, Node | str):
            raise TeamError(f"A handoff leads to an agent or its name, not to {to!r}.")
        self.to = to
        self._context = (
            None if context is None else checked_context(context, f"The handoff to {self.target!r}")
        )
        self.note = True if note is None else note
        self.when = when
        check_condition(when)
        self.on_handoff = on_handoff
        self.examples = (examples,) if isinstance(examples, str) else tuple(examples)
        self.approval = approval
        self.deadline = deadline
        check_deadline(deadline, f"The handoff to {self.target!r}", Approve, Reject, waits=approval)
        self.label = label
        self._name = checked_name(name) if name else None
        self._description = description
        self._input = input

    def __repr__(self) -> str:
        return f"Handoff({self.target!r})"

    @cached_property
    def target(self) -> str:
        """The target's name."""
        return self.to if isinstance(self.to, str) else self.to.name

    @cached_property
    def name(self) -> str:
        return self._name or tool_name(self.target, TRANSFER_PREFIX)

    @property
    def description(self) -> str:
        summary = "" if isinstance(self.to, str) else self.to.summary
        return self._description or summary or f"Hand the conversation to {self.target}."

    @property
    def context(self) -> ContextRule:
        return self._context or ("full" if isinstance(self.to, str) else self.to.default_context)

    @context.setter
    def context(self, rule: ContextRule) -> None:
        self._context = rule

    @property
    def input(self) -> Any:
        return self.to.input if self._input is None and isinstance(self.to, Node) else self._input

    @property
    def is_plain(self) -> bool:
        """Whether taking it does nothing but move control."""
        return (
            self.context == "full"
            and self.note is True
            and not (self.approval or self.on_handoff or self._input)
        )

    @cached_property
    def input_schema(self) -> TypeSchema | None:
        return schema_of(self.input)

    @cached_property
    def tool(self) -> ToolSpec:
        """The transfer as a model is told of it."""
        schema = (
            self.input_schema.object_schema if self.input_schema else {"type": "object", "properties": {}}
        )
        return ToolSpec(self.name, self.description, schema)

    def note_from(self, source: str, *, forced: bool = False) -> str | None:
        """Return what the target is told when `source` hands over, or `None` if the note is off."""
        if self.note is not True:
            return self.note or None
        # Each further sentence that was tried cost turns: see docs/live-benchmark.md.
        ending = ", who has finished" if forced else ""
        return f"You are {self.target}, taking over from {source}{ending}."

    def bound(self, target: Node, default_name: str) -> Handoff:
        """Return a copy that leads to the team's own `target`."""
        edge = copy.copy(self)
        edge.to = target
        edge._name = self._name or default_name
        for derived in ("target", "name", "input_schema", "tool"):
            vars(edge).pop(derived, None)
        return edge

    def described_further(self, more: str) -> Handoff:
        """Return a copy whose default description goes on with `more`. One that was given stays as it is."""
        if self._description or isinstance(self.to, str):
            return self
        edge = self.bound(self.to, self.name)
        edge._description = f"{self.description} {more}"
        return edge
