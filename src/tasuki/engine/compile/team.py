"""A team's members, with every name resolved."""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from tasuki._utils.names import TRANSFER_PREFIX, tool_name
from tasuki._utils.schema import TypeSchema
from tasuki.agent import Agent, ModelChoice, ToolNode
from tasuki.delegation import AgentTool
from tasuki.engine.compile.agent import AgentCallable, CompiledAgent
from tasuki.engine.compile.hand_backs import with_onward_subjects
from tasuki.engine.compile.wiring import Exits, Wiring
from tasuki.engine.state_type import StateType
from tasuki.errors import TeamError, nearest
from tasuki.events import END
from tasuki.guardrails import Guardrail
from tasuki.handoff import Handoff
from tasuki.hosted import HostedTool
from tasuki.middleware import Stack
from tasuki.nodes import Node
from tasuki.remote_agent import RemoteAgent
from tasuki.routing import BaseRouter
from tasuki.tools import Tool, Toolset

_EdgeIndex = tuple[dict[str, Handoff], dict[str, Handoff]]


class Settings(Struct, frozen=True):
    """The options that a team's members share."""

    model: ModelChoice | None = None
    state: StateType = field(default_factory=StateType)
    output: TypeSchema | None = None
    tools: Mapping[str, Any] = {}
    guardrails: Sequence[Guardrail] = ()
    middleware: Stack = Stack()
    sticky: bool = True
    router: BaseRouter | None = None


class TeamNode(Node):
    """A whole team as one member of another. It runs in a child frame."""

    def __init__(self, name: str, team: CompiledTeam, description: str | None = None) -> None:
        entry = team.nodes[team.entry]
        self.name = name
        self.team = team
        self.description = description or entry.summary
        self.input = entry.input
        self.output = team.settings.output and team.settings.output.kind


