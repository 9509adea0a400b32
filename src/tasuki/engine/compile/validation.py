"""Checks that fail a team when it is built, rather than in a run."""

from __future__ import annotations

from typing import Any

from typing_extensions import is_protocol, is_typeddict

from tasuki._utils.graphs import cycles
from tasuki._utils.schema import Schema, TypeSchema
from tasuki.agent import Agent, ToolNode
from tasuki.delegation import AgentTool
from tasuki.engine.compile.agent import AgentCallable, CompiledAgent
from tasuki.engine.compile.joins import check_joins
from tasuki.engine.compile.team import CompiledTeam
from tasuki.errors import TeamError, nearest
from tasuki.events import END
from tasuki.handoff import Handoff
from tasuki.nodes import Human
from tasuki.remote_agent import RemoteAgent
from tasuki.tools import Tool


def validate(team: CompiledTeam) -> None:
    for node in team.nodes.values():
        for role, shape in (("input", node.input_schema), ("output", node.output_schema)):
            if shape:
                shape.check(f"The {role} of {node!r}")
        if isinstance(node, Human):
            _check_hold(team, node)
    checked: set[AgentCallable] = set()  # a swarm's agents share their edges
    for compiled in team.agents.values():
        _check_tools(team, compiled, [item for item in compiled.tools.values() if item not in checked])
        checked.update(compiled.transfers)
        _check_duties(compiled)
    for source, exits in team.exits.items():
        for target in exits.targets:
            if target != END:
                _check_target(team, source, target)
        for edge in exits.edges:
            _check_forced_edge(team, source, edge)
    _check_cycles(team)
    _check_rewriters(team)
    check_joins(team)


def check_contexts(team: CompiledTeam, deps: Any) -> None:
    """Refuse a tool whose `Context[...]` names a class that the team's deps or state cannot be."""
    for inner in team.nested():
        provided = (("deps", deps), ("state", inner.settings.state.kind))
        tools = (
            item for agent in inner.agents.values() for item in agent.tools.values() if isinstance(item, Tool)
        )
        for tool in tools:
            for (option, given), wanted in zip(provided, tool.signature.context_types, strict=False):
                if _are_unrelated(given, wanted):
                    raise TeamError(
                        f"The Context of the tool {tool.name!r} has {wanted.__name__} as its {option}, but "
                        f"the team has {option}={given.__name__}. Correct one of them."
                    )


def _check_hold(team: CompiledTeam, person: Human) -> None:
    target = person.deadline.then if person.deadline else None
    if isinstance(target, str) and (target not in team.nodes or isinstance(team.nodes[target], Human)):
        raise TeamError(
            f"The deadline of {person!r} gives the thread to {target!r}, which is no agent of the team. "
            f"{nearest(target, team.agents)}"
        )


def _are_unrelated(given: Any, wanted: Any) -> bool:
    """Protocols and TypedDicts match by shape, so only ordinary classes can be told apart."""
    for kind in (given, wanted):
        if not isinstance(kind, type) or kind is Any or is_protocol(kind) or is_typeddict(kind):
            return False
    return not (issubclass(given, wanted) or issubclass(wanted, given))


def _check_rewriters(team: CompiledTeam) -> None:
    """Input is recorded before a nested team reads it, so only the outermost team can rewrite it."""
    for inner in team.nested():
        for guardrail in inner.settings.guardrails:
            if guardrail.rewrites and guardrail.on == "input" and guardrail not in team.settings.guardrails:
                raise TeamError(
                    f"{guardrail!r} of a nested team would rewrite input that is already stored. "
                    "List it in the guardrails of the outermost team."
                )


def _check_tools(team: CompiledTeam, compiled: CompiledAgent, items: list[AgentCallable]) -> None:
    for item in items:
        if isinstance(item, Tool):
            _ = item.spec
        elif isinstance(item, Handoff):
            if item.input_schema:
                item.input_schema.check(f"The input of {compiled.agent.name}'s handoff to {item.target!r}")
            if isinstance(item.to, ToolNode):
                raise TeamError(
                    f"{compiled.agent!r} hands off to {item.to!r}. Name it as tool_node= instead."
                )
        elif isinstance(item, AgentTool) and item.target == team.entry:
            raise TeamError(
                f"{compiled.agent!r} uses the entry agent {team.entry!r} as a tool. Hand off to it instead, "
                "or delegate to a copy: agent.replace(name=...).as_tool()."
            )


def _check_duties(compiled: CompiledAgent) -> None:
    agent = compiled.agent
    if (agent.must_route or agent.router) and not compiled.transfers:
        option = "must_route" if agent.must_route else "router"
        raise TeamError(f"{agent!r} has {option}= but no handoff to choose. Give it handoffs=[...].")
    for name in agent.must_call:
        if name not in compiled.tools and not compiled.toolsets:
            raise TeamError(
                f"{agent!r} must call {name!r}, which it does not have. {nearest(name, compiled.tools)}"
            )


def _check_target(team: CompiledTeam, source: str, target: str) -> None:
    node = team.member(target, f"An edge from {source!r}")
    if isinstance(node, ToolNode) and getattr(team.nodes[source], "tool_node", None) != target:
        raise TeamError(
            f"An edge leads from {source!r} to {node!r}, which runs only the calls of agents that have "
            f"tool_node={target!r}. Give {source!r} that option, or lead the edge elsewhere."
        )


def _check_forced_edge(team: CompiledTeam, source: str, edge: Handoff) -> None:
    if edge.when:
        raise TeamError(
            f"The forced edge from {source!r} to {edge.target!r} has when=, but it always fires. "
            "Use a graph's conditional edge, or return a Command from a tool."
        )
    giver = team.nodes[source]
    wanted = edge.input_schema
    joined = team.wiring.exits and source not in team.forced and team.wiring.is_meeting_point(edge.target)
    if (
        isinstance(giver, Agent | RemoteAgent)
        and wanted
        and not joined
        and not _fits(giver.output_schema, wanted)
    ):
        raise TeamError(
            f"{giver!r} gives {giver.output_schema or 'text'}, but its forced target {edge.target!r} takes "
            f"{wanted}. Give {source!r} that as its output, or change the target's input."
        )


def _fits(given: TypeSchema | None, wanted: TypeSchema) -> bool:
    """Return True if each field that is wanted is given, with the same type."""
    schema: Schema = given.schema if given else {"type": "string"}
    if "anyOf" in wanted.schema or "anyOf" in schema or not wanted.schema:
        return True  # a union may fit, and is checked when its value arrives
    if schema.get("type") != wanted.schema.get("type"):
        return False
    fields = schema.get("properties", {})
    needed = wanted.schema.get("properties", {})
    kinds = [(fields[name].get("type"), needed[name].get("type")) for name in needed if name in fields]
    agree = all(None in pair or pair[0] == pair[1] or pair == ("integer", "number") for pair in kinds)
    return agree and fields.keys() >= set(wanted.schema.get("required", ()))


def _check_cycles(team: CompiledTeam) -> None:
    """Refuse a ring of forced edges between agents that have no tool or handoff by which to leave it."""
    trapped = {}
    for name, exits in team.exits.items():
        compiled = team.agents.get(name)
        if compiled and exits.edges and not (exits.switches or compiled.tools or compiled.toolsets):
            trapped[name] = exits.edges[0].target
    if cycle := next(cycles(trapped), None):
        ring = " -> ".join([*cycle, cycle[0]])
        raise TeamError(
            f"The forced edges {ring} form a cycle that nothing can leave. Remove one, or give one of "
            "these agents a tool that returns Command(goto=END)."
        )
