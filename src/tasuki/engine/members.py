"""How each kind of member does its work. To add a kind, subclass `Node` and add its runner to `RUNNERS`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from tasuki.agent import Agent, ToolNode
from tasuki.engine.compile.team import CompiledTeam, TeamNode
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Held
from tasuki.engine.journal.due import Act
from tasuki.engine.steps.filtering import apply_standing_filters
from tasuki.engine.steps.functions import run_function
from tasuki.engine.steps.model import run_agent
from tasuki.engine.steps.outcomes import deliver_outcomes
from tasuki.engine.steps.remote import run_remote_agent
from tasuki.engine.steps.steering import take_messages
from tasuki.engine.steps.teams import run_team
from tasuki.engine.steps.tool_nodes import run_tool_node
from tasuki.errors import TeamError
from tasuki.nodes import FunctionNode, Human, Node
from tasuki.remote_agent import RemoteAgent

MemberRunner = Callable[[FrameCursor, Any], Awaitable[None]]
"""Takes a member's next step, and records it. It is called again until it records `Answered` or a move."""


async def _hold(cursor: FrameCursor, person: Human) -> None:
    raise Held(person.name, person.deadline.expiry() if person.deadline else None)


RUNNERS: dict[type[Node], MemberRunner] = {
    Agent: run_agent,
    RemoteAgent: run_remote_agent,
    FunctionNode: run_function,
    TeamNode: run_team,
    ToolNode: run_tool_node,
    Human: _hold,
}


async def act(cursor: FrameCursor, _: Act) -> None:
    """Have the member that has control take its next step, once its filters have seen all that is new."""
    frame = cursor.frame
    if frame.agent == cursor.thread.holder:  # they need not be a member of the team
        raise Held(frame.agent, None)
    node = cursor.node
    if cursor.thread.jobs and isinstance(node, Agent):
        await deliver_outcomes(cursor)
    if cursor.run.journal.is_signalled and isinstance(node, Agent):
        await take_messages(cursor)
    if frame.history.restricted:
        await apply_standing_filters(cursor)
    runner = RUNNERS.get(type(node)) or _nearest_runner(node)
    await runner(cursor, node)


def check_runners(team: CompiledTeam) -> None:
    """Refuse a team with a member that nothing can run."""
    for node in team.nodes.values():
        _nearest_runner(node)


def _nearest_runner(node: Node) -> MemberRunner:
    for kind in type(node).__mro__:
        if kind in RUNNERS:
            return RUNNERS[kind]
    raise TeamError(f"{node!r} cannot be a member of a team. Use an agent, a function, a team or a Human.")
