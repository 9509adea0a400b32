"""Letting a local router make an agent's transfer call, which then runs as a model's would."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.completion import Reply
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.available_tools import ToolsByName
from tasuki.engine.steps.model_calls import reply_message
from tasuki.handoff import Handoff
from tasuki.messages import Message, ToolCall

_EARLIER_TEXTS = 4


async def route(cursor: FrameCursor, compiled: CompiledAgent, tools: ToolsByName) -> bool:
    """Ask the router about a message that nobody has acted on yet. Return True if it chose an edge."""
    history = cursor.frame.history
    request = history.request(cursor.frame.member) if history.is_fresh else None
    if compiled.router is None or request is None or request.attachments:
        return False
    choice = await compiled.router.choose(compiled.routes, request.content, _earlier_texts(cursor, request))
    edge = tools.get(choice.route.name) if choice else None
    if choice is None or not isinstance(edge, Handoff) or edge.input_schema:
        return False
    message = reply_message(cursor, Reply(calls=[ToolCall(id="", name=edge.name)]), tools)
    cursor.record(ev.Routed(message=message, to=edge.target, confidence=choice.confidence))
    return True


def _earlier_texts(cursor: FrameCursor, request: Message) -> list[str]:
    recent = cursor.frame.history.recent(cursor.frame.member, 8 * _EARLIER_TEXTS)
    texts = [m.content for m in recent if m.role in ("user", "assistant") and m.content and m is not request]
    return texts[-_EARLIER_TEXTS:]
