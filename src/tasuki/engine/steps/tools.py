"""Running the calls of one reply: the ordinary ones first, and then those that move control."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tasuki._utils.schema import SchemaValidationError
from tasuki.delegation import AgentTool
from tasuki.engine import prompts
from tasuki.engine.compile.agent import AgentCallable
from tasuki.engine.compile.builtin_tools import JOB_TOOLS
from tasuki.engine.cursor import FrameCursor
from tasuki.engine.halting import gather_all
from tasuki.engine.journal.call import Call
from tasuki.engine.journal.due import RunCalls, RunJob
from tasuki.engine.steps.after_tool import run_after_tool
from tasuki.engine.steps.arguments import arguments_of, missing_tool, offered_names
from tasuki.engine.steps.available_tools import ToolsByName, all_tools, is_available
from tasuki.engine.steps.children import RETRY_SUFFIX
from tasuki.engine.steps.effects import perform
from tasuki.engine.steps.jobs import answer_job_tool, can_start_job, report_start, start_job
from tasuki.engine.steps.permission import Effect, apply_decision
from tasuki.engine.steps.results import finish
from tasuki.engine.steps.rewrite_outputs import as_written
from tasuki.engine.steps.state import merge_call_writes, merge_writes
from tasuki.engine.steps.steering import put_off
from tasuki.engine.steps.subagents import delegation_effect
from tasuki.engine.steps.tool_middleware import Rebuild
from tasuki.engine.steps.tool_nodes import is_sent_to_tool_node
from tasuki.engine.steps.tool_search import answer_search, is_search
from tasuki.engine.steps.transfers import run_control_call
from tasuki.errors import ToolError, UsageError
from tasuki.tools import Tool
from tasuki.tools.calling import call_tool


async def run_tool_calls(cursor: FrameCursor, due: RunCalls) -> None:
    compiled = cursor.agent
    if compiled.agent.tool_node and not await is_sent_to_tool_node(cursor, due.calls):
        return
    tools = await all_tools(cursor, compiled)
    ordinary = [call for call in due.calls if not call.control]
    if not compiled.agent.parallel_calls:
        await _run_in_order(cursor, due, ordinary, tools)
    elif len(ordinary) == 1:
        await _run_call(cursor, ordinary[0], tools)
    elif ordinary:
        await _run_at_once(cursor, ordinary, tools)
    for call in due.calls:
        if call.result is None and cursor.run.journal.is_signalled:
            await put_off(cursor, call)
        if call.result is None:
            await run_control_call(cursor, call, due.calls, tools)


async def run_job_call(cursor: FrameCursor, due: RunJob) -> None:
    await _run_call(cursor, due.calls[0], await all_tools(cursor, cursor.agent))


async def call_from_code(
    cursor: FrameCursor, function: Callable[..., Any], arguments: dict[str, Any], call_id: str
) -> Any:
    """Carry out a `ctx.call`, and return its result."""
    tool = function if isinstance(function, Tool) else Tool(function)
    call = cursor.frame.step.calls.get(call_id)
    if call is None or (call.result is None and not await apply_decision(cursor, call)):
        try:
            effect = _tool_effect(tool, arguments)
        except SchemaValidationError as error:
            raise UsageError(f"ctx.call gave {tool.name!r} arguments that do not fit: {error}") from None
        if call_id.endswith(RETRY_SUFFIX) and not tool.idempotent:  # it has started once, and failed
            effect.approval = True
        call = cursor.frame.call(call_id, tool.name)
        await perform(cursor, call, effect, partial(_rebuild, partial(_tool_effect, tool), arguments, effect))
    if cursor.frame.writes:  # now, so that the caller and its next call can read them
        merge_writes(cursor)
    if not call.succeeded or (call.result and call.result.unsent):
        raise ToolError(f"{tool.name}: {call.value()}")
    return call.value()


async def _run_in_order(cursor: FrameCursor, due: RunCalls, calls: list[Call], tools: ToolsByName) -> None:
    for call in calls:
        await _run_call(cursor, call, tools)
        if call.changes and cursor.frame.due is due:
            merge_call_writes(cursor, call)


async def _run_at_once(cursor: FrameCursor, calls: list[Call], tools: ToolsByName) -> None:
    await gather_all([_run_call(cursor, call, tools) for call in calls], cursor.run.limits.concurrency)


async def _run_call(cursor: FrameCursor, call: Call, tools: ToolsByName) -> None:
    if cursor.run.journal.is_signalled:
        await put_off(cursor, call)
    returned = await _answer_call(cursor, call, tools) if call.result is None else None
    if call.reviewing:
        await run_after_tool(cursor, call, returned)


async def _answer_call(cursor: FrameCursor, call: Call, tools: ToolsByName) -> Any:
    """Give a call its result. Return what its tool returned, if that ran just now."""
    tool = tools.get(call.name)
    if call.job:
        report_start(cursor, call)
    elif tool is None and is_search(cursor, call, tools):
        await answer_search(cursor, call)
    elif tool in JOB_TOOLS:
        await answer_job_tool(cursor, call)
    elif not (call.asked and await apply_decision(cursor, call)):
        return await _perform_call(cursor, call, tool)
    return None


async def _perform_call(cursor: FrameCursor, call: Call, tool: AgentCallable | None) -> Any:
    """Perform a model's call, or tell the model why it is invalid."""
    if tool and tool.when and not call.attempts and not await is_available(cursor, tool, call.id):
        was_offered = call.name in offered_names(cursor)
        finish(cursor, call, prompts.UNAVAILABLE if was_offered else missing_tool(cursor, call), "invalid")
        return None
    build: Rebuild
    if isinstance(tool, Tool):
        build = partial(_tool_effect, tool)
    elif isinstance(tool, AgentTool):
        build = partial(delegation_effect, cursor, call, tool)
    else:
        finish(cursor, call, missing_tool(cursor, call), "invalid")
        return None
    try:
        written = arguments_of(call)
        effect = build(written)
    except SchemaValidationError as error:
        finish(cursor, call, prompts.BAD_ARGUMENTS.format(error=error), "invalid")
        return None
    if tool.background and can_start_job(cursor, call):
        await start_job(cursor, call, effect)
        return None
    return await perform(cursor, call, effect, partial(_rebuild, build, written, effect))


def _rebuild(build: Rebuild, written: dict[str, Any], effect: Effect, new: dict[str, Any]) -> Effect:
    return build(as_written(written, effect.arguments, new))


def _tool_effect(tool: Tool, arguments: dict[str, Any]) -> Effect:
    loaded, shown = tool.parse(arguments)
    return Effect(
        arguments=shown,
        run=partial(call_tool, tool, loaded),
        function=tool,
        approval=tool.approval,
        deadline=tool.deadline,
        idempotent=tool.idempotent,
    )
