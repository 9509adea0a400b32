"""An agent's turn: build its request, call its model, and record the reply."""

from __future__ import annotations

from msgspec.structs import replace

from tasuki import events as ev
from tasuki.agent import Agent
from tasuki.completion import AgentPrompt, Request
from tasuki.engine import prompts
from tasuki.engine.budget import check_model_call
from tasuki.engine.compile.agent import CompiledAgent
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.journal.due import TakeMove
from tasuki.engine.steps.available_tools import ToolsByName, available_tools, output_schema
from tasuki.engine.steps.compaction import fit_window
from tasuki.engine.steps.context import call_read_only
from tasuki.engine.steps.handoffs import take_move
from tasuki.engine.steps.model_calls import TextRelay, choose_model, reply_message, request_reply
from tasuki.engine.steps.recovery import recover
from tasuki.engine.steps.replies import must_route_now, unused_tools
from tasuki.engine.steps.routing import route
from tasuki.engine.steps.tool_nodes import move_after_tools
from tasuki.errors import CallbackError, ModelError
from tasuki.hosted import ProviderTool


async def run_agent(cursor: FrameCursor, agent: Agent) -> None:
    """Take the agent's next step: follow its `ToolNode`, let its router choose, or call its model."""
    move = await move_after_tools(cursor, agent.tool_node) if agent.tool_node else None
    if move:
        await take_move(cursor, TakeMove(move))
        return
    compiled = cursor.agent
    tools = await available_tools(cursor, compiled)
    if not (compiled.router and await route(cursor, compiled, tools)):
        await call_model(cursor, compiled, tools)


async def call_model(cursor: FrameCursor, compiled: CompiledAgent, tools: ToolsByName) -> None:
    frame = cursor.frame
    agent = compiled.agent
    model = await choose_model(cursor, agent.model)
    check_model_call(cursor, model)
    schema = output_schema(cursor, compiled)
    prompt, digest = compiled.prompt(await _instructions(cursor, agent), tools, schema)
    if frame.prompts.get(agent.name) != digest:
        is_stored = digest in cursor.thread.prompts
        cursor.record(ev.Briefed(digest=digest, brief=None if is_stored else _without_keys(prompt)))
    if agent.window:
        await fit_window(cursor, model, agent.window, digest)
    view = frame.history.view(frame.member, digest)
    if not view.messages or view.messages[-1].role == "assistant":
        cursor.record(ev.Repaired(slip="own_turn", note=_prompt_to_go_on(cursor)))
        return
    must_route = agent.must_route and must_route_now(cursor, prompt, tools)
    request = Request(
        agent=agent.name,
        brief=prompt,
        messages=view.messages,
        require_tool=must_route or _must_call_tool(cursor, agent, prompt, is_typed=schema is not None),
        prefix=view.prefix,
        memo=view.memo,
    )
    relay = TextRelay(cursor, prompt, is_typed=schema is not None, is_silent=must_route)
    try:
        reply, seconds = await request_reply(cursor, model, request, relay)
    except ModelError as error:
        if await recover(cursor, model, error):
            return
        raise
    event = ev.ModelReplied(
        message=reply_message(cursor, reply, tools),
        model=reply.model or model.name,
        usage=reply.usage,
        seconds=seconds,
        require_tool=request.require_tool,
        draft=relay.is_draft,
    )
    cursor.record(event)


def _without_keys(prompt: AgentPrompt) -> AgentPrompt:
    if not prompt.hosted:
        return prompt
    hosted = [tool.outline() if isinstance(tool, ProviderTool) else tool for tool in prompt.hosted]
    return replace(prompt, hosted=tuple(hosted))


def _must_call_tool(cursor: FrameCursor, agent: Agent, prompt: AgentPrompt, *, is_typed: bool) -> bool:
    """Return True if text cannot be the answer yet: a typed one comes by a tool, as does `must_call`."""
    if not prompt.tools:
        return False
    return is_typed or bool(agent.must_call and unused_tools(cursor, agent))


def _prompt_to_go_on(cursor: FrameCursor) -> str:
    """Return the note for an agent whose view ends on its own turn, which no provider takes."""
    history = cursor.frame.history
    is_hidden = history.is_fresh and history.request(cursor.frame.member) is None
    return prompts.REQUEST_HIDDEN if is_hidden else prompts.YOUR_TURN


async def _instructions(cursor: FrameCursor, agent: Agent) -> str:
    instructions = agent.instructions
    delegation = cursor.options.delegation
    if delegation and delegation.instructions is not None and delegation.target == agent.name:
        instructions = delegation.instructions
    if isinstance(instructions, str):
        return instructions
    role = f"The instructions of {agent.name!r}"
    text = await call_read_only(cursor, role, instructions)
    if not isinstance(text, str):
        raise CallbackError(f"{role} must be text, not {type(text).__name__}.")
    return text
