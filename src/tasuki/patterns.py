"""Common shapes of team. Each only wires agents and builds a `Team`."""

from __future__ import annotations

from itertools import pairwise
from typing import Any, TypeVar, Unpack

from tasuki._utils.schema import to_json
from tasuki.agent import Agent
from tasuki.context import Context
from tasuki.engine.steps.results import Moved
from tasuki.errors import TeamError, ToolError
from tasuki.events import START, Move
from tasuki.graph import Graph, NodeLike, function_node
from tasuki.handoff import Handoff
from tasuki.nodes import Human
from tasuki.options import Deps, Output, State, TeamOptions
from tasuki.remote_agent import RemoteAgent
from tasuki.team import Team

Member = TypeVar("Member")
Peer = Agent[Any, Any] | RemoteAgent[Any] | Human


def swarm(*agents: Peer, **options: Unpack[TeamOptions[Deps, State, Output]]) -> Team[Deps, State, Output]:
    """Peers who can each hand off to any other. The first is the entry."""
    names = _names(agents, "swarm")
    return Team(*(_with_handoffs(a, names) if isinstance(a, Agent) else a for a in agents), **options)


def supervisor(
    lead: Agent[Any, Any],
    *workers: Peer,
    **options: Unpack[TeamOptions[Deps, State, Output]],
) -> Team[Deps, State, Output]:
    """A lead who hands work to workers, gets control back, and may forward an answer word for word."""
    names = _names(workers, "supervisor")
    if not isinstance(lead, Agent):
        raise TeamError(f"A supervisor's lead comes first, and must be an agent, not {lead!r}.")
    lead = _with_handoffs(lead.replace(tools=[*lead.tools, forward_answer]), names)
    note = "That worker has finished. Give out more work, answer, or pass its answer on with forward_answer."
    back = Handoff(lead.name, note=note)
    returning = [w.replace(then=back) if not isinstance(w, Human) and not w.then else w for w in workers]
    return Team(lead, *returning, **options)


def pipeline(
    *stages: NodeLike, **options: Unpack[TeamOptions[Deps, State, Output]]
) -> Team[Deps, State, Output]:
    """Agents, teams or functions in a fixed order. Each one's output is the next one's input.

    A dict that a function returns is its output, unless `state` is declared: then it updates that.
    """
    graph: Graph[State] = Graph()
    names = [START]
    for place, stage in enumerate(_at_least_one(stages, "pipeline"), 1):
        name = getattr(stage, "name", None) or getattr(stage, "__name__", "team")
        names.append(f"{name} {place}" if name in names else name)
        has_state = options.get("state") is not None
        graph.add_node(
            names[-1], function_node(name, stage, writes_dicts=has_state) if callable(stage) else stage
        )
    for source, target in pairwise(names):
        graph.add_edge(source, target)
    return graph.compile(**options)


async def forward_answer(ctx: Context) -> Moved:
    """Give the last worker's answer to the user, word for word, as the final answer."""
    if ctx.input_from is None:
        raise ToolError("No worker has answered yet.")
    # It is the lead's answer, not END, or a model could choose to skip the lead's `then`.
    answer = to_json(ctx.input)
    return Moved(result=answer, move=Move(input=answer, has_input=True, by=ctx.input_from))


def _with_handoffs(agent: Agent[Any, Any], names: list[str]) -> Agent:
    """Add plain handoffs, keeping those that it already declares, with their options."""
    known = {
        agent.name,
        *(h.target if isinstance(h, Handoff) else getattr(h, "name", h) for h in agent.handoffs),
    }
    return agent.replace(handoffs=[*agent.handoffs, *(name for name in names if name not in known)])


def _names(members: tuple[Peer, ...], pattern: str) -> list[str]:
    for member in _at_least_one(members, pattern):
        if not isinstance(member, Agent | RemoteAgent | Human):
            raise TeamError(
                f"The members of a {pattern} are agents or a Human, not {member!r}. "
                "To use a team or a function, put it in an agent's tools: team.as_tool(name)."
            )
    return [member.name for member in members]


def _at_least_one(members: tuple[Member, ...], pattern: str) -> tuple[Member, ...]:
    if not members or isinstance(members[0], list | tuple):
        raise TeamError(
            f"Give {pattern} its members as arguments of their own: {pattern}(first, second, ...)."
        )
    return members
