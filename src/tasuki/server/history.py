"""A thread's conversation as its owner saw it: the text and the files that its streams gave."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence

from tasuki import events as ev
from tasuki.server.exposure import public_file
from tasuki.server.page import is_page_text
from tasuki.server.paging import whole_runs
from tasuki.server.resumable import ResumableStream
from tasuki.server.schemas import File, HistoryMessage
from tasuki.stores import Store, ThreadInfo

_EVENTS_PER_MESSAGE = 4


async def read_history(
    store: Store, info: ThreadInfo, files_url: str, before: int | None, limit: int | None
) -> list[HistoryMessage]:
    """Return the last `limit` messages before event `before`. Messages of one event are never parted."""
    through = info.length if before is None else min(before - 1, info.length)
    wanted = limit or sys.maxsize
    found: list[HistoryMessage] = []
    while through > 0 and len(found) < wanted:
        events = await whole_runs(store, info.id, through, wanted * _EVENTS_PER_MESSAGE)
        if not events:
            break
        kept, through = ev.lineage(events)
        found[:0] = messages_in(kept, files_url)
    if len(found) <= wanted:
        return found
    return [message for message in found if message.seq >= found[-wanted].seq]


def messages_in(events: Sequence[ev.StoredEvent], files_url: str) -> Iterator[HistoryMessage]:
    stream = ResumableStream()
    for stored in events:
        for event in stream.deliver([stored]):
            match ev.unwrapped(event):
                case ev.TextDelta(text=text):
                    yield HistoryMessage(seq=stored.seq, role="assistant", agent=event.agent, text=text)
                case ev.Posted(text=text):
                    yield HistoryMessage(seq=event.seq, role="person", agent=event.agent, text=text)
                case ev.FileSent() as sent:
                    file = File.of(public_file(sent, event.seq, files_url))
                    yield HistoryMessage(
                        seq=event.seq, role="assistant", agent=event.agent, text="", files=[file]
                    )
                case ev.RunStarted() | ev.Steered() as arrival:
                    yield from _input_messages(arrival)


def _input_messages(event: ev.RunStarted | ev.Steered) -> Iterator[HistoryMessage]:
    for message in event.messages:
        if is_page_text(message) and message is not event.messages[-1]:
            continue
        if message.role in ("user", "assistant") and message.content and message.agent is None:
            yield HistoryMessage(seq=event.seq, role=message.role, text=message.content)
