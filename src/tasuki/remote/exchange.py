"""Getting one message to a remote agent at most once, and its reply back."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Protocol, cast

from a2a import types as a2a
from a2a.client import Client
from msgspec.structs import replace

from tasuki.errors import RemoteAgentError
from tasuki.events import DeliveryStatus, RemoteDelivery
from tasuki.remote.connection import Connection
from tasuki.remote.failures import Failure, as_failures, excerpt
from tasuki.remote.parts import Outgoing, text_of, to_message
from tasuki.remote.replies import RemoteReply, read_reply
from tasuki.remote.tasks import State, TaskReader

FIRST_RETRY_SECONDS = 0.5

_LONGEST_RETRY_SECONDS = 8
_POLL_SECONDS = (0.05, 2.0)
_SECONDS_TO_CANCEL = 3
_TASKS_TO_SEARCH = 100


class Ledger(Protocol):
    """Where the message's progress is kept, so that it outlives the process."""

    @property
    def delivery(self) -> RemoteDelivery | None: ...

    async def note(self, status: DeliveryStatus, message_id: str, context: str, task: str) -> None: ...


class Exchange:
    """One message and its reply. A message with no id is never sent: its task is only followed."""

    def __init__(self, connection: Connection, ledger: Ledger, reader: TaskReader, message: Outgoing) -> None:
        self._connection = connection
        self._agent = connection.agent
        self._ledger = ledger
        self._reader = reader
        self._message = message

    async def reply(self) -> RemoteReply | None:
        """Return the reply, or None if the message may have arrived and the service cannot say."""
        try:
            async with asyncio.timeout(self._agent.timeout):
                return await self._reply_with_retries()
        except TimeoutError:
            await self.cancel()
            raise self._error(
                Failure(f"did not answer within timeout={self._agent.timeout} seconds.")
            ) from None
        except Failure as failure:
            self._agent.known.card = None  # the service may have changed
            if failure.is_task_gone:
                await self._note("failed")
            raise self._error(failure) from None

    async def has_moved_on(self) -> bool:
        """Return True if a task that waited has since been given what it needs, by someone else."""
        with suppress(Failure, TimeoutError):
            async with asyncio.timeout(_SECONDS_TO_CANCEL):
                await self._ask_about(await self._connection.client(), self._message.task)
            return not self._reader.still_waits
        return False

    async def cancel(self) -> None:
        """Ask the service to stop the message's task. It may refuse, or be gone."""
        task = self._task if self._may_have_arrived else ""
        if self._status == "sent" and not task:
            with suppress(Failure, TimeoutError):
                async with asyncio.timeout(_SECONDS_TO_CANCEL):
                    found = await self._find(await self._connection.client())
                task = found.id if found else ""
        if task and await cancel_task(self._connection, task):
            await self._note("failed")

    @property
    def _status(self) -> DeliveryStatus | None:
        return self._ledger.delivery.status if self._ledger.delivery else None

    @property
    def _task(self) -> str:
        return self._ledger.delivery.task if self._ledger.delivery else ""

    @property
    def _may_have_arrived(self) -> bool:
        return self._status in ("sent", "accepted")

    async def _reply_with_retries(self) -> RemoteReply | None:
        failures = 0
        while True:
            try:
                return await self._try_once()
            except Failure as failure:
                if not failure.is_transient or failures >= self._agent.retries:
                    raise
            await asyncio.sleep(min(FIRST_RETRY_SECONDS * 2**failures, _LONGEST_RETRY_SECONDS))
            failures += 1

    async def _try_once(self) -> RemoteReply | None:
        if self._reader.is_settled:  # as when only the download of a file has failed
            return await self._outcome()
        client = await self._connection.client()
        is_tasuki = self._connection.is_tasuki
        if is_tasuki and not self._message.context:
            chosen = hashlib.blake2b(self._message.id.encode(), digest_size=16).hexdigest()
            self._message = replace(self._message, context=chosen)
        if self._status == "accepted" and self._task:
            await self._ask_about(client, self._task)
        elif self._may_have_arrived and not is_tasuki:
            found = await self._find(client)
            if found is None:
                await self._note("lost")
                return None
            await self._note("accepted", found.context_id, found.id)
            self._reader.take_snapshot(found)
        # A Tasuki team knows the message again, and takes up a task that its own crash cut short.
        if not self._reader.is_settled and self._message.id and (is_tasuki or not self._may_have_arrived):
            await self._send(client)
        if not self._reader.is_settled:
            await self._follow(client)
        return await self._outcome()

    async def _send(self, client: Client) -> None:
        is_first = not self._may_have_arrived
        if is_first:
            await self._note("sent")
        message = to_message(self._message, is_tasuki=self._connection.is_tasuki)
        try:
            await self._read(client.send_message(a2a.SendMessageRequest(message=message)))
        except Failure as failure:
            if not (is_first and failure.is_refusal and self._status == "sent"):
                raise
            await self._note("refused")
            if failure.is_transient or not (self._message.task and self._message.stands_alone):
                raise
            self._message = replace(self._message, task="")
            await self._send(client)
        if self._status != "accepted":
            raise Failure("ended its answer before it had begun.", is_transient=True)

    async def _follow(self, client: Client) -> None:
        """Wait for the task to stop: by its stream if it has one, and otherwise by asking."""
        if self._connection.card.capabilities.streaming:
            with suppress(Failure):  # as when it has just ended
                await self._read(client.subscribe(a2a.SubscribeToTaskRequest(id=self._task)))
        pause, longest = _POLL_SECONDS
        while not self._reader.is_settled:
            await asyncio.sleep(pause)
            await self._ask_about(client, self._task)
            pause = min(pause * 1.5, longest)

    async def _read(self, stream: AsyncIterator[a2a.StreamResponse]) -> None:
        with as_failures(self._connection.headers):
            async with aclosing(cast(AsyncGenerator[a2a.StreamResponse], stream)) as events:
                async for event in events:
                    if self._status != "accepted":
                        await self._note("accepted", *_ids_of(event))
                    self._reader.take(event)
                    if self._reader.is_settled:
                        return

    async def _ask_about(self, client: Client, task: str) -> None:
        with as_failures(self._connection.headers):
            self._reader.take_snapshot(await client.get_task(a2a.GetTaskRequest(id=task)))

    async def _find(self, client: Client) -> a2a.Task | None:
        """Return the task whose history has the message, if the service lists one."""
        try:
            tasks = await self._candidates(client)
        except Failure as failure:
            if failure.is_transient:
                raise
            return None
        wanted = self._message.id
        return next((task for task in tasks if any(each.message_id == wanted for each in task.history)), None)

    async def _candidates(self, client: Client) -> list[a2a.Task]:
        with as_failures(self._connection.headers):
            if self._task:
                return [await client.get_task(a2a.GetTaskRequest(id=self._task))]
            request = a2a.ListTasksRequest(
                context_id=self._message.context, page_size=_TASKS_TO_SEARCH, include_artifacts=True
            )
            return list((await client.list_tasks(request)).tasks)

    async def _outcome(self) -> RemoteReply:
        status = self._reader.task.status
        is_dead_end = status.state == State.TASK_STATE_REJECTED and not self._message.offers_hand_back
        if is_dead_end or status.state in (State.TASK_STATE_FAILED, State.TASK_STATE_CANCELED):
            await self._note("failed")
            ending = State.Name(status.state).removeprefix("TASK_STATE_").lower()
            reason = excerpt(text_of(status.message.parts), self._connection.headers)
            raise Failure(f"ended its task as {ending}{': ' if reason else '.'}{reason}")
        with as_failures(self._connection.headers):
            return await read_reply(self._reader, self._connection)

    async def _note(self, status: DeliveryStatus, context: str = "", task: str = "") -> None:
        message = self._message
        if status == "failed" and self._ledger.delivery:
            context, task = self._ledger.delivery.context, self._task
        await self._ledger.note(status, message.id, context or message.context, task or message.task)

    def _error(self, failure: Failure) -> RemoteAgentError:
        is_open = failure.is_transient and self._may_have_arrived
        has_task = is_open or (self._status == "refused" and bool(self._message.decisions))
        advice = " Resume the thread to ask where its task stands." if has_task else ""
        return RemoteAgentError(
            f"{self._agent.url} {failure}{advice}",
            agent=self._agent.name,
            status=failure.status,
            transient=is_open,
            input_refused=False,
        )


async def cancel_task(connection: Connection, task: str) -> bool:
    """Return True if the service has cancelled the task."""
    with suppress(Failure, TimeoutError), as_failures(connection.headers):
        async with asyncio.timeout(_SECONDS_TO_CANCEL):
            client = await connection.client()
            stopped = await client.cancel_task(a2a.CancelTaskRequest(id=task))
            return bool(stopped.status.state == State.TASK_STATE_CANCELED)
    return False


def _ids_of(event: a2a.StreamResponse) -> tuple[str, str]:
    """Return the context and the task that an event belongs to."""
    if event.HasField("task"):
        return event.task.context_id, event.task.id
    payload = getattr(event, event.WhichOneof("payload") or "message")
    return payload.context_id, payload.task_id
