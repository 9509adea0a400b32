"""Picking one turn's events out of its thread's, among other turns, background jobs and follow-up runs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import aclosing, suppress

from tasuki import events as ev
from tasuki.cluster.reading import POLL_SECONDS, Subscription
from tasuki.errors import StoreError
from tasuki.server import Feed, HTTPError, Turn
from tasuki.server.paging import run_through
from tasuki.server.turns import last_stretch, must_keep, run_of
from tasuki.threads import Threads

_DROPPED = (409, "not_run", "The turn did not run: its thread was deleted, or a worker's log has the cause.")


class TurnFeed:
    """Reads the subscription of a turn that has just been accepted."""

    def __init__(self, threads: Threads, turn: Turn, subscription: Subscription) -> None:
        self._threads = threads
        self._turn = turn
        self._subscription = subscription
        self._has_begun = False
        self._has_decided = False
        self._must_keep = turn.keep
        self._ending: Sequence[ev.LiveEvent] = ()
        self._earlier_end = subscription.after  # Where the thread's runs stood when the turn took effect.

    async def read(self) -> Feed:
        """Yield the turn's events. `run_ended` waits for the turn's end, so the thread is then free."""
        async with aclosing(_until_ended(self._subscription)) as batches:
            async for batch in batches:
                own = [event for event in batch if self._take(event)]
                self._must_keep = self._must_keep or must_keep(own)
                if own:
                    yield own
        refusal = self._subscription.refusal
        # If a guardrail refuses a decision, the run pauses again, and only the refusal says why.
        if refusal and (refusal.problem.code == "blocked" or not self._ending):
            raise refusal
        ending = self._ending or await self._earlier_run()
        if not (self._must_keep or must_keep(ending)):
            with suppress(StoreError):  # Then a worker will delete it.
                await self._threads.delete(self._turn.thread)
        yield ending

    def _take(self, event: ev.LiveEvent) -> bool:
        """Return True if the event is the turn's, and can be passed on now."""
        if isinstance(event, ev.RunStarted | ev.RunResumed) and event.request_id == self._turn.request_id:
            self._has_begun = True
        if not self._has_begun:
            self._pass_over(event)
        elif type(event) is ev.RunEnded:
            self._ending = self._ending or [event]
        return self._has_begun and not self._ending

    def _pass_over(self, event: ev.LiveEvent) -> None:
        match event:
            case ev.JobEvent(event=ev.Decided(id=decided)) if decided in self._turn.decisions:
                self._has_decided = True  # The run that follows up the job is not this turn's.
            case ev.RunEnded() if not self._has_decided:
                self._earlier_end = event.seq

    async def _earlier_run(self) -> Sequence[ev.StoredEvent]:
        """Return the run of a turn that started none: it was resent, decided on a job, or joined a run."""
        store = self._threads.store
        thread = self._turn.thread
        if not self._has_begun:
            # A message that is sent again is nearly always the latest.
            events = run_of(self._turn, await run_through(store, thread, self._earlier_end))
            events = events or run_of(self._turn, await store.read(thread))
            if events:
                return last_stretch(events)
        raise HTTPError(*_DROPPED)


async def _until_ended(subscription: Subscription) -> Feed:
    """Yield events until the turn ends. An accepted turn will run, so this outlasts a database outage."""
    while True:
        was_notified = await subscription.wait(POLL_SECONDS)
        is_last = subscription.has_ended
        try:
            async for events in subscription.new_events(poll=is_last or not was_notified):
                yield events
        except StoreError:
            if subscription.refusal:
                return
            continue
        if is_last:
            return
