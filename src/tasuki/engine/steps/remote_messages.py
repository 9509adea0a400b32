"""The next message to a remote agent: what its edge allows, or people's decisions on what it asked."""

from __future__ import annotations

import zlib

from msgspec.structs import replace

from tasuki import events as ev
from tasuki._utils.schema import to_text
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.history import RemoteContext, as_one_message, untold
from tasuki.engine.journal.call import Call, child_id
from tasuki.engine.steps.filtering import filtered_answer
from tasuki.engine.steps.model import prompt_to_go_on
from tasuki.engine.steps.results import finish
from tasuki.engine.steps.values import visible_input
from tasuki.messages import Message
from tasuki.remote_agent import RemoteAgent

Asks = list[tuple[ev.RemoteAsk, Call]]


def earlier_context(cursor: FrameCursor) -> RemoteContext | None:
    """Return the context that this turn goes on in. A fork needs a new one: the old has heard too much."""
    frame = cursor.frame
    context = frame.visit.remote.before if frame.visit.remote else frame.history.remotes.get(frame.member)
    if context is None or not context.id or context.thread not in ("", cursor.run.journal.id):
        return None
    left_behind = cursor.thread.left_behind.by_tool.get(frame.agent, ())
    return None if any(call.started.seq > context.seq for call in left_behind) else context


def first_message(cursor: FrameCursor, agent: RemoteAgent) -> Message:
    """Return the message that starts the turn."""
    message = as_one_message(_allowed(cursor), cursor.frame.member, with_tool_calls=agent.share_tool_calls)
    return message if message.content or message.files else Message("user", prompt_to_go_on(cursor))


def pending_asks(cursor: FrameCursor, call: Call, reply: ev.RemoteReplied) -> Asks:
    """Return what the agent waits for, each as a call of its own that a person has been asked about."""
    asks = []
    for ask in reply.asks:
        pending_id = child_id(call.id, zlib.crc32(ask.id.encode()), reply.seq)
        pending = cursor.frame.call(pending_id, ask.tool or call.name)
        if pending.asked is None:
            event = ev.Asked(
                id=pending_id,
                kind=ask.kind,
                call_id=pending_id,
                tool=pending.name,
                arguments=ask.arguments,
                question=ask.question,
                schema=ask.schema,
            )
            cursor.record(event)
        asks.append((ask, pending))
    return asks


def close_asks(cursor: FrameCursor, asks: Asks) -> None:
    for _, call in asks:
        if call.result:
            continue
        if call.decision is None:
            finish(cursor, call, "It was settled in the agent's own service.", "not_run")
        else:
            finish(cursor, call, "Passed on.", "rejected" if call.decision.decision == "reject" else "ok")


async def decisions_on(cursor: FrameCursor, asks: Asks) -> list[tuple[ev.RemoteAsk, ev.Decided]]:
    """Return the decisions that have been made, after the agent's filters."""
    decided = [(ask, call.decision) for ask, call in asks if call.decision]
    return [(ask, replace(each, value=await filtered_answer(cursor, each.value))) for ask, each in decided]


def _allowed(cursor: FrameCursor) -> list[Message]:
    """An entry has no edge to say what it may see, so it is told nothing that other members said."""
    frame = cursor.frame
    messages = untold(frame.history, frame.member, earlier_context(cursor))
    began_with = cursor.thread.events[frame.step.seq - 1]
    if frame.agent != cursor.team.entry or frame.kind == "delegate" or type(began_with) is ev.HandedOff:
        return messages
    if frame.kind == "root":
        return [message for message in messages if message.agent in (None, frame.agent)]
    task = visible_input(cursor)
    request = frame.history.request(frame.member)
    if task.is_request and request:
        return [request]
    return [] if task.data is None else [Message("user", to_text(task.data))]
