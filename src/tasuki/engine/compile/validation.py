"""What can be known to be wrong when a team is built."""

from __future__ import annotations

from tasuki._utils.schema import Schema, TypeSchema
from tasuki.agent import Agent, ToolNode
from tasuki.delegation import AgentTool
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.compile.team import CompiledTeam
from tasuki.errors import TeamError, nearest
from tasuki.events import END
from tasuki.handoff import Handoff
from tasuki.tools import Tool


def validate(roster: CompiledTeam) -> None:
    for node in roster.nodes.values():
        for role, shape in (("input", node.input_schema), ("output", node.output_schema)):
            if shape:
                shape.check(f"The {role} of {node!r}")
    for kit in roster.kits.values():
        _check_offers(roster, kit)
        _check_duties(kit)
    for source, exits in roster.exits.items():
        for target in exits.targets:
            if target != END:
                _check_target(roster, source, target)
        for edge in exits.edges:
            _check_forced_edge(roster, source, edge)
    _check_cycles(roster)


def _check_offers(roster: CompiledTeam, kit: CompiledAgent) -> None:
    for offer in kit.offers.values():
        if isinstance(offer, Tool):
            _ = offer.spec
        elif isinstance(offer, Handoff):
            if offer.input_schema:
                offer.input_schema.check(f"The input of {kit.agent.name}'s handoff to {offer.target!r}")
            if isinstance(offer.to, ToolNode):
                raise TeamError(f"{kit.agent!r} hands off to {offer.to!r}. Name it as tool_node= instead.")
        elif isinstance(offer, AgentTool) and offer.target == roster.entry:
            raise TeamError(
                f"{kit.agent!r} uses the entry agent {roster.entry!r} as a tool. Hand off to it instead, or "
                "delegate to a copy: agent.replace(name=...).as_tool()."
            )


def _check_duties(kit: CompiledAgent) -> None:
    agent = kit.agent
    if (agent.must_route or agent.router) and not kit.transfers:
        option = "must_route" if agent.must_route else "router"
        raise TeamError(f"{agent!r} has {option}= but no handoff to choose. Give it handoffs=[...].")
    for name in agent.must_call:
        if name not in kit.offers and not kit.toolsets:
            raise TeamError(
                f"{agent!r} must call {name!r}, which it does not have. {nearest(name, kit.offers)}"
            )


def _check_target(roster: CompiledTeam, source: str, target: str) -> None:
    node = roster.member(target, f"An edge from {source!r}")
    if isinstance(node, ToolNode) and getattr(roster.nodes[source], "tool_node", None) != target:
        raise TeamError(
            f"An edge leads from {source!r} to {node!r}, which runs only the calls of agents that have "
            f"tool_node={target!r}. Give {source!r} that option, or lead the edge elsewhere."
        )


def _check_forced_edge(roster: CompiledTeam, source: str, edge: Handoff) -> None:
    if edge.when:
        raise TeamError(
            f"The forced edge from {source!r} to {edge.target!r} has when=, but it always fires. "
            "Use a graph's conditional edge, or return a Command from a tool."
        )
    giver, wanted = roster.nodes[source], edge.input_schema
    joined = (
        roster.wiring.exits and source not in roster.forced and roster.wiring.is_meeting_point(edge.target)
    )
    if isinstance(giver, Agent) and wanted and not joined and not _fits(giver.output_schema, wanted):
        raise TeamError(
            f"{giver!r} gives {giver.output_schema or 'text'}, but its forced target {edge.target!r} takes "
            f"{wanted}. Give {source!r} that as its output, or change the target's input."
        )


def _fits(given: TypeSchema | None, wanted: TypeSchema) -> bool:
    """Whether each field that is wanted is given, with the same type."""
    schema: Schema = given.schema if given else {"type": "string"}
    if "anyOf" in wanted.schema or "anyOf" in schema or not wanted.schema:
        return True  # a union may fit, and is checked when its value arrives
    if schema.get("type") != wanted.schema.get("type"):
        return False
    fields, needed = schema.get("properties", {}), wanted.schema.get("properties", {})
    kinds = [(fields[name].get("type"), needed[name].get("type")) for name in needed if name in fields]
    agree = all(None in pair or pair[0] == pair[1] or pair == ("integer", "number") for pair in kinds)
    return agree and fields.keys() >= set(wanted.schema.get("required", ()))


def _check_cycles(roster: CompiledTeam) -> None:
    """Refuse a ring of forced edges between agents that have no tool or handoff by which to leave it."""
    trapped = {
        name: exits.edges[0].target
        for name, exits in roster.exits.items()
        if exits.edges
        and not exits.switches
        and (kit := roster.kits.get(name))
        and not (kit.offers or kit.toolsets)
    }
    while trapped:
        trail: list[str] = []
        name = next(iter(trapped))
        while name in trapped:
            trail.append(name)
            name = trapped.pop(name)
        if name in trail:
            ring = " -> ".join([*trail[trail.index(name) :], name])
            raise TeamError(
                f"The forced edges {ring} form a cycle that nothing can leave. Remove one, or give one of "
                "these agents a tool that returns Command(goto=END)."
            )
