"""The operations that every protocol carries out for a caller, with the checks on who may do them."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypedDict, Unpack
from urllib.parse import quote

from msgspec.structs import replace
from starlette.requests import Request

from tasuki import events as ev
from tasuki._utils.schema import to_json
from tasuki.completion import ToolSpec
from tasuki.errors import ThreadNotFound, UsageError
from tasuki.options import WhenBusy
from tasuki.page_tools import PAGE_RESULT
from tasuki.server.backend import backend_of
from tasuki.server.callers import OWNER, Caller, owner_of, prefix_of
from tasuki.server.errors import HTTPError, forbidden, not_found, stopping
from tasuki.server.exposure import public_job, public_pending
from tasuki.server.guard import caller_of
from tasuki.server.history import read_history
from tasuki.server.page import PAGE
from tasuki.server.paging import run_through
from tasuki.server.resumable import ResumableStream
from tasuki.server.schemas import Approval, Choice, HistoryMessage, Job, PendingCall, Rejection
from tasuki.server.steering import steered_feed
from tasuki.server.streaming import wait_for_disconnect
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.turns import Feed, Turn, Verdict, last_stretch
from tasuki.stores import ThreadInfo


class TurnOptions(TypedDict, total=False):
    """The fields of a `Turn` that a protocol may set for a message or a resume."""

    page_tools: tuple[ToolSpec, ...]
    stoppable: bool


class MessageOptions(TurnOptions, total=False):
    """Those that it may set for a message only."""

    keep: bool
    fork_at: int | None
    without_tools: bool
    on_busy: WhenBusy | None


class Service:
    """Acts for one request's caller. It takes their own thread ids, and gives `turns` the store's."""

    def __init__(self, request: Request) -> None:
        self.backend = backend_of(request)
        self.caller = caller_of(request)
        self.team = self.backend.team
        self.store = self.team.threads.store
        self._request = request

    async def find(self, thread: str) -> ThreadInfo | None:
        info = await self.store.info(self.caller.stored_id(thread))
        if info and not self.caller.can_access(info):
            raise not_found()
        return info

    async def info(self, thread: str) -> ThreadInfo:
        info = await self.find(thread)
        if info is None:
            raise not_found()
        return info

    async def latest_threads(self, limit: int) -> list[ThreadInfo]:
        mine = None if self.caller.operator else {OWNER: self.caller.id}
        found = await self.store.threads(metadata=mine, limit=limit)
        return [info for info in found if self.caller.can_access(info)]

    async def send(
        self,
        thread: str | None,
        given: Any,
        *,
        metadata: Mapping[str, Any] = {},
        request_id: str | None = None,
        state: Mapping[str, Any] = {},
        **options: Unpack[MessageOptions],
    ) -> RunSubscription:
        """Start a run. Without `thread`, it gets a new one. Of `state`, only writable fields are taken."""
        caller = self.caller
        if OWNER in metadata:
            raise UsageError(f"The metadata key {OWNER!r} is the server's. Use another.")
        if request_id and not thread and options.get("keep", True):  # a retry must reach the same thread
            thread = digest(caller.id, request_id)
        info = await self.find(thread) if thread else None
        owner = owner_of(info) if info else caller.id
        writable = {field: state[field] for field in self.team.expose.writable if field in state}
        turn = Turn(
            thread=caller.stored_id(thread or new_id()),
            request_id=request_id or new_id(),
            input=_plain(given),
            owner=owner,
            metadata={**metadata, **caller.metadata} if owner == caller.id else dict(metadata),
            state=_plain(writable) if writable else None,
            **options,
        )
        if await self._may_join(turn):
            return await self._submit(turn, (), joins_after=info.length if info else 0)
        return await self._submit(turn, ())

    async def resume(
        self,
        thread: str,
        choices: Mapping[str, Choice],
        *,
        request_id: str | None = None,
        if_crashed: bool = False,
        **options: Unpack[TurnOptions],
    ) -> RunSubscription:
        """Go on with a run, after the decisions in `choices`."""
        info = await self.info(thread)
        events = await run_through(self.store, info.id, info.length)
        asked = await self.asked(info, events, choices)
        unknown = choices.keys() - asked.keys()
        if unknown:
            raise UsageError(
                f"Nothing with the id {min(unknown)!r} is pending. See GET /threads/{{id}}/pending."
            )
        decisions = {key: _verdict(self.caller, asked[key], choice) for key, choice in choices.items()}
        owner = owner_of(info)
        is_for_another = owner != self.caller.id and not options.get("stoppable")  # as an operator's is
        turn = Turn(
            thread=info.id,
            request_id=request_id or new_id(),
            decisions=decisions,
            owner=owner,
            if_crashed=if_crashed,
            unattended=is_for_another,
            **options,
        )
        return await self._submit(turn, events)

    async def asked(
        self, info: ThreadInfo, latest: Sequence[ev.StoredEvent], ids: Iterable[str]
    ) -> dict[str, ev.Asked]:
        """Return the thread's questions by id. Older runs are read only if `latest` lacks one of `ids`."""
        asked = _questions(latest)
        return asked if asked.keys() >= set(ids) else _questions(await self.store.read(info.id))

    async def pending(self, info: ThreadInfo) -> list[PendingCall]:
        result = await self.team.threads.result(info.id)
        return [public_pending(call, self.caller, self.team.expose) for call in result.pending]

    async def jobs(self, info: ThreadInfo) -> list[Job]:
        result = await self.team.threads.result(info.id)
        return [public_job(job, self.caller, self.team.expose) for job in result.jobs]

    async def messages(self, info: ThreadInfo, before: int | None, limit: int | None) -> list[HistoryMessage]:
        return await read_history(self.store, info, self.files_url(info.id), before, limit)

    async def file(self, thread: str, seq: int) -> ev.FileSent:
        info = await self.info(thread)
        events = await self.store.read_range(info.id, seq - 1, seq) if seq <= info.length else []
        sent = ev.unwrapped(events[0]) if events else None
        if type(sent) is ev.FileSent:
            return sent
        raise HTTPError(404, "file_not_found", "The thread has no file with this id.")

    async def follow(self, thread: str, event_id: str | None, wait: bool) -> RunSubscription | None:
        """Go on from `event_id`, else from the latest start or resume. Return None if nothing is to come."""
        info = await self.find(thread)
        turns = self.backend.turns
        stored_id = self.caller.stored_id(thread)
        length = info.length if info else 0
        stream = ResumableStream(event_id or str(length))
        stream.seq = min(stream.seq, length)  # a power cut can undo events that were saved and sent
        earlier = await run_through(self.store, stored_id, stream.seq)
        if not event_id:
            stretch = len(last_stretch(earlier))
            stream.seq -= stretch
            earlier = earlier[: len(earlier) - stretch]
        if stream.seq == length and not await turns.is_busy(stored_id):
            if not earlier:
                raise not_found()
            last = next(event for event in reversed(earlier) if not isinstance(event, ev.FROM_JOBS))
            if not wait and type(last) in (ev.RunEnded, ev.Posted):
                return None
        return self._subscribe(stored_id, turns.follow(stored_id, stream.seq, wait), stream, earlier)

    async def fork(self, thread: str, at: int | None) -> str:
        info = await self.info(thread)
        at = at or info.length
        if not self.caller.operator and at <= info.length:
            # A copy of unfinished work could run an approved call again, as often as it is made.
            result = await self.team.threads.result(info.id, at=at)
            if result.status != "done" or result.jobs:
                raise forbidden("fork anywhere but at the end of a finished run, with no job open")
        return await self.team.threads.fork(info.id, at, into=prefix_of(owner_of(info)) + new_id())

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Count a stream that only reads, or refuse it."""
        self.backend.readers.acquire(self.caller.id)
        try:
            yield
        finally:
            self.backend.readers.release(self.caller.id)

    def files_url(self, stored_id: str) -> str:
        thread = quote(self.caller.shown_id(stored_id), safe="")
        return f"{base_url(self._request)}/threads/{thread}/files"

    async def _may_join(self, turn: Turn) -> bool:
        if turn.keep and (turn.on_busy or self.team.on_busy) == "steer":
            with suppress(ThreadNotFound):
                return await self.backend.turns.is_busy(turn.thread)
        return False

    async def _submit(
        self, turn: Turn, earlier: Sequence[ev.StoredEvent], joins_after: int | None = None
    ) -> RunSubscription:
        """Start the turn. With `joins_after`, its message may join a run at some later event."""

        async def on_joined(event: ev.Steered) -> None:
            subscription.join(await run_through(self.store, turn.thread, event.seq - 1))

        caller = self.caller
        if self.backend.turns.draining:
            raise stopping()
        if caller.runs_per_minute is not None:
            self.backend.run_rate.acquire(caller.id, caller.runs_per_minute)
        if turn.owner == caller.id:
            limits = caller.limits.named() if caller.limits else None
            turn = replace(turn, limits=limits, max_runs=caller.max_runs)
        feed = await self.backend.turns.submit(turn)
        if joins_after is not None:
            feed = steered_feed(self.backend.turns, turn, feed, joins_after, on_joined)
        subscription = self._subscribe(turn.thread, feed, ResumableStream(), earlier)
        if turn.stoppable:
            self._stop_when_left(turn, subscription)
        await subscription.begin()
        return subscription

    def _stop_when_left(self, turn: Turn, subscription: RunSubscription) -> None:
        """Stop the turn if its client disconnects, or its response is dropped, before it has ended."""

        def stop_if_running(_: asyncio.Task[None]) -> None:
            if not subscription.is_exhausted:
                self.backend.spawn(stop())

        async def stop() -> None:
            await self.backend.turns.stop(turn)
            if subscription.has_taken_over:
                await self.store.interrupt(turn.thread)

        waiting = self.backend.spawn(wait_for_disconnect(self._request.receive))
        waiting.add_done_callback(stop_if_running)
        subscription.on_close = waiting.cancel

    def _subscribe(
        self, stored_id: str, feed: Feed, stream: ResumableStream, earlier: Sequence[ev.StoredEvent]
    ) -> RunSubscription:
        files_url = self.files_url(stored_id)
        subscription = RunSubscription(self.team, self.caller, stored_id, feed, stream, files_url)
        subscription.recall(earlier)
        return subscription


def base_url(request: Request) -> str:
    """Return the app's address, as the client reached it."""
    host = request.headers.get("host", "localhost")
    root = quote(request.scope.get("root_path", ""))  # it includes the path of a mount
    return f"{request.scope.get('scheme', 'http')}://{host}{root}"


