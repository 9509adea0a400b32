"""A team within a team, and who in a team takes a new message."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.agent import Agent
from tasuki.engine.compile.team import CompiledTeam, TeamNode
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.due import TakeMove
from tasuki.engine.journal.frame import Frame
from tasuki.engine.journal.thread import Job
from tasuki.engine.steps.frames import open_frame
from tasuki.engine.steps.values import kept_payload, visible_input
from tasuki.remote_agent import RemoteAgent


async def run_team(cursor: FrameCursor, node: TeamNode) -> None:
    team = node.team
    last = cursor.frame.sticky.teams.get(node.name)
    started = cursor.thread.run.started
    job = cursor.thread.jobs.get(started.job) if started else None
    agent = first_agent(team, last, asker_in(cursor.frame.member, job))
    has_payload = agent == team.entry and kept_payload(cursor) is not None
    opening = ev.FrameOpened(
        kind="team",
        key="team",
        guarded=any(guardrail.on == "input" for guardrail in team.settings.guardrails),
        input=visible_input(cursor).data if has_payload else None,
        agent=agent,
    )
    child = open_frame(cursor, opening, team)
    await cursor.run.driver.drive(child)
    if isinstance(cursor.frame.due, TakeMove):  # a member took the edge out of the team
        return
    output = child.frame.output
    by = "" if node.output else output.by
    cursor.record(ev.Answered(output=output.data, by=by, spoken=True, silent=output.by == ""))


def first_agent(team: CompiledTeam, last: Frame | None, asker: str = "") -> str:
    """Return who takes a new message: whoever had the last one, unless the work is a fixed sequence.

    That starts again at the entry, but a job's outcome goes to its `asker`, so that no earlier step repeats.
    """
    if last and team.settings.sticky and _ended_freely(team, last, asker):
        return last.agent
    return asker if asker in team.nodes else team.entry


def asker_in(team: ev.Member, job: Job | None) -> str:
    """Return the member of the team at that path that started the job, or whose nested team did."""
    if job is None or job.owner[: len(team)] != team:
        return ""
    return "".join(job.owner[len(team) : len(team) + 1])


def _ended_freely(team: CompiledTeam, last: Frame, asker: str) -> bool:
    """Return True if a frame, and any team within it, stopped at an agent outside every fixed sequence."""
    if last.route.was_forced or last.pending_edges or last.agent in team.exits:
        return False
    node = team.nodes.get(last.agent)
    if isinstance(node, TeamNode):
        inner = last.sticky.teams.get(node.name)
        return inner is None or _ended_freely(node.team, inner, asker)
    if isinstance(node, RemoteAgent):
        return not asker and _keeps_conversation(node, last)  # a job's outcome is not for it to report
    return isinstance(node, Agent)


def _keeps_conversation(agent: RemoteAgent, last: Frame) -> bool:
    """Nobody may be stranded with a service that is down, or that has no way to hand back."""
    turn = last.visit.remote
    if turn is None or turn.reply is None or turn.delivery or turn.reply.state == "declined":
        return False
    if agent.sticky is None:
        return turn.reply.can_hand_back or bool(turn.reply.asks)
    return agent.sticky
