"""Settling the calls of one reply: ordinary ones at once, and then those that move control."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import msgspec

from tasuki import events as ev
from tasuki._utils.schema import SchemaValidationError
from tasuki.commands import Command, ToolOutput, as_command
from tasuki.delegation import AgentTool
from tasuki.engine.compile.agent import Offer
from tasuki.engine.cursor import FrameCursor, together
from tasuki.engine.journal.frame import Call, Snapshot, Write
from tasuki.engine.journal.patches import patched
from tasuki.engine.state import merge
from tasuki.engine.steps.arguments import arguments_of, missing_tool
from tasuki.engine.steps.closing import merge_writes
from tasuki.engine.steps.context import LiveContext
from tasuki.engine.steps.effects import Effect, is_decided, perform
from tasuki.engine.steps.offers import all_offers
from tasuki.engine.steps.planning import plan_command
from tasuki.engine.steps.results import Moved, as_content, finish
from tasuki.engine.steps.subagents import delegation_effect
from tasuki.engine.steps.tool_nodes import is_sent_to_tool_node
from tasuki.engine.steps.transfers import settle_control
from tasuki.errors import CallbackError, ToolError, UsageError
from tasuki.tools import Tool


async def settle(line: FrameCursor) -> None:
    kit, batch = line.kit, line.frame.batch or []
    if kit.agent.tool_node and not await is_sent_to_tool_node(line, batch):
        return
    offers = await all_offers(line, kit)
    if ordinary := [
        _settle_call(line, call, offers) for call in batch if not call.control and not call.settled
    ]:
        await together(ordinary)
    for call in batch:
        if call.result is None:
            await settle_control(line, call, batch, offers)


async def call_from_code(
    line: FrameCursor, key: str, function: Callable[..., Any], arguments: dict[str, Any]
) -> Any:
    tool = function if isinstance(function, Tool) else Tool(function)
    call = line.frame.calls.get(key) or Call(key, tool.name)
    if call.result is None and not is_decided(line, call):
        try:
            effect = _tool_effect(tool, call.edit.value if call.edit else arguments)
        except SchemaValidationError as error:
            raise UsageError(f"ctx.call gave {tool.name!r} arguments that do not fit: {error}") from None
        await perform(line, line.frame.call(key, tool.name), effect)
    if line.frame.writes:  # now, so that the caller and its next call can read them
        merge_writes(line)
    result = line.frame.calls[key].result
    assert result is not None
    if result.outcome != "ok":
        raise ToolError(f"{tool.name}: {result.content}")
    return recorded_value(result)


def recorded_value(result: ev.ToolFinished) -> Any:
    return msgspec.json.decode(result.content) if result.is_json else result.content


async def _settle_call(line: FrameCursor, call: Call, offers: dict[str, Offer]) -> None:
    returned = None
    if call.result is None and not (call.asked and is_decided(line, call)):
        offer = offers.get(call.name)
        try:
            if isinstance(offer, Tool):
                effect = _tool_effect(offer, arguments_of(call))
            elif isinstance(offer, AgentTool):
                effect = delegation_effect(line, call, offer, arguments_of(call))
            else:
                return finish(line, call, missing_tool(line, call), "invalid")
        except SchemaValidationError as error:
            return finish(
                line, call, f"Not run: bad arguments. {error}. Mend them and call again.", "invalid"
            )
        returned = await perform(line, call, effect)
    if call.reviewing:
        await _review(line, call, returned)
    return None


def _tool_effect(tool: Tool, arguments: dict[str, Any]) -> Effect:
    loaded, shown = tool.parse(arguments)
    return Effect(
        shown, lambda ctx: tool.invoke(loaded, ctx), tool.approval, tool.idempotent, timeout=tool.timeout
    )


async def _review(line: FrameCursor, call: Call, returned: Any) -> None:
    """The result is on record before the hook sees it, so a hook that fails never repeats the tool."""
    assert call.result is not None
    hook, ctx = line.kit.after_tool, LiveContext(line, f"{call.id}.after", _state_after(line, call))
    output = returned.result if isinstance(returned, Command | Moved) else returned
    output = recorded_value(call.result) if output is None else output
    role, told = (
        f"The after_tool hook of {ctx.agent!r}",
        ToolOutput(call.name, call.started_with or {}, output),
    )
    command = as_command(await ctx.call_user_function(role, hook, told) if hook else None) or Command()
    if not isinstance(command, Command):
        raise CallbackError(f"{role} must return a Command or None, not {type(command).__name__}.")
    content = None if command.result is None else as_content(command.result)[0]
    if command.goto == ev.END and command.result is None:  # "stop here" stops with what the tool gave
        command = Command(ev.END, command.update, recorded_value(call.result))
    move = None if command.goto is None else plan_command(line, command, "code", call.id)
    line.record(ev.ToolReviewed(call.id, call.name, content, ctx.end(command.update), move))


def _state_after(line: FrameCursor, call: Call) -> Snapshot | None:
    """A hook follows its tool, so it reads that call's writes, though the reply's are not yet merged."""
    if not call.changes:
        return None
    scope = line.frame.scope
    changes, _ = merge(scope, [Write(call.name, call.changes)], line.state_types)
    return len(line.thread.events), patched(scope.state, changes)
