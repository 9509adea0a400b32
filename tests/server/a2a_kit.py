"""The official A2A client, with short ways to say what tests say often."""

import os
from contextlib import asynccontextmanager

from a2a import types as a2a
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_data_parts, get_text_parts, new_data_part
from server.kit import as_, serving

BINDINGS = ["JSONRPC", "HTTP+JSON"]


class Peer:
    def __init__(self, http, streaming, waiting):
        self.http = http
        self.streaming = streaming
        self.client = waiting

    async def send(self, *parts, configuration=None, **fields):
        request = a2a.SendMessageRequest(message=message(*parts, **fields), configuration=configuration)
        (response,) = [response async for response in self.client.send_message(request)]
        return response.task

    def stream(self, *parts, **fields):
        return self.streaming.send_message(a2a.SendMessageRequest(message=message(*parts, **fields)))

    def subscribe(self, task):
        return self.streaming.subscribe(a2a.SubscribeToTaskRequest(id=task.id))

    async def get(self, task, **fields):
        return await self.client.get_task(a2a.GetTaskRequest(id=task.id, **fields))

    async def cancel(self, task):
        return await self.client.cancel_task(a2a.CancelTaskRequest(id=task.id))

    async def list(self, **fields):
        return await self.client.list_tasks(a2a.ListTasksRequest(**fields))


async def peer_of(http, binding="JSONRPC"):
    options = {"httpx_client": http, "supported_protocol_bindings": [binding]}
    url = str(http.base_url)
    clients = [await create_client(url, ClientConfig(streaming=on, **options)) for on in (True, False)]
    return Peer(http, *clients)


@asynccontextmanager
async def served(team, binding="JSONRPC", who=None, **options):
    async with serving(team, a2a=True, **options) as http:
        http.headers.update(as_(who) if who else {})
        yield await peer_of(http, binding)


def message(*parts, **fields):
    fields = {"message_id": os.urandom(4).hex(), "role": a2a.Role.ROLE_USER} | fields
    return a2a.Message(parts=map(_part, parts), **fields)


def _part(part):
    if isinstance(part, a2a.Part):
        return part
    return a2a.Part(text=part) if isinstance(part, str) else new_data_part(part)


def state(task):
    return a2a.TaskState.Name(task.status.state).removeprefix("TASK_STATE_")


def answer(task):
    return next(
        (part for item in task.artifacts if item.artifact_id == "answer" for part in item.parts), None
    )


def pending(task):
    return get_data_parts(task.status.message.parts)[0]["pending"]


def decide(task, decision="approve", **fields):
    return {"decisions": {pending(task)[0]["id"]: {"decision": decision, **fields}}}


def said(task):
    return ["".join(get_text_parts(item.parts)) for item in task.history]


async def read(stream):
    return [response async for response in stream]
