"""An agent used as a tool."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, TypedDict, Unpack

from tasuki._utils.names import tool_name
from tasuki._utils.schema import Json, SchemaValidationError
from tasuki.approvals import Answer, Approve, Deadline, Reject, check_deadline
from tasuki.completion import ToolSpec
from tasuki.context import Context
from tasuki.errors import TeamError
from tasuki.events import LiveEvent
from tasuki.filters import ContextRule, checked_context
from tasuki.nodes import Node
from tasuki.tools import Approval, Condition, check_condition, checked_name

Instructions = str | Callable[[Context], str | Awaitable[str]]

_TASK = {"type": "string", "description": "What to do, with every detail that it needs."}
_TASK_SCHEMA = {"type": "object", "properties": {"task": _TASK}, "required": ["task"]}


class DelegationOptions(TypedDict, total=False):
    """The options of `as_tool`.

    Attributes:
        instructions: Instructions to use in place of the agent's own.
        context: What the child sees of the parent's conversation, as on a `Handoff`; `"none"` by default.
        max_turns: The most model calls that the child may make, after which the call fails.
        on_event: Called with each event of the child and of its own children.
        final: Make the child's answer the parent's answer, word for word.
        remember: Let the child see its own earlier calls in this thread.
        approval: Whether a person must approve the call.
        deadline: How long that person has, and what is decided if they take longer.
        background: Tell the model at once that the child has started, and give it the answer when it comes.
        when: A predicate on `Context`. It is offered, and can be called, only while that is true.
        label: A caption for drawings of the team.
    """

    instructions: Instructions | None
    context: ContextRule
    max_turns: int | None
    on_event: Callable[[LiveEvent], Any] | None
    final: bool
    remember: bool
    approval: Approval
    deadline: Deadline | None
    background: bool
    when: Condition | None
    label: str


class AgentTool:
    """An agent as a tool, whose answer is the call's result. `as_tool` builds one.

    `agent` may be a name, so that agents can delegate to each other.
    """

    def __init__(
        self,
        agent: Node | str,
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[DelegationOptions],
    ) -> None:
        self.agent = agent
        self.target = agent if isinstance(agent, str) else agent.name
        if unknown := options.keys() - DelegationOptions.__annotations__.keys():
            raise TeamError(f"as_tool of {self.target!r} has no option {unknown.pop()!r}.")
        self._name = name
        self._description = description
        self._options = options
        self.name = checked_name(name) if name else tool_name(self.target)
        self.instructions = options.get("instructions")
        self.context = checked_context(options.get("context", "none"), f"The tool {self.name!r}")
        self.max_turns = options.get("max_turns")
        if self.max_turns is not None and not (isinstance(self.max_turns, int) and self.max_turns > 0):
            raise TeamError(
                f"The tool {self.name!r} has max_turns={self.max_turns!r}. Give a number from 1 up."
            )
        self.on_event = options.get("on_event")
        self.final = options.get("final", False)
        self.remember = options.get("remember", False)
        self.approval = options.get("approval", False)
        self.deadline = options.get("deadline")
        check_deadline(self.deadline, f"The tool {self.name!r}", Approve, Reject, Answer, waits=self.approval)
        self.background = options.get("background", False)
        if self.background and self.final:
            raise TeamError(
                f"The tool {self.name!r} cannot be final, since it runs in the background. Drop one."
            )
        self.when = options.get("when")
        check_condition(self.when)
        self.label = options.get("label", "")
        self._schema = None if isinstance(agent, str) else agent.input_schema

    def __repr__(self) -> str:
        return f"AgentTool({self.target!r})"

    @property
    def description(self) -> str:
        summary = "" if isinstance(self.agent, str) else self.agent.summary
        return self._description or summary or f"Run the {self.target} agent."

    @cached_property
    def spec(self) -> ToolSpec:
        """What a model is told of it."""
        return ToolSpec(
            self.name, self.description, self._schema.object_schema if self._schema else _TASK_SCHEMA
        )

    def task(self, arguments: dict[str, Any]) -> Json:
        """Return the child's input for a call's arguments, or raise `SchemaValidationError`."""
        if self._schema:
            return self._schema.from_arguments(arguments)
        task = arguments.get("task")
        if not isinstance(task, str) or not task.strip():
            raise SchemaValidationError("task: give the task as text")
        return task

    def bound(self, target: Node, default_name: str) -> AgentTool:
        """Return a copy that runs the team's own `target`."""
        return AgentTool(target, self._name or default_name, self._description, **self._options)
