"""Listing a caller's tasks, last changed first."""

from __future__ import annotations

from a2a import types as a2a
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from a2a.utils.task import (
    ListTasksCursor,
    apply_history_length,
    decode_list_tasks_cursor,
    encode_list_tasks_cursor,
    validate_history_length,
    validate_page_size,
)

from tasuki.errors import UsageError
from tasuki.server.a2a.records import find_task, read_tasks
from tasuki.server.a2a.tasks import milliseconds_of, public_task
from tasuki.server.service import Service
from tasuki.stores import ThreadInfo

MOST_THREADS = 500
"""A list must count its tasks, and no index has them. So it covers only the threads that changed last."""


async def list_tasks(service: Service, request: a2a.ListTasksRequest) -> a2a.ListTasksResponse:
    size = request.page_size if request.HasField("page_size") else DEFAULT_LIST_TASKS_PAGE_SIZE
    validate_page_size(size)
    validate_history_length(request)
    after = decode_list_tasks_cursor(request.page_token)
    if request.page_token and after is None:
        raise UsageError("The pageToken must be the nextPageToken of an earlier page.")
    matches = await _matches(service, request)
    rest = [match for match in matches if after is None or match.sort_key() < after.sort_key()]
    tasks = [await public_task(service, await find_task(service, match.task_id)) for match in rest[:size]]
    return a2a.ListTasksResponse(
        tasks=[apply_history_length(task, request) for task in tasks],
        next_page_token=encode_list_tasks_cursor(rest[size - 1]) if len(rest) > size else "",
        page_size=size,
        total_size=len(matches),
    )


async def _matches(service: Service, request: a2a.ListTasksRequest) -> list[ListTasksCursor]:
    """Return only each task's place in the order, so that no more than one task's events are in memory."""
    since = request.status_timestamp_after.ToNanoseconds()
    matches = []
    for info in await _threads(service, request.context_id):
        async for record in read_tasks(service, info):
            changed = milliseconds_of(record) * 1_000_000
            if changed >= since and request.status in (a2a.TaskState.TASK_STATE_UNSPECIFIED, record.state):
                matches.append(ListTasksCursor(changed, record.id))
    return sorted(matches, key=ListTasksCursor.sort_key, reverse=True)


async def _threads(service: Service, context: str) -> list[ThreadInfo]:
    if context:
        info = await service.find(context)
        return [info] if info else []
    return await service.latest_threads(MOST_THREADS)
