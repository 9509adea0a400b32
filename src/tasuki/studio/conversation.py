"""A thread as the page shows it: whole, and then line by line while a turn runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing

from msgspec import Struct

from tasuki import events as ev
from tasuki.server import Feed
from tasuki.server.streaming import sse
from tasuki.studio.chat import ChatLog
from tasuki.studio.decisions import Waiting, waiting
from tasuki.studio.desk import Desk, has_cut_off_jobs, members_of, other_team
from tasuki.studio.lines import Line


class Conversation(Struct):
    """Where a thread stands.

    Attributes:
        revision: It changes whenever anything else here does.
        is_live: Its run is in this process, so it can be followed word by word.
        holder: The person who has the thread, if one does.
        jobs: The tools that are at work in the background.
        other_team: A member of the team that ran it last, if this team has no such member.
    """

    revision: str
    status: str
    is_live: bool
    lines: list[Line]
    pending: list[Waiting]
    holder: str
    jobs: list[str]
    spent: str
    other_team: str


async def read_conversation(desk: Desk, thread: str, known: str = "") -> Conversation | None:
    """Return None if the revision `known` still stands."""
    threads = desk.threads()
    is_busy = await desk.is_busy(thread)  # first, so that a run that ends meanwhile is read as ended
    info = await threads.info(thread)
    is_cut_off = not is_busy and await has_cut_off_jobs(threads, info)
    revision = f"{info.length} {info.updated} {is_busy} {is_cut_off}"
    if revision == known:
        return None
    result = await threads.result(thread)
    log = ChatLog(desk.picture, await threads.events(thread))
    status: str = result.status
    if status in ("running", "crashed"):
        status = "running" if is_busy else "crashed"
    if status == "crashed":
        log.stop()
    if is_cut_off:
        log.cut_off_jobs()
        status = "crashed" if status == "done" else status
    return Conversation(
        revision=revision,
        status=status,
        is_live=status == "running" and desk.live_feed(thread) is not None,
        lines=log.lines,
        pending=[waiting(asked) for asked in result.pending if asked.job or status == "paused"],
        holder=result.agent if status == "held" else "",
        jobs=[job.tool for job in result.jobs if job.status == "running" and not is_cut_off],
        spent=log.spent(),
        other_team=other_team(info, members_of(desk.picture)),
    )


async def stream_lines(desk: Desk, thread: str, feed: Feed) -> AsyncIterator[bytes]:
    """Return a turn as batches of lines, of which the first has the whole thread so far.

    It waits for the turn to start, so that one which cannot is refused with its reason.
    """
    first: Sequence[ev.LiveEvent] = await anext(feed, ())
    start = next((event.seq for event in first if event.seq), None)
    earlier = await desk.threads().events(thread)
    log = ChatLog(desk.picture, earlier[: start and start - 1])

    def changes(batch: Sequence[ev.LiveEvent]) -> list[Line]:
        return [line for event in batch for line in log.add(event)]

    async def chunks() -> AsyncIterator[bytes]:
        async with aclosing(feed):
            yield sse(log.lines + changes(first))
            async for batch in feed:
                yield sse(changes(batch))

    return chunks()
