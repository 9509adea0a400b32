"""Letting a router make an agent's transfer call, and showing it what the model does when it declines."""

from __future__ import annotations

from tasuki import events as ev
from tasuki.completion import FINAL_ANSWER, Reply
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.compile.routing import Routing, Surroundings, model_name, routing_by_agent
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.steps.available_tools import ToolsByName
from tasuki.engine.steps.model_calls import reply_message
from tasuki.handoff import Handoff
from tasuki.messages import Message, ToolCall
from tasuki.routing.turn import Turn

_EARLIER_TEXTS = 4


def open_turn(cursor: FrameCursor, compiled: CompiledAgent, tools: ToolsByName) -> Turn | None:
    """Return the turn to ask the agent's router about, if it has one and a user's message awaits it."""
    frame = cursor.frame
    team_router = cursor.options.router if cursor.options.is_team and not frame.delegation else None
    if not (frame.history.is_fresh or (team_router and _was_handed_to_entry(cursor))):
        return None
    request = frame.history.request(frame.member)
    routing = _routing(cursor, compiled)
    if request is None or request.attachments or routing is None or not (compiled.router or team_router):
        return None
    edges = {route.name: tools.get(route.name) for route in routing.agents.routes[frame.agent]}
    offered = {name: edge for name, edge in edges.items() if isinstance(edge, Handoff)}
    # A message that was handed back must not go round again.
    visited = () if frame.history.is_fresh else frame.route.visits
    return Turn(
        router=routing.router,
        agents=routing.agents,
        agent=frame.agent,
        message=request.content,
        earlier=_earlier_texts(cursor, request),
        hidden=frozenset(edges.keys() - offered.keys()),
        barred=frozenset(
            name for name, edge in offered.items() if edge.input_schema or edge.target in visited
        ),
        store=cursor.run.setup.journals.store,
        thread=cursor.run.journal.id,
    )


async def route(cursor: FrameCursor, turn: Turn, tools: ToolsByName) -> bool:
    """Ask the router. If it chooses an edge that it may take, record its call and return True."""
    choice = await turn.ask()
    edge = tools.get(choice.route.name) if choice else None
    if choice is None or not isinstance(edge, Handoff) or edge.input_schema or edge.name in turn.barred:
        return False
    message = reply_message(cursor, Reply(calls=[ToolCall(id="", name=edge.name)]), tools)
    cursor.record(ev.Routed(message=message, to=edge.target, confidence=choice.confidence))
    return True


async def report_reply(cursor: FrameCursor, turn: Turn, tools: ToolsByName) -> None:
    """Tell the router what the model did with the message, if its reply shows that."""
    reply = cursor.frame.step.reply
    if not turn.listeners or reply is None or not _shows_choice(cursor, reply.message, tools):
        return
    calls = reply.message.tool_calls
    # A reply that also does work of its own is one that no router could have spared.
    is_transfer = bool(calls) and all(isinstance(tools.get(call.name), Handoff) for call in calls)
    if not cursor.run.journal.saved:
        await cursor.run.journal.save()  # a store keeps nothing for a thread that it does not have yet
    await turn.model_chose(calls[0].name if is_transfer else None)


def _shows_choice(cursor: FrameCursor, reply: Message, tools: ToolsByName) -> bool:
    """Return False for a reply that will be sent back, or that only looks for more tools."""
    if reply.tool_calls:
        return all(call.name in tools or call.name == FINAL_ANSWER for call in reply.tool_calls)
    return bool(reply.content.strip()) and not cursor.agent.agent.must_route


def _was_handed_to_entry(cursor: FrameCursor) -> bool:
    """Return True if the agent that the message came to has just passed it to the entry, untouched."""
    frame = cursor.frame
    is_first_step = (
        frame.agent == cursor.team.entry and frame.step.reply is None and not frame.visit.model_calls
    )
    is_first_hop = (
        len(frame.route.path) == 2 and bool(frame.route.idle_edges) and cursor.thread.run.spending.steps <= 1
    )
    return is_first_step and is_first_hop


def _routing(cursor: FrameCursor, compiled: CompiledAgent) -> Routing | None:
    around = Surroundings(
        path=cursor.frame.team,
        router=cursor.options.router,
        model=model_name(cursor.options.model),
        forced_model=model_name(cursor.run.setup.forced_model),
    )
    return routing_by_agent(cursor.team, around).get(compiled.agent.name)


def _earlier_texts(cursor: FrameCursor, request: Message) -> list[str]:
    recent = cursor.frame.history.recent(cursor.frame.member, 8 * _EARLIER_TEXTS)
    texts = [m.content for m in recent if m.role in ("user", "assistant") and m.content and m is not request]
    return texts[-_EARLIER_TEXTS:]
