"""An agent on the a2a-sdk's own server, which knows nothing of Tasuki."""

import asyncio
import socket
from contextlib import AsyncExitStack, asynccontextmanager

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette

DESCRIPTION = "Refunds and invoices."


async def answer(task, text="Refunded."):
    await task.add_artifact([new_text_part(text)])
    await task.complete()


async def ask(task, question="Which order?"):
    await task.requires_input(task.new_agent_message([new_text_part(question)]))


class Service(AgentExecutor):
    """Takes each message with the next of `steps`, a function of a `TaskUpdater`. The last one repeats.

    Attributes:
        received: The messages that reached the agent.
        requests: The path and the headers of each HTTP request.
        intercept: Gives an ASGI app to answer a request in the service's place, or None.
    """

    def __init__(self, steps, *, streaming=True, binding="JSONRPC", names=None, has_tasks=True):
        self.steps, self.has_tasks = list(steps or [answer]), has_tasks
        self.received, self.cancelled, self.requests = [], [], []
        self.intercept = lambda scope: None
        self._options = (streaming, binding, names)

    def at(self, url):
        self.url = url
        streaming, binding, names = self._options
        card = AgentCard(
            name="Billing",
            description=DESCRIPTION,
            version="1",
            supported_interfaces=[
                AgentInterface(url=f"{names or url}/rpc", protocol_binding=binding, protocol_version="1.0")
            ],
            capabilities=AgentCapabilities(streaming=streaming),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id="refund", name="Refund", description="Refunds.", tags=["billing"])],
        )
        self.handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        if binding == "JSONRPC":
            routes = create_jsonrpc_routes(self.handler, "/rpc")
        else:
            routes = create_rest_routes(self.handler, path_prefix="/rpc")
        self.app = Starlette(routes=[*create_agent_card_routes(card), *routes])
        return self

    @property
    def texts(self):
        return ["".join(part.text for part in message.parts) for message in self.received]

    @property
    def contexts(self):
        return [message.context_id for message in self.received]

    def message_of(self, task):
        return next(message for message in reversed(self.received) if message.task_id == task.task_id)

    async def __call__(self, scope, receive, send):
        self.requests.append((scope["path"], {k.decode(): v.decode() for k, v in scope["headers"]}))
        await (self.intercept(scope) or self.app)(scope, receive, send)

    async def execute(self, context, event_queue):
        self.received.append(context.message)
        if self.has_tasks and not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        await step(TaskUpdater(event_queue, context.task_id, context.context_id))

    async def cancel(self, context, event_queue):
        self.cancelled.append(context.task_id)
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


@asynccontextmanager
async def hosted(make_app):
    """Serve the app that `make_app` gives for an address of this machine, and yield the address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        config = uvicorn.Config(make_app(url), lifespan="off", log_config=None, interface="asgi3")
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        await server.startup([listener])
        try:
            yield url
        finally:
            for each in server.servers:
                each.close()
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            for task in (tasks := list(server.server_state.tasks)):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


class Services(AsyncExitStack):
    async def __call__(self, *steps, **options):
        service = Service(steps, **options)
        await self.enter_async_context(hosted(service.at))
        self.push_async_callback(service.handler.aclose)
        return service


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
