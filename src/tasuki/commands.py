"""What your code returns to steer a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tasuki._utils.schema import SchemaValidationError, schema_of
from tasuki.approvals import Answer, Deadline, Reject, check_deadline
from tasuki.errors import TeamError
from tasuki.handoff import Handoff
from tasuki.nodes import Node


@dataclass(frozen=True, slots=True)
class Command:
    """Returned by a tool, an `after_tool` hook or a graph node, to move control or write state.

    Attributes:
        goto: A member of the team, its name, a `Handoff`, or `END`. It outranks the model's own transfer.
        update: New values for fields of the state. A field with a reducer is combined, not replaced.
        result: The call's result. With `END`, it is also the output of the run, delegate or branch.
    """

    goto: Node | Handoff | str | None = None
    update: Mapping[str, Any] | None = None
    result: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.goto, Node | Handoff | str | None):
            raise TeamError(
                f"Command(goto=...) takes one agent, name or Handoff, not a {type(self.goto).__name__}. "
                "To fan out, return the list from a router: graph.add_conditional_edges(source, router)."
            )


def as_command(value: Any) -> Any:
    """Returning an agent or a `Handoff` is short for a `Command` that goes there."""
    return Command(value) if isinstance(value, Node | Handoff) else value


@dataclass(frozen=True, slots=True)
class Question:
    """Returned by a tool or a graph node to pause for a person, whose `Answer` becomes its result.

    The function has finished by then and never runs again. `answer` is the type that the answer must have.
    A `deadline` says how long the person has, and what is answered if they take longer.
    """

    text: str
    answer: Any = None
    deadline: Deadline | None = None

    def __post_init__(self) -> None:
        check_deadline(self.deadline, "A Question", Answer, Reject)
        schema = schema_of(self.answer) if self.deadline and isinstance(self.deadline.then, Answer) else None
        try:
            if schema and self.deadline:
                schema.load(self.deadline.expiry().value)
        except SchemaValidationError as error:
            raise TeamError(f"The Answer in a Question's deadline must be {schema}: {error}") from None


@dataclass(frozen=True, slots=True, kw_only=True)
class Suspend(Question):
    """A `Question` from a tool that has more to do, such as a call to a server that asks for input.

    Once it is decided, the tool is called again, and finds its `checkpoint` and the decision in
    `ctx.resumed`. The checkpoint must be plain JSON other than null. With `is_restart`, the person is asked
    whether the call may start again, as after a crash, and the tool is called only if they approve.
    """

    checkpoint: Any
    is_restart: bool = False


@dataclass(frozen=True, slots=True)
class Send:
    """Returned in a list by a graph's router, to run `node` once for each input, all at once."""

    node: str
    input: Any


@dataclass(frozen=True, slots=True)
class ToolOutput:
    """What an `after_tool` hook is told: the tool's name, its arguments, and what it returned."""

    tool: str
    arguments: dict[str, Any]
    output: Any
