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
from tasuki.completion import ToolSpec
from tasuki.errors import CallbackError, StateError, UsageError
from tasuki.limits import Limits
from tasuki.options import ResumeOptions, WhenBusy
from tasuki.page_tools import offer_page_tools
from tasuki.result import Event, Result
from tasuki.server.callers import OWNER, owner_of
from tasuki.server.errors import HTTPError
from tasuki.server.paging import PAGE
from tasuki.stores import ThreadInfo
from tasuki.team import Team

Feed = AsyncGenerator[Sequence[ev.LiveEvent], None]
"""Events in order, in batches that are never empty. Each that has a `seq` is already saved."""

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
        if self.decision == "approve":
            return Approve(self.value, self.by)
        return Reject(self.value, self.by)


class Turn(Struct, frozen=True, kw_only=True):
    """A message or a resume that the server has already authorised. It fits JSON, through msgspec.

    Attributes:
        thread: The id in the store.
        request_id: The client's, or else a new one. Running a message twice under it is harmless.
        input: The message, or `None` to resume with `decisions`.
        metadata: What to add to the thread's metadata, beside its `owner`.
        keep: If false, the thread is new, and should be left in the store only if `must_keep` says so.
        if_crashed: Resume only if the run is still crashed once its thread is claimed.
        state: Values for fields of the state.
        fork_at: The event that the message follows, if that is not the thread's last.
        limits: The caller's own bounds, by name.
        max_runs: The caller's own limit on their runs in flight.
        page_tools: The tools that the caller's page offers.
        without_tools: The turn is for the team's model alone.
        stoppable: It is stopped if its client leaves.
        on_busy: In place of the team's.
        unattended: The thread's user does not wait for it, so `notify` is told of its answer.
    """

    thread: str
    request_id: str
    input: Any = None
    decisions: dict[str, Verdict] = {}
    owner: str | None = None
    metadata: dict[str, Any] = {}
    keep: bool = True
    if_crashed: bool = False
    state: dict[str, Any] | None = None
    fork_at: int | None = None
    limits: dict[str, Any] | None = None
    max_runs: int | None = None
    page_tools: tuple[ToolSpec, ...] = ()
    without_tools: bool = False
    stoppable: bool = False
    on_busy: WhenBusy | None = None
    unattended: bool = False


class Turns(ABC):
    """Runs turns for a server. A mounted app has no start-up, so connect to things on first use."""

    def __init__(self, team: Team[Any, Any, Any]) -> None:
        self.team = team
        self.draining = False

    @abstractmethod
    async def submit(self, turn: Turn) -> Feed:
        """Accept a turn, which then runs whether or not its feed is read, or raise `HTTPError` (429).

        The feed has the turn's own events, up to one `run_ended`. It raises whatever kept the turn from
        starting. A turn that starts no run gives the `last_stretch` of the one that it belongs to: it had
        nothing left to do, it only decided on jobs, or its message joined another's run.
        """

    async def follow(self, thread: str, after: int, wait: bool = False) -> Feed:
        """Yield a thread's events after `after` while it is busy, or with `wait`, while they are read."""
        store = self.team.threads.store
        pause = _FIRST_PAUSE
        while True:
            is_last = not await self.is_busy(thread) and (self.draining or not wait)
            events = await store.read_range(thread, after, after + PAGE)
            if events:
                after = events[-1].seq
                yield events
            if len(events) == PAGE:
                continue
            if is_last:
                return
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, _LONGEST_PAUSE)  # briefly at first, as most turns are short

    def live_feed(self, thread: str) -> Feed | None:
        """Return the whole feed of the thread's turn, drafts and progress included, if it runs here."""
        return None

    async def is_busy(self, thread: str) -> bool:
        """Return True if more events are on their way."""
        return (await self.team.threads.info(thread)).status == "running"

    async def cancel(self, thread: str) -> bool:
        """Stop the thread's run and its jobs. Return False if there was nothing to stop."""
        return await self.team.threads.cancel(thread)

    async def stop(self, turn: Turn) -> None:
        """Stop a turn whose client has left, before any further effect.

        Override this if turns can queue, so that one which has yet to start is dropped, and no other stops.
        """
        await self.team.threads.store.interrupt(turn.thread)  # its jobs go on

    async def watch(self) -> None:  # noqa: B027 - workers watch for themselves
        """Keep deadlines and take up jobs that were cut off, until cancelled, if turns run here."""

    async def drain(self, seconds: float) -> None:
        """Finish within `seconds`, because the server is stopping. It may be called twice."""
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
    if turn.without_tools:
        team = team.without_tools()
    made = await _make_deps(deps, team, turn) if deps else None
    options: ResumeOptions = {
        "limits": Limits(**turn.limits) if turn.limits else None,
        "on_event": on_event,
        "saved_only": saved_only,
        "request_id": turn.request_id,
        "on_busy": turn.on_busy,
        "unattended": turn.unattended,
    }
    with offer_page_tools(turn.page_tools):
        if turn.input is not None:
            return await _send(team, turn, made, options)
        if turn.if_crashed:
            return await _recover(team, turn, made, options)
        decisions = {pending_id: verdict.load() for pending_id, verdict in turn.decisions.items()}
        return await team.resume(turn.thread, decisions, deps=made, **options)


