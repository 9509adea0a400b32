"""What every protocol does on a caller's behalf, with the checks on who may do it."""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request

from tasuki import events as ev
from tasuki._utils.schema import to_json
from tasuki.errors import UsageError
from tasuki.server.callers import OWNER, Caller, owner_of, prefix_of
from tasuki.server.errors import forbidden, not_found, stopping
from tasuki.server.guard import caller_of
from tasuki.server.paging import run_through, whole_runs
from tasuki.server.public_events import history
from tasuki.server.quota import Quota
from tasuki.server.resumable import ResumableStream
from tasuki.server.schemas import Approval, Choice, Rejection, Said
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.turns import Feed, Turn, Turns, Verdict, last_stretch
from tasuki.stores import ThreadInfo
from tasuki.team import Team

_LAST_WORDS = 2.0
_EVENTS_PER_MESSAGE = 4


@dataclass
class Service:
    """Thread ids that come in are the caller's own; those that go to `turns` are the store's."""

    team: Team[Any, Any, Any]
    turns: Turns
    readers: Quota
    drain_seconds: float
    chat_hold: int
    show_reasoning: bool

    @property
    def grace_seconds(self) -> float:
        """How long streams outlive the signal to stop: a drain, and time to say how their runs ended."""
        return self.drain_seconds + _LAST_WORDS

    async def find(self, caller: Caller, thread: str) -> ThreadInfo | None:
        info = await self.team.threads.store.info(caller.stored_id(thread))
        if info and not caller.reaches(info):
            raise not_found()
        return info

    async def info(self, caller: Caller, thread: str) -> ThreadInfo:
        if info := await self.find(caller, thread):
            return info
        raise not_found()

    async def send(
        self,
        caller: Caller,
        thread: str | None,
        given: Any,
        metadata: Mapping[str, Any] = {},
        request_id: str | None = None,
        *,
        keep: bool = True,
    ) -> RunSubscription:
        """Start a run. Without `thread`, it gets a new one."""
        if OWNER in metadata:
            raise UsageError(f"The metadata key {OWNER!r} is the server's. Use another.")
        if request_id and keep and not thread:  # sent again, it must reach the thread that it made
            thread = hashlib.sha256(ascii((caller.id, request_id)).encode()).hexdigest()[:24]
        info = await self.find(caller, thread) if thread else None
        owner = owner_of(info) if info else caller.id
        turn = Turn(
            thread=caller.stored_id(thread or new_id()),
            request_id=request_id or new_id(),
            input=_plain(given),
            owner=owner,
            metadata={**metadata, **(caller.metadata if owner == caller.id else {})},
            keep=keep,
        )
        return await self._submit(caller, turn, ())

    async def resume(self, caller: Caller, thread: str, choices: Mapping[str, Choice]) -> RunSubscription:
        info = await self.info(caller, thread)
        events = await run_through(self.team.threads.store, info.id, info.length)
        asked = await self.asked(info, events, choices)
        if unknown := choices.keys() - asked.keys():
            raise UsageError(
                f"Nothing with the id {min(unknown)!r} is pending. See GET /threads/{{id}}/pending."
            )
        decisions = {key: _verdict(caller, asked[key], choice) for key, choice in choices.items()}
        turn = Turn(thread=info.id, request_id=new_id(), decisions=decisions, owner=owner_of(info))
        return await self._submit(caller, turn, events)

    async def asked(
        self, info: ThreadInfo, latest: Sequence[ev.StoredEvent], ids: Iterable[str]
    ) -> dict[str, ev.Asked]:
        """Return the thread's questions by id. Older runs are read only if `latest` lacks one of `ids`."""
        asked = {event.id: event for event in latest if type(event) is ev.Asked}
        if asked.keys() >= set(ids):
            return asked
        events = await self.team.threads.store.read(info.id)
        return {event.id: event for event in events if type(event) is ev.Asked}

    async def messages(self, info: ThreadInfo, before: int | None, limit: int | None) -> list[Said]:
        """Return the last `limit` messages before event `before`. Messages of one event are never parted."""
        through = info.length if before is None else min(before - 1, info.length)
        wanted = limit or sys.maxsize
        found: list[Said] = []
        while through > 0 and len(found) < wanted:
            events = await whole_runs(self.team.threads.store, info.id, through, wanted * _EVENTS_PER_MESSAGE)
            found[:0] = history(ResumableStream(), events)
            through = events[0].seq - 1 if events else 0
        if len(found) <= wanted:
            return found
        return [message for message in found if message.seq >= found[-wanted].seq]

    async def follow(
        self, caller: Caller, thread: str, place: str | None, wait: bool
    ) -> RunSubscription | None:
        """Go on from `place`, else from the start of the latest run. `None` if there is nothing to come."""
        info = await self.find(caller, thread)
        store = self.team.threads.store
        stored_id = caller.stored_id(thread)
        length = info.length if info else 0
        narrator = ResumableStream(place or str(length))
        narrator.seq = min(narrator.seq, length)  # a power cut can undo events that were saved and told
        earlier = await run_through(store, stored_id, narrator.seq)
        if not place:
            stretch = len(last_stretch(earlier))
            narrator.seq -= stretch
            earlier = earlier[: len(earlier) - stretch]
        if narrator.seq == length and not await self.turns.is_busy(stored_id):
            if not earlier:
                raise not_found()
            if not wait and type(earlier[-1]) in (ev.RunEnded, ev.Posted):
                return None
        feed = self.turns.follow(stored_id, narrator.seq, wait)
        return self._subscription(stored_id, caller, feed, narrator).recall(earlier)

    async def fork(self, caller: Caller, thread: str, at: int | None) -> str:
        info = await self.info(caller, thread)
        at = at or info.length
        last = await self.team.threads.store.read_range(info.id, at - 1, at)
        # A copy from inside a run could run an approved call again, as often as it is made.
        if last and not caller.operator and getattr(last[0], "status", None) != "done":
            raise forbidden("fork anywhere but at the end of a finished run")
        return await self.team.threads.fork(info.id, at, into=prefix_of(owner_of(info)) + new_id())

    async def drain(self) -> None:
        """Take no more turns, and let those in flight finish."""
        self.turns.draining = True
        await self.turns.drain(self.drain_seconds)

    async def _submit(self, caller: Caller, turn: Turn, earlier: Sequence[ev.StoredEvent]) -> RunSubscription:
        if self.turns.draining:
            raise stopping()
        feed = await self.turns.submit(turn)
        watch = self._subscription(turn.thread, caller, feed, ResumableStream())
        return await watch.recall(earlier).begin()

    def _subscription(
        self, thread: str, caller: Caller, feed: Feed, narrator: ResumableStream
    ) -> RunSubscription:
        threads = self.team.threads
        return RunSubscription(threads, thread, caller, feed, narrator, show_reasoning=self.show_reasoning)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def parties(request: Request) -> tuple[Service, Caller]:
    return service_of(request), caller_of(request)


def new_id() -> str:
    return os.urandom(12).hex()


def _plain(value: Any) -> Any:
    """Python reads more than JSON can hold, such as NaN and lone surrogates; a turn must fit it."""
    try:
        return to_json(value)
    except ValueError:
        raise UsageError("The request holds JSON that is too deep, or is not valid Unicode.") from None


def _verdict(caller: Caller, asked: ev.Asked, choice: Choice) -> Verdict:
    if isinstance(choice, Rejection):
        return Verdict("reject", _plain(choice.reason), caller.id)
    if not isinstance(choice, Approval):
        if asked.kind != "question" and not caller.operator:
            raise forbidden("give a call its result")
        return Verdict("answer", _plain(choice.value), caller.id)
    if asked.kind == "question":
        raise UsageError(f"{asked.id!r} is a question. Answer it or reject it.")
    if not caller.may_approve(asked.kind, asked.tool):
        raise forbidden("approve this call")
    if choice.arguments is not None and not caller.operator:
        raise forbidden("edit a call's arguments")
    return Verdict("approve", _plain(choice.arguments), caller.id)
