"""A server's side of the cluster: it accepts turns, and reads what workers make of them."""

from __future__ import annotations

import asyncio
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress
from itertools import dropwhile
from typing import Any

from tasuki import events as ev
from tasuki.cluster.inbox import Inbox, Job
from tasuki.cluster.notifications import Ended, Publisher, ended
from tasuki.cluster.reading import Reader, Readers
from tasuki.errors import StoreError, ThreadBusy, ThreadNotFound
from tasuki.server import Feed, HTTPError, Turn, Turns
from tasuki.server.local import MAX_RUNS, MAX_RUNS_PER_OWNER
from tasuki.server.turns import begins, last_stretch, run_of
from tasuki.stores.database import key_of
from tasuki.team import Team

_LOOK_SECONDS = 1.0
_CANCELLED = (409, "cancelled", "The run was cancelled.")
_DROPPED = (409, "not_run", "The turn did not run: its thread was deleted, or a worker's log has the cause.")
_STOPPING = (503, "stopping", "The server is stopping, but the run goes on. Follow the thread's events.")


class Cluster(Turns):
    """Hands turns to workers: `create_app(team, turns=Cluster(team))`. The team's store must be PostgreSQL.

    Args:
        max_runs: The most turns that may wait or run, across all servers; more gives 429.
        max_runs_per_owner: The same, for one owner.
    """

    def __init__(
        self,
        team: Team[Any, Any, Any],
        *,
        max_runs: int = MAX_RUNS,
        max_runs_per_owner: int = MAX_RUNS_PER_OWNER,
    ) -> None:
        super().__init__(team)
        self._inbox = Inbox(team.threads.store)
        self._publisher = Publisher(self._inbox)
        self._limits = max_runs, max_runs_per_owner
        self._readers: Readers | None = None

    async def submit(self, turn: Turn) -> Feed:
        await self._make_way(turn)
        reader = Reader(self.team.threads.store, turn.thread, os.urandom(12).hex())
        remove = await self._listen(reader)
        reader.after = await self._inbox.accept(reader.job, Job(turn, _current_trace()), *self._limits)
        reader.is_accepted = True
        return self._feed(turn, reader, remove)

    async def follow(self, thread: str, after: int, wait: bool = False) -> Feed:
        reader = Reader(self.team.threads.store, thread)
        reader.after, stirred = after, False
        remove = await self._listen(reader)
        try:
            while True:
                is_last = not stirred and (self.draining or not wait) and not await self.is_busy(thread)
                if events := await reader.read(look=not stirred):
                    yield events
                if is_last:
                    return
                stirred = await reader.wait(_LOOK_SECONDS)
        finally:
            remove()

    async def is_busy(self, thread: str) -> bool:
        return bool(await self._inbox.requests(thread))

    async def cancel(self, thread: str) -> bool:
        """Stop the thread's run, or else drop the turn that would run next."""
        withdrawn = await self._inbox.withdraw(thread)
        stopped = await super().cancel(thread)
        if withdrawn:  # it may have no worker to end it
            job_id, job = withdrawn
            await self._inbox.end(job_id, discard=not job.turn.keep)
            self._publisher.send(ended(thread, job_id, HTTPError(*_CANCELLED)))
        return stopped or withdrawn is not None

    async def drain(self, seconds: float) -> None:
        """Runs go on at their workers. Only the clients that still wait after `seconds` are let go."""
        await super().drain(seconds)
        if (readers := self._readers) is None:
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while readers.waiting():  # noqa: ASYNC110 - a reader also leaves by being collected
                    await asyncio.sleep(0.05)
        for reader in readers.waiting():
            reader.hear(Ended(reader.address, reader.job, _STOPPING))
        self._readers = None
        await self._publisher.flush()
        await readers.aclose()
        await self._inbox.aclose()

    async def _make_way(self, turn: Turn) -> None:
        """Apply the team's `on_busy` here, since the queue would make every turn wait."""
        if self.team.on_busy == "queue":
            return
        requests = await self._inbox.requests(turn.thread)
        if not requests or key_of(turn.request_id) in requests:
            return
        if self.team.on_busy == "reject":
            raise ThreadBusy(f"The thread {turn.thread!r} is running.")
        await self.cancel(turn.thread)

    async def _listen(self, reader: Reader) -> Callable[[], None]:
        readers = self._readers = self._readers or Readers(self._inbox)
        await asyncio.shield(readers.ready)
        return readers.add(reader)

    async def _feed(self, turn: Turn, reader: Reader, remove: Callable[[], None]) -> Feed:
        """The ending is told last, so that whoever hears it finds the thread free."""
        begun, last = False, list[ev.LiveEvent]()
        try:
            async with aclosing(_until_ended(reader)) as batches:
                async for batch in batches:
                    events = list(batch if begun else dropwhile(lambda e: not begins(turn, e), batch))  # type: ignore[arg-type]
                    begun = begun or bool(events)
                    end = next((n for n, e in enumerate(events) if type(e) is ev.RunEnded), len(events))
                    if not last and events[:end]:
                        yield events[:end]
                    last = last or events[end : end + 1]
        finally:
            remove()
        if not last:
            last += await self._without_ending(turn, reader, begun)
        if not turn.keep and getattr(last[-1], "status", "") not in ("paused", "held"):
            with suppress(StoreError):  # then a worker will
                await self.team.threads.delete(turn.thread)
        yield last

    async def _without_ending(self, turn: Turn, reader: Reader, begun: bool) -> Sequence[ev.StoredEvent]:
        """The earlier run of a turn that had nothing left to do; or else the reason that it did not run."""
        if reader.refusal:
            raise reader.refusal
        with suppress(ThreadNotFound):
            events = await self.team.threads.events(turn.thread)
            if not begun and (turn.input is None or any(begins(turn, event) for event in events)):
                return last_stretch(run_of(turn, events))
        raise HTTPError(*_DROPPED)


async def _until_ended(reader: Reader) -> Feed:
    """A job that was accepted will run, so its reader waits out a database that is away."""
    while True:
        stirred = await reader.wait(_LOOK_SECONDS)
        is_last = reader.has_ended
        try:
            events = await reader.read(look=is_last or not stirred)
        except StoreError:
            if reader.refusal:
                return
            continue
        if events:
            yield events
        if is_last:
            return


def _current_trace() -> str:
    if "opentelemetry.trace" not in sys.modules:
        return ""
    from tasuki.tracing.otel import current_trace

    return current_trace()
