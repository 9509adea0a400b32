"""Looking after stored threads. None of this needs the team that wrote them."""

from __future__ import annotations

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from operator import attrgetter
from time import time
from typing import Any, get_args

import msgspec

from tasuki import events as ev
from tasuki.completion import Request
from tasuki.engine import prompts
from tasuki.engine.journal.journals import Journals, job_claim
from tasuki.engine.journal.replay import past_call, replay
from tasuki.engine.journal.thread import Thread
from tasuki.engine.journal.waiting import active_jobs
from tasuki.engine.journal.writer import Journal
from tasuki.engine.results import conversation, result_of
from tasuki.errors import StoreError, ThreadBusy, ThreadNotFound, UsageError
from tasuki.events.copying import detached
from tasuki.messages import Message
from tasuki.result import Result
from tasuki.stores import OnBusy, Store, ThreadInfo, open_store
from tasuki.stores.encoding import FORMAT, decode, encode


class _Header(msgspec.Struct):
    """The first line of an export."""

    tasuki_format: int
    thread: str
    events: int


class Threads:
    """The threads in a store. A team has one as `team.threads`; or open a store with `Threads("app.db")`."""

    def __init__(self, store: str | os.PathLike[str] | Store | None = None) -> None:
        self.store = open_store(store)
        self.journals = Journals(self.store)
        self.read_result: Callable[[Thread, str], Result[Any, Any]] = result_of  # a team's knows its types

    async def list(
        self,
        *,
        status: ev.Status | None = None,
        metadata: Mapping[str, Any] | None = None,
        before: float | None = None,
        limit: int | None = None,
    ) -> builtins.list[ThreadInfo]:
        """List threads, last updated first. With `status="paused"` or `"held"`, this is an inbox."""
        if status not in (None, *get_args(ev.Status)):
            raise UsageError(f"There is no status {status!r}. Use one of {get_args(ev.Status)}.")
        found = await self.store.threads(status=status, metadata=metadata, before=before, limit=limit)
        if status != "paused":
            return found
        # A job's approval stays in the inbox while the conversation goes on.
        for other in ("running", "crashed", "held"):
            listed = await self.store.threads(status=other, metadata=metadata, before=before)
            found += [info for info in listed if info.pending]
        unique = {info.id: info for info in found}.values()
        return sorted(unique, key=attrgetter("updated"), reverse=True)[:limit]

    async def info(self, thread: str) -> ThreadInfo:
        """Return the thread's summary, or raise `ThreadNotFound`."""
        if info := await self.store.info(thread):
            return info
        raise ThreadNotFound(thread)

    async def events(self, thread: str, after: int = 0) -> builtins.list[ev.StoredEvent]:
        """Return the thread's journal, from the event after `after`."""
        return detached(await self._read(thread, after))

    async def messages(self, thread: str) -> builtins.list[Message]:
        """Return the conversation, each turn with its author, without the notes that agents were given."""
        async with self.journals.read(thread) as stored:
            return conversation(stored)

    async def result(self, thread: str, at: int | None = None) -> Result[Any, Any]:
        """Return where the latest run stands, or stood at event `at`. Its output and state are plain JSON."""
        if at is not None:
            return result_of(replay((await self._read(thread))[: max(at, 0)]), thread)
        async with self.journals.read(thread) as stored:
            result = result_of(stored, thread)
            length = len(stored.events)
        if result.status == "running":
            info = await self.store.info(thread)
            if info and info.status == "crashed" and info.length == length:
                result.status = "crashed"
        return result

    async def wait(self, thread: str) -> Result[Any, Any]:
        """Return the thread's last result, once no run or background job is at work on it, in any process.

        A job that waits for a person is not at work. Nor is one whose process died: `resume` takes that up.
        """
        while True:
            async with self.hold(thread) as journal:
                name = await self._live_job(journal)
                if name is None:
                    return self.read_result(journal.thread, thread)
            await self.journals.wait_until_free(name)

    async def request(self, thread: str, seq: int) -> Request:
        """Return exactly what an agent was sent for the reply, or the failed call, that is event `seq`."""
        events = await self._read(thread)
        event = events[seq - 1] if 0 < seq <= len(events) else None
        call = event.event if isinstance(event, ev.JobEvent) else event
        is_aside = isinstance(call, ev.ModelSpent) and call.reason in ("compaction", "guardrail")
        if is_aside or not isinstance(call, ev.ModelReplied | ev.ModelSpent):
            raise UsageError(f"Event {seq} of thread {thread!r} is not an agent's call to its model.")
        return detached(past_call(events, seq).request)

    async def fork(self, thread: str, at: int | None = None, *, into: str | None = None) -> str:
        """Copy a thread up to and including event `at`, and return the copy's id. Resume it or send to it.

        The copy knows nothing of what came later, so it can repeat those effects.
        """
        events = await self._read(thread)
        if at is not None and not 0 < at <= len(events):
            raise UsageError(f"Thread {thread!r} has events 1 to {len(events)}, so it cannot fork at {at}.")
        return await self._create(into or f"{thread[:400]}-{os.urandom(4).hex()}", events[:at])

    async def export(self, thread: str) -> str:
        """Return the thread as JSON lines: a header, then one event a line."""
        events = await self._read(thread)
        lines = [msgspec.json.encode(_Header(FORMAT, thread, len(events))), *map(encode, events), b""]
        return b"\n".join(lines).decode()

    async def import_(self, exported: str, *, into: str | None = None) -> str:
        """Store what `export` gave, under its own id or `into`. An existing thread is never overwritten."""
        header, events = _read_export(exported)
        return await self._create(into or header.thread, events)

    async def keep(self, result: Result[Any, Any], thread: str) -> None:
        """Store a run that had no thread as the new thread `thread`."""
        await self._create(thread, result.events)

    async def cancel(self, thread: str, *, job: int | None = None) -> bool:
        """Stop the thread's run and its background jobs, or just one `job`, and wait until they have stopped.

        They may be in any process. A job that waits for approval is withdrawn. Return False if there was
        nothing to stop.
        """
        if job is not None:
            return await self._cancel_job(await self.info(thread), job)
        was_running = await self.store.interrupt(thread)
        info = await self.store.info(thread)
        if not (was_running or (info and (info.jobs or info.pending))):
            return False
        return await self._cancel_jobs(self.hold(thread, must_exist=False), None) or was_running

    async def delete(self, thread: str) -> None:
        """Erase a thread for good, stopping its run and its background jobs."""
        async with self.hold(thread, "interrupt", load=False) as journal:
            info = journal.claim.info if journal.claim else None
            await self.journals.delete(journal)
        await self._stop_jobs(thread, info.jobs if info else ())

    async def prune(self, older_than: timedelta, *, status: ev.Status | None = "done") -> builtins.list[str]:
        """Delete threads that have not changed for that long, and return their ids.

        Only finished ones go, unless `status` names another kind or is `None`. One whose background job is
        running is not finished.
        """
        if not isinstance(older_than, timedelta):
            raise UsageError(f"prune takes an age, such as timedelta(days=90), not {older_than!r}.")
        cutoff = time() - older_than.total_seconds()
        deleted = []
        for info in await self.list(status=status, before=cutoff):
            if info.jobs and status == "done":
                continue
            try:
                async with self.hold(info.id, "reject", load=False) as journal:
                    if journal.claim and journal.claim.info and journal.claim.info.updated < cutoff:
                        await self.journals.delete(journal)
                        deleted.append(info.id)
            except (ThreadBusy, ThreadNotFound):
                continue  # someone has used it since it was listed
        return deleted

    @asynccontextmanager
    async def hold(
        self, thread: str, on_busy: OnBusy = "queue", *, must_exist: bool = True, load: bool = True
    ) -> AsyncIterator[Journal]:
        """Be the thread's one writer for a while."""
        journal = await self.journals.open(thread, on_busy, load=load)
        try:
            if must_exist and not (journal.claim and journal.claim.info):
                raise ThreadNotFound(thread)
            yield journal
        finally:
            await self.journals.close(journal)

    async def aclose(self) -> None:
        await self.journals.tasks.aclose()
        await self.store.aclose()

    async def _live_job(self, journal: Journal) -> str | None:
        """Return the claim of some job that a process is running, or following up."""
        while True:
            length = len(journal.thread.events)
            for job in active_jobs(journal.thread):
                name = job_claim(str(journal.id), job.name)
                if await self.journals.is_held(name):
                    return name
            if length == len(journal.thread.events):  # or a job on this event loop has written meanwhile
                return None

    async def _cancel_job(self, info: ThreadInfo, job: int) -> bool:
        opening = self.journals.join(info.id)
        name = next((name for name in info.jobs if name.startswith(f"{job}.")), None)
        if name and info.status == "running" and not self.journals.is_open_here(info.id):
            opening = self._join_with_job_stopped(info.id, name)
        return await self._cancel_jobs(opening, job)

    @asynccontextmanager
    async def _join_with_job_stopped(self, thread: str, name: str) -> AsyncIterator[Journal]:
        """Stop a job before another process's run frees the thread. Its claim keeps it from restarting."""
        claim = await self.store.claim(job_claim(thread, name), "interrupt", lambda: None)
        try:
            async with self.journals.join(thread) as journal:
                yield journal
        finally:
            await claim.release()

    async def _cancel_jobs(self, opening: AbstractAsyncContextManager[Journal], only: int | None) -> bool:
        async with opening as journal:
            jobs = [
                job for job in journal.thread.jobs.values() if only in (None, job.id) and not job.is_announced
            ]
            jobs = [job for job in jobs if job.is_open or only is None]
            running = [job.name for job in jobs if job.is_running]
            for job in jobs:
                journal.record(ev.JobCancelled(job=job.id, reason=prompts.CANCELLED, agent=job.started.agent))
            journal.must_sync |= bool(jobs)
            await journal.save()
        await self._stop_jobs(str(journal.id), running)
        return bool(jobs)

    async def _stop_jobs(self, thread: str, names: Sequence[str]) -> None:
        claims = [job_claim(thread, name) for name in names]
        await asyncio.gather(*(self.journals.wait_until_free(claim, "interrupt") for claim in claims))

    async def _read(self, thread: str, after: int = 0) -> builtins.list[ev.StoredEvent]:
        events = await self.store.read(thread, after)
        if not events:
            await self.info(thread)
        return events

    async def _create(self, thread: str, events: Sequence[ev.StoredEvent]) -> str:
        async with self.hold(thread, "reject", must_exist=False, load=False) as journal:
            if journal.claim and journal.claim.info:
                raise UsageError(f"There already is a thread {thread!r}. Choose another id, or delete it.")
            journal.thread = replay(events)
            await journal.sync()
        return thread


def _read_export(text: str) -> tuple[_Header, list[ev.StoredEvent]]:
    # Not splitlines(), which also splits at characters that JSON strings may hold.
    lines = [(n, line) for n, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1) if line.strip()]
    try:
        header = msgspec.json.decode(lines[0][1] if lines else "", type=_Header)
    except msgspec.DecodeError:
        raise UsageError(
            "This is not an exported thread: its first line is not an export's header."
        ) from None
    if header.tasuki_format > FORMAT:
        raise UsageError(
            f"This export has format {header.tasuki_format}, from a newer Tasuki. Upgrade to read it."
        )
    if header.events != len(lines) - 1 or not header.events:
        raise UsageError(
            f"This export should hold {header.events} events, not {len(lines) - 1}. Export it again."
        )
    events = []
    for number, line in lines[1:]:
        try:
            events.append(decode(line.encode()))
        except StoreError as error:
            raise UsageError(f"Line {number} of the export cannot be read. {error}") from None
    return header, events
