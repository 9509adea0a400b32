"""A call to a model, made through middleware."""

from __future__ import annotations

from collections.abc import Coroutine, Sequence
from typing import Any

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.completion import ChatModel, Reply, Request
from tasuki.engine.budget import check_spending, exceeded
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.middleware import Chain, stack_at
from tasuki.engine.steps.model_calls import Exchange, ModelCall, TextRelay, request_reply, sent_as
from tasuki.errors import CallbackError, StateError, UsageError
from tasuki.inputs import paired
from tasuki.messages import Message
from tasuki.middleware import Middleware
from tasuki.usage import Usage

_NO_CALL = Usage(cost=0.0)


def ask_model(
    cursor: FrameCursor,
    call: ModelCall,
    relay: TextRelay,
    *,
    on_record: Request | None = None,
    is_summary: bool = False,
) -> Coroutine[Any, Any, Exchange]:
    """Call the model, through any middleware. The options are as for `request_reply`."""
    cursor.run.journal.begin_work()
    if stack := stack_at(cursor).model:
        on_record = None if is_summary else on_record or call.request
        return _WrappedRequest(stack, cursor, call, relay, on_record).run()
    return request_reply(cursor, call.model, call.request, relay, on_record=on_record, is_summary=is_summary)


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


class _WrappedRequest(Chain):
    """Each `call_next` is a model call of its own. All but the last are recorded as discarded."""

    __slots__ = ("_call", "_calls", "_cursor", "_in_flight", "_last", "_on_record", "_relay")

    method = "wrap_model_call"

    def __init__(
        self,
        stack: Sequence[Middleware],
        cursor: FrameCursor,
        call: ModelCall,
        relay: TextRelay,
        on_record: Request | None,
    ) -> None:
        super().__init__(stack, LiveContext(cursor, f"{cursor.frame.step.id}.middleware"))
        self._cursor = cursor
        self._call = call
        self._relay = relay
        self._on_record = on_record
        self._calls = 0
        self._in_flight = 0
        self._last: Exchange | None = None

    async def run(self) -> Exchange:
        built = self._call.request
        # A copy, so that a change made in place cannot reach the agent's view.
        request = replace(built, messages=list(built.messages), model=self._call.model)
        try:
            reply: Reply = await self.enter(0, request)
        except BaseException as error:
            await self._close(error)
            raise
        if self.ctx.children or self.ctx.end():
            await self._close(None)
        last = self._last or Exchange(Reply(usage=_NO_CALL, model="middleware"), 0.0, built)
        if reply != last.reply:
            last = replace(last, reply=_in_place_of(last.reply, reply))
        if self._relay.streaming:
            self._relay.correct(last.reply)
        return last

    async def _close(self, error: BaseException | None) -> None:
        """End the middleware as any function that decides something: its children first, and no writes."""
        role = f"The middleware of {self._call.request.agent!r}"
        try:
            has_ended = error is None and not self.ctx.children
            await self.ctx.call_unrecorded(role, _reraise, error)
            if has_ended or self.ctx.end():
                raise StateError(f"{role} changed the state in wrap_model_call, where it may only read.")
        except BaseException:
            self._discard_last()
            raise

    def checked(self, middleware: Middleware, returned: Any) -> Reply:
        if isinstance(returned, Reply):
            return returned
        if isinstance(returned, str):
            return Reply(text=returned, usage=_NO_CALL)
        name = type(middleware).__name__
        raise CallbackError(
            f"{name}.wrap_model_call must return a Reply or text, not {type(returned).__name__}."
        )

    async def innermost(self, given: Request) -> Reply:
        request = self._to_send(given)
        model = self._call.model if given.model is None else given.model
        if isinstance(model, str):
            model = self._cursor.run.setup.model_named(model)
        if self._calls or model is not self._call.model:
            self._prepare_another(model)
        relay = self._relay
        if relay.streaming and (self._in_flight or any(each.hold_text for each in self.stack)):
            relay = relay.silenced()
        self._calls += 1
        self._in_flight += 1
        try:
            exchange = await request_reply(
                self._cursor, model, request, relay, on_record=self._on_record, is_summary=not self._on_record
            )
        finally:
            self._in_flight -= 1
        if self._last:  # calls that were made at once
            self._discard_last()
        reply = exchange.reply
        self._last = exchange if reply.model else replace(exchange, reply=replace(reply, model=model.name))
        return replace(self._last.reply, calls=reply.calls[:])  # a copy, so that a change to it can be seen

    def _prepare_another(self, model: ChatModel) -> None:
        """Void the last reply, and hold a call that the engine did not plan to the run's limits."""
        cursor = self._cursor
        if self._relay.parts and not self._in_flight:
            self._relay.retry("middleware", model.name, 0.0)
        self._discard_last()
        check_spending(cursor, model)
        most = cursor.run.limits.model_calls
        if most is not None and self._calls and cursor.frame.visit.model_calls + self._calls >= most:
            raise exceeded(cursor, "model_calls")

    def _to_send(self, given: Request) -> Request:
        """Return the request for the model. What it has cached of the view holds only if nothing changed."""
        built = self._call.request
        if not isinstance(given, Request):
            raise UsageError(
                f"call_next takes a Request, such as request.replace(...), not {type(given).__name__}."
            )
        has_same_messages = given.messages == built.messages
        if has_same_messages and given.brief is built.brief:
            is_same = given.require_tool == built.require_tool
            return built if is_same else replace(built, require_tool=given.require_tool)
        return Request(
            agent=built.agent,
            brief=given.brief,
            messages=list(built.messages) if has_same_messages else _valid(given.messages, built.agent),
            require_tool=given.require_tool and bool(given.brief.tools),
            prefix=f"{built.prefix}:{given.brief.digest()}{'' if has_same_messages else ':edited'}",
        )

    def _discard_last(self) -> None:
        if self._last:
            record_discarded(self._cursor, self._last, self._call.model, self._on_record)
            self._last = None


async def _reraise(_: LiveContext, error: BaseException | None) -> None:
    if error:
        raise error


def _in_place_of(real: Reply, returned: Reply) -> Reply:
    """Return the middleware's reply at the real one's cost. The provider's own record would undo a change."""
    is_same = returned.text == real.text and tuple(returned.calls) == tuple(real.calls)
    native = real.native if is_same else None
    return replace(returned, usage=real.usage, model=real.model, native=native, response=real.response)


def _valid(messages: Sequence[Message], agent: str) -> list[Message]:
    """Pair each call in edited messages with a result, and drop the reasoning bound to the old ones."""
    if not all(isinstance(message, Message) for message in messages):
        raise UsageError("A request's messages must be Messages, such as Message('user', text).")
    valid = [m.replace(native=None) if m.native else m for m in paired(list(messages), (None, agent))]
    if not valid or valid[-1].role == "assistant":
        raise UsageError("A request needs messages, and cannot end on an assistant's turn.")
    return valid
