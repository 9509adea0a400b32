"""Finding tasks in a journal. A task is one message's run, with its resumes and its follow-up messages."""

from __future__ import annotations

import base64
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from functools import cached_property

from a2a.types import TaskState
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import TaskNotFoundError

from tasuki import events as ev
from tasuki.server.paging import PAGE, run_through
from tasuki.server.service import Service
from tasuki.stores import ThreadInfo

_TASK_ID = re.compile(r"([\w-]+)\.([1-9][0-9]{0,8})\.\w+", re.ASCII)
_FOLLOW_UP = re.compile(r"tasuki-task-([1-9][0-9]{0,8}):(.*)", re.DOTALL)

_STATES = {
    "running": TaskState.TASK_STATE_WORKING,
    "paused": TaskState.TASK_STATE_INPUT_REQUIRED,
    "held": TaskState.TASK_STATE_INPUT_REQUIRED,
    "done": TaskState.TASK_STATE_COMPLETED,
    "failed": TaskState.TASK_STATE_FAILED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
}
_ONCE_SUPERSEDED: dict[str, ev.Status] = {"running": "cancelled", "paused": "cancelled", "held": "done"}


@dataclass(kw_only=True)
class TaskRecord:
    """A task's events, as they stood when `info` was read. `context` is the caller's id for its thread."""

    info: ThreadInfo
    context: str
    start: ev.RunStarted | ev.RunResumed
    events: list[ev.StoredEvent]
    is_latest: bool = True

    @property
    def id(self) -> str:
        """It says where the task is stored. The run's id tells it from a task of a deleted thread."""
        context = base64.urlsafe_b64encode(self.context.encode()).decode().rstrip("=")
        return f"{context}.{self.start.seq}.{self.start.run}"

    @cached_property
    def last_change(self) -> ev.RunStarted | ev.RunResumed | ev.RunEnded:
        """The event that gave the task its status."""
        return next(
            event
            for event in reversed(self.events)
            if isinstance(event, ev.RunStarted | ev.RunResumed | ev.RunEnded)
        )

    @property
    def ending(self) -> ev.RunEnded | None:
        return self.last_change if isinstance(self.last_change, ev.RunEnded) else None

    @property
    def status(self) -> ev.Status:
        """A crashed run counts as running, because it will be resumed."""
        status = self.ending.status if self.ending else "running"
        return status if self.is_latest else _ONCE_SUPERSEDED.get(status, status)

    @property
    def state(self) -> TaskState:
        return _STATES[self.status]

    @property
    def is_terminal(self) -> bool:
        return self.state in TERMINAL_TASK_STATES

    def follow_up_id(self, message_id: str) -> str:
        """Return the request id that marks a message as part of this task."""
        return f"tasuki-task-{self.start.seq}:{message_id}"

    def has_message(self, message_id: str) -> bool:
        """Return True if the message has taken effect. Decisions that a guardrail blocked have not."""
        latest = None
        for event in self.events:
            if isinstance(event, ev.RunStarted | ev.RunResumed | ev.Steered):
                latest = message_id_of(event)
            if latest == message_id and isinstance(event, ev.RunStarted | ev.Steered | ev.Decided):
                return True
        return False

    def up_to(self, seq: int) -> TaskRecord:
        """Return the task as it stood when it last started or resumed, at or before event `seq`."""
        begun = max(
            e.seq for e in self.events if e.seq <= seq and isinstance(e, ev.RunStarted | ev.RunResumed)
        )
        events = [event for event in self.events if event.seq <= begun]
        return TaskRecord(info=self.info, context=self.context, start=self.start, events=events)


def message_id_of(event: ev.RunStarted | ev.RunResumed | ev.Steered) -> str:
    follow_up = _FOLLOW_UP.fullmatch(event.request_id or "")
    return follow_up[2] if follow_up else event.request_id or ""


async def find_task(service: Service, task_id: str) -> TaskRecord:
    """Return one of the caller's tasks, or raise."""
    match = _TASK_ID.fullmatch(task_id)
    info = await service.find(_decoded(match[1])) if match else None
    if match and info:
        async with aclosing(read_tasks(service, info, int(match[2]))) as records:
            record = await anext(records, None)
        if record and record.id == task_id:
            return record
    raise TaskNotFoundError


async def task_at(service: Service, info: ThreadInfo, seq: int) -> TaskRecord | None:
    """Return the task that holds event `seq`, or else the last before it."""
    run = await run_through(service.store, info.id, seq)
    if not run:
        return None
    found = None
    async with aclosing(read_tasks(service, info, _followed_task(run[0]) or run[0].seq)) as records:
        async for record in records:
            found = record if record.start.seq <= seq else found
            if record.events[-1].seq >= seq:
                break
    return found


async def read_tasks(service: Service, info: ThreadInfo, first: int = 1) -> AsyncGenerator[TaskRecord, None]:
    """Yield a thread's tasks from event `first` on, reading no further than is wanted."""
    context = service.caller.shown_id(info.id)
    record: TaskRecord | None = None
    is_done = True
    for after in range(first - 1, info.length, PAGE):
        for event in await service.store.read_range(info.id, after, min(after + PAGE, info.length)):
            if isinstance(event, ev.RunStarted | ev.RunResumed) and (is_done or _supersedes(event, record)):
                if record:
                    record.is_latest = False
                    yield record
                record = TaskRecord(info=info, context=context, start=event, events=[])
                is_done = False
            if record and not is_done:  # a person may yet post or transfer, and a finished task never changes
                record.events.append(event)
                is_done = isinstance(event, ev.RunEnded) and event.status == "done"
    if record:
        yield record


def _supersedes(event: ev.RunStarted | ev.RunResumed, record: TaskRecord | None) -> bool:
    return isinstance(event, ev.RunStarted) and not (record and _followed_task(event) == record.start.seq)


def _followed_task(event: ev.StoredEvent) -> int:
    """Return the start of the task that a follow-up message belongs to, or 0 for any other event."""
    follow_up = isinstance(event, ev.RunStarted) and _FOLLOW_UP.fullmatch(event.request_id or "")
    return min(int(follow_up[1]), event.seq) if follow_up else 0


def _decoded(context: str) -> str:
    try:
        return base64.urlsafe_b64decode(f"{context}==").decode()
    except ValueError:
        raise TaskNotFoundError from None
