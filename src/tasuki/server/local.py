"""Running turns in the server's own process."""

from __future__ import annotations

import asyncio
import logging
from contextlib import aclosing
from typing import Any

from tasuki.errors import RunCancelled, TasukiError, TeamError, ThreadBusy
from tasuki.server.errors import HTTPError, as_http_error, cancelled, stopping
from tasuki.server.live import LiveTurn
from tasuki.server.quota import Quota
from tasuki.server.turns import DepsFactory, Feed, Turn, Turns, last_stretch, run_turn, watch_team
from tasuki.team import Team

log = logging.getLogger("tasuki")

MAX_RUNS = 2000
MAX_RUNS_PER_OWNER = 50


class LocalTurns(Turns):
    """Each turn is a task. Turns that wait for a busy thread count as in flight too."""

    def __init__(
        self,
        team: Team[Any, Any, Any],
        deps: DepsFactory | None = None,
        max_runs: int = MAX_RUNS,
        max_runs_per_owner: int = MAX_RUNS_PER_OWNER,
    ) -> None:
        super().__init__(team)
        if team.deps_type is not None and deps is None:
            raise TeamError(
                "This team's tools need deps. Give the server a function from a thread's owner and metadata "
                "to them: create_app(team, deps=make_deps), or tasuki serve --deps module:make_deps."
            )
        self._deps = deps
        self._quota = Quota("too_many_runs", "runs in flight", max_runs, max_runs_per_owner)
        self._by_thread: dict[str, list[LiveTurn]] = {}

    async def submit(self, turn: Turn) -> Feed:
        self._quota.acquire(turn.owner, turn.max_runs)
        live = LiveTurn(turn)
        self._by_thread.setdefault(turn.thread, []).append(live)
        live.task = asyncio.create_task(self._run(live))
        live.task.add_done_callback(lambda _: self._finish(live))
        return live.read()

    async def follow(self, thread: str, after: int, wait: bool = False) -> Feed:
        live = next((live for live in self._by_thread.get(thread, ()) if live.events), None)
        if live is None or live.events[0].seq > after + 1:
            feed = super().follow(thread, after, wait)
        else:
            feed = live.read(len(live.events))
            missed = live.since(after)
            if missed:
                yield missed
        async with aclosing(feed):
            async for batch in feed:
                yield batch

    def live_feed(self, thread: str) -> Feed | None:
        return next((live.read() for live in self._by_thread.get(thread, ()) if live.events), None)

    async def is_busy(self, thread: str) -> bool:
        if thread in self._by_thread:
            return True
        if not await super().is_busy(thread):
            return False
        try:  # it runs in another process, unless that has died
            async with self.team.threads.hold(thread, "reject", load=False):
                return False
        except ThreadBusy:
            return True

    async def stop(self, turn: Turn) -> None:
        for live in self._by_thread.get(turn.thread, ()):
            if live.turn is turn and not live.ending:
                live.is_stopped = True
                live.task.cancel()

    async def watch(self) -> None:
        await watch_team(self.team, self._deps)

    async def drain(self, seconds: float) -> None:
        """Runs that outlast `seconds` are cancelled, and can be resumed."""
        await super().drain(seconds)
        tasks = [live.task for turns in self._by_thread.values() for live in turns]
        if tasks:
            _, late = await asyncio.wait(tasks, timeout=seconds)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def _run(self, live: LiveTurn) -> HTTPError | None:
        """Run the turn. Return an error only if the journal has no ending to say how it went."""
        try:
            result = await run_turn(self.team, live.turn, self._deps, live.on_event, saved_only=True)
        except Exception as error:
            if not (live.ending and live.ending.status in ("failed", "cancelled")):
                return as_http_error(error)
            if not isinstance(error, RunCancelled):
                has_cause = bool(error.__cause__) or not isinstance(error, TasukiError)
                log.error("The run on thread %r failed: %s", live.turn.thread, error, exc_info=has_cause)
        else:
            if not (live.events or live.ending):
                live.events += last_stretch(result.events)
        return None

    def _finish(self, live: LiveTurn) -> None:
        turn = live.turn
        self._quota.release(turn.owner)
        self._by_thread[turn.thread].remove(live)
        if not self._by_thread[turn.thread]:
            del self._by_thread[turn.thread]
        if not live.task.cancelled():
            live.close(live.task.result())
        elif live.ending:
            live.close(None)
        else:
            live.close(cancelled() if live.is_stopped else stopping())
