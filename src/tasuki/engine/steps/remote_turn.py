"""Taking a remote agent's turn as far as it can go, and recording each message to it and from it."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.engine import prompts
from tasuki.engine.budget import caller_depth
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import Paused
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.frame import RemoteTurn
from tasuki.engine.steps.available_tools import edge_back
from tasuki.engine.steps.permission import ask_person
from tasuki.engine.steps.planning import plan
from tasuki.engine.steps.remote_messages import (
    Asks,
    close_asks,
    decisions_on,
    earlier_context,
    first_message,
    pending_asks,
)
from tasuki.engine.steps.remote_services import headers_for
from tasuki.engine.steps.results import Moved
from tasuki.engine.steps.rewrite_outputs import rewrite_answer
from tasuki.errors import StoreError
from tasuki.messages import Attachment, Message, is_text_type
from tasuki.remote.connection import Connection, connect
from tasuki.remote.exchange import Exchange, cancel_task
from tasuki.remote.parts import Outgoing
from tasuki.remote.replies import RemoteReply
from tasuki.remote.tasks import TaskReader
from tasuki.remote_agent import RemoteAgent

_QUESTIONS = {
    "lost": "A message to {name} may or may not have arrived, and its service cannot say. Send it again?",
    "failed": "The task of {name} did not finish, and some of it may have been done. Send it again?",
}
_READ_BY_MODELS = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


class Turn:
    """Goes on from whatever the journal says of the turn. It is also its exchange's `Ledger`."""

    def __init__(self, cursor: FrameCursor, agent: RemoteAgent, call: Call) -> None:
        self._cursor = cursor
        self._agent = agent
        self._call = call
        self._edge_back = edge_back(cursor)
        self._relay = _Relay(cursor, is_typed=agent.output_schema is not None)

    @property
    def delivery(self) -> ev.RemoteDelivery | None:
        return self._state.delivery

    async def note(self, status: ev.DeliveryStatus, message_id: str, context: str, task: str) -> None:
        journal = self._cursor.run.journal
        if status == "sent":
            journal.check_interrupt()
            journal.must_sync = True
        event = ev.RemoteDelivery(
            call_id=self._call.id,
            status=status,
            message_id=message_id,
            context=context,
            task=task,
            thread=journal.id or "",
        )
        self._cursor.record(event)
        await journal.save()

    async def take(self) -> Moved:
        """Return the agent's answer, and any hand-back. Raise `Paused` if it waits for a person."""
        if self._state.reply is None or self._state.reply.asks:
            self._check_may_send_again()
            async with connect(self._agent, await headers_for(self._cursor, self._agent)) as connection:
                await self._get_reply(connection)
        reply = self._state.reply
        assert reply is not None
        if pending_asks(self._cursor, self._call, reply):
            raise Paused
        return Moved(result=reply.message.content, move=self._move_back(reply))

    @property
    def _state(self) -> RemoteTurn:
        return self._cursor.frame.visit.remote or RemoteTurn()

    @property
    def _message_id(self) -> str:
        return f"{self._call.id}-{self._state.number}"

    def _check_may_send_again(self) -> None:
        call = self._call
        delivery = self.delivery
        if delivery is None or delivery.status not in _QUESTIONS:
            return
        if call.decision is None or call.decision.seq < delivery.seq:
            question = _QUESTIONS[delivery.status].format(name=call.name)
            pending_id = f"{call.id}.{call.attempts}"
            raise ask_person(self._cursor, call, "unknown", pending_id, call.started_with, question)

    async def _get_reply(self, connection: Connection) -> None:
        last = self._state.reply
        asks = pending_asks(self._cursor, self._call, last) if last else []
        reader = self._new_reader(last)
        if any(
            ask.form == "text" and call.decision and call.decision.decision == "reject" for ask, call in asks
        ):
            await self._decline(connection, asks)
            return
        message = await self._follow_up(asks) if asks else self._opening()
        exchange = Exchange(connection, self, reader, message)
        if asks and not await self._may_go_on(exchange, message):
            raise Paused
        close_asks(self._cursor, asks)
        try:
            reply = await exchange.reply()
        except (asyncio.CancelledError, StoreError) as error:
            if self._is_cancelled_for_good(error):
                await _cancel_to_the_end(exchange)
            raise
        if reply is None:
            self._check_may_send_again()
        else:
            await self._record(reply, reader, can_hand_back=connection.can_hand_back)

    def _new_reader(self, last: ev.RemoteReplied | None) -> TaskReader:
        if last:
            return TaskReader(self._relay, last.artifacts, [ask.id for ask in last.asks])
        earlier = earlier_context(self._cursor)
        if earlier and earlier.question:
            return TaskReader(self._relay, earlier.artifacts, [earlier.question])
        return TaskReader(self._relay, (), ())

    def _opening(self) -> Outgoing:
        """Return the turn's first message. If the agent had asked a question, that is its answer."""
        earlier = earlier_context(self._cursor)
        message = first_message(self._cursor, self._agent)
        return Outgoing(
            id=self._message_id,
            text=message.content,
            files=message.files,
            context=self.delivery.context if self.delivery else earlier.id if earlier else "",
            task=earlier.task if earlier and earlier.question else "",
            stands_alone=True,
            depth=caller_depth(self._cursor) + 1,
            offers_hand_back=self._edge_back is not None,
        )

    async def _follow_up(self, asks: Asks) -> Outgoing:
        """Return the decisions as a message, or one with no id while some have yet to be made."""
        frame = self._cursor.frame
        context = frame.history.remotes[frame.member]
        message = Outgoing(
            id="", context=context.id, task=context.task, offers_hand_back=bool(self._edge_back)
        )
        if any(call.decision is None for _, call in asks) or (self.delivery and not self.delivery.message_id):
            return message
        return replace(message, id=self._message_id, decisions=await decisions_on(self._cursor, asks))

    async def _may_go_on(self, exchange: Exchange, message: Outgoing) -> bool:
        """Someone in the agent's own service may have decided, so ask before waiting or sending again."""
        is_refused = self.delivery is not None and self.delivery.status == "refused"
        if (is_refused or not (message.id or self.delivery)) and await exchange.has_moved_on():
            await self.note("accepted", "", message.context, message.task)
        return bool(message.id or self.delivery)

    async def _decline(self, connection: Connection, asks: Asks) -> None:
        """Cancel the task, since an agent might take any words for a go-ahead."""
        frame = self._cursor.frame
        await cancel_task(connection, frame.history.remotes[frame.member].task)
        close_asks(self._cursor, asks)
        message = Message("assistant", agent=frame.agent)
        self._cursor.record(ev.RemoteReplied(call_id=self._call.id, state="declined", message=message))

    def _is_cancelled_for_good(self, error: BaseException) -> bool:
        """Return False if only this process is stopping, and another will take the run up."""
        has_caller = not self._cursor.thread.run.is_unattended
        return self._cursor.run.journal.is_interrupted or (
            has_caller and isinstance(error, asyncio.CancelledError)
        )

    async def _record(self, reply: RemoteReply, reader: TaskReader, *, can_hand_back: bool) -> None:
        cursor = self._cursor
        schema = self._agent.output_schema
        text = to_text(reply.data[-1]) if schema and reply.data else reply.text
        if not text and reply.files and not reply.asks:
            text = prompts.REMOTE_FILES.format(names=", ".join(file.name for file in reply.files))
        reviews: list[ev.StoredEvent] = []
        if text and cursor.options.guardrails and reply.state == "done":
            text = await rewrite_answer(cursor, text, schema, reviews.append)
        reader.relay(text)
        event = ev.RemoteReplied(
            call_id=self._call.id,
            state=reply.state,
            message=Message("assistant", text, self._agent.name, attachments=_for_models(reply.files)),
            asks=reply.asks,
            artifacts=reply.artifacts,
            can_hand_back=can_hand_back,
            draft=self._relay.is_draft,
        )
        for each in (event, *reviews, *(replace(file, call_id=self._call.id) for file in reply.files)):
            cursor.record(each)

    def _move_back(self, reply: ev.RemoteReplied) -> ev.Move | None:
        if self._edge_back is None or reply.state == "done":
            return None
        move = plan(self._agent.name, self._edge_back, "model")
        if reply.state == "declined" and move.note:
            return replace(move, note=f"{prompts.REMOTE_DECLINED.format(agent=self._agent.name)} {move.note}")
        return move


