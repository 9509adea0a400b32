"""A call to a model, made through middleware."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.completion import ChatModel, Reply, Request
from tasuki.context import Context
from tasuki.engine.budget import check_spending, exceeded
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import call_read_only
from tasuki.engine.steps.middleware import Chain, stack_at
from tasuki.engine.steps.model_calls import ModelCall, TextRelay, request_reply, sent_as
from tasuki.errors import CallbackError, UsageError
from tasuki.inputs import paired
from tasuki.messages import Message
from tasuki.tools.middleware import Middleware
from tasuki.usage import Usage

_NO_CALL = Usage(cost=0.0)


class Exchange(NamedTuple):
    """A reply, the seconds that it took, and the request that was really sent."""

    reply: Reply
    seconds: float
    request: Request


async def ask_model(
    cursor: FrameCursor,
    call: ModelCall,
    relay: TextRelay,
    *,
    on_record: Request | None = None,
    is_summary: bool = False,
) -> Exchange:
    """Call the model, through any middleware. The options are as for `request_reply`."""
    if stack := stack_at(cursor).model:
        return await _WrappedRequest(cursor, call, relay, on_record or call.request, is_summary).run(stack)
    reply, seconds = await request_reply(
        cursor, call.model, call.request, relay, on_record=on_record, is_summary=is_summary
    )
    return Exchange(reply, seconds, call.request)


def record_discarded(
    cursor: FrameCursor, exchange: Exchange, model: ChatModel, on_record: Request | None
) -> None:
    """Record the cost of a reply that is not used. A summary's request is not on record."""
    event = ev.ModelSpent(
        reason="discarded" if on_record else "compaction",
        model=exchange.reply.model or model.name,
        usage=exchange.reply.usage,
        seconds=exchange.seconds,
        sent=sent_as(cursor, on_record, exchange.request),
        response=exchange.reply.response,
    )
    cursor.record(event)


class _WrappedRequest:
    """Each `call_next` is a model call of its own. All but the last are recorded as discarded."""

    def __init__(
        self,
        cursor: FrameCursor,
        call: ModelCall,
        relay: TextRelay,
        on_record: Request,
        is_summary: bool,
    ) -> None:
        self._cursor = cursor
        self._model = call.model
        self._request = call.request
        self._relay = relay
        self._on_record = None if is_summary else on_record
        self._is_summary = is_summary
        self._holds_text = False
        self._calls = 0
        self._in_flight = 0
        self._last: Exchange | None = None

    async def run(self, stack: Sequence[Middleware]) -> Exchange:
        self._holds_text = any(middleware.hold_text for middleware in stack)
        role = f"The middleware of {self._request.agent!r}"
        try:
            reply: Reply = await call_read_only(self._cursor, role, self._through, stack)
        except BaseException:
            self._discard_last()
            raise
        last = self._last or Exchange(Reply(usage=_NO_CALL, model="middleware"), 0.0, self._request)
        # A provider's own record of a reply would bring back what the middleware has changed.
        is_same = reply.text == last.reply.text and tuple(reply.calls) == last.reply.calls
        native = last.reply.native if is_same else None
        reply = replace(
            reply, usage=last.reply.usage, model=last.reply.model, native=native, response=last.reply.response
        )
        self._relay.correct(reply)
        return last._replace(reply=reply)

    async def _through(self, ctx: Context, stack: Sequence[Middleware]) -> Any:
        # A copy, so that a change made in place cannot reach the agent's view.
        request = replace(self._request, messages=list(self._request.messages), model=self._model)
        return await Chain(stack, "wrap_model_call", ctx, self._call, _as_reply).call(request)

    async def _call(self, given: Request) -> Reply:
        request = self._to_send(given)
        model = self._model_for(given)
        is_silent = self._holds_text or self._in_flight > 0
        if self._relay.parts and not is_silent:
            self._relay.retry("middleware", model.name, 0.0)
        self._discard_last()
        self._check_limits(model)
        self._in_flight += 1
        try:
            reply, seconds = await request_reply(
                self._cursor,
                model,
                request,
                self._relay.silenced() if is_silent else self._relay,
                on_record=self._on_record,
                is_summary=self._is_summary,
            )
        finally:
            self._in_flight -= 1
        self._discard_last()
        kept = replace(reply, calls=tuple(reply.calls), model=reply.model or model.name)
        self._last = Exchange(kept, seconds, request)
        return replace(kept)

    def _check_limits(self, model: ChatModel) -> None:
        if self._calls or model is not self._model:
            check_spending(self._cursor, model)
        most = self._cursor.run.limits.model_calls
        if most is not None and self._calls and self._cursor.frame.visit.model_calls + self._calls >= most:
            raise exceeded(self._cursor, "model_calls")
        self._calls += 1

    def _model_for(self, request: Request) -> ChatModel:
        if isinstance(request.model, str):
            return self._cursor.run.setup.model_named(request.model)
        return request.model or self._model

    def _to_send(self, given: Request) -> Request:
        """Return the request for the model. What it has cached of the view holds only if nothing changed."""
        built = self._request
        if not isinstance(given, Request):
            raise UsageError(
                f"call_next takes a Request, such as request.replace(...), not {type(given).__name__}."
            )
        has_same_messages = given.messages == built.messages
        if has_same_messages and given.brief is built.brief:
            return (
                built
                if given.require_tool == built.require_tool
                else replace(built, require_tool=given.require_tool)
            )
        return Request(
            agent=built.agent,
            brief=given.brief,
            messages=list(built.messages) if has_same_messages else _valid(given.messages, built.agent),
            require_tool=given.require_tool and bool(given.brief.tools),
            prefix=f"{built.prefix}:{given.brief.digest()}{'' if has_same_messages else ':edited'}",
        )

    def _discard_last(self) -> None:
        if self._last is None:
            return
        record_discarded(self._cursor, self._last, self._model, self._on_record)
        self._last = None


def _valid(messages: Sequence[Message], agent: str) -> list[Message]:
    """Pair each call in edited messages with a result, and drop the reasoning bound to the old ones."""
    if not all(isinstance(message, Message) for message in messages):
        raise UsageError("A request's messages must be Messages, such as Message('user', text).")
    valid = [m.replace(native=None) if m.native else m for m in paired(list(messages), (None, agent))]
    if not valid or valid[-1].role == "assistant":
        raise UsageError("A request needs messages, and cannot end on an assistant's turn.")
    return valid


def _as_reply(middleware: Middleware, returned: Any) -> Reply:
    if isinstance(returned, str):
        return Reply(text=returned, usage=_NO_CALL)
    if not isinstance(returned, Reply):
        name = type(middleware).__name__
        raise CallbackError(
            f"{name}.wrap_model_call must return a Reply or text, not {type(returned).__name__}."
        )
    return returned
