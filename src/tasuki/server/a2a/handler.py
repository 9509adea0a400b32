"""A2A's operations, which the SDK calls for both bindings."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, nullcontext
from typing import NoReturn

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers.request_handler import RequestHandler, validate_request_params
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.utils.errors import (
    PushNotificationNotSupportedError,
    TaskNotCancelableError,
    UnsupportedOperationError,
)
from a2a.utils.task import apply_history_length, validate_history_length
from starlette.requests import Request

from tasuki.server.a2a.errors import a2a_errors
from tasuki.server.a2a.listing import list_tasks
from tasuki.server.a2a.records import find_task
from tasuki.server.a2a.sending import Sent, send
from tasuki.server.a2a.tasks import public_task
from tasuki.server.a2a.updates import TaskUpdates
from tasuki.server.service import Service


class ContextBuilder(DefaultServerCallContextBuilder):
    """Gives the handler its request, which has the caller."""

    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["request"] = request
        return context


class TeamHandler(RequestHandler):
    """It keeps nothing, so any server can answer for any task."""

    @validate_request_params
    async def on_message_send(self, params: a2a.SendMessageRequest, context: ServerCallContext) -> a2a.Task:
        with _service_for(context) as service:
            record, subscription = await _send(service, params, context)
            if record.status == "running" and not params.configuration.return_immediately:
                updates = TaskUpdates(service, record)
                with nullcontext() if subscription else service.reading():
                    await updates.wait(subscription)
                record = updates.record
            return apply_history_length(await public_task(service, record), params.configuration)

    @validate_request_params
    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _service_for(context) as service:
            record, subscription = await _send(service, params, context)
            with nullcontext() if subscription else service.reading():
                yield apply_history_length(await public_task(service, record), params.configuration)
                updates = TaskUpdates(service, record)
                stream = updates.stream(subscription) if record.status == "running" else updates.last()
                async with aclosing(stream):
                    async for update in stream:
                        yield update

    @validate_request_params
    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _service_for(context) as service, service.reading():
            record = await find_task(service, params.id)
            if record.is_terminal:
                raise UnsupportedOperationError("The task is over. Read it with GetTask.")
            yield await public_task(service, record)
            async with aclosing(TaskUpdates(service, record).stream(None)) as stream:
                async for update in stream:
                    yield update

    @validate_request_params
    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _service_for(context) as service:
            validate_history_length(params)
            return apply_history_length(
                await public_task(service, await find_task(service, params.id)), params
            )

    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        with _service_for(context) as service:
            return await list_tasks(service, params)

    @validate_request_params
    async def on_cancel_task(self, params: a2a.CancelTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _service_for(context) as service:
            record = await find_task(service, params.id)
            if record.is_terminal or record.status == "held":
                raise TaskNotCancelableError("The task is over, or a person has the conversation.")
            await service.backend.turns.cancel(record.info.id)
            if (await find_task(service, params.id)).is_latest:  # a message may have been queued behind it
                await service.team.abandon(record.info.id)
            record = await find_task(service, params.id)
            if record.status != "cancelled":
                raise TaskNotCancelableError("The task ended before it could be cancelled.")
            return await public_task(service, record)

    async def on_get_extended_agent_card(self, params: object, context: ServerCallContext) -> NoReturn:
        raise UnsupportedOperationError("This agent has no extended card.")

    async def _refuse_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise PushNotificationNotSupportedError

    on_create_task_push_notification_config = _refuse_push
    on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = _refuse_push
    on_delete_task_push_notification_config = _refuse_push


@contextmanager
def _service_for(context: ServerCallContext) -> Iterator[Service]:
    request = context.state["request"]
    with a2a_errors(request):
        yield Service(request)


async def _send(service: Service, params: a2a.SendMessageRequest, context: ServerCallContext) -> Sent:
    validate_history_length(params.configuration)
    return await send(service, params, context.state["request"].scope["path"])