class _Relay:
    """Passes the agent's text on as events, unless an output guardrail has yet to pass it."""

    def __init__(self, cursor: FrameCursor, *, is_typed: bool) -> None:
        self.is_draft = cursor.options.holds_text or cursor.writes_draft
        self._cursor = cursor
        self._is_typed = is_typed

    def text(self, delta: str) -> None:
        if delta:
            self._publish(ev.TextDelta(delta, self.is_draft, "typed" if self._is_typed else "open"))

    def retract(self) -> None:
        self._publish(ev.ModelRetried(reason="replaced", model=self._cursor.frame.agent, delay=0.0))

    def commentary(self, text: str) -> None:
        self._publish(ev.Commentary(text=text, draft=self.is_draft))

    def _publish(self, event: ev.BaseEvent) -> None:
        cursor = self._cursor
        if cursor.is_streaming and not cursor.options.holds_text:
            cursor.publish(replace(event, agent=cursor.frame.agent, frame=cursor.frame.id))


async def _cancel_to_the_end(exchange: Exchange) -> None:
    """A job may learn from a refused write that it was cancelled, and only then be interrupted."""
    cancelling = asyncio.create_task(exchange.cancel())
    try:
        await asyncio.wait([cancelling])
    finally:
        with suppress(StoreError):  # a job that was cancelled can write no more
            await cancelling


def _for_models(files: list[ev.FileSent]) -> tuple[Attachment, ...]:
    """Return the files that other agents are shown. The user gets them all."""
    readable = [file for file in files if file.media_type in _READ_BY_MODELS or is_text_type(file.media_type)]
    return tuple(Attachment(file.media_type, data=file.data, name=file.name) for file in readable)
