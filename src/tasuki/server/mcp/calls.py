"""One call to a tool: its runs, and the user's decisions between them."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server.context import ServerRequestContext
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.types import Message

from tasuki.errors import UsageError
from tasuki.server import public_events as public
from tasuki.server.errors import as_http_error
from tasuki.server.mcp.elicitation import can_elicit, choice_in, form_for
from tasuki.server.mcp.results import progress_of, refusal, tool_result
from tasuki.server.mcp.tools import Ask, Check, Decide
from tasuki.server.paging import run_through
from tasuki.server.peers import is_typed_input
from tasuki.server.schemas import Outcome, checked_thread_id
from tasuki.server.service import Service, digest
from tasuki.server.subscriptions import RunSubscription

Context = ServerRequestContext[Any, Request]
Result = types.CallToolResult | types.InputRequiredResult

_MOST_POSTS = 20
_FORMS = types.ClientCapabilities(
    elicitation=types.ElicitationCapability(form=types.FormElicitationCapability())
)


def request_of(context: Context) -> Request:
    assert context.request is not None  # it is only ever served over HTTP
    return context.request


class ToolCall:
    """A cancelled call stops its run, as a closed chat stream does."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._has_ended = asyncio.Event()
        self._service = Service(Request(request_of(context).scope, self._receive))
        self._may_elicit = context.session.check_client_capability(_FORMS)
        self._thread: str | None = None
        self._progress = 0
        self._posts: list[str] = []

    async def run(self, arguments: Ask | Decide | Check, params: types.CallToolRequestParams) -> Result:
        try:
            if params.request_state is None:
                outcome = await self._start(arguments)
            else:  # it is only a thread's id, so a client that changes it gains no rights
                thread = checked_thread_id(params.request_state, "requestState")
                outcome = await self._go_on(thread, params.input_responses or {})
            return await self._settle(outcome)
        except Exception as error:
            return refusal(as_http_error(error).problem.message, self._thread)
        finally:
            self._has_ended.set()

    async def _receive(self) -> Message:
        """The SDK watches the connection, and cancels the call. The service takes that as a disconnect."""
        await self._has_ended.wait()
        return {"type": "http.disconnect"}

    async def _start(self, arguments: Ask | Decide | Check) -> Outcome:
        service = self._service
        if isinstance(arguments, Check):
            return await self._latest(arguments.thread)
        if isinstance(arguments, Decide):
            return await self._read(
                await service.resume(arguments.thread, arguments.decisions, stoppable=True)
            )
        message = arguments.message
        if not (isinstance(message, str) or is_typed_input(service.team, message)):
            raise UsageError("The message must be text.")
        # A model may give two messages the same id.
        request_id = arguments.request_id and digest(arguments.request_id, message)
        return await self._read(
            await service.send(arguments.thread, message, request_id=request_id, stoppable=True)
        )

    async def _settle(self, outcome: Outcome) -> Result:
        """Put each pause to the user, for as long as they can decide on it."""
        while self._may_elicit and (forms := {c.id: form_for(c) for c in outcome.awaited if can_elicit(c)}):
            if self._context.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS:  # the client calls again
                requests: types.InputRequests = {
                    key: types.ElicitRequest(params=form) for key, form in forms.items()
                }
                return types.InputRequiredResult(input_requests=requests, request_state=outcome.thread)
            responses = {key: await self._elicit(form) for key, form in forms.items()}
            outcome = await self._go_on(outcome.thread, responses)
        return tool_result(outcome, self._posts)

    async def _elicit(self, form: types.ElicitRequestFormParams) -> types.ElicitResult:
        context = self._context
        try:
            return await context.session.elicit_form(form.message, form.requested_schema, context.request_id)
        except MCPError:
            return types.ElicitResult(action="cancel")

    async def _go_on(self, thread: str, responses: Mapping[str, object]) -> Outcome:
        """Resume with the user's responses. Once they have dismissed a form, they are asked no more."""
        service = self._service
        info = await service.info(thread)
        self._thread = thread
        asked = await service.asked(info, await run_through(service.store, info.id, info.length), responses)
        choices = {
            key: choice_in(response, asked[key]) for key, response in responses.items() if key in asked
        }
        decisions = {key: choice for key, choice in choices.items() if choice}
        self._may_elicit &= len(decisions) == len(choices)
        if not decisions:
            return await self._latest(thread)
        return await self._read(await service.resume(thread, decisions, stoppable=True))

    async def _latest(self, thread: str) -> Outcome:
        service = self._service
        with service.reading():
            subscription = await service.follow(thread, None, wait=False)
            assert subscription is not None
            outcome = await self._read(subscription)
        if outcome.status == "held":  # a person's posts come after the run's end
            messages = await service.messages(await service.info(thread), None, _MOST_POSTS)
            self._posts = [f"{said.agent}: {said.text}" for said in messages if said.seq > outcome.seq]
        return outcome

    async def _read(self, subscription: RunSubscription) -> Outcome:
        self._thread = subscription.thread
        async with aclosing(subscription.events()) as batches:
            async for batch in batches:
                for event in batch:
                    await self._report(event)
        failure = subscription.failure
        if failure and failure.status < 500:  # such as a guardrail's, which leaves the run paused
            raise failure
        return await subscription.outcome()

    async def _report(self, event: public.Event) -> None:
        message = progress_of(event)
        if message:
            self._progress += 1
            await self._context.session.report_progress(self._progress, message=message)
