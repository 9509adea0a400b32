"""Rebuilding a thread from events that were stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.completion import Request
from tasuki.engine.journal.apply_runs import note_request
from tasuki.engine.journal.fold import apply
from tasuki.engine.journal.format1 import Format1Reader, count_format1_events
from tasuki.engine.journal.patches import fitting
from tasuki.engine.journal.sent import restore
from tasuki.engine.journal.thread import Thread
from tasuki.errors import StoreError
from tasuki.messages import Message

_Apply = Callable[[ev.StoredEvent], None]


class PastCall(NamedTuple):
    """A model call on record: the thread as it stood, what the agent could see, and what it was sent."""

    thread: Thread
    visible: list[Message]
    request: Request


def replay(events: Sequence[ev.StoredEvent]) -> Thread:
    """Return the thread that a whole journal implies."""
    thread = Thread()
    old = count_format1_events(events)
    apply_old: _Apply = Format1Reader(thread).apply
    apply_new: _Apply = partial(apply, thread)
    if has_fork(events):
        branch = _Branch(thread, events)
        apply_old = partial(branch.apply, apply_old)
        apply_new = partial(branch.apply, apply_new)
    _apply_checked(thread, events[:old], apply_old)
    _apply_checked(thread, events[old:], apply_new)
    return thread


def has_fork(events: Sequence[ev.StoredEvent]) -> bool:
    return any(type(event) is ev.Forked for event in events)


def extend(thread: Thread, events: Sequence[ev.StoredEvent]) -> None:
    """Apply the events that another process has added. They must not hold a fork."""
    _apply_checked(thread, events, partial(apply, thread))


def past_call(events: Sequence[ev.StoredEvent], seq: int) -> PastCall:
    """Rebuild the model call that is event `seq`."""
    event = events[seq - 1]
    earlier = events[: seq - 1]
    if seq <= count_format1_events(events):
        thread = Thread()
        reader = Format1Reader(thread)
        _apply_checked(thread, earlier, reader.apply)
        digest = thread.frames[event.frame].prompts[event.agent]
        visible = reader.visible(event)
        messages, prefix = reader.sent(event, digest)
    else:
        thread = replay(earlier)
        if isinstance(event, ev.JobEvent):
            thread = thread.jobs[event.job].thread
            earlier = thread.events
            event = event.event
        frame = thread.frames[event.frame]
        digest = frame.prompts[event.agent]
        visible = frame.history.visible(frame.member)
        view = frame.history.view(frame.member, digest)
        messages, prefix = view.messages, view.prefix
    request = Request(
        agent=event.agent,
        brief=thread.prompts[digest],
        messages=messages,
        require_tool=getattr(event, "require_tool", False),
        prefix=prefix,
    )
    if sent := getattr(event, "sent", None):
        request = restore(earlier, request, sent)
    return PastCall(thread=thread, visible=visible, request=request)


class _Branch:
    """Applies only the events of a journal's lineage, so a replay takes one pass however often it forked."""

    def __init__(self, thread: Thread, events: Sequence[ev.StoredEvent]) -> None:
        self._thread = thread
        self._lineage = {event.seq for event in ev.lineage(events)[0]}
        self._run: ev.RunStarted | None = None

    def apply(self, apply_one: _Apply, event: ev.StoredEvent) -> None:
        if type(event) is ev.RunStarted:
            self._run = event
        if event.seq in self._lineage:
            apply_one(event)
            return
        if (
            isinstance(event, ev.JobEvent | ev.JobCancelled | ev.JobFinished)
            and event.job in self._thread.jobs
        ):
            self._apply_to_kept_job(event)
            return
        self._thread.events.append(event)
        self._thread.left_behind.add(event, self._run)
        if isinstance(event, ev.RunStarted | ev.Steered):
            note_request(self._thread, event, self._run)
        elif type(event) is ev.JobStarted:
            self._thread.last_job = event.job

    def _apply_to_kept_job(self, event: ev.JobEvent | ev.JobCancelled | ev.JobFinished) -> None:
        """A job that began before the fork does not go back. Its writes stand, where they still fit."""
        fitted = event
        if type(event) is ev.JobFinished:
            fitted = replace(event, changes=tuple(fitting(self._thread.root.scope.state, event.changes)))
        apply(self._thread, fitted)
        self._thread.events[-1] = event


def _apply_checked(thread: Thread, events: Sequence[ev.StoredEvent], apply_one: _Apply) -> None:
    for event in events:
        try:
            if event.seq != len(thread.events) + 1:
                raise IndexError(f"it should be number {len(thread.events) + 1}")
            apply_one(event)
        except (LookupError, TypeError, AssertionError) as error:
            raise StoreError(
                f"The journal is damaged at event {event.seq} ({event.type}): {error}. "
                "Fork the thread from an earlier event."
            ) from error
