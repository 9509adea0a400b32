"""The threads that wait for a person, and the agents to whom a held one can go back."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tasuki import Human, Pending, Team, Threads
from tasuki import events as ev
from tasuki.server.callers import owner_of
from tasuki.stores import ThreadInfo
from tasuki.studio.desk import Desk, ThreadCache, members_of, other_team

MAX_LISTED = 200

_PREVIEW_LENGTH = 200
_NEEDS = {"approval": "Approve {}", "question": "Answer: {}", "unknown": "Run {} again?"}


class Item(Struct, frozen=True):
    """`needs` says what a person is to do. If `is_answered`, it is the user's turn instead."""

    id: str
    title: str
    needs: str
    is_answered: bool
    since: float
    deadline: float | None
    owner: str
    other_team: str = ""


class Listing(Struct):
    """`waiting` counts the threads that need a person, also those past `MAX_LISTED`."""

    items: list[Item]
    waiting: int
    total: int


class Target(Struct):
    """An agent who can be given a thread. It sees what the edge from `via` allows, if its edges differ."""

    agent: str
    via: str | None = None


class Inbox:
    def __init__(self) -> None:
        self._items = ThreadCache(_item)

    async def list(self, desk: Desk) -> Listing:
        """List the longest wait first, so that a thread which arrives moves no other."""
        threads = desk.threads()
        found = [*await threads.list(status="paused"), *await threads.list(status="held")]
        infos = [*{info.id: info for info in found}.values()]
        members = members_of(desk.picture)
        items = [
            replace(item, other_team=other_team(info, members))
            for info, item in zip(infos, await self._items.of(threads, infos), strict=True)
        ]
        items.sort(key=attrgetter("is_answered", "since"))
        return Listing(items[:MAX_LISTED], sum(not item.is_answered for item in items), len(items))


async def _item(threads: Threads, info: ThreadInfo) -> Item:
    events = await threads.events(info.id)
    result = await threads.result(info.id)
    since: float | None
    if result.pending:
        needs = _needs(result.pending)
        since = _asked_at(events, result.pending[0].id)
    else:
        since = _unanswered_since(events)
        needs = f"Reply as {info.agent}" if since else f"{info.agent} has replied"
    return Item(
        id=info.id,
        title=info.title or info.id,
        needs=needs[:_PREVIEW_LENGTH],
        is_answered=since is None,
        since=since or info.updated,
        deadline=info.deadline,
        owner=owner_of(info) or "",
    )


def _needs(pending: list[Pending]) -> str:
    first = pending[0]
    more = f", and {len(pending) - 1} more" if len(pending) > 1 else ""
    return _NEEDS[first.kind].format(first.question if first.kind == "question" else first.tool) + more


def _asked_at(events: list[ev.StoredEvent], pending_id: str) -> float:
    for event in reversed(events):
        happened = ev.unwrapped(event)
        if isinstance(happened, ev.Asked) and happened.id == pending_id:
            return event.time
    return events[-1].time


def _unanswered_since(events: list[ev.StoredEvent]) -> float | None:
    """Return when the thread came to its person, or its user first wrote after that person last did."""
    since = None
    for event in reversed(events):
        if isinstance(event, ev.RunEnded) and event.status == "held":
            since = event.time
        elif isinstance(event, ev.Posted | ev.RunEnded):
            break
    return since


def hand_back_targets(team: Team[Any, Any, Any], events: list[ev.StoredEvent]) -> list[Target]:
    """List the team's members, starting with the one who last handed the thread over."""
    names = [name for name, member in team.members.items() if not isinstance(member, Human)]
    sources = (event.agent for event in reversed(events) if isinstance(event, ev.HandedOff))
    last = next((name for name in sources if name in names), None)
    names.sort(key=lambda name: name != last)
    return [target for name in names if name != ev.START for target in _ways_to(team, name)]


def _ways_to(team: Team[Any, Any, Any], agent: str) -> list[Target]:
    edges = [edge for edge in team.edges if edge.target == agent and edge.kind != "tool"]
    contexts = [edge.declared.context if edge.declared else "full" for edge in edges]
    if all(context == contexts[0] for context in contexts):
        return [Target(agent)]
    return [Target(agent, source) for source in dict.fromkeys(edge.source for edge in edges)]
