"""One client's view of a run from one start or resume to its end, which each protocol then translates."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from msgspec.structs import asdict, replace

from tasuki import events as ev
from tasuki.approvals import Pending
from tasuki.errors import StoreError
from tasuki.result import BackgroundJob, answer_citations
from tasuki.server import public_events as public
from tasuki.server.callers import Caller
from tasuki.server.errors import HTTPError, as_http_error, failure_of
from tasuki.server.exposure import Exposure, public_job, public_pending, public_state
from tasuki.server.resumable import ResumableStream, StreamEvent
from tasuki.server.schemas import File, Outcome, Source, TokenCounts
from tasuki.server.turns import Feed, turn_id
from tasuki.team import Team
from tasuki.usage import Usage

_CUT_SHORT = (503, "interrupted", "The run stopped without ending, as when its server dies. Resume it.")
_STATE_EVENTS = (ev.RunStarted, ev.RunResumed, ev.StateChanged, ev.JobFinished)


class RunSubscription:
    """Reads a feed up to its first `run_ended`, as public events, and then says how the run went.

    Attributes:
        thread: The thread's id, as the caller knows it.
        run_id: The id of the latest message's arrival, which a resume does not change.
        begun_at: The `seq` of an event of the run, once `begin` has returned.
        usage: The tokens of each model since the last start or resume.
        failure: Why the run failed, once `outcome` has been called.
        has_effects: Whether a tool has started.
        is_mid_run: Whether a run has started, and has yet to end.
        is_exhausted: Whether the feed has nothing more to give.
        hands_over_to: Picks a joining message whose own stream takes over, so that this one ends there.
        on_close: Called once the feed is no longer read, whether or not it is exhausted.
    """

    def __init__(
        self,
        team: Team[Any, Any, Any],
        caller: Caller,
        stored_id: str,
        feed: Feed,
        stream: ResumableStream,
        files_url: str,
    ) -> None:
        self.thread = caller.shown_id(stored_id)
        self.stream = stream
        self.run_id = ""
        self.begun_at = 0
        self.usage: dict[str, Usage] = {}
        self.ending: ev.RunEnded | None = None
        self.failure: HTTPError | None = None
        self.has_effects = False
        self.is_mid_run = False
        self.is_exhausted = False
        self.hands_over_to: Callable[[ev.Steered], bool] | None = None
        self.on_close: Callable[[], object] = lambda: None
        self._threads = team.threads
        self._expose = team.expose
        self._caller = caller
        self._stored_id = stored_id
        self._feed = feed
        self._exposure = Exposure(team.expose, team.members.keys(), files_url)
        self._first_batch: Sequence[ev.LiveEvent] = ()
        self._joined_at = 0
        self._state: dict[str, Any] | None = None
        self._last_replies: list[ev.ModelReplied] = []  # the last that was no draft, if there is one
        # These two are by `seq`, because a finished run's events can be recalled and then delivered.
        self._path: dict[int, str] = {}
        self._files: dict[int, public.File] = {}

    @property
    def total_usage(self) -> Usage:
        return sum(self.usage.values(), Usage())

    @property
    def has_taken_over(self) -> bool:
        """Whether its message joined a run, whose earlier stream has left the rest to this one."""
        return bool(self._joined_at and self.hands_over_to)

    def recall(self, earlier: Sequence[ev.StoredEvent]) -> None:
        """Take in the run's events that came before the feed's."""
        for event in earlier:
            for _ in self._translate(event):
                pass
        self.ending = None

    def join(self, earlier: Sequence[ev.StoredEvent]) -> None:
        """Start from a message that joined a run after `earlier`."""
        self.recall(earlier)
        self.stream.seq = earlier[-1].seq if earlier else 0
        self._joined_at = self.stream.seq + 1

    async def begin(self) -> None:
        """Wait for the first events, so that a turn that cannot start is refused with an HTTP status."""
        self._first_batch = await self._next_batch()
        for event in self._first_batch:
            if isinstance(event, ev.RunStarted | ev.Steered) and event.seq > self.stream.seq:
                self.run_id = turn_id(event)
                break
        self.begun_at = max((event.seq for event in self._first_batch), default=0)

    async def events(self) -> AsyncGenerator[Iterator[public.Event], None]:
        """Yield the public events, in batches of all that have piled up. Read each batch to its end."""
        batch = self._first_batch
        self._first_batch = ()
        try:
            async with aclosing(self._feed):
                while not self.ending:
                    try:
                        batch = batch or await self._next_batch()
                        if not batch:
                            break
                        deliveries = await self._deliveries(batch)
                    except Exception as error:
                        self.failure = as_http_error(error)
                        break
                    yield deliveries
                    batch = ()
        finally:
            self.on_close()
        agent = next(reversed(self._path.values()), "")
        yield (shown for event in self.stream.break_off(agent) for shown in self._translate(event))

    async def chunks(self, render: Callable[[public.Event], bytes]) -> AsyncGenerator[bytes, None]:
        """Yield the events as bytes, with one write for each batch."""
        async with aclosing(self.events()) as batches:
            async for batch in batches:
                chunk = b"".join(map(render, batch))
                if chunk:
                    yield chunk

    async def finish(self) -> Outcome:
        """Skip the events, and return the outcome."""
        async for _ in self.chunks(lambda _: b""):
            pass
        return await self.outcome()

    async def outcome(self) -> Outcome:
        """Return how the run stands, once its events have been read."""
        if self.ending:
            self.failure = failure_of(self.ending)
        elif not self.failure:
            self.failure = HTTPError(*_CUT_SHORT)
        ending = self.ending or ev.RunEnded(status="failed", seq=self.stream.seq)
        pending, jobs = await self._open_work(ending)
        citations = answer_citations(self._last_replies, ending.output)
        return Outcome(
            thread=self.thread,
            seq=ending.seq,
            status=ending.status,
            agent=ending.agent,
            path=[name for name in self._path.values() if name not in ("", ev.START)],
            output=ending.output,
            citations=[Source(**asdict(citation)) for citation in citations],
            pending=[public_pending(call, self._caller, self._expose) for call in pending],
            jobs=[public_job(job, self._caller, self._expose) for job in jobs],
            error=self.failure.problem if self.failure else None,
            files=[File.of(file) for file in self._files.values()],
            state=self._state,
            usage=TokenCounts.of(self.total_usage) if self._expose.usage else None,
        )

    async def _open_work(self, ending: ev.RunEnded) -> tuple[list[Pending], list[BackgroundJob]]:
        """Return the calls that wait and the jobs, as they are now. Most runs leave none."""
        is_paused = ending.status == "paused"
        info = None
        with suppress(StoreError):  # the run's own ending matters more
            info = None if is_paused else await self._threads.store.info(self._stored_id)
        if not (is_paused or (info and (info.jobs or info.pending))):
            return [], []
        result = await self._threads.result(self._stored_id)
        return [call for call in result.pending if is_paused or call.job], result.jobs

    async def _next_batch(self) -> Sequence[ev.LiveEvent]:
        try:
            batch = await anext(self._feed, None)  # Python 3.11 fails on a tuple as the default
        except Exception:
            self.is_exhausted = True
            raise
        self.is_exhausted = batch is None or any(type(event) is ev.RunEnded for event in batch)
        return batch or ()

    async def _deliveries(self, batch: Sequence[ev.LiveEvent]) -> Iterator[public.Event]:
        """Read whatever else the batch needs from the store, and return its public events."""
        state = None
        if (self._expose.state or self._expose.writable) and any(isinstance(e, _STATE_EVENTS) for e in batch):
            state = await self._changed_state()
        if any(map(self._is_incomplete, batch)):
            batch = [whole for event in batch for whole in await self._completed(event)]
        return self._deliver(batch, state)

    def _deliver(self, batch: Sequence[ev.LiveEvent], state: public.State | None) -> Iterator[public.Event]:
        for event in self.stream.deliver(batch):
            if self._is_taken_over(event):
                self.ending = ev.RunEnded(status="running", agent=event.agent, seq=event.seq - 1)
                self.is_exhausted = True
            else:
                yield from self._translate(event)
            if self.ending:
                break
        if state:
            yield state

    def _is_taken_over(self, event: StreamEvent) -> bool:
        if type(event) is not ev.Steered or self.hands_over_to is None:
            return False
        return event.seq != self._joined_at and self.hands_over_to(event)

    async def _changed_state(self) -> public.State | None:
        if not await self._threads.store.info(self._stored_id):  # the run is not kept
            return None
        result = await self._threads.result(self._stored_id)
        state = public_state(result.state, self._expose)
        if state == self._state:
            return None
        self._state = state
        return public.State(agent=result.agent, state=state)

    def _is_incomplete(self, event: ev.LiveEvent) -> bool:
        """Return True for a reused result, or an exposed event that an output guardrail may have blanked."""
        if type(event) is ev.ToolStarted:
            return not event.arguments and self._exposure.shows_content(event)
        if type(event) is ev.ToolFinished and event.reused:
            return True
        if isinstance(event, ev.ToolFinished | ev.ToolReviewed):
            return not event.content and self._exposure.shows_content(event)
        return False

    async def _completed(self, event: ev.LiveEvent) -> list[ev.LiveEvent]:
        """Return the event as it is stored. A reused result comes with the start of the call that gave it."""
        if not self._is_incomplete(event):
            return [event]
        stored = await self._stored(event.seq) or event
        if type(stored) is ev.ToolFinished and stored.reused:
            started = await self._stored(stored.reused)
            if type(started) is ev.ToolStarted:
                return [replace(started, call_id=stored.call_id, frame=stored.frame, seq=0), stored]
        return [stored]

    async def _stored(self, seq: int) -> ev.StoredEvent | None:
        events = await self._threads.store.read_range(self._stored_id, seq - 1, seq)
        return events[0] if events else None

    def _translate(self, event: StreamEvent) -> Iterator[public.Event]:
        if event.seq:
            self._track(event)
        for shown in self._exposure.translate(event):
            if type(shown) is public.File:
                self._files[shown.seq] = shown
            yield shown

    def _track(self, event: StreamEvent) -> None:
        """Keep what the outcome needs."""
        match event:
            case ev.RunStarted():
                self.run_id = event.run
                self._path = {event.seq: event.agent}
                self._files = {}
                self.usage = {}
                self.is_mid_run = True
            case ev.Steered():
                self.run_id = turn_id(event)
            case ev.RunResumed():
                self._path = self._path or {event.seq: event.agent}
                self.usage = {}
                self.is_mid_run = True
            case ev.HandedOff(frame=0):
                self._path[event.seq] = event.to
            case ev.ModelReplied() | ev.ModelSpent():
                self.usage[event.model] = self.usage.get(event.model, Usage()) + event.usage
                if isinstance(event, ev.ModelReplied) and not event.draft:
                    self._last_replies = [event]
            case ev.ToolStarted():
                self.has_effects = True
            case ev.RunEnded():
                self.ending = event
                self.is_mid_run = False
