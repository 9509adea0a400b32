"""An agent's definition."""

from __future__ import annotations

import dataclasses
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Self, Unpack

from typing_extensions import TypeForm

from tasuki._utils.hints import signature_of
from tasuki._utils.schema import Schema
from tasuki.commands import Command, ToolOutput
from tasuki.completion import ChatModel
from tasuki.context import Context
from tasuki.delegation import AgentTool, DelegationOptions
from tasuki.errors import TeamError
from tasuki.handoff import Handoff
from tasuki.hosted import HostedTool
from tasuki.limits import Window
from tasuki.middleware import Middleware
from tasuki.nodes import Node, Output, TypedNode
from tasuki.tools import Tool, Toolset
from tasuki.tools.base import Deps
from tasuki.tools.decorator import PlainFunction

if TYPE_CHECKING:
    from tasuki.routing import BaseRouter

ModelChoice = ChatModel | str | Callable[[Context], ChatModel | str | Awaitable[ChatModel | str]]
ToolLike = Tool[..., Any, Deps] | PlainFunction | AgentTool | Handoff | Toolset | HostedTool | str
_Verdict = Command | Awaitable[Command | None] | None
AfterTool = Callable[[ToolOutput], _Verdict] | Callable[[Context, ToolOutput], _Verdict]


@dataclass(frozen=True, eq=False, repr=False)
class Agent(TypedNode[Output], Generic[Deps, Output]):
    """A model with instructions, tools and handoffs. It holds no run state, so many runs can share it.

    Attributes:
        name: Any display name, unique in its team.
        instructions: The system prompt, or a function of `Context` that gives it.
        description: What it is for, as other agents are told.
        model: A model, a `"provider:name"`, or a function of `Context`. Defaults to the team's.
        tools: Functions, `Tool`s, agents' `as_tool()`, MCP servers, hosted tools such as `WebSearch()`,
            or names from `Team(tools=...)`.
        handoffs: Where its model may send the conversation: agents, names or `Handoff`s.
        then: Who always runs after it, with its output as input.
        after_tool: Called with a `ToolOutput`, or `(ctx, output)`, after each tool that succeeds. It returns
            `None` to go on or a `Command` to steer, or raises to fail the run.
        input: The type of the payload or task that it takes.
        output: The type of its answer; text by default.
        must_route: It may only hand off, never answer.
        must_call: Tools that it must have used, since it got control, before it may answer.
        parallel_calls: Whether the calls of one reply run at once. If not, each reads the last one's writes.
        router: `True` or a `Router`, to hand off with no model call when the choice is clear.
        tool_search: Offer its model only the tools that fit the message, and a tool to search the rest.
        window: Bounds on how much it is shown.
        middleware: Wraps its model calls and tool calls, inside the team's.
        tool_node: In a `Graph`, the `ToolNode` that holds its tools.
    """

    name: str
    instructions: str | Callable[[Context[Deps]], str | Awaitable[str]] = ""
    _: KW_ONLY
    description: str | None = None
    model: ModelChoice | None = None
    tools: Sequence[ToolLike[Deps]] = ()
    handoffs: Sequence[Node | Handoff | str] = ()
    then: Node | Handoff | str | None = None
    after_tool: AfterTool | None = None
    input: Any = None
    output: TypeForm[Output] | Schema | None = None
    must_route: bool = False
    must_call: Sequence[str] = ()
    parallel_calls: bool = True
    router: BaseRouter | bool = False
    tool_search: bool = False
    window: Window | None = None
    middleware: Sequence[Middleware] = ()
    tool_node: str | None = None
    # Shared with its `replace` copies, so that a copy in a team stands in for references to the original.
    lineage: object = field(default_factory=object, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        owner = f"Agent {self.name!r}"
        if not isinstance(self.instructions, str) and not callable(self.instructions):
            raise TeamError(f"{owner}: instructions must be text, or a function of Context that gives text.")
        check_model(self.model, owner)
        for listed in ("tools", "handoffs", "must_call", "middleware"):
            object.__setattr__(self, listed, _as_tuple(getattr(self, listed), f"{owner}: {listed}"))
        object.__setattr__(self, "tools", as_tools(self.tools, owner))

    @property
    def summary(self) -> str:
        return self.description or (self.instructions if isinstance(self.instructions, str) else "")

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        agent = dataclasses.replace(self, **changes)
        object.__setattr__(agent, "lineage", self.lineage)
        return agent

    def as_tool(
        self, name: str | None = None, description: str | None = None, **options: Unpack[DelegationOptions]
    ) -> AgentTool:
        """Return this agent as a tool: it does a task, and control comes back with its answer.

        The tool's arguments are the fields of the agent's `input`, else `task`.
        """
        return AgentTool(self, name, description, **options)


class ToolNode(Node):
    """Tools and handoffs as a node of a `Graph`, for agents that name it as their `tool_node`."""

    def __init__(self, tools: Iterable[ToolLike], name: str = "tools") -> None:
        self.name = name
        self.tools = as_tools(_as_tuple(tools, "A ToolNode's tools"), f"ToolNode {name!r}")


def check_model(model: object, owner: str) -> None:
    """Raise `TeamError` unless `model` is a name, a function or a `ChatModel`, saying what it lacks."""
    if isinstance(model, type):
        raise TeamError(f"{owner} has the class {model.__name__} as its model. Give an instance of it.")
    if model is None or isinstance(model, str) or (callable(model) and not hasattr(model, "complete")):
        return
    lacks = []
    complete = getattr(model, "complete", None)
    is_inherited = getattr(complete, "__func__", None) is ChatModel.complete
    if not callable(complete) or is_inherited or not _accepts(complete, 2):
        lacks.append("`async def complete(self, request, listener)`")
    if not isinstance(getattr(model, "name", None), str):
        lacks.append("`name`")
    if lacks:
        raise TeamError(
            f"{owner} has a {type(model).__name__} as its model, which lacks {' and '.join(lacks)}. Use a "
            "name such as 'openai:gpt-5.5', a Model, a subclass of ChatModel, or a function of Context."
        )


def _accepts(function: Callable[..., Any], count: int) -> bool:
    try:
        signature_of(function).bind(*[None] * count)
    except TypeError:
        return False
    return True


def as_tools(tools: Iterable[Any], owner: str) -> tuple[ToolLike, ...]:
    """Wrap plain functions once, so that their schemas are built once."""
    return tuple(_as_tool(item, owner) for item in tools)


def _as_tool(item: Any, owner: str) -> ToolLike:
    if isinstance(item, Tool | AgentTool | Handoff | Toolset | HostedTool | str):
        return item
    if isinstance(item, type) and issubclass(item, HostedTool):
        raise TeamError(f"{owner} lists the class {item.__name__} as a tool. Write {item.__name__}().")
    if hasattr(item, "as_tool"):
        raise TeamError(f"{owner} lists {item!r} as a tool. Use its .as_tool(), or list it in handoffs.")
    if not callable(item):
        raise TeamError(f"{owner} lists {item!r} as a tool, but it is not a function.")
    return Tool(item)


def _as_tuple(items: Any, what: str) -> tuple[Any, ...]:
    if isinstance(items, str | set | frozenset) or not isinstance(items, Iterable):
        raise TeamError(f"{what} must be a list, such as [{items!r}].")
    return tuple(items)
