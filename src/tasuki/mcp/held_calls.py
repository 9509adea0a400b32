"""Elicitation on protocols before 2026-07-28, where a call stays open while the server waits for an answer.

Such a call is held here, and its question is passed on in the current protocol's form: an
`InputRequiredResult` whose state names the held call.
"""

from __future__ import annotations

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import mcp_types as types

from tasuki.errors import OutcomeUnknown
from tasuki.mcp.errors import CallForgotten

HOLD_SECONDS = 3600
STATE_PREFIX = "tasuki-held-"

Outcome = types.CallToolResult | types.InputRequiredResult
Progress = Callable[[dict[str, Any]], None]

_KEY = "question"
_AMBIGUOUS = "Several calls asked a question at once. Make such calls one at a time."


@dataclass(slots=True, kw_only=True)
class ToolRequest:
    """One round of a call. `responses` and `state` continue one that asked for input."""

    tool: str
    arguments: dict[str, Any]
    on_progress: Progress | None = None
    responses: dict[str, types.ElicitResult] | None = None
    state: str | None = None


class _Question(NamedTuple):
    params: types.ElicitRequestParams
    answer: asyncio.Future[types.ElicitResult]


class _OpenCall:
    def __init__(self, request: ToolRequest, send: Callable[[ToolRequest], Awaitable[Outcome]]) -> None:
        self.request = request
        self.questions: deque[_Question] = deque()
        self.changed = asyncio.Event()
        self.may_have_been_refused = False
        self.task = asyncio.create_task(self._run(send))

    @property
    def has_failed(self) -> bool:
        return self.task.cancelled() or self.task.exception() is not None

    async def _run(self, send: Callable[[ToolRequest], Awaitable[Outcome]]) -> Outcome:
        _current_call.set(self)
        try:
            return await send(self.request)
        finally:
            self.changed.set()


_current_call: ContextVar[_OpenCall] = ContextVar("tasuki_mcp_call")


class HeldCalls:
    """The open calls of one connection."""

    def __init__(self, send: Callable[[ToolRequest], Awaitable[Outcome]]) -> None:
        self._send = send
        self._open: set[_OpenCall] = set()
        self._held: dict[str, tuple[_OpenCall, asyncio.TimerHandle]] = {}
        self._unplaced = 0

    async def call(self, request: ToolRequest) -> Outcome:
        if request.state is not None:
            return await self._resume(request)
        call = _OpenCall(request, self._send)
        self._open.add(call)
        call.task.add_done_callback(lambda _: self._close(call))
        return await self._next_outcome(call)

    async def on_question(self, context: Any, params: types.ElicitRequestParams) -> Any:
        """The SDK's elicitation callback. It returns once a person has answered."""
        call = _current_call.get(None) or await self._find_asker()
        if call is None:
            return types.ErrorData(code=types.INVALID_REQUEST, message=_AMBIGUOUS)
        question = _Question(params, asyncio.get_running_loop().create_future())
        call.questions.append(question)
        call.changed.set()
        return await question.answer

    async def _find_asker(self) -> _OpenCall | None:
        """Return the call that a question belongs to, which stdio and SSE do not say.

        It cannot finish without its answer, so it is the one that is left. A guess could show one user's
        question to another, so if several are left the question is refused.
        """
        candidates = set(self._open)
        self._unplaced += 1
        try:
            while True:
                candidates = {call for call in candidates if not (call.task.done() or call.questions)}
                if len(candidates) == 1:
                    return candidates.pop()
                if len(candidates) <= self._unplaced:
                    break
                await asyncio.wait([call.task for call in candidates], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._unplaced -= 1
        for call in candidates:
            call.may_have_been_refused = True
        return None

    async def _next_outcome(self, call: _OpenCall) -> Outcome:
        try:
            while not (call.task.done() or call.questions):
                call.changed.clear()
                await call.changed.wait()
        except asyncio.CancelledError:
            call.task.cancel()
            raise
        if not call.task.done():
            return self._hold(call)
        if call.may_have_been_refused and call.has_failed:
            raise OutcomeUnknown(_AMBIGUOUS)
        return call.task.result()

    def _hold(self, call: _OpenCall) -> types.InputRequiredResult:
        state = STATE_PREFIX + secrets.token_hex(16)
        expiry = asyncio.get_running_loop().call_later(HOLD_SECONDS, self._expire, state)
        self._held[state] = (call, expiry)
        call.may_have_been_refused = False
        question = types.ElicitRequest(params=call.questions[0].params)
        return types.InputRequiredResult(input_requests={_KEY: question}, request_state=state)

    async def _resume(self, request: ToolRequest) -> Outcome:
        if request.state not in self._held or not request.responses:
            raise CallForgotten
        call, expiry = self._held.pop(request.state)
        expiry.cancel()
        call.request.on_progress = request.on_progress
        answer = call.questions.popleft().answer
        if not (answer.done() or call.task.done()):
            answer.set_result(request.responses[_KEY])
            return await self._next_outcome(call)
        if call.task.done() and call.has_failed:  # the server gave up waiting
            raise CallForgotten
        return await self._next_outcome(call)

    def _expire(self, state: str) -> None:
        call, _ = self._held.pop(state)
        for question in call.questions:
            if not question.answer.done():
                question.answer.set_result(types.ElicitResult(action="cancel"))
        call.task.cancel()

    def _close(self, call: _OpenCall) -> None:
        self._open.discard(call)
        if not call.task.cancelled():
            call.task.exception()  # nobody may be left to read it