async def count_reader(request: Request) -> AsyncIterator[None]:
    """Count a stream that only reads. FastAPI finishes this once the response has ended, however it does."""
    with Service(request).reading():
        yield


def new_id() -> str:
    return os.urandom(12).hex()


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


def _questions(events: Iterable[ev.StoredEvent]) -> dict[str, ev.Asked]:
    return {event.id: event for event in map(ev.unwrapped, events) if type(event) is ev.Asked}


def _plain(value: Any) -> Any:
    """Return the value as JSON for a turn. Python also reads NaN and lone surrogates, which do not fit."""
    try:
        return to_json(value)
    except ValueError:
        raise UsageError("The request holds JSON that is too deep, or is not valid Unicode.") from None


def _verdict(caller: Caller, asked: ev.Asked, choice: Choice) -> Verdict:
    if isinstance(choice, Rejection):
        return Verdict(decision="reject", value=_plain(choice.reason), by=caller.id)
    if not isinstance(choice, Approval):
        if asked.kind != "question" and not caller.operator:
            raise forbidden("give a call its result")
        author = PAGE if asked.schema == PAGE_RESULT else caller.id
        return Verdict(decision="answer", value=_plain(choice.value), by=author)
    if asked.kind == "question":
        raise UsageError(f"{asked.id!r} is a question. Answer it or reject it.")
    if not (asked.repeat or caller.is_approver(asked.kind, asked.tool)):
        raise forbidden("approve this call")
    if choice.arguments is not None and not caller.operator:
        raise forbidden("edit a call's arguments")
    return Verdict(decision="approve", value=_plain(choice.arguments), by=caller.id)
