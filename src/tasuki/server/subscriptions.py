"""One client's reading of one stretch of a run, which each protocol then puts in its own words."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing
from typing import Any, Self
from urllib.parse import quote

import msgspec
from msgspec.structs import asdict

from tasuki import events as ev
from tasuki.result import answer_citations
from tasuki.server.callers import Caller
from tasuki.server.errors import HTTPError, failure_of, refusal_for
from tasuki.server.public_events import waiting
from tasuki.server.resumable import ResumableStream, StreamEvent
from tasuki.server.schemas import Outcome, Source
from tasuki.server.turns import Feed
from tasuki.threads import Threads
from tasuki.usage import Usage

THREAD_HEADER = "X-Tasuki-Thread"

_CUT_SHORT = (503, "interrupted", "The run stopped without ending, as when its server dies. Resume it.")


class RunSubscription:
    """Reads a feed up to the first `run_ended`, and keeps what is needed to say how the run went."""

    def __init__(
        self,
        threads: Threads,
        thread: str,
        caller: Caller,
        feed: Feed,
        narrator: ResumableStream,
        *,
        show_reasoning: bool = False,
    ) -> None:
        self._show_reasoning = show_reasoning
        self._last_reply: list[ev.ModelReplied] = []  # the last that was no draft, if there is one
        self.caller, self.narrator, self.thread = caller, narrator, caller.shown_id(thread)
        self.ending: ev.RunEnded | None = None
        self.failure: HTTPError | None = None
        self.usage = Usage()
        self.started_tools = self.is_mid_run = False
        self._first: Sequence[ev.LiveEvent] = ()
        self._threads, self._stored_id, self._feed = threads, thread, feed
        self._path: dict[int, str] = {}  # by `seq`, as a finished run's events can be recalled and then told

    @property
    def headers(self) -> dict[str, str]:
        return {THREAD_HEADER: quote(self.thread, safe=":@")}

    async def begin(self) -> Self:
        """Wait for the first events, so that a turn that cannot start is refused with an HTTP status."""
        self._first = await self._next_batch()
        return self

    async def chunks(self, render: Callable[[StreamEvent], bytes]) -> AsyncGenerator[bytes, None]:
        """The events as bytes: one write for all that have piled up."""
        batch, self._first = self._first, ()
        async with aclosing(self._feed):
            while True:
                if chunk := b"".join(map(render, self._tell(batch))):
                    yield chunk
                try:
                    if self.ending or not (batch := await self._next_batch()):
                        break
                except Exception as error:
                    self.failure = refusal_for(error)
                    break
        if chunk := b"".join(map(render, self.narrator.break_off(next(reversed(self._path.values()), "")))):
            yield chunk

    async def finish(self) -> Outcome:
        async for _ in self.chunks(lambda _: b""):
            pass
        return await self.outcome()

    async def outcome(self) -> Outcome:
        """How the run stands, once its events have been read."""
        ending = self.ending or ev.RunEnded("failed", seq=self.narrator.seq)
        self.failure = failure_of(ending) if self.ending else self.failure or HTTPError(*_CUT_SHORT)
        pending = (await self._threads.result(self._stored_id)).pending if ending.status == "paused" else ()
        return Outcome(
            thread=self.thread,
            seq=ending.seq,
            status=ending.status,
            agent=ending.agent,
            path=[name for name in self._path.values() if name not in ("", ev.START)],
            output=ending.output,
            citations=[Source(**asdict(each)) for each in answer_citations(self._last_reply, ending.output)],
            pending=[waiting(one, self.caller) for one in pending],
            error=self.failure.problem if self.failure else None,
        )

    def recall(self, earlier: Sequence[ev.StoredEvent]) -> Self:
        """Take in the events that came before the feed's."""
        for event in earlier:
            self._note(event)
        self.ending = None
        return self

    async def _next_batch(self) -> Sequence[ev.LiveEvent]:
        batch = await anext(self._feed, None)  # Python 3.11 fails on a tuple as the default
        return batch or ()

    def _tell(self, batch: Sequence[ev.LiveEvent]) -> Iterator[StreamEvent]:
        for event in self.narrator.tell(batch):
            if event.seq:
                self._note(event)
            elif type(event) is ev.ReasoningDelta and not self._show_reasoning:
                continue
            yield event
            if self.ending:
                return

    def _note(self, event: StreamEvent) -> None:
        match event:
            case ev.RunStarted():
                self._path, self.is_mid_run = {event.seq: event.agent}, True
            case ev.RunResumed():
                self._path, self.is_mid_run = self._path or {event.seq: event.agent}, True
            case ev.HandedOff(frame=0):
                self._path[event.seq] = event.to
            case ev.ModelReplied() | ev.ModelSpent():
                self.usage += event.usage
                if isinstance(event, ev.ModelReplied) and not event.draft:
                    self._last_reply = [event]
            case ev.ToolStarted():
                self.started_tools = True
            case ev.RunEnded():
                self.ending, self.is_mid_run = event, False


def sse(data: Any, event_id: str = "") -> bytes:
    """JSON has no line breaks, so it is always one `data` line."""
    head = b"id: %b\n" % event_id.encode() if event_id else b""
    return b"%bdata: %b\n\n" % (head, msgspec.json.encode(data))
