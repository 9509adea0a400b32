"""A team drawn as nodes and edges."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Generic, Self, Union, Unpack, get_args, get_origin

from tasuki._utils.callbacks import required_arguments
from tasuki.agent import Agent, ToolNode
from tasuki.approvals import Deadline
from tasuki.commands import Command, Question
from tasuki.context import Context
from tasuki.engine.compile.team import TeamNode
from tasuki.engine.compile.wiring import Exits, Switch, Wiring
from tasuki.errors import TeamError, nearest
from tasuki.events import END, START
from tasuki.handoff import Handoff
from tasuki.nodes import FunctionNode, Human, Node
from tasuki.options import Deps, Output, State, TeamOptions
from tasuki.remote_agent import RemoteAgent
from tasuki.team import Team
from tasuki.tools import Tool
from tasuki.tools.signatures import Signature

NodeLike = Node | Team[Any, Any, Any] | Callable[[Context], Any]


class Graph(Generic[State]):
    """Builds a `Team` from nodes and edges. It runs nothing itself.

    Args:
        state: The type of the shared state. A field that parallel branches write needs a reducer, as in
            `notes: Annotated[list[str], operator.add]`.
    """

    def __init__(self, state: type[State] | None = None) -> None:
        self._state = state
        self._nodes: dict[str, Node] = {}
        self._exits: dict[str, Exits] = {}
        self._aliases: dict[Node, str] = {}

    def add_node(
        self,
        name: str | NodeLike,
        node: NodeLike | None = None,
        *,
        input: Any = None,
        approval: bool = False,
        deadline: Deadline | None = None,
        idempotent: bool = False,
    ) -> Self:
        """Add an agent, a team, a `ToolNode`, a `Human` or a function of `Context`, by `name` or its own.

        A function returns a dict of state updates, a new state, a `Command`, a `Question`, `None`, or any
        other value as its output. It is recorded like a tool, and the keyword options are for functions
        alone: the type of `ctx.input`, whether a person must approve it and by when, and whether it may
        start again, unasked, after a crash or a failure.
        """
        if not isinstance(name, str):
            node = name
            name = str(getattr(node, "name", None) or getattr(node, "__name__", ""))
        if node is None or not name or name in (*self._nodes, START, END):
            problem = "is taken" if name and node else "needs both a name and what it runs"
            raise TeamError(
                f"The node {name!r} {problem}. Add each node once: add_node(name, agent_or_function)."
            )
        if callable(node):
            self._nodes[name] = function_node(
                name, node, input=input, approval=approval, deadline=deadline, idempotent=idempotent
            )
        elif input or approval or deadline or idempotent:
            raise TeamError(
                f"The node {name!r} is not a function, so set these options on it or on its edge."
            )
        else:
            self._nodes[name] = self._named(name, node)
        return self

    def add_edge(self, source: str | Sequence[str], target: str | Handoff) -> Self:
        """Always go from `source` to `target`. A `Handoff` sets the edge's context, note or approval.

        Several edges from one node fan out, and run at once. A node that several branches lead to waits for
        them all and runs once, with the list of their outputs as its input.
        """
        edge = target if isinstance(target, Handoff) else Handoff(target)
        for name in source if isinstance(source, Iterable) and not isinstance(source, str) else [source]:
            self._exits.setdefault(_node_name(name), Exits()).edges.append(edge)
        return self

    def add_conditional_edges(
        self,
        source: str,
        router: Callable[[Context], Any],
        mapping: Mapping[Any, str] | Iterable[str] | None = None,
    ) -> Self:
        """After `source`, go where `router` says: a node's name or a key of `mapping`, `END`, or a list.

        A list fans out. It holds names, or a `Send(node, input)` for each run of a node.
        """
        if not callable(router):
            raise TeamError(f"The router after {source!r} must be a function of Context, not {router!r}.")
        table: dict[Hashable, str] | None = None
        if mapping is not None:
            pairs = mapping.items() if isinstance(mapping, Mapping) else ((name, name) for name in mapping)
            table = {key: _node_name(name) for key, name in pairs}
        self._exits.setdefault(_node_name(source), Exits()).switches.append(Switch(router, table))
        return self

    def set_entry_point(self, name: str) -> Self:
        """Short for `add_edge(START, name)`."""
        return self.add_edge(START, name)

    def compile(self, **options: Unpack[TeamOptions[Deps, State, Output]]) -> Team[Deps, State, Output]:
        """Check the graph, and build its `Team` with these options."""
        nodes = dict(self._nodes)
        exits = {  # an edge that is added again takes the place of the first
            name: Exits([*{edge.target: edge for edge in drawn.edges}.values()], [*drawn.switches])
            for name, drawn in self._exits.items()
        }
        if START not in exits:
            raise TeamError("The graph has no entry. Call set_entry_point(name), or add_edge(START, name).")
        if stray := next((name for name in exits if name not in nodes and name != START), None):
            raise TeamError(f"An edge leaves {stray!r}, which is not a node. {nearest(stray, nodes)}")
        first = exits[START].edges
        if not exits[START].switches and len(first) == 1 and first[0].is_plain and first[0].target in nodes:
            entry = nodes[exits.pop(START).edges[0].target]
        else:
            entry = FunctionNode(START)
        if self._state:
            options = {"state": self._state, **options}
        return Team(entry, *nodes.values(), wiring=Wiring(exits, dict(self._aliases), entry.name), **options)

    def _named(self, name: str, node: Any) -> Node:
        if isinstance(node, Team):
            return TeamNode(name, node.compiled)
        if isinstance(node, ToolNode):
            return ToolNode(node.tools, name)
        if isinstance(node, FunctionNode):
            return dataclasses.replace(node, name=name)
        if not isinstance(node, Agent | RemoteAgent | Human):
            raise TeamError(
                f"The node {name!r} must be an agent, a team, a ToolNode or a function, not {node!r}."
            )
        if node.name == name:
            return node
        self._aliases.setdefault(node, name)
        return dataclasses.replace(node, name=name) if isinstance(node, Human) else node.replace(name=name)


def function_node(name: str, function: Callable[..., Any], **options: Any) -> FunctionNode:
    if required_arguments(function) > 1:
        raise TeamError(f"The node {name!r} must take one argument, the Context. Its state is ctx.state.")
    if isinstance(function, Tool):  # `@tool(idempotent=True)` marks a node as it does a tool
        options["idempotent"] = options.get("idempotent") or function.idempotent
        options["approval"] = options.get("approval") or function.approval
        options["deadline"] = options.get("deadline") or function.deadline
        function = function.function
    return FunctionNode(name, function, output=_output_type(Signature(function, name).returns), **options)


def _node_name(name: object) -> str:
    if not isinstance(name, str):
        raise TeamError(
            f"An edge takes a node's name here, not {name!r}. Give the name that it was added by."
        )
    return name


def _output_type(returns: Any) -> Any:
    """Return the annotated type of a node's output, which restores it after a restart."""
    options = get_args(returns) if get_origin(returns) in (Union, UnionType) else (returns,)
    outputs = [
        o for o in options if (get_origin(o) or o) not in (None, NoneType, Any, dict, Command, Question)
    ]
    return outputs[0] if len(outputs) == 1 else None
