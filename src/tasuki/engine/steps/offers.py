"""What an agent is offered at this step."""

from __future__ import annotations

from tasuki._utils.schema import TypeSchema
from tasuki.engine.compile.agent import CompiledAgent, Offer
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import ask
from tasuki.events import END
from tasuki.handoff import Handoff


async def all_offers(line: FrameCursor, kit: CompiledAgent) -> dict[str, Offer]:
    """Everything that it has, hidden or not."""
    offers = await kit.with_toolsets() if kit.toolsets else kit.offers
    if not kit.edges and (edge := _way_back(line)):
        offers = _with_edge(offers, edge)
    if line.outer and (edge := way_out(line)):
        offers = _with_edge(offers, edge)
    return offers


def _way_back(line: FrameCursor) -> Handoff | None:
    """Once a message has come straight to a specialist, it needs an edge to the entry.

    Keeping that offer from then on keeps its prompt cached.
    """
    name, roster = line.frame.agent, line.roster
    is_stranded = name != roster.entry and name in line.frame.talk.greeted and line.is_team
    return roster.edge(roster.entry, name) if is_stranded and not line.exits(name) else None


def way_out(line: FrameCursor) -> Handoff | None:
    """A nested team's own way back, which its members take for it. None may skip a forced step by it."""
    frame, outer = line.frame, line.outer
    if outer is None or frame.kind != "team" or frame.forced or frame.debts or line.exits(frame.agent):
        return None
    edge = _way_back(outer) or way_out(outer)
    return edge if edge and edge.target not in line.roster.nodes else None


def _with_edge(offers: dict[str, Offer], edge: Handoff) -> dict[str, Offer]:
    return offers if edge.name in offers else offers | {edge.name: edge}


async def open_offers(line: FrameCursor, kit: CompiledAgent) -> dict[str, Offer]:
    """Those that no `when` hides."""
    offers = await all_offers(line, kit)
    for edge in kit.conditional:
        if edge.when and not await ask(line, f"The when= of {edge!r}", edge.when):
            offers = {name: offer for name, offer in offers.items() if offer is not edge}
    return offers


def output_schema(line: FrameCursor, kit: CompiledAgent) -> TypeSchema | None:
    """The agent's own output type, else the team's if its answer would be the run's."""
    agent, wanted = kit.agent, line.roster.settings.output
    if agent.output is not None or wanted is None or agent.must_route or not line.is_team or line.frame.debts:
        return agent.output_schema
    exits = line.exits(agent.name)
    return None if exits and set(exits.targets) - {END, agent.tool_node} else wanted
