"""Carrying out a client's message, once only however often it is sent."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from a2a import types as a2a
from a2a.utils.errors import PushNotificationNotSupportedError, UnsupportedOperationError

from tasuki import events as ev
from tasuki.errors import UsageError
from tasuki.server.a2a.parts import (
    caller_metadata,
    check_media_types,
    implied_decisions,
    run_input,
    stated_decisions,
)
from tasuki.server.a2a.records import TaskRecord, find_task, task_at
from tasuki.server.a2a.tasks import awaited_calls
from tasuki.server.errors import HTTPError, not_found
from tasuki.server.schemas import Choice, Reply, checked_thread_id
from tasuki.server.service import Service, digest, new_id
from tasuki.server.subscriptions import RunSubscription
from tasuki.server.turns import NOT_CRASHED

_LONGEST_MESSAGE_ID = 256


class Sent(NamedTuple):
    """A message's task, and the run that it started if it was new."""

    record: TaskRecord
    subscription: RunSubscription | None = None


async def send(service: Service, request: a2a.SendMessageRequest, path: str) -> Sent:
    """Start or continue a task. `path` is the one that the request came to."""
    message = request.message
    _check(request)
    if message.task_id:
        return await _continue(service, await find_task(service, message.task_id), message)
    if message.context_id:
        context = checked_thread_id(message.context_id, "contextId")
    else:
        context = await _new_context(service, request, path)
    latest = await _latest_task(service, context)
    if latest and stated_decisions(message):  # as a new message, it would close the calls that it decides
        return await _continue(service, latest, message)
    if latest and latest.has_message(message.message_id):
        return await _rejoin(service, latest)
    return await _run(service, context, message, message.message_id)


def _check(request: a2a.SendMessageRequest) -> None:
    message = request.message
    if request.configuration.HasField("task_push_notification_config"):
        raise PushNotificationNotSupportedError
    if message.role != a2a.Role.ROLE_USER:
        raise UsageError("A message's role must be ROLE_USER.")
    if len(message.message_id) > _LONGEST_MESSAGE_ID:
        raise UsageError(f"A messageId may have at most {_LONGEST_MESSAGE_ID} characters.")
    check_media_types(message)


async def _new_context(service: Service, request: a2a.SendMessageRequest, path: str) -> str:
    """Return a context that a retry of the very same request finds again.

    A client that has acted on the first task had its response, so it is not retrying but reusing an id.
    """
    context = digest(service.caller.id, path, request.SerializeToString(deterministic=True))
    latest = await _latest_task(service, context)
    if latest is None:
        return context
    requests = {
        event.request_id for event in latest.events if isinstance(event, ev.RunStarted | ev.RunResumed)
    }
    is_followed_up = any((request_id or "").startswith(latest.follow_up_id("")) for request_id in requests)
    is_abandoned = any(type(event) is ev.FrameAbandoned and not event.frame for event in latest.events)
    return new_id() if latest.start.seq > 1 or is_followed_up or is_abandoned else context


async def _continue(service: Service, record: TaskRecord, message: a2a.Message) -> Sent:
    if message.context_id not in ("", record.context):
        raise UsageError("The contextId is not that of the task. Leave it out, or give the task's.")
    choices = stated_decisions(message)
    if record.has_message(message.message_id) or (choices and _has_decided(record, choices)):
        return await _rejoin(service, record)
    if choices and not any(type(event) is ev.Asked and event.id in choices for event in record.events):
        return await _decide_for_jobs(service, record, choices)
    if record.is_terminal:
        raise UnsupportedOperationError("The task is over. Send the message with its contextId alone.")
    if record.status == "running":
        raise UnsupportedOperationError("The task is working. Wait for it, or send with its contextId alone.")
    if not choices and record.status == "paused":
        choices = implied_decisions(message, await awaited_calls(service, record))
    request_id = record.follow_up_id(message.message_id)
    if not choices:
        return await _run(service, record.context, message, request_id)
    return await _begun(service, await service.resume(record.context, choices, request_id=request_id))


async def _decide_for_jobs(service: Service, record: TaskRecord, choices: Mapping[str, Choice]) -> Sent:
    """Record decisions that the task does not wait for. A job's outcome is later reported in a new task."""
    subscription = await service.resume(record.context, choices)
    async for _ in subscription.chunks(lambda _: b""):
        pass
    if subscription.failure:
        raise subscription.failure
    return Sent(await find_task(service, record.id))


def _has_decided(record: TaskRecord, choices: Mapping[str, Choice]) -> bool:
    decided = {event.id: event for event in record.events if type(event) is ev.Decided}
    return all(key in decided and _is_same(choice, decided[key]) for key, choice in choices.items())


def _is_same(choice: Choice, decided: ev.Decided) -> bool:
    if choice.decision != decided.decision:
        return False
    value = choice.value if isinstance(choice, Reply) else getattr(choice, "arguments", decided.value)
    return bool(value == decided.value)


async def _run(service: Service, context: str, message: a2a.Message, request_id: str) -> Sent:
    given = run_input(service.team, message)
    metadata = caller_metadata(message)
    return await _begun(service, await service.send(context, given, metadata=metadata, request_id=request_id))


async def _rejoin(service: Service, record: TaskRecord) -> Sent:
    """Return the task of a resent message, and take it up if its process has died."""
    if record.status != "running" or await service.backend.turns.is_busy(record.info.id):
        return Sent(record)
    try:
        return await _begun(service, await service.resume(record.context, {}, if_crashed=True))
    except HTTPError as error:
        if error.problem.code != NOT_CRASHED:
            raise
    return Sent(await find_task(service, record.id))


async def _begun(service: Service, subscription: RunSubscription) -> Sent:
    """Return the task as it stood when the run began, since its subscription has all that came later."""
    record = await task_at(service, await service.info(subscription.thread), subscription.begun_at)
    if record is None:
        raise not_found()
    if not record.is_latest and subscription.is_exhausted:  # an old message, which the engine knew
        await subscription.finish()
        return Sent(record)
    return Sent(record.up_to(subscription.begun_at), subscription)


async def _latest_task(service: Service, context: str) -> TaskRecord | None:
    info = await service.find(context)
    return await task_at(service, info, info.length) if info else None
