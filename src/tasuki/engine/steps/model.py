"""An agent's turn: build its request, call its model, and record the reply."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tasuki import events as ev
from tasuki.agent import Agent
from tasuki.completion import Reply, Request
from tasuki.delegation import AgentTool
from tasuki.engine import prompts
from tasuki.engine.budget import check_model_call
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.due import TakeMove
from tasuki.engine.journal.sent import without_keys
from tasuki.engine.steps.available_tools import ToolsByName, available_tools, output_schema
from tasuki.engine.steps.compaction import fit_window
from tasuki.engine.steps.context import call_read_only
from tasuki.engine.steps.handoffs import take_move
from tasuki.engine.steps.head_start import HeadStart
from tasuki.engine.steps.model_calls import (
    Exchange,
    ModelCall,
    TextRelay,
    choose_model,
    reply_message,
    sent_as,
)
from tasuki.engine.steps.model_middleware import ask_model, record_discarded
from tasuki.engine.steps.recovery import recover
from tasuki.engine.steps.replies import must_route_now, must_write_json, unused_tools
from tasuki.engine.steps.rewrite_outputs import rewrite_reply
from tasuki.engine.steps.routing import open_turn, report_reply, route
from tasuki.engine.steps.tool_nodes import move_after_tools
from tasuki.engine.steps.tool_search import narrow_tools
from tasuki.errors import CallbackError, ModelError
from tasuki.messages import Message


async def run_agent(cursor: FrameCursor, agent: Agent, head_start: HeadStart | None = None) -> None:
    """Take the agent's next step: follow its `ToolNode`, let its router choose, or call its model."""
    move = await move_after_tools(cursor, agent.tool_node) if agent.tool_node else None
    if move:
        await take_move(cursor, TakeMove(move))
        return
    compiled = cursor.team.agents[agent.name]
    tools = await available_tools(cursor, compiled)
    turn = open_turn(cursor, compiled, tools) if compiled.router or cursor.options.router else None
    if turn and await route(cursor, turn, tools):
        return
    offered = await narrow_tools(cursor, compiled, tools) if agent.tool_search else tools
    await call_model(cursor, compiled, offered, head_start)
    if turn:
        await report_reply(cursor, turn, tools)


async def call_model(
    cursor: FrameCursor, compiled: CompiledAgent, tools: ToolsByName, head_start: HeadStart | None = None
) -> None:
    call = await prepare_call(cursor, compiled, tools)
    if call is None:
        cursor.record(ev.Repaired(slip="own_turn", note=prompt_to_go_on(cursor)))
        return
    if head_start and not head_start.matches(call):
        await head_start.discard()
        head_start = None
    relay = head_start.relay if head_start else TextRelay(cursor, call)
    try:
        exchange = await (head_start.take() if head_start else ask_model(cursor, call, relay))
    except ModelError as error:
        if await recover(cursor, call.model, error):
            return
        raise
    reply = exchange.reply
    request = exchange.request
    # These follow the reply, because clients take any stored event for the end of the text before it.
    reviews: list[ev.StoredEvent] = []
    if cursor.options.guardrails:
        reply = await _rewritten(cursor, call, exchange, tools, reviews)
    event = ev.ModelReplied(
        message=reply_message(cursor, reply, tools),
        model=reply.model or call.model.name,
        usage=reply.usage,
        seconds=exchange.seconds,
        require_tool=request.require_tool,
        draft=relay.is_draft,
        sent=None if request is call.request else sent_as(cursor, call.request, request),
        response=reply.response,
    )
    cursor.record(event)
    for review in reviews:
        cursor.record(review)


async def prepare_call(
    cursor: FrameCursor, compiled: CompiledAgent, tools: ToolsByName, unchecked: Sequence[Message] = ()
) -> ModelCall | None:
    """Return the agent's next call, or None if its view ends on its own turn.

    `unchecked` is input that has yet to join its view, for a call that starts beside the check.
    """
    frame = cursor.frame
    agent = compiled.agent
    model = await choose_model(cursor, agent.model)
    check_model_call(cursor, model)
    schema = output_schema(cursor, compiled)
    if schema and must_write_json(cursor):
        tools = {}
    delegation = cursor.options.delegation
    instructions = _delegated_instructions(delegation, agent) if delegation else agent.instructions
    if not isinstance(instructions, str):
        instructions = await _call_instructions(cursor, agent, instructions)
    prompt, digest = compiled.prompt(instructions, tools, schema)
    if frame.prompts.get(agent.name) != digest:
        is_stored = digest in cursor.thread.prompts
        cursor.record(ev.Briefed(digest=digest, brief=None if is_stored else without_keys(prompt)))
    if agent.window and not unchecked:
        await fit_window(cursor, model, agent.window, digest)
    view = frame.history.view(frame.visit.member, digest)
    messages = [*view.messages, *unchecked] if unchecked else view.messages
    if not messages or messages[-1].role == "assistant":
        return None
    must_route = agent.must_route and must_route_now(cursor, prompt, tools)
    # Text cannot be the answer yet if a typed one must come by a tool, or `must_call` names an unused one.
    must_call = prompt.tools and (schema or (agent.must_call and unused_tools(cursor, agent)))
    request = Request(
        agent=agent.name,
        brief=prompt,
        messages=messages,
        require_tool=must_route or bool(must_call),
        prefix=view.prefix,
        memo={} if unchecked else view.memo,
    )
    return ModelCall(model, request, schema, must_route)


async def _rewritten(
    cursor: FrameCursor,
    call: ModelCall,
    exchange: Exchange,
    tools: ToolsByName,
    reviews: list[ev.StoredEvent],
) -> Reply:
    """Apply the guardrails that rewrite. If one fails, keep only the reply's cost: a resume asks again."""
    try:
        return await rewrite_reply(cursor, exchange.reply, tools, call.schema, reviews.append)
    except BaseException:
        record_discarded(cursor, exchange, call.model, call.request)
        for review in reviews:
            cursor.record(review)
        raise


def prompt_to_go_on(cursor: FrameCursor) -> str:
    """Return the note for an agent whose view ends on its own turn, which no provider takes."""
    history = cursor.frame.history
    is_hidden = history.is_fresh and history.request(cursor.frame.member) is None
    return prompts.REQUEST_HIDDEN if is_hidden else prompts.YOUR_TURN


def _delegated_instructions(delegation: AgentTool, agent: Agent) -> str | Callable[..., Any]:
    if delegation.instructions is not None and delegation.target == agent.name:
        return delegation.instructions
    return agent.instructions


async def _call_instructions(cursor: FrameCursor, agent: Agent, function: Callable[..., Any]) -> str:
    role = f"The instructions of {agent.name!r}"
    text = await call_read_only(cursor, role, function)
    if not isinstance(text, str):
        raise CallbackError(f"{role} must be text, not {type(text).__name__}.")
    return text