async def watch_team(team: Team[Any, Any, Any], deps: DepsFactory | None = None) -> None:
    """Run `team.watch`, with each thread's deps made for its owner, as a server or a worker does."""

    async def deps_for(info: ThreadInfo) -> Any:
        return await run_in_thread_if_sync(deps, owner_of(info), dict(info.metadata)) if deps else None

    await team.watch(deps_for=deps_for)


def must_keep(events: Sequence[ev.LiveEvent]) -> bool:
    """Return True if a run that was not to be kept waits for a person, has jobs, or has files to fetch."""
    if any(isinstance(event, ev.FileSent | ev.JobStarted) for event in events):
        return True
    return bool(events) and getattr(events[-1], "status", "") in ("paused", "held")


async def _send(team: Team[Any, Any, Any], turn: Turn, deps: Any, options: ResumeOptions) -> Result[Any, Any]:
    try:
        result = await team.run(
            turn.input,
            thread=turn.thread if turn.keep else None,
            keep_as=turn.thread,
            deps=deps,
            state=turn.state,
            metadata=_metadata(turn),
            fork_at=turn.fork_at,
            **options,
        )
    except StateError as error:
        if turn.state and error.result is None:  # the run never started
            raise UsageError(str(error)) from None
        raise
    if result.thread is None and must_keep(result.events):
        await team.threads.keep(result, turn.thread)
        result.thread = turn.thread
    return result


async def _recover(
    team: Team[Any, Any, Any], turn: Turn, deps: Any, options: ResumeOptions
) -> Result[Any, Any]:
    result = await team.recover(turn.thread, deps=deps, **options)
    if result is None:
        raise HTTPError(409, NOT_CRASHED, "The run has already gone on.")
    return result


def _metadata(turn: Turn) -> dict[str, Any]:
    return turn.metadata | {OWNER: turn.owner} if turn.owner else turn.metadata


def last_stretch(events: Sequence[ev.StoredEvent]) -> Sequence[ev.StoredEvent]:
    """Return the events since a run last started, resumed or was moved by a person."""
    for index in reversed(range(len(events))):
        event = events[index]
        if isinstance(event, ev.RunStarted | ev.RunResumed) or getattr(event, "trigger", "") == "person":
            return events[index:]
    return events


def turn_id(arrival: ev.RunStarted | ev.Steered) -> str:
    """Return an id for a message's arrival, by which its answers can be told from those of others."""
    return arrival.run if isinstance(arrival, ev.RunStarted) else f"joined{arrival.seq:08}"


def has_message_of(turn: Turn, event: ev.LiveEvent) -> bool:
    return isinstance(event, ev.RunStarted | ev.Steered) and event.request_id == turn.request_id


def run_of(turn: Turn, events: list[ev.StoredEvent]) -> list[ev.StoredEvent]:
    """Return the events of the turn's run, if `events` hold it."""
    if turn.input is None:
        return events
    arrival = next((n for n, event in enumerate(events) if has_message_of(turn, event)), None)
    if arrival is None:
        return []
    starts = [n for n, event in enumerate(events) if type(event) is ev.RunStarted]
    first = max((start for start in starts if start <= arrival), default=0)
    return events[first : min((start for start in starts if start > arrival), default=None)]


async def _make_deps(deps: DepsFactory, team: Team[Any, Any, Any], turn: Turn) -> Any:
    info = await team.threads.store.info(turn.thread) if turn.keep else None
    stored = info.metadata if info else {}
    try:
        return await run_in_thread_if_sync(deps, turn.owner, stored | _metadata(turn))
    except HTTPError:
        raise
    except Exception as error:
        raise CallbackError("The deps factory failed") from error