class CompiledTeam:
    """The declared members and all that they refer to. A name that is missing is looked up in `outer`.

    Attributes:
        nodes: Every member, by name.
        agents: The tools and handoffs of those that are agents.
        forced: Each agent's `then`.
        exits: Those, and the graph's edges.
        nested_nodes: Its members and those of the teams within it. Of two with one name, the first stands.
        middleware: That of each agent that has its own.
        undescribed: The remote agents whose cards have yet to give their descriptions.
    """

    def __init__(
        self, declared: Sequence[Node], settings: Settings, wiring: Wiring, outer: CompiledTeam | None = None
    ) -> None:
        self.settings = settings
        self.wiring = wiring
        self._outer = outer
        self.nodes: dict[str, Node] = {}
        self.agents: dict[str, CompiledAgent] = {}
        self.forced: dict[str, Exits] = {}
        self.exits: dict[str, Exits] = {}
        self._gather(declared)
        self.entry = declared[0].name
        self._rivals = {
            prefix: Counter(tool_name(name, prefix) for name in self.nodes)
            for prefix in ("", TRANSFER_PREFIX)
        }
        self._plain_edges: dict[str, Handoff] = {}
        self._hand_backs: dict[str, Handoff] = {}
        self._edge_indexes: dict[str, _EdgeIndex] = {}
        for node in self.nodes.values():
            self._prepare(node)
        self.nested_nodes = dict(ChainMap(*(team.nodes for team in self.nested())))
        self.middleware = {
            name: each.middleware for name, each in self.agents.items() if each.agent.middleware
        }
        remote_agents = [node for node in self.nodes.values() if isinstance(node, RemoteAgent)]
        self.undescribed = [
            agent for agent in remote_agents if not agent.description and self._is_offered(agent)
        ]

    def refresh_descriptions(self) -> None:
        """Have models told of each remote agent as its card describes it."""
        self.undescribed = [agent for agent in self.undescribed if not agent.summary]
        for compiled in self.agents.values():
            compiled.forget_prompts()

    def name_of(self, target: Node | Handoff | str) -> str:
        if isinstance(target, Handoff):
            target = target.to
        if not isinstance(target, Node | str):
            raise TeamError(f"A target must be a member of the team, its name or a Handoff, not {target!r}.")
        return target if isinstance(target, str) else self.wiring.aliases.get(target, target.name)

    def member(self, target: Node | Handoff | str, user: str) -> Node:
        name = self.name_of(target)
        if node := self.nodes.get(name):
            return node
        if name == END:
            raise TeamError(
                f"{user} leads to END, which is no member. Leave that out: an answer ends the run."
            )
        raise TeamError(
            f"{user} leads to {name!r}, which is not in the team. {nearest(name, self.nodes)} "
            "To add an agent that no edge holds, list it: Team(entry, other, ...)."
        )

    def edge(self, target: Node | Handoff | str, user: str) -> Handoff:
        """Return a handoff that is bound to this team. Plain ones are shared, so a large swarm is cheap."""
        if isinstance(target, Handoff):
            node = self.member(target.to, user)
            return target.bound(node, self._tool_name(node.name, TRANSFER_PREFIX))
        name = self.name_of(target)
        if name not in self._plain_edges:
            self._plain_edges[name] = self.edge(Handoff(target), user)
        return self._plain_edges[name]

    def hand_back(self, source: str) -> Handoff:
        """Return an edge to the entry, for a member that declares none."""
        if source not in self._hand_backs:
            self._hand_backs[source] = self._described(self.edge(self.entry, source), {source})
        return self._hand_backs[source]

    def chosen_edge(self, source: str, goto: Node | Handoff | str) -> Handoff:
        """Return the edge for a `Command`. A bare target takes the declared edge, with its restrictions."""
        declared = None if isinstance(goto, Handoff) else self.declared_edge(source, self.name_of(goto))
        return declared or self.edge(goto, f"A Command from {source!r}")

    def edges_to(self, target: str) -> list[tuple[str, Handoff]]:
        """Return each declared edge by which control can move to `target`, with its source."""
        found = [
            (source, edge) for source in self.nodes for edge in self._edges(source) if edge.target == target
        ]
        for source, exits in self.exits.items():
            if target in exits.targets and self.declared_edge(source, target) is None:
                found.append((source, self.edge(target, source)))  # a conditional edge, which has no options
        return found

    def declared_edge(self, source: str, target: str) -> Handoff | None:
        return self._edges_from(source)[0].get(target)

    def edge_named(self, source: str, name: str) -> Handoff | None:
        return self._edges_from(source)[1].get(name)

    @cached_property
    def state_types(self) -> list[StateType]:
        """The state types that this team and the teams within it declare."""
        return [team.settings.state for team in self.nested() if team.settings.state.kind]

    def nested(self) -> Iterator[CompiledTeam]:
        """Yield this team and all the teams within it."""
        yield self
        for node in self.nodes.values():
            if isinstance(node, TeamNode):
                yield from node.team.nested()

    def lacks_model(self) -> bool:
        if self.settings.model:
            return False
        if any(not compiled.agent.model for compiled in self.agents.values()):
            return True
        return any(node.team.lacks_model() for node in self.nodes.values() if isinstance(node, TeamNode))

    def _is_offered(self, node: Node) -> bool:
        items = (item for compiled in self.agents.values() for item in compiled.tools.values())
        return any(_target_of(item) is node for item in items)

    def _edges(self, source: str) -> list[Handoff]:
        edges = list(self.exits[source].edges) if source in self.exits else []
        return edges + self.agents[source].edges if source in self.agents else edges

    def _edges_from(self, source: str) -> _EdgeIndex:
        """Return a node's declared edges, by target and by name. Of two alike, the first stands."""
        if source not in self._edge_indexes:
            edges = self._edges(source)[::-1]
            self._edge_indexes[source] = ({e.target: e for e in edges}, {e.name: e for e in edges})
        return self._edge_indexes[source]

    def _gather(self, declared: Sequence[Node]) -> None:
        for node in declared:
            self._admit(node)
        stand_ins = {(node.name, node.lineage) for node in declared if isinstance(node, Agent | RemoteAgent)}
        queue = list(self.nodes.values())
        for node in queue:  # the queue grows as it is read
            for other in self._references(node):
                if (other.name, getattr(other, "lineage", None)) not in stand_ins and self._admit(other):
                    queue.append(other)

    def _admit(self, node: Node) -> bool:
        """Add a member, and return True if it is new."""
        if not isinstance(node, Node):
            raise TeamError(f"A team's members are agents, each an argument of its own, not {node!r}.")
        is_new = node.name not in self.nodes
        if self.nodes.setdefault(node.name, node) is not node:
            raise TeamError(f"Two different members are named {node.name!r}. Rename one, or use one object.")
        return is_new

    def _references(self, node: Node) -> Iterable[Node]:
        items = self._declared_items(node)
        if isinstance(node, Agent | RemoteAgent) and node.then:
            items.append(node.then)
        if not self._outer:  # then a name brings in no member, and a swarm has one for each pair
            items = [item for item in items if type(item) is not str]
        for item in items:
            target = _target_of(item)
            if isinstance(target, str) and self._outer and target not in self.nodes:
                target = self._outer.nodes.get(target)
            if isinstance(target, Node) and target not in self.wiring.aliases:
                yield target

    def _declared_items(self, node: Node) -> list[Any]:
        """Return a node's tools, with names looked up, and then its handoffs."""
        if not isinstance(node, Agent | ToolNode):
            return []
        tools = [self._named_tool(item, node) if isinstance(item, str) else item for item in node.tools]
        return [*tools, *(node.handoffs if isinstance(node, Agent) else ())]

    def _named_tool(self, name: str, user: Node) -> Any:
        if name not in self.settings.tools:
            raise TeamError(
                f"{user!r} names the tool {name!r}, which is not in Team(tools=...). "
                f"{nearest(name, self.settings.tools)}"
            )
        return self.settings.tools[name]

    def _prepare(self, node: Node) -> None:
        exits = self.wiring.exits.get(node.name)
        if exits:
            user = f"An edge from {node.name!r}"
            edges = [edge if edge.target == END else self.edge(edge, user) for edge in exits.edges]
            self.exits[node.name] = Exits(edges, exits.switches)
        if isinstance(node, Agent):
            self._prepare_agent(node)
        elif isinstance(node, RemoteAgent) and node.then is not None:
            self._force(node.name, self.edge(node.then, repr(node)))

    def _force(self, name: str, edge: Handoff) -> None:
        if name in self.exits:
            raise TeamError(f"Agent {name!r} has both then= and edges in the graph. Keep one of them.")
        self.exits[name] = self.forced[name] = Exits([edge])

    def _prepare_agent(self, agent: Agent) -> None:
        name = agent.name
        user = f"Agent {name!r}"
        declared = self._declared_items(self._tool_node(agent)) if agent.tool_node else []
        plain = self._plain_edges
        items = [
            (type(item) is str and plain.get(item)) or self._bind(item, user)
            for item in (*declared, *self._declared_items(agent))
        ]
        if agent.then is not None:
            # A handoff to the same target is not offered, but its restrictions must still hold.
            twins = [e for e in items if isinstance(e, Handoff) and e.target == self.name_of(agent.then)]
            edge = twins[0] if twins and not isinstance(agent.then, Handoff) else self.edge(agent.then, user)
            self._force(name, edge)
        self._describe_hand_backs(name, items)
        self.agents[name] = CompiledAgent(agent, items, self.exits[name].fixed if name in self.exits else ())

    def _describe_hand_backs(self, source: str, items: list[Any]) -> None:
        targets = [item.target if isinstance(item, Handoff) else None for item in items]
        if self.entry in targets:
            index = targets.index(self.entry)
            items[index] = self._described(items[index], {source, *filter(None, targets)})

    def _described(self, hand_back: Handoff, within_reach: set[str]) -> Handoff:
        entry = self.agents.get(self.entry)  # it is prepared before any other
        return with_onward_subjects(hand_back, entry.transfers if entry else (), within_reach)

    def _tool_node(self, agent: Agent) -> Node:
        tool_nodes = [name for name, node in self.nodes.items() if isinstance(node, ToolNode)]
        if agent.tool_node not in tool_nodes:
            raise TeamError(
                f"{agent!r} has tool_node={agent.tool_node!r}, but the graph has no such ToolNode. "
                f"{nearest(str(agent.tool_node), tool_nodes)}"
            )
        return self.nodes[str(agent.tool_node)]

    def _bind(self, item: Any, user: str) -> AgentCallable | Toolset | HostedTool:
        if isinstance(item, Tool | Toolset | HostedTool):
            return item
        if isinstance(item, AgentTool):
            node = self.member(item.agent, user)
            return item.bound(node, self._tool_name(node.name))
        if not isinstance(item, Node | Handoff | str):
            raise TeamError(f"{user} lists {item!r} as a handoff. Use an agent, its name or a Handoff.")
        return self.edge(item, user)

    def _tool_name(self, member: str, prefix: str = "") -> str:
        return tool_name(member, prefix, distinct=self._rivals[prefix][tool_name(member, prefix)] > 1)


def _target_of(item: Any) -> Any:
    if isinstance(item, Handoff):
        return item.to
    return item.agent if isinstance(item, AgentTool) else item
