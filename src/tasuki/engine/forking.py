"""Forking a thread in place, so that its next message follows an earlier event."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.replay import replay
from tasuki.engine.steps.closing import abandon
from tasuki.errors import UsageError


def fork_in_place(cursor: FrameCursor, at: int) -> None:
    """Close the thread's open work, and take its root cursor back to just after event `at`."""
    thread = cursor.thread
    length = len(thread.events)
    if type(at) is not int or not 0 <= at <= length:
        raise UsageError(f"The thread has {length} events, so fork_at must be from 0 to that, not {at!r}.")
    if at == length:
        return
    if thread.holder:
        raise UsageError(
            f"{thread.holder} has this thread, so it cannot fork. Transfer it to an agent first."
        )
    if not thread.root.is_closed:
        abandon(cursor, "the conversation went back to an earlier point")
    cursor.record(ev.Forked(at=at))
    vars(thread).update(vars(replay(thread.events)))  # in place, since the journal and the runner hold it
    cursor.frame = thread.root
