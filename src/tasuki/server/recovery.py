"""Resumes the runs of processes that died, with no crash loop, and once only among servers."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing, suppress

from tasuki import events as ev
from tasuki.errors import StoreError, ThreadBusy
from tasuki.server.callers import owner_of
from tasuki.server.errors import HTTPError
from tasuki.server.paging import run_through
from tasuki.server.turns import NOT_CRASHED, Feed, Turn, Turns
from tasuki.stores import LogEntry, ThreadInfo

log = logging.getLogger("tasuki")

SCAN_SECONDS = 2.0
MOST_ATTEMPTS = 3
"""How often a run is resumed without making progress before it is left to a person."""

_PAUSE_PER_SCAN_SECOND = 10  # So that very many crashed threads cannot keep a server busy.
_PROGRESS = (ev.RunStarted, ev.RunEnded, ev.ModelReplied, ev.ToolFinished, ev.Answered)


class Recovery:
    """Looks for this team's crashed runs, and submits a resume for each.

    An attempt is written to the store's log before it starts, so it counts even if it kills the server.
    """

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._store = turns.team.threads.store
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._given_up: set[tuple[str, int]] = set()
        self._last_attempts = asyncio.Lock()

    async def run(self) -> None:
        """Scan until cancelled. Cancelling stops no run that was submitted."""
        try:
            while not self._turns.draining:
                began = time.monotonic()
                with suppress(StoreError):  # Requests report a store that is down.
                    await self._scan()
                await asyncio.sleep(SCAN_SECONDS + (time.monotonic() - began) * _PAUSE_PER_SCAN_SECOND)
        finally:
            tasks = list(self._tasks.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _scan(self) -> None:
        crashed = await self._store.threads(status="crashed")
        self._given_up &= {(info.id, info.length) for info in crashed}
        for info in reversed(crashed):
            is_ours = info.team == self._turns.team.entry and not info.is_unattended  # `watch` has those
            if is_ours and info.id not in self._tasks and (info.id, info.length) not in self._given_up:
                self._tasks[info.id] = asyncio.create_task(self._recover(info))

    async def _recover(self, info: ThreadInfo) -> None:
        try:
            # A claim on a name that no thread has is a lock among servers.
            lock = await self._store.claim(_name_for(info.id), "reject", lambda: None)
            try:
                if await self._store.info(info.id) == info and not await self._turns.is_busy(info.id):
                    await self._attempt(info)
            finally:
                await lock.release()
        except ThreadBusy:
            pass
        except Exception as error:
            if not (isinstance(error, HTTPError) and error.problem.code == NOT_CRASHED):
                log.warning("The crashed run on thread %r could not be resumed: %s", info.id, error)
        finally:
            del self._tasks[info.id]

    async def _attempt(self, info: ThreadInfo) -> None:
        progress, resumes = _last_progress(await run_through(self._store, info.id, info.length))
        entry = LogEntry(data=b"%d" % progress, thread=info.id)
        logged = [earlier.data for earlier in await self._store.read_log(_name_for(info.id))]
        attempts = max(logged.count(entry.data), resumes)
        if attempts >= MOST_ATTEMPTS:
            self._given_up.add((info.id, info.length))
            log.error("The run on thread %r was resumed %d times in vain, and is left.", info.id, attempts)
            return
        async with AsyncExitStack() as alone:
            # Last attempts take turns, so a run that kills the server does not use up those of others.
            if attempts == MOST_ATTEMPTS - 1:
                await alone.enter_async_context(self._last_attempts)
            await self._store.append_log(_name_for(info.id), [entry])
            log.warning("Resuming the run on thread %r, whose process died.", info.id)
            async with aclosing(await self._submit(info)) as feed:
                async for batch in feed:
                    if any(isinstance(event, _PROGRESS) for event in batch):
                        return

    async def _submit(self, info: ThreadInfo) -> Feed:
        """Submit the resume, waiting for room under the limits on runs."""
        turn = Turn(thread=info.id, request_id=os.urandom(12).hex(), owner=owner_of(info), if_crashed=True)
        while True:
            try:
                if not self._turns.draining:
                    return await self._turns.submit(turn)
            except HTTPError as error:
                if error.status not in (429, 503):
                    raise
            await asyncio.sleep(SCAN_SECONDS)


def _name_for(thread: str) -> str:
    return f"\0recovery\0{thread}"


def _last_progress(events: Sequence[ev.StoredEvent]) -> tuple[int, int]:
    """Return the last event at which the run made progress, and how often it has been resumed since."""
    progress = max((event.seq for event in events if isinstance(event, _PROGRESS)), default=0)
    return progress, sum(type(event) is ev.RunResumed and event.seq > progress for event in events)
