"""The members of a team that are not agents, and what all members share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal

from typing_extensions import TypeVar

from tasuki._utils.schema import TypeSchema, schema_of
from tasuki.approvals import Answer, Approve, Deadline, Reject, check_deadline
from tasuki.errors import TeamError
from tasuki.events import END

Output = TypeVar("Output", default=str, covariant=True)


class Node:
    """Anything that control can reach."""

    name: str
    description: str | None = None
    input: Any = None
    output: Any = None
    default_context: ClassVar[Literal["full", "none"]] = "full"  # of an edge to it that has no `context`

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or self.name == END:
            raise TeamError(f"{type(self).__name__}({self.name!r}) needs a name as its first argument.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @property
    def summary(self) -> str:
        """What other agents are told that it is for."""
        return self.description or ""

    @cached_property
    def input_schema(self) -> TypeSchema | None:
        return schema_of(self.input)

    @cached_property
    def output_schema(self) -> TypeSchema | None:
        """`None` for plain text."""
        return None if self.output is str else schema_of(self.output)


class TypedNode(Node, Generic[Output]):
    """A member whose type of answer a type checker knows."""


@dataclass(frozen=True, eq=False, repr=False)
class Human(Node):
    """A person as the target of a handoff. While they hold a thread, no model is called.

    They write with `team.post`, and hand the thread back with `team.transfer`. With a `deadline`, an agent
    gets it back once they have gone that long without a post.
    """

    name: str
    _: KW_ONLY
    description: str | None = "A person, who takes over the conversation."
    input: Any = None
    deadline: Deadline | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_deadline(self.deadline, repr(self), str)


@dataclass(frozen=True, eq=False, repr=False)
class FunctionNode(Node):
    """A step of a graph that runs your code. Its start and result are recorded, like a tool's.

    With no function it only leads on to its edges, as `START` does. `writes_dicts` says that a dict
    that it returns is an update to the state, not its output.
    """

    name: str
    function: Callable[..., Any] | None = None
    _: KW_ONLY
    input: Any = None
    output: Any = None
    approval: bool | Callable[..., Any] = False
    deadline: Deadline | None = None
    idempotent: bool = False
    writes_dicts: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_deadline(self.deadline, f"The node {self.name!r}", Approve, Reject, Answer, waits=self.approval)
