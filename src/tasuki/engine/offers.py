"""What an agent is offered at this step."""

from __future__ import annotations

from tasuki.engine.kit import Kit, Offer
from tasuki.engine.line import Line
from tasuki.engine.live_context import ask
from tasuki.events import END
from tasuki.shapes import Shape


async def all_offers(line: Line, kit: Kit) -> dict[str, Offer]:
    """Everything that it has, hidden or not."""
    offers = await kit.with_toolsets() if kit.toolsets else kit.offers
    name = line.frame.agent
    # Once a message has come straight to a specialist, it needs a way out. Keeping that offer from then
    # on keeps its prompt cached.
    if (
        not kit.edges
        and name in line.frame.talk.greeted
        and name != line.roster.entry
        and line.is_team
        and not line.exits(name)
    ):
        way_back = line.roster.edge(line.roster.entry, name)
        return offers if way_back.name in offers else offers | {way_back.name: way_back}
    return offers


async def open_offers(line: Line, kit: Kit) -> dict[str, Offer]:
    """Those that no `when` hides."""
    offers = await all_offers(line, kit)
    for edge in kit.conditional:
        if edge.when and not await ask(line, f"The when= of {edge!r}", edge.when):
            offers = {name: offer for name, offer in offers.items() if offer is not edge}
    return offers


def output_shape(line: Line, kit: Kit) -> Shape | None:
    """The agent's own output type, else the team's if its answer would be the run's."""
    agent, wanted = kit.agent, line.roster.settings.output
    if agent.output is not None or wanted is None or agent.must_route or not line.is_team or line.frame.debts:
        return agent.output_shape
    exits = line.exits(agent.name)
    return None if exits and set(exits.targets) - {END, agent.tool_node} else wanted
