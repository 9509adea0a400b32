"""The seam between the protocols and whatever runs a turn: this process, or workers elsewhere."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Any, Literal

from msgspec import Struct

from tasuki import events as ev
from tasuki._utils.callbacks import run_in_thread_if_sync
from tasuki.approvals import Answer, Approve, Decision, Reject
from tasuki.errors import CallbackError
from tasuki.result import Event, Result
from tasuki.server.callers import OWNER
from tasuki.server.errors import HTTPError
from tasuki.server.paging import PAGE
from tasuki.stores import Claim, OnBusy
from tasuki.stores.wrapper import StoreWrapper
from tasuki.team import Team

Feed = AsyncGenerator[Sequence[ev.LiveEvent], None]
"""Events in order, in batches that are never empty. Each is already saved, but for text deltas, a bonus."""

DepsFactory = Callable[[str | None, dict[str, Any]], Any]
"""Makes a run's deps from its thread's owner and metadata. It may be async."""

NOT_CRASHED = "not_crashed"

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 0.5


class Verdict(Struct, frozen=True):
    """A decision as JSON. `value` is the edited arguments, the reason or the answer."""

    decision: Literal["approve", "reject", "answer"]
    value: Any = None
    by: str | None = None

    def load(self) -> Decision:
        if self.decision == "answer":
            return Answer(self.value, self.by)
        return Approve(self.value, self.by) if self.decision == "approve" else Reject(self.value, self.by)


class Turn(Struct, frozen=True, kw_only=True):
    """A message or a resume that the server has already authorised. It fits JSON, through msgspec.

    Attributes:
        thread: The id in the store.
        request_id: The client's, or else a new one. Running a message twice under it is harmless.
        input: The message, or `None` to resume with `decisions`.
        metadata: What to add to the thread's metadata, beside its `owner`.
        keep: If false, the thread is new, and should be left in the store only if it waits for a person.
        if_crashed: Resume only if the run is still crashed once its thread is claimed.
    """

    thread: str
    request_id: str
    input: Any = None
    decisions: dict[str, Verdict] = {}
    owner: str | None = None
    metadata: dict[str, Any] = {}
    keep: bool = True
    if_crashed: bool = False


class Turns(ABC):
    """Runs turns for a server. A mounted app has no start-up, so connect to things on first use."""

    def __init__(self, team: Team[Any, Any, Any]) -> None:
        self.team = team
        self.draining = False

    @abstractmethod
    async def submit(self, turn: Turn) -> Feed:
        """Accept a turn, which then runs whether or not its feed is read, or raise `HTTPError` (429).

        The feed has the turn's own events, up to one `run_ended`. It raises whatever kept the turn from
        starting. A turn with nothing left to do gives the `last_stretch` of its run.
        """

    async def follow(self, thread: str, after: int, wait: bool = False) -> Feed:
        """A thread's events after `after`, while it is busy; with `wait`, for as long as they are read."""
        store, pause = self.team.threads.store, _FIRST_PAUSE
        while True:
            is_last = not await self.is_busy(thread) and (self.draining or not wait)
            if events := await store.read_range(thread, after, after + PAGE):
                after = events[-1].seq
                yield events
            if len(events) == PAGE:
                continue
            if is_last:
                return
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE)  # briefly at first, as most turns are short

    async def is_busy(self, thread: str) -> bool:
        """Whether more events are on their way."""
        return (await self.team.threads.info(thread)).status == "running"

    async def cancel(self, thread: str) -> bool:
        """Stop the thread's run. False if none was running."""
        return await self.team.threads.cancel(thread)

    async def drain(self, seconds: float) -> None:
        """The server is stopping and submits no more: finish within `seconds`. It may be called twice."""
        self.draining = True


async def run_turn(
    team: Team[Any, Any, Any],
    turn: Turn,
    deps: DepsFactory | None = None,
    on_event: Callable[[Event], Any] | None = None,
    *,
    saved_only: bool = False,
) -> Result[Any, Any]:
    """Run a turn here and now, as a server or a worker does."""
    metadata = turn.metadata | ({OWNER: turn.owner} if turn.owner else {})
    made = deps and await _make_deps(deps, team, turn, metadata)
    if turn.if_crashed:
        team = team.override(store=_CrashedOnly(team.threads.store))
    if turn.input is None:
        decisions = {pending: verdict.load() for pending, verdict in turn.decisions.items()}
        return await team.resume(turn.thread, decisions, deps=made, on_event=on_event, saved_only=saved_only)
    thread = turn.thread if turn.keep else None
    result = await team.run(
        turn.input,
        thread=thread,
        metadata=metadata,
        request_id=turn.request_id,
        deps=made,
        on_event=on_event,
        saved_only=saved_only,
    )
    if thread is None and result.thread:  # it paused, and was stored under an id that is not its owner's
        await team.threads.fork(result.thread, into=turn.thread)
        await team.threads.delete(result.thread)
        result.thread = turn.thread
    return result


class _CrashedOnly(StoreWrapper):
    """Grants a claim only on a crashed run, so that a late recovery neither disturbs nor repeats another."""

    async def claim(self, thread: str, on_busy: OnBusy, on_interrupt: Callable[[], None]) -> Claim:
        claim = await super().claim(thread, "queue", on_interrupt)
        if claim.info is None or claim.info.status != "running":
            await claim.release()
            raise HTTPError(409, NOT_CRASHED, "The run has already gone on.")
        return claim


def last_stretch(events: Sequence[ev.StoredEvent]) -> Sequence[ev.StoredEvent]:
    """The events since a run last started, resumed or was moved by a person."""
    for index in reversed(range(len(events))):
        event = events[index]
        if isinstance(event, ev.RunStarted | ev.RunResumed) or getattr(event, "trigger", "") == "person":
            return events[index:]
    return events


def begins(turn: Turn, event: ev.StoredEvent) -> bool:
    if turn.input is None:
        return type(event) is ev.RunResumed
    return type(event) is ev.RunStarted and event.request_id == turn.request_id


def run_of(turn: Turn, events: list[ev.StoredEvent]) -> list[ev.StoredEvent]:
    if turn.input is None:
        return events
    start = next((n for n, event in enumerate(events) if begins(turn, event)), len(events))
    later = (n for n in range(start + 1, len(events)) if type(events[n]) is ev.RunStarted)
    return events[start : next(later, None)]


async def _make_deps(deps: DepsFactory, team: Team[Any, Any, Any], turn: Turn, new: dict[str, Any]) -> Any:
    info = await team.threads.store.info(turn.thread) if turn.keep else None
    try:
        return await run_in_thread_if_sync(deps, turn.owner, (info.metadata if info else {}) | new)
    except HTTPError:
        raise
    except Exception as error:
        raise CallbackError("The deps factory failed") from error
