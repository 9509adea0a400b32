"""Giving a thread back to an agent when the person who holds it has missed their deadline."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine import prompts
from tasuki.engine.adhoc_handoffs import sharing_of
from tasuki.engine.compile.team import CompiledTeam
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.thread import Thread
from tasuki.engine.takeover import Takeover

_STRICTEST_FIRST = ("none", "summary", "filter", "full")


async def end_hold(cursor: FrameCursor, expiry: ev.Expiry) -> None:
    team = cursor.team
    target = expiry.to if expiry.to in team.nodes else team.entry
    note = prompts.HOLD_EXPIRED.format(person=cursor.thread.holder)
    await Takeover(team, target, None, _strictest_source(team, target)).carry_out(cursor, note, expired=True)
    await cursor.run.journal.sync()


def user_awaits_answer(thread: Thread) -> bool:
    """Return True if neither a person nor an agent has answered the user's last message."""
    for event in reversed(thread.events):
        if isinstance(event, ev.Posted) or (isinstance(event, ev.RunEnded) and event.status == "done"):
            return False
        if isinstance(event, ev.RunStarted):
            return True
    return False


def _strictest_source(team: CompiledTeam, target: str) -> str | None:
    """Nobody is there to choose among the edges to the target, so take the one that shows the least."""
    ranked = [
        (_STRICTEST_FIRST.index(sharing_of(edge.context)), source) for source, edge in team.edges_to(target)
    ]
    return min(ranked)[1] if ranked else None
