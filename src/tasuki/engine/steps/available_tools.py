"""The tools, handoffs and output type that an agent has at this step."""

from __future__ import annotations

from tasuki._utils.schema import TypeSchema
from tasuki.engine.compile.agent import AgentCallable, CompiledAgent
from tasuki.engine.compile.builtin_tools import HAND_BACK
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import call_read_only
from tasuki.engine.steps.remote_services import describe_remote_agents
from tasuki.events import END
from tasuki.handoff import Handoff
from tasuki.remote_agent import MAY_HAND_BACK
from tasuki.tools import Tool, Toolset
from tasuki.tools.toolsets import list_tools

ToolsByName = dict[str, AgentCallable]


async def all_tools(cursor: FrameCursor, compiled: CompiledAgent) -> ToolsByName:
    """Return everything that the agent can call, whether or not a `when` hides it now."""
    tools = compiled.tools
    if compiled.toolsets:
        tools = compiled.with_toolsets([await _listed(cursor, toolset) for toolset in compiled.toolsets])
    return with_hand_backs(cursor, compiled, tools)


def with_hand_backs(cursor: FrameCursor, compiled: CompiledAgent, tools: ToolsByName) -> ToolsByName:
    """Add the edges that the engine offers, so that nobody is stranded."""
    if not compiled.edges and cursor.frame.agent in cursor.frame.sticky.entry_agents:
        tools = _with_edge(tools, _edge_to_entry(cursor))
    if cursor.outer:
        tools = _with_edge(tools, edge_out_of_team(cursor))
    elif MAY_HAND_BACK in cursor.thread.metadata and _may_hand_back(cursor):
        tools = _with_edge(tools, HAND_BACK)
    return tools


async def available_tools(cursor: FrameCursor, compiled: CompiledAgent) -> ToolsByName:
    """Return those that no `when` hides."""
    if cursor.team.undescribed:
        await describe_remote_agents(cursor)
    if not compiled.is_conditional:
        return with_hand_backs(cursor, compiled, compiled.tools)
    tools = await all_tools(cursor, compiled)
    return {name: item for name, item in tools.items() if not item.when or await is_available(cursor, item)}


async def is_available(cursor: FrameCursor, item: AgentCallable, about: str = "") -> bool:
    """Ask the `when` of a tool, a delegate or a handoff."""
    return not item.when or bool(
        await call_read_only(cursor, f"The when= of {item!r}", item.when, about=about)
    )


async def _listed(cursor: FrameCursor, toolset: Toolset) -> list[Tool]:
    tools: list[Tool] = await call_read_only(cursor, f"The toolset {toolset.name!r}", list_tools, toolset)
    return tools


def edge_out_of_team(cursor: FrameCursor) -> Handoff | None:
    """Return a nested team's own edge to the outer entry, which its members can take for it.

    None of them may skip a forced step that way.
    """
    frame = cursor.frame
    if cursor.outer is None or frame.kind != "team":
        return None
    if frame.route.was_forced or frame.pending_edges or cursor.exits(frame.agent):
        return None
    edge = _edge_to_entry(cursor.outer) or edge_out_of_team(cursor.outer)
    return edge if edge and edge.target not in cursor.team.nodes else None


def edge_back(cursor: FrameCursor) -> Handoff | None:
    """Return the edge by which a remote agent hands the conversation back, unless a fixed step follows it."""
    name = cursor.frame.agent
    team = cursor.team
    if not cursor.options.is_team or cursor.exits(name):
        return None
    return edge_out_of_team(cursor) if name == team.entry else team.edge(team.entry, name)


def output_schema(cursor: FrameCursor, compiled: CompiledAgent) -> TypeSchema | None:
    """Return the agent's own output type, else the team's if its answer would be the team's."""
    agent = compiled.agent
    wanted = cursor.team.settings.output
    if wanted is None or agent.output is not None:
        return agent.output_schema
    if agent.must_route or not cursor.options.is_team or cursor.frame.pending_edges:
        return None
    exits = cursor.exits(agent.name)
    return None if exits and set(exits.targets) - {END, agent.tool_node} else wanted


def _edge_to_entry(cursor: FrameCursor) -> Handoff | None:
    """Return an edge back to the entry for a specialist that a message has come straight to.

    It stays on offer from then on, which keeps the specialist's prompt cached.
    """
    name = cursor.frame.agent
    team = cursor.team
    is_stranded = name != team.entry and name in cursor.frame.sticky.entry_agents and cursor.options.is_team
    return team.hand_back(name) if is_stranded and not cursor.exits(name) else None


def _may_hand_back(cursor: FrameCursor) -> bool:
    """Handing back ends the run with no answer, so it must not skip a fixed step or a typed output."""
    frame = cursor.frame
    if not cursor.options.is_team or cursor.team.settings.output:
        return False
    return not (frame.route.was_forced or frame.pending_edges or cursor.exits(frame.agent))


def _with_edge(tools: ToolsByName, edge: AgentCallable | None) -> ToolsByName:
    return tools if edge is None or edge.name in tools else tools | {edge.name: edge}
