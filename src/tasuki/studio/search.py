"""Finding, filtering and sorting stored threads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tasuki import Threads
from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.stores import ThreadInfo
from tasuki.studio.desk import ThreadCache, other_team, standing
from tasuki.studio.traces import agent_name, parent_id
from tasuki.tracing.builder import spans_of
from tasuki.tracing.formatting import dollars, duration
from tasuki.usage import Usage

MAX_LISTED = 200

Order = Literal["newest", "oldest", "slowest", "costliest"]


class Query(Struct, frozen=True):
    """`agent` is one who had control at any point. `members` are those of the team that is open."""

    words: list[str]
    status: ev.Status | None
    agent: str
    own_only: bool
    order: Order
    members: list[str]


class ThreadRow(Struct):
    """`figure` is the time or the cost by which the list is sorted, if it is."""

    id: str
    title: str
    status: str
    agent: str
    updated: float
    other_team: str
    is_fork: bool
    figure: str = ""


class _Totals(NamedTuple):
    seconds: float
    usage: Usage


class Search:
    def __init__(self) -> None:
        self._totals = ThreadCache(_totals_of)

    async def find(self, threads: Threads, query: Query) -> list[ThreadRow]:
        is_by_time = query.order in ("newest", "oldest")
        is_filtered = query.words or query.status or query.agent or query.own_only
        infos = await threads.list(limit=MAX_LISTED if query.order == "newest" and not is_filtered else None)
        found = []
        for stored in reversed(infos) if query.order == "oldest" else infos:
            info = replace(stored, status=await standing(threads, stored))
            if await _matches(threads, info, query):
                found.append(info)
            if is_by_time and len(found) == MAX_LISTED:
                break
        listed = {info.id for info in infos}
        rows = [_row(info, query.members, listed) for info in found]
        return rows if is_by_time else _ranked(rows, await self._totals.of(threads, found), query.order)


def _row(info: ThreadInfo, members: list[str], listed: set[str]) -> ThreadRow:
    return ThreadRow(
        id=info.id,
        title=info.title or info.id,
        status=info.status,
        agent=agent_name(info.agent),
        updated=info.updated,
        other_team=other_team(info, members),
        is_fork=parent_id(info.id) in listed,
    )


async def _totals_of(threads: Threads, info: ThreadInfo) -> _Totals:
    """The time is that of the slowest turn, since a long conversation need not be a slow one."""
    turns = spans_of(await threads.store.read(info.id))
    return _Totals(max((turn.seconds for turn in turns), default=0), sum((t.usage for t in turns), Usage()))


def _ranked(rows: list[ThreadRow], totals: list[_Totals], order: Order) -> list[ThreadRow]:
    ranks = {}
    for row, (seconds, usage) in zip(rows, totals, strict=True):
        ranks[row.id] = (seconds, 0) if order == "slowest" else (usage.cost or 0, usage.total_tokens)
        row.figure = duration(seconds) if order == "slowest" else dollars(usage.cost)
    return sorted(rows, key=lambda row: ranks[row.id], reverse=True)[:MAX_LISTED]


async def _matches(threads: Threads, info: ThreadInfo, query: Query) -> bool:
    """Every word must be in the thread's id, status, metadata, agents, calls or text."""
    if query.status not in (None, info.status):
        return False
    if query.own_only and other_team(info, query.members):
        return False
    listed = f"{info.id} {info.status} {info.title} {to_text(info.metadata)}".casefold()
    missing = [word for word in query.words if word not in listed]
    if not missing and query.agent in ("", info.agent):
        return True
    events = [*map(ev.unwrapped, await threads.store.read(info.id))]
    if query.agent and all(event.agent != query.agent for event in events):
        return False
    text = "\n".join(_texts(events)).casefold()
    return all(word in text for word in missing)


def _texts(events: Sequence[ev.BaseEvent]) -> Iterator[str]:
    for event in events:
        yield event.agent
        match event:
            case ev.RunStarted() | ev.Steered():
                yield from (message.content for message in event.messages)
            case ev.ModelReplied():
                yield event.message.content
                yield from (f"{call.name} {call.arguments}" for call in event.message.tool_calls)
            case ev.ToolFinished():
                yield event.content
            case ev.Decided() if event.value is not None:
                yield to_text(event.value)
            case ev.Posted():
                yield event.text
            case ev.HandedOff():
                yield event.remark
            case ev.RunEnded():
                yield event.error
